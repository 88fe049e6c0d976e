"""Parses JSON that arrives in pieces, reading each character once.

It is for showing a value early, and checks little: commas and colons count as white space. Where
the text can no longer be JSON it stops, and keeps what it had.
"""

import re
from typing import Any

import msgspec

# A number or a literal is whole only once something follows it: 12 may yet become 125.
_TOKEN = re.compile(r'[\s,:]*+([{}\[\]"]|[^\s,:{}\[\]"]++(?=.))', re.DOTALL)
# As much of a string as has whole escapes. Those of a surrogate pair stay together.
_STRING_PART = re.compile(
    r'(?:[^"\\]++|\\[^u]|\\u[dD][89abAB]\w\w\\u\w{4}|\\u(?![dD][89abAB])\w{4})*+'
)
_MAX_DEPTH = 200
_MAX_TOKEN_LENGTH = 1_000


class JsonPrefix:
    """An object or an array, as far as its text has come."""

    def __init__(self) -> None:
        self.changes = 0
        """Goes up whenever `value()` would differ."""
        self._root: list[Any] = []
        """Holds the value, once it has begun."""
        self._open: list[tuple[Any, Any]] = [(self._root, None)]
        """Each container that is unfinished, with its key or index in the one before."""
        self._key: str | None = None
        self._string: list[str] | None = None
        self._string_slot: str | int | None = None
        """Where the unfinished string is in the last container. None if it is a key."""
        self._unread = ""
        self.has_ended = False

    def feed(self, text: str) -> None:
        if self.has_ended:
            return
        text, position = self._unread + text, 0
        try:
            while not self.has_ended:
                read = self._read_token if self._string is None else self._read_string
                if (end := read(text, position)) == position:
                    break
                position = end
        except ValueError:
            self.has_ended = True
        self._unread = text[position:].lstrip()
        self.has_ended |= len(self._unread) > _MAX_TOKEN_LENGTH

    def value(self) -> Any:
        """The value so far, or None. Later text does not change it. Finished parts are shared."""
        self._store_string()
        inner = slot = None
        for container, own_slot in reversed(self._open):
            copy = container.copy()
            if inner is not None:
                copy[slot] = inner
            inner, slot = copy, own_slot
        return inner[0] if inner else None

    def _read_token(self, text: str, position: int) -> int:
        if not (match := _TOKEN.match(text, position)):
            return position
        token = match[1]
        if token == '"':
            is_key = isinstance(self._open[-1][0], dict) and self._key is None
            self._string, self._string_slot = [], None if is_key else self._add("")
        elif token in ("{", "["):
            if len(self._open) > _MAX_DEPTH:
                raise ValueError("it is nested too deeply")
            container: Any = {} if token == "{" else []
            self._open.append((container, self._add(container)))
        elif token in ("}", "]"):
            self._open.pop()
            self._key, self.has_ended = None, len(self._open) <= 1
        else:
            self._add(msgspec.json.decode(token))
        return match.end()

    def _read_string(self, text: str, position: int) -> int:
        match = _STRING_PART.match(text, position)
        assert match and self._string is not None
        if part := match[0]:
            self._string.append(msgspec.json.decode(f'"{part}"') if "\\" in part else part)
            self.changes += self._string_slot is not None
        if not text.startswith('"', match.end()):
            return match.end()
        if self._string_slot is None:
            self._key = "".join(self._string)
        self._store_string()
        self._string = None
        return match.end() + 1

    def _store_string(self) -> None:
        if self._string is not None and self._string_slot is not None:
            self._string[:] = ["".join(self._string)]
            self._open[-1][0][self._string_slot] = self._string[0]

    def _add(self, value: Any) -> str | int:
        """Put a value in the last container, and return its place there."""
        container = self._open[-1][0]
        slot: str | int
        if isinstance(container, list):
            slot = len(container)
            container.append(value)
        elif self._key is None:
            raise ValueError("a key must be a string")
        else:
            slot, self._key = self._key, None
            container[slot] = value
        self.changes += 1
        return slot
