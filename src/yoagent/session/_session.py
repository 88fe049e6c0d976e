"""`Session`: a conversation and all its branches, in one append-only file."""

import asyncio
import os
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from yoagent._support.threads import run_blocking
from yoagent.errors import SessionError
from yoagent.messages import Message
from yoagent.session._file import Writer, explained
from yoagent.session._format import (
    VERSION,
    Head,
    Header,
    Label,
    RecordParser,
    SessionEntry,
    entry_line,
    line,
    read_back,
)
from yoagent.session._tree import Tree


class Session:
    """A tree of messages in a JSON Lines file. Make one with `Session.open`.

    Messages are added after the head. Move the head back, and the next one starts a branch.
    Every change is on disk before its method returns. An id of None means the very start.
    """

    def __init__(self, path: Path, tree: Tree, writer: Writer | None) -> None:
        self._path, self._tree, self._writer = path, tree, writer
        self._mutex = threading.RLock()  # never held across an await
        self._queue: tuple[asyncio.AbstractEventLoop, asyncio.Lock] | None = None
        self._cursor_turn = threading.Lock()  # held by the cursor that is appending

    @classmethod
    def open(
        cls,
        path: str | os.PathLike[str],
        *,
        read_only: bool = False,
        metadata: Mapping[str, Any] | None = None,
    ) -> Self:
        """Open a session as its only writer, creating the file and its folders if need be.

        Args:
            read_only: Read the file as it is now, even while a writer has it.
            metadata: Your own JSON, for the header of a new file. An old file keeps its own.
        """
        header = line(Header(VERSION, dict(metadata or {})))
        with explained("open", Path(path)):
            path = _located(path)
            writer = None if read_only else Writer(path)
            session = cls(path, Tree(), writer)
            try:
                session._read(header)
            except BaseException:
                session.close()
                raise
        return session

    @staticmethod
    def read_metadata(path: str | os.PathLike[str]) -> dict[str, Any]:
        """A session's `metadata`, from its first line alone. It takes no lock."""
        with explained("read", Path(path)), _located(path).open("rb") as file:
            first = next(iter(RecordParser(file, path)), None)
        return first.metadata if isinstance(first, Header) else {}

    def close(self) -> None:
        """Let another writer have the file. What was read stays readable."""
        with self._mutex:
            if self._writer:
                self._writer.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Session({str(self._path)!r}, head={self.head!r})"

    @property
    def path(self) -> Path:
        """The session's file."""
        return self._path

    @property
    def metadata(self) -> dict[str, Any]:
        """The JSON that was given when the file was created."""
        return dict(self._tree.metadata)

    @property
    def head(self) -> str | None:
        """The id of the entry that the next message will follow."""
        return self._tree.head

    @property
    def checkpoints(self) -> dict[str, str | None]:
        """The id that each label stands for."""
        return dict(self._tree.labels)

    def entry(self, entry_id: str, /) -> SessionEntry:
        """The entry with this id, on any branch."""
        if entry_id not in self._tree.entries:
            raise SessionError(f"{self._path} has no entry with the id {entry_id!r:.80}.")
        return self._tree.entries[entry_id]

    def path_entries(self) -> list[SessionEntry]:
        """The current branch, from its first entry to the head."""
        return self._tree.path()

    def path_messages(self) -> list[Message]:
        """The messages of the current branch."""
        return [entry.message for entry in self._tree.path()]

    def branch_tips(self) -> list[str]:
        """The ids of the entries that nothing follows, oldest first."""
        entries = list(self._tree.entries.values())
        parents = {entry.parent_id for entry in entries}
        return [entry.id for entry in entries if entry.id not in parents]

    def children(self, entry_id: str | None, /) -> list[str]:
        """The ids of the entries that directly follow this one, oldest first."""
        if entry_id is not None:
            self.entry(entry_id)
        return [it.id for it in list(self._tree.entries.values()) if it.parent_id == entry_id]

    def seek(self, entry_id: str | None, /) -> None:
        """Move the head. An agent keeps the history that it has loaded, so make a new one."""
        if entry_id is not None:
            self.entry(entry_id)
        self._write([line(Head(entry_id))])

    def checkpoint(self, label: str, /) -> None:
        """Give the head a name. A name that is used again moves."""
        with self._mutex:
            self._write([line(Label(self.head, label))])

    def seek_checkpoint(self, label: str, /) -> None:
        """Move the head to a checkpoint."""
        if label not in self._tree.labels:
            known = ", ".join(map(repr, self.checkpoints)) or "none"
            raise SessionError(f"There is no checkpoint {label!r}. Those that exist: {known}.")
        self.seek(self._tree.labels[label])

    async def load(self) -> list[Message]:
        """`path_messages`, as a `SessionStore` gives it."""
        return self.path_messages()

    async def append(self, messages: Sequence[Message], /) -> None:
        """Add messages after the head. If this raises or is cancelled, none was added."""
        messages = list(messages)
        async with self._turn():
            writer, data = self._open_writer(), b""
            try:
                with explained("write to", self._path):
                    with self._mutex:
                        lines = self._entry_lines(messages)
                        records, data = read_back(lines), b"".join(lines)
                        self._open_writer().draft(data)
                    await run_blocking(writer.sync)
                with self._mutex:
                    if writer.commit(data):
                        for record in records:
                            self._tree.apply(record)
                    else:  # a seek or a checkpoint overtook us
                        self._write(self._entry_lines(messages))
            finally:
                with self._mutex:
                    writer.discard(data)

    def new_cursor(self) -> "Cursor":
        """One writer's place in this session. Each agent takes one, so that two cannot clash."""
        return Cursor(self)

    def _read(self, header: bytes) -> None:
        with self._path.open("rb") as file:
            parser = RecordParser(file, self._path)
            try:
                for record in parser:
                    self._tree.apply(record)
            except ValueError as error:
                raise parser.damage(error) from None
        if self._writer:
            self._writer.continue_at(parser.size, lacks_newline=parser.lacks_newline)
            if parser.is_blank:
                self._write([header])

    def _write(self, lines: list[bytes]) -> None:
        records, data = read_back(lines), b"".join(lines)
        with self._mutex, explained("write to", self._path):
            writer = self._open_writer()
            try:
                writer.draft(data)
                writer.sync()
                writer.commit(data)
            finally:
                writer.discard(data)
            for record in records:
                self._tree.apply(record)

    def _entry_lines(self, messages: Sequence[Message]) -> list[bytes]:
        lines, parent_id, now = [], self.head, time.time_ns() // 1_000_000
        for message, entry_id in zip(messages, self._tree.unused_ids(), strict=False):
            lines.append(entry_line(entry_id, parent_id, message, now))
            parent_id = entry_id
        return lines

    def _open_writer(self) -> Writer:
        if self._writer is None:
            raise SessionError(f"{self._path} is read-only here. Open it without read_only=True.")
        if self._writer.closed:
            raise SessionError(f"This session is closed. Open {self._path} again to write to it.")
        return self._writer

    def _turn(self) -> asyncio.Lock:
        """Keeps appends in order. A lock serves one loop, and a session may outlive many."""
        loop, queue = asyncio.get_running_loop(), self._queue
        if queue is None or queue[0] is not loop:
            queue = self._queue = loop, asyncio.Lock()
        return queue[1]


