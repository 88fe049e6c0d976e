"""Fills in the variables that editors and agents allow in a file of servers."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from yoagent import ConfigError

# ${NAME}, ${env:NAME} and ${NAME:-default}, whose default may be another, or Gemini CLI's $NAME.
_VARIABLE = re.compile(
    r"\$\{(?:env:)?(?P<name>[^${}]+?)(?::-(?P<default>(?:[^{}]|\{[^{}]*+\})*+))?\}"
    r"|\$(?P<bare>[A-Za-z_]\w*)"
)
_EDITOR_FOLDERS = (".vscode", ".cursor", ".gemini", ".roo")


def workspace_of(file: Path) -> Path:
    folder = file.absolute().parent
    return folder.parent if folder.name in _EDITOR_FOLDERS else folder


def filled(text: str, workspace: Path, on_unset: Callable[[], None] | None) -> str:
    """Raises `ConfigError` for a `${NAME}` with no value.

    A `$NAME` with none may be part of a password, so it stays, and `on_unset` is told. With no
    `on_unset`, every `$NAME` stays.
    """

    def value(match: re.Match[str]) -> str:
        if match["name"]:
            return _braced(match["name"], match["default"], workspace)
        if on_unset and match["bare"] not in os.environ:
            on_unset()
        return os.environ.get(match["bare"], match[0]) if on_unset else match[0]

    return _VARIABLE.sub(value, text)


def _braced(name: str, default: str | None, workspace: Path) -> str:
    match name:
        case "workspaceFolder" | "workspaceRoot":
            return str(workspace)
        case "workspaceFolderBasename":
            return workspace.name
        case "userHome":
            return str(Path.home())
        case "cwd":
            return os.getcwd()
        case "/" | "pathSeparator":
            return os.sep
    if default is not None:
        return os.environ.get(name) or filled(default, workspace, None)
    if name in os.environ:
        return os.environ[name]
    if ":" in name:
        raise ConfigError(f"only an editor can fill in ${{{name}}}. Use ${{VARIABLE}} instead.")
    raise ConfigError(f"the variable {name} is not set. Set it, or write ${{{name}:-default}}.")
