"""The events of a ConverseStream reply."""

from base64 import b64decode, b64encode

import msgspec
from msgspec import Struct

from yoagent.errors import NetworkError
from yoagent.messages import AssistantMessage, StopReason, Usage
from yoagent.providers._decoder import Decoder, object_or_none
from yoagent.providers._failures import MAX_ERROR_BYTES, excerpt, stream_error
from yoagent.providers._reply import CallDraft, Draft, Reply, TextDraft, ThinkingDraft
from yoagent.providers._surrogates import parse_with_surrogates
from yoagent.transport._eventstream import EventStreamParser, Headers

_STOP_REASONS = {
    "end_turn": StopReason.STOP,
    "stop_sequence": StopReason.STOP,
    "tool_use": StopReason.TOOL_USE,
    "max_tokens": StopReason.LENGTH,
    "guardrail_intervened": StopReason.REFUSAL,
    "content_filtered": StopReason.REFUSAL,
    "refusal": StopReason.REFUSAL,
    "malformed_model_output": StopReason.ERROR,
    "malformed_tool_use": StopReason.ERROR,
    "model_context_window_exceeded": StopReason.ERROR,
}


class _ToolUse(Struct, rename="camel", gc=False):
    tool_use_id: str | int | None = None
    name: str = ""
    type: str | None = None
    input: str = ""


class _Reasoning(Struct, rename="camel", gc=False):
    text: str | None = None
    signature: str | None = None
    redacted_content: str | None = None


class _Part(Struct, rename="camel", gc=False):
    text: str | None = None
    tool_use: _ToolUse | None = None
    reasoning_content: _Reasoning | None = None


class _CacheWrite(Struct, rename="camel"):
    ttl: str | None = None
    input_tokens: int | None = None


class _Usage(Struct, rename="camel"):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_write_input_tokens: int | None = None
    cache_details: list[_CacheWrite] | None = None


class _Tier(Struct):
    type: str | None = None


class _Event(Struct, rename="camel", gc=False):
    content_block_index: int | None = None
    delta: _Part | None = None
    start: _Part | None = None
    stop_reason: str | None = None
    usage: _Usage | None = None
    service_tier: _Tier | None = None


_parser = msgspec.json.Decoder(_Event)
_EVENTS = {"contentBlockStart", "contentBlockDelta", "contentBlockStop", "messageStop", "metadata"}


class ConverseDecoder(Decoder):
    def __init__(self, reply: Reply) -> None:
        super().__init__(reply)
        self._frames = EventStreamParser()
        self._open: dict[int | None, Draft | None] = {}  # None: a tool that the server runs
        self._unreadable: bytes | None = None

    def feed(self, chunk: bytes) -> bool:
        alive = False
        for headers, payload in self._frames.feed(chunk):
            alive = True
            name = headers.get(":event-type")
            if name in _EVENTS:
                try:
                    self._handle(name, _parse(payload))
                except (ValueError, RecursionError):
                    self._unreadable = bytes(payload)
                if self.done:
                    break
            elif headers.get(":message-type") in ("exception", "error"):
                raise stream_error(_error_report(headers, bytes(payload)), self.reply.redact)
        if not alive and len(stray := self._frames.stray or b"") >= MAX_ERROR_BYTES:
            raise stream_error(bytes(stray), self.reply.redact)
        return alive

    def finish(self) -> AssistantMessage:
        if stray := bytes(self._frames.stray or b"").strip():
            raise stream_error(stray, self.reply.redact)
        message = super().finish()
        if self._unreadable is not None and message.stop_reason is not StopReason.ERROR:
            # It may have held part of the answer, so what is left cannot pass as the whole.
            start = excerpt(self._unreadable, self.reply.redact)
            raise NetworkError(f"An event could not be read: {start}")
        return message

    def _handle(self, name: object, event: _Event) -> None:
        index = event.content_block_index
        if event.delta:
            self._extend_block(index, event.delta)
        elif event.start and (call := event.start.tool_use):
            is_ours = call.type != "server_tool_use"
            draft = self.reply.open_call(call.tool_use_id, call.name) if is_ours else None
            self._open[index] = draft
        elif name == "contentBlockStop":
            if isinstance(ended := self._open.pop(index, None), CallDraft):
                ended.closed = True
        elif name == "messageStop":
            self.reply.stop(event.stop_reason or "", _STOP_REASONS)
            self.whole = True
        elif event.usage:
            self._count(event.usage)
            self.reply.bill.note_tier(event.service_tier and event.service_tier.type)
            self.done = self.whole

    def _count(self, counts: _Usage) -> None:
        *totals, writes = msgspec.structs.astuple(counts)
        self.reply.count(Usage(*[n or 0 for n in totals]))
        if writes:
            hour_long = (it.input_tokens or 0 for it in writes if it.ttl == "1h")
            self.reply.bill.cache_write_1h = sum(hour_long)

    def _extend_block(self, index: int | None, delta: _Part) -> None:
        """Only calls are announced. Text and thinking start with their first delta."""
        draft = self._open.get(index)
        if delta.text:
            if type(draft) is not TextDraft:
                draft = self._open[index] = self.reply.open_text()
            draft.add(delta.text)
        elif delta.tool_use:
            if draft is None and index in self._open:
                return
            if type(draft) is not CallDraft:  # nameless, so the reply is judged unusable
                draft = self._open[index] = self.reply.open_call(None, "")
            draft.add(delta.tool_use.input)
        elif reasoning := delta.reasoning_content:
            if type(draft) is not ThinkingDraft:
                draft = self._open[index] = self.reply.open_thinking()
            draft.add(reasoning.text or "")
            if reasoning.signature:
                draft.signature += reasoning.signature
            if reasoning.redacted_content:
                draft.redacted = _join_base64(draft.redacted, reasoning.redacted_content)


def _parse(payload: bytearray) -> _Event:
    try:
        return _parser.decode(payload)
    except ValueError:
        if (event := parse_with_surrogates(_parser, bytes(payload))) is None:
            raise
        return event


def _join_base64(first: str, second: str) -> str:
    """Each fragment is encoded by itself, and padding cannot stand in the middle."""
    if not first.endswith("="):
        return first + second
    return first[:-4] + b64encode(b64decode(first[-4:]) + b64decode(second)).decode()


def _error_report(headers: Headers, payload: bytes) -> dict[str, object]:
    """An exception frame, in the shape of the JSON errors of other protocols."""
    name = str(headers.get(":exception-type") or headers.get(":error-code") or "")
    report = object_or_none(payload) or {
        "message": headers.get(":error-message") or payload.decode(errors="replace")
    }
    detail = {"detail": report.get("originalMessage") or ""}
    return {**detail, **report, "type": name}
