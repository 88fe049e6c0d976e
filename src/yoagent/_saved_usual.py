"""The usual shapes of a saved message, which msgspec can check and decode in one pass.

They are a strict subset of what `_saved.py` loads. A message with any other key, block or value
fails here, and is left to that module, which keeps what it does not know.
"""

from typing import Any, Literal

import msgspec
from msgspec import Struct

from yoagent.messages import (
    AssistantMessage,
    Content,
    Message,
    StopReason,
    Text,
    Thinking,
    ToolCall,
    ToolResultMessage,
    Usage,
    UserMessage,
)

_STOP_REASONS = {"stop": StopReason.STOP, "toolUse": StopReason.TOOL_USE}


class _Saved(Struct, rename="camel", forbid_unknown_fields=True, kw_only=True, gc=False):
    pass


class _Text(_Saved, tag="text"):
    text: str
    provider_metadata: dict[str, Any] | None = None

    def load(self) -> Content:
        return Text(self.text, provider_metadata=self.provider_metadata)


class _Thinking(_Saved, tag="thinking"):
    thinking: str
    signature: str | None = None
    provider_metadata: dict[str, Any] | None = None

    def load(self) -> Content:
        return Thinking(self.thinking, self.signature, provider_metadata=self.provider_metadata)


class _ToolCall(_Saved, tag="toolCall"):
    id: str
    name: str
    arguments: dict[str, Any]
    provider_metadata: dict[str, Any] | None = None

    def load(self) -> Content:
        metadata = self.provider_metadata
        return ToolCall(self.id, self.name, self.arguments, provider_metadata=metadata)


class _Usage(_Saved):
    input: int
    output: int
    cache_read: int
    cache_write: int
    total_tokens: int

    def __post_init__(self) -> None:
        if self.total_tokens != self.input + self.output + self.cache_read + self.cache_write:
            raise ValueError("a total of its own has to be kept")


class _Message(_Saved, tag_field="role", kw_only=True):
    content: list[_Text | _Thinking | _ToolCall]
    timestamp: int
    metadata: dict[str, Any] = {}


class _User(_Message, tag="user", kw_only=True):
    def load(self) -> Message:
        content = tuple([block.load() for block in self.content])
        return UserMessage(content, timestamp=self.timestamp, metadata=self.metadata)


class _Assistant(_Message, tag="assistant", kw_only=True):
    stop_reason: Literal["stop", "toolUse"]
    model: str
    provider: str
    usage: _Usage
    api: str | None = None
    response_id: str | None = None
    request_id: str | None = None
    cost_usd: float | None = None
    prefix_digest: str | None = None

    def load(self) -> Message:
        usage = self.usage
        return AssistantMessage(
            tuple([block.load() for block in self.content]),
            timestamp=self.timestamp,
            metadata=self.metadata,
            stop_reason=_STOP_REASONS[self.stop_reason],
            model=self.model,
            provider=self.provider,
            usage=Usage(usage.input, usage.output, usage.cache_read, usage.cache_write),
            api=self.api,
            response_id=self.response_id,
            request_id=self.request_id,
            cost_usd=self.cost_usd,
            prefix_digest=self.prefix_digest,
        )


class _ToolResult(_Message, tag="toolResult", kw_only=True):
    tool_call_id: str
    tool_name: str
    is_error: bool

    def load(self) -> Message:
        return ToolResultMessage(
            tuple([block.load() for block in self.content]),
            timestamp=self.timestamp,
            metadata=self.metadata,
            tool_call_id=self.tool_call_id,
            tool_name=self.tool_name,
            is_error=self.is_error,
        )


_decode = msgspec.json.Decoder(_User | _Assistant | _ToolResult).decode


def load_if_usual(saved: str | msgspec.Raw) -> Message | None:
    try:
        message: Message = _decode(saved).load()
    except msgspec.ValidationError:
        return None
    return message
