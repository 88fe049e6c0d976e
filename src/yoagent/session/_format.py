"""The lines of a session file, which docs/sessions.md describes."""

import logging
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

import msgspec
from msgspec import Struct

from yoagent._saved import Json, load_message, to_json
from yoagent._support import jsonio
from yoagent.errors import ConfigError, SessionError
from yoagent.messages import Message

VERSION = 1
_OPENINGS = (b'{"type":"session"', b'{"id":"e1"')  # how our files start, and the Rust crate's

logger = logging.getLogger("yoagent")


class SessionEntry(Struct, frozen=True, kw_only=True):
    """One message, and its place in a session's tree."""

    id: str
    parent_id: str | None
    """The entry before it. None for the first message of a conversation."""
    message: Message


class Header(Struct, tag="session"):
    version: int
    metadata: Json = {}


class Head(Struct, tag="head"):
    id: str | None


class Label(Struct, tag="label"):
    id: str | None
    label: str


class _EntryLine(Struct):
    id: str
    message: Json
    parent_id: str | None = None
    label: str | None = None


Record: TypeAlias = Header | SessionEntry | Head | Label


def entry_line(entry_id: str, parent_id: str | None, message: Message, timestamp: int) -> bytes:
    saved = msgspec.Raw(to_json(message))
    return line({"id": entry_id, "parent_id": parent_id, "message": saved, "timestamp": timestamp})


def line(value: object) -> bytes:
    try:
        return jsonio.encode(value) + b"\n"
    except TypeError as error:
        raise ConfigError(f"Cannot save this: {error}. Keep it to JSON.") from None


def read_back(lines: Iterable[bytes]) -> list[Record]:
    """What lines about to be written will load as. One that would not load is never written."""
    try:
        return [record for text in lines for record in _records(msgspec.json.decode(text))]
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"Cannot save this, as it would not load again: {error}.") from None


class RecordParser:
    """Yields a file's records, reading no further than it is asked to."""

    def __init__(self, file: Iterable[bytes], name: object) -> None:
        self._file, self._name = file, name
        self._number = 0
        self.size = 0
        """The bytes read so far, without a torn last line."""
        self.is_blank = True
        self.lacks_newline = False

    def __iter__(self) -> Iterator[Record]:
        for chunk in self._file:
            for raw in chunk.splitlines(keepends=True):
                self._number += 1
                # Not decoded as utf-8-sig: a torn line may end inside a character.
                text, ended = raw.removeprefix(BOM_UTF8).strip(), raw.endswith((b"\n", b"\r"))
                if text:
                    try:
                        value = msgspec.json.decode(text)
                    except (ValueError, RecursionError) as error:
                        if ended or not self._could_be_torn(text):
                            raise self.damage(error) from None
                        logger.warning("%s: line %d was cut short.", self._name, self._number)
                        return
                    yield from self._checked(value)
                    self.is_blank = False
                self.size += len(raw)
                self.lacks_newline = not ended

    def damage(self, error: Exception) -> SessionError:
        return SessionError(
            f"{self._name}, line {self._number}, is not a valid line of a session: {error}. "
            "The file is unchanged. Repair that line, or open another file."
        )

    def _could_be_torn(self, text: bytes) -> bool:
        """A torn line gets overwritten, so some other file of one line must not pass for one."""
        return not self.is_blank or any(text[: len(it)] == it[: len(text)] for it in _OPENINGS)

    def _checked(self, value: Any) -> list[Record]:
        try:
            records = _records(value)
            if self.is_blank and not records:
                raise ValueError("a session starts with a header or an entry")
        except _NewerVersion as newer:
            raise SessionError(
                f"{self._name} is in session format {newer}, and this yoagent reads up to "
                f"{VERSION}. Upgrade it: pip install --upgrade yoagent"
            ) from None
        except ValueError as error:
            raise self.damage(error) from None
        return records


class _NewerVersion(Exception):
    pass


def _records(value: Any) -> list[Record]:
    if not isinstance(value, dict):
        raise ValueError("it is not a JSON object")
    match value.get("type"):
        case None:
            saved = msgspec.convert(value, _EntryLine)
            message = load_message(saved.message)
            entry = SessionEntry(id=saved.id, parent_id=saved.parent_id, message=message)
            return [entry] if saved.label is None else [entry, Label(saved.id, saved.label)]
        case "session":
            if isinstance(version := value.get("version"), int) and version > VERSION:
                raise _NewerVersion(version)
            return [msgspec.convert(value, Header)]
        case "head":
            return [msgspec.convert(value, Head)]
        case "label":
            return [msgspec.convert(value, Label)]
    return []  # a later version's
