"""`McpServer`. Modules that import the SDK are loaded when a server is first used."""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any, Self

from yoagent import ConfigError, RunContext, Tool, Toolset
from yoagent._support import platforms
from yoagent._support.extras import require
from yoagent.toolkits._mcp._endpoints import Address, Command
from yoagent.toolkits._mcp._filter import ToolFilter

if TYPE_CHECKING:
    from yoagent.toolkits._mcp._connection import Connection
    from yoagent.toolkits._mcp._link import Link
    from yoagent.toolkits._mcp._listing import Listing

_TIMEOUT = 300.0
_CONNECT_TIMEOUT = 60.0


class McpServer(Toolset):
    """The tools of an MCP server. Make one with `stdio` or `http`, and pass it in `tools=`.

    It connects when a run starts and closes when the last run ends. `async with server:` keeps
    it open in between.
    """

    def __init__(
        self,
        _endpoint: Command | Address,
        _filter: ToolFilter | None = None,
        /,
        *,
        name_prefix: str | None,
        timeout: float | None = _TIMEOUT,
        connect_timeout: float | None = _CONNECT_TIMEOUT,
    ) -> None:
        for option, seconds in ("timeout", timeout), ("connect_timeout", connect_timeout):
            if seconds is not None and not seconds > 0:
                raise ConfigError(f"{option} is {seconds}. Give seconds above 0, or None.")
        self._endpoint, self._prefix = _endpoint, name_prefix
        self._timeout, self._connect_timeout = timeout, connect_timeout
        self._where = f"{name_prefix} ({_endpoint})" if name_prefix else str(_endpoint)
        self._filter = _filter or ToolFilter()
        self._links: dict[asyncio.AbstractEventLoop, Link] = {}
        self._built: tuple[Listing | None, Sequence[Tool]] = (None, ())

    @classmethod
    def stdio(
        cls,
        command: str | os.PathLike[str],
        *args: str | os.PathLike[str],
        env: Mapping[str, str] | None = None,
        cwd: str | os.PathLike[str] | None = None,
        name_prefix: str | None = None,
        timeout: float | None = _TIMEOUT,
        connect_timeout: float | None = _CONNECT_TIMEOUT,
    ) -> Self:
        """A server that runs as a child process, with no shell.

        It gets `env` and a few basic variables such as PATH and HOME, so none of your keys.
        With a `name_prefix`, tools are named `prefix__tool`. `timeout` is the seconds allowed
        for a call, `connect_timeout` those for the handshake and for listing the tools.
        """
        folder = None if cwd is None else os.fspath(cwd)
        if not all(isinstance(word, str | os.PathLike) for word in (command, *args)):
            raise ConfigError('Give a command as separate strings: `stdio("uvx", "server", "80")`.')
        words = [os.fspath(word) for word in args]
        child = Command(os.fspath(command), words, dict(env or {}), folder)
        return cls(child, name_prefix=name_prefix, timeout=timeout, connect_timeout=connect_timeout)

    @classmethod
    def http(
        cls,
        url: str,
        *,
        headers: Mapping[str, str] | None = None,
        sse: bool | None = None,
        name_prefix: str | None = None,
        timeout: float | None = _TIMEOUT,
        connect_timeout: float | None = _CONNECT_TIMEOUT,
    ) -> Self:
        """A server at a URL. `headers` go with every request, and never to another origin.

        `sse` picks the older HTTP+SSE transport, by default if the path ends in `/sse`. The
        other options are those of `stdio`.
        """
        where = Address(url, dict(headers or {}), sse)
        return cls(where, name_prefix=name_prefix, timeout=timeout, connect_timeout=connect_timeout)

    async def tools(self) -> list[Tool]:
        """The server's tools now. If nothing holds it open, it is started and closed for this."""
        async with self._held() as link:
            listing = await link.listing()
        known, tools = self._built
        if listing != known:
            from yoagent.toolkits._mcp._tools import build_tools

            tools = build_tools(
                listing, self._prefix, self._filter, self._request, self._endpoint.redact
            )
        self._built = listing, tools
        return list(tools)

    async def list_tools(self, ctx: RunContext[Any]) -> Sequence[Tool]:
        """What a run calls. From your own code, use `tools()`."""
        return await self.tools()

    async def __aenter__(self) -> Self:
        async with self._held() as link:
            await link.listing()
            link.holders += 1
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self._release(asyncio.get_running_loop())

    def __repr__(self) -> str:
        return f"<McpServer {self._where}>"

    async def _request(self, ask: Callable[["Connection"], Awaitable[Any]]) -> Any:
        async with self._held() as link:
            return await link.request(ask, self._timeout)

    @asynccontextmanager
    async def _held(self) -> AsyncIterator["Link"]:
        """Each event loop has its own link, since pipes and sockets belong to one."""
        if platforms.is_webassembly():
            raise ConfigError(
                "MCP cannot work on WebAssembly, which has no processes or sockets for its SDK. "
                "Use `openapi_tools`, or function tools that call the service with `fetch`."
            )
        loop = asyncio.get_running_loop()
        if loop not in self._links:
            await asyncio.to_thread(require, "mcp", "mcp")  # most of a second, the first time
        if loop not in self._links:
            from yoagent.toolkits._mcp._link import Link

            label = f"The MCP server {self._where}"
            self._links[loop] = Link(self._endpoint, label, self._connect_timeout)
        link = self._links[loop]
        link.holders += 1
        try:
            yield link
        finally:
            await self._release(loop)

    async def _release(self, loop: asyncio.AbstractEventLoop) -> None:
        if link := self._links.get(loop):
            link.holders -= 1
            if not link.holders:
                await self._links.pop(loop).close()
