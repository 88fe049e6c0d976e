"""The `Transport` interface, its request and response, and safe redirects."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Protocol
from urllib.parse import urljoin

from yoagent._support.http import origin_of

_MAX_REDIRECTS = 5


class Request:
    """An HTTP request. `url` is already percent-encoded and is sent as it is.

    `is_repeatable` says that sending it twice does no harm, as with a call of a model. It is then
    sent again at once if a pooled connection turns out to be dead.
    """

    __slots__ = ("_pieces", "connect_timeout", "headers", "is_repeatable", "method", "url")

    def __init__(
        self,
        *,
        method: str = "POST",
        url: str,
        headers: dict[str, str] | None = None,
        body: bytes = b"",
        connect_timeout: float = 30.0,
        is_repeatable: bool = False,
    ) -> None:
        self.method = method
        self.url = url
        self.connect_timeout = connect_timeout
        self.is_repeatable = is_repeatable
        self.headers = {} if headers is None else headers
        # In pieces, so that a request that waits for its answer holds no copy of the history.
        self._pieces: Sequence[bytes] = (body,)

    @property
    def body(self) -> bytes:
        """The bytes to send."""
        return b"".join(self._pieces)

    @body.setter
    def body(self, body: bytes) -> None:
        self._pieces = (body,)

    def __repr__(self) -> str:  # headers and queries hold keys
        return f"<Request {self.method} {origin_of(self.url)}>"


class Response(Protocol):
    """A response whose body may still be arriving."""

    @property
    def status(self) -> int:
        """The HTTP status code."""

    @property
    def headers(self) -> Mapping[str, str]:
        """Looked up by lower-case name."""

    async def read(self) -> bytes:
        """The bytes that have arrived, `b""` at the end, or `NetworkError` if the body was cut."""

    def close(self) -> None:
        """Always called. Drops the connection unless the body was read to its end."""


class Transport(Protocol):
    """Sends requests. Implement it to record, replay or reroute traffic.

    One that reaches no server may set `is_offline = True`. Providers then look for no credentials.
    """

    async def send(self, request: Request) -> Response:
        """Return once the headers have come, whatever the status, or raise `NetworkError`.

        A redirect to another origin is never followed, because the headers hold keys.
        """


async def follow_redirects(
    request: Request, response: Response, send: Callable[[str], Awaitable[Response]]
) -> Response:
    """Call `send` with the address of each redirect that stays on the request's origin."""
    url, origin = request.url, origin_of(request.url)
    for _ in range(_MAX_REDIRECTS):
        keeps_method = response.status in (307, 308) or request.method in ("GET", "HEAD")
        if not (keeps_method and response.status // 100 == 3):
            break
        url = urljoin(url, response.headers.get("location", "none:"))
        if not url.startswith(f"{origin}/"):
            break
        response.close()
        response = await send(url)
    return response
