"""Makes a turn: its model, system prompt, tools and share of the history."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct

from yoagent.context._plan import Plan
from yoagent.context._view import View
from yoagent.events import Compaction
from yoagent.loop._attempt import apply_before_model
from yoagent.loop._compaction import (
    compact,
    current_view,
    forget_limits_if_lifted,
    plan_if_full,
    plan_to_halve,
    plan_trim,
)
from yoagent.loop._run import Run
from yoagent.loop._spec import AgentSpec
from yoagent.loop._stop import exit_as_error
from yoagent.loop._team import ResolvedPrompt, join_paragraphs
from yoagent.loop._toolbox import ToolChoice, Toolset, resolve_choice
from yoagent.messages import UserMessage
from yoagent.providers import StreamConfig
from yoagent.tools import Tool


class Turn(Struct, frozen=True):
    """A request, and what the calls in its reply are judged and run with."""

    spec: AgentSpec
    request: StreamConfig
    tools: Mapping[str, Tool]
    """The request's tools, by name. What is not offered cannot run."""
    stand_ins: frozenset[str]
    """The names of the tools that a `before_model` hook put there."""
    view: View | None
    """The view that its messages were taken from. None if compaction is off."""


async def make_turn(run: Run, tool_choice: ToolChoice) -> Turn:
    """Build the next turn, compacting first if the window is full."""
    spec = run.team.spec
    draft = await _draft(run, spec, tool_choice)
    if draft.server_tools:
        _check_fallbacks(run, spec, draft)
    original, view = await _with_fitted_history(run, draft)
    request = await apply_before_model(run, original)
    return await _turn_of(run, spec, view, original, request)


async def remake_paused_turn(run: Run) -> Turn:
    """Build the turn that paused again. Nothing is sent, but its calls need its tools."""
    spec = run.team.spec
    with run.history.as_before_reply():
        draft = await _draft(run, spec, "auto")
        original, view = _with_history(run, draft, end=run.history.reply_position)
        request = original
        if not run.runtime.replays_0_1():  # 0.1 did not call `before_model` again
            request = await apply_before_model(run, original)
    return await _turn_of(run, spec, view, original, request)


async def _with_fitted_history(run: Run, draft: StreamConfig) -> tuple[StreamConfig, View | None]:
    """As `_with_history`, after any compaction that the model's limits call for."""
    request, view = _with_history(run, draft)
    if view and view.learnt.own_limit and await forget_limits_if_lifted(run, view, request):
        request, view = _with_history(run, draft)
    for make_plan in plan_trim, plan_if_full:
        if view and (plan := await make_plan(run, view, request)):
            await compact(run, plan, request)
            request, view = _with_history(run, draft)
    return request, view


def _check_fallbacks(run: Run, spec: AgentSpec, draft: StreamConfig) -> None:
    """Refuse a fallback that lacks a server tool now, and not in the outage that it is for."""
    for model in spec.fallback:
        probe = StreamConfig(
            model=model,
            messages=[UserMessage("Hello.", timestamp=0)],
            tools=draft.tools,
            server_tools=draft.server_tools,
        )
        run.agent_runtime.check_server_tools(probe)


async def make_trial_turn(run: Run, tool_choice: ToolChoice, plan: Plan) -> Turn:
    """The next turn as it would be after `plan`, which is not recorded."""
    spec, view = run.team.spec, current_view(run)
    if view is None:  # compaction was turned off meanwhile
        return await make_turn(run, tool_choice)
    record = plan.record.moved(len(run.history.messages) - plan.history_length)
    with run.history.as_if_compacted(view.under(record)):
        original, view = _with_history(run, await _draft(run, spec, tool_choice))
        request = await apply_before_model(run, original)
    return await _turn_of(run, spec, view, original, request)


