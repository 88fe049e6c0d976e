"""JSON encoding. A lone surrogate cannot stop it."""

from pathlib import PurePath
from typing import Any

import msgspec

_encode = msgspec.json.Encoder().encode


def encode(value: object) -> bytes:
    """UTF-8 JSON. Lone surrogates, which file names and tool output can hold, become U+FFFD."""
    try:
        return _encode(value)
    except UnicodeEncodeError:
        return _encode(_scrub(value))


def well_formed(text: str) -> str:
    """`text` with each lone surrogate replaced by U+FFFD."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def to_plain(value: Any) -> Any:
    """A copy of `value` as JSON data. Raises `TypeError` if it has no such form."""
    return msgspec.to_builtins(value, enc_hook=_plain_form, str_keys=True)


def _plain_form(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if isinstance(value, PurePath):
        return str(value)
    raise TypeError(f"{type(value).__name__} has no JSON form")


def _scrub(value: Any) -> Any:
    if isinstance(value, str):
        return well_formed(value)
    if isinstance(value, dict):
        return {_scrub(key): _scrub(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_scrub(item) for item in value]
    if isinstance(value, msgspec.Raw):
        return value
    plain = msgspec.to_builtins(value)
    return _scrub(plain) if isinstance(plain, str | dict | list | tuple) else plain
