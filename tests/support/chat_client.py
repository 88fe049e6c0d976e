"""Talks to a `chat_app` on loopback, and reads what it streams."""

import asyncio
import json
import os
import socket
import subprocess
import sys
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import aiohttp
import uvicorn


def user(text, id="u1", *more_parts):
    return {"id": id, "role": "user", "parts": [{"type": "text", "text": text}, *more_parts]}


def decision(call_id, approved=True):
    approval = {"id": call_id, "approved": approved}
    part = {"type": "tool-x", "toolCallId": call_id, "state": "approval-responded"}
    return {"id": "u1-answer", "role": "assistant", "parts": [part | {"approval": approval}]}


async def read(response, until=None):
    """The stream's chunks, to its end or to the first whose type is `until`."""
    chunks = []
    async with asyncio.timeout(60):
        async for line in response.content:
            if line.startswith(b"data: {"):
                chunks.append(json.loads(line[6:]))
                if chunks[-1]["type"] == until:
                    break
    return chunks


def only(chunks, kind):
    [chunk] = [it for it in chunks if it["type"] == kind]
    return chunk


def text_of(chunks):
    """All the text that was sent, erased or not."""
    kinds = ("text-delta", "TEXT_MESSAGE_CONTENT")
    return "".join(chunk["delta"] for chunk in chunks if chunk["type"] in kinds)


class Client:
    def __init__(self, http, url, user="ada"):
        self.http, self.url, self.user = http, url, user

    def as_user(self, user):
        return Client(self.http, self.url, user)

    def request(self, method, path, **options):
        headers = ({"x-user": self.user} if self.user else {}) | options.pop("headers", {})
        return self.http.request(method, self.url + path, headers=headers, **options)

    def post(self, *messages, chat="c", **fields):
        return self.request("POST", "/ai-sdk", json={"id": chat, "messages": messages} | fields)

    async def send(self, *messages, **fields):
        async with self.post(*messages, **fields) as response:
            assert response.status == 200, await response.text()
            return await read(response)

    async def call(self, method, path, **options):
        """The status, and the JSON if there is any."""
        async with self.request(method, path, **options) as response:
            body = await response.read()
            is_json = response.content_type == "application/json"
            return response.status, json.loads(body) if is_json else body

    async def refusal(self, *messages, **fields):
        async with self.post(*messages, **fields) as response:
            return response.status, (await response.json())["error"]

    async def texts(self, chat="c"):
        _, found = await self.call("GET", f"/chats/{chat}")
        return [
            "".join(part["text"] for part in message["parts"] if part["type"] == "text")
            for message in found["messages"]
        ]

    async def until_idle(self, chat="c"):
        async with asyncio.timeout(60):
            while (await self.call("GET", f"/chats/{chat}"))[1].get("running"):
                await asyncio.sleep(0.02)


def http_session():
    return aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), read_bufsize=2**22)


@asynccontextmanager
async def serving(app):
    """A client of `app`, which is served from this process."""
    config = uvicorn.Config(app, log_config=None, ws="none", timeout_keep_alive=600)
    config.load()
    server = uvicorn.Server(config)
    server.lifespan = config.lifespan_class(config)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        await server.startup([listener])
        try:
            async with http_session() as http:
                yield Client(http, url)
        finally:
            await server.shutdown()


@contextmanager
def workers(count, database, folder, lease_seconds=15):
    """Processes that serve the shop, each with its `url`."""
    command = [sys.executable, "-m", "support.shop", database, folder, str(lease_seconds)]
    options = {"env": _environment(), "text": True}
    started = [subprocess.Popen(command, stdout=subprocess.PIPE, **options) for _ in range(count)]
    try:
        for process in started:
            process.url = process.stdout.readline().strip()
        yield started
    finally:
        for process in started:
            process.kill()
            process.communicate()


@contextmanager
def yoagent_serve(folder, *arguments):
    """`yoagent serve` in `folder`, which is its home too. The process has the `url` it printed."""
    homes = dict.fromkeys(["HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"], str(folder))
    command = [sys.executable, "-m", "yoagent", "serve", "--port", "0", *arguments]
    options = {"cwd": folder, "env": _environment() | homes, "text": True}
    with subprocess.Popen(command, stdout=subprocess.PIPE, **options) as process:
        try:
            process.url = process.stdout.readline().split()[1]
            yield process
        finally:
            process.kill()


def write_shop(folder):
    """Puts the shop in `folder` as `agent:spec`."""
    source = "import pathlib, support.shop\nspec = support.shop.shop(pathlib.Path.cwd())\n"
    (folder / "agent.py").write_text(source)


def _environment():
    path = [str(Path(__file__).parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])]
    return os.environ | {"PYTHONPATH": os.pathsep.join(path)}
