"""Typed output while it is still being written.

Handing out a value after every delta would take quadratic time, here and in whoever shows it. So
there is a new one only when the text has grown by a fixed share, and their sizes add up to a
multiple of the last.
"""

import re
from collections.abc import AsyncIterator, Callable
from typing import Any

from yoagent._support.json_prefix import JsonPrefix
from yoagent.events import BlockStart, Event, MessageEnd, MessageStart, TextDelta
from yoagent.loop._answer_json import find_json
from yoagent.loop._output import Output, answer_in, as_output
from yoagent.messages import AssistantMessage, StopReason

_AT_THE_START = re.compile(r"\s*(?=[{\[])")
_AFTER_A_FENCE = re.compile(r"```(?:json)?[ \t\r]*\n\s*(?=[{\[])", re.IGNORECASE)
_LONGEST_FENCE = 64


class PartialOutput:
    """Reads one reply's text as it streams, and gives the answer so far as plain data.

    A string may be unfinished. A key, a number or a literal appears only when it is whole.
    Nothing is validated.

    Args:
        output: The type, or the `Output`, that the reply was asked for.
        growth: The share by which the text must grow before there is a new value.
    """

    def __init__(self, output: type[Any] | Output[Any], *, growth: float = 1 / 64) -> None:
        wanted = as_output(output)
        self._is_wrapped = wanted is not None and wanted._is_wrapped
        self._growth = growth
        self.value: Any = None
        """The answer so far. Values share their finished parts, so do not change one."""
        self._start()

    def _start(self) -> None:
        self._pieces: list[str] = []
        self._block = self._length = self._pieces_read = self._changes_seen = 0
        self._next_length = 0.0
        self._json: JsonPrefix | None = None
        self._lead = ""
        """The end of the text so far, while that is not yet JSON."""
        self._has_prose = False

    def add(self, delta: TextDelta) -> bool:
        """Take the next delta. Returns whether `value` has changed."""
        if delta.index != self._block:
            if self._json is None or self._json.has_ended:  # what came before was commentary
                self._start()
            self._block = delta.index
        self._pieces.append(delta.delta)
        self._length += len(delta.delta)
        if self._length < self._next_length:
            return False
        self._next_length = self._length * (1 + self._growth)
        return self._read()

    def finish(self, reply: AssistantMessage) -> bool:
        """Take the whole reply, as it was stored. Returns whether `value` has changed.

        If the reply calls a tool, its text was not the answer, and `value` is emptied.
        """
        before = self.value
        if reply.tool_calls:
            self.value = type(before)() if _can_grow(before) else None
        else:
            self._read_whole(answer_in(reply))
        return bool(self.value != before)

    def _read_whole(self, text: str) -> None:
        """Read the whole text as the run's result does, which finds JSON even inside a sentence."""
        try:
            value = find_json(text)
        except ValueError:  # it was cut short, so there is only a start to show
            self._start()
            self._pieces.append(text)
            self._read()
        else:
            is_wrapped = self._is_wrapped and isinstance(value, dict) and "value" in value
            self.value = value["value"] if is_wrapped else value

    def _read(self) -> bool:
        text = "".join(self._pieces[self._pieces_read :])
        self._pieces_read = len(self._pieces)
        if self._json is None:
            if not (text := self._from_json_start(text)):
                return False
            self._json = JsonPrefix()
        self._json.feed(text)
        if self._json.changes == self._changes_seen:
            return False
        self._changes_seen = self._json.changes
        value = self._json.value()
        if self._is_wrapped and isinstance(value, dict):
            if "value" not in value:
                return False
            value = value["value"]
        self.value = value
        return True

    def _from_json_start(self, text: str) -> str:
        """The text from where its JSON starts, or "". A model may write words, and then a fence."""
        text = self._lead + text
        is_citation = text.lstrip().startswith("[") and not self._is_wrapped  # "[1] says"
        start = None if self._has_prose or is_citation else _AT_THE_START.match(text)
        if start := start or _AFTER_A_FENCE.search(text):
            return text[start.end() :]
        self._lead = text[-_LONGEST_FENCE:]
        self._has_prose |= bool(text.strip())
        return ""


async def values_in(
    events: AsyncIterator[Event], next_output: Callable[[], Output[Any] | None]
) -> AsyncIterator[Any]:
    """The answer so far, from a run's events. `next_output` is asked as each reply starts.

    Only what follows a text tells whether it was the answer. If not, an empty value takes it back.
    """
    output = partial = None
    shown: Any = None
    async for event in events:
        starts_reply = isinstance(event, MessageStart) and event.message.role == "assistant"
        if starts_reply:
            output = next_output()
        elif _rules_out_reply(event):
            output = None
        is_server_call = isinstance(event, BlockStart) and event.kind == "server_tool_call"
        if starts_reply or is_server_call or output is None:
            partial = PartialOutput(output) if output else None
            if shown and _can_grow(shown):
                shown = type(shown)()
                yield shown

        if partial and isinstance(event, TextDelta):
            is_new = partial.add(event) and _can_grow(partial.value)
        elif partial and isinstance(event, MessageEnd):
            assert isinstance(event.message, AssistantMessage)
            is_new = partial.finish(event.message) or partial.value is not None
        else:
            continue
        if is_new and partial.value != shown:
            shown = partial.value
            yield shown
        if isinstance(event, MessageEnd):
            partial = None


def _rules_out_reply(event: Event) -> bool:
    """Whether the reply that is streaming cannot be the answer: it calls a tool, or has failed."""
    if isinstance(event, BlockStart):
        return event.kind == "tool_call"
    if isinstance(event, MessageEnd) and isinstance(event.message, AssistantMessage):
        return event.message.stop_reason in (StopReason.ERROR, StopReason.REFUSAL)
    return False


def _can_grow(value: object) -> bool:
    """Whether a value has an empty form. A number or a literal waits for the end of its reply."""
    return isinstance(value, dict | list | str)
