"""The CPU that each protocol's decoder and request builder take, with no socket.

Run it as `scripts/bench protocols`. The streams are invented, in each vendor's real shape.
"""

import argparse
import asyncio
import gc
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from statistics import median
from typing import Any

from msgspec import json
from scenario import SYSTEM_PROMPT, TOOLS, Call, Script
from stats import figure, paired, positive, table

from yoagent import (
    CancellationToken,
    ModelConfig,
    ProviderRegistry,
    StreamConfig,
    ToolResultMessage,
    UserMessage,
    tool,
)

from support.bedrock_model import frame
from support.wire import Replay

Json = dict[str, Any]
Speaker = Callable[[list[str], Call], Iterator[bytes]]

REPLY = Script(calls=1, call_deltas=4_000, fragments=1_000)
HISTORY = Script(calls=200, call_deltas=60)
LATER_TURNS = 10
READ_BYTES = 16_384  # a full TLS record
TARGET = 2


def fragments(call: Call) -> list[str]:
    text = json.encode(call.arguments).decode()
    return [text[start : start + 20] for start in range(0, len(text), 20)]


def named(kind: str, **fields: Any) -> bytes:
    return b"event: %b\ndata: %b\n\n" % (kind.encode(), json.encode({"type": kind, **fields}))


def anthropic(words: list[str], call: Call) -> Iterator[bytes]:
    def block(index: int, start: Json, deltas: list[Json]) -> Iterator[bytes]:
        yield named("content_block_start", index=index, content_block=start)
        yield from (named("content_block_delta", index=index, delta=delta) for delta in deltas)
        yield named("content_block_stop", index=index)

    usage = {"input_tokens": 100, "output_tokens": 1}
    yield named("message_start", message={"id": f"msg_{call.id}", "content": [], "usage": usage})
    text = [{"type": "text_delta", "text": word} for word in words]
    yield from block(0, {"type": "text", "text": ""}, text)
    start = {"type": "tool_use", "id": call.id, "name": call.name, "input": {}}
    pieces = [{"type": "input_json_delta", "partial_json": piece} for piece in fragments(call)]
    yield from block(1, start, pieces)
    yield named("message_delta", delta={"stop_reason": "tool_use"}, usage={"output_tokens": 50})
    yield named("message_stop")


def chat(words: list[str], call: Call) -> Iterator[bytes]:
    head = {
        "id": f"chatcmpl-{call.id}",
        "object": "chat.completion.chunk",
        "created": 1_790_000_000,
    }
    head |= {"model": "gpt-5.5", "service_tier": "default", "system_fingerprint": "fp_0123456789"}

    def chunk(finish: str | None = None, **delta: Any) -> bytes:
        choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish}
        event = head | {"choices": [choice], "usage": None, "obfuscation": "q7Zk2"}
        return b"data: %b\n\n" % json.encode(event)

    yield chunk(role="assistant", content="")
    yield from (chunk(content=word) for word in words)
    function = {"name": call.name, "arguments": ""}
    yield chunk(tool_calls=[{"index": 0, "id": call.id, "type": "function", "function": function}])
    for piece in fragments(call):
        yield chunk(tool_calls=[{"index": 0, "function": {"arguments": piece}}])
    yield chunk("tool_calls")
    usage = {"prompt_tokens": 100, "completion_tokens": 50}
    yield b"data: %b\n\n" % json.encode(head | {"choices": [], "usage": usage})
    yield b"data: [DONE]\n\n"


def responses(words: list[str], call: Call) -> Iterator[bytes]:
    """The text and the arguments come again, whole, in each of the closing events."""
    text, arguments = "".join(words), "".join(fragments(call))
    part = {"type": "output_text", "annotations": [], "logprobs": [], "text": text}
    message = {"id": f"msg_{call.id:0>50}", "type": "message", "role": "assistant"}
    function = {"id": f"fc_{call.id:0>50}", "type": "function_call", "name": call.name}
    function |= {"call_id": call.id}
    output = [
        message | {"status": "completed", "content": [part]},
        function | {"status": "completed", "arguments": arguments},
    ]
    in_text = {"item_id": message["id"], "output_index": 0, "content_index": 0}
    in_call = {"item_id": function["id"], "output_index": 1}
    padding = {"obfuscation": "q7Zk2Lm09xYt"}
    response = {"id": f"resp_{call.id}", "object": "response"}
    end = {"status": "completed", "output": output}
    end |= {"usage": {"input_tokens": 100, "output_tokens": 50}}
    events = [
        ("created", {"response": response | {"status": "in_progress", "output": []}}),
        ("output_item.added", {"output_index": 0, "item": message | {"content": []}}),
        ("content_part.added", in_text | {"part": part | {"text": ""}}),
        *(("output_text.delta", in_text | {"delta": w, "logprobs": []} | padding) for w in words),
        ("output_text.done", in_text | {"text": text}),
        ("content_part.done", in_text | {"part": part}),
        ("output_item.done", {"output_index": 0, "item": output[0]}),
        ("output_item.added", {"output_index": 1, "item": function | {"arguments": ""}}),
        *(
            ("function_call_arguments.delta", in_call | {"delta": piece} | padding)
            for piece in fragments(call)
        ),
        ("function_call_arguments.done", in_call | {"arguments": arguments}),
        ("output_item.done", {"output_index": 1, "item": output[1]}),
        ("completed", {"response": response | end}),
    ]
    for number, (kind, fields) in enumerate(events):
        yield named(f"response.{kind}", sequence_number=number, **fields)


