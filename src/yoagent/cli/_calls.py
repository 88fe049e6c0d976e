"""Puts a tool call into words, briefly or in full."""

import json
from collections.abc import Mapping

from yoagent import Tool, ToolCall, ToolStart
from yoagent._support.json_schema import properties_of

# For each tool of ours: its verb, and then the arguments that are shown after it.
_HEADLINES = {
    "web_search": ("Web search", "query"),
    "bash": ("Run", "command"),
    "edit_file": ("Edit", "path"),
    "job": ("Job", "action", "id"),
    "list_files": ("List", "path", "pattern"),
    "read_file": ("Read", "path"),
    "read_skill": ("Skill", "name", "path"),
    "search": ("Search", "pattern", "path", "include"),
    "tool_search": ("Find tools", "query"),
    "write_file": ("Write", "path"),
}


def brief_call(event: ToolStart, tools: Mapping[str, Tool]) -> ToolCall:
    """The call that is starting, without the arguments that only repeat their defaults.

    It is for headlines. A call that is to be approved is shown with every argument.
    """
    tool = tools.get(event.tool_name)
    defaults = _defaults(tool) if tool else {}
    chosen = {
        name: value
        for name, value in event.arguments.items()
        if name not in defaults or value != defaults[name]
    }
    return ToolCall(event.tool_call_id, event.tool_name, chosen)


def _defaults(tool: Tool) -> dict[str, object]:
    """The default of each optional argument. A schema leaves out a default of None."""
    required = tool.parameters.get("required", ())
    return {
        name: schema.get("default")
        for name, schema in properties_of(tool.parameters).items()
        if name not in required and isinstance(schema, dict)
    }


def headline(call: ToolCall) -> tuple[str, str]:
    """A call in brief: a verb, and what it acts on, such as `("Read", "a.py")`."""
    if call.name not in _HEADLINES:
        return call.name, " ".join(f"{k}={_as_text(v)}" for k, v in call.arguments.items())
    verb, *keys = _HEADLINES[call.name]
    return verb, " ".join(_as_text(call.arguments[k]) for k in keys if call.arguments.get(k))


def full_arguments(call: ToolCall) -> list[str]:
    """A call's arguments as lines, with nothing cut: what is approved must be what runs."""
    given = dict(call.arguments)
    if call.name == "bash" and "command" in given:  # a user's tool may share the name
        lines = [_as_text(given.pop("command"))]
        # The other arguments are switches, which are off by default.
        lines += [f"# {name}: {_as_text(value)}" for name, value in given.items() if value]
    else:
        lines = [f"{name}: {_as_text(value)}" for name, value in given.items()]
    text = "\n".join(lines)
    return text.replace("\r", "\\r").split("\n")  # a shell does not take CRLF as a line ending


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
