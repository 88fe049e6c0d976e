"""A signal to stop, which any thread can give."""

import asyncio
from collections.abc import Callable
from types import TracebackType

from yoagent.errors import AbortedError


class CancellationToken:
    """Fires once. Poll `cancelled`, await `wait()`, or run awaits inside `scope()`."""

    __slots__ = ("_callbacks", "_innermost", "cancelled")

    def __init__(self) -> None:
        self.cancelled = False
        """Whether the token has fired. Only `cancel()` sets it."""
        self._callbacks: dict[object, Callable[[], object]] = {}
        self._innermost: dict[asyncio.Task[object], _Scope] = {}

    def cancel(self) -> None:
        """Fire the token. Safe from any thread, and more than once."""
        self.cancelled = True
        for scope in list(self._innermost.values()):
            scope._schedule()
        for key in list(self._callbacks):
            self._fire(key)

    def on_cancel(self, callback: Callable[[], object]) -> Callable[[], object]:
        """Call `callback` once, in the cancelling thread. Returns a function that withdraws it."""
        key = object()
        self._callbacks[key] = callback
        if self.cancelled:
            self._fire(key)
        return lambda: self._callbacks.pop(key, None)

    def raise_if_cancelled(self) -> None:
        """Raise `AbortedError` if the token has fired."""
        if self.cancelled:
            raise AbortedError("Aborted.")

    def scope(self) -> "_Scope":
        """A `with` block whose awaits are interrupted by `AbortedError` when the token fires."""
        return _Scope(self)

    async def wait(self) -> None:
        """Return when the token has fired."""
        try:
            with self.scope():
                await asyncio.get_running_loop().create_future()
        except AbortedError:
            pass

    def _fire(self, key: object) -> None:
        if callback := self._callbacks.pop(key, None):  # atomic, so racing threads call it once
            callback()


class _Scope:
    """Like `asyncio.timeout`: cancel the task, then turn that one cancellation into an error.

    Only a task's innermost scope acts, so the code closest to the await sees the error first.
    """

    __slots__ = ("_cancelling", "_fired", "_outer", "_task", "_token")

    def __init__(self, token: CancellationToken) -> None:
        self._token = token
        self._fired = False

    def __enter__(self) -> None:
        token, task = self._token, asyncio.current_task()
        if task is None:
            raise RuntimeError("A cancellation scope needs a running task.")
        self._task, self._cancelling = task, task.cancelling()
        self._outer = token._innermost.get(task)
        token._innermost[task] = self
        if token.cancelled:  # checked last, so that another thread's cancel cannot slip between
            self.__exit__(None, None, None)
            raise AbortedError("Aborted.")

    def _schedule(self) -> None:
        # Deferred even on the loop's own thread: a task that cancels itself cannot take it back.
        loop = self._task.get_loop()
        if asyncio._get_running_loop() is loop:
            loop.call_soon(self._interrupt)
        elif not loop.is_closed():
            loop.call_soon_threadsafe(self._interrupt)

    def _interrupt(self) -> None:
        if not self._fired and self._token._innermost.get(self._task) is self:
            self._fired = True
            self._task.cancel()

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if self._outer is None:
            del self._token._innermost[self._task]
        else:
            self._token._innermost[self._task] = self._outer
            if self._token.cancelled:
                self._outer._schedule()
        only_ours = self._fired and self._task.uncancel() <= self._cancelling
        if only_ours and isinstance(error, asyncio.CancelledError):
            raise AbortedError("Aborted.") from None
