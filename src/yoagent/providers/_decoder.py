"""The base classes of decoders, which turn a response's bytes into a `Reply` with no I/O."""

from __future__ import annotations

from typing import Any, ClassVar, TypeVar

import msgspec

from yoagent._support import jsonio
from yoagent.errors import ApiError, NetworkError
from yoagent.messages import AssistantMessage, StopReason
from yoagent.providers._failures import excerpt, stream_error
from yoagent.providers._reply import Reply, over_limit
from yoagent.providers._surrogates import parse_with_surrogates
from yoagent.transport._sse import MAX_EVENT_BYTES, SseParser

_T = TypeVar("_T")


class _FieldTypeError(Exception):
    """A field has a type that its event does not allow."""


class Decoder:
    """Reads one response body into a `Reply`.

    Errors that the server reports are raised from `feed` or `finish`.
    """

    def __init__(self, reply: Reply) -> None:
        self.reply = reply
        self.whole = False
        """Whether the end marker has come. The reply then stands even if the connection drops."""
        self.done = False
        """Whether nothing more is expected, not even usage."""

    def feed(self, chunk: bytes) -> bool:
        """Decode a chunk. Returns whether it completed a real event, not just a keep-alive."""
        raise NotImplementedError

    def finish(self) -> AssistantMessage:
        """The reply, once the body has ended or the reply is `whole`. Raises if it was cut."""
        if not self.whole:
            raise NetworkError("The stream ended before the reply was complete.")
        return self.reply.finish()


class SseDecoder(Decoder):
    """A decoder of server-sent JSON events. A subclass gives `parser` and `handle`."""

    parser: ClassVar[msgspec.json.Decoder[Any]]

    def __init__(self, reply: Reply) -> None:
        super().__init__(reply)
        self._sse = SseParser()
        self._unreadable: bytes | None = None
        self._unstreamed: bytearray | None = None
        """The body so far, if it is one JSON document: a gateway may ignore `stream`."""
        self._has_begun = False
        self.ended_mid_event = False

    def handle(self, event: Any) -> bool | None:
        """Apply one parsed event. Returns False for a keep-alive."""
        raise NotImplementedError

    def handle_done(self) -> None:
        """Handle `data: [DONE]`, which gateways add to protocols that do not have it."""

    def is_ignorable(self, event: dict[str, Any]) -> bool:
        """Whether an event that did not fit `parser` is of a kind that we would skip anyway."""
        return False

    def as_events(self, document: Any) -> list[Any]:
        """The events that say what an unstreamed reply does, or `[]` if `document` is no reply."""
        return []

    def feed(self, chunk: bytes) -> bool:
        if not self._has_begun and (start := chunk.lstrip()):
            self._has_begun = True
            self._unstreamed = bytearray() if start.startswith((b"{", b"[")) else None
        events = self._sse.feed(chunk)
        if events:
            self._unstreamed = None
        elif self._unstreamed is not None:
            self._unstreamed += chunk
            if len(self._unstreamed) > MAX_EVENT_BYTES:
                raise over_limit(f"{MAX_EVENT_BYTES >> 20} MiB for one JSON document")
        return self._dispatch(events)

    def _read_unstreamed(self, body: bytes) -> None:
        """Decode a body that is a whole reply. Anything else is left to be reported."""
        try:
            events = self.as_events(jsonio.decode(body))
        except (ValueError, _FieldTypeError):
            return
        if events:
            self._sse = SseParser()  # the old one holds the same bytes, as stray lines
            self._dispatch([(b"", jsonio.encode(event)) for event in events])
            self.handle_done()

    def _dispatch(self, events: list[tuple[bytes, bytes]]) -> bool:
        parse, handle, alive = self.parser.decode, self.handle, False
        for name, data in events:
            if self.done:
                break
            if name == b"error":
                raise stream_error(data, self.reply.redact)
            try:
                event = parse(data)
            except (ValueError, RecursionError):
                if (event := parse_with_surrogates(self.parser, data)) is None:
                    self._handle_unparsed(data)
                    continue
            try:
                if handle(event) is not False:
                    alive = True
            except _FieldTypeError:
                self._handle_unparsed(data)
        return alive or self.done

    def _handle_unparsed(self, data: bytes) -> None:
        """Handle data that `parser` refused: an end marker, an error or an unreadable event."""
        data = data.strip()
        if data == b"[DONE]":
            self.handle_done()
        elif data.startswith(b"{") and not self._unreadable:  # other text is a keep-alive
            event = object_or_none(data)
            if event and event.get("error"):
                raise stream_error(event, self.reply.redact)
            if event is None or not self.is_ignorable(event):
                self._unreadable = data

    def end_of_body(self) -> None:
        """Called once all events have been handled, such as for a protocol with no end marker."""

    def finish(self) -> AssistantMessage:
        if self._unstreamed:
            self._read_unstreamed(bytes(self._unstreamed))
        self._dispatch_last_event()
        self._raise_if_not_a_stream()
        self.end_of_body()
        message = super().finish()
        if self._unreadable and message.stop_reason is not StopReason.ERROR:
            # It may have held part of the answer, so what is left cannot pass as the whole.
            start = excerpt(self._unreadable, self.reply.redact)
            raise NetworkError(f"An event could not be read: {start}")
        return message

    def _dispatch_last_event(self) -> None:
        """Handle an event that lacks its closing blank line. One that was cut does not parse."""
        for name, data in self._sse.flush():
            if data.strip() == b"[DONE]" or object_or_none(data) is not None:
                self._dispatch([(name, data)])
            else:
                self.ended_mid_event = True

    def _raise_if_not_a_stream(self) -> None:
        """Report JSON or HTML that came in place of events, unless the reply is whole anyway."""
        stray = bytes(self._sse.stray).strip()
        if self.whole or not stray.startswith((b"{", b"[", b"<")):
            return
        document = object_or_none(stray)
        if document and not document.keys() & {"error", "message", "detail", "base_resp"}:
            start = excerpt(stray, self.reply.redact)
            raise ApiError(f"The server did not stream its answer: {start}")
        raise stream_error(stray, self.reply.redact)


def expect(kind: type[_T], value: object) -> _T:
    """Check a field that `parser` leaves untyped. If it does not fit, its event is unreadable."""
    if type(value) is kind:
        return value
    if not value:
        return kind()
    try:
        return msgspec.convert(value, kind, strict=False)  # a count may come as 12.0
    except msgspec.ValidationError:
        raise _FieldTypeError from None


def objects_in(value: object) -> list[dict[str, Any]]:
    """The JSON objects in a field that holds one or a list of them. Anything else is skipped."""
    if isinstance(value, list):
        return [item for item in value if isinstance(item, dict)]
    return [value] if isinstance(value, dict) else []


def string_or_none(value: object) -> str | None:
    """A field's text, for one whose absence or wrong type should not spoil the reply."""
    return jsonio.well_formed(value) if value and isinstance(value, str) else None


def object_or_none(data: bytes) -> dict[str, Any] | None:
    """The JSON object that `data` holds, or None if it holds anything else."""
    try:
        value = jsonio.decode(data)
    except ValueError:
        return None
    return value if isinstance(value, dict) else None
