"""The chunks of a Chat Completions stream, with the liberties that compatible servers take."""

from typing import Any

import msgspec
from msgspec import Struct

from yoagent.errors import RateLimitedError
from yoagent.messages import StopReason, Usage
from yoagent.models import OpenAiCompat
from yoagent.models._config import compat_of
from yoagent.providers._chat.calls import Calls, Fragment, Function
from yoagent.providers._chat.sources import Sources
from yoagent.providers._chat.think_tags import ThinkTags
from yoagent.wire import Json, Reply, SseDecoder, ThinkingDraft, expect, stream_error

# Gemini's, which each gateway spells in its own way, or gives as `native_finish_reason`.
_MALFORMED_CALL = "malformed_function_call"
_STOP_REASONS = {
    **dict.fromkeys(("stop", "eos", "end_turn", "stop_sequence"), StopReason.STOP),
    **dict.fromkeys(("tool_calls", "function_call"), StopReason.STOP),  # the calls decide
    **dict.fromkeys(("length", "model_length", "max_tokens"), StopReason.LENGTH),
    **dict.fromkeys(("content_filter", "sensitive", "refusal"), StopReason.REFUSAL),
    **dict.fromkeys(("error", "abort", "model_context_window_exceeded"), StopReason.ERROR),
    _MALFORMED_CALL: StopReason.ERROR,
}
_SERVER_GAVE_UP = ("insufficient_system_resource", "network_error")
_DETAIL_CONTENT = ("text", "summary", "data", "signature")


class _Delta(Struct, gc=False):
    content: str | list[Json] | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    reasoning_details: list[Json] | None = None
    tool_calls: list[Fragment] | None = None
    function_call: Function | None = None
    annotations: Any = None
    executed_tools: Any = None
    images: Any = None


class _Choice(Struct, gc=False):
    index: int | None = None
    delta: _Delta | None = None
    message: Any = None
    finish_reason: str | None = None
    native_finish_reason: Any = None
    usage: Json | None = None
    error: Any = None


class _Chunk(Struct, gc=False):
    id: str | int | None = None
    choices: list[_Choice] | None = None
    usage: Json | None = None
    service_tier: Any = None
    citations: Any = None
    search_results: Any = None
    x_groq: Json | None = None
    error: Any = None
    base_resp: Json | None = None


