"""The events of a Gemini stream. Each is a whole response that holds the next few parts."""

from typing import Any

import msgspec
from msgspec import Raw, Struct

from yoagent.messages import StopReason, Usage
from yoagent.providers._gemini.grounding import ServerWork
from yoagent.wire import (
    WIRE,
    Json,
    Reply,
    SseDecoder,
    TextDraft,
    ThinkingDraft,
    expect,
    stream_error,
    without_none,
)

# Keys of `provider_metadata`.
SIGNATURE = "thought_signature"
CALL_ID = "function_call_id"
"""The server's own id for a call. Ids that we made up are never sent."""
IS_THOUGHT = "thought"
"""Whether a picture, or a signature that came with no text, was marked as part of the thinking."""

_FILTERED = (
    *("BLOCKLIST", "ESCALATION", "IMAGE_PROHIBITED_CONTENT", "IMAGE_RECITATION", "IMAGE_SAFETY"),
    *("LANGUAGE", "MODEL_ARMOR", "PROHIBITED_CONTENT", "PUP_LIMITED_DISABLED", "RECITATION"),
    *("SAFETY", "SPII"),
)
_FAILED = (
    *("FINISH_REASON_UNSPECIFIED", "IMAGE_OTHER", "MALFORMED_FUNCTION_CALL", "MALFORMED_RESPONSE"),
    *("MISSING_THOUGHT_SIGNATURE", "NO_IMAGE", "OTHER", "TOO_MANY_TOOL_CALLS"),
    "UNEXPECTED_TOOL_CALL",
)
_STOP_REASONS = {
    "STOP": StopReason.STOP,
    "MAX_TOKENS": StopReason.LENGTH,
    "CONTINUATION": StopReason.LENGTH,
    **dict.fromkeys(_FILTERED, StopReason.REFUSAL),
    **dict.fromkeys(_FAILED, StopReason.ERROR),
}


class _Call(Struct, rename="camel"):
    id: str | int | None = None
    name: str | None = None
    args: Raw = Raw(b"{}")
    will_continue: bool | None = None
    partial_args: Any = None


class _Part(Struct, rename="camel", gc=False):
    text: str | None = None
    thought: bool | None = None
    thought_signature: str | None = None
    function_call: _Call | None = None
    executable_code: Json | None = None
    code_execution_result: Json | None = None
    tool_call: Json | None = None
    tool_response: Json | None = None
    inline_data: Json | None = None


class _Content(Struct, gc=False):
    parts: list[_Part] | None = None


class _Candidate(Struct, rename="camel", gc=False):
    index: int | None = None
    content: _Content | None = None
    finish_reason: str | None = None
    finish_message: str | None = None
    grounding_metadata: Any = None
    url_context_metadata: Any = None
    citation_metadata: Any = None


class _Usage(Struct, rename="camel", gc=False):
    prompt_token_count: int | None = None
    cached_content_token_count: int | None = None
    tool_use_prompt_token_count: int | None = None
    candidates_token_count: int | None = None
    thoughts_token_count: int | None = None
    service_tier: Any = None
    traffic_type: Any = None  # Vertex's name for it


class _Feedback(Struct, rename="camel"):
    block_reason: str | None = None
    block_reason_message: str | None = None


class _Event(Struct, rename="camel", gc=False):
    candidates: list[_Candidate] | None = None
    usage_metadata: _Usage | None = None
    prompt_feedback: _Feedback | None = None
    response_id: str | None = None
    error: Any = None


