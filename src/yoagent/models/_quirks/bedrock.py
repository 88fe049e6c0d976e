"""What each family accepts on Bedrock. Converse is one API, but refuses what a model lacks.

The sources are the service model of botocore 1.45.8, and the profiles of pydantic-ai 2.84.0.
"""

import re
from collections.abc import Callable
from typing import Any, Literal

from msgspec import Struct

from yoagent.messages import File, Image, Text
from yoagent.models._compat import AnthropicCompat, Effort
from yoagent.models._config import ModelConfig, compat_of
from yoagent.models._quirks import claude

Json = dict[str, Any]


class Family(Struct, frozen=True, kw_only=True):
    """What a family of models accepts over Converse. The defaults suit any model."""

    claude: AnthropicCompat | None = None
    """Set for a Claude model that can think."""
    effort_fields: Callable[[str], Json] | None = None
    """How another model is asked to think."""
    max_effort: Effort = "high"
    unbounded_at_high_effort: bool = False
    """At that effort, an output limit or a temperature is refused."""
    takes_temperature: bool = True
    takes_stop: bool = False
    can_be_forced: bool = True
    native_output: Literal["never", "without_tools", "always"] = "never"
    cache_points: Literal["nowhere", "after_text", "anywhere"] = "nowhere"
    cache_ttl: bool = False
    result_status: bool = False
    in_result: tuple[type, ...] = ()
    """The attachments that a tool result may hold. Others follow it."""
    beside_result: tuple[type, ...] = (Text, Image, File)
    """What may share a turn with a tool result."""


def _flat(effort: str) -> Json:
    return {"reasoning_effort": effort}


def _nested(effort: str) -> Json:
    return {"reasoning": {"effort": effort}}


def _only_high(effort: str) -> Json:
    return _flat("high")  # any other value turns thinking off


def _nova(effort: str) -> Json:
    return {"reasoningConfig": {"type": "enabled", "maxReasoningEffort": effort}}


# The first pattern found in the id wins. An id may have a region's prefix, or be an ARN.
_FAMILIES = {
    r"amazon\.nova-2": Family(
        effort_fields=_nova,
        unbounded_at_high_effort=True,
        takes_stop=True,
        cache_points="after_text",
        result_status=True,
        in_result=(Image,),
    ),
    r"amazon\.nova": Family(
        takes_stop=True, cache_points="after_text", result_status=True, in_result=(Image,)
    ),
    r"openai\.gpt-oss": Family(effort_fields=_flat),
    r"openai\.gpt": Family(effort_fields=_nested, max_effort="max", takes_temperature=False),
    r"xai\.grok": Family(effort_fields=_nested, max_effort="xhigh", takes_temperature=False),
    r"qwen\.qwen3-coder|minimax\.minimax-m2|moonshot(ai)?\.": Family(native_output="without_tools"),
    r"qwen\.qwen3": Family(
        effort_fields=lambda effort: {"reasoning_config": effort}, native_output="without_tools"
    ),
    r"zai\.glm-5\.3": Family(effort_fields=_flat, max_effort="max", native_output="without_tools"),
    r"zai\.glm": Family(effort_fields=_only_high, native_output="without_tools"),
    r"deepseek\.v3\.2": Family(effort_fields=_only_high),
    r"mistral\.": Family(beside_result=()),
    r"meta\.llama|writer\.": Family(can_be_forced=False, beside_result=()),
    r"amazon\.titan|ai21\.|cohere\.|deepseek\.r1": Family(can_be_forced=False),
}


def family_of(model: ModelConfig) -> Family:
    """The family that the model's id names.

    Compat flags mark a model as Claude even if its id, such as a profile's ARN, does not.
    """
    model_id = model.id.lower()
    if model.compat is None and not claude.is_claude(model_id):
        return next((f for name, f in _FAMILIES.items() if re.search(name, model_id)), Family())
    version = claude.assumed_version(model_id)
    if model.compat is None:  # Bedrock does not offer typed output for the later models
        native = (4, 5) <= version < (4, 7)
        compat = AnthropicCompat.for_model(model_id, native_structured_output=native)
    else:
        compat = compat_of(model, AnthropicCompat)
    return Family(
        claude=compat if version >= (3, 7) else None,
        takes_stop=True,
        can_be_forced=compat.supports_forced_tool_choice,
        native_output="always" if compat.native_structured_output else "never",
        cache_points="anywhere" if version >= (3, 7) else "nowhere",
        cache_ttl=version >= (4, 5),
        result_status=True,
        in_result=(Image, File),
        beside_result=(Text, Image),
    )
