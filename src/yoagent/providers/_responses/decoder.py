"""The events of a Responses stream."""

from typing import Any

import msgspec
from msgspec import Struct

from yoagent.errors import RateLimitedError
from yoagent.messages import StopReason, Usage
from yoagent.providers._responses.items import (
    PART_BREAK,
    Item,
    Items,
    Slot,
    as_item,
    complete,
    is_refusal,
    replace_with_whole,
)
from yoagent.providers._responses.server_tools import arguments_of, as_citation
from yoagent.wire import (
    CallDraft,
    Json,
    Reply,
    ServerCallDraft,
    SseDecoder,
    TextDraft,
    expect,
    objects_in,
    stream_error,
)

_STOP_REASONS = {
    **dict.fromkeys(("max_output_tokens", "max_tokens", "incomplete"), StopReason.LENGTH),
    **dict.fromkeys(("max_messages", "reasoning_deadline_exceeded"), StopReason.LENGTH),
    **dict.fromkeys(("content_filter", "refusal"), StopReason.REFUSAL),
}
_ITEM_OF_PART = {
    "output_text": "message",
    "refusal": "message",
    "reasoning_summary_text": "reasoning",
    "reasoning_text": "reasoning",
    "reasoning": "reasoning",
    "function_call_arguments": "function_call",
}
_DELTAS = {f"response.{part}.delta": kind for part, kind in _ITEM_OF_PART.items()}
_PART_ENDS = {f"response.{part}.done": kind for part, kind in _ITEM_OF_PART.items()}
_ITEM_ADDED, _ITEM_DONE = "response.output_item.added", "response.output_item.done"
# After these the server starts on a call. A search tells its query only once it is done.
_SERVER_STARTS = {
    "response.code_interpreter_call_code.done": "code_interpreter_call",
    "response.mcp_call_arguments.done": "mcp_call",
    "response.image_generation_call.in_progress": "image_generation_call",
}
_ENDS = ("response.completed", "response.incomplete", "response.failed", "response.cancelled")
_NEEDED = (*_DELTAS, *_PART_ENDS, _ITEM_ADDED, _ITEM_DONE, *_ENDS)


class _InputDetails(Struct):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None


class _Usage(Struct):
    input_tokens: int | None = None
    output_tokens: int | None = None
    input_tokens_details: _InputDetails | None = None
    cost_in_usd_ticks: Any = None  # xAI's
    cost: Any = None  # this and the next two are OpenRouter's
    cost_details: Any = None
    is_byok: Any = None


class _Incomplete(Struct):
    reason: str | None = None


class _Response(Struct):
    id: str | None = None
    status: str | None = None
    output: list[Json] | None = None
    usage: _Usage | None = None
    service_tier: Any = None
    incomplete_details: _Incomplete | None = None
    error: Any = None


class _Event(Struct, gc=False):
    type: str = ""
    output_index: int | None = None
    item_id: str | None = None
    delta: str | None = None
    summary_index: int | None = None
    text: str | None = None
    refusal: str | None = None
    arguments: str | Json | None = None
    item: Json | None = None
    annotation: Any = None
    response: _Response | None = None
    error: Any = None
    code: Any = None
    message: Any = None


