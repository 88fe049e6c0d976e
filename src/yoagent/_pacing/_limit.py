"""`RateLimit`: limits that the user sets, shared by every agent that is given the object."""

import asyncio
import math
import threading
import time
from contextlib import suppress
from typing import NoReturn, Self
from weakref import WeakSet

from msgspec import Struct

from yoagent._pacing._queue import Queue
from yoagent._pacing._schedule import Schedule
from yoagent._pacing._slots import Slots
from yoagent._pacing._ticket import Ticket
from yoagent._support import platforms
from yoagent.errors import ApiError, ConfigError, FailureCause
from yoagent.messages import Usage

_HELD_TURN = 0.25  # seconds for another thread to take its turn. Its event loop may be blocked
_FIRST_OUTPUT_GUESS = 500  # tokens, until a reply has been seen
_MEMORY = 0.9  # the weight of the earlier replies, against the latest


class RateLimit:
    """Limits on the requests of all agents that are given this one object, in any thread.

    Requests are spaced evenly, and wait in the order in which they came. A limit that is None
    does not apply.

    Args:
        tokens_per_minute: Input and output tokens. An estimate is set aside for each request,
            and corrected by the usage that its reply reports.
        concurrency: How many requests may be under way at once.
    """

    def __init__(
        self,
        *,
        requests_per_minute: float | None = None,
        tokens_per_minute: float | None = None,
        concurrency: int | None = None,
    ) -> None:
        rates = {"requests": requests_per_minute, "tokens": tokens_per_minute}
        for name, rate in rates.items():
            if rate is not None and not (isinstance(rate, int | float) and 0 < rate < math.inf):
                raise ConfigError(f"{name}_per_minute is a number above 0, or None, not {rate!r}.")
        if concurrency is not None and not (isinstance(concurrency, int) and concurrency > 0):
            raise ConfigError(f"concurrency is a whole number above 0, not {concurrency!r}.")
        self._gate = LimitGate(Allowance(requests_per_minute, tokens_per_minute, concurrency))

    @property
    def requests_per_minute(self) -> float | None:
        """As it was given."""
        return self._gate.limits.requests_per_minute

    @property
    def tokens_per_minute(self) -> float | None:
        """As it was given."""
        return self._gate.limits.tokens_per_minute

    @property
    def concurrency(self) -> int | None:
        """As it was given."""
        return self._gate.limits.concurrency

    def __repr__(self) -> str:
        return repr(self._gate.limits).replace("Allowance", "RateLimit")

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        """A copy with counts of its own would let twice as much through."""
        return self

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "A RateLimit cannot be pickled, since processes cannot share its counts. Make one in "
            "each process, with its part of the limit: `spec.replace(rate_limit=RateLimit(...))`."
        )


class Allowance(Struct, frozen=True):
    """The figures that a `RateLimit` was given."""

    requests_per_minute: float | None
    tokens_per_minute: float | None
    concurrency: int | None


