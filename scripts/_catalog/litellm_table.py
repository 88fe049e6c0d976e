"""Reads litellm's table, a JSON file in its wheel."""

import json
import re
from typing import Any
from zipfile import ZipFile

from listing import SERVICE_TIERS, Listing, Price, Rates

Data = dict[str, Any]

# Our provider: its names in the table, and a pattern for the keys that hold one of its ids.
# A key with a further folder is a region's or a contract's price.
_PROVIDERS = {
    "anthropic": ("anthropic", r"(.+)"),
    "openai": ("openai", r"([^/]+)"),
    "google": ("gemini", r"gemini/(gem.+)"),
    "xai": ("xai", r"xai/(.+)"),
    "groq": ("groq", r"groq/(.+)"),
    "cerebras": ("cerebras", r"cerebras/(.+)"),
    "deepseek": ("deepseek", r"deepseek/(.+)"),
    "mistral": ("mistral", r"mistral/(.+)"),
    "minimax": ("minimax", r"minimax/(.+)"),
    "zai": ("zai", r"zai/(.+)"),
    "qwen": ("dashscope", r"dashscope/(.+)"),
    "meta": ("meta", r"meta/(.+)"),
    "openrouter": ("openrouter", r"openrouter/(.+)"),
    "opencode-go": ("opencode_go", r"opencode_go/(.+)"),
    "azure": ("azure|azure_ai", r"azure(?:_ai)?/([^/]+)"),
    "vertex": ("vertex_ai.*", r"(?:vertex_ai/)?((?:gemini|claude)[^/]+)"),
    "bedrock": ("bedrock|bedrock_converse", r"([^/]+)"),
}
_RATES = (
    "input_cost_per_token",
    "output_cost_per_token",
    "cache_read_input_token_cost",
    "cache_creation_input_token_cost",
)


def read(wheel: ZipFile, today: str) -> dict[str, list[Listing]]:
    """Each of our providers' models."""
    table = json.loads(wheel.read("litellm/model_prices_and_context_window_backup.json"))
    chat = {key: row for key, row in table.items() if row.get("mode") in ("chat", "responses")}
    return {
        ours: [
            _listing(match[1], row, today)
            for key, row in chat.items()
            if re.fullmatch(theirs, row["litellm_provider"]) and (match := re.fullmatch(form, key))
        ]
        for ours, (theirs, form) in _PROVIDERS.items()
    }


def _listing(id: str, row: Data, today: str) -> Listing:
    price = _price(row, "")
    if price:
        offered = {tier: _price(row, f"_{tier}") for tier in SERVICE_TIERS}
        price.service_tiers = {tier: found for tier, found in offered.items() if found}
    return Listing(
        id=id,
        context_window=row.get("max_input_tokens"),
        max_output=row.get("max_output_tokens"),
        reasoning=row.get("supports_reasoning", False),
        image_input=row.get("supports_vision"),
        is_retired=row.get("deprecation_date", today) < today,
        price=price,
    )


def _price(row: Data, service: str) -> Price | None:
    if not service and (ranges := row.get("tiered_pricing")):
        by_start = {int(part["range"][0]): _rates(part, "") for part in ranges}
        rates, tiers = by_start.pop(0), by_start
    else:
        above = (re.fullmatch(rf"{_RATES[0]}_above_(\d+)k_tokens{service}", key) for key in row)
        starts = sorted(int(match[1]) for match in above if match)
        rates = _rates(row, service)
        tiers = {k * 1000: _rates(row, f"_above_{k}k_tokens{service}") for k in starts}
    if None in rates[:2]:
        return None
    return Price(rates, {start: tier for start, tier in tiers.items() if None not in tier[:2]})


def _rates(row: Data, suffix: str) -> Rates:
    per_token = (row.get(name + suffix) for name in _RATES)
    return [None if rate is None else round(rate * 1e6, 6) for rate in per_token]
