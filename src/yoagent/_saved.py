"""The saved JSON form of messages, and the JSON form of events.

The form is the Rust crate's, plus optional keys. Whatever a later version wrote and this one
does not know is kept in `_unknown` on loading and written back on saving.
"""

from collections.abc import Iterable, Sequence
from typing import Any, assert_never

import msgspec

from yoagent._support import jsonio
from yoagent.errors import ConfigError, FailureCause
from yoagent.events import Event
from yoagent.messages import (
    AssistantMessage,
    Citation,
    Content,
    ExtensionMessage,
    File,
    Image,
    Message,
    ServerToolCall,
    ServerToolResult,
    StopReason,
    Text,
    Thinking,
    ToolCall,
    ToolResultMessage,
    Usage,
    UserMessage,
)
from yoagent.result import RunResult

Json = dict[str, Any]

UNKNOWN_ROLE = "yoagent.unknown_role"
_REQUIRED: Any = object()
_STOP_NAMES = {reason: reason.value for reason in StopReason} | {StopReason.TOOL_USE: "toolUse"}
_CAUSES = {cause.value: cause for cause in FailureCause}
_STOP_REASONS = {name: reason for reason, name in _STOP_NAMES.items()}
_decode_object = msgspec.json.Decoder(Json).decode


def to_json(value: Iterable[Message] | Message | Event | RunResult[Any]) -> str:
    """Messages, one message, one event or a run's result as JSON text, on one line."""
    plain = _plain(value if isinstance(value, msgspec.Struct) else list(value))
    return _encoded(plain, "this").decode()


def to_data(value: object) -> Any:
    """What `to_json` writes, as dicts and lists. It takes a block, `Citation` or `Usage` too."""
    return storable(_plain(value), "this")


def storable(value: object, what: str) -> Any:
    """`value` as it will be after saving and loading, or a `ConfigError` that names `what`."""
    return msgspec.json.decode(_encoded(value, what))


def check_storable(message: Message) -> None:
    """Raise `ConfigError` for a message that could not be saved and loaded again."""
    storable_copy(message)


def storable_copy(message: Message) -> Message:
    """The message as it will be after saving and loading, or a `ConfigError`."""
    what = f"this {type(message).__name__}"
    try:
        return load_message(storable(dump_message(message), what))
    except (ValueError, TypeError, AttributeError) as error:
        raise ConfigError(f"Cannot save {what}, as it would not load again: {error}.") from None


def _encoded(value: object, what: str) -> bytes:
    try:
        return jsonio.encode(value)
    except (TypeError, ValueError, RecursionError) as error:
        raise ConfigError(f"Cannot save {what}: {error}. Keep metadata and data to JSON.") from None


def messages_from_json(text: str | bytes) -> list[Message]:
    """Load what `to_json`, or the Rust crate's `save_messages`, wrote."""
    try:
        return _load_strictly(msgspec.json.decode(text, type=list[msgspec.Raw]))
    except (ValueError, RecursionError):
        return _load_leniently(text)


def messages_from_rows(texts: Sequence[str]) -> list[Message]:
    """`messages_from_json`, for messages that were saved one at a time."""
    try:
        return _load_strictly(texts)
    except (ValueError, RecursionError):
        return _load_leniently(f"[{','.join(texts)}]")


def _load_strictly(texts: Iterable[str | msgspec.Raw]) -> list[Message]:
    from yoagent._saved_usual import load_if_usual  # its decoder takes a while to build

    return [load_if_usual(text) or load_message(_decode_object(text)) for text in texts]


def _load_leniently(text: str | bytes) -> list[Message]:
    """Load a lone message, a byte order mark and lone surrogates too, or explain the failure."""
    try:
        data = text.encode(errors="surrogatepass") if isinstance(text, str) else text
        decoded = jsonio.decode(data.decode("utf-8-sig", "surrogatepass"))
        saved = msgspec.convert(decoded, list[Json] | Json)
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"Saved messages must be a JSON array of objects: {error}.") from None
    messages = []
    for number, item in enumerate(saved if isinstance(saved, list) else [saved], 1):
        try:
            messages.append(load_message(item))
        except ValueError as error:
            raise ConfigError(f"Saved message {number} is not valid: {error}.") from None
    return messages


def _plain(value: Any) -> Any:
    if isinstance(value, Message):
        return dump_message(value)
    if isinstance(value, Citation):
        return _dump_citation(value)
    if isinstance(value, Content):
        return _dump_block(value)
    if isinstance(value, Usage):
        return _dump_usage(value)
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, Event):
        fields = {name: _plain(getattr(value, name)) for name in value.__struct_fields__}
        return {"type": value.type, **fields}
    if isinstance(value, RunResult):
        names = [name for name in value.__struct_fields__ if not name.startswith("_")]
        return {name: _plain(getattr(value, name)) for name in (*names, "citations")}
    return value


