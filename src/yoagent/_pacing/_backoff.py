"""Finds the rate that a server allows from its 429s alone, much as TCP finds a link's.

At the first run of 429s everyone pauses for as long as the server asks. Requests then go evenly
spaced, at the rate that was accepted before the pause, and `_Rate` tunes it from there. Only a long
wait, or a spell in which nothing is accepted, brings another pause.
"""

import math
from bisect import bisect
from collections import deque

_USUAL_WAIT = 1.0  # seconds, if the server names none
_SHORTEST_WAIT = 0.05
_LONG_WAIT = 2.0  # a server that asks for more is closed to everyone, not just a little too busy
# Time that a busy event loop loses is made up in a burst, so only as far as the server takes one.
_CATCH_UP_SHARE = 0.15  # of the first burst that it accepted
_LEAST_CATCH_UP, _MOST_CATCH_UP = 0.016, 0.5  # seconds. The least is one tick of a coarse timer
_USUAL_LATENESS = 0.05  # seconds
# Each 429 adds one to a count, and each success takes a little off. At the top, everyone may pause.
_TOO_MANY_REFUSALS = 5.0
_FORGIVEN_PER_SUCCESS = 0.25
_PROBE_RATE = 10.0  # requests a second, after a pause before which none was accepted
_SLOWEST_RATE = 1 / 60
_REMEMBERED = 2048  # requests

# A round is the time that it takes to judge a rate, and growth is the share by which the rate rises
# in one. tests/bulk/test_pacing.py holds these figures to buckets and windows of several sizes.
_FEWEST_IN_A_ROUND = 10  # requests
_USUAL_GROWTH = 0.04
_WARY_GROWTH = 0.005  # where one 429 stops everyone for long
_REGROWTH = 1.0  # after a cut, up to the safe rate
_FASTEST_GROWTH = 2.0
_GROWTH_DOUBLES_AFTER = 2.0  # rounds with no 429
_FIRST_GROWTH = 8.0  # requests a round
_MOST_GROWTH_PER_REQUEST = 0.5
_CUT = 0.9  # of the rate is left after a 429
_KEPT = 0.95  # of the rate that was accepted in the last round is surely not too fast
_KEPT_OVER_A_PAUSE = 0.5  # of the rate is left after a pause, at the least
_SAFE = 0.9  # of the rate that was accepted when the 429s began is the safe rate
_SAFE_CUT = 0.99  # of the safe rate is left after each 429
_CALM = 0.2  # rounds with no 429, after which regrowth starts


