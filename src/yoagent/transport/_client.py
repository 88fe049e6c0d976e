"""One request through aiohttp, with its errors turned into ours."""

import functools
from collections.abc import Mapping, Sequence
from ssl import SSLContext

import aiohttp
from aiohttp.abc import AbstractStreamWriter
from yarl import URL

from yoagent._support.http import origin_of
from yoagent._support.network import authority_variables, proxy_for, tls_context
from yoagent._support.secrets import Redactor
from yoagent.errors import ConfigError, NetworkError
from yoagent.transport._base import Request, Response
from yoagent.transport._pool import Checkout, checkout, shared_session

_LARGE_BODY = 128 * 2**10

_aiohttp_trusts: tuple[str | None, str | None] | None = None


def note_aiohttp_is_fresh() -> None:
    """aiohttp has just read the authorities, at its import. Reading them again takes some 20 ms."""
    global _aiohttp_trusts
    _aiohttp_trusts = authority_variables()


async def send(
    request: Request, session: aiohttp.ClientSession | None, ssl: SSLContext | None, url: str
) -> Response:
    """Send `request` to `url`, which differs from its own after a redirect."""
    origin = origin_of(request.url)
    proxy = None
    if session is None:
        session, proxy = await shared_session(), proxy_for(origin)
        if origin.startswith("https") and not ssl and authority_variables() != _aiohttp_trusts:
            ssl = tls_context()
    # Errors are raised `from None` because aiohttp's own carry the request's headers.
    try:
        response = await _past_dead_connections(request, session, url, proxy, ssl)
    except aiohttp.ClientConnectorCertificateError as error:
        raise NetworkError(
            f"The certificate of {origin} is not trusted: {error.certificate_error}. "
            "Point SSL_CERT_FILE or SSL_CERT_DIR at the authority that issued it."
        ) from None
    except TimeoutError:
        seconds = request.connect_timeout
        raise NetworkError(f"Cannot connect to {origin} within {seconds:g} s.") from None
    except (aiohttp.ClientError, OSError) as error:
        route = " through the proxy" if proxy else ""
        reason = _without_credentials(_reason(error), url, proxy or "")
        raise NetworkError(f"Cannot reach {origin}{route}: {reason}.") from None
    except ValueError:
        raise ConfigError(
            f"The request to {origin} has a key, header or address that HTTP cannot carry. "
            "Look for a line break in them."
        ) from None
    return _Response(response, origin)


async def _past_dead_connections(
    request: Request,
    session: aiohttp.ClientSession,
    url: str,
    proxy: str | None,
    ssl: SSLContext | None,
) -> aiohttp.ClientResponse:
    """An idle connection may die unnoticed, and then so have its neighbours, most likely."""
    has_body = any(request._pieces)
    token = checkout.set(connection := Checkout())
    try:
        while True:
            try:
                return await session.request(
                    request.method,
                    URL(url, encoded=True),
                    headers=request.headers,
                    data=_Body(request._pieces) if has_body else None,
                    skip_auto_headers=None if has_body else ("Content-Type",),
                    allow_redirects=False,
                    raise_for_status=False,
                    timeout=_timeout(request.connect_timeout),
                    proxy=proxy,
                    ssl=ssl or True,
                )
            except (aiohttp.ClientConnectionError, ConnectionError):
                if not (connection.was_reused and request.is_repeatable):
                    raise
                connection.needs_new = True  # so there is one more try at most
    finally:
        checkout.reset(token)


@functools.lru_cache(maxsize=16)
def _timeout(connect: float) -> aiohttp.ClientTimeout:
    return aiohttp.ClientTimeout(connect=connect)


class _Body(aiohttp.Payload):
    """A request body in pieces, which are joined only while it is written."""

    _value: Sequence[bytes]

    def __init__(self, pieces: Sequence[bytes]) -> None:
        super().__init__(pieces)
        self._size = sum(map(len, pieces))

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        return b"".join(self._value).decode(encoding, errors)

    async def as_bytes(self, encoding: str = "utf-8", errors: str = "strict") -> bytes:
        return b"".join(self._value)

    async def write(self, writer: AbstractStreamWriter) -> None:
        await self.write_with_length(writer, None)

    async def write_with_length(
        self, writer: AbstractStreamWriter, content_length: int | None
    ) -> None:
        body = b"".join(self._value)[:content_length]
        if len(body) > _LARGE_BODY:  # aiohttp would copy it to the headers, which costs more
            writer.send_headers()
        await writer.write(body)


class _Response:
    __slots__ = ("_origin", "_response", "status")

    def __init__(self, response: aiohttp.ClientResponse, origin: str) -> None:
        self._response = response
        self._origin = origin
        self.status = response.status

    @property
    def headers(self) -> Mapping[str, str]:
        return self._response.headers

    async def read(self) -> bytes:
        try:
            return await self._response.content.readany()
        except Exception as error:
            raise NetworkError(f"The reply of {self._origin} was cut: {_reason(error)}.") from None

    def close(self) -> None:
        if not self._response.closed:  # else the body has ended, and the pool has the connection
            self._response.close()


def _without_credentials(text: str, *urls: str) -> str:
    """aiohttp quotes an address that it cannot use, the proxy's too."""
    redactor = Redactor()
    for url in urls:
        redactor.add_url(url)
    return redactor.redact(text)


def _reason(error: Exception) -> str:
    if isinstance(getattr(error, "os_error", None), ConnectionRefusedError):
        return "connection refused. Check the address, and that the server is running"
    text = getattr(error, "message", None) or getattr(error, "strerror", None) or error
    return " ".join(str(text).split()).rstrip(".") or type(error).__name__
