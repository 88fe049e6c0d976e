"""An activity's heartbeats, which carry what it has so far to the clients that follow it."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count

from temporalio import activity

from yoagent import (
    AssistantMessage,
    CancellationToken,
    Delta,
    Text,
    TextDelta,
    Thinking,
    ThinkingDelta,
)
from yoagent.durable._wire import MAX_PAYLOAD, Live, LiveKind, ModelCall, ToolRequest, encode

PULSE = 0.2  # seconds between heartbeats while there is news
_QUIET_PULSES = 5  # between heartbeats with no news: only their answers bring a cancellation
_MAX_REPLY_CHARS = 200_000
_MAX_UPDATES, _MAX_UPDATE_CHARS = 100, 2_000


@contextmanager
def heartbeats(news: Callable[[], Live] = Live) -> Iterator[CancellationToken]:
    """Sends heartbeats while the block lasts. The token fires if the activity is cancelled."""

    async def beat() -> None:
        sent, quiet_pulses = news(), 0
        while True:
            await asyncio.sleep(PULSE)
            latest, quiet_pulses = news(), quiet_pulses + 1
            if latest != sent or quiet_pulses >= _QUIET_PULSES:
                activity.heartbeat(encode(latest))
                sent, quiet_pulses = latest, 0

    cancel, beats = CancellationToken(), asyncio.create_task(beat())
    try:
        yield cancel
    finally:
        beats.cancel()
        if activity.is_cancelled():
            cancel.cancel()


class PartialReply:
    """The start of a reply, for those who follow it, and to keep if it fails."""

    def __init__(self, call: ModelCall) -> None:
        self._call = call
        self._parts: dict[tuple[LiveKind, int], list[str]] = {}
        self._size = 0

    def add(self, delta: Delta) -> None:
        if isinstance(delta, TextDelta | ThinkingDelta) and self._size < _MAX_REPLY_CHARS:
            part = delta.delta[: _MAX_REPLY_CHARS - self._size]
            self._parts.setdefault((delta.type, delta.index), []).append(part)
            self._size += len(part)

    def news(self) -> Live:
        if self._call.event is None or self._call.hide_deltas:
            return Live()
        return Live(event=self._call.event, blocks=self._blocks())

    def message(self) -> AssistantMessage:
        return AssistantMessage(
            [Text(s) if kind == "text_delta" else Thinking(s) for kind, _, s in self._blocks()]
        )

    def _blocks(self) -> list[tuple[LiveKind, int, str]]:
        return [(kind, index, "".join(parts)) for (kind, index), parts in self._parts.items()]


class LatestProgress:
    """A tool's latest updates, numbered so that a client shows each once."""

    def __init__(self, call: ToolRequest) -> None:
        # The server stores each activity's last heartbeat, so the calls of a reply share that too.
        kept = max(_MAX_UPDATES * call.room // MAX_PAYLOAD, 1)
        self._call_id, self._numbers = call.call_id, count()
        self._chars = min(call.room // 16, _MAX_UPDATE_CHARS)
        self._updates: deque[tuple[int, str]] = deque(maxlen=0 if call.hide_progress else kept)

    def add(self, text: str) -> None:
        self._updates.append((next(self._numbers), text[: self._chars]))

    def news(self) -> Live:
        return Live(call_id=self._call_id, updates=list(self._updates))
