"""`McpServer`. Modules that import the SDK are loaded when a server is first used."""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from html import escape
from typing import TYPE_CHECKING, Any, Self, TypeVar

from yoagent import ConfigError, Message, RunContext, Tool, ToolError, Toolset
from yoagent._support import platforms
from yoagent._support.extras import require
from yoagent._support.threads import run_blocking
from yoagent.toolkits._mcp._endpoints import Address, Command
from yoagent.toolkits._mcp._filter import ToolFilter
from yoagent.toolkits._mcp._oauth import McpOAuth
from yoagent.toolkits._mcp._setup import Setup
from yoagent.toolkits._mcp._types import McpPrompt, OnElicit

if TYPE_CHECKING:
    from yoagent.toolkits._mcp._connection import Connection
    from yoagent.toolkits._mcp._link import Link
    from yoagent.toolkits._mcp._listing import Listing
    from yoagent.toolkits._mcp._login import Login

T = TypeVar("T")

TIMEOUT = 300.0
_CONNECT_TIMEOUT = 60.0
_MAX_INSTRUCTIONS = 20_000  # characters. They are sent with every request.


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
        timeout: float | None = TIMEOUT,
        connect_timeout: float | None = _CONNECT_TIMEOUT,
        required: bool = True,
        on_elicit: OnElicit | None = None,
        oauth: McpOAuth | None = None,
    ) -> None:
        for option, seconds in ("timeout", timeout), ("connect_timeout", connect_timeout):
            if seconds is not None and not seconds > 0:
                raise ConfigError(f"{option} is {seconds}. Give seconds above 0, or None.")
        self._endpoint, self._prefix = _endpoint, name_prefix
        self._timeout, self._connect_timeout = timeout, connect_timeout
        self._required, self._on_elicit, self._oauth = required, on_elicit, oauth
        self._login: Login | None = None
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
        timeout: float | None = TIMEOUT,
        connect_timeout: float | None = _CONNECT_TIMEOUT,
        required: bool = True,
        on_elicit: OnElicit | None = None,
    ) -> Self:
        """A server that runs as a child process, with no shell.

        It gets `env` and a few basic variables such as PATH and HOME, so none of your keys.
        With a `name_prefix`, tools are named `prefix__tool`. `timeout` is the seconds allowed
        for a call, `connect_timeout` those for the handshake and for listing the tools.
        A run goes on without a server that is down if it is not `required`. `on_elicit` answers
        the server's questions to the user.
        """
        folder = None if cwd is None else os.fspath(cwd)
        if not all(isinstance(word, str | os.PathLike) for word in (command, *args)):
            raise ConfigError('Give a command as separate strings: `stdio("uvx", "server", "80")`.')
        words = [os.fspath(word) for word in args]
        child = Command(os.fspath(command), words, dict(env or {}), folder)
        return cls(
            child,
            name_prefix=name_prefix,
            timeout=timeout,
            connect_timeout=connect_timeout,
            required=required,
            on_elicit=on_elicit,
        )

    @classmethod
    def http(
        cls,
        url: str,
        *,
        headers: Mapping[str, str] | None = None,
        oauth: McpOAuth | None = None,
        sse: bool | None = None,
        name_prefix: str | None = None,
        timeout: float | None = TIMEOUT,
        connect_timeout: float | None = _CONNECT_TIMEOUT,
        required: bool = True,
        on_elicit: OnElicit | None = None,
    ) -> Self:
        """A server at a URL. `headers` go with every request, and never to another origin.

        `oauth` logs in when the server asks for that. `sse` picks the older HTTP+SSE transport,
        by default if the path ends in `/sse`. The other options are those of `stdio`.
        """
        where = Address(url, dict(headers or {}), sse)
        return cls(
            where,
            name_prefix=name_prefix,
            timeout=timeout,
            connect_timeout=connect_timeout,
            required=required,
            on_elicit=on_elicit,
            oauth=oauth,
        )

    @property
    def name(self) -> str:
        """Its `name_prefix`, or else its program or origin."""
        return self._prefix or str(self._endpoint)

    async def tools(self) -> list[Tool]:
        """The server's tools now. If nothing holds it open, it is started and closed for this."""
        async with self._held() as link:
            return self._tools_of(await link.listing())

    async def prompts(self) -> list[McpPrompt]:
        """The prompts that it offers now. Raises `ConfigError` if it cannot say."""
        await _load_sdk()
        from yoagent.toolkits._mcp._prompts import list_prompts

        return await self._ask(lambda connection: list_prompts(connection.client))

    async def prompt(self, name: str, /, **arguments: str) -> list[Message]:
        """One prompt's messages, for `agent.run`. Raises `ConfigError` if the server refuses."""
        await _load_sdk()
        from yoagent.toolkits._mcp._prompts import get_prompt

        return await self._ask(lambda connection: get_prompt(connection.client, name, arguments))

    async def login(self, *, scopes: Sequence[str] = ()) -> None:
        """Log in now, and not when the server first asks. `scopes` add to the usual ones."""
        await (await self._required_login()).log_in(scopes)
        if link := self._links.get(asyncio.get_running_loop()):
            link.forget_failure()

    async def logout(self) -> bool:
        """Delete the user's tokens, and ask for them to be revoked. False if there were none."""
        return await (await self._required_login()).log_out()

    async def list_tools(self, ctx: RunContext[Any]) -> Sequence[Tool]:
        """What a run calls. From your own code, use `tools()`."""
        return self._tools_of(await self._listing())

    async def instructions(self, ctx: RunContext[Any]) -> str:
        """What the server says about using it, for the system prompt."""
        if not (text := (await self._listing()).instructions):
            return ""
        text = text[:_MAX_INSTRUCTIONS].replace("</mcp_", "<\\/mcp_")
        opening = f'<mcp_server_instructions server="{escape(self.name)}">'
        return f"{opening}\n{text}\n</mcp_server_instructions>"

    async def __aenter__(self) -> Self:
        async with self._held() as link:
            await self._listing()
            link.holders += 1
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self._release(asyncio.get_running_loop())

    def __repr__(self) -> str:
        return f"<McpServer {self._where}>"

    async def _listing(self) -> "Listing":
        async with self._held() as link:
            return await (link.listing() if self._required else link.listing_if_up())

    def _tools_of(self, listing: "Listing") -> list[Tool]:
        known, tools = self._built
        if listing != known:
            from yoagent.toolkits._mcp._tools import build_tools

            tools = build_tools(
                listing, self._prefix, self._filter, self._request, self._endpoint.redact
            )
        self._built = listing, tools
        return list(tools)

    async def _required_login(self) -> "Login":
        await _load_sdk()
        if (login := self._the_login()) is None:
            raise ConfigError(f"The MCP server {self._where} is not set up for OAuth.")
        return login

    def _the_login(self) -> "Login | None":
        """One for all event loops, since it may hold the tokens."""
        if self._login is None and self._oauth and isinstance(self._endpoint, Address):
            from yoagent.toolkits._mcp._login import Login

            self._login = Login(self._oauth, self._endpoint.url, self.name)
        return self._login

    async def _ask(self, ask: Callable[["Connection"], Awaitable[T]]) -> T:
        """A request of the application's own, whose failure no model hears."""
        try:
            return await self._request(ask)
        except ToolError as error:
            raise ConfigError(str(error)) from None

    async def _request(self, ask: Callable[["Connection"], Awaitable[T]]) -> T:
        async with self._held() as link:
            return await link.request(ask, self._timeout)

    @asynccontextmanager
    async def _held(self) -> AsyncIterator["Link"]:
        """Each event loop has its own link, since pipes and sockets belong to one."""
        loop = asyncio.get_running_loop()
        if loop not in self._links:
            self._end_abandoned_links()
            await _load_sdk()
        if loop not in self._links:
            from yoagent.toolkits._mcp._link import Link

            self._links[loop] = Link(
                Setup(
                    self._endpoint,
                    self._where,
                    self._connect_timeout,
                    self._on_elicit,
                    self._the_login(),
                )
            )
        link = self._links[loop]
        link.holders += 1
        try:
            yield link
        finally:
            await self._release(loop)

    def _end_abandoned_links(self) -> None:
        """A loop that was closed in the middle of a run can never release its link."""
        for loop in list(self._links):
            if loop.is_closed() and (link := self._links.pop(loop, None)):
                link.kill()

    async def _release(self, loop: asyncio.AbstractEventLoop) -> None:
        if link := self._links.get(loop):
            link.holders -= 1
            if not link.holders:
                await self._links.pop(loop).close()


async def _load_sdk() -> None:
    if platforms.is_webassembly():
        raise ConfigError(
            "MCP cannot work on WebAssembly, which has no processes or sockets for its SDK. "
            "Use `openapi_tools`, or function tools that call the service with `fetch`."
        )
    await run_blocking(lambda: require("mcp", "mcp"))  # most of a second, the first time
