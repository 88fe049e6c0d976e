"""Makes a schema valid JSON Schema 2020-12. A vendor refuses a request over one bad keyword."""

import re
import warnings
from functools import lru_cache
from typing import Any

from yoagent._support.json_schema import ONE_SCHEMA, SCHEMA_LISTS, SCHEMA_MAPS, map_subschemas

_TYPES = ("string", "integer", "number", "boolean", "array", "object", "null")
_VALUE_TYPES: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(ONE_SCHEMA, (dict, bool)),
    **dict.fromkeys(SCHEMA_MAPS, (dict,)),
    **dict.fromkeys((*SCHEMA_LISTS, "required", "enum", "examples"), (list,)),
    **dict.fromkeys(("title", "description", "format", "pattern", "$ref", "$schema"), (str,)),
    **dict.fromkeys(("minimum", "maximum", "multipleOf"), (int, float)),
    **dict.fromkeys(("exclusiveMinimum", "exclusiveMaximum"), (int, float)),
    **dict.fromkeys(("minLength", "maxLength", "minItems", "maxItems"), (int, float)),
    **dict.fromkeys(("minProperties", "maxProperties"), (int, float)),
    **dict.fromkeys(("uniqueItems", "deprecated", "readOnly", "writeOnly"), (bool,)),
    "type": (str, list),
}


@lru_cache(maxsize=1024)
def is_pattern(pattern: str) -> bool:
    """Whether Python reads this regular expression without a warning. Dialects differ."""
    try:
        with warnings.catch_warnings(action="error"):
            re.compile(pattern)
    except (re.error, Warning, OverflowError):
        return False
    return True


def mended(node: dict[str, Any]) -> dict[str, Any]:
    """One schema, not those inside it, without its invalid keywords. The server still checks."""
    if isinstance(node.get("items"), list):  # a tuple, as older drafts wrote it
        node["prefixItems"] = node.pop("items")
    node = {key: value for key, value in node.items() if _is_valid(key, value)}
    node = map_subschemas(node, _schema_or_any)
    if "required" in node:
        node["required"] = list(dict.fromkeys(map(str, node["required"])))
    if "array" in _type_names(node.get("type")):
        node.setdefault("items", {})
    return node


def _is_valid(key: str, value: Any) -> bool:
    if key in _VALUE_TYPES and type(value) not in _VALUE_TYPES[key]:
        return False
    if key == "type":
        names = _type_names(value)
        if not names or any(name not in _TYPES for name in names):
            return False
        return len(set(names)) == len(names)
    if key == "pattern":
        return is_pattern(value)
    if key == "patternProperties":
        return all(map(is_pattern, value))
    return bool(value) or key not in SCHEMA_LISTS


def _type_names(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _schema_or_any(schema: object) -> object:
    return schema if isinstance(schema, dict | bool) else {}
