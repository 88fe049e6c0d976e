"""Fits an output schema to the subset that servers can enforce while they generate."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from yoagent._support import jsonio
from yoagent._support.json_schema import map_subschemas, rewrite
from yoagent.providers._base import Json

_CONSTRAINING = frozenset({"type", "enum", "const", "$ref", "required", "anyOf", "oneOf"})
_KEPT = _CONSTRAINING | {"description", "properties", "items", "$defs"}
_DROPPED = frozenset({"default", "title", "examples", "additionalProperties"})

# The most optional properties, and unions, that Claude compiles in one request.
_CLAUDE_OPTIONALS, _CLAUDE_UNIONS = 24, 16


class _Inexpressible(Exception):
    """Part of the schema has no strict form."""


_T = TypeVar("_T")


def _once_per_schema(function: Callable[[Json], _T]) -> Callable[[Json], _T]:
    """Cache a function by the schema's JSON, which each request repeats. Results are shared."""
    cached = functools.lru_cache(maxsize=64)(lambda text: function(jsonio.decode(text)))
    return functools.wraps(function)(lambda schema: cached(jsonio.encode(schema)))


def strict_schema(schema: Json, *, all_required: bool, recursion: bool) -> Json | None:
    """A copy with closed objects, or None if it cannot be said that way (a free-form dict, say).

    Bounds and defaults move into descriptions. The answer is still validated afterwards.
    """

    def visit(node: Any) -> Json:
        if not _has_strict_form(node, recursion=recursion):
            raise _Inexpressible
        if "$ref" in node:
            return {"$ref": node["$ref"]}
        kept: Json = {}
        bounds: Json = {}
        for key, value in node.items():
            if key in _KEPT:
                kept["anyOf" if key == "oneOf" else key] = value
            elif key == "default" and all_required and value is not None:
                bounds[key] = value  # the model must write a value, so it needs to know this one
            elif key not in _DROPPED:
                bounds[key] = value
        result = map_subschemas(kept, visit)
        if node.get("type") == "object":
            result["additionalProperties"] = False
            if all_required:
                result["required"] = list(node["properties"])
        if bounds:
            note = jsonio.encode(bounds).decode()
            result["description"] = f"{result.get('description', '')} {note}".lstrip()
        return result

    try:
        return visit(schema)
    except _Inexpressible:
        return None


def _has_strict_form(node: Any, *, recursion: bool) -> bool:
    """Whether one schema, apart from those inside it, can be enforced."""
    if not isinstance(node, dict) or _CONSTRAINING.isdisjoint(node):  # it allows any value
        return False
    if "prefixItems" in node or isinstance(node.get("items"), list):  # a tuple
        return False
    if "$ref" in node:
        return recursion
    if node.get("type") == "array":
        return "items" in node
    if node.get("type") == "object":
        return "properties" in node and not node.get("additionalProperties")
    return True


def claude_schema(schema: Json | None) -> Json | None:
    """The strict schema for Claude, or None if there is none within its limits."""
    return _claude_schema(schema) if schema else None


@_once_per_schema
def _claude_schema(schema: Json) -> Json | None:
    strict = strict_schema(schema, all_required=False, recursion=False)
    if not strict:
        return None
    optionals = unions = 0

    def count_and_order(node: Json) -> Json:
        nonlocal optionals, unions
        if "anyOf" in node or isinstance(node.get("type"), list):
            unions += 1
        if properties := node.get("properties"):
            required = set(node.get("required", ()))
            optionals += len(properties.keys() - required)
            # Claude writes required properties first, and may skip an optional one before them.
            in_order = sorted(properties, key=lambda name: name not in required)
            node["properties"] = {name: properties[name] for name in in_order}
        return node

    ordered = rewrite(strict, count_and_order)
    return ordered if optionals <= _CLAUDE_OPTIONALS and unions <= _CLAUDE_UNIONS else None


@_once_per_schema
def has_descriptions_or_defaults(schema: Json) -> bool:
    """Whether the schema says more than a grammar can: descriptions or defaults."""
    found: list[bool] = []

    def note(node: Json) -> Json:
        found.append("description" in node or node.get("default") is not None)
        return node

    rewrite(schema, note)
    return any(found)


@_once_per_schema
def openai_format(schema: Json) -> Json:
    """The named schema that Chat Completions and Responses take, strict if it can be."""
    strict = strict_schema(schema, all_required=True, recursion=True)
    return {"name": "output", "schema": strict or schema, "strict": strict is not None}
