"""The provider interface, and the request that a provider is given."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Literal, Protocol, Self, TypeAlias

from msgspec import Struct, field, structs

from yoagent.cancel import CancellationToken
from yoagent.events import Delta, RateLimitWait
from yoagent.messages import AssistantMessage, Message
from yoagent.models import ModelConfig, ModelSettings, ThinkingLevel
from yoagent.models._enums import parse_enum
from yoagent.providers._cache import EncoderCache
from yoagent.tools import ServerTool, Tool

Json: TypeAlias = dict[str, Any]
Emit: TypeAlias = Callable[[Delta], object]


class CacheConfig(Struct, frozen=True, kw_only=True):
    """How to use the vendor's prompt cache."""

    enabled: bool = True
    ttl: Literal["5m", "1h"] | None = None
    """How long Claude keeps an entry. None takes the vendor's default."""
    session_key: str | None = None
    """OpenAI's `prompt_cache_key`. None derives one from the system prompt's shared start."""


async def never_behind() -> None:
    pass


class StreamConfig(Struct, frozen=True, kw_only=True):
    """One request to a model."""

    model: ModelConfig
    system_prompt: str = ""
    system_prefix: str = ""
    """The start of `system_prompt` that every conversation shares, if the rest varies.

    Vendors cache it apart. It is ignored unless `system_prompt` starts with it.
    """
    messages: Sequence[Message] = ()
    tools: Sequence[Tool] = ()
    server_tools: Sequence[ServerTool] = ()
    """The tools that the vendor runs. A provider that cannot offer one raises `ConfigError`."""
    tool_choice: Literal["auto", "none", "required"] | Tool = "auto"
    output_schema: Json | None = None
    """JSON Schema, with an object at its root, that the final text must match."""
    api_key: str | None = None
    max_tokens: int | None = None
    temperature: float | None = None
    settings: ModelSettings | None = None
    thinking_level: ThinkingLevel = ThinkingLevel.OFF
    cache: CacheConfig = CacheConfig()
    purpose: Literal["turn", "summary"] = "turn"
    """What the request is for. A summary is one that compaction makes on the side."""
    drain: Callable[[], Awaitable[object]] = never_behind
    """Back-pressure: await it between network reads. It waits only if the consumer is behind."""
    encoder_cache: EncoderCache = field(default_factory=EncoderCache)
    """The run's encoded messages, so that a turn need not encode them again. Pass it on."""
    on_response: Callable[[int, Mapping[str, str]], object] | None = None
    """Call it with an HTTP response's status and headers, from which pacing learns the limits."""
    on_wait: Callable[[RateLimitWait], object] | None = None
    """Called when the request has to wait for a rate limit."""

    def __post_init__(self) -> None:
        if type(self.thinking_level) is not ThinkingLevel:
            level = parse_enum(ThinkingLevel, self.thinking_level)
            structs.force_setattr(self, "thinking_level", level)

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed."""
        return structs.replace(self, **changes)

    def __repr__(self) -> str:  # leaves the key out
        return f"<StreamConfig {self.model!r}, {len(self.messages)} messages, {list(self.tools)}>"


class Streams(Protocol):
    """Any object with this method can serve as a provider."""

    async def stream(
        self, config: StreamConfig, emit: Emit, cancel: CancellationToken, /
    ) -> AssistantMessage: ...


class StreamProvider:
    """Turns one request into one reply. Subclass it, or just write a class with `stream`."""

    protocol: str | None = None
    """The protocol that it speaks. If this is set, a model of another protocol is refused."""
    repairs_history: bool = False
    """Whether it is given the history as stored. If not, it gets one that is ready to send."""
    runs_server_tools: bool = False
    """True promises to offer each of `config.server_tools`, or to refuse it."""

    async def stream(
        self, config: StreamConfig, emit: Emit, cancel: CancellationToken
    ) -> AssistantMessage:
        """Pass each delta to `emit` and return the whole reply, or raise a `ProviderError`.

        Do not retry: the loop does.
        """
        raise NotImplementedError
