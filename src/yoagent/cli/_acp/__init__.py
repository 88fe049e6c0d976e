"""`yoagent acp`: an agent for an editor, by the Agent Client Protocol on stdin and stdout."""

import argparse
import logging
from contextlib import AsyncExitStack
from typing import Any

from yoagent import Agent, ConfigError
from yoagent._support.extras import require
from yoagent._support.terminals import is_terminal
from yoagent._support.threads import run_blocking
from yoagent.cli._acp._cleanup import cleanup_at_exit
from yoagent.cli._acp._notes import WarningCollector
from yoagent.cli._acp._wire import Wire
from yoagent.cli._target import load_agent
from yoagent.cli._terminal import explain, note


async def serve_editor(options: argparse.Namespace) -> int:
    """Serve until the editor closes its end."""
    if is_terminal(0):
        note("This is for an editor to start, and waits for its requests. Ctrl-D ends it.")
    async with AsyncExitStack() as stack:
        if options.target:
            stack.enter_context(cleanup_at_exit())
        wire = Wire()  # early, as a module may print while it loads
        stack.callback(wire.flush)
        require("acp", "acp")
        from yoagent.cli._acp._server import Server

        agent = await _load(options.target) if options.target else None
        logging.getLogger().addHandler(WarningCollector())
        server = Server(wire, options, agent)
        stack.push_async_callback(server.close)
        await server.listen()
    return 2 if isinstance(agent, Exception) else 0


async def _load(target: str) -> Agent[Any] | Exception:
    """The user's agent, or the error that kept it from loading.

    The error is kept for the editor, which can show a reply but not why a process ended.
    """
    try:
        return await run_blocking(lambda: load_agent(target))
    except Exception as error:
        logging.warning("%s", explain(error), exc_info=not isinstance(error, ConfigError))
        return error
