"""Turns a sandbox's folders into the real paths that either kind is given."""

import os
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from yoagent._support import places, platforms


class Access(NamedTuple):
    """Paths by what a process may do there. The deepest one decides. All else is read-only."""

    writable: Sequence[Path] = ()
    read_only: Sequence[Path] = ()
    protected: Sequence[Path] = ()
    """Read-only too, but inside a project, where Landlock cannot take a right away."""
    hidden: Sequence[Path] = ()


def access_for(
    folders: Sequence[Path], protected: Sequence[Path], hidden: Sequence[Path]
) -> Access:
    """The access of a process that works in `folders`. It makes the folders that must exist."""
    caches = places.build_caches()
    # Our own are made now, or one that is made later would be open to a running process.
    for folder in (*caches, places.config_folder(), places.data_folder()):
        with suppress(OSError):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    projects = _real(folders)
    git = [path for folder in projects for path in places.git_folders(folder)]
    temporary = map(Path, (tempfile.gettempdir(), "/tmp", "/var/tmp", "/dev/shm"))
    # A home folder that lies in /tmp is still no temporary folder.
    home = _real([platforms.home()])
    homes = [it for it in home if not any(map(it.is_relative_to, projects))]
    return Access(
        writable=_real([*projects, *git, *temporary, *caches]),
        read_only=homes,
        protected=_real(protected),
        hidden=_real([*places.credential_stores(), *hidden]),
    )


def _real(paths: Iterable[Path]) -> list[Path]:
    """The paths that exist, once each, with their links followed."""
    real = dict.fromkeys(os.path.realpath(path) for path in paths if os.path.exists(path))
    return list(map(Path, real))
