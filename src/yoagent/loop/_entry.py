"""The start and end of a run: checking what was asked, and turning how it ended into a result."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeAlias

from yoagent._records import RunState
from yoagent._support.typevars import OutputT
from yoagent.cancel import CancellationToken
from yoagent.errors import AbortedError, ApiError, ConfigError, FailureCause, YoagentError
from yoagent.events import AgentEnd, Compaction, Event
from yoagent.loop._arguments import checked_arguments
from yoagent.loop._call_records import records_of_new_counts
from yoagent.loop._config import LoopConfig
from yoagent.loop._decisions import Allow, Answer, Decisions, Deny
from yoagent.loop._execution import as_result
from yoagent.loop._history import History
from yoagent.loop._loop import take_turns
from yoagent.loop._output import Output
from yoagent.loop._prompt import Prompt, as_messages
from yoagent.loop._reply import get_reply
from yoagent.loop._run import Ending, Run
from yoagent.loop._runtime import Runtime
from yoagent.loop._spec import AgentSpec
from yoagent.loop._stop import exit_as_error
from yoagent.loop._toolbox import ToolChoice
from yoagent.loop._turn import compact_now
from yoagent.messages import AssistantMessage, ExtensionMessage, Message, StopReason
from yoagent.models import ModelSettings
from yoagent.result import RunResult

Steps: TypeAlias = Callable[[], Awaitable[Ending]]
"""The work of a run that has been checked, and has not begun."""


async def agent_loop(
    prompt: Prompt | None,
    messages: list[Message],
    config: LoopConfig,
    *,
    emit: Callable[[Event], object] | None = None,
    cancel: CancellationToken | None = None,
    runtime: Runtime | None = None,
    output: type[OutputT] | Output[OutputT] | None = None,
    tool_choice: ToolChoice = "auto",
    settings: ModelSettings | None = None,
    decisions: Decisions | None = None,
    state: RunState | None = None,
) -> RunResult[OutputT]:
    """The loop beneath `Agent.run`. It keeps no state: what it adds is appended to `messages`.

    A request that is refused raises `ConfigError` before the first event and the first await.

    Args:
        state: The counts to go on from, as a `Checkpoint` gave them. By default they are those
            that a pause left in `messages`, or zero.
    """
    history = History(messages, config.session, config.unsaved)
    run = Run(
        config, history, runtime or Runtime(), output=output, settings=settings, consumer=emit
    )
    steps = await prepare_turns(run, prompt, decisions, tool_choice, state)
    withdraw = (cancel or CancellationToken()).on_cancel(run.stop.token.cancel)
    try:
        return await drive(run, steps)
    finally:
        withdraw()


async def agent_loop_continue(
    messages: list[Message],
    config: LoopConfig,
    *,
    emit: Callable[[Event], object] | None = None,
    cancel: CancellationToken | None = None,
    runtime: Runtime | None = None,
    output: type[OutputT] | Output[OutputT] | None = None,
    settings: ModelSettings | None = None,
    decisions: Decisions | None = None,
    state: RunState | None = None,
) -> RunResult[OutputT]:
    """`agent_loop` with no prompt: go on from the history as it stands."""
    return await agent_loop(
        None,
        messages,
        config,
        emit=emit,
        cancel=cancel,
        runtime=runtime,
        output=output,
        settings=settings,
        decisions=decisions,
        state=state,
    )


async def request_reply(
    spec: AgentSpec, messages: list[Message], tool_choice: ToolChoice
) -> AssistantMessage:
    """One reply to these messages, with retries and fallbacks. Its calls are not run."""
    run = Run(LoopConfig(spec), History(messages, None, []), Runtime())
    run.account.set_turn(1)

    async def steps() -> Ending:
        _, reply, _ = await get_reply(run, tool_choice)
        return Ending(reply)

    added = (await drive(run, steps)).messages
    if not (added and isinstance(added[-1], AssistantMessage)):
        raise AbortedError("Aborted.")
    if added[-1].stop_reason is StopReason.PAUSED:
        problem = "The reply is unfinished (pause_turn). Use an Agent, which goes on with it."
        raise ApiError(problem, usage=added[-1].usage, cause=FailureCause.UNUSABLE_REPLY)
    return added[-1]


async def prepare_turns(
    run: Run,
    prompt: Prompt | None,
    decisions: Decisions | None,
    tool_choice: ToolChoice,
    state: RunState | None = None,
) -> Steps:
    """The steps of an ordinary run. A bad request is refused here, before anything has happened."""
    if not await _load(run):
        return _do_nothing
    history, decisions = run.history, decisions or {}
    prompts = [] if prompt is None else as_messages(prompt, run.model, run.timestamp())
    is_empty = all(isinstance(message, ExtensionMessage) for message in history.messages)
    if is_empty and not (prompts or run.config.inbox):
        raise ConfigError("There is no conversation to go on with. Give a prompt.")
    _check_decisions(history, decisions)

    is_resumed = state is None and history.calls.is_paused and not prompts
    if is_resumed and not run.runtime.replays_0_1():  # 0.1 counted from zero after a pause
        state = history.calls.run_state
    if state is not None:
        _restore_state(run, state)

    async def steps() -> Ending:
        ending = await take_turns(run, prompts, decisions, tool_choice)
        # If a new prompt never had a turn, a pause and its counts are still the earlier prompt's.
        if not prompts or run.account.state.turn:
            await run.writer.add(*records_of_new_counts(run))
        return ending

    return steps


async def prepare_compaction(run: Run, done: Callable[[Compaction], object]) -> Steps:
    """The steps of a run that only compacts. `done` is called if there was anything to gain."""

    async def steps() -> Ending:
        if event := await compact_now(run):
            done(event)
        await run.writer.add(*records_of_new_counts(run))
        return Ending()

    if not await _load(run):
        return _do_nothing
    if run.history.calls.is_paused:  # a summary is paid for by the prompt that is waiting
        run.account.restore(run.history.calls.run_state, run.team.spec.model)
    return steps


async def drive(run: Run, steps: Steps) -> RunResult[Any]:
    """Carry out the steps between `agent_start` and `agent_end`. Raises the run's failure."""
    history, first_new = run.history, len(run.history.messages)
    run.events.start()
    ending = Ending()
    withdraw_timer = run.start_time_limit()
    with run.stop.guard():
        ending = await steps()
    with run.stop.guard(), exit_as_error():
        await run.team.close_toolsets()
    withdraw_timer()

    await run.events.finish_listeners()
    await run.writer.add()  # stores and announces the records that hooks have made
    result = run.conclude(ending, history.messages[first_new:])
    run.events.end(_agent_end(result, run.stop.failure))
    await run.events.finish_listeners()
    await run.writer.save()  # what listeners recorded at the very end
    if not history.calls.is_paused:
        history.drop_caches()
    run.close()

    if (failure := run.stop.failure) is None:
        return result
    if isinstance(failure, YoagentError) or not hasattr(failure, "result"):
        with suppress(AttributeError):  # a frozen exception of the user's
            failure.result = result  # type: ignore[attr-defined]
    raise failure


