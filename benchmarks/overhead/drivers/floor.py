"""The least honest work: parse every event, run the tools, resend the history."""

from collections.abc import Callable
from typing import Any

import aiohttp
import msgspec
from scenario import Config, OnText, Run, schema


class Delta(msgspec.Struct):
    text: str = ""
    partial_json: str = ""
    stop_reason: str | None = None


class Event(msgspec.Struct):
    type: str
    delta: Delta = msgspec.field(default_factory=Delta)
    content_block: dict[str, Any] | None = None


decode_event = msgspec.json.Decoder(Event).decode


async def read_reply(response: aiohttp.ClientResponse, on_text: OnText) -> list[dict[str, Any]]:
    blocks: list[dict[str, Any]] = []
    parts: list[str] = []
    pending = b""
    async for data in response.content.iter_any():
        *lines, pending = (pending + data).split(b"\n")
        for line in lines:
            if not line.startswith(b"data:"):
                continue
            event = decode_event(line[5:])
            if event.type == "content_block_delta":
                if text := event.delta.text:
                    on_text(text)
                parts.append(text or event.delta.partial_json)
            elif event.content_block:
                blocks.append(event.content_block)
                parts = []
            elif event.type == "content_block_stop":
                if blocks[-1]["type"] == "text":
                    blocks[-1]["text"] = "".join(parts)
                else:
                    blocks[-1]["input"] = msgspec.json.decode("".join(parts))
    return blocks


def build(config: Config, messages_of: Callable[[], list[dict[str, Any]]] = list) -> Run:
    session = aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        headers={
            "x-api-key": config.api_key,
            "anthropic-version": "2023-06-01",
            "content-type": "application/json",
        },
        raise_for_status=True,
    )
    url = f"{config.base_url}/v1/messages"
    tools = {tool.__name__: tool for tool in config.tools}
    request = {
        "model": config.model_id,
        "max_tokens": config.max_tokens,
        "stream": True,
        "system": config.system_prompt,
        "tools": [
            {"name": name, "description": tool.__doc__, "input_schema": schema(tool)}
            for name, tool in tools.items()
        ],
    }

    async def run(prompt: str, on_text: OnText) -> str:
        messages = messages_of()
        messages.append({"role": "user", "content": prompt})
        for _ in range(config.max_turns):
            body = msgspec.json.encode({**request, "messages": messages})
            async with session.post(url, data=body) as response:
                blocks = await read_reply(response, on_text)
            results = [
                {
                    "type": "tool_result",
                    "tool_use_id": block["id"],
                    "content": await tools[block["name"]](**block["input"]),
                }
                for block in blocks
                if block["type"] == "tool_use"
            ]
            messages.append({"role": "assistant", "content": blocks})
            if not results:
                return "".join(block["text"] for block in blocks)
            messages.append({"role": "user", "content": results})
        raise RuntimeError("too many turns")

    return run


def build_stored(config: Config, path: str) -> Run:
    import sqlite3

    database = sqlite3.connect(path)
    database.executescript("PRAGMA journal_mode = WAL; CREATE TABLE messages (data BLOB)")
    messages: list[dict[str, Any]] = []
    converse = build(config, lambda: messages)

    async def run(prompt: str, on_text: OnText) -> str:
        rows = database.execute("SELECT data FROM messages ORDER BY rowid").fetchall()
        messages[:] = [msgspec.json.decode(data) for (data,) in rows]
        text = await converse(prompt, on_text)
        with database:
            added = [(msgspec.json.encode(message),) for message in messages[len(rows) :]]
            database.executemany("INSERT INTO messages VALUES (?)", added)
        return text

    return run
