"""Writes a parameter's value in its `style`. All that comes from the model is escaped."""

from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import quote

from yoagent._support import jsonio
from yoagent.toolkits._imported import Json
from yoagent.toolkits._openapi._spec import as_list, as_text, is_true

Pair = tuple[str, str]  # percent-encoded

_DELIMITERS = {"spaceDelimited": "%20", "pipeDelimited": "%7C"}
_RESERVED = ":/?@!$'()*,"  # not & = + ; or #, which would start another parameter


class Style(NamedTuple):
    name: str
    explode: bool
    allow_reserved: bool = False

    @classmethod
    def of(cls, node: Json, default: str) -> "Style":
        name = as_text(node.get("style")) or default
        explode = is_true(node.get("explode", name == "form"))
        return cls(name, explode, is_true(node.get("allowReserved")))


def to_text(value: Any) -> str:
    if isinstance(value, str):
        return jsonio.well_formed(value)
    if isinstance(value, float) and value.is_integer():  # some models write every number so
        return str(int(value))
    return jsonio.encode(value).decode()


def escape(value: Any, safe: str = "") -> str:
    return quote(to_text(value), safe=safe)


def _members(value: Any, explode: bool) -> list[tuple[Any, ...]]:
    """Each is a value, or the key and value of an exploded object."""
    if isinstance(value, dict):
        pairs = [(key, item) for key, item in value.items() if item is not None]
        return list(pairs) if explode else [(part,) for pair in pairs for part in pair]
    return [(item,) for item in (value if isinstance(value, list) else [value]) if item is not None]


def in_header(value: Any, style: Style) -> str:
    return ",".join("=".join(map(to_text, member)) for member in _members(value, style.explode))


def in_path(name: str, value: Any, style: Style) -> str:
    if style.name == "matrix":
        pairs = in_query(name, value, Style("form", style.explode))
        return "".join(f";{key}={text}" if text else f";{key}" for key, text in pairs)
    members = ["=".join(map(escape, member)) for member in _members(value, style.explode)]
    if style.name == "label":
        return "." + ("." if style.explode else ",").join(members)
    return ",".join(members)


def in_query(name: str, value: Any, style: Style) -> list[Pair]:
    """Also for cookies and forms."""
    safe = _RESERVED if style.allow_reserved else ""
    if style.name == "deepObject":
        return [(escape(key), escape(item, safe)) for key, item in _bracketed(name, value)]
    members = _members(value, style.explode)
    if style.explode:
        # OpenAPI leaves an array inside an object open. Spring's `sort` and the like repeat it.
        fields = [m if len(m) == 2 else (name, [m[0]]) for m in members]
        return [
            (escape(key), escape(item, safe)) for key, items in fields for item in as_list(items)
        ]
    texts = [escape(member[0], safe) for member in members]
    return [(escape(name), _DELIMITERS.get(style.name, ",").join(texts))] if texts else []


def _bracketed(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """OpenAPI leaves nesting open. Servers that use this style read `a[b][0]`."""
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _bracketed(f"{name}[{key}]", item)
    elif value is not None:
        yield name, value


def assignments(pairs: list[Pair]) -> list[str]:
    return [f"{key}={text}" for key, text in pairs]
