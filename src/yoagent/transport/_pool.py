"""One aiohttp session for each event loop, closed when that loop or the process ends."""

import asyncio
import atexit
from collections.abc import AsyncGenerator
from contextlib import suppress
from contextvars import ContextVar
from typing import Any
from weakref import WeakSet

import aiohttp
from aiohttp.connector import Connection

from yoagent._support import platforms
from yoagent.transport import _fast_tls

_pools: dict[asyncio.AbstractEventLoop, tuple[aiohttp.ClientSession, AsyncGenerator[None, None]]]
_pools = {}


class Checkout:
    """What one request asks of the pool, and what it got. aiohttp has no argument for either."""

    __slots__ = ("needs_new", "was_reused")

    def __init__(self) -> None:
        self.needs_new = self.was_reused = False


checkout: ContextVar[Checkout] = ContextVar("checkout")


class _Connector(aiohttp.TCPConnector):
    """Tells a request whether its connection had been idle, and can drop those that were."""

    def __init__(self) -> None:
        super().__init__(limit=0)  # the default, 100, would queue conversations
        self._used: WeakSet[Any] = WeakSet()

    async def connect(self, *args: Any, **kwargs: Any) -> Connection:
        wanted = checkout.get(None) or Checkout()
        while True:
            wanted.was_reused = False
            connection = await super().connect(*args, **kwargs)
            wanted.was_reused = connection.protocol in self._used
            if not (wanted.was_reused and wanted.needs_new):
                self._used.add(connection.protocol)
                return connection
            connection.close()

    async def _wrap_create_connection(self, *args: Any, **kwargs: Any) -> Any:
        """Opens each direct connection. TLS through a proxy's tunnel stays with asyncio."""
        is_fast = kwargs.get("ssl") and _fast_tls.is_installed()
        connector = _fast_tls.with_fast_tls(self) if is_fast else self
        return await aiohttp.TCPConnector._wrap_create_connection(connector, *args, **kwargs)


async def shared_session() -> aiohttp.ClientSession:
    """The running loop's session, which is made on first use."""
    loop = asyncio.get_running_loop()
    if pool := _pools.get(loop):
        return pool[0]
    for other in list(_pools):
        if other.is_closed():
            _close_now(other)
    session = aiohttp.ClientSession(
        connector=_Connector(),
        cookie_jar=aiohttp.DummyCookieJar(),  # unrelated users share this session
        read_bufsize=64 * 2**10,  # more read-ahead costs memory, and CPU for each event
    )
    keeper = _keep_open(loop, session)
    _pools[loop] = session, keeper
    await anext(keeper)
    return session


async def _keep_open(
    loop: asyncio.AbstractEventLoop, session: aiohttp.ClientSession
) -> AsyncGenerator[None, None]:
    """A loop has no shutdown hook, but `asyncio.run` closes the generators that are left."""
    try:
        yield
    finally:
        _pools.pop(loop, None)
        await session.close()


def _close_now(loop: asyncio.AbstractEventLoop) -> None:
    """For loops that were driven by hand and never shut down."""
    if (pool := _pools.pop(loop, None)) is None:
        return
    if loop.is_closed():
        with suppress(StopIteration):  # aiohttp awaits nothing when its loop is closed
            pool[1].aclose().send(None)
    elif loop.is_running():
        with suppress(TimeoutError):
            asyncio.run_coroutine_threadsafe(pool[0].close(), loop).result(timeout=1)
    else:
        loop.run_until_complete(pool[1].aclose())


@atexit.register
def _close_all() -> None:
    for loop in list(_pools):
        _close_now(loop)


def _disown_all() -> None:
    """A forked child shares its parent's sockets and selector, so it must close neither.

    Even a finalizer would do that, so the pools get a reference that is never given back.
    """
    if _pools:
        import ctypes

        ctypes.pythonapi.Py_IncRef(ctypes.py_object(dict(_pools)))
        _pools.clear()


platforms.after_fork(_disown_all)
