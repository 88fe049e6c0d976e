"""`Cassette`: a transport that records real traffic once, and then replays it."""

import asyncio
import math
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, NoReturn, Self, TypeAlias, get_args
from urllib.parse import urlsplit

from yoagent._pacing import idle_limits
from yoagent._support import jsonio
from yoagent._support.secrets import Redactor, public_url, secret_variables
from yoagent.errors import ConfigError, NetworkError
from yoagent.testing._matching import differences, redacted, secrets_in
from yoagent.testing._tape import Exchange, from_pieces, read_tape, to_pieces, write_exchange
from yoagent.transport import Request, Response, Transport, default_transport
from yoagent.transport._override import overrides

Mode: TypeAlias = Literal["once", "replay", "record"]

# Any other may name the account, or set a cookie.
_KEPT_HEADERS = (
    *("content-type", "retry-after", "retry-after-ms", "x-should-retry", "x-amzn-errortype"),
    *("x-request-id", "request-id", "x-amzn-requestid"),
)
_SHORTEST_SECRET = 8  # local servers are given keys such as "ollama", which are words too
_LONGEST_WORD = 15  # a password such as "postgres" would garble each reply that has the word
_NO_RESPONSE = 0
_TIME_TO_STOP = 5  # seconds that a replay waits for an abort or a time limit, beyond what it took


class Cassette:
    """A transport that records model requests to a file, and replays them once it exists.

    Inside `with Cassette(path):` it takes the requests of every agent that has no transport of
    its own. A replay needs no key, and sends nothing.

    Args:
        mode: "once" records if there is no file. "replay" never records, and "record" always.
        secrets: Texts to keep out of the file, besides the requests' credentials and the values
            of variables that are named like secrets.
        transport: What makes the real requests while recording.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        mode: Mode = "once",
        secrets: Iterable[str] = (),
        transport: Transport | None = None,
    ) -> None:
        if mode not in get_args(Mode):
            raise ConfigError(f"A cassette's mode is 'once', 'replay' or 'record', not {mode!r}.")
        self.path = Path(path).absolute()
        exists = self.path.exists()
        self.is_offline = mode == "replay" or (mode == "once" and exists)
        """Whether it replays. Providers then look for no credentials."""
        self._transport = transport or default_transport()
        self._secrets = Redactor([secrets] if isinstance(secrets, str) else secrets)
        self._credentials = Redactor(shortest=_SHORTEST_SECRET)
        self._unplayed = _worth_playing(read_tape(self.path)) if self.is_offline and exists else []
        self._variables: dict[str, str] = {}
        self._unanswered: list[Exchange] = []
        """Written with the next response. So a server that was never up leaves no file."""
        self._has_written = False
        self._began = time.monotonic()
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        overrides.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        overrides.remove(self)

    async def send(self, request: Request) -> Response:
        """The recorded response to `request`, or the real one while recording."""
        try:
            body = jsonio.decode(request.body)
        except ValueError:
            body = request.body.decode(errors="replace")
        # The host is left out, so that a server on another port or a gateway replays the same.
        address = urlsplit(public_url(request.url))._replace(scheme="", netloc="").geturl()
        with self._lock:
            redactor = self._redactor_for(request, body)
            line, body = redacted([f"{request.method} {address}", body], redactor)
            recorded = self._take(line, body) if self.is_offline else None
        if recorded:
            if recorded.status == _NO_RESPONSE:
                await _break_off(recorded, "The server did not answer this request")
            return _Replayed(recorded)
        try:
            response = await self._transport.send(request)
        except NetworkError:
            with self._lock:
                self._unanswered.append(Exchange(line, body, _NO_RESPONSE, {}))
            raise
        except asyncio.CancelledError:
            self._write(Exchange(line, body, _NO_RESPONSE, {}), was_stopped=True)
            raise

        def record(data: bytes, is_cut: bool, was_stopped: bool) -> None:
            found = {name: response.headers.get(name) for name in _headers_to_keep(response)}
            headers = {name: redactor.redact(value) for name, value in found.items() if value}
            pieces = to_pieces(data, redactor)
            exchange = Exchange(line, body, response.status, headers, is_cut, response=pieces)
            self._write(exchange, was_stopped=was_stopped)

        return _Recorded(response, record)

    def _write(self, exchange: Exchange, *, was_stopped: bool) -> None:
        if was_stopped:
            exchange.stopped_after = math.floor(time.monotonic() - self._began) + 1
        with self._lock:
            for each in (*self._unanswered, exchange):
                write_exchange(self.path, each, is_first=not self._has_written)
                self._has_written = True
            self._unanswered.clear()

    def _redactor_for(self, request: Request, body: Any) -> Redactor:
        redactor = self._credentials
        redactor.include(self._secrets)
        redactor.add_url(request.url)
        redactor.add_headers(request.headers)
        for secret in secrets_in(body):
            redactor.add(secret)
        if (variables := dict(os.environ)) != self._variables:
            self._variables = variables
            for value in map(variables.__getitem__, secret_variables(variables)):
                if len(value) > _LONGEST_WORD or not value.isalpha():
                    redactor.add(value)
        return redactor

    def _take(self, line: str, body: Any) -> Exchange:
        """The first unplayed exchange with this request. Concurrent runs come in any order."""
        for index, exchange in enumerate(self._unplayed):
            if not any(differences([exchange.request, exchange.body], [line, body])):
                return self._unplayed.pop(index)
        if not self.path.exists():
            raise ConfigError(f"There is no cassette {self.path}, and real requests are forbidden.")
        fix = "If that is intended, delete the file and record it again."
        if not self._unplayed:
            raise ConfigError(f"{self.path} has no response left for {line}. {fix}")
        candidates = (
            [*differences(it.request, line, "the address"), *differences(it.body, body)]
            for it in self._unplayed
        )
        nearest = min(candidates, key=len)
        raise ConfigError(f"The request differs from {self.path} at {nearest[0]}. {fix}")


def _headers_to_keep(response: Response) -> list[str]:
    """A 429's limits are among them if they show that its request had to be made smaller."""
    limits = idle_limits(response.headers) if response.status == 429 else {}
    return [*_KEPT_HEADERS, *(name for it in limits for name in (it.limit, it.remaining))]