def gemini(words: list[str], call: Call) -> Iterator[bytes]:
    """Text comes a phrase at a time, and a call all at once."""
    usage = {"promptTokenCount": 100, "candidatesTokenCount": 50, "totalTokenCount": 150}
    tail = {
        "usageMetadata": usage | {"promptTokensDetails": [{"modality": "TEXT", "tokenCount": 100}]},
        "modelVersion": "gemini-3.8-flash",
        "responseId": "x1Yz2Ab3Cd4Ef5Gh6Ij7Kl8",
    }

    def event(part: Json, **fields: Any) -> bytes:
        candidate = {"content": {"parts": [part], "role": "model"}, "index": 0, **fields}
        return b"data: %b\r\n\r\n" % json.encode({"candidates": [candidate], **tail})

    yield from (event({"text": "".join(words[i : i + 10])}) for i in range(0, len(words), 10))
    function = {"name": call.name, "args": call.arguments}
    yield event({"functionCall": function, "thoughtSignature": "c2ln" * 80}, finishReason="STOP")


def bedrock(words: list[str], call: Call) -> Iterator[bytes]:
    def event(kind: str, **fields: Any) -> bytes:
        headers = {":event-type": kind, ":content-type": "application/json"}
        payload = json.encode(fields | {"p": "abcdefghijklmnopqrstuvwxyzABCDEF"})
        return frame(headers | {":message-type": "event"}, payload)

    yield event("messageStart", role="assistant")
    yield from (event("contentBlockDelta", contentBlockIndex=0, delta={"text": w}) for w in words)
    yield event("contentBlockStop", contentBlockIndex=0)
    start = {"toolUse": {"toolUseId": call.id, "name": call.name}}
    yield event("contentBlockStart", contentBlockIndex=1, start=start)
    for piece in fragments(call):
        yield event("contentBlockDelta", contentBlockIndex=1, delta={"toolUse": {"input": piece}})
    yield event("contentBlockStop", contentBlockIndex=1)
    yield event("messageStop", stopReason="tool_use")
    yield event("metadata", usage={"inputTokens": 100, "outputTokens": 50})


SPEAKERS: dict[str, Speaker] = {
    "anthropic:claude-opus-5-5": anthropic,
    "openai:gpt-5.2": chat,
    "openai-responses:gpt-6-sol": responses,
    "azure:gpt-6-luna": responses,
    "google:gemini-3.8-flash": gemini,
    "vertex:gemini-3.6-flash": gemini,
    "bedrock:us.anthropic.claude-sonnet-5-5": bedrock,
}


class Built(Exception):
    pass


class Stopwatch:
    """A transport that notes when it was handed a request, and goes no further."""

    async def send(self, request: Any) -> None:
        self.time, self.body = time.process_time(), request.body
        raise Built


