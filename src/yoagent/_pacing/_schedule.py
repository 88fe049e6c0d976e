"""`Schedule`: spaces a `RateLimit`'s requests, or its tokens, evenly over each minute."""

import math
import time
from collections import deque

from msgspec import Struct

_SHARE = 0.99  # of a limit: the server's clock and ours do not see the same gaps
_MINUTE = 60.1  # seconds, with some to spare, since requests take uneven times to arrive
_CATCH_UP = 0.05  # seconds of lateness, as of a timer, that the next request makes up for in full
_MOST_CREDIT = 2.0  # seconds, from more lateness or from requests that used less than was set aside
_MOST_OFF_A_GAP = 0.25  # the share of a gap that credit may pay for, so that it brings no burst
# For a minute after a 429 the schedule is wary: gaps are a little wider, and credit pays for less.
_WARY_GAP = 1.025
_WARY_OFF_A_GAP = 0.02


class Reservation(Struct):
    """What a `RateLimit` has set aside for a request, and when."""

    at: float
    amount: float
    is_counted: bool = True
    """False once it is over a minute old."""


class Schedule:
    """Each request is followed by a gap in proportion to its amount, before the next may go.

    Time that went unused is credit, which shortens later gaps, but never so that a minute holds
    more than the limit.
    """

    def __init__(self, per_minute: float | None) -> None:
        self._credit = 0.0
        """Seconds that were paid for, and not used."""
        self._per_minute = per_minute or math.inf
        self._seconds_each = 60 / (self._per_minute * _SHARE)
        self._next_at = self._wary_until = -math.inf
        self._last_minute: deque[Reservation] = deque()
        self._taken = 0.0
        """The sum of the amounts in `_last_minute`."""

    def delay(self, amount: float, now: float) -> float:
        """The seconds until a request for `amount` may go."""
        while self._last_minute and self._last_minute[0].at <= now - _MINUTE:
            self._taken -= (lapsed := self._last_minute.popleft()).amount
            lapsed.is_counted = False
        if self._last_minute and self._taken + amount > self._per_minute:
            return max(self._last_minute[0].at + _MINUTE - now, _CATCH_UP)
        return max(self._next_at - now, 0.0)

    def take(self, amount: float, waiting_since: float, now: float) -> Reservation:
        """Count a request that goes now."""
        reservation = Reservation(now, amount)
        if self._seconds_each:
            self._last_minute.append(reservation)
            self._taken += amount
            seconds = amount * self._seconds_each
            if now < self._wary_until:
                seconds *= _WARY_GAP
            else:  # the event loop may have been busy when its turn came
                self._add_credit(max(now - _CATCH_UP - max(self._next_at, waiting_since), 0.0))
            self._pay(seconds, now)
        return reservation

    def correct(self, reservation: Reservation, used: float) -> None:
        """Replace an estimate with what the request really used."""
        if not self._seconds_each:
            return
        more, reservation.amount = used - reservation.amount, used
        if reservation.is_counted:
            self._taken += more
        now, seconds = time.monotonic(), more * self._seconds_each
        if seconds >= 0:
            self._pay(seconds, now)
            return
        # If no request has gone since, the gap that is running was this one's, and can shrink.
        is_latest = bool(self._last_minute) and self._last_minute[-1] is reservation
        sooner = min(-seconds, max(self._next_at - now, 0.0)) if is_latest else 0.0
        self._next_at -= sooner
        self._add_credit(-seconds - sooner)

    def note_refusal(self) -> None:
        """The server may count by the second. Then lost time cannot be made up for."""
        self._credit, self._wary_until = 0.0, time.monotonic() + _MINUTE

    def _pay(self, seconds: float, now: float) -> None:
        """Put the next request off by `seconds`, less what credit pays for."""
        most_off = _WARY_OFF_A_GAP if now < self._wary_until else _MOST_OFF_A_GAP
        paid = min(self._credit, seconds * most_off)
        self._credit -= paid
        self._next_at = max(self._next_at, now - _CATCH_UP) + seconds - paid

    def _add_credit(self, seconds: float) -> None:
        self._credit = min(self._credit + seconds, _MOST_CREDIT)
