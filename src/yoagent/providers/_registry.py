"""Finds the provider for a model, and hands it a history that it can send."""

import importlib
from collections.abc import Awaitable
from typing import Self

from msgspec.structs import replace

from yoagent.cancel import CancellationToken
from yoagent.errors import ConfigError
from yoagent.messages import AssistantMessage
from yoagent.models import ApiProtocol, ModelConfig
from yoagent.models._enums import as_protocol
from yoagent.models._quirks.server_tools import needs_responses
from yoagent.providers._base import Emit, StreamConfig, Streams
from yoagent.providers._driver import WireProvider
from yoagent.providers._history import with_repaired_history
from yoagent.providers._server_tools import missing_tool
from yoagent.transport import Transport

BUILT_IN: dict[str, tuple[str, str]] = {
    ApiProtocol.ANTHROPIC_MESSAGES: ("AnthropicProvider", "._anthropic"),
    ApiProtocol.OPENAI_COMPLETIONS: ("OpenAiCompletionsProvider", "._chat"),
    ApiProtocol.OPENAI_RESPONSES: ("OpenAiResponsesProvider", "._responses"),
    ApiProtocol.AZURE_OPENAI_RESPONSES: ("AzureOpenAiProvider", "._responses"),
    ApiProtocol.GOOGLE_GENERATIVE_AI: ("GoogleProvider", "._gemini"),
    ApiProtocol.GOOGLE_VERTEX: ("GoogleVertexProvider", "._gemini"),
    ApiProtocol.BEDROCK_CONVERSE_STREAM: ("BedrockProvider", "._bedrock"),
}


class ProviderRegistry:
    """A provider for each protocol. It starts empty; `default()` holds the built-in ones."""

    def __init__(self) -> None:
        self._providers: dict[str, Streams | None] = {}  # None: built in, not yet used
        self._transport: Transport | None = None

    @classmethod
    def default(cls, *, transport: Transport | None = None) -> Self:
        """A new registry of the built-in providers, over `transport` if one is given."""
        registry = cls()
        registry._providers, registry._transport = dict.fromkeys(BUILT_IN), transport
        return registry

    def register(self, protocol: ApiProtocol | str, provider: Streams) -> None:
        """Use `provider` for this protocol, one of ours or a new one, in place of any other."""
        self._providers[as_protocol(protocol)] = provider

    def get(self, protocol: ApiProtocol | str) -> Streams | None:
        """The provider for this protocol, or None if none is registered."""
        protocol = as_protocol(protocol)
        return self._provider_for(protocol) if protocol in self._providers else None

    @property
    def protocols(self) -> list[str]:
        """The protocols that have a provider."""
        return list(self._providers)

    async def stream(
        self, model: ModelConfig, config: StreamConfig, emit: Emit, cancel: CancellationToken
    ) -> AssistantMessage:
        """Stream a reply of `model` through the provider for its protocol."""
        return await stream_with(self, config.replace(model=model), emit, cancel)

    def _provider_for(self, protocol: str) -> Streams:
        if (provider := self._providers.get(protocol)) is not None:
            return provider
        if protocol not in self._providers:
            held = ", ".join(self._providers) or "none"
            raise ConfigError(
                f"No provider is registered for {protocol}. Registered: {held}. "
                "Correct the model's `api`, or pass a `provider` that speaks it."
            )
        name, module = BUILT_IN[protocol]
        kind: type[WireProvider] = getattr(importlib.import_module(module, __package__), name)
        made = self._providers[protocol] = kind(transport=self._transport)
        return made


def stream_with(
    provider: Streams | ProviderRegistry,
    config: StreamConfig,
    emit: Emit,
    cancel: CancellationToken,
) -> Awaitable[AssistantMessage]:
    """Send one request through `provider`, or through the one that a registry has for it."""
    provider, config = _route(provider, config)
    if not getattr(provider, "repairs_history", False):
        config = with_repaired_history(config)
    return provider.stream(config, emit, cancel)


def check_server_tools(provider: Streams | ProviderRegistry, config: StreamConfig) -> None:
    """Raise `ConfigError` if this request's server tools would be refused. Nothing is sent."""
    provider, config = _route(provider, config)
    if isinstance(provider, WireProvider):
        provider._check_body(config)


def is_offline(provider: Streams | ProviderRegistry, config: StreamConfig) -> bool:
    """Whether this request would reach no server, as when a cassette replays."""
    provider, _ = _route(provider, config)
    return isinstance(provider, WireProvider) and getattr(provider._transport, "is_offline", False)


def _route(
    provider: Streams | ProviderRegistry, config: StreamConfig
) -> tuple[Streams, StreamConfig]:
    """The provider that takes this request, and the request as it gets it."""
    if isinstance(provider, ProviderRegistry):
        if config.server_tools and needs_responses(config.model):
            config = config.replace(model=replace(config.model, api=ApiProtocol.OPENAI_RESPONSES))
        provider = provider._provider_for(config.model.api)
    protocol = getattr(provider, "protocol", None)
    if protocol not in (None, config.model.api):
        raise ConfigError(
            f"{type(provider).__name__} speaks {protocol}, but {config.model.id} needs "
            f"{config.model.api}. Leave `provider` out, or pass a ProviderRegistry."
        )
    if config.server_tools and not getattr(provider, "runs_server_tools", False):
        fix = (
            f"Leave it out, or if {type(provider).__name__} does pass on `config.server_tools`, "
            "give it `runs_server_tools = True`."
        )
        raise missing_tool(config.model, config.server_tools[0], fix)
    return provider, config
