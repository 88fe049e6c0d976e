"""The life of a tool call. Every state and every move between them is in this file.

    State     Means                                         Shown in the history by
    MADE      The model asked for it. It may be running     the reply
    QUEUED    It waits behind a call that is held           `queuedIds` of a record
    HELD      It awaits approval, or an answer from outside a PENDING record
    STARTED   It was approved, or its turn came             a STARTED record
    PAUSED    Its sub-agent has calls that are held         a PAUSED record
    ANSWERED  It has its result                             a tool result

A call that runs at once goes from MADE to ANSWERED, and has no record.

Approving a call and starting it are one record, stored before the tool runs. So a crash cannot
come between them, and no second process can find the call still held.

After a crash, a call that is MADE or STARTED may have run. It is never run again, and the model is
told that it was interrupted. One that is QUEUED, HELD or PAUSED is known not to be running.
"""

import enum
from collections.abc import Iterator, Sequence

import msgspec
from msgspec.structs import replace

from yoagent._records import (
    PAUSED,
    PENDING,
    RUN_STATE,
    SPENT,
    STARTED,
    CallsRecord,
    HeldCall,
    RunState,
    Spend,
)
from yoagent._saved import load_message
from yoagent._support.jsonio import to_plain
from yoagent.errors import ConfigError
from yoagent.messages import (
    AssistantMessage,
    ExtensionMessage,
    Message,
    ToolCall,
    ToolResultMessage,
    UserMessage,
)


class State(enum.Enum):
    MADE = enum.auto()
    QUEUED = enum.auto()
    HELD = enum.auto()
    STARTED = enum.auto()
    PAUSED = enum.auto()
    ANSWERED = enum.auto()


# A record that asks for any other move changes nothing.
_MOVES = {
    State.MADE: (State.QUEUED, State.HELD, State.PAUSED, State.ANSWERED),
    State.QUEUED: (State.HELD, State.STARTED, State.ANSWERED),
    State.HELD: (State.HELD, State.STARTED, State.ANSWERED),  # held again if edited, or outside
    State.STARTED: (State.PAUSED, State.ANSWERED),
    State.PAUSED: (State.STARTED, State.ANSWERED),
    State.ANSWERED: (),
}
_STATE_AFTER_RECORD = {PENDING: State.HELD, PAUSED: State.PAUSED, STARTED: State.STARTED}


class Call:
    """One call of the latest reply, and how far it has come."""

    __slots__ = ("held", "id", "made", "position", "state", "sub_agent")

    def __init__(self, made: ToolCall, position: int) -> None:
        self.id = made.id
        self.made = made
        """The call as the model wrote it."""
        self.position = position
        """Its place among the reply's calls."""
        self.state = State.MADE
        self.held: HeldCall | None = None
        """What was settled about it when it had to wait, if it ever did."""
        self.sub_agent: PausedSubAgent | None = None
        """Its sub-agent's history, if that has paused."""

    @property
    def shown(self) -> ToolCall:
        """The call with the arguments that it was held with."""
        if self.held is None or self.held.arguments is None:
            return self.made
        return replace(self.made, arguments=self.held.arguments)

    def awaited(self) -> Iterator[tuple[ToolCall, bool]]:
        """The calls to be decided before this one can go on, and whether each is an outside one."""
        if self.state is State.HELD:
            # A copy, or whoever edits it for `Allow(arguments)` would be editing the history.
            shown = replace(self.made, arguments=to_plain(self.shown.arguments))
            yield shown, self.held is not None and self.held.is_outside
        elif self.state is State.PAUSED and self.sub_agent:
            for inner, is_outside in self.sub_agent.calls.awaited():
                yield replace(inner, id=f"{self.id}/{inner.id}"), is_outside


class PausedSubAgent:
    """The history of a call's sub-agent, put together from that call's PAUSED records."""

    def __init__(self) -> None:
        self.messages: list[Message] = []
        self.calls = CallTable()

    def read(self, record: CallsRecord) -> None:
        for saved in record.messages:
            self.messages.append(message := load_message(saved))
            self.calls.read(message)


