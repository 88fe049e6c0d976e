"""Starting an activity from the workflow, and waiting for its answer."""

import asyncio
from collections.abc import Sequence
from datetime import timedelta
from itertools import count
from typing import Any

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError

from yoagent.durable import _wire
from yoagent.durable._blueprint import Registration
from yoagent.durable._capacity import AGENT_CEILING, SUB_AGENT_CEILING, Capacity, Claim
from yoagent.durable._requests import Outgoing, RemoteTool
from yoagent.durable._wire import Answer, ToolRequest, decode, encode
from yoagent.errors import NetworkError
from yoagent.loop import RunContext, Toolset
from yoagent.tools import Tool

REPEATS = 5  # attempts at what is safe to repeat, each lost with its worker


class Calls:
    """One execution's activities."""

    def __init__(self, registration: Registration) -> None:
        self.registration = registration
        self.requests: dict[int, Outgoing] = {}
        self.numbers = count()
        self.next_event = 0
        self._capacity = Capacity()

    async def run(
        self,
        name: str,
        data: bytes,
        *,
        path: _wire.Path,
        attempts: int,
        room: int = _wire.MAX_PAYLOAD,
        summary: str = "",
    ) -> tuple[Answer | None, bool]:
        """Runs an activity once there is room for it. Raises `LimitError` if there is none."""
        ceiling = SUB_AGENT_CEILING if path else AGENT_CEILING
        async with self._capacity.reserve(Claim(input=len(data), answer=room, ceiling=ceiling)):
            return await settled(self.start(name, data, attempts=attempts, summary=summary))

    def start(
        self, name: str, *args: object, attempts: int, summary: str = ""
    ) -> asyncio.Task[Any]:
        return workflow.start_activity(
            name,
            args=args,
            start_to_close_timeout=timedelta(days=7),
            heartbeat_timeout=self.registration.heartbeat_timeout,
            retry_policy=RetryPolicy(maximum_attempts=attempts),
            cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
            summary=summary or None,
        )


async def settled(activity: asyncio.Task[bytes]) -> tuple[Answer | None, bool]:
    """Its answer, if any, and whether we were cancelled. Then it is stopped, and waited for."""
    cancelled = False
    while True:
        try:
            return decode(await asyncio.shield(activity), Answer), cancelled
        except ActivityError:
            return None, cancelled
        except asyncio.CancelledError:
            if cancelled or activity.cancelled():
                raise
            cancelled = True
            activity.cancel()


class RemoteToolset(Toolset):
    """Asks once per run, since every answer enters the history."""

    def __init__(self, calls: Calls, request: ToolRequest) -> None:
        self._calls, self._request = calls, request
        self._tools: list[Tool] | None = None
        self._instructions = ""

    async def list_tools(self, ctx: RunContext[Any]) -> Sequence[Tool]:
        if self._tools is None:
            answer, cancelled = await self._calls.run(
                _wire.LIST_TOOLS, encode(self._request), path=self._request.agent, attempts=REPEATS
            )
            if cancelled:
                raise asyncio.CancelledError
            if answer is None:
                raise NetworkError("Every worker that was asked for a toolset's tools was lost.")
            if answer.failure:
                raise answer.failure.error()
            self._tools = [RemoteTool(spec, self._request.toolset) for spec in answer.tools]
            self._instructions = answer.instructions
        return self._tools

    async def instructions(self, ctx: RunContext[Any]) -> str:
        return self._instructions
