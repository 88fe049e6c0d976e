"""Merges the config files, a continued session, the environment and the flags into settings."""

import argparse
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from yoagent._support.places import config_folder
from yoagent.cli._config import (
    THINKING_LEVELS,
    Config,
    UntrustedConfig,
    parse_config,
    thinking_level,
)
from yoagent.cli._files import project_root, read_text
from yoagent.cli._rules import saved_rules


@dataclass
class Settings:
    config: Config = field(default_factory=lambda: Config(max_turns=1000, save=True))
    addresses: dict[str, str] = field(default_factory=dict)
    """Base URLs by provider, so that a change of model never takes a key to another's address."""
    untrusted_rules: set[str] = field(default_factory=set)
    """The rules that came from an untrusted config. A mistake in one is only a warning."""
    has_own_budget: bool = False
    """Whether a source other than an untrusted config has set a budget."""

    def overlay(self, source: Config) -> None:
        """Merge in one more source. Its values replace those so far, and its lists add to them."""
        for key in Config.__struct_fields__:
            if isinstance(value := getattr(source, key), list):
                getattr(self.config, key).extend(value)
            elif value is not None and self._may_replace(source, key):
                setattr(self.config, key, value)
        if isinstance(source, UntrustedConfig):
            self.untrusted_rules.update(source.ask, source.deny)
        elif source.budget is not None:
            self.has_own_budget = True
        if source.base_url:
            owner = provider_of(self.config.model or "")
            if not source.model and owner not in ("local", "ollama"):
                # An address that comes with no model must not be sent a vendor's key.
                self.config.model, owner = "local:default", "local"
            self.addresses[owner] = source.base_url

    def _may_replace(self, source: Config, key: str) -> bool:
        """Whether a source's value counts. An untrusted config can only lower one."""
        ours, theirs = getattr(self.config, key), getattr(source, key)
        if not isinstance(source, UntrustedConfig) or ours is None:
            return True
        if key == "thinking":
            return THINKING_LEVELS.index(theirs) < THINKING_LEVELS.index(ours)
        return bool(theirs < ours)


def provider_of(spec: str) -> str:
    return spec.partition(":")[0].strip().lower().replace("_", "-")


def gather_settings(
    options: argparse.Namespace,
    projects: Sequence[Config],
    session: Config,
    folder: Path | None = None,
) -> Settings:
    """Merge every source of settings, each overriding those before it.

    `projects` are the project's configs, outermost first. `session` is what a continued
    conversation recorded.
    """
    settings = Settings()
    saved = Config(allow=saved_rules(project_root(folder or Path.cwd())))
    for source in (_user_config(), saved, *projects, session, *_environment_and_flags(options)):
        settings.overlay(source)
    settings.config.thinking = thinking_level(settings.config.thinking or "off")
    return settings


def _user_config() -> Config:
    file = config_folder() / "config.toml"
    text = read_text(file)
    return Config() if text is None else parse_config(text, file, file.parent)


def _environment_and_flags(options: argparse.Namespace) -> tuple[Config, Config]:
    def variable(name: str) -> str | None:
        return os.environ.get(f"YOAGENT_{name}", "").strip() or None

    # Either may give the address for a model that the other names.
    environment = Config(
        model=variable("MODEL") or options.model,
        base_url=variable("BASE_URL"),
        thinking=variable("THINKING"),
    )
    flags = Config(
        model=options.model or variable("MODEL"),
        base_url=options.base_url,
        thinking=options.thinking,
        context_window=options.context_window,
        compat=options.compat,
        max_turns=options.max_turns,
        save=False if options.no_save else None,
        budget=options.budget,
        approval=options.mode,
        sandbox=False if options.no_sandbox else None,
        web=options.web or None,
        system=options.system,
        allow=options.allow,
        ask=options.ask,
        deny=options.deny,
        add_dirs=options.add_dir,
        pass_env=options.pass_env,
        mcp=options.mcp,
        openapi=options.openapi,
    )
    return environment, flags
