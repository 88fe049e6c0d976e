"""What vendors' rate-limit headers say is left, kept up to date between responses.

Each header set is read as a bucket that refills evenly. A response gives its level as of that
request. From it we take off what has been sent since, at the price that the server has been seen
to charge for each token of our estimate.
"""

import math
import re
from collections.abc import Mapping

from msgspec import Struct

from yoagent._pacing._ticket import Sent, Ticket

_MINUTE, _DAY = 60.0, 86_400.0
_SPAN = r"(?:(\d+)h)?(?:(\d+)m(?!s))?(?:([\d.]+)s?)??(?:([\d.]+)ms)?"
_MARGIN = 0.01  # of the limit, since requests do not arrive in the order in which they were sent
_NEARLY_EMPTY = 0.1
_MEMORY = 0.98  # the weight of the earlier responses, against the latest
_LOWEST_PRICE = 0.01
_FIRST_DOUBT = 12.0  # the price may be this many times too low at first. Each response lessens that
_FIRST_WEIGHT = 8  # requests that the first response counts for, as the next few are noisy


class Names(Struct, frozen=True):
    """A set of headers. `{}` stands for "limit", "remaining" or "reset"."""

    pattern: str
    counts_tokens: bool
    period: float = _MINUTE


_KNOWN = (
    Names("anthropic-ratelimit-requests-{}", False),
    Names("anthropic-ratelimit-tokens-{}", True),
    Names("anthropic-ratelimit-input-tokens-{}", True),
    Names("anthropic-ratelimit-output-tokens-{}", True),
    Names("x-ratelimit-{}-requests", False),  # OpenAI, Azure, Groq, xAI
    Names("x-ratelimit-{}-tokens", True),
    Names("x-ratelimit-{}-project-tokens", True),
    Names("x-ratelimit-{}-req-minute", False),  # Mistral
    Names("x-ratelimit-{}-tokens-minute", True),  # Mistral, Cerebras
    Names("x-ratelimit-{}-requests-day", False, _DAY),  # Cerebras
)
_BY_REMAINING = {names.pattern.format("remaining"): names for names in _KNOWN}


class Buckets:
    """The limits that one lane's responses have named."""

    def __init__(self) -> None:
        self._buckets: dict[Names, _Bucket] = {}
        self._sent = Sent()
        self._has_seen_success = self._needs_tokens = False

    def __bool__(self) -> bool:
        return bool(self._buckets)

    def delay(self, ticket: Ticket, now: float) -> float:
        buckets = self._buckets.values()
        return max((it.delay(ticket, self._sent, now) for it in buckets), default=0.0)

    def note_sent(self, ticket: Ticket) -> Sent:
        """The totals with this request, which `read` wants back with its response."""
        is_wanted = self._needs_tokens or not self._has_seen_success
        tokens = ticket.input_tokens if is_wanted else 0
        self._sent = Sent(self._sent.requests + 1, self._sent.tokens + tokens)
        return self._sent

    def read(
        self, headers: Mapping[str, str], ticket: Ticket, sent: Sent, now: float, *, is_ok: bool
    ) -> None:
        if self._has_seen_success and is_ok:  # a server sends the same ones each time
            found = list(self._buckets)
        else:
            found = [names for header, names in _BY_REMAINING.items() if headers.get(header)]
        self._has_seen_success |= is_ok
        for names in found:
            limit = _number(headers.get(names.pattern.format("limit")))
            remaining = _number(headers.get(names.pattern.format("remaining")))
            if not limit or remaining is None:
                continue
            if names not in self._buckets:
                self._buckets[names] = _Bucket(names)
                self._needs_tokens |= names.counts_tokens
            reset = headers.get(names.pattern.format("reset"))
            self._buckets[names].update(limit, min(remaining, limit), reset, ticket, sent, now)


class _Bucket:
    def __init__(self, names: Names) -> None:
        self._names = names
        self._period = names.period
        """The seconds that it takes to fill."""
        self._limit = self._remaining = self._read_at = 0.0
        self._as_of = Sent()
        self._price = 1.0
        self._charged = self._estimated = 0.0
        self._doubt = 0.0
        self._responses = 0

    def delay(self, ticket: Ticket, sent: Sent, now: float) -> float:
        since, own = sent.requests - self._as_of.requests, 1
        if self._names.counts_tokens:
            since, own = sent.tokens - self._as_of.tokens, ticket.input_tokens
        # A request that is larger than the whole limit goes when that is free. The server decides.
        needed = min(own * self._price + _MARGIN * self._limit, self._limit)
        level = self._remaining + self._refill(now) - since * self._price * (1 + self._doubt)
        return max(needed - level, 0.0) * self._period / self._limit

    def update(
        self,
        limit: float,
        remaining: float,
        reset: str | None,
        ticket: Ticket,
        sent: Sent,
        now: float,
    ) -> None:
        if sent.requests <= self._as_of.requests:  # a later request has been answered already
            return
        if self._names.counts_tokens:
            self._learn_price(limit, remaining, ticket, sent, now)
        self._limit, self._remaining, self._as_of, self._read_at = limit, remaining, sent, now
        used = (limit - remaining) / limit
        if used >= _MARGIN and (seconds := _seconds(reset)):
            # A fixed window that is little used would look like a bucket that fills very slowly.
            is_nearly_empty = used >= 1 - _NEARLY_EMPTY
            longest = math.inf if is_nearly_empty else max(self._names.period, self._period)
            self._period = min(seconds / used, longest)

    def _learn_price(
        self, limit: float, remaining: float, ticket: Ticket, sent: Sent, now: float
    ) -> None:
        """Servers count tokens their own way: some add the output limit, some skip cached ones."""
        if self._limit:
            expected = min(self._remaining + self._refill(now), limit)
            self._charged = self._charged * _MEMORY + expected - remaining
            self._estimated = self._estimated * _MEMORY + sent.tokens - self._as_of.tokens
            seen = self._charged / max(self._estimated, 1)
        else:  # at first all that is gone is put down to us, which can only be too careful
            seen = max((limit - remaining) / max(sent.tokens, 1), 1)
        highest = 2 + ticket.output_limit / ticket.input_tokens
        self._price = min(max(seen, _LOWEST_PRICE), highest)
        if not self._limit:
            self._estimated = _FIRST_WEIGHT * ticket.input_tokens
            self._charged = self._estimated * self._price
        self._responses += 1
        self._doubt = _FIRST_DOUBT / self._responses**1.5

    def _refill(self, now: float) -> float:
        return (now - self._read_at) * self._limit / self._period


def _number(text: str | None) -> float | None:
    try:
        number = float(text or "")
    except ValueError:
        return None
    return number if 0 <= number < math.inf else None


def _seconds(span: str | None) -> float | None:
    """Of a span such as `6m0s`, `20ms` or `11.4`. A time of day needs two clocks to agree."""
    found = re.fullmatch(_SPAN, span or "") if len(span or "") < 40 else None
    if not found:
        return None
    parts = zip(found.groups(), (3600, 60, 1, 0.001), strict=True)
    seconds = sum((_number(part) or 0.0) * unit for part, unit in parts)
    return seconds if seconds <= _DAY else None
