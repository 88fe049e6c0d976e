"""Collects a reply as it streams, and judges it at the end. Every decoder writes into one."""

import logging
import os
from collections.abc import Container, Mapping
from contextlib import suppress

from yoagent._hints import hinted_cause
from yoagent._support import jsonio
from yoagent.errors import ApiError, FailureCause
from yoagent.events import Delta, TextDelta, ThinkingDelta, ToolCallDelta
from yoagent.messages import AssistantMessage, Content, StopReason, Text, Thinking, ToolCall, Usage
from yoagent.models import ModelConfig
from yoagent.providers._base import Emit, Json
from yoagent.providers._bill import Bill
from yoagent.providers._redaction import Redact
from yoagent.providers._repair import portable_id
from yoagent.providers._trace import Trace

NOT_AN_OBJECT = "not_an_object"
"""A `provider_metadata` key: the call's arguments were this JSON, so the tool must not run."""
_MAX_QUOTED = 2_000
MAX_CONTENT_BYTES = 16 * 2**20
"""Of text, thinking and arguments in one reply: about four million tokens."""
_BLOCK_BYTES = 256  # what a block counts for, so that empty ones are limited too

logger = logging.getLogger("yoagent")


class Draft:
    """A block that is still growing. As strings, its fragments would take ten times the memory."""

    __slots__ = ("_emit", "_half", "index", "metadata", "received")

    def __init__(self, index: int, emit: Emit) -> None:
        self.index = index
        self.received = bytearray()
        self.metadata: Json | None = None
        self._emit = emit
        self._half = ""
        """The first half of a surrogate pair, whose second may open the next fragment."""

    @property
    def text(self) -> str:
        return self.received.decode()

    def add(self, fragment: str) -> None:
        if self._half or not fragment.isascii():
            fragment = self._whole_characters(self._half + fragment)
        if fragment:
            self.received += fragment.encode()
            self._emit(self._delta(fragment))

    def catch_up(self, whole: str) -> None:
        """Add what the fragments so far lack of `whole`, if they are its start."""
        self._half = ""
        if whole.startswith(streamed := self.text):
            self.add(whole[len(streamed) :])

    def flush(self) -> None:
        """No more comes, so half a character stays half."""
        if self._half:
            self._half = ""
            self.add("\N{REPLACEMENT CHARACTER}")

    def _whole_characters(self, text: str) -> str:
        self._half = text[-1] if "\ud800" <= text[-1] <= "\udbff" else ""
        return jsonio.well_formed(text.removesuffix(self._half))

    def _delta(self, fragment: str) -> Delta:
        raise NotImplementedError

    def build(self) -> Content:
        raise NotImplementedError


class TextDraft(Draft):
    __slots__ = ()

    def _delta(self, fragment: str) -> Delta:
        return TextDelta(fragment, self.index)

    def build(self) -> Text:
        return Text(self.text, provider_metadata=self.metadata)


class ThinkingDraft(Draft):
    __slots__ = ("redacted", "signature")

    def __init__(self, index: int, emit: Emit) -> None:
        super().__init__(index, emit)
        self.signature = self.redacted = ""

    def _delta(self, fragment: str) -> Delta:
        return ThinkingDelta(fragment, self.index)

    def build(self) -> Thinking:
        return Thinking(
            self.text,
            self.signature or None,
            redacted=self.redacted or None,
            provider_metadata=self.metadata,
        )


