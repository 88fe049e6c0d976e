"""Where the command keeps things, and how it reads files that it did not write."""

import os
from pathlib import Path

from yoagent import ConfigError
from yoagent._support.places import data_folder, repository_root

_MAX_TEXT_BYTES = 2**20


def project_root(folder: Path) -> Path:
    """The root of the repository that `folder` is in, or else `folder`.

    A repository at or above the home folder, such as one of dotfiles, does not count.
    """
    root = repository_root(folder)
    return folder if root is None or Path.home().is_relative_to(root) else root


def folders_down_to(folder: Path) -> list[Path]:
    """Each folder from the project's root down to `folder`."""
    root = project_root(folder)
    return [it for it in (*reversed(folder.parents), folder) if it.is_relative_to(root)]


def private_file(kind: str, folder: Path | None = None) -> Path:
    """Our file of one `kind` for `folder`, or for the current folder. It is made if missing.

    It is in the data folder, which only the user can enter.
    """
    file = _prepare_private_path(kind, folder or Path.cwd())
    file.touch(mode=0o600)
    return file


def private_folder(kind: str, folder: Path) -> Path:
    """Like `private_file`, for a folder."""
    (path := _prepare_private_path(kind, folder)).mkdir(mode=0o700, exist_ok=True)
    return path


def stored_text(kind: str, folder: Path) -> str:
    """The text of a `private_file`, or nothing if it is missing. This makes no file."""
    try:
        return _private_path(kind, folder).read_text(encoding="utf-8", errors="replace")
    except OSError:
        return ""


def _private_path(kind: str, folder: Path) -> Path:
    import hashlib

    real = os.path.realpath(folder)  # Windows gives the current folder as the user typed it
    return data_folder() / kind / hashlib.sha256(os.fsencode(real)).hexdigest()[:32]


def _prepare_private_path(kind: str, folder: Path) -> Path:
    data_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    (data_folder() / kind).mkdir(mode=0o700, exist_ok=True)
    return _private_path(kind, folder)


def read_text(file: Path) -> str | None:
    """The text of a UTF-8 file of up to 1 MiB. None if there is no regular file there."""
    if not os.path.isfile(file):
        return None
    try:
        with file.open(encoding="utf-8-sig") as stream:
            text = stream.read(_MAX_TEXT_BYTES + 1)  # a file in /proc does not state its size
        if max(len(text), file.stat().st_size) > _MAX_TEXT_BYTES:
            raise ConfigError(f"{file} is over 1 MiB. Shorten it.")
        return text
    except UnicodeDecodeError:
        raise ConfigError(f"{file} is not UTF-8. Save it as UTF-8.") from None
    except OSError as error:
        raise ConfigError(f"Cannot read {file}: {error.strerror}.") from None


def with_tilde(path: Path) -> str:
    home = Path.home()
    return str("~" / path.relative_to(home) if path.is_relative_to(home) else path)


def shown_path(path: Path) -> str:
    """`path` for the user to read: relative if it is in this project, and otherwise in full."""
    is_near = path.is_relative_to(project_root(Path.cwd()))
    return os.path.relpath(path) if is_near else with_tilde(path)
