"""The SDK's HTTP client, with the proxies and authorities that model calls use."""

from typing import Any

import httpx2

from yoagent._support.http import origin_of
from yoagent._support.network import proxy_for, tls_context


def web_client(**options: Any) -> httpx2.AsyncClient:
    return httpx2.AsyncClient(transport=_ByOrigin(), trust_env=False, **options)


class _ByOrigin(httpx2.AsyncBaseTransport):
    """Chooses the proxy for each request, since a login reaches hosts that only a server knows."""

    def __init__(self) -> None:
        self._by_proxy: dict[str | None, httpx2.AsyncHTTPTransport] = {}

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        proxy = proxy_for(origin_of(str(request.url)))
        if proxy not in self._by_proxy:
            self._by_proxy[proxy] = httpx2.AsyncHTTPTransport(
                proxy=proxy, verify=tls_context(), trust_env=False
            )
        return await self._by_proxy[proxy].handle_async_request(request)

    async def aclose(self) -> None:
        for transport in self._by_proxy.values():
            await transport.aclose()
