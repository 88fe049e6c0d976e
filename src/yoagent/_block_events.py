"""The events that stand for a whole block, for whoever has the block and must stream it."""

from typing import assert_never

from yoagent._support import jsonio
from yoagent.events import (
    Delta,
    ServerToolEnd,
    ServerToolStart,
    TextDelta,
    ThinkingDelta,
    ToolCallDelta,
)
from yoagent.messages import (
    Content,
    File,
    Image,
    ServerToolCall,
    ServerToolResult,
    Text,
    Thinking,
    ToolCall,
)


def delta_of(block: Content, index: int) -> Delta | None:
    """The one delta that holds all of a block. A picture or file has none."""
    match block:
        case Text():
            return TextDelta(block.text, index)
        case Thinking():
            return ThinkingDelta(block.thinking, index)
        case ToolCall():
            arguments = jsonio.encode(block.arguments).decode()
            return ToolCallDelta(arguments, index, tool_call_id=block.id, tool_name=block.name)
        case ServerToolCall():
            return ServerToolStart(
                index=index, tool_call_id=block.id, tool_name=block.name, arguments=block.arguments
            )
        case ServerToolResult():
            return ServerToolEnd(
                index=index,
                tool_call_id=block.tool_call_id,
                tool_name=block.tool_name,
                result=block,
                is_error=block.is_error,
            )
        case Image() | File():
            return None
        case _:
            assert_never(block)
