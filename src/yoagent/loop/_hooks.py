"""The hooks that apply to an agent in one run, each bound to its extension's context."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from yoagent._support.awaitables import resolved
from yoagent.errors import ConfigError
from yoagent.loop._context import RunContext
from yoagent.loop._extension import HOOK_RETURNS, Extension
from yoagent.loop._stop import exit_as_error


class Hook:
    """One method of one extension."""

    __slots__ = ("context", "extension", "method", "name")

    def __init__(self, extension: object, name: str, context: RunContext[Any]) -> None:
        self.extension, self.name, self.context = extension, name, context
        self.method: Callable[..., Any] = getattr(extension, name)

    @property
    def may_hide(self) -> bool:
        return not getattr(self.extension, "allows_streaming", False)

    @property
    def reaches_sub_agents(self) -> bool:
        return self.name in getattr(self.extension, "sub_agent_hooks", Extension.sub_agent_hooks)

    async def __call__(self, value: object) -> Any:
        with exit_as_error():
            result = await resolved(self.method(self.context, value))
        # Strict, so that a guard that returns False is not taken for one with no objection.
        if result is not None and not isinstance(result, HOOK_RETURNS[self.name]):
            allowed = ", ".join(kind.__name__ for kind in HOOK_RETURNS[self.name])
            raise ConfigError(f"{self.name} must return {allowed} or None, not {result!r:.80}.")
        return result


class Hooks:
    """An agent's hooks. Each kind is a list, in the order in which they are called."""

    __slots__ = ("_all", "holds_deltas", "withholds_progress", *HOOK_RETURNS)

    on_input: list[Hook]
    before_model: list[Hook]
    around_model: list[Hook]
    after_model: list[Hook]
    before_tool: list[Hook]
    after_tool: list[Hook]
    on_stop: list[Hook]
    on_event: list[Hook]

    def __init__(self, hooks: Sequence[Hook]) -> None:
        self._all = hooks
        for name in HOOK_RETURNS:
            setattr(self, name, [hook for hook in hooks if hook.name == name])
        self.holds_deltas = any(hook.may_hide for hook in self.after_model)
        self.withholds_progress = any(hook.may_hide for hook in self.after_tool)

    def __iter__(self) -> Iterator[Hook]:
        return iter(self._all)
