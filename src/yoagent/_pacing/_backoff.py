"""Finds the rate that a server allows from its 429s alone, much as TCP finds a link's.

At a run of 429s everyone pauses for as long as the server asks. Requests then go evenly spaced, at
the rate that was accepted before the pause. That rate creeps up while requests are waiting, and a
stray 429 takes a tenth off. A run of them brings another pause, and a new measurement.
"""

import math
from collections import deque

_USUAL_WAIT = 1.0  # seconds, if the server names none
_SHORTEST_WAIT = 0.05
_LONG_WAIT = 2.0  # a server that asks for more is closed to everyone, not just a little too busy
_CATCH_UP = 0.05  # seconds of lateness, as of a timer, that later requests may make up for
_CUT = 0.9
_GROWTH = 0.02  # a second, at first
_GROWTH_DOUBLES_AFTER = 5.0  # seconds with no 429
_FASTEST_GROWTH_AFTER = 30.0
_FIRST_CALM = 12.0
_MOST_GROWTH_PER_REQUEST = 0.05
_TOO_MANY_REFUSALS = 5.0
_FORGIVEN_PER_SUCCESS = 0.25
_PROBE_RATE = 10.0  # requests a second, after a pause before which none was accepted
_REMEMBERED = 2048  # requests


class Backoff:
    """The pause and the rate for one lane."""

    def __init__(self) -> None:
        self.paused_until = 0.0
        self.rate: float | None = None
        """Requests a second. None is no limit."""
        self._next_at = self._cut_at = self._paused_at = -math.inf
        self._calm_seconds = 0.0
        self._refusals = 0.0
        self._fruitless_pauses = 0
        self._must_measure = False
        self._not_refused: deque[float] = deque(maxlen=_REMEMBERED)
        """When each request since the last measurement was sent. A 429 comes quickly, and a
        success may not, so a request counts as accepted until it is refused."""

    def delay(self, now: float) -> float:
        if now < self.paused_until:
            return self.paused_until - now
        if self._must_measure:
            self._measure(now)
        return max(self._next_at - now, 0.0) if self.rate else 0.0

    def note_sent(self, now: float) -> None:
        self._not_refused.append(now)
        if not self.rate:
            return
        gap = 1 / self.rate
        if now - self._next_at < gap + _CATCH_UP:  # the rate is in full use
            self._calm_seconds = min(self._calm_seconds + gap, _FASTEST_GROWTH_AFTER)
            growth = _GROWTH * 2 ** (self._calm_seconds / _GROWTH_DOUBLES_AFTER)
            self.rate *= 1 + min(growth * gap, _MOST_GROWTH_PER_REQUEST)
        self._next_at = max(self._next_at, now - _CATCH_UP) + gap

    def note_success(self) -> None:
        self._fruitless_pauses = 0
        self._refusals = max(self._refusals - _FORGIVEN_PER_SUCCESS, 0.0)

    def note_refusal(
        self, sent_at: float, now: float, retry_after: float | None, *, is_alone: bool
    ) -> None:
        if sent_at in self._not_refused:
            self._not_refused.remove(sent_at)
        wait = max(_USUAL_WAIT if retry_after is None else retry_after, _SHORTEST_WAIT)
        if is_alone:  # one run at a time says nothing of a rate
            self.paused_until = max(self.paused_until, now + (retry_after or 0.0))
        elif sent_at <= self._paused_at:  # it was under way already, so this is not news
            if now < self.paused_until:
                self.paused_until = max(self.paused_until, sent_at + wait)
        elif wait <= _LONG_WAIT and self._refusals + 1 < _TOO_MANY_REFUSALS:
            self._refusals += 1
            if self.rate and now - self._cut_at > wait:
                self.rate, self._cut_at, self._calm_seconds = self.rate * _CUT, now, 0.0
        else:
            self._paused_at, self.paused_until = now, now + wait
            self._must_measure, self._refusals = True, 0.0

    def _measure(self, now: float) -> None:
        """The best rate over any stretch that ends now. Earlier quiet spells do not lower it."""
        self._must_measure, self._calm_seconds, self._next_at = False, 0.0, now
        if self._not_refused:
            latest_first = enumerate(reversed(self._not_refused), 1)
            best = max(count / max(now - sent, _SHORTEST_WAIT) for count, sent in latest_first)
            if self.rate is None:  # the first figure is low, by the time that refusals take to come
                self._calm_seconds = _FIRST_CALM
            self.rate = max(best, 1 / max(self.paused_until - self._paused_at, _USUAL_WAIT))
            self._not_refused.clear()
            return
        self._fruitless_pauses += 1
        if self._fruitless_pauses > 1:
            self.rate = None  # waiting does not help, so each run gets to use up its retries
        elif self.rate is None:
            self.rate, self._calm_seconds = _PROBE_RATE, _FASTEST_GROWTH_AFTER
