"""The folder that the file tools may touch, and the rules that they share."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from yoagent import ConfigError, ToolError

# Shared by all workspaces. Paths hash into a fixed set, so no lock ever needs cleaning up.
_LOCKS = [threading.Lock() for _ in range(64)]


class Workspace:
    """The working folder, which turns a model's paths into real ones inside it."""

    def __init__(self, root: str | os.PathLike[str]) -> None:
        self.root = Path(os.path.realpath(os.path.expanduser(root)))
        if not self.root.is_dir():
            raise ConfigError(f"coding_tools needs an existing folder, and {root} is not one.")

    def resolve(self, path: str) -> Path:
        """Where `path` leads once every link is followed. It need not exist."""
        try:
            real = os.path.realpath(self.root / os.path.expanduser(path))
        except ValueError as error:
            raise ToolError(f"{path!r} is not a valid path: {error}.") from None
        # At a loop of links realpath gives up, and leaves the links after it unresolved.
        if not Path(real).is_relative_to(self.root) or os.path.realpath(real) != real:
            raise ToolError(f"{path} leads outside the working folder. Stay inside {self.root}.")
        return Path(real)

    @contextmanager
    def locked_file(self, path: str) -> Iterator[Path]:
        """Hold a regular file, or the place for one. An `OSError` becomes a `ToolError`."""
        try:
            file = self.resolve(path)
            # Case is folded because on some file systems two spellings are one file.
            with _LOCKS[hash(str(file).casefold()) % len(_LOCKS)]:
                if file.is_dir():
                    raise ToolError(f"{path} is a folder. Use list_files to see what it holds.")
                if file.exists() and not file.is_file():
                    raise ToolError(f"{path} is not a regular file, but a pipe, socket or device.")
                yield file
        except FileNotFoundError:
            raise ToolError(f"{path} does not exist. Use list_files to find the file.") from None
        except OSError as error:
            raise ToolError(f"Cannot use {path}: {error.strerror or error}.") from None


def require_text(path: str, head: bytes) -> None:
    """Refuse a file whose first bytes would be noise as UTF-8."""
    if head.startswith((b"\xff\xfe\0\0", b"\0\0\xfe\xff")):
        raise ToolError(f"{path} is UTF-32 text. Convert it with `iconv -f UTF-32 -t UTF-8`.")
    if head.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise ToolError(f"{path} is UTF-16 text. Convert it with `iconv -f UTF-16 -t UTF-8`.")
    if b"\0" in head or head.startswith(b"%PDF-"):
        raise ToolError(f"{path} is a binary file, not UTF-8 text. Use bash to inspect it.")
