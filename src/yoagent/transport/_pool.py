"""One aiohttp session for each event loop, closed when that loop or the process ends."""

import asyncio
import atexit
from collections.abc import AsyncGenerator
from contextlib import suppress

import aiohttp

_pools: dict[asyncio.AbstractEventLoop, tuple[aiohttp.ClientSession, AsyncGenerator[None, None]]]
_pools = {}


async def shared_session() -> aiohttp.ClientSession:
    """The running loop's session, which is made on first use."""
    loop = asyncio.get_running_loop()
    if pool := _pools.get(loop):
        return pool[0]
    for other in list(_pools):
        if other.is_closed():
            _close_now(other)
    session = aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),  # the default, 100, would queue conversations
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
