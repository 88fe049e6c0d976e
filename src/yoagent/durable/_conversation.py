"""`Conversation`: the client's side."""

import asyncio
import time
import uuid
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import suppress
from typing import Any

import msgspec
from msgspec.structs import replace
from temporalio.client import Client
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError

from yoagent._saved import Json, dump_message
from yoagent._support.typevars import OutputT
from yoagent.durable import _wire
from yoagent.durable._carry import Carry
from yoagent.durable._live import Merger, heartbeats
from yoagent.durable._patience import unless_gone
from yoagent.durable._reader import Reader
from yoagent.durable._recovery import raw_messages
from yoagent.durable._wire import Command, Decision, encode
from yoagent.errors import ConfigError
from yoagent.events import AgentEnd, Event
from yoagent.loop import Allow, Deny, Prompt, RunResult
from yoagent.loop._entry import as_messages
from yoagent.loop._output import OutputCheck
from yoagent.loop._turns import Decisions
from yoagent.messages import Message, StopReason, ToolCall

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
        output: type[OutputT] | None = None,
        tool_choice: str = "auto",
        decisions: Decisions | None = None,
    ) -> RunResult[OutputT]:
        """As `Agent.run`, but the run goes on if this call is cancelled."""
        return await self._result(await self._start(prompt, output, tool_choice, decisions), output)

    async def resume(
        self, decisions: Decisions | None = None, *, output: type[OutputT] | None = None
    ) -> RunResult[OutputT]:
        """`run` with no prompt."""
        return await self.run(output=output, decisions=decisions)

    async def start(
        self,
        prompt: Prompt | None = None,
        *,
        output: type[Any] | None = None,
        tool_choice: str = "auto",
        decisions: Decisions | None = None,
    ) -> None:
        """`run`, but it returns once the server has stored the request."""
        self._run = await self._start(prompt, output, tool_choice, decisions)

    async def result(self, *, output: type[OutputT] | None = None) -> RunResult[OutputT]:
        """Wait for the run that was last started here, or else the conversation's latest."""
        return await self._result(self._run, output)

    async def events(self) -> AsyncIterator[Event]:
        """That same run's events, from `agent_start` to `agent_end`, as they happen."""
        record, merger = await self._reader.record(self._run), Merger()
        position = record.first_event
        while True:
            news = await heartbeats(self._client, self.id)
            for line in await self._reader.events_from(position):
                position += 1
                event = _wire.load_event(msgspec.json.decode(line))
                if isinstance(event, AgentEnd):
                    record = await self._reader.ended(record.id)
                    messages = await self._reader.messages(record.first_message, record.end_message)
                    yield replace(event, messages=messages)
                    return
                if event and (event := merger.durable(event)):
                    yield event
            for live in news:
                for event in merger.live(live, position):
                    yield event
            if not news:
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
        """The calls that await approval."""
        return (await self._reader.status()).pending

    async def is_running(self) -> bool:
        return (await self._reader.status()).running

    def __repr__(self) -> str:
        return f"Conversation({self.id!r})"

    async def _start(
        self, prompt: Prompt | None, output: object, tool_choice: str, decisions: Decisions | None
    ) -> str:
        if not isinstance(tool_choice, str):
            raise ConfigError("tool_choice is 'auto', 'none', 'required' or the name of a tool.")
        command = Command(
            verb="start",
            messages=[] if prompt is None else _saved(prompt),
            run=uuid.uuid4().hex,
            output=None if output is None else _wire.type_name(output),
            tool_choice=tool_choice,
            decisions={id: _decision(given) for id, given in (decisions or {}).items()},
        )
        await self._send(command)
        self._run = ""
        return command.run

    async def _send(self, command: Command) -> None:
        data = _encode(command)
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
        with unless_gone():
            await self._client.get_workflow_handle(self.id).signal(_wire.COMMAND, encode(command))

    async def _result(self, run: str, output: type[OutputT] | None) -> RunResult[OutputT]:
        record = await self._reader.ended(run)
        found: tuple[Any, ...] = (record.text,) if output is None else ()
        if output is not None and record.stop_reason is StopReason.STOP:
            with suppress(ValueError):  # then reading `output` raises
                found = (OutputCheck(output)._parse(record.text),)
        result: RunResult[OutputT] = RunResult(
            text=record.text,
            messages=await self._reader.messages(record.first_message, record.end_message),
            usage=record.usage,
            cost_usd=record.cost_usd,
            stop_reason=record.stop_reason,
            pending=record.pending,
            _output=found,
        )
        if record.failure is None:
            return result
        error = record.failure.error()
        vars(error)["result"] = result
        raise error


def _saved(prompt: Prompt) -> list[Json]:
    return [*map(dump_message, as_messages(prompt, None, time.time_ns() // 1_000_000))]


def _batches(messages: Iterable[Message]) -> Iterator[Command]:
    """Commands that each fit in one payload, and together restore the messages."""
    batch, size, total = Command(verb="restore"), 0, 0
    for position, message in enumerate(messages):
        if not isinstance(message, Message):
            raise ConfigError(f"restore() takes messages, not {message!r:.80}.")
        saved = dump_message(message)
        length = len(_encode(saved))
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


def _encode(value: object) -> bytes:
    try:
        return encode(value)
    except TypeError as error:
        raise ConfigError(f"Cannot send this: {error}. Keep metadata to JSON.") from None


def _decision(given: object) -> Decision:
    if isinstance(given, Allow):
        return Decision(allow=True, arguments=given.arguments)
    if isinstance(given, Deny):
        return Decision(allow=False, reason=given.reason)
    raise ConfigError(f"A decision is Allow() or Deny(reason), not {given!r:.80}.")
