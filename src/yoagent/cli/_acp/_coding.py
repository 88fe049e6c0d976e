"""A conversation with the command's own agent, under its config, trust, rules and sandbox."""

import argparse
from collections.abc import Iterable, Sequence
from contextlib import AsyncExitStack, closing
from pathlib import Path
from typing import Any, Self

from yoagent import Agent, ConfigError, Content, Event, RunContext, RunResult, Session
from yoagent._support.threads import run_blocking
from yoagent.cli._acp._commands import COMMANDS, SKILL, Scope, command_list
from yoagent.cli._acp._content import split_command
from yoagent.cli._acp._controls import Controls
from yoagent.cli._acp._editor import EditorBuffers
from yoagent.cli._acp._servers import conversation_servers
from yoagent.cli._acp._session import EditorSession
from yoagent.cli._acp._user import EditorUser
from yoagent.cli._acp._wire import Json
from yoagent.cli._config import Config
from yoagent.cli._conversation import Conversation, recorded_model
from yoagent.cli._mcp._prompts import prompt_commands
from yoagent.cli._models import address_note, build_model, choose_spec
from yoagent.cli._permissions import Question
from yoagent.cli._settings import gather_settings
from yoagent.cli._tools import open_tools
from yoagent.cli._trust import project_config
from yoagent.toolkits import McpServer

_UNTRUSTED = (
    "This project's config is not trusted, so only its limits apply. Send /trust to review it."
)


class CodingSession(EditorSession):
    def __init__(
        self, user: EditorUser, resources: AsyncExitStack, conversation: Conversation
    ) -> None:
        super().__init__(user, resources, conversation.toolbox.mcp.toolsets)
        self._conversation, self._controls = conversation, Controls(conversation, user.editor)
        conversation.extensions += [_Reporter(self, conversation), self._controls]
        conversation.permissions.ask = self._ask

    @classmethod
    async def open(
        cls,
        user: EditorUser,
        resources: AsyncExitStack,
        options: argparse.Namespace,
        *,
        editors_servers: Iterable[object],
        buffers: EditorBuffers | None,
        saved: Session | None,
        save_as: Path,
    ) -> Self:
        editor = user.editor
        project = await _project_config(user)
        settings = gather_settings(options, project, recorded_model(saved), editor.folder)
        settings.config.add_dirs += map(str, editor.other_folders)
        spec = await choose_spec(settings, may_ask=False)
        model = await run_blocking(lambda: build_model(spec, settings))
        servers = conversation_servers(settings.config.mcp, editors_servers, user)
        toolbox = await resources.enter_async_context(
            open_tools(settings, editor.folder, servers=servers, buffers=buffers)
        )
        conversation = Conversation(settings, model, toolbox, saved)
        conversation.save_as = save_as
        resources.enter_context(closing(conversation))
        resources.push_async_callback(conversation.save_choices)

        if where := address_note(spec, model, settings):
            editor.notes.append(where)
        return cls(user, resources, conversation)

    @property
    def agent(self) -> Agent[Any]:
        return self._conversation.agent

    def controls(self) -> Json:
        return {"modes": self._controls.modes(), "configOptions": self._controls.options()}

    def commands(self) -> list[Json]:
        return [*super().commands(), *command_list(self._conversation)]

    async def logged_in(self, server: McpServer) -> None:
        toolbox = self._conversation.toolbox
        listed = toolbox.deferred or toolbox.offered
        names = {tool.name for tool in listed}
        listed += [tool for tool in await server.tools() if tool.name not in names]
        toolbox.mcp.prompts |= await prompt_commands(server)
        self.offer_commands()
        await super().logged_in(server)

    async def set_option(self, name: str, value: object) -> None:
        await self._controls.set(name, value)

    async def answer(self, content: list[Content]) -> RunResult[Any] | None:
        conversation, (name, rest) = self._conversation, split_command(content)
        if command := COMMANDS.get(name):
            try:
                if rest and not command.hint:
                    raise ConfigError(f"{name} takes nothing after it.")
                scope = Scope(conversation, self._controls, self.user)
                self.transcript.say(await command.run(scope, rest))
            except ConfigError as error:  # an editor would show it as a fault of ours
                self.editor.notes.append(str(error))
            return None
        self._controls.match_network()
        if prompt := conversation.toolbox.mcp.prompts.get(name):
            filled_in = await prompt.content(prompt.arguments(rest))
            return await conversation.run(conversation.message([*filled_in, *content[1:]]))
        if name.startswith(SKILL):
            content = [*content, conversation.toolbox.skills.attachment(name.removeprefix(SKILL))]
        return await conversation.run(conversation.message(content))

    async def take_back_prompt(self) -> None:
        self._conversation.rewind(1, keep_files=True)

    async def _ask(self, question: Question) -> str:
        choices = {"y": "Allow"}
        if question.always:
            choices["a"] = f"Allow {question.always_in_words} in this conversation"
            choices["s"] = "Always allow that in this project"
        choices["n"] = "Reject"
        return await self.ask(question.call, choices, question.change, question.why)


async def _project_config(user: EditorUser) -> Sequence[Config]:
    """The project's configs, with a note in place of the question whether to trust one.

    The editor does not know the conversation yet, so it cannot be asked.
    """

    async def postpone(context: str, question: str) -> bool:
        if _UNTRUSTED not in user.editor.notes:
            user.editor.notes.append(_UNTRUSTED)
        return False

    return await project_config(trust=False, may_ask=True, folder=user.editor.folder, ask=postpone)


class _Reporter:
    """The extension that passes a run's events to the editor."""

    def __init__(self, session: EditorSession, conversation: Conversation) -> None:
        self._transcript, self._permissions = session.transcript, conversation.permissions

    def on_event(self, ctx: RunContext[Any], event: Event) -> None:
        self._transcript.show(event, ctx.tools, self._permissions.change)
        if event.type == "tool_end":  # an invalid call, which no hook sees, must not inherit it
            self._permissions.change = None