class CallDraft(Draft):
    __slots__ = ("closed", "id", "initial", "may_mend", "name")

    def __init__(self, index: int, emit: Emit, call_id: str, name: str) -> None:
        super().__init__(index, emit)
        self.id, self.name = call_id, name
        self.initial = "{}"
        """The arguments if no fragment comes."""
        self.closed = False
        """Whether the server said that the arguments are complete."""
        self.may_mend = True
        """Whether arguments that are not quite JSON are taken, if they have only one reading."""
        emit(ToolCallDelta("", index, tool_call_id=call_id, tool_name=name))

    def _delta(self, fragment: str) -> Delta:
        return ToolCallDelta(fragment, self.index, tool_call_id=self.id, tool_name=self.name)

    @property
    def input(self) -> str:
        return self.text.strip() or self.initial

    def build(self) -> ToolCall:
        """Raises `ValueError` if the arguments are unusable. Nothing missing is ever made up."""
        text = self.input
        arguments = _mended(text) if self.may_mend else jsonio.decode(text)
        if not (self.closed and self.name) or jsonio.is_too_deep(text, arguments):
            raise ValueError("unfinished, nameless or nested too deeply")
        metadata = self.metadata
        if not isinstance(arguments, dict):
            if arguments is not None:  # some servers write null for "no arguments"
                metadata = (metadata or {}) | {NOT_AN_OBJECT: text[:_MAX_QUOTED]}
            arguments = {}
        return ToolCall(self.id, self.name, arguments, provider_metadata=metadata)


def _mended(text: str) -> object:
    """Arguments with a raw line break, behind a gateway's `{}`, or encoded twice."""
    if text.startswith("{}") and text[2:].lstrip().startswith("{"):
        text = text[2:]
    arguments = jsonio.decode(text, allow_line_breaks=True)
    if isinstance(arguments, str) and arguments.lstrip().startswith("{"):
        with suppress(ValueError):
            return jsonio.decode(arguments, allow_line_breaks=True)
    return arguments


