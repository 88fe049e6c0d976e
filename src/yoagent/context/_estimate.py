"""Rough token counts. `View` corrects them with the counts that the server reports."""

import re
from collections.abc import Iterable

from yoagent._support import jsonio
from yoagent._support.media import is_recording
from yoagent.messages import (
    Content,
    ExtensionMessage,
    Image,
    Message,
    ServerToolCall,
    ServerToolResult,
    Text,
    Thinking,
    ToolCall,
    ToolResultMessage,
)
from yoagent.models._config import is_text
from yoagent.providers._server_blocks import WIRE
from yoagent.tools import Tool

BYTES_PER_TOKEN = 4
_FRAMING = 6  # tokens around a message or a call
_IMAGE = 1_600  # vendors scale a picture down to about this, whatever its size in bytes
_PDF_PAGE = 2_000
_RECORDING_BYTES_PER_TOKEN = 1_000  # a second of sound is 32 tokens, and of video about 300


def text_tokens(text: str) -> int:
    size = len(text) if text.isascii() else len(text.encode(errors="replace"))
    return -(-size // BYTES_PER_TOKEN)


def content_tokens(content: Iterable[Content]) -> int:
    total = _FRAMING
    for block in content:
        if isinstance(block, Text):
            total += text_tokens(block.text)
        elif isinstance(block, ToolCall):
            total += 2 * _FRAMING + len(jsonio.encode(block.arguments)) // BYTES_PER_TOKEN
        elif isinstance(block, Thinking):
            total += text_tokens(block.thinking)
        elif isinstance(block, ServerToolCall | ServerToolResult):
            total += _FRAMING + _server_tokens(block)
        elif isinstance(block, Image):
            total += _IMAGE
        elif is_recording(block.mime_type):
            total += max(
                len(block.data) // _RECORDING_BYTES_PER_TOKEN, _PDF_PAGE if block.url else 0
            )
        elif is_text(block):
            total += len(block.data) // BYTES_PER_TOKEN
        else:
            total += _PDF_PAGE * max(len(re.findall(rb"/Type\s?/Page\b", block.data)), 1)
    return total


def _server_tokens(block: ServerToolCall | ServerToolResult) -> int:
    """What goes back to the vendor, such as encrypted pages, may be far more than we can read."""
    readable = block.arguments if isinstance(block, ServerToolCall) else block.text
    sent = (block.provider_metadata or {}).get(WIRE) or readable
    return len(jsonio.encode(sent)) // BYTES_PER_TOKEN


def message_tokens(message: Message) -> int:
    if isinstance(message, ExtensionMessage):
        return 0
    tokens = content_tokens(message.content)
    if isinstance(message, ToolResultMessage) and message.arguments is not None:
        tokens += len(jsonio.encode(message.arguments)) // BYTES_PER_TOKEN
    return tokens


def tool_tokens(tools: Iterable[Tool]) -> int:
    described = [(tool.name, tool.description, tool._schema) for tool in tools]
    return 2 * _FRAMING * len(described) + len(jsonio.encode(described)) // BYTES_PER_TOKEN
