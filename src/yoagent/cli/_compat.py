"""`--compat NAME=VALUE`: the flags of a model, as a command line spells them."""

import json
from collections.abc import Iterable
from contextlib import suppress

import msgspec
from msgspec import structs

from yoagent import ConfigError, ModelConfig
from yoagent.cli._terminal import nearest

Flags = dict[str, object]

MODEL_FIELDS = ("max_tokens", "image_input", "pdf_input", "reasoning", "accepts_sampling_params")
"""What can be set on the model itself. Any other name is a field of its `compat`."""


def parse_flags(texts: Iterable[str]) -> Flags:
    flags: Flags = {}
    for text in texts:
        name, has_value, value = (part.strip() for part in text.partition("="))
        if not has_value:
            raise ConfigError(f"--compat takes NAME=VALUE, not {text!r}.")
        flags[name] = value
        with suppress(ValueError, RecursionError):  # true, false, null and numbers
            flags[name] = json.loads(value.lower())
    return flags


def format_flag(name: str, value: object) -> str:
    return f"{name}={value if isinstance(value, str) else json.dumps(value)}"


def with_flags(model: ModelConfig, flags: Flags) -> ModelConfig:
    """A copy of the model with these flags set."""
    model = structs.replace(model)
    known = [*MODEL_FIELDS, *(structs.asdict(model.compat) if model.compat else ())]
    for name, value in flags.items():
        owner = model if name in MODEL_FIELDS else model.compat
        if name not in known:
            raise ConfigError(
                f"{model.id} has no flag {name!r}. The nearest is {nearest(name, known)!r}."
            )
        try:
            checked = msgspec.convert(structs.asdict(owner) | {name: value}, type(owner))
        except msgspec.ValidationError as error:
            raise ConfigError(f"--compat {format_flag(name, value)}: {error}.") from None
        setattr(owner, name, getattr(checked, name))
    return model
