"""What differs between POSIX, Windows and WebAssembly. The system's own modules load on use."""

import functools
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from io import FileIO
from pathlib import Path

_LOCKED_BYTE = 1 << 40  # Windows keeps readers from locked bytes, so lock one far past the end


def is_webassembly() -> bool:
    """Whether this is Pyodide, which has no threads, processes or sockets."""
    return sys.platform == "emscripten"


def is_linux() -> bool:
    """Whether the system has `/proc`, and may have a sandbox."""
    return sys.platform == "linux"


def has_process_groups() -> bool:
    """Whether a child process can be signalled together with all that it started."""
    return sys.platform not in ("emscripten", "win32")


def can_start_python() -> bool:
    """Whether `sys.executable` runs a script. In a frozen application, it is the application."""
    if is_webassembly() or hasattr(sys, "frozen"):
        return False
    return bool(sys.executable)


@functools.cache
def python() -> str:
    """The interpreter for a helper script. Not a project's link to it, which could be changed."""
    return os.path.realpath(sys.executable)


def after_fork(in_child: Callable[[], object]) -> None:
    """Have every forked child call `in_child`, where the system can fork."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=in_child)


def cache_folder() -> Path:
    """The folder in which this user's programs keep their caches."""
    if chosen := os.environ.get("XDG_CACHE_HOME"):
        return Path(chosen)
    if sys.platform == "win32":
        return Path(os.environ["LOCALAPPDATA"])
    if sys.platform == "darwin":
        return Path.home() / "Library/Caches"
    return Path.home() / ".cache"


def try_lock(file: FileIO) -> bool:
    """Lock a file against other processes, until this one dies. False if another has it."""
    try:
        if sys.platform == "win32":
            import msvcrt

            file.seek(_LOCKED_BYTE)
            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        elif not is_webassembly():
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    return True


def unlock(file: FileIO) -> None:
    """Undo `try_lock`, also for any child process that shares the open file."""
    if sys.platform == "win32":
        import msvcrt

        file.seek(_LOCKED_BYTE)
        msvcrt.locking(file.fileno(), msvcrt.LK_UNLCK, 1)
    elif not is_webassembly():
        import fcntl

        fcntl.flock(file, fcntl.LOCK_UN)


def sync_folder(folder: Path) -> None:
    """Make the new names in a folder durable. Windows and some file systems cannot."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def copy_owner(source: os.stat_result, target: Path) -> None:
    """Give `target` the user and group of `source`, where the system allows it."""
    if sys.platform != "win32":
        with suppress(OSError):  # only root may give a file away
            os.chown(target, source.st_uid, source.st_gid)


def discard_typed_input(terminal: int) -> None:
    """Drop what was typed at a terminal and is not yet read. Does nothing on Windows."""
    if sys.platform != "win32":
        import termios

        termios.tcflush(terminal, termios.TCIFLUSH)


def wait_for_stdin(seconds: float) -> bool:
    """Whether input, or its end, arrives in time. Windows cannot poll a pipe, and says yes."""
    if sys.platform == "win32":
        return True
    import select

    readable, _, _ = select.select([sys.stdin], [], [], seconds)
    return bool(readable)
