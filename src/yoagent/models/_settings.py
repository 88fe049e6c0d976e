"""`ModelSettings`: how a model samples, and other options that most protocols share."""

import math
from collections.abc import Sequence
from functools import cached_property

from msgspec import Struct, structs

from yoagent.errors import ConfigError

_RANGES = {"top_p": (0, 1), "presence_penalty": (-2, 2), "frequency_penalty": (-2, 2)}
_WHOLE_NUMBERS = {"top_k": 0, "seed": -math.inf}  # with the least of each


class ModelSettings(Struct, frozen=True, kw_only=True, dict=True, repr_omit_defaults=True):
    """Options of a request. None leaves one to the server.

    What a model does not take is left out of its requests, with one warning in the log.
    """

    top_p: float | None = None
    top_k: int | None = None
    stop: Sequence[str] | None = None
    """Texts at which the reply ends."""
    seed: int | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    parallel_tool_calls: bool | None = None
    """False asks for at most one call in a reply."""
    service_tier: str | None = None
    """"default", "flex", "priority", "auto", or a name of the vendor's own."""

    def __post_init__(self) -> None:
        for name, (low, high) in _RANGES.items():
            value = getattr(self, name)
            if value is not None and not (type(value) in (int, float) and low <= value <= high):
                raise _invalid(name, f"a number from {low} to {high}", value)
        for name, least in _WHOLE_NUMBERS.items():
            value = getattr(self, name)
            if value is not None and not (type(value) is int and value >= least):
                raise _invalid(name, "a whole number" + ", 0 or more" * (least == 0), value)
        if not isinstance(self.parallel_tool_calls, bool | None):
            raise _invalid("parallel_tool_calls", "True or False", self.parallel_tool_calls)
        if not isinstance(self.service_tier, str | None):
            raise _invalid("service_tier", "a name such as 'flex'", self.service_tier)
        if self.stop is not None:
            texts = [self.stop] if isinstance(self.stop, str) else self.stop
            if not (isinstance(texts, Sequence) and all(isinstance(t, str) and t for t in texts)):
                raise _invalid("stop", "a list of texts that are not empty", self.stop)
            structs.force_setattr(self, "stop", tuple(texts))

    def __or__(self, other: "ModelSettings") -> "ModelSettings":
        """These settings, with each that `other` sets in its place."""
        merged = structs.replace(self, **other._given)
        vars(merged)["_warnings"] = other._warnings  # merged for each turn, and warned of once
        return merged

    @cached_property
    def _given(self) -> dict[str, object]:
        return {name: value for name, value in structs.asdict(self).items() if value is not None}

    @cached_property
    def _warnings(self) -> set[str]:
        """What has been logged about these settings."""
        return set()


def checked_settings(given: ModelSettings | None) -> ModelSettings | None:
    if not isinstance(given, ModelSettings | None):
        raise ConfigError(f"`settings` takes ModelSettings(...), not {given!r:.80}.")
    return given


def _invalid(name: str, wanted: str, value: object) -> ConfigError:
    return ConfigError(f"ModelSettings.{name} is {wanted}, not {value!r:.80}.")
