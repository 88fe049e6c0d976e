"""Measures one workload of one contestant in this process. Started by bench.py.

Takes a JSON job as its argument and prints a JSON result as its last line.
"""

import asyncio
import gc
import json
import os
import resource
import signal
import sys
import time
from importlib.machinery import SourceFileLoader
from types import ModuleType
from typing import Any

import scenario
from scenario import Config, Script

Metrics = dict[str, float]

MODELS = {"anthropic": "claude-sonnet-4-6", "chat": "gpt-4.1"}
MIN_SECONDS = 0.4  # a shorter run is repeated for this long, and the median taken
WARM_UP = Script(calls=3, deltas=200, call_deltas=5)
FANOUT = Script(calls=2, deltas=50, call_deltas=50, pace_ms=20)
CROWD = Script(calls=1, deltas=10, call_deltas=10, pace_ms=20)


class WrongResult(Exception):
    pass


class Tally:
    """Checks deltas as they come. In a crowd, keeping them would be much of the memory measured."""

    __slots__ = ("expected", "length")

    def __init__(self, expected: str) -> None:
        self.expected, self.length = expected, 0

    def add(self, text: str) -> None:
        if not self.expected.startswith(text, self.length):
            raise WrongResult(f"streamed {text!r:.80} at character {self.length}")
        self.length += len(text)


