"""`Cassette`: a transport that records real traffic once, and then replays it."""

import asyncio
import math
import os
import threading
import time
from collections.abc import Iterable
from itertools import chain, count
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

from yoagent._pacing import idle_limits
from yoagent._support import jsonio
from yoagent._support.secrets import Redactor, public_url, secret_variables
from yoagent.errors import ConfigError, NetworkError
from yoagent.testing._matching import differences, redacted, secrets_in
from yoagent.testing._modes import Mode, mode_in_effect
from yoagent.testing._responses import Recorded, Replayed, break_off
from yoagent.testing._tape import Exchange, TapeWriter, read_tape, to_pieces
from yoagent.transport import Request, Response, Transport, default_transport
from yoagent.transport._override import overrides

# Any other may name the account, or set a cookie.
_KEPT_HEADERS = (
    *("content-type", "retry-after", "retry-after-ms", "x-should-retry", "x-amzn-errortype"),
    *("x-request-id", "request-id", "x-amzn-requestid"),
)
_SHORTEST_SECRET = 8  # local servers are given keys such as "ollama", which are words too
_LONGEST_WORD = 15  # a password such as "postgres" would garble each reply that has the word
_NO_RESPONSE = 0


class Cassette:
    """A transport that records model requests to a file, and replays them once it exists.

    Inside `with Cassette(path):` it takes the requests of every agent, but for one with a
    `Transport` class of its own. A replay needs no key, and sends nothing.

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
        secrets: Iterable[str | None] = (),
        transport: Transport | None = None,
    ) -> None:
        mode = mode_in_effect(mode)
        self.path = Path(path).absolute()
        exists = self.path.exists()
        self.is_offline = mode == "replay" or (mode == "once" and exists)
        """Whether it replays. Providers then look for no credentials."""
        self._transport = transport or default_transport()
        self._secrets = Redactor([secrets] if isinstance(secrets, str) else filter(None, secrets))
        self._credentials = Redactor(shortest=_SHORTEST_SECRET)
        recorded = read_tape(self.path) if self.is_offline and exists else []
        self._unplayed = _in_playing_order(recorded)
        self._played: list[Exchange] = []
        self._variables: dict[str, str] = {}
        self._unanswered: list[tuple[int, Exchange]] = []
        """Written with the next response. So a server that was never up leaves no file."""
        self._tape = TapeWriter(self.path)
        self._numbers = count()
        self._first_fault = ""
        self._began = time.monotonic()
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        overrides.append(self._in_place_of)
        return self

    def __exit__(self, *_: object) -> None:
        overrides.remove(self._in_place_of)

    def _in_place_of(self, transport: Transport | None) -> Transport:
        return _Through(self, transport) if transport else self

    async def send(self, request: Request) -> Response:
        """The recorded response to `request`, or the real one while recording."""
        return await self._send(request, self._transport)

    async def _send(self, request: Request, transport: Transport) -> Response:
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
            number = next(self._numbers)
        if recorded:
            if recorded.status == _NO_RESPONSE:
                await break_off(recorded, "The server did not answer this request")
            return Replayed(recorded)
        exchange = Exchange(line, body, _NO_RESPONSE, {})
        try:
            response = await transport.send(request)
        except NetworkError:
            with self._lock:
                self._unanswered.append((number, exchange))
            raise
        except asyncio.CancelledError:
            self._write(number, exchange, was_stopped=True)
            raise

        def record(read: Recorded) -> None:
            found = {name: read.headers.get(name) for name in _headers_to_keep(read)}
            exchange.headers = {name: redactor.redact(it) for name, it in found.items() if it}
            exchange.status, exchange.is_cut = read.status, not read.has_ended
            exchange.call_ids = read.call_ids
            exchange.response = to_pieces(bytes(read.body), redactor)
            self._write(number, exchange, was_stopped=read.was_stopped)

        return Recorded(response, record)

    def _write(self, number: int, exchange: Exchange, *, was_stopped: bool) -> None:
        if was_stopped:
            exchange.stopped_after = math.floor(time.monotonic() - self._began) + 1
        with self._lock:
            for numbered in (*self._unanswered, (number, exchange)):
                self._tape.add(*numbered)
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
        # One that is equal in its call ids too belongs to this very conversation.
        equal = (it for it in self._unplayed if it.body == body)
        for exchange in chain(equal, self._unplayed):
            if _matches(exchange, line, body):
                self._unplayed.remove(exchange)
                self._played.append(exchange)
                return exchange
        if not self.path.exists():
            raise ConfigError(f"There is no cassette {self.path}, and real requests are forbidden.")
        fault = self._fault_of(line, body)
        self._first_fault = self._first_fault or fault
        if fault != self._first_fault:  # a sub-agent's or a summary's error does not end its run
            fault += f". The cause may be an earlier error: {self._first_fault}"
        raise ConfigError(f"{fault}. If that is intended, delete the file and record it again.")

    def _fault_of(self, line: str, body: Any) -> str:
        none_left = f"{self.path} has no response left for {line}"
        if any(_matches(it, line, body) for it in self._played):
            return f"{none_left}: this request was sent more often than it was recorded"
        if not self._unplayed:
            return none_left
        candidates = (
            [*differences(it.request, line, "the address"), *differences(it.body, body)]
            for it in self._unplayed
        )
        return f"The request differs from {self.path} at {min(candidates, key=len)[0]}"


class _Through:
    """A cassette that records through an agent's own transport."""

    def __init__(self, cassette: Cassette, transport: Transport) -> None:
        self.is_offline = cassette.is_offline
        self._cassette, self._transport = cassette, transport

    async def send(self, request: Request) -> Response:
        return await self._cassette._send(request, self._transport)


def _matches(exchange: Exchange, line: str, body: Any) -> bool:
    return not any(differences([exchange.request, exchange.body], [line, body]))


def _headers_to_keep(response: Response) -> list[str]:
    """A 429's limits are among them if they show that its request had to be made smaller."""
    limits = idle_limits(response.headers) if response.status == 429 else {}
    return [*_KEPT_HEADERS, *(name for it in limits for name in (it.limit, it.remaining))]


def _in_playing_order(exchanges: list[Exchange]) -> list[Exchange]:
    """Each 429 or silence whose request also went through comes last: a replay need not wait."""
    served = {jsonio.encode([it.request, it.body]) for it in exchanges if it.status // 100 == 2}

    def has_passed(exchange: Exchange) -> bool:
        is_failure = exchange.status in (429, _NO_RESPONSE) and not exchange.stopped_after
        return is_failure and jsonio.encode([exchange.request, exchange.body]) in served

    return sorted(exchanges, key=has_passed)
