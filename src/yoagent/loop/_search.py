"""Recovery by evidence: a short search for a smaller request that the server accepts.

Nothing is stored while it goes on. `context/_tries.py` says what is tried, and in which order.
"""

from collections import deque

from msgspec import Struct

from yoagent._records import Json
from yoagent.context._plan import Plan, dump_plan, load_plan
from yoagent.context._record import REFUSALS, Record
from yoagent.context._tries import Refusal, Step, Tries, holds_new_attachment
from yoagent.context._view import View
from yoagent.errors import FailureCause, ProviderError
from yoagent.loop._compaction import (
    ask_strategy,
    configured_token_limit,
    current_view,
    default_output,
    overhead_of,
)
from yoagent.loop._run import Run
from yoagent.providers import StreamConfig

MAX_REQUESTS = 8
"""The most requests for one refusal, counting the retries that came before the search."""
_LEAST_TRIES = 3  # however many retries the user asked for
_LAST_RESORTS = (Step.BARE, Step.NO_ATTACHMENTS)


class Try(Struct, frozen=True):
    """The next request to send."""

    plan: Plan | None
    """What to leave out. None sends the refused request again, unchanged."""


class Search:
    """The tries that are left for one refused request."""

    def __init__(
        self, run: Run, view: View, request: StreamConfig, error: ProviderError, refusals: int
    ) -> None:
        is_over_rate = error.cause == FailureCause.TOKEN_RATE
        refusal = Refusal(
            cause=FailureCause(error.cause),
            stated_window=error.window,
            is_configured_limit=is_over_rate and (error.window or 0) == configured_token_limit(run),
            was_repeated=refusals > 1,
            default_output=default_output(run, view),
            tools_may_shrink=bool(run.team.active.toolsets),
        )
        self._run, self._view = run, view
        self._tries = Tries(view, overhead_of(run, request), refusal)
        self._steps = deque(self._tries.order)
        self._tries_left = max(MAX_REQUESTS - refusals, _LEAST_TRIES)
        self._latest: tuple[Step, Record | None] | None = None

    @classmethod
    def after(
        cls, run: Run, request: StreamConfig, error: ProviderError, refusals: int
    ) -> "Search | None":
        """A search, if a smaller request might cure `error`."""
        if (view := current_view(run)) is None:
            return None
        may_be_attachment = error.cause == FailureCause.UNAVAILABLE and holds_new_attachment(view)
        if error.cause in REFUSALS or may_be_attachment:
            # A view of its own: records that hooks add meanwhile must not move its positions.
            snapshot = View(list(view.history), view.model, view.config)
            return cls(run, snapshot, request, error, refusals)
        return None

    async def next_try(self) -> Try | None:
        """What to send now that the last request was refused. None if nothing is left."""
        if self._latest:
            self._tries.note_refusal(*self._latest)
        self._latest = await self._next_step() if self._tries_left else None
        self._tries_left = max(self._tries_left - 1, 0)

        chosen: Json | None = None
        if self._latest:
            _, record = self._latest
            plan = Plan(record, len(self._view.history)) if record else None
            chosen = {"plan": dump_plan(self._view, plan) if plan else None}
        recorded = await self._run.runtime.recorded("try", chosen)  # a replay's may differ
        if recorded is None:
            return None
        return Try(load_plan(self._view, recorded["plan"]) if recorded["plan"] else None)

    async def _next_step(self) -> tuple[Step, Record | None] | None:
        if self._tries_left == 1:  # the last try is the one most likely to work
            self._steps.extendleft([step for step in self._steps if step in _LAST_RESORTS])
        while self._steps:
            step = self._steps.popleft()
            if step is Step.UNCHANGED:
                return step, None
            if record := await self._by_strategy(step) or self._tries.record_for(step):
                return step, record
        return None

    async def _by_strategy(self, step: Step) -> Record | None:
        """The application's strategy's way to halve the history. Later steps do without it."""
        if step is not Step.HALF_HISTORY or not self._view.config.strategy:
            return None
        view, base, room = self._tries.start_of_halving()
        plan = await ask_strategy(self._run, view, base, room.target)
        return plan.record if plan and self._tries.is_untried(plan.record) else None
