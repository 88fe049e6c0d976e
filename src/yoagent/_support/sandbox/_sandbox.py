"""`Sandbox`: what a child process may touch, and the command line that holds it to that."""

import functools
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeAlias

from yoagent._support import places, platforms
from yoagent._support.sandbox import _bubblewrap, _landlock
from yoagent._support.sandbox._access import Access, access_for
from yoagent.errors import ConfigError

Kind: TypeAlias = Literal["bubblewrap", "landlock"]

_PROBE_SECONDS = 20


def available_kind() -> Kind | None:
    """The strongest kind that works on this system, if any does."""
    kinds: tuple[Kind, ...] = "bubblewrap", "landlock"
    return next((kind for kind in kinds if works(kind)), None)


@functools.cache
def works(kind: Kind) -> bool:
    """Whether a trial command runs. Containers and some distributions refuse bubblewrap."""
    if not platforms.is_linux():
        return False
    try:
        if kind == "bubblewrap":
            trial = _bubblewrap.command_line(["/bin/sh", "-c", ":"], Access(), network=True)
        elif platforms.can_start_python():
            trial = _landlock.command_line(["/bin/sh", "-c", ":"], Access())
        else:
            return False
        subprocess.run(trial, input=b"", capture_output=True, timeout=_PROBE_SECONDS, check=True)
    except (OSError, subprocess.SubprocessError):
        return False
    return True


@dataclass(frozen=True)
class Sandbox:
    """Lets a process write only in `folders`, temporary folders and build caches.

    It cannot read the user's credential stores, our own folders, or our process.
    """

    kind: Kind
    folders: Sequence[Path]
    network: bool = True
    """False leaves only a loopback that our sandboxed processes share. It needs bubblewrap."""
    read_only: Sequence[Path] = ()
    """More paths that stay as they are, besides git's hooks and config. It needs bubblewrap."""
    hidden: Sequence[Path] = ()
    """More paths that cannot be read."""

    def __post_init__(self) -> None:
        if not works(self.kind):
            raise ConfigError(f"{self.kind} does not work on this system.")
        if not self.network and self.kind != "bubblewrap":
            raise ConfigError("Only bubblewrap can cut off the network. Install it.")

    def wrap(self, command: Sequence[str]) -> list[str]:
        """The command line that runs `command` confined. Start it with `start_new_session=True`.

        A process that kept our terminal could type into it.
        """
        access = access_for(self.folders, self.protected(), self.hidden)
        if self.kind == "bubblewrap":
            return _bubblewrap.command_line(command, access, network=self.network)
        return _landlock.command_line(command, access)

    def protected(self) -> list[Path]:
        """The paths whose content would later run unconfined. Some may not exist."""
        return [*places.run_later(self.folders), *self.read_only]

    @contextmanager
    def placeholders(self) -> Iterator[None]:
        """Stand empty folders in for missing protected ones: only what exists can be mounted."""
        wanted = [it for it in self.protected() if it.name in ("hooks", places.PROJECT_FOLDER)]
        with _bubblewrap.placeholders(wanted if self.kind == "bubblewrap" else []):
            yield
