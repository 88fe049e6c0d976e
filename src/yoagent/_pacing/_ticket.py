"""`Ticket`: one request, as the gates see it."""

from functools import cached_property
from typing import Literal

from msgspec import Struct

from yoagent.context._estimate import message_tokens, text_tokens, tool_tokens
from yoagent.events import RateLimitWait
from yoagent.providers import StreamConfig


class Sent(Struct, frozen=True):
    """A lane's running totals. The tokens are our estimates."""

    requests: int = 0
    tokens: int = 0


class Ticket:
    """A request that waits its turn, perhaps more than once."""

    def __init__(self, request: StreamConfig, patience: float, *, expects_headers: bool) -> None:
        self.request = request
        self.patience = patience
        """The longest pause, asked for by the server, that it will sit out."""
        self.expects_headers = expects_headers
        self.was_refused = False
        """If so it goes to the front, since it has queued once already."""
        self.sent_at = 0.0
        self.totals = Sent()
        """Those of its lane, when it was sent."""
        self.reserved_tokens = 0.0
        """What a `RateLimit` has set aside for it."""

    @cached_property
    def input_tokens(self) -> int:
        """An estimate. It takes a pass over the history, so only a limit on tokens asks for it."""
        request = self.request
        overhead = text_tokens(request.system_prompt) + tool_tokens(request.tools)
        return max(overhead + sum(map(message_tokens, request.messages)), 1)

    @property
    def output_limit(self) -> int:
        model = self.request.model
        return self.request.max_tokens or model.max_tokens or model.context_window

    def announce(self, *, is_own_limit: bool) -> None:
        model = self.request.model
        if tell := self.request.on_wait:
            reason: Literal["rate_limit", "server"] = "rate_limit" if is_own_limit else "server"
            tell(RateLimitWait(model=f"{model.provider}:{model.id}", reason=reason))
