"""Keeps one workflow execution within Temporal's limits, which it is terminated for passing.

A workflow can continue as new only between turns, and one turn may hold any number of calls and
sub-agents. So each activity first reserves the most that it could add to the history. It waits
while others are in the way, and is refused if it would not fit even alone.
"""

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from msgspec import Struct
from temporalio import workflow

from yoagent import LimitError
from yoagent.durable._wire import MAX_PAYLOAD

MAX_CALLS_IN_REPLY = 2_500

# Changing any of these changes what a history must hold, and strands running conversations.
_MAX_RUNNING = 500  # Temporal allows 2,000 pending activities
_MAX_INPUT_BYTES = 3_000_000  # and 4 MB in the message that starts a batch of them
_RESULT_BYTES_OF_REPLY = 16_000_000
_OVERHEAD_BYTES, _OVERHEAD_EVENTS = 2_000, 6  # of each activity
_PATCH = "yoagent.capacity"


class Ceiling(Struct, frozen=True):
    """The size of history up to which activities start. Temporal allows 51,200 events and 50 MB."""

    events: int
    bytes: int


# Each leaves room for the next, so that a run can always get to where it compacts and moves.
SUB_AGENT_CEILING = Ceiling(events=30_000, bytes=36_000_000)
TOOL_CEILING = Ceiling(events=44_000, bytes=43_000_000)
MODEL_CEILING = Ceiling(events=47_000, bytes=47_000_000)
RECORD_CEILING = Ceiling(events=50_000, bytes=50_000_000)


class Claim(Struct, frozen=True, kw_only=True):
    """The bytes that an activity sends, and the most that it may answer with."""

    input: int
    answer: int
    ceiling: Ceiling

    @property
    def size(self) -> int:
        return self.input + self.answer + _OVERHEAD_BYTES


def room_for_result(calls_in_reply: int) -> int:
    """The bytes that one tool result may take. The results of a reply share an allowance."""
    return min(MAX_PAYLOAD, _RESULT_BYTES_OF_REPLY // calls_in_reply)


class Capacity:
    """What the running activities have reserved, and the queue of those that wait."""

    def __init__(self) -> None:
        self._running = self._input = self._reserved = 0
        self._queue: deque[asyncio.Event] = deque()

    @asynccontextmanager
    async def reserve(self, claim: Claim) -> AsyncIterator[None]:
        """Holds room for one activity. Raises `LimitError` if the history is full."""
        must_wait = bool(self._queue) or not self._fits(claim)
        if must_wait and workflow.patched(_PATCH):
            await self._wait_for_room(claim)
        self._count(claim, +1)
        try:
            yield
        finally:
            self._count(claim, -1)
            self._wake_first()

    async def _wait_for_room(self, claim: Claim) -> None:
        woken = asyncio.Event()
        self._queue.append(woken)
        try:
            while True:
                if self._queue[0] is woken:
                    if self._fits(claim):
                        return
                    if not self._running:
                        raise LimitError(
                            "This turn has filled its Temporal history. Make fewer calls in one "
                            "turn, or give sub-agents smaller tasks.",
                            limit="the size of a Temporal history",
                        )
                await woken.wait()
                woken.clear()
        finally:
            self._queue.remove(woken)
            self._wake_first()

    def _wake_first(self) -> None:
        if self._queue:
            self._queue[0].set()

    def _fits(self, claim: Claim) -> bool:
        info, running = workflow.info(), self._running + 1
        events = info.get_current_history_length() + running * _OVERHEAD_EVENTS
        size = info.get_current_history_size() + self._reserved + claim.size
        return (
            running <= _MAX_RUNNING
            and self._input + claim.input <= _MAX_INPUT_BYTES
            and events <= claim.ceiling.events
            and size <= claim.ceiling.bytes
        )

    def _count(self, claim: Claim, sign: int) -> None:
        self._running += sign
        self._input += sign * claim.input
        self._reserved += sign * claim.size
