"""`yoagent acp`: an agent for an editor, by the Agent Client Protocol on stdin and stdout."""

import argparse
import logging
from contextlib import AsyncExitStack

from yoagent._support.extras import require
from yoagent._support.threads import run_blocking
from yoagent.cli._acp._notes import WarningCollector
from yoagent.cli._acp._wire import Wire
from yoagent.cli._target import load_agent


async def serve_editor(options: argparse.Namespace) -> int:
    """Serve until the editor closes its end."""
    async with AsyncExitStack() as stack:
        wire = Wire()  # first, as a module may print while it loads
        stack.callback(wire.flush)
        require("acp", "acp")
        from yoagent.cli._acp._server import Server

        agent = await run_blocking(lambda: load_agent(options.target)) if options.target else None
        logging.getLogger().addHandler(WarningCollector())
        server = Server(wire, options, agent)
        stack.push_async_callback(server.close)
        await server.listen()
    return 0
