"""The system prompt, with the `AGENTS.md` files that apply."""

import logging
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from yoagent import ConfigError, Extension, RunContext, Text, ToolCall, ToolError, ToolResultMessage
from yoagent._support.places import config_folder
from yoagent.cli._files import folders_down_to, read_text
from yoagent.cli._rules import EDITING
from yoagent.toolkits import Workspace

_NAMES = ("AGENTS.md", "CLAUDE.md")  # a folder that has both gives only the first
_SENT_KEY = "instructions"  # in a result's metadata: the files that were added to it
_ROLE = (
    "You are a coding agent in the user's project folder, {folder} ({platform}). Paths are "
    "relative to it. Use the tools to look before you answer. Read a file before you change it, "
    "follow the project's style, and check your work. Keep answers short."
)


def instruction_files(workspace: Workspace) -> list[Path]:
    """The instruction files that apply: the user's, then the project's from its root down."""
    own = config_folder() / _NAMES[0]
    in_project = _files_in(folders_down_to(workspace.folders[0]), workspace)
    return [*([own] if os.path.isfile(own) else []), *in_project]


def system_prompt(workspace: Workspace, files: Sequence[Path], extra: str | None) -> str:
    folder, *others = workspace.folders
    parts = [_ROLE.format(folder=folder, platform=sys.platform)]
    parts += [f"You may also work in {other}." for other in others]
    return "\n\n".join(filter(None, [*parts, *map(_instructions_from, files), extra]))


class NestedInstructions(Extension[Any]):
    """Adds a subfolder's instructions to the first result about a file in that folder."""

    allows_streaming = True

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    def before_tool(self, ctx: RunContext[Any], call: ToolCall, /) -> None:
        is_on_a_file = call.name in ("read_file", *EDITING)
        ctx.state[call.id] = call.arguments["path"] if is_on_a_file else None

    def after_tool(
        self, ctx: RunContext[Any], result: ToolResultMessage, /
    ) -> ToolResultMessage | None:
        path = ctx.state.pop(result.tool_call_id, None)
        if path is None or result.is_error:
            return None
        results = (it for it in ctx.messages_in_window if it.role == "tool_result")
        sent = {name for it in results for name in it.metadata.get(_SENT_KEY, ())}
        try:
            files = [it for it in self._files_above(path) if str(it) not in sent]
            texts = [Text(f"\n\n{_instructions_from(file)}") for file in files]
        except (ConfigError, ToolError) as error:
            logging.warning("%s", error)
            return None
        if not files:
            return None
        metadata = {**result.metadata, _SENT_KEY: list(map(str, files))}
        return replace(result, content=(*result.content, *texts), metadata=metadata)

    def _files_above(self, path: str) -> Iterator[Path]:
        roots, known = self._workspace.folders, folders_down_to(self._workspace.folders[0])
        above = reversed(self._workspace.resolve(path).parents)
        inside = [it for it in above if any(map(it.is_relative_to, roots)) and it not in known]
        return _files_in(inside, self._workspace)


def _files_in(folders: Sequence[Path], workspace: Workspace) -> Iterator[Path]:
    """The instruction file of each folder that has one.

    Unsafe links are skipped: a cloned project must not get a user's file sent to the model.
    """
    for folder in folders:
        file = next((folder / name for name in _NAMES if os.path.isfile(folder / name)), None)
        if file is None:
            continue
        real = Path(os.path.realpath(file))
        if not any(map(real.is_relative_to, workspace.folders)):
            logging.warning("%s links to a file outside the project, so it is skipped.", file.name)
        elif workspace.is_secret(file) or (file.is_symlink() and not _is_prose(real)):
            logging.warning("%s links to a file that may be secret, so it is skipped.", file.name)
        else:
            yield file


def _is_prose(file: Path) -> bool:
    return file.suffix.lower() in (".md", ".mdc", ".txt", ".rst") or file.name.endswith("rules")


def _instructions_from(file: Path) -> str:
    return f"Instructions from {file}:\n\n{(read_text(file) or '').strip()}"
