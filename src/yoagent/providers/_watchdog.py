"""The idle timeout."""

import asyncio

_LONGEST_TIMER = 1.0  # seconds


class Watchdog:
    """Like `asyncio.timeout`, with a `deadline` that is moved by plain assignment.

    A timer checks it each second, so a deadline that was brought forward may fire a second late.
    """

    __slots__ = ("_cancelling", "_due", "_fired", "_loop", "_task", "_timer", "deadline")

    def __init__(self, seconds: float, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self.deadline = loop.time() + seconds
        self._fired = False

    def __enter__(self) -> "Watchdog":
        task = asyncio.current_task(self._loop)
        assert task
        self._task, self._cancelling = task, task.cancelling()
        self._set_timer()
        return self

    def _set_timer(self) -> None:
        self._due = min(self.deadline, self._loop.time() + _LONGEST_TIMER)
        self._timer = self._loop.call_at(self._due, self._check)

    def _check(self) -> None:
        if self.deadline > self._due:
            self._set_timer()
        else:
            self._fired = True
            self._task.cancel()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._timer.cancel()
        only_ours = self._fired and self._task.uncancel() <= self._cancelling
        if only_ours and isinstance(error, asyncio.CancelledError):
            raise TimeoutError from None
