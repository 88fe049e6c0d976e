"""The events of a Messages stream."""

from typing import Any

import msgspec
from msgspec import Struct

from yoagent._support import jsonio
from yoagent.errors import FailureCause
from yoagent.messages import StopReason, Usage
from yoagent.providers._base import Json
from yoagent.providers._decoder import SseDecoder, expect
from yoagent.providers._failures import stream_error
from yoagent.providers._reply import CallDraft, Draft, Reply, ThinkingDraft

_STOP_REASONS = {
    "end_turn": StopReason.STOP,
    "stop_sequence": StopReason.STOP,
    "tool_use": StopReason.TOOL_USE,
    "max_tokens": StopReason.LENGTH,
    "refusal": StopReason.REFUSAL,
    "model_context_window_exceeded": StopReason.ERROR,
    "pause_turn": StopReason.ERROR,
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


class _Message(Struct):
    id: str | None = None
    usage: _Usage | None = None
    content: list[_Block] | None = None
    stop_reason: str | None = None


class _Delta(Struct, gc=False):
    type: str = ""
    text: str | None = None
    partial_json: str | None = None
    thinking: str | None = None
    signature: str | None = None
    stop_reason: str | None = None
    stop_details: Json | None = None


class _Event(Struct, gc=False):
    type: str
    index: int | None = None
    delta: _Delta | None = None
    content_block: _Block | None = None
    message: _Message | None = None
    usage: _Usage | None = None
    error: Any = None


class MessagesDecoder(SseDecoder):
    parser = msgspec.json.Decoder(_Event)

    def __init__(self, reply: Reply) -> None:
        super().__init__(reply)
        reply.broken_call_cause = FailureCause.UNUSABLE_REPLY  # on Messages it ends the run
        self._open: dict[int | None, Draft | None] = {}  # None: a block that is not for us

    def handle(self, event: _Event) -> bool:
        kind, delta = event.type, event.delta
        if kind == "content_block_delta" and delta:
            if delta.type in _DELTAS:
                try:
                    draft = self._open[event.index]
                except KeyError:
                    draft = self._open[event.index] = self._start_unannounced(delta)
                if draft and (fragment := delta.text or delta.partial_json or delta.thinking):
                    draft.add(fragment)
                elif delta.signature and isinstance(draft, ThinkingDraft):
                    draft.signature += delta.signature
        elif kind == "content_block_start" and event.content_block:
            self._open[event.index] = self._start_block(event.content_block)
        elif kind == "content_block_stop":
            if isinstance(draft := self._open.get(event.index), CallDraft):
                draft.closed = True
        elif kind == "message_start" and event.message:
            self._start_message(event.message)
        elif kind == "message_delta":
            self._count(event.usage)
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
            if isinstance(draft := self._start_block(block), CallDraft):
                draft.closed = True
        if message.stop_reason:
            self.reply.stop(message.stop_reason, _STOP_REASONS)

    def _start_block(self, block: _Block) -> Draft | None:
        if block.type == "text":
            text = self.reply.open_text()
            text.add(expect(str, block.text))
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
            return call
        return None

    def _start_unannounced(self, delta: _Delta) -> Draft | None:
        """Some gateways leave out the start of a block."""
        if delta.type == "input_json_delta":
            return self.reply.open_call(None, "")
        return self._start_block(_Block("text" if delta.type == "text_delta" else "thinking"))

    def _count(self, counts: _Usage | None) -> None:
        """Counts are running totals: those that are present replace the earlier ones."""
        if counts:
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
            bill.note_stated_cost(msgspec.structs.asdict(counts))
            if counts.cache_creation and stored:
                bill.cache_write_1h = counts.cache_creation.ephemeral_1h_input_tokens
