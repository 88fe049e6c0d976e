"""A first-come, first-served queue in front of a gate, on one event loop."""

import asyncio
import heapq
import math
import time
from collections.abc import Callable
from typing import Protocol

from yoagent._pacing._ticket import Ticket

# Thousands of requests that start in one round of the event loop also connect, write and read
# together, and hold their largest buffers at once. This is no cap: the next round takes as many.
_PER_ROUND = 100
_LOOK_AGAIN = 0.25  # seconds between checks of whether a wait is now due to a limit


class Gate(Protocol):
    """What decides when the ticket at the front of a queue may go."""

    @property
    def is_limiting(self) -> bool:
        """Whether a wait is due to a limit, and so worth an event."""

    def try_admit(self, ticket: Ticket, now: float) -> float:
        """0 if the ticket is let through. Else the seconds until it may be, or infinity."""

    def give_back(self, ticket: Ticket) -> None:
        """Undo an admission that was not used."""


class Queue:
    """Only the ticket at the front is tried, so small requests cannot starve a large one."""

    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._waiting: list[tuple[int, Ticket, asyncio.Future[None]]] = []
        """A heap, by the tickets' numbers."""
        self._timer: asyncio.Handle | None = None
        self._left_in_round = _PER_ROUND
        self._waiters = 0

    def __len__(self) -> int:
        return self._waiters

    @property
    def front(self) -> Ticket | None:
        """The ticket whose turn is next. Another thread may ask."""
        return next((ticket for _, ticket, _ in self._waiting), None)

    def try_pass(self, ticket: Ticket) -> bool:
        """True if nobody is waiting and the gate lets the ticket through."""
        return not self._waiting and not self._admit(ticket)

    async def wait(self, ticket: Ticket, announce: Callable[[], object]) -> None:
        """Returns once the gate has let the ticket through."""
        loop = asyncio.get_running_loop()
        turn: asyncio.Future[None] = loop.create_future()
        reminder: asyncio.Handle | None = None

        def announce_if_limited() -> None:
            nonlocal reminder
            if self._gate.is_limiting:
                announce()
            else:
                reminder = loop.call_later(_LOOK_AGAIN, announce_if_limited)

        heapq.heappush(self._waiting, (ticket.number, ticket, turn))
        self._waiters += 1
        try:
            if self.front is ticket:
                self.advance()
            if not turn.done():
                announce_if_limited()
            await turn
        except BaseException:
            turn.cancel()
            was_admitted = not turn.cancelled() and turn.exception() is None
            if was_admitted:
                self._gate.give_back(ticket)
            self.advance()
            raise
        finally:
            self._waiters -= 1
            if reminder:
                reminder.cancel()

    def advance(self) -> None:
        """Let through all that may go now. Call it when the gate may have opened."""
        if self._timer:
            self._timer.cancel()
            self._timer = None
        while self._waiting:
            _, ticket, turn = self._waiting[0]
            if not turn.done():
                if delay := self._admit(ticket):
                    if delay < math.inf:
                        self._timer = turn.get_loop().call_later(delay, self.advance)
                    return
                turn.set_result(None)
            heapq.heappop(self._waiting)

    def turn_away(self, error_for: Callable[[Ticket], Exception | None]) -> None:
        """End the wait of each ticket for which there is an error."""
        for _, ticket, turn in self._waiting:
            if not turn.done() and (error := error_for(ticket)):
                turn.set_exception(error)

    def _admit(self, ticket: Ticket) -> float:
        if not self._left_in_round:
            return math.inf
        if delay := self._gate.try_admit(ticket, time.monotonic()):
            return delay
        self._left_in_round -= 1
        if not self._left_in_round:  # only now, so that a lone request schedules nothing
            asyncio.get_running_loop().call_soon(self._next_round)
        return 0.0

    def _next_round(self) -> None:
        self._left_in_round = _PER_ROUND
        self.advance()
