"""The one path to a model: a single attempt at a request, and what it costs."""

import asyncio
from collections.abc import Awaitable, Sequence
from contextlib import AsyncExitStack

from msgspec import Struct
from msgspec.structs import replace

from yoagent._hints import cause_in_text
from yoagent._records import Spend
from yoagent._saved import check_storable
from yoagent.cancel import CancellationToken
from yoagent.context._estimate import BYTES_PER_TOKEN, content_tokens
from yoagent.errors import (
    AbortedError,
    ApiError,
    ConfigError,
    ContextOverflowError,
    FailureCause,
    ProviderError,
)
from yoagent.loop._deltas import DeltaStream
from yoagent.loop._run import Run
from yoagent.loop._stop import exit_as_error, is_interruption
from yoagent.loop._window import estimate_tokens
from yoagent.messages import AssistantMessage, Content, StopReason, ToolCall, Usage
from yoagent.models import ModelConfig
from yoagent.models._quirks.server_tools import search_fees
from yoagent.providers import StreamConfig
from yoagent.tools import Tool


class Attempt(Struct, frozen=True):
    """How a request ended. After an error, `reply` is a failed one with what had streamed."""

    reply: AssistantMessage
    error: BaseException | None
    had_calls: bool
    """Whether any tool call had begun to stream."""


async def apply_before_model(run: Run, request: StreamConfig) -> StreamConfig:
    """The request as the `before_model` hooks leave it."""
    if not (hooks := run.hooks.before_model):
        return request
    changed = request
    with run.stop.token.scope():
        for hook in hooks:
            changed = await hook(changed) or changed
    tools = list(changed.tools)
    are_all_tools = all(isinstance(it, Tool) for it in tools)
    if not (isinstance(changed.model, ModelConfig) and are_all_tools):
        raise ConfigError(
            "before_model must leave a ModelConfig in `model`, and Tools in `tools`. "
            "Use tool(function) for a function, and `server_tools` for a server tool."
        )
    return changed.replace(
        model=run.agent_runtime.model_for(changed.model),
        messages=list(changed.messages),
        tools=tools,
        server_tools=list(changed.server_tools),
        drain=request.drain,
        encoder_cache=request.encoder_cache,
    )


def attempt_reply(run: Run, request: StreamConfig) -> Awaitable[Attempt]:
    """An attempt at a turn's reply. It starts that message, and the caller must end it.

    It raises only before the start, if an `around_model` hook refuses the request.
    """
    return _call_inside_hooks(run, request, run.stop.token, has_events=True)


async def attempt_without_events(
    run: Run, request: StreamConfig, cancel: CancellationToken
) -> Attempt:
    """An attempt at a request that is no turn, such as for a summary. Its reply has no events."""
    attempt = await _call_inside_hooks(run, request, cancel, has_events=False)
    if isinstance(attempt.error, asyncio.CancelledError):
        raise attempt.error
    return attempt


def attempt_unsent(run: Run, request: StreamConfig, error: ProviderError) -> Attempt:
    """An attempt that fails with no request. It starts a reply, as `attempt_reply` does."""
    empty = _empty_reply(run, request)
    run.writer.start_reply(empty)
    return as_failed(Attempt(empty, None, had_calls=False), error)


def as_failed(attempt: Attempt, error: ProviderError) -> Attempt:
    """`attempt` as a failed one. Its cost is kept, and its content is dropped."""
    reply = _with_cause(_failed_reply(attempt.reply, (), error), error)
    return replace(attempt, reply=reply, error=error)


async def _call_inside_hooks(
    run: Run, request: StreamConfig, cancel: CancellationToken, *, has_events: bool
) -> Attempt:
    if not (hooks := run.hooks.around_model):
        return await _call_model(run, request, cancel, has_events=has_events)
    async with AsyncExitStack() as entered:
        with run.stop.token.scope(), exit_as_error():
            for hook in hooks:
                if context := await hook(request):
                    await entered.enter_async_context(context)
        await run.writer.flush()
        attempt = await _call_model(run, request, cancel, has_events=has_events)
        with run.stop.guard(), exit_as_error():
            await entered.aclose()
    return attempt


