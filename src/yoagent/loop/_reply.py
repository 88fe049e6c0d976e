"""Gets a turn's reply: retrying, searching for a request that fits, and falling back."""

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
    NetworkError,
    ProviderError,
    RateLimitedError,
)
from yoagent.events import ModelFallback, ProviderRetry
from yoagent.loop._account import label_of
from yoagent.loop._attempt import Attempt, attempt_reply, attempt_unsent
from yoagent.loop._compaction import compact, current_view, overhead_of
from yoagent.loop._decisions import Retry
from yoagent.loop._options import RetryConfig
from yoagent.loop._review import review_reply, without_unreviewed
from yoagent.loop._run import Run
from yoagent.loop._toolbox import ToolChoice
from yoagent.loop._truncation import unless_truncated
from yoagent.loop._turn import Turn, make_trial_turn, make_turn
from yoagent.messages import AssistantMessage, StopReason, Text, Thinking, ToolResultMessage
from yoagent.providers import StreamConfig

_TRANSIENT = (RateLimitedError, NetworkError)
_OVERFLOWS_IN_0_1 = 10
_MAY_BE_THE_REQUEST = REFUSALS | {FailureCause.UNAVAILABLE}


class _Outcome(Struct, frozen=True):
    """The last attempt at a turn. Its reply has started, and has yet to be ended."""

    turn: Turn
    attempt: Attempt
    reduction: Plan | None = None
    """What was left out of the request, if the server refused it whole."""


async def get_reply(
    run: Run, tool_choice: ToolChoice
) -> tuple[Turn, AssistantMessage, Retry | None]:
    """The reply as it was stored, the turn that it answers, and a hook's wish for another.

    If the reply is a failed one, the run has been stopped.
    """
    outcome = await _ask_model(run, tool_choice)
    while _is_turned_away(outcome.attempt) and not run.stop.is_stopped:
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
    retries = _Retries(run, turn.spec.retry)
    first = await retries.attempt(turn.request)
    for number in range(1, _OVERFLOWS_IN_0_1 + 1):
        if not (plan := _plan_of_0_1(run, turn, first)):
            break
        _announce_retry(run, first, number, _OVERFLOWS_IN_0_1 + 1, delay=0)
        await compact(run, plan, turn.request)
        turn = await make_turn(run, tool_choice)
        first = await retries.attempt(turn.request)
    if run.runtime.replays_0_1():  # it made no search, and stored no cause
        return _Outcome(turn, replace(first, reply=replace(first.reply, failure_cause=None)))
    if run.stop.is_stopped or not _is_refused(first):
        return _Outcome(turn, first)
    assert isinstance(first.error, ProviderError)
    if first.error.cause not in _MAY_BE_THE_REQUEST:
        return _Outcome(turn, first)
    from yoagent.loop._search import MAX_REQUESTS, Search  # most processes never need it

    search = Search.after(run, turn.request, first.error, retries.attempts)
    if search is None:
        return _Outcome(turn, first)

    attempt, number = first, retries.attempts
    retries = _Retries(run, turn.spec.retry, refusal=first.error)
    while True:
        next_try = None
        with run.stop.guard():  # the reply has started, and must be ended whatever happens
            next_try = await search.next_try()
        if next_try is None:
            _add_advice(first.error)
            return _Outcome(turn, first)
        _announce_retry(run, attempt, number, max(MAX_REQUESTS, number + 1), delay=0)
        number, plan = number + 1, next_try.plan
        tried = await make_trial_turn(run, tool_choice, plan) if plan else turn
        attempt = await retries.attempt(tried.request)
        if run.stop.is_stopped or not _is_refused_again(attempt, first.error):
            return _Outcome(tried, attempt, plan)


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


