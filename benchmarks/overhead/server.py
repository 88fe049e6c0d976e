"""Fake model server on loopback: Anthropic Messages and OpenAI Chat Completions over SSE.

Writes its certificate's authority to `authority.pem`, prints its TLS port and a plain one for the
`GET`s below, then serves until stdin closes. Each request is checked against the script
in its prompt; `GET /report` returns and resets the count of good requests, the errors and the
peak of open connections. `GET /hold/N` keeps paced replies back until N requests are waiting.
HTTP is written by hand so that an unpaced reply (one event per chunk) leaves in a single
write and the server is never what a fast client waits for.
"""

import asyncio
import ssl
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import Any

import trustme
from msgspec import json
from scenario import FRAGMENT_BYTES, SPARE, SYSTEM_PROMPT, TOOLS, Script

Json = dict[str, Any]
Entry = tuple[Any, ...]  # one item of a conversation, in a form common to both protocols

PATHS = {"/v1/messages": "anthropic", "/v1/chat/completions": "chat"}
SSE_HEAD = (
    b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
)
INPUT_TOKENS = 100  # small and constant, so that no token budget or compaction is triggered
LONGEST_HOLD = 60  # seconds. A client that caps its connections then goes on, with a low peak.


def fragments(script: Script, turn: int) -> list[str]:
    text = json.encode(script.call(turn).arguments).decode()
    size, count = len(text), script.fragments or len(text) // FRAGMENT_BYTES + 1
    return [text[size * i // count : size * (i + 1) // count] for i in range(count)]


def anthropic_events(script: Script, turn: int, model: str) -> Iterator[bytes]:
    def event(kind: str, **fields: Any) -> bytes:
        return b"event: %b\ndata: %b\n\n" % (kind.encode(), json.encode({"type": kind, **fields}))

    def block(index: int, start: Json, deltas: list[Json]) -> Iterator[bytes]:
        yield event("content_block_start", index=index, content_block=start)
        yield from (event("content_block_delta", index=index, delta=delta) for delta in deltas)
        yield event("content_block_stop", index=index)

    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": 1}
    message = {"id": f"msg_{turn:024}", "type": "message", "role": "assistant", "model": model}
    stop: Json = {"stop_reason": None, "stop_sequence": None}
    yield event("message_start", message={**message, "content": [], **stop, "usage": usage})
    if text := script.text(turn):
        deltas = [{"type": "text_delta", "text": piece} for piece in text]
        yield from block(0, {"type": "text", "text": ""}, deltas)
    stop["stop_reason"] = "end_turn"
    if turn < script.calls:
        call = script.call(turn)
        start = {"type": "tool_use", "id": call.id, "name": call.name, "input": {}}
        deltas = [{"type": "input_json_delta", "partial_json": f} for f in fragments(script, turn)]
        yield from block(1 if text else 0, start, deltas)
        stop["stop_reason"] = "tool_use"
    yield event("message_delta", delta=stop, usage={"output_tokens": 10})
    yield event("message_stop")


def chat_events(script: Script, turn: int, model: str) -> Iterator[bytes]:
    def event(**fields: Any) -> bytes:
        head = {"id": f"chatcmpl-{turn:024}", "object": "chat.completion.chunk", "model": model}
        return b"data: %b\n\n" % json.encode({**head, "created": 1_700_000_000, **fields})

    def delta(finish: str | None = None, **fields: Any) -> bytes:
        return event(choices=[{"index": 0, "delta": fields, "finish_reason": finish}])

    yield delta(role="assistant", content="")
    yield from (delta(content=piece) for piece in script.text(turn))
    if turn < script.calls:
        call = script.call(turn)
        start = {"name": call.name, "arguments": ""}
        yield delta(tool_calls=[{"index": 0, "id": call.id, "type": "function", "function": start}])
        for fragment in fragments(script, turn):
            yield delta(tool_calls=[{"index": 0, "function": {"arguments": fragment}}])
    yield delta("tool_calls" if turn < script.calls else "stop")
    usage = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": 10}
    yield event(choices=[], usage={**usage, "total_tokens": sum(usage.values())})
    yield b"data: [DONE]\n\n"


@cache
def reply(protocol: str, script: Script, turn: int, model: str) -> list[bytes]:
    """The reply's HTTP chunks, one per event; the terminator rides with the last."""
    events = anthropic_events if protocol == "anthropic" else chat_events
    chunks = [b"%x\r\n%b\r\n" % (len(event), event) for event in events(script, turn, model)]
    chunks[-1] += b"0\r\n\r\n"
    return chunks


def text_of(content: str | list[Json] | None) -> str:
    if isinstance(content, list):
        return "".join(block["text"] for block in content if block["type"] == "text")
    return content or ""


def received_history(request: Json) -> Iterator[Entry]:
    if "system" in request:
        yield "system", text_of(request["system"])
    for message in request["messages"]:
        role, content = message["role"], message.get("content")
        if role == "tool":
            yield "result", message["tool_call_id"], text_of(content)
        elif text := text_of(content):
            yield role, text
        for call in message.get("tool_calls") or ():
            function = call["function"]
            yield "call", call["id"], function["name"], json.decode(function["arguments"])
        for block in content if isinstance(content, list) else ():
            if block["type"] == "tool_use":
                yield "call", block["id"], block["name"], block["input"]
            elif block["type"] == "tool_result":
                yield "result", block["tool_use_id"], text_of(block["content"])


@cache
def expected_turn(script: Script, turn: int) -> list[Entry]:
    text, call = "".join(script.text(turn)), script.call(turn)
    said: list[Entry] = [("assistant", text)] if text else []
    return [*said, ("call", call.id, call.name, call.arguments), ("result", call.id, call.result)]


@cache
def whole_exchange(prompt: str) -> list[Entry]:
    script = Script.from_prompt(prompt)
    turns = (entry for turn in range(script.calls) for entry in expected_turn(script, turn))
    return [("user", prompt), *turns, ("assistant", "".join(script.text(script.calls)))]


class Server:
    def __init__(self) -> None:
        self.turns: Counter[str] = Counter()  # good requests so far, by prompt
        self.errors: list[str] = []
        self.open = self.peak = 0  # connections that have carried a request to the model
        self.awaited = 0
        self.all_here = asyncio.Event()

    def accept(self, request: Json) -> tuple[Script, int]:
        """Check that the request is the next turn of its conversation, with nothing left out."""
        system, *history = received_history(request)
        if system[0] != "system" or SYSTEM_PROMPT not in system[1]:  # a library may add to it
            raise ValueError("the system prompt is missing")
        prompts = [entry[1] for entry in history if entry[0] == "user"]
        if not prompts:
            raise ValueError("the prompt is missing from the history")
        *earlier, prompt = prompts
        script, turn = Script.from_prompt(prompt), self.turns[prompt]
        if sum(Script.from_prompt(it).calls for it in earlier) != script.first_call:
            raise ValueError("part of the stored conversation is missing")
        expected = [entry for it in earlier for entry in whole_exchange(it)]
        expected.append(("user", prompt))
        expected += (entry for past in range(turn) for entry in expected_turn(script, past))
        if turn >= script.turns or len(history) != len(expected):
            raise ValueError(f"turn {turn}: {len(history)} history items, not {len(expected)}")
        for got, wanted in zip(history, expected, strict=True):
            if got != wanted:
                raise ValueError(f"turn {turn}: got {got!r:.120}, not {wanted!r:.120}")
        declared = {tool.get("function", tool)["name"] for tool in request.get("tools", ())}
        if {n for n in declared if not n.startswith(SPARE)} != {tool.__name__ for tool in TOOLS}:
            raise ValueError(f"wrong tools declared: {sorted(declared)}")
        if not request.get("stream"):
            raise ValueError("streaming is off")
        self.turns[prompt] += 1
        return script, turn

    async def hold(self) -> None:
        self.awaited -= 1
        if self.awaited:
            with suppress(TimeoutError):
                async with asyncio.timeout(LONGEST_HOLD):
                    await self.all_here.wait()
        self.awaited = 0
        self.all_here.set()

    async def respond(self, path: str, body: bytes, writer: asyncio.StreamWriter) -> None:
        if path == "/report":
            report = {"requests": self.turns.total(), "errors": self.errors, "peak": self.peak}
            self.turns, self.errors, self.peak, self.awaited = Counter(), [], 0, 0
            return send_json(writer, "200 OK", report)
        if path.startswith("/hold/"):
            self.awaited, self.all_here = int(path.removeprefix("/hold/")), asyncio.Event()
            return send_json(writer, "200 OK", {})
        try:
            protocol, request = PATHS[path], json.decode(body)
            script, turn = self.accept(request)
            chunks = reply(protocol, script, turn, request["model"])
        except (ValueError, LookupError, TypeError) as error:
            self.errors.append(f"{type(error).__name__}: {error}")
            detail = {"type": "invalid_request_error", "message": self.errors[-1]}
            return send_json(writer, "400 Bad Request", {"type": "error", "error": detail})
        if self.awaited and script.pace_ms:
            await self.hold()
        return await send_events(writer, chunks, script.pace_ms)

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        counted = False
        try:
            while True:
                first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().lower().splitlines()
                headers = dict(line.split(":", 1) for line in lines if line)
                body = await reader.readexactly(int(headers.get("content-length", 0)))
                if first.startswith("post") and not counted:
                    counted, self.open = True, self.open + 1
                    self.peak = max(self.peak, self.open)
                await self.respond(first.split()[1].partition("?")[0], body, writer)
                await writer.drain()
        except (asyncio.IncompleteReadError, OSError):
            pass
        finally:
            self.open -= counted
            writer.close()


async def send_events(writer: asyncio.StreamWriter, chunks: list[bytes], pace_ms: int) -> None:
    if not pace_ms:
        writer.write(SSE_HEAD + b"".join(chunks))
        return
    writer.write(SSE_HEAD)
    clock = asyncio.get_running_loop().time
    start = clock()
    for i, chunk in enumerate(chunks):
        await asyncio.sleep(start + i * pace_ms / 1000 - clock())
        if writer.is_closing():
            return
        writer.write(chunk)


def send_json(writer: asyncio.StreamWriter, status: str, value: Json) -> None:
    body = json.encode(value)
    head = f"HTTP/1.1 {status}\r\ncontent-type: application/json\r\ncontent-length: {len(body)}"
    writer.write(head.encode() + b"\r\n\r\n" + body)


async def main() -> None:
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path("authority.pem")
    serve = Server().serve
    listeners = (
        await asyncio.start_server(serve, "127.0.0.1", 0, ssl=tls, backlog=16_384),
        await asyncio.start_server(serve, "127.0.0.1", 0),
    )
    print(*(listener.sockets[0].getsockname()[1] for listener in listeners), flush=True)
    await asyncio.to_thread(sys.stdin.read)


if __name__ == "__main__":
    asyncio.run(main())
