"""The body of a Chat Completions request."""

from collections.abc import Sequence
from itertools import groupby

from yoagent._support import jsonio
from yoagent.messages import (
    AssistantMessage,
    Content,
    File,
    Image,
    Text,
    Thinking,
    ToolCall,
    ToolResultMessage,
)
from yoagent.models import ModelSettings, OpenAiCompat, ThinkingLevel
from yoagent.models._config import compat_of
from yoagent.models._quirks.media import CHAT_FORMATS
from yoagent.providers import _options as options
from yoagent.providers._chat.server_tools import encode_server_tools
from yoagent.providers._strict import openai_format
from yoagent.tools import Tool
from yoagent.wire import (
    History,
    Json,
    Sendable,
    StreamConfig,
    data_url,
    result_text,
    setting_fields,
    without_none,
)

_SETTINGS = {name: name for name in ModelSettings.__struct_fields__}


def build_body(config: StreamConfig, history: History) -> Json:
    compat = compat_of(config.model, OpenAiCompat)
    options.check_forcing(
        config,
        supported=compat.supports_forced_tool_choice,
        while_thinking=compat.forces_tools_while_thinking,
    )
    body = without_none(
        model=config.model.id,
        stream=True,
        stream_options={"include_usage": True} if compat.supports_usage_in_streaming else None,
        store=False if compat.supports_store else None,
        temperature=options.temperature(config),
        **{compat.max_tokens_field: config.max_tokens or config.model.max_tokens},
        **_thinking_fields(config, compat),
    )
    body |= options.openai_cache_fields(config, compat)
    body |= setting_fields(config, _SETTINGS | {"seed": compat.seed_field})
    if config.output_schema is not None:
        described = openai_format(config.output_schema)
        body["response_format"] = {"type": "json_schema", "json_schema": described}
    server_tools, fields = encode_server_tools(config) if config.server_tools else ([], {})
    body |= fields
    if (config.tools or server_tools) and options.offers_tools(config, compat):
        body["tools"] = history.tools(lambda: [*map(_encode_tool, config.tools), *server_tools])
        choice = config.tool_choice
        if isinstance(choice, Tool):
            body["tool_choice"] = {"type": "function", "function": {"name": choice.name}}
        elif choice != "auto":
            body["tool_choice"] = choice

    marks_cache = compat.supports_cache_control and config.cache.enabled
    mark = {"cache_control": options.cache_control(config)} if marks_cache else {}
    recent = history.recent
    if mark:
        recent = [*recent[:-1], _with_cache_mark(recent[-1], mark)]
    body["messages"] = [*_system_messages(config, compat, mark), *history.settled, *recent]
    return body


def _system_messages(config: StreamConfig, compat: OpenAiCompat, mark: Json) -> list[Json]:
    """One message, or none. Its content is a plain string unless it takes cache marks."""
    parts = options.system_parts(config)
    if not parts:
        return []
    role = "developer" if compat.supports_developer_role else "system"
    if not mark:
        return [{"role": role, "content": config.system_prompt}]
    return [{"role": role, "content": [{"type": "text", "text": part, **mark} for part in parts]}]


def _thinking_fields(config: StreamConfig, compat: OpenAiCompat) -> Json:
    effort = options.openai_effort(config, compat)
    is_thinking = config.thinking_level is not ThinkingLevel.OFF
    fields: Json = {"reasoning_effort": effort} if compat.supports_reasoning_effort else {}
    if compat.thinking_switch == "thinking":
        fields["thinking"] = {"type": "enabled" if is_thinking else "disabled"}
    elif compat.thinking_switch == "enable_thinking" and is_thinking:
        fields["enable_thinking"] = True
    elif compat.thinking_switch == "reasoning" and is_thinking:
        fields["reasoning"] = {"effort": effort}
    return fields


def _with_cache_mark(message: Json, mark: Json) -> Json:
    """A copy, with the cache mark on its last part."""
    if not (content := message["content"]):
        return message
    *parts, last = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return message | {"content": [*parts, last | mark]}


def _encode_tool(tool: Tool) -> Json:
    function = {"name": tool.name, "description": tool.description, "parameters": tool._schema}
    return {"type": "function", "function": function}


