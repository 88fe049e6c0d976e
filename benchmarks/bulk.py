"""`run_many` against rate-limited servers on loopback, and its memory as a job grows."""

import argparse
import asyncio
import json
import os
import resource
import tempfile
import time

from aiohttp import web

from yoagent import AgentSpec, AssistantMessage, ModelConfig, RateLimit, run_many


class Bucket:
    """A limited server. A token is three bytes of the request, or one of the reply's 40."""

    def __init__(self, limit: int, period: float, *, tokens: bool, headers: bool) -> None:
        self.limit, self.rate, self.tokens, self.headers = limit, limit / period, tokens, headers
        self.level, self.read_at = float(limit), time.monotonic()
        self.served = self.refused = 0

    async def answer(self, request: web.Request) -> web.Response:
        tokens_in, now = len(await request.read()) // 3, time.monotonic()
        self.level = min(self.level + (now - self.read_at) * self.rate, self.limit)
        self.read_at, cost = now, tokens_in + 40 if self.tokens else 1
        if cost > self.level:
            self.refused += 1
            return web.Response(status=429, text="Slow down.", headers={"retry-after": "1"})
        self.level, self.served = self.level - cost, self.served + cost
        reset = f"{(self.limit - self.level) / self.rate:.3f}s"
        values = {"limit": self.limit, "remaining": int(self.level), "reset": reset}
        headers = {f"x-ratelimit-{name}-tokens": str(value) for name, value in values.items()}
        await asyncio.sleep(0.1)
        choice = {"index": 0, "delta": {"content": "Done."}, "finish_reason": "stop"}
        usage = {"prompt_tokens": tokens_in, "completion_tokens": 40}
        text = f"data: {json.dumps({'choices': [choice], 'usage': usage})}\n\ndata: [DONE]\n\n"
        return web.Response(text=text, headers=headers if self.headers else None)


async def contest(label: str, bucket: Bucket, limit: RateLimit | None = None) -> None:
    app = web.Application()
    app.router.add_post("/chat/completions", bucket.answer)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=1024).start()
    url = f"http://127.0.0.1:{runner.addresses[0][1]}"
    spec = AgentSpec(
        ModelConfig.parse("openai:gpt-4.1", base_url=url), api_key="x", rate_limit=limit
    )
    prompts = ("word " * (50 + index * 37 % 300) for index in range(1000))
    start, failed = time.monotonic(), 0
    async for _, outcome in run_many(spec, prompts, concurrency=300, progress=False):
        failed += isinstance(outcome, Exception)
    used = bucket.served / bucket.rate / (time.monotonic() - start)
    print(f"| {label} | {failed} | {bucket.refused} | {used:.0%} |", flush=True)
    await runner.cleanup()


async def rates() -> None:
    print("| 1,000 runs, 300 at once | Failed | Refused | Of the rate |\n|---|---|---|---|")
    await contest("50 requests a second", Bucket(50, 1, tokens=False, headers=False))
    await contest("The same, in bursts of 5", Bucket(5, 0.1, tokens=False, headers=False))
    await contest("Tokens, with headers", Bucket(20_000, 1, tokens=True, headers=True))
    limit = RateLimit(tokens_per_minute=20_000 * 60)
    await contest("Tokens, with `RateLimit`", Bucket(20_000, 1, tokens=True, headers=False), limit)


class Instant:
    async def stream(self, config: object, emit: object, cancel: object) -> AssistantMessage:
        return AssistantMessage("Done.")


async def memory() -> None:
    spec, done = AgentSpec(ModelConfig.mock(), provider=Instant()), 0
    with tempfile.TemporaryDirectory() as folder:
        prompts, path = map(str, range(100_000)), os.path.join(folder, "job.jsonl")
        async for _, outcome in run_many(spec, prompts, checkpoint=path, progress=False):
            if isinstance(outcome, Exception):
                raise outcome
            if (done := done + 1) in (10_000, 30_000, 100_000):
                peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6  # on Linux
                print(f"Peak after {done:,} prompts: {peak:.1f} MB", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser("scripts/bench bulk", description=__doc__)
    parser.add_argument("what", choices=("rates", "memory"))
    asyncio.run(rates() if parser.parse_args().what == "rates" else memory())
