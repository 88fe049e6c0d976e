"""Explicit API keys. Each belongs to one origin, and goes to no other."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import TypeAlias

from msgspec import Struct

from yoagent._support.http import normal_origin
from yoagent.errors import ConfigError
from yoagent.models import ModelConfig

ApiKey: TypeAlias = str | Callable[[], str | Awaitable[str]]
"""A key, or a function, sync or async, that is asked for one before each request."""
ApiKeys: TypeAlias = ApiKey | Mapping[str, ApiKey]
"""One key, or keys by provider name or by origin, such as `"https://gateway.example"`."""

_ANY_PROVIDER = ""


class Keyring(Struct, frozen=True):
    """The keys that an agent was given."""

    bound: Mapping[tuple[str, str], ApiKey] = {}
    """The keys that belong to an origin, by provider and origin."""
    unbound: Mapping[str, ApiKey] = {}
    """The keys with no origin yet, by provider. The provider's first model will give them one."""

    @classmethod
    def of(cls, keys: ApiKeys | None, provider: str = "") -> "Keyring":
        """The keyring for an `api_key` option. A lone key is taken to be `provider`'s."""
        if keys is None:
            return cls()
        named = keys if isinstance(keys, Mapping) else {provider: keys}
        if not all(isinstance(key, str) or callable(key) for key in named.values()):
            raise ConfigError("`api_key` takes a string, a function, or a mapping to those.")
        by_origin = {normal_origin(name): key for name, key in named.items() if "://" in name}
        return cls(
            {(_ANY_PROVIDER, origin): key for origin, key in by_origin.items()},
            {name: key for name, key in named.items() if "://" not in name},
        )

    def bound_to(self, models: Iterable[ModelConfig]) -> "Keyring":
        """Gives each unbound key to the origin of the first of `models` that has its provider."""
        bound, unbound = dict(self.bound), dict(self.unbound)
        for model in models:
            if model.provider in unbound:
                bound[model.provider, normal_origin(model.base_url)] = unbound.pop(model.provider)
        return Keyring(bound, unbound)

    def key_for(self, model: ModelConfig) -> ApiKey | None:
        origin = normal_origin(model.base_url)
        for place in (model.provider, origin), (_ANY_PROVIDER, origin):
            if place in self.bound:
                return self.bound[place]
        return self.unbound.get(model.provider)

    def __or__(self, newer: "Keyring") -> "Keyring":
        return Keyring({**self.bound, **newer.bound}, {**self.unbound, **newer.unbound})

    def __bool__(self) -> bool:
        return bool(self.bound or self.unbound)

    def __repr__(self) -> str:
        return "<Keyring>"
