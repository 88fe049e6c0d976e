"""Requests, replies and messages as attributes of OpenTelemetry's `gen_ai.*` conventions."""

import json
from collections.abc import Iterable
from typing import Any, TypeAlias, assert_never
from urllib.parse import urlsplit

from yoagent import (
    AssistantMessage,
    Content,
    ExtensionMessage,
    File,
    Image,
    Message,
    ServerToolCall,
    ServerToolResult,
    StopReason,
    StreamConfig,
    Text,
    Thinking,
    ToolCall,
    ToolResultMessage,
    Usage,
    to_data,
)
from yoagent._support.jsonio import well_formed

Attributes: TypeAlias = dict[str, Any]

_PROVIDERS = {  # those that the conventions spell differently
    "azure": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "google": "gcp.gemini",
    "mistral": "mistral_ai",
    "vertex": "gcp.vertex_ai",
    "xai": "x_ai",
}
_FINISH_REASONS = {StopReason.TOOL_USE: "tool_call", StopReason.REFUSAL: "content_filter"}


def of_model(provider: str, model_id: str) -> Attributes:
    return {
        "gen_ai.provider.name": _PROVIDERS.get(provider, provider),
        "gen_ai.request.model": model_id,
    }


def of_request(request: StreamConfig) -> Attributes:
    url = urlsplit(request.model.base_url)
    return {
        "gen_ai.request.stream": True,
        "gen_ai.request.max_tokens": request.max_tokens or request.model.max_tokens,
        "gen_ai.request.temperature": request.temperature,
        "gen_ai.output.type": "json" if request.output_schema else None,
        "server.address": url.hostname,
        "server.port": url.port or {"http": 80, "https": 443}.get(url.scheme),
        "yoagent.purpose": request.purpose,
    }


def of_spend(usage: Usage, cost_usd: float | None) -> Attributes:
    if not usage.total_tokens:
        return {}  # nothing was reported, which is not to say that nothing was used
    return {
        "gen_ai.usage.input_tokens": usage.input + usage.cache_read + usage.cache_write,
        "gen_ai.usage.output_tokens": usage.output,
        "gen_ai.usage.cache_read.input_tokens": usage.cache_read,
        "gen_ai.usage.cache_write.input_tokens": usage.cache_write,
        "yoagent.cost_usd": cost_usd,
    }


def of_reply(reply: AssistantMessage) -> Attributes:
    server_calls = [block.name for block in reply.content if isinstance(block, ServerToolCall)]
    return of_spend(reply.usage, reply.cost_usd) | {
        "yoagent.server_tool_calls": server_calls or None,
        "gen_ai.response.id": reply.response_id,
        "gen_ai.response.finish_reasons": [_finish_reason(reply)],
    }


def request_content(request: StreamConfig) -> Attributes:
    system = request.system_prompt
    tools = [
        {
            "type": "function",
            "name": t.name,
            "description": t.description,
            "parameters": t.parameters,
        }
        for t in request.tools
    ]
    for tool in request.server_tools:  # not its definition, which may hold a token
        kind = tool.name or tool.definition.get("type", "server_tool")
        tools.append({"type": kind, "name": kind})
    return {
        "gen_ai.system_instructions": as_json([_part(Text(system))]) if system else None,
        "gen_ai.input.messages": messages_json(request.messages),
        "gen_ai.tool.definitions": as_json(tools) if tools else None,
    }


def reply_content(reply: AssistantMessage) -> Attributes:
    message = _message(reply) | {"finish_reason": _finish_reason(reply)}
    return {"gen_ai.output.messages": as_json([message])}


def messages_json(messages: Iterable[Message]) -> str:
    return as_json([_message(m) for m in messages if not isinstance(m, ExtensionMessage)])


def as_json(value: object) -> str:
    return well_formed(json.dumps(value, ensure_ascii=False, default=repr))


def _finish_reason(reply: AssistantMessage) -> str:
    return _FINISH_REASONS.get(reply.stop_reason, reply.stop_reason.value)


def _message(message: Message) -> dict[str, Any]:
    assert not isinstance(message, ExtensionMessage)
    if isinstance(message, ToolResultMessage):
        part = {"type": "tool_call_response", "id": message.tool_call_id, "response": message.text}
        return {"role": "tool", "parts": [part]}
    return {"role": message.role, "parts": [_part(block) for block in message.content]}


def _part(block: Content) -> dict[str, Any]:
    match block:
        case Text():
            cited = {"citations": to_data(block.citations)} if block.citations else {}
            return {"type": "text", "content": block.text, **cited}
        case Thinking():
            return {"type": "reasoning", "content": block.thinking}
        case ToolCall():
            call = {"id": block.id, "name": block.name, "arguments": block.arguments}
            return {"type": "tool_call", **call}
        case ServerToolCall():
            details = {"type": block.name, "arguments": block.arguments}
            call = {"id": block.id, "name": block.name, "server_tool_call": details}
            return {"type": "server_tool_call", **call}
        case ServerToolResult():
            return _server_result_part(block)
        case Image() | File():
            return _media_part(block)
        case _:
            assert_never(block)


def _server_result_part(result: ServerToolResult) -> dict[str, Any]:
    return {
        "type": "server_tool_call_response",
        "id": result.tool_call_id,
        "server_tool_call_response": {
            "type": result.tool_name,
            "text": result.text,
            "sources": to_data(result.sources),
            "is_error": result.is_error,
        },
    }


def _media_part(block: Image | File) -> dict[str, Any]:
    kind = block.mime_type.partition("/")[0]
    modality = kind if kind in ("image", "audio", "video") else "document"
    about = {"modality": modality, "mime_type": block.mime_type}
    if block.url:  # without its query, which may be a signature
        return {"type": "uri", **about, "uri": block.url.partition("?")[0]}
    # Without its bytes, which would be repeated in the span of every later request.
    return {"type": "blob", **about, "content": ""}
