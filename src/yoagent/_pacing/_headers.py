"""Reads vendors' rate-limit headers."""

import math
import re
import time
from collections.abc import Mapping
from datetime import datetime

from msgspec import Struct

_MINUTE, _DAY = 60.0, 86_400.0
_SPAN = r"(?:(\d+)h)?(?:(\d+)m(?!s))?(?:([\d.]+)s?)??(?:([\d.]+)ms)?"
_LONGEST_RESET = 40  # characters


class LimitHeaders(Struct, frozen=True, cache_hash=True):
    """The names of the three headers that describe one limit."""

    limit: str
    remaining: str
    reset: str
    counts_tokens: bool
    period: float
    """The seconds that the limit is for, unless its resets show otherwise."""

    @property
    def counts_input(self) -> bool:
        return self.counts_tokens and "output" not in self.limit


class Reading(Struct, frozen=True):
    """A limit, as one response gave it."""

    limit: float
    remaining: float
    reset: float | None
    """The seconds from the request until all is free. It is not read while little is in use."""

    @property
    def used(self) -> float:
        """From 0 to 1."""
        return 1 - self.remaining / self.limit


def _names(pattern: str, *, counts_tokens: bool, period: float = _MINUTE) -> LimitHeaders:
    limit, remaining, reset = map(pattern.format, ("limit", "remaining", "reset"))
    return LimitHeaders(limit, remaining, reset, counts_tokens, period)


KNOWN = (
    _names("anthropic-ratelimit-requests-{}", counts_tokens=False),
    _names("anthropic-ratelimit-tokens-{}", counts_tokens=True),
    _names("anthropic-ratelimit-input-tokens-{}", counts_tokens=True),
    _names("anthropic-ratelimit-output-tokens-{}", counts_tokens=True),
    _names("x-ratelimit-{}-requests", counts_tokens=False),  # OpenAI, Azure, Groq, xAI
    _names("x-ratelimit-{}-tokens", counts_tokens=True),
    _names("x-ratelimit-{}-project-tokens", counts_tokens=True),
    _names("x-ratelimit-{}-req-minute", counts_tokens=False),  # Mistral
    _names("x-ratelimit-{}-tokens-minute", counts_tokens=True),  # Mistral, Cerebras
    _names("x-ratelimit-{}-requests-day", counts_tokens=False, period=_DAY),  # Cerebras
)
_BARELY_USED = 0.99  # of the limit is left


def read(headers: Mapping[str, str], names: LimitHeaders, age: float) -> Reading | None:
    """None if the headers are missing, or make no sense. `age` is the request's, in seconds."""
    if names.remaining not in headers:
        return None
    try:
        limit, remaining = float(headers[names.limit]), float(headers[names.remaining])
    except (KeyError, ValueError):
        return None
    if not (0 < limit < math.inf and remaining >= 0):
        return None
    if remaining > limit * _BARELY_USED:
        return Reading(limit, min(remaining, limit), None)
    reset = seconds_until(headers.get(names.reset), headers.get("date"), age)
    return Reading(limit, remaining, reset)


def idle_limits(headers: Mapping[str, str]) -> dict[LimitHeaders, Reading]:
    """The limits that a response names, if all are free. No wait would then cure a 429."""
    readings = {names: it for names in KNOWN if (it := read(headers, names, 0.0))}
    are_free = all(it.remaining > it.limit * _BARELY_USED for it in readings.values())
    return readings if are_free else {}


def seconds_until(reset: str | None, date: str | None, age: float) -> float | None:
    """`reset` is a span such as `6m0s`, `20ms` or `11.4`, or a time. `date` is the server's."""
    if not reset or len(reset) >= _LONGEST_RESET:
        return None
    try:
        if span := re.fullmatch(_SPAN, reset):
            parts = zip(span.groups(), (3600, 60, 1, 0.001), strict=True)
            seconds = sum(float(part) * unit for part, unit in parts if part)
        else:
            seconds = datetime.fromisoformat(reset).timestamp() - _server_time(date) + age
    except (ValueError, OverflowError):
        return None
    return seconds if 0 < seconds <= _DAY else None


def _server_time(date: str | None) -> float:
    """Our clock, kept within the whole second that the server's shows."""
    if not date:
        return time.time()
    from email.utils import parsedate_to_datetime  # slow to import

    second = parsedate_to_datetime(date).timestamp()
    return min(max(time.time(), second), second + 1)
