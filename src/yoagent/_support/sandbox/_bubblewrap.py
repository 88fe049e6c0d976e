"""bubblewrap: the process gets a view of the file system, and a process table, of its own."""

import atexit
import functools
import os
import shutil
import stat
import subprocess
import sys
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from yoagent._support import places, platforms
from yoagent._support.sandbox._access import Access

_placeholder_users = Counter[Path]()
_lock = threading.Lock()


def command_line(command: Sequence[str], access: Access, *, network: bool) -> list[str]:
    """The command line that runs `command` under bubblewrap.

    It has no `--die-with-parent`, which would end `server &` as soon as its shell exits.
    """
    sockets = places.service_sockets() + ([] if network else places.listening_sockets())
    mounts = _mounts(access, [Path(os.path.realpath(it)) for it in sockets if os.path.exists(it)])
    nsenter = [] if network else _joining(_shared_namespaces())
    return [
        *nsenter,
        _program(),
        *("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"),
        *("--unshare-all", "--cap-drop", "ALL"),
        *(["--share-net"] if network or nsenter else []),
        *mounts,
        "--",
        *command,
    ]


@functools.cache
def _program() -> str:
    """The path of bwrap. It is found once, so that a command cannot put its own on PATH."""
    return shutil.which("bwrap") or "bwrap"


def _mounts(access: Access, sockets: Sequence[Path]) -> list[str]:
    """The options that mount each path as writable, read-only or hidden."""
    modes = dict.fromkeys(access.writable, "write")
    modes |= dict.fromkeys([*access.read_only, *access.protected], "read")
    modes |= dict.fromkeys(access.hidden, "hide")
    for socket in sockets:
        modes.setdefault(_closed_folder_above(socket) or socket, "hide")
    # A mount point cannot be renamed. Any other folder could be moved aside and replaced.
    for path in [*access.protected, *access.hidden]:
        for parent in path.parents:
            if _inherited_mode(parent, modes) == "write":
                modes.setdefault(parent, "write")

    mounts: list[str] = []
    sealed: list[str] = []
    for path, mode in sorted(modes.items()):
        name = str(path)
        if mode == "write":
            mounts += ["--bind", name, name]
        elif _inherited_mode(path, modes) == "hide":
            continue
        elif mode == "read":
            mounts += ["--ro-bind", name, name]
        elif path.is_dir():
            mounts += ["--tmpfs", name]
            sealed += ["--remount-ro", name]
        else:
            mounts += ["--ro-bind", os.devnull, name]
    return mounts + sealed


def _closed_folder_above(path: Path) -> Path | None:
    """Another user's private folder. Root sees into one, but bubblewrap cannot mount inside it."""
    if sys.platform == "win32" or os.geteuid() != 0:
        return None
    for folder in reversed(path.parents):
        with suppress(OSError):
            found = folder.stat()
            is_our_group = found.st_gid in (os.getegid(), *os.getgroups())
            may_enter = found.st_mode & (stat.S_IXGRP if is_our_group else stat.S_IXOTH)
            if found.st_uid != 0 and not may_enter:
                return folder
    return None


def _inherited_mode(path: Path, modes: dict[Path, str]) -> str | None:
    return next((modes[parent] for parent in path.parents if parent in modes), None)


class _Namespaces(NamedTuple):
    """Two namespaces, as open files, and the program that enters them."""

    nsenter: str
    user: int
    net: int


@functools.cache
def _shared_namespaces() -> _Namespaces | None:
    """One network namespace for all our offline commands.

    So one can reach the dev server of another. Where the system refuses that, there is none, and
    each command has a loopback to itself.
    """
    if not (nsenter := shutil.which("nsenter")):
        return None
    isolated = [_program(), "--unshare-user", "--unshare-net", "--dev-bind", "/", "/"]
    holder = subprocess.Popen(
        [*isolated, "/bin/sh", "-c", "echo $$; read -r end"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        cwd="/",
        env={},
        start_new_session=True,
    )
    assert holder.stdout
    try:
        pid = int(holder.stdout.readline())
        user, net = (os.open(f"/proc/{pid}/ns/{kind}", os.O_RDONLY) for kind in ("user", "net"))
    except (ValueError, OSError):
        return None
    finally:
        holder.communicate(b"\n")  # the open files keep the namespaces alive
    shared = _Namespaces(nsenter, user, net)
    trial = [*_joining(shared), *command_line(["/bin/sh", "-c", ":"], Access(), network=True)]
    return None if subprocess.run(trial, input=b"", capture_output=True).returncode else shared


def _joining(shared: _Namespaces | None) -> list[str]:
    """The words that put a command in these namespaces."""
    if shared is None:
        return []
    ours = f"/proc/{os.getpid()}/fd"  # a forked child has the files too, and may outlive its parent
    files = f"--user={ours}/{shared.user}", f"--net={ours}/{shared.net}"
    return [shared.nsenter, "--preserve-credentials", *files]


@contextmanager
def placeholders(folders: Sequence[Path]) -> Iterator[None]:
    """Make those of `folders` that are missing, and remove each when its last user is done."""
    held = []
    with _lock:
        for folder in folders:
            with suppress(OSError):
                if not _placeholder_users[folder]:
                    folder.mkdir()
                _placeholder_users[folder] += 1
                held.append(folder)
    try:
        yield
    finally:
        with _lock:
            _placeholder_users.subtract(held)
            _remove([folder for folder in held if not _placeholder_users[folder]])


def _remove(folders: Sequence[Path]) -> None:
    for folder in folders:
        with suppress(OSError):  # the user has put something in it
            folder.rmdir()


atexit.register(lambda: _remove(list(+_placeholder_users)))
platforms.after_fork(_placeholder_users.clear)  # a child's exit must not remove its parent's
