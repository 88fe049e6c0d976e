"""The user's terminal and the standard streams, on POSIX and on Windows."""

import asyncio
import errno
import io
import os
import selectors
import signal
import sys
from collections.abc import Callable
from contextlib import suppress

from yoagent._support import processes

if sys.platform == "win32":
    from yoagent._support import win32


def is_terminal(descriptor: int) -> bool:
    """Whether a person is there. On Windows, `isatty` says so of NUL too."""
    if sys.platform == "win32":
        return win32.is_console(descriptor)
    return os.isatty(descriptor)


def open_terminal() -> tuple[int, int] | None:
    """New descriptors to read and write the terminal, even while stdin and stdout are pipes."""
    if is_terminal(0) and is_terminal(2):
        return os.dup(0), os.dup(2)
    with suppress(OSError):
        if sys.platform == "win32":
            if any(map(is_terminal, range(3))):  # or the console may be a hidden one
                return os.open("CONIN$", os.O_RDWR), os.open("CONOUT$", os.O_RDWR)
        else:
            terminal = os.open("/dev/tty", os.O_RDWR)
            if os.tcgetpgrp(terminal) == os.getpgrp():  # a background job would be stopped
                return terminal, os.dup(terminal)
            os.close(terminal)
    return None


def discard_typed_input(terminal: int) -> None:
    """Drop what was typed at a terminal and is not yet read."""
    if sys.platform == "win32":
        win32.discard_console_input(terminal)
    else:
        import termios

        termios.tcflush(terminal, termios.TCIFLUSH)


def wait_for_stdin(seconds: float) -> bool:
    """Whether input, or its end, arrives in time."""
    # POSIX's usual selector refuses a file.
    kind = processes.pipe_selector if sys.platform == "win32" else selectors.SelectSelector
    with kind() as selector:
        selector.register(sys.stdin, selectors.EVENT_READ)
        return bool(selector.select(seconds))


def prepare_output(stream: object) -> None:
    """Let a stream take any text. On Windows, a pipe or a file gets UTF-8 and plain newlines."""
    if not isinstance(stream, io.TextIOWrapper):
        return
    if sys.platform == "win32" and stream.isatty():
        win32.obey_escapes(stream.fileno())
    elif sys.platform == "win32":
        encoding = stream.encoding if os.environ.get("PYTHONIOENCODING") else "utf-8"
        stream.reconfigure(encoding=encoding, newline="\n")
    stream.reconfigure(errors="backslashreplace")


def is_reader_gone(error: Exception) -> bool:
    """Whether a write failed because its pipe was closed. Windows calls that a bad argument."""
    if sys.platform == "win32" and isinstance(error, OSError) and error.errno == errno.EINVAL:
        return error.filename is None and error.winerror is None
    return isinstance(error, BrokenPipeError)


def on_request_to_end(stop: Callable[[int], None]) -> None:
    """Have the running loop call `stop` with the number of any signal to end, but for Ctrl-C."""
    loop = asyncio.get_running_loop()
    if sys.platform == "win32":  # Ctrl-Break
        signal.signal(signal.SIGBREAK, lambda number, _: loop.call_soon_threadsafe(stop, number))
    else:
        for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
            loop.add_signal_handler(number, stop, number)
