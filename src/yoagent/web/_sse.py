"""Server-sent events, as both protocols use them: one JSON object in each."""

from collections.abc import Iterable
from typing import Any, Protocol, TypeAlias

from yoagent._support import jsonio
from yoagent.web._updates import Update

Json: TypeAlias = dict[str, Any]

HEADERS = {
    "content-type": "text/event-stream",
    "cache-control": "no-store, no-transform",
    "x-accel-buffering": "no",  # or nginx holds the stream back
}


class Writer(Protocol):
    """Writes updates in one protocol, for one response."""

    headers: dict[str, str]

    def begin(self, known: list[Update]) -> bytes:
        """Open the stream for a client that has these updates already. The first is `Begin`."""

    def write(self, updates: Iterable[Update]) -> bytes: ...


def frames(chunks: Iterable[Json]) -> bytes:
    return b"".join([b"data: %b\n\n" % jsonio.encode(chunk) for chunk in chunks])


def present(**fields: Any) -> Json:
    """The fields that are not None. Both clients refuse a null for an optional field."""
    return {name: value for name, value in fields.items() if value is not None}
