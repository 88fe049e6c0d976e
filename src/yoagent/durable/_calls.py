"""Starts an activity from the workflow, and waits for its answer."""

import asyncio
from datetime import timedelta
from itertools import count
from typing import Any, NamedTuple

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError

from yoagent.durable import _capacity, _wire
from yoagent.durable._blueprint import Registration
from yoagent.durable._capacity import Capacity, Claim
from yoagent.durable._requests import OutgoingRequest
from yoagent.durable._wire import MAX_PAYLOAD, Outcome, Path, decode, is_in_sub_agent

SAFE_ATTEMPTS = 5  # for an activity that is safe to repeat when its worker is lost
UNTIL_IT_WORKS = 0  # Temporal's value for unlimited attempts


class Ended(NamedTuple):
    """How an activity ended."""

    outcome: Outcome | None
    """Its result. None if its worker was lost, or it was cancelled before it had one."""
    was_cancelled: bool


class Calls:
    """One execution's activities."""

    def __init__(self, registration: Registration) -> None:
        self.registration = registration
        self.started = 0
        """How many activities it has started."""
        self.requests: dict[int, OutgoingRequest] = {}
        """The requests of the model calls that are under way, for their activities to read."""
        self.request_numbers = count()
        self.next_event = 0
        """The number of the conversation's next event, which places a reply's live deltas."""
        self._capacity = Capacity()

    async def run(
        self,
        name: str,
        data: bytes,
        *,
        path: Path,
        attempts: int,
        room: int = MAX_PAYLOAD,
        summary: str = "",
    ) -> Ended:
        """Runs an activity once there is room for it. Raises `LimitError` if there is none."""
        ceiling = _capacity.TOOL_CEILING if name == _wire.CALL_TOOL else _capacity.MODEL_CEILING
        if is_in_sub_agent(path):
            ceiling = _capacity.SUB_AGENT_CEILING
        async with self._capacity.reserve(Claim(input=len(data), answer=room, ceiling=ceiling)):
            return await _wait_for(self.start(name, data, attempts=attempts, summary=summary))

    async def record(self, data: bytes) -> bytes:
        """Puts `data` in the history. A replay gets back what was put there the first time."""
        # A fixed claim, since `data` may differ in a replay.
        claim = Claim(input=0, answer=MAX_PAYLOAD, ceiling=_capacity.RECORD_CEILING)
        async with self._capacity.reserve(claim):
            recorded: bytes = await self.start(_wire.RECORD, data, attempts=UNTIL_IT_WORKS)
        return recorded

    def start(
        self, name: str, *args: object, attempts: int, summary: str = ""
    ) -> asyncio.Task[Any]:
        self.started += 1
        return workflow.start_activity(
            name,
            args=args,
            start_to_close_timeout=timedelta(days=7),
            heartbeat_timeout=self.registration.heartbeat_timeout,
            retry_policy=RetryPolicy(maximum_attempts=attempts),
            cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
            summary=summary or None,
        )


async def _wait_for(activity: asyncio.Task[bytes]) -> Ended:
    """Wait for an activity. A cancellation is passed on, and it may still have an outcome."""
    was_cancelled = False
    while True:
        try:
            return Ended(decode(await asyncio.shield(activity), Outcome), was_cancelled)
        except ActivityError:
            return Ended(None, was_cancelled)
        except asyncio.CancelledError:
            if was_cancelled or activity.cancelled():
                raise
            was_cancelled = True
            activity.cancel()
