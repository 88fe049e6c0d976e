"""A run as an async iterator of its events."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Generic, Self

from yoagent._support.typevars import OutputT
from yoagent.errors import ConfigError
from yoagent.events import Event
from yoagent.loop._run import Run
from yoagent.result import RunResult

_MAX_BEHIND = 256  # events. Beyond that the run waits, and TCP passes the wait on to the server.

Begin = Callable[[], Awaitable[tuple[Run, Callable[[], Awaitable[object]]]]]


class RunStream(Generic[OutputT]):
    """Use it with `async with`, then `async for`. Leaving the block early aborts the run."""

    def __init__(self, begin: Begin, release: Callable[[Run], None]) -> None:
        self._begin, self._release = begin, release
        self._run: Run | None = None
        self._events: list[Event] = []
        self._taken: list[Event] = []  # earlier ones, last first. A deque would take 1 kB more.
        self._more: asyncio.Future[None] | None = None
        self._ended = False
        self._error: BaseException | None = None

    @property
    def result(self) -> RunResult[OutputT]:
        """Ready at `agent_end`, or after the block."""
        if self._run is None or self._run.result is None:
            raise ConfigError("The run has not ended. Read `result` after the `async with` block.")
        return self._run.result

    async def __aenter__(self) -> Self:
        if self._run is not None:
            raise ConfigError("A stream runs once. Call `agent.stream()` again.")
        self._run, work = await self._begin()
        self._run.sink = self._put
        self._loop = asyncio.get_running_loop()
        self._task = asyncio.ensure_future(work())
        self._task.add_done_callback(self._finish)  # called even if it is cancelled unstarted
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        assert self._run
        cancelled: asyncio.CancelledError | None = None
        if not self._task.done():
            self._run.cancel.cancel()
        while not self._ended:  # the run's own deadlines bound this
            self._more = asyncio.Future(loop=self._loop)
            try:
                await self._more
            except asyncio.CancelledError as raised:
                cancelled = raised
        self._run.sink = None
        if cancelled:
            raise cancelled
        if error is None:
            self._raise_once()

    def __aiter__(self) -> Self:
        if self._run is None:
            raise ConfigError("Enter a stream first: `async with agent.stream(...) as run:`.")
        return self

    async def __anext__(self) -> Event:
        if self._taken:
            return self._taken.pop()
        while not self._events:
            if self._ended:
                self._raise_once()
                raise StopAsyncIteration
            if self._run and (behind := self._run.consumer_behind):
                self._run.consumer_behind = None
                behind.set()
            self._more = asyncio.Future(loop=self._loop)
            await self._more
        self._taken, self._events = self._events, self._taken
        self._taken.reverse()
        return self._taken.pop()

    def _finish(self, task: asyncio.Future[object]) -> None:
        assert self._run
        self._release(self._run)
        self._error = asyncio.CancelledError() if task.cancelled() else task.exception()
        self._ended = True
        if self._more and not self._more.done():
            self._more.set_result(None)

    def _put(self, event: Event) -> None:
        self._events.append(event)
        if more := self._more:
            self._more = None
            if not more.done():
                more.set_result(None)
        elif len(self._events) + len(self._taken) == _MAX_BEHIND and self._run:
            self._run.consumer_behind = self._run.consumer_behind or asyncio.Event()

    def _raise_once(self) -> None:
        error, self._error = self._error, None
        if error:
            raise error
