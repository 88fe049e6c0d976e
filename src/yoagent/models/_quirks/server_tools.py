"""Which models have tools that the vendor runs, and what a search costs.

The tools are from the vendors' SDKs and guides, and the fees from others' price tables.
"""

from typing import Literal

from yoagent.models._config import ModelConfig
from yoagent.models._enums import ApiProtocol
from yoagent.models._quirks.claude import is_claude
from yoagent.models._quirks.gemini import may_demand_signatures
from yoagent.models._vendors import VENDORS

_GEMINI = (ApiProtocol.GOOGLE_GENERATIVE_AI, ApiProtocol.GOOGLE_VERTEX)

ChatDialect = Literal["openrouter", "compound", "perplexity", "search_model"]


def has_claudes_tools(model: ModelConfig) -> bool:
    """Other makers speak Messages too, without them. An unknown gateway's alias may be Claude."""
    is_other_makers = model.provider in VENDORS and model.provider not in ("anthropic", "azure")
    return is_claude(model.id) or not is_other_makers


def has_openais_tools(model: ModelConfig) -> bool:
    """Other servers speak Responses too, and some skip a tool that they lack in silence."""
    is_gpt = "gpt-" in model.id.lower() and "gpt-oss" not in model.id.lower()
    has_them = model.provider in ("openai", "azure", "openrouter", "xai")
    return is_gpt or has_them or model.provider not in VENDORS


def has_novas_tools(model: ModelConfig) -> bool:
    name = model.id.lower()
    return "nova-" in name and not any(f"nova-{it}" in name for it in ("micro", "lite", "pro"))


def makes_images(model: ModelConfig) -> bool:
    """For Gemini, where pictures come from a model of their own and not from a tool."""
    return "image" in model.id.lower() or "banana" in model.id.lower()


def chat_dialect(model: ModelConfig) -> ChatDialect | None:
    """How a Chat Completions server is asked to search. The protocol itself has no one way."""
    name = model.id.lower()
    if model.provider == "openrouter":
        return "openrouter"
    if model.provider == "groq" and "compound" in name:
        return "compound"
    if model.provider == "perplexity" or name.startswith("sonar"):
        return "perplexity"
    return "search_model" if name.startswith("gpt-") and "-search-" in name else None


def needs_responses(model: ModelConfig) -> bool:
    """Whether this is an `openai:` model on Chat Completions, whose tools are on Responses."""
    is_on_chat = model.api == ApiProtocol.OPENAI_COMPLETIONS and chat_dialect(model) is None
    # One from `ModelConfig.custom` has no flags, and its protocol was chosen by hand.
    return is_on_chat and model.provider == "openai" and model.compat is not None


def search_fees(model: ModelConfig, web_searches: int, file_searches: int = 0) -> float:
    """The dollars that one request's searches cost, on top of its tokens."""
    per_thousand = 10.0
    if model.api in _GEMINI and may_demand_signatures(model):
        per_thousand = 14.0
    elif model.api in _GEMINI:  # before Gemini 3 the prompt is billed, however many its queries
        per_thousand, web_searches = 35.0, min(web_searches, 1)
    if model.cost and model.cost.web_search is not None:
        per_thousand = model.cost.web_search
    return (web_searches * per_thousand + file_searches * 2.5) / 1_000
