"""A server with a rate limit, as a transport, so that a test can run it on a simulated clock."""

import asyncio
import math
import random
import time
from collections import deque
from datetime import UTC, datetime

from support.wire import sse


class Reply:
    def __init__(self, status, headers, body):
        self.status, self.headers, self._body = status, headers, body

    async def read(self):
        body, self._body = self._body, b""
        return body

    def close(self):
        pass


class Limited:
    """Allows `limit` requests, or tokens, each `period`: as a bucket, or a fixed or sliding window.

    A token is three bytes of the request, or one of the reply's 40, so our estimate is wrong.
    If it `is_strict`, a refusal counts against the limit. A `retry_after` of None is worked out.
    """

    def __init__(
        self,
        limit,
        period=1.0,
        kind="bucket",
        *,
        tokens=False,
        headers=None,
        delay=0.2,
        is_strict=False,
        retry_after="1",
    ):
        self.limit, self.period, self.kind = limit, period, kind
        self.tokens, self.headers, self.delay = tokens, headers, delay
        self.is_strict, self.retry_after = is_strict, retry_after
        self.refused = self.served = self.under_way = self.peak = 0
        self.times = []
        self.slowest_arrival = 0.015
        self._recent = deque()
        self.level = limit
        self._at = self._opened_at = time.monotonic()
        self._random = random.Random(0)

    @property
    def share_used(self):
        """Of the rate. What a full bucket or an empty window gives at the start does not count."""
        least_seconds = (self.served / self.limit - 1) * self.period
        return least_seconds / (self.times[-1] - self._opened_at)

    def _refill(self, now):
        if self.kind == "bucket":
            refill = (now - self._at) * self.limit / self.period
            self.level, self._at = min(self.level + refill, self.limit), now
            return
        start = now - (self.period if self.kind == "sliding" else now % self.period)
        while self._recent and self._recent[0][0] < start:
            self.level += self._recent.popleft()[1]

    def _take(self, cost, now):
        self.level -= cost
        if self.kind == "bucket":
            self.level = max(self.level, -self.limit)
        else:
            self._recent.append((now, cost))

    def _seconds_until(self, level, now):
        if self.kind == "bucket":
            return (level - self.level) / self.limit * self.period
        if self.kind == "fixed":
            return self.period - now % self.period
        for at, cost in self._recent:
            if (level := level - cost) <= self.level:
                return at + self.period - now
        return 0.0

    def _headers(self, now):
        if not self.headers:
            return {}
        seconds = self._seconds_until(self.limit, now)
        reset = f"{seconds:.3f}s"
        if self.headers.startswith("anthropic"):
            reset = datetime.fromtimestamp(time.time() + seconds, UTC).isoformat()
        values = {"limit": self.limit, "remaining": max(int(self.level), 0), "reset": reset}
        return {self.headers.format(name): str(value) for name, value in values.items()}

    async def send(self, request):
        await asyncio.sleep(self._random.uniform(0.005, self.slowest_arrival))
        now, tokens_in = time.monotonic(), len(request.body) // 3
        cost = tokens_in + 40 if self.tokens else 1
        self._refill(now)
        if cost > self.level:
            self.refused += 1
            if self.is_strict:
                self._take(cost, now)
            wait = self.retry_after or str(math.ceil(self._seconds_until(cost, now)))
            headers = self._headers(now) | {"retry-after": wait}
            await asyncio.sleep(0.01)
            return Reply(429, headers, b'{"error": "Slow down."}')
        self._take(cost, now)
        self.served += cost
        self.times.append(now)
        headers = self._headers(now)
        self.under_way += 1
        self.peak = max(self.peak, self.under_way)
        try:
            await asyncio.sleep(self.delay * self._random.uniform(0.5, 1.5))
        finally:
            self.under_way -= 1
        choice = {"index": 0, "delta": {"content": "Done."}, "finish_reason": "stop"}
        usage = {"prompt_tokens": tokens_in, "completion_tokens": 40}
        return Reply(200, headers, sse({"choices": [choice], "usage": usage}) + b"data: [DONE]\n\n")
