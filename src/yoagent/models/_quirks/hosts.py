"""What each vendor's server accepts, by model. These rules apply in order, after `FAMILIES`."""

import re
from typing import Any

from yoagent.models._enums import ApiProtocol
from yoagent.models._quirks.gpt import GPT_LEGACY, GPT_PLAIN, GPT_THINKS, NEEDS_RESPONSES, gpt_from
from yoagent.models._quirks.rules import (
    ANTHROPIC_SDK,
    CRATE,
    EVERY,
    GROQ_SDK,
    LITELLM,
    MISTRAL_SDK,
    MISTRAL_TEMPLATE,
    OPENAI_SDK,
    PENALTIES,
    PYDANTIC_AI,
    REPORTS,
    Rule,
)

_MESSAGES = ApiProtocol.ANTHROPIC_MESSAGES
_RESPONSES = ApiProtocol.OPENAI_RESPONSES

# A schema there constrains the whole reply, or is refused beside tools.
_SCHEMA_ALONE: dict[str, Any] = {"supports_json_schema": True, "json_schema_with_tools": False}
_REPLAYS_THINKING: dict[str, Any] = {"reasoning": True, "replays_reasoning_content": True}
_MINIMAX_THINKING: dict[str, Any] = {
    "reasoning": True,
    "inline_think_tags": True,
    "thinking_in_content": "tags",
}
_NO_TIERS: dict[str, Any] = {"unsupported_settings": ("service_tier",)}
_NO_TOP_K = Rule(EVERY, OPENAI_SDK, unsupported_settings=("top_k",))

_GPT = (
    Rule(
        EVERY,
        OPENAI_SDK,
        supports_developer_role=True,
        max_tokens_field="max_completion_tokens",
        supports_store=True,
        supports_prompt_cache_key=True,
        supports_json_schema=True,
        supports_reasoning_effort=True,
    ),
    Rule(r"^(?!claude)", OPENAI_SDK, unsupported_settings=("top_k",)),
    Rule(GPT_PLAIN, PYDANTIC_AI, supports_reasoning_effort=False),
    Rule(rf"{GPT_LEGACY}|^gpt-4-|^chatgpt-", LITELLM, supports_json_schema=False),
    Rule(gpt_from(5, 6), OPENAI_SDK, supports_prompt_cache_options=True),
    Rule(gpt_from(6, 2), PYDANTIC_AI, instructions_as_message=True),
)
_OPEN_WEIGHTS = (
    Rule(r"qwen-?3|qwq|deepseek-r1|minimax-m", REPORTS, inline_think_tags=True),
    Rule(r"gpt-oss", GROQ_SDK, supports_reasoning_effort=True),
)
# llama.cpp turns a schema into a grammar, and shows none of it to the model.
_OWN_MACHINE = (*_OPEN_WEIGHTS, Rule(EVERY, REPORTS, **_SCHEMA_ALONE, hides_json_schema=True))


def _opencode(*, over_messages: str) -> tuple[Rule, ...]:
    return (
        Rule(over_messages, LITELLM, api=_MESSAGES, reasoning=True, bearer_auth=True),
        Rule(
            r"^(gpt|grok|muse-spark)-",
            LITELLM,
            api=_RESPONSES,
            reasoning=True,
            supports_reasoning_effort=True,
        ),
        Rule(r"^gpt-", CRATE, supports_json_schema=True, supports_prompt_cache_key=True),
        Rule(gpt_from(6, 2), PYDANTIC_AI, instructions_as_message=True),
        Rule(r"^(gpt|claude)-", CRATE, pdf_input=True),
        Rule(r"^(deepseek|glm|kimi)-", CRATE, **_REPLAYS_THINKING),
        Rule(r"^minimax-", REPORTS, **_MINIMAX_THINKING),
    )


