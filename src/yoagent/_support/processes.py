"""Child processes: finding a program, and stopping one together with all that it started."""

import asyncio
import atexit
import os
import selectors
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from yoagent._support import platforms

if sys.platform == "win32":
    from yoagent._support import win32
else:
    from yoagent._support import posix

_POLL_SECONDS = 0.01

_to_kill_at_exit: set["ProcessGroup"] = set()


def find_program(name: str, *, outside: Path) -> str | None:
    """A program on PATH that is not in the folder `outside`, where a command could have put it."""
    if platforms.is_webassembly():
        return None
    folders = [it for it in os.get_exec_path() if os.path.isabs(it)]
    allowed = [it for it in folders if not Path(it).is_relative_to(outside)]
    if platforms.is_windows():  # there `which` tries the current folder, and batch files
        files = (os.path.join(folder, f"{name}.exe") for folder in allowed)
        return next(filter(os.path.isfile, files), None)
    return shutil.which(name, path=os.pathsep.join(allowed))


def apart_from_terminal() -> dict[str, Any]:
    """`Popen`'s options for a child that gets no Ctrl-C, and cannot use our terminal."""
    if sys.platform == "win32":
        return {"creationflags": subprocess.CREATE_NO_WINDOW}
    return {"start_new_session": True}


def group_leader() -> dict[str, Any]:
    """`Popen`'s options for a child of which a `ProcessGroup` is made at once."""
    options = apart_from_terminal()
    if sys.platform == "win32":  # it must start nothing until it is in the group
        options["creationflags"] |= win32.CREATE_SUSPENDED
    return options


def exit_despite_threads(code: int) -> None:
    """End this process now, from any thread. Its exit handlers still run."""
    atexit._run_exitfuncs()
    os._exit(code)


def pipe_selector() -> selectors.BaseSelector:
    """A selector that can wait to read pipes."""
    if sys.platform == "win32":
        return win32.PipeSelector()
    return selectors.DefaultSelector()


class ProcessGroup:
    """A process that was started as a `group_leader`, and all that it starts.

    It lives as long as any member does, which may be longer than its leader.
    """

    def __init__(self, leader_pid: int) -> None:
        if sys.platform == "win32":
            self._members = win32.JobObject(leader_pid)
        else:
            self._members = posix.Session(leader_pid)

    def is_alive(self) -> bool:
        return self._members.is_alive()

    def kill(self) -> None:
        self._members.kill()

    async def stop(self, grace_seconds: float) -> None:
        """TERM the group, then KILL it: after the grace period, or at once if cancelled."""
        deadline = time.monotonic() + grace_seconds
        try:
            self._members.terminate()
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


@atexit.register
def _kill_remaining_groups() -> None:
    for group in _to_kill_at_exit.copy():
        group.kill()


platforms.after_fork(_to_kill_at_exit.clear)  # a child's exit must not end its parent's groups
