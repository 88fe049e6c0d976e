"""A run's updates, and the response that streams them."""

import asyncio
from collections.abc import Callable, Iterable

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from yoagent.web._sse import Writer
from yoagent.web._updates import End, Update

_KEEP_ALIVE = 15.0  # seconds. Proxies close a connection that is silent for long.
_MOST_AT_ONCE = 512  # updates in one write, so that a late reader blocks no one


class Feed:
    """An answer's updates, from `Begin` on. Adding never waits, so no reader holds a run back."""

    def __init__(self, updates: Iterable[Update] = ()) -> None:
        self.updates = list(updates)
        self.readers: set[Callable[[], None]] = set()
        """Each is called when there is more."""

    @property
    def has_ended(self) -> bool:
        return bool(self.updates) and isinstance(self.updates[-1], End)

    def add(self, updates: Iterable[Update]) -> None:
        self.updates += updates
        for wake in self.readers:
            wake()


class FeedResponse(Response):
    """Streams a feed to its end, or until the client leaves.

    Args:
        known: The feed's first updates, as the client has them already.
    """

    def __init__(self, feed: Feed, writer: Writer, *, known: list[Update] | None = None) -> None:
        self.status_code, self.background = 200, None
        self.init_headers(writer.headers)
        self._feed, self._writer, self._known = feed, writer, known
        self._more: asyncio.Future[None] | None = None
        self._has_left = self._is_keep_alive_due = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        watching = asyncio.create_task(self._watch(receive))
        self._feed.readers.add(self._wake)
        self._timer = asyncio.get_running_loop().call_later(_KEEP_ALIVE, self._keep_alive)
        try:
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            await self._stream(send)
            await send({"type": "http.response.body", "body": b""})
        except OSError:  # how some servers say that the client has left
            pass
        finally:
            self._timer.cancel()
            self._feed.readers.discard(self._wake)
            watching.cancel()

    async def _stream(self, send: Send) -> None:
        loop = asyncio.get_running_loop()
        updates, position = self._feed.updates, 0
        while not self._has_left:
            if position == len(updates):
                if self._feed.has_ended:
                    return
                if not self._is_keep_alive_due:
                    self._more = loop.create_future()
                    await self._more
                    continue
                data, self._is_keep_alive_due = b":\n\n", False
            elif position == 0:
                known = self._known or updates[:1]
                data, position = self._writer.begin(known), len(known)
            else:
                batch = updates[position : position + _MOST_AT_ONCE]
                data = self._writer.write(batch)
                position += len(batch)
                if len(batch) == _MOST_AT_ONCE:
                    await asyncio.sleep(0)
            if data:
                await send({"type": "http.response.body", "body": data, "more_body": True})

    def _wake(self) -> None:
        if self._more and not self._more.done():
            self._more.set_result(None)

    async def _watch(self, receive: Receive) -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        self._has_left = True
        self._wake()

    def _keep_alive(self) -> None:
        self._is_keep_alive_due = True
        self._wake()
        self._timer = asyncio.get_running_loop().call_later(_KEEP_ALIVE, self._keep_alive)
