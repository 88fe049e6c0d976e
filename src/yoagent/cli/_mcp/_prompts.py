"""A server's prompts as slash commands: `/server:prompt first second`, or with `name=value`."""

import logging
import re
import shlex
from typing import TYPE_CHECKING, NamedTuple

from yoagent import ConfigError, Content
from yoagent.cli._terminal import one_line

if TYPE_CHECKING:
    from yoagent.toolkits import McpPrompt, McpServer


class PromptCommand(NamedTuple):
    server: "McpServer"
    prompt: "McpPrompt"

    @property
    def name(self) -> str:
        server = "-".join(self.server.name.split())  # a command ends at a space
        return f"/{server}:" + re.sub(r"[^\w.-]+", "-", self.prompt.name)

    @property
    def usage(self) -> str:
        required = self.prompt.required
        names = (name if name in required else f"[{name}]" for name in self.prompt.arguments)
        return " ".join([self.name, *names])

    @property
    def summary(self) -> str:
        return one_line(self.prompt.description, 60)

    def arguments(self, typed: str) -> dict[str, str]:
        """The prompt's arguments in `typed`. Words fill them in order; the last takes the rest."""
        given, unnamed = {}, []
        for word in _words(typed):
            name, has_value, value = word.partition("=")
            if has_value and name in self.prompt.arguments:
                given[name] = value
            else:
                unnamed.append(word)
        empty = [name for name in self.prompt.arguments if name not in given]
        if empty and len(unnamed) > len(empty):
            unnamed[len(empty) - 1 :] = [" ".join(unnamed[len(empty) - 1 :])]
        given.update(zip(empty, unnamed, strict=False))
        has_extra = len(unnamed) > len(empty)
        lacks_required = any(name not in given for name in self.prompt.required)
        if has_extra or lacks_required:
            raise ConfigError(f"Write it as: {self.usage}")
        return given

    async def content(self, arguments: dict[str, str]) -> list[str | Content]:
        """Fetch the prompt's messages as one prompt, so that one rewind takes it all back."""
        content: list[str | Content] = []
        messages = await self.server.prompt(self.prompt.name, **arguments)
        is_dialogue = any(message.role != "user" for message in messages)
        for message in messages:
            if message.role == "user" or message.role == "assistant":
                content += [f"[{message.role}]"] if is_dialogue else []
                content += message.content
        return content


async def prompt_commands(server: "McpServer") -> dict[str, PromptCommand]:
    try:
        commands = [PromptCommand(server, prompt) for prompt in await server.prompts()]
    except ConfigError as error:
        logging.warning("Some prompts are left out. %s", error)
        return {}
    return {command.name: command for command in commands}


def _words(typed: str) -> list[str]:
    """Split at spaces and double quotes only: apostrophes and backslashes are common in text."""
    reader = shlex.shlex(typed, posix=True)
    reader.whitespace_split, reader.quotes, reader.escape, reader.commenters = True, '"', "", ""
    try:
        return list(reader)
    except ValueError:
        return typed.split()
