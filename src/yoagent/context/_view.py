"""The part of a history that requests carry, and how large that is.

It is read from the last compaction record onwards, so its cost does not grow with the history,
and another process that loads the same messages gets the same view.
"""

from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from yoagent._records import COMPACTION, PAUSED, PENDING, RUN_STATE, STARTED
from yoagent.context._config import CompactionConfig
from yoagent.context._cut import OutputReader, cut, with_attachment_notes
from yoagent.context._estimate import BYTES_PER_TOKEN, content_tokens, message_tokens
from yoagent.context._note import with_quotes
from yoagent.context._record import Kind, Learnt, Load, Record, last_record
from yoagent.messages import (
    AssistantMessage,
    ExtensionMessage,
    File,
    Image,
    Message,
    StopReason,
    ToolResultMessage,
    UserMessage,
)
from yoagent.models import ModelConfig
from yoagent.models._config import can_read, is_text
from yoagent.providers._repair import says_something
from yoagent.providers._server_blocks import without_server_metadata
from yoagent.tools import Tool

M = TypeVar("M", AssistantMessage, ToolResultMessage, UserMessage)

KEEP = "yoagent.keep"
"""A key of a tool result's `metadata`. The latest result with each value outlasts compaction."""

_OUTDATED_BY_COMPACTION = (COMPACTION, PENDING, PAUSED, STARTED, RUN_STATE)
_DAMPING = 1_000  # tokens. A small request's count is mostly the vendor's own framing.
_LEAST_SCALE, _MOST_SCALE = 0.5, 4.0  # beyond these, a server is not counting our request


class Attachment(Struct, frozen=True, eq=False):
    """A picture or document that a view carries."""

    block: Image | File
    kind: Kind
    position: int
    """The position of its message in the history."""
    index: int
    """The index of the block in that message, as it is stored."""
    tokens: int

    @property
    def wire_bytes(self) -> int:
        return len(self.block.data) * 4 // 3  # base64


class _Extent(Struct, frozen=True):
    """How much a view held at some point."""

    size: int
    calls: int
    attachments: int


