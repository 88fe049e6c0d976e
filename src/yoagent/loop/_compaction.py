"""Keeps a run's requests within the model's limits, and records each change to what they carry."""

import math
from collections.abc import Sequence
from logging import getLogger

from msgspec.structs import replace

from yoagent._pacing import RateLimit
from yoagent._records import COMPACTION
from yoagent._saved import storable
from yoagent._support.awaitables import resolved
from yoagent.cancel import CancellationToken
from yoagent.context._attachments import as_notes, over_limits, unseen
from yoagent.context._estimate import BYTES_PER_TOKEN, text_tokens
from yoagent.context._note import NOTE, summary_prompt
from yoagent.context._plan import (
    Plan,
    Room,
    dump_plan,
    load_plan,
    plan_compaction,
    plan_keeping,
    with_abandoned_prompts_cut,
)
from yoagent.context._record import Learnt, Record
from yoagent.context._view import View
from yoagent.errors import ConfigError
from yoagent.events import Compaction
from yoagent.loop._attempt import apply_before_model, attempt_without_events
from yoagent.loop._run import Run
from yoagent.loop._stop import exit_as_error
from yoagent.messages import StopReason, UserMessage
from yoagent.models._config import as_model
from yoagent.providers import CacheConfig, StreamConfig

_FULL = 0.9  # the share of the window that unseen results may fill before they are cut

logger = getLogger("yoagent")


async def forget_limits_if_lifted(run: Run, view: View, request: StreamConfig) -> bool:
    """Forget a model's learnt limits if the `RateLimit` that taught them has since been raised.

    The server's limits cannot be told from the `RateLimit`'s, so they are learnt anew if need be.
    Returns whether a record was added.
    """
    plan = None
    if configured_token_limit(run) > (view.learnt.own_limit or math.inf):
        record, key = view.restated(overhead_of(run, request)), view.model_key
        learnt = record.models[key]
        fresh = Learnt(notes=learnt.notes, notes_through=learnt.notes_through)
        windows = {model: window for model, window in record.windows.items() if model != key}
        record = replace(record, windows=windows, models=record.models | {key: fresh})
        plan = Plan(record, len(view.history))
    if plan := await _recorded(run, "lifted", view, plan):
        await _add_record(run, plan.record)
    return plan is not None


async def plan_trim(run: Run, view: View, request: StreamConfig) -> Plan | None:
    """A plan that replaces attachments over a limit with notes, and cuts abandoned prompts."""
    if run.runtime.replays_0_1():
        return None
    overhead, plan = overhead_of(run, request), None
    to_drop = over_limits(view, overhead) if view.attachments else set()
    full = view.window * _FULL
    is_overfull = view.tokens(overhead) > full and view.unseen_tokens(overhead) > full
    if to_drop or is_overfull:
        base = view.restated(overhead)
        record = as_notes(view, base, to_drop)
        if is_overfull:
            record = with_abandoned_prompts_cut(view, record, view.result_chars)
        plan = Plan(record, len(view.history)) if record != base else None
    return await _recorded(run, "trim", view, plan)


async def plan_if_full(run: Run, view: View, request: StreamConfig) -> Plan | None:
    """A plan for a compaction, if `request` needs one."""
    budget, overhead = _budget(view, request), overhead_of(run, request)
    if view.learnt.bytes:
        budget = min(budget, _budget_for_bytes(view, view.learnt.bytes, overhead))
    plan = None
    if view.tokens(overhead) > budget or view.calls > _most_calls(view):
        plan = await _plan(run, view, budget, overhead)
    return await _recorded(run, "compaction", view, plan)


async def plan_to_halve(run: Run, view: View, request: StreamConfig) -> Plan | None:
    """A plan for a compaction that was asked for, however much room is left."""
    overhead = overhead_of(run, request)
    budget = min(_budget(view, request), view.tokens(overhead))
    return await _recorded(run, "compaction", view, await _plan(run, view, budget, overhead))


async def compact(
    run: Run, plan: Plan, request: StreamConfig, *, is_recovery: bool = False
) -> Compaction:
    """Record a planned compaction, and report it."""
    before, record = current_view(run), plan.record
    assert before
    summary = ""
    if before.config.summarize and plan.removed and plan.note_chars:
        summary = await _summarize(run, before, plan)
    if summary:
        record = replace(record, summary=f"{NOTE}\n{summary}"[: max(plan.note_chars, 200)])
    overhead = overhead_of(run, request)
    if is_recovery:  # the reply is stored by now, and its usage is not that of the refused request
        before = View(run.history.messages[: plan.history_length], before.model, before.config)
        after = before.under(record)
    record = record.moved(len(run.history.messages) - plan.history_length)
    await _add_record(run, record)
    if not is_recovery:
        after = run.history.view(before.model, before.config)

    event = _compaction_event(
        before, after, overhead, is_summarized=bool(summary), is_recovery=is_recovery
    )
    run.events.emit(event)
    return event


def _compaction_event(
    before: View, after: View, overhead: int, *, is_summarized: bool, is_recovery: bool
) -> Compaction:
    has_lowered_output = after.learnt.max_tokens != before.learnt.max_tokens
    return Compaction(
        method="summarized" if is_summarized else "deterministic",
        messages_before=len(before.messages),
        messages_after=len(after.messages),
        tokens_before=before.tokens(overhead),
        tokens_after=after.tokens(overhead),
        is_recovery=is_recovery,
        attachments_left_out=max(len(before.attachments) - len(after.attachments), 0),
        max_tokens=after.learnt.max_tokens if has_lowered_output else None,
        window=after.window if after.window < before.window else None,
    )


