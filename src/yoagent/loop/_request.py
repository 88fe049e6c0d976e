"""Puts the next request together: its tools, its share of the history, and what hooks change."""

from typing import cast

from yoagent.events import Compaction
from yoagent.loop._compaction import compact, current_view, plan_if_full, plan_to_halve
from yoagent.loop._run import Run
from yoagent.loop._toolbox import Toolset, current_tools, resolve_choice
from yoagent.models import ThinkingLevel
from yoagent.providers import StreamConfig
from yoagent.tools import Tool


async def refresh_tools(run: Run) -> None:
    if run.toolsets:
        sources: list[Tool | Toolset] = [*run.fixed_tools.values(), *run.toolsets]
        with run.cancel.scope():
            run.tools = await current_tools(sources, run.toolset_context())
    else:
        run.tools = run.fixed_tools
    if (view := current_view(run)) and view.hides_results and view.reader.name not in run.tools:
        run.tools = {**run.tools, view.reader.name: view.reader}


async def next_request(run: Run) -> StreamConfig:
    request = await _draft(run)
    if run.view and (plan := plan_if_full(run, run.view, request)):
        await compact(run, plan, request)
        request = await _draft(run)
    if run.hooks["before_model"]:
        request = await run.apply_model_hooks(request)
        lists = {"messages": list(request.messages), "tools": list(request.tools)}
        request = request.replace(**lists, drain=run.drain, encoder_cache=run.encoder_cache)
        run.tools = {tool.name: tool for tool in request.tools}  # what is not offered cannot run
    run.cancel.raise_if_cancelled()
    return request


async def compact_now(run: Run) -> Compaction | None:
    request = await _draft(run)
    plan = run.view and plan_to_halve(run, run.view, request)
    return await compact(run, plan, request) if plan else None


async def _draft(run: Run) -> StreamConfig:
    await refresh_tools(run)
    config, instructions = run.config, []
    for toolset in run.toolsets:
        with run.cancel.scope():
            instructions.append(await toolset.instructions(run.toolset_context()))
    # A call that was forced on every turn would never let the run end.
    choice = run.tool_choice if run.turn == 1 or run.tool_choice == "none" else "auto"
    return StreamConfig(
        model=run.model,
        system_prompt="\n\n".join(filter(None, [config.system_prompt, *instructions])),
        messages=list(run.view.messages if run.view else run.history),
        tools=list(run.tools.values()),
        tool_choice=resolve_choice(choice, run.tools),
        output_schema=run.output.schema if run.output else None,
        max_tokens=config.max_tokens,
        temperature=config.temperature,
        thinking_level=cast(ThinkingLevel, config.thinking_level),
        cache=config.cache,
        drain=run.drain,
        encoder_cache=run.encoder_cache,
    )
