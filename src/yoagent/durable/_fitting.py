"""Cuts a tool's outcome down to the room that it has in the history."""

from msgspec.structs import replace

from yoagent import Text, ToolResult, to_data
from yoagent.durable._failure import Failure
from yoagent.durable._wire import Outcome, as_message, encode

_FRAME_BYTES = 500  # an outcome's JSON, apart from its text and metadata


def fit_result(result: ToolResult, room: int) -> bytes:
    """The encoded outcome. A large one loses its attachments, and then the middle of its text."""
    whole = as_message(result)
    outcome = encode(Outcome(message=to_data(whole)))
    if len(outcome) <= room:
        return outcome
    text = "\n".join(
        block.text
        if isinstance(block, Text)
        else f"[Left out: {len(block.data)} bytes of {block.mime_type}, too large for Temporal.]"
        for block in result.content
    )
    metadata = whole.metadata if len(encode(whole.metadata)) <= room // 4 else {}
    text = _shorten(text, room - len(encode(metadata)) - _FRAME_BYTES)
    return encode(Outcome(message=to_data(replace(whole, content=text, metadata=metadata))))


def fit_failure(failure: Failure, room: int) -> bytes:
    """The encoded outcome of a tool that raised."""
    outcome = encode(Outcome(failure=failure))
    if len(outcome) <= room:
        return outcome
    message = _shorten(failure.message, room - _FRAME_BYTES)
    return encode(Outcome(failure=replace(failure, message=message, fields={}, causes=[])))


def _shorten(text: str, room: int) -> str:
    """The two ends of a text, in at most `room` bytes of JSON."""
    short, kept = text, len(text) // 2
    while (size := len(encode(short))) > room:
        kept = int(kept * 0.95 * room / size)  # a character takes from one to six bytes
        note = f"[... {len(text) - 2 * kept} characters left out, too large for Temporal ...]"
        short = f"{text[:kept]}\n{note}\n{text[len(text) - kept :]}"
    return short
