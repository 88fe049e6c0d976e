"""A history as a chat page sees it: prompts, each with the answer to it."""

import time
from collections.abc import Sequence
from typing import Any, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from yoagent import (
    AgentEnd,
    AssistantMessage,
    ExtensionMessage,
    Message,
    SessionStore,
    StopReason,
    UserMessage,
)

M = TypeVar("M", bound=Message)

_NOTES = "yoagent.web"  # the key in a message's metadata
_ENDING = "yoagent.web.ending"
_HANDOFF = "yoagent.handoff"
_PAUSES = ("yoagent.pending", "yoagent.paused")
_STARTED = "yoagent.started"
_REWIND = "yoagent.rewind"
_REWOUND_CALLS = "yoagent.rewound_calls"
_BUDGET_SPENT = "budget.spent"


class Ending(Struct, frozen=True):
    """How a run ended."""

    stop_reason: StopReason
    error_type: str | None = None
    error: str | None = None


class Exchange(Struct):
    """A person's prompt, and every message from there to the next."""

    id: str
    """The prompt's id, as its client gave it."""
    prompt: UserMessage
    position: int = 0
    """The prompt's place in the history."""
    agent_name: str | None = None
    """Whom the last hand-off before the prompt named."""
    messages: list[Message] = []

    @property
    def answer_id(self) -> str:
        return f"{self.id}-answer"

    @property
    def ending(self) -> Ending | None:
        """How its last run ended. None if that paused, is still going or was interrupted."""
        return _ending_of(self.messages)

    @property
    def is_answered(self) -> bool:
        """Whether the model has had its last word."""
        last_words = (StopReason.STOP, StopReason.LENGTH, StopReason.REFUSAL)
        return self.ending is not None and self.ending.stop_reason in last_words

    @property
    def was_left_waiting(self) -> bool:
        """Whether its last run paused for a decision, and no run has gone on from there."""
        for message in reversed(self.messages):
            kind = message.kind if isinstance(message, ExtensionMessage) else None
            if kind in _PAUSES:
                return True
            if kind == _STARTED or isinstance(message, AssistantMessage):
                return False
        return False

    def may_be_rewrite_of(self, prompt: UserMessage) -> bool:
        """Whether a hook replaced its prompt, and this is as long as the one that was sent."""
        return notes_on(self.prompt).get("sentLength") == len(prompt.text)


def _ending_of(messages: Sequence[Message]) -> Ending | None:
    for message in reversed(messages):
        if isinstance(message, AssistantMessage) and not message.tool_calls:
            return Ending(message.stop_reason, None, message.error_message)
        if not isinstance(message, ExtensionMessage):
            return None
        if message.kind == _ENDING:
            return msgspec.convert(message.data, Ending)
    return None


def exchanges_in(messages: Sequence[Message]) -> list[Exchange]:
    exchanges: list[Exchange] = []
    agent_name = None
    for position, message in enumerate(messages):
        if isinstance(message, UserMessage) and message.source == "user":
            prompt_id = notes_on(message).get("id", f"message-{position}")
            exchanges.append(Exchange(prompt_id, message, position, agent_name))
        elif exchanges:
            exchanges[-1].messages.append(message)
        agent_name = handoff_in(message) or agent_name
    return exchanges


def next_exchange(messages: Sequence[Message], prompt: UserMessage, id: str = "") -> Exchange:
    """The exchange that `prompt` will start, after these messages."""
    agent_name = next(filter(None, map(handoff_in, reversed(messages))), None)
    return Exchange(id or f"message-{len(messages)}", prompt, len(messages), agent_name)


def handoff_in(message: Message) -> str | None:
    """The agent that this message hands over to, if it is the record of a hand-off."""
    if isinstance(message, ExtensionMessage) and message.kind == _HANDOFF:
        return str(message.data["to"])
    return None


