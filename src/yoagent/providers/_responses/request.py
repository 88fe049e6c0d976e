"""The body of a Responses request. The server stores nothing, so each one holds the history."""

from collections.abc import Sequence
from itertools import pairwise
from typing import assert_never

from yoagent._support import jsonio
from yoagent.messages import (
    AssistantMessage,
    Content,
    File,
    Image,
    ServerToolCall,
    ServerToolResult,
    Text,
    Thinking,
    ToolCall,
    ToolResultMessage,
)
from yoagent.models import ModelConfig, OpenAiCompat
from yoagent.models._config import compat_of
from yoagent.models._quirks.gpt import never_reasons
from yoagent.providers import _options as options
from yoagent.providers._responses.server_tools import (
    details_to_include,
    encode_server_tools,
    most_calls,
)
from yoagent.providers._settings import SAMPLING
from yoagent.providers._strict import openai_format
from yoagent.tools import Tool
from yoagent.wire import (
    WIRE,
    History,
    Json,
    Sendable,
    StreamConfig,
    container_of,
    data_url,
    gist_of,
    result_text,
    setting_fields,
    without_none,
)

_OPENAI = OpenAiCompat(
    supports_prompt_cache_key=True, supports_json_schema=True, supports_reasoning_effort=True
)
_MIN_OUTPUT_TOKENS = 16  # less is a 400
_SERVER_BLOCKS = (ServerToolCall, ServerToolResult)
_SETTINGS = {name: name for name in ("top_p", "parallel_tool_calls", "service_tier")}


def compat_for(model: ModelConfig) -> OpenAiCompat:
    """The model's flags. One that has none is taken to be served as OpenAI serves it."""
    return _OPENAI if model.compat is None else compat_of(model, OpenAiCompat)


def build_body(config: StreamConfig, history: History) -> Json:
    model, compat = config.model, compat_for(config.model)
    options.check_forcing(
        config,
        supported=compat.supports_forced_tool_choice,
        while_thinking=compat.forces_tools_while_thinking,
    )
    # Many models reason unasked. Those that cannot answer 400 to any mention of it.
    may_reason = model.reasoning or not never_reasons(model.id)
    takes_effort = may_reason or compat.supports_reasoning_effort
    effort = options.openai_effort(config, compat) if takes_effort else None
    limit = config.max_tokens or model.max_tokens
    instructions = config.system_prompt if config.system_prompt.strip() else None
    opening = []
    if instructions and compat.instructions_as_message:
        parts = _parts([Text(part) for part in options.system_parts(config)])
        opening, instructions = [{"type": "message", "role": "developer", "content": parts}], None
    summary = {"summary": "auto"} if compat.reasoning_summary else {}
    body = without_none(
        model=model.id,
        stream=True,
        store=False,
        instructions=instructions,
        max_output_tokens=max(limit, _MIN_OUTPUT_TOKENS) if limit else None,
        reasoning={"effort": effort, **summary} if effort else None,
        max_tool_calls=most_calls(config),
        temperature=None if effort else options.temperature(config),  # refused while reasoning
    )
    if compat.encrypted_reasoning and (may_reason or effort):
        body["include"] = ["reasoning.encrypted_content"]
    if details := details_to_include(config):
        body["include"] = [*body.get("include", ()), *details]
    body |= options.openai_cache_fields(config, compat)
    body |= setting_fields(config, _SETTINGS, SAMPLING if effort else ())
    if config.output_schema is not None:
        body["text"] = {"format": {"type": "json_schema", **openai_format(config.output_schema)}}
    if options.offers_tools(config, compat):
        body["tools"] = _encode_tools(config, history)
        choice = config.tool_choice
        if isinstance(choice, Tool):
            body["tool_choice"] = {"type": "function", "name": choice.name}
        elif choice != "auto":
            body["tool_choice"] = choice
    body["input"] = [*opening, *history.settled, *history.recent]
    return body


def _encode_tools(config: StreamConfig, history: History) -> object:
    if not config.server_tools:
        return history.tools(lambda: [_encode_tool(tool) for tool in config.tools])
    server_tools = encode_server_tools(config, _container_to_name(config, history))
    return [*map(_encode_tool, config.tools), *server_tools]


def _container_to_name(config: StreamConfig, history: History) -> str | None:
    """The container to name in the tools. None if an item names it, so that they stay the same."""
    if container := container_of(config):
        compat = compat_for(config.model)
        for reply in history.repaired.messages:
            metadata = reply.provider_metadata if isinstance(reply, AssistantMessage) else None
            if metadata and container in metadata.values():
                items = _encode_reply(reply.content, compat)
                if any(item.get("container_id") == container for item in items):
                    return None
    return container


def _encode_tool(tool: Tool) -> Json:
    return {
        "type": "function",
        "name": tool.name,
        "description": tool.description,
        "parameters": tool._schema,
        "strict": False,  # or the model must fill in every optional parameter
    }


def encode_messages(messages: Sequence[Sendable], compat: OpenAiCompat) -> list[Json]:
    items: list[Json] = []
    for message in messages:
        if isinstance(message, ToolResultMessage):
            items.append(_encode_result(message))
        elif message.role == "assistant":
            items += _encode_reply(message.content, compat)
        else:
            items.append({"type": "message", "role": "user", "content": _parts(message.content)})
    return items


