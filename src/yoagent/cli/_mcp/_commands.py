"""`yoagent mcp list`, `login` and `logout`."""

import argparse
import asyncio

from yoagent import ConfigError
from yoagent.cli import _tty
from yoagent.cli._config import Config
from yoagent.cli._mcp._servers import configured_servers, oauth_for
from yoagent.cli._mcp._user import User
from yoagent.cli._settings import gather_settings
from yoagent.cli._terminal import counted, nearest, one_line, table
from yoagent.cli._trust import project_config
from yoagent.toolkits import McpServer, mcp_servers

_NO_SERVERS = (
    "No MCP server is set up. Give --mcp FILE, or list the file under `mcp` in config.toml."
)


async def run_mcp_command(options: argparse.Namespace) -> int:
    if options.action == "serve":
        from yoagent.cli._mcp._serve import serve

        return await serve(options)
    project = await project_config(trust=options.trust, may_ask=False)
    files = gather_settings(options, project, Config()).config.mcp
    if options.action == "list":
        print(await _listing(configured_servers(files, None)))
        return 0
    server = _find_server(options.server, files)
    if options.action == "login":
        await server.login(scopes=options.scope)
        print(one_line(f"Logged in to {server.name}."))
    else:
        done = "Logged out of" if await server.logout() else "There was no login to"
        print(one_line(f"{done} {server.name}."))
    return 0


async def _listing(servers: list[McpServer]) -> str:
    states = await asyncio.gather(*map(_state, servers))
    rows = [(it.name, state) for it, state in zip(servers, states, strict=True)]
    return table(rows) or _NO_SERVERS


async def _state(server: McpServer) -> str:
    try:
        return counted(len(await server.tools()), "tool")
    except ConfigError as error:
        return str(error)


def _find_server(name: str, files: list[str]) -> McpServer:
    """The server with this name or URL. Of two with one name, the later file's is meant."""
    show = User(_tty.ask).show_login
    if name.lower().startswith(("http://", "https://")):
        return McpServer.http(name, oauth=oauth_for(None, show))
    servers = {
        it.name: it for file in files for it in mcp_servers(file, oauth=oauth_for(file, show))
    }
    if not servers:
        raise ConfigError(_NO_SERVERS)
    if name not in servers:
        raise ConfigError(
            f"No MCP server is named {name}. The nearest is {nearest(name, servers)}."
        )
    return servers[name]
