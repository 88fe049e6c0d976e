"""Reads the JSON file in which Claude, Cursor, VS Code and others list their MCP servers."""

import json
import logging
import os
import re
from pathlib import Path
from typing import Any

import msgspec

from yoagent import ConfigError
from yoagent._support.json_schema import pointed_at
from yoagent.toolkits._imported import legal_names
from yoagent.toolkits._mcp._endpoints import Address, Command
from yoagent.toolkits._mcp._filter import ToolFilter, names_in
from yoagent.toolkits._mcp._server import McpServer

# A string that is never closed still matches, so no text is scanned twice.
_STRING = r'("(?:[^"\\]|\\.)*+"?)'
_COMMENT = re.compile(rf"{_STRING}|//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"{_STRING}|,(?=\s*[]}}])", re.DOTALL)
_VARIABLE = re.compile(r"\$\{(?:env:)?([^${}]+?)(?::-([^{}]*+))?\}")
_USES_SSE = {"": None, "sse": True, "http": False, "streamablehttp": False}
_NOT_APPLIED = ("envFile", "oauth")

_Scalar = str | int | float | bool

logger = logging.getLogger("yoagent")


class _Entry(msgspec.Struct, rename="camel"):
    type: str | None = None
    command: str | None = None
    args: list[_Scalar] | None = None
    env: dict[str, _Scalar | None] | None = None
    cwd: str | None = None
    url: str | None = None
    server_url: str | None = None  # Windsurf
    http_url: str | None = None  # Gemini CLI
    headers: dict[str, _Scalar | None] | None = None


def mcp_servers(path: str | os.PathLike[str]) -> list[McpServer]:
    """The enabled servers of an `mcpServers` file, each with its name as `name_prefix`.

    Nothing starts until it is used. The file names programs to run, so load only one you trust.
    """
    file = Path(path).expanduser()
    document = _read(file)
    entries = _entries(document, file)
    try:
        wanted, denied_everywhere = _settings_for_all(document, set(entries))
    except ConfigError as error:
        raise ConfigError(f"{file}: {error}") from None
    servers = []
    for prefix, (name, entry) in zip(legal_names(list(entries)), entries.items(), strict=True):
        fields = entry if isinstance(entry, dict) else {}
        if name not in wanted or _is_off(fields):
            continue
        for key in filter(fields.get, _NOT_APPLIED):
            logger.warning("%s, server %r: `%s` is not supported, and is ignored.", file, name, key)
        try:
            endpoint = _endpoint(msgspec.convert(entry, _Entry), file)
            tool_filter = ToolFilter.of(name, fields, denied_everywhere)
        except (ConfigError, msgspec.ValidationError) as error:
            raise ConfigError(f"{file}, server {name!r}: {error}") from None
        servers.append(McpServer(endpoint, tool_filter, name_prefix=prefix))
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


def _entries(document: Any, file: Path) -> dict[str, Any]:
    match document:
        case {"mcpServers": dict(found)} | {"servers": dict(found)}:
            return found
        case {"mcp": {"servers": dict(found)}}:  # VS Code's settings.json
            return found
    raise ConfigError(
        f"{file} lists no servers. It should look like "
        '{"mcpServers": {"name": {"command": "...", "args": []}}}.'
    )


def _blank(match: re.Match[str]) -> str:
    """Keeps a string. All else becomes spaces, so that errors have the right line and column."""
    return match[1] or re.sub(r"[^\n]", " ", match[0])


def _endpoint(entry: _Entry, file: Path) -> Command | Address:
    """Where the entry says that its server is, with variables filled in."""

    def text(value: _Scalar) -> str:
        if not isinstance(value, str):
            return json.dumps(value)
        return _VARIABLE.sub(lambda match: _variable(match[1], match[2], file), value)

    def texts(values: dict[str, _Scalar | None] | None) -> dict[str, str]:
        return {name: text(value) for name, value in (values or {}).items() if value is not None}

    kind = re.sub("[-_ ]", "", entry.type or "").lower()
    url = entry.url or entry.server_url or entry.http_url
    if kind != "stdio" and kind not in _USES_SSE:
        raise ConfigError(f"the type {entry.type!r} is unknown. Use stdio, http or sse.")
    if entry.command and kind in ("", "stdio"):
        return Command(
            os.path.expanduser(text(entry.command)),
            [text(word) for word in entry.args or ()],
            env=texts(entry.env),
            cwd=os.path.expanduser(text(entry.cwd)) if entry.cwd else None,
        )
    if url and kind in _USES_SSE:
        return Address(text(url), texts(entry.headers), sse=_USES_SSE[kind])
    raise ConfigError("it needs a `command` for the type stdio, or a `url` for http and sse.")


def _variable(name: str, default: str | None, file: Path) -> str:
    if name == "workspaceFolder":
        folder = file.absolute().parent
        return str(folder.parent if folder.name in (".vscode", ".cursor") else folder)
    if name == "userHome":
        return str(Path.home())
    if default is not None:
        return os.environ.get(name) or default
    if name in os.environ:
        return os.environ[name]
    if ":" in name:
        raise ConfigError(f"only an editor can fill in ${{{name}}}. Use ${{VARIABLE}} instead.")
    raise ConfigError(f"the variable {name} is not set. Set it, or write ${{{name}:-default}}.")
