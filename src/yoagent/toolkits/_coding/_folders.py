"""The folders that the file tools may touch, and the rules that those tools share."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from yoagent import ConfigError, ToolError
from yoagent._support import paths, places
from yoagent._support.globs import Glob
from yoagent._support.secrets import is_secret_file
from yoagent._support.text import converter

# Shared by all workspaces. Paths hash into a fixed set, so no lock ever needs cleaning up.
_LOCKS = [threading.Lock() for _ in range(64)]
_HELD_OPEN = (5, 32)  # what Windows says when a file that is open elsewhere is replaced


class Folders:
    """The working folder and any others. Turns a model's paths into real ones inside them."""

    def __init__(
        self,
        folders: Sequence[str | os.PathLike[str]],
        *,
        secret_files: Sequence[str],
        read_secrets: bool,
        protected: Sequence[str | os.PathLike[str]],
        write_protected: bool,
    ) -> None:
        self.all = [_existing_folder(folder) for folder in folders]
        self.root = self.all[0]
        self.protected = [self.root / os.path.expanduser(path) for path in protected]
        self._read_secrets, self._write_protected = read_secrets, write_protected
        self._secret_globs = [_secret_glob(glob) for glob in secret_files]
        stores = map(os.path.realpath, places.credential_stores())
        self._credential_stores = tuple(map(_comparable, stores))

    def contains(self, real: Path) -> bool:
        return any(map(real.is_relative_to, self.all))

    def resolve(self, path: str) -> Path:
        """Where `path` leads once every link is followed. It need not exist."""
        if objection := paths.objection(os.path.expanduser(path), self.all):
            raise ToolError(f"{path!r} is not a valid path: {objection}.")
        try:
            real = os.path.realpath(self.root / os.path.expanduser(path))
        except ValueError as error:
            raise ToolError(f"{path!r} is not a valid path: {error}.") from None
        # At a loop of links realpath gives up, and leaves the links after it unresolved.
        if not self.contains(Path(real)) or os.path.realpath(real) != real:
            inside = " or ".join(map(str, self.all))
            raise ToolError(f"{path} leads outside the working folder. Stay inside {inside}.")
        return Path(real)

    def spellings(self, path: str | os.PathLike[str]) -> set[str]:
        """The absolute path as it is written, and with its links followed."""
        written = paths.written(self.root, path)
        return set() if "\0" in str(written) else paths.spellings(written, self.all)

    def name_of(self, real: Path) -> str:
        """How a path is shown to the model: from the working folder, if it is inside that."""
        return paths.named_from(self.root, real)

    def prefix_of(self, folder: Path) -> str:
        return "" if folder == self.root else f"{self.name_of(folder)}/"

    def is_secret(self, path: str) -> bool:
        """Whether an absolute path is that of a file of keys or passwords."""
        if is_secret_file(os.path.basename(path)):
            return True
        if _comparable(path).startswith(self._credential_stores):
            return True
        return any(glob.covers(Path(path), self.all) for glob in self._secret_globs)

    def is_protected(self, path: str) -> bool:
        """Whether an absolute path could later run unconfined, or is in `.git` or our folders."""
        guarded = [*places.run_later(self.all), *self.protected]
        guarded += places.own_folders()
        prefixes = tuple(_comparable(name) for it in guarded for name in self.spellings(it))
        parts = Path(self.name_of(Path(path)).casefold()).parts
        if ".git" in parts or places.PROJECT_FOLDER in parts:
            return True
        return _comparable(path).startswith(prefixes)

    @contextmanager
    def locked_file(self, path: str, *, to_write: bool = False) -> Iterator[Path]:
        """Hold a regular file, or the place for one. An `OSError` becomes a `ToolError`."""
        try:
            file = self.resolve(path)
            # Case is folded because on some file systems two spellings are one file.
            with _LOCKS[hash(str(file).casefold()) % len(_LOCKS)]:
                if file.is_dir():
                    raise ToolError(f"{path} is a folder. Use list_files to see what it holds.")
                if file.exists() and not file.is_file():
                    raise ToolError(f"{path} is not a regular file, but a pipe, socket or device.")
                self._check_allowed(path, file, to_write)
                yield file
        except FileNotFoundError:
            raise ToolError(f"{path} does not exist. Use list_files to find the file.") from None
        except OSError as error:
            may_be_held = getattr(error, "winerror", None) in _HELD_OPEN
            hint = " Another program may have it open." if may_be_held else ""
            raise ToolError(f"Cannot use {path}: {error.strerror or error}.{hint}") from None

    def _check_allowed(self, path: str, file: Path, to_write: bool) -> None:
        spellings = self.spellings(path)
        guards_secrets = not self._read_secrets and file.exists()
        if guards_secrets and any(map(self.is_secret, spellings)):
            raise ToolError(f"{path} may hold secrets, so it stays closed. Ask the user about it.")
        guards_protected = to_write and not self._write_protected
        if guards_protected and any(map(self.is_protected, spellings)):
            raise ToolError(
                f"{path} is protected, as it could later run outside the sandbox. "
                "Ask the user to change it."
            )


def _existing_folder(folder: str | os.PathLike[str]) -> Path:
    real = Path(os.path.realpath(os.path.expanduser(folder)))
    if not real.is_dir():
        raise ConfigError(f"The coding tools need an existing folder, and {folder} is not one.")
    return real


def _secret_glob(glob: str) -> Glob:
    try:
        return Glob(glob, anchored=True)
    except ValueError as error:
        raise ConfigError(f"{glob!r} in secret_files is not a valid glob: {error}.") from None


def _comparable(path: str) -> str:
    """A form in which a path starts with each folder that holds it, whatever the letter case."""
    return os.path.normcase(path).casefold() + os.sep


def require_text(path: str, head: bytes) -> None:
    """Refuse a file whose first bytes would be noise as UTF-8."""
    if head.startswith((b"\xff\xfe\0\0", b"\0\0\xfe\xff")):
        raise ToolError(f"{path} is UTF-32 text. Convert it with {converter('UTF-32')}.")
    if head.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise ToolError(f"{path} is UTF-16 text. Convert it with {converter('UTF-16')}.")
    if b"\0" in head or head.startswith(b"%PDF-"):
        raise ToolError(f"{path} is a binary file, not UTF-8 text. Use bash to inspect it.")
