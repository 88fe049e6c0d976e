"""`RateLimit`: limits that the user sets, shared by every agent that is given the object."""

import asyncio
import math
import threading
import time
from contextlib import suppress

from msgspec import Struct

from yoagent._pacing._queue import Queue
from yoagent._pacing._ticket import Ticket
from yoagent.errors import ApiError, ConfigError, FailureCause
from yoagent.messages import Usage

_SHARE = 0.99  # of a limit: the server's clock and ours do not see the same gaps
_CATCH_UP = 0.05  # seconds of lateness, as of a timer, that later requests may make up for
_MOST_CREDIT = 2.0  # seconds that requests which used less than was set aside may give back
_FIRST_OUTPUT_GUESS = 500  # tokens, until a reply has been seen
_MEMORY = 0.9  # the weight of the earlier replies, against the latest


class RateLimit:
    """Limits on the requests of all agents that are given this one object, in any thread.

    Requests are spaced evenly, and wait in the order in which they came. None lifts a limit.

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


class Allowance(Struct, frozen=True):
    requests_per_minute: float | None
    tokens_per_minute: float | None
    concurrency: int | None


class LimitGate:
    """The counts behind a `RateLimit`. Each event loop that waits on them has its own queue."""

    is_limiting = True

    def __init__(self, limits: Allowance) -> None:
        self.limits = limits
        self._requests = _Schedule(limits.requests_per_minute)
        self._tokens = _Schedule(limits.tokens_per_minute)
        self._guess = _TokenGuess()
        self._under_way = 0
        self._queues: dict[asyncio.AbstractEventLoop, Queue] = {}
        self._lock = threading.Lock()

    async def enter(self, ticket: Ticket) -> None:
        """Wait for the ticket's turn. `leave` must follow."""
        allowance = self.limits.tokens_per_minute
        if allowance and ticket.input_tokens > allowance:
            raise ApiError(  # with this cause, recovery tries a smaller request
                f"Not sent: the request has about {ticket.input_tokens:,} tokens, and its "
                f"RateLimit allows {allowance:,.0f} a minute. Shorten it, or raise the limit.",
                cause=FailureCause.TOKEN_RATE,
                window=int(allowance),
            )
        loop = asyncio.get_running_loop()
        with self._lock:
            queue = self._queues.setdefault(loop, Queue(self))
        try:
            if not queue.try_pass(ticket):
                await queue.wait(ticket, lambda: ticket.announce(is_own_limit=True))
        finally:
            if not queue:
                with self._lock:
                    self._queues.pop(loop, None)

    def try_admit(self, ticket: Ticket, now: float) -> float:
        with self._lock:
            if self._under_way >= (self.limits.concurrency or math.inf):
                return math.inf
            if delay := max(self._requests.delay(now), self._tokens.delay(now)):
                return delay
            if allowance := self.limits.tokens_per_minute:
                ticket.reserved_tokens = min(self._guess.for_request(ticket), allowance)
                self._tokens.take(ticket.reserved_tokens, now)
            self._requests.take(1, now)
            self._under_way += 1
            return 0.0

    def give_back(self, ticket: Ticket) -> None:
        self.leave(ticket, 0)

    def learn(self, ticket: Ticket, usage: Usage) -> None:
        if self.limits.tokens_per_minute:
            with self._lock:
                self._guess.learn(ticket, usage)

    def leave(self, ticket: Ticket, tokens: int | None) -> None:
        """`tokens` is what the request used. If that is unknown, the estimate stands."""
        with self._lock:
            self._under_way -= 1
            if tokens is not None:
                self._tokens.correct(tokens - ticket.reserved_tokens)
            queues = list(self._queues.items())
        for loop, queue in queues:
            with suppress(RuntimeError):  # that loop has been closed
                loop.call_soon_threadsafe(queue.advance)


class _Schedule:
    """Even spacing: what a request takes is paid for in time, before the next may go."""

    def __init__(self, per_minute: float | None) -> None:
        self._seconds_each = 60 / (per_minute * _SHARE) if per_minute else 0.0
        self._next_at = -math.inf
        self._credit = 0.0

    def delay(self, now: float) -> float:
        return max(self._next_at - now, 0.0)

    def take(self, amount: float, now: float) -> None:
        seconds = amount * self._seconds_each
        paid = min(self._credit, seconds)
        self._credit -= paid
        self._next_at = max(self._next_at, now - _CATCH_UP) + seconds - paid

    def correct(self, amount: float) -> None:
        """Take more, or with a negative amount give some back."""
        now, seconds = time.monotonic(), amount * self._seconds_each
        if seconds >= 0:
            self.take(amount, now)
            return
        sooner = min(-seconds, self.delay(now))
        self._next_at -= sooner
        self._credit = min(self._credit - seconds - sooner, _MOST_CREDIT)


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
