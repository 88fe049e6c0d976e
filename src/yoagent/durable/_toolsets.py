"""A worker's toolsets and tools, as its activities use them."""

from yoagent import ConfigError, Tool, ToolError
from yoagent._support.jsonio import to_plain
from yoagent.durable._blueprint import Blueprint
from yoagent.durable._detached import DetachedContext
from yoagent.durable._requests import spec_of
from yoagent.durable._wire import MAX_PAYLOAD, Json, Outcome, ToolRequest, encode


async def list_toolset(agent: Blueprint, number: int, deps: object) -> Outcome:
    """The tools and instructions of one of the agent's toolsets."""
    toolset, context = agent.toolsets[number], DetachedContext(agent, deps)
    tools = [spec_of(tool) for tool in await toolset.list_tools(context)]
    outcome = Outcome(tools=tools, instructions=await toolset.instructions(context))
    if len(encode(outcome)) > MAX_PAYLOAD:
        raise ConfigError(
            f"The tools of {toolset!r} are over Temporal's {MAX_PAYLOAD:,} bytes. Offer fewer."
        )
    return outcome


async def find_tool(agent: Blueprint, call: ToolRequest, deps: object) -> Tool:
    """The tool that a call is for. Raises `ToolError` if the call must not run."""
    tools = agent.tools
    if call.toolset is not None:
        listed = await agent.toolsets[call.toolset].list_tools(DetachedContext(agent, deps))
        tools = {tool.name: tool for tool in listed}
    if call.name not in tools:
        raise ToolError(f"Not run: the tool `{call.name}` is no longer there.")
    if call.must_be_exact:
        _require_exact(tools[call.name], call.arguments)
    return tools[call.name]


def _require_exact(tool: Tool, arguments: Json) -> None:
    """Refuses arguments that validation would change.

    A toolset's validators are not in the workflow, so its rules saw only what the schema gives.
    """
    values = tool.validate(to_plain(arguments))
    changed = {
        name: value
        for name in arguments.keys() & values.keys()
        if not _only_adds_defaults(arguments[name], value := to_plain(values[name]))
    }
    if changed:
        exact = encode(dict(sorted(changed.items()))).decode()
        raise ToolError(f"Not run: call it again with exactly these values: {exact}")


def _only_adds_defaults(given: object, validated: object) -> bool:
    if isinstance(given, dict) and isinstance(validated, dict):
        return all(_only_adds_defaults(given[k], validated[k]) for k in given if k in validated)
    if isinstance(given, list) and isinstance(validated, list) and len(given) == len(validated):
        return all(map(_only_adds_defaults, given, validated))
    return given == validated
