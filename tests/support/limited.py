"""A server with a rate limit, as a transport, so that a test can run it on a simulated clock."""

import asyncio
import random
import time
from collections import deque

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
    """

    def __init__(self, limit, period=1.0, kind="bucket", *, tokens=False, headers=None, delay=0.2):
        self.limit, self.period, self.kind = limit, period, kind
        self.tokens, self.headers, self.delay = tokens, headers, delay
        self.retry_after = "1"
        self.refused = self.served = self.under_way = self.peak = 0
        self.times = []
        self._recent = deque()
        self._level, self._at = limit, time.monotonic()
        self._random = random.Random(0)

    def _left(self, now):
        if self.kind == "bucket":
            refill = (now - self._at) * self.limit / self.period
            self._level, self._at = min(self._level + refill, self.limit), now
            return self._level
        start = now - (self.period if self.kind == "sliding" else now % self.period)
        while self._recent and self._recent[0][0] < start:
            self._recent.popleft()
        return self.limit - sum(cost for _, cost in self._recent)

    async def send(self, request):
        await asyncio.sleep(self._random.uniform(0.005, 0.015))
        now, tokens_in = time.monotonic(), len(request.body) // 3
        cost, left = tokens_in + 40 if self.tokens else 1, self._left(now)
        if cost > left:
            self.refused += 1
            return Reply(429, {"retry-after": self.retry_after}, b'{"error": "Slow down."}')
        self._level, self.served = left - cost, self.served + cost
        self._recent.append((now, cost))
        self.times.append(now)
        headers = {}
        if self.headers:
            reset = f"{(self.limit - self._level) / self.limit * self.period:.3f}s"
            values = {"limit": self.limit, "remaining": int(self._level), "reset": reset}
            headers = {self.headers.format(name): str(value) for name, value in values.items()}
        self.under_way += 1
        self.peak = max(self.peak, self.under_way)
        try:
            await asyncio.sleep(self.delay * self._random.uniform(0.5, 1.5))
        finally:
            self.under_way -= 1
        choice = {"index": 0, "delta": {"content": "Done."}, "finish_reason": "stop"}
        usage = {"prompt_tokens": tokens_in, "completion_tokens": 40}
        return Reply(200, headers, sse({"choices": [choice], "usage": usage}) + b"data: [DONE]\n\n")
