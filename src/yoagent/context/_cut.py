"""Cuts the middle out of an oversized message, and lets the model read what was cut."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any, TypeVar

from msgspec.structs import replace

from yoagent._support import paging
from yoagent.errors import ToolError
from yoagent.messages import (
    AssistantMessage,
    Content,
    File,
    Image,
    Message,
    Text,
    ToolResultMessage,
    UserMessage,
)
from yoagent.tools import Tool, ToolContext

M = TypeVar("M", ToolResultMessage, UserMessage)
AnyM = TypeVar("AnyM", AssistantMessage, ToolResultMessage, UserMessage)

READER = "read_tool_output"
_MARKER_ROOM = 200  # characters, so that a cut text with its marker is within the limit too


def _whole_text(message: ToolResultMessage | UserMessage) -> str:
    return "\n".join([block.text for block in message.content if isinstance(block, Text)])


def cut(message: M, chars: int, lines: int, *, attachments: bool = True) -> M:
    """`message` with the middle of its text cut out, or `message` itself if it is within limits.

    `attachments=False` leaves those out too. The same input always gives the same bytes.
    """
    text = _whole_text(message)
    fits = len(text) <= chars and text.count("\n") <= lines
    if fits and attachments:
        return message
    attached: list[Image | File] = [
        block for block in message.content if isinstance(block, Image | File)
    ]
    if not fits:
        half_chars, half_lines = (chars - _MARKER_ROOM) // 2, lines // 2 - 2
        head = paging.head(text, half_chars, half_lines)
        tail = paging.tail(text, half_chars, half_lines)
        how = ""
        if isinstance(message, ToolResultMessage):
            how = f' Read on with {READER}(call_id="{message.tool_call_id}", offset={len(head)}).'
        missing = len(text) - len(head) - len(tail)
        text = f"{head}\n[... {missing} characters truncated.{how} ...]\n{tail}"
    elif not attached:
        return message
    if attached and not attachments:
        text += "\n[Attachments were left out to fit the context window.]"
    return replace(message, content=(Text(text), *(attached if attachments else ())))


def with_attachment_notes(message: AnyM, labels: Mapping[int, str]) -> AnyM:
    """`message` with a note for the blocks at these indexes. Neighbours share one."""
    content: list[Content] = []
    for is_left_out, run in groupby(range(len(message.content)), labels.__contains__):
        if is_left_out:
            names = ", ".join(labels[index] for index in run)
            content.append(Text(f"[Attachment left out, to fit the server's limits: {names}]"))
        else:
            content += [message.content[index] for index in run]
    return replace(message, content=tuple(content))


class OutputReader(Tool):
    """`read_tool_output`, which pages through any result in `history`.

    A page is within `chars` and `lines`, so that it is never cut itself.
    """

    __slots__ = ("_history", "chars", "lines")

    def __init__(self, history: Sequence[Message], chars: int, lines: int) -> None:
        self._history = history
        self.chars = chars
        self.lines = lines
        properties = {
            "call_id": {"type": "string"},
            "offset": {"type": "integer", "description": "The first character to read, from 0."},
        }
        super().__init__(
            READER,
            "Read the full output of an earlier tool call that was truncated or removed.",
            {"type": "object", "properties": properties, "required": ["call_id"]},
            self._read,
            read_only=True,
            does_io=False,
        )

    async def _read(self, arguments: dict[str, Any], context: ToolContext[Any]) -> str:
        call_id, offset = arguments.get("call_id"), str(arguments.get("offset", 0))
        results = (m for m in reversed(self._history) if isinstance(m, ToolResultMessage))
        result = next((m for m in results if m.tool_call_id == call_id), None)
        if result is None:
            raise ToolError(f"No tool call has the id {call_id!r}.")
        text = _whole_text(result)
        if not offset.isdecimal() or int(offset) > len(text):
            raise ToolError(f"`offset` must be a number from 0 to {len(text)}.")
        return paging.page(text, int(offset), self.chars - _MARKER_ROOM, self.lines - 2)
