"""`Lane`: what the runs that share a host, key and model have learnt of its limits."""

import asyncio
import math
import time
from collections.abc import Mapping
from weakref import WeakKeyDictionary

from yoagent._pacing._backoff import Backoff
from yoagent._pacing._queue import Queue
from yoagent._pacing._quotas import Quotas
from yoagent._pacing._ticket import Ticket
from yoagent.errors import RateLimitedError
from yoagent.providers import StreamConfig

_QUIET = 60.0  # seconds with no request or response, after which all is forgotten
# A burst that left before the first headers came back could be refused whole. So a few requests,
# the scouts, go first. For each second without an answer, their number is multiplied.
_SCOUTS, _SCOUTS_FACTOR = 8, 4
# The second passes in steps, so that time in which the event loop was busy counts for little.
_SCOUT_STEPS, _SCOUT_STEP_SECONDS = 10, 0.1
_SHORT_PAUSE = 1.0  # seconds that every request sits out, however low its `max_delay`
_FEW_LANES = 64  # so few are not worth a sweep for lapsed ones


class Lane:
    """The gate and the queue for one host, key and model, on one event loop."""

    def __init__(self) -> None:
        self.queue = Queue(self)
        self.requests = 0
        """How many are waiting or under way."""
        self.successes = 0
        self._forget(time.monotonic())

    def _forget(self, now: float) -> None:
        self._backoff = Backoff()
        self._quotas = Quotas()
        self._used_at = now
        self._scouts = _Scouts()

    @property
    def is_limiting(self) -> bool:
        is_paused = time.monotonic() < self._backoff.paused_until
        return is_paused or bool(self._backoff.rate or self._quotas)

    def is_forgotten(self, now: float) -> bool:
        return not self.requests and now - self._used_at >= _QUIET

    async def wait(self, ticket: Ticket) -> None:
        """Wait for the ticket's turn. Raises if the server has asked for too long a pause."""
        if error := self._too_long_a_pause(ticket):
            raise error
        await self.queue.wait(ticket, lambda: ticket.announce(is_own_limit=False))

    def try_admit(self, ticket: Ticket, now: float) -> float:
        if now - self._used_at >= _QUIET:
            self._forget(now)
        if delay := self._scouts.delay(now):
            return delay
        delay = self._backoff.delay(now)
        if self._quotas and not self._backoff.is_hopeless:
            delay = max(delay, self._quotas.delay(ticket, now))
        if delay:
            return min(delay, self._used_at + _QUIET - now)
        self._backoff.note_sent(now)
        self._used_at = ticket.sent_at = now
        self._quotas.note_sent(ticket)
        if ticket.expects_headers:
            self._scouts.sent += 1
        return 0.0

    def give_back(self, ticket: Ticket) -> None:
        self._quotas.forget(ticket)

    def note_response(self, ticket: Ticket, status: int, headers: Mapping[str, str]) -> None:
        self._used_at = now = time.monotonic()
        is_ok = status // 100 == 2
        self._quotas.read(headers, ticket, now, is_ok=is_ok)
        if is_ok:
            self.successes += 1
            self._backoff.note_success()
            self.note_end(ticket)

    def note_end(self, ticket: Ticket) -> None:
        """A request has had a response or has failed, so none need wait for the scouts any more."""
        self._quotas.forget(ticket)
        self._scouts.allowed = math.inf
        if self.queue:
            self.queue.advance()

    def note_refusal(self, ticket: Ticket, retry_after: float | None) -> None:
        self._used_at = now = time.monotonic()
        before = self._backoff.paused_until
        self._backoff.note_refusal(ticket.sent_at, now, retry_after, is_alone=self.requests == 1)
        if self._backoff.paused_until > max(before, now) + _SHORT_PAUSE:
            self.queue.turn_away(self._too_long_a_pause)

    def pause(self, seconds: float) -> None:
        self._backoff.pause_until(time.monotonic() + seconds)

    def _too_long_a_pause(self, ticket: Ticket) -> RateLimitedError | None:
        seconds = self._backoff.paused_until - time.monotonic()
        if seconds <= max(ticket.patience, _SHORT_PAUSE):
            return None
        return RateLimitedError(
            f"Not sent: the server has asked this key to wait another {seconds:.0f} s for "
            f"{ticket.request.model.id}. Raise `RetryConfig.max_delay` to wait that long.",
            status=429,
            retry_after=seconds,
        )


class _Scouts:
    """The requests that go before anything is known of a lane."""

    def __init__(self) -> None:
        self.sent = 0
        self.allowed: float = _SCOUTS
        self._steps, self._step_ends = 0, 0.0

    def delay(self, now: float) -> float:
        if self.sent < self.allowed:
            return 0.0
        if now < self._step_ends:
            return self._step_ends - now
        if self._steps == _SCOUT_STEPS:
            self._steps, self.allowed = 0, self.allowed * _SCOUTS_FACTOR
            return 0.0
        self._steps, self._step_ends = self._steps + 1, now + _SCOUT_STEP_SECONDS
        return _SCOUT_STEP_SECONDS


class _Lanes:
    """One event loop's lanes. Those that have lapsed are dropped as the number grows."""

    def __init__(self) -> None:
        self._lanes: dict[object, Lane] = {}
        self._sweep_at = _FEW_LANES

    def get(self, key: object) -> Lane:
        if lane := self._lanes.get(key):
            return lane
        if len(self._lanes) >= self._sweep_at:
            now = time.monotonic()
            self._lanes = {k: it for k, it in self._lanes.items() if not it.is_forgotten(now)}
            self._sweep_at = max(2 * len(self._lanes), _FEW_LANES)
        return self._lanes.setdefault(key, Lane())


_by_loop: WeakKeyDictionary[asyncio.AbstractEventLoop, _Lanes] = WeakKeyDictionary()


def lane_for(request: StreamConfig) -> Lane:
    loop, model = asyncio.get_running_loop(), request.model
    lanes = _by_loop.get(loop) or _by_loop.setdefault(loop, _Lanes())
    # A key may be in the headers too. Only a hash is kept, so that no key outlives its agent.
    credentials = hash((request.api_key, model.base_url, *model.headers.values()))
    return lanes.get((model.id, credentials))
