"""Turns a server's error, in any shape, into one of ours. The vendor's words are kept."""

import math
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import msgspec

from yoagent._hints import hinted_cause, stated_window
from yoagent._support import jsonio
from yoagent._support.secrets import public_url
from yoagent.errors import (
    ApiError,
    AuthError,
    ContextOverflowError,
    FailureCause,
    ProviderError,
    RateLimitedError,
)
from yoagent.providers._redaction import Redact

MAX_ERROR_BYTES = 64 * 2**10
_MAX_EXPLANATION = 2_000  # characters, as are the next two
_MAX_EXCERPT = 200
_MAX_CODE = 80
_WRONG_ADDRESS = "Check `base_url` and any proxy."
_TOO_LARGE = "Send less, or raise the proxy's limit on the size of a request."
_CODE_KEYS = ("type", "code", "error_code", "status", "status_code", "reason", "quotaId")
_TEXT_KEYS = ("error", "message", "Message", "detail", "msg", "status_msg", "error_description")

# Codes are compared in lower case, without punctuation or the ending "error" or "exception".
_OUT_OF_QUOTA = {
    *("billing", "billinghardlimitreached", "billingnotactive", "exceededcurrentquota"),
    *("insufficientbalance", "insufficientquota", "usagelimitreached"),
    "enforcedspendlimitreached",
}
# Z.ai's codes, on a 429, for an empty balance or a plan's limit.
_ZAI_OUT_OF_QUOTA = r"1113|130[89]|131[013-9]|132[01]"
_BUSY = {
    *("nocapacity", "overloaded", "ratelimit", "ratelimitexceeded", "ratelimitreached"),
    *("resourceexhausted", "serverisoverloaded", "serviceunavailable", "slowdown"),
    *("throttling", "toomanyrequests", "unavailable"),
}
_FAILING = {
    *("api", "deadlineexceeded", "internal", "internalserver", "modelnotready"),
    *("modelstreamerror", "modeltimeout", "server", "timeout"),
}
_BAD_KEY = {
    *("accessdenied", "apikeyinvalid", "authentication", "expiredtoken", "invalidapikey"),
    *("permission", "permissiondenied", "unauthenticated"),
}
_BAD_KEY_WORDS = r"(?i)(incorrect|invalid) (x-)?api[ -]key|api key (not valid|is invalid|expired)"
_WAIT_HINT = r"(?i)(?:try again|retry) (?:in|after) ((?:[\d.]+ ?(?:ms|h|m|s)[a-z]*)+)"
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}


def http_error(
    status: int, headers: Mapping[str, str], body: bytes, redact: Redact
) -> ProviderError:
    """The error for a response whose status is not a success."""
    if 300 <= status < 400:
        target = public_url(headers.get("location", "")).partition("?")[0]
        advice = "That is not followed, to keep the key safe. Set `base_url` to the right address."
        return ApiError(f"HTTP {status}: redirected to {target}. {advice}", status=status)
    if status in (400, 413) and not body.strip():  # how some servers refuse a long prompt
        return ContextOverflowError(f"HTTP {status}, with no explanation.", status=status)
    advice = _TOO_LARGE if status == 413 else _WRONG_ADDRESS
    return _error_from(_parse(body, redact, advice), status, headers, redact)


def stream_error(report: object, redact: Redact) -> ProviderError:
    """The error for a report inside a successful response: its decoded JSON, or its bytes."""
    if isinstance(report, bytes):
        report = _parse(report, redact)
    return _error_from(report, None, {}, redact)


def excerpt(data: bytes, redact: Redact) -> str:
    """The start of `data` on one line, to quote in an error."""
    return " ".join(_text_of(data, redact)[:_MAX_EXCERPT].split())


def _text_of(data: bytes, redact: Redact) -> str:
    return redact(data[:MAX_ERROR_BYTES].decode(errors="replace"))


def _parse(body: bytes, redact: Redact, advice: str = _WRONG_ADDRESS) -> object:
    """A body's JSON, or else its text. A web page is summed up by its title and `advice`."""
    with suppress(ValueError):
        return jsonio.decode(body)
    text = _text_of(body, redact)
    if not text.lstrip().startswith("<"):
        return text
    title = re.search(r"(?i)<(?:title|h1)[^<>]*>([^<]*)", text)
    heading = f' titled "{title[1].strip()}"' if title else ""
    return f"An HTML page{heading} came in place of a reply. {advice}"


