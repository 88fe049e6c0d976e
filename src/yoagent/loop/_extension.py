"""`Extension`: the one way to hook into a run."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Generic, TypeAlias, TypeVar

from yoagent._support.typevars import Deps
from yoagent.errors import ConfigError
from yoagent.events import Event
from yoagent.loop._context import RunContext
from yoagent.loop._decisions import Allow, Ask, Deny, Retry
from yoagent.messages import AssistantMessage, ToolCall, ToolResultMessage, UserMessage
from yoagent.providers import StreamConfig

T = TypeVar("T")
Maybe: TypeAlias = T | Awaitable[T | None] | None

HOOK_RETURNS: dict[str, tuple[type, ...]] = {
    "on_input": (UserMessage, str),
    "before_model": (StreamConfig,),
    "around_model": (AbstractAsyncContextManager,),
    "after_model": (AssistantMessage, str, Retry),
    "before_tool": (Allow, Deny, Ask),
    "after_tool": (ToolResultMessage, str),
    "on_stop": (UserMessage, str),
    "on_event": (object,),
}


class Extension(Generic[Deps]):
    """Override any of these hooks, with `def` or `async def`. Returning None changes nothing.

    Extensions are called in order, each with what the one before it left. An exception from a
    hook ends the run. Subclassing is optional, and gives you checked signatures.
    """

    sub_agent_hooks: Sequence[str] = ("after_model", "before_tool", "after_tool")
    """The hooks that apply inside sub-agents too, so that delegating cannot get round a rule."""

    allows_streaming: bool = False
    """Set this to True if the extension hides nothing, so that replies and progress can stream.

    Otherwise a reply's deltas wait for its `after_model`, and its `after_tool` withholds progress.
    """

    def on_input(self, ctx: RunContext[Deps], message: UserMessage, /) -> Maybe[UserMessage | str]:
        """A prompt, steering or follow-up, before it is stored. Replace it, or raise to refuse."""
        return None

    def before_model(self, ctx: RunContext[Deps], config: StreamConfig, /) -> Maybe[StreamConfig]:
        """A turn's request. `config.replace(...)` changes it, but not the history.

        When a turn that paused goes on, this is given the same request again, to find its tools.
        """
        return None

    def around_model(
        self, ctx: RunContext[Deps], config: StreamConfig, /
    ) -> Maybe[AbstractAsyncContextManager[object]]:
        """A request as it will be sent, for every attempt. Return a context to hold round it.

        The context ends once what the attempt cost is counted. It does not see a failure.
        """
        return None

    def after_model(
        self, ctx: RunContext[Deps], reply: AssistantMessage, /
    ) -> Maybe[AssistantMessage | str | Retry]:
        """A whole reply, before it is stored. Other text replaces its content, calls included."""
        return None

    def before_tool(self, ctx: RunContext[Deps], call: ToolCall, /) -> Maybe[Allow | Deny | Ask]:
        """A valid call, about to run. `Deny` beats `Ask`, and `Ask` beats `Allow`."""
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

    @staticmethod
    def hooks_of(extension: object) -> list[str]:
        """The names of the hooks that any object has, leaving out this class's empty ones."""
        return [name for name in HOOK_RETURNS if _has_hook(extension, name)]


def _has_hook(extension: object, name: str) -> bool:
    method = getattr(extension, name, None)
    return method is not None and getattr(method, "__func__", None) is not getattr(Extension, name)


def check_extension(extension: object) -> object:
    """Returns `extension`, or raises `ConfigError` if a hook of it would never be called."""
    if isinstance(extension, type):
        raise ConfigError(f"{extension!r} is no extension. Pass an instance of it.")
    hooks, label = Extension.hooks_of(extension), type(extension).__name__
    misnamed = [name for name in _method_names(extension) if _is_meant_as_hook(name, hooks)]
    shared = getattr(extension, "sub_agent_hooks", ())
    misnamed += [name for name in shared if name not in HOOK_RETURNS]
    if misnamed:
        raise ConfigError(
            f"{label}.{misnamed[0]} is no hook. Did you mean {_nearest_hook(misnamed[0], 0)}? "
            "If it is a helper, start its name with an underscore."
        )
    if not hooks:
        raise ConfigError(f"{label} is no extension: it has none of {', '.join(HOOK_RETURNS)}.")
    return extension


def _method_names(extension: object) -> list[str]:
    """The names of its public methods that are not hooks. Properties are not evaluated."""
    members: dict[str, object] = {}
    for owner in (*reversed(type(extension).__mro__[:-1]), extension):
        if owner is not Extension:
            members |= getattr(owner, "__dict__", {})
    return [
        name
        for name, value in members.items()
        if not (name.startswith("_") or name in HOOK_RETURNS)
        if callable(value) or isinstance(value, classmethod)
    ]


def _is_meant_as_hook(name: str, hooks: Sequence[str]) -> bool:
    """Whether a method's name looks like a misspelt hook, or like another library's."""
    if re.match(r"(before|after|around|pre|post)(_|[A-Z])", name):
        return True
    if name.startswith("on_") and "on_event" not in hooks:  # `on_event` may dispatch to it
        return True
    return _nearest_hook(name, 0.85) is not None


def _nearest_hook(name: str, min_similarity: float) -> str | None:
    from difflib import get_close_matches

    name = name.lower().replace("pre_", "before_").replace("post_", "after_")
    return next(iter(get_close_matches(name, HOOK_RETURNS, 1, min_similarity)), None)