def _without_none(**keys: Any) -> Json:
    return {key: value for key, value in keys.items() if value is not None}


def _dump_usage(usage: Usage) -> Json:
    return {
        "input": usage.input,
        "output": usage.output,
        "cacheRead": usage.cache_read,
        "cacheWrite": usage.cache_write,
        "totalTokens": usage.total_tokens,
    }


def _dump_citation(it: Citation) -> Json:
    known = _without_none(url=it.url, title=it.title, quote=it.quote, start=it.start, end=it.end)
    return known | (it._unknown or {})


def _dump_block(block: Content) -> Json:
    saved: Json
    match block:
        case Text():
            saved = {"type": "text", "text": block.text}
            if block.citations:
                saved["citations"] = [_dump_citation(it) for it in block.citations]
        case Image():
            saved = _without_none(
                type="image", data=block.data, mimeType=block.mime_type, url=block.url
            )
        case File():
            saved = {"type": "file", "data": block.data, "mimeType": block.mime_type}
            saved |= _without_none(name=block.name, url=block.url)
        case Thinking():
            saved = {"type": "thinking", "thinking": block.thinking}
            saved |= _without_none(signature=block.signature, redacted=block.redacted)
        case ToolCall() | ServerToolCall():
            kind = "toolCall" if isinstance(block, ToolCall) else "serverToolCall"
            saved = _without_none(
                type=kind, id=block.id, name=block.name, arguments=block.arguments
            )
        case ServerToolResult():
            saved = _without_none(
                type="serverToolResult",
                toolCallId=block.tool_call_id,
                toolName=block.tool_name,
                text=block.text,
                sources=[_dump_citation(it) for it in block.sources] or None,
                isError=block.is_error,
            )
        case _:
            assert_never(block)
    return saved | _without_none(providerMetadata=block.provider_metadata) | (block._unknown or {})


def dump_message(message: Message) -> Json:
    unknown = dict(message._unknown or {})
    saved: Json
    if isinstance(message, ExtensionMessage):
        if message.kind == UNKNOWN_ROLE:
            return dict(message.data)
        saved = {"role": "extension", "kind": message.kind, "data": message.data}
        saved |= _without_none(timestamp=message.timestamp or None)
    else:
        blocks = [_dump_block(block) for block in message.content]
        for position, block in unknown.pop("content", ()):
            blocks.insert(position, block)
        saved = {"role": message.role, "content": blocks, "timestamp": message.timestamp}
    if isinstance(message, UserMessage) and message.source != "user":
        saved["source"] = message.source
    elif isinstance(message, ToolResultMessage):
        saved |= {"role": "toolResult", "toolCallId": message.tool_call_id}
        saved |= {"toolName": message.tool_name, "isError": message.is_error}
        saved |= _without_none(arguments=message.arguments)
    elif isinstance(message, AssistantMessage):
        saved |= _without_none(
            stopReason=_STOP_NAMES[message.stop_reason],
            model=message.model,
            provider=message.provider,
            usage=_dump_usage(message.usage) | unknown.pop("usage", {}),
            errorMessage=message.error_message,
            failureCause=message.failure_cause,
            errorType=message.error_type,
            api=message.api,
            responseId=message.response_id,
            requestId=message.request_id,
            costUsd=message.cost_usd,
            costIsEstimate=message.cost_is_estimate or None,
            prefixDigest=message.prefix_digest,
            isUsageSummed=message.is_usage_summed or None,
            providerMetadata=message.provider_metadata,
        )
        if message.api:  # the crate replays redacted thinking only to the protocol named here
            for block in saved["content"]:
                if "redacted" in block:
                    block.setdefault("redactedProtocol", _crate_name(message.api))
    return saved | _without_none(metadata=message.metadata or None) | unknown


class _KnownKeys:
    """Takes the known keys out of a saved object. What is left is from a later version."""

    def __init__(self, saved: Json) -> None:
        self.left = dict(saved)

    def take(self, key: str, kind: Any, default: Any = _REQUIRED, *, alias: str = "") -> Any:
        value = self.left.pop(key if key in self.left or not alias else alias, None)
        if value is None:
            if default is _REQUIRED:
                raise ValueError(f"`{key}` is missing")
            return default
        try:
            return value if type(value) is kind else msgspec.convert(value, kind)
        except msgspec.ValidationError as error:
            raise ValueError(f"`{key}`: {error}") from None


def _load_citation(saved: Json) -> Citation:
    reader = _KnownKeys(saved)
    words = {key: reader.take(key, str, None) for key in ("url", "title", "quote")}
    span = {key: reader.take(key, int, None) for key in ("start", "end")}
    return Citation(**words, **span, _unknown=reader.left or None)


