"""Answers a reply's calls, a batch at a time: judge each, record what is held, run the rest.

`yoagent/_call_states.py` has the states that a call goes through. Results keep call order.
"""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeAlias

from msgspec.structs import replace

from yoagent._call_states import Call, State
from yoagent.events import ApprovalRequested
from yoagent.loop._call_records import CallRecords
from yoagent.loop._decisions import Allow, Answer, Decision, Decisions, Deny
from yoagent.loop._execution import STOPPED, Execution
from yoagent.loop._run import Run
from yoagent.loop._transfer import TransferTool
from yoagent.loop._turn import Turn
from yoagent.loop._verdicts import Execute, Hold, Refuse, Verdict, judge, judge_paused
from yoagent.messages import (
    AssistantMessage,
    Message,
    StopReason,
    Text,
    ToolCall,
    ToolResultMessage,
)

Step: TypeAlias = Verdict | Answer
"""What to do with one call: follow a verdict, or take the answer that came from outside."""

_SKIPPED = Refuse("Skipped due to queued user message.")
_SECOND_TRANSFER = Refuse("Not run: only the first transfer of a reply counts.")
_NEW_PROMPT = "the user sent a new message instead of approving it."
_SUPERSEDED = Refuse(f"Tool call denied: {_NEW_PROMPT}")
_ABANDONED = Refuse(f"Stopped part way, at a step that needed approval: {_NEW_PROMPT}")


async def answer_new_calls(
    run: Run, turn: Turn, reply: AssistantMessage
) -> list[ToolResultMessage]:
    """Give each call of a new reply its result, up to the first batch in which one is held."""
    calls = list(run.history.calls.by_id.values())
    if calls and reply.stop_reason is not StopReason.TOOL_USE:
        refusal = Refuse(f"Not run: the reply ended early ({reply.stop_reason}).")
        return await _carry_out(run, turn, dict.fromkeys(calls, refusal))
    return await _answer_in_batches(run, turn, calls, is_new_reply=True)


async def answer_paused_calls(
    run: Run, turn: Turn, decisions: Decisions, *, is_superseded: bool
) -> list[ToolResultMessage]:
    """Carry out the decisions, and if no call still waits, go on with those that were queued.

    `is_superseded` means that a new prompt has come, which denies whatever is still undecided.
    """
    table = run.history.calls
    decided = {call: _decisions_for(call, decisions) for call in table.waiting_in_order()}
    due = [call for call, its_decisions in decided.items() if its_decisions or is_superseded]
    results = []
    for batch in _batches(run, turn, due):
        await run.events.let_others_react()
        steps = {
            call: await _step_after_pause(run, turn, call, decided[call], is_superseded)
            for call in batch
        }
        results += await _carry_out(run, turn, steps, is_superseded=is_superseded)

    if table.waiting:
        return results
    queued = list(table.queued.values())
    if is_superseded:
        return results + await _carry_out(run, turn, dict.fromkeys(queued, _SUPERSEDED))
    return results + await _answer_in_batches(run, turn, queued, is_new_reply=False)


async def _answer_in_batches(
    run: Run, turn: Turn, calls: Sequence[Call], *, is_new_reply: bool
) -> list[ToolResultMessage]:
    results: list[ToolResultMessage] = []
    may_be_skipped = not is_new_reply  # steering never skips a new reply's first batch
    for batch in _batches(run, turn, calls):
        # Let the consumer see the reply before a hook runs. Starting a tool's task yields anyway.
        if may_be_skipped or run.hooks.before_tool or run.hooks.on_event:
            await run.events.let_others_react()
        steps: dict[Call, Step]
        if may_be_skipped and run.config.inbox.steering:
            steps = dict.fromkeys(batch, _SKIPPED)
        else:
            steps = await _judge_batch(run, turn, batch)
        results += await _carry_out(run, turn, steps)
        if run.history.calls.waiting:
            break
        may_be_skipped = True
    return results


async def _judge_batch(run: Run, turn: Turn, batch: Sequence[Call]) -> dict[Call, Step]:
    """The verdict on each call. Once one transfer is allowed, the reply's others are refused."""
    has_transfer = run.history.agent_name != run.history.replying_agent_name
    steps: dict[Call, Step] = {}
    for call in batch:
        is_transfer = isinstance(turn.tools.get(call.made.name), TransferTool)
        if is_transfer and has_transfer:
            steps[call] = _SECOND_TRANSFER
            continue
        steps[call] = await _judge(run, turn, call, None)
        if is_transfer and not isinstance(steps[call], Refuse):
            has_transfer = True
    return steps


