"""The single way in which a run stops.

An abort, a cancelled task, a limit and an exception all do the same thing: they fire the token.
Each step then closes what it has opened, by its ordinary path, and the first failure is raised
only after `agent_end`. That is why every start has its end and the history stays valid.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from yoagent.cancel import CancellationToken
from yoagent.errors import AbortedError

GRACE = 5.0  # seconds that a tool, listener or store gets to wind up once the run has stopped


class Stop:
    """Whether a run has been stopped, and the exception that it will raise, if any."""

    __slots__ = ("_deadlines", "_now", "failure", "token")

    def __init__(self, now: Callable[[], float]) -> None:
        self.token = CancellationToken()
        self.failure: BaseException | None = None
        self._now = now
        self._deadlines: dict[object, float] = {}

    @property
    def is_stopped(self) -> bool:
        return self.token.cancelled

    def fail(self, error: BaseException) -> None:
        """Stop the run. It will raise its first error, unless its task is cancelled."""
        if isinstance(error, SystemExit):
            error = stand_in_for(error)
        is_first = self.failure is None and not isinstance(error, AbortedError)
        if is_first or isinstance(error, asyncio.CancelledError):
            self.failure = error
        self.token.cancel()

    def guard(self) -> "_Guard":
        """A block whose exception stops the run, while the code after it goes on."""
        return _Guard(self)

    async def let_tasks_run(self) -> None:
        """Lets each task that is ready take a step."""
        try:
            await asyncio.sleep(0)
        except asyncio.CancelledError as error:
            self.fail(error)

    async def wait_with_grace(self, task: asyncio.Task[None], group: object) -> bool:
        """Wait for a task that catches its own errors. False if it had to be cancelled.

        Once the run has stopped, the tasks of one `group` share `GRACE` seconds. Further
        cancellations do not shorten that, because anyio repeats them at every await.
        """
        with self.guard(), self.token.scope():
            await asyncio.shield(task)
        while not task.done():
            now = self._now()
            seconds_left = self._deadlines.setdefault(group, now + GRACE) - now
            if seconds_left <= 0:
                task.cancel()
                await self.let_tasks_run()  # so that the cancellation lands
                return False
            with self.guard(), suppress(TimeoutError):
                await asyncio.wait_for(asyncio.shield(task), seconds_left)
        return True


class _Guard:
    __slots__ = ("_stop",)

    def __init__(self, stop: Stop) -> None:
        self._stop = stop

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if error is None:
            return False
        if isinstance(error, Exception | asyncio.CancelledError):
            self._stop.fail(error)
            return True
        self._stop.token.cancel()  # the process is exiting
        return False


class exit_as_error:
    """A block in which `sys.exit` raises an ordinary error, so that a callback ends only its run.

    It does not use `@contextmanager`, which writes to each exception, and one may be frozen.
    """

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, SystemExit):
            raise stand_in_for(error)


def stand_in_for(error: BaseException) -> RuntimeError:
    """An ordinary exception with the name and words of one that would stop the event loop."""
    stand_in: RuntimeError = type(type(error).__name__, (RuntimeError,), {})(*error.args)
    stand_in.__cause__ = error
    return stand_in


def is_interruption(error: BaseException) -> bool:
    """Whether this is how an await ends when its run is stopped, and not a fault."""
    return isinstance(error, AbortedError | asyncio.CancelledError)
