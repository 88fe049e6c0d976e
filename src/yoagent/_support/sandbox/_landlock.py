"""Landlock: the kernel grants a process rights beneath listed folders, and no others.

A rule can only allow. So to leave one path out of a folder, each of its siblings is listed instead.
"""

import functools
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from yoagent._support import platforms
from yoagent._support.sandbox._access import Access

_LAUNCHER = Path(__file__).with_name("_landlock_launcher.py")

_DEVICES = ("null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts")


def command_line(command: Sequence[str], access: Access) -> list[str]:
    """The launcher, which confines itself and then becomes `command`."""
    closed = [*access.hidden, *access.read_only]
    writable = [*access.writable, *(Path("/dev", name) for name in _DEVICES)]
    rules = []
    # New files cannot be made directly in a folder whose children are listed one by one.
    if any(path.is_relative_to(os.path.realpath(tempfile.gettempdir())) for path in closed):
        writable.append(Path(_scratch_folder()))
        rules.append(f"t{_scratch_folder()}")
    # /dev is left out, because root could read a whole disk there.
    rules += [f"r{path}" for path in _without(Path("/"), [*access.hidden, Path("/dev")])]
    rules += [f"w{path}" for folder in writable for path in _without(folder, closed)]
    return [platforms.python(), "-I", "-S", "-c", _launcher(), *rules, "--", *command]


def _without(folder: Path, closed: Sequence[Path]) -> Iterator[Path]:
    """The fewest paths that cover `folder`, apart from what is `closed` inside it."""
    inside = [path for path in closed if path.is_relative_to(folder)]
    if not inside:
        yield folder
    elif folder not in inside and os.access(folder, os.R_OK):
        on_the_way = {path.relative_to(folder).parts[0] for path in inside}
        for name in os.listdir(folder):
            if name in on_the_way:
                yield from _without(folder / name, inside)
            else:
                yield folder / name


@functools.cache
def _launcher() -> str:
    """The launcher's source. It is read once, as the file may lie in a writable project."""
    return _LAUNCHER.read_text(encoding="utf-8")


@functools.cache
def _scratch_folder() -> str:
    folder = tempfile.mkdtemp(prefix="yoagent-")
    platforms.at_exit(lambda: shutil.rmtree(folder, ignore_errors=True))
    return folder
