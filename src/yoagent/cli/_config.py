"""One source of settings, and the TOML file that holds one."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from yoagent import ConfigError, ThinkingLevel

Positive = Annotated[int, Meta(gt=0)]
THINKING_LEVELS = [level.name.lower() for level in ThinkingLevel]


class Api(Struct):
    """An OpenAPI spec. Each of `auth` is `VARIABLE` or `SCHEME=VARIABLE`."""

    spec: str
    base_url: str | None = None
    auth: list[str] = []
    credential_hosts: list[str] = []

    @property
    def is_remote(self) -> bool:
        return self.spec.lower().startswith(("http://", "https://"))


class Config(Struct, kw_only=True):
    model: str | None = None
    base_url: str | None = None
    thinking: str | None = None
    context_window: Positive | None = None
    compat: list[str] = []
    max_turns: Positive | None = None
    save: bool | None = None
    allow: list[str] = []
    skills: list[str] = []
    mcp: list[str] = []
    openapi: list[Api] = []

    def named_files(self) -> list[Path]:
        """The files that can name a program or an address on this config's behalf."""
        specs = [api.spec for api in self.openapi if not api.is_remote]
        return [Path(name) for name in self.mcp + specs]


def parse_config(text: str, file: Path, base: Path) -> Config:
    """Relative paths in it start from `base`."""
    import tomllib

    try:
        given = tomllib.loads(text)
        _check_keys(given, Config)
        for api in given["openapi"] if isinstance(given.get("openapi"), list) else ():
            _check_keys(api if isinstance(api, dict) else {}, Api)
        config = msgspec.convert(given, Config)
        config.thinking = config.thinking and thinking_level(config.thinking)
    except (ValueError, RecursionError, ConfigError) as error:
        raise ConfigError(f"{file}: {str(error).replace('`$.', '`')}") from None

    def located(name: str) -> str:
        return str(base / os.path.expanduser(name))

    config.mcp, config.skills = list(map(located, config.mcp)), list(map(located, config.skills))
    for api in config.openapi:
        api.spec = api.spec if api.is_remote else located(api.spec)
    return config


def thinking_level(name: str) -> str:
    if name.lower() not in THINKING_LEVELS:
        raise ConfigError(f"thinking is one of {', '.join(THINKING_LEVELS)}, not {name!r}.")
    return name.lower()


def nearest(word: str, choices: Collection[str]) -> str:
    from difflib import get_close_matches

    return get_close_matches(word.lower()[:80], choices, n=1, cutoff=0)[0]


def _check_keys(given: Collection[str], kind: type[Struct]) -> None:
    for key in given:
        if key not in (known := kind.__struct_fields__):
            raise ConfigError(f"unknown key {key!r}. The nearest is {nearest(key, known)!r}.")
