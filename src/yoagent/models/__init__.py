"""Which model to call, where it is, what it accepts and what it costs."""

from yoagent.models._compat import AnthropicCompat, GoogleCompat, OpenAiCompat
from yoagent.models._config import ModelConfig, ProviderInfo
from yoagent.models._cost import CostConfig, CostTier
from yoagent.models._enums import ApiProtocol, ThinkingLevel
from yoagent.models._settings import ModelSettings

__all__ = [
    "AnthropicCompat",
    "ApiProtocol",
    "CostConfig",
    "CostTier",
    "GoogleCompat",
    "ModelConfig",
    "ModelSettings",
    "OpenAiCompat",
    "ProviderInfo",
    "ThinkingLevel",
]
