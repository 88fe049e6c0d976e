"""Which lines of a file the model has seen, so that `write_file` does not lose the others.

The record belongs to the conversation. Each file tool leaves a note in its result's `metadata`, and
the notes are read back from the messages that the model is still sent.
"""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import msgspec

from yoagent import Message, ToolContext, ToolResultMessage
from yoagent._support import jsonio
from yoagent.runtime import CallContext

_KEY = "file_reading"
# How the loop marks a result that it has cut. A line of a file starts with its number instead.
_CUT = re.compile(r"^\[\.\.\. \d+ characters truncated", re.MULTILINE)

LineRange = tuple[int, int]  # the first line and the last, counted from 1


class Reading(msgspec.Struct, frozen=True, rename="camel"):
    """The lines of one version of a file that were shown whole."""

    path: str
    version: str
    """Changes when the file does."""
    line_count: int
    ranges: list[LineRange]

    @classmethod
    def of_lines(cls, file: Path, version: str, lines: Iterable[int], line_count: int) -> Self:
        return cls(_name_of(file), version, line_count, _merged((line, line) for line in lines))

    @classmethod
    def of_write(cls, file: Path, content: bytes) -> Self:
        """What a write leaves: the model made all of the content, so no line is unseen."""
        return cls(_name_of(file), version_of(content), 0, [])

    @property
    def is_partial(self) -> bool:
        return sum(last - first + 1 for first, last in self.ranges) < self.line_count

    def is_all_of(self, content: bytes) -> bool:
        return not self.is_partial and self.version == version_of(content)

    def after(self, earlier: "Reading | None") -> "Reading":
        """This reading joined with an earlier one, unless the file changed in between."""
        if earlier is None or earlier.version != self.version:
            return self
        if not earlier.is_partial:
            return earlier
        if not self.is_partial:
            return self
        line_count = max(earlier.line_count, self.line_count)
        ranges = _merged([*earlier.ranges, *self.ranges])
        return Reading(self.path, self.version, line_count, ranges)


class Readings:
    """Notes readings, and finds them again. Only calls with no history are kept in memory."""

    def __init__(self) -> None:
        self._without_history: dict[str, Reading] = {}

    def note(self, context: ToolContext, reading: Reading) -> dict[str, Any]:
        """The `metadata` for the result of the call that made `reading`."""
        if context.messages is None:
            earlier = self._without_history.get(reading.path)
            self._without_history[reading.path] = reading.after(earlier)
        return {_KEY: jsonio.to_plain(reading)}

    def of(self, file: Path, messages: Sequence[Message] | None) -> Reading | None:
        """All that `messages` show of the latest version of `file` that is in them."""
        path, total = _name_of(file), None
        if messages is None:
            return self._without_history.get(path)
        for reading in _readings_in(messages):
            if reading.path == path:
                total = reading.after(total)
        return total


def in_window(context: ToolContext) -> Sequence[Message] | None:
    """What the calling model can see of its conversation, or None if there is none."""
    return context.run.messages_in_window if isinstance(context, CallContext) else context.messages


def version_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def _readings_in(messages: Sequence[Message]) -> Iterator[Reading]:
    """The readings that the model has seen.

    A page that was read in the latest reply is left out: the model has yet to be sent it.
    """
    latest = max((at for at, it in enumerate(messages) if it.role == "assistant"), default=0)
    for at, message in enumerate(messages):
        if isinstance(message, ToolResultMessage) and _KEY in message.metadata:
            try:
                reading = msgspec.convert(message.metadata[_KEY], Reading)
            except msgspec.ValidationError:
                continue  # another tool uses the same key
            if reading.ranges and at > latest:
                continue
            is_cut = reading.ranges and _CUT.search(message.text)
            yield msgspec.structs.replace(reading, ranges=[]) if is_cut else reading


def _name_of(file: Path) -> str:
    """The path as it is after being saved, which replaces bytes that are not UTF-8."""
    return jsonio.well_formed(str(file))


def _merged(ranges: Iterable[LineRange]) -> list[LineRange]:
    """The same lines, in order and in as few ranges as possible."""
    merged: list[LineRange] = []
    for first, last in sorted(ranges):
        if merged and first <= merged[-1][1] + 1:
            merged[-1] = (merged[-1][0], max(merged[-1][1], last))
        else:
            merged.append((first, last))
    return merged