def encode_messages(messages: Sequence[Sendable], compat: OpenAiCompat) -> list[Json]:
    encoded: list[Json] = []
    for is_reply, group in groupby(messages, lambda message: message.role == "assistant"):
        if is_reply:
            encoded += [_encode_reply(m, compat) for m in group if isinstance(m, AssistantMessage)]
            continue
        # A tool message holds only text, so its attachments follow in the user's message.
        content: list[Content] = []
        for message in group:
            if isinstance(message, ToolResultMessage):
                encoded.append(_encode_result(message, compat))
                if attachments := [b for b in message.content if not isinstance(b, Text)]:
                    content += Text(f"Attached to the result of {message.tool_name}:"), *attachments
            else:
                content += message.content
        if content:
            after_tool = bool(encoded) and encoded[-1]["role"] == "tool"
            if after_tool and compat.requires_assistant_after_tool_result:
                encoded.append({"role": "assistant", "content": "I have the tool results."})
            encoded.append({"role": "user", "content": _encode_content(content)})
    return encoded


def _encode_content(blocks: Sequence[Content]) -> str | list[Json]:
    texts = [block.text for block in blocks if isinstance(block, Text)]
    if len(texts) == len(blocks):
        return "\n\n".join(texts)  # the one form that every server takes
    parts: list[Json] = []
    for block in blocks:
        if isinstance(block, Text):
            parts.append({"type": "text", "text": block.text})
        elif isinstance(block, Image):
            parts.append({"type": "image_url", "image_url": {"url": data_url(block)}})
        elif isinstance(block, File):
            parts.append(_encode_file(block))
    return parts


def _encode_file(file: File) -> Json:
    if file.mime_type.startswith("audio/"):
        audio = {"data": file.data, "format": CHAT_FORMATS[file.mime_type]}
        return {"type": "input_audio", "input_audio": audio}
    if file.mime_type.startswith("video/"):
        return {"type": "video_url", "video_url": {"url": data_url(file)}}
    document = {"filename": file.name or "document.pdf", "file_data": data_url(file)}
    return {"type": "file", "file": document}


def _encode_result(result: ToolResultMessage, compat: OpenAiCompat) -> Json:
    text = result_text(result) or "(See the attachment that follows.)"
    name = result.tool_name if compat.requires_tool_result_name else None
    return without_none(role="tool", tool_call_id=result.tool_call_id, content=text, name=name)


def _encode_reply(reply: AssistantMessage, compat: OpenAiCompat) -> Json:
    encoded: Json = {"role": "assistant", "content": reply.text}
    if calls := reply.tool_calls:
        encoded["tool_calls"] = [_encode_call(call) for call in calls]
    thoughts = [block for block in reply.content if isinstance(block, Thinking)]
    thinking = "".join(block.thinking for block in thoughts)
    if details := [detail for block in thoughts if (detail := _encode_detail(block))]:
        encoded["reasoning_details"] = details
    elif compat.replays_reasoning_content and (thoughts or calls):
        encoded["reasoning_content"] = thinking
    elif thinking and compat.thinking_in_content == "tags":
        encoded["content"] = f"<think>{thinking}</think>{reply.text}"
    elif thinking and compat.thinking_in_content == "chunks":
        chunks = [{"type": "thinking", "thinking": [{"type": "text", "text": thinking}]}]
        encoded["content"] = (
            [*chunks, {"type": "text", "text": reply.text}] if reply.text else chunks
        )
    return encoded


def _encode_call(call: ToolCall) -> Json:
    return without_none(
        id=call.id,
        type="function",
        function={"name": call.name, "arguments": jsonio.encode(call.arguments).decode()},
        extra_content=(call.provider_metadata or {}).get("extra_content"),
    )


def _encode_detail(block: Thinking) -> Json | None:
    """The `reasoning_details` entry that this block was made from."""
    detail: Json | None = (block.provider_metadata or {}).get("reasoning_detail")
    if detail is None:
        return None
    if block.redacted:
        return detail | {"data": block.redacted}
    if detail.get("type") == "reasoning.summary":
        return detail | {"summary": block.thinking}
    if not block.signature and str(detail.get("format")).startswith("anthropic"):
        return None  # Claude refuses thinking that has no signature
    return detail | without_none(text=block.thinking, signature=block.signature)
