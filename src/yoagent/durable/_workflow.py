"""A conversation as a workflow. It runs the ordinary loop, and waits for commands in between.

To keep its history short it moves, by continue-as-new, to a new execution. `_carry.py` has what it
takes along. It also moves once it has been idle for long, which is called settling: it then has
nothing left that new code must replay.
"""

import asyncio
import logging
from collections.abc import Iterable
from typing import ClassVar, NoReturn

from temporalio import workflow

from yoagent import ConfigError, Event, Inbox, Message, to_data, to_json
from yoagent.durable import _wire
from yoagent.durable._blueprint import Registration
from yoagent.durable._calls import UNTIL_IT_WORKS, Calls
from yoagent.durable._carry import Carry, Progress, still_needed
from yoagent.durable._documents import Header, Read, page, parse, place
from yoagent.durable._failure import Failure
from yoagent.durable._recording import Recording
from yoagent.durable._runs import CurrentRun
from yoagent.durable._runtime import Host
from yoagent.durable._wire import (
    PAGE,
    Command,
    RunRecord,
    Status,
    decode,
    encode,
    load_message,
)
from yoagent.runtime import Checkpoint, pending_calls

# Changing any of these changes what a history must hold, and strands running conversations.
_MAX_EVENTS = 10_000
_MAX_BYTES = 24_000_000  # leaves room for the largest turn
_MAX_CARRY = 12_000_000  # bytes. An execution grows to twice its carry.
_SETTLE_AFTER = 3_600.0  # seconds with no run
_RUNS_KEPT = 20

logger = logging.getLogger("yoagent")