def _batches(run: Run, turn: Turn, calls: Sequence[Call]) -> Iterator[Sequence[Call]]:
    """Group the calls that start together. After a stop nothing runs, so the rest is one batch."""
    mode = turn.spec.tool_execution
    size = {"parallel": len(calls), "sequential": 1}[mode] if isinstance(mode, str) else mode
    start = 0
    while start < len(calls):
        end = len(calls) if run.stop.is_stopped else start + size
        yield calls[start:end]
        start = end


def _decisions_for(call: Call, decisions: Decisions) -> dict[str, Decision]:
    return {it.id: decisions[it.id] for it, _ in call.awaited() if it.id in decisions}


async def _step_after_pause(
    run: Run, turn: Turn, call: Call, decisions: Decisions, is_superseded: bool
) -> Step:
    if call.state is State.PAUSED:
        if not decisions:
            return _ABANDONED
        if is_superseded:
            denials = {inner.id: Deny(_NEW_PROMPT) for inner, _ in call.awaited()}
            decisions = {**denials, **decisions}
        inner = {path.removeprefix(f"{call.id}/"): it for path, it in decisions.items()}
        return judge_paused(run, turn, call, inner)

    decision = decisions.get(call.id)
    if decision is None:
        return _SUPERSEDED
    if isinstance(decision, Answer):
        return decision
    verdict = await _judge(run, turn, call, decision)
    return _SUPERSEDED if is_superseded and isinstance(verdict, Hold) else verdict


async def _judge(run: Run, turn: Turn, call: Call, decision: Allow | Deny | None) -> Verdict:
    """The verdict on a call. If the run has stopped, or a hook raises, it is a refusal."""
    with run.stop.guard():
        run.stop.token.raise_if_cancelled()
        return await judge(run, turn, call, decision)
    return Refuse(STOPPED)


async def _carry_out(
    run: Run, turn: Turn, steps: Mapping[Call, Step], *, is_superseded: bool = False
) -> list[ToolResultMessage]:
    """Record which calls of one batch are held and which start, and then run those that start."""
    records = CallRecords(run, turn, list(steps))
    already_asked = [inner for call in steps for inner in _approvals_left(call, steps[call])]
    await run.writer.add(*records.before_start(steps))
    running: deque[Execution] = deque()
    for call, step in steps.items():
        if isinstance(step, Hold):
            _request_approvals(run, call, already_asked)
        else:
            running.append(Execution(run, turn, call, step))

    for execution in running:
        execution.start()
    await run.stop.let_tasks_run()  # a call that waits for nothing ends now, and needs no wake-up

    results: list[ToolResultMessage] = []
    while running:
        ended = await _take_ended(run, running)
        messages = [m for it in ended for m in _messages_for(records, it, is_superseded)]
        await run.writer.add(*messages)
        results += [message for message in messages if isinstance(message, ToolResultMessage)]
        for execution in ended:
            if execution.paused:
                _request_approvals(run, execution.call, already_asked)
    return results


async def _take_ended(run: Run, running: deque[Execution]) -> list[Execution]:
    """Remove and return the leading calls that have ended, waiting for at least one.

    They are taken together so that their results cost the store one append.
    """
    await running[0].wait()
    if run.stop.is_stopped:
        for execution in running:
            await execution.wait()
    ended = []
    while running and running[0].result is not None:
        ended.append(running.popleft())
    return ended


def _messages_for(records: CallRecords, ended: Execution, is_superseded: bool) -> list[Message]:
    """The messages to add to the history when a call has ended."""
    result, step = ended.result, ended.step
    assert result is not None
    if not isinstance(step, Execute):
        return [result]
    if ended.paused and is_superseded:  # the new prompt cannot wait behind another pause
        return [replace(result, content=(Text(_ABANDONED.reason),), is_error=True)]
    if ended.paused:
        return [records.pause(ended.call, step, ended.paused.messages)]
    if isinstance(step.tool, TransferTool) and not result.is_error:
        return [result, records.handoff(step.tool)]
    return [result]


def _approvals_left(call: Call, step: Step) -> list[ToolCall]:
    """A resumed sub-agent's calls that are still undecided. They are not announced again."""
    if call.state is not State.PAUSED or not isinstance(step, Execute):
        return []
    decided = {f"{call.id}/{inner_id}" for inner_id in step.sub_agent_decisions}
    return [inner for inner, _ in call.awaited() if inner.id not in decided]


def _request_approvals(run: Run, call: Call, already_asked: Sequence[ToolCall]) -> None:
    for held, is_outside in call.awaited():
        if not is_outside and held not in already_asked:
            run.events.emit(
                ApprovalRequested(
                    tool_call_id=held.id, tool_name=held.name, arguments=held.arguments
                )
            )
