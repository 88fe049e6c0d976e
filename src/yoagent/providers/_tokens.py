"""Access tokens from a cloud's credential library, fetched off the event loop and reused."""

import asyncio
import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

from yoagent._support.threads import run_blocking

T = TypeVar("T")

_MARGIN = 120.0  # seconds. A token must not run out between here and the server.


class TokenCache(Generic[T]):
    """Holds a credential, and gets a new one shortly before it expires.

    Args:
        fetch: A blocking function that returns the credential and its expiry, in Unix time.
    """

    def __init__(self, fetch: Callable[[], tuple[T, float]]) -> None:
        self._fetch = fetch
        self._held: tuple[T, float] | None = None
        self._fetching = threading.Lock()
        self._loop_locks: dict[asyncio.AbstractEventLoop, asyncio.Lock] = {}

    async def get(self) -> T:
        if held := self._fresh():
            return held[0]
        # A thousand conversations wait on their loop, not in a thousand threads.
        loop = asyncio.get_running_loop()
        async with self._loop_locks.setdefault(loop, asyncio.Lock()):
            try:
                return (self._fresh() or await run_blocking(self._refresh))[0]
            finally:
                self._loop_locks.pop(loop, None)

    def _fresh(self) -> tuple[T, float] | None:
        held = self._held
        return held if held and held[1] - _MARGIN > time.time() else None

    def _refresh(self) -> tuple[T, float]:
        with self._fetching:
            self._held = held = self._fresh() or self._fetch()
            return held
