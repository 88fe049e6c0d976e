"""Delivers a run's events to its consumer and its listeners, and holds the run back for them."""

import asyncio
import inspect
from collections import deque
from collections.abc import Awaitable, Callable, Sequence

from yoagent._support.awaitables import start_task
from yoagent.events import AgentEnd, AgentStart, Event
from yoagent.loop._hooks import Hook
from yoagent.loop._stop import Stop

_MAX_BEHIND = 256  # events. Beyond that the run waits, and TCP passes the wait on to the server.
_FLOODED = 2_000  # events. Only progress gets this far, since a tool does not wait to report it.


class EventQueue:
    """The events that a stream's consumer has yet to read."""

    __slots__ = ("_caught_up", "_more", "events")

    def __init__(self) -> None:
        self.events: deque[Event] = deque()
        self._more: asyncio.Future[None] | None = None
        self._caught_up: asyncio.Event | None = None

    def put(self, event: Event) -> None:
        self.events.append(event)
        if self._more:
            self.wake_consumer()

    def wake_consumer(self) -> None:
        more, self._more = self._more, None
        if more and not more.done():
            more.set_result(None)

    def more(self) -> asyncio.Future[None]:
        """A future that the consumer awaits, once it has read everything, for the next event."""
        if self._caught_up:
            self._caught_up.set()
            self._caught_up = None
        self._more = asyncio.get_running_loop().create_future()
        return self._more

    async def caught_up(self) -> None:
        """Returns when the consumer has read everything."""
        self._caught_up = self._caught_up or asyncio.Event()
        await self._caught_up.wait()


class Events:
    """The outlet for one run's events. Emitting is a plain call, and never raises."""

    __slots__ = (
        "_awaited",
        "_listeners",
        "_nested",
        "_parent",
        "_queue",
        "_sink",
        "_started",
        "_stop",
        "_task",
        "emit",
    )

    def __init__(
        self,
        stop: Stop,
        consumer: EventQueue | Callable[[Event], object] | None,
        parent: "Events | None",
    ) -> None:
        self._stop, self._parent = stop, parent
        self._queue = consumer if isinstance(consumer, EventQueue) else None
        self._sink = consumer.put if isinstance(consumer, EventQueue) else consumer
        self._listeners: Sequence[Hook] = ()
        self.emit: Callable[[Event], None] = self._emit_to_all
        """Emits an event. Look it up again after a hand-off, which may bring other listeners."""
        self._started: dict[int, Hook] | None = None
        """Once the run has begun: the listeners that have had `agent_start`, by their context."""
        self._nested: list[Event] | None = None
        """While listeners are being told of an event: those that they emit themselves."""
        self._awaited: deque[Awaitable[object]] | None = None
        """What async listeners returned. `_task` awaits each in turn."""
        self._task: asyncio.Task[None] | None = None

    def listen(self, listeners: Sequence[Hook]) -> None:
        """Send later events to these. One that joins after a hand-off first gets `agent_start`."""
        self._set_listeners(listeners)
        if self._started is None:
            return
        for listener in listeners:
            if id(listener.context) not in self._started:
                self._started[id(listener.context)] = listener
                self._notify(listener, AgentStart())

    def start(self) -> None:
        """Emit `agent_start`."""
        self._started = {id(listener.context): listener for listener in self._listeners}
        self.emit(AgentStart())

    def end(self, event: AgentEnd) -> None:
        """Emit `agent_end`, also to listeners whose agent has handed off."""
        self._set_listeners(list((self._started or {}).values()))
        self.emit(event)

    def close(self) -> None:
        """Drop the consumer and the listeners. Nothing follows `agent_end`."""
        self._sink, self._listeners, self._started = None, (), None
        self.emit = _discard

    def _set_listeners(self, listeners: Sequence[Hook]) -> None:
        self._listeners = listeners
        self.emit = self._queue.put if self._queue and not listeners else self._emit_to_all

    def _emit_to_all(self, event: Event) -> None:
        if self._sink:
            try:
                self._sink(event)
            except (Exception, SystemExit) as error:
                self._stop.fail(error)
        if self._listeners:
            self._notify_listeners(event)

    @property
    def is_behind(self) -> bool:
        """Whether the run should wait for its consumer or its listeners to catch up."""
        if self._task or (self._queue and len(self._queue.events) >= _MAX_BEHIND):
            return True
        return self._parent is not None and self._parent.is_behind

    @property
    def is_flooded(self) -> bool:
        """Whether the consumer or the listeners are so far behind that progress is left out."""
        if self._queue and len(self._queue.events) >= _FLOODED:
            return True
        return self._awaited is not None and len(self._awaited) >= _FLOODED

    async def drain(self) -> None:
        """Waits while async listeners or the consumer are behind. Mostly they are not."""
        if self._task:
            await asyncio.shield(self._task)
        if self._queue and len(self._queue.events) >= _MAX_BEHIND:
            await self._queue.caught_up()
        if self._parent:
            await self._parent.drain()

    async def let_others_react(self) -> None:
        """Yield before a decision, so that the consumer and the listeners can steer or abort."""
        if self.is_behind:
            with self._stop.guard(), self._stop.token.scope():
                await self.drain()
        await self._stop.let_tasks_run()

    async def finish_listeners(self) -> None:
        if self._task:
            await self._stop.wait_with_grace(self._task, group="listeners")

    def _notify_listeners(self, event: Event) -> None:
        if self._nested is not None:  # so that every listener gets events in the same order
            self._nested.append(event)
            return
        self._nested = events = [event]
        try:
            for next_event in events:
                for listener in self._listeners:
                    self._notify(listener, next_event)
        finally:
            self._nested = None

    def _notify(self, listener: Hook, event: Event) -> None:
        try:
            outcome = listener.method(listener.context, event)
        except (Exception, SystemExit) as error:
            self._stop.fail(error)
            return
        if outcome is None or not inspect.isawaitable(outcome):
            return
        if self._awaited is None:
            self._awaited = deque()
            self._task = start_task(self._await_in_order, self._awaited)
        self._awaited.append(outcome)

    async def _await_in_order(self, awaited: deque[Awaitable[object]]) -> None:
        try:
            while awaited:
                try:
                    await awaited.popleft()
                except (Exception, SystemExit) as error:
                    self._stop.fail(error)
        finally:
            self._awaited = self._task = None
            for abandoned in awaited:
                if inspect.iscoroutine(abandoned):
                    abandoned.close()


def _discard(event: Event) -> None:
    pass
