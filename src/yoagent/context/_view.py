"""The part of a history that requests carry, and how many tokens that is.

It is read from the last compaction record onwards, so its cost does not grow with the history,
and another process that loads the same messages gets the same view.
"""

from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from yoagent._records import COMPACTION, PAUSED, PENDING, RUN_STATE, STARTED
from yoagent.context._config import CompactionConfig
from yoagent.context._cut import OutputReader, cut
from yoagent.context._estimate import BYTES_PER_TOKEN, message_tokens
from yoagent.messages import (
    AssistantMessage,
    ExtensionMessage,
    Message,
    StopReason,
    ToolResultMessage,
    UserMessage,
)
from yoagent.models import ModelConfig
from yoagent.tools import Tool

NOTE = "[Context compacted: earlier messages were removed to fit the context window.]"
_OUTDATED_BY_COMPACTION = (COMPACTION, PENDING, PAUSED, STARTED, RUN_STATE)
_DAMPING = 1_000  # tokens. A small request's count is mostly the vendor's own framing.
_LEAST_SCALE, _MOST_SCALE = 0.5, 4.0  # beyond these, a server is not counting our request


class Record(Struct, frozen=True, kw_only=True, rename="camel", omit_defaults=True):
    """The data of a compaction record. Positions count backwards from the record."""

    task: tuple[int, ...] = ()
    latest: int | None = None
    """The latest user message, if it is older than the tail."""
    kept: tuple[int, ...] = ()
    """Other messages that are older than the tail, which a strategy chose."""
    tail: int = 0
    """How many messages before the record are kept."""
    summary: str = ""
    result_chars: int | None = None
    """A lower limit for the tool results in the tail."""
    task_chars: int | None = None
    hides_results: bool = False
    scale: float = 1.0
    """Real tokens for each estimated one."""
    windows: dict[str, int] = {}
    """Context windows learnt from overflow errors, by `provider:id`."""

    @property
    def pinned(self) -> list[int]:
        """The messages that are kept although they are older than the tail, oldest first."""
        return sorted({*self.task, *self.kept, self.latest or 0} - {0}, reverse=True)

    def moved(self, distance: int) -> "Record":
        """The same choice, for a record that is stored `distance` messages later."""
        return replace(
            self,
            task=tuple(back + distance for back in self.task),
            kept=tuple(back + distance for back in self.kept),
            latest=self.latest and self.latest + distance,
            tail=self.tail + distance,
        )


def last_record(history: Sequence[Message]) -> tuple[int, Record]:
    """The compaction in force, and its position.

    One after which the request still overflowed bought nothing, and is passed over.
    """
    in_vain = False
    for position in range(len(history) - 1, -1, -1):
        message = history[position]
        if type(message) is not ExtensionMessage:
            in_vain = type(message) is AssistantMessage and message.is_context_overflow()
        elif message.kind == COMPACTION and not in_vain:
            try:
                record = msgspec.convert(message.data, Record)
            except msgspec.ValidationError:
                continue
            backs = (*record.pinned, record.tail or 1)
            if all(0 < back <= position for back in backs):  # else the history was edited
                return position, record
    return 0, Record()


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
        self.window_key = f"{model.provider}:{model.id}"
        learnt = record.windows.get(self.window_key, model.context_window)
        self.window = min(learnt, model.context_window)
        self.result_chars = max(
            min(config.max_result_chars, self.window * BYTES_PER_TOKEN // 6), 1_000
        )
        self.hides_results = record.hides_results
        self.messages: list[Message] = []
        self.positions: list[int | None] = []
        """Where each of `messages` is in the history. None for the note, which is not in it."""
        self.sizes: list[int] = []
        self.size = 0
        self.accepted = 0
        """The reported size of the last request, which held `_accepted_size` of this view."""
        self._accepted_size = 0

        for back in record.pinned:
            message = history[at - back]
            if isinstance(message, UserMessage) and record.task_chars and back in record.task:
                message = cut(message, record.task_chars, record.task_chars, attachments=False)
            self._take(message, at - back)
        if record.summary:
            self._add(UserMessage(record.summary, source="library", timestamp=0), None)
        self._read = at - record.tail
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

    def _take(self, message: Message, position: int) -> None:
        is_older_than_record = position < self.record_at
        if isinstance(message, ToolResultMessage):
            lowered = self.record.result_chars if is_older_than_record else None
            chars, lines = lowered or self.result_chars, self.config.max_result_lines
            shown = cut(message, chars, lines, attachments=not lowered)
            self.hides_results = self.hides_results or shown is not message
            self._add(shown, position)
        elif isinstance(message, AssistantMessage):
            if not is_older_than_record:
                self._calibrate(message)
            self._add(message, position, counted=message.stop_reason is not StopReason.ERROR)
        elif isinstance(message, UserMessage):
            self._cut_refused_message()
            self._add(message, position)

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

    def _cut_refused_message(self) -> None:
        """Once the user moves on from a message that did not fit, it must not push out the rest."""
        match self.messages[-2:]:
            case [UserMessage() as refused, AssistantMessage() as reply] if (
                reply.is_context_overflow() and reply.model == self.model.id
            ):
                chars = self.result_chars
                self.messages[-2] = shown = cut(refused, chars, chars, attachments=False)
                size = message_tokens(shown)
                self.size += size - self.sizes[-2]
                self.sizes[-2] = size

    def _calibrate(self, reply: AssistantMessage) -> None:
        prompt = reply.usage.total_tokens - reply.usage.output
        if prompt and reply.model == self.model.id and reply.stop_reason is not StopReason.ERROR:
            self.accepted, self._accepted_size = prompt, self.size

    def scale(self, overhead: int) -> float:
        """Real tokens for each estimated one, going by what the server last reported."""
        if not self.accepted:
            return self.record.scale
        scale = (self.accepted + _DAMPING) / (self._accepted_size + overhead + _DAMPING)
        return min(max(scale, _LEAST_SCALE), _MOST_SCALE)

    def tokens(self, overhead: int) -> int:
        """The size of a request, whose system prompt and tools are estimated at `overhead`."""
        damping = _DAMPING if self.accepted else 0  # so that the last request comes out exactly
        return round((self.size + overhead + damping) * self.scale(overhead)) - damping

    @cached_property
    def reader(self) -> Tool:
        """The tool with which the model reads a result that was cut or removed."""
        return OutputReader(self.history, self.result_chars, self.config.max_result_lines)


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
    pinned = [at - back for back in record.pinned]
    return sorted({*latest_records.values(), *pinned, *range(at - record.tail, len(history))})
