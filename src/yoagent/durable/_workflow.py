"""A conversation as a workflow. It runs the ordinary loop, and waits for commands in between."""

import logging
from collections.abc import Awaitable, Callable, Iterable
from typing import ClassVar, NoReturn

from msgspec.structs import replace
from temporalio import workflow

from yoagent._records import pending_calls
from yoagent._saved import dump_message, load_message, to_json
from yoagent.durable import _wire
from yoagent.durable._blueprint import Registration
from yoagent.durable._calls import Calls
from yoagent.durable._carry import Carry, Progress, still_needed
from yoagent.durable._documents import Header, Read, page, parse, place
from yoagent.durable._runtime import WorkflowRuntime
from yoagent.durable._wire import PAGE, Command, Failure, RunRecord, Status, decode, encode
from yoagent.errors import ConfigError
from yoagent.events import AgentEnd, AgentStart, Event
from yoagent.loop import Allow, Deny, Inbox
from yoagent.loop._entry import drive, plan
from yoagent.loop._request import compact_now
from yoagent.loop._run import Run
from yoagent.messages import Message, StopReason
from yoagent.providers._repair import final_reply

# Changing any of these changes what a history must hold, and strands running conversations.
_MAX_EVENTS = 10_000
_MAX_CARRY = 12_000_000  # bytes. An execution grows to twice its carry, and Temporal allows 50 MB.
_MAX_BYTES = 24_000_000  # leaves room for the largest turn
_SETTLE_AFTER = 3_600.0  # seconds
_RUNS_KEPT = 20

logger = logging.getLogger("yoagent")