class _Retries:
    """An allowance of retries. In a search, the `refusal` that began it is not retried."""

    def __init__(self, run: Run, policy: RetryConfig, refusal: ProviderError | None = None) -> None:
        self._run, self._policy, self._refusal = run, policy, refusal
        self._used = 0
        self._has_seen_empty_reply = False
        self.attempts = 0
        """How many attempts the latest request took."""

    async def attempt(self, request: StreamConfig) -> Attempt:
        """Sends `request` until it is worth no further retry. Earlier attempts are discarded."""
        run, policy = self._run, self._policy
        self.attempts = 0
        while True:
            attempt = await attempt_reply(run, request)
            if not run.runtime.replays_0_1():
                attempt = unless_truncated(request, attempt)
            self.attempts += 1
            if run.stop.is_stopped or self._used >= policy.max_retries:
                return attempt
            if (delay := self._delay_after(request, attempt)) is None:
                return attempt
            self._used += 1
            _announce_retry(run, attempt, self._used, policy.max_retries + 1, delay)
            with run.stop.token.scope():
                await run.runtime.sleep(delay)

    def _delay_after(self, request: StreamConfig, attempt: Attempt) -> float | None:
        """Seconds to wait before asking again. None if that would not help."""
        error, is_0_1 = attempt.error, self._run.runtime.replays_0_1()
        if is_0_1 and not isinstance(error, _TRANSIENT):
            return None
        if error is None:
            if self._has_seen_empty_reply or not _is_empty_after_result(request, attempt.reply):
                return None
            self._has_seen_empty_reply = True
            return 0.0
        if not isinstance(error, ProviderError):
            return None
        if self._refusal and _is_refused_again(attempt, self._refusal):
            return None
        is_overflow_as_5xx = isinstance(error, ContextOverflowError) and (error.status or 0) >= 500
        if isinstance(error, _TRANSIENT) or is_overflow_as_5xx:
            if (error.retry_after or 0.0) > self._policy.max_delay and not is_0_1:
                return None  # asking any sooner would only be refused again
            random = self._run.runtime.random()
            return _delay(self._policy, self._used + 1, error.retry_after, random)
        return 0.0 if error.cause == FailureCause.BAD_SAMPLE else None


def _is_empty_after_result(request: StreamConfig, reply: AssistantMessage) -> bool:
    if reply.stop_reason is not StopReason.STOP or reply.text.strip():
        return False
    if not all(isinstance(block, Text | Thinking) for block in reply.content):
        return False
    said = (message for message in reversed(request.messages) if message.role != "extension")
    return isinstance(next(said, None), ToolResultMessage)


def _is_refused(attempt: Attempt) -> bool:
    """Whether the server turned the request down, and did not just break off in its reply."""
    if not isinstance(attempt.error, ProviderError):
        return False
    return not attempt.reply.content or attempt.error.cause == FailureCause.CONTEXT_OVERFLOW


def _is_refused_again(attempt: Attempt, first: ProviderError) -> bool:
    cause = attempt.reply.failure_cause
    return _is_refused(attempt) and (cause in REFUSALS or cause == first.cause)


def _over_published_limit(turn: Turn) -> ApiError | None:
    """The error for attachments that the user has just sent, and that the model cannot take."""
    view, request = turn.view, turn.request
    if view is None or not view.attachments or not broken_limit(view):
        return None
    # A hook may have scaled the pictures down, or chosen another model.
    sent = View(request.messages, request.model, view.config)
    if not (limit := broken_limit(sent)):
        return None
    words = f"Not sent: {request.model.id} takes {limit}. Send smaller or fewer attachments."
    return ApiError(words, cause=FailureCause.ATTACHMENT)


def _add_advice(error: ProviderError) -> None:
    if isinstance(error, ContextOverflowError):
        error.args = (
            f"{error} Nothing more can be removed: the latest message, with the system prompt and "
            "the tools, is too long for this model. Shorten it, or use a larger model.",
        )


def _is_turned_away(attempt: Attempt) -> bool:
    """Whether another model might answer: this one is unreachable, rate-limited or refusing."""
    return isinstance(attempt.error, _TRANSIENT) or attempt.reply.stop_reason is StopReason.REFUSAL


def _delay(policy: RetryConfig, retry: int, retry_after: float | None, random: float) -> float:
    """Seconds to wait before retry number `retry`."""
    if retry_after is not None:
        return min(max(retry_after, 0.0) * (1 + 0.2 * random), policy.max_delay)
    backoff = policy.initial_delay * policy.backoff_multiplier ** min(retry - 1, 64)
    # Jitter comes after the cap, so that clients that have all reached it still spread out.
    return min(min(backoff, policy.max_delay) * (0.8 + 0.4 * random), policy.max_delay)


def _announce_retry(run: Run, failed: Attempt, number: int, attempts: int, delay: float) -> None:
    failed = without_unreviewed(run, failed)
    run.writer.discard_reply(failed.reply)
    error = str(failed.error) if failed.error else "The reply was empty."
    run.events.emit(ProviderRetry(attempt=number, max_attempts=attempts, error=error, delay=delay))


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
