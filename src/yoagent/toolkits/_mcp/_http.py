"""A server behind a URL. The SDK's transports follow a redirect only within its origin."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import httpx2
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from yoagent.toolkits._mcp._endpoints import Address
from yoagent.toolkits._mcp._login import Login, Pause
from yoagent.toolkits._mcp._stdio import MAX_MESSAGE_BYTES
from yoagent.toolkits._mcp._web_client import web_client

_ADVICE = {
    401: "Check the credentials in `headers`, or log in with `oauth=McpOAuth(...)`.",
    403: "Check the credentials in `headers`.",
    404: "Check the URL's path.",
    405: "Check the URL's path, and whether the server needs `sse=True`.",
}


class Remote:
    died = False

    def __init__(self, address: Address, login: Login | None, pause: Pause) -> None:
        self._address, self._login = address, login
        self._auth = login.auth(pause) if login else None
        self._status = 200

    @asynccontextmanager
    async def streams(self) -> AsyncIterator[Any]:
        url = self._address.url
        if self._address.uses_sse:
            async with sse_client(
                url, httpx_client_factory=self._client, max_sse_event_size=MAX_MESSAGE_BYTES
            ) as streams:
                yield streams
            return
        async with (
            self._client() as client,
            streamable_http_client(
                url,
                http_client=client,
                max_sse_event_size=MAX_MESSAGE_BYTES,
                keep_open_on_network_error=True,  # one failed call must not end the others
            ) as streams,
        ):
            yield streams

    def evidence(self) -> str:
        """What to add to an error: the SDK's own leave the status out."""
        if self._status < 400:
            return ""
        advice = "" if self._login and self._status == 401 else _ADVICE.get(self._status, "")
        return f" The HTTP status was {self._status}. {advice}".rstrip()

    def _client(self, *_: object, **__: object) -> httpx2.AsyncClient:
        on_request = [self._login.note_token] if self._login else []
        return web_client(
            headers={name: value.strip() for name, value in self._address.headers.items()},
            timeout=None,  # the handshake and each call have their own
            auth=self._auth,
            event_hooks={"request": on_request, "response": [self._note_status]},
        )

    async def _note_status(self, response: httpx2.Response) -> None:
        if response.request.method == "POST" or self._address.uses_sse:
            self._status = response.status_code
