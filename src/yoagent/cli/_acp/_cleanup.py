"""Keeps what the user's own tools have started from outliving the editor.

Our POSIX session may be the editor's too, so a process in it is ended only if it is shown to be
ours: by its parents, or by a variable that it has inherited, which outlasts them. One with a
session of its own was meant to stay, and may hold the user's work, as a browser or tmux does.
"""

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

_MARK_VARIABLE = "YOAGENT_ACP_ID"
_THREAD_SECONDS = 3
_TERM_SECONDS = 0.5


@contextmanager
def cleanup_at_exit() -> Iterator[None]:
    """Have the processes that we start ended at exit, and let no thread hold that up.

    Enter it before the user's module is loaded, so that its own exit handlers run first.
    """
    mark = os.environ[_MARK_VARIABLE] = os.urandom(8).hex()
    inherited = _children()  # a launcher that ended in `exec` leaves us its children
    atexit.register(_end_processes, mark, inherited)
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


def _end_processes(mark: str, inherited: set[int]) -> None:
    if sys.platform == "linux" and (pids := _started_by_us(mark, inherited)):
        _signal_each(pids, signal.SIGTERM)
        time.sleep(_TERM_SECONDS)
        _signal_each(pids, signal.SIGKILL)


def _signal_each(pids: set[int], number: int) -> None:
    for pid in pids:
        with suppress(OSError):
            os.kill(pid, number)


def _started_by_us(mark: str, inherited: set[int]) -> set[int]:
    """Our new children, those that have our mark, and the descendants of both."""
    parents = _parents()
    found = [*(_children() - inherited), *(pid for pid in parents if _has_mark(pid, mark))]
    for ancestor in found:
        found += [pid for pid in parents if parents[pid] == ancestor and pid not in found]
    return set(found)


def _children() -> set[int]:
    return {pid for pid, parent in _parents().items() if parent == os.getpid()}


def _parents() -> dict[int, int]:
    """The parent of each process in our session. Only Linux can tell."""
    if sys.platform != "linux":
        return {}
    parents: dict[int, int] = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # it has just ended
            _, parent, _, session, *_ = (folder / "stat").read_bytes().rpartition(b")")[2].split()
            if int(session) == os.getsid(0):
                parents[int(folder.name)] = int(parent)
    return parents


def _has_mark(pid: int, mark: str) -> bool:
    try:
        return f"{_MARK_VARIABLE}={mark}".encode() in Path(f"/proc/{pid}/environ").read_bytes()
    except OSError:  # it has just ended, or is another user's
        return False