class ChatDecoder(SseDecoder):
    parser = msgspec.json.Decoder(_Chunk)

    def __init__(self, reply: Reply) -> None:
        super().__init__(reply)
        tagged = compat_of(reply.model, OpenAiCompat).inline_think_tags
        self._tags = ThinkTags(reply) if tagged else None
        self._add_text = self._tags.add if self._tags else reply.add_text
        self._calls = Calls(reply)
        self._sources = Sources(reply)
        self._details: dict[str, ThinkingDraft] = {}
        self._refused = self._has_finish_reason = False

    def handle(self, chunk: _Chunk) -> bool:
        reply = self.reply
        if chunk.id and not reply.response_id:
            reply.response_id = str(chunk.id)
        if usage := chunk.usage or (chunk.x_groq and expect(dict, chunk.x_groq.get("usage"))):
            self._count(usage)
        if chunk.service_tier:
            reply.bill.note_tier(chunk.service_tier)
        if error := chunk.error or (chunk.x_groq and chunk.x_groq.get("error")):
            raise stream_error(error, self.reply.redact)
        if chunk.base_resp and chunk.base_resp.get("status_code"):
            raise stream_error(chunk.base_resp, self.reply.redact)
        if chunk.citations or chunk.search_results:
            self._sources.set_numbered(chunk.citations, chunk.search_results)
        for choice in chunk.choices or ():
            if choice.index:  # another candidate, asked for through `extra_body`
                continue
            if choice.error:
                raise stream_error(choice.error, self.reply.redact)
            if choice.delta:
                self._apply(choice.delta)
            elif choice.message and choice.finish_reason and not reply.blocks:
                self._apply(expect(_Delta, choice.message))  # a whole completion as one event
            if choice.usage:
                self._count(choice.usage)
            if reason := choice.finish_reason:
                if reason in _SERVER_GAVE_UP:
                    raise RateLimitedError(f"The server gave up on the reply ({reason}).")
                if _MALFORMED_CALL in f"{reason} {choice.native_finish_reason}".lower():
                    reason = _MALFORMED_CALL
                reply.stop(reason, _STOP_REASONS)
                self.whole = self._has_finish_reason = True
        return bool(chunk.choices or usage)

    def handle_done(self) -> None:
        self.whole = self.done = True

    def is_ignorable(self, event: Json) -> bool:
        return "choices" not in event

    def as_events(self, document: Any) -> list[Any]:
        completion = expect(dict, document)
        choices = [expect(dict, choice) for choice in expect(list, completion.get("choices"))]
        if not (choices and isinstance(choices[0].get("message"), dict)):
            return []
        message = choices[0]["message"]
        calls = enumerate(expect(list, message.get("tool_calls")))
        delta = message | {"tool_calls": [expect(dict, call) | {"index": n} for n, call in calls]}
        reason = choices[0].get("finish_reason") or "stop"
        return [completion | {"choices": [choices[0] | {"delta": delta, "finish_reason": reason}]}]

    def end_of_body(self) -> None:
        reply = self.reply
        if self._tags:
            self._tags.flush()
        self._sources.finish()
        chose_to_stop = self._has_finish_reason and reply.stop_reason is StopReason.STOP
        self._calls.close(chose_to_stop=chose_to_stop)
        if self._refused and reply.stop_reason is StopReason.STOP:
            reply.stop("refusal", _STOP_REASONS)

    def _apply(self, delta: _Delta) -> None:
        thinking = delta.reasoning_content or delta.reasoning
        if details := delta.reasoning_details:
            if thinking and not any(d.get("text") or d.get("summary") for d in details):
                self.reply.add_thinking(thinking)
            for detail in details:
                self._add_detail(detail)
        elif thinking:
            self.reply.add_thinking(thinking)
        if delta.executed_tools:
            self._sources.add_executed(delta.executed_tools)
        if content := delta.content:
            if isinstance(content, str):
                self._add_text(content)
            else:
                self._add_parts(content)
        if delta.annotations:
            self._sources.add_annotations(delta.annotations)
        if delta.images:
            self._sources.add_images(delta.images)
        if delta.refusal:
            self._refused = True
            self.reply.add_text(delta.refusal)
        if delta.tool_calls:
            for call in delta.tool_calls:
                self._add_call(call)
        elif delta.function_call and (delta.function_call.name or self._calls):
            self._add_call(Fragment(function=delta.function_call))

    def _add_parts(self, parts: list[Json]) -> None:
        for part in parts:
            if part.get("type") == "text":
                self._add_text(expect(str, part.get("text")))
            elif isinstance(thought := part.get("thinking"), str):
                self.reply.add_thinking(thought)
            elif isinstance(thought, list):
                pieces = (expect(dict, piece).get("text") for piece in thought)
                self.reply.add_thinking("".join(expect(str, text) for text in pieces))

    def _add_detail(self, detail: Json) -> None:
        """Add a piece of `reasoning_details`. Those of one type and index join, until signed."""
        text = expect(str, detail.get("text") or detail.get("summary"))
        key = f"{detail.get('type')} {detail.get('index')}"
        draft = self._details.get(key)
        if draft is None or draft.redacted or (draft.signature and text):
            last = self.reply.blocks[-1] if self.reply.blocks else None
            if isinstance(last, ThinkingDraft) and not (last.metadata or detail.get("data")):
                draft = last  # its text came as plain reasoning, which this may repeat
                text = "" if text == last.text else text
            else:
                draft = self.reply.open_thinking()
            self._details[key] = draft
        known = (draft.metadata or {}).get("reasoning_detail", {})
        about = {k: v for k, v in detail.items() if v is not None and k not in _DETAIL_CONTENT}
        draft.metadata = {"reasoning_detail": about | known}
        draft.add(text)
        draft.signature = expect(str, detail.get("signature")) or draft.signature
        draft.redacted = expect(str, detail.get("data"))

    def _add_call(self, fragment: Fragment) -> None:
        if self._tags:
            self._tags.flush()
        self._calls.add(fragment)

    def _count(self, usage: Json) -> None:
        self.reply.bill.note_stated_cost(usage)
        self.reply.bill.note_tier(usage.get("service_tier"))
        prompt, output = usage.get("prompt_tokens"), usage.get("completion_tokens")
        if prompt is None and output is None:
            return
        prompt, output = expect(int, prompt), expect(int, output)
        cached = usage | expect(dict, usage.get("prompt_tokens_details"))
        read = _tokens(
            cached, "cached_tokens", "prompt_cache_hit_tokens", "cache_read_input_tokens"
        )
        written = _tokens(cached, "cache_write_tokens", "cache_creation_input_tokens")
        # Some servers count reasoning apart from the completion. Their total gives them away.
        details = expect(dict, usage.get("completion_tokens_details"))
        reasoning = _tokens(details or usage, "reasoning_tokens")
        if usage.get("total_tokens") == prompt + output + reasoning:
            output += reasoning
        uncached = prompt - read - written
        self.reply.count(Usage(uncached if uncached >= 0 else prompt, output, read, written))


def _tokens(counts: Json, *names: str) -> int:
    """The first count that is there under one of its names."""
    return expect(int, next(filter(None, map(counts.get, names)), 0))