class ConversationWorkflow:
    registration: ClassVar[Registration]

    def __init__(self) -> None:
        self._calls = Calls(self.registration)
        self._inbox = Inbox()
        self._history: list[Message] = []
        self._events: list[Event] = []
        self._runs: list[RunRecord] = []
        self._first_event = self._carried_bytes = 0
        self._early: list[bytes] | None = []
        """Commands that came before the carry was loaded."""
        self._current: tuple[Run, Progress, Callable[[], Awaitable[object]]] | None = None
        self._carry = b""
        self._real_place = ""
        self._is_moving = self._is_closed = False

    @workflow.run
    async def run(self, carry: bytes | None) -> None:
        await self._take_over(carry)
        while self._current or not self._is_closed:
            if self._current:
                await self._work(*self._current)
            elif self._events and self._is_long():
                await self._move()
            else:
                # Once it has moved, a waiting conversation has nothing that new code must replay.
                settle = _SETTLE_AFTER if self._events else None
                try:
                    await workflow.wait_condition(self._has_work, timeout=settle)
                except TimeoutError:
                    if not self._has_work():
                        await self._move()
        await workflow.wait_condition(workflow.all_handlers_finished)

    @workflow.signal(name=_wire.COMMAND)
    def command(self, data: bytes) -> None:
        self._note_place()
        if self._early is not None:
            self._early.append(data)
            return
        try:
            self._obey(decode(data, Command))
        except ValueError as error:  # raising would stop the conversation for good
            logger.warning("Ignored a command that is not valid: %s", error)

    @workflow.update(name=_wire.WAIT, unfinished_policy=workflow.HandlerUnfinishedPolicy.ABANDON)
    async def wait(self, run: str) -> None:
        """Returns when it is worth asking about that run again."""
        self._note_place()
        await workflow.wait_condition(
            lambda: self._early is None and (self._is_moving or not self._is_running(run))
        )

    @workflow.query(name=_wire.READ)
    def read(self, data: bytes) -> bytes | str | None:
        if self._early is not None:
            return None
        what, info = decode(data, Read), workflow.info()
        # The other documents are asked for only by those who know that they are real.
        if what.what in ("status", "events") and place() not in (self._real_place, what.place):
            return place()
        start, lines = self._lines(what)
        header = Header(execution=info.run_id, previous=info.continued_run_id, start=start)
        return page(header, lines, what.offset)

    def _note_place(self) -> None:
        """Spares clients a second query. Only queries may depend on it."""
        if not workflow.unsafe.is_replaying():
            self._real_place = place()

    def _lines(self, what: Read) -> tuple[int, Iterable[bytes]]:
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
                return 0, [self._carry]
        status = Status(
            running=self._current is not None,
            pending=pending_calls(self._history),
            messages=len(self._history),
            run=self._record(what.name),
        )
        return 0, [encode(status)]

    def _record(self, id: str) -> RunRecord | None:
        """With no id, the latest run that really began."""
        runs = reversed(self._runs)
        return next((run for run in runs if (run.id == id if id else not run.refused)), None)

    def _is_running(self, id: str) -> bool:
        return self._current is not None and self._current[1].command.run == id

    def _has_work(self) -> bool:
        return self._current is not None or self._is_closed

    def _obey(self, command: Command) -> None:
        messages = [load_message(saved) for saved in command.messages]
        if command.verb == "steer":
            self._inbox.steer(*messages)
        elif command.verb == "follow_up":
            self._inbox.follow_up(*messages)
        elif command.verb == "restore":
            if not self._runs and command.position == len(self._history):
                self._history += messages
        elif command.verb != "start":
            self._is_closed |= command.verb == "close"
            if self._current:
                self._current[0].cancel.cancel()
        elif not self._record(command.run):  # else the client sent it twice
            record = RunRecord(
                id=command.run, first_message=len(self._history), first_event=self._calls.next_event
            )
            progress = Progress(command=replace(command, messages=[]), started=workflow.time())
            self._begin(record, progress, messages)
            self._runs.append(record)
            if len(self._runs) > _RUNS_KEPT:
                del self._runs[1 if self._runs[0] is self._record("") else 0]

    def _begin(self, record: RunRecord, progress: Progress, prompt: list[Message]) -> None:
        command, outputs = progress.command, self.registration.outputs
        try:
            if self._has_work():
                raise ConfigError(
                    "This conversation is closed."
                    if self._is_closed
                    else "This conversation is already running. Use steer() or follow_up()."
                )
            if command.output and command.output not in outputs:
                raise ConfigError(
                    f"The workers do not know the output type {command.output}. "
                    "List it in DurableAgent(outputs=...)."
                )
            runtime = WorkflowRuntime(self._calls)
            run = Run(
                self._history,
                runtime.config(self._inbox),
                runtime,
                output=outputs.get(command.output or ""),
                tool_choice=command.tool_choice,
            )
            decisions = {
                id: Allow(given.arguments) if given.allow else Deny(given.reason)
                for id, given in command.decisions.items()
            }
            self._current = run, progress, plan(run, prompt or None, decisions)
            command.decisions = {}
        except ConfigError as error:
            record.refused, record.ended, record.failure = True, True, Failure.of(error)

    async def _work(
        self, run: Run, progress: Progress, turns: Callable[[], Awaitable[object]]
    ) -> None:
        record, limits = self._record(progress.command.run), run.config.limits
        assert record
        run.config.limits = replace(limits, max_duration=None)  # its clock spans executions

        def log(event: Event) -> None:
            self._note_place()
            if isinstance(event, AgentEnd):  # a client reads them from the history
                event = replace(event, messages=())
            if not (isinstance(event, AgentStart) and progress.turn):
                self._events.append(event)
                self._calls.next_event += 1

        async def steps() -> None:
            progress.restore(run)
            await turns()

        run.sink, run.between_turns = log, lambda: self._between_turns(run, progress)
        withdraw = None
        if limits.max_duration is not None:
            left = max(progress.started + limits.max_duration - workflow.time(), 0.001)
            late = limits._reached("max_duration")
            withdraw = run.runtime.call_later(left, lambda: run.fail(late))
        try:
            await drive(run, steps)
        except Exception as error:
            record.failure = Failure.of(error)
        if withdraw:
            withdraw()
        result = run.result or run.conclude()
        record.ended, record.end_message = True, len(self._history)
        record.text, record.usage, record.cost_usd = result.text, result.usage, result.cost_usd
        record.stop_reason, record.pending = result.stop_reason, list(result.pending)
        self._current = None

    def _is_long(self) -> bool:
        info = workflow.info()
        # Twice the carry, or a large one would be handed on after every turn.
        size = info.get_current_history_size()
        has_grown = size > 2 * self._carried_bytes
        if not has_grown and size > _MAX_BYTES:
            return workflow.patched("yoagent.large-carry")
        is_due = info.is_continue_as_new_suggested() and has_grown
        return is_due or info.get_current_history_length() > _MAX_EVENTS

    async def _between_turns(self, run: Run, progress: Progress) -> None:
        if not self._is_long() or run.cancel.cancelled or pending_calls(self._history):
            return
        while len(encode(still_needed(self._history))) > _MAX_CARRY and await compact_now(run):
            pass
        # Only where a run that is given the history alone would do the same next.
        called = run.reply is not None and run.reply.stop_reason is StopReason.TOOL_USE
        if (called or final_reply(self._history)) and not run.cancel.cancelled:
            progress.note(run)
            await self._move(progress)

    async def _move(self, progress: Progress | None = None) -> NoReturn:
        """Nothing here waits for the server, so no command can come in between."""
        self._is_moving = True
        await workflow.wait_condition(workflow.all_handlers_finished)
        prompts, steering, follow_ups = ([*map(dump_message, queue)] for queue in self._queues())
        self._carry = encode(
            Carry(
                length=len(self._history),
                messages=still_needed(self._history),
                queues=(prompts, steering, follow_ups),
                events=self._calls.next_event,
                runs=self._runs,
                progress=progress,
            )
        )
        workflow.continue_as_new(self._carry if len(self._carry) <= PAGE else None)

    async def _take_over(self, data: bytes | None) -> None:
        if data is None:  # too large for one payload
            previous, document, size = workflow.info().continued_run_id, b"", PAGE
            while size == PAGE:
                part = await self._calls.start(
                    _wire.FETCH_CARRY, previous, len(document), attempts=0
                )
                document, size = document + part, len(part)
            _, (data,) = parse(document)
        carry = decode(data, Carry)
        self._history, self._runs, self._carried_bytes = carry.history(), carry.runs, len(data)
        self._first_event = self._calls.next_event = carry.events
        for queue, saved in zip(self._queues(), carry.queues, strict=True):
            queue += map(load_message, saved)
        if carry.progress and (record := self._record(carry.progress.command.run)):
            self._begin(record, carry.progress, [])
        early, self._early = self._early or [], None
        for command in early:
            self.command(command)

    def _queues(self) -> tuple[list[Message], ...]:
        return self._inbox._prompts, self._inbox._steering, self._inbox._follow_ups
