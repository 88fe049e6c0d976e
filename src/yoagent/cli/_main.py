"""Sets the command up, runs it, and turns how it ended into an exit code."""

import argparse
import asyncio
import importlib.util
import logging
import os
import signal
import sys
from collections.abc import Coroutine, Sequence
from contextlib import AsyncExitStack, closing, suppress
from pathlib import Path

from yoagent import ConfigError, Session
from yoagent._support import terminals
from yoagent.cli import _sessions
from yoagent.cli._arguments import parse_arguments
from yoagent.cli._config import Config
from yoagent.cli._conversation import Conversation, recorded_model
from yoagent.cli._models import choose_model, model_listing
from yoagent.cli._one_shot import answer, read_prompt, why_incomplete
from yoagent.cli._settings import gather_settings
from yoagent.cli._terminal import explain, note, one_line, printable
from yoagent.cli._tools import open_tools
from yoagent.cli._trust import project_config


def main(argv: Sequence[str] | None = None) -> int:
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # closed; print would then send notes to stdout
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        terminals.prepare_output(stream)
    handler = logging.StreamHandler()
    handler.setFormatter(formatter := _OneLineFormatter())
    logging.basicConfig(handlers=[handler])
    try:
        options = parse_arguments(sys.argv[1:] if argv is None else argv)
        formatter.has_tracebacks = bool(getattr(options, "target", None))
        return _dispatch(options)
    except KeyboardInterrupt:
        return _fail("Interrupted.", 128 + signal.SIGINT)
    except Exception as error:
        if terminals.is_reader_gone(error):  # as with `| head`; keep the flush at exit quiet
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 141  # as a shell reports SIGPIPE
        return _fail(explain(error), 2 if isinstance(error, ConfigError) else 1)


def _dispatch(options: argparse.Namespace) -> int:
    try:
        os.getcwd()
    except FileNotFoundError:
        raise ConfigError("The current folder has been deleted. Change to another.") from None
    if options.command == "run":
        if options.prompt or options.json or not terminals.is_terminal(0):
            prompt = read_prompt(options.prompt, use_stdin=not options.no_stdin)
            return asyncio.run(_until_signal(_run(options, prompt)))
        _check_can_converse()
        return asyncio.run(_until_signal(_run(options, None)))
    if options.command == "mcp":
        from yoagent.cli._mcp._commands import run_mcp_command

        return asyncio.run(_until_signal(run_mcp_command(options)))
    if options.command == "acp":
        from yoagent.cli._acp import serve_editor

        return asyncio.run(_until_signal(serve_editor(options)))
    if options.command == "check":
        return asyncio.run(_until_signal(_check(options)))
    if options.command == "serve":
        from yoagent.cli._serve import serve

        return serve(options)
    if options.command == "models":
        text = model_listing(options.word)
    elif options.command == "sessions":
        text = _sessions.session_listing(everywhere=options.all)
    else:
        text = _sessions.export_session(options.id)
    print(printable(text), flush=True)
    return 0


def _check_can_converse() -> None:
    if not terminals.is_terminal(1) or os.environ.get("TERM") == "dumb":
        raise ConfigError("A conversation needs a terminal that can redraw. Give a prompt.")
    if not all(map(importlib.util.find_spec, ("rich", "prompt_toolkit"))):
        raise ConfigError(
            'A conversation needs the `cli` extra. Run `pip install ".[cli]"` in a clone of '
            "yoagent, or give a prompt, which needs none."
        )


async def _run(options: argparse.Namespace, prompt: str | None) -> int:
    """Answer `prompt`, or with None hold a conversation. Returns the exit code."""
    async with AsyncExitStack() as stack:
        project = await project_config(trust=options.trust, may_ask=prompt is None)
        path, session = None, None
        if options.resume == "":
            path = await _sessions.pick_session()
        elif options.resume or options.latest:
            path = _sessions.find_session(options.resume or "")
        if path:
            session = stack.enter_context(Session.open(path, read_only=options.no_save))
        settings = gather_settings(options, project, recorded_model(session))
        model = await choose_model(settings, may_ask=prompt is None)
        toolbox = await stack.enter_async_context(open_tools(settings, may_ask=True))
        conversation = stack.enter_context(closing(Conversation(settings, model, toolbox, session)))
        if prompt is None:
            from yoagent.cli._chat import Chat

            await Chat(conversation).run()
            return 0
        result = await answer(conversation, prompt, as_json=options.json, typed=options.prompt)
        if problem := why_incomplete(result):
            return _fail(problem)
        if conversation.permissions.was_blocked:
            return _fail("The model was denied calls that it needed.", 3)
        return 0


async def _check(options: argparse.Namespace) -> int:
    from yoagent.cli._check import run_check

    project = await project_config(trust=options.trust, may_ask=False)
    model = await choose_model(gather_settings(options, project, Config()), may_ask=False)
    return await run_check(model, Path(options.report) if options.report else None)


async def _until_signal(work: Coroutine[None, None, int]) -> int:
    """Run `work`, and cancel it on a signal to end. Returns the exit code.

    Only such an orderly end, as on Ctrl-C, stops the programs that the agent started.
    """
    task, received = asyncio.create_task(work), list[int]()

    def stop(number: int) -> None:
        if not received:
            task.cancel()
        received.append(number)

    terminals.on_request_to_end(stop)
    try:
        return await task
    except asyncio.CancelledError:
        if not received:
            raise
        return 128 + received[0]


def _fail(message: str, code: int = 1) -> int:
    with suppress(OSError):  # the terminal may be gone
        note(f"yoagent: {message}")
    return code


class _OneLineFormatter(logging.Formatter):
    has_tracebacks = False
    """Whether tracebacks are shown too, as they are when the user runs their own agent."""

    def format(self, record: logging.LogRecord) -> str:
        line = f"yoagent: {one_line(record.getMessage())}"
        if self.has_tracebacks and record.exc_info:
            return f"{line}\n{printable(self.formatException(record.exc_info))}"
        return line