class LimitGate:
    """The counts behind a `RateLimit`. Each event loop that waits on them has its own queue."""

    is_limiting = True

    def __init__(self, limits: Allowance) -> None:
        self.limits = limits
        self._requests = Schedule(limits.requests_per_minute)
        self._tokens = Schedule(limits.tokens_per_minute)
        self._guess = _TokenGuess()
        self.start_empty()
        _gates.add(self)

    def start_empty(self) -> None:
        """Have no request waiting or under way."""
        self._slots = Slots(self.limits.concurrency or math.inf)
        self._queues: dict[asyncio.AbstractEventLoop, Queue] = {}
        self._lock = threading.RLock()
        """Re-entrant, as the garbage collector may end a closed loop's request at any point."""

    @property
    def spaces_requests(self) -> bool:
        return bool(self.limits.requests_per_minute or self.limits.tokens_per_minute)

    def require_fit(self, ticket: Ticket) -> None:
        """Raises if the ticket is too large ever to have its turn."""
        allowance = self.limits.tokens_per_minute
        if allowance and ticket.input_tokens > allowance:
            raise ApiError(  # with this cause, recovery tries a smaller request
                f"Not sent: the request has about {ticket.input_tokens:,} tokens, and its "
                f"RateLimit allows {allowance:,.0f} a minute. Shorten it, or raise the limit.",
                cause=FailureCause.TOKEN_RATE,
                window=int(allowance),
            )

    async def enter(self, ticket: Ticket) -> None:
        """Wait for the ticket's turn. `leave` must follow."""
        loop, ticket.queued_at = ticket.loop, time.monotonic()
        with self._lock:
            queue = self._queues.setdefault(loop, Queue(self))
        try:
            if not queue.try_pass(ticket):
                await queue.wait(ticket, lambda: ticket.announce(is_own_limit=True))
        finally:
            if not queue:
                with self._lock:
                    self._queues.pop(loop, None)
            if self._queues:  # another thread may have been waiting for this one
                self._wake_queues()

    def try_admit(self, ticket: Ticket, now: float) -> float:
        with self._lock:
            ticket.turn_ends = math.inf  # its event loop is running
            if delay := self._slots.delay(ticket.loop, now):
                return delay
            if len(self._queues) > 1 and (delay := self._delay_for_other_threads(ticket, now)):
                return delay
            tokens = self._tokens_for(ticket)
            if delay := self._delay_for_rates(tokens, now):
                return delay
            self._requests.take(1, ticket.queued_at, now)
            ticket.reservation = self._tokens.take(tokens, ticket.queued_at, now)
            self._slots.take(ticket.loop)
            return 0.0

    def _tokens_for(self, ticket: Ticket) -> float:
        allowance = self.limits.tokens_per_minute
        return min(self._guess.for_request(ticket), allowance) if allowance else 0

    def _delay_for_rates(self, tokens: float, now: float) -> float:
        return max(self._requests.delay(1, now), self._tokens.delay(tokens, now))

    def _delay_for_other_threads(self, ticket: Ticket, now: float) -> float:
        """The seconds to leave for tickets that came earlier, on other event loops."""
        for queue in self._queues.values():
            earlier = queue.front
            if not earlier or earlier.number >= ticket.number:
                continue
            if earlier.turn_ends <= now:  # it has missed its turn
                continue
            if delay := self._delay_for_rates(self._tokens_for(earlier), now):
                return delay
            earlier.turn_ends = min(earlier.turn_ends, now + _HELD_TURN)
            return earlier.turn_ends - now
        return 0.0

    def give_back(self, ticket: Ticket) -> None:
        self.leave(ticket, 0)

    def learn(self, ticket: Ticket, usage: Usage) -> None:
        if self.limits.tokens_per_minute:
            with self._lock:
                self._guess.learn(ticket, usage)

    def note_refusal(self) -> None:
        with self._lock:
            self._requests.note_refusal()
            self._tokens.note_refusal()

    def leave(self, ticket: Ticket, tokens: int | None) -> None:
        """`tokens` is what the request used. If that is unknown, the estimate stands."""
        with self._lock:
            self._slots.release(ticket.loop)
            if tokens is not None and ticket.reservation:
                self._tokens.correct(ticket.reservation, tokens)
        self._wake_queues()

    def _wake_queues(self) -> None:
        with self._lock:
            queues = list(self._queues.items())
        for loop, queue in queues:
            with suppress(RuntimeError):  # that loop has been closed
                loop.call_soon_threadsafe(queue.advance)


_gates: WeakSet[LimitGate] = WeakSet()


def _forget_parents_requests() -> None:
    """They never end in a forked child, which has none of the threads that made them."""
    for gate in list(_gates):
        gate.start_empty()


platforms.after_fork(_forget_parents_requests)


class _TokenGuess:
    """What a request will use, going by how the latest ones compared with our estimates."""

    def __init__(self) -> None:
        self._estimated_input = self._input = self._output = self._replies = 0.0

    def for_request(self, ticket: Ticket) -> float:
        if not self._replies:
            return ticket.input_tokens + min(ticket.output_limit, _FIRST_OUTPUT_GUESS)
        input_tokens = ticket.input_tokens * self._input / self._estimated_input
        return input_tokens + min(ticket.output_limit, self._output / self._replies)

    def learn(self, ticket: Ticket, usage: Usage) -> None:
        self._estimated_input = self._estimated_input * _MEMORY + ticket.input_tokens
        self._input = self._input * _MEMORY + usage.total_tokens - usage.output
        self._output = self._output * _MEMORY + usage.output
        self._replies = self._replies * _MEMORY + 1
