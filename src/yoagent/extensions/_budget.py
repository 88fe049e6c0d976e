"""A cap on what a prompt, or a whole conversation, may cost."""

import asyncio
import math
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from functools import cached_property
from typing import Any, Literal

from yoagent import (
    AgentEnd,
    AssistantMessage,
    ConfigError,
    Event,
    Extension,
    ExtensionMessage,
    File,
    Image,
    LimitError,
    Message,
    RunContext,
    StreamConfig,
    ToolResultMessage,
    TurnEnd,
    Usage,
)
from yoagent.runtime import estimate_tokens

_RECORD = "budget.spent"  # its data is the conversation's dollars so far


class Budget(Extension[Any]):
    """Raises `LimitError` instead of making a request once `max_usd` has been spent.

    Sub-agents, summaries and failed attempts count, and a pause for approval does not start the
    count again. A request under way is never cut off, so the total can be over by one request.

    Args:
        per: "prompt" counts from zero for each one. "conversation" counts all of them.
    """

    sub_agent_hooks = ("around_model",)

    def __init__(self, max_usd: float, per: Literal["prompt", "conversation"] = "prompt") -> None:
        if not (isinstance(max_usd, int | float) and max_usd >= 0):  # NaN fails this too
            raise ConfigError(f"max_usd is a number of dollars, 0 or more, not {max_usd!r}.")
        if per not in ("prompt", "conversation"):
            raise ConfigError(f"A budget is per 'prompt' or 'conversation', not {per!r}.")
        self._max_usd, self._per = max_usd, per

    @staticmethod
    def tally(messages: Sequence[Message], /) -> ExtensionMessage:
        """A record whose `data` is the dollars that a conversation has cost.

        If you take messages back, append the tally of the whole history, so that they still count.
        """
        return ExtensionMessage(_RECORD, _cost_of_history(messages))

    @asynccontextmanager
    async def around_model(
        self, ctx: RunContext[Any], config: StreamConfig, /
    ) -> AsyncIterator[None]:
        root = ctx.root
        self._require_price(root, config)
        requests: RequestsUnderWay = root.state.setdefault("requests", RequestsUnderWay())
        # Parallel sub-agents take turns once the worst case of those under way could use it up.
        while requests.could_cost(self._dollars_left(root)):
            await requests.wait_for_one_to_end()
        with requests.under_way(config, ctx):
            yield

    def on_event(self, ctx: RunContext[Any], event: Event, /) -> None:
        if self._per == "prompt" or ctx.cost_usd is None:
            return
        if "earlier_usd" not in ctx.state:
            ctx.state["recorded_usd"] = recorded = _cost_of_history(ctx.messages)
            ctx.state["earlier_usd"] = max(recorded - ctx.cost_usd, 0.0)
        if isinstance(event, TurnEnd | AgentEnd):
            total = ctx.state["earlier_usd"] + ctx.cost_usd
            # A sub-agent's result repeats what it spent before a pause, so it must not come last.
            results = event.tool_results if isinstance(event, TurnEnd) else ()
            has_sub_agent = any("sub_agent" in result.metadata for result in results)
            if has_sub_agent or not math.isclose(total, ctx.state["recorded_usd"]):
                ctx.state["recorded_usd"] = total
                ctx.record(_RECORD, total)

    def _require_price(self, root: RunContext[Any], config: StreamConfig) -> None:
        # A sub-agent's error is only a tool result to its parent, so it is kept to stop that too.
        if config.model.cost is None:
            root.state["unpriced"] = f"{config.model.provider}:{config.model.id}"
        if "unpriced" in root.state:
            raise ConfigError(
                f"Budget needs the price of {root.state['unpriced']}. Give its ModelConfig "
                "`cost=CostConfig(input=..., output=...)`, in dollars per million tokens."
            )

    def _dollars_left(self, root: RunContext[Any]) -> float:
        """What is left of the budget. Raises if that is nothing, or is unknown."""
        if root.cost_usd is None:
            raise ConfigError(
                "Budget lost count: part of this run's spend has no known price. Give each model "
                "a `cost`, and each `ctx.spend` its dollars."
            )
        spent: float = root.state.get("earlier_usd", 0.0) + root.cost_usd
        if spent >= self._max_usd:
            advice = "call resume()" if self._per == "prompt" else "start a new conversation"
            raise LimitError(
                f"Reached the budget (${spent:g} of ${self._max_usd:g}). Raise it, or {advice}."
            )
        return self._max_usd - spent


class _Request:
    def __init__(self, config: StreamConfig) -> None:
        self._config = config

    @cached_property
    def worst_case_usd(self) -> float:
        """Its price with the longest reply, and twice the input that we estimate, all uncached."""
        return self._price(2 * estimate_tokens(self._config))

    @cached_property
    def fetched_usd(self) -> float:
        """Its price with a full window, if the server fetches input that we cannot size."""
        config = self._config
        blocks = (block for it in config.messages for block in getattr(it, "content", ()))
        if config.server_tools or any(isinstance(it, Image | File) and it.url for it in blocks):
            return self._price(config.model.context_window)
        return 0.0

    def _price(self, tokens_in: int) -> float:
        config, model = self._config, self._config.model
        assert model.cost is not None
        tokens_out = config.max_tokens or model.max_tokens or model.context_window
        cases = Usage(tokens_in, tokens_out), Usage(0, tokens_out, cache_write=tokens_in)
        tier = config.settings.service_tier if config.settings else None
        prices = [model.cost, model.cost.for_tier(tier or "") or model.cost]
        return max(price.cost_usd(usage) for price in prices for usage in cases)


class RequestsUnderWay:
    """The requests that a run and its sub-agents have under way."""

    def __init__(self) -> None:
        self._under_way: list[_Request] = []
        self._costliest_usd = 0.0
        self._ended = asyncio.Event()

    def could_cost(self, dollars: float) -> bool:
        """Whether the requests under way could, at worst, cost this much.

        A server may count more than we estimate, so each may cost as much as any before it did.
        """
        costliest = self._costliest_usd
        worst = (max(it.worst_case_usd, costliest or it.fetched_usd) for it in self._under_way)
        return sum(worst) >= dollars

    async def wait_for_one_to_end(self) -> None:
        await self._ended.wait()

    @contextmanager
    def under_way(self, config: StreamConfig, ctx: RunContext[Any]) -> Iterator[None]:
        request, spent_before = _Request(config), ctx.cost_usd or 0.0
        self._under_way.append(request)
        try:
            yield
        finally:
            self._under_way.remove(request)
            self._costliest_usd = max(self._costliest_usd, (ctx.cost_usd or 0.0) - spent_before)
            ended, self._ended = self._ended, asyncio.Event()
            ended.set()


def _cost_of_history(messages: Sequence[Message]) -> float:
    """The last recorded total, plus the cost of later messages, which a crash left unrecorded."""
    dollars = 0.0
    for message in reversed(messages):
        if isinstance(message, ExtensionMessage) and message.kind == _RECORD:
            return dollars + float(message.data)
        if isinstance(message, AssistantMessage):
            dollars += message.cost_usd or 0.0
        elif isinstance(message, ToolResultMessage):
            inner = message.metadata.get("sub_agent")
            if isinstance(inner, dict):  # another tool may use the same key
                dollars += inner.get("cost_usd") or 0.0
    return dollars
