"""Collects a reply as it streams, and judges it at the end. Every decoder writes into one."""

import logging
from base64 import b64decode
from collections.abc import Container, Iterable, Mapping

from msgspec.structs import astuple, replace

from yoagent._hints import hinted_cause
from yoagent._support import jsonio
from yoagent.errors import ApiError, FailureCause, NetworkError
from yoagent.messages import (
    AssistantMessage,
    Citation,
    Content,
    File,
    Image,
    ServerToolResult,
    StopReason,
    Text,
    Usage,
)
from yoagent.models import ModelConfig
from yoagent.providers._base import Emit, Json
from yoagent.providers._bill import Bill
from yoagent.providers._containers import CONTAINER
from yoagent.providers._drafts import (
    MAX_QUOTED,
    CallDraft,
    Draft,
    ServerCallDraft,
    TextDraft,
    ThinkingDraft,
    WholeBlock,
)
from yoagent.providers._redaction import Redact
from yoagent.providers._repair import portable_id, random_id
from yoagent.providers._server_blocks import WIRE
from yoagent.providers._trace import Trace

MAX_CONTENT_BYTES = 16 * 2**20
"""The most bytes of text, thinking and arguments in one reply: about four million tokens."""
_BLOCK_BYTES = 256  # what a block counts for, so that empty ones are limited too
_MOST_TOKENS = 10**10  # in one count

