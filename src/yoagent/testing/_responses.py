"""The responses that a cassette gives: a real one that it records, and one that it replays.

Both give other tasks a turn between events. So an abort finds a replay where it found the
recording, however the network had bunched them.
"""

import asyncio
import re
from collections import deque
from collections.abc import Callable, Mapping
from typing import NoReturn

from yoagent.errors import NetworkError
from yoagent.providers._repair import random_id
from yoagent.testing._tape import Exchange, from_pieces
from yoagent.transport import Response

_TIME_TO_STOP = 5  # seconds that a replay waits for an abort or a time limit, beyond what it took
_PIECE = re.compile(rb"[^\n}]*[\n}]|[^\n}]+")  # at most a line, or one of Bedrock's frames


class Recorded:
    """A real response. `record` gets it when it is closed, with as much as had been read."""

    def __init__(self, response: Response, record: Callable[["Recorded"], None]) -> None:
        self.status = response.status
        self.headers = response.headers
        self.body = bytearray()
        self.call_ids: list[str] = []
        self.has_ended = self.was_stopped = False
        self._response = response
        self._record = record
        self._unread: deque[bytes] = deque()
        self._is_closed = False

    async def read(self) -> bytes:
        try:
            await asyncio.sleep(0)
            if not self._unread:
                self._unread.extend(_PIECE.findall(await self._response.read()))
        except asyncio.CancelledError:
            self.was_stopped = True
            raise
        piece = self._unread.popleft() if self._unread else b""
        self.body += piece
        self.has_ended = not piece
        return piece

    def new_call_id(self) -> str:
        self.call_ids.append(random_id())
        return self.call_ids[-1]

    def close(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            self._response.close()
            self._record(self)


class Replayed:
    """A recorded response."""

    def __init__(self, exchange: Exchange) -> None:
        self.status = exchange.status
        self.headers: Mapping[str, str] = exchange.headers
        self._chunks = deque(from_pieces(exchange.response))
        self._call_ids = iter(exchange.call_ids)
        self._exchange = exchange

    async def read(self) -> bytes:
        await asyncio.sleep(0)
        if self._chunks:
            return self._chunks.popleft()
        if self._exchange.is_cut:
            await break_off(self._exchange, "The reply was cut here")
        return b""

    def new_call_id(self) -> str:
        return next(self._call_ids, None) or random_id()

    def close(self) -> None:
        self._chunks.clear()


async def break_off(exchange: Exchange, what_happened: str) -> NoReturn:
    """End a replay where the recording ends. If we stopped it then, wait to be stopped again."""
    if exchange.stopped_after:
        await asyncio.sleep(exchange.stopped_after + _TIME_TO_STOP)
        what_happened = "The request was stopped here"
    raise NetworkError(f"{what_happened} when it was recorded.")
