"""Timeouts that measure the server, and so stand still while a person logs in or answers."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import anyio


class Clock:
    """The timeouts of one server's requests."""

    def __init__(self) -> None:
        self._seconds_left: dict[anyio.CancelScope, float] = {}
        self._pauses = 0

    def start(self, scope: anyio.CancelScope, seconds: float | None) -> None:
        """Cancel `scope` once the clock has run for `seconds`."""
        self._seconds_left[scope] = math.inf if seconds is None else seconds
        if not self._pauses:
            scope.deadline = anyio.current_time() + self._seconds_left[scope]

    def stop(self, scope: anyio.CancelScope) -> None:
        self._seconds_left.pop(scope, None)
        scope.deadline = math.inf

    @contextmanager
    def timeout(self, seconds: float | None) -> Iterator[None]:
        """Raises `TimeoutError`."""
        with anyio.CancelScope() as scope:
            self.start(scope, seconds)
            try:
                yield
            finally:
                self.stop(scope)
        if scope.cancelled_caught:
            raise TimeoutError

    @contextmanager
    def paused(self) -> Iterator[None]:
        if not self._pauses:
            for scope in self._seconds_left:
                self._seconds_left[scope] = scope.deadline - anyio.current_time()
                scope.deadline = math.inf
        self._pauses += 1
        try:
            yield
        finally:
            self._pauses -= 1
            if not self._pauses:
                for scope, seconds in self._seconds_left.items():
                    scope.deadline = anyio.current_time() + seconds
