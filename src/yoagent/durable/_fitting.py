"""Cuts a tool's answer down to the room that it has in the history."""

from msgspec.structs import replace

from yoagent._saved import dump_message
from yoagent._support.jsonio import to_plain
from yoagent.durable._wire import Answer, Failure, encode
from yoagent.messages import Text, ToolResultMessage
from yoagent.tools import ToolResult

_FRAME_BYTES = 500  # an answer's JSON, apart from its text and metadata


def fit_result(result: ToolResult, room: int) -> bytes:
    """The encoded answer. A large one loses its attachments, and then the middle of its text."""
    whole = ToolResultMessage(
        result.content,
        tool_call_id="",
        tool_name="",
        is_error=result.is_error,
        metadata=result.metadata and to_plain(result.metadata),
    )
    answer = encode(Answer(message=dump_message(whole)))
    if len(answer) <= room:
        return answer
    text = "\n".join(
        block.text
        if isinstance(block, Text)
        else f"[Left out: {len(block.data)} bytes of {block.mime_type}, too large for Temporal.]"
        for block in result.content
    )
    metadata = whole.metadata if len(encode(whole.metadata)) <= room // 4 else {}
    text = _shorten(text, room - len(encode(metadata)) - _FRAME_BYTES)
    return encode(Answer(message=dump_message(replace(whole, content=text, metadata=metadata))))


def fit_failure(failure: Failure, room: int) -> bytes:
    """The encoded answer of a tool that raised."""
    answer = encode(Answer(failure=failure))
    if len(answer) <= room:
        return answer
    message = _shorten(failure.message, room - _FRAME_BYTES)
    return encode(Answer(failure=replace(failure, message=message, fields={})))


def _shorten(text: str, room: int) -> str:
    """The two ends of a text, in at most `room` bytes of JSON."""
    short, kept = text, len(text) // 2
    while (size := len(encode(short))) > room:
        kept = int(kept * 0.95 * room / size)  # a character takes from one to six bytes
        note = f"[... {len(text) - 2 * kept} characters left out, too large for Temporal ...]"
        short = f"{text[:kept]}\n{note}\n{text[len(text) - kept :]}"
    return short
