"""Fits an output schema to the subset that servers can enforce while they generate."""

from typing import Any

from yoagent._support import jsonio
from yoagent.providers._base import Json

_KEPT = ("type", "enum", "const", "description", "$ref", "required")
_DROPPED = ("default", "title", "examples", "additionalProperties")


class _Inexpressible(Exception):
    pass


def strict_schema(schema: Json, *, all_required: bool, recursion: bool) -> Json | None:
    """A copy with closed objects, or None if it cannot be said that way (a free-form dict, say).

    Bounds move into descriptions. The answer is still validated against them afterwards.
    """

    def visit(node: Any) -> Json:
        if not isinstance(node, dict) or not node.keys() & {*_KEPT, "anyOf", "oneOf"} - {
            "description"
        }:
            raise _Inexpressible
        if "prefixItems" in node or ("$ref" in node and not recursion):
            raise _Inexpressible
        if "$ref" in node:
            return {"$ref": node["$ref"]}
        result: Json = {}
        bounds: Json = {}
        for key, value in node.items():
            if key in ("properties", "$defs"):
                result[key] = {name: visit(item) for name, item in value.items()}
            elif key in ("anyOf", "oneOf"):
                result["anyOf"] = [visit(item) for item in value]
            elif key == "items":
                result[key] = visit(value)
            elif key in _KEPT:
                result[key] = value
            elif key not in _DROPPED:
                bounds[key] = value
        if node.get("type") == "array" and "items" not in node:
            raise _Inexpressible
        if node.get("type") == "object":
            if "properties" not in node or node.get("additionalProperties"):
                raise _Inexpressible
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


def openai_format(schema: Json) -> Json:
    """The named schema that Chat Completions and Responses take, strict if it can be."""
    strict = strict_schema(schema, all_required=True, recursion=True)
    return {"name": "output", "schema": strict or schema, "strict": strict is not None}
