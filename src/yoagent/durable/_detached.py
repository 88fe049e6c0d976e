"""The `ctx` that a toolset is given in an activity, where there is no run."""

from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from yoagent import CancellationToken, ConfigError, ModelConfig, RunContext, Tool, Toolset, Usage
from yoagent.durable._blueprint import Blueprint


class DetachedContext(RunContext[Any]):
    """Knows the agent and its `deps`. Its counts are those of a run that has not begun."""

    __slots__ = ("_agent", "_cancel", "_deps")

    def __init__(self, agent: Blueprint, deps: object) -> None:
        self._agent, self._deps, self._cancel = agent, deps, CancellationToken()
        self._parent, self.state = None, {}

    @property
    def deps(self) -> Any:
        return self._deps

    @property
    def agent_name(self) -> str | None:
        return self._agent.spec.name

    @property
    def model(self) -> ModelConfig:
        return self._agent.spec.model

    @property
    def cancel(self) -> CancellationToken:
        return self._cancel

    @property
    def usage(self) -> Usage:
        return Usage()

    @property
    def cost_usd(self) -> float:
        return 0.0

    @property
    def turn(self) -> int:
        return 0

    @property
    def tools(self) -> Mapping[str, Tool]:
        return {}

    @property
    def parent(self) -> None:
        return None

    @property
    def parent_call_id(self) -> None:
        return None

    @property
    def messages(self) -> NoReturn:
        _refuse("read `ctx.messages`")

    def record(self, kind: str, data: object = None) -> NoReturn:
        _refuse("call `ctx.record`")

    def emit(self, event: object) -> NoReturn:
        _refuse("call `ctx.emit`")

    def spend(self, usage: Usage, cost_usd: float | None) -> NoReturn:
        _refuse("call `ctx.spend`")

    async def list_tools(self, sources: Sequence[Tool | Toolset]) -> NoReturn:
        raise ConfigError("On Temporal, a toolset that asks others must name them in its `parts`.")


def _refuse(action: str) -> NoReturn:
    raise ConfigError(
        f"A toolset cannot {action} on Temporal, where it runs apart from the conversation. "
        "List all its tools, and do the rest in a `before_model` hook."
    )
