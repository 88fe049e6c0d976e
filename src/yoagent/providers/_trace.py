"""What identifies a request afterwards: the vendor's id for it, and a line in the debug log."""

import logging
import time
from collections.abc import Mapping

from yoagent._support.secrets import public_url
from yoagent.providers._redaction import Redact
from yoagent.transport import Request

_ID_HEADERS = (
    *("x-request-id", "request-id", "x-amzn-requestid"),
    *("apim-request-id", "mistral-correlation-id", "x-goog-request-id"),
)
_MAX_ID_LENGTH = 200

logger = logging.getLogger("yoagent")


class Trace:
    """One request's status, id and timing. It sees no key and no content."""

    __slots__ = ("_answered", "_started", "request_id", "status")

    def __init__(self) -> None:
        self.status: int | None = None
        self.request_id: str | None = None
        self._started = self._answered = time.monotonic()

    def note_response(self, status: int, headers: Mapping[str, str]) -> None:
        self.status, self._answered = status, time.monotonic()
        found = next(filter(None, map(headers.get, _ID_HEADERS)), "")
        if found.isascii() and found.isprintable():
            self.request_id = found[:_MAX_ID_LENGTH] or None

    def log(self, request: Request, outcome: str, redact: Redact) -> None:
        if not logger.isEnabledFor(logging.DEBUG):
            return
        response = "no response"
        if self.status is not None:
            response = f"HTTP {self.status} after {self._answered - self._started:.3f} s"
        line = (
            f"{request.method} {public_url(request.url).partition('?')[0]}, "
            f"{len(request.body)} bytes: {response}, {outcome} after "
            f"{time.monotonic() - self._started:.3f} s, request id {self.request_id or 'none'}"
        )
        logger.debug("%s", redact(line))
