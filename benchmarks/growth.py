"""How an agent's time and memory grow with its work, against the scripted server on loopback.

Run it as `scripts/bench growth`. Each measurement has a fresh process.
"""

import argparse
import asyncio
import gc
import multiprocessing
import os
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from statistics import median
from typing import Any

import bench
from scenario import SPARE, SYSTEM_PROMPT, TOOLS, Script, unused_tool
from stats import figure, paired, positive, table
from worker import MODELS, WARM_UP, Client, peak_rss_mb

from yoagent import Agent, ModelConfig

Job = dict[str, Any]

SIZES = {  # the smaller of each pair
    "text deltas": 10_000,
    "argument bytes": 40_000,
    "tools, first use": 100,
    "tools, later use": 100,
    "conversations": 100,
}
REPLY_SIZES = (30_000, 300_000)
CONNECTIONS = 2_000
SHORT = Script(calls=2, deltas=20, call_deltas=20)


async def cost(client: Client, job: Job, what: str, size: int) -> float:
    """CPU seconds."""
    if what == "text deltas":
        return await client.play(Script(deltas=size))
    if what == "argument bytes":
        return await client.play(Script(calls=1, fragments=size // 20))
    if what == "conversations":
        return await client.play(SHORT, size)
    spares = [unused_tool(f"{SPARE}{index}") for index in range(size - len(TOOLS))]
    equipped = Client(job, TOOLS + spares)
    equipped.conversations = client.conversations  # the server tells them apart by number
    client.conversations += 2
    first, later = await equipped.play(SHORT), await equipped.play(SHORT)
    return first if what == "tools, first use" else later


async def tenfold(job: Job, what: str, rounds: int) -> list[str]:
    client, size = Client(job), SIZES[what]
    costs: dict[int, list[float]] = {size: [], 10 * size: []}
    for index in range(rounds + 1):  # the first is a warm-up
        for each in sorted(costs, reverse=bool(index % 2)):
            gc.collect()
            costs[each].append(await cost(client, job, what, each))
    small, large = (series[1:] for series in costs.values())
    times = f"{figure(median(small) * 1e3)} to {figure(median(large) * 1e3)}"
    return [what, f"{size:,} to {10 * size:,}", times, str(paired(large, small))]


async def consume(job: Job, deltas: int, pause: float) -> float:
    """The MB that one reply adds to the peak, when its reader rests after every 100 deltas."""
    await Client(job).play(WARM_UP)
    model = ModelConfig.anthropic(MODELS["anthropic"], base_url=f"{job['base_url']}/v1")
    agent = Agent(model, api_key="x", system_prompt=SYSTEM_PROMPT, tools=TOOLS)
    before, seen = peak_rss_mb(), 0
    async with (
        asyncio.timeout(job["timeout"]),
        agent.stream(Script(deltas=deltas).prompt(0)) as run,
    ):
        async for event in run:
            if event.type == "text_delta":
                seen += 1
                if pause and seen % 100 == 0:
                    await asyncio.sleep(pause)
    if seen != deltas:
        raise RuntimeError(f"{seen} deltas came, not {deltas}")
    return peak_rss_mb() - before


async def in_a_row(job: Job, runs: int) -> list[list[str]]:
    client, rows = Client(job), []
    marks = {max(runs * tenths // 10, 1) for tenths in (1, 2, 5, 10)}
    start = time.monotonic()
    for count in range(1, runs + 1):
        await client.play(Script(calls=1))
        if count in marks:
            gc.collect()
            rows.append([f"{count:,}", figure(peak_rss_mb()), f"{sys.getallocatedblocks():,}"])
            print(f"  {count:,} after {time.monotonic() - start:.0f} s", file=sys.stderr)
    return rows


async def at_once(job: Job, conversations: int) -> None:
    await Client(job).play(Script(pace_ms=1), conversations)


def _run(function: Callable[..., Any], *arguments: Any) -> Any:
    return asyncio.run(function(*arguments))


def main(rig: bench.Bench, rounds: int, runs: int) -> None:
    environment = rig.environment()
    os.environ.clear()
    os.environ.update(environment)

    def apart(function: Callable[..., Any], *arguments: Any) -> tuple[Any, int]:
        """Its result, and the most connections that it had open."""
        print(function.__name__, *arguments, "...", file=sys.stderr)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            result = pool.submit(_run, function, rig.job("yoagent"), *arguments).result()
        return result, rig.ask_server("/report")["peak"]

    costs = [apart(tenfold, what, rounds)[0] for what in SIZES]
    peaks = [
        [f"{deltas:,}", *(f"{apart(consume, deltas, pause)[0]:.1f}" for pause in (0, 0.002))]
        for deltas in REPLY_SIZES
    ]
    memory, reused = apart(in_a_row, runs)
    rig.ask_server(f"/hold/{CONNECTIONS}")
    _, opened = apart(at_once, CONNECTIONS)
    print(
        "Ten times the work should cost about ten times the CPU, or less where fixed costs count. "
        "Conversations cost more, because Python's collector goes over all that are open. "
        f"Medians, with the interquartile range of each round's ratio. Rounds: {rounds}.",
        table(["Work", "Size", "CPU, ms", "Ratio"], costs),
        "MB added to the peak by a reply sent all at once. Any reader needs room for its text; "
        "a slow one, which rests 2 ms every 100 deltas, should need little more.",
        table(["Deltas", "Fast reader", "Slow reader"], peaks),
        "Runs in a row, each a new agent that calls a tool. Memory should be flat.",
        table(["Runs", "Peak MB", "Live allocations"], memory),
        f"Peak of open connections: {opened:,} for {CONNECTIONS:,} conversations at once, "
        f"and {reused:,} for {runs:,} runs in a row.",
        sep="\n\n",
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser("scripts/bench growth", description=__doc__)
    parser.add_argument("--repeat", type=positive, default=3, help="rounds (default: 3)")
    parser.add_argument("--runs", type=positive, default=5_000, help="in a row (default: 5000)")
    args = parser.parse_args()
    with bench.start(CONNECTIONS) as started:
        main(started, args.repeat, args.runs)