HOST_RULES: dict[str, tuple[Rule, ...]] = {
    "anthropic": (Rule(r"^(?!claude-3-(?!7))", ANTHROPIC_SDK, reasoning=True),),
    "openai": (*_GPT, Rule(NEEDS_RESPONSES, REPORTS, api=_RESPONSES)),
    "openai-responses": (
        *_GPT,
        Rule(EVERY, CRATE, reasoning=True),
        Rule(GPT_PLAIN, PYDANTIC_AI, reasoning=False),
    ),
    "google": (Rule(EVERY, REPORTS, unsupported_settings=PENALTIES),),
    "xai": (
        _NO_TOP_K,
        Rule(EVERY, CRATE, supports_json_schema=True, supports_reasoning_effort=True),
        Rule(EVERY, CRATE, max_reasoning_effort="xhigh"),
        Rule(r"^grok-(3-mini|4\.[35](?!\d))", PYDANTIC_AI, max_reasoning_effort="high"),
        Rule(r"^grok-3-mini", PYDANTIC_AI, skipped_efforts=("medium",)),
        Rule(
            r"^grok-(3-mini|code|build|[4-9])(?!.*non-reasoning)",
            REPORTS,
            reasoning=True,
            unsupported_settings=PENALTIES,
        ),
        Rule(
            r"^grok-(2|3$|4(-|$)|4\.1|4\.20|code|build-0)",
            PYDANTIC_AI,
            supports_reasoning_effort=False,
        ),
        Rule(r"^grok-(3|code)", CRATE, image_input=False),
    ),
    "groq": (
        *_OPEN_WEIGHTS,
        Rule(EVERY, GROQ_SDK, unsupported_settings=("top_k", *PENALTIES)),
        Rule(r"gpt-oss", REPORTS, **_SCHEMA_ALONE),
    ),
    "cerebras": (*_OPEN_WEIGHTS, _NO_TOP_K, Rule(EVERY, REPORTS, **_SCHEMA_ALONE)),
    "deepseek": (
        _NO_TOP_K,
        Rule(EVERY, CRATE, **_REPLAYS_THINKING, thinking_switch="thinking", max_tokens=384_000),
        Rule(EVERY, CRATE, supports_reasoning_effort=True, max_reasoning_effort="max"),
        Rule(EVERY, CRATE, forces_tools_while_thinking=False, skipped_efforts=("xhigh",)),
    ),
    "mistral": (
        # It refuses any field that it does not know, and reports usage unasked.
        Rule(EVERY, MISTRAL_SDK, supports_usage_in_streaming=False, seed_field="random_seed"),
        Rule(EVERY, MISTRAL_SDK, thinking_in_content="chunks"),
        Rule(EVERY, REPORTS, **MISTRAL_TEMPLATE, **_SCHEMA_ALONE),
        Rule(
            r"^m(istral|agistral)-(small|medium)-(latest|2[6-9]\d\d|3[.-]5|[4-9])"
            r"|^mistral-medium(-3)?$",
            PYDANTIC_AI,
            reasoning=True,
            supports_reasoning_effort=True,
            min_reasoning_effort="high",
        ),
        Rule(
            r"^mistral-large-([4-9]|latest)",
            PYDANTIC_AI,
            reasoning=True,
            supports_reasoning_effort=True,
        ),
        Rule(
            r"glm-(?!5-2)|^deepseek-v",
            PYDANTIC_AI,
            supports_reasoning_effort=True,
            skipped_efforts=("medium",),
        ),
    ),
    "minimax": (_NO_TOP_K, Rule(r"^minimax-m", REPORTS, **_MINIMAX_THINKING)),
    "zai": (
        _NO_TOP_K,
        Rule(EVERY, CRATE, **_REPLAYS_THINKING, supports_reasoning_effort=True),
        Rule(EVERY, REPORTS, supports_forced_tool_choice=False, supports_tool_choice_none=False),
        # Later models always think, and refuse to be told not to.
        Rule(r"^glm-(4|5(?!\.[3-9]))", PYDANTIC_AI, thinking_switch="thinking"),
        Rule(r"^glm-(5\.[3-9]|[6-9])", PYDANTIC_AI, skipped_efforts=("medium",)),
        Rule(r"^glm-(5\.[3-9]|[6-9])", CRATE, max_tokens=128_000),
    ),
    "qwen": (
        Rule(EVERY, CRATE, reasoning=True, thinking_switch="enable_thinking"),
        Rule(EVERY, REPORTS, forces_tools_while_thinking=False),
        Rule(r"^qwen(3\.[89]|[4-9])[.\d]*-[a-z]", CRATE, max_tokens=131_072),
    ),
    "meta": (
        _NO_TOP_K,
        Rule(EVERY, CRATE, reasoning=True, supports_reasoning_effort=True, max_tokens=131_072),
        Rule(EVERY, CRATE, max_tokens_field="max_completion_tokens"),
        Rule(
            EVERY, PYDANTIC_AI, supports_forced_tool_choice=False, supports_tool_choice_none=False
        ),
    ),
    "openrouter": (
        # It turns a PDF into text for a model that takes none.
        Rule(EVERY, REPORTS, pdf_input=True, thinking_switch="reasoning"),
        Rule(EVERY, CRATE, max_tokens_field="max_completion_tokens"),
        # An open model's hosts have different ceilings, and a limit would rule some of them out.
        Rule(r"^(?!claude|gpt-\d|o\d|gemini|grok)", REPORTS, max_tokens=None),
        Rule(r"^claude-", PYDANTIC_AI, supports_cache_control=True),
        Rule(rf"{GPT_THINKS}|^gpt-4[o.]|^grok-", PYDANTIC_AI, supports_json_schema=True),
        Rule(r"^gemini-", REPORTS, **_SCHEMA_ALONE),
    ),
    "opencode-zen": _opencode(over_messages=r"^(claude-|qwen)"),
    "opencode-go": _opencode(over_messages=r"^(claude-|qwen|minimax-m(2|3$))"),
    "azure": (*_GPT, Rule(r"^claude-", ANTHROPIC_SDK, api=_MESSAGES, **_NO_TIERS)),
    "vertex": (
        Rule(r"^claude-", ANTHROPIC_SDK, api=_MESSAGES, raw_predict=True, **_NO_TIERS),
        Rule(r"^gemini-(?![12]\.)", REPORTS, unsupported_settings=PENALTIES),
    ),
    "bedrock": (
        # Converse offers typed output for only these two generations of Claude.
        Rule(r"^claude-(?![a-z]+-4-[56]$)", LITELLM, native_structured_output=False),
        # With no limit, Converse allows the model's own most.
        Rule(r"^(?!claude-)", REPORTS, max_tokens=None),
        Rule(r"^gpt-", PYDANTIC_AI, pdf_input=False),
    ),
    "ollama": (
        *_OWN_MACHINE,
        _NO_TOP_K,
        Rule(EVERY, CRATE, requires_assistant_after_tool_result=True),
    ),
    "local": _OWN_MACHINE,
}


def is_unsupported(vendor_name: str, bare_id: str) -> bool:
    """Whether the vendor serves this model over a protocol that we do not speak to it."""
    return vendor_name.startswith("opencode-") and bool(re.search(r"^(gemini|jev)-", bare_id))
