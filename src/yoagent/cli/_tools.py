"""The agent's tools: the coding ones, skills, and those of OpenAPI specs and MCP servers."""

import logging
import os
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from yoagent import ConfigError, Tool, toolkits
from yoagent._support.places import PROJECT_FOLDER, config_folder
from yoagent._support.sandbox import available_kind
from yoagent.cli._config import Api, Config
from yoagent.cli._files import folders_down_to, project_root
from yoagent.cli._mcp._servers import Servers, connect, open_servers
from yoagent.cli._rules import READING, check_can_match, parse_rule
from yoagent.cli._settings import Settings
from yoagent.toolkits import Buffers, Skills, Workspace

_MAX_IMPORTED_TOOLS = 30  # more than this go behind tool_search
_ADDED_LATER = ("read_skill", "read_tool_output", "tool_search")


@dataclass
class Toolbox:
    """The tools, skills and servers that a conversation has open."""

    workspace: Workspace
    sources: list[object]
    """What the agent is given, besides the workspace's tools."""
    offered: list[Tool]
    """The tools that the model is sent."""
    deferred: list[Tool]
    """The tools that the model must find with `tool_search`."""
    skills: Skills
    mcp: Servers


@asynccontextmanager
async def open_tools(
    settings: Settings,
    folder: Path | None = None,
    *,
    may_ask: bool = False,
    servers: "Sequence[toolkits.McpServer] | None" = None,
    buffers: Buffers | None = None,
) -> AsyncIterator[Toolbox]:
    """Open the agent's tools. MCP servers and background jobs last until the block ends.

    An editor gives its `buffers`, and `servers` in place of those that the config names.
    """
    config, folder = settings.config, folder or Path.cwd()
    workspace = _workspace(config, folder, buffers)
    own, imported = workspace.tools, list[Tool]()
    for number, api in enumerate(config.openapi, 1):
        tools = await _api_tools(api)
        if {tool.name for tool in tools} & {tool.name for tool in own + imported}:
            tools = await _api_tools(api, prefix=f"api{number}")
        imported += tools
    skills = _skills(config.skills, folder)
    async with AsyncExitStack() as stack:
        stack.push_async_callback(workspace.stop_jobs)
        if servers is None:
            mcp = await open_servers(config.mcp, stack, may_ask=may_ask)
        else:
            mcp = await connect(servers, stack, with_prompts=True)
        sources: list[object] = [*imported, *mcp.toolsets]
        imported += mcp.tools
        _check_rules(settings, own + imported, workspace.folders, is_complete=mcp.are_all_up)
        if len(imported) > _MAX_IMPORTED_TOOLS:
            search = toolkits.tool_search(*sources)
            yield Toolbox(workspace, [skills, search], own, imported, skills, mcp)
        else:
            yield Toolbox(workspace, [skills, sources], own + imported, [], skills, mcp)


def _workspace(config: Config, folder: Path, buffers: Buffers | None) -> Workspace:
    """The workspace. Its tools may open secret and protected files, as the policy asks first."""
    is_sandboxed = config.sandbox is not False
    if config.approval == "auto" and not is_sandboxed:
        raise ConfigError("--auto needs the sandbox. To run unconfined and unasked, use --yes.")
    if config.approval == "auto" and available_kind() != "bubblewrap":
        raise ConfigError(
            "--auto needs bubblewrap, which is missing or does not work on this system. "
            "Install it on Linux, or allow commands one by one with --allow."
        )
    if unset := [name for name in config.pass_env if name not in os.environ]:
        # They are not named: a "name" may be the secret itself, given by mistake.
        logging.warning("%d of the variables to pass are not set.", len(unset))
    hidden = {item.rpartition("=")[2]: "" for api in config.openapi for item in api.auth}
    passed = {name: os.environ[name] for name in config.pass_env if name in os.environ}
    guarded = [rule for rule in map(parse_rule, config.ask + config.deny) if rule.tools == READING]
    others = [project_root(folder), *(folder / os.path.expanduser(it) for it in config.add_dirs)]
    return Workspace(
        folder,
        folders=[other for other in others if other != folder],
        env=hidden | passed,
        sandbox=is_sandboxed,
        network=config.approval != "auto",
        secret_files=[rule.glob for rule in guarded if rule.glob],
        read_secrets=True,
        protected=[*config.named_files(), *(it / PROJECT_FOLDER for it in folders_down_to(folder))],
        write_protected=True,
        buffers=buffers,
    )


def _check_rules(
    settings: Settings, tools: Sequence[Tool], folders: Sequence[Path], *, is_complete: bool
) -> None:
    """Raise for a rule that can match nothing. `is_complete` says that no server is down."""
    config, names = settings.config, {*_ADDED_LATER, *(tool.name for tool in tools)}
    for rule in map(parse_rule, config.allow + config.ask + config.deny):
        try:
            check_can_match(rule, names, folders)
        except ConfigError as error:
            may_be_a_servers = not is_complete and "__" in rule.text
            if rule.text not in settings.untrusted_rules and not may_be_a_servers:
                raise
            logging.warning("%s", error)


def _skills(extra: list[str], folder: Path) -> Skills:
    """All the skills. The user's own come last, so that no project's can replace one of them."""
    in_project = [
        it / name for it in folders_down_to(folder) for name in (".agents", PROJECT_FOLDER)
    ]
    own = [Path.home() / ".agents", config_folder()]
    before, after = (
        [str(it / "skills") for it in homes if os.path.isdir(it / "skills")]
        for homes in (in_project, own)
    )
    try:
        return Skills(*before, *extra, *after)
    except ConfigError as error:  # a missing extra should not stop all other work
        logging.warning("Skills are left out. %s", error)
        return Skills()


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
        if not found[scheme]:  # the variable is not named: it may be the secret, given by mistake
            raise ConfigError(
                f"A credential's variable for {api.spec} is not set. Give the name of an "
                "environment variable, not its value: --openapi-auth PETS_TOKEN."
            )
    if "" in found and len(api.auth) > 1:
        raise ConfigError(f"{api.spec} has several credentials, so give each as SCHEME=VARIABLE.")
    return found.get("") or found
