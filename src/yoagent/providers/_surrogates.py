"""Reads an event that holds half of a surrogate pair, which msgspec refuses.

Servers written in JavaScript or Java cut text between the halves of an emoji. In the fields that
stream, a half is kept so that its `Draft` can join it to the other. Elsewhere it becomes U+FFFD.
"""

import re
from typing import Any, TypeVar

import msgspec

from yoagent._support import jsonio

_T = TypeVar("_T")

_SURROGATE = rb"\\u[dD][89a-fA-F]|\xed[\xa0-\xbf]"
_STREAMED_FIELDS = frozenset(
    {"arguments", "content", "delta", "input", "partial_json", "reasoning", "reasoning_content"}
    | {"refusal", "summary", "text", "thinking"}
)


def parse_with_surrogates(parser: "msgspec.json.Decoder[_T]", data: bytes) -> _T | None:
    """The event that `parser` refused, or None if that had another cause."""
    if not re.search(_SURROGATE, data):
        return None
    try:
        plain = _cleaned(jsonio.decode_with_surrogates(data))
        try:
            event: _T = msgspec.convert(plain, parser.type)
        except msgspec.ValidationError:  # a `Raw` field can only be decoded from text
            event = parser.decode(jsonio.encode(plain))
    except (ValueError, RecursionError):
        return None
    return event


def _cleaned(value: Any, field: str = "") -> Any:
    if isinstance(value, dict):
        return {jsonio.well_formed(key): _cleaned(item, key) for key, item in value.items()}
    if isinstance(value, list):
        return [_cleaned(item) for item in value]
    if isinstance(value, str) and field not in _STREAMED_FIELDS:
        return jsonio.well_formed(value)
    return value
