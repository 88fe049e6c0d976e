"""Keeps what the user's own tools have started from outliving the editor."""

import atexit
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from yoagent._support.processes import exit_despite_threads

_THREAD_SECONDS = 3
_TERM_SECONDS = 0.5


@contextmanager
def leaving_nothing() -> Iterator[None]:
    """Enter it before the user's module is loaded, so that its own exit handlers run first."""
    atexit.register(_end_children)
    try:
        yield
    finally:
        timer = threading.Timer(_THREAD_SECONDS, _exit_now)
        timer.daemon = True
        timer.start()
        atexit.register(timer.cancel)  # Python gets this far only once its threads have ended


def _exit_now() -> None:
    logging.warning("A thread is still running, and is not waited for.")
    exit_despite_threads(1)


def _end_children() -> None:
    if sys.platform == "linux" and (children := _descendants(os.getsid(0))):
        _signal_each(children, signal.SIGTERM)
        time.sleep(_TERM_SECONDS)
        _signal_each(children, signal.SIGKILL)


def _signal_each(pids: list[int], number: int) -> None:
    for pid in pids:
        with suppress(OSError):
            os.kill(pid, number)


def _descendants(our_session: int) -> list[int]:
    """Not those with a session of their own, which were meant to stay, as a browser is."""
    parents: dict[int, int] = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # it has just ended
            _, parent, _, session, *_ = (folder / "stat").read_bytes().rpartition(b")")[2].split()
            if int(session) == our_session:
                parents[int(folder.name)] = int(parent)
    found = [os.getpid()]
    for ancestor in found:
        found += [pid for pid in parents if parents[pid] == ancestor]
    return found[1:]
