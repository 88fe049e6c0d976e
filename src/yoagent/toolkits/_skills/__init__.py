"""`Skills`: instructions in `SKILL.md` folders, listed up front and read on demand."""

import os
from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

from yoagent import ConfigError, File, RunContext, Tool, ToolError, ToolResult, Toolset, tool
from yoagent._support.jsonio import well_formed
from yoagent.toolkits._paging import Offset, page
from yoagent.toolkits._skills._files import read_inside
from yoagent.toolkits._skills._loading import Skill, load_skills

__all__ = ["Skills"]

_READER = "read_skill"


class Skills(Toolset):
    """Lists skills in the system prompt, and gives the model `read_skill` to read them.

    The folders are searched once, here, so that the prompt never changes.

    Args:
        folders: Each holds `<name>/SKILL.md` folders, or is one. A later folder's skill replaces
            an earlier one of the same name. A folder that does not exist is passed over.
        strict: Raise `ConfigError` for a missing folder or a broken skill. By default a broken
            skill is skipped with a logged warning.
    """

    def __init__(self, *folders: str | os.PathLike[str], strict: bool = False) -> None:
        self._skills = load_skills(folders, strict=strict)
        self._offered = {name: skill for name, skill in self._skills.items() if skill.is_for_model}
        self._tools = [tool(self._read, name=_READER, read_only=True)] if self._offered else []
        self._listing = _listing(self._offered) if self._offered else ""

    @property
    def descriptions(self) -> Mapping[str, str]:
        """Each skill's description, on one line, by name and in order of name.

        Skills that are hidden from the model are among them, for a person to pick from.
        """
        return {name: skill.description for name, skill in self._skills.items()}

    def attachment(self, name: str) -> File:
        """A skill's instructions as they are now, to go with a person's prompt.

        It is how a skill that is hidden from the model gets used.
        """
        if (skill := self._skills.get(name)) is None:
            known = ", ".join(self._skills) or "none"
            raise ConfigError(f"There is no skill {name!r:.80}. The skills are: {known}.")
        try:
            text = read_inside(skill.folder, skill.file_name)
        except ToolError as error:
            raise ConfigError(f"Cannot read {skill.folder / skill.file_name}: {error}.") from None
        lead = well_formed(f"The user chose this skill. Follow it. Its folder is {skill.folder}")
        return File(f"{lead}\n\n{text}".encode(), "text/plain", f"{name}/{skill.file_name}")

    async def list_tools(self, ctx: RunContext[Any]) -> Sequence[Tool]:
        """The `read_skill` tool, if there are any skills."""
        # A second one would list skills that the first one's tool cannot read.
        if self._tools and ctx.state.setdefault(_READER, self) is not self:
            raise ConfigError("An agent takes one Skills. Join them: `Skills(a, b)`.")
        return self._tools

    async def instructions(self, ctx: RunContext[Any]) -> str:
        """Each skill's name, description and location, for the system prompt."""
        return self._listing

    def __repr__(self) -> str:
        return f"<Skills {list(self._skills)}>"

    def _read(self, name: str, path: str | None = None, offset: Offset = 0) -> ToolResult:
        """Read a skill's instructions, or another file of that skill.

        Args:
            name: One of the available skills.
            path: A file or folder, relative to the skill's folder. By default, its instructions.
            offset: The first character to read.
        """
        if (skill := self._offered.get(name)) is None:
            raise ToolError(f"There is no skill {name!r:.80}. Use a name from <available_skills>.")
        path = path or skill.file_name
        try:
            text = read_inside(skill.folder, path)
        except ToolError as error:
            raise ToolError(f"Cannot read {path!r:.200} of skill {name}: {error}.") from None
        # Instructions apply for as long as the task does. Other files can be read again.
        keep = {"yoagent.keep": f"skill {name} from {offset}"} if path == skill.file_name else None
        return ToolResult(page(text, offset), metadata=keep)


def _listing(skills: Mapping[str, Skill]) -> str:
    lines = [
        f"When a task matches a skill below, first read that skill with {_READER}, then follow it.",
        "<available_skills>",
    ]
    for name, skill in skills.items():
        location = str(skill.folder / skill.file_name)
        fields = {"name": name, "description": skill.description, "location": location}
        tags = [f"    <{tag}>{escape(text, quote=False)}</{tag}>" for tag, text in fields.items()]
        lines += ["  <skill>", *tags, "  </skill>"]
    return well_formed("\n".join([*lines, "</available_skills>"]))
