"""What flags, the environment, a continued session and the config files come to."""

import argparse
import os
from dataclasses import dataclass, field

from yoagent.cli._config import Config, parse_config, thinking_level
from yoagent.cli._files import config_folder, read_text


@dataclass
class Settings:
    config: Config = field(default_factory=lambda: Config(max_turns=1000, save=True))
    addresses: dict[str, str] = field(default_factory=dict)
    """By provider, so that a change of model never takes a key to another's address."""

    def overlay(self, source: Config) -> None:
        """Values replace those so far, and lists add to them."""
        for key in Config.__struct_fields__:
            if isinstance(value := getattr(source, key), list):
                getattr(self.config, key).extend(value)
            elif value is not None:
                setattr(self.config, key, value)
        if source.base_url:
            owner = provider_of(self.config.model or "")
            if not source.model and owner not in ("local", "ollama"):
                self.config.model, owner = "local:default", "local"  # it gets no vendor's key
            self.addresses[owner] = source.base_url


def provider_of(spec: str) -> str:
    return spec.partition(":")[0].strip().lower().replace("_", "-")


def gather_settings(options: argparse.Namespace, project: Config, session: Config) -> Settings:
    settings = Settings()
    for source in (_user_config(), project, session, *_environment_and_flags(options)):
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
        mcp=options.mcp,
        openapi=options.openapi,
    )
    return environment, flags