class Backoff:
    """The pause and the rate for one lane."""

    def __init__(self) -> None:
        self.paused_until = 0.0
        self.rate: _Rate | None = None
        """None is no limit."""
        self._paused_at = -math.inf
        self._wait = _USUAL_WAIT
        """What the server last asked for."""
        self._refusals = 0.0
        self._fruitless_pauses = 0
        """Those in a row before which no request was accepted."""
        self._must_measure = False
        """Whether the rate is to be set afresh when the pause ends."""
        self._first_burst = 0.0
        """How many requests the server took before the first pause."""
        self._accepted: deque[float] = deque(maxlen=_REMEMBERED)
        """When each request since the last pause was sent. A 429 comes quickly, and a success
        may not, so a request counts as accepted until it is refused."""

    @property
    def is_hopeless(self) -> bool:
        """Whether pauses have not helped. Spacing then stops, so that each run fails soon."""
        return self._fruitless_pauses > 1

    def delay(self, now: float) -> float:
        """The seconds until the next request may go."""
        if now < self.paused_until:
            return self.paused_until - now
        if self._must_measure:
            self._measure(now)
        return max(self.rate.next_at - now, 0.0) if self.rate else 0.0

    def note_sent(self, now: float) -> None:
        self._accepted.append(now)
        if self.rate:
            self.rate.note_sent(now, self._wait, self._first_burst * _CATCH_UP_SHARE)

    def pause_until(self, moment: float) -> None:
        self.paused_until = max(self.paused_until, moment)

    def note_success(self) -> None:
        self._fruitless_pauses = 0
        if self._refusals:
            self._refusals = max(self._refusals - _FORGIVEN_PER_SUCCESS, 0.0)

    def note_refusal(
        self, sent_at: float, now: float, retry_after: float | None, *, is_alone: bool
    ) -> None:
        if sent_at in self._accepted:
            self._accepted.remove(sent_at)
        wait = max(_USUAL_WAIT if retry_after is None else retry_after, _SHORTEST_WAIT)
        if is_alone:  # one run at a time says nothing of a rate
            self.pause_until(now + (retry_after or 0.0))
            return
        if sent_at <= self._paused_at:  # it was under way already, so this is not news
            if now < self.paused_until:
                self.pause_until(sent_at + wait)
            return
        self._wait = max(wait, _USUAL_WAIT)
        self._refusals = min(self._refusals + 1, _TOO_MANY_REFUSALS)
        accepts_nothing = True
        if self.rate:
            round_seconds = self.rate.round(self._wait)
            accepts_nothing = not self._accepted_rate(sent_at, max(self._wait, round_seconds / 2))
            recent_rate = self._accepted_rate(sent_at, round_seconds)
            self.rate.cut(now, round_seconds, recent_rate, self._sustained_rate(now))
        if wait > _LONG_WAIT or (accepts_nothing and self._refusals == _TOO_MANY_REFUSALS):
            self._paused_at, self.paused_until = now, now + wait
            self._must_measure, self._refusals = True, 0.0

    def _accepted_rate(self, until: float, seconds: float) -> float:
        """Requests a second, over the `seconds` before `until`."""
        return (bisect(self._accepted, until) - bisect(self._accepted, until - seconds)) / seconds

    def _sustained_rate(self, now: float) -> float:
        """The rate accepted since the last pause began, which evens out the burst after it."""
        if not self._accepted:
            return 0.0
        return len(self._accepted) / (now - max(self._paused_at, self._accepted[0] - self._wait))

    def _measure(self, now: float) -> None:
        """Set the rate at the end of a pause, from the requests that were accepted before it."""
        self._must_measure = False
        if not self._accepted:
            self._fruitless_pauses += 1
            self.rate = None if self.is_hopeless else _Rate(_PROBE_RATE, _FASTEST_GROWTH)
            return
        # The best over any stretch that ends now, so that earlier quiet spells do not lower it.
        latest_first = enumerate(reversed(self._accepted), 1)
        best = max(count / max(now - sent, _SHORTEST_WAIT) for count, sent in latest_first)
        recent_rate = self._accepted_rate(self._paused_at, self._wait)
        per_second = max(best, recent_rate * _KEPT, 1 / self._wait)
        if self.rate:
            # One large request can bring a pause after only a few others, which then say little.
            per_second = max(per_second, self.rate.per_second * _KEPT_OVER_A_PAUSE)
            is_well_measured = len(self._accepted) >= _FEWEST_IN_A_ROUND
            growth = _WARY_GROWTH if is_well_measured and self._wait > _LONG_WAIT else _USUAL_GROWTH
        else:
            # A first burst shows the size of a bucket. The smaller, the less it says of a rate.
            growth = _FIRST_GROWTH / len(self._accepted)
            self._first_burst = recent_rate * self._wait
        self.rate = _Rate(per_second, growth)
        self._accepted.clear()


class _Rate:
    """A rate of requests, which each 429 cuts. It regrows fast to a safe rate, then slowly."""

    def __init__(self, per_second: float, growth: float) -> None:
        self.next_at = self._cut_at = -math.inf
        self.per_second = per_second
        self._growth = min(growth, _FASTEST_GROWTH)
        self._safe = 0.0

    def round(self, wait: float) -> float:
        """The seconds that it takes to judge a rate: the server's wait, or a few requests."""
        return max(wait, _FEWEST_IN_A_ROUND / self.per_second)

    def note_sent(self, now: float, wait: float, burst: float) -> None:
        """If this request is late, `burst` more may follow it at once."""
        catch_up = min(max(burst / self.per_second, _LEAST_CATCH_UP), _MOST_CATCH_UP)
        is_in_full_use = now - self.next_at < 1 / self.per_second + max(catch_up, _USUAL_LATENESS)
        if is_in_full_use or self.next_at == -math.inf:
            self._grow(now, wait)
        self.next_at = max(self.next_at, now - catch_up) + 1 / self.per_second

    def _grow(self, now: float, wait: float) -> None:
        is_searching = self._growth == _FASTEST_GROWTH
        round_seconds = wait if is_searching else self.round(wait)
        rounds = 1 / (self.per_second * round_seconds)
        is_recovering = self.per_second < self._safe and now - self._cut_at > _CALM * round_seconds
        growth = _REGROWTH if is_recovering else self._growth
        self.per_second *= 1 + min(growth * rounds, _MOST_GROWTH_PER_REQUEST)
        faster = self._growth * 2 ** (rounds / _GROWTH_DOUBLES_AFTER)
        self._growth = min(faster, _FASTEST_GROWTH)

    def cut(
        self, now: float, round_seconds: float, recent_rate: float, sustained_rate: float
    ) -> None:
        """Slow down after a 429. The rates are those accepted in the last round, and for longer."""
        if now - self._cut_at > round_seconds:
            self._safe = recent_rate * _SAFE
        self._safe = max(self._safe * _SAFE_CUT, sustained_rate)
        # A full window refuses a run of requests, though the rate is only a little too high.
        floor = min(recent_rate * _KEPT, sustained_rate, self.per_second)
        self.per_second = max(self.per_second * _CUT, floor, _SLOWEST_RATE)
        self._growth, self._cut_at = _USUAL_GROWTH, now
