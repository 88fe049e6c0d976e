import os
import subprocess
import sys

import pytest
from cli.terminal import Terminal

from support.homes import move_home
from support.server import Server

# Makes the descriptor in argv[1] the controlling terminal, then becomes the rest of argv.
_TAKE_TERMINAL = (
    "import fcntl, os, sys, termios;"
    "fcntl.ioctl(int(sys.argv[1]), termios.TIOCSCTTY, 0);"
    "os.execv(sys.argv[2], sys.argv[2:])"
)


@pytest.fixture(autouse=True)
def home(monkeypatch, tmp_path_factory):
    """No test reads or writes the real home."""
    folder = tmp_path_factory.mktemp("home")
    move_home(monkeypatch, folder)
    for kind in ("CONFIG", "DATA", "STATE", "CACHE"):
        monkeypatch.setenv(f"XDG_{kind}_HOME", str(folder / kind.lower()))
    monkeypatch.setenv("TERM", "xterm-256color")
    for name in ("NO_COLOR", "COLUMNS", "LINES"):
        monkeypatch.delenv(name, raising=False)
    return folder


@pytest.fixture
def start(server, tmp_path):
    """Starts the command in `tmp_path`, with no controlling terminal."""

    def popen(*arguments, address=True, wrapper=(), **options):
        flags = ["--base-url", server.url] if address else []
        command = [*wrapper, sys.executable, "-m", "yoagent", *flags, *arguments]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        options = {"cwd": tmp_path, "env": dict(os.environ), **pipes, **options}
        return subprocess.Popen(command, encoding="utf-8", start_new_session=True, **options)

    return popen


@pytest.fixture
def in_terminal(start):
    """Starts the command on a pseudo-terminal. With no arguments, that opens a conversation."""
    opened = []

    def open_one(*arguments, columns=80, rows=40, **options):
        opened.append(terminal := Terminal(columns, rows))
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal.theirs)
        wrapper = [sys.executable, "-S", "-c", _TAKE_TERMINAL, str(terminal.theirs)]
        terminal.process = start(
            *arguments, wrapper=wrapper, pass_fds=[terminal.theirs], **streams | options
        )
        return terminal

    yield open_one
    for terminal in opened:
        terminal.hang_up()
        with terminal.process:
            terminal.process.terminate()


@pytest.fixture
def chat(in_terminal):
    def open_one(*arguments, **options):
        terminal = in_terminal(*arguments, **options)
        terminal.is_idle()
        return terminal

    return open_one


@pytest.fixture
def other():
    """A second server, for what must or must not reach another address."""
    with Server() as running:
        yield running
