"""The body of a Messages request."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from yoagent.messages import (
    Content,
    File,
    Image,
    ServerToolCall,
    ServerToolResult,
    Text,
    ToolCall,
    ToolResultMessage,
    UserMessage,
)
from yoagent.models import AnthropicCompat
from yoagent.models._config import compat_of
from yoagent.providers import _options as options
from yoagent.providers._base import Json, StreamConfig
from yoagent.providers._history import History, add_turn
from yoagent.providers._repair import Sendable
from yoagent.providers._settings import refused_by_claude, service_tier, setting_fields
from yoagent.providers._strict import claude_schema
from yoagent.tools import Tool

_UNCACHEABLE = ("thinking", "redacted_thinking")
_VERTEX_VERSION = "vertex-2023-10-16"
_SETTINGS = {
    "top_p": "top_p",
    "top_k": "top_k",
    "stop": "stop_sequences",
    "service_tier": "service_tier",
    "parallel_tool_calls": "parallel_tool_calls",
}
# "auto" uses priority capacity if the account has any. There is no flex tier.
_SERVICE_TIERS = {"default": "standard_only", "priority": "auto"}


def build_body(config: StreamConfig, history: History) -> Json:
    compat = compat_of(config.model, AnthropicCompat)
    options.check_forcing(
        config,
        supported=compat.supports_forced_tool_choice,
        while_thinking=compat.adaptive_thinking,
    )
    thinking, max_tokens = options.claude_thinking(
        config, compat, in_foreign_exchange=history.repair.in_foreign_exchange
    )
    body: Json = {"model": config.model.id, "max_tokens": max_tokens, "stream": True, **thinking}
    if compat.raw_predict:
        del body["model"]
        body["anthropic_version"] = _VERTEX_VERSION
    body |= _setting_fields(config, is_thinking=bool(thinking))
    is_parallel = body.pop("parallel_tool_calls", True)
    # Claude refuses a temperature while it thinks.
    if not thinking and (temperature := options.temperature(config)) is not None:
        body["temperature"] = temperature
    if schema := claude_schema(config.output_schema):
        body.setdefault("output_config", {})["format"] = {"type": "json_schema", "schema": schema}
    if config.tools:
        body["tools"] = history.tools(lambda: [_encode_tool(tool) for tool in config.tools])
        choice = config.tool_choice
        if isinstance(choice, Tool):
            body["tool_choice"] = {"type": "tool", "name": choice.name}
        elif choice != "auto":
            body["tool_choice"] = {"type": "any" if choice == "required" else "none"}
        if not is_parallel:
            body.setdefault("tool_choice", {"type": "auto"})["disable_parallel_tool_use"] = True

    mark = {"cache_control": options.cache_control(config)} if config.cache.enabled else {}
    if parts := options.system_parts(config):
        body["system"] = [{"type": "text", "text": part, **mark} for part in parts]
    recent = list(history.recent)
    if mark:
        for position in options.turns_to_cache(config, len(recent)):
            recent[position] = _marked(recent[position], mark)
    body["messages"] = [*history.settled, *recent]
    return body


def _setting_fields(config: StreamConfig, *, is_thinking: bool) -> Json:
    refused = refused_by_claude(config, is_thinking=is_thinking)
    if service_tier(config) == "flex":
        refused.append("service_tier")
    fields = setting_fields(config, _SETTINGS, refused)
    if tier := fields.get("service_tier"):
        fields["service_tier"] = _SERVICE_TIERS.get(tier, tier)
    return fields


def _marked(turn: Json, mark: Json) -> Json:
    """A copy, with the mark on the last block that can take one. Repair ensures there is one."""
    blocks, last = list(turn["content"]), -1
    while blocks[last]["type"] in _UNCACHEABLE:
        last -= 1
    blocks[last] = blocks[last] | mark
    return turn | {"content": blocks}


def _encode_tool(tool: Tool) -> Json:
    return {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}


def encode_messages(messages: Sequence[Sendable]) -> list[Json]:
    turns: list[Json] = []
    for message in _with_failed_results_as_text(messages):
        blocks = [encoded for block in message.content if (encoded := _encode_block(block))]
        if isinstance(message, ToolResultMessage):
            result = {"type": "tool_result", "tool_use_id": message.tool_call_id, "content": blocks}
            add_turn(turns, "user", [result | {"is_error": True} if message.is_error else result])
        else:
            add_turn(turns, message.role, blocks)
    return turns


def _with_failed_results_as_text(messages: Sequence[Sendable]) -> Iterator[Sendable]:
    """A failed result may hold only text, so its attachments follow the reply's last result."""
    moved: list[Content] = []
    for message in messages:
        if moved and not isinstance(message, ToolResultMessage):
            yield UserMessage(moved)
            moved = []
        is_failed = isinstance(message, ToolResultMessage) and message.is_error
        attached = [b for b in message.content if isinstance(b, Image | File)] if is_failed else []
        if attached and isinstance(message, ToolResultMessage):
            moved += Text(f"Attached to the result of {message.tool_name}:"), *attached
            texts = [block for block in message.content if isinstance(block, Text)]
            message = replace(message, content=tuple(texts or [Text("(See the attachment.)")]))
        yield message
    if moved:
        yield UserMessage(moved)


def _encode_block(block: Content) -> Json | None:
    if isinstance(block, Text):
        return {"type": "text", "text": block.text}
    if isinstance(block, ToolCall):
        return {"type": "tool_use", "id": block.id, "name": block.name, "input": block.arguments}
    if isinstance(block, Image | File):
        source = {"type": "base64", "media_type": block.mime_type, "data": block.data}
        if isinstance(block, Image):
            return {"type": "image", "source": source}
        return options.without_none(type="document", source=source, title=block.name or None)
    if isinstance(block, ServerToolCall | ServerToolResult):
        return None
    if block.redacted:
        return {"type": "redacted_thinking", "data": block.redacted}
    if block.signature:
        return {"type": "thinking", "thinking": block.thinking, "signature": block.signature}
    return None
