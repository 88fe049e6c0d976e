"""The one way to hook into a run."""

import inspect
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, TypeVar

from msgspec import Struct

from yoagent._support.typevars import Deps
from yoagent.cancel import CancellationToken
from yoagent.errors import ConfigError
from yoagent.events import Event
from yoagent.messages import (
    AssistantMessage,
    Message,
    ToolCall,
    ToolResultMessage,
    Usage,
    UserMessage,
)
from yoagent.models import ModelConfig
from yoagent.providers import StreamConfig
from yoagent.tools import Tool

if TYPE_CHECKING:
    from yoagent.loop._run import Run

T = TypeVar("T")
Maybe: TypeAlias = T | Awaitable[T | None] | None


class Allow(Struct, frozen=True):
    """Let a call run, with other `arguments` if they are given."""

    arguments: dict[str, Any] | None = None


class Deny(Struct, frozen=True):
    """Do not run a call. The model is told the reason."""

    reason: str = ""


Decide: TypeAlias = Callable[[ToolCall], Allow | Deny | Awaitable[Allow | Deny]]


class Ask(Struct, frozen=True, kw_only=True):
    """Hold a call for a person's decision. The run ends as PENDING."""

    decide: Decide | None = None
    """Gets that decision on the spot instead, once no extension has denied the call."""


class RunContext(Generic[Deps]):
    """A hook's view of the run. Each extension gets its own for each run."""

    __slots__ = ("_parent", "_run", "state")

    def __init__(self, run: "Run", parent: "RunContext[Deps] | None" = None) -> None:
        self._run, self._parent = run, parent
        self.state: dict[str, Any] = {}
        """Keep what you count here, not on `self`: an extension may serve many runs at once."""

    @property
    def deps(self) -> Deps:
        """The object given to `Agent(deps=...)`."""
        deps: Deps = self._run.config.deps
        return deps

    @property
    def messages(self) -> Sequence[Message]:
        """The whole history. Do not change it."""
        return self._run.history

    @property
    def usage(self) -> Usage:
        """Tokens so far in this run, with those of sub-agents and summaries."""
        return self._run.usage

    @property
    def cost_usd(self) -> float | None:
        """Their price, or None if part of it is unknown."""
        return self._run.cost_usd

    @property
    def turn(self) -> int:
        """Counts from 1 in each run, and is 0 before the first turn."""
        return self._run.turn

    @property
    def model(self) -> ModelConfig:
        """The model that the next request goes to, which may be a fallback."""
        return self._run.model

    @property
    def tools(self) -> Mapping[str, Tool]:
        """The tools that can be called in this turn, by name."""
        return self._run.tools

    @property
    def parent(self) -> "RunContext[Deps] | None":
        """In a sub-agent, this extension's context in the run that called it."""
        return self._parent

    @property
    def parent_call_id(self) -> str | None:
        """In a sub-agent, the id of that call."""
        return self._run.parent.call_id if self._run.parent else None

    @property
    def cancel(self) -> CancellationToken:
        """Fires when the run stops. Firing it aborts the run."""
        return self._run.cancel


class Extension(Generic[Deps]):
    """Override any of these hooks, with `def` or `async def`. Returning None changes nothing.

    Extensions are called in order, each with what the one before it left. An exception from a
    hook ends the run. Subclassing is optional, and gives you checked signatures.
    """

    sub_agent_hooks: Sequence[str] = ("before_tool", "after_tool")
    """The hooks that apply inside sub-agents too, so that delegating cannot get round a rule."""

    def on_input(self, ctx: RunContext[Deps], message: UserMessage, /) -> Maybe[UserMessage | str]:
        """A prompt, steering or follow-up, before it is stored. Replace it, or raise to refuse."""
        return None

    def before_model(self, ctx: RunContext[Deps], config: StreamConfig, /) -> Maybe[StreamConfig]:
        """The request about to be made. `config.replace(...)` changes it, but not the history."""
        return None

    def before_tool(self, ctx: RunContext[Deps], call: ToolCall, /) -> Maybe[Allow | Deny | Ask]:
        """A call about to run. Among extensions, `Deny` beats `Ask`, and `Ask` beats `Allow`."""
        return None

    def after_tool(
        self, ctx: RunContext[Deps], result: ToolResultMessage, /
    ) -> Maybe[ToolResultMessage | str]:
        """A call's result, before it is stored. Text replaces its content."""
        return None

    def on_stop(
        self, ctx: RunContext[Deps], reply: AssistantMessage, /
    ) -> Maybe[UserMessage | str]:
        """The run is about to end with this reply. Return a message to keep it going."""
        return None

    def on_event(self, ctx: RunContext[Deps], event: Event, /) -> Awaitable[None] | None:
        """Every event, in order."""
        return None


_RETURNS: dict[str, tuple[type, ...]] = {
    "on_input": (UserMessage, str),
    "before_model": (StreamConfig,),
    "before_tool": (Allow, Deny, Ask),
    "after_tool": (ToolResultMessage, str),
    "on_stop": (UserMessage, str),
    "on_event": (object,),
}
_NO_HOOKS = dict.fromkeys(_RETURNS, ())


class Hook:
    """One method of one extension, bound to that extension's context."""

    __slots__ = ("context", "extension", "method", "name")

    def __init__(self, extension: object, name: str, context: RunContext[Any]) -> None:
        self.extension, self.name, self.context = extension, name, context
        self.method: Callable[..., Any] = getattr(extension, name)

    async def __call__(self, value: object) -> Any:
        result = self.method(self.context, value)
        if inspect.isawaitable(result):
            result = await result
        # Strict, so that a guard that returns False is not taken for one with no objection.
        if result is not None and not isinstance(result, _RETURNS[self.name]):
            allowed = ", ".join(kind.__name__ for kind in _RETURNS[self.name])
            raise ConfigError(f"{self.name} must return {allowed} or None, not {result!r:.80}.")
        return result


def hooks_of(extensions: Sequence[object], run: "Run") -> Mapping[str, Sequence[Hook]]:
    if not (extensions or run.parent):
        return _NO_HOOKS
    hooks: dict[str, list[Hook]] = {name: [] for name in _RETURNS}
    for extension in extensions:
        context: RunContext[Any] = RunContext(run)
        methods = {name: getattr(extension, name) for name in _RETURNS if hasattr(extension, name)}
        if isinstance(extension, type) or not methods:
            raise ConfigError(
                f"{extension!r} is no extension. Pass an instance of a class that has any of "
                f"{', '.join(_RETURNS)}."
            )
        for name, method in methods.items():
            if getattr(method, "__func__", None) is not getattr(Extension, name):
                hooks[name].append(Hook(extension, name, context))
    if run.parent:  # last, so that a parent judges a call as it will really run
        contexts: dict[int, RunContext[Any]] = {}
        for name, outer_hooks in run.parent.run.hooks.items():
            for outer in outer_hooks:
                if name in getattr(outer.extension, "sub_agent_hooks", Extension.sub_agent_hooks):
                    inner = contexts.setdefault(id(outer.context), RunContext(run, outer.context))
                    hooks[name].append(Hook(outer.extension, name, inner))
    return hooks
