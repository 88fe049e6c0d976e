"""What OpenAI's models accept. The patterns are for rules, and match a bare id."""

import re


def gpt_from(major: int, minor: int) -> str:
    """The pattern for this version of GPT and every later one."""
    return rf"^gpt-({major}\.([{minor}-9]|\d\d)|[{major + 1}-9]|[12]\d)"


GPT_6_ON = r"^gpt-([6-9]|[12]\d)"
GPT_THINKS = rf"^(o\d|gpt-5|codex)|{GPT_6_ON}"
GPT_PLAIN = r"^(gpt-[34]|chatgpt-)|^gpt-.*-chat"
"""The models that do not reason."""
GPT_LEGACY = r"^gpt-(3|4(-\d+k?)?$)"
NEEDS_RESPONSES = rf"{gpt_from(5, 4)}|codex|^(gpt|o\d).*-(pro|deep-research)$"
"""The models whose tools work only over Responses, at least while they think."""

# Looser than `GPT_PLAIN`, because an Azure deployment has a name such as "prod-GPT4o".
_NEVER_REASONS = r"(?i)gpt-?[34]|chatgpt-|gpt-.*-chat"


def never_reasons(model_id: str) -> bool:
    """Whether the model answers 400 to any mention of reasoning."""
    return bool(re.search(_NEVER_REASONS, model_id))


def refuses_sampling(model_id: str) -> bool:
    """Whether the model refuses a temperature, wherever it is served."""
    return any(f"gpt-{major}" in model_id.lower() for major in range(6, 10))
