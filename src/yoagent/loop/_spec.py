"""`AgentSpec`: what an agent is, apart from any conversation."""

import re
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import Any, Literal, NoReturn, TypeAlias, TypedDict, Unpack

from yoagent._pacing import RateLimit
from yoagent.context import CompactionConfig
from yoagent.errors import ConfigError
from yoagent.loop._context import RunContext
from yoagent.loop._extension import check_extension
from yoagent.loop._keys import ApiKeys, Keyring
from yoagent.loop._options import Limits, RetryConfig
from yoagent.loop._output import Output, as_output
from yoagent.loop._toolbox import Tools, Toolset, gather_with_server_tools
from yoagent.loop._transfer import TRANSFER_PREFIX, TransferTool
from yoagent.models import ModelConfig, ModelSettings, ThinkingLevel
from yoagent.models._config import as_model
from yoagent.models._enums import ThinkingOption, parse_enum
from yoagent.models._settings import checked_settings
from yoagent.providers import CacheConfig, ProviderRegistry
from yoagent.providers._base import Streams
from yoagent.tools import ServerTool, Tool

Instructions: TypeAlias = str | Callable[[RunContext[Any]], str | Awaitable[str | None] | None]
SystemPrompt: TypeAlias = Instructions | Sequence[Instructions]
Handoffs: TypeAlias = "Iterable[AgentSpec] | Callable[[], Iterable[AgentSpec]]"
ToolErrors: TypeAlias = Literal["show", "hide", "raise"]
ToolExecution: TypeAlias = Literal["parallel", "sequential"] | int

_HANDOFF_NAME = r"[A-Za-z0-9_-]{1,52}"  # with the prefix, a legal name for a tool


class RunOptions(TypedDict, total=False):
    """The options of `AgentSpec` that say how an agent works."""

    system_prompt: SystemPrompt | None
    tools: Tools
    handoffs: Handoffs
    output: object
    api_key: ApiKeys | None
    thinking_level: ThinkingOption
    max_tokens: int | None
    temperature: float | None
    settings: ModelSettings | None
    cache: CacheConfig | bool
    retry: RetryConfig | None
    rate_limit: RateLimit | bool | None
    limits: Limits | None
    compaction: CompactionConfig | bool | None
    fallback: Iterable[ModelConfig | str]
    tool_errors: ToolErrors
    tool_execution: ToolExecution
    extensions: Iterable[object]
    provider: Streams | ProviderRegistry | None


class AgentOptions(RunOptions, total=False):
    """The keywords of `AgentSpec`."""

    name: str | None
    description: str | None


