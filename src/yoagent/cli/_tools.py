"""The agent's tools: the coding ones, skills, and those of OpenAPI specs and MCP servers."""

import logging
import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from yoagent import ConfigError, Tool, toolkits
from yoagent.cli._config import Api, Config
from yoagent.cli._files import config_folder
from yoagent.cli._mcp._servers import Servers, open_servers

_MOST_IMPORTED = 30  # more than this go behind tool_search


@dataclass
class Toolbox:
    sources: list[object]
    """What the agent is given."""
    offered: list[Tool]
    deferred: list[Tool]
    skills: list[str]
    mcp: Servers


@asynccontextmanager
async def open_tools(config: Config, *, may_ask: bool = False) -> AsyncIterator[Toolbox]:
    """MCP servers stay open, with their state, until the block ends."""
    hidden = {item.rpartition("=")[2]: "" for api in config.openapi for item in api.auth}
    own = toolkits.coding_tools(Path.cwd(), env=hidden)
    imported: list[Tool] = []
    for number, api in enumerate(config.openapi, 1):
        tools = await _api_tools(api)
        if {tool.name for tool in tools} & {tool.name for tool in own + imported}:
            tools = await _api_tools(api, prefix=f"api{number}")
        imported += tools
    skills, names = _skills(config.skills)
    async with AsyncExitStack() as stack:
        mcp = await open_servers(config.mcp, stack, may_ask=may_ask)
        sources: list[object] = [*imported, *mcp.toolsets]
        imported += mcp.tools
        if len(imported) > _MOST_IMPORTED:
            yield Toolbox([own, skills, toolkits.tool_search(*sources)], own, imported, names, mcp)
        else:
            yield Toolbox([own, skills, sources], own + imported, [], names, mcp)


def _skills(extra: list[str]) -> tuple[object, list[str]]:
    usual = [Path.home() / ".agents", config_folder(), Path(".agents"), Path(".yoagent")]
    found = [str(folder / "skills") for folder in usual if os.path.isdir(folder / "skills")]
    if folders := found + extra:
        try:
            skills = toolkits.Skills(*folders)
            return skills, list(skills.descriptions)
        except ConfigError as error:  # a missing extra should not stop all other work
            logging.warning("Skills are left out. %s", error)
    return [], []


async def _api_tools(api: Api, prefix: str | None = None) -> list[Tool]:
    url, auth, hosts = api.base_url, _credentials(api), api.credential_hosts
    if api.is_remote:
        return await toolkits.openapi_tools_from_url(
            api.spec, base_url=url, auth=auth, credential_hosts=hosts, name_prefix=prefix
        )
    return toolkits.openapi_tools(
        Path(api.spec), base_url=url, auth=auth, credential_hosts=hosts, name_prefix=prefix
    )


def _credentials(api: Api) -> str | dict[str, str]:
    found = {}
    for item in api.auth:
        scheme, _, variable = item.rpartition("=")
        found[scheme] = os.environ.get(variable, "").strip()
        if not found[scheme]:  # not quoted: it may be the secret itself, given by mistake
            raise ConfigError(
                f"A credential's variable for {api.spec} is not set. Give the name of an "
                "environment variable, not its value: --openapi-auth PETS_TOKEN."
            )
    if "" in found and len(api.auth) > 1:
        raise ConfigError(f"{api.spec} has several credentials, so give each as SCHEME=VARIABLE.")
    return found.get("") or found
