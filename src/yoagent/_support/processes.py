"""Child processes: finding a program, and stopping one together with all that it started."""

import asyncio
import atexit
import os
import shutil
import signal
import time
from contextlib import suppress
from pathlib import Path

from yoagent._support import platforms

_POLL_SECONDS = 0.01

_to_kill_at_exit: set["ProcessGroup"] = set()


def find_program(name: str, *, outside: Path) -> str | None:
    """A program on PATH that is not in the folder `outside`, where a command could have put it."""
    if platforms.is_webassembly():
        return None
    folders = [it for it in os.get_exec_path() if os.path.isabs(it)]
    allowed = [it for it in folders if not Path(it).is_relative_to(outside)]
    return shutil.which(name, path=os.pathsep.join(allowed))


class ProcessGroup:
    """The group of a process that was started with `start_new_session=True`.

    It lives as long as any member does, which may be longer than its leader. On Linux it includes
    the other groups of its session, such as the one that GNU `timeout` makes.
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

    def kill(self) -> None:
        self._send(signal.SIGKILL)

    async def stop(self, grace_seconds: float) -> None:
        """TERM the group, then KILL it: after the grace period, or at once if cancelled."""
        deadline = time.monotonic() + grace_seconds
        try:
            self._send(signal.SIGTERM)
            while self.is_alive() and time.monotonic() < deadline:  # noqa: ASYNC110
                await asyncio.sleep(_POLL_SECONDS)
        finally:
            self.kill()

    def kill_at_exit(self) -> None:
        """Have the group killed when Python exits, unless `forget` is called first."""
        _to_kill_at_exit.add(self)

    def forget(self) -> None:
        """Undo `kill_at_exit`. Once a group has ended, its id may be given to a stranger."""
        _to_kill_at_exit.discard(self)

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
    """Those with a live member. In a container, nothing may ever reap a dead one."""
    groups = set()
    for name in os.listdir("/proc") if _can_list_processes() else ():
        with suppress(OSError):  # it has just ended
            if name.isdecimal() and os.getsid(int(name)) == session:
                status = Path("/proc", name, "stat").read_bytes().rpartition(b")")[2].split()
                if status[0] != b"Z":
                    groups.add(int(status[2]))
    return groups


@atexit.register
def _kill_remaining_groups() -> None:
    for group in _to_kill_at_exit.copy():
        group.kill()


platforms.after_fork(_to_kill_at_exit.clear)  # a child's exit must not end its parent's groups
