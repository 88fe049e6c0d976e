"""What is left of the limits that a server's headers name, kept up to date between responses.

What is left is the latest reading, plus what has come free since, less the requests that have had
no response yet. Our estimate of their tokens is multiplied by the ratio that the server's counts
have shown to our earlier estimates.
"""

import math
from collections import OrderedDict
from collections.abc import Mapping

from yoagent._pacing._headers import KNOWN, LimitHeaders, Reading, read
from yoagent._pacing._ticket import Ticket
from yoagent._pacing._window import Window

_MARGIN = 0.01  # of the limit is left unused
_JITTER = 0.05  # seconds of a bucket's refill too, since requests take uneven times to arrive
_MOST_MARGIN = 0.15
_PLENTY = 0.5  # of the limit is left, so there is no need to look closer
_NEARLY_EMPTY = 0.9  # of the limit is in use
# A limit is a bucket if, with clearly more of it in use, its reset is clearly further off.
_CLEARLY_MORE, _CLEARLY_LATER = 1.5, 1.2
_REMEMBERED_LIMITS = 4  # the ratio goes by about this many times the limit's tokens
_LEAST_DOUBT = 0.1
_LOWEST_RATIO = 0.01
_FIRST_DOUBT = 12.0  # the ratio may be this many times too low at first. Each response lessens that


class Quotas:
    """The limits that one lane's responses have named."""

    def __init__(self) -> None:
        self._quotas: dict[LimitHeaders, _Quota] = {}
        self._unanswered: OrderedDict[Ticket, None] = OrderedDict()
        self._unanswered_tokens: int | None = None
        """Estimating takes time, so it starts when a limit on tokens is seen."""
        self._has_seen_success = False

    def __bool__(self) -> bool:
        return bool(self._quotas)

    def delay(self, ticket: Ticket, now: float) -> float:
        """The seconds until every limit covers the ticket."""
        since = next(iter(self._unanswered)).sent_at if self._unanswered else now
        delay = 0.0
        for names, quota in self._quotas.items():
            own, unanswered = self._amounts(names, ticket)
            delay = max(delay, quota.delay(own, unanswered, since, now))
        return delay

    def note_sent(self, ticket: Ticket) -> None:
        self._unanswered[ticket] = None
        if self._unanswered_tokens is not None:
            self._unanswered_tokens += ticket.input_tokens

    def forget(self, ticket: Ticket) -> None:
        """The ticket has had its response, or never will."""
        if ticket in self._unanswered:
            del self._unanswered[ticket]
            if self._unanswered_tokens is not None:
                self._unanswered_tokens -= ticket.input_tokens

    def read(self, headers: Mapping[str, str], ticket: Ticket, now: float, *, is_ok: bool) -> None:
        """Take in the limits that a response's headers name."""
        # A server names the same limits with each success, so only the first is searched for all.
        expected = self._quotas if self._has_seen_success and is_ok else KNOWN
        for names in expected:
            if not (reading := read(headers, names, now - ticket.sent_at)):
                continue
            if names.counts_tokens and self._unanswered_tokens is None:
                self._unanswered_tokens = sum(it.input_tokens for it in self._unanswered)
            own, unanswered = self._amounts(names, ticket)
            if names in self._quotas:
                self._quotas[names].update(reading, ticket, own if is_ok else 0, now)
            else:
                self._quotas[names] = _Quota(names, reading, ticket, max(unanswered, own), now)
        self._has_seen_success |= is_ok

    def _amounts(self, names: LimitHeaders, ticket: Ticket) -> tuple[int, int]:
        """The ticket's own, and that of all unanswered requests, in the limit's unit."""
        if names.counts_tokens:
            return ticket.input_tokens, self._unanswered_tokens or 0
        return 1, len(self._unanswered)


