"""Request options that several protocols express in the same way."""

import base64
import hashlib

from yoagent._support import jsonio
from yoagent.errors import ConfigError
from yoagent.messages import File, Image, Text, ToolResultMessage
from yoagent.models import AnthropicCompat, OpenAiCompat, ThinkingLevel
from yoagent.models._quirks import claude
from yoagent.providers._base import Json, StreamConfig

_EFFORTS = ("low", "medium", "high", "xhigh", "max")
_BUDGETS = {"low": 1_024, "medium": 2_048, "high": 8_192, "xhigh": 16_384, "max": 30_720}
_ROOM_TO_ANSWER = 4_096  # tokens, after a thinking budget has been spent
_EFFORT_OF = {ThinkingLevel(effort): effort for effort in _EFFORTS} | {ThinkingLevel.MINIMAL: "low"}


def openai_effort(config: StreamConfig, compat: OpenAiCompat) -> str | None:
    """The reasoning effort that the model takes for this thinking level. None if it is off."""
    effort = _EFFORT_OF.get(config.thinking_level)
    if effort is None:
        return None
    effort = "high" if effort in compat.skipped_efforts else effort
    effort = max(effort, compat.min_reasoning_effort, key=_EFFORTS.index)
    return min(effort, compat.max_reasoning_effort, key=_EFFORTS.index)


def claude_thinking(
    config: StreamConfig, compat: AnthropicCompat, *, in_foreign_exchange: bool
) -> tuple[Json, int]:
    """The body fields that ask Claude to think, and the `max_tokens` that leaves room for it."""
    max_tokens = config.max_tokens or config.model.max_tokens or 8_192
    effort = _EFFORT_OF.get(config.thinking_level)
    adaptive = {"type": "adaptive"}
    if claude.omits_thinking(config.model.id):
        adaptive["display"] = "summarized"
    if effort and compat.adaptive_thinking:
        if effort == "xhigh" and not compat.supports_xhigh_effort:
            effort = "high"
        return {"thinking": adaptive, "output_config": {"effort": effort}}, max_tokens
    if compat.adaptive_thinking and claude.narrates_in_thinking(config.model.id):
        return {"thinking": adaptive}, max_tokens  # what it does anyway, but shown
    # With a budget, an exchange must open with signed thinking, which another model's lacks.
    if effort and not in_foreign_exchange:
        budget = _BUDGETS[effort]
        fields = {"thinking": {"type": "enabled", "budget_tokens": budget}}
        if config.max_tokens is None:
            return fields, max(max_tokens, budget + _ROOM_TO_ANSWER)
        return fields, max_tokens if max_tokens > budget else budget + 1_024
    return {}, max_tokens


def check_forcing(config: StreamConfig, *, supported: bool, while_thinking: bool = True) -> None:
    """Refuse a forced tool call that the server would refuse, or worse, ignore."""
    if config.tool_choice in ("auto", "none"):
        return
    name = config.model.id
    if not supported:
        raise ConfigError(f"{name} cannot be forced to call a tool. Ask for it in the prompt.")
    if not while_thinking and config.thinking_level is not ThinkingLevel.OFF:
        raise ConfigError(f"{name} cannot be forced to call a tool while thinking. Turn one off.")


def offers_tools(config: StreamConfig, compat: OpenAiCompat) -> bool:
    """Whether the request lists its tools. Not for a "none" that the server does not take."""
    has_tools = bool(config.tools or config.server_tools)
    return has_tools and (config.tool_choice != "none" or compat.supports_tool_choice_none)


def temperature(config: StreamConfig) -> float | None:
    return config.temperature if config.model.accepts_sampling_params else None


def cache_control(config: StreamConfig) -> Json:
    ttl = config.cache.ttl
    return {"type": "ephemeral", "ttl": ttl} if ttl else {"type": "ephemeral"}


def with_schema_in_prompt(config: StreamConfig) -> StreamConfig:
    """The request, with its output schema also written out in the system prompt."""
    instruction = (
        "Your final answer must be one JSON object, with no other text, that matches this "
        f"JSON Schema:\n{jsonio.encode(config.output_schema).decode()}"
    )
    prompt = f"{config.system_prompt}\n\n{instruction}".lstrip()
    return config.replace(system_prompt=prompt, system_prefix=config.system_prefix.lstrip())


def system_parts(config: StreamConfig) -> list[str]:
    """The system prompt in the parts that are cached apart: its shared prefix, then the rest.

    With no prefix there is one part, and with no prompt none. No part is blank.
    """
    prompt, prefix = config.system_prompt, config.system_prefix
    if prefix.strip() and prompt.startswith(prefix):
        rest = prompt.removeprefix(prefix)
        if rest.strip():
            return [prefix, rest]
    return [prompt] if prompt.strip() else []


def prompt_cache_key(config: StreamConfig) -> str | None:
    """OpenAI's key that routes requests with the same start to the machine that has it cached."""
    if not config.cache.enabled:
        return None
    parts = system_parts(config)
    if config.cache.session_key or not parts:
        return config.cache.session_key
    return "yo-" + hashlib.sha256(parts[0].strip().encode(errors="replace")).hexdigest()[:16]


def openai_cache_fields(config: StreamConfig, compat: OpenAiCompat) -> Json:
    if not config.cache.enabled and compat.supports_prompt_cache_options:
        return {"prompt_cache_options": {"mode": "explicit"}}  # and nothing is marked
    if compat.supports_prompt_cache_key and (key := prompt_cache_key(config)):
        return {"prompt_cache_key": key}
    return {}


def turns_to_cache(config: StreamConfig, count: int) -> list[int]:
    """Which of the last `count` turns get a cache mark, as negative indexes.

    At most two: Claude takes four marks, and the system prompt may have the other two.
    """
    # With tools, another request is about to follow, so the last message is worth caching.
    positions = (-2, -1) if config.tools or config.server_tools else (-2,)
    return [position for position in positions if count >= -position]


def result_text(result: ToolResultMessage) -> str:
    """A result's text, for protocols that have no flag to mark it as an error."""
    text = "\n".join([block.text for block in result.content if isinstance(block, Text)])
    return f"Error: {text}" if result.is_error else text


def data_url(block: Image | File) -> str:
    """An attachment's own URL, or else a `data:` URL that holds it."""
    return block.url or f"data:{block.mime_type};base64,{base64.b64encode(block.data).decode()}"


def without_none(**fields: object) -> Json:
    """A JSON object of the fields that are not None."""
    return {key: value for key, value in fields.items() if value is not None}
