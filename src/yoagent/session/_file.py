"""A file with one writer, which grows by whole writes or not at all."""

import gc
import os
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path

from yoagent._support import platforms
from yoagent.errors import SessionError

_writers: "weakref.WeakSet[Writer]" = weakref.WeakSet()


class Writer:
    """A locked file, open for appending.

    A write is a draft until it is committed, and the next write replaces a draft.
    So only `sync` takes long, and it changes nothing: whoever waits for it may give up at any
    moment and `discard` the draft.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        _make_folder(path.parent)
        self._file = FileIO(path, "a+", opener=lambda name, flags: os.open(name, flags, 0o600))
        try:
            self._identity = os.fstat(self._file.fileno())
            self._claim()
        except BaseException:
            self._file.close()
            raise
        self._release = weakref.finalize(self, _release, self._file, os.getpid())
        self._release.atexit = False  # the application's own exit handlers may still write
        self._size = 0
        self._separator = b""
        self._draft: bytes | None = None
        _writers.add(self)
        platforms.sync_folder(path.parent)

    @property
    def closed(self) -> bool:
        return self._file.closed

    def continue_at(self, size: int, *, lacks_newline: bool) -> None:
        """Append from byte `size` on. What lies past it is a crashed writer's draft."""
        self._size, self._separator = size, b"\n" if lacks_newline else b""
        if os.fstat(self._file.fileno()).st_size > size:
            self._draft = b""

    def draft(self, data: bytes) -> None:
        self._cut_draft()
        now = os.fstat(self._file.fileno())
        if not now.st_nlink or now.st_size != self._size:
            raise SessionError(
                f"Another program changed or deleted {self._path}. Open the session again."
            )
        self._draft = data
        left = memoryview(self._separator + data)
        while left:
            left = left[os.write(self._file.fileno(), left) :]

    def sync(self) -> None:
        with suppress(ValueError):  # closed meanwhile, which discarded the draft
            os.fsync(self._file.fileno())

    def commit(self, data: bytes) -> bool:
        """Keep the draft for good. False if `data` is no longer the draft."""
        if self._draft is not data:
            return False
        self._size += len(self._separator) + len(data)
        self._separator, self._draft = b"", None
        return True

    def discard(self, data: bytes) -> None:
        if self._draft is data:
            with suppress(OSError):  # the next write tries again, and reports it
                self._cut_draft()

    def close(self) -> None:
        if self._draft:
            self.discard(self._draft)
        self._draft = None
        self._release()

    def _cut_draft(self) -> None:
        if self._draft is not None:
            self._file.truncate(self._size)
            self._draft = None

    def _claim(self) -> None:
        if self._is_open_here():
            gc.collect()  # a dropped session may be waiting for this, in a reference cycle
        if self._is_open_here():
            holder = "this process"
        elif not platforms.try_lock(self._file):
            holder = "another process"
        else:
            return
        raise SessionError(
            f"{self._path} is already open for writing in {holder}. "
            "Close that session first, or open this one with read_only=True."
        )

    def _is_open_here(self) -> bool:
        others = [writer._identity for writer in list(_writers) if not writer.closed]
        return any(os.path.samestat(other, self._identity) for other in others)


@contextmanager
def explained(action: str, path: Path) -> Iterator[None]:
    """Turns an `OSError` into a `SessionError` that names the action and the file."""
    try:
        yield
    except OSError as error:
        raise SessionError(f"Cannot {action} {path}: {error.strerror or error}.") from error


def _release(file: FileIO, owner: int) -> None:
    """Close the file. A forked child leaves the lock, which it shares, to its parent."""
    with file, suppress(OSError):
        if os.getpid() == owner:
            platforms.unlock(file)  # closing is not enough while a starting child shares the file


def _leave_files_to_parent() -> None:
    for writer in list(_writers):
        writer._draft = None
        writer.close()


platforms.after_fork(_leave_files_to_parent)


def _make_folder(folder: Path) -> None:
    """Make a private folder. `mkdir(parents=True)` would leave its new parents open to all."""
    for missing in reversed([it for it in (folder, *folder.parents) if not it.exists()]):
        missing.mkdir(0o700, exist_ok=True)
        platforms.sync_folder(missing.parent)
