"""A shell and five file tools, for work in one folder."""

import os
from collections.abc import Mapping

from yoagent import ConfigError, Tool
from yoagent.toolkits._coding._bash import bash_tool
from yoagent.toolkits._coding._edit import edit_tool
from yoagent.toolkits._coding._find import list_tool, search_tool
from yoagent.toolkits._coding._read import read_tool
from yoagent.toolkits._coding._readings import Readings
from yoagent.toolkits._coding._workspace import Workspace
from yoagent.toolkits._coding._write import write_tool


def coding_tools(
    root: str | os.PathLike[str],
    *,
    bash_timeout: float = 120.0,
    env: Mapping[str, str] | None = None,
) -> list[Tool]:
    """`bash`, `read_file`, `write_file`, `edit_file`, `list_files` and `search`.

    The file tools stay inside `root`. `bash` only starts there: it is no sandbox. It inherits
    no variable that is named like a secret; those in `env` are passed as given.
    """
    if not bash_timeout > 0:
        raise ConfigError(f"bash_timeout must be a positive number of seconds, not {bash_timeout}.")
    workspace = Workspace(root)
    readings = Readings()
    return [
        bash_tool(workspace.root, bash_timeout, dict(env or {})),
        read_tool(workspace, readings),
        write_tool(workspace, readings),
        edit_tool(workspace),
        list_tool(workspace),
        search_tool(workspace),
    ]
