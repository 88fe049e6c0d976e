"""Keeps a run's requests within the window, and recovers when the server says that one is not."""

from collections.abc import Sequence
from logging import getLogger

from msgspec.structs import replace

from yoagent._records import COMPACTION
from yoagent._saved import storable
from yoagent._support.awaitables import resolved
from yoagent.cancel import CancellationToken
from yoagent.context._estimate import BYTES_PER_TOKEN, text_tokens
from yoagent.context._note import summary_request
from yoagent.context._plan import Plan, dump_plan, load_plan, plan_compaction, plan_keeping
from yoagent.context._view import NOTE, View
from yoagent.errors import ConfigError, ProviderError
from yoagent.events import Compaction
from yoagent.loop._attempt import apply_before_model, attempt_aside
from yoagent.loop._run import Run
from yoagent.messages import StopReason, UserMessage
from yoagent.models._config import as_model
from yoagent.providers import CacheConfig, StreamConfig

# Bounds on a guessed window, so that one mistaken error cannot cripple a conversation.
_LEAST_GUESSED_WINDOW, _MOST_SHRINKAGE = 4_096, 4

logger = getLogger("yoagent")


async def plan_if_full(run: Run, request: StreamConfig) -> Plan | None:
    """A compaction, if `request` needs one."""
    if (view := _current_view(run)) is None:
        return None
    budget, overhead = _budget(view, view.window, request), _overhead(run, request)
    plan = None
    if view.tokens(overhead) > budget:
        plan = await _plan(run, view, budget, overhead, has_overflowed=False)
    return await _recorded(run, view, plan)


async def plan_to_halve(run: Run, request: StreamConfig) -> Plan | None:
    """A compaction that was asked for, however much room is left."""
    if (view := _current_view(run)) is None:
        return None
    overhead = _overhead(run, request)
    budget = min(_budget(view, view.window, request), view.tokens(overhead))
    plan = await _plan(run, view, budget, overhead, has_overflowed=False)
    return await _recorded(run, view, plan)


async def plan_after_overflow(run: Run, request: StreamConfig, error: ProviderError) -> Plan | None:
    """A compaction for a request that was too long. If none helps, `error` is made to say so."""
    if (view := _current_view(run)) is None:
        return None
    overhead = _overhead(run, request)
    tokens = view.tokens(overhead)
    least = max(view.window // _MOST_SHRINKAGE, _LEAST_GUESSED_WINDOW)
    guess = max(int(tokens * 0.9), view.accepted, least)
    window = min(error.window or guess, view.window)
    budget = min(_budget(view, window, request), tokens * 0.9)
    if plan := await _plan(run, view, budget, overhead, has_overflowed=True):
        windows = view.record.windows | {view.window_key: window}
        plan = replace(plan, record=replace(plan.record, windows=windows))
    if (plan := await _recorded(run, view, plan)) is None:
        error.args = (
            f"{error} Nothing more can be removed: the latest message, with the system prompt and "
            "the tools, is too long for this model. Shorten it, or use a larger model.",
        )
    return plan


async def compact(run: Run, plan: Plan, request: StreamConfig) -> Compaction:
    """Record a planned compaction, and report it."""
    before, record = _current_view(run), plan.record
    assert before
    summary = ""
    if before.config.summarize and plan.removed and plan.note_chars:
        summary = await _summarize(run, before, plan)
    if summary:
        record = replace(record, summary=f"{NOTE}\n{summary}"[: max(plan.note_chars, 200)])
    record = record.moved(len(run.history.messages) - plan.history_length)  # hooks may have added
    await run.writer.add(run.new_record(COMPACTION, storable(record, "a compaction")))

    after, overhead = run.history.view(before.model, before.config), _overhead(run, request)
    event = Compaction(
        method="summarized" if summary else "deterministic",
        messages_before=len(before.messages),
        messages_after=len(after.messages),
        tokens_before=before.tokens(overhead),
        tokens_after=after.tokens(overhead),
    )
    run.events.emit(event)
    return event


def _current_view(run: Run) -> View | None:
    """None if compaction is off."""
    config = run.team.spec.compaction
    return run.history.view(run.model, config) if config else None


def _budget(view: View, window: int, request: StreamConfig) -> float:
    """The most tokens that a request should have, leaving room for its reply."""
    reply = min(request.max_tokens or view.model.max_tokens or 0, window // 3)
    return min(window * view.config.threshold, window - reply)


def _overhead(run: Run, request: StreamConfig) -> int:
    return run.team.tool_tokens(request.tools) + text_tokens(request.system_prompt)


async def _plan(
    run: Run, view: View, budget: float, overhead: int, *, has_overflowed: bool
) -> Plan | None:
    scale = view.scale(overhead)
    room = max(budget / scale - overhead, 0)  # in the view's own, uncalibrated tokens
    target = int(room * view.config.target / view.config.threshold)
    plan = None
    if view.config.strategy:
        plan = await _ask_strategy(run, view, target)
    # A strategy that cannot shorten a refused request must not leave the conversation stuck.
    if plan is None and (has_overflowed or not view.config.strategy):
        plan = plan_compaction(view, target, int((room + target) / 2), desperate=has_overflowed)
    return plan and replace(plan, record=replace(plan.record, scale=round(scale, 3)))


async def _recorded(run: Run, view: View, plan: Plan | None) -> Plan | None:
    """The plan to act on. In a replay it is the one that was chosen the first time."""
    chosen = dump_plan(view, plan) if plan else None
    recorded = await run.runtime.recorded("compaction", chosen)
    if recorded == chosen:
        return plan
    return load_plan(view, recorded) if recorded else None


async def _ask_strategy(run: Run, view: View, target: int) -> Plan | None:
    assert view.config.strategy
    with run.stop.token.scope():
        kept = await resolved(view.config.strategy(run.team.context, list(view.messages), target))
    if isinstance(kept, str) or not isinstance(kept, Sequence):
        raise ConfigError(f"A compaction strategy returns a list of messages, not {kept!r:.80}.")
    return plan_keeping(view, kept, target)


async def _summarize(run: Run, view: View, plan: Plan) -> str:
    """The model's notes on what is removed, or "" if it gave none in time."""
    choice = view.config.summarize
    model = view.model
    if not isinstance(choice, bool):
        model = run.agent_runtime.model_for(as_model(choice))
    window = view.window if model is view.model else model.context_window
    chars = int(window * BYTES_PER_TOKEN / 2 / max(plan.record.scale, 1))
    prompt = summary_request(plan.removed, chars, plan.note_chars)
    request = StreamConfig(
        model=model,
        messages=[UserMessage(prompt, source="library", timestamp=run.timestamp())],
        cache=CacheConfig(enabled=False),
        purpose="summary",
    )
    request = await apply_before_model(run, request)

    cancel = CancellationToken()
    withdraw_stop = run.stop.token.on_cancel(cancel.cancel)
    withdraw_timer = run.runtime.call_later(view.config.summary_timeout, cancel.cancel)
    try:
        attempt = await attempt_aside(run, request.replace(tools=()), cancel)
    finally:
        withdraw_stop()
        withdraw_timer()
    run.stop.token.raise_if_cancelled()
    if attempt.error:
        logger.warning("No summary, so compaction lists what it removes: %s", attempt.error)
    return attempt.reply.text.strip() if attempt.reply.stop_reason is StopReason.STOP else ""
