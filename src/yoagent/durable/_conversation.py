"""`Conversation`: the client's side."""

import asyncio
import uuid
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import suppress
from typing import Any

import msgspec
from msgspec.structs import replace
from temporalio.client import Client
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError

from yoagent import (
    AgentEnd,
    ConfigError,
    Event,
    Message,
    ModelSettings,
    Output,
    Prompt,
    RunResult,
    StopReason,
    ToolCall,
    to_data,
)
from yoagent._support.typevars import OutputT
from yoagent.durable import _wire
from yoagent.durable._carry import Carry
from yoagent.durable._live import Merger, load_event, read_heartbeats
from yoagent.durable._patience import ignore_if_gone
from yoagent.durable._reader import Reader
from yoagent.durable._recovery import raw_messages
from yoagent.durable._wire import Command, Decision, Json, RunRecord, encode
from yoagent.runtime import Decisions, as_messages

_POLL = 0.2  # seconds
_MAX_RESTORED = 20_000_000  # bytes


class Conversation:
    """A conversation on Temporal, by its id. Any client can make one, at no cost.

    The first prompt or queued message creates it, on the workers of `task_queue`. Commands need
    only the server. Reading waits until there is a worker.
    """

    def __init__(self, client: Client, id: str, *, task_queue: str) -> None:
        self.id = id
        self._client, self._task_queue = client, task_queue
        self._reader = Reader(client, id)
        self._run = ""

    async def run(
        self,
        prompt: Prompt | None = None,
        *,
        output: type[OutputT] | Output[OutputT] | None = None,
        tool_choice: str = "auto",
        settings: ModelSettings | None = None,
        decisions: Decisions | None = None,
    ) -> RunResult[OutputT]:
        """As `Agent.run`, but the run goes on if this call is cancelled."""
        run = await self._start(prompt, output, tool_choice, settings, decisions)
        return await self._result(run, output)

    async def resume(
        self,
        decisions: Decisions | None = None,
        *,
        output: type[OutputT] | Output[OutputT] | None = None,
        settings: ModelSettings | None = None,
    ) -> RunResult[OutputT]:
        """`run` with no prompt."""
        return await self.run(output=output, settings=settings, decisions=decisions)

    async def start(
        self,
        prompt: Prompt | None = None,
        *,
        output: type[Any] | Output[Any] | None = None,
        tool_choice: str = "auto",
        settings: ModelSettings | None = None,
        decisions: Decisions | None = None,
    ) -> None:
        """`run`, but it returns once the server has stored the request."""
        self._run = await self._start(prompt, output, tool_choice, settings, decisions)

    async def result(
        self, *, output: type[OutputT] | Output[OutputT] | None = None
    ) -> RunResult[OutputT]:
        """Wait for the run that was last started here, or else the conversation's latest."""
        return await self._result(self._run, output)

    async def events(self) -> AsyncIterator[Event]:
        """That same run's events, from `agent_start` to `agent_end`, as they happen."""
        record = await self._reader.record(self._run)
        merger = Merger(record.first_event)
        while True:
            heartbeats = await read_heartbeats(self._client, self.id)
            for line in await self._reader.events_from(merger.position):
                event = load_event(msgspec.json.decode(line))
                if isinstance(event, AgentEnd):
                    record = await self._reader.ended(record.id)
                    messages = await self._reader.messages(record.first_message, record.end_message)
                    yield replace(event, messages=messages)
                    return
                for unseen in merger.durable(event):
                    yield unseen
            for news in heartbeats:
                for unseen in merger.live(news):
                    yield unseen
            if not heartbeats:
                await self._reader.check_open()
            await asyncio.sleep(_POLL)

    async def steer(self, text: Prompt) -> None:
        """Queue a message for the next turn boundary."""
        await self._send(Command(verb="steer", messages=_saved(text)))

    async def follow_up(self, text: Prompt) -> None:
        """Queue a message for when the run would end."""
        await self._send(Command(verb="follow_up", messages=_saved(text)))

    async def abort(self) -> None:
        """Stop the current run, if any. Queued messages wait for the next."""
        await self._signal(Command(verb="abort"))

    async def close(self) -> None:
        """Abort, and end the conversation for good. It can be read until Temporal deletes it."""
        await self._signal(Command(verb="close"))

    async def messages(self) -> list[Message]:
        """The whole history."""
        return await self._reader.messages(0, (await self._reader.status()).messages)

    async def raw_messages(self) -> list[Message]:
        """The messages as Temporal recorded them, for a conversation that cannot be replayed.

        It needs no worker. **Hooks are not applied**, so a message may hold what `on_input`,
        `after_model` or `after_tool` rejected or redacted.
        """
        return await raw_messages(self._client, self.id)

    async def restore(self, messages: Iterable[Message]) -> None:
        """Create this conversation with `messages` as its history. No hook sees them."""
        batches = list(_batches(messages))
        try:
            await self._client.start_workflow(
                _wire.WORKFLOW,
                encode(Carry()),
                id=self.id,
                task_queue=self._task_queue,
                id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
            )
        except WorkflowAlreadyStartedError:
            raise ConfigError(f"Conversation {self.id!r} exists. Use another id.") from None
        for batch in batches:
            await self._signal(batch)

    async def pending(self) -> list[ToolCall]:
        """The calls that await approval, or an answer from outside."""
        return (await self._reader.status()).pending

    async def is_running(self) -> bool:
        """Whether a run is under way."""
        return (await self._reader.status()).running

    def __repr__(self) -> str:
        return f"Conversation({self.id!r})"

    async def _start(
        self,
        prompt: Prompt | None,
        output: object,
        tool_choice: str,
        settings: ModelSettings | None,
        decisions: Decisions | None,
    ) -> str:
        if not isinstance(tool_choice, str):
            raise ConfigError("tool_choice is 'auto', 'none', 'required' or the name of a tool.")
        if not isinstance(settings, ModelSettings | None):
            raise ConfigError(f"settings is a ModelSettings, not {settings!r:.80}.")
        wanted = _as_output(output)
        command = Command(
            verb="start",
            messages=[] if prompt is None else _saved(prompt),
            run=uuid.uuid4().hex,
            output=_wire.type_name(wanted.type) if wanted else None,
            needs_validator=bool(wanted and wanted.validate),
            tool_choice=tool_choice,
            settings=settings,
            decisions={id: _decision(id, given) for id, given in (decisions or {}).items()},
        )
        await self._send(command)
        self._run = ""
        return command.run

    async def _send(self, command: Command) -> None:
        data = encode(command)
        if len(data) > _wire.MAX_PAYLOAD:
            raise ConfigError(
                f"The message has {len(data):,} bytes, and Temporal takes {_wire.MAX_PAYLOAD:,}. "
                "Store it elsewhere, and give the agent a tool that reads it."
            )
        try:
            await self._client.start_workflow(
                _wire.WORKFLOW,
                encode(Carry()),
                id=self.id,
                task_queue=self._task_queue,
                id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                start_signal=_wire.COMMAND,
                start_signal_args=[data],
            )
        except WorkflowAlreadyStartedError:
            raise ConfigError(f"Conversation {self.id!r} is closed. Use another id.") from None

    async def _signal(self, command: Command) -> None:
        with ignore_if_gone():
            await self._client.get_workflow_handle(self.id).signal(_wire.COMMAND, encode(command))

    async def _result(
        self, run: str, output: type[OutputT] | Output[OutputT] | None
    ) -> RunResult[OutputT]:
        record = await self._reader.ended(run)
        result: RunResult[OutputT] = RunResult(
            text=record.text,
            messages=await self._reader.messages(record.first_message, record.end_message),
            usage=record.usage,
            cost_usd=record.cost_usd,
            stop_reason=record.stop_reason,
            pending=record.pending,
            cost_is_estimate=record.cost_is_estimate,
            agent_name=record.agent_name,
            outputs=_outputs(record, _as_output(output)),
        )
        if record.failure is None:
            return result
        error = record.failure.error()
        vars(error)["result"] = result
        raise error


