"""Gets a turn's reply: asking, searching for a request that fits, and falling back."""

from msgspec import Struct
from msgspec.structs import replace

from yoagent._hints import stated_window
from yoagent.context._attachments import broken_limit
from yoagent.context._plan import Plan
from yoagent.context._record import REFUSALS
from yoagent.context._view import View, shows_acceptance
from yoagent.errors import (
    ApiError,
    ContextOverflowError,
    FailureCause,
    ProviderError,
)
from yoagent.events import ModelFallback
from yoagent.loop._account import label_of
from yoagent.loop._attempt import Attempt, attempt_unsent
from yoagent.loop._compaction import compact, current_view, overhead_of
from yoagent.loop._decisions import Retry
from yoagent.loop._retries import TRANSIENT, Retries, announce_retry, is_refused, is_refused_again
from yoagent.loop._review import review_reply, without_unreviewed
from yoagent.loop._run import Run
from yoagent.loop._toolbox import ToolChoice
from yoagent.loop._turn import Turn, make_trial_turn, make_turn
from yoagent.messages import AssistantMessage, StopReason

_OVERFLOWS_IN_0_1 = 10  # the most that version 0.1 answered with a compaction, for one turn
_CAUSES_WORTH_A_SEARCH = REFUSALS | {FailureCause.UNAVAILABLE}


class _Outcome(Struct, frozen=True):
    """The last attempt at a turn. Its reply has started, and has yet to be ended."""

    turn: Turn
    attempt: Attempt
    reduction: Plan | None = None
    """What was left out of the request, if the server refused it whole."""


async def get_reply(
    run: Run, tool_choice: ToolChoice
) -> tuple[Turn, AssistantMessage, Retry | None]:
    """The reply as it was stored, the turn that it answers, and a hook's `Retry`, if any.

    If the reply is a failed one, the run has been stopped.
    """
    outcome = await _ask_model(run, tool_choice)
    while _needs_fallback(outcome.attempt) and not run.stop.is_stopped:
        if not run.account.fall_back(outcome.turn.spec):
            break
        _announce_fallback(run, outcome.turn, outcome.attempt)
        outcome = await _ask_model(run, tool_choice)

    turn, attempt = outcome.turn, outcome.attempt
    if attempt.error:
        attempt = without_unreviewed(run, attempt)
        assert attempt.error
        run.stop.fail(attempt.error)
        await run.writer.store_reply(attempt.reply)
        if shows_acceptance(attempt.reply):  # it was aborted part way
            await _keep_reduction(run, outcome)
        return turn, attempt.reply, None
    reply, retry = await review_reply(run, attempt.reply)
    await run.writer.store_reply(reply)
    await _keep_reduction(run, outcome)
    return turn, reply, retry


async def _keep_reduction(run: Run, outcome: _Outcome) -> None:
    if outcome.reduction and run.team.spec.compaction:
        await compact(run, outcome.reduction, outcome.turn.request, is_recovery=True)


async def _ask_model(run: Run, tool_choice: ToolChoice) -> _Outcome:
    """Asks the current model, and searches for a smaller request if it refuses."""
    turn = await make_turn(run, tool_choice)
    if (error := _over_published_limit(turn)) and not run.runtime.replays_0_1():
        return _Outcome(turn, attempt_unsent(run, turn.request, error))
    retries = Retries(run, turn.spec.retry)
    first = _Outcome(turn, await retries.attempt(turn.request))
    if run.runtime.replays_0_1():
        first = await _recover_as_0_1(run, tool_choice, first, retries)
    if run.stop.is_stopped or not is_refused(first.attempt):
        return first
    if run.runtime.replays_0_1():  # asked again, since the replay may have ended meanwhile
        return first
    return await _try_smaller_requests(run, tool_choice, first, retries.attempts)