class AgentSpec:
    """An agent's definition: its model, instructions, tools and options.

    It is frozen, checked once, and serves any number of conversations.

    Each option but `api_key` can be read back as an attribute.

    Args:
        model: A `ModelConfig`, or a string such as `"anthropic:claude-sonnet-5"`.
        name: What hand-offs, sub-agent tools and `result.agent_name` call it.
        description: Tells another agent's model when to turn to this one.
        system_prompt: Text, a function of `ctx` (sync or async), or a list of those. Functions
            are called once for each run and each hand-off.
        tools: Typed functions, `Tool`s, `Toolset`s, `ServerTool`s, or lists of them.
        handoffs: The agents that it may hand the conversation to, or a function that returns
            them, so that two can name each other.
        output: A type for the answer, or an `Output`.
        api_key: A key, or a function that returns one, for the origin of `model` alone. Or a
            mapping to those from provider names or origins. Other models read their variable.
        settings: `top_p`, `stop`, the service tier and the like.
        cache: False turns prompt caching off.
        rate_limit: Limits to keep to, besides those that the server teaches. False turns pacing
            off. None takes that of the agent that called or handed off to this one.
        compaction: How requests are kept within the window. False sends the whole history.
        fallback: Models to go on with, in order, when retries run out or a reply is refused.
        tool_errors: What an exception in a tool does. "hide" tells the model only its class,
            "show" its message too, and "raise" ends the run with it.
        tool_execution: "parallel", "sequential", or how many calls to run at a time.
        extensions: Objects with any of the hooks of `Extension`.
        provider: Replaces the built-in providers.
    """

    def __init__(
        self,
        model: ModelConfig | str,
        *,
        name: str | None = None,
        description: str | None = None,
        system_prompt: SystemPrompt | None = None,
        tools: Tools = (),
        handoffs: Handoffs = (),
        output: object = None,
        api_key: ApiKeys | None = None,
        thinking_level: ThinkingOption = ThinkingLevel.OFF,
        max_tokens: int | None = None,
        temperature: float | None = None,
        settings: ModelSettings | None = None,
        cache: CacheConfig | bool = True,
        retry: RetryConfig | None = None,
        rate_limit: RateLimit | bool | None = None,
        limits: Limits | None = None,
        compaction: CompactionConfig | bool | None = True,
        fallback: Iterable[ModelConfig | str] = (),
        tool_errors: ToolErrors = "hide",
        tool_execution: ToolExecution = "parallel",
        extensions: Iterable[object] = (),
        provider: Streams | ProviderRegistry | None = None,
    ) -> None:
        fallback = [fallback] if isinstance(fallback, str | ModelConfig) else fallback
        extensions = extensions if isinstance(extensions, Iterable) else [extensions]
        self.model = as_model(model)
        self.name = name
        self.description = description
        self.system_prompt = _checked_system_prompt(system_prompt)
        self.tools: Sequence[Tool | Toolset | ServerTool] = tuple(gather_with_server_tools(tools))
        self.output: Output[Any] | None = as_output(output)
        self.thinking_level = parse_enum(ThinkingLevel, thinking_level)
        self.max_tokens = max_tokens
        self.temperature = temperature
        self.settings = checked_settings(settings)
        self.cache = cache if isinstance(cache, CacheConfig) else CacheConfig(enabled=cache)
        self.retry = retry or RetryConfig()
        self.rate_limit = _checked_rate_limit(rate_limit)
        self.limits = limits or Limits()
        self.compaction = CompactionConfig() if compaction is True else compaction or None
        self.fallback: Sequence[ModelConfig] = tuple(as_model(other) for other in fallback)
        self.tool_errors = _checked_tool_errors(tool_errors)
        self.tool_execution = _checked_tool_execution(tool_execution)
        self.extensions: Sequence[object] = tuple(map(check_extension, extensions))
        self.provider = provider
        self._keys = Keyring.of(api_key, self.model.provider).bound_to(self.models)
        self._handoffs = handoffs if callable(handoffs) else self._checked_handoffs(handoffs)
        self._identity = object()  # copies that `replace` makes share it, unless they are renamed
        self._check_listed_names()
        self._is_frozen = True

    def replace(
        self, *, model: ModelConfig | str | None = None, **changes: Unpack[AgentOptions]
    ) -> "AgentSpec":
        """A copy with some options changed. Keys stay with their origins; `api_key` adds one."""
        options: dict[str, Any] = {name: getattr(self, name) for name in _KEPT_OPTIONS}
        options |= {"handoffs": vars(self).get("handoffs", self._handoffs), **changes}
        spec = AgentSpec(self.model if model is None else model, **options)
        vars(spec)["_keys"] = self._keys.bound_to(spec.models) | spec._keys
        if spec.name == self.name:
            vars(spec)["_identity"] = self._identity
        return spec

    @property
    def models(self) -> list[ModelConfig]:
        """Every model that it may call: its own, its fallbacks, and one that writes summaries."""
        models = [self.model, *self.fallback]
        if self.compaction and not isinstance(self.compaction.summarize, bool):
            models.append(as_model(self.compaction.summarize))
        return models

    @cached_property
    def handoffs(self) -> Sequence["AgentSpec"]:
        """The agents that it may hand over to. A function that gives them is called once."""
        if callable(self._handoffs):
            return self._checked_handoffs(self._handoffs())
        return self._handoffs

    @cached_property
    def team(self) -> Mapping[str, "AgentSpec"]:
        """The other agents that hand-offs can reach from this one, by name."""
        found = self._reachable(lambda spec: spec.handoffs)
        return MappingProxyType({n: spec for n, spec in found.items() if n and spec is not self})

    @cached_property
    def _transfer_tool(self) -> TransferTool:
        """The tool that hands over to it. It is cached, as a new one voids the encoder's cache."""
        return TransferTool(self.name, self.description)

    def _check_listed_names(self) -> None:
        """Refuse two agents of one name now. A `handoffs` function cannot be called this early."""

        def listed(spec: AgentSpec) -> Sequence[AgentSpec]:
            targets = () if callable(spec._handoffs) else spec._handoffs
            return [target for target in targets if target.name != self.name]

        if self._handoffs:
            self._reachable(listed)

    def _reachable(
        self, targets_of: Callable[["AgentSpec"], Sequence["AgentSpec"]]
    ) -> dict[str | None, "AgentSpec"]:
        """This agent and all that it leads to. Raises `ConfigError` if two have one name."""
        found = {self.name: self}
        unvisited = [self]
        while unvisited:
            for target in targets_of(unvisited.pop()):
                if target.name not in found:
                    found[target.name] = target
                    unvisited.append(target)
                elif found[target.name]._identity is not target._identity:
                    raise ConfigError(f"Two agents are named {target.name!r}. Rename one.")
        return found

    def _checked_handoffs(self, given: Iterable["AgentSpec"]) -> Sequence["AgentSpec"]:
        targets = (given,) if isinstance(given, AgentSpec) else tuple(given)
        tool_names = {item.name for item in self.tools if isinstance(item, Tool)}
        taken = {self.name}
        for target in targets:
            if not isinstance(target, AgentSpec):
                raise ConfigError(f"`handoffs` takes AgentSpecs, not {target!r:.80}.")
            if not re.fullmatch(_HANDOFF_NAME, target.name or ""):
                raise ConfigError(
                    f"Cannot hand off to an agent named {target.name!r}. Give it a `name` of up to "
                    "52 ASCII letters, digits, _ and -."
                )
            if target.name in taken:
                raise ConfigError(f"Two agents are named {target.name!r}. Rename one.")
            if f"{TRANSFER_PREFIX}{target.name}" in tool_names:
                raise ConfigError(
                    f"The hand-off to {target.name!r} needs the name {TRANSFER_PREFIX}"
                    f"{target.name}, which a tool has. Rename one."
                )
            taken.add(target.name)
        return targets

    def __setattr__(self, name: str, value: object) -> None:
        if "_is_frozen" in vars(self):
            self._refuse_change(name)
        vars(self)[name] = value

    def __delattr__(self, name: str) -> None:
        self._refuse_change(name)

    def _refuse_change(self, name: str) -> NoReturn:
        raise AttributeError(f"An AgentSpec is frozen. Use spec.replace({name}=...).")

    def __repr__(self) -> str:
        return f"<AgentSpec {self.name or 'with no name'}, {self.model!r}>"


