"""Workloads that compare yoagent with itself. Each gives CPU seconds: `(variant, base)`."""

import sys
import time
from collections.abc import Callable
from typing import Any

import msgspec
from scenario import Run, Script

import yoagent
from yoagent.providers import AnthropicProvider

FIELDS = 40


async def _paired(client: Any, runs: list[Run], script: Script, pairs: int) -> tuple[float, float]:
    """The median of each, taken in turns. The very first pays for the growth of the heap."""
    samples: list[list[float]] = [[] for _ in runs]
    for _ in range(pairs):
        for taken, run in zip(samples, runs, strict=True):
            client.run = run
            taken.append(await client.play(script))
    variant, base = (sorted(taken)[pairs // 2] for taken in samples)
    return variant, base


async def typed(client: Any) -> tuple[float, float]:
    import pydantic

    fields: dict[str, Any] = {f"field_{i}": (str, ...) for i in range(FIELDS)}
    build = sys.modules["driver"].build
    runs = [build(client.config, output=pydantic.create_model("Form", **fields)), client.run]
    return await _paired(client, runs, Script(fields=FIELDS), 101)


class Wrapper:
    """The least that a provider can be."""

    def __init__(self) -> None:
        self._inner = AnthropicProvider()

    async def stream(self, config: Any, emit: Any, cancel: Any) -> Any:
        return await self._inner.stream(config, emit, cancel)


async def wrapped(client: Any) -> tuple[float, float]:
    config, build = client.config._replace(max_turns=400), sys.modules["driver"].build
    runs = [build(config, provider=Wrapper(), compaction=False), build(config, compaction=False)]
    return await _paired(client, runs, Script(calls=399), 3)


async def load(client: Any) -> tuple[float, float]:
    """Of five real conversations of 200 messages, with 2 kB in each tool result."""
    saved: list[yoagent.Message] = []

    class Keep(yoagent.Extension):
        def on_event(self, ctx: Any, event: Any) -> None:
            if event.type == "agent_end":
                saved.extend(event.messages)

    client.run = sys.modules["driver"].build(client.config, extensions=[Keep()])
    await client.play(Script(calls=99, call_deltas=10))
    text = yoagent.to_json(saved * 5)
    if yoagent.messages_from_json(text) != saved * 5:
        raise ValueError("the messages came back changed")
    return _seconds(yoagent.messages_from_json, text), _seconds(msgspec.json.decode, text)


def _seconds(decode: Callable[[str], object], text: str) -> float:
    samples = []
    for _ in range(21):
        start = time.process_time()
        decode(text)
        samples.append(time.process_time() - start)
    return sorted(samples)[10]
