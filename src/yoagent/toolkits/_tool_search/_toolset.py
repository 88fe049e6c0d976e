"""`tool_search`: a toolset that offers only what the history shows to have been found."""

from collections.abc import Sequence
from typing import Any

from yoagent import (
    AssistantMessage,
    ConfigError,
    Message,
    RunContext,
    Tool,
    ToolResultMessage,
    Toolset,
)
from yoagent.runtime import gather_tools
from yoagent.toolkits._tool_search._catalog import SEARCH, Catalog

_MAX_TOOLS_IN_REQUEST = 128


def tool_search(
    *tools: object,
    about: str | None = None,
    max_results: int = 5,
    max_loaded: int = 50,
) -> Toolset:
    """Defer tools: the model gets one that searches them, and can then call those it has found.

    What has been found is read from the history, so one instance can serve many agents.

    Args:
        tools: Whatever `Agent(tools=...)` takes.
        about: Tells the model what can be found. By default it is made from the tools' names.
        max_results: How many tools a search loads.
        max_loaded: How many stay loaded. Those that were found or called longest ago make room.
    """
    if not 1 <= max_results <= max_loaded < _MAX_TOOLS_IN_REQUEST:
        raise ConfigError(
            f"tool_search needs 1 <= max_results <= max_loaded < {_MAX_TOOLS_IN_REQUEST} (vendors "
            f"limit a request's tools), but they are {max_results} and {max_loaded}."
        )
    sources = gather_tools(tools)
    if any(isinstance(source, Tool) and source.name == SEARCH for source in sources):
        raise ConfigError(f"A deferred tool is named {SEARCH!r}. Rename it: `tool(f, name=...)`.")
    return _Deferred(sources, about, max_results, max_loaded)


class _Deferred(Toolset):
    def __init__(
        self, sources: list[Tool | Toolset], about: str | None, max_results: int, max_loaded: int
    ) -> None:
        self.parts = sources
        self._has_toolsets = any(isinstance(source, Toolset) for source in sources)
        self._about, self._max_results, self._max_loaded = about, max_results, max_loaded
        self._latest: Catalog | None = None

    async def list_tools(self, ctx: RunContext[Any]) -> Sequence[Tool]:
        # Each agent of a run may have one of its own.
        states: dict[str | None, _RunState] = ctx.state.setdefault(SEARCH, {})
        state = states.setdefault(ctx.agent_name, _RunState(self, self._max_loaded))
        if state.owner is not self:
            raise ConfigError("An agent takes one tool_search. Join them: `tool_search(a, b)`.")
        catalog = state.catalog = await self._catalog(ctx, state.catalog or self._latest)
        state.catch_up(ctx.messages)
        # A byte for each token is about a quarter of the window. Nothing else shrinks tools, so
        # without a bound a few huge schemas would make every later request overflow.
        return [catalog.search_tool, *state.loaded(catalog, room=ctx.context_window)]

    async def _catalog(self, ctx: RunContext[Any], known: Catalog | None) -> Catalog:
        """A run searches its own catalog, because a toolset may list other tools to another."""
        if known and not self._has_toolsets:
            return known
        tools = await ctx.list_tools(self.parts)
        tools.pop(SEARCH, None)
        if known and known.tools == tools:
            return known
        self._latest = Catalog(tools, about=self._about, max_results=self._max_results)
        return self._latest

    def __repr__(self) -> str:
        return "tool_search(...)"


class _RunState:
    """What one run's history has loaded. Each message is read once."""

    def __init__(self, owner: Toolset, max_loaded: int) -> None:
        self.owner = owner
        self.catalog: Catalog | None = None
        self._max_loaded = max_loaded
        self._read = 0
        self._claims: dict[str, tuple[int, int]] = {}
        """In order of loading: where each name was last found or called, and minus its rank."""

    def catch_up(self, messages: Sequence[Message]) -> None:
        claims = self._claims
        for position, message in enumerate(messages[self._read :], self._read):
            if isinstance(message, AssistantMessage):
                claims |= {c.name: (position, 0) for c in message.tool_calls if c.name in claims}
            elif isinstance(message, ToolResultMessage) and message.tool_name == SEARCH:
                claims |= {name: (position, -n) for n, name in enumerate(_names_found(message))}
                while len(claims) > self._max_loaded:
                    del claims[min(claims, key=claims.__getitem__)]
        self._read = len(messages)

    def loaded(self, catalog: Catalog, room: int) -> list[Tool]:
        """Those with the best claims that fit in `room` bytes. The very best is cut to fit."""
        names = [name for name in self._claims if name in catalog.tools]
        kept: dict[str, Tool] = {}
        for name in sorted(names, key=self._claims.__getitem__, reverse=True):
            if (size := catalog.size_of(name)) <= room:
                kept[name] = catalog.tools[name]
                room -= size
            elif not kept:
                kept[name] = catalog.shallower(name, room)
                break
        return [kept[name] for name in names if name in kept]


def _names_found(result: ToolResultMessage) -> list[str]:
    names = None if result.is_error else result.metadata.get(SEARCH)
    return [name for name in names if isinstance(name, str)] if isinstance(names, list) else []