logger = logging.getLogger("yoagent")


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
        may_pause: bool,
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
        self.container_id: str | None = None
        """The vendor's sandbox, for `container_of` to find in later requests."""
        self.is_usage_summed = False
        """Whether `usage` adds up several rounds on the server. A server call sets it."""
        self._emit = emit
        self._may_pause = may_pause
        self._server_calls: dict[str, ServerCallDraft] = {}
        self._used_ids = used_ids
        self._own_ids: set[str] = set()
        self._prefix_digest = prefix_digest
        self._response: object = None

    def open_text(self) -> TextDraft:
        """Start a block of text."""
        self.blocks.append(draft := TextDraft(len(self.blocks), self._emit))
        return draft

    def open_thinking(self) -> ThinkingDraft:
        """Start a block of thinking."""
        self.blocks.append(draft := ThinkingDraft(len(self.blocks), self._emit))
        return draft

    def open_call(self, wire_id: str | int | None, name: str) -> CallDraft:
        """Start a tool call. An id that is missing or was used before is replaced."""
        call_id = "" if wire_id is None else str(wire_id)
        while not call_id or call_id in self._own_ids or call_id in self._used_ids:
            # A cassette's response gives the ids, so that a replay has the recorded ones.
            call_id = getattr(self._response, "new_call_id", random_id)()
        self._own_ids.add(call_id)
        self.blocks.append(draft := CallDraft(len(self.blocks), self._emit, call_id, name))
        return draft

    def open_server_call(self, wire_id: str | None, name: str) -> ServerCallDraft:
        """Start a call that the vendor runs. If it has no id, it is given one."""
        index = len(self.blocks)
        call_id = wire_id or portable_id(jsonio.encode((self.response_id, index)))
        self._server_calls[call_id] = draft = ServerCallDraft(index, self._emit, call_id, name)
        self.blocks.append(draft)
        self.is_usage_summed = True
        return draft

    def add_server_result(
        self,
        call_id: str,
        text: str = "",
        *,
        name: str = "",
        sources: Iterable[Citation] = (),
        is_error: bool = False,
        wire: Json | None = None,
        metadata: Json | None = None,
    ) -> WholeBlock:
        """Add what a server call gave. `name` is for one whose call was in an earlier reply."""
        if call := self._server_calls.get(call_id):
            call.start()
        self.is_usage_summed = True
        result = ServerToolResult(
            call_id,
            call.name if call else name,
            text,
            sources=tuple(sources),
            is_error=is_error,
            provider_metadata=metadata if wire is None else (metadata or {}) | {WIRE: wire},
        )
        return self.add_block(result)

    def add_media(self, base64: str, mime_type: str, metadata: Json | None = None) -> None:
        """Add a picture or file. With `metadata`, the protocol's encoder must send it back."""
        standard = base64.replace("-", "+").replace("_", "/")  # either alphabet may come
        try:
            data = b64decode(standard.rstrip("=") + "==")
        except ValueError:
            raise NetworkError("An attachment in the reply could not be read.") from None
        if data:
            kind = Image if mime_type.startswith("image/") else File
            self.add_block(kind(data, mime_type, provider_metadata=metadata))

    def add_block(self, block: Content) -> WholeBlock:
        """Add a block that is complete. A tool call needs `open_call`."""
        self.blocks.append(draft := WholeBlock(len(self.blocks), self._emit, block))
        return draft

    def cite(self, citations: Iterable[Citation]) -> None:
        """Add citations whose offsets are characters of all the text, once that is complete."""
        drafts = [draft for draft in self.blocks if type(draft) is TextDraft]
        lengths = [len(draft.text) for draft in drafts]
        found: list[list[Citation]] = [[] for _ in drafts]
        for citation in citations if drafts else ():
            start, end = citation.start or 0, citation.end or 0
            if citation.start is None or not 0 <= start < end <= sum(lengths):
                found[-1].append(replace(citation, start=None, end=None))
                continue
            for cited, length in zip(found, lengths, strict=True):
                if start < length and end > 0:  # a span that crosses blocks is split
                    cited.append(replace(citation, start=max(start, 0), end=min(end, length)))
                start, end = start - length, end - length
        for draft, cited in zip(drafts, found, strict=True):
            draft.citations += cited

    def turn_into_thinking(self, text: TextDraft) -> None:
        """Make a text block a thinking one, for thinking of which only the end was marked."""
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
        """As `add_text`, for thinking."""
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
        if self.stop_reason is StopReason.PAUSED and not self._may_pause:
            self.stop_reason = StopReason.ERROR
        self.error_message = self.failure_cause = None
        if self.stop_reason is StopReason.ERROR:
            self.failure_cause = hinted_cause(reason) or FailureCause.UNUSABLE_REPLY
        if self.stop_reason in (StopReason.REFUSAL, StopReason.ERROR):
            what = "is unusable" if self.stop_reason is StopReason.ERROR else "was refused"
            self.error_message = f"The reply {what} ({reason}){f': {detail}' if detail else '.'}"

    def count(self, counts: Usage) -> None:
        """Take new running totals. A gateway may close with zeros for what it reported before."""
        numbers = astuple(counts)
        if min(numbers) < 0 or max(numbers) > _MOST_TOKENS:  # they would corrupt every total
            return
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
                problems.append(self._problem_with(draft))
                stop = StopReason.ERROR
        if stop is StopReason.ERROR:
            pairs = zip(self.blocks, content, strict=True)
            content = [_as_text(d) if isinstance(d, CallDraft) else block for d, block in pairs]
        elif stop in (StopReason.STOP, StopReason.PAUSED) and self._own_ids:
            stop = StopReason.TOOL_USE
        model = self.model
        return AssistantMessage(
            tuple(content),
            stop_reason=stop,
            usage=self.usage,
            cost_usd=self.bill.cost_usd(self.usage),
            cost_is_estimate=self.bill.is_estimate(self.usage, is_summed=self.is_usage_summed),
            error_message=self.redact("\n".join(problems)) if problems else None,
            failure_cause=self._cause_of_error() if stop is StopReason.ERROR else None,
            model=model.id,
            provider=model.provider,
            api=str(model.api),
            response_id=self.response_id,
            request_id=self.trace.request_id,
            prefix_digest=self._prefix_digest,
            is_usage_summed=self.is_usage_summed,
            provider_metadata={CONTAINER: self.container_id} if self.container_id else None,
        )

    def _problem_with(self, call: CallDraft) -> str:
        cause = "cut off by the output limit" if self.stop_reason == "length" else "unusable"
        quoted = self.redact(call.text)[:MAX_QUOTED]
        return f"The arguments of tool `{call.name}` are {cause}: {quoted}"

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
