"""From JSON, YAML or a dict to plain JSON data, within stated limits."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgspec

from yoagent import ConfigError
from yoagent._support.text import decode_text
from yoagent.toolkits._yaml import MAX_DEPTH, MAX_VALUES, TOO_DEEP, TOO_MANY, parse_yaml

MAX_BYTES = 64 * 2**20


def parse(data: bytes, name: str) -> Any:
    if len(data) > MAX_BYTES:
        raise ConfigError(f"{name} is over the limit of {MAX_BYTES >> 20} MiB for a spec.")
    try:
        with suppress(ValueError):  # clean JSON, at twice the speed of what follows
            return msgspec.json.decode(data)
        text = decode_text(data, name, fix="Save it as UTF-8.", encoding=json.detect_encoding(data))
        if not text.lstrip().startswith("{"):
            return parse_yaml(text, name, "openapi")
        try:
            return json.loads(text, strict=False, parse_constant=lambda _: None)
        except ValueError as error:
            with suppress(ConfigError):  # YAML allows bare keys and trailing commas
                return parse_yaml(text, name, "openapi")
            raise ConfigError(f"{name} is not valid JSON: {error}.") from None
    except RecursionError:
        raise ConfigError(f"{name} {TOO_DEEP}.") from None


def plain_copy(document: Mapping[str, Any], name: str) -> Any:
    """A dict from another loader may hold dates, numbers as keys, and itself."""
    count = 0

    def copy(value: Any, depth: int) -> Any:
        nonlocal count
        count += 1
        if depth > MAX_DEPTH or count > MAX_VALUES:
            raise ConfigError(f"{name} {TOO_DEEP if depth > MAX_DEPTH else TOO_MANY}.")
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, Mapping):
            return {str(key): copy(item, depth + 1) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [copy(item, depth + 1) for item in value]
        return msgspec.to_builtins(value, enc_hook=str)

    return copy(document, 0)
