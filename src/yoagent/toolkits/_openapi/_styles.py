"""Writes a parameter's value in its `style`. What comes from the model is escaped or refused."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from yoagent import ToolError
from yoagent._support import jsonio
from yoagent.toolkits._imported import Json
from yoagent.toolkits._openapi._http import CONTROL_CHARACTER, HEADER_NAME
from yoagent.toolkits._openapi._swagger import INNER_DELIMITERS
from yoagent.toolkits._openapi._values import as_list, as_text, is_true

Pair = tuple[str, str]  # percent-encoded

_DELIMITERS = {"spaceDelimited": " ", "pipeDelimited": "|", "tabDelimited": "\t"}
_RESERVED = ":/?@!$'()*,"  # not & = + ; or #, which would start another parameter
_RESERVED_IN_PATH = ":@!$&'()*+,="


class Style(NamedTuple):
    name: str
    explode: bool
    allow_reserved: bool = False
    inner_delimiters: Sequence[str] = ()

    @classmethod
    def of(cls, node: Json, default: str) -> "Style":
        name = as_text(node.get("style")) or default
        explode = is_true(node.get("explode", name in ("form", "cookie")))
        inner = [str(delimiter) for delimiter in as_list(node.get(INNER_DELIMITERS))]
        return cls(name, explode, is_true(node.get("allowReserved")), inner)

    @property
    def delimiter(self) -> str:
        return _DELIMITERS.get(self.name, ",")


def to_text(value: Any) -> str:
    if isinstance(value, str):
        return jsonio.well_formed(value)
    if isinstance(value, float) and value.is_integer():  # some models write every number so
        return str(int(value))
    return jsonio.encode(value).decode()


def escape(value: Any, safe: str = "") -> str:
    return quote(to_text(value), safe=safe)


def _members(value: Any, style: Style) -> list[tuple[Any, ...]]:
    """Each is a value, or the key and value of an exploded object."""
    if isinstance(value, dict):
        pairs = [(key, item) for key, item in value.items() if item is not None]
        return list(pairs) if style.explode else [(part,) for pair in pairs for part in pair]
    items = value if isinstance(value, list) else [value]
    return [(_joined(item, style.inner_delimiters),) for item in items if item is not None]


def _joined(item: Any, delimiters: Sequence[str]) -> Any:
    if not (delimiters and isinstance(item, list)):
        return item
    return delimiters[0].join(to_text(_joined(part, delimiters[1:])) for part in item)


def in_header(value: Any, style: Style) -> str:
    members = ("=".join(map(to_text, member)) for member in _members(value, style))
    return style.delimiter.join(members)


def in_cookie(name: str, value: Any, style: Style) -> list[Pair]:
    """The style `cookie` of OpenAPI 3.2, which alone escapes nothing. Raises `ToolError`."""
    pairs = [(unquote(key), unquote(text)) for key, text in in_query(name, value, style)]
    for key, text in pairs:
        if not HEADER_NAME.fullmatch(key) or ";" in text or CONTROL_CHARACTER.search(text):
            raise ToolError(
                f"Invalid arguments: the cookie `{name}` cannot hold ; or a line break."
            )
    return pairs


def in_path(name: str, value: Any, style: Style) -> str:
    if style.name == "matrix":
        pairs = in_query(name, value, Style("form", style.explode))
        return "".join(f";{key}={text}" if text else f";{key}" for key, text in pairs)
    safe = _RESERVED_IN_PATH if style.allow_reserved else ""
    members = ["=".join(escape(part, safe) for part in member) for member in _members(value, style)]
    if style.name == "label":
        return "." + ("." if style.explode else ",").join(members)
    return escape(style.delimiter, ",").join(members)


def in_query(name: str, value: Any, style: Style) -> list[Pair]:
    """Also for cookies and forms."""
    safe = _RESERVED if style.allow_reserved else ""
    if style.name == "deepObject":
        return [(escape(key), escape(item, safe)) for key, item in _bracketed(name, value)]
    members = _members(value, style)
    if style.explode:
        # OpenAPI leaves an array inside an object open. Spring's `sort` and the like repeat it.
        fields = [m if len(m) == 2 else (name, [m[0]]) for m in members]
        return [
            (escape(key), escape(item, safe)) for key, items in fields for item in as_list(items)
        ]
    texts = [escape(member[0], safe) for member in members]
    return [(escape(name), escape(style.delimiter, ",").join(texts))] if texts else []


def _bracketed(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """OpenAPI leaves nesting open. Servers that use this style read `a[b][0]`."""
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _bracketed(f"{name}[{key}]", item)
    elif value is not None:
        yield name, value


def assignments(pairs: list[Pair]) -> list[str]:
    return [f"{key}={text}" for key, text in pairs]
