"""Fits an output schema to the subset that servers can enforce while they generate."""

from typing import Any

from yoagent._support import jsonio
from yoagent._support.json_schema import map_subschemas
from yoagent.providers._base import Json

_CONSTRAINING = frozenset({"type", "enum", "const", "$ref", "required", "anyOf", "oneOf"})
_KEPT = _CONSTRAINING | {"description", "properties", "items", "$defs"}
_DROPPED = frozenset({"default", "title", "examples", "additionalProperties"})


class _Inexpressible(Exception):
    """Part of the schema has no strict form."""


def strict_schema(schema: Json, *, all_required: bool, recursion: bool) -> Json | None:
    """A copy with closed objects, or None if it cannot be said that way (a free-form dict, say).

    Bounds move into descriptions. The answer is still validated against them afterwards.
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


def openai_format(schema: Json) -> Json:
    """The named schema that Chat Completions and Responses take, strict if it can be."""
    strict = strict_schema(schema, all_required=True, recursion=True)
    return {"name": "output", "schema": strict or schema, "strict": strict is not None}