def notes_on(message: Message) -> dict[str, Any]:
    """What `ChatSession` stored with a message."""
    notes: dict[str, Any] = message.metadata.get(_NOTES, {})
    return notes


def seconds_since(message: Message) -> float:
    return round(max(time.time() - message.timestamp / 1000, 0.0), 3)


class ChatSession:
    """The session of one request's agent. It stores what only the web layer knows.

    That is a prompt's id, a reply's duration and how a run ended. The id is added here, and not to
    the prompt, so that a hook which replaces the prompt cannot lose it.
    """

    def __init__(self, stored: SessionStore) -> None:
        self._stored = stored
        self._kept: list[Message] | None = None
        self._unstored_rewind: list[Message] = []
        self.prompt_notes: dict[str, Any] = {}
        """For the next prompt that is stored."""
        self.sent_prompt: UserMessage | None = None
        """That prompt, before any hook saw it."""

    def rewind(self, messages: Sequence[Message], keep: int) -> None:
        """Go on from the first `keep` messages. That is stored with the prompt, if one is due."""
        records = [it for it in messages[keep:] if isinstance(it, ExtensionMessage)]
        # The latest total is carried over, or each regenerate would refill a conversation's budget.
        spent = [it for it in records if it.kind == _BUDGET_SPENT][-1:]
        carried = [*spent, *_rewound_calls(messages[keep:])]
        self._kept = [*messages[:keep], *carried]
        self._unstored_rewind = [ExtensionMessage(_REWIND, {"keep": keep}), *carried]

    async def load(self) -> Sequence[Message]:
        return await self._stored.load() if self._kept is None else self._kept

    async def append(self, messages: Sequence[Message], /) -> None:
        batch, prompt_notes = list[Message](), self.prompt_notes
        for message in messages:
            if isinstance(message, AssistantMessage):
                message = _with_notes(message, {"seconds": seconds_since(message)})
            elif prompt_notes and isinstance(message, UserMessage) and message.source == "user":
                if self.sent_prompt and self.sent_prompt.content != message.content:
                    # No copy and no hash, which would give away what a hook has redacted.
                    prompt_notes = prompt_notes | {"sentLength": len(self.sent_prompt.text)}
                message, prompt_notes = _with_notes(message, prompt_notes), {}
            batch.append(message)
        if prompt_notes:  # a hook may yet refuse the prompt, and then nothing is taken back
            await self._stored.append(batch)
        else:
            await self._stored.append([*self._unstored_rewind, *batch])
            self._unstored_rewind, self.prompt_notes = [], {}

    async def note_ending(self, end: AgentEnd, *, debug: bool) -> None:
        """Record how a run ended where its messages do not tell, as after a stop during a tool."""
        told = _ending_of(end.messages)
        is_told = told is not None and told.stop_reason is end.stop_reason
        ran = bool(end.messages) and not self.prompt_notes
        if ran and not (is_told or end.pending or end.error_type == "SessionError"):
            # An exception's words may hold a key, or what a hook has withheld.
            ending = Ending(end.stop_reason, end.error_type, end.error if debug else None)
            await self.append([ExtensionMessage(_ENDING, msgspec.to_builtins(ending))])


def _rewound_calls(taken_back: Sequence[Message]) -> list[ExtensionMessage]:
    """A record that keeps these messages' call ids from being used again, if they have any.

    Some models number their calls, so a late approval of an old call would fit a new one.
    """
    ids: list[str] = []
    for message in taken_back:
        if isinstance(message, AssistantMessage):
            ids += [call.id for call in message.tool_calls]
        elif isinstance(message, ExtensionMessage) and message.kind == _REWOUND_CALLS:
            ids += message.data["toolCallIds"]
    return [ExtensionMessage(_REWOUND_CALLS, {"toolCallIds": ids})] if ids else []


def _with_notes(message: M, notes: dict[str, Any]) -> M:
    return replace(message, metadata=message.metadata | {_NOTES: notes})
