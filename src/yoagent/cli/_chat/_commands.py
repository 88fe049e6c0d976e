"""The `/commands`. Each one's docstring is its help."""

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING

from yoagent import ConfigError, ModelConfig
from yoagent.cli._chat._cards import row
from yoagent.cli._config import THINKING_LEVELS, nearest, thinking_level
from yoagent.cli._models import BUILT_IN, address_note, build_model
from yoagent.cli._settings import Settings, provider_of
from yoagent.cli._terminal import counted, table
from yoagent.providers import resolve_api_key

if TYPE_CHECKING:
    from yoagent.cli._chat import Chat


def run_command(chat: "Chat", text: str) -> None:
    name, *arguments = text.split()
    name = {"/exit": "/quit", "/clear": "/new"}.get(name, name)
    if name not in COMMANDS:
        raise ConfigError(f"There is no {name}. The nearest is {nearest(name, COMMANDS)}.")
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

    if spec == BUILT_IN:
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
    """summarise older messages to free context"""

    async def compact() -> None:
        if not await chat.conversation.compact():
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
    if toolbox.skills:
        chat.transcript.say(f"Skills: {', '.join(toolbox.skills)}")


def _rewind(chat: "Chat", arguments: list[str]) -> None:
    """take back the last prompt, or the last N"""
    chat.require_idle()
    if not (given := "".join(arguments) or "1").isdecimal():
        raise ConfigError("Give /rewind a number of prompts, or nothing for the last one.")
    chat.editor.put_back(chat.conversation.rewind(int(given)).text)
    chat.transcript.say(
        f"Took back {counted(int(given), 'prompt')}. Changes to files are not undone."
    )


def _new(chat: "Chat", arguments: list[str]) -> None:
    """start a new conversation"""
    chat.require_idle()
    chat.conversation.start_over()
    chat.meter.reset()
    chat.transcript.say("This is a new conversation.")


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
    "/rewind": _rewind,
    "/new": _new,
    "/help": _help,
    "/quit": _quit,
}
