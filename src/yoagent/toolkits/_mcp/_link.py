"""A server while it is held in one event loop. It outlasts the connections that it makes."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import TypeVar

from mcp import MCPError
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from yoagent import ConfigError, ToolError
from yoagent.toolkits._mcp._clock import Clock
from yoagent.toolkits._mcp._connection import Connection
from yoagent.toolkits._mcp._listing import Listing, fetch_listing
from yoagent.toolkits._mcp._setup import Setup

T = TypeVar("T")

RETRY_SECONDS = 60.0
_NOTHING = Listing([], False, "")

logger = logging.getLogger("yoagent")


class Link:
    def __init__(self, setup: Setup) -> None:
        self.holders = 0
        self._setup, self._clock = setup, Clock()
        self._retrying: asyncio.Task[None] | None = None
        self._failure = ""
        self._connections: list[Connection] = []  # all but the last are closing
        self._listing: Listing | None = None
        self._listing_lock = asyncio.Lock()

    async def listing(self) -> Listing:
        """The last one that was had, unless a live server says that it has changed."""
        if self._listing is None and self._retrying:
            raise ConfigError(self._failure)
        return await self._fresh_listing()

    async def _fresh_listing(self) -> Listing:
        async with self._listing_lock:
            if self._listing is None or any(c.usable and c.changed for c in self._connections):
                try:
                    self._listing = await self.request(_relist, self._setup.connect_timeout)
                except ToolError as error:
                    if self._listing is None:
                        raise ConfigError(str(error)) from None
                    logger.warning("Keeping the tools as last listed. %s", error)
            return self._listing

    async def listing_if_up(self) -> Listing:
        """An empty one for a server that is down. It is waited for once, and then tried aside."""
        if self._listing is not None or self._retrying is None:
            try:
                return await self.listing()
            except ConfigError as error:
                if self._retrying is None:
                    logger.warning("Going on without one server. %s", error)
                    self._failure = str(error)
                    self._retrying = asyncio.create_task(self._retry())
        return _NOTHING

    async def _retry(self) -> None:
        login = self._setup.login
        while not (login and login.is_declined):  # or the user would be asked again and again
            await asyncio.sleep(RETRY_SECONDS)
            try:
                await self._fresh_listing()
                return
            except ConfigError as error:
                self._failure = str(error)

    def forget_failure(self) -> None:
        """Have the next listing try the server at once."""
        if self._retrying:
            self._retrying.cancel()
        self._retrying = None

    async def request(
        self, ask: Callable[[Connection], Awaitable[T]], timeout: float | None, retry: bool = True
    ) -> T:
        """Raises `ToolError`. A request that is cancelled or late is cancelled on the server."""
        connection = self._current()
        with connection.in_use():
            await connection.opened()
            try:
                with self._clock.timeout(timeout):
                    return await ask(connection)
            except TimeoutError:
                raise ToolError(connection.explain(f"did not answer in {timeout:g} s")) from None
            except ConnectionClosedError as error:
                connection.retire()
                what = "was lost during a call, which may have had its effect"
                told = connection.explain(what, error)
                raise ToolError(f"{told}\nThe next call connects again.") from None
            except Exception as error:
                if is_forgotten := _is_session_forgotten(error):
                    connection.retire()
                if not (is_forgotten and retry):
                    raise ToolError(connection.explain("gave an error", error)) from None
        return await self.request(ask, timeout, retry=False)  # refused unread, so safe to repeat

    async def close(self) -> None:
        self.forget_failure()
        for connection in self._connections:
            connection.close()
        if self._connections:
            # If this wait is cancelled, the tasks still finish their work.
            await asyncio.wait([connection.task for connection in self._connections])

    def kill(self) -> None:
        """End its processes without the event loop, which has been closed."""
        for connection in self._connections:
            connection.kill()

    def _current(self) -> Connection:
        if not (self._connections and self._connections[-1].usable):
            self._connections = [old for old in self._connections if not old.task.done()]
            self._connections.append(Connection(self._setup, self._clock))
        return self._connections[-1]


async def _relist(connection: Connection) -> Listing:
    connection.changed = False  # first, so that a change during the listing is noticed
    try:
        listing = await fetch_listing(connection.client)
    except asyncio.CancelledError:
        connection.changed = True
        raise
    connection.has_resources = listing.has_resources
    return listing


def _is_session_forgotten(error: Exception) -> bool:
    # Servers that follow the TypeScript SDK's examples say it with a 400, not the 404 specified.
    return isinstance(error, SessionNotFoundError) or (
        isinstance(error, MCPError) and error.message == "Bad Request: No valid session ID provided"
    )
