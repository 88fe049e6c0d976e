"""Which lines of a file the model has seen, so that `write_file` does not lose the others.

The record belongs to the conversation. `read_file` and `write_file` each leave a note in their
result's `metadata`, and the notes are read back from the history.
"""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import msgspec

from yoagent import Message, ToolContext, ToolResultMessage
from yoagent._support import jsonio

_KEY = "file_reading"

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
    def of_write(cls, file: Path) -> Self:
        """What a write leaves: the model made all of the content, so no line is unseen."""
        return cls(_name_of(file), "written", 0, [])

    @property
    def is_partial(self) -> bool:
        return sum(last - first + 1 for first, last in self.ranges) < self.line_count

    def after(self, earlier: "Reading | None") -> "Reading":
        """This reading joined with an earlier one, unless the file changed in between."""
        if earlier is None or earlier.version != self.version:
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

    def is_partly_read(self, context: ToolContext, file: Path) -> bool:
        """Whether the calling conversation has seen some of `file`, but not all."""
        path = _name_of(file)
        if context.messages is None:
            total = self._without_history.get(path)
        else:
            total = None
            for reading in _readings_in(context.messages):
                if reading.path == path:
                    total = reading.after(total)
        return total is not None and total.is_partial


def _readings_in(messages: Sequence[Message]) -> Iterator[Reading]:
    for message in messages:
        if isinstance(message, ToolResultMessage) and _KEY in message.metadata:
            try:
                yield msgspec.convert(message.metadata[_KEY], Reading)
            except msgspec.ValidationError:
                continue  # another tool uses the same key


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
