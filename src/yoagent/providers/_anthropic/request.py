"""The body of a Messages request."""

from collections.abc import Iterator, Sequence
from typing import assert_never

from msgspec.structs import replace

from yoagent.messages import (
    Content,
    File,
    Image,
    ServerToolCall,
    ServerToolResult,
    Text,
    Thinking,
    ToolCall,
    ToolResultMessage,
    UserMessage,
)
from yoagent.models import AnthropicCompat
from yoagent.models._config import compat_of
from yoagent.providers import _options as options
from yoagent.providers._anthropic.decoder import CITATIONS
from yoagent.providers._anthropic.server_tools import encode_server_tool, runs_code
from yoagent.providers._settings import refused_by_claude, service_tier
from yoagent.providers._strict import claude_schema
from yoagent.tools import Tool, WebFetch
from yoagent.wire import (
    WIRE,
    History,
    Json,
    Sendable,
    StreamConfig,
    add_turn,
    container_of,
    gist_of,
    objects_in,
    setting_fields,
    string_or_none,
    without_none,
)

_CACHEABLE = ("text", "image", "document", "tool_use", "tool_result")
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
    if config.settings:
        body |= _setting_fields(config, is_thinking=bool(thinking))
    is_parallel = body.pop("parallel_tool_calls", True)
    # Claude refuses a temperature while it thinks.
    if not thinking and (temperature := options.temperature(config)) is not None:
        body["temperature"] = temperature
    if schema := claude_schema(config.output_schema):
        body.setdefault("output_config", {})["format"] = {"type": "json_schema", "schema": schema}
    if any(map(runs_code, config.server_tools)) and (container := container_of(config)):
        body["container"] = container
    if config.tools or config.server_tools:
        body["tools"] = history.tools(lambda: _encode_tools(config))
        if choice := _encode_tool_choice(config, is_parallel=is_parallel):
            body["tool_choice"] = choice

    mark = {"cache_control": options.cache_control(config)} if config.cache.enabled else {}
    if parts := options.system_parts(config):
        body["system"] = [{"type": "text", "text": part, **mark} for part in parts]
    recent = list(history.recent)
    if mark:
        for position in options.turns_to_cache(config, len(recent)):
            recent[position] = _with_cache_mark(recent[position], mark)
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


def _encode_tool_choice(config: StreamConfig, *, is_parallel: bool) -> Json | None:
    """The request's `tool_choice`. None if the server's default will do."""
    choice = config.tool_choice
    if isinstance(choice, Tool):
        encoded: Json = {"type": "tool", "name": choice.name}
    elif choice != "auto":
        encoded = {"type": "any" if choice == "required" else "none"}
    elif is_parallel:
        return None
    else:
        encoded = {"type": "auto"}
    return encoded if is_parallel else encoded | {"disable_parallel_tool_use": True}


def _with_cache_mark(turn: Json, mark: Json) -> Json:
    """A copy, with the mark on the last block that can take one, if there is any."""
    blocks = list(turn["content"])
    for at in reversed(range(len(blocks))):
        if blocks[at]["type"] in _CACHEABLE:
            blocks[at] = blocks[at] | mark
            break
    return turn | {"content": blocks}


def _encode_tools(config: StreamConfig) -> list[Json]:
    server_tools = [encode_server_tool(tool, config.model) for tool in config.server_tools]
    return [*map(_encode_tool, config.tools), *server_tools]


def _encode_tool(tool: Tool) -> Json:
    return {"name": tool.name, "description": tool.description, "input_schema": tool._schema}


class MessageEncoder:
    """Encodes one history, piece by piece.

    A citation or a `caller` that names something outside the request is refused. Compaction may
    have removed that thing, so the encoder keeps track of what it has put out.
    """

    def __init__(self) -> None:
        self._server_calls: set[str] = set()
        self._pages: set[str | None] = set()
        self._document_titles: list[str | None] = []

    def encode(self, messages: Sequence[Sendable]) -> list[Json]:
        turns: list[Json] = []
        for message in _with_failed_results_as_text(messages):
            blocks = [encoded for block in message.content if (encoded := self._block(block))]
            if isinstance(message, ToolResultMessage):
                call_id = message.tool_call_id
                result: Json = {"type": "tool_result", "tool_use_id": call_id, "content": blocks}
                if message.is_error:
                    result["is_error"] = True
                add_turn(turns, "user", [result])
            else:
                add_turn(turns, message.role, blocks)
        return turns

    def _block(self, block: Content) -> Json | None:
        metadata = block.provider_metadata
        match block:
            case Text():
                text: Json = {"type": "text", "text": block.text}
                cited = metadata and list(filter(self._has_source, metadata.get(CITATIONS, ())))
                return text | {"citations": cited} if cited else text
            case ToolCall():
                call = {"type": "tool_use", "id": block.id, "name": block.name}
                use: Json = {**call, "input": block.arguments}
                if metadata and WIRE in metadata:
                    return self._without_lost_caller(use | metadata[WIRE])
                return use
            case Thinking():
                return _encode_thinking(block)
            case Image():
                return {"type": "image", "source": _source_of(block)}
            case File():
                self._document_titles.append(title := block.name or None)
                return without_none(type="document", source=_source_of(block), title=title)
            case ServerToolCall() | ServerToolResult():
                if not (metadata and WIRE in metadata):
                    return self._block(gist_of(block))
                self._remember(block)
                return self._without_lost_caller(metadata[WIRE])
            case _:
                assert_never(block)

    def _remember(self, block: ServerToolCall | ServerToolResult) -> None:
        if isinstance(block, ServerToolCall):
            self._server_calls.add(block.id)
        elif block.tool_name == WebFetch.name:
            self._document_titles += [source.title for source in block.sources]
        else:
            self._pages.update(source.url for source in block.sources)

    def _has_source(self, citation: Json) -> bool:
        if "encrypted_index" in citation:
            return string_or_none(citation.get("url")) in self._pages
        at, titles = citation.get("document_index"), self._document_titles
        is_in_range = type(at) is int and 0 <= at < len(titles)
        return is_in_range and titles[citation["document_index"]] == citation.get("document_title")

    def _without_lost_caller(self, block: Json) -> Json:
        callers = [string_or_none(it.get("tool_id")) for it in objects_in(block.get("caller"))]
        if all(caller is None or caller in self._server_calls for caller in callers):
            return block
        return {key: value for key, value in block.items() if key != "caller"}


def _with_failed_results_as_text(messages: Sequence[Sendable]) -> Iterator[Sendable]:
    """A failed result may hold only text, so its attachments follow the reply's last result."""
    moved: list[Content] = []
    for message in messages:
        if moved and not isinstance(message, ToolResultMessage):
            yield UserMessage(moved)
            moved = []
        if not (isinstance(message, ToolResultMessage) and message.is_error):
            yield message
            continue
        if attached := [block for block in message.content if isinstance(block, Image | File)]:
            moved += Text(f"Attached to the result of {message.tool_name}:"), *attached
            texts = [block for block in message.content if isinstance(block, Text)]
            message = replace(message, content=tuple(texts or [Text("(See the attachment.)")]))
        yield message
    if moved:
        yield UserMessage(moved)


def _source_of(block: Image | File) -> Json:
    if block.url:
        return {"type": "url", "url": block.url}
    return {"type": "base64", "media_type": block.mime_type, "data": block.data}


def _encode_thinking(block: Thinking) -> Json | None:
    if block.redacted:
        return {"type": "redacted_thinking", "data": block.redacted}
    if block.signature:
        return {"type": "thinking", "thinking": block.thinking, "signature": block.signature}
    return None
