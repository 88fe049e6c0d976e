"""`yoagent mcp serve`: an agent as an MCP server on stdin and stdout."""

import argparse
import asyncio
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, closing, contextmanager, suppress
from pathlib import Path

from yoagent import AgentSpec
from yoagent.cli._config import Config
from yoagent.cli._conversation import Conversation
from yoagent.cli._models import choose_model
from yoagent.cli._settings import gather_settings
from yoagent.cli._target import load_agent
from yoagent.cli._tools import open_tools
from yoagent.cli._trust import project_config
from yoagent.toolkits import as_mcp_server


async def serve(options: argparse.Namespace) -> int:
    async with AsyncExitStack() as stack:
        with _stdout_to_stderr():
            if options.target:  # loaded in a thread, as the module may run an event loop
                agent = await asyncio.to_thread(load_agent, options.target)
                server = as_mcp_server(agent.spec, deps=agent.deps)
            else:
                server = as_mcp_server(await _coding_spec(options, stack))
        end_input = _relay_stdin()
        serving = asyncio.create_task(server.run_stdio_async())
        try:
            await asyncio.shield(serving)
        finally:
            end_input()
            serving.cancel()
            await asyncio.wait([serving])
    return 0


def _relay_stdin() -> Callable[[], None]:
    """Put a pipe of our own in place of stdin, and return a function that ends it.

    The SDK reads in a thread that only the end of input can stop, so a signal would be ignored.
    """
    original, (reader, writer) = os.dup(0), os.pipe()
    os.dup2(reader, 0)
    os.close(reader)

    def end() -> None:
        with open(os.devnull, "wb") as nowhere:  # not `close`: the thread may be about to write
            os.dup2(nowhere.fileno(), writer, inheritable=False)

    def relay() -> None:
        with suppress(OSError):
            while data := os.read(original, 2**16):
                while data:
                    data = data[os.write(writer, data) :]
        end()

    threading.Thread(target=relay, daemon=True).start()
    return end


@contextmanager
def _stdout_to_stderr() -> Iterator[None]:
    """Send what a module prints as it loads to stderr. Once it serves, the SDK does the same."""
    wire = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(wire, 1)
        os.close(wire)


async def _coding_spec(options: argparse.Namespace, stack: AsyncExitStack) -> AgentSpec:
    """The command's own agent. Nobody is asked on the terminal, which is the client's."""
    project = await project_config(trust=options.trust, may_ask=False)
    settings = gather_settings(options, project, Config())
    settings.config.save = False
    model = await choose_model(settings, may_ask=False)
    toolbox = await stack.enter_async_context(open_tools(settings))
    conversation = stack.enter_context(closing(Conversation(settings, model, toolbox, None)))
    conversation.permissions.ask = None  # each question is left pending for the client
    return conversation.agent.spec.replace(
        name="yoagent",
        description=f"Give a task to a coding agent that works in {Path.cwd()}. "
        "Each call starts a new conversation.",
    )
