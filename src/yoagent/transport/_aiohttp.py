"""The transport over aiohttp, which is imported at the first request."""

import functools
import importlib
import sys
from types import ModuleType
from typing import TYPE_CHECKING

from yoagent.transport._base import Request, Response, follow_redirects

if TYPE_CHECKING:
    from ssl import SSLContext

    from aiohttp import ClientSession


class AiohttpTransport:
    """Shares one connection pool per event loop, and honours proxy variables and system CAs.

    `ssl` replaces the trusted authorities. `session` is your own client, which you close.
    """

    def __init__(
        self, *, ssl: "SSLContext | None" = None, session: "ClientSession | None" = None
    ) -> None:
        self._ssl = ssl
        self._session = session

    async def send(self, request: Request) -> Response:
        """Return once the headers have come, whatever the status, or raise `NetworkError`."""
        response: Response = await _client().send(request, self._session, self._ssl, request.url)
        if response.status // 100 != 3:
            return response
        send = functools.partial(_client().send, request, self._session, self._ssl)
        return await follow_redirects(request, response, send)


@functools.cache
def _client() -> ModuleType:
    was_imported = "aiohttp" in sys.modules
    client = importlib.import_module("yoagent.transport._client")
    if not was_imported:
        client.note_aiohttp_is_fresh()
    return client
