"""Decides what happens to one call: it runs, is refused, or is held.

The arguments are validated first. So every rule, and the person, sees the values that the tool
will get, and nobody is asked about a call that cannot run.
"""

from collections import deque
from typing import TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from yoagent._call_states import Call
from yoagent._records import HeldCall, Json
from yoagent._support.awaitables import resolved
from yoagent._support.jsonio import to_plain
from yoagent.errors import ConfigError
from yoagent.events import ApprovalRequested
from yoagent.loop._arguments import (
    Arguments,
    are_as_approved,
    checked_arguments,
    edit,
    is_same,
    validate,
)
from yoagent.loop._decisions import Allow, Ask, Decisions, Deny
from yoagent.loop._hooks import Hook
from yoagent.loop._run import Run
from yoagent.loop._stop import exit_as_error
from yoagent.loop._tool_errors import report_failure
from yoagent.loop._turn import Turn
from yoagent.messages import ToolCall
from yoagent.providers._drafts import NOT_AN_OBJECT
from yoagent.tools import Tool

_MAX_NAMES_LISTED = 50
_MAX_EDITS = 4  # of one call, by one hook
_ABSENT = object()


class Execute(Struct, frozen=True):
    """The verdict to run the call."""

    tool: Tool
    arguments: Arguments
    sub_agent_decisions: Decisions = {}


class Refuse(Struct, frozen=True):
    """The verdict not to run the call. The model is given the reason as an error result."""

    reason: str


class Hold(Struct, frozen=True):
    """The verdict to wait for approval, or with `is_outside` for the application's answer."""

    arguments: Arguments
    is_outside: bool = False


Verdict: TypeAlias = Execute | Refuse | Hold


class _Refused(Exception):
    """Ends the judging of a call early, with the reason for the model."""


async def judge(run: Run, turn: Turn, call: Call, decision: Allow | Deny | None) -> Verdict:
    """The verdict on a call, given the person's decision if there is one. A hook may raise."""
    if isinstance(decision, Deny):
        return Refuse(_denial(decision))
    try:
        tool = _find_tool(turn, call)
        arguments = _validated(run, turn, tool, call)
        if decision is None:
            return await _judge_new(run, turn, call, tool, arguments)
        return await _judge_approved(run, turn, call, tool, arguments, decision)
    except _Refused as refusal:
        return Refuse(str(refusal))


def judge_paused(run: Run, turn: Turn, call: Call, decisions: Decisions) -> Verdict:
    """The verdict on a call whose sub-agent goes on. It passed every rule when it first started."""
    try:
        tool = _find_tool(turn, call)
        return Execute(tool, _validated(run, turn, tool, call), decisions)
    except _Refused as refusal:
        return Refuse(str(refusal))


async def _judge_new(run: Run, turn: Turn, call: Call, tool: Tool, arguments: Arguments) -> Verdict:
    arguments, asks = await _consult_hooks(run, turn, call, tool, arguments, may_edit=True)
    if not asks and not await _tool_requires_approval(run, tool, arguments):
        return _allowed(tool, arguments)
    decide = next((ask.decide for ask in asks if ask.decide), None)
    if decide is None:
        return Hold(arguments)

    shown = _as_shown(call, arguments)
    run.events.emit(
        ApprovalRequested(tool_call_id=call.id, tool_name=tool.name, arguments=arguments.shown)
    )
    with run.stop.token.scope(), exit_as_error():
        decision = await resolved(decide(shown))
    if isinstance(decision, Deny):
        return Refuse(_denial(decision))
    if not isinstance(decision, Allow):
        raise ConfigError(f"A decision is Allow() or Deny(reason), not {decision!r:.80}.")
    if decision.arguments is None:
        return _allowed(tool, arguments)
    return await _judge_approved(run, turn, call, tool, arguments, decision)


async def _judge_approved(
    run: Run, turn: Turn, call: Call, tool: Tool, arguments: Arguments, decision: Allow
) -> Verdict:
    """The verdict on an approved call. Hooks see it again, so a rule can still deny it."""
    if decision.arguments is not None:
        arguments = _edited(run, turn, tool, arguments, decision.arguments)
        arguments, _ = await _consult_hooks(run, turn, call, tool, arguments, may_edit=True)
        return _allowed(tool, arguments)

    may_edit = not arguments.is_edited  # else the hooks made their edits before the person saw it
    arguments, _ = await _consult_hooks(run, turn, call, tool, arguments, may_edit=may_edit)
    if call.held is None or are_as_approved(tool, arguments, call.shown.arguments):
        return _allowed(tool, arguments)
    return Hold(arguments)


def _allowed(tool: Tool, arguments: Arguments) -> Verdict:
    """The verdict on an allowed call: run it, or wait for its answer from outside."""
    return Hold(arguments, is_outside=True) if tool.is_outside else Execute(tool, arguments)


