"""Follows the runs of other workers, through the store."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from typing import TypeAlias

import msgspec

from yoagent._support.awaitables import start_task
from yoagent.stores import Leases
from yoagent.web._feed import Feed
from yoagent.web._updates import (
    INTERRUPTED,
    Ask,
    Begin,
    CallReady,
    Erase,
    Result,
    Step,
    Update,
    without_erased,
)
from yoagent.web._worker import TICK

_Stored: TypeAlias = Callable[[], Awaitable[list[Update]]]

_FOLLOW_SECONDS = 3.0  # how long batches keep coming after they were last asked for

logger = logging.getLogger("yoagent")


class Followers:
    """One copy of a run's feed serves all its readers here, for as long as it has any."""

    def __init__(self, leases: Leases) -> None:
        self._leases = leases
        self._following: dict[str, tuple[Feed, asyncio.Task[None]]] = {}

    def feed_of(self, run_id: str, stored: _Stored) -> Feed:
        """`stored` gives the answer from the history, if the run ends before its first batch."""
        if run_id not in self._following:
            feed = Feed()
            self._following[run_id] = feed, start_task(self._fill, run_id, feed, stored)
        return self._following[run_id][0]

    async def stop_all(self) -> None:
        tasks = [task for _, task in self._following.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _fill(self, run_id: str, feed: Feed, stored: _Stored) -> None:
        try:
            await self._copy_batches(run_id, feed)
            if not feed.updates:
                feed.add(await stored())
        except Exception:
            logger.exception("Cannot follow a chat's run.")
        finally:
            del self._following[run_id]
            if not feed.has_ended:
                feed.add(
                    _after_lost_worker(feed.updates)
                    if feed.updates
                    else [Begin(run_id), INTERRUPTED]
                )

    async def _copy_batches(self, run_id: str, feed: Feed) -> None:
        while True:
            await self._leases.follow(run_id, _FOLLOW_SECONDS)
            ask_again_at = time.monotonic() + _FOLLOW_SECONDS / 3
            while time.monotonic() < ask_again_at:
                if not await self._copy_new(run_id, feed):
                    return
                await asyncio.sleep(TICK)
            if not feed.readers:
                return

    async def _copy_new(self, run_id: str, feed: Feed) -> bool:
        """Returns whether more may come."""
        batches, may_go_on = await self._leases.batches(run_id, after=len(feed.updates))
        for length, batch in batches:
            updates = msgspec.json.decode(batch, type=list[Update])
            missing = length - len(feed.updates)
            if missing > len(updates):  # an earlier batch has been cleared away
                return False
            feed.add(updates[-missing:])  # batches overlap if the run ended while one was written
        return may_go_on and not feed.has_ended


def _interrupted_calls(updates: list[Update]) -> list[Update]:
    """An end for each call that was running, or a page would show it running for ever."""
    kept = without_erased(updates)
    settled = {it.id for it in kept if isinstance(it, Result | Ask)}
    running = [it.id for it in kept if isinstance(it, CallReady) and it.id not in settled]
    return [Result(call_id, "error", "Interrupted.") for call_id in running]


def _after_lost_worker(updates: list[Update]) -> list[Update]:
    """A reply that was still streaming is not in the store, so it is erased."""
    for update in reversed(updates):
        if isinstance(update, CallReady) and not update.is_in_reply:
            return [*_interrupted_calls(updates), INTERRUPTED]
        if isinstance(update, Step):
            has_content = not isinstance(updates[-1], Step | Erase)
            return [Erase(), INTERRUPTED] if has_content else [INTERRUPTED]
    return [INTERRUPTED]
