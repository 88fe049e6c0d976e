"""Describes a tool in less detail, when its whole schema would not fit the window."""

import copy
from typing import Any

from yoagent import Tool
from yoagent._support import jsonio
from yoagent._support.json_schema import Schema, map_subschemas, pointed_at

_NOTE = "\n(This schema is too large to show whole. Nested fields that it omits are accepted too.)"
_MAX_DEPTH = 8
_MAX_WORDS = 100  # characters of a field's description
_DEFINITIONS = ("$defs", "definitions")


class _TooLargeError(Exception):
    """References can repeat a definition so often that even a shallow copy would be huge."""


def size_of(tool: Tool) -> int:
    return len(jsonio.encode((tool.name, tool.description, tool.parameters)))


def shallower(tool: Tool, room: int) -> Tool:
    """A copy with as many levels of its schema as fit in `room` bytes. It validates as before."""
    best = _with_schema(tool, {"type": "object"}, room)
    for depth in range(1, _MAX_DEPTH + 1):
        try:
            deeper = _with_schema(tool, _down_to(tool.parameters, depth, room), room)
        except _TooLargeError:
            break
        if size_of(deeper) > room:
            break
        best = deeper
    return best


def _with_schema(tool: Tool, schema: Schema, room: int) -> Tool:
    changed = copy.copy(tool)
    changed.description = tool.description[: room // 8] + _NOTE
    changed.parameters = schema
    return changed


def _down_to(root: Schema, depth: int, most_schemas: int) -> Schema:
    """The first `depth` levels below `root`, with references written out."""
    count = 0

    def visit(schema: Any, levels: int) -> Any:
        nonlocal count
        if (count := count + 1) > most_schemas:
            raise _TooLargeError
        if not isinstance(schema, dict):
            return schema
        if isinstance(reference := schema.get("$ref"), str):
            target = pointed_at(root, reference)
            schema = (target if isinstance(target, dict) else {}) | schema
        own = {key: schema[key] for key in schema if key not in ("$ref", *_DEFINITIONS)}
        if isinstance(own.get("description"), str):
            own["description"] = own["description"][:_MAX_WORDS]
        if levels:
            return map_subschemas(own, lambda inner: visit(inner, levels - 1))
        leaf = {key: own[key] for key in ("type", "description") if key in own}
        return leaf | {"items": {}} if leaf.get("type") == "array" else leaf

    shallow: Schema = visit(root, depth)
    return shallow
