"""Lenient ways to read a spec's values, which are often not of the type that they should be."""

from typing import Any

from yoagent.toolkits._imported import Json


def as_dict(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def as_text(value: Any) -> str:
    return "" if value is None or isinstance(value, dict | list) else str(value).strip()


def is_true(value: Any) -> bool:
    return value is True or (isinstance(value, str) and value.lower() in ("true", "yes", "on"))
