"""The hooks that apply to an agent in one run, each bound to its extension's context."""

from collections.abc import Callable, Iterable, Iterator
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
    """Hooks by name, in the order in which they are called."""

    __slots__ = ("_by_name", "holds_deltas", "withholds_progress")

    def __init__(self, hooks: Iterable[Hook]) -> None:
        self._by_name: dict[str, list[Hook]] = {}
        for hook in hooks:
            self._by_name.setdefault(hook.name, []).append(hook)
        self.holds_deltas = any(hook.may_hide for hook in self["after_model"])
        self.withholds_progress = any(hook.may_hide for hook in self["after_tool"])

    def __getitem__(self, name: str) -> list[Hook]:
        return self._by_name.get(name, [])

    def __iter__(self) -> Iterator[Hook]:
        for hooks in self._by_name.values():
            yield from hooks