class Client:
    """Plays scripts through a driver and checks what comes back."""

    def __init__(self, job: dict[str, Any], tools: list[scenario.Tool] = scenario.TOOLS) -> None:
        # Loaded by path, because most drivers have the name of the package that they import.
        path = os.path.join(os.path.dirname(__file__), "drivers", job["contestant"] + ".py")
        driver = sys.modules["driver"] = ModuleType("driver")
        SourceFileLoader("driver", path).exec_module(driver)
        self.config = config = Config(job["base_url"], MODELS[job["protocol"]], list(tools))
        self.run: scenario.Run
        if job.get("workload") == "web":
            self.run = driver.build_stored(config, f"chat-{os.getpid()}.db")
        else:
            self.run = driver.build(config)
        self.timeout: int = job["timeout"]
        self.conversations = 0
        self.requests = 0

    async def play(self, script: Script, agents: int = 1, *, keep_deltas: bool = True) -> float:
        """CPU seconds, of all threads, for `agents` concurrent conversations."""
        replies = ["".join(script.text(turn)) for turn in range(script.turns)]
        everything = "".join(replies)

        async def converse() -> None:
            self.conversations += 1
            parts: list[str] = []
            tally = Tally(everything)
            on_text = parts.append if keep_deltas else tally.add
            result = await self.run(script.prompt(self.conversations), on_text)
            tally.add("".join(parts))
            if tally.length != len(everything):
                raise WrongResult(f"streamed {tally.length} of {len(everything)} characters")
            if result not in (replies[-1], everything):  # libraries return one or the other
                raise WrongResult(f"returned {result!r:.80}")

        scenario.executions.clear()
        signal.alarm(self.timeout)  # kills the process even if the event loop is blocked
        start = time.process_time()
        ends = await asyncio.gather(*(converse() for _ in range(agents)), return_exceptions=True)
        cpu = time.process_time() - start
        if errors := [error for error in ends if error is not None]:
            sys.excepthook(type(errors[0]), errors[0], errors[0].__traceback__)
            raise WrongResult(f"{len(errors)} of {agents} failed, first with {errors[0]!r:.200}")
        if (count := len(scenario.executions)) != script.calls * agents:
            raise WrongResult(f"{count} tool executions, not {script.calls * agents}")
        self.requests += script.turns * agents
        return cpu

    async def measure(self, script: Script, agents: int = 1) -> float:
        samples: list[float] = []
        gc.collect()
        deadline = time.monotonic() + MIN_SECONDS
        while time.monotonic() < deadline:
            samples.append(await self.play(script, agents))
        samples.sort()  # importing `statistics` would add to everyone's `cold`
        return (samples[len(samples) // 2] + samples[(len(samples) - 1) // 2]) / 2


def peak_rss_mb() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


async def web_request(client: Client) -> float:
    """The median of 11 requests to one conversation, which grows from 180 messages to 220."""
    await client.play(Script(calls=89))
    samples = [await client.play(Script(calls=1, first_call=89 + i)) for i in range(11)]
    return sorted(samples)[5]


async def workload(client: Client, job: dict[str, Any]) -> Metrics:
    if job["workload"] == "cold":
        await client.play(Script())
        return {"value": (time.time() - job["started"]) * 1e3, "rss_mb": peak_rss_mb()}
    if job["workload"] == "web":
        return {"value": await web_request(client) * 1e3}

    await client.play(WARM_UP)
    match job["workload"]:
        case "crowd":
            before = peak_rss_mb()
            await client.play(CROWD, job["agents"], keep_deltas=False)
            return {"value": (peak_rss_mb() - before) * 1e3 / job["agents"]}
        case "typed" | "wrapped" | "load":
            import variants

            value, base = await getattr(variants, job["workload"])(client)
            return {"value": value * 1e3, "base": base * 1e3}
        case "stream":
            script = Script(deltas=20_000)
            return {"value": await client.measure(script) / script.deltas * 1e6}
        case "paced":
            script = Script(deltas=500, pace_ms=2)
            return {"value": await client.measure(script) / script.deltas * 1e6}
        case "loop":
            short, long = Script(calls=10), Script(calls=100)
            at_10 = await client.measure(short) / short.turns * 1e3
            return {"value": await client.measure(long) / long.turns * 1e3, "at_10_turns": at_10}
        case "toolargs":
            await client.play(Script(calls=1, fragments=50))
            return {"value": await client.measure(Script(calls=1, fragments=10_000)) * 1e3}
        case "fanout":
            start = time.monotonic()
            cpu = await client.measure(FANOUT, job["agents"])
            return {"value": cpu, "rss_mb": peak_rss_mb(), "wall_s": time.monotonic() - start}
    raise ValueError(f"unknown workload: {job['workload']}")


def install() -> Metrics:
    """Size and count of what site-packages holds beyond an empty venv's seed packages."""
    import sysconfig
    from importlib.metadata import distributions
    from pathlib import Path

    root = Path(sysconfig.get_path("purelib"))
    found = list(distributions(path=[str(root)]))
    seeds = [dist for dist in found if dist.name in ("pip", "setuptools")]
    skipped = {file.parts[0] for dist in seeds for file in dist.files or ()}
    files = (path for path in root.rglob("*") if path.relative_to(root).parts[0] not in skipped)
    size = sum(path.stat().st_size for path in files if path.is_file())
    return {"value": size / 1e6, "packages": len(found) - len(seeds)}


def versions(names: list[str]) -> dict[str, str]:
    from importlib.metadata import distributions

    found = {name: dist.version for name in names for dist in distributions(name=name)}
    return {"python": sys.version.split()[0], **found}


async def main(job: dict[str, Any]) -> None:
    signal.alarm(job["timeout"])
    result: dict[str, Any]
    try:
        if job["workload"] == "versions":
            result = {"metrics": versions(job["names"])}
        elif job["workload"] == "install":
            result = {"metrics": install()}
        else:
            client = Client(job)
            result = {"metrics": await workload(client, job), "requests": client.requests}
    except WrongResult as error:
        result = {"failure": f"wrong: {error}"}
    except Exception as error:
        sys.excepthook(type(error), error, error.__traceback__)
        result = {"failure": f"error: {error!r:.200}"}
    print("\n" + json.dumps(result), flush=True)
    os._exit(0)  # drivers have no teardown, and it is not measured


if __name__ == "__main__":
    asyncio.run(main(json.loads(sys.argv[1])))