_KEPT_OPTIONS = AgentOptions.__optional_keys__ - {"api_key", "handoffs"}


def _checked_system_prompt(given: SystemPrompt | None) -> SystemPrompt:
    if given is None:
        return ""
    if isinstance(given, str) or callable(given):
        return given
    if isinstance(given, Sequence) and all(isinstance(p, str) or callable(p) for p in given):
        return tuple(given)
    raise ConfigError(
        f"system_prompt is text, a function of `ctx`, or a list of those, not {given!r:.80}."
    )


def _checked_rate_limit(given: RateLimit | bool | None) -> RateLimit | bool | None:
    if not isinstance(given, RateLimit | bool | None):
        raise ConfigError(f"rate_limit is RateLimit(requests_per_minute=...), not {given!r:.80}.")
    return given


def _checked_tool_errors(given: ToolErrors) -> ToolErrors:
    if given not in ("show", "hide", "raise"):
        raise ConfigError(f"tool_errors is 'show', 'hide' or 'raise', not {given!r}.")
    return given


def _checked_tool_execution(given: ToolExecution) -> ToolExecution:
    is_batch_size = isinstance(given, int) and given > 0
    if not is_batch_size and given not in ("parallel", "sequential"):
        raise ConfigError(
            f"tool_execution is 'parallel', 'sequential' or a batch size, not {given!r}."
        )
    return given