async def _call_model(
    run: Run, request: StreamConfig, cancel: CancellationToken, *, has_events: bool
) -> Attempt:
    """Send the request, stream the reply, and charge for it. An error is returned, not raised."""
    model = request.model
    empty = _empty_reply(run, request)
    ids = CallIds(run)
    is_streamed = has_events and not run.hooks.holds_deltas
    deltas = DeltaStream(run.events.emit if is_streamed else None, ids.settle)
    if has_events:
        run.writer.start_reply(empty)

    error: BaseException | None
    has_raised = False
    try:
        sent = request.replace(on_wait=run.events.emit)
        with cancel.scope():
            reply = _checked_reply(await run.agent_runtime.call_model(sent, deltas.add, cancel))
        reply = ids.applied_to(reply, deltas.call_ids)
        error = _error_in(reply)
    except (Exception, asyncio.CancelledError) as raised:
        reply, error = _failed_reply(empty, deltas.partial_content(), raised), raised
        has_raised = True
    deltas.close(() if error else reply.content)
    if reply.stop_reason is StopReason.ERROR:
        reply = _with_cause(reply, error)

    cost, is_estimate = reply.cost_usd, False
    if _is_billed(reply, deltas, error):
        cost, is_estimate = _charge(run, request, reply, deltas, has_raised=has_raised)
    reply = replace(
        reply,
        cost_usd=cost,
        cost_is_estimate=is_estimate,
        model=reply.model or model.id,
        provider=reply.provider or model.provider,
        timestamp=empty.timestamp,
    )
    return Attempt(reply, error, had_calls=deltas.has_calls)


class CallIds:
    """Gives each call of one reply an id that no other call in the history has."""

    __slots__ = ("_run", "_settled")

    def __init__(self, run: Run) -> None:
        self._run = run
        self._settled: set[str] = set()

    def settle(self, call_id: str) -> str:
        """The id that a call will have in the history: its own if that is usable, or a new one."""
        while not self._is_usable(call_id):
            call_id = self._run.runtime.new_call_id()
        self._settled.add(call_id)
        return call_id

    def _is_usable(self, call_id: str) -> bool:
        if not call_id:
            return False
        # "a/b" names call b inside the sub-agent of call a, so one decision would serve for both.
        if "/" in call_id and not self._run.runtime.replays_0_1():
            return False
        return call_id not in self._settled and call_id not in self._run.history.call_ids

    def applied_to(self, reply: AssistantMessage, streamed: Sequence[str]) -> AssistantMessage:
        """The reply with the ids that its deltas gave, and the stop reason that its calls imply."""
        given = [call.id for call in reply.tool_calls]
        stop = reply.stop_reason
        if stop in (StopReason.STOP, StopReason.TOOL_USE):
            stop = StopReason.TOOL_USE if given else StopReason.STOP
        if given == streamed and stop is reply.stop_reason:
            return reply
        if len(streamed) != len(given):  # the provider streamed some calls and not others
            self._settled.clear()
            streamed = [self.settle(call_id) for call_id in given]
        ids = iter(streamed)
        content = [
            replace(b, id=next(ids)) if isinstance(b, ToolCall) else b for b in reply.content
        ]
        return replace(reply, content=tuple(content), stop_reason=stop)


def _empty_reply(run: Run, request: StreamConfig) -> AssistantMessage:
    model = request.model
    return AssistantMessage((), model=model.id, provider=model.provider, timestamp=run.timestamp())


def _with_cause(reply: AssistantMessage, error: BaseException | None) -> AssistantMessage:
    cause = error.cause if isinstance(error, ProviderError) else FailureCause.OTHER
    return replace(reply, failure_cause=FailureCause(cause), error_type=type(error).__name__)


