"""The protocols, and the levels of thinking."""

import enum
from typing import Literal, TypeAlias, TypeVar

from yoagent.errors import ConfigError

E = TypeVar("E", bound=enum.StrEnum)


class ApiProtocol(enum.StrEnum):
    """The seven wire protocols."""

    ANTHROPIC_MESSAGES = "anthropic_messages"
    OPENAI_COMPLETIONS = "openai_completions"
    OPENAI_RESPONSES = "openai_responses"
    AZURE_OPENAI_RESPONSES = "azure_openai_responses"
    GOOGLE_GENERATIVE_AI = "google_generative_ai"
    GOOGLE_VERTEX = "google_vertex"
    BEDROCK_CONVERSE_STREAM = "bedrock_converse_stream"


_PROTOCOLS: dict[str, str] = {protocol.value: protocol for protocol in ApiProtocol}


class ThinkingLevel(enum.StrEnum):
    """How hard the model should think. `OFF` asks for nothing, so some models still think."""

    OFF = "off"
    MINIMAL = "minimal"
    LOW = "low"
    MEDIUM = "medium"
    HIGH = "high"
    XHIGH = "xhigh"
    MAX = "max"


ThinkingOption: TypeAlias = (
    ThinkingLevel | Literal["off", "minimal", "low", "medium", "high", "xhigh", "max"]
)


def as_protocol(name: str) -> str:
    """The `ApiProtocol` of this name, or else the name itself, for a registry to look up."""
    if not (isinstance(name, str) and name.strip()):
        raise ConfigError(f"{name!r} names no protocol. Ours are {', '.join(ApiProtocol)}.")
    return _PROTOCOLS.get(name, name)


def parse_enum(kind: type[E], value: str) -> E:
    try:
        return kind(value)
    except ValueError:
        raise ConfigError(f"{value!r} is no {kind.__name__}. Use {', '.join(kind)}.") from None
