"""What models accept, by family. A rule matches ids, and sets fields or compat flags."""

import re
from typing import Any

from yoagent.models._quirks import claude, gpt
from yoagent.models._quirks.gpt import GPT_6_ON, GPT_LEGACY, GPT_PLAIN, GPT_THINKS

Rule = tuple[str, dict[str, Any]]
"""A pattern to search for in a model's bare id, and the fields or compat flags that it sets."""

_TEXT_ONLY = (
    rf"{GPT_LEGACY}|^o[13]-mini|gpt-oss|qwq|qwen3?-(coder|max|32b)|minimax-m[12]|codestral"
    r"|deepseek-(chat|reasoner|r1|v3|v4-(pro|flash)$)|llama-?3[.-][13]|nova-micro|titan-text"
    r"|^glm-(4[.\d]*(?![.\dv])|5(\.[1-3])?$)"
)
MISTRAL = {"call_id_pattern": "[a-zA-Z0-9]{9}", "requires_assistant_after_tool_result": True}

FAMILIES: tuple[Rule, ...] = (
    (r"^claude-(3-7|[a-z]+-([4-9]|\d\d))|^gemini-(2\.5|[3-9])|gpt-oss", {"reasoning": True}),
    (r"^claude-3-", {"max_tokens": 4_096}),
    (r"^claude-3-[57]", {"max_tokens": 8_192}),
    (r"^claude-(3-7|[a-z]+-\d)", {"context_window": 200_000, "max_tokens": 16_000}),
    (GPT_THINKS, {"reasoning": True, "accepts_sampling_params": False}),
    (GPT_PLAIN, {"reasoning": False}),
    (r"^gpt-5-chat", {"accepts_sampling_params": True}),
    (r"^gpt-5\.[2-9]|codex-max", {"max_reasoning_effort": "xhigh"}),
    (GPT_6_ON, {"max_reasoning_effort": "max"}),
    (_TEXT_ONLY, {"image_input": False, "pdf_input": False}),
    (r"(mi[sx]|minis|magis|devs|codes|pix)tral", MISTRAL),  # their chat templates insist
)
"""What holds for a model whoever serves it."""


def accepts_sampling(model_id: str) -> bool:
    """False for the models that refuse a temperature wherever they are served."""
    return not (claude.refuses_sampling(model_id) or gpt.refuses_sampling(model_id))


def settings_for(bare_id: str, rules: tuple[Rule, ...]) -> dict[str, Any]:
    """What the rules that match the id set. A later rule beats an earlier one."""
    settings: dict[str, Any] = {}
    for pattern, values in rules:
        if re.search(pattern, bare_id):
            settings |= values
    return settings
