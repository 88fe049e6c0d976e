"""`Slots`: the count behind a `RateLimit`'s `concurrency`.

Only a request's own event loop can end it. That loop may be closed, or blocked by a `run_sync`
that is itself waiting for a slot. So the slots of a loop that does not run are not counted.
"""

import asyncio
import math
from contextlib import suppress

_CHECK_AGAIN = 0.5  # seconds between looks at other event loops, while a request waits for them
_BLOCKED_AFTER = 5.0  # seconds without an answer to a ping


class Slots:
    """The requests that are under way, by event loop. The caller holds the `RateLimit`'s lock."""

    def __init__(self, limit: float) -> None:
        self._limit = limit
        self._holders: dict[asyncio.AbstractEventLoop, _Holder] = {}

    def delay(self, loop: asyncio.AbstractEventLoop, now: float) -> float:
        """0 if a slot is free for `loop`. Else the seconds until the next look, or infinity."""
        holders = list(self._holders.values())
        if sum(holder.count for holder in holders) < self._limit:
            return 0.0
        in_use = 0
        for holder in holders:
            if holder.loop.is_closed():
                self._holders.pop(holder.loop, None)
            elif holder.loop is loop or not holder.is_blocked(now):
                in_use += holder.count
        if in_use < self._limit:
            return 0.0
        # The end of a request wakes the queues, but nothing tells them of a loop that stops.
        return math.inf if all(holder.loop is loop for holder in holders) else _CHECK_AGAIN

    def take(self, loop: asyncio.AbstractEventLoop) -> None:
        self._holders.setdefault(loop, _Holder(loop)).count += 1

    def release(self, loop: asyncio.AbstractEventLoop) -> None:
        if holder := self._holders.get(loop):  # one that was closed has been dropped
            holder.count -= 1
            if not holder.count:
                del self._holders[loop]


class _Holder:
    """An event loop that has requests under way."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self.count = 0
        self._pinged_at: float | None = None
        """When it was given a callback that it has yet to run."""

    def is_blocked(self, now: float) -> bool:
        """Whether a ping has long gone unanswered. It sends one, if none is out."""
        pinged_at = self._pinged_at
        if pinged_at is not None:
            return now - pinged_at >= _BLOCKED_AFTER
        self._pinged_at = now
        with suppress(RuntimeError):  # it has just been closed
            self.loop.call_soon_threadsafe(self._answer)
        return False

    def _answer(self) -> None:
        self._pinged_at = None
