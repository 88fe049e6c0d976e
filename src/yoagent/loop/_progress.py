"""Turns a tool's progress into events, from any thread, in bounded memory."""

import asyncio
import time
from collections import deque

from yoagent._support.awaitables import start_task
from yoagent.events import ToolUpdate
from yoagent.loop._events import Events
from yoagent.messages import ToolCall

_MAX_WAITING = 1_000  # updates. Past that the oldest are left out, since a tool cannot wait.
_YIELD_EVERY = 256  # updates


class Progress:
    """One call's updates. Nothing is left out unless the consumer is far behind."""

    __slots__ = ("_call", "_events", "_is_closed", "_is_scheduled", "_loop", "_task", "_waiting")

    def __init__(self, events: Events, call: ToolCall) -> None:
        self._events, self._call = events, call
        self._loop = asyncio.get_running_loop()
        self._waiting: deque[str] = deque(maxlen=_MAX_WAITING)
        self._is_closed = False
        self._is_scheduled = False
        """Whether a delivery is already on its way."""
        self._task: asyncio.Task[None] | None = None

    def report(self, text: str) -> None:
        if self._is_closed:
            return
        self._waiting.append(text)
        if asyncio._get_running_loop() is self._loop:
            self._deliver()
        elif not self._is_scheduled:
            self._is_scheduled = True
            self._loop.call_soon_threadsafe(self._deliver)
        elif len(self._waiting) % _YIELD_EVERY == 0:
            time.sleep(0.005)  # a busy thread would keep the event loop from running

    def close(self) -> None:
        """Emit what still waits. Later updates are dropped, because the call has ended."""
        self._is_closed = True
        if self._task:
            self._task.cancel()
        for _ in range(len(self._waiting)):
            self._emit_next()

    def _deliver(self) -> None:
        if self._is_closed or self._task:
            return
        self._is_scheduled = False
        while self._waiting and not self._events.is_flooded:
            self._emit_next()
        if self._waiting:
            self._is_scheduled = True
            self._task = start_task(self._deliver_when_drained)

    async def _deliver_when_drained(self) -> None:
        await self._events.drain()
        self._task = None
        self._deliver()

    def _emit_next(self) -> None:
        call, text = self._call, self._waiting.popleft()
        self._events.emit(ToolUpdate(tool_call_id=call.id, tool_name=call.name, text=text))
