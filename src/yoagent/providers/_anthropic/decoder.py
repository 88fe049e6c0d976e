"""The events of a Messages stream."""

from typing import Any

import msgspec
from msgspec import Struct

from yoagent._support import jsonio
from yoagent.errors import FailureCause
from yoagent.messages import StopReason, Usage
from yoagent.providers._anthropic.server_tools import (
    as_citation,
    common_name,
    is_failure,
    sources_of,
    text_of,
)
from yoagent.tools import CodeExecution
from yoagent.wire import (
    WIRE,
    CallDraft,
    Draft,
    Json,
    Reply,
    ServerCallDraft,
    SseDecoder,
    TextDraft,
    ThinkingDraft,
    expect,
    objects_in,
    stream_error,
    string_or_none,
)

CITATIONS = "citations"
"""A key of a text block's `provider_metadata`: its citations as they came."""

_STOP_REASONS = {
    "end_turn": StopReason.STOP,
    "stop_sequence": StopReason.STOP,
    "tool_use": StopReason.TOOL_USE,
    "max_tokens": StopReason.LENGTH,
    "refusal": StopReason.REFUSAL,
    "model_context_window_exceeded": StopReason.ERROR,
    "pause_turn": StopReason.PAUSED,
    "schema_enforcement_failed": StopReason.ERROR,
}
_EVENTS = ("message_start", "message_delta", "content_block_start", "content_block_stop")
_DELTAS = ("text_delta", "thinking_delta", "input_json_delta", "signature_delta")


class _CacheWrites(Struct):
    ephemeral_1h_input_tokens: int | None = None


class _Usage(Struct):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    cache_creation: _CacheWrites | None = None
    service_tier: Any = None
    server_tool_use: Any = None
    cost: Any = None  # this and the next two are OpenRouter's
    cost_details: Any = None
    is_byok: Any = None


class _Block(Struct):
    type: str
    text: Any = None  # Any, because blocks that we do not know reuse these names
    thinking: Any = None
    signature: Any = None
    data: Any = None
    id: Any = None
    name: Any = None
    input: Any = None
    citations: Any = None
    caller: Any = None


class _Message(Struct):
    id: str | None = None
    usage: _Usage | None = None
    content: list[Json] | None = None
    container: Any = None
    stop_reason: str | None = None


class _Delta(Struct, gc=False):
    type: str = ""
    text: str | None = None
    partial_json: str | None = None
    thinking: str | None = None
    signature: str | None = None
    stop_reason: str | None = None
    stop_details: Json | None = None
    citation: Any = None
    container: Any = None


class _Event(Struct, gc=False):
    type: str
    index: int | None = None
    delta: _Delta | None = None
    content_block: Json | None = None
    message: _Message | None = None
    usage: _Usage | None = None
    error: Any = None


