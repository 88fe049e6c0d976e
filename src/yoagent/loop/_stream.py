"""A run as an async iterator of its events."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, Generic, Self

from yoagent._records import HANDOFF
from yoagent._support.awaitables import start_task
from yoagent._support.typevars import OutputT
from yoagent.errors import ConfigError
from yoagent.events import Event, MessageEnd
from yoagent.loop._entry import Steps, drive
from yoagent.loop._events import EventQueue
from yoagent.loop._output import Output
from yoagent.loop._run import Run
from yoagent.result import RunResult


class RunStream(Generic[OutputT]):
    """A run's events. Use it with `async with`, then `async for`. Leaving early aborts the run."""

    def __init__(
        self,
        begin: Callable[[EventQueue], Awaitable[tuple[Run, Steps]]],
        release: Callable[[Run], None],
    ) -> None:
        self._begin, self._release = begin, release
        self._queue = EventQueue()
        self._run: Run | None = None
        self._has_ended = False
        self._error: BaseException | None = None

    @property
    def result(self) -> RunResult[OutputT]:
        """The run's result. It is ready at `agent_end`, or after the block."""
        if self._run is None or self._run.result is None:
            raise ConfigError("The run has not ended. Read `result` after the `async with` block.")
        return self._run.result

    async def partial_output(self) -> AsyncIterator[Any]:
        """The typed answer so far, as plain data, each time that it has grown.

        It reads the run's events, so use it in place of `async for event in run`. Values are not
        validated. If a text turns out not to be the answer, an empty value takes it back.
        """
        from yoagent.loop._partial import values_in

        events = aiter(self)
        assert self._run
        run = self._run
        specs = [run.config.spec, *run.config.spec.team.values()]
        if not (run.output or any(spec.output for spec in specs)):
            raise ConfigError("This run has no typed output. Give `output=` to `agent.stream`.")

        def next_output() -> Output[Any] | None:
            # The run may be ahead of its reader. A reply that a hand-off follows is not the answer.
            unread = (it.message for it in self._queue.events if isinstance(it, MessageEnd))
            has_handed_off = any(it.role == "extension" and it.kind == HANDOFF for it in unread)
            return None if has_handed_off else run.output

        async for value in values_in(events, next_output):
            yield value

    async def __aenter__(self) -> Self:
        if self._run is not None:
            raise ConfigError("A stream runs once. Call `agent.stream()` again.")
        run, steps = await self._begin(self._queue)
        self._run = run
        self._task = start_task(self._work, run, steps)
        self._task.add_done_callback(self._finish)  # called even if it is cancelled unstarted
        if owner := asyncio.current_task():
            owner.add_done_callback(self._abort_if_cancelled)
            self._task.add_done_callback(
                lambda _: owner.remove_done_callback(self._abort_if_cancelled)
            )
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        assert self._run
        cancelled: asyncio.CancelledError | None = None
        if not self._task.done():
            self._run.stop.token.cancel()
        while not self._has_ended:  # the run's own deadlines bound this
            try:
                await self._queue.more()
            except asyncio.CancelledError as raised:
                cancelled = raised
        if cancelled:
            raise cancelled
        if error is None:
            self._raise_error_once()

    def __aiter__(self) -> Self:
        if self._run is None:
            raise ConfigError("Enter a stream first: `async with agent.stream(...) as run:`.")
        return self

    async def __anext__(self) -> Event:
        events = self._queue.events
        while not events:
            if self._has_ended:
                self._raise_error_once()
                raise StopAsyncIteration
            await self._queue.more()
        return events.popleft()

    async def _work(self, run: Run, steps: Steps) -> None:
        try:
            await drive(run, steps)
        finally:
            self._release(run)  # now, so that whoever sees `agent_end` can start the next run

    def _abort_if_cancelled(self, owner: asyncio.Future[Any]) -> None:
        """Cancelling a task does not close a generator that it was reading, nor this block in it.

        A task that returns may have passed the generator on, so that aborts nothing.
        """
        assert self._run
        if owner.cancelled():
            self._run.stop.token.cancel()

    def _finish(self, task: asyncio.Future[None]) -> None:
        assert self._run
        self._release(self._run)
        self._error = asyncio.CancelledError() if task.cancelled() else task.exception()
        self._has_ended = True
        self._queue.wake_consumer()

    def _raise_error_once(self) -> None:
        error, self._error = self._error, None
        if error:
            raise error
