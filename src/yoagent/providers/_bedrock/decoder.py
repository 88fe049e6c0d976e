"""The events of a ConverseStream reply."""

from base64 import b64decode, b64encode
from typing import Any

import msgspec
from msgspec import Struct

from yoagent._support import jsonio
from yoagent.errors import NetworkError
from yoagent.messages import AssistantMessage, Citation, StopReason, Usage
from yoagent.transport._eventstream import EventStreamParser, Headers
from yoagent.wire import (
    MAX_ERROR_BYTES,
    CallDraft,
    Decoder,
    Draft,
    Json,
    Reply,
    ServerCallDraft,
    TextDraft,
    ThinkingDraft,
    excerpt,
    object_or_none,
    objects_in,
    parse_with_surrogates,
    stream_error,
    string_or_none,
)

SYSTEM_TOOLS = {"web_search": "nova_grounding", "code_execution": "nova_code_interpreter"}
_COMMON_NAMES = {own: common for common, own in SYSTEM_TOOLS.items()}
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
    tool_result: Any = None
    citation: Any = None
    image: Any = None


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
        self._open: dict[int | None, Draft] = {}
        # Blocks that are added only when they are whole, as far as they have come.
        self._results: dict[int | None, Json] = {}
        self._pictures: dict[int | None, tuple[str, list[str]]] = {}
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
        elif event.start:
            self._start_block(index, event.start)
        elif name == "contentBlockStop":
            self._stop_block(index)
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

    def _start_block(self, index: int | None, start: _Part) -> None:
        call = start.tool_use
        if call and call.type == "server_tool_use":
            name = _COMMON_NAMES.get(call.name, call.name)
            self._open[index] = self.reply.open_server_call(str(call.tool_use_id or ""), name)
            self.reply.bill.has_unpriced_use = True
        elif call:
            self._open[index] = self.reply.open_call(call.tool_use_id, call.name)
        for result in objects_in(start.tool_result):
            self._results[index] = result | {"content": []}
        for picture in objects_in(start.image):
            self._pictures[index] = f"image/{picture.get('format') or 'png'}", []

    def _stop_block(self, index: int | None) -> None:
        draft = self._open.pop(index, None)
        if isinstance(draft, CallDraft):
            draft.closed = True
        elif isinstance(draft, ServerCallDraft):
            is_whole, name = draft.read_arguments(), SYSTEM_TOOLS.get(draft.name, draft.name)
            use = {"toolUseId": draft.id, "name": name, "input": draft.arguments}
            draft.start({"toolUse": use | {"type": "server_tool_use"}} if is_whole else None)
        elif index in self._results:
            self._add_server_result(self._results.pop(index))
        elif index in self._pictures:
            mime_type, fragments = self._pictures.pop(index)
            data = b"".join(map(b64decode, fragments))
            self.reply.add_media(b64encode(data).decode(), mime_type)

    def _add_server_result(self, result: Json) -> None:
        parts = result["content"]
        texts = [
            string_or_none(it.get("text")) or jsonio.encode(it.get("json")).decode() for it in parts
        ]
        has_failed = any(it.get("isError") for it in objects_in([it.get("json") for it in parts]))
        self.reply.add_server_result(
            str(result.get("toolUseId")),
            "\n".join(texts),
            is_error=has_failed or result.get("status") == "error",
            wire={"toolResult": result},
        )

    def _extend_block(self, index: int | None, delta: _Part) -> None:
        """Add a delta to its block. Text and thinking have no start event: a delta opens them."""
        draft = self._open.get(index)
        if delta.text or delta.citation:
            if type(draft) is not TextDraft:
                draft = self._open[index] = self.reply.open_text()
            draft.add(delta.text or "")
            if delta.citation:
                draft.sources += map(_as_citation, objects_in(delta.citation))
        elif delta.tool_use:
            if not isinstance(draft, CallDraft | ServerCallDraft):  # nameless, so it is unusable
                draft = self._open[index] = self.reply.open_call(None, "")
            draft.add(delta.tool_use.input)
        elif delta.tool_result and index in self._results:
            self._results[index]["content"] += objects_in(delta.tool_result)
        elif delta.image and index in self._pictures:
            sources = objects_in([it.get("source") for it in objects_in(delta.image)])
            self._pictures[index][1].extend(string_or_none(it.get("bytes")) or "" for it in sources)
        elif reasoning := delta.reasoning_content:
            if type(draft) is not ThinkingDraft:
                draft = self._open[index] = self.reply.open_thinking()
            draft.add(reasoning.text or "")
            if reasoning.signature:
                draft.more_signature.append(reasoning.signature)
            if reasoning.redacted_content:
                _append_base64(draft.more_redacted, reasoning.redacted_content)


def _as_citation(cited: Json) -> Citation:
    """A citation with no span: the vendor's offsets are into the source, and not the reply."""
    places = [it.get("web") for it in objects_in(cited.get("location"))]
    web = next(iter(objects_in(places)), {})
    passages = [string_or_none(it.get("text")) for it in objects_in(cited.get("sourceContent"))]
    return Citation(
        url=string_or_none(web.get("url") or cited.get("source")),
        title=string_or_none(cited.get("title") or web.get("domain")),
        quote="\n".join(filter(None, passages)) or None,
    )


def _parse(payload: bytearray) -> _Event:
    try:
        return _parser.decode(payload)
    except ValueError:
        if (event := parse_with_surrogates(_parser, bytes(payload))) is None:
            raise
        return event


def _append_base64(fragments: list[str], fragment: str) -> None:
    """Append a fragment that was encoded by itself, so that no padding stands in the middle."""
    if fragments and fragments[-1].endswith("="):
        fragments[-1], padded = fragments[-1][:-4], fragments[-1][-4:]
        fragment = b64encode(b64decode(padded) + b64decode(fragment)).decode()
    fragments.append(fragment)


def _error_report(headers: Headers, payload: bytes) -> dict[str, object]:
    """An exception frame, in the shape of the JSON errors of other protocols."""
    name = str(headers.get(":exception-type") or headers.get(":error-code") or "")
    report = object_or_none(payload) or {
        "message": headers.get(":error-message") or payload.decode(errors="replace")
    }
    detail = {"detail": report.get("originalMessage") or ""}
    return {**detail, **report, "type": name}
