"""Gets a turn's reply: retrying, recovering from an overflow, and falling back to another model."""

from yoagent.errors import ContextOverflowError, NetworkError, RateLimitedError
from yoagent.events import ModelFallback, ProviderRetry
from yoagent.loop._account import label_of
from yoagent.loop._attempt import Attempt, attempt_reply
from yoagent.loop._compaction import compact, plan_after_overflow
from yoagent.loop._decisions import Retry
from yoagent.loop._options import RetryConfig
from yoagent.loop._review import review_reply, without_unreviewed
from yoagent.loop._run import Run
from yoagent.loop._toolbox import ToolChoice
from yoagent.loop._turn import Turn, make_turn
from yoagent.messages import AssistantMessage, StopReason

_TRANSIENT = (RateLimitedError, NetworkError)
_MAX_OVERFLOWS = 10  # each one about halves the request


async def get_reply(
    run: Run, tool_choice: ToolChoice
) -> tuple[Turn, AssistantMessage, Retry | None]:
    """Ask the model for a turn's reply, and store it.

    Returns the turn, the reply as stored, and the `Retry` of any hook that turned it down.
    If the reply is a failed one, the run has been stopped.
    """
    turn, attempt = await _last_attempt(run, tool_choice)
    if attempt.error:
        run.stop.fail(attempt.error)
        reply, retry = attempt.reply, None
    else:
        reply, retry = await review_reply(run, attempt.reply)
    await run.writer.store_reply(reply)
    return turn, reply, retry


async def _last_attempt(run: Run, tool_choice: ToolChoice) -> tuple[Turn, Attempt]:
    """Tries until there is a reply, or nothing is left to try. Earlier attempts are discarded."""
    turn = await make_turn(run, tool_choice)
    retries = overflows = 0
    while True:
        attempt = await attempt_reply(run, turn.request)
        if attempt.error:
            attempt = without_unreviewed(run, attempt)
        error, policy = attempt.error, turn.spec.retry
        if run.stop.is_stopped:
            return turn, attempt

        if isinstance(error, _TRANSIENT) and retries < policy.max_retries:
            retries += 1
            delay = _delay(policy, retries, error.retry_after, run.runtime.random())
            _announce_retry(run, attempt, retries, policy.max_retries, delay)
            with run.stop.token.scope():
                await run.runtime.sleep(delay)
            continue

        if isinstance(error, ContextOverflowError) and overflows < _MAX_OVERFLOWS:
            plan = None
            with run.stop.guard():  # the reply has started, and must be ended whatever happens
                plan = await plan_after_overflow(run, turn.request, error)
            if plan is None:
                return turn, attempt
            overflows += 1
            _announce_retry(run, attempt, overflows, _MAX_OVERFLOWS, delay=0)
            await compact(run, plan, turn.request)
        elif _is_turned_away(attempt) and run.account.fall_back(turn.spec):
            retries = 0
            _announce_fallback(run, turn, attempt)
        else:
            return turn, attempt
        turn = await make_turn(run, tool_choice)


def _is_turned_away(attempt: Attempt) -> bool:
    """Whether another model might answer: this one is unreachable, rate-limited or refusing."""
    return isinstance(attempt.error, _TRANSIENT) or attempt.reply.stop_reason is StopReason.REFUSAL


def _delay(policy: RetryConfig, retry: int, retry_after: float | None, random: float) -> float:
    """Seconds to wait before retry number `retry`."""
    if retry_after is not None:
        return min(max(retry_after, 0.0), policy.max_delay)
    backoff = policy.initial_delay * policy.backoff_multiplier ** min(retry - 1, 64)
    # Jitter comes after the cap, so that clients that have all reached it still spread out.
    return min(min(backoff, policy.max_delay) * (0.8 + 0.4 * random), policy.max_delay)


def _announce_retry(run: Run, failed: Attempt, number: int, retries: int, delay: float) -> None:
    run.writer.discard_reply(failed.reply)
    run.events.emit(
        ProviderRetry(
            attempt=number, max_attempts=retries + 1, error=str(failed.error), delay=delay
        )
    )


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
