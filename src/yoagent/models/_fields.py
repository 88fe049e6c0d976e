"""The fields of a `ModelConfig`, and the keywords that set them."""

import copy
from typing import Any, Self, TypedDict

from msgspec import Struct, structs

from yoagent._support.secrets import public_url
from yoagent.models._compat import AnthropicCompat, CompatField, GoogleCompat, OpenAiCompat
from yoagent.models._cost import CostConfig, TokenCount
from yoagent.models._enums import ApiProtocol, as_protocol


class Traits(TypedDict, total=False):
    """The fields that every constructor takes as keywords."""

    reasoning: bool
    context_window: int
    max_tokens: int | None
    cost: CostConfig | None
    headers: dict[str, str]
    image_input: bool
    image_types: tuple[str, ...]
    pdf_input: bool
    audio_input: bool | None
    video_input: bool | None
    accepts_sampling_params: bool
    unsupported_settings: tuple[str, ...]
    extra_body: dict[str, Any]
    connect_timeout: float
    idle_timeout: float


class Options(Traits, total=False):
    compat: AnthropicCompat | OpenAiCompat | GoogleCompat | None


class ServerOptions(Options, total=False):
    """A server's protocol, and the name that picks its key, can be replaced too."""

    api: ApiProtocol | str
    provider: str


class HostedOptions(ServerOptions, total=False):
    """So can a vendor's address."""

    base_url: str


class PresetOptions(HostedOptions, total=False):
    name: str


class Fields(Struct, kw_only=True):
    id: str
    name: str = ""
    api: str
    """An `ApiProtocol`, or any other name that a `ProviderRegistry` knows."""
    provider: str
    """Names the vendor. It decides which key is used."""
    base_url: str
    region: str | None = None
    """The AWS region that requests are signed for, where `base_url` names none."""
    reasoning: bool = False
    """Whether the model is known to think."""
    context_window: TokenCount = 128_000
    max_tokens: TokenCount | None = None
    """The output limit to ask for, unless the agent sets its own."""
    cost: CostConfig | None = None
    """None means unknown, which is not the same as free."""
    headers: dict[str, str] = {}
    compat: CompatField = None  # type: ignore[assignment]
    """An `AnthropicCompat`, `OpenAiCompat` or `GoogleCompat`. None takes the defaults."""
    image_input: bool = True
    image_types: tuple[str, ...] = ("image/png", "image/jpeg", "image/gif", "image/webp")
    pdf_input: bool = True
    audio_input: bool | None = None
    """None goes by the protocol and the model's id. So it does for `video_input`."""
    video_input: bool | None = None
    accepts_sampling_params: bool = True
    """False leaves `temperature`, `top_p`, `top_k` and both penalties out of requests."""
    unsupported_settings: tuple[str, ...] = ()
    """Fields of `ModelSettings` that the server refuses for this model. They are left out."""
    extra_body: dict[str, Any] = {}
    """Merged into every request body, objects key by key. A value of None removes a field."""
    connect_timeout: float = 30.0
    idle_timeout: float = 600.0
    """Seconds to wait for the server's next bytes. Pings alone last six times as long."""

    def __post_init__(self) -> None:
        self.api = as_protocol(self.api)
        self.name = self.name or self.id
        # Copies, so that a change to one config never shows in another.
        self.compat = copy.copy(self.compat)
        self.headers = dict(self.headers)
        self.extra_body = copy.deepcopy(self.extra_body)

    def __copy__(self) -> Self:
        return type(self)(**structs.asdict(self))

    def __repr__(self) -> str:
        # Headers and the rest of the address may hold secrets.
        host = public_url(self.base_url).partition("://")[2].partition("/")[0]
        return f"<ModelConfig {self.provider}:{self.id}, {self.api} at {host.partition('?')[0]}>"
