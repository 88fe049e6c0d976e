"""Reads the table of genai-prices. It is Python source, which is parsed here and never run."""

import ast
import re
from typing import Any
from zipfile import ZipFile

from listing import SERVICE_TIERS, Listing, Price, Rates

Data = dict[str, Any]

# Our provider: its name in the table, and the ids there that it serves.
_PROVIDERS = {
    "anthropic": ("anthropic", ""),
    "openai": ("openai", "^(?!gpt-oss|ft:)"),
    "google": ("google", "^gem(?!.*-maas)"),
    "xai": ("x-ai", ""),
    "groq": ("groq", ""),
    "cerebras": ("cerebras", ""),
    "deepseek": ("deepseek", ""),
    "mistral": ("mistral", ""),
    "minimax": ("minimax", ""),
    "zai": ("zai", ""),
    "meta": ("meta", ""),
    "openrouter": ("openrouter", "^[^:]+/[^:]+$"),
    "vertex": ("google", "^(gemini|claude)"),
    "bedrock": ("aws", ""),
}
_RATES = ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok")


def read(wheel: ZipFile, today: str) -> dict[str, list[Listing]]:
    """Each of our providers' models."""
    module = ast.parse(wheel.read("genai_prices/data.py"))
    table = next(node.value for node in module.body if isinstance(node, ast.AnnAssign))
    models = {provider["id"]: provider["models"] for provider in _as_data(table)}
    return {
        ours: [_listing(m, today) for m in models[theirs] if re.search(served, m["id"])]
        for ours, (theirs, served) in _PROVIDERS.items()
    }


def _as_data(node: Any) -> Any:
    """A constructor's call becomes a dict of its keywords, and a date becomes ISO text."""
    if isinstance(node, ast.List):
        return [_as_data(item) for item in node.elts]
    if isinstance(node, ast.Attribute):  # a time zone
        return node.attr
    if not isinstance(node, ast.Call):
        return ast.literal_eval(node)
    arguments = [_as_data(argument) for argument in node.args]
    match ast.unparse(node.func):
        case "Decimal":
            return float(arguments[0])
        case "datetime.date":
            return "{:04}-{:02}-{:02}".format(*arguments)
    return {keyword.arg: _as_data(keyword.value) for keyword in node.keywords}


def _listing(model: Data, today: str) -> Listing:
    periods = model["prices"] if isinstance(model["prices"], list) else []
    later_days = sorted(day for period in periods if (day := _first_day(period)) > today)
    return Listing(
        id=model["id"],
        name=model.get("name", ""),
        context_window=model.get("context_window"),
        is_retired=model.get("deprecated", False),
        price=_price_on(model, today),
        later_prices={day: price for day in later_days if (price := _price_on(model, day))},
        aliases=_exact_matches(model["match"]),
    )


def _exact_matches(clause: Data) -> list[str]:
    """Looser clauses are left out: a prefix would give a newer model an older one's price."""
    if "equals" in clause:
        return [clause["equals"]]
    return [id for inner in clause.get("or_", ()) for id in _exact_matches(inner)]


def _first_day(period: Data) -> str:
    return str((period.get("constraint") or {}).get("start_date", ""))


def _price_on(model: Data, day: str) -> Price | None:
    standard = model["prices"]
    if isinstance(standard, list):  # the last wins, so peak hours do
        standard = [period for period in standard if _first_day(period) <= day][-1]["prices"]
    price = _price(standard)
    if price is None:
        return None
    for variant in reversed(model.get("price_variants", ())):  # here the first wins
        tier = variant["when"].get("service_tier")
        applies = tier in SERVICE_TIERS and _first_day(variant) <= day
        if applies and (tier_price := _price(standard | variant["prices"])):
            price.service_tiers[tier] = tier_price
    return price


def _price(prices: Data) -> Price | None:
    if not ("input_mtok" in prices and "output_mtok" in prices):
        return None
    tiered = [rate for name in _RATES if isinstance(rate := prices.get(name), dict)]
    starts = sorted({tier["start"] for rate in tiered for tier in rate["tiers"]})
    return Price(_rates_from(prices, 0), {start: _rates_from(prices, start) for start in starts})


def _rates_from(prices: Data, tokens: int) -> Rates:
    rates: Rates = []
    for rate in map(prices.get, _RATES):
        if isinstance(rate, dict):
            reached = [tier["price"] for tier in rate["tiers"] if tier["start"] <= tokens]
            rate = reached[-1] if reached else rate["base"]
        rates.append(rate)
    return rates
