"""Finds and signals the processes of a POSIX session."""

import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

from yoagent._support import platforms

assert sys.platform != "win32"


class Session:
    """The group of a process that was started with `start_new_session=True`.

    On Linux it includes the other groups of its session, such as the one that GNU `timeout` makes.
    """

    def __init__(self, leader_pid: int) -> None:
        self._id = leader_pid

    def is_alive(self) -> bool:
        if not _can_list_processes():
            return _signal_group(self._id, 0)
        if _groups_in_session(self._id):
            return True
        # One look can miss a process that starts just as its parent ends.
        return _signal_group(self._id, 0) and bool(_groups_in_session(self._id))

    def terminate(self) -> None:
        self._send(signal.SIGTERM)

    def kill(self) -> None:
        self._send(signal.SIGKILL)

    def _send(self, number: int) -> None:
        for group in {self._id, *_groups_in_session(self._id)}:
            _signal_group(group, number)


def _signal_group(group: int, number: int) -> bool:
    """Send a signal, and say whether anything was there to receive it."""
    try:
        os.killpg(group, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True


def _can_list_processes() -> bool:
    return platforms.is_linux() and os.path.exists("/proc/self/stat")


def _groups_in_session(session: int) -> set[int]:
    """The groups that have a live member. In a container, a dead one may never be reaped."""
    if not _can_list_processes():
        return set()
    groups = set()
    for name in os.listdir("/proc"):
        with suppress(OSError):  # it has just ended
            if name.isdecimal() and os.getsid(int(name)) == session:
                fields = Path("/proc", name, "stat").read_bytes().rpartition(b")")[2].split()
                state, _parent, group, *_ = fields
                if state != b"Z":
                    groups.add(int(group))
    return groups
