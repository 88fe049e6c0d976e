"""`ModelConfig`: everything about a model but its key."""

from typing import Any, Self, TypeVar, Unpack

import msgspec
from msgspec import Struct

from yoagent._support.media import TEXT_TYPES, is_recording
from yoagent.errors import ConfigError
from yoagent.messages import File, Image
from yoagent.models._addresses import ADDRESS_VARIABLES
from yoagent.models._catalog import current_ids
from yoagent.models._compat import AnthropicCompat, GoogleCompat, OpenAiCompat
from yoagent.models._endpoints import CLOUD_VARIABLES
from yoagent.models._fields import Options, PresetOptions
from yoagent.models._infer import infer_fields
from yoagent.models._keys import KEY_VARIABLES
from yoagent.models._presets import Presets
from yoagent.models._quirks.media import fetches, takes_recording
from yoagent.models._vendors import MAKERS, VENDORS

Flags = TypeVar("Flags", AnthropicCompat, OpenAiCompat, GoogleCompat)


class ProviderInfo(Struct, frozen=True, kw_only=True):
    """A provider that a `"provider:id"` string can name."""

    name: str
    key_variables: tuple[str, ...]
    """Where its key is looked for, in order. Empty if it takes none from the environment."""
    default_model: str
    """An id to start with."""
    address_variables: tuple[str, ...] = ()
    """Those that replace its address, in order. A cloud's `ANTHROPIC_*` are for Claude alone."""


class ModelConfig(Presets):
    """A model and how to reach it. Use a constructor, or a `"provider:id"` string.

    A constructor's `**fields` set the attributes of the same names, as in `max_tokens=8_000`.
    """

    @classmethod
    def parse(cls, spec: str, *, base_url: str | None = None, **fields: Unpack[Options]) -> Self:
        """The model that a `"provider:id"` string names, at `base_url` if one is given."""
        provider, _, id = (part.strip() for part in spec.partition(":"))
        vendor = provider.lower().replace("_", "-")
        if id and vendor in VENDORS:
            return cls(**infer_fields(vendor, id, None, {**fields, "base_url": base_url}))
        known = f"The providers are {', '.join(sorted(VENDORS))}."
        if id:
            raise ConfigError(f"Unknown provider {provider!r}. {known}")
        raise ConfigError(f"Name a model as 'provider:id', not {spec!r}. {known}")

    @classmethod
    def presets(cls) -> list[Self]:
        """A new config for each current model with a known price, but for routers' and clouds'."""
        hosts = (*MAKERS, "groq", "cerebras")
        models = (cls.parse(f"{name}:{id}") for name in hosts for id in current_ids(name))
        return [model for model in models if model.cost]

    @staticmethod
    def providers() -> list[ProviderInfo]:
        """The built-in providers: makers and hosts, then gateways, clouds and local servers."""
        address_variables = {
            name: it[:1] for name, it in ADDRESS_VARIABLES.items()
        } | CLOUD_VARIABLES
        return [
            ProviderInfo(
                name=name,
                key_variables=KEY_VARIABLES.get(name, ()),
                default_model=vendor.default_model,
                address_variables=address_variables.get(name, ()),
            )
            for name, vendor in VENDORS.items()
            if vendor.provider is None
        ]

    def to_json(self) -> str:
        """This config, without its headers or anything named like a key in its URL or body."""
        from yoagent.models import _saved

        return _saved.save(self)

    @classmethod
    def from_json(cls, text: str | bytes, **fields: Unpack[PresetOptions]) -> Self:
        """A config saved by `to_json` or by the Rust crate. Keywords replace what was saved."""
        from yoagent.models import _saved

        try:
            saved = msgspec.convert(_saved.load(text), cls)
        except (ValueError, RecursionError) as error:
            raise ConfigError(f"This is not a saved ModelConfig: {error}.") from None
        merged: dict[str, Any] = {**msgspec.structs.asdict(saved), **fields}
        return cls(**merged)


def as_model(model: ModelConfig | str) -> ModelConfig:
    if isinstance(model, str):
        return ModelConfig.parse(model)
    if not isinstance(model, ModelConfig):
        kind = type(model).__name__
        raise ConfigError(f"A model is a ModelConfig or a 'provider:id' string, not a {kind}.")
    return model


def compat_of(model: ModelConfig, kind: type[Flags]) -> Flags:
    """The model's flags, or the protocol's defaults if it has none."""
    if model.compat is None:
        return kind()
    if not isinstance(model.compat, kind):
        given = type(model.compat).__name__
        raise ConfigError(f"{model.api} takes compat={kind.__name__}(...), not {given}.")
    return model.compat


def is_text(attachment: Image | File) -> bool:
    """Whether it is sent as the text that it holds."""
    return attachment.mime_type.startswith(TEXT_TYPES) and not attachment.url


def can_read(model: ModelConfig, attachment: Image | File) -> bool:
    kind = attachment.mime_type
    if attachment.url and not fetches(model, attachment.url, kind):
        return False
    if kind == "application/pdf":
        return model.pdf_input
    if is_recording(kind):
        return takes_recording(model, kind)
    return kind.startswith(TEXT_TYPES) or (model.image_input and kind in model.image_types)