async def _turn_of(
    run: Run, spec: AgentSpec, view: View | None, original: StreamConfig, request: StreamConfig
) -> Turn:
    """The turn for `request`, which is `original` as the `before_model` hooks left it."""
    tools = agents_tools = run.team.offered_tools
    stand_ins: frozenset[str] = frozenset()
    if request is not original:
        tools = {tool.name: tool for tool in request.tools}
        stand_ins = frozenset(name for name in tools if tools[name] is not agents_tools.get(name))
        run.team.offer(tools)
    await run.writer.flush()
    run.stop.token.raise_if_cancelled()
    return Turn(spec, request, tools, stand_ins, view)


async def compact_now(run: Run) -> Compaction | None:
    """Compact although the window is not full. None if there is too little to gain."""
    request, view = _with_history(run, await _draft(run, run.team.spec, "auto"))
    plan = await plan_to_halve(run, view, request) if view else None
    return await compact(run, plan, request) if plan else None


async def _draft(run: Run, spec: AgentSpec, tool_choice: ToolChoice) -> StreamConfig:
    """The active agent's request, with no messages yet."""
    agent, output = run.team.active, run.output
    tools, instructions = agent.fixed_tools, agent.known_instructions
    if agent.toolsets or instructions is None:
        tools, instructions = await _ask_for_tools_and_instructions(run, spec)
    else:
        run.stop.token.raise_if_cancelled()
        run.team.offer(tools)
    return StreamConfig(
        model=run.agent_runtime.model_for(run.account.model_of(spec)),
        system_prompt=instructions.text,
        system_prefix=instructions.static_prefix,
        tools=list(tools.values()),
        server_tools=list(agent.server_tools),
        tool_choice=resolve_choice(tool_choice, tools),
        output_schema=output.schema if output else None,
        max_tokens=spec.max_tokens,
        temperature=spec.temperature,
        settings=run.settings_for(spec),
        thinking_level=spec.thinking_level,
        cache=spec.cache,
        drain=run.events.drain,
        encoder_cache=run.history.encoder_cache,
    )


async def _ask_for_tools_and_instructions(
    run: Run, spec: AgentSpec
) -> tuple[Mapping[str, Tool], ResolvedPrompt]:
    """Calls the application's toolsets and functions, which an abort interrupts."""
    team, agent = run.team, run.team.active
    tools = agent.fixed_tools
    with run.stop.token.scope(), exit_as_error():
        if agent.toolsets:
            await team.open_toolsets()
            tools = await team.context.list_tools([*tools.values(), *agent.toolsets])
        team.offer(tools)
        instructions = await agent.instructions(spec, team.context)
        if agent.toolsets:
            instructions = await _with_toolset_instructions(run, instructions)
    return tools, instructions


async def _with_toolset_instructions(run: Run, prompt: ResolvedPrompt) -> ResolvedPrompt:
    texts = [prompt.text]
    for toolset in _with_parts(run.team.active.toolsets):
        text = await run.agent_runtime.toolset_instructions(toolset, run.team.context)
        if not any(text in earlier for earlier in texts[1:]):  # a toolset may quote its parts
            texts.append(text)
    return ResolvedPrompt(join_paragraphs(texts), prompt.static_prefix)


def _with_parts(sources: Sequence[Tool | Toolset]) -> Iterator[Toolset]:
    for source in sources:
        if isinstance(source, Toolset):
            yield source
            yield from _with_parts(source.parts)


def _with_history(
    run: Run, draft: StreamConfig, end: int | None = None
) -> tuple[StreamConfig, View | None]:
    """Adds the messages before position `end`, and a tool to read any that were cut.

    Returns the view that they come from too, unless compaction is off.
    """
    config = run.team.spec.compaction
    if config is None:
        return draft.replace(messages=run.history.messages[:end]), None
    view = run.history.view(draft.model, config)
    messages = list(view.messages) if end is None else view.messages_before(end)
    if draft.max_tokens is None and view.learnt.max_tokens:
        draft = draft.replace(max_tokens=view.learnt.max_tokens)
    if not view.hides_results:
        return draft.replace(messages=messages), view
    tools = {tool.name: tool for tool in draft.tools}
    tools.setdefault(view.reader.name, view.reader)
    run.team.offer(tools)
    return draft.replace(messages=messages, tools=list(tools.values())), view