async def _consult_hooks(
    run: Run, turn: Turn, call: Call, tool: Tool, arguments: Arguments, *, may_edit: bool
) -> tuple[Arguments, list[Ask]]:
    """The arguments as the `before_tool` hooks leave them, and each `Ask` that they gave.

    A hook that has not seen the latest edit is asked again. If it has edited before, only its
    rules apply again. Rules that keep undoing each other refuse the call.
    """
    if not (hooks := run.hooks.before_tool):
        return arguments, []
    answers: dict[Hook, Allow | Ask | None] = {}
    edits: dict[Hook, int] = {}
    to_ask = deque(hooks)
    while to_ask:
        hook = to_ask.popleft()
        answers[hook], wanted = await _ask_hook(run, hook, call, arguments)
        if not may_edit or is_same(wanted, arguments.shown):
            continue
        if hook in edits:
            wanted = await _idempotent_edits(run, hook, call, arguments, wanted)
        edited = _edited(run, turn, tool, arguments, wanted)
        if hook in edits and is_same(edited.shown, arguments.shown):
            continue
        arguments, edits[hook] = edited, edits.get(hook, 0) + 1
        if edits[hook] > _MAX_EDITS:
            raise _Refused("Not run: the application's rules disagree about these arguments.")
        if not run.runtime.replays_0_1():  # 0.1 asked each hook once
            to_ask += [other for other in hooks if other is not hook and other not in to_ask]
    return arguments, [answer for answer in answers.values() if isinstance(answer, Ask)]


async def _idempotent_edits(
    run: Run, hook: Hook, call: Call, arguments: Arguments, wanted: Json
) -> Json:
    """The arguments with those of a hook's edits that are rules, such as a cap.

    A rule leaves its own result alone. Any other edit, such as a prefix, must not be made twice.
    """
    wanted = checked_arguments(wanted, call.made.name)
    _, again = await _ask_hook(run, hook, call, replace(arguments, shown=wanted))
    again = checked_arguments(again, call.made.name)
    return _with_stable_edits(arguments.shown, wanted, again)


def _with_stable_edits(now: Json, wanted: Json, again: Json) -> Json:
    """`wanted` where `again` agrees with it, and elsewhere `now`."""
    merged = {}
    for name in now | wanted:
        values = [it.get(name, _ABSENT) for it in (now, wanted, again)]
        current, once, twice = values
        if all(isinstance(value, dict) for value in values):
            merged[name] = _with_stable_edits(current, once, twice)
        else:
            merged[name] = once if is_same(once, twice) else current
    return {name: value for name, value in merged.items() if value is not _ABSENT}


async def _ask_hook(
    run: Run, hook: Hook, call: Call, arguments: Arguments
) -> tuple[Allow | Ask | None, Json]:
    """A hook's answer, and the arguments that it wants, which it may have edited in place."""
    seen = _as_shown(call, arguments)
    with run.stop.token.scope():
        answer = await hook(seen)
    if isinstance(answer, Deny):
        raise _Refused(_denial(answer))
    if isinstance(answer, Allow) and answer.arguments is not None:
        return answer, answer.arguments
    return answer, seen.arguments


async def _tool_requires_approval(run: Run, tool: Tool, arguments: Arguments) -> bool:
    if not tool.needs_approval:
        return False
    with run.stop.token.scope(), exit_as_error():
        return await tool.requires_approval(run.team.context, to_plain(arguments.shown))


def _as_shown(call: Call, arguments: Arguments) -> ToolCall:
    return replace(call.made, arguments=to_plain(arguments.shown))


def _find_tool(turn: Turn, call: Call) -> Tool:
    made = call.made
    if turn.request.tool_choice == "none":
        raise _Refused("Not run: tools are switched off for this answer.")
    if made.name not in turn.tools:
        names = ", ".join(list(turn.tools)[:_MAX_NAMES_LISTED]) or "none"
        raise _Refused(f"Unknown tool `{made.name}`. The tools are: {names}.")
    if call.held and call.held.is_stand_in and made.name not in turn.stand_ins:
        raise _Refused(f"Not run: `{made.name}` is no longer the tool that was called.")
    if given := (made.provider_metadata or {}).get(NOT_AN_OBJECT):
        raise _Refused(f"Invalid arguments: they must be a JSON object, not {given}")
    return turn.tools[made.name]


def _validated(run: Run, turn: Turn, tool: Tool, call: Call) -> Arguments:
    held = call.held or HeldCall()
    given = call.made.arguments if held.source is None else held.source
    if run.runtime.replays_0_1():  # 0.1 left validation to the tool
        return Arguments(given, given, held.is_edited)
    try:
        arguments = validate(tool, given)
    except Exception as error:
        raise _Refused(report_failure(run, turn, tool, error)) from None
    return replace(arguments, is_edited=True) if held.is_edited else arguments


def _edited(run: Run, turn: Turn, tool: Tool, arguments: Arguments, wanted: Json) -> Arguments:
    wanted = checked_arguments(wanted, tool.name)
    if run.runtime.replays_0_1():
        return Arguments(wanted, wanted, is_edited=True)
    try:
        return edit(tool, arguments, wanted)
    except Exception as error:
        raise _Refused(report_failure(run, turn, tool, error)) from None


def _denial(deny: Deny) -> str:
    return f"Tool call denied: {deny.reason}" if deny.reason else "Tool call denied."