def _error_from(
    report: object, http_status: int | None, headers: Mapping[str, str], redact: Redact
) -> ProviderError:
    objects = list(_nested_objects(report))
    codes = [str(node[key]) for node in objects for key in _CODE_KEYS if node.get(key)]
    codes.append(headers.get("x-amzn-errortype", "").partition(":")[0])
    status = http_status or next((int(c) for c in codes if re.fullmatch(r"[45]\d\d", c)), None)
    explanation = redact(_explanation(report) or _json_text(report))
    explanation = " ".join(explanation.split())[:_MAX_EXPLANATION]

    label = f"HTTP {http_status}" if http_status else "Error in the stream"
    if name := next((c for c in codes if c and not c.isdigit() and c != "error"), None):
        label += f" ({redact(name)[:_MAX_CODE]})"
    error_class, cause = _classify(status, codes, explanation, headers.get("x-should-retry"))
    is_about_tokens = cause in (FailureCause.CONTEXT_OVERFLOW, FailureCause.TOKEN_RATE)
    return error_class(
        f"{label}: {explanation or 'no explanation given'}",
        status=status,
        retry_after=_retry_after(headers, objects, explanation),
        cause=cause,
        window=stated_window(explanation) if is_about_tokens else None,
    )


def _classify(
    status: int | None, codes: list[str], explanation: str, should_retry: str | None
) -> tuple[type[ProviderError], FailureCause | None]:
    """An error's class, and its cause unless the status gives that. The first test decides."""
    normal_codes = {re.sub(r"[^a-z]|(error|exception)$", "", code.lower()) for code in codes}
    transient = ApiError if should_retry == "false" else RateLimitedError
    is_busy = status in (429, 503, 529) or bool(normal_codes & _BUSY)
    hint = hinted_cause(f"{explanation} {' '.join(codes)}", is_rate_limit=is_busy)
    if hint is FailureCause.QUOTA or _is_out_of_quota(status, codes, normal_codes):
        return ApiError, FailureCause.QUOTA
    if is_busy and status != 413:  # a 413 is one request that is over the quota by itself
        return transient, hint or FailureCause.UNAVAILABLE
    if _is_bad_key(status, normal_codes, explanation):
        return AuthError, None
    if hint is FailureCause.CONTEXT_OVERFLOW:
        return ContextOverflowError, hint
    if should_retry == "true":
        return transient, hint
    if status is None and normal_codes & _FAILING:
        return transient, hint or FailureCause.UNAVAILABLE
    if status is None:
        return ApiError, hint or FailureCause.REJECTED
    return (transient if status == 408 or status >= 500 else ApiError), hint


def _is_out_of_quota(status: int | None, codes: list[str], normal_codes: set[str]) -> bool:
    if status == 402 or normal_codes & _OUT_OF_QUOTA:
        return True
    if status == 429 and any(re.fullmatch(_ZAI_OUT_OF_QUOTA, code) for code in codes):
        return True
    return any("perday" in code for code in normal_codes)  # Google's daily quota is not back soon


def _is_bad_key(status: int | None, normal_codes: set[str], explanation: str) -> bool:
    if status in (401, 403) or normal_codes & _BAD_KEY:
        return True
    return re.search(_BAD_KEY_WORDS, explanation) is not None


def _nested_objects(value: object, depth: int = 6) -> Iterator[dict[str, Any]]:
    if depth and isinstance(value, dict | list):
        if isinstance(value, dict):
            yield value
        for item in value.values() if isinstance(value, dict) else value:
            yield from _nested_objects(item, depth - 1)


def _explanation(value: object, depth: int = 6) -> str:
    """The server's own words, from wherever in its report they are."""
    if isinstance(value, str):
        return value
    if not depth:
        return ""
    if isinstance(value, list):
        return "; ".join(filter(None, (_explanation(item, depth - 1) for item in value)))
    if not isinstance(value, dict):
        return ""
    parts = [
        _explanation(value[key], depth - 1) or _json_text(value[key])
        for key in _TEXT_KEYS
        if key in value
    ]
    if isinstance(metadata := value.get("metadata"), dict):  # a gateway quoting its upstream
        parts.append(_explanation(metadata.get("raw"), depth - 1))
    if isinstance(place := value.get("loc"), list):  # a validation error naming its field
        parts.insert(0, ".".join(map(str, place)))
    return ": ".join(dict.fromkeys(filter(None, parts)))


def _json_text(value: object) -> str:
    try:
        return msgspec.json.encode(value).decode() if value else ""
    except RecursionError:
        return ""


def _retry_after(
    headers: Mapping[str, str], objects: list[dict[str, Any]], explanation: str
) -> float | None:
    """The seconds that the server asks us to wait, in a header, a field or its words."""

    def hints() -> Iterator[float]:
        with suppress(KeyError, ValueError):
            yield float(headers["retry-after-ms"]) / 1000
        with suppress(KeyError, ValueError):
            yield float(headers["retry-after"])
        with suppress(KeyError, ValueError, OverflowError):
            from email.utils import mktime_tz, parsedate_tz

            if date := parsedate_tz(headers["retry-after"]):
                yield mktime_tz(date) - time.time()
        durations = [str(node["retryDelay"]) for node in objects if "retryDelay" in node]
        for duration in durations or re.findall(_WAIT_HINT, explanation):
            with suppress(ValueError):
                spans = re.findall(r"([\d.]+) ?(ms|h|m|s)", duration.replace("millis", "ms"))
                yield sum(float(count) * _SECONDS[unit] for count, unit in spans)

    return next((max(hint, 0.0) for hint in hints() if math.isfinite(hint)), None)