class View:
    """The messages that a request to `model` carries, with an estimate of each one's size."""

    def __init__(
        self,
        history: Sequence[Message],
        model: ModelConfig,
        config: CompactionConfig,
        since: tuple[int, Record] | None = None,
    ) -> None:
        self.history, self.model, self.config = history, model, config
        self.record_at, self.record = at, record = since or last_record(history)
        self.model_key = f"{model.provider}:{model.id}"
        self.learnt = record.models.get(self.model_key, Learnt())
        window = record.windows.get(self.model_key, model.context_window)
        least_window = max(self.learnt.accepted.tokens, self.learnt.least_window)
        self.window = min(max(window, least_window), model.context_window)
        self.result_chars = max(
            min(config.max_result_chars, self.window * BYTES_PER_TOKEN // 6), 1_000
        )
        self.hides_results = record.hides_results
        self.messages: list[Message] = []
        self.positions: list[int | None] = []
        """Where each of `messages` is in the history. None for the note, which is not in it."""
        self.sizes: list[int] = []
        self.size = 0
        self.calls = 0
        self.attachments: list[Attachment] = []
        self.last_accepted_at = -1
        """The position of this model's latest reply. It has accepted all that comes before."""
        self._accepted: _Extent | None = None
        self._reported = 0
        """The server's count of the last request, which held `_reported_size` of this view."""
        self._reported_size = 0
        self._shortened = {at - back: chars for back, chars in record.shortened}
        self._notes = {(at - back, index) for back, index in self.learnt.notes}

        for back in record.pinned:
            self._take(history[at - back], at - back)
        if record.summary or record.quoted:
            note = with_quotes(record.summary, [history[at - back] for back in record.quoted])
            self._add(UserMessage(note, source="library", timestamp=0), None)
        self.tail_at = self._read = at - record.tail
        self.catch_up()

    def catch_up(self) -> None:
        """Take in the messages that were added since the last call."""
        for position in range(self._read, len(self.history)):
            self._take(self.history[position], position)
        self._read = len(self.history)

    def messages_before(self, end: int) -> list[Message]:
        """Those that are older than position `end` of the history."""
        after_last = bisect_left(self.positions, end, key=lambda position: position or 0)
        return self.messages[:after_last]

    def under(self, record: Record) -> "View":
        """The view that there would be if `record` were stored now."""
        return View(self.history, self.model, self.config, (len(self.history), record))

    def restated(self, overhead: int) -> Record:
        """A record that, stored now, gives this same view. Changes start from it."""
        record = self.record.moved(len(self.history) - self.record_at)
        held = {len(self.history) - at for at in self.positions if at is not None}
        learnt = record.models.get(self.model_key, Learnt())
        notes = tuple(place for place in learnt.notes if place[0] in held)
        learnt = replace(learnt, accepted=self.accepted(overhead), notes=notes)
        return replace(
            record,
            shortened=tuple(entry for entry in record.shortened if entry[0] in held),
            scale=round(self.scale(overhead), 3),
            since=0,
            models=record.models | {self.model_key: learnt},
        )

    def with_learnt(self, record: Record, **changes: Any) -> Record:
        """`record`, with changes to what it holds for this view's model."""
        learnt = replace(record.models[self.model_key], **changes)
        return replace(record, models=record.models | {self.model_key: learnt})

    @property
    def unseen_from(self) -> int:
        """The position from which no model has answered anything."""
        position = len(self.history)
        while position > self.tail_at and not says_something(self.history[position - 1]):
            position -= 1
        return position

    @property
    def just_sent(self) -> list[int]:
        """The positions of the unanswered user messages, but for any from before a failed run."""
        positions: list[int] = []
        for position in range(len(self.history) - 1, self.unseen_from - 1, -1):
            message = self.history[position]
            if is_from_user(message):
                positions.append(position)
            elif positions and isinstance(message, AssistantMessage):
                break
        return positions

    def scale(self, overhead: int) -> float:
        """Real tokens for each estimated one, going by what the server last reported."""
        if not self._reported:
            return self.record.scale
        scale = (self._reported + _DAMPING) / (self._reported_size + overhead + _DAMPING)
        return min(max(scale, _LEAST_SCALE), _MOST_SCALE)

    def tokens(self, overhead: int) -> int:
        """The size of a request, whose system prompt and tools are estimated at `overhead`."""
        return self._calibrated(self.size, overhead)

    def unseen_tokens(self, overhead: int) -> int:
        """The size of a request that had only what no model has answered."""
        seen = bisect_left(self.positions, self.unseen_from, key=lambda position: position or 0)
        return self._calibrated(sum(self.sizes[seen:]), overhead)

    def load(self, overhead: int) -> Load:
        """The size of a request in every measure."""
        return self._load_of(self._extent(), overhead)

    def accepted(self, overhead: int) -> Load:
        """The most that this model has accepted in this conversation, in each measure."""
        if self._accepted is None:
            return self.learnt.accepted
        return self.learnt.accepted | self._load_of(self._accepted, overhead)

    @cached_property
    def reader(self) -> Tool:
        """The tool with which the model reads a result that was cut or removed."""
        return OutputReader(self.history, self.result_chars, self.config.max_result_lines)

    def _take(self, message: Message, position: int) -> None:
        if isinstance(message, AssistantMessage):
            self._take_reply(message, position)
        elif isinstance(message, ToolResultMessage):
            self._take_result(message, position)
        elif isinstance(message, UserMessage):
            self._cut_message_refused_in_0_1()
            is_task = self.record_at - position in self.record.task
            chars = (is_task and self.record.task_chars) or self._shortened.get(position)
            if chars:
                self._add(cut(message, chars, chars, attachments=False), position)
            else:
                self._add(self._with_notes(message, position), position)

    def _take_reply(self, reply: AssistantMessage, position: int) -> None:
        has_failed = reply.stop_reason is StopReason.ERROR
        reported = reply.usage.total_tokens - reply.usage.output
        if reply.model == self.model.id and shows_acceptance(reply):
            self.last_accepted_at = position
            if position >= self.record_at - self.record.since:  # else it answered another view
                self._accepted = self._extent()
                if reported and not reply.is_usage_summed:
                    self._reported, self._reported_size = reported, self.size
        shown = reply if has_failed else self._with_notes(reply, position)
        if shown is not reply:  # a vendor's own blocks may refer to the picture that is now a note
            shown = without_server_metadata(shown)
        self._add(shown, position, counted=not has_failed)
        if not has_failed:
            self.calls += len(reply.tool_calls)

    def _take_result(self, result: ToolResultMessage, position: int) -> None:
        record, lines = self.record, self.config.max_result_lines
        lowered = self._shortened.get(position)
        if record.result_chars and record.uncut < self.record_at - position <= record.tail:
            lowered = record.result_chars
        if lowered:
            whole, shown = result, cut(result, lowered, lines, attachments=False)
        else:
            whole = self._with_notes(result, position)
            shown = cut(whole, self.result_chars, lines)
        self.hides_results = self.hides_results or shown is not whole
        self._add(shown, position)

    def _with_notes(self, message: M, position: int) -> M:
        """Puts notes in place of the attachments that are left out, and lists the others."""
        left_out: dict[int, str] = {}
        for index, block in enumerate(message.content):
            if not isinstance(block, (Image, File)):
                continue
            if is_text(block) or not can_read(self.model, block):  # it is sent as text
                continue
            kind: Kind = "image" if block.mime_type.startswith("image/") else "file"
            if self._is_left_out(kind, position, index):
                left_out[index] = getattr(block, "name", None) or block.mime_type
            else:
                tokens = content_tokens([block]) - content_tokens([])
                self.attachments.append(Attachment(block, kind, position, index, tokens))
        return with_attachment_notes(message, left_out) if left_out else message

    def _is_left_out(self, kind: Kind, position: int, index: int) -> bool:
        if (position, index) in self._notes:
            return True
        if kind not in self.learnt.notes_through:
            return False
        back, last_index = self.learnt.notes_through[kind]
        return (position, index) <= (self.record_at - back, last_index)

    def _add(
        self,
        message: UserMessage | AssistantMessage | ToolResultMessage,
        position: int | None,
        *,
        counted: bool = True,
    ) -> None:
        self.messages.append(message)
        self.positions.append(position)
        self.sizes.append(size := message_tokens(message) if counted else 0)
        self.size += size

    def _cut_message_refused_in_0_1(self) -> None:
        """Version 0.1 cut a message that had overflowed, and stored no record of doing so."""
        match self.messages[-2:]:
            case [UserMessage() as refused, AssistantMessage(failure_cause=None) as reply] if (
                reply.is_context_overflow() and reply.model == self.model.id
            ):
                chars = self.result_chars
                self.messages[-2] = shown = cut(refused, chars, chars, attachments=False)
                size = message_tokens(shown)
                self.size += size - self.sizes[-2]
                self.sizes[-2] = size
                self.attachments = [a for a in self.attachments if a.position != self.positions[-2]]

    def _calibrated(self, size: int, overhead: int) -> int:
        damping = _DAMPING if self._reported else 0  # so that the last request comes out exactly
        return round((size + overhead + damping) * self.scale(overhead)) - damping

    def _extent(self) -> _Extent:
        return _Extent(self.size, self.calls, len(self.attachments))

    def _load_of(self, extent: _Extent, overhead: int) -> Load:
        attachments = self.attachments[: extent.attachments]
        text = extent.size + overhead - sum(it.tokens for it in attachments)
        images = sum(it.kind == "image" for it in attachments)
        return Load(
            tokens=max(self._calibrated(extent.size, overhead), 1),
            bytes=text * BYTES_PER_TOKEN + sum(it.wire_bytes for it in attachments),
            calls=extent.calls,
            images=images,
            files=len(attachments) - images,
            largest_attachment=max((len(it.block.data) for it in attachments), default=0),
        )


def shows_acceptance(reply: AssistantMessage) -> bool:
    """Whether the server took the request that this reply answers."""
    if reply.stop_reason is StopReason.ABORTED:
        return bool(reply.content or reply.usage.total_tokens > reply.usage.output)
    return reply.stop_reason is not StopReason.ERROR


def is_from_user(message: Message) -> bool:
    """Whether a person wrote it."""
    return isinstance(message, UserMessage) and message.source == "user"


def needed_positions(history: Sequence[Message]) -> list[int]:
    """The positions of the messages that a conversation cannot go on without.

    They are those that requests are made from, and the latest record of each other kind.
    """
    at, record = last_record(history)
    latest_records = {
        message.kind: position
        for position, message in enumerate(history[:at])
        if isinstance(message, ExtensionMessage) and message.kind not in _OUTDATED_BY_COMPACTION
    }
    pinned = [at - back for back in (*record.pinned, *record.quoted)]
    return sorted({*latest_records.values(), *pinned, *range(at - record.tail, len(history))})
