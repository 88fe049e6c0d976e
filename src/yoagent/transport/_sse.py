"""Server-sent events, without I/O.

It works on bytes, so a character may be split between reads, and only CR and LF end a line.
An unfinished event is set aside and not searched again, so time is linear however it arrives.
"""

import functools

from yoagent.errors import ApiError

MAX_EVENT_BYTES = 32 * 2**20  # an inline image is the largest thing that vendors send
_MAX_STRAY_BYTES = 64 * 2**10
_LONGEST_HEAD = 100  # bytes before `data: `, for an event to be read the short way
_MAX_KEEP_ALIVES = 500_000  # five days of them, at one a second
_CR, _LF = b"\r\n"
_FIELDS = (b":", b"id:", b"retry:")


class SseParser:
    """Feed it bytes; get each finished event as `(name, data)`."""

    __slots__ = ("_after_cr", "_keep_alives", "_unfinished", "stray")

    def __init__(self) -> None:
        self._unfinished = bytearray()
        self._after_cr = False
        self._keep_alives = 0
        self.stray = bytearray()
        """Lines that are not SSE. Some servers and proxies report errors that way."""

    def feed(self, chunk: bytes) -> list[tuple[bytes, bytes]]:
        if _CR in chunk or (self._after_cr and chunk):
            chunk = chunk.removeprefix(b"\n") if self._after_cr else chunk
            self._after_cr = chunk.endswith(b"\r")
            chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if unfinished := self._unfinished:
            unfinished += chunk
            if unfinished.find(b"\n\n", -len(chunk) - 1) < 0:
                _check_size(unfinished)
                return []
            chunk = bytes(unfinished)
            unfinished.clear()
        blocks = chunk.split(b"\n\n")
        if len(chunk) > MAX_EVENT_BYTES:
            _check_size(max(blocks, key=len))
        unfinished += blocks.pop()

        events = []
        for block in blocks:
            head, _, data = block.partition(b"data: ")
            name = _name_in(head) if len(head) <= _LONGEST_HEAD else None
            if name is not None and data and _LF not in data:  # nearly every event has this form
                events.append((name, data))
            elif event := self._parse(block):
                events.append(event)
        self._keep_alives += len(blocks) - len(events)
        if self._keep_alives > _MAX_KEEP_ALIVES:
            raise ApiError(f"The server sent over the limit of {_MAX_KEEP_ALIVES:,} keep-alives.")
        return events

    def _parse(self, block: bytes) -> tuple[bytes, bytes] | None:
        name, data = b"", []
        for line in block.removeprefix(b"\xef\xbb\xbf").split(b"\n"):
            if line.startswith(b"data:"):
                data.append(line[5:].removeprefix(b" "))
            elif line.startswith(b"event:"):
                name = line[6:].strip()
            elif line and len(self.stray) < _MAX_STRAY_BYTES and not line.startswith(_FIELDS):
                self.stray += line[:_MAX_STRAY_BYTES] + b"\n"
        return (name, b"\n".join(data)) if data else None

    def flush(self) -> list[tuple[bytes, bytes]]:
        """The event, if any, that the body ended in. It may be cut short."""
        return self.feed(b"\r\r") if self._unfinished else []


@functools.lru_cache(maxsize=256)
def _name_in(head: bytes) -> bytes | None:
    """The event's name, if what comes before its data is one `event:` line, or nothing."""
    if not head:
        return b""
    is_one_line = head.find(b"\n") == len(head) - 1
    return head[6:].strip() if is_one_line and head.startswith(b"event:") else None


def _check_size(event: bytes | bytearray) -> None:
    if len(event) > MAX_EVENT_BYTES:
        raise ApiError(f"The server sent an event over the limit of {MAX_EVENT_BYTES >> 20} MiB.")
