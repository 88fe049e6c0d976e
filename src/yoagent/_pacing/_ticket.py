"""`Ticket`: one request, as the gates see it."""

import asyncio
import itertools
import math
from functools import cached_property
from typing import Literal

from yoagent._pacing._schedule import Reservation
from yoagent.context._estimate import message_tokens, text_tokens, tool_tokens
from yoagent.events import RateLimitWait
from yoagent.messages import Message
from yoagent.providers import StreamConfig
from yoagent.tools import Tool

_numbers = itertools.count()


class Ticket:
    """A request that waits its turn, perhaps more than once."""

    def __init__(self, request: StreamConfig, patience: float, *, expects_headers: bool) -> None:
        self.request = request
        self.patience = patience
        """The longest pause, asked for by the server, that it will sit out."""
        self.expects_headers = expects_headers
        """Whether later requests should wait for the limits that its response may name."""
        self.number = next(_numbers)
        """Its place in every queue, which it keeps after a refusal."""
        self.queued_at = self.sent_at = 0.0
        self.turn_ends = math.inf
        """Once its turn at a `RateLimit` has come: when other threads stop waiting for it."""
        self.reservation: Reservation | None = None
        """The tokens that a `RateLimit` has set aside for it."""

    @cached_property
    def loop(self) -> asyncio.AbstractEventLoop:
        """The event loop that it first waited on."""
        return asyncio.get_running_loop()

    @cached_property
    def input_tokens(self) -> int:
        """An estimate, which only a limit on tokens asks for. A run sizes each message once."""
        request = self.request
        parts: list[Tool | Message] = [*request.tools, *request.messages]
        sized, tokens = request.encoder_cache._sized
        if parts[: len(sized)] != sized:
            sized, tokens = [], 0
        for part in parts[len(sized) :]:
            tokens += tool_tokens([part]) if isinstance(part, Tool) else message_tokens(part)
        request.encoder_cache._sized = parts, tokens
        return max(tokens + text_tokens(request.system_prompt), 1)

    @property
    def output_limit(self) -> int:
        model = self.request.model
        return self.request.max_tokens or model.max_tokens or model.context_window

    def announce(self, *, is_own_limit: bool) -> None:
        """Emit the event that says that it waits, for a `RateLimit` or for the server."""
        model = self.request.model
        if tell := self.request.on_wait:
            reason: Literal["rate_limit", "server"] = "rate_limit" if is_own_limit else "server"
            tell(RateLimitWait(model=f"{model.provider}:{model.id}", reason=reason))
