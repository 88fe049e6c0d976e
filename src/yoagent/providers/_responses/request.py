"""The body of a Responses request. The server stores nothing, so each one holds the history."""

from collections.abc import Sequence
from itertools import pairwise

from yoagent._support import jsonio
from yoagent.messages import Content, File, Image, Text, Thinking, ToolCall, ToolResultMessage
from yoagent.models import ModelConfig, OpenAiCompat
from yoagent.models._config import compat_of
from yoagent.models._quirks.gpt import never_reasons
from yoagent.providers import _options as options
from yoagent.providers._base import Json, StreamConfig
from yoagent.providers._history import History
from yoagent.providers._repair import Sendable
from yoagent.providers._settings import SAMPLING, setting_fields
from yoagent.providers._strict import openai_format
from yoagent.tools import Tool

_OPENAI = OpenAiCompat(
    supports_prompt_cache_key=True, supports_json_schema=True, supports_reasoning_effort=True
)
_MIN_OUTPUT_TOKENS = 16  # less is a 400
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
    body = options.without_none(
        model=model.id,
        stream=True,
        store=False,
        instructions=instructions,
        max_output_tokens=max(limit, _MIN_OUTPUT_TOKENS) if limit else None,
        reasoning={"effort": effort, **summary} if effort else None,
        temperature=None if effort else options.temperature(config),  # refused while reasoning
    )
    if compat.encrypted_reasoning and (may_reason or effort):
        body["include"] = ["reasoning.encrypted_content"]
    body |= options.openai_cache_fields(config, compat)
    body |= setting_fields(config, _SETTINGS, SAMPLING if effort else ())
    if config.output_schema is not None:
        body["text"] = {"format": {"type": "json_schema", **openai_format(config.output_schema)}}
    if options.offers_tools(config, compat):
        body["tools"] = history.tools(lambda: [_encode_tool(tool) for tool in config.tools])
        choice = config.tool_choice
        if isinstance(choice, Tool):
            body["tool_choice"] = {"type": "function", "name": choice.name}
        elif choice != "auto":
            body["tool_choice"] = choice
    body["input"] = [*opening, *history.settled, *history.recent]
    return body


def _encode_tool(tool: Tool) -> Json:
    return {
        "type": "function",
        "name": tool.name,
        "description": tool.description,
        "parameters": tool.parameters,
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
    text = options.result_text(result)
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
            url = options.data_url(block)
            parts.append({"type": "input_image", "image_url": url, "detail": "auto"})
        elif isinstance(block, File):
            name, url = block.name or "document.pdf", options.data_url(block)
            parts.append({"type": "input_file", "filename": name, "file_data": url})
    return parts


def _encode_reply(content: Sequence[Content], compat: OpenAiCompat) -> list[Json]:
    """The server pairs a reasoning item with the next item by their ids, and refuses half a pair.

    So a reply goes back with all its ids if every pair is intact, and otherwise with none.
    """
    blocks = _without_trailing_thinking(content)
    pairs = [(block, after) for block, after in pairwise(blocks) if isinstance(block, Thinking)]
    with_ids = bool(pairs) and all(
        _can_replay(thought, compat)
        and _note(thought, "id")
        and _note(thought, "next_id") in (None, _note(after, "id"))
        for thought, after in pairs
    )
    if not with_ids:  # some servers take nothing between a call and its output but other calls
        blocks.sort(key=lambda block: isinstance(block, ToolCall))
    items: list[Json] = []
    for block in blocks:
        item_id = _note(block, "id") if with_ids else None
        if isinstance(block, Text):
            items.append(_encode_text(block, item_id))
        elif isinstance(block, ToolCall):
            items.append(_encode_call(block, item_id))
        elif isinstance(block, Thinking) and _can_replay(block, compat):
            items.append(_encode_reasoning(block, item_id))
    return items


def _without_trailing_thinking(content: Sequence[Content]) -> list[Content]:
    """Reasoning may not come last. Gateways put a call's signature there, so that moves first."""
    end = 1 + max(i for i, block in enumerate(content) if not isinstance(block, Thinking))
    signs_a_call = isinstance(content[end - 1], ToolCall)
    return [*content[end:], *content[:end]] if signs_a_call else list(content[:end])


def _note(block: Content, key: str) -> object:
    """What the decoder kept of the item that this block was made from."""
    return block.provider_metadata.get(key) if block.provider_metadata else None


def _can_replay(thought: Thinking, compat: OpenAiCompat) -> bool:
    """An item that does not hold its own reasoning would be looked up by id, and not found."""
    if thought.signature:
        return compat.encrypted_reasoning
    return bool(_note(thought, "verbatim")) and compat.replays_reasoning_content


def _encode_reasoning(thought: Thinking, item_id: object) -> Json:
    item = options.without_none(
        type="reasoning", id=item_id, summary=[], format=_note(thought, "format")
    )
    if thought.signature:
        item["signature" if _note(thought, "signed") else "encrypted_content"] = thought.signature
    if _note(thought, "verbatim"):
        item["content"] = [{"type": "reasoning_text", "text": thought.thinking}]
    elif thought.thinking:
        item["summary"] = [{"type": "summary_text", "text": thought.thinking}]
    return item


def _encode_text(text: Text, item_id: object) -> Json:
    item = options.without_none(type="message", role="assistant", phase=_note(text, "phase"))
    if not item_id:
        return item | {"content": text.text}
    part = {"type": "output_text", "text": text.text, "annotations": [], "logprobs": []}
    return item | {"id": item_id, "status": "completed", "content": [part]}


def _encode_call(call: ToolCall, item_id: object) -> Json:
    arguments = jsonio.encode(call.arguments).decode()
    return options.without_none(
        type="function_call", id=item_id, call_id=call.id, name=call.name, arguments=arguments
    )
