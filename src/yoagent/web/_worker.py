"""An event loop's runs. Each is a task that outlives its request, and holds a lease in the store.

While there are any, one task looks after them all. It renews their leases, stops those that another
worker has asked it to, and publishes batches for those that another worker follows.
"""

import asyncio
import logging
import secrets
import time

from yoagent import SessionError
from yoagent._support.awaitables import start_task
from yoagent.stores import Leases
from yoagent.web._local_run import LocalRun
from yoagent.web._options import ChatLimits
from yoagent.web._requests import Refusal
from yoagent.web._updates import INTERRUPTED, Update

TICK = 0.1  # seconds between looks at the store, by a run's worker and by a follower

logger = logging.getLogger("yoagent")


class Worker:
    def __init__(self, leases: Leases, limits: ChatLimits) -> None:
        self._leases, self._limits = leases, limits
        self._id = secrets.token_hex(8)
        self._keeper: asyncio.Task[None] | None = None
        self.runs: dict[str, LocalRun] = {}
        """By their ids."""

    async def acquire(self, chat_id: str, owner: str, *, is_counted: bool = True) -> str:
        """Take a chat's lease, and return the id for its run."""
        most = self._limits.max_runs_per_caller
        lease = await self._leases.acquire(
            chat_id,
            owner=owner,
            worker=self._id,
            seconds=self._limits.lease_seconds,
            max_per_owner=most if is_counted else None,
        )
        if lease == "busy":
            raise Refusal(409, "This chat is busy. Wait for its answer, or stop it.")
        if lease == "too_many":
            raise Refusal(429, f"You have {most} chats running. Wait for one, or stop one.")
        return lease.run

    def start(self, run: LocalRun) -> None:
        """Carry out a run, and release its lease afterwards."""
        self.runs[run.id] = run
        run.task = start_task(self._carry_out, run)
        if self._keeper is None or self._keeper.done():
            self._keeper = asyncio.create_task(self._keep())

    async def stop_all(self) -> None:
        runs = list(self.runs.values())
        for run in runs:
            run.stop()
        await asyncio.gather(*(run.task for run in runs), return_exceptions=True)

    async def _carry_out(self, run: LocalRun) -> None:
        ending: list[Update] = [INTERRUPTED]
        try:
            ending = await run.feed_all_but_ending()
        finally:
            await self._finish(run, ending)

    async def _finish(self, run: LocalRun, ending: list[Update]) -> None:
        """The lease ends before the stream does, so a client's next request finds the chat free."""
        try:
            await self._leases.release(run.id, run.unpublished(ending) if run.is_followed else None)
        except SessionError as error:
            logger.error("A chat stays busy until its lease expires. %s", error)
        finally:
            del self.runs[run.id]
            run.feed.add(ending)
            if not self.runs and self._keeper:
                self._keeper.cancel()
                self._keeper = None

    async def _keep(self) -> None:
        seconds = self._limits.lease_seconds
        renewed_at = time.monotonic()
        while True:
            await asyncio.sleep(min(TICK, seconds / 6))
            now = time.monotonic()
            too_early = now - self._limits.max_run_seconds
            self._stop([run.id for run in self.runs.values() if run.started_at < too_early])
            try:
                if now > renewed_at + seconds / 3:
                    self._stop(await self._leases.renew(list(self.runs), seconds))
                    renewed_at = now
                await self._answer_signals()
            except Exception as error:  # if this task ended, every lease would run out
                logger.error("Cannot look after the running chats. %s", error)
                await asyncio.sleep(min(1.0, seconds / 6))

    async def _answer_signals(self) -> None:
        leases = await self._leases.signalled(self._id)
        self._stop([lease.run for lease in leases if lease.must_stop])
        for lease in leases:
            run = self.runs.get(lease.run)
            if run and lease.is_followed and run.published < len(run.feed.updates):
                run.is_followed = True
                length, batch = run.unpublished([])
                await self._leases.publish(run.id, length, batch)
                run.published = length

    def _stop(self, run_ids: list[str]) -> None:
        for run in filter(None, map(self.runs.get, run_ids)):
            run.stop()