class Case:
    """One protocol, driven through the public provider API."""

    def __init__(self, spec: str, speak: Speaker) -> None:
        self.name, self.speak = spec.partition(":")[0], speak
        self.model = ModelConfig.parse(spec, base_url="http://127.0.0.1:1")
        self.tools = [tool(function) for function in TOOLS]
        self.events = list(speak(REPLY.text(0), REPLY.call(0)))
        self.history: list[Any] = [UserMessage("Look the records up.")]

    def config(self, messages: list[Any]) -> StreamConfig:
        options = {"system_prompt": SYSTEM_PROMPT, "tools": self.tools, "api_key": "x"}
        return StreamConfig(model=self.model, messages=messages, **options)

    def call(self, transport: Any, config: StreamConfig, emit: Any = lambda delta: None) -> Any:
        registry = ProviderRegistry.default(transport=transport)
        return registry.stream(self.model, config, emit, CancellationToken())

    async def converse(self) -> None:
        """The history is the protocol's own, with whatever ids and signatures it keeps."""
        config = self.config([])
        for turn in range(HISTORY.calls):
            call = HISTORY.call(turn)
            transport = Replay(b"".join(self.speak(HISTORY.text(turn), call)))
            reply = await self.call(transport, config.replace(messages=list(self.history)))
            answer = {"tool_call_id": reply.tool_calls[0].id, "tool_name": call.name}
            self.history += [reply, ToolResultMessage(call.result, **answer)]

    async def decode(self, reads: list[bytes]) -> tuple[float, int]:
        """CPU seconds, and the count of deltas."""
        deltas: list[Any] = []
        pending = self.call(Replay(reads), self.config(self.history[:1]), deltas.append)
        gc.collect()
        start = time.process_time()
        reply = await pending
        seconds = time.process_time() - start
        arguments = [call.arguments for call in reply.tool_calls]
        if reply.text != "".join(REPLY.text(0)) or arguments != [REPLY.call(0).arguments]:
            sys.exit(f"{self.name} decoded the reply wrongly.")
        return seconds, len(deltas)

    async def build(self, config: StreamConfig) -> tuple[float, int]:
        """CPU seconds, and the size of the body."""
        pending = self.call(stopwatch := Stopwatch(), config)
        start = time.process_time()
        with suppress(Built):
            await pending
        if b"record-0 field" not in stopwatch.body:
            sys.exit(f"{self.name} left the start of the history out.")
        return stopwatch.time - start, len(stopwatch.body)

    async def sample(self) -> dict[str, float]:
        body = b"".join(self.events)
        reads = [body[start : start + READ_BYTES] for start in range(0, len(body), READ_BYTES)]
        in_bulk, deltas = await self.decode(reads)
        singly, _ = await self.decode(self.events)
        ends = range(len(self.history) - 2 * LATER_TURNS, len(self.history) + 1, 2)
        config = self.config([])  # its copies share what is encoded, as the turns of a run do
        gc.collect()
        builds = [await self.build(config.replace(messages=self.history[:end])) for end in ends]
        first, *later = (seconds / size * 1e9 for seconds, size in builds)
        return {
            "bytes a delta": len(body) / deltas,
            "ns a byte": in_bulk / len(body) * 1e9,
            "µs a delta": in_bulk / deltas * 1e6,
            "µs a delta, one event a read": singly / deltas * 1e6,
            "kB": builds[-1][1] / 1e3,
            "first request, ns a byte": first,
            "later turn, ns a byte": median(later),
        }


def compare(samples: dict[str, list[dict[str, float]]], size: str, *costs: str) -> str:
    """Each cost is paired with that of the protocol whose median is lowest."""
    rows = {name: [name, figure(rounds[0][size])] for name, rounds in samples.items()}
    for cost in costs:
        series = {name: [each[cost] for each in rounds] for name, rounds in samples.items()}
        best = min(series.values(), key=median)
        for name, values in series.items():
            ratio = paired(values, best)
            cell = "best" if values is best else str(ratio)
            is_over = cost.endswith("a byte") and ratio.median > TARGET
            rows[name] += [figure(median(values)), f"**{cell}**" if is_over else cell]
    heads = (head for cost in costs for head in (cost, "to the best"))
    return table(["Protocol", size, *heads], rows.values())


async def main(rounds: int) -> None:
    cases = [Case(spec, speak) for spec, speak in SPEAKERS.items()]
    for case in cases:
        await case.converse()
        await case.sample()  # warm-up
    samples: dict[str, list[dict[str, float]]] = {case.name: [] for case in cases}
    for index in range(rounds):
        print(f"[{index + 1}/{rounds}] protocols", file=sys.stderr)
        first = index % len(cases)
        for case in cases[first:] + cases[:first]:
            samples[case.name].append(await case.sample())
    print(
        f"Decoders, on {REPLY.call_deltas:,} words and a 20 kB call, in reads of 16 kB:",
        compare(
            samples, "bytes a delta", "ns a byte", "µs a delta", "µs a delta, one event a read"
        ),
        f"Request builders, on a history of {HISTORY.calls} tool turns:",
        compare(samples, "kB", "first request, ns a byte", "later turn, ns a byte"),
        "Medians, with the interquartile range of each round's ratio. "
        f"Bold: over {TARGET} times the best per byte. Rounds: {rounds}.",
        sep="\n\n",
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser("scripts/bench protocols", description=__doc__)
    parser.add_argument("--repeat", type=positive, default=15, help="rounds (default: 15)")
    asyncio.run(main(parser.parse_args().repeat))
