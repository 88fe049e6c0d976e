"""Typed output while it is still being written.

Parsing the whole text after every delta would take quadratic time. So it is parsed again only when
it has grown by a fixed share, and the lengths that are parsed add up to a multiple of the last.
"""

import re
from typing import Any

from yoagent._support import jsonio
from yoagent._support.extras import require
from yoagent.loop._output import Output, as_output

_JSON_START = re.compile(rb"\A\s*(?=[{\[])|```(?:json)?[ \t\r]*\n\s*(?=[{\[])", re.IGNORECASE)
_DIGITS = b"0123456789"


class PartialOutput:
    """Reads one reply's text as it streams, and gives the answer so far as plain data.

    A string may be unfinished. A key, a number or a literal appears only when it is whole.
    Nothing is validated. It needs the `partial` extra.

    Args:
        output: The type, or the `Output`, that the reply was asked for.
        growth: The share by which the text must grow before it is parsed again.
    """

    def __init__(self, output: type[Any] | Output[Any], *, growth: float = 1 / 64) -> None:
        self._parse_json = require("jiter", "partial").from_json
        wanted = as_output(output)
        self._is_wrapped = wanted is not None and wanted._is_wrapped
        self._growth = growth
        self._text = bytearray()
        self._next_length = 0.0
        self._latest: bytes | None = None
        self.value: Any = None
        """The answer so far. Each is a new object, which later text does not change."""

    def add(self, text: str) -> bool:
        """Take the next piece of text. Returns whether `value` has changed."""
        self._text += text.encode("utf-8", "replace")
        if len(self._text) < self._next_length:
            return False
        self._next_length = len(self._text) * (1 + self._growth)
        return self._parse()

    def finish(self, text: str) -> bool:
        """Take the reply's whole text, as it was stored. Returns whether `value` has changed."""
        self._text = bytearray(text.encode("utf-8", "replace"))
        return self._parse()

    def _parse(self) -> bool:
        if not (start := _JSON_START.search(self._text)):
            return False
        # The digits at the end are held back, since 12 may yet become 125.
        text = bytes(self._text[start.end() :]).rstrip(_DIGITS)
        try:
            value = self._parse_json(text, partial_mode="trailing-strings", allow_inf_nan=False)
        except ValueError:
            return False
        if self._is_wrapped and isinstance(value, dict):
            if "value" not in value:
                return False
            value = value["value"]
        saved = jsonio.encode(value)  # compared in this form, because the caller may edit a value
        if saved == self._latest:
            return False
        self.value, self._latest = value, saved
        return True
