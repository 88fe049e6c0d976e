"""Follows a run of another worker, through the store."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable

import msgspec

from yoagent.stores import Leases
from yoagent.web._feed import Feed
from yoagent.web._updates import INTERRUPTED, Begin, Update
from yoagent.web._worker import TICK

_FOLLOW_SECONDS = 3.0  # how long batches keep coming after the last follower has left

logger = logging.getLogger("yoagent")


async def follow(
    leases: Leases, run_id: str, feed: Feed, stored: Callable[[], Awaitable[list[Update]]]
) -> None:
    """Fill `feed` to its end.

    Args:
        stored: Gives the answer from the history, if the run ends before its first batch.
    """
    try:
        await _copy_batches(leases, run_id, feed)
        if not feed.updates:
            feed.add(await stored())
    except Exception:
        logger.exception("Cannot follow a chat's run.")
    if not feed.has_ended:  # its worker has died
        feed.add([INTERRUPTED] if feed.updates else [Begin(run_id), INTERRUPTED])


async def _copy_batches(leases: Leases, run_id: str, feed: Feed) -> None:
    ask_again_at = 0.0
    while True:
        if time.monotonic() >= ask_again_at:
            await leases.follow(run_id, _FOLLOW_SECONDS)
            ask_again_at = time.monotonic() + _FOLLOW_SECONDS / 3
        batches, may_go_on = await leases.batches(run_id, after=len(feed.updates))
        for length, batch in batches:
            updates = msgspec.json.decode(batch, type=list[Update])
            missing = length - len(feed.updates)
            if missing > len(updates):  # an earlier batch has been cleared away
                return
            feed.add(updates[-missing:])  # batches overlap if one was published twice
        if feed.has_ended or not may_go_on:
            return
        await asyncio.sleep(TICK)