class MessagesDecoder(SseDecoder):
    parser = msgspec.json.Decoder(_Event)

    def __init__(self, reply: Reply) -> None:
        super().__init__(reply)
        reply.broken_call_cause = FailureCause.UNUSABLE_REPLY  # on Messages it ends the run
        self._open: dict[int | None, Draft | None] = {}  # None: a block that is not for us
        self._unfinished_server_calls: dict[
            ServerCallDraft, Json
        ] = {}  # each with its opening block
        self._has_search_count = False  # a gateway may leave it out of the usage

    def handle(self, event: _Event) -> bool:
        kind, delta = event.type, event.delta
        if kind == "content_block_delta" and delta is not None:
            if delta.type in _DELTAS:
                try:
                    draft = self._open[event.index]
                except KeyError:
                    draft = self._open[event.index] = self._start_unannounced(delta)
                if draft and (fragment := delta.text or delta.partial_json or delta.thinking):
                    draft.add(fragment)
                elif delta.signature and isinstance(draft, ThinkingDraft):
                    draft.more_signature.append(delta.signature)
            elif delta.citation:
                if event.index not in self._open:
                    self._open[event.index] = self.reply.open_text()
                _cite(self._open[event.index], delta.citation)
        elif kind == "content_block_start" and event.content_block is not None:
            self._open[event.index] = self._start_block(event.content_block)
        elif kind == "content_block_stop":
            self._stop_block(self._open.get(event.index))
        elif kind == "message_start" and event.message:
            self._start_message(event.message)
        elif kind == "message_delta":
            self._count(event.usage)
            if delta and delta.container:
                self._note_container(delta.container)
            if delta and delta.stop_reason:
                detail = (delta.stop_details or {}).get("explanation") or ""
                self.reply.stop(delta.stop_reason, _STOP_REASONS, detail)
        elif kind == "message_stop":
            self.whole = self.done = True
        elif kind == "error" or event.error:
            raise stream_error(event.error, self.reply.redact)
        return kind != "ping"

    def is_ignorable(self, event: Json) -> bool:
        kind, delta = event.get("type"), event.get("delta")
        if kind == "content_block_delta":
            return isinstance(delta, dict) and delta.get("type") not in _DELTAS
        return kind not in _EVENTS

    def as_events(self, document: Any) -> list[Any]:
        message = expect(dict, document)
        blocks = message.get("content")
        if not (isinstance(blocks, list) and (blocks or message.get("stop_reason"))):
            return []
        events: list[Json] = [{"type": "message_start", "message": message | {"content": []}}]
        for index, block in enumerate(blocks):
            events.append({"type": "content_block_start", "index": index, "content_block": block})
            events.append({"type": "content_block_stop", "index": index})
        ending = {key: message.get(key) for key in ("stop_reason", "stop_details")}
        return [*events, {"type": "message_delta", "delta": ending}, {"type": "message_stop"}]

    def _start_message(self, message: _Message) -> None:
        self.reply.response_id = message.id
        self._count(message.usage)
        for block in message.content or ():  # a call made by the server's own code comes whole
            self._stop_block(self._start_block(block))
        if message.container:
            self._note_container(message.container)
        if message.stop_reason:
            self.reply.stop(message.stop_reason, _STOP_REASONS)

    def _note_container(self, container: object) -> None:
        for it in objects_in(container):
            self.reply.container_id = string_or_none(it.get("id"))

    def _start_block(self, wire: Json) -> Draft | None:
        block = expect(_Block, wire or {"type": None})
        if block.type == "text":
            text = self.reply.open_text()
            text.add(expect(str, block.text))
            _cite(text, block.citations)
            return text
        if block.type in ("thinking", "redacted_thinking"):
            thinking = self.reply.open_thinking()
            thinking.add(expect(str, block.thinking))
            thinking.signature = expect(str, block.signature)
            thinking.redacted = expect(str, block.data)
            return thinking
        if block.type == "tool_use":
            call_id = block.id if type(block.id) is int else expect(str, block.id)
            call = self.reply.open_call(call_id, expect(str, block.name))
            call.may_mend = False  # on Messages, arguments that are not JSON end the run
            if block.input:
                call.initial = jsonio.encode(block.input).decode()
            if block.caller and any("tool_id" in caller for caller in objects_in(block.caller)):
                call.metadata = {WIRE: {"caller": block.caller}}  # the server's own code made it
            return call
        if block.type.endswith("_tool_use"):
            name = common_name(expect(str, block.name))
            server_call = self.reply.open_server_call(expect(str, block.id), name)
            server_call.arguments = expect(dict, block.input)
            self._unfinished_server_calls[server_call] = wire
            return server_call
        if block.type.endswith("_tool_result"):
            self._add_server_result(block.type.removesuffix("_tool_result"), wire)
        return None

    def _stop_block(self, draft: Draft | None) -> None:
        if isinstance(draft, CallDraft):
            draft.closed = True
        elif isinstance(draft, ServerCallDraft) and draft in self._unfinished_server_calls:
            wire, is_whole = self._unfinished_server_calls.pop(draft), draft.read_arguments()
            draft.start(wire | {"input": draft.arguments} if is_whole else None)

    def _add_server_result(self, name: str, wire: Json) -> None:
        has_failed = is_failure(wire)
        self.reply.add_server_result(
            expect(str, wire.get("tool_use_id")),
            text_of(wire),
            name=common_name(name),
            sources=sources_of(wire),
            is_error=has_failed,
            wire=wire,
        )
        if name == "web_search" and not (has_failed or self._has_search_count):
            self.reply.bill.web_searches += 1
        if common_name(name) == CodeExecution.name:  # its container is billed by the hour
            self.reply.bill.has_unpriced_use = True

    def _start_unannounced(self, delta: _Delta) -> Draft | None:
        """Start a block from its first delta, since some gateways leave out the start event."""
        if delta.type == "input_json_delta":
            return self.reply.open_call(None, "")
        return self._start_block({"type": "text" if delta.type == "text_delta" else "thinking"})

    def _count(self, counts: _Usage | None) -> None:
        """Take running totals: the counts that are present replace the earlier ones."""
        if not counts:
            return
        old = self.reply.usage
        sent, written = counts.input_tokens, counts.output_tokens
        read, stored = counts.cache_read_input_tokens, counts.cache_creation_input_tokens
        totals = Usage(
            old.input if sent is None else sent,
            old.output if written is None else written,
            old.cache_read if read is None else read,
            old.cache_write if stored is None else stored,
        )
        self.reply.count(totals)
        bill = self.reply.bill
        bill.note_tier(counts.service_tier)
        if counts.cost is not None:
            bill.note_stated_cost(msgspec.structs.asdict(counts))
        for uses in objects_in(counts.server_tool_use):
            if type(searches := uses.get("web_search_requests")) is int:
                bill.web_searches, self._has_search_count = max(searches, 0), True
        if counts.cache_creation and stored:
            bill.cache_write_1h = counts.cache_creation.ephemeral_1h_input_tokens


def _cite(draft: Draft | None, citations: object) -> None:
    if isinstance(draft, TextDraft) and (cited := objects_in(citations)):
        draft.sources += map(as_citation, cited)
        draft.metadata = draft.metadata or {CITATIONS: []}
        draft.metadata[CITATIONS] += cited
