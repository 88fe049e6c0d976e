"""The wire protocols, and the interface for your own. A protocol is imported on first use."""

from typing import TYPE_CHECKING

from yoagent._support.lazy import lazy_exports
from yoagent.models._keys import resolve_api_key
from yoagent.providers._base import CacheConfig, StreamConfig, StreamProvider
from yoagent.providers._cache import EncoderCache
from yoagent.providers._registry import BUILT_IN, ProviderRegistry

if TYPE_CHECKING:
    from yoagent.providers._anthropic import AnthropicProvider
    from yoagent.providers._bedrock import BedrockProvider
    from yoagent.providers._chat import OpenAiCompletionsProvider
    from yoagent.providers._gemini import GoogleProvider, GoogleVertexProvider
    from yoagent.providers._responses import AzureOpenAiProvider, OpenAiResponsesProvider
else:
    __getattr__ = lazy_exports(globals(), dict(BUILT_IN.values()))

__all__ = [
    "AnthropicProvider",
    "AzureOpenAiProvider",
    "BedrockProvider",
    "CacheConfig",
    "EncoderCache",
    "GoogleProvider",
    "GoogleVertexProvider",
    "OpenAiCompletionsProvider",
    "OpenAiResponsesProvider",
    "ProviderRegistry",
    "StreamConfig",
    "StreamProvider",
    "resolve_api_key",
]
