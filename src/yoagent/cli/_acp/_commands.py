"""The slash commands that an editor has no button for. Each returns what to tell the user."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from yoagent import ConfigError
from yoagent.cli._acp._controls import Controls
from yoagent.cli._acp._wire import Json
from yoagent.cli._conversation import Conversation
from yoagent.cli._files import shown_path
from yoagent.cli._sessions import fenced
from yoagent.cli._terminal import counted

SKILL = "/skill:"  # and its name


class Command(NamedTuple):
    run: Callable[[Conversation, Controls, str], Awaitable[str]]
    description: str
    hint: str = ""
    """What may follow its name."""


async def _compact(conversation: Conversation, controls: Controls, focus: str) -> str:
    return "Done." if await conversation.compact(focus) else "Nothing was compacted."


async def _model(conversation: Conversation, controls: Controls, spec: str) -> str:
    if spec:
        await controls.set("model", spec.strip())
    return f"The model is {conversation.spec}."


async def _tools(conversation: Conversation, controls: Controls, rest: str) -> str:
    toolbox = conversation.toolbox
    names = [tool.name for tool in toolbox.offered + toolbox.deferred]
    return fenced("\n".join([*names, *(f"skill: {name}" for name in toolbox.skills.descriptions)]))


async def _undo(conversation: Conversation, controls: Controls, rest: str) -> str:
    if rest:
        raise ConfigError("/undo takes nothing after it.")
    names = sorted(map(shown_path, conversation.undo()))
    return f"Restored {counted(len(names), 'file')}.\n\n" + fenced("\n".join(names))


COMMANDS = {
    "/compact": Command(_compact, "Summarise older messages", "what to keep"),
    "/model": Command(_model, "Change to a model that the menu lacks", "provider:id"),
    "/tools": Command(_tools, "List tools and skills"),
    "/undo": Command(_undo, "Restore the files that the last prompt changed"),
}


def command_list(conversation: Conversation) -> list[Json]:
    """Ours, the skills, and the prompts of MCP servers."""
    rows = [(name, it.description, it.hint) for name, it in COMMANDS.items()]
    skills = conversation.toolbox.skills.descriptions
    rows += [(SKILL + name, description, "a task") for name, description in skills.items()]
    prompts = conversation.toolbox.mcp.prompts
    rows += [(name, it.summary, " ".join(it.prompt.arguments)) for name, it in prompts.items()]
    return [
        {"name": name[1:], "description": description, "input": {"hint": hint} if hint else None}
        for name, description, hint in rows
    ]