class GeminiDecoder(SseDecoder):
    """Decodes a Gemini stream.

    There is no end marker, and more may follow a finish reason: only the body's end decides.
    """

    parser = msgspec.json.Decoder(_Event)

    def __init__(self, reply: Reply) -> None:
        super().__init__(reply)
        self._last = _Candidate()
        self._feedback = _Feedback()
        self._server = ServerWork(reply)
        self._server_is_working = False

    def handle(self, event: _Event) -> bool:
        if event.usage_metadata:
            self._count(event.usage_metadata)
        if event.error:
            raise stream_error(event.error, self.reply.redact)
        if event.response_id:
            self.reply.response_id = event.response_id
        if event.prompt_feedback:
            self._feedback = event.prompt_feedback
        for candidate in event.candidates or ():
            if not candidate.index:  # the first, if `extra_body` asked for several
                self._last = candidate
                for part in (candidate.content and candidate.content.parts) or ():
                    self._add(part)
                if candidate.grounding_metadata:
                    self._server.note_grounding(candidate.grounding_metadata)
                if candidate.url_context_metadata:
                    self._server.note_fetches(candidate.url_context_metadata)
                if candidate.citation_metadata:
                    self._server.note_recitations(candidate.citation_metadata)
        return bool(event.candidates or event.prompt_feedback or event.usage_metadata)

    def as_events(self, document: Any) -> list[Any]:
        """Without `alt=sse`, which a proxy may drop, the events come as one array."""
        events = document if isinstance(document, list) else [document]
        is_reply = any(expect(dict, it).keys() & {"candidates", "promptFeedback"} for it in events)
        return events if is_reply else []

    def end_of_body(self) -> None:
        # A cut inside the word "data" leaves a stray line, not an unfinished event.
        stray = self._sse.stray.splitlines()
        if self.ended_mid_event or (stray and b"data".startswith(stray[-1])):
            return
        self._server.finish()
        if reason := self._feedback.block_reason:
            detail = self._feedback.block_reason_message or "the prompt was blocked."
            self.reply.stop(reason, {reason: StopReason.REFUSAL}, detail)
            self.whole = True
        elif reason := self._last.finish_reason:
            self.reply.stop(reason, _STOP_REASONS, self._last.finish_message or "")
            self.whole = not (self._server_is_working and self.reply.stop_reason is StopReason.STOP)

    def _add(self, part: _Part) -> None:
        text, signature = part.text, part.thought_signature or None
        if text:
            # File search sends code and then the answer, with no result in between.
            self._server_is_working = False
            if signature:
                self._add_signed(text, signature, thought=bool(part.thought))
            elif part.thought:
                self._add_thought(text)
            else:
                self.reply.add_text(text)
        elif part.function_call:
            self._server_is_working = False
            self._add_call(part.function_call, signature)
        elif media := part.inline_data:
            metadata = without_none(**{SIGNATURE: signature}) | {IS_THOUGHT: bool(part.thought)}
            mime_type = expect(str, media.get("mimeType")) or "application/octet-stream"
            self.reply.add_media(expect(str, media.get("data")), mime_type, metadata)
            self.reply.bill.has_unpriced_use = True  # its tokens cost more than those of text
        elif server_part := without_none(
            executableCode=part.executable_code,
            codeExecutionResult=part.code_execution_result,
            toolCall=part.tool_call,
            toolResponse=part.tool_response,
        ):
            kind, fields = next(iter(server_part.items()))
            self._server_is_working = kind in ("executableCode", "toolCall")
            wire = server_part | without_none(thought=part.thought, thoughtSignature=signature)
            add = self._server.add_call if self._server_is_working else self._server.add_result
            add(kind, fields, {WIRE: wire})
        elif signature:
            self._add_signed("", signature, thought=bool(part.thought))

    def _add_thought(self, text: str) -> None:
        blocks = self.reply.blocks
        if blocks and IS_THOUGHT in (blocks[-1].metadata or ()):
            self.reply.open_thinking()
        self.reply.add_thinking(text)

    def _add_signed(self, text: str, signature: str, *, thought: bool) -> None:
        """Add text with the signature that opens or closes it. A block holds one at most."""
        reply = self.reply
        draft = reply.blocks[-1] if reply.blocks else None
        if type(draft) is not (ThinkingDraft if thought else TextDraft) or draft.metadata:
            draft = (reply.open_thinking() if thought else reply.open_text()) if text else None
        if draft:
            draft.add(text)
        if draft and draft.text.strip():
            draft.metadata = {SIGNATURE: signature}
        else:  # blank text is left out of requests, and would take the signature with it
            reply.open_thinking().metadata = {SIGNATURE: signature, IS_THOUGHT: thought}

    def _add_call(self, call: _Call, signature: str | None) -> None:
        draft = self.reply.open_call(call.id, call.name or "")
        draft.add(bytes(call.args).decode(errors="replace"))
        draft.closed = not (call.will_continue or call.partial_args)  # we never ask for pieces
        draft.metadata = without_none(**{SIGNATURE: signature, CALL_ID: call.id or None}) or None

    def _count(self, counts: _Usage) -> None:
        """Take running totals. Vertex sends the object without them until the end."""
        cached = counts.cached_content_token_count or 0
        prompt = (counts.prompt_token_count or 0) + (counts.tool_use_prompt_token_count or 0)
        output = (counts.candidates_token_count or 0) + (counts.thoughts_token_count or 0)
        self.reply.is_usage_summed |= bool(counts.tool_use_prompt_token_count)
        self.reply.count(Usage(max(prompt - cached, 0), output, cached))
        self.reply.bill.note_tier(counts.service_tier or counts.traffic_type)
