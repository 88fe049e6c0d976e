"""A conversation's MCP servers, whose questions and logins go to the editor."""

import logging
from collections.abc import Iterable, Sequence

from acp import schema

from yoagent import ConfigError
from yoagent._support.secrets import may_be_secret
from yoagent.cli._acp._user import EditorUser
from yoagent.cli._mcp._servers import token_folder
from yoagent.toolkits import McpOAuth, McpServer, mcp_servers


def conversation_servers(
    files: Sequence[str], from_editor: Iterable[object], user: EditorUser
) -> list[McpServer]:
    """The servers in the config's `files`, and then each of the editor's that has a new name."""
    oauth = McpOAuth(store=token_folder(), on_login=user.offer_login, login_hint=_login_hint)
    servers = [
        server
        for file in dict.fromkeys(files)
        for server in mcp_servers(file, oauth=oauth, on_elicit=user.on_elicit)
    ]
    for entry in from_editor:
        try:
            server = _editors_server(entry, user, oauth)
        except ConfigError as error:
            logging.warning("The MCP server %s is left out. %s", getattr(entry, "name", ""), error)
        else:
            if all(it.name != server.name for it in servers):
                servers.append(server)
    return servers


def _editors_server(entry: object, user: EditorUser, oauth: McpOAuth) -> McpServer:
    """A server that the editor lists. The conversation goes on without it if it is down."""
    if isinstance(entry, schema.McpServerStdio):
        return McpServer.stdio(
            entry.command,
            *entry.args,
            env={variable.name: variable.value for variable in entry.env},
            cwd=user.editor.folder,
            name_prefix=entry.name,
            required=False,
            on_elicit=user.on_elicit,
        )
    if isinstance(entry, schema.HttpMcpServer | schema.SseMcpServer):
        headers = {header.name: header.value for header in entry.headers}
        has_own_key = any(map(may_be_secret, headers))
        return McpServer.http(
            entry.url,
            headers=headers,
            oauth=None if has_own_key else oauth,
            sse=entry.type == "sse",
            name_prefix=entry.name,
            required=False,
            on_elicit=user.on_elicit,
        )
    raise ConfigError("It is not stdio, HTTP or SSE.")


def _login_hint(name: str, scopes: Sequence[str]) -> str:
    return f"To log in, send: /login {name}"
