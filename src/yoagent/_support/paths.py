"""Paths that a model wrote. On Windows one file has many spellings, and some names are no file."""

import os
import re
import stat
import sys
from collections.abc import Sequence
from pathlib import Path

from yoagent._support import platforms

_DEVICE = re.compile(r"(con|conin\$|conout\$|prn|aux|nul|(com|lpt)[1-9¹²³]) *(\..*)?", re.I)
_DEVICE_PREFIX = re.compile(r"[\\/]([\\/][?.]|\?\?)[\\/](?P<share>UNC[\\/])?", re.I)


def objection(path: str, folders: Sequence[Path]) -> str | None:
    """Why Windows would take this for something other than it seems. It touches no file."""
    if not platforms.is_windows():
        return None
    plain = from_file_uri(path) if path.startswith("file:///") else from_git_bash(path)
    if plain != path and any(map(Path(plain).is_relative_to, folders)):
        return f"write it as {plain}"
    drive, rest = os.path.splitdrive(path)
    if _DEVICE_PREFIX.match(path):
        return "it has a device's prefix, so write it as a plain path"
    if is_on_other_share(Path(path), folders):
        return "it is on a network share outside the working folder"
    if drive.endswith(":") and not rest.startswith(("/", "\\")):
        return f"it needs a slash after {drive}"
    for name in re.split(r"[\\/]", rest):
        if found := re.search(r'[:*?"<>|\x00-\x1f]', name):
            return f"a name on Windows cannot hold {found[0]!r}"
        if name.endswith((".", " ")) and name not in (".", ".."):
            return "Windows drops a dot or a space from the end of a name"
        if _DEVICE.fullmatch(name):
            return f"{name} is a device on Windows"
    return None


def written(folder: Path, name: str | os.PathLike[str]) -> Path:
    """`name` from `folder`, less a device's prefix, a stream, and what Windows drops from names."""
    name = os.path.expanduser(name)
    if not platforms.is_windows():
        return folder / name
    if prefix := _DEVICE_PREFIX.match(name):
        name = ("//" if prefix["share"] else "") + name[prefix.end() :]
    drive, rest = os.path.splitdrive(name)
    parts = [part.partition(":")[0] for part in re.split(r"[\\/]", rest)]
    return folder / (drive + "/".join(it if it == ".." else it.rstrip(". ") or it for it in parts))


def from_git_bash(word: str) -> str:
    """On Windows, `/c/Users` or `/c:/Users` as `c:/Users`."""
    return re.sub(r"^/([A-Za-z]):?(/|$)", r"\1:/", word) if platforms.is_windows() else word


def from_file_uri(uri: str) -> str:
    """The path in a `file:///` address that has no fragment. One that holds none stays as it is."""
    from urllib.request import url2pathname  # slow to import

    # Editors escape a drive's colon, which `url2pathname` then does not see.
    path = re.sub(r"^(/[A-Za-z])%3[Aa]", r"\1:", uri.removeprefix("file://"))
    try:
        return url2pathname(path)
    except OSError:  # on Windows, a colon that follows no drive
        return uri


def is_on_other_share(path: Path, folders: Sequence[Path]) -> bool:
    """Whether `path` is on a network share that none of `folders` is on.

    Even a look at such a path would have Windows log in to its host, as the user.
    """
    drives = [folder.drive.casefold() for folder in folders]
    return path.drive.startswith("\\\\") and path.drive.casefold() not in drives


def spellings(path: Path, folders: Sequence[Path]) -> set[str]:
    """An absolute path as it is written, and with its links followed."""
    if is_on_other_share(path, folders):
        return {os.path.abspath(path)}
    return {os.path.abspath(path), os.path.realpath(path)}


def is_link(entry: "os.DirEntry[str] | Path") -> bool:
    """Whether it is a symbolic link, or a junction, which Python takes for a plain folder."""
    if sys.platform == "win32" and entry.is_dir():
        status = entry.lstat() if isinstance(entry, Path) else entry.stat(follow_symlinks=False)
        if status.st_reparse_tag == stat.IO_REPARSE_TAG_MOUNT_POINT:
            return True
    return entry.is_symlink()


def named_from(folder: Path, path: Path) -> str:
    """`path` relative to `folder` if it is in there, and otherwise in full."""
    return (path.relative_to(folder) if path.is_relative_to(folder) else path).as_posix()