def _checked_reply(reply: object) -> AssistantMessage:
    if not isinstance(reply, AssistantMessage):
        raise ConfigError(f"A provider must return an AssistantMessage, not {reply!r:.80}.")
    if reply.api is None or reply.metadata:  # what our own decoders give came from JSON
        check_storable(reply)
    return reply


def _error_in(reply: AssistantMessage) -> Exception | None:
    if reply.stop_reason is StopReason.ERROR:
        message = reply.error_message or "The reply failed."
        cause = reply.failure_cause or cause_in_text(message)  # a custom provider may give none
        kind = ContextOverflowError if cause == FailureCause.CONTEXT_OVERFLOW else ApiError
        error = kind(message, usage=reply.usage, cause=cause)
        error.request_id = reply.request_id
        return error
    return AbortedError() if reply.stop_reason is StopReason.ABORTED else None


def _failed_reply(
    empty: AssistantMessage, content: Sequence[Content], error: BaseException
) -> AssistantMessage:
    was_aborted = is_interruption(error)
    usage = getattr(error, "usage", None)
    return replace(
        empty,
        content=tuple(content),
        stop_reason=StopReason.ABORTED if was_aborted else StopReason.ERROR,
        error_message=None if was_aborted else f"{type(error).__name__}: {error}",
        usage=usage if isinstance(usage, Usage) else Usage(),
        request_id=error.request_id if isinstance(error, ProviderError) else None,
    )


def _is_billed(reply: AssistantMessage, deltas: DeltaStream, error: BaseException | None) -> bool:
    """Whether the server did any work. A refused request is free, even at an unknown price."""
    return error is None or deltas.has_output or bool(reply.usage.total_tokens)


def _charge(
    run: Run,
    request: StreamConfig,
    reply: AssistantMessage,
    deltas: DeltaStream,
    *,
    has_raised: bool,
) -> tuple[float | None, bool]:
    """Add a billed attempt to the run's spend. Returns its cost, and whether that is estimated."""
    prices = request.model.cost
    cost, is_estimate = _price(request, reply, deltas, has_raised=has_raised)
    if is_estimate and prices and run.runtime.replays_0_1():  # 0.1 made no estimates
        cost, is_estimate = prices.cost_usd(reply.usage), False
    run.account.spend(Spend(usage=reply.usage, cost_usd=cost, is_estimate=is_estimate))
    return cost, is_estimate


def _price(
    request: StreamConfig, reply: AssistantMessage, deltas: DeltaStream, *, has_raised: bool
) -> tuple[float | None, bool]:
    """What a billed attempt cost, and whether that is an estimate."""
    prices, reported = request.model.cost, reply.usage
    if reply.cost_usd is not None or prices is None:
        return reply.cost_usd, reply.cost_is_estimate
    # Servers report output at the end, so a reply that broke off has too little of it, or none.
    broke_off = has_raised and deltas.has_output
    if reported.total_tokens and not broke_off:
        # One of our providers has priced a whole reply already, unless its tier has no price.
        is_unpriced = reply.api is not None and not has_raised
        return None if is_unpriced else prices.cost_usd(reported), False

    estimated = _estimated_usage(request, reply, deltas)
    cost = prices.cost_usd(estimated) + search_fees(request.model, deltas.searches)
    may_have_other_fees = broke_off and deltas.has_server_calls
    return cost, cost != prices.cost_usd(reported) or may_have_other_fees


def _estimated_usage(request: StreamConfig, reply: AssistantMessage, deltas: DeltaStream) -> Usage:
    """The reply's usage, with estimates for the counts that the server did not report."""
    reported = reply.usage
    written = max(deltas.received_bytes // BYTES_PER_TOKEN, content_tokens(reply.content))
    estimated = replace(reported, output=max(reported.output, written))
    if reported.total_tokens == reported.output:  # no input was reported
        estimated = replace(estimated, input=estimate_tokens(request))
    return estimated