class ConversationWorkflow:
    """One execution of a conversation."""

    registration: ClassVar[Registration]

    def __init__(self) -> None:
        self._calls = Calls(self.registration)
        self._recording = Recording(self._calls)
        self._inbox = Inbox()
        self._history: list[Message] = []
        self._events: list[Event] = []
        self._runs: list[RunRecord] = []
        self._current: CurrentRun | None = None
        self._first_event = self._carried_bytes = 0
        self._early_commands: list[bytes] = []
        """The commands that came before the carry was loaded."""
        self._next_carry = b""
        self._real_place = ""
        self._settle_timer: asyncio.TimerHandle | None = None
        self._has_taken_over = self._has_settled = self._is_continuing = self._is_closed = False

    @workflow.run
    async def run(self, carry: bytes | None) -> None:
        self._take_over(carry or await self._fetch_carry())
        while self._current or not self._is_closed:
            if self._current:
                await self._work(self._current)
            elif self._has_settled:
                await self._continue_as_new()
            else:
                await workflow.wait_condition(self._has_work)
        self._unsettle()
        await workflow.wait_condition(workflow.all_handlers_finished)

    @workflow.signal(name=_wire.COMMAND)
    def command(self, data: bytes) -> None:
        self._note_place()
        if not self._has_taken_over:
            self._early_commands.append(data)
            return
        try:
            self._apply_command(decode(data, Command))
        except (ValueError, ConfigError) as error:  # raising would stop the conversation for good
            logger.warning("Ignored a command that is not valid: %s", error)

    @workflow.update(name=_wire.WAIT, unfinished_policy=workflow.HandlerUnfinishedPolicy.ABANDON)
    async def wait(self, run: str) -> None:
        """Returns when it is worth asking about that run again."""
        self._note_place()
        await workflow.wait_condition(
            lambda: self._has_taken_over and (self._is_continuing or not self._is_running(run))
        )

    @workflow.query(name=_wire.READ)
    def read(self, data: bytes) -> bytes | str | None:
        """A page of a document. `_documents.py` says why the answer may be a place, or None."""
        if not self._has_taken_over:
            return None
        what, info = decode(data, Read), workflow.info()
        # The other documents are asked for only by those who know that they are real.
        if what.what in ("status", "events") and place() not in (self._real_place, what.place):
            return place()
        start, lines = self._lines(what)
        header = Header(execution=info.run_id, previous=info.continued_run_id, start=start)
        return page(header, lines, what.offset)

    def _note_place(self) -> None:
        """Note that this place is real, to save clients a query. Only queries may depend on it."""
        if not workflow.unsafe.is_replaying():
            self._real_place = place()

    def _lines(self, what: Read) -> tuple[int, Iterable[bytes]]:
        """The number of a document's first line, and its lines."""
        match what.what:
            case "messages":
                messages = self._history[what.start : what.stop]
                return what.start, (to_json(message).encode() for message in messages)
            case "events":
                skipped = max(what.start - self._first_event, 0)
                events = self._events[skipped:]
                return self._first_event + skipped, (to_json(event).encode() for event in events)
            case "request":
                return self._calls.requests[int(what.name)].lines_after(what.start, what.digest)
            case "carry":
                return 0, [self._next_carry]
        status = Status(
            running=self._current is not None,
            pending=pending_calls(self._history),
            messages=len(self._history),
            run=self._record(what.name),
        )
        return 0, [encode(status)]

    def _record(self, id: str) -> RunRecord | None:
        """The record of the run with this id. With no id, of the latest that was not refused."""
        if id:
            return next((run for run in self._runs if run.id == id), None)
        return next((run for run in reversed(self._runs) if not run.refused), None)

    def _is_running(self, id: str) -> bool:
        return self._current is not None and self._current.record.id == id

    def _has_work(self) -> bool:
        return self._current is not None or self._is_closed or self._has_settled

    def _apply_command(self, command: Command) -> None:
        messages = [load_message(saved) for saved in command.messages]
        match command.verb:
            case "start":
                self._start(command)
            case "steer":
                self._inbox.steer(*messages)
            case "follow_up":
                self._inbox.follow_up(*messages)
            case "restore":
                if not self._runs and command.position == len(self._history):
                    self._history += messages
            case "abort" | "close":
                self._is_closed |= command.verb == "close"
                if self._current:
                    self._current.cancel.cancel()

    def _start(self, command: Command) -> None:
        if self._record(command.run):  # the client sent it twice
            return
        record = RunRecord(
            id=command.run, first_message=len(self._history), first_event=self._calls.next_event
        )
        if self._is_closed:
            _refuse(record, "This conversation is closed.")
        elif self._current:
            _refuse(record, "This conversation is already running. Use steer() or follow_up().")
        else:
            self._current = CurrentRun(command, record)
        if len(self._runs) >= _RUNS_KEPT:
            oldest_is_latest = self._runs[0] is self._record("")  # all since were refused
            del self._runs[1 if oldest_is_latest else 0]
        self._runs.append(record)

    async def _work(self, run: CurrentRun) -> None:
        await self._recording.start()
        host = Host(self._calls, self._recording, self._between_turns)
        await run.carry_out(host, self._history, self._inbox, self._log)
        self._current = None
        if run.record.refused or self._is_closed:
            return
        if self._is_history_long():
            await self._continue_as_new()
        self._settle_timer = asyncio.get_running_loop().call_later(_SETTLE_AFTER, self._settle)

    def _settle(self) -> None:
        self._has_settled, self._settle_timer = True, None

    def _unsettle(self) -> None:
        if self._settle_timer:
            self._settle_timer.cancel()
        self._has_settled, self._settle_timer = False, None

    def _log(self, event: Event) -> None:
        self._unsettle()
        self._note_place()
        self._events.append(event)
        self._calls.next_event += 1

    def _is_history_long(self) -> bool:
        info = workflow.info()
        size = info.get_current_history_size()
        if info.get_current_history_length() > _MAX_EVENTS:
            return True
        # Twice the carry, or a large one would be handed on after every turn.
        if size > 2 * self._carried_bytes:
            return info.is_continue_as_new_suggested()
        return size > _MAX_BYTES and workflow.patched("yoagent.large-carry")

    async def _between_turns(self, checkpoint: Checkpoint) -> None:
        if not self._is_history_long():
            return
        run = self._current
        assert run is not None
        while len(encode(still_needed(self._history))) > _MAX_CARRY and await checkpoint.compact():
            pass
        if not run.cancel.cancelled:  # a carry cannot hold an abort
            await self._continue_as_new(
                Progress(command=run.command.to_go_on(), state=checkpoint.state())
            )

    async def _continue_as_new(self, progress: Progress | None = None) -> NoReturn:
        """Hand over the carry. Nothing here waits for the server, so no command comes between."""
        self._is_continuing = True
        await workflow.wait_condition(workflow.all_handlers_finished)
        steering, follow_ups = list(self._inbox.steering), list(self._inbox.follow_ups)
        carry = Carry(
            length=len(self._history),
            messages=still_needed(self._history),
            queues=([], to_data(steering), to_data(follow_ups)),
            events=self._calls.next_event,
            runs=self._runs,
            progress=progress,
        )
        self._next_carry = encode(carry)
        workflow.continue_as_new(self._next_carry if len(self._next_carry) <= PAGE else None)

    async def _fetch_carry(self) -> bytes:
        """Fetch from the previous execution a carry that was too large for a payload."""
        previous, document, size = workflow.info().continued_run_id, b"", PAGE
        while size == PAGE:
            part = await self._calls.start(
                _wire.FETCH_CARRY, previous, len(document), attempts=UNTIL_IT_WORKS
            )
            document, size = document + part, len(part)
        _, (carry,) = parse(document)
        return carry

    def _take_over(self, data: bytes) -> None:
        carry = decode(data, Carry)
        self._history, self._runs, self._carried_bytes = carry.history(), carry.runs, len(data)
        self._first_event = self._calls.next_event = carry.events
        self._inbox.steer(*carry.steering())
        self._inbox.follow_up(*carry.follow_ups())
        if (progress := carry.progress) and (record := self._record(progress.command.run)):
            state = progress.run_state(self.registration.agents[0].spec.model, workflow.time())
            self._current = CurrentRun(progress.command.to_go_on(), record, state)
        self._has_taken_over = True
        for command in self._early_commands:
            self.command(command)


def _refuse(record: RunRecord, why: str) -> None:
    record.refused, record.ended, record.failure = True, True, Failure.of(ConfigError(why))
