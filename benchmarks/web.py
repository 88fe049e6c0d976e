"""What `chat_app` and partial output cost, each as a ratio within one run.

python benchmarks/web.py streams [--streams 1000] [--deltas 200] [--pause 0.2]
python benchmarks/web.py partial

`streams` starts one uvicorn worker at a time, and holds every stream open before any goes on. Both
workers take their deltas from the same generator in their own process, so the bare one does no
more than encode and send them.
"""

import argparse
import asyncio
import json
import resource
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass

import uvicorn
from starlette.applications import Starlette
from starlette.responses import JSONResponse, StreamingResponse
from starlette.routing import Mount, Route

from yoagent import Agent, AgentSpec, AssistantMessage, MessageStart, ModelConfig, TextDelta
from yoagent.runtime import PartialOutput
from yoagent.stores import SqliteStore
from yoagent.web import AiSdkEncoder, Caller, chat_app


class Words:
    """The model. No stream gets its second word until all have had their first."""

    def __init__(self, options):
        self._options, self._everyone = options, asyncio.Barrier(options.streams)

    async def __aiter__(self):
        yield "word "
        place = await self._everyone.wait()
        await asyncio.sleep(self._options.pause * place / self._options.streams)  # out of step
        for _ in range(self._options.deltas - 1):
            await asyncio.sleep(self._options.pause)
            yield "word "

    async def stream(self, config, emit, cancel):
        async for word in self:
            emit(TextDelta(word))
            await config.drain()
        return AssistantMessage("word " * self._options.deltas)


def bare_app(words):
    async def relay(request):
        await request.json()
        chunks = ({"type": "text-delta", "id": "p1", "delta": word} async for word in words)
        lines = (f"data: {json.dumps(chunk)}\n\n" async for chunk in chunks)
        return StreamingResponse(lines, media_type="text/event-stream")

    return Starlette(routes=[Route("/ai-sdk", relay, methods=["POST"])])


def serve(options):
    def usage(_):
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return JSONResponse({"cpu": time.process_time(), "peak_kb": peak})

    with tempfile.TemporaryDirectory() as folder:
        app = bare_app(Words(options))
        if options.worker == "chat_app":
            app = chat_app(
                AgentSpec(ModelConfig.mock(), provider=Words(options)),
                store=SqliteStore(f"{folder}/chats.db"),
                authenticate=lambda request: Caller(request.headers["x-user"]),
            )
        app = Starlette(routes=[Route("/usage", usage), Mount("/", app)])
        listener = socket.create_server(("127.0.0.1", 0), backlog=options.streams)
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        print(listener.getsockname()[1], flush=True)
        uvicorn.Server(uvicorn.Config(app, log_level="warning", ws="none")).run([listener])


async def fetch(port, request_line, user=0, body=""):
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(
        f"{request_line} HTTP/1.1\r\nhost: here\r\nconnection: close\r\nx-user: {user}\r\n"
        f"content-type: application/json\r\ncontent-length: {len(body)}\r\n\r\n{body}".encode()
    )
    response = await reader.read()
    writer.close()
    return response


async def load(port, options):
    """The worker's CPU seconds, its peak megabytes, and how many deltas each write carried."""

    async def usage():
        return json.loads((await fetch(port, "GET /usage")).partition(b"\r\n\r\n")[2])

    message = {"id": "u", "role": "user", "parts": [{"type": "text", "text": "Go."}]}
    body = json.dumps({"id": "chat", "messages": [message]})
    before = await usage()
    streams = [fetch(port, "POST /ai-sdk", user, body) for user in range(options.streams)]
    responses = await asyncio.gather(*streams)
    after = await usage()
    assert all(response.count(b"text-delta") == options.deltas for response in responses)
    writes = sum(b"text-delta" in chunk for it in responses for chunk in it.split(b"\r\n"))
    per_write = options.streams * options.deltas / writes
    return after["cpu"] - before["cpu"], after["peak_kb"] / 1024, per_write


def compare_streams(options):
    seconds = {}
    for name in ("bare", "chat_app"):
        command = [sys.executable, __file__, *sys.argv[1:], "--worker", name]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as worker:
            try:
                port = int(worker.stdout.readline())
                seconds[name], megabytes, per_write = asyncio.run(load(port, options))
            finally:
                worker.send_signal(signal.SIGINT)
        print(f"{name}: {seconds[name]:.1f} s, {megabytes:.0f} MB, {per_write:.2f} deltas a write")
    print(f"ratio: {seconds['chat_app'] / seconds['bare']:.2f}")


@dataclass
class Table:
    rows: list[dict]


def compare_partial():
    def in_library(pieces):
        partial = PartialOutput(Table)
        for piece in pieces:
            partial.add(TextDelta(piece))

    def on_the_wire(pieces):
        encoder = AiSdkEncoder(Agent(ModelConfig.mock()), output=Table)
        encoder.encode(MessageStart(message=AssistantMessage(())))
        for piece in pieces:
            encoder.encode(TextDelta(piece))

    def seconds(work, rows):
        text = json.dumps({"rows": [{"name": f"row {n:05}", "size": 12.5} for n in range(rows)]})
        pieces = [text[start : start + 4] for start in range(0, len(text), 4)]
        started = time.process_time()
        work(pieces)
        return time.process_time() - started

    for work in (in_library, on_the_wire):
        rounds = [[seconds(work, rows) for rows in (270, 2_700, 27_000)] for _ in range(7)]
        small, medium, large = map(statistics.median, zip(*rounds, strict=True))
        print(
            f"{work.__name__}: 10 kB {small * 1000:.1f} ms, 100 kB {medium * 1000:.0f} ms "
            f"({medium / small:.1f}x), 1 MB {large * 1000:.0f} ms ({large / medium:.1f}x)"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["streams", "partial"])
    parser.add_argument("--streams", type=int, default=1000)
    parser.add_argument("--deltas", type=int, default=200)
    parser.add_argument("--pause", type=float, default=0.2, help="seconds between deltas")
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    options = parser.parse_args()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 10_000), most_files))
    if options.worker:
        with suppress(KeyboardInterrupt):
            serve(options)
    elif options.what == "streams":
        compare_streams(options)
    else:
        compare_partial()


if __name__ == "__main__":
    main()
