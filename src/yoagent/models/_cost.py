"""Prices, in US dollars per million tokens."""

from typing import Annotated

from msgspec import Meta, Struct

from yoagent.messages import Usage

# The bounds are checked when a file is read. The upper one keeps infinity out.
Rate = Annotated[float, Meta(ge=0, le=1e9)]
TokenCount = Annotated[int, Meta(gt=0)]


class _Rates(Struct, frozen=True, kw_only=True):
    input: Rate
    output: Rate
    cache_read: Rate | None = None
    """None or zero bills cached tokens as input. The same goes for `cache_write`."""
    cache_write: Rate | None = None
    cache_write_1h: Rate | None = None
    """A write that lasts an hour. None is twice `input`, as for every Claude model."""


class CostTier(_Rates, frozen=True, kw_only=True):
    """Rates for the whole of a request whose prompt is over `above_prompt_tokens`."""

    above_prompt_tokens: TokenCount


class CostConfig(_Rates, frozen=True, kw_only=True):
    """What a model costs."""

    tiers: tuple[CostTier, ...] = ()
    service_tiers: dict[str, "CostConfig"] = {}
    """The prices of the tiers that are not the standard one, such as "flex" and "priority"."""
    web_search: Rate | None = None
    """Dollars per thousand searches. None takes the list price of the protocol's own vendor."""

    def __hash__(self) -> int:
        return hash((self.input, self.output, self.tiers))

    def for_tier(self, name: str) -> "CostConfig | None":
        """The prices of a service tier, or None. "fast" is OpenAI's newer name for "priority"."""
        same_tier = "priority" if name == "fast" else name
        return self.service_tiers.get(name) or self.service_tiers.get(same_tier)

    def cost_usd(self, usage: Usage, *, cache_write_1h: int = 0) -> float:
        """The price of one request. `cache_write_1h` of its cache writes last an hour."""
        prompt = usage.input + usage.cache_read + usage.cache_write
        reached = [tier for tier in self.tiers if prompt > tier.above_prompt_tokens]
        rates: _Rates = max(reached, key=lambda t: t.above_prompt_tokens) if reached else self
        return (
            usage.input * rates.input
            + usage.output * rates.output
            + usage.cache_read * (rates.cache_read or rates.input)
            + (usage.cache_write - cache_write_1h) * (rates.cache_write or rates.input)
            + cache_write_1h * (rates.cache_write_1h or 2 * rates.input)
        ) / 1e6
