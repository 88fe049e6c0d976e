"""Writes the records that move a call from state to state. `_call_states.py` reads them back.

Each says only what is new, so a history grows no faster than the work that it holds.
"""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from yoagent._call_states import Call, State
from yoagent._records import HANDOFF, PAUSED, PENDING, RUN_STATE, STARTED, CallsRecord, HeldCall
from yoagent._saved import storable, to_data
from yoagent.loop._arguments import Arguments, is_same
from yoagent.loop._run import Run
from yoagent.loop._transfer import TransferTool
from yoagent.loop._turn import Turn
from yoagent.loop._verdicts import Execute, Hold
from yoagent.messages import ExtensionMessage, Message


class CallRecords:
    """Makes the records for one batch of calls."""

    __slots__ = ("_batch", "_has_queued_the_rest", "_run", "_turn")

    def __init__(self, run: Run, turn: Turn, batch: Sequence[Call]) -> None:
        self._run, self._turn, self._batch = run, turn, batch
        # In a resumed turn, the record that paused it has already queued the later calls.
        self._has_queued_the_rest = not batch or batch[0].state is not State.MADE

    def before_start(self, steps: Mapping[Call, object]) -> list[ExtensionMessage]:
        """The records that must be stored before any tool of the batch runs."""
        held: dict[str, HeldCall] = {}
        released: list[str] = []
        for call, step in steps.items():
            if isinstance(step, Hold):
                held[call.id] = self._held_form(call, step.arguments, is_outside=step.is_outside)
            elif isinstance(step, Execute) and call.state is not State.MADE:
                released.append(call.id)
        records = []
        if held:
            records.append(
                self._pausing_record(PENDING, CallsRecord(tool_call_ids=list(held), held=held))
            )
        if released:
            records.append(self._record(STARTED, CallsRecord(tool_call_ids=released)))
        return records

    def pause(self, call: Call, step: Execute, history: Sequence[Message]) -> ExtensionMessage:
        """The record for a call whose sub-agent has paused with this history."""
        offset = len(call.sub_agent.messages) if call.sub_agent else 0
        data = CallsRecord(
            tool_call_ids=[call.id],
            held={} if offset else {call.id: self._held_form(call, step.arguments)},
            messages=to_data(history[offset:]),
            offset=offset,
        )
        return self._pausing_record(PAUSED, data)

    def handoff(self, tool: TransferTool) -> ExtensionMessage:
        return self._run.new_record(HANDOFF, {"to": tool.target})

    def _held_form(self, call: Call, arguments: Arguments, *, is_outside: bool = False) -> HeldCall:
        made = call.made
        return HeldCall(
            arguments=None if is_same(arguments.shown, made.arguments) else arguments.shown,
            source=None if is_same(arguments.source, made.arguments) else arguments.source,
            is_edited=arguments.is_edited,
            is_outside=is_outside,
            is_stand_in=self._is_stand_in(call),
        )

    def _pausing_record(self, kind: str, data: CallsRecord) -> ExtensionMessage:
        """A record that pauses the run, with its counts and the calls queued behind this batch."""
        queued: list[Call] = []
        if not self._has_queued_the_rest:
            self._has_queued_the_rest = True
            queued = list(self._run.history.calls.by_id.values())[self._batch[-1].position + 1 :]
        stand_ins = {it.id: HeldCall(is_stand_in=True) for it in queued if self._is_stand_in(it)}
        data = replace(
            data,
            queued_ids=[call.id for call in queued],
            held=data.held | stand_ins,
            state=self._run.account.state_for_pause(),
        )
        return self._record(kind, data)

    def _is_stand_in(self, call: Call) -> bool:
        """Whether the call is for a tool that a `before_model` hook put in, or for none at all."""
        name = call.made.name
        return name in self._turn.stand_ins or name not in self._turn.tools

    def _record(self, kind: str, data: CallsRecord) -> ExtensionMessage:
        return self._run.new_record(kind, storable(data, f"a {kind} record"))


def records_of_new_counts(run: Run) -> list[ExtensionMessage]:
    """A record of a paused run's counts if they have grown since its last one, or else none."""
    if not run.history.calls.is_paused:
        return []
    state, recorded = run.account.state_for_pause(), run.history.calls.run_state
    has_grown = state.spend != recorded.spend or state.seconds - recorded.seconds >= 0.1
    return [run.new_record(RUN_STATE, storable(state, "the run's counts"))] if has_grown else []