async def _try_smaller_requests(
    run: Run, tool_choice: ToolChoice, first: _Outcome, attempts: int
) -> _Outcome:
    """The outcome of the first smaller request that is not refused too, or else `first`."""
    turn, attempt, refusal = first.turn, first.attempt, first.attempt.error
    assert isinstance(refusal, ProviderError)
    if refusal.cause not in _CAUSES_WORTH_A_SEARCH:
        return first
    from yoagent.loop._search import MAX_REQUESTS, Search  # most processes never need it

    search = Search.after(run, turn.request, refusal, attempts)
    if search is None:
        return first

    retries = Retries(run, turn.spec.retry, refusal=refusal)
    while True:
        next_try = None
        with run.stop.guard():  # the reply has started, and must be ended whatever happens
            next_try = await search.next_try()
        if next_try is None:
            _add_advice(refusal)
            return first
        announce_retry(run, attempt, attempts, max(MAX_REQUESTS, attempts + 1), delay=0)
        attempts, plan = attempts + 1, next_try.plan
        tried = await make_trial_turn(run, tool_choice, plan) if plan else turn
        attempt = await retries.attempt(tried.request)
        if run.stop.is_stopped or not is_refused_again(attempt, refusal):
            return _Outcome(tried, attempt, plan)


def _over_published_limit(turn: Turn) -> ApiError | None:
    """The error for attachments that the user has just sent, and that the model cannot take."""
    view, request = turn.view, turn.request
    if view is None or not view.attachments or not broken_limit(view):
        return None
    # A hook may have scaled the pictures down, or chosen another model.
    sent = View(request.messages, request.model, view.config)
    if not (limit := broken_limit(sent)):
        return None
    message = f"Not sent: {request.model.id} takes {limit}. Send smaller or fewer attachments."
    return ApiError(message, cause=FailureCause.ATTACHMENT)


def _add_advice(error: ProviderError) -> None:
    if isinstance(error, ContextOverflowError):
        error.args = (
            f"{error} Nothing more can be removed: the latest message, with the system prompt and "
            "the tools, is too long for this model. Shorten it, or use a larger model.",
        )


def _needs_fallback(attempt: Attempt) -> bool:
    """Whether another model might answer: this one is unreachable, rate-limited or refusing."""
    return isinstance(attempt.error, TRANSIENT) or attempt.reply.stop_reason is StopReason.REFUSAL


def _announce_fallback(run: Run, turn: Turn, failed: Attempt) -> None:
    reply = without_unreviewed(run, failed).reply
    run.writer.discard_reply(reply)
    run.events.emit(
        ModelFallback(
            from_model=label_of(turn.request.model),
            to_model=label_of(run.model),
            error=reply.error_message or "Refused.",
        )
    )


async def _recover_as_0_1(
    run: Run, tool_choice: ToolChoice, first: _Outcome, retries: Retries
) -> _Outcome:
    """Recovery for a replay of 0.1, which compacted after each overflow and stored no cause."""
    turn, attempt = first.turn, first.attempt
    for number in range(1, _OVERFLOWS_IN_0_1 + 1):
        if not (plan := _plan_of_0_1(run, turn, attempt)):
            break
        announce_retry(run, attempt, number, _OVERFLOWS_IN_0_1 + 1, delay=0)
        await compact(run, plan, turn.request)
        turn = await make_turn(run, tool_choice)
        attempt = await retries.attempt(turn.request)
    if run.runtime.replays_0_1():  # today's version may have taken over meanwhile
        attempt = replace(attempt, reply=replace(attempt.reply, failure_cause=None))
    return _Outcome(turn, attempt)


def _plan_of_0_1(run: Run, turn: Turn, attempt: Attempt) -> Plan | None:
    """In a replay of version 0.1, the compaction with which it answered an overflow."""
    if not (isinstance(attempt.error, ContextOverflowError) and run.runtime.replays_0_1()):
        return None
    if run.stop.is_stopped or (view := current_view(run)) is None:
        return None
    from yoagent.context._plan_0_1 import plan_after_overflow_as_0_1

    overhead, window = overhead_of(run, turn.request), stated_window(str(attempt.error))
    plan = plan_after_overflow_as_0_1(view, overhead, turn.request.max_tokens, window)
    if plan is None:
        _add_advice(attempt.error)
    return plan
