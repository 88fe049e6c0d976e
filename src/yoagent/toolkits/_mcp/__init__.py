"""MCP on the official SDK: servers as toolsets, and an agent as a server."""

from typing import TYPE_CHECKING

from yoagent import AgentSpec, ConfigError
from yoagent._support.extras import require
from yoagent.toolkits._mcp._config import mcp_servers
from yoagent.toolkits._mcp._oauth import McpOAuth
from yoagent.toolkits._mcp._server import McpServer
from yoagent.toolkits._mcp._types import Elicitation, McpPrompt

if TYPE_CHECKING:
    from mcp.server.mcpserver import MCPServer

__all__ = ["Elicitation", "McpOAuth", "McpPrompt", "McpServer", "as_mcp_server", "mcp_servers"]


def as_mcp_server(spec: AgentSpec, *, deps: object = None) -> "MCPServer":
    """The SDK's server object, with one tool that gives a `prompt` to a new agent of `spec`.

    The tool has the spec's name and description. A call that needs approval is put to the
    client through elicitation, and is denied if the client cannot ask.
    """
    if not isinstance(spec, AgentSpec):
        raise ConfigError("as_mcp_server takes an AgentSpec. An agent has one: `agent.spec`.")
    require("mcp", "mcp")
    from yoagent.toolkits._mcp._serving import build_server

    return build_server(spec, deps)