def _load_block(saved: Json) -> Content | None:
    reader = _KnownKeys(saved)
    take = reader.take
    kind: Any
    options: Json = {}
    match take("type", str):
        case "text":
            kind, fields = Text, [take("text", str)]
            if "citations" in saved:
                options["citations"] = tuple(map(_load_citation, take("citations", list[Json], ())))
        case "image":
            kind, fields = Image, [take("data", bytes), take("mimeType", str)]
            options["url"] = take("url", str, None)
        case "file":
            kind = File
            fields = [take("data", bytes), take("mimeType", str), take("name", str, None)]
            options["url"] = take("url", str, None)
        case "thinking":
            kind, fields = Thinking, [take("thinking", str), take("signature", str, None)]
            options["redacted"] = take("redacted", str, None)
        case "toolCall":
            arguments = saved.get("arguments")  # the crate allows any JSON value here
            arguments = take("arguments", dict) if isinstance(arguments, dict) else {}
            kind, fields = ToolCall, [take("id", str), take("name", str), arguments]
        case "serverToolCall":
            kind = ServerToolCall
            fields = [take("id", str), take("name", str), take("arguments", dict)]
        case "serverToolResult":
            kind = ServerToolResult
            fields = [take("toolCallId", str), take("toolName", str), take("text", str, "")]
            options["sources"] = tuple(map(_load_citation, take("sources", list[Json], ())))
            options["is_error"] = take("isError", bool, False)
        case _:
            return None
    options["provider_metadata"] = take("providerMetadata", dict, None, alias="provider_metadata")
    block: Content = kind(*fields, **options, _unknown=reader.left or None)
    return block


def _load_reply_fields(reader: _KnownKeys) -> Json:
    take, counts = reader.take, _KnownKeys(reader.take("usage", dict))
    usage = Usage(
        counts.take("input", int),
        counts.take("output", int),
        counts.take("cacheRead", int, 0, alias="cache_read"),
        counts.take("cacheWrite", int, 0, alias="cache_write"),
    )
    total = counts.take("totalTokens", int, usage.total_tokens, alias="total_tokens")
    if total != usage.total_tokens:
        counts.left["totalTokens"] = total
    if counts.left:
        reader.left["usage"] = counts.left
    stop = take("stopReason", str)
    if stop not in _STOP_REASONS:
        reader.left["stopReason"] = stop
    cause = take("failureCause", str, None)
    if cause is not None and cause not in _CAUSES:
        reader.left["failureCause"], cause = cause, FailureCause.OTHER
    return {
        "stop_reason": _STOP_REASONS.get(stop, StopReason.STOP),
        "usage": usage,
        "model": take("model", str),
        "provider": take("provider", str),
        "error_message": take("errorMessage", str, None, alias="error_message"),
        "failure_cause": _CAUSES.get(cause),
        "error_type": take("errorType", str, None),
        "api": take("api", str, None),
        "response_id": take("responseId", str, None),
        "request_id": take("requestId", str, None),
        "cost_usd": take("costUsd", float, None),
        "cost_is_estimate": take("costIsEstimate", bool, False),
        "prefix_digest": take("prefixDigest", str, None),
        "is_usage_summed": take("isUsageSummed", bool, False),
        "provider_metadata": take("providerMetadata", dict, None),
    }


def _without_derived_keys(block: Content, api: str | None) -> Content:
    if api and block._unknown == {"redactedProtocol": _crate_name(api)}:
        return msgspec.structs.replace(block, _unknown=None)
    return block


def _crate_name(api: str) -> str:
    return api.replace("openai", "open_ai")


def load_message(saved: Json) -> Message:
    """The reverse of `dump_message`. Raises `ValueError`, naming the key, for anything else."""
    reader = _KnownKeys(saved)
    take = reader.take
    role = take("role", str)
    if role not in ("user", "assistant", "toolResult", "extension"):
        return ExtensionMessage(UNKNOWN_ROLE, saved, timestamp=0)
    fields = {"timestamp": take("timestamp", int, 0), "metadata": take("metadata", dict, {})}
    if role == "extension":
        kind, data = take("kind", str), take("data", Any, None)
        return ExtensionMessage(kind, data, **fields, _unknown=reader.left or None)

    content = []
    for position, item in enumerate(take("content", list[Json])):
        if (block := _load_block(item)) is not None:
            content.append(block)
        else:
            reader.left.setdefault("content", []).append((position, item))
    if role == "user":
        if saved.get("source") == "library":
            fields["source"] = take("source", str)
        return UserMessage(content, **fields, _unknown=reader.left or None)
    if role == "assistant":
        fields |= _load_reply_fields(reader)
        content = [_without_derived_keys(block, fields["api"]) for block in content]
        return AssistantMessage(content, **fields, _unknown=reader.left or None)
    fields["tool_call_id"], fields["tool_name"] = take("toolCallId", str), take("toolName", str)
    fields["is_error"] = take("isError", bool)
    fields["arguments"] = take("arguments", dict, None)
    return ToolResultMessage(content, **fields, _unknown=reader.left or None)
