"""What hooks, toolsets and tools see of a run."""

import math
from collections.abc import Callable, Mapping, Sequence
from logging import getLogger
from typing import TYPE_CHECKING, Any, Generic, Literal

from yoagent._records import Spend
from yoagent._saved import storable
from yoagent._support.typevars import Deps
from yoagent.cancel import CancellationToken
from yoagent.errors import ConfigError
from yoagent.events import Event
from yoagent.messages import ExtensionMessage, Message, Usage
from yoagent.models import ModelConfig
from yoagent.tools import Tool, ToolContext

if TYPE_CHECKING:  # a run holds contexts, and a context is a window on its run
    from yoagent.loop._run import ParentCall, Run
    from yoagent.loop._toolbox import Toolset

logger = getLogger("yoagent")


class RunContext(Generic[Deps]):
    """A hook's view of the run. Each extension gets its own for each run."""

    __slots__ = ("_parent", "_run", "state")

    def __init__(self, run: "Run", parent: "RunContext[Deps] | None" = None) -> None:
        self._run, self._parent = run, parent
        self.state: dict[str, Any] = {}
        """The extension's data for this run. Use it, not `self`, which may serve many runs."""

    @property
    def deps(self) -> Deps:
        """The object given to `Agent(deps=...)`."""
        deps: Deps = self._run.config.deps
        return deps

    @property
    def messages(self) -> Sequence[Message]:
        """The whole history. Do not change it."""
        return self._run.history.visible

    @property
    def messages_in_window(self) -> Sequence[Message]:
        """The history as the model is sent it: compacted, and with long results cut."""
        run, config = self._run, self._run.team.spec.compaction
        return run.history.view(run.model, config).messages if config else run.history.messages

    @property
    def usage(self) -> Usage:
        """Tokens since the prompt, with those of sub-agents and summaries, across any pause."""
        return self._run.account.state.spend.usage

    @property
    def cost_usd(self) -> float | None:
        """The price of `usage`, or None if part of it is unknown."""
        return self._run.account.state.spend.cost_usd

    @property
    def turn(self) -> int:
        """The turn's number, from 1 for each prompt and across any pause. 0 before the first."""
        return self._run.account.state.turn

    @property
    def agent_name(self) -> str | None:
        """The name of the active agent, which a hand-off changes."""
        return self._run.team.active.name

    @property
    def model(self) -> ModelConfig:
        """The model that the next request goes to, which may be a fallback."""
        return self._run.model

    @property
    def context_window(self) -> int:
        """The window of `model` in tokens, or the smaller one that its server was found to have."""
        model, config = self.model, self._run.team.spec.compaction
        return self._run.history.view(model, config).window if config else model.context_window

    @property
    def tools(self) -> Mapping[str, Tool]:
        """The tools that can be called in this turn, by name."""
        return self._run.team.offered_tools

    @property
    def parent(self) -> "RunContext[Deps] | None":
        """In a sub-agent, this extension's context in the run that called it."""
        return self._parent

    @property
    def root(self) -> "RunContext[Deps]":
        """This extension's context in the run that it was given to, from any of its sub-agents."""
        return self._parent.root if self._parent else self

    @property
    def parent_call_id(self) -> str | None:
        """In a sub-agent, the id of the call that started it."""
        return self._run.parent.call_id if self._run.parent else None

    @property
    def cancel(self) -> CancellationToken:
        """The run's cancellation token. It fires when the run stops, and firing it aborts."""
        return self._run.stop.token

    def record(self, kind: str, data: object = None) -> None:
        """Add an `ExtensionMessage` to the conversation that this extension was given to.

        It is stored before the next request is sent or tool is started, and never sent to a model.
        """
        if not isinstance(kind, str) or kind.startswith("yoagent."):
            raise ConfigError(f"A record's kind is text outside `yoagent.`, not {kind!r:.80}.")
        run = self.root._run
        data = storable(data, f"the data of the {kind!r} record")
        run.writer.add_later(ExtensionMessage(kind, data, timestamp=run.timestamp()))

    def emit(self, event: Event) -> None:
        """Report an event, usually an `ExtensionEvent`, in the run that has this extension."""
        if not isinstance(getattr(event, "type", None), str):
            raise ConfigError(f"{event!r:.80} is no event. Use ExtensionEvent(kind, data).")
        self.root._run.events.emit(event)

    def spend(self, usage: Usage, cost_usd: float | None) -> None:
        """Count tokens and dollars that you spent, in the result, the limits and any budget."""
        is_count = isinstance(usage, Usage) and all(type(n) is int and n >= 0 for _, n in usage)
        if not is_count:
            raise ConfigError(f"spend takes a Usage of whole numbers, not {usage!r:.80}.")
        is_price = isinstance(cost_usd, int | float) and 0 <= cost_usd < math.inf
        if not (is_price or cost_usd is None):
            raise ConfigError(f"spend takes dollars, 0 or more, or None, not {cost_usd!r:.80}.")
        self._run.account.spend(Spend(usage=usage, cost_usd=cost_usd))

    async def list_tools(self, sources: Sequence["Tool | Toolset"]) -> dict[str, Tool]:
        """The tools in `sources`, by name. In a clash a lone tool wins, and then an earlier set.

        A toolset that is made of others asks them through this.
        """
        tools = {item.name: item for item in sources if isinstance(item, Tool)}
        for source in sources:
            if isinstance(source, Tool):
                continue
            for item in await self._run.agent_runtime.list_tools(source, self):
                is_hidden = tools.setdefault(item.name, item) is not item
                if is_hidden and self.turn <= 1:
                    logger.warning("Tool %s of %r is hidden by its namesake.", item.name, source)
        return tools


class CallContext(ToolContext[Any]):
    """The `ToolContext` of a call that the loop makes, with more for runtimes and sub-agents."""

    __slots__ = ("_parent_call", "run", "tool")

    def __init__(
        self, call: "ParentCall", tool: Tool, on_progress: Callable[[str], object] | None
    ) -> None:
        run = call.run
        super().__init__(
            deps=run.config.deps,
            call_id=call.call_id,
            cancel=run.stop.token,
            on_progress=on_progress,
            messages=run.history.messages,
        )
        self.run: RunContext[Any] = call.context
        """The run that made the call. Its `parent` is the run above, if it is a sub-agent's."""
        self.tool = tool
        """The tool that the model called."""
        self._parent_call = call

    @property
    def depth(self) -> int:
        """How many sub-agents deep this call is: 0 in the application's own run."""
        return self._parent_call.run.depth

    @property
    def tool_errors(self) -> Literal["show", "hide", "raise"]:
        """The `tool_errors` option of the agent that made the call."""
        return self._parent_call.run.team.spec.tool_errors
