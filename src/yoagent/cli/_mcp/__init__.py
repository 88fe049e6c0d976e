"""MCP in the command: `yoagent mcp`, and the servers of a conversation."""
