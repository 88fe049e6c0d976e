"""What differs between POSIX, Windows and WebAssembly. The system's own modules load on use."""

import atexit
import functools
import os
import sys
from collections.abc import Callable, Mapping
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


def is_windows() -> bool:
    return sys.platform == "win32"


def ignores_case() -> bool:
    """Whether two paths that differ only in letter case are usually one file."""
    return sys.platform in ("win32", "darwin")


def is_executable(mode: int) -> bool:
    """Whether a file's mode says so. Never on Windows, where Python guesses from the name."""
    return not is_windows() and bool(mode & 0o100)


def named_as_inherited(variables: Mapping[str, str]) -> dict[str, str]:
    """`variables`, named as in `os.environ`. On Windows `Path` must replace its `PATH`."""
    return {name.upper() if is_windows() else name: value for name, value in variables.items()}


def can_start_python() -> bool:
    """Whether `sys.executable` runs a script. In a frozen application, it is the application."""
    if is_webassembly() or hasattr(sys, "frozen"):
        return False
    return bool(sys.executable)


@functools.cache
def python() -> str:
    """The interpreter for a helper script. Not a project's link to it, which could be changed."""
    return os.path.realpath(sys.executable)


def before_fork(in_parent: Callable[[], object]) -> None:
    """Have this process call `in_parent` each time that it is about to fork."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=in_parent)


def after_fork(in_child: Callable[[], object]) -> None:
    """Have every forked child call `in_child`, where the system can fork."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=in_child)


def at_exit(clean_up: Callable[[], object]) -> None:
    """Have this process call `clean_up` as it exits. A forked child leaves that to its parent."""
    atexit.register(clean_up)
    after_fork(lambda: atexit.unregister(clean_up))


def home() -> Path:
    """The user's home folder. For a user who has none, a path at which nothing can exist."""
    try:
        return Path.home()
    except RuntimeError:
        return Path(os.devnull, "HOME-is-not-set")


def cache_folder() -> Path:
    """The folder in which this user's programs keep their caches."""
    if chosen := os.environ.get("XDG_CACHE_HOME"):
        return Path(chosen)
    if sys.platform == "win32":
        return Path(os.environ["LOCALAPPDATA"])
    if sys.platform == "darwin":
        return home() / "Library/Caches"
    return home() / ".cache"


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


def copy_acl(source: Path, target: Path) -> None:
    """On Windows, where a mode says nothing of who may open a file, copy the list that does."""
    if sys.platform == "win32":
        from yoagent._support import win32

        win32.copy_acl(source, target)
