"""JSON encoding and decoding. A lone surrogate cannot stop either."""

import math
from collections import deque
from collections.abc import ItemsView, KeysView, Mapping, ValuesView
from pathlib import PurePath
from typing import Any

import msgspec

COLLECTIONS = (list, tuple, set, frozenset, deque, range, KeysView, ValuesView, ItemsView)
"""The types whose JSON form is an array."""

_MAX_NESTING = 100


def _plain_str(value: object) -> str:
    """A subclass of `str`, such as numpy's, as a plain one. msgspec refuses subclasses."""
    if not isinstance(value, str):
        raise TypeError(f"{type(value).__name__} has no JSON form")
    return str.__str__(value)


_encode = msgspec.json.Encoder(enc_hook=_plain_str).encode


def encode(value: object) -> bytes:
    """UTF-8 JSON. Lone surrogates, which file names and tool output can hold, become U+FFFD."""
    try:
        return _encode(value)
    except UnicodeEncodeError:
        return _encode(_scrub(value))


def decode(text: str | bytes, *, allow_line_breaks: bool = False) -> Any:
    """The data that JSON text holds, with U+FFFD for lone surrogates. Raises `ValueError`.

    `allow_line_breaks` takes a raw line break or tab inside a string as itself.
    """
    try:
        return msgspec.json.decode(text)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    except ValueError as error:
        try:
            return _scrub(decode_with_surrogates(text, allow_line_breaks=allow_line_breaks))
        except (ValueError, RecursionError):
            raise error from None


def decode_with_surrogates(text: str | bytes, *, allow_line_breaks: bool = False) -> Any:
    """Decode JSON that may hold half of a surrogate pair, which the faster msgspec refuses."""
    import json  # rarely needed, and `import yoagent` stays cheap

    return json.loads(
        text, strict=not allow_line_breaks, parse_float=_finite, parse_constant=_finite
    )


def _finite(number: str) -> float:
    if not math.isfinite(value := float(number)):
        raise ValueError(f"{number} is not a JSON number")
    return value


def is_too_deep(text: str, value: object) -> bool:
    """Whether `value`, decoded from `text`, is nested too deeply to be safely encoded again."""
    if len(text) < 2 * _MAX_NESTING:
        return False
    level: list[Any] = [value]
    for _ in range(_MAX_NESTING):
        nested = (v.values() if type(v) is dict else v for v in level if type(v) in (dict, list))
        if not (level := [item for items in nested for item in items]):
            return False
    return True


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
        return value.model_dump(mode="json", by_alias=True)  # the names that it is read by
    if isinstance(value, PurePath):
        return str(value)
    is_array = hasattr(value, "dtype") and hasattr(value, "tolist")
    if is_array and not hasattr(value, "index"):  # a pandas Series would lose its labels
        return _numpy_form(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, COLLECTIONS):
        return list(value)
    return _plain_str(value)


def _numpy_form(value: Any) -> Any:
    """An array or a scalar. Times become text, as `tolist` would make bare numbers of some."""
    kind = getattr(value.dtype, "kind", None)
    if kind in ("M", "m"):
        return value.astype(str).tolist()
    if kind == "f" and value.dtype.itemsize != 8:  # by its digits, or 0.1 becomes 0.10000000149
        return value.astype(str).astype(float).tolist()
    return value.tolist()


def _scrub(value: Any) -> Any:
    if isinstance(value, str):
        return well_formed(value)
    if isinstance(value, dict):
        return {_scrub(key): _scrub(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_scrub(item) for item in value]
    if isinstance(value, msgspec.Raw):
        return value
    plain = msgspec.to_builtins(value, enc_hook=_plain_str)
    return _scrub(plain) if isinstance(plain, str | dict | list | tuple) else plain