async def _break_off(exchange: Exchange, what_happened: str) -> NoReturn:
    """End a replay where the recording ends. If we stopped it then, wait to be stopped again."""
    if exchange.stopped_after:
        await asyncio.sleep(exchange.stopped_after + _TIME_TO_STOP)
        what_happened = "The request was stopped here"
    raise NetworkError(f"{what_happened} when it was recorded.")


def _worth_playing(exchanges: list[Exchange]) -> list[Exchange]:
    """All but each 429 or silence whose request also went through: a replay need not wait."""
    served = {jsonio.encode([it.request, it.body]) for it in exchanges if it.status // 100 == 2}
    return [
        it
        for it in exchanges
        if it.status not in (429, _NO_RESPONSE)
        or it.stopped_after
        or jsonio.encode([it.request, it.body]) not in served
    ]


class _Recorded:
    """A real response, which is passed on as it arrives and recorded when it is closed."""

    def __init__(self, response: Response, record: Callable[[bytes, bool, bool], None]) -> None:
        self.status = response.status
        self.headers = response.headers
        self._response = response
        self._record = record
        self._body = bytearray()
        self._has_ended = self._was_stopped = self._is_closed = False

    async def read(self) -> bytes:
        try:
            chunk = await self._response.read()
        except asyncio.CancelledError:
            self._was_stopped = True
            raise
        self._body += chunk
        self._has_ended = not chunk
        return chunk

    def close(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            self._response.close()
            self._record(bytes(self._body), not self._has_ended, self._was_stopped)


class _Replayed:
    def __init__(self, exchange: Exchange) -> None:
        self.status = exchange.status
        self.headers: Mapping[str, str] = exchange.headers
        self._chunks = deque(from_pieces(exchange.response))
        self._exchange = exchange

    async def read(self) -> bytes:
        await asyncio.sleep(0)  # as on a network, others get a turn between events
        if self._chunks:
            return self._chunks.popleft()
        if self._exchange.is_cut:
            await _break_off(self._exchange, "The reply was cut here")
        return b""

    def close(self) -> None:
        self._chunks.clear()
