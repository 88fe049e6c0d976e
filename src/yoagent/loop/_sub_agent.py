"""A run inside a tool call. It stops with its parent, spends on its account and can pause it."""

from asyncio import CancelledError
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from msgspec import Struct

from yoagent.events import Event
from yoagent.loop._config import LoopConfig
from yoagent.loop._context import CallContext
from yoagent.loop._entry import drive, prepare_turns
from yoagent.loop._execution import SubAgentPaused
from yoagent.loop._history import History
from yoagent.loop._prompt import Prompt
from yoagent.loop._run import Run
from yoagent.loop._runtime import Runtime
from yoagent.loop._spec import AgentSpec
from yoagent.messages import Message, StopReason, Usage
from yoagent.tools import Tool, ToolContext


class SubAgentResult(Struct, frozen=True, kw_only=True):
    """A sub-agent's run that has ended. All of this covers what came before its pauses too."""

    messages: Sequence[Message]
    usage: Usage
    cost_usd: float | None
    stop_reason: StopReason
    outputs: tuple[Any, ...]
    """Its typed output as a tuple of one. Empty if it was asked for none, or gave none."""
    failure: Exception | None


async def run_sub_agent(
    tool: Tool,
    spec: AgentSpec,
    task: Prompt,
    context: ToolContext[Any],
    on_event: Callable[[Event], object] | None = None,
) -> SubAgentResult:
    """Run `spec` on a task, for a call to `tool`. The parent's shared hooks apply inside.

    If a call of the sub-agent is held, this raises an exception that must be let through. The
    parent then pauses, and once there is a decision it calls `tool` again, to go on from there.
    Where the model called not `tool` but code that wraps it, and would run twice, the sub-agent
    ends as PENDING instead.
    """
    parent = context._parent_call if isinstance(context, CallContext) else None
    may_pause = isinstance(context, CallContext) and context.tool is tool
    paused = parent.paused if parent and may_pause else None
    history = History([], None, [])
    if parent and paused:
        history = parent.run.history.take_sub_agent(parent.call_id, paused.messages)
    run = Run(
        LoopConfig(spec, deps=context.deps),
        history,
        parent.run.agent_runtime.for_sub_agent(tool) if parent else Runtime(),
        consumer=on_event,
        parent=parent,
    )
    if parent and paused:
        steps = await prepare_turns(run, None, parent.decisions, "auto")
    else:
        steps = await prepare_turns(run, task, None, "auto")

    failure = None
    withdraw = context.cancel.on_cancel(run.stop.token.cancel)
    try:
        await drive(run, steps)
    except CancelledError:
        if not context.cancel.cancelled:  # else it is the parent's abort, which awaits a result
            raise
    except Exception as error:
        failure = error
        # If the error ends the parent's run too, it must carry the parent's result instead.
        if getattr(error, "result", None) is run.result:
            with suppress(AttributeError):
                del error.result  # type: ignore[attr-defined]
    finally:
        withdraw()

    result, spend = run.result, run.account.state.spend
    assert result is not None
    is_pending = result.stop_reason is StopReason.PENDING and failure is None
    if is_pending and parent and may_pause:
        parent.run.history.keep_sub_agent(parent.call_id, history)
        raise SubAgentPaused([call.name for call in result.pending], run.history.messages)
    return SubAgentResult(
        messages=run.history.messages,
        usage=spend.usage,
        cost_usd=spend.cost_usd,
        stop_reason=StopReason.ERROR if failure else result.stop_reason,
        outputs=result.outputs if run.output else (),
        failure=failure,
    )
