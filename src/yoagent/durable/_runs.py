"""One run in a workflow: from a client's command to the record of how it ended."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from yoagent import (
    AgentEnd,
    AgentStart,
    CancellationToken,
    ConfigError,
    Event,
    ExtensionEvent,
    Inbox,
    LoopConfig,
    Message,
    Output,
    RunResult,
    agent_loop,
    to_data,
)
from yoagent._support.jsonio import to_plain
from yoagent.durable._blueprint import Registration
from yoagent.durable._failure import Failure
from yoagent.durable._runtime import Host, WorkflowRuntime
from yoagent.durable._wire import Command, RunRecord, load_message
from yoagent.runtime import RunState


class CurrentRun:
    """The run that a conversation has taken on.

    Args:
        state: The counts to go on from, if an earlier execution began it.
    """

    def __init__(self, command: Command, record: RunRecord, state: RunState | None = None) -> None:
        self.command, self.record = command, record
        self.cancel = CancellationToken()
        self._state = state
        self._end: AgentEnd | None = None

    async def carry_out(
        self, host: Host, history: list[Message], inbox: Inbox, log: Callable[[Event], object]
    ) -> None:
        """Runs the loop, and fills in the record."""
        registration, command = host.calls.registration, self.command
        spec = registration.agents[0].spec
        result: object
        try:
            result = await agent_loop(
                [load_message(saved) for saved in command.messages] or None,
                history,
                LoopConfig(spec, deps=registration.deps, inbox=inbox),
                emit=lambda event: self._report(event, log),
                cancel=self.cancel,
                runtime=WorkflowRuntime(host),
                output=_output_for(command, registration),
                tool_choice=command.tool_choice,
                settings=command.settings,
                decisions={id: given.load() for id, given in command.decisions.items()},
                state=self._state,
            )
        except Exception as error:
            self.record.failure = Failure.of(error)
            result = getattr(error, "result", None)
        self._conclude(result, len(history))

    def _report(self, event: Event, log: Callable[[Event], object]) -> None:
        if isinstance(event, AgentStart) and self._state is not None:
            return  # an earlier execution has reported it
        if isinstance(event, AgentEnd):
            self._end = event
            event = replace(event, messages=())  # a client reads them from the history
        elif isinstance(event, ExtensionEvent):
            event = replace(event, data=to_data(event.data))  # else every later read would fail
        elif not isinstance(event, Event):
            raise ConfigError(f"On Temporal, emit an ExtensionEvent, not {event!r:.80}.")
        log(event)

    def _conclude(self, result: object, history_length: int) -> None:
        record, end = self.record, self._end
        record.ended, record.end_message = True, history_length
        if end is None:
            record.refused = True
            return
        record.usage, record.cost_usd = end.usage, end.cost_usd
        record.cost_is_estimate, record.agent_name = end.cost_is_estimate, end.agent_name
        record.stop_reason, record.pending = end.stop_reason, list(end.pending)
        if isinstance(result, RunResult):
            record.text = result.text
            if self.command.output is None and result.outputs != (result.text,):
                record.outputs = _as_data(result.outputs)


def _output_for(command: Command, registration: Registration) -> Output[Any] | None:
    if command.output is None:
        return None
    output = registration.outputs.get(command.output)
    if output is None:
        raise ConfigError(
            f"The workers do not know the output type {command.output}. "
            "List it in DurableAgent(outputs=...)."
        )
    if command.needs_validator and output.validate is None:
        raise ConfigError(
            f"A validator cannot be sent to the workers, and they have none for {command.output}. "
            "List its Output in DurableAgent(outputs=...)."
        )
    return output


def _as_data(outputs: tuple[object, ...]) -> list[Any]:
    try:
        return [to_data(to_plain(value)) for value in outputs]
    except (TypeError, ConfigError):  # a client can still read it by naming the type
        return []
