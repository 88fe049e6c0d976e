"""Chooses a model, and lists those that there are."""

import os

from yoagent import ConfigError, ModelConfig
from yoagent._support.secrets import public_url
from yoagent.cli._compat import parse_flags, with_flags
from yoagent.cli._settings import Settings, provider_of
from yoagent.cli._terminal import note, short_count, table
from yoagent.cli._tty import confirm
from yoagent.providers import resolve_api_key

BUILT_IN = "local"
_NO_KEY = "No model is chosen and no key is set."
_ADVICE = "Set ANTHROPIC_API_KEY or another that `yoagent models` lists, or give a --base-url."


async def choose_spec(settings: Settings, *, may_ask: bool) -> str:
    """The `provider:id` to use. If `settings` name none, they are given the default."""
    settings.config.model = settings.config.model or await default_model(may_ask=may_ask)
    return settings.config.model


async def default_model(*, may_ask: bool) -> str:
    """The default model of the first provider with a key, or else, if agreed, the local one."""
    for provider in ModelConfig.providers():
        if resolve_api_key(provider.name):
            note(f"Using {provider.name}:{provider.default_model}, as its key is set.")
            return f"{provider.name}:{provider.default_model}"
    offer = "a tiny local model (a 724 MB download), which is too small for real work"
    if may_ask and await confirm(f"{_NO_KEY} There is {offer}.", "Try it?"):
        return BUILT_IN
    raise ConfigError(f"{_NO_KEY} {_ADVICE} Or `-m {BUILT_IN}` runs {offer}.")


def runs_here(spec: str, settings: Settings) -> bool:
    """Whether we load the model ourselves: the built-in one, or a GGUF file that no server has."""
    is_file = provider_of(spec) == BUILT_IN and spec.strip().lower().endswith(".gguf")
    return (spec == BUILT_IN or is_file) and not settings.addresses.get(BUILT_IN)


def build_model(spec: str, settings: Settings) -> ModelConfig:
    address = settings.addresses.get(provider_of(spec))
    # A window and flags are facts about the model that they were given with.
    is_configured = spec == settings.config.model
    window = settings.config.context_window if is_configured else None
    flags = parse_flags(settings.config.compat if is_configured else ())
    if runs_here(spec, settings):
        from yoagent.local import local_model

        file = spec.partition(":")[2].strip() or None
        return with_flags(local_model(file, context_window=window), flags)
    model = ModelConfig.parse("local:default" if spec == BUILT_IN else spec, base_url=address)
    model.context_window = window or model.context_window
    return with_flags(model, flags)


async def choose_model(settings: Settings, *, may_ask: bool) -> ModelConfig:
    """The model to use. If a variable decided its address, a note on stderr says so."""
    spec = await choose_spec(settings, may_ask=may_ask)
    model = build_model(spec, settings)
    if where := address_note(spec, model, settings):
        note(where)
    return model


def address_note(spec: str, model: ModelConfig, settings: Settings) -> str | None:
    """A note of where requests go, if a variable decided that: one is easily forgotten."""
    if given := settings.addresses.get(provider_of(spec)):
        is_from_variable = given == os.environ.get("YOAGENT_BASE_URL", "").strip()
        variable = "YOAGENT_BASE_URL" if is_from_variable else None
    else:
        variable = _address_variable(model)
    address = public_url(model.base_url).partition("?")[0]
    return f"Requests go to {address}, from {variable}." if variable else None


def _address_variable(model: ModelConfig) -> str | None:
    """The first of the provider's address variables that names this model's host."""
    variables = {it.name: it.address_variables for it in ModelConfig.providers()}
    for name in variables.get(model.provider, ()):
        value = os.environ.get(name, "").strip().lower()
        host = value.split("://", 1)[-1].partition("/")[0]
        if host and host in model.base_url.lower():
            return name
    return None


def known_models() -> list[str]:
    """Each listed model as `provider:id`. Those whose provider has a key come first."""
    specs = [_spec(model) for model in ModelConfig.presets()]
    specs += [f"{it.name}:{it.default_model}" for it in ModelConfig.providers()]
    return sorted(dict.fromkeys(specs), key=lambda spec: not resolve_api_key(provider_of(spec)))


def model_listing(word: str | None) -> str:
    """The models whose name has `word` in it. With None: the defaults, and which keys are set."""
    if word is None:
        footer = (
            "These are the defaults. `yoagent models WORD` finds others, and --all lists them.\n"
            f"Any provider:id works. `-m {BUILT_IN}` runs a tiny model here, with no key."
        )
        return f"{_model_table(_defaults())}\n\n{_key_table()}\n\n{footer}"
    listed = {_spec(model): model for model in [*ModelConfig.presets(), *_defaults()]}
    found = [model for spec, model in listed.items() if word.lower() in spec.lower()]
    if not found and ":" in word:  # a cloud's, a router's, a snapshot or one that is not listed
        found = [_config_for_listing(word)]
    if not found:
        raise ConfigError(f"No listed model has {word!r} in its name. Try its whole provider:id.")
    return _model_table(found)


def _spec(model: ModelConfig) -> str:
    return f"{model.provider}:{model.id}"


def _config_for_listing(spec: str) -> ModelConfig:
    """A config to read figures from. A cloud model needs an address, but nothing is sent."""
    return ModelConfig.parse(spec, base_url="http://unused.invalid")


def _defaults() -> list[ModelConfig]:
    """Each hosted provider's default model."""
    specs = (f"{it.name}:{it.default_model}" for it in ModelConfig.providers())
    return [model for model in map(_config_for_listing, specs) if model.cost]


def _model_table(models: list[ModelConfig]) -> str:
    rows = [("MODEL", "WINDOW", "$/M IN", "$/M OUT")]
    for model in models:
        prices = (f"{model.cost.input:g}", f"{model.cost.output:g}") if model.cost else ("?", "?")
        rows.append((_spec(model), short_count(model.context_window), *prices))
    return table(rows)


def _key_table() -> str:
    rows = [("PROVIDER", "KEY", "VARIABLE")]
    for provider in ModelConfig.providers():
        state = "set" if resolve_api_key(provider.name) else "-"
        rows.append((provider.name, state, ", ".join(provider.key_variables)))
    return table(rows)
