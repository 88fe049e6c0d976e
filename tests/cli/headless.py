"""The command's conversation in this process, as a front end with no terminal would hold it."""

import json
import subprocess
import sys
from contextlib import asynccontextmanager, closing

import pytest

from yoagent.cli._arguments import parse_arguments
from yoagent.cli._config import Config
from yoagent.cli._conversation import Conversation
from yoagent.cli._models import build_model
from yoagent.cli._settings import gather_settings
from yoagent.cli._tools import open_tools

from support.wire import call_chunk, chat_says


class Driver:
    def __init__(self, server, conversation):
        self.server, self.conversation = server, conversation
        self.questions, self.answers = [], []
        conversation.permissions.ask = self._answer

    async def _answer(self, question):
        self.questions.append(question)
        answer = self.answers.pop(0) if self.answers else "n"
        return answer() if callable(answer) else answer

    @property
    def asked(self):
        return [next(iter(it.call.arguments.values())) for it in self.questions]

    async def run(self, *calls, answers=(), together=False):
        """Has the model make the calls, and returns their results' texts."""
        self.questions, self.answers = [], list(answers)
        chunks = [
            call_chunk(name, json.dumps(arguments), id=f"c{at}", index=at * together)
            for at, (name, arguments) in enumerate(calls)
        ]
        replies = [chat_says(*chunks)] if together else map(chat_says, chunks)
        self.server.answer(*replies, chat_says("."))
        result = await self.conversation.run(self.conversation.message(["Go"]))
        return [it.text for it in result.messages if it.role == "tool_result"]


@asynccontextmanager
async def headless(server, folder, *flags, session=None):
    options = parse_arguments(["--base-url", server.url, *flags])
    settings = gather_settings(options, [], Config(), folder)
    model = build_model(settings.config.model, settings)
    async with open_tools(settings, folder) as toolbox:
        with closing(Conversation(settings, model, toolbox, session)) as conversation:
            yield Driver(server, conversation)


def bash(command, **more):
    return "bash", {"command": command, **more}


def read(path):
    return "read_file", {"path": path}


def write(path, content="x"):
    return "write_file", {"path": path, "content": content}


def edit(path, old, new):
    return "edit_file", {"path": path, "old_text": old, "new_text": new}


def shell(folder, script):
    if sys.platform == "win32":
        pytest.skip("not on Windows: its set-up is a script for bash and git")
    identity = 'git() { command git -c user.name=A -c user.email=a@example.com "$@"; }; '
    return subprocess.check_output(["bash", "-ec", identity + script], cwd=folder, text=True)


def tree_of(folder):
    """Every path, `.git` too, with its content and whether it can be run."""

    def state(path):
        if path.is_symlink():
            return path.readlink()
        return None if path.is_dir() else (path.read_bytes(), path.stat().st_mode & 0o100)

    return {path.relative_to(folder).as_posix(): state(path) for path in folder.rglob("*")}
