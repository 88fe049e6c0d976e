"""A transport that keeps a copy of each exchange."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from yoagent._support.secrets import Redactor, public_url
from yoagent.transport import Request, Response, default_transport

_MAX_BODY_BYTES = 2**20
# Any other header may hold a key, a cookie or an account's name, so only its name is kept.
_PLAIN_HEADERS = ("content-type", "anthropic-version", "retry-after", "server")


@dataclass
class Exchange:
    request: Request
    status: int | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    body: bytearray = field(default_factory=bytearray)

    def without_secrets(self) -> dict[str, object]:
        redactor = Redactor()
        redactor.add_url(self.request.url)
        redactor.add_headers(self.request.headers)

        def text(data: bytes | bytearray) -> str:
            return redactor.redact_truncated(data.decode(errors="backslashreplace"))

        def shown(headers: Mapping[str, str]) -> dict[str, str]:
            return {
                name: redactor.redact(value) if _is_plain(name.lower()) else "[left out]"
                for name, value in headers.items()
            }

        return {
            "url": redactor.redact(public_url(self.request.url)),
            "request_headers": shown(self.request.headers),
            "request": text(self.request.body),
            "status": self.status,
            "response_headers": shown(self.headers),
            "response": text(self.body),
        }


def _is_plain(header: str) -> bool:
    return header in _PLAIN_HEADERS or header.endswith(("request-id", "requestid"))


class Recorder:
    def __init__(self) -> None:
        self.exchanges: list[Exchange] = []
        self._transport = default_transport()

    async def send(self, request: Request) -> Response:
        self.exchanges.append(exchange := Exchange(request))
        response = await self._transport.send(request)
        exchange.status, exchange.headers = response.status, dict(response.headers)
        return _RecordedResponse(response, exchange.body)


class _RecordedResponse:
    def __init__(self, response: Response, copy: bytearray) -> None:
        self.status, self.headers = response.status, response.headers
        self._response, self._copy = response, copy

    async def read(self) -> bytes:
        data = await self._response.read()
        self._copy += data[: _MAX_BODY_BYTES - len(self._copy)]
        return data

    def close(self) -> None:
        self._response.close()
