"""Sends one request again after a failure that may pass, with a growing delay."""

from yoagent.context._record import REFUSALS
from yoagent.errors import (
    ContextOverflowError,
    FailureCause,
    NetworkError,
    ProviderError,
    RateLimitedError,
)
from yoagent.events import ProviderRetry
from yoagent.loop._attempt import Attempt, attempt_reply
from yoagent.loop._options import RetryConfig
from yoagent.loop._review import without_unreviewed
from yoagent.loop._run import Run
from yoagent.loop._truncation import fail_if_truncated
from yoagent.messages import AssistantMessage, StopReason, Text, Thinking, ToolResultMessage
from yoagent.providers import StreamConfig

TRANSIENT = (RateLimitedError, NetworkError)


class Retries:
    """The retries that a turn has left. In a search, the `refusal` that began it is not retried."""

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
                attempt = fail_if_truncated(request, attempt)
            self.attempts += 1
            if run.stop.is_stopped or self._used >= policy.max_retries:
                return attempt
            if (delay := self._delay_after(request, attempt)) is None:
                return attempt
            self._used += 1
            announce_retry(run, attempt, self._used, policy.max_retries + 1, delay)
            with run.stop.token.scope():
                await run.runtime.sleep(delay)

    def _delay_after(self, request: StreamConfig, attempt: Attempt) -> float | None:
        """Seconds to wait before asking again. None if that would not help."""
        error, is_0_1 = attempt.error, self._run.runtime.replays_0_1()
        if is_0_1 and not isinstance(error, TRANSIENT):
            return None
        if error is None:
            if self._has_seen_empty_reply or not _is_empty_after_result(request, attempt.reply):
                return None
            self._has_seen_empty_reply = True
            return 0.0
        if not isinstance(error, ProviderError):
            return None
        if self._refusal and is_refused_again(attempt, self._refusal):
            return None
        is_overflow_as_5xx = isinstance(error, ContextOverflowError) and (error.status or 0) >= 500
        if isinstance(error, TRANSIENT) or is_overflow_as_5xx:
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
    newest_first = (
        message for message in reversed(request.messages) if message.role != "extension"
    )
    return isinstance(next(newest_first, None), ToolResultMessage)


def is_refused(attempt: Attempt) -> bool:
    """Whether the server turned the request down, and did not just break off in its reply."""
    if not isinstance(attempt.error, ProviderError):
        return False
    return not attempt.reply.content or attempt.error.cause == FailureCause.CONTEXT_OVERFLOW


def is_refused_again(attempt: Attempt, first: ProviderError) -> bool:
    cause = attempt.reply.failure_cause
    return is_refused(attempt) and (cause in REFUSALS or cause == first.cause)


def _delay(policy: RetryConfig, retry: int, retry_after: float | None, random: float) -> float:
    """Seconds to wait before retry number `retry`."""
    if retry_after is not None:
        return min(max(retry_after, 0.0) * (1 + 0.2 * random), policy.max_delay)
    backoff = policy.initial_delay * policy.backoff_multiplier ** min(retry - 1, 64)
    # Jitter comes after the cap, so that clients that have all reached it still spread out.
    return min(min(backoff, policy.max_delay) * (0.8 + 0.4 * random), policy.max_delay)


def announce_retry(run: Run, failed: Attempt, number: int, attempts: int, delay: float) -> None:
    """End the failed attempt's reply, and emit `provider_retry`."""
    failed = without_unreviewed(run, failed)
    run.writer.discard_reply(failed.reply)
    error = str(failed.error) if failed.error else "The reply was empty."
    run.events.emit(ProviderRetry(attempt=number, max_attempts=attempts, error=error, delay=delay))
