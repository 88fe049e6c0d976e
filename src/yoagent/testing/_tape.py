"""A cassette's file: JSON, with a line for each field of a request and each event of a reply."""

import struct
from bisect import bisect
from contextlib import suppress
from pathlib import Path
from typing import Any
from zlib import crc32

import msgspec
from msgspec import Raw, Struct

from yoagent._support import jsonio
from yoagent._support.secrets import Redactor
from yoagent.errors import ConfigError, ProviderError
from yoagent.transport._eventstream import EventStreamParser

_VERSION = 1
_OPENING = b'{\n"yoagent_cassette": %d,\n"exchanges": [\n' % _VERSION
_CLOSING = b"\n]\n}\n"
_STRING_HEADER = b"\7"


class Piece(Struct, omit_defaults=True):
    """A `data:` line of server-sent events, an AWS frame with its headers, or other bytes."""

    frame: dict[str, str] | None = None
    data: Raw = Raw()
    base64: bytes | None = None


class Exchange(Struct, omit_defaults=True):
    """A request and its response. `request` is the method and the path. Status 0 is no response."""

    request: str
    body: Any
    status: int
    headers: dict[str, str]
    is_cut: bool = False
    stopped_after: int = 0
    """If we stopped waiting for it, as at an abort, the seconds that the recording had run."""
    call_ids: list[str] = []
    """Those that we made up for its calls. Later requests and replies may quote them."""
    response: list[str | Piece] = []


class _Version(Struct):
    yoagent_cassette: int


class _Tape(Struct):
    exchanges: list[Exchange]


def read_tape(path: Path) -> list[Exchange]:
    """Raises `ConfigError` if the file is no cassette that this release can read."""
    try:
        data = path.read_bytes().decode("utf-8-sig")
        version = msgspec.json.decode(data, type=_Version).yoagent_cassette
        if version != _VERSION:
            raise ConfigError(f"The cassette {path} has format {version}. Upgrade yoagent.")
        return msgspec.json.decode(data, type=_Tape).exchanges
    except OSError as error:
        raise ConfigError(f"Cannot read the cassette {path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise ConfigError(
            f"{path} is no cassette, or is damaged: {error}. Delete it to record it again."
        ) from None


class TapeWriter:
    """Replaces a file with the exchanges that it is given. It is whole JSON after each."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._texts: list[tuple[int, bytes]] = []

    def add(self, number: int, exchange: Exchange) -> None:
        """They are kept in the order of their numbers, whichever reply ends first."""
        place = bisect(self._texts, (number, b""))
        self._texts.insert(place, (number, _text_of(exchange)))
        new, *later = (b",\n" + text for _, text in self._texts[place:])
        tail = b"".join(later) + _CLOSING
        try:
            if place == 0:
                self._path.parent.mkdir(parents=True, exist_ok=True)
                self._path.write_bytes(_OPENING + new.removeprefix(b",\n") + tail)
                return
            with self._path.open("r+b") as file:
                file.seek(-len(tail), 2)
                file.write(new + tail)
        except OSError as error:
            reason = error.strerror
            raise ConfigError(f"Cannot write the cassette {self._path}: {reason}.") from None


def _text_of(exchange: Exchange) -> bytes:
    head = msgspec.json.format(jsonio.encode(msgspec.structs.replace(exchange, response=[])))
    lines = b",\n".join(b"    " + jsonio.encode(piece) for piece in exchange.response)
    return head.removesuffix(b"\n}") + b',\n  "response": [\n' + lines + b"\n  ]\n}"


def to_pieces(body: bytes, redactor: Redactor) -> list[str | Piece]:
    """A response's body in readable pieces, without the secrets."""
    with suppress(ProviderError, ValueError, RecursionError):
        if frames := list(EventStreamParser().feed(body)):
            return [
                Piece(
                    frame={
                        name: redactor.redact(value)
                        for name, value in headers.items()
                        if isinstance(value, str)
                    },
                    data=_checked_json(redactor.redact(payload.decode()) or "{}"),
                )
                for headers, payload in frames
            ]
    text = redactor.redact_truncated(body.decode(errors="surrogateescape"))
    return [_line(line) for line in text.split("\n")]


def _line(line: str) -> str | Piece:
    if jsonio.well_formed(line) != line:  # it is not UTF-8
        return Piece(base64=line.encode(errors="surrogateescape"))
    if line.startswith("data: {"):
        with suppress(ValueError, RecursionError):
            return Piece(data=_checked_json(line.removeprefix("data: ")))
    return line


def _checked_json(text: str) -> Raw:
    return msgspec.json.decode(text.encode(), type=Raw)


def from_pieces(pieces: list[str | Piece]) -> list[bytes]:
    """The body again, in the chunks to replay."""
    chunks = []
    for number, piece in enumerate(pieces, 1):
        ending = b"\n" if number < len(pieces) else b""
        if isinstance(piece, str):
            chunks.append(piece.encode() + ending)
        elif piece.frame is not None:
            chunks.append(_frame(piece.frame, bytes(piece.data)))
        else:
            # A formatter may have spread the JSON over several lines.
            data = b"".join(bytes(piece.data).splitlines())
            chunks.append((piece.base64 or b"data: " + data) + ending)
    return [chunk for chunk in chunks if chunk]


def _frame(headers: dict[str, str], payload: bytes) -> bytes:
    block = b""
    for name, value in ((name.encode(), value.encode()) for name, value in headers.items()):
        block += bytes([len(name)]) + name + _STRING_HEADER + len(value).to_bytes(2) + value
    prelude = struct.pack(">II", 16 + len(block) + len(payload), len(block))
    frame = prelude + crc32(prelude).to_bytes(4) + block + payload
    return frame + crc32(frame).to_bytes(4)