class ResponsesDecoder(SseDecoder):
    parser = msgspec.json.Decoder(_Event)

    def __init__(self, reply: Reply) -> None:
        super().__init__(reply)
        self._items = Items(reply)
        self._refused = self._failed = False

    def handle(self, event: _Event) -> bool:
        name = event.type
        if kind := _DELTAS.get(name):
            slot = self._slot(kind, event)
            if event.delta and (draft := slot.draft):
                if event.summary_index != slot.summary_index:
                    slot.summary_index = event.summary_index
                    draft.add(PART_BREAK if draft.received else "")
                if name == "response.refusal.delta":
                    self._refused = True
                draft.add(event.delta)
        elif kind := _PART_ENDS.get(name):
            self._end_part(self._slot(kind, event), event)
        elif name == _ITEM_ADDED and event.item:
            self._items.open(as_item(event.item), event.output_index)
        elif name == _ITEM_DONE and event.item:
            item, index = as_item(event.item), event.output_index
            slot = self._items.find(item.type, index, item.key) or self._items.open(item, index)
            self._complete(slot, item)
        elif kind := _SERVER_STARTS.get(name):
            self._start_server_call(kind, event)
        elif name == "response.output_text.annotation.added":
            self._annotate(event)
        elif name in _ENDS:
            self._end(event.response or _Response(), name.removeprefix("response."))
        elif name in ("error", "response.error") or event.error:
            report = event.error or {"code": event.code, "message": event.message}
            raise stream_error(report, self.reply.redact)
        elif event.response:
            self.reply.response_id = event.response.id
        return name not in ("keepalive", "ping")

    def is_ignorable(self, event: Json) -> bool:
        return event.get("type") not in _NEEDED

    def as_events(self, document: Any) -> list[Any]:
        response = expect(dict, document)
        end = f"response.{response.get('status') or 'completed'}"
        is_reply = isinstance(response.get("output"), list) and end in _ENDS
        return [{"type": end, "response": response}] if is_reply else []

    def end_of_body(self) -> None:
        if self._failed:
            raise RateLimitedError("The server failed to finish the reply, and did not say why.")
        self._items.keep_metadata()

    def _slot(self, kind: str, event: _Event) -> Slot:
        index, item_id = event.output_index, event.item_id
        slot = self._items.find(kind, index, item_id)
        return slot or self._items.open(Item(kind, item_id), index)

    def _start_server_call(self, kind: str, event: _Event) -> None:
        slot = self._items.find(kind, event.output_index, event.item_id)
        if slot and isinstance(call := slot.draft, ServerCallDraft) and not call.has_started:
            call.arguments = arguments_of({"code": event.code, "arguments": event.arguments})
            call.start()

    def _annotate(self, event: _Event) -> None:
        slot = self._items.find("message", event.output_index, event.item_id)
        if slot and isinstance(text := slot.draft, TextDraft) and not slot.done:
            text.citations += map(as_citation, objects_in(event.annotation))

    def _end_part(self, slot: Slot, event: _Event) -> None:
        if slot.done:
            return
        if isinstance(slot.draft, CallDraft):
            replace_with_whole(slot.draft, event.arguments)
            slot.draft.closed = True
        elif slot.draft and not slot.draft.received:
            slot.draft.add(event.text or event.refusal or "")
        self._refused |= bool(event.refusal)

    def _complete(self, slot: Slot, item: Item) -> None:
        complete(slot, item, self.reply)
        self._refused |= is_refusal(item)

    def _end(self, response: _Response, status: str) -> None:
        reply = self.reply
        reply.response_id = response.id or reply.response_id
        if response.usage:
            reply.count(_count(response.usage))
            reply.bill.note_stated_cost(msgspec.structs.asdict(response.usage))
        reply.bill.note_tier(response.service_tier)
        if response.error:
            raise stream_error(response.error, self.reply.redact)
        if status == "completed":
            status = _true_status(response)
        self.whole = True
        if status == "failed":  # Azure gives the cause in a later event
            self._failed = True
            return
        self.done = True
        for slot, item in self._items.match(list(map(as_item, response.output or ()))):
            if status != "completed" and item.status != "completed":
                item.status = "incomplete"
                if isinstance(slot.draft, ServerCallDraft):  # it was cut off, and has no result
                    continue
            self._complete(slot, item)
        if status != "completed":
            self._stop_early((response.incomplete_details or _Incomplete()).reason or status)
        elif self._refused:
            reply.stop("refusal", _STOP_REASONS)

    def _stop_early(self, reason: str) -> None:
        # Whatever the reason, the reply is unfinished, so one that we do not know is no STOP.
        self.reply.stop(reason, {reason: StopReason.ERROR} | _STOP_REASONS)
        last = self.reply.blocks[-1] if self.reply.blocks else None
        if isinstance(last, CallDraft) and not last.received:  # it had not got to its arguments
            last.closed = False


def _true_status(response: _Response) -> str:
    """The status by the details, since some gateways end every stream as "completed"."""
    is_final = f"response.{response.status}" in _ENDS
    if response.status and response.status != "completed" and is_final:
        return response.status
    has_reason = response.incomplete_details and response.incomplete_details.reason
    is_cut = response.output and response.output[-1].get("status") == "incomplete"
    return "incomplete" if has_reason or is_cut else "completed"


def _count(usage: _Usage) -> Usage:
    details = usage.input_tokens_details or _InputDetails()
    read, written = details.cached_tokens or 0, details.cache_write_tokens or 0
    prompt = usage.input_tokens or 0
    uncached = prompt - read - written
    return Usage(uncached if uncached >= 0 else prompt, usage.output_tokens or 0, read, written)
