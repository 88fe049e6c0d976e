"""Shows a reply to the `after_model` hooks. While one may hide it, nothing of it gets out first."""

from msgspec.structs import replace

from yoagent._saved import check_storable
from yoagent.errors import ApiError, FailureCause
from yoagent.loop._attempt import Attempt, CallIds
from yoagent.loop._decisions import Retry
from yoagent.loop._deltas import DeltaStream, deltas_of
from yoagent.loop._run import Run
from yoagent.messages import AssistantMessage, StopReason, Text
from yoagent.providers._server_blocks import without_stale_copies

_UNUSABLE = "The reply is unusable. The reason may quote it, so after_model withholds that."


async def review_reply(run: Run, reply: AssistantMessage) -> tuple[AssistantMessage, Retry | None]:
    """The reply to store, and a hook's `Retry`, if any. Held deltas are emitted.

    A reply that a hook turns down is stored empty, with what it cost. This never raises.
    """
    if not run.hooks.after_model:
        return reply, None
    verdict: AssistantMessage | Retry | None = None
    with run.stop.guard(), run.stop.token.scope():
        verdict = await _ask_hooks(run, reply)

    if isinstance(verdict, Retry):
        return _emptied(reply, StopReason.STOP), verdict
    if verdict is None:
        return _stopped_in_review(run, reply), None
    if run.hooks.holds_deltas:
        deltas = DeltaStream(run.events.emit, settle_id=lambda call_id: call_id)
        for delta in deltas_of(verdict):
            deltas.add(delta)
        deltas.close(verdict.content)
    return verdict, None


def without_unreviewed(run: Run, attempt: Attempt) -> Attempt:
    """An attempt that no hook will see, without whatever a hook might have hidden."""
    if not run.hooks.holds_deltas:
        return attempt
    reply, error = replace(attempt.reply, content=()), attempt.error
    may_quote_call = attempt.had_calls or reply.failure_cause is FailureCause.BAD_SAMPLE
    if may_quote_call and type(error) is ApiError:
        reply = replace(reply, error_message=_UNUSABLE)
        error = ApiError(_UNUSABLE, status=error.status, usage=error.usage, cause=error.cause)
    return replace(attempt, reply=reply, error=error)


async def _ask_hooks(run: Run, reply: AssistantMessage) -> AssistantMessage | Retry:
    for hook in run.hooks.after_model:
        verdict = await hook(reply)
        if isinstance(verdict, Retry):
            return verdict
        if isinstance(verdict, AssistantMessage):
            reply = _with_content_of(run, reply, verdict)
        elif verdict is not None and verdict != reply.text:
            reply = _with_content_of(run, reply, AssistantMessage([Text(verdict)]))
    return reply


def _with_content_of(run: Run, reply: AssistantMessage, new: AssistantMessage) -> AssistantMessage:
    """`reply` with a hook's new content. What it cost, and how it ended, stay as they were."""
    content = without_stale_copies(reply.content, new.content)
    changed = replace(reply, content=content, metadata=new.metadata or reply.metadata)
    if reply.error_message and new.content != reply.content:  # a refusal may quote its words
        changed = replace(changed, error_message=None)
    check_storable(changed)
    return CallIds(run).applied_to(changed, streamed=())


def _stopped_in_review(run: Run, reply: AssistantMessage) -> AssistantMessage:
    failure = run.stop.failure
    if not isinstance(failure, Exception):
        return _emptied(reply, StopReason.ABORTED)
    # Only the class, since the exception's words may quote the reply.
    name = type(failure).__name__
    return replace(
        _emptied(reply, StopReason.ERROR),
        error_message=f"The reply was withheld, because the run ended with {name}.",
        failure_cause=FailureCause.OTHER,
        error_type=name,
    )


def _emptied(reply: AssistantMessage, stop_reason: StopReason) -> AssistantMessage:
    return replace(reply, content=(), stop_reason=stop_reason, error_message=None)
