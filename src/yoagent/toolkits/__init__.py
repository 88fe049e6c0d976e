"""Ready-made tools. Each is imported on first use, so a program pays only for what it takes."""

from typing import TYPE_CHECKING

from yoagent._support.lazy import lazy_exports

if TYPE_CHECKING:
    from yoagent.toolkits._coding import Buffers, FileChange, Workspace, coding_tools
    from yoagent.toolkits._mcp import (
        Elicitation,
        McpOAuth,
        McpPrompt,
        McpServer,
        as_mcp_server,
        mcp_servers,
    )
    from yoagent.toolkits._openapi import openapi_tools, openapi_tools_from_url
    from yoagent.toolkits._shared_state import SharedState
    from yoagent.toolkits._skills import Skills
    from yoagent.toolkits._sub_agent import SubAgentTool
    from yoagent.toolkits._tool_search import tool_search
else:
    __getattr__ = lazy_exports(
        globals(),
        {
            "Buffers": "._coding",
            "Elicitation": "._mcp",
            "FileChange": "._coding",
            "McpOAuth": "._mcp",
            "McpPrompt": "._mcp",
            "McpServer": "._mcp",
            "SharedState": "._shared_state",
            "Skills": "._skills",
            "SubAgentTool": "._sub_agent",
            "Workspace": "._coding",
            "as_mcp_server": "._mcp",
            "coding_tools": "._coding",
            "mcp_servers": "._mcp",
            "openapi_tools": "._openapi",
            "openapi_tools_from_url": "._openapi",
            "tool_search": "._tool_search",
        },
    )

__all__ = [
    "Buffers",
    "Elicitation",
    "FileChange",
    "McpOAuth",
    "McpPrompt",
    "McpServer",
    "SharedState",
    "Skills",
    "SubAgentTool",
    "Workspace",
    "as_mcp_server",
    "coding_tools",
    "mcp_servers",
    "openapi_tools",
    "openapi_tools_from_url",
    "tool_search",
]
