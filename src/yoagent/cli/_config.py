"""One source of settings, and the TOML file that holds one."""

import os
import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from yoagent import ConfigError, ThinkingLevel
from yoagent.cli._rules import BACKSLASH_HINT, parse_rule
from yoagent.cli._terminal import nearest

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
    """The settings that one source gives. None or an empty list means that it gives none."""

    model: str | None = None
    base_url: str | None = None
    thinking: str | None = None
    context_window: Positive | None = None
    compat: list[str] = []
    max_turns: Positive | None = None
    save: bool | None = None
    budget: Annotated[float, Meta(gt=0)] | None = None
    approval: Literal["ask", "auto", "plan", "yes"] | None = None
    sandbox: bool | None = None
    web: bool | None = None
    system: str | None = None
    allow: list[str] = []
    ask: list[str] = []
    deny: list[str] = []
    add_dirs: list[str] = []
    pass_env: list[str] = []
    skills: list[str] = []
    mcp: list[str] = []
    openapi: list[Api] = []

    def named_files(self) -> list[Path]:
        """The files that can name a program or an address on this config's behalf."""
        specs = [api.spec for api in self.openapi if not api.is_remote]
        return [Path(name) for name in self.mcp + specs]


class UntrustedConfig(Config):
    """The part of an untrusted config that applies. It can only lower the user's values."""


def parse_config(
    text: str,
    file: Path | str,
    base: Path,
    *,
    on_bad_entry: Callable[[ConfigError], object] | None = None,
) -> Config:
    """The config in TOML `text`, whose relative paths start from `base`.

    A bad entry raises `ConfigError`, or is given to `on_bad_entry` and left out.
    """
    import tomllib

    def in_file(error: Exception) -> ConfigError:
        return ConfigError(f"{file}: {str(error).replace('`$.', '`')}")

    try:
        given = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        is_bad_escape = re.search(r"hex value|Unescaped|Escaped", str(error))
        hint = f". {BACKSLASH_HINT}" if is_bad_escape else ""
        raise ConfigError(f"{in_file(error)}{hint}") from None
    valid: dict[str, Any] = {}
    for key, value in given.items():
        is_rules = key in ("allow", "ask", "deny") and isinstance(value, list)
        # Rules are checked one by one, so that a bad one does not take the others with it.
        entries = [[rule] for rule in value] if is_rules else [value]
        for entry in entries:
            try:
                _check_entry(key, entry)
                valid[key] = valid.get(key, []) + entry if is_rules else entry
            except (ValueError, ConfigError) as error:
                if on_bad_entry is None:
                    raise in_file(error) from None
                on_bad_entry(in_file(error))
    config = msgspec.convert(valid, Config)
    config.thinking = config.thinking and thinking_level(config.thinking)

    def absolute(name: str) -> str:
        return str(base / os.path.expanduser(name))

    config.mcp, config.skills = list(map(absolute, config.mcp)), list(map(absolute, config.skills))
    config.add_dirs = list(map(absolute, config.add_dirs))
    for api in config.openapi:
        api.spec = api.spec if api.is_remote else absolute(api.spec)
    return config


def thinking_level(name: str) -> str:
    """The level's name in lower case. Raises `ConfigError` if there is no such level."""
    if name.lower() not in THINKING_LEVELS:
        raise ConfigError(f"thinking is one of {', '.join(THINKING_LEVELS)}, not {name!r}.")
    return name.lower()


def _check_entry(key: str, value: object) -> None:
    _check_keys([key], Config)
    if key == "openapi" and isinstance(value, list):
        for api in value:
            if isinstance(api, dict):
                _check_keys(api, Api)
    config = msgspec.convert({key: value}, Config)
    thinking_level(config.thinking or "off")
    for rule in (*config.allow, *config.ask, *config.deny):
        parse_rule(rule)


def _check_keys(given: Collection[str], kind: type[Struct]) -> None:
    for key in given:
        if key not in (known := kind.__struct_fields__):
            raise ConfigError(f"unknown key {key!r}. The nearest is {nearest(key, known)!r}.")
