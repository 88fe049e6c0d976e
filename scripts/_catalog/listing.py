"""What one source says about one model, in a form that both sources share."""

from dataclasses import dataclass, field

Rates = list[float | None]
"""Dollars per million tokens: input, output, cache read and cache write."""

SERVICE_TIERS = ("flex", "priority", "fast")


@dataclass
class Price:
    rates: Rates
    tiers: dict[int, Rates] = field(default_factory=dict)
    """The rates of a request whose prompt is over so many tokens."""
    service_tiers: dict[str, "Price"] = field(default_factory=dict)


@dataclass
class Listing:
    id: str
    name: str = ""
    context_window: int | None = None
    max_output: int | None = None
    reasoning: bool = False
    image_input: bool | None = None
    is_retired: bool = False
    price: Price | None = None
    later_prices: dict[str, Price] = field(default_factory=dict)
    """Announced changes, by the day on which they start."""
    aliases: list[str] = field(default_factory=list)
