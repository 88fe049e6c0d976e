"""The MCP servers that the command is set up with, and what each one offers."""

import asyncio
import shlex
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from yoagent import ConfigError, Tool, toolkits
from yoagent._support.places import data_folder
from yoagent.cli import _tty
from yoagent.cli._mcp._prompts import PromptCommand, prompt_commands

if TYPE_CHECKING:
    from yoagent.cli._mcp._user import User
    from yoagent.toolkits import McpOAuth, McpServer


@dataclass
class Servers:
    """The open servers of a conversation."""

    toolsets: "Sequence[McpServer]" = ()
    tools: list[Tool] = field(default_factory=list)
    """The tools that the servers had at the start."""
    prompts: dict[str, PromptCommand] = field(default_factory=dict)
    """The servers' prompts, by the name of the slash command."""
    are_all_up: bool = True
    user: "User | None" = None


def token_folder() -> Path:
    """Where login tokens are kept: in the data folder, which no sandboxed command can read."""
    return data_folder() / "mcp"


def oauth_for(file: str | None, on_login: Callable[[str], object] | None) -> "McpOAuth":
    hint = partial(_login_command, file)
    return toolkits.McpOAuth(store=token_folder(), on_login=on_login, login_hint=hint)


def _login_command(file: str | None, name: str, scopes: Sequence[str]) -> str:
    words = ["yoagent", "mcp", "login", name, *(["--mcp", file] if file else [])]
    return f"Run: {shlex.join([*words, *(f'--scope={scope}' for scope in scopes)])}"


def configured_servers(files: Sequence[str], user: "User | None") -> "list[McpServer]":
    """The servers that `files` list, not yet connected.

    With no `user`, a server gets only stored logins, and is told that nobody can be asked.
    """
    on_login, on_elicit = (user.offer_login, user.answer) if user else (None, None)
    return [
        server
        for file in dict.fromkeys(files)
        for server in toolkits.mcp_servers(
            file, oauth=oauth_for(file, on_login), on_elicit=on_elicit
        )
    ]


async def open_servers(files: Sequence[str], stack: AsyncExitStack, *, may_ask: bool) -> Servers:
    """Connect to the servers that `files` list.

    With `may_ask`, logins and questions are put to the user if there is a terminal.
    """
    if not files:
        return Servers()
    from yoagent.cli._mcp._user import User

    user = User(_tty.ask) if may_ask and _tty.has_terminal() else None
    servers = await connect(configured_servers(files, user), stack, with_prompts=bool(user))
    servers.user = user
    return servers


async def connect(
    toolsets: "Sequence[McpServer]", stack: AsyncExitStack, *, with_prompts: bool
) -> Servers:
    """Connect to all at once, so that a slow one delays no other. `stack` closes them."""
    servers = Servers(toolsets)
    opening = (stack.enter_async_context(server) for server in servers.toolsets)
    for outcome in await asyncio.gather(*opening, return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome
    for server in servers.toolsets:
        try:
            servers.tools += await server.tools()
        except ConfigError:  # opening it has given a warning
            servers.are_all_up = False
            continue
        if with_prompts:
            servers.prompts |= await prompt_commands(server)
    return servers