class CallTable:
    """The calls of a history's latest reply. It is kept up to date by reading each new message."""

    __slots__ = ("_recorded_state", "_reply", "by_id", "queued", "waiting")

    def __init__(self) -> None:
        self._start(None)

    @classmethod
    def of(cls, messages: Sequence[Message]) -> "CallTable":
        table = cls()
        for message in messages[last_exchange_start(messages) :]:
            table.read(message)
        return table

    @property
    def is_paused(self) -> bool:
        """Whether any call is HELD, PAUSED or QUEUED."""
        return bool(self.waiting or self.queued)

    @property
    def run_state(self) -> RunState:
        """The counts of the run that paused here."""
        if self._recorded_state or self._reply is None:
            return self._recorded_state or RunState()
        # Version 0.1 recorded none, so the count starts with this reply and its sub-agents.
        spend = Spend(usage=self._reply.usage, cost_usd=self._reply.cost_usd)
        for call in self.waiting.values():
            if call.sub_agent:
                spend += call.sub_agent.calls.run_state.spend
        return RunState(turn=1, spend=spend)

    def awaited(self) -> Iterator[tuple[ToolCall, bool]]:
        """Every call that needs a decision, and whether each is an outside one."""
        for call in self.waiting_in_order():
            yield from call.awaited()

    def waiting_in_order(self) -> list[Call]:
        return sorted(self.waiting.values(), key=lambda call: call.position)

    def pending(self) -> list[ToolCall]:
        return [call for call, _ in self.awaited()]

    def read(self, message: Message) -> None:
        if isinstance(message, ToolResultMessage):
            self._move(message.tool_call_id, State.ANSWERED)
        elif isinstance(message, AssistantMessage):
            self._start(message)
        elif isinstance(message, UserMessage):
            self._start(None)
        else:
            try:
                self._read_record(message)
            except ValueError as error:
                raise ConfigError(f"A {message.kind} record is damaged: {error}.") from None

    def _start(self, reply: AssistantMessage | None) -> None:
        calls = reply.tool_calls if reply else ()
        self.by_id = {call.id: Call(call, position) for position, call in enumerate(calls)}
        self.waiting: dict[str, Call] = {}
        """The calls that are HELD or PAUSED."""
        self.queued: dict[str, Call] = {}
        self._reply = reply
        self._recorded_state: RunState | None = None

    def _read_record(self, message: ExtensionMessage) -> None:
        if message.kind == RUN_STATE:
            self._recorded_state = msgspec.convert(message.data, RunState)
        elif message.kind == SPENT:
            self._recorded_state = RunState(turn=1, spend=msgspec.convert(message.data, Spend))
        elif message.kind in _STATE_AFTER_RECORD:
            record = msgspec.convert(message.data, CallsRecord)
            self._recorded_state = record.state or self._recorded_state
            for call_id in record.tool_call_ids:
                if call := self._move(call_id, _STATE_AFTER_RECORD[message.kind]):
                    _note_details(call, record)
            for call_id in record.queued_ids:
                if call := self._move(call_id, State.QUEUED):
                    _note_details(call, record)

    def _move(self, call_id: str, state: State) -> Call | None:
        call = self.by_id.get(call_id)
        if call is None or state not in _MOVES[call.state]:
            return None
        call.state = state
        self.queued.pop(call_id, None)
        if state is State.QUEUED:
            self.queued[call_id] = call
        elif state in (State.HELD, State.PAUSED):
            self.waiting[call_id] = call
        else:
            self.waiting.pop(call_id, None)
        return call


def _note_details(call: Call, record: CallsRecord) -> None:
    call.held = record.held.get(call.id, call.held)
    if call.state is State.PAUSED:
        if call.sub_agent is None or record.offset == 0:
            call.sub_agent = PausedSubAgent()
        call.sub_agent.read(record)


def last_exchange_start(messages: Sequence[Message]) -> int:
    """The position of the last reply or user message. Only results and records follow it."""
    for position in range(len(messages) - 1, -1, -1):
        if isinstance(messages[position], (AssistantMessage, UserMessage)):
            return position
    return 0


def pending_calls(messages: Sequence[Message]) -> list[ToolCall]:
    """The calls in this history that await approval, or an answer from outside."""
    return CallTable.of(messages).pending()


def held_call_ids(messages: Sequence[Message]) -> list[str]:
    """The ids of the calls in this history that are HELD, PAUSED or QUEUED."""
    exchange = messages[last_exchange_start(messages) :]
    if ExtensionMessage not in map(type, exchange):
        return []
    table = CallTable.of(exchange)
    return [*table.waiting, *table.queued]
