"""Reads the JSON file in which Claude, Cursor, VS Code and others list their MCP servers."""

import json
import logging
import os
import re
from functools import partial
from pathlib import Path
from typing import Any

from yoagent import ConfigError
from yoagent._support.json_schema import pointed_at
from yoagent.toolkits._imported import legal_names
from yoagent.toolkits._mcp._entry import Entry
from yoagent.toolkits._mcp._filter import ToolFilter, names_in
from yoagent.toolkits._mcp._oauth import McpOAuth
from yoagent.toolkits._mcp._server import TIMEOUT, McpServer
from yoagent.toolkits._mcp._types import OnElicit
from yoagent.toolkits._mcp._variables import workspace_of

# A string that is never closed still matches, so no text is scanned twice.
_STRING = r'("(?:[^"\\]|\\.)*+"?)'
_COMMENT = re.compile(rf"{_STRING}|//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"{_STRING}|,(?=\s*[]}}])", re.DOTALL)

logger = logging.getLogger("yoagent")


def mcp_servers(
    path: str | os.PathLike[str],
    *,
    oauth: McpOAuth | None = None,
    on_elicit: OnElicit | None = None,
) -> list[McpServer]:
    """The enabled servers of an `mcpServers` file, each with its name as `name_prefix`.

    Nothing starts until it is used. The file names programs to run, so load only one you trust.
    An entry that cannot be read is skipped with a warning, unless all are, and a run goes on
    without a server that is down. `oauth` is for each HTTP server whose headers hold no key.
    """
    file = Path(path).expanduser()
    document = _read(file)
    entries, workspace = _entries(document, file)
    try:
        wanted, denied_everywhere = _settings_for_all(document, set(entries))
    except ConfigError as error:
        raise ConfigError(f"{file}: {error}") from None
    servers, problems = [], []
    for prefix, (name, given) in zip(legal_names(list(entries)), entries.items(), strict=True):
        fields = given if isinstance(given, dict) else {}
        if name not in wanted or _is_off(fields):
            continue
        where = f"{file}, server {name!r}"
        try:
            tool_filter = ToolFilter.of(name, fields, denied_everywhere)
            warn = partial(logger.warning, "%s: %s", where)
            entry = Entry(given, workspace, document.get("sandbox"), warn)
            server = McpServer(
                entry.endpoint(),
                tool_filter,
                name_prefix=prefix,
                timeout=entry.timeout or TIMEOUT,
                required=entry.is_required,
                on_elicit=on_elicit,
                oauth=entry.oauth(oauth),
            )
        except ConfigError as error:
            if fields.get("required") is True:
                raise ConfigError(f"{where}: {error}") from None
            problems.append(f"{where}: {error}")
        else:
            servers.append(server)
    if problems and not servers:
        raise ConfigError("\n".join(problems))
    for problem in problems:
        logger.warning("Skipped %s", problem)
    return servers


def _is_off(entry: dict[str, Any]) -> bool:
    switches = (entry.get("enabled"), entry.get("isActive"))
    return entry.get("disabled") in (True, "true") or any(s in (False, "false") for s in switches)


def _settings_for_all(document: dict[str, Any], servers: set[str]) -> tuple[set[str], list[str]]:
    """The servers to use and the tools to leave out, which Gemini CLI keeps beside the list."""

    def listed(key: str) -> list[str]:
        return names_in(key, pointed_at(document, f"#/{key.replace('.', '/')}"))

    wanted = servers.intersection(listed("mcp.allowed") + listed("allowMCPServers") or servers)
    wanted.difference_update(listed("mcp.excluded"), listed("excludeMCPServers"))
    return wanted, listed("tools.exclude") + listed("excludeTools")


def _read(file: Path) -> Any:
    try:
        text = file.read_text(encoding="utf-8-sig")
        return json.loads(_TRAILING_COMMA.sub(_blank, _COMMENT.sub(_blank, text)))
    except OSError as error:
        raise ConfigError(f"Cannot read {file}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{file} is not valid JSON: {error}.") from None


def _entries(document: Any, file: Path) -> tuple[dict[str, Any], Path]:
    """The servers by name, and the folder that they are for."""
    places = ("#/mcpServers", "#/servers", "#/mcp/servers")  # the last is VS Code's settings.json
    lists = [pointed_at(document, place) for place in places]
    lists = [servers for servers in lists if isinstance(servers, dict)]
    found = {name: entry for servers in reversed(lists) for name, entry in servers.items()}
    if isinstance(projects := pointed_at(document, "#/projects"), dict):
        return _with_project(found, projects, file)
    if not lists:
        raise ConfigError(
            f"{file} lists no servers. It should look like "
            '{"mcpServers": {"name": {"command": "...", "args": []}}}.'
        )
    return found, workspace_of(file)


def _with_project(
    servers: dict[str, Any], projects: dict[str, Any], file: Path
) -> tuple[dict[str, Any], Path]:
    """Claude Code keeps more servers for each folder. Those of the nearest one above us apply."""
    known = {Path(os.path.realpath(folder)): settings for folder, settings in projects.items()}
    here = next((it for it in (Path.cwd(), *Path.cwd().parents) if it in known), Path.cwd())
    own = known.pop(here, None)
    if any(pointed_at(settings, "#/mcpServers") for settings in known.values()):
        logger.warning("%s: `projects.<folder>.mcpServers` of other folders is not loaded.", file)
    if isinstance(more := pointed_at(own, "#/mcpServers"), dict):
        servers = servers | more
    off = names_in("disabledMcpServers", pointed_at(own, "#/disabledMcpServers"))
    return {name: entry for name, entry in servers.items() if name not in off}, here


def _blank(match: re.Match[str]) -> str:
    """Keeps a string. All else becomes spaces, so that errors have the right line and column."""
    return match[1] or re.sub(r"[^\n]", " ", match[0])
