"""Tools: what a model may call, and how a typed function becomes one."""

from yoagent.tools._context import ToolContext
from yoagent.tools._function import tool
from yoagent.tools._result import ToolResult
from yoagent.tools._server import (
    CodeExecution,
    FileSearch,
    ImageGeneration,
    ServerTool,
    WebFetch,
    WebSearch,
)
from yoagent.tools._tool import Tool

__all__ = [
    "CodeExecution",
    "FileSearch",
    "ImageGeneration",
    "ServerTool",
    "Tool",
    "ToolContext",
    "ToolResult",
    "WebFetch",
    "WebSearch",
    "tool",
]
