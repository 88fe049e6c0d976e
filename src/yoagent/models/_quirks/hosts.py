"""What each vendor's server accepts, by model. These rules apply in order, after `FAMILIES`."""

import re

from yoagent.models._enums import ApiProtocol
from yoagent.models._quirks.gpt import GPT_LEGACY, GPT_PLAIN, GPT_THINKS, NEEDS_RESPONSES
from yoagent.models._quirks.rules import MISTRAL, Rule

_MESSAGES = ApiProtocol.ANTHROPIC_MESSAGES
_RESPONSES = ApiProtocol.OPENAI_RESPONSES

EVERY = ""
"""The pattern that matches any id."""

GPT: tuple[Rule, ...] = (
    (
        EVERY,
        {
            "supports_developer_role": True,
            "max_tokens_field": "max_completion_tokens",
            "supports_store": True,
            "supports_prompt_cache_key": True,
            "supports_json_schema": True,
            "supports_reasoning_effort": True,
        },
    ),
    (GPT_PLAIN, {"supports_reasoning_effort": False}),
    (rf"{GPT_LEGACY}|^gpt-4-|^chatgpt-", {"supports_json_schema": False}),
)
OPEN_WEIGHTS: tuple[Rule, ...] = (
    (r"qwen-?3|qwq|deepseek-r1|minimax-m", {"inline_think_tags": True}),
    (r"gpt-oss", {"supports_reasoning_effort": True}),
)
# A schema there constrains the whole reply, or is refused beside tools.
SCHEMA_WITHOUT_TOOLS = {"supports_json_schema": True, "json_schema_with_tools": False}
REPLAYS_THINKING = {"reasoning": True, "replays_reasoning_content": True}


def _opencode(*, over_messages: str) -> tuple[Rule, ...]:
    responses = {"api": _RESPONSES, "reasoning": True, "supports_reasoning_effort": True}
    return (
        (over_messages, {"api": _MESSAGES, "reasoning": True, "bearer_auth": True}),
        (r"^(gpt|grok|muse-spark)-", responses),
        (r"^gpt-", {"supports_json_schema": True, "supports_prompt_cache_key": True}),
        (r"^(gpt|claude)-", {"pdf_input": True}),
        (r"^(deepseek|glm|kimi)-", REPLAYS_THINKING),
        (r"^minimax-", {"reasoning": True, "inline_think_tags": True}),
    )


HOST_RULES: dict[str, tuple[Rule, ...]] = {
    "anthropic": ((r"^(?!claude-3-(?!7))", {"reasoning": True}),),
    "openai": (*GPT, (NEEDS_RESPONSES, {"api": _RESPONSES, "max_tokens": 16_000})),
    "openai-responses": (*GPT, (EVERY, {"reasoning": True}), (GPT_PLAIN, {"reasoning": False})),
    "xai": (
        (EVERY, {"supports_json_schema": True, "supports_reasoning_effort": True}),
        (r"^(?!grok-3-mini)", {"max_reasoning_effort": "xhigh"}),
        (r"^grok-(3-mini|code|[4-9])(?!.*non-reasoning)", {"reasoning": True}),
        (r"^grok-(2|3$|4(-|$)|4\.1|4\.20|code)", {"supports_reasoning_effort": False}),
        (r"^grok-(3|code)", {"image_input": False}),
    ),
    "groq": (*OPEN_WEIGHTS, (r"gpt-oss", SCHEMA_WITHOUT_TOOLS)),
    "cerebras": (*OPEN_WEIGHTS, (EVERY, SCHEMA_WITHOUT_TOOLS)),
    "deepseek": (
        (EVERY, REPLAYS_THINKING | {"thinking_switch": "thinking"}),
        (EVERY, {"supports_reasoning_effort": True, "max_reasoning_effort": "max"}),
        (EVERY, {"forces_tools_while_thinking": False, "skipped_efforts": ("xhigh",)}),
    ),
    # It refuses any field that it does not know, and reports usage unasked.
    "mistral": ((EVERY, MISTRAL | SCHEMA_WITHOUT_TOOLS | {"supports_usage_in_streaming": False}),),
    "minimax": ((r"^minimax-m", {"reasoning": True, "inline_think_tags": True}),),
    "zai": (
        (EVERY, REPLAYS_THINKING | {"supports_forced_tool_choice": False}),
        (EVERY, {"supports_reasoning_effort": True}),
        # Later models always think, and refuse to be told not to.
        (r"^glm-(4|5(?!\.[3-9]))", {"thinking_switch": "thinking"}),
        (r"^glm-5\.[3-9]", {"skipped_efforts": ("medium",)}),
    ),
    "qwen": (
        (EVERY, {"reasoning": True, "thinking_switch": "enable_thinking"}),
        (EVERY, {"forces_tools_while_thinking": False}),
    ),
    "meta": (
        (EVERY, {"reasoning": True, "supports_reasoning_effort": True}),
        (EVERY, {"max_tokens_field": "max_completion_tokens"}),
    ),
    "openrouter": (
        # It turns a PDF into text for a model that takes none.
        (EVERY, {"pdf_input": True, "thinking_switch": "reasoning"}),
        (EVERY, {"max_tokens_field": "max_completion_tokens"}),
        (r"^claude-", {"supports_cache_control": True}),
        (rf"{GPT_THINKS}|^gpt-4[o.]|^grok-", {"supports_json_schema": True}),
        (r"^gemini-", SCHEMA_WITHOUT_TOOLS),
    ),
    "opencode-zen": _opencode(over_messages=r"^(claude-|qwen)"),
    "opencode-go": _opencode(over_messages=r"^(qwen|minimax-)"),
    "azure": GPT,
    # Converse offers typed output for only these two generations of Claude.
    "bedrock": ((r"^claude-(?![a-z]+-4-[56]$)", {"native_structured_output": False}),),
    "ollama": (
        *OPEN_WEIGHTS,
        (EVERY, SCHEMA_WITHOUT_TOOLS | {"requires_assistant_after_tool_result": True}),
    ),
    "local": (*OPEN_WEIGHTS, (EVERY, SCHEMA_WITHOUT_TOOLS)),
}

_UNSUPPORTED = {
    "opencode-zen": r"^(gemini|jev)-",
    "opencode-go": r"^(gemini|jev)-",
    "vertex": r"^claude-",
}


def is_unsupported(vendor_name: str, bare_id: str) -> bool:
    """Whether the vendor serves this model over a protocol that we do not speak to it."""
    pattern = _UNSUPPORTED.get(vendor_name)
    return pattern is not None and bool(re.search(pattern, bare_id))
