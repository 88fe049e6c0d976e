"""Puts a tool call into words: briefly, in full, or as a diff."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from yoagent import ConfigError, Tool, ToolCall, ToolStart
from yoagent._support.json_schema import properties_of
from yoagent.cli._files import read_text

EDITING = ("edit_file", "write_file")
_MOST_COMPARED = 3000  # lines: difflib is quadratic
_CONTEXT = 3
_KNOWN = {
    "bash": ("Run", "command"),
    "edit_file": ("Edit", "path"),
    "list_files": ("List", "path", "pattern"),
    "read_file": ("Read", "path"),
    "read_skill": ("Skill", "name", "path"),
    "search": ("Search", "pattern", "path", "include"),
    "tool_search": ("Find tools", "query"),
    "write_file": ("Write", "path"),
}


class DiffLine(NamedTuple):
    sign: str
    """`+`, `-`, a space, or nothing for a gap."""
    number: int
    text: str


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
    """A verb, and what it is done to."""
    if call.name not in _KNOWN:
        return call.name, " ".join(f"{k}={_as_text(v)}" for k, v in call.arguments.items())
    verb, *keys = _KNOWN[call.name]
    return verb, " ".join(_as_text(call.arguments[k]) for k in keys if call.arguments.get(k))


def in_full(call: ToolCall) -> list[str]:
    """Every argument whole: what is approved must be what runs."""
    if call.name == "bash" and list(call.arguments) == ["command"]:
        text = _as_text(call.arguments["command"])
    else:
        text = "\n".join(f"{name}: {_as_text(value)}" for name, value in call.arguments.items())
    return text.replace("\r", "\\r").split("\n")  # a shell does not take CRLF as a line ending


def diff_of(call: ToolCall) -> list[DiffLine] | None:
    """What a call would change in its file. None unless it is an edit whose effect is known."""
    given = call.arguments
    if call.name not in EDITING or not all(isinstance(value, str) for value in given.values()):
        return None
    with suppress(KeyError, ValueError, ConfigError):
        file = Path(os.path.realpath(os.path.expanduser(given["path"])))
        if not file.is_relative_to(Path.cwd()):
            return None
        before = read_text(file, exact=call.name == "write_file") or ""
        if call.name == "write_file":
            return list(_compare(*_with_visible_cr(before, given["content"]))) or None
        old, new = (given[key].replace("\r\n", "\n") for key in ("old_text", "new_text"))
        if old and before.count(old) == 1:
            return list(_compare(before, before.replace(old, new))) or None
    return None


def _with_visible_cr(before: str, after: str) -> list[str]:
    """Both texts, with CRLF as LF only if both use it throughout: a changed ending must show."""
    stays = before and all(text.count("\n") == text.count("\r\n") for text in (before, after))
    return [text.replace("\r\n", "\n") if stays else text for text in (before, after)]


def _compare(before: str, after: str) -> Iterator[DiffLine]:
    from difflib import SequenceMatcher

    old, new = (text.removesuffix("\n").split("\n") if text else [] for text in (before, after))
    start = max(_shared(old, new) - _CONTEXT, 0)
    old, new = old[start:], new[start:]
    end = max(_shared(old[::-1], new[::-1]) - _CONTEXT, 0)
    old, new = old[: len(old) - end], new[: len(new) - end]
    hunks = [[("replace", 0, len(old), 0, len(new))]]
    if len(old) + len(new) <= _MOST_COMPARED:
        hunks = [[*hunk] for hunk in SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT)]
    for index, hunk in enumerate(hunks):
        if index:
            yield DiffLine("", 0, "...")
        for tag, old_from, old_to, new_from, new_to in hunk:
            for at in range(old_from, old_to) if tag != "equal" else ():
                yield DiffLine("-", start + at + 1, old[at])
            for at in range(new_from, new_to):
                yield DiffLine(" " if tag == "equal" else "+", start + at + 1, new[at])


def _shared(one: list[str], other: list[str]) -> int:
    length = min(len(one), len(other))
    return next((at for at in range(length) if one[at] != other[at]), length)


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
