"""A conversation with the command's own agent, under its config, trust, rules and sandbox."""

import argparse
from collections.abc import Sequence
from contextlib import AsyncExitStack, closing, suppress
from pathlib import Path
from typing import Any, Self

from yoagent import Agent, ConfigError, Content, Event, RunContext, RunResult, Session
from yoagent._support.threads import run_blocking
from yoagent.cli._acp._commands import COMMANDS, SKILL, command_list
from yoagent.cli._acp._controls import Controls
from yoagent.cli._acp._editor import Editor, EditorBuffers
from yoagent.cli._acp._session import EditorSession
from yoagent.cli._acp._wire import Json
from yoagent.cli._config import UntrustedConfig
from yoagent.cli._conversation import Conversation, recorded_model
from yoagent.cli._mcp._prompts import prompt_commands
from yoagent.cli._models import address_note, build_model, default_model
from yoagent.cli._permissions import Question
from yoagent.cli._settings import gather_settings
from yoagent.cli._tools import open_tools
from yoagent.cli._trust import project_config
from yoagent.toolkits import McpServer

_UNTRUSTED = (
    "This project's config is not trusted, so only its limits apply. To use all of it, "
    "run `yoagent --trust` in this folder, and then open the conversation again."
)


class CodingSession(EditorSession):
    def __init__(
        self,
        editor: Editor,
        resources: AsyncExitStack,
        conversation: Conversation,
    ) -> None:
        super().__init__(editor, resources)
        self._conversation, self._controls = conversation, Controls(conversation, editor)
        conversation.extensions.append(_Reporter(self, conversation))
        conversation.permissions.ask = self._ask

    @classmethod
    async def open(
        cls,
        editor: Editor,
        resources: AsyncExitStack,
        options: argparse.Namespace,
        *,
        servers: Sequence[McpServer],
        buffers: EditorBuffers | None,
        saved: Session | None,
        save_as: Path,
    ) -> Self:
        project = await project_config(trust=False, may_ask=False, folder=editor.folder)
        settings = gather_settings(options, project, recorded_model(saved), editor.folder)
        spec = settings.config.model = settings.config.model or await default_model(may_ask=False)
        model = await run_blocking(lambda: build_model(spec, settings))
        toolbox = await resources.enter_async_context(
            open_tools(settings, editor.folder, servers=servers, buffers=buffers)
        )
        for server in toolbox.mcp.toolsets:
            with suppress(ConfigError):  # it is down, and opening it has given a warning
                await server.tools()
                toolbox.mcp.prompts |= await prompt_commands(server)
        conversation = Conversation(settings, model, toolbox, saved)
        conversation.save_as = save_as
        resources.enter_context(closing(conversation))
        resources.push_async_callback(conversation.save_choices)

        if any(isinstance(it, UntrustedConfig) for it in project):
            editor.notes.append(_UNTRUSTED)
        if where := address_note(spec, model, settings):
            editor.notes.append(where)
        return cls(editor, resources, conversation)

    @property
    def agent(self) -> Agent[Any]:
        return self._conversation.agent

    def controls(self) -> Json:
        return {"modes": self._controls.modes(), "configOptions": self._controls.options()}

    def commands(self) -> list[Json]:
        return command_list(self._conversation)

    async def set_option(self, name: str, value: object) -> None:
        await self._controls.set(name, value)

    async def answer(self, content: list[Content]) -> RunResult[Any] | None:
        conversation, first = self._conversation, content[0]
        name, *rest = first.text.split(maxsplit=1) if first.type == "text" else [""]
        if command := COMMANDS.get(name):
            self.transcript.say(await command.run(conversation, self._controls, "".join(rest)))
            return None
        if prompt := conversation.toolbox.mcp.prompts.get(name):
            filled_in = await prompt.content(prompt.arguments("".join(rest)))
            return await conversation.run(conversation.message([*filled_in, *content[1:]]))
        if name.startswith(SKILL):
            content = [*content, conversation.toolbox.skills.attachment(name.removeprefix(SKILL))]
        return await conversation.run(conversation.message(content))

    async def _ask(self, question: Question) -> str:
        meanings = dict(question.choices)
        names = {"y": "Allow", "s": "Always allow that in this project", "n": "Reject"}
        choices = {key: names.get(key) or it[0].upper() + it[1:] for key, it in meanings.items()}
        return await self.ask(question.call, choices, question.change, question.why)


class _Reporter:
    """The extension that passes a run's events to the editor."""

    def __init__(self, session: EditorSession, conversation: Conversation) -> None:
        self._transcript, self._permissions = session.transcript, conversation.permissions

    def on_event(self, ctx: RunContext[Any], event: Event) -> None:
        self._transcript.show(event, ctx.tools, self._permissions.change)
        if event.type == "tool_end":  # an invalid call, which no hook sees, must not inherit it
            self._permissions.change = None
