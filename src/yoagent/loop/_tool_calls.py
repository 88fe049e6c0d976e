"""Answering a reply's calls: which may run, and in what order. Results keep call order."""

import inspect
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from yoagent._records import PAUSED, PENDING, STARTED, Held
from yoagent._support.jsonio import to_plain
from yoagent.errors import ConfigError
from yoagent.loop._execution import STOPPED, Execution, Paused
from yoagent.loop._extension import Allow, Ask, Deny
from yoagent.loop._run import Run
from yoagent.messages import ExtensionMessage, StopReason, Text, ToolCall, ToolResultMessage
from yoagent.providers._reply import NOT_AN_OBJECT

_SKIPPED = "Skipped due to queued user message."
_NEW_PROMPT = "the user sent a new message instead of approving it."
_SUPERSEDED = f"Tool call denied: {_NEW_PROMPT}"
_ABANDONED = f"Stopped part way, at a step that needed approval: {_NEW_PROMPT}"
_MAX_NAMES_LISTED = 50


async def answer_calls(
    run: Run,
    calls: Sequence[ToolCall],
    held: Mapping[str, Held],
    decisions: Mapping[str, Allow | Deny],
    *,
    superseded: bool = False,
) -> list[ToolResultMessage]:
    """Give every call a result, except those that must wait for approval. Never raises.

    `held` has those that an earlier run held back. `superseded` means that a new prompt has come,
    which denies whatever is still undecided.
    """
    how = run.config.tool_execution
    size = how if isinstance(how, int) else 1 if how == "sequential" else len(calls)
    results = []
    for start in range(0, len(calls), size):
        # A consumer sees the reply before a tool's task starts anyway, but not before a hook runs.
        if start or run.hooks["before_tool"] or run.hooks["on_event"]:
            await run.let_others_react()
        batch, later = calls[start : start + size], [call.id for call in calls[start + size :]]
        skip = _SKIPPED if start and run.config.inbox._steering else None
        ready: list[Execution] = []
        waiting: list[str] = []
        for call in batch:
            step = await _admit(run, held.get(call.id) or Held(call), decisions, superseded, skip)
            if step:
                ready.append(step)
            else:
                waiting.append(call.id)

        if waiting and (asked := [id for id in waiting if not (id in held and held[id].awaits)]):
            await _record(run, PENDING, toolCallIds=asked, queuedIds=later)
        if held and (freed := [i.call.id for i in ready if i.call.id in held and not i.refusal]):
            await _record(run, STARTED, toolCallIds=freed)

        for item in ready:
            item.start()
        await run.next_round()  # a call that waits for nothing ends now, and needs no wake-up
        for item in ready:
            result = await item.result()
            if item.paused and superseded:  # the new prompt cannot wait behind another pause
                result = replace(result, content=(Text(_ABANDONED),), is_error=True)
            if item.paused and not superseded:
                waiting.append(item.call.id)
                await _record_pause(run, item.call, item.paused, later)
            else:
                results.append(result)
                await run.add(result)
        if waiting:
            break
    return results


async def _admit(
    run: Run,
    held: Held,
    decisions: Mapping[str, Allow | Deny],
    superseded: bool,
    skip: str | None,
) -> Execution | None:
    """How a call is to be answered, or None if it has to wait."""
    call = held.call
    decided = {item.id: decisions[item.id] for item in held.awaits if item.id in decisions}
    if not decided:
        if held.awaits and not superseded:
            return None
        if reason := (_ABANDONED if held.saved else _SUPERSEDED) if superseded else skip:
            return Execution(run, call, refusal=reason)
    if held.saved:
        if superseded:
            decided = {item.id: Deny(_NEW_PROMPT) for item in held.awaits} | decided
        inner = {key.removeprefix(f"{call.id}/"): value for key, value in decided.items()}
        return Execution(run, call, refusal=_objection(run, call), resumed=(held.saved, inner))

    verdict: ToolCall | str | None = STOPPED
    with run.guard():
        run.cancel.raise_if_cancelled()
        verdict = await _judge(run, call, decided.get(call.id))
    if isinstance(verdict, str):
        return Execution(run, call, refusal=verdict)
    return Execution(run, verdict) if verdict else None


async def _judge(run: Run, call: ToolCall, decision: Allow | Deny | None) -> ToolCall | str | None:
    """The call as it should run, the reason to give the model for not running it, or None."""
    if isinstance(decision, Deny):
        return _denial(decision)
    if objection := _objection(run, call):
        return objection
    edited = decision.arguments if decision else None
    # A copy, so that neither a hook nor the tool can change the history.
    call = replace(call, arguments=to_plain(call.arguments if edited is None else edited))
    asks: list[Ask] = []
    for hook in run.hooks["before_tool"]:
        with run.cancel.scope():
            verdict = await hook(call)
        if isinstance(verdict, Deny):
            return _denial(verdict)
        if isinstance(verdict, Ask):
            asks.append(verdict)
        elif verdict and verdict.arguments is not None:
            call = replace(call, arguments=verdict.arguments)
    if decision or not (asks or run.tools[call.name]._must_ask(call.arguments)):
        return call
    if (decide := next((ask.decide for ask in asks if ask.decide), None)) is None:
        return None

    with run.cancel.scope():
        answer = decide(call)
        answer = await answer if inspect.isawaitable(answer) else answer
    if not isinstance(answer, Allow | Deny):
        raise ConfigError(f"A decision is Allow() or Deny(reason), not {answer!r:.80}.")
    return call if answer == Allow() else await _judge(run, call, answer)


def _objection(run: Run, call: ToolCall) -> str | None:
    if run.reply and run.reply.stop_reason is not StopReason.TOOL_USE:
        return f"Not run: the reply ended early ({run.reply.stop_reason})."
    if run.tool_choice == "none":
        return "Not run: tools are switched off for this answer."
    if call.name not in run.tools:
        names = ", ".join(list(run.tools)[:_MAX_NAMES_LISTED]) or "none"
        return f"Unknown tool `{call.name}`. The tools are: {names}."
    if given := (call.provider_metadata or {}).get(NOT_AN_OBJECT):
        return f"Invalid arguments: they must be a JSON object, not {given}"
    return None


def _denial(deny: Deny) -> str:
    return f"Tool call denied: {deny.reason}" if deny.reason else "Tool call denied."


async def _record(run: Run, kind: str, **data: object) -> None:
    await run.add(ExtensionMessage(kind, data, timestamp=run.timestamp()))


async def _record_pause(run: Run, call: ToolCall, paused: Paused, later: list[str]) -> None:
    calls = [{"id": c.id, "name": c.name, "arguments": c.arguments} for c in paused.calls]
    await _record(
        run, PAUSED, toolCallIds=[call.id], queuedIds=later, calls=calls, messages=paused.saved
    )