def current_view(run: Run) -> View | None:
    """The part of the history that the next request carries. None if compaction is off."""
    config = run.team.spec.compaction
    return run.history.view(run.model, config) if config else None


def overhead_of(run: Run, request: StreamConfig) -> int:
    """The estimated tokens of a request's tools and system prompt."""
    return run.team.tool_tokens(request.tools) + text_tokens(request.system_prompt)


def default_output(run: Run, view: View) -> int | None:
    """The output limit that requests have by default. None if the user chose one."""
    if run.team.spec.max_tokens is not None:
        return None
    return view.learnt.max_tokens or view.model.max_tokens


def configured_token_limit(run: Run) -> float:
    """The most tokens that the agent's `RateLimit` lets a request have. It may be infinite."""
    limit = run.team.spec.rate_limit
    if limit is None:
        limit = run.config.spec.rate_limit
    tokens = limit.tokens_per_minute if isinstance(limit, RateLimit) else None
    return int(tokens) if tokens else math.inf


async def ask_strategy(run: Run, view: View, base: Record, target: int) -> Plan | None:
    """The plan that keeps what the application's compaction strategy chooses."""
    assert view.config.strategy
    with run.stop.token.scope(), exit_as_error():
        kept = await resolved(view.config.strategy(run.team.context, list(view.messages), target))
    if isinstance(kept, str) or not isinstance(kept, Sequence):
        raise ConfigError(f"A compaction strategy returns a list of messages, not {kept!r:.80}.")
    return plan_keeping(view, base, kept, target)


async def _add_record(run: Run, record: Record) -> None:
    await run.writer.add(run.new_record(COMPACTION, storable(record, "a compaction")))


def _budget(view: View, request: StreamConfig) -> float:
    """The most tokens that a request should have, leaving room for its reply."""
    reply = min(request.max_tokens or view.model.max_tokens or 0, view.window // 3)
    learnt = view.learnt.budget or math.inf
    return min(view.window * view.config.threshold, view.window - reply, learnt)


def _budget_for_bytes(view: View, most_bytes: int, overhead: int) -> float:
    """The tokens at which a request with these attachments nears a limit on bytes."""
    most_bytes = max(most_bytes, view.accepted(overhead).bytes)
    if sum(it.wire_bytes for it in unseen(view)) > most_bytes:
        return math.inf  # no compaction would be enough
    spare = (most_bytes * _FULL - view.load(overhead).bytes) / BYTES_PER_TOKEN
    return view.tokens(overhead) + spare * view.scale(overhead)


def _most_calls(view: View) -> float:
    if view.learnt.calls is None:
        return math.inf
    return max(view.learnt.calls, view.accepted(0).calls)


async def _plan(run: Run, view: View, budget: float, overhead: int) -> Plan | None:
    if run.runtime.replays_0_1():
        from yoagent.context._plan_0_1 import plan_as_0_1

        return plan_as_0_1(view, budget, overhead)
    base, scale = view.restated(overhead), view.scale(overhead)
    free = max(budget / scale - overhead, 0)  # in the view's own, uncalibrated tokens
    target = int(free * view.config.target / view.config.threshold)
    if view.config.strategy:
        return await ask_strategy(run, view, base, target)
    room = Room(
        target=target,
        limit=int((free + target) / 2),
        ceiling=max(free, view.window * _FULL / scale - overhead),
        calls=_most_calls(view) / 2,
    )
    return plan_compaction(view, base, room)


async def _recorded(run: Run, kind: str, view: View, plan: Plan | None) -> Plan | None:
    """The plan to act on. In a replay it is the one that was chosen the first time."""
    chosen = dump_plan(view, plan) if plan else None
    recorded = await run.runtime.recorded(kind, chosen)
    if recorded == chosen:
        return plan
    return load_plan(view, recorded) if recorded else None


async def _summarize(run: Run, view: View, plan: Plan) -> str:
    """The model's notes on what is removed, or "" if it gave none in time."""
    request = await apply_before_model(run, _request_for_summary(run, view, plan))
    cancel = CancellationToken()
    withdraw_stop = run.stop.token.on_cancel(cancel.cancel)
    withdraw_timer = run.runtime.call_later(view.config.summary_timeout, cancel.cancel)
    try:
        attempt = await attempt_without_events(
            run, request.replace(tools=(), server_tools=()), cancel
        )
    finally:
        withdraw_stop()
        withdraw_timer()
    run.stop.token.raise_if_cancelled()
    if attempt.error:
        logger.warning("No summary, so compaction lists what it removes: %s", attempt.error)
    return attempt.reply.text.strip() if attempt.reply.stop_reason is StopReason.STOP else ""


def _request_for_summary(run: Run, view: View, plan: Plan) -> StreamConfig:
    choice = view.config.summarize
    model = view.model
    if not isinstance(choice, bool):
        model = run.agent_runtime.model_for(as_model(choice))
    window = view.window if model is view.model else model.context_window
    chars = int(window * BYTES_PER_TOKEN / 2 / max(plan.record.scale, 1))
    prompt = summary_prompt(plan.removed, chars, plan.note_chars)
    return StreamConfig(
        model=model,
        messages=[UserMessage(prompt, source="library", timestamp=run.timestamp())],
        cache=CacheConfig(enabled=False),
        purpose="summary",
    )
