"""The `/commands`. Each one's docstring is its help."""

import asyncio
import os
import re
from collections.abc import Callable
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING

from yoagent import ConfigError, ModelConfig, Session
from yoagent.cli._chat._cards import file_card, row
from yoagent.cli._config import THINKING_LEVELS, thinking_level
from yoagent.cli._files import shown_path
from yoagent.cli._models import address_note, build_model, runs_here
from yoagent.cli._sessions import find_session, latest_sessions, numbered
from yoagent.cli._settings import Settings, provider_of
from yoagent.cli._snapshots import FOLDER
from yoagent.cli._steps import net_changes
from yoagent.cli._terminal import counted, nearest, table
from yoagent.cli._undo import Restored
from yoagent.providers import resolve_api_key

if TYPE_CHECKING:
    from yoagent.cli._chat import Chat


_ALIASES = {"/exit": "/quit", "/clear": "/new"}
_WITH_ARGUMENTS = ("/model", "/thinking", "/compact", "/rewind", "/resume")


def is_command(text: str) -> bool:
    """Whether a line is a command, or a slip for one. `/tmp is full, why?` is a prompt."""
    name, *arguments = text.split()
    if name in COMMANDS or name in _ALIASES:
        return True
    if not re.fullmatch("/[a-z]+", name) or os.path.exists(name):
        return False
    is_near = bool(get_close_matches(name, COMMANDS, n=1, cutoff=0.8))
    return not arguments or (is_near and len(arguments) == 1)


def run_command(chat: "Chat", text: str) -> None:
    name, *arguments = text.split()
    name = _ALIASES.get(name, name)
    if name not in COMMANDS:
        raise ConfigError(f"There is no {name}. The nearest is {nearest(name, COMMANDS)}.")
    if arguments and name not in _WITH_ARGUMENTS:
        chat.editor.put_back(" ".join(arguments))
        raise ConfigError(f"{name} takes nothing after it.")
    COMMANDS[name](chat, arguments)


def _model(chat: "Chat", arguments: list[str]) -> None:
    """change the model: provider:id, then any address"""
    conversation = chat.conversation
    if not arguments:
        chat.transcript.say(
            f"The model is {conversation.spec}. Type /model and a space to see others."
        )
        return
    spec, known = arguments[0], conversation.settings.addresses
    addresses = known | {provider_of(spec): address for address in arguments[1:2]}
    settings = Settings(conversation.settings.config, addresses)

    def adopt(model: ModelConfig) -> None:
        conversation.set_model(spec, model)
        known.update(addresses)
        chat.transcript.say(f"The model is now {spec}.")
        if where := address_note(spec, model, settings):
            chat.transcript.say(where)
        for provider in ModelConfig.providers():
            is_unset = provider.key_variables and not resolve_api_key(provider.name)
            if provider.name == model.provider and is_unset:
                chat.transcript.warn(f"{provider.key_variables[0]} is not set.")

    async def load() -> None:
        adopt(await asyncio.to_thread(build_model, spec, settings))
        chat.meter.measure()

    if runs_here(spec, settings):
        chat.start("Loading the local model", load)
    else:
        adopt(build_model(spec, settings))


def _thinking(chat: "Chat", arguments: list[str]) -> None:
    """set how hard the model thinks"""
    if arguments:
        chat.conversation.set_thinking(thinking_level(arguments[0]))
    choices = "" if arguments else f" The levels are {', '.join(THINKING_LEVELS)}."
    chat.transcript.say(f"Thinking is {chat.conversation.settings.config.thinking}.{choices}")


def _compact(chat: "Chat", arguments: list[str]) -> None:
    """summarise older messages; add what to keep"""

    async def compact() -> None:
        if not await chat.conversation.compact(" ".join(arguments)):
            chat.transcript.say("Nothing was compacted.")

    chat.start("Compacting", compact)


def _cost(chat: "Chat", arguments: list[str]) -> None:
    """show tokens and cost"""
    chat.transcript.say(chat.meter.report(), "")


def _tools(chat: "Chat", arguments: list[str]) -> None:
    """list tools and skills"""
    toolbox, lines = chat.conversation.toolbox, [""]
    for tool in toolbox.offered:
        kind = "(reads)" if tool.read_only else "(changes)"
        lines += row((tool.name, "bold"), (kind, "dim"), (tool.description.split("\n")[0], ""))
    chat.transcript.show(lines)
    if toolbox.deferred:
        chat.transcript.say(f"The model can search {counted(len(toolbox.deferred), 'more tool')}.")
    if skills := toolbox.skills.descriptions:
        chat.transcript.say(f"Skills: {', '.join(skills)}")


def _skill(chat: "Chat", arguments: list[str]) -> None:
    """list skills, or use one: its name, then any task"""
    # With a name it is a prompt, which the chat sends.
    skills = chat.conversation.toolbox.skills.descriptions
    chat.transcript.say(table(list(skills.items())) or "There are no skills.", "")


