"""The data of a compaction record: what requests carry, and what each model was found to take.

Positions count backwards from the record, so they survive a history whose start is cut off.
"""

from collections.abc import Sequence
from typing import Literal, TypeAlias

import msgspec
from msgspec import Struct
from msgspec.structs import astuple, replace

from yoagent._records import COMPACTION
from yoagent.errors import FailureCause
from yoagent.messages import AssistantMessage, ExtensionMessage, Message

Kind: TypeAlias = Literal["image", "file"]
KINDS: tuple[Kind, ...] = ("image", "file")
Place: TypeAlias = tuple[int, int]
"""How far back a message is, and the index of a block in it."""

REFUSALS = frozenset(
    {
        FailureCause.CONTEXT_OVERFLOW,
        FailureCause.TOKEN_RATE,
        FailureCause.REQUEST_SIZE,
        FailureCause.OUTPUT_LIMIT,
        FailureCause.ATTACHMENT,
        FailureCause.REJECTED,
    }
)
"""The causes that a smaller request may cure."""


class _Data(Struct, frozen=True, kw_only=True, rename="camel", omit_defaults=True):
    pass


class Load(_Data, frozen=True, kw_only=True):
    """The size of a request, in each measure that servers limit. Tokens and bytes are estimates."""

    tokens: int = 0
    bytes: int = 0
    calls: int = 0
    images: int = 0
    files: int = 0
    largest_attachment: int = 0

    def count(self, kind: Kind) -> int:
        return self.images if kind == "image" else self.files

    def __or__(self, other: "Load") -> "Load":
        """The higher of the two in each measure."""
        highest = map(max, astuple(self), astuple(other))
        return Load(**dict(zip(self.__struct_fields__, highest, strict=True)))


class Learnt(_Data, frozen=True, kw_only=True):
    """What one model's server was found to take, and the attachments that it is not sent."""

    accepted: Load = Load()
    """The largest request that it has accepted, in each measure. No lower limit is believed."""
    is_doubted: bool = False
    """Whether it has since refused a request that was no larger."""
    least_window: int = 0
    """The most tokens that it accepted before its limits fell."""
    own_limit: int | None = None
    """The tokens a minute of a `RateLimit` that refused a request. Raising it voids the limits."""
    max_tokens: int | None = None
    """An output limit to use in place of our default."""
    budget: int | None = None
    """The tokens at which to compact, where the server counts a request otherwise than we do."""
    bytes: int | None = None
    """The most bytes that a request may have."""
    calls: int | None = None
    """The most tool calls that a request may hold."""
    counts: dict[Kind, int] = {}
    """The most attachments of each kind. Over that, those that the model has seen become notes."""
    bytes_with_attachments: int | None = None
    """The size of request over which attachments that the model has seen become notes."""
    new_counts: dict[Kind, int] = {}
    """As `counts`, but over these even tools' attachments that it has not seen become notes."""
    largest_attachment: int | None = None
    """The size in bytes over which an attachment becomes a note."""
    notes_through: dict[Kind, Place] = {}
    """The attachments of each kind up to this one are notes."""
    notes: tuple[Place, ...] = ()
    """Later attachments that are notes too."""

    def moved(self, distance: int) -> "Learnt":
        through = {kind: (back + distance, i) for kind, (back, i) in self.notes_through.items()}
        notes = tuple((back + distance, index) for back, index in self.notes)
        return replace(self, notes_through=through, notes=notes)


class Record(_Data, frozen=True, kw_only=True):
    """The data of a compaction record. It names a message by its distance back from the record.

    A request carries the pinned messages, then the summary, then the tail and all that follows.
    """

    task: tuple[int, ...] = ()
    """What the user said before the first reply, if it is older than the tail."""
    latest: int | None = None
    """The latest user message, if it is older than the tail."""
    kept: tuple[int, ...] = ()
    """Other messages that are older than the tail, such as a skill or a strategy's choice."""
    quoted: tuple[int, ...] = ()
    """Removed user messages whose words follow the summary."""
    tail: int = 0
    """How many messages before the record are kept."""
    summary: str = ""
    """The note that stands in for the removed messages."""
    result_chars: int | None = None
    """A lower limit for the tool results in the tail."""
    uncut: int = 0
    """How many messages before the record are too new for that limit."""
    task_chars: int | None = None
    """The length to which the task's messages are cut."""
    shortened: tuple[tuple[int, int], ...] = ()
    """Single messages that are cut, each with its length in characters."""
    hides_results: bool = False
    """Whether a tool result was cut or removed, so that the model needs `read_tool_output`."""
    scale: float = 1.0
    """Real tokens for each estimated one."""
    since: int = 0
    """How many messages came between the choice and its record, such as the reply to a try."""
    windows: dict[str, int] = {}
    """Context windows that were learnt from refusals, by `provider:id`."""
    models: dict[str, Learnt] = {}
    """All else that was learnt, by `provider:id`."""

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
            quoted=tuple(back + distance for back in self.quoted),
            latest=self.latest and self.latest + distance,
            tail=self.tail + distance,
            uncut=self.uncut + distance,
            shortened=tuple((back + distance, chars) for back, chars in self.shortened),
            since=self.since + distance,
            models={key: learnt.moved(distance) for key, learnt in self.models.items()},
        )


def last_record(history: Sequence[Message]) -> tuple[int, Record]:
    """The compaction in force, and its position.

    A compaction after which the request was still refused did not help, and is passed over.
    """
    was_refused_after = False
    for position in range(len(history) - 1, -1, -1):
        message = history[position]
        if type(message) is not ExtensionMessage:
            was_refused_after = is_refusal(message)
        elif message.kind == COMPACTION and not was_refused_after:
            try:
                record = msgspec.convert(message.data, Record)
            except msgspec.ValidationError:
                continue
            backs = (*record.pinned, *record.quoted, record.tail or 1)
            if all(0 < back <= position for back in backs):  # else the history was edited
                return position, record
    return 0, Record()


def is_refusal(message: Message) -> bool:
    """Whether this is a failed reply to a request that the server turned down."""
    if type(message) is not AssistantMessage:
        return False
    return message.failure_cause in REFUSALS or message.is_context_overflow()
