"""Reads the steps of a conversation out of its workflow histories, with no worker."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, TypeAlias

from msgspec import Struct
from temporalio.api.common.v1 import Payloads
from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import Client

from yoagent import ConfigError
from yoagent.durable import _wire
from yoagent.durable._carry import Carry
from yoagent.durable._documents import parse
from yoagent.durable._patience import explain_missing_codec, ignore_if_gone
from yoagent.durable._wire import Command, decode


class Signal(Struct):
    """A client's command."""

    command: Command
    is_busy: bool
    """Whether a model or a tool was at work when it came."""


class Activity(Struct):
    """An activity, at the place where it was scheduled."""

    name: str
    input: Any
    result: bytes | None = None


Step: TypeAlias = Signal | Activity


async def read_executions(client: Client, id: str) -> list[tuple[Carry, list[Step]]]:
    """The carry and the steps of each execution that the server still has, oldest first."""
    executions = []
    for events in await _histories(client, id):
        steps = await _steps(client, events)
        started = events[0].workflow_execution_started_event_attributes
        carry = await _value(client, started.input) or _fetched_carry(steps)
        if carry:  # else the execution has not taken over yet
            executions.append((decode(carry, Carry), steps))
    return executions


async def _histories(client: Client, id: str) -> list[Sequence[HistoryEvent]]:
    histories: list[Sequence[HistoryEvent]] = []
    execution = None
    with ignore_if_gone():
        while execution != "":
            history = await client.get_workflow_handle(id, run_id=execution).fetch_history()
            histories.insert(0, history.events)
            started = history.events[0].workflow_execution_started_event_attributes
            execution = started.continued_execution_run_id
    if not histories:
        raise ConfigError(f"There is no conversation {id!r}.")
    return histories


async def _steps(client: Client, events: Sequence[HistoryEvent]) -> list[Step]:
    steps: list[Step] = []
    running: dict[int, Activity] = {}
    for event in events:
        kind = event.WhichOneof("attributes") or ""
        details: Any = getattr(event, kind, None)
        match kind.removesuffix("_event_attributes"):
            case "workflow_execution_signaled" if details.signal_name == _wire.COMMAND:
                data = await _value(client, details.input)
                is_busy = any(
                    a.name in (_wire.CALL_MODEL, _wire.CALL_TOOL) for a in running.values()
                )
                with suppress(ValueError, TypeError):  # the workflow ignored it too
                    steps.append(Signal(decode(data, Command), is_busy))
            case "activity_task_scheduled":
                activity = Activity(details.activity_type.name, await _value(client, details.input))
                running[event.event_id] = activity
                steps.append(activity)
            case "activity_task_completed":
                activity = running.pop(details.scheduled_event_id)
                activity.result = await _value(client, details.result)
            case "activity_task_failed" | "activity_task_timed_out" | "activity_task_canceled":
                del running[details.scheduled_event_id]
    return steps


async def _value(client: Client, payloads: Payloads) -> Any:
    with explain_missing_codec():
        values = await client.data_converter.decode(payloads.payloads)
    return values[0] if values else None


def _fetched_carry(steps: Sequence[Step]) -> bytes | None:
    """A carry that was too large for one payload, if all its pages have come."""
    fetches = [s for s in steps if isinstance(s, Activity) and s.name == _wire.FETCH_CARRY]
    pages = [fetch.result for fetch in fetches if fetch.result is not None]
    if not pages or len(pages[-1]) == _wire.PAGE:
        return None
    _, (carry,) = parse(b"".join(pages))
    return carry
