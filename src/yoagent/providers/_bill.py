"""What a reply cost: the server's own figure, else its tokens at the price of its tier."""

import math
from typing import Any

from yoagent.messages import Usage
from yoagent.models import CostConfig
from yoagent.models._quirks.claude import is_claude
from yoagent.models._quirks.server_tools import search_fees
from yoagent.providers._base import StreamConfig

_STANDARD_TIERS = ("auto", "default", "standard", "standard_only", "on_demand", "unspecified")
_TICKS_PER_USD = 1e10  # xAI's unit


class Bill:
    """What a decoder has seen that bears on the price, besides the token counts."""

    __slots__ = (
        "_config",
        "_stated_usd",
        "_tier",
        "cache_write_1h",
        "file_searches",
        "has_unpriced_use",
        "web_searches",
    )

    def __init__(self, config: StreamConfig) -> None:
        self._config = config
        self._stated_usd: float | None = None
        self._tier: str | None = None
        self.cache_write_1h: int | None = None
        """How many of the cache writes last an hour, if the server said."""
        self.web_searches = self.file_searches = 0
        self.has_unpriced_use = False
        """Whether a server tool ran whose fee we do not know, such as for a picture."""

    def is_estimate(self, usage: Usage, *, is_summed: bool) -> bool:
        """Whether `cost_usd` leaves something out, or may be too high."""
        prices = self._prices()
        if prices is None or self._stated_usd is not None:
            return False
        # A tier goes by the prompt of one round, which a sum of rounds does not tell.
        prompt = usage.input + usage.cache_read + usage.cache_write
        is_in_tier = any(prompt > tier.above_prompt_tokens for tier in prices.tiers)
        return self.has_unpriced_use or (is_summed and is_in_tier)

    def note_tier(self, name: object) -> None:
        """Record the tier that served the request, which need not be the one that was asked for."""
        if name and isinstance(name, str):
            self._tier = name.lower().removeprefix("on_demand_")  # Vertex: ON_DEMAND_FLEX

    def note_stated_cost(self, usage: dict[str, Any]) -> None:
        """Record the charge that OpenRouter, Perplexity and xAI put among the token counts."""
        if ticks := _amount(usage.get("cost_in_usd_ticks")):  # zero comes with paid replies too
            self._stated_usd = ticks / _TICKS_PER_USD
        elif isinstance(itemised := usage.get("cost"), dict):  # zero until the last chunk
            self._stated_usd = _amount(itemised.get("total_cost")) or self._stated_usd
        elif (charged := _amount(usage.get("cost"))) is not None:
            details = usage.get("cost_details")
            if usage.get("is_byok") and isinstance(details, dict):  # `cost` is only the fee
                charged += _amount(details.get("upstream_inference_cost")) or 0
            self._stated_usd = charged

    def cost_usd(self, usage: Usage) -> float | None:
        """What the reply cost, with its server tools' fees. None if the price is not known."""
        if self._stated_usd is not None:
            return self._stated_usd
        prices = self._prices()
        if prices is None or not usage.total_tokens:
            return None
        hour_long = self.cache_write_1h
        if hour_long is None:
            was_asked_for = self._config.cache.ttl == "1h" and is_claude(self._config.model.id)
            hour_long = usage.cache_write if was_asked_for else 0
        token_cost = prices.cost_usd(usage, cache_write_1h=min(hour_long, usage.cache_write))
        if not (self.web_searches or self.file_searches):
            return token_cost
        return token_cost + search_fees(self._config.model, self.web_searches, self.file_searches)

    def _prices(self) -> CostConfig | None:
        standard, settings = self._config.model.cost, self._config.settings
        if standard is None or self._tier in _STANDARD_TIERS:
            return standard
        if self._tier is not None:
            return standard.for_tier(self._tier)
        asked_for = settings.service_tier if settings else None
        return (standard.for_tier(asked_for) if asked_for else None) or standard


def _amount(value: Any) -> float | None:
    is_amount = type(value) in (int, float) and 0 <= value < math.inf
    return float(value) if is_amount else None