class Reply:
    """The blocks so far, with the usage and stop reason that the decoder has seen."""

    def __init__(
        self,
        model: ModelConfig,
        emit: Emit,
        *,
        bill: Bill,
        redact: Redact,
        used_ids: Container[str],
        prefix_digest: str | None,
    ) -> None:
        self.model = model
        self.bill = bill
        self.trace = Trace()
        self.redact = redact
        self.blocks: list[Draft] = []
        self.usage = Usage()
        self.response_id: str | None = None
        self.stop_reason = StopReason.STOP
        self.error_message: str | None = None
        self.failure_cause: FailureCause | None = None
        self.broken_call_cause = FailureCause.BAD_SAMPLE
        """What a finished call with unusable arguments counts as. A protocol may change it."""
        self._emit = emit
        self._used_ids = used_ids
        self._own_ids: set[str] = set()
        self._prefix_digest = prefix_digest

    def open_text(self) -> TextDraft:
        self.blocks.append(draft := TextDraft(len(self.blocks), self._emit))
        return draft

    def open_thinking(self) -> ThinkingDraft:
        self.blocks.append(draft := ThinkingDraft(len(self.blocks), self._emit))
        return draft

    def open_call(self, wire_id: str | int | None, name: str) -> CallDraft:
        """An id that is missing or was used before is replaced."""
        call_id = "" if wire_id is None else str(wire_id)
        while not call_id or call_id in self._own_ids or call_id in self._used_ids:
            call_id = portable_id(os.urandom(8))
        self._own_ids.add(call_id)
        self.blocks.append(draft := CallDraft(len(self.blocks), self._emit, call_id, name))
        return draft

    def turn_into_thinking(self, text: TextDraft) -> None:
        """For thinking that was streamed as text, because only its end was marked."""
        self.blocks[text.index] = thinking = ThinkingDraft(text.index, self._emit)
        thinking.received = text.received

    def check_size(self) -> None:
        """Raise `ApiError` for a reply that is over the limit. It looks at every block."""
        if sum(len(draft.received) + _BLOCK_BYTES for draft in self.blocks) > MAX_CONTENT_BYTES:
            raise over_limit(f"{MAX_CONTENT_BYTES >> 20} MiB of text and arguments")

    def add_text(self, fragment: str) -> None:
        """Continue the last block if it is text, else start one. For protocols without blocks."""
        if fragment:
            last = self.blocks[-1] if self.blocks else None
            (last if type(last) is TextDraft else self.open_text()).add(fragment)

    def add_thinking(self, fragment: str) -> None:
        if fragment:
            last = self.blocks[-1] if self.blocks else None
            is_open = type(last) is ThinkingDraft and not (last.signature or last.redacted)
            (last if last and is_open else self.open_thinking()).add(fragment)

    def stop(self, reason: str, meanings: Mapping[str, StopReason], detail: str = "") -> None:
        """Record the wire's stop reason. A refusal or failure keeps its name and `detail`."""
        if reason not in meanings:
            shown = self.redact(reason)
            logger.warning("Unknown stop reason %r from %r; taken as a stop.", shown, self.model)
        self.stop_reason = meanings.get(reason, StopReason.STOP)
        self.error_message = self.failure_cause = None
        if self.stop_reason is StopReason.ERROR:
            self.failure_cause = hinted_cause(reason) or FailureCause.UNUSABLE_REPLY
        if self.stop_reason in (StopReason.REFUSAL, StopReason.ERROR):
            what = "is unusable" if self.stop_reason is StopReason.ERROR else "was refused"
            self.error_message = f"The reply {what} ({reason}){f': {detail}' if detail else '.'}"

    def count(self, counts: Usage) -> None:
        """Take new running totals. A gateway may close with zeros for what it reported before."""
        old = self.usage
        has_more_cached = counts.cache_read + counts.cache_write > old.cache_read + old.cache_write
        prompt = counts if has_more_cached or counts.input not in (0, old.input) else old
        self.usage = Usage(
            prompt.input, counts.output or old.output, prompt.cache_read, prompt.cache_write
        )

    def finish(self) -> AssistantMessage:
        """The whole reply. If any call is unusable, it is an ERROR and all calls become text."""
        self.check_size()
        content: list[Content] = []
        problems = [self.error_message] if self.error_message else []
        stop = self.stop_reason
        for draft in self.blocks:
            draft.flush()
            try:
                content.append(draft.build())
            except ValueError:
                assert isinstance(draft, CallDraft)
                content.append(_as_text(draft))
                cause = (
                    "cut off by the output limit" if self.stop_reason == "length" else "unusable"
                )
                quoted = self.redact(draft.text)[:_MAX_QUOTED]
                problems.append(f"The arguments of tool `{draft.name}` are {cause}: {quoted}")
                stop = StopReason.ERROR
        if stop is StopReason.ERROR:
            pairs = zip(self.blocks, content, strict=True)
            content = [_as_text(d) if isinstance(d, CallDraft) else block for d, block in pairs]
        elif stop is StopReason.STOP and self._own_ids:
            stop = StopReason.TOOL_USE
        model = self.model
        return AssistantMessage(
            tuple(content),
            stop_reason=stop,
            usage=self.usage,
            cost_usd=self.bill.cost_usd(self.usage),
            error_message=self.redact("\n".join(problems)) if problems else None,
            failure_cause=self._cause_of_error() if stop is StopReason.ERROR else None,
            model=model.id,
            provider=model.provider,
            api=str(model.api),
            response_id=self.response_id,
            request_id=self.trace.request_id,
            prefix_digest=self._prefix_digest,
        )

    def _cause_of_error(self) -> FailureCause:
        if self.failure_cause:
            return self.failure_cause
        if self.stop_reason in (StopReason.STOP, StopReason.TOOL_USE):
            return self.broken_call_cause
        return FailureCause.UNUSABLE_REPLY  # the same output limit would cut it off again


def over_limit(limit: str) -> ApiError:
    return ApiError(
        f"The reply is over the limit of {limit}. Check the server, or lower `max_tokens`.",
        cause=FailureCause.UNUSABLE_REPLY,
    )


def _as_text(call: CallDraft) -> Text:
    return Text(f"[Tool call not run: {call.name}({call.text or call.initial})]")
