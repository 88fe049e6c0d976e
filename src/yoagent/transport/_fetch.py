"""The transport over the `fetch` of Pyodide's host: a browser, Node or a Cloudflare Worker.

JavaScript is handed only copies, never a Python object, so there is no proxy to destroy.
"""

import functools
import importlib
from collections.abc import Mapping
from typing import Any

from yoagent._support.http import origin_of
from yoagent.errors import ApiError, ConfigError, NetworkError
from yoagent.transport._base import Request, Response, follow_redirects

# A browser drops these too, but sends its own.
_SET_BY_HOST = ("accept-encoding", "connection", "content-length", "host", "user-agent")


class FetchTransport:
    """Leaves `connect_timeout` to the host: `fetch` does not say when it has connected, and
    to time the headers instead would cut off a server that is loading its model.
    """

    @functools.cached_property
    def _js(self) -> Any:
        return importlib.import_module("js")

    @functools.cached_property
    def _ffi(self) -> Any:
        return importlib.import_module("pyodide.ffi")

    async def send(self, request: Request) -> Response:
        send = functools.partial(self._send, request)
        return await follow_redirects(request, await send(request.url), send)

    async def _send(self, request: Request, url: str) -> Response:
        origin = origin_of(url)
        outgoing = self._prepare(request, url, origin)
        controller = self._js.AbortController.new()
        try:
            response = await self._js.fetch(outgoing, signal=controller.signal)
        except self._ffi.JsException as error:
            raise NetworkError(f"Cannot reach {origin}: {self._diagnose(error)}.") from None
        except BaseException:
            controller.abort()  # cancelling the task alone leaves the connection open
            raise
        if response.type == "opaqueredirect":
            controller.abort()
            raise ApiError(
                f"{origin} redirected the request, and the browser does not say where. "
                "That is not followed, to keep the key safe. Set `base_url` to the right address."
            )
        return _Response(response, controller, origin)

    def _prepare(self, request: Request, url: str, origin: str) -> Any:
        headers, body = request.headers, request.body
        if "anthropic-version" in headers:  # Anthropic refuses a web page that does not opt in
            headers = {"anthropic-dangerous-direct-browser-access": "true"} | headers
        try:
            outgoing = self._js.Request.new(
                url,
                method=request.method,
                headers=self._ffi.to_js(list(headers.items())),
                body=self._ffi.to_js(body) if body else None,
                redirect="manual",
            )
        except self._ffi.JsException:  # whose message quotes the header or the address
            raise ConfigError(
                f"The request to {origin} has a key, header or address that `fetch` cannot carry. "
                "Look for a line break in them, a password in the address, or a body on a GET."
            ) from None
        for name in headers:
            if not (outgoing.headers.has(name) or name.lower() in _SET_BY_HOST):
                raise ConfigError(
                    f"A browser does not let a page send the header {name!r}. "
                    "Leave it out, or add it in a proxy of your own."
                )
        return outgoing

    def _diagnose(self, error: Exception) -> str:
        if not hasattr(self._js, "crossOriginIsolated"):  # which only browsers have
            return _reason(error)
        return (
            f"it is down, or its CORS rules do not admit pages from {self._js.origin}. "
            "Only the browser's console says which. Check the address, allow this page's origin "
            "on the server, or go through a proxy of your own"
        )


class _Response:
    __slots__ = ("_controller", "_origin", "_reader", "headers", "status")

    def __init__(self, response: Any, controller: Any, origin: str) -> None:
        self._controller = controller
        self._origin = origin
        self._reader = response.body.getReader() if response.body else None
        self.status: int = response.status
        self.headers: Mapping[str, str] = dict(response.headers.entries())

    async def read(self) -> bytes:
        try:
            while self._reader:
                part = await self._reader.read()
                if part.done:
                    self._reader = None
                elif chunk := part.value.to_bytes():
                    return bytes(chunk)
        except Exception as error:
            raise NetworkError(f"The reply of {self._origin} was cut: {_reason(error)}.") from None
        return b""

    def close(self) -> None:
        if self._reader:  # a connection whose body has ended can be used again
            self._controller.abort()


def _reason(error: Exception) -> str:
    cause = getattr(error, "cause", None) or error  # Node's own message is only "fetch failed"
    return str(getattr(cause, "message", None) or getattr(cause, "code", cause)).rstrip(". \n")
