"""An editor made of the official Python client, whose every exchange is checked."""

import asyncio
import json
import os
import sys
from pathlib import Path

import acp
import pytest
from acp import schema
from editor.protocol import check, outline

from support.homes import move_home

PATIENCE = 60


def pytest_runtest_setup(item):
    if not os.environ.get("TEST_ACP"):
        pytest.skip("run scripts/test-acp")


@pytest.fixture(autouse=True)
def home(monkeypatch, tmp_path_factory):
    """No test reads or writes the real home."""
    folder = tmp_path_factory.mktemp("home")
    move_home(monkeypatch, folder)
    for kind in ("CONFIG", "DATA", "STATE"):
        monkeypatch.setenv(f"XDG_{kind}_HOME", str(folder / kind.lower()))
    return folder


class Editor:
    """Both the client's handlers and its transport, which keeps the raw lines."""

    def __init__(self, process, folder):
        self.process, self.folder = process, folder
        self.sent, self.lines = [], []
        self.answers, self.questions, self.buffers = [], [], {}
        self.agent = acp.connect_to_agent(self, self, use_unstable_protocol=True)  # for dialogs
        self.id, self.saves = None, True

    async def send(self, message):
        self.sent.append(message)
        self.process.stdin.write(json.dumps(message).encode() + b"\n")

    async def receive(self):
        if line := await asyncio.wait_for(self.process.stdout.readline(), PATIENCE):
            self.lines.append(line)
            return json.loads(line)
        return None

    async def close(self):
        self.process.stdin.close()

    async def session_update(self, session_id, update, **_):
        pass

    async def request_permission(self, session_id, tool_call, options, **_):
        self.questions.append(tool_call)
        answer = self.answers.pop(0)
        kind = await answer() if callable(answer) else answer
        if kind == "cancelled":
            return {"outcome": {"outcome": "cancelled"}}
        chosen = next(it.option_id for it in options if it.kind == kind)
        return {"outcome": {"outcome": "selected", "optionId": chosen}}

    async def create_elicitation(self, *_, **__):
        answer = self.answers.pop(0)
        return await answer() if callable(answer) else answer

    async def read_text_file(self, session_id, path, **_):
        if path not in self.buffers:
            raise acp.RequestError.resource_not_found(path)
        return schema.ReadTextFileResponse(content=self.buffers[path])

    async def write_text_file(self, session_id, path, content, **_):
        self.buffers[path] = content
        if self.saves:
            Path(path).write_text(content)
        return schema.WriteTextFileResponse()

    async def new(self, **options):
        session = await self.agent.new_session(cwd=str(self.folder), **options)
        self.id = session.session_id
        return session

    async def load(self, id):
        self.id = id
        return await self.agent.load_session(cwd=str(self.folder), session_id=id, mcp_servers=[])

    async def prompt(self, text, *blocks, answers=()):
        self.answers = list(answers)
        prompt = [schema.TextContentBlock(type="text", text=text), *blocks]
        return (await self.agent.prompt(session_id=self.id, prompt=prompt)).stop_reason

    def updates(self, kind):
        updates = (json.loads(line).get("params", {}).get("update", {}) for line in self.lines)
        return [it for it in updates if it.get("sessionUpdate") == kind]

    @property
    def said(self):
        return "".join(it["content"]["text"] for it in self.updates("agent_message_chunk"))

    async def until(self, words):
        async with asyncio.timeout(PATIENCE):
            while words not in outline(self.lines):
                await asyncio.sleep(0.01)

    async def leave(self):
        self.process.stdin.close()
        code = await asyncio.wait_for(self.process.wait(), PATIENCE)
        await self.agent.close()
        return code


@pytest.fixture
async def start(server, tmp_path, home):
    """Starts the command outside the project, as an editor may."""
    editors = []

    async def start_one(*arguments, address=True, buffers=False, dialogs=False, launcher=()):
        flags = ["--base-url", server.url] if address else []
        pipe = asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(
            *[*launcher, sys.executable, "-m", "yoagent", "acp", *flags, *arguments],
            stdin=pipe,
            stdout=pipe,
            cwd=home,
            limit=2**24,
            start_new_session=True,
        )
        editors.append(editor := Editor(process, tmp_path))
        files = schema.FileSystemCapabilities(read_text_file=buffers, write_text_file=buffers)
        kinds = {"form": {}, "url": {}} if dialogs else None
        abilities = schema.ClientCapabilities(fs=files, elicitation=kinds)
        await editor.agent.initialize(acp.PROTOCOL_VERSION, abilities)
        return editor

    yield start_one
    for editor in editors:
        await editor.leave()
    for editor in editors:
        check(editor.sent, editor.lines)