def _saved(prompt: Prompt) -> list[Json]:
    return [to_data(message) for message in as_messages(prompt)]


def _as_output(given: Any) -> Output[Any] | None:
    return given if given is None or isinstance(given, Output) else Output(given)


def _outputs(record: RunRecord, output: Output[Any] | None) -> tuple[Any, ...]:
    """The run's output alone, or nothing if it has none of that type."""
    if output is None:
        return (record.text,) if record.outputs is None else tuple(record.outputs)
    if record.stop_reason is StopReason.STOP:
        with suppress(ValueError):
            return (output.parse(record.text),)
    return ()


def _decision(call_id: str, given: object) -> Decision:
    try:
        return Decision.of(given)
    except (TypeError, RecursionError) as error:
        raise ConfigError(f"Cannot save the decision for call {call_id!r}: {error}.") from None


def _batches(messages: Iterable[Message]) -> Iterator[Command]:
    """Commands that each fit in one payload, and together restore the messages."""
    batch, size, total = Command(verb="restore"), 0, 0
    for position, message in enumerate(messages):
        if not isinstance(message, Message):
            raise ConfigError(f"restore() takes messages, not {message!r:.80}.")
        saved = to_data(message)
        length = len(encode(saved))
        total += length
        if length > _wire.MAX_PAYLOAD + 10_000 or total > _MAX_RESTORED:  # room for its ids
            raise ConfigError(
                f"Temporal takes {_wire.MAX_PAYLOAD:,} bytes in a message and {_MAX_RESTORED:,} in "
                f"all, and message {position} passes that. Leave out large or early ones."
            )
        if size + length > _wire.PAGE and batch.messages:
            yield batch
            batch, size = Command(verb="restore", position=position), 0
        batch.messages.append(saved)
        size += length
    yield batch