class Cursor:
    """A session as one agent uses it: it appends only after what that agent has seen."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._head = session.head

    def load_now(self) -> list[Message]:
        with self._session._mutex:
            self._head = self._session.head
            return self._session.path_messages()

    def append_now(self, messages: Sequence[Message], /) -> None:
        with self._at_head(), self._session._mutex:
            self._session._write(self._session._entry_lines(messages))

    async def load(self) -> list[Message]:
        return self.load_now()

    async def append(self, messages: Sequence[Message], /) -> None:
        with self._at_head():
            await self._session.append(messages)

    @contextmanager
    def _at_head(self) -> Iterator[None]:
        session = self._session
        has_turn = session._cursor_turn.acquire(blocking=False)
        try:
            if not has_turn or session.head != self._head:
                raise SessionError(
                    f"{session.path} has moved on since this agent loaded it: another agent wrote "
                    "to it, or its head was moved. Make a new Agent to go on from there."
                )
            yield
            self._head = session.head
        finally:
            if has_turn:
                session._cursor_turn.release()


def _located(path: str | os.PathLike[str]) -> Path:
    located = Path(path).expanduser().absolute()
    if located.exists() and not located.is_file():
        raise SessionError(f"{path} is not a regular file. Give a path such as chat.jsonl.")
    return located
