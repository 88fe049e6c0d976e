"""One budget for all the runs of a job."""

import asyncio
from bisect import insort
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from itertools import count
from operator import attrgetter
from typing import Any, NamedTuple

from yoagent.errors import ConfigError, LimitError
from yoagent.events import AgentEnd, Event
from yoagent.extensions._budget import RequestsUnderWay
from yoagent.loop import AgentSpec, Extension, RunContext
from yoagent.models import ModelConfig
from yoagent.providers import StreamConfig


class BudgetReached(LimitError):
    """The job's budget ended this run, so a checkpoint does not count it as done."""


class _Waiter(NamedTuple):
    """A request that waits until the budget can cover it."""

    run: int
    """Its run's number. The lowest is the oldest."""
    wake: asyncio.Event


class JobBudget(Extension[Any]):
    """Like `Budget`, for many runs at once.

    As the money runs out their requests take turns, so the total is over by at most about one.
    """

    sub_agent_hooks = ("around_model",)

    def __init__(self, max_usd: float, spec: AgentSpec) -> None:
        if not (isinstance(max_usd, int | float) and max_usd >= 0):  # NaN fails this too
            raise ConfigError(f"max_usd is a number of dollars, 0 or more, not {max_usd!r}.")
        for model in spec.models:
            _require_price(model)
        self._max_usd = max_usd
        self._spent_usd = 0.0
        self._has_lost_count = False
        self._requests = RequestsUnderWay()
        self._numbers = count()
        self._waiting: list[_Waiter] = []
        self._ended_runs, self._ended_usd = 0, 0.0

    def add(self, dollars: float) -> None:
        self._spent_usd += dollars

    def note_run(self, dollars: float | None) -> None:
        """A run has ended, at this cost."""
        if dollars:
            self._ended_runs, self._ended_usd = self._ended_runs + 1, self._ended_usd + dollars

    def can_afford(self, runs: int) -> bool:
        """Whether what is left would pay for so many average runs. Raises if nothing is left."""
        return runs * self._ended_usd <= self.dollars_left() * self._ended_runs

    def dollars_left(self) -> float:
        """What may still be spent. Raises `BudgetReached` if that is nothing, or is unknown."""
        if self._has_lost_count:
            raise BudgetReached(
                "The job's budget lost count: part of its spend has no known price. Give each "
                "model a `cost`, and each `ctx.spend` its dollars."
            )
        if self._spent_usd >= self._max_usd:
            raise BudgetReached(
                f"Reached the job's budget (${self._spent_usd:g} of ${self._max_usd:g}). "
                "Raise `max_usd` to go on from its checkpoint."
            )
        return self._max_usd - self._spent_usd

    @asynccontextmanager
    async def around_model(
        self, ctx: RunContext[Any], config: StreamConfig, /
    ) -> AsyncIterator[None]:
        # A sub-agent's error is only a tool result to its parent, so it is kept to stop that too.
        if config.model.cost is None:
            ctx.root.state["unpriced"] = config.model
        _require_price(ctx.root.state.get("unpriced", config.model))
        self._count(ctx.root)
        await self._wait_for_turn(ctx.root.state.setdefault("number", next(self._numbers)))
        with self._requests.under_way(config, ctx):
            try:
                yield
            finally:
                self._count(ctx.root)
                self._wake_first()

    async def _wait_for_turn(self, run: int) -> None:
        """The oldest run goes first. In equal turns, all would be half done when the money ends."""
        waiter = _Waiter(run, asyncio.Event())
        insort(self._waiting, waiter, key=attrgetter("run"))
        try:
            while not self._may_go(waiter):
                waiter.wake.clear()
                await waiter.wake.wait()
        finally:
            self._waiting.remove(waiter)
            self._wake_first()

    def _may_go(self, waiter: _Waiter) -> bool:
        if self._waiting[0] is not waiter:
            return False
        return not self._requests.could_cost(self.dollars_left())

    def _wake_first(self) -> None:
        if self._waiting:
            self._waiting[0].wake.set()

    def on_event(self, ctx: RunContext[Any], event: Event, /) -> None:
        if isinstance(event, AgentEnd):  # a hook may have spent something since the last request
            self._count(ctx.root)

    def _count(self, root: RunContext[Any]) -> None:
        """Adds what the run has spent since it was last counted."""
        if root.cost_usd is None:
            self._has_lost_count = True
            return
        self.add(root.cost_usd - root.state.get("counted_usd", 0.0))
        root.state["counted_usd"] = root.cost_usd


def _require_price(model: ModelConfig) -> None:
    if model.cost is None:
        raise ConfigError(
            f"`max_usd` needs the price of {model.provider}:{model.id}. Give its ModelConfig "
            "`cost=CostConfig(input=..., output=...)`, in dollars per million tokens."
        )