def _diff(chat: "Chat", arguments: list[str]) -> None:
    """show what the agent has changed"""
    files, lines = chat.conversation.files, []
    for change in net_changes(chat.conversation.steps()):
        versions = [
            it if it and it.mode != FOLDER else None for it in (change.before, change.after)
        ]
        if versions[0] == versions[1]:
            continue
        name = shown_path(Path(change.path))
        if all(files.store.holds(it) for it in versions if it):
            before, after = (files.store.content_of(it) if it else None for it in versions)
            lines += file_card(name, before, after)
        else:
            lines += ["", *row((name, "bold"), ("· changed too long ago to show", "dim"))]
    if lines:
        chat.transcript.show(lines)
    else:
        chat.transcript.say("The agent has changed no file.")


def _undo(chat: "Chat", arguments: list[str]) -> None:
    """restore the files that the last prompt changed"""
    chat.require_idle()
    chat.transcript.say(_describe_undo(chat.conversation.undo()))


def _rewind(chat: "Chat", arguments: list[str]) -> None:
    """take back N prompts and their changes; add `keep` to keep those"""
    chat.require_idle()
    keep_files = "keep" in arguments
    given = "".join(it for it in arguments if it != "keep") or "1"
    if not given.isdecimal():
        raise ConfigError("Give /rewind a number of prompts, or nothing for the last one.")
    prompt, restored = chat.conversation.rewind(int(given), keep_files=keep_files)
    chat.editor.put_back(prompt.text)
    chat.transcript.say(f"Took back {counted(int(given), 'prompt')}. {_describe_undo(restored)}")


def _describe_undo(restored: Restored) -> str:
    files = restored.files
    names = ", ".join(sorted(map(shown_path, files))[:8])
    if len(files) > 8:
        names += ", ..."
    count = counted(len(files), "file")
    summary = f"Restored {count}: {names}" if files else "No file was changed."
    return f"{summary}\n{restored.note_on_copies}".rstrip()


def _plan(chat: "Chat", arguments: list[str]) -> None:
    """switch plan mode, in which nothing changes, on or off"""
    chat.require_idle()
    policy, usual = chat.conversation.permissions.policy, chat.conversation.settings.config.approval
    if policy.mode != "plan":
        policy.mode = "plan"
    else:
        policy.mode = usual if usual and usual != "plan" else "ask"
    chat.transcript.say(f"Plan mode is {'on' if policy.mode == 'plan' else 'off'}.")


def _new(chat: "Chat", arguments: list[str]) -> None:
    """start a new conversation"""
    chat.require_idle()
    _switch(chat, None)
    chat.transcript.say("This is a new conversation.")


def _resume(chat: "Chat", arguments: list[str]) -> None:
    """list saved conversations, or go on with one"""
    chat.require_idle()
    conversation, choice = chat.conversation, "".join(arguments)
    current = conversation.session.path if conversation.session else None
    saved = [it for it in latest_sessions() if it.path != current]
    if not choice:
        listing = f"{numbered(saved)}\n\nType /resume and a number." if saved else ""
        chat.transcript.say(listing or "No other conversation is saved for this folder.", "")
        return
    is_number = choice.isdecimal() and 1 <= int(choice) <= len(saved)
    path = saved[int(choice) - 1].path if is_number else find_session(choice)
    if path == current:
        raise ConfigError("That is this conversation.")
    _switch(chat, Session.open(path, read_only=not conversation.settings.config.save))
    chat.transcript.say(f"Resumed {path.stem}, on {conversation.spec}.")
    chat.transcript.replay(conversation.agent.messages)


def _switch(chat: "Chat", session: Session | None) -> None:
    """Change conversation, and end the jobs, which the next one could neither see nor stop."""
    chat.conversation.switch_to(session)
    chat.meter.reset(chat.conversation.agent.messages)
    chat.screen.app.create_background_task(chat.conversation.toolbox.workspace.stop_jobs())


def _help(chat: "Chat", arguments: list[str]) -> None:
    """show commands and keys"""
    commands = [(name, command.__doc__ or "") for name, command in COMMANDS.items()]
    commands += [(it.usage, it.summary) for it in chat.conversation.toolbox.mcp.prompts.values()]
    chat.transcript.say(table([*commands, ("", ""), *chat.editor.HELP]), "")


def _quit(chat: "Chat", arguments: list[str]) -> None:
    """leave"""
    chat.screen.app.exit()


COMMANDS: dict[str, Callable[["Chat", list[str]], None]] = {
    "/model": _model,
    "/thinking": _thinking,
    "/compact": _compact,
    "/cost": _cost,
    "/tools": _tools,
    "/skill": _skill,
    "/diff": _diff,
    "/undo": _undo,
    "/rewind": _rewind,
    "/plan": _plan,
    "/new": _new,
    "/resume": _resume,
    "/help": _help,
    "/quit": _quit,
}
