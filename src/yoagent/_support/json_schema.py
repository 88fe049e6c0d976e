"""Finds the way around a JSON Schema: which keywords hold schemas, and where references lead.

Only those keywords are followed. So a property named `title`, or a `default` that looks like a
schema, is never taken for one.
"""

from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

Schema = dict[str, Any]

# The keywords that hold a schema, a list of schemas, or schemas by name.
ONE_SCHEMA = frozenset(
    {"items", "additionalProperties", "not", "if", "then", "else", "contains", "propertyNames"}
    | {"unevaluatedItems", "unevaluatedProperties", "contentSchema"}
)
SCHEMA_LISTS = frozenset({"allOf", "anyOf", "oneOf", "prefixItems"})
SCHEMA_MAPS = frozenset(
    {"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"}
)


def map_subschemas(schema: Schema, change: Callable[[Any], Any]) -> Schema:
    """A copy of `schema` in which each schema directly inside it went through `change`.

    `change` gets whatever stands where a schema should: `true` and `false`, and mistakes too.
    """
    copy = dict(schema)
    for keyword, value in schema.items():
        if keyword in SCHEMA_MAPS:
            if isinstance(value, dict):
                copy[keyword] = {name: change(item) for name, item in value.items()}
        elif keyword in ONE_SCHEMA or keyword in SCHEMA_LISTS:
            if isinstance(value, list):  # older drafts allow a list under `items` too
                copy[keyword] = [change(item) for item in value]
            else:
                copy[keyword] = change(value)
    return copy


def rewrite(schema: Schema, change: Callable[[Schema], Schema]) -> Schema:
    """A copy in which every schema, innermost first, went through `change`, which may edit it."""

    def visit(inner: Any) -> Any:
        return rewrite(inner, change) if isinstance(inner, dict) else inner

    return change(map_subschemas(schema, visit))


def properties_of(schema: object) -> dict[str, Any]:
    """The properties of an object's schema. Anything else, even a malformed schema, has none."""
    properties = schema.get("properties") if isinstance(schema, dict) else None
    return properties if isinstance(properties, dict) else {}


def options_of(schema: Schema, keyword: str) -> list[Any]:
    """The alternatives under `anyOf` or `oneOf`, without the one that only allows null."""
    return [option for option in schema.get(keyword) or () if option != {"type": "null"}]


def pointed_at(document: Any, reference: str) -> Any:
    """What the JSON Pointer after the `#` of `reference` names, or None."""
    for token in reference.partition("#")[2].split("/")[1:]:
        key = unquote(token).replace("~1", "/").replace("~0", "~")
        if isinstance(document, list) and key.isdecimal() and int(key) < len(document):
            document = document[int(key)]
        elif isinstance(document, dict):
            document = document.get(key)
        else:
            return None
    return document