async def _load(run: Run) -> bool:
    """Read the store, if it has not been read. False if the run was stopped meanwhile."""
    history = run.history
    if not history.is_loaded:
        withdraw_timer = run.start_time_limit()
        try:
            with run.stop.token.scope():
                await history.load()
        except AbortedError:
            run.stop.token.cancel()
            return False
        finally:
            withdraw_timer()
    run.team.warn_if_unknown(history.agent_name)
    run.team.activate(history.agent_name)
    return True


def _restore_state(run: Run, state: RunState) -> None:
    run.account.restore(state, run.team.spec.model)
    run.team.restore_extension_states(state.extension_states)
    run.team.active.restore_instructions(state.instructions)


async def _do_nothing() -> Ending:
    return Ending()


def _check_decisions(history: History, decisions: Decisions) -> None:
    if not decisions:
        return
    is_outside = {call.id: outside for call, outside in history.calls.awaited()}
    for call_id, decision in decisions.items():
        if call_id not in is_outside:
            known = ", ".join(is_outside) or "none"
            raise ConfigError(f"Call {call_id!r} does not await approval. Those that do: {known}.")
        if isinstance(decision, Answer):
            _check_answer(call_id, decision, is_outside[call_id])
        elif isinstance(decision, Allow):
            _check_allow(call_id, decision, is_outside[call_id])
        elif not isinstance(decision, Deny):
            raise ConfigError(
                f"A decision is Allow(), Deny(reason) or Answer(result), not {decision!r:.80}."
            )


def _check_answer(call_id: str, answer: Answer, is_outside: bool) -> None:
    if not is_outside:
        raise ConfigError(f"Call {call_id!r} awaits approval, not an Answer. Give Allow or Deny.")
    try:
        as_result(answer.result)
    except (TypeError, ValueError, RecursionError) as error:
        raise ConfigError(f"Cannot save the Answer for call {call_id!r}: {error}.") from None


def _check_allow(call_id: str, allow: Allow, is_outside: bool) -> None:
    if is_outside:
        raise ConfigError(f"Call {call_id!r} has no function to run. Give Answer(result) or Deny.")
    if allow.arguments is not None:
        checked_arguments(allow.arguments, f"call {call_id!r}")


def _agent_end(result: RunResult[Any], failure: BaseException | None) -> AgentEnd:
    has_failed = result.stop_reason is StopReason.ERROR
    return AgentEnd(
        messages=result.messages,
        stop_reason=result.stop_reason,
        usage=result.usage,
        cost_usd=result.cost_usd,
        cost_is_estimate=result.cost_is_estimate,
        pending=result.pending,
        agent_name=result.agent_name,
        error=str(failure) if has_failed else None,
        error_type=type(failure).__name__ if has_failed else None,
    )
