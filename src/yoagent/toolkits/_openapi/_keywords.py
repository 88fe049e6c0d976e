"""The keywords of a schema that hold no other schema, made valid and compact."""

import re
from collections.abc import Callable
from typing import Any

from yoagent._support import jsonio
from yoagent._support.valid_schema import is_pattern
from yoagent.toolkits._imported import Json
from yoagent.toolkits._openapi._values import as_dict, as_list, as_text, is_true

_TYPES = {
    spelling: kind
    for kind, others in {
        "string": "str text file date datetime date-time uuid",
        "integer": "int int32 int64 long",
        "number": "float double decimal",
        "boolean": "bool",
        "array": "list",
        "object": "dict map",
        "null": "none",
    }.items()
    for spelling in (kind, *others.split())
}


def _type(value: Any) -> str | list[str] | None:
    if isinstance(value, str):
        return _TYPES.get(value.lower())
    kinds = list(dict.fromkeys(_TYPES.get(str(kind).lower(), "") for kind in as_list(value)))
    return kinds if kinds and all(kinds) else None


def _number(value: Any) -> float | None:
    if isinstance(value, str) and re.fullmatch(r"-?\d{1,30}(\.\d+)?", value):
        return float(value) if "." in value else int(value)
    return value if type(value) in (int, float) and abs(value) < 1e308 else None


def _count(value: Any) -> int | None:
    number = _number(value)
    return int(number) if number is not None and number >= 0 else None


def _text(value: Any) -> str | None:
    return as_text(value) or None


# Each gives the value to keep, or None. A keyword that is not listed only costs tokens.
READERS: dict[str, Callable[[Any], Any]] = {
    "type": _type,
    "enum": lambda value: as_list(value) or None,
    "default": lambda value: value,
    "pattern": lambda value: value if isinstance(value, str) and is_pattern(value) else None,
    "multipleOf": lambda value: abs(_number(value) or 0) or None,
    "minLength": lambda value: _count(value) or None,
    "minItems": lambda value: _count(value) or None,
    **dict.fromkeys(("description", "format", "contentMediaType", "contentEncoding"), _text),
    **dict.fromkeys(("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"), _number),
    **dict.fromkeys(("maxLength", "maxItems", "minProperties", "maxProperties"), _count),
    **dict.fromkeys(("minContains", "maxContains"), _count),
    **dict.fromkeys(("uniqueItems", "deprecated"), lambda value: is_true(value) or None),
}


def modernise(source: Json, schema: Json) -> None:
    """Carries into `schema` what `source` says in the ways of OpenAPI 3.0, or by mistake."""
    kind = schema.get("type")
    if "const" in source:
        schema["const"] = source["const"]
        if "description" not in schema and "title" in source:  # all that says what 3 stands for
            schema["description"] = as_text(source["title"])
    if kind == "array" or (isinstance(kind, list) and "array" in kind):
        schema.setdefault("items", {})
        if "enum" in schema and not any(isinstance(value, list) for value in schema["enum"]):
            schema["items"] = {"enum": schema.pop("enum")} | as_dict(schema["items"])
    elif "enum" in schema:
        schema["enum"] = [_typed(value, kind) for value in schema["enum"]]
    if "default" in schema:
        schema["default"] = _typed(schema["default"], kind)
    if "minimum" in schema and is_true(source.get("exclusiveMinimum")):
        schema["exclusiveMinimum"] = schema.pop("minimum")
    if "maximum" in schema and is_true(source.get("exclusiveMaximum")):
        schema["exclusiveMaximum"] = schema.pop("maximum")
    if source.get("type") == "file" or schema.get("contentEncoding") == "binary":
        schema.pop("contentEncoding", None)
        schema["format"] = "binary"


def _typed(value: Any, kind: Any) -> Any:
    """Authors forget quotes, and add them."""
    if not isinstance(value, str):
        unquoted = kind == "string" and isinstance(value, int | float)
        return jsonio.encode(value).decode() if unquoted else value
    if kind == "boolean":
        return is_true(value)
    if kind in ("integer", "number") and (number := _number(value)) is not None:
        return number
    return value


def or_null(schema: Json) -> Json:
    if "type" not in schema or schema.keys() & {"$ref", "allOf", "anyOf", "oneOf", "const"}:
        return {"anyOf": [schema, {"type": "null"}]} if schema.keys() - {"description"} else schema
    result = schema | {"type": list(dict.fromkeys([*as_list(schema["type"]), "null"]))}
    if None not in schema.get("enum", [None]):
        result["enum"] = [*schema["enum"], None]
    return result
