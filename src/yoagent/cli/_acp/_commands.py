"""The slash commands that an editor has no button for. Each returns what to tell the user."""

from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from yoagent import ConfigError
from yoagent._support.awaitables import uninterrupted
from yoagent._support.paths import named_from
from yoagent._support.threads import run_blocking
from yoagent.cli._acp._controls import Controls
from yoagent.cli._acp._transcript import as_markdown
from yoagent.cli._acp._user import EditorUser
from yoagent.cli._acp._wire import Json
from yoagent.cli._conversation import Conversation
from yoagent.cli._sessions import fenced
from yoagent.cli._terminal import counted
from yoagent.cli._trust import project_config

SKILL = "/skill:"  # followed by the skill's name
_EMPTIED = (
    "These new files are now empty buffers, which an agent cannot close. Close them without saving."
)


class Scope(NamedTuple):
    """What a command can act on."""

    conversation: Conversation
    controls: Controls
    user: EditorUser


class Command(NamedTuple):
    run: Callable[[Scope, str], Awaitable[str]]
    description: str
    hint: str = ""
    """What may follow its name."""


async def _compact(scope: Scope, focus: str) -> str:
    return "Done." if await scope.conversation.compact(focus) else "Nothing was compacted."


async def _model(scope: Scope, spec: str) -> str:
    if len(spec.split()) > 1:
        raise ConfigError("/model takes only provider:id. Give an address in the config.")
    if spec:
        await scope.controls.set("model", spec)
    return f"The model is {as_markdown(scope.conversation.spec)}."


async def _tools(scope: Scope, rest: str) -> str:
    toolbox = scope.conversation.toolbox
    names = [tool.name for tool in toolbox.offered + toolbox.deferred]
    return fenced("\n".join([*names, *(f"skill: {name}" for name in toolbox.skills.descriptions)]))


async def _trust(scope: Scope, rest: str) -> str:
    answers: list[bool] = []

    async def ask(context: str, question: str) -> bool:
        answers.append(await scope.user.confirm(context, question))
        return answers[-1]

    await project_config(trust=False, may_ask=True, folder=scope.user.editor.folder, ask=ask)
    if any(answers):
        return "It is trusted. To use it, start a conversation, or open this one again."
    return "It stays untrusted." if answers else "No config here is waiting to be trusted."


async def _undo(scope: Scope, rest: str) -> str:
    # In a thread, as it waits for the editor's buffers. Half an undo is worse than a late stop.
    restored = await uninterrupted(run_blocking(scope.conversation.undo))
    folder = scope.user.editor.folder
    parts = [f"Restored {counted(len(restored.files), 'file')}.", _listing(restored.files, folder)]
    if restored.emptied:
        parts += [_EMPTIED, _listing(restored.emptied, folder)]
    if restored.copies:
        parts.append(fenced(restored.note_on_copies))
    return "\n\n".join(parts)


def _listing(files: Sequence[Path], folder: Path) -> str:
    """A block of file names, relative to the conversation's folder and not the process's."""
    return fenced("\n".join(sorted(named_from(folder, it) for it in files)))


COMMANDS = {
    "/compact": Command(_compact, "Summarise older messages", "what to keep"),
    "/model": Command(_model, "Change to a model that the menu lacks", "provider:id"),
    "/tools": Command(_tools, "List tools and skills"),
    "/trust": Command(_trust, "Review this project's config, and trust it"),
    "/undo": Command(_undo, "Restore the files that the last prompt changed"),
}


def command_list(conversation: Conversation) -> list[Json]:
    """Every slash command, for the editor's menu: ours, skills, and MCP servers' prompts."""
    rows = [(name, it.description, it.hint) for name, it in COMMANDS.items()]
    skills = conversation.toolbox.skills.descriptions
    rows += [(SKILL + name, description, "a task") for name, description in skills.items()]
    prompts = conversation.toolbox.mcp.prompts
    rows += [(name, it.summary, " ".join(it.prompt.arguments)) for name, it in prompts.items()]
    return [
        {"name": name[1:], "description": description, "input": {"hint": hint} if hint else None}
        for name, description, hint in rows
    ]