def _encode_result(result: ToolResultMessage) -> Json:
    text = result_text(result)
    output: str | list[Json] = text  # the one form that every server takes
    if not all(isinstance(block, Text) for block in result.content):
        output = _parts([Text("Error:"), *result.content] if result.is_error else result.content)
    return {"type": "function_call_output", "call_id": result.tool_call_id, "output": output}


def _parts(blocks: Sequence[Content]) -> list[Json]:
    parts: list[Json] = []
    for block in blocks:
        if isinstance(block, Text):
            parts.append({"type": "input_text", "text": block.text})
        elif isinstance(block, Image):
            url = data_url(block)
            parts.append({"type": "input_image", "image_url": url, "detail": "auto"})
        elif isinstance(block, File) and block.mime_type.startswith("audio/"):
            parts.append({"type": "input_audio", "audio_url": data_url(block)})
        elif isinstance(block, File) and block.url:
            parts.append({"type": "input_file", "file_url": block.url})
        elif isinstance(block, File):
            name, url = block.name or "document.pdf", data_url(block)
            parts.append({"type": "input_file", "filename": name, "file_data": url})
    return parts


def _encode_reply(content: Sequence[Content], compat: OpenAiCompat) -> list[Json]:
    """A reply as input items.

    The server pairs a reasoning item with the next item by their ids, and refuses half a pair.
    So a reply goes back with all its ids if every pair is intact, and otherwise with none.
    """
    blocks = _without_trailing_thinking(content)
    pairs = [(block, after) for block, after in pairwise(blocks) if isinstance(block, Thinking)]
    with_ids = bool(pairs) and all(
        _can_replay(thought, compat)
        and _metadata(thought, "id")
        and _metadata(thought, "next_id") in (None, _metadata(after, "id"))
        for thought, after in pairs
    )
    if not with_ids:  # some servers take nothing between a call and its output but other calls
        blocks.sort(key=lambda block: isinstance(block, ToolCall))
    media = [block for block in blocks if isinstance(block, Image | File)]
    items: list[Json] = []
    # A server's item cannot do without its id, and that ties it to the reasoning before it.
    if not with_ids and any(_metadata(block, "reasoned") for block in blocks):
        blocks = [gist_of(it) if isinstance(it, _SERVER_BLOCKS) else it for it in blocks]
        if media:
            shown = _parts([Text("[The picture that you made in the next reply:]"), *media])
            items.append({"type": "message", "role": "user", "content": shown})
    for block in blocks:
        item_id = _metadata(block, "id") if with_ids else None
        match block:
            case Text():
                items.append(_encode_text(block, item_id))
            case ToolCall():
                items.append(_encode_call(block, item_id))
            case Thinking():
                if _can_replay(block, compat):
                    items.append(_encode_reasoning(block, item_id))
            case ServerToolCall():
                items.append(_encode_server_call(block, media))
            case ServerToolResult() | Image() | File():
                pass  # its call's item holds it
            case _:
                assert_never(block)
    return items


def _encode_server_call(call: ServerToolCall, media: Sequence[Image | File]) -> Json:
    item = _metadata(call, WIRE)
    if not isinstance(item, dict):
        return _encode_text(gist_of(call), None)
    if item.get("type") != "image_generation_call":
        return item
    # As input, it has only these four fields.
    picture = next((it.data for it in media if _metadata(it, "of") == call.id), None)
    return {key: item.get(key) for key in ("type", "id", "status")} | {"result": picture}


def _without_trailing_thinking(content: Sequence[Content]) -> list[Content]:
    """A reply's blocks with no reasoning at the end, which the server would refuse.

    Gateways put a call's signature there, so after a call it moves to the front instead.
    """
    end = 1 + max(i for i, block in enumerate(content) if not isinstance(block, Thinking))
    signs_a_call = isinstance(content[end - 1], ToolCall)
    return [*content[end:], *content[:end]] if signs_a_call else list(content[:end])


def _metadata(block: Content, key: str) -> object:
    """What the decoder kept of the item that this block was made from."""
    return block.provider_metadata.get(key) if block.provider_metadata else None


def _can_replay(thought: Thinking, compat: OpenAiCompat) -> bool:
    """Whether it holds its own reasoning. If not, it would be looked up by id, and not found."""
    if thought.signature:
        return compat.encrypted_reasoning
    return bool(_metadata(thought, "verbatim")) and compat.replays_reasoning_content


def _encode_reasoning(thought: Thinking, item_id: object) -> Json:
    item = without_none(
        type="reasoning", id=item_id, summary=[], format=_metadata(thought, "format")
    )
    if thought.signature:
        item["signature" if _metadata(thought, "signed") else "encrypted_content"] = (
            thought.signature
        )
    if _metadata(thought, "verbatim"):
        item["content"] = [{"type": "reasoning_text", "text": thought.thinking}]
    elif thought.thinking:
        item["summary"] = [{"type": "summary_text", "text": thought.thinking}]
    return item


def _encode_text(text: Text, item_id: object) -> Json:
    item = without_none(type="message", role="assistant", phase=_metadata(text, "phase"))
    if not item_id:
        return item | {"content": text.text}
    part = {"type": "output_text", "text": text.text, "annotations": [], "logprobs": []}
    return item | {"id": item_id, "status": "completed", "content": [part]}


def _encode_call(call: ToolCall, item_id: object) -> Json:
    arguments = jsonio.encode(call.arguments).decode()
    return without_none(
        type="function_call", id=item_id, call_id=call.id, name=call.name, arguments=arguments
    )