class _Quota:
    """One limit. It is taken for a bucket that refills evenly, until its resets show a window."""

    def __init__(
        self, names: LimitHeaders, reading: Reading, ticket: Ticket, sent: int, now: float
    ) -> None:
        self._names = names
        self._reading, self._as_of, self._read_at = reading, ticket.sent_at, now
        """The reading that counts, when its request was sent, and when its response came."""
        self._quickest = now - ticket.sent_at
        """The fewest seconds that a response has taken."""
        self._period = names.period
        """The seconds that the bucket takes to fill."""
        self._ratio = _TokenRatio(reading, ticket, sent, now) if names.counts_tokens else None
        self._window: Window | None = None
        self._earlier: Reading | None = None
        """A reading to compare later ones with."""
        self._earlier_resets_at = 0.0
        self._learn_kind(reading, ticket.sent_at)

    def delay(self, own: int, unanswered: int, since: float, now: float) -> float:
        """The seconds until the limit covers a request of size `own`, and the unanswered ones.

        `since` is when the first of those was sent.
        """
        limit = self._reading.limit
        ratio, doubt = (self._ratio.value, self._ratio.doubt) if self._ratio else (1.0, 0.0)
        in_flight = unanswered * ratio * (1 + doubt)
        if own * ratio + in_flight < self._reading.remaining - limit * _PLENTY:
            return 0.0
        margin = _MARGIN if self._window else _MARGIN + min(_JITTER / self._period, _MOST_MARGIN)
        # A request that is larger than the whole limit goes when that is free. The server decides.
        needed = min(own * ratio + margin * limit, limit) + in_flight
        if self._window:
            is_covered = needed <= self._left_at(self._reading, self._as_of, now)
            return 0.0 if is_covered else self._window.seconds_to_release(now)
        # If the response was slow to come, its request may have been slow to arrive.
        as_of = min(self._read_at - self._quickest, self._as_of + self._period / 2)
        # It may have stood full before those were sent, but has been refilling ever since.
        since, rate = max(since, as_of), limit / self._period
        left = self._left_at(self._reading, as_of, since) + (now - since) * rate
        return max(needed - left, 0.0) / rate

    def update(self, reading: Reading, ticket: Ticket, own: int, now: float) -> None:
        """Take in a new reading. `own` is what its request added to the count, by our estimate."""
        self._learn_kind(reading, ticket.sent_at)
        self._quickest = min(self._quickest, now - ticket.sent_at)
        if self._window and reading.reset:
            self._window.hold(own, ticket.sent_at, reading.reset)
        if ticket.sent_at >= self._as_of:  # the two are compared as of the later one
            drop = self._left_at(self._reading, self._as_of, ticket.sent_at) - reading.remaining
        else:
            drop = self._reading.remaining - self._left_at(reading, ticket.sent_at, self._as_of)
        # Requests that were under way together reach the server in any order. The last has least.
        is_latest = drop > 0 or ticket.sent_at >= self._read_at
        if is_latest:
            self._reading, self._as_of, self._read_at = reading, ticket.sent_at, now
        if self._window:
            self._window.forget_until(self._as_of)
            held = self._window.held_after(self._as_of + self._window.slack)
            if self._ratio and held:
                used = self._reading.limit - self._reading.remaining
                self._ratio.measure(ticket, held, used)
        elif self._ratio:
            self._ratio.learn(ticket, own, drop if is_latest else 0.0, reading.limit)

    def _left_at(self, reading: Reading, as_of: float, now: float) -> float:
        """What is left at `now`, going by this reading."""
        limit, window = reading.limit, self._window
        if not window:
            return min(reading.remaining + (now - as_of) * limit / self._period, limit)
        ratio = self._ratio.value if self._ratio else 1.0
        if now >= as_of + (reading.reset or 0.0) + window.slack:
            return limit - window.held_after(now - window.slack) * ratio
        return min(reading.remaining + window.released(as_of, now) * ratio, limit)

    def _learn_kind(self, reading: Reading, as_of: float) -> None:
        """Tell a bucket from a window: only a bucket's reset moves off as more is in use."""
        if not reading.reset:
            return
        is_nearly_empty = reading.used >= _NEARLY_EMPTY
        # A window that is little used would look like a bucket that fills very slowly.
        longest = math.inf if is_nearly_empty else max(self._names.period, self._period)
        self._period = min(reading.reset / reading.used, longest)
        if self._earlier and as_of < self._earlier_resets_at:
            if reading.used < self._earlier.used * _CLEARLY_MORE:
                return
            is_bucket = reading.reset > (self._earlier.reset or 0.0) * _CLEARLY_LATER
            self._window = None if is_bucket else self._window or Window()
        self._earlier, self._earlier_resets_at = reading, as_of + reading.reset


class _TokenRatio:
    """How a server's count of tokens compares with our estimate.

    Each counts in its own way: some add the output limit, and some skip cached tokens.
    """

    def __init__(self, reading: Reading, ticket: Ticket, sent: int, now: float) -> None:
        # At first all that is gone is put down to us, which can only be too careful.
        seen = max((reading.limit - reading.remaining) / sent, 1)
        self.value = min(seen, _highest_ratio(ticket))
        """What the server counts for each token of our estimate."""
        self.doubt = _FIRST_DOUBT
        """The share by which the value may be too low."""
        self._estimated: float = sent
        self._charged = self._estimated * self.value
        self._responses, self._began = 1, now

    def learn(self, ticket: Ticket, estimated: int, charged: float, limit: float) -> None:
        """Add one request to the totals, in which older ones fade."""
        if ticket.sent_at < self._began:  # it has been counted
            estimated = 0
        memory = max(1 - estimated * self.value / (limit * _REMEMBERED_LIMITS), 0.5)
        self.measure(ticket, self._estimated * memory + estimated, self._charged * memory + charged)

    def measure(self, ticket: Ticket, estimated: float, charged: float) -> None:
        """Go by these totals alone."""
        self._estimated, self._charged = estimated, charged
        self.value = min(max(charged / estimated, _LOWEST_RATIO), _highest_ratio(ticket))
        self._responses += 1
        self.doubt = _LEAST_DOUBT + _FIRST_DOUBT / math.pow(self._responses, 1.5)


def _highest_ratio(ticket: Ticket) -> float:
    """As if the server counted twice our estimate of the input, and the longest reply."""
    return 2 + ticket.output_limit / ticket.input_tokens
