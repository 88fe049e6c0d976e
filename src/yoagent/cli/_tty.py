"""Asks questions on the user's terminal, even while stdin and stdout are pipes."""

import asyncio
import os
import threading
from concurrent.futures import Future

from yoagent._support import terminals
from yoagent.cli._terminal import printable


async def ask(context: str, question: str, *, bell: bool = False) -> str | None:
    """The line that was typed after the question appeared. None if there is no terminal."""
    if (terminal := terminals.open_terminal()) is None:
        return None
    reader, writer = terminal
    if bell:
        os.write(writer, b"\a")
    _show_question(context, question, reader, writer)
    return (await _read_line(reader)).strip()


def _show_question(context: str, question: str, reader: int, writer: int) -> None:
    with open(writer, "w", errors="backslashreplace") as screen:
        print(printable(context), file=screen, flush=True)
        terminals.discard_typed_input(reader)  # what was typed ahead is no answer
        print(printable(question), end=" ", file=screen)


async def confirm(context: str, question: str) -> bool:
    return is_yes(await ask(context, f"{question} [y/N]"))


def is_yes(answer: str | None) -> bool:
    return (answer or "").lower() in ("y", "yes")


def has_terminal() -> bool:
    terminal = terminals.open_terminal()
    for descriptor in terminal or ():
        os.close(descriptor)
    return terminal is not None


async def _read_line(reader: int) -> str:
    """Read a line in a daemon thread, so that Ctrl-C need not wait for it."""
    line: Future[str] = Future()
    line.set_running_or_notify_cancel()

    def read() -> None:
        with open(reader, "rb", buffering=0) as terminal:
            try:
                line.set_result(terminal.readline().decode(errors="replace"))
            except OSError:  # the terminal was closed
                line.set_result("")

    threading.Thread(target=read, daemon=True).start()
    return await asyncio.wrap_future(line)
