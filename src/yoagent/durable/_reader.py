"""Reads a conversation, across its chain of workflow executions."""

from functools import partial

from temporalio.client import (
    Client,
    WorkflowExecutionStatus,
    WorkflowQueryFailedError,
)

from yoagent import ConfigError, Message, messages_from_json
from yoagent.durable import _wire
from yoagent.durable._carry import DROPPED
from yoagent.durable._documents import Header, Read, read
from yoagent.durable._patience import cannot_replay, ignore_if_gone, with_retries
from yoagent.durable._wire import RunRecord, Status, decode

_ORDERLY = (
    WorkflowExecutionStatus.RUNNING,
    WorkflowExecutionStatus.CONTINUED_AS_NEW,
    WorkflowExecutionStatus.COMPLETED,
)


class Reader:
    """A client's queries to one conversation."""

    def __init__(self, client: Client, id: str) -> None:
        self._client, self.id = client, id

    async def ended(self, run: str) -> RunRecord:
        """The record of a run, once it has ended. With no id, of the latest."""
        handle = self._client.get_workflow_handle(self.id)
        while not (record := await self.record(run)).ended:
            run = record.id
            await self.check_open()
            with ignore_if_gone():  # all who wait share one id, as Temporal allows only ten at once
                wait = partial(handle.execute_update, _wire.WAIT, run, id=run)
                await with_retries(self._client, self.id, wait)
        return record

    async def check_open(self) -> None:
        handle = self._client.get_workflow_handle(self.id)
        state = (await with_retries(self._client, self.id, handle.describe)).status
        if state and state not in _ORDERLY:
            raise ConfigError(f"Conversation {self.id!r} was ended from outside: {state.name}.")

    async def record(self, run: str) -> RunRecord:
        if (record := (await self.status(run)).run) is None:
            raise ConfigError(f"Conversation {self.id!r} has no such run. Start one.")
        if record.refused and record.failure:
            raise record.failure.error()
        return record

    async def status(self, run: str = "") -> Status:
        if found := await self._read(None, Read(what="status", name=run)):
            return decode(found[1][0], Status)
        raise ConfigError(f"There is no conversation {self.id!r}. Start it with a prompt.")

    async def messages(self, start: int, stop: int) -> list[Message]:
        """A range of the history. What an execution left behind is read from those before it."""
        messages: list[Message] = [DROPPED] * (stop - start)
        execution = None
        while missing := [n for n, message in enumerate(messages) if message == DROPPED]:
            what = Read(what="messages", start=start + missing[0], stop=start + missing[-1] + 1)
            if (found := await self._read(execution, what)) is None:
                break
            for n, line in enumerate(found[1], missing[0]):
                if messages[n] == DROPPED:
                    (messages[n],) = messages_from_json(line)
            if (execution := found[0].previous) is None:
                break
        return messages

    async def events_from(self, position: int) -> list[bytes]:
        """The saved form of each event from that number on."""
        lines: list[bytes] = []
        execution = None
        while found := await self._read(execution, Read(what="events", start=position)):
            header, earlier = found
            lines, execution = earlier + lines, header.previous
            if header.start == position:
                return lines
        raise ConfigError("The start of this run can no longer be read. Use result() instead.")

    async def _read(self, execution: str | None, what: Read) -> tuple[Header, list[bytes]] | None:
        try:
            with ignore_if_gone():
                return await read(self._client, self.id, execution, what)
        except WorkflowQueryFailedError as error:
            # An earlier execution that the workers can no longer replay is as good as deleted.
            if execution is None:
                raise cannot_replay(self.id, error) from None
        return None
