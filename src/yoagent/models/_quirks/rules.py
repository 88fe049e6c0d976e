"""What models accept, by family. A rule matches ids, and sets fields or compat flags.

Each pattern is open towards later versions, so that a new model is treated as the newest one.
"""

import re
from collections.abc import Iterable
from typing import Any

from yoagent.models._quirks import claude, gpt
from yoagent.models._quirks.gpt import GPT_6_ON, GPT_LEGACY, GPT_PLAIN, GPT_THINKS, gpt_from

# The sources. No vendor was called: these are their own SDKs, and others' tables and clients.
ANTHROPIC_SDK = "anthropic 2.25.0"
OPENAI_SDK = "openai 3.76.1"
GROQ_SDK = "groq 1.7.0"
MISTRAL_SDK = "mistralai 3.14.0"
LITELLM = "litellm 1.115.1"
PYDANTIC_AI = "pydantic-ai 2.84.0"
CRATE = "the Rust crate yoagent 0.27.7"
REPORTS = "public bug reports and other clients"


class Rule:
    """A pattern to search for in a bare id, the evidence, and the fields or flags that it sets."""

    __slots__ = ("pattern", "source", "values")

    def __init__(self, pattern: str, source: str, **values: Any) -> None:
        self.pattern, self.source, self.values = pattern, source, values


EVERY = ""
"""The pattern that matches any id."""
PENALTIES = ("presence_penalty", "frequency_penalty")
TEXT_ONLY: dict[str, Any] = {"image_input": False, "pdf_input": False}
MISTRAL_TEMPLATE: dict[str, Any] = {
    "call_id_pattern": "[a-zA-Z0-9]{9}",
    "requires_assistant_after_tool_result": True,
}

# What holds for a model whoever serves it, under the words that an id of its family has.
FAMILIES: dict[tuple[str, ...], tuple[Rule, ...]] = {
    ("claude",): (
        Rule(r"^claude-(3-7|[a-z]+-([4-9]|\d\d))", ANTHROPIC_SDK, reasoning=True),
        Rule(r"^claude-3-(?!7)", PYDANTIC_AI, max_tokens=4_096),
        Rule(r"^claude-3-5", PYDANTIC_AI, max_tokens=8_192),
        Rule(EVERY, ANTHROPIC_SDK, unsupported_settings=("seed", *PENALTIES)),
    ),
    ("gpt", "codex", *(f"o{number}" for number in range(1, 10))): (
        Rule(GPT_THINKS, PYDANTIC_AI, reasoning=True, accepts_sampling_params=False),
        Rule(GPT_THINKS, OPENAI_SDK, unsupported_settings=("stop",)),
        Rule(GPT_PLAIN, PYDANTIC_AI, reasoning=False),
        Rule(r"^gpt-5-chat", PYDANTIC_AI, accepts_sampling_params=True),
        Rule(rf"{gpt_from(5, 2)}|codex-max", LITELLM, max_reasoning_effort="xhigh"),
        Rule(GPT_6_ON, PYDANTIC_AI, max_reasoning_effort="max"),
        Rule(r"^gpt-.*-pro$", PYDANTIC_AI, min_reasoning_effort="medium"),
        Rule(r"^gpt-5-pro$", PYDANTIC_AI, min_reasoning_effort="high"),
        Rule(r"gpt-oss", LITELLM, reasoning=True),
        Rule(rf"{GPT_LEGACY}|^o[13]-mini|gpt-oss", LITELLM, **TEXT_ONLY),
    ),
    ("gemini", "gemma"): (Rule(r"^gemini-(2\.5|[3-9])|^gemma-?[4-9]", LITELLM, reasoning=True),),
    ("grok",): (
        Rule(EVERY, PYDANTIC_AI, image_types=("image/png", "image/jpeg", "image/webp")),
        Rule(r"^(?!grok-4\.20.*non-reasoning)", PYDANTIC_AI, unsupported_settings=("stop",)),
    ),
    ("tral",): (
        Rule(r"(mi[sx]|minis|magis|devs|codes|pix)tral", PYDANTIC_AI, **MISTRAL_TEMPLATE),
        Rule(r"codestral", PYDANTIC_AI, **TEXT_ONLY),
    ),
    ("muse-",): (
        Rule(
            r"^muse-(spark|wonder|ember)",
            PYDANTIC_AI,
            supports_forced_tool_choice=False,
            supports_tool_choice_none=False,
        ),
    ),
    ("qw",): (Rule(r"qwq|qwen3?-(coder|max|32b)", LITELLM, **TEXT_ONLY),),
    ("minimax",): (Rule(r"minimax-m[12]", LITELLM, **TEXT_ONLY),),
    ("deepseek",): (Rule(r"deepseek-(chat|reasoner|r1|v3|v4-(pro|flash)$)", LITELLM, **TEXT_ONLY),),
    ("glm",): (Rule(r"^glm-(4[.\d]*(?![.\dv])|5(\.[1-3])?$)", LITELLM, **TEXT_ONLY),),
    ("llama", "nova", "titan"): (
        Rule(r"llama-?3[.-][13]|nova-micro|titan-text", LITELLM, **TEXT_ONLY),
    ),
}


def family_rules(bare_id: str) -> list[Rule]:
    """The rules of the id's family. Other families' patterns are never compiled."""
    found = (rules for words, rules in FAMILIES.items() if any(w in bare_id for w in words))
    return [rule for rules in found for rule in rules]


def accepts_sampling(model_id: str) -> bool:
    """False for the models that refuse a temperature wherever they are served."""
    return not (claude.refuses_sampling(model_id) or gpt.refuses_sampling(model_id))


def settings_for(bare_id: str, rules: Iterable[Rule]) -> dict[str, Any]:
    """What the rules that match the id set. A later rule wins, but unsupported settings add up."""
    settings: dict[str, Any] = {}
    unsupported: set[str] = set()
    for rule in rules:
        if re.search(rule.pattern, bare_id):
            settings |= rule.values
            unsupported.update(rule.values.get("unsupported_settings", ()))
    return settings | {"unsupported_settings": tuple(sorted(unsupported))}
