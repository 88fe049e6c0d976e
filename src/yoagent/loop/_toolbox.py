"""The tools of an agent: fixed ones, and sets whose members may change from turn to turn."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack
from typing import Any, Literal, Self, TypeAlias

from yoagent.errors import ConfigError
from yoagent.loop._context import RunContext
from yoagent.tools import ServerTool, Tool, tool
from yoagent.tools._function import FunctionTool


class Toolset:
    """A source of tools that is asked before every model call.

    A run holds it open with `async with`. Several runs, and the application, may do so at once.
    `ctx.state` lasts for the run, and all its toolsets share it.
    """

    parts: Sequence["Tool | Toolset"] = ()
    """What it is made of, if it only picks from other tools and does no I/O of its own.

    They are opened with it, and their instructions follow its own. Ask them for their tools with
    `await ctx.list_tools(self.parts)`.
    """

    async def list_tools(self, ctx: RunContext[Any]) -> Sequence[Tool]:
        """This turn's tools. Return the same objects while nothing changes, so that caches hit."""
        raise NotImplementedError

    async def instructions(self, ctx: RunContext[Any]) -> str:
        """Text for the end of the system prompt. It too should stay the same from turn to turn."""
        return ""

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as opened:
            for part in self.parts:
                if isinstance(part, Toolset):
                    await opened.enter_async_context(part)
            opened.pop_all()
        return self

    async def __aexit__(self, *exc_info: Any) -> None:
        opened = AsyncExitStack()
        for part in self.parts:
            if isinstance(part, Toolset):
                opened.push_async_exit(part)
        await opened.__aexit__(*exc_info)


# `object`, because that is what a checker infers for a list of unlike functions.
Tools: TypeAlias = Toolset | ServerTool | Iterable[object]
ToolChoice: TypeAlias = Literal["auto", "none", "required"] | str | Tool | Callable[..., object]


def gather_tools(tools: Tools) -> list[Tool | Toolset]:
    """Whatever `tools=` takes, as a flat list in which each function has become a `Tool`."""
    gathered = []
    for item in gather_with_server_tools(tools):
        if isinstance(item, ServerTool):
            raise ConfigError(f"The vendor runs {item!r}, so it goes in an agent's own `tools=`.")
        gathered.append(item)
    return gathered


def gather_with_server_tools(tools: Tools) -> list[Tool | Toolset | ServerTool]:
    """As `gather_tools`, for an agent's own list, which may hold tools that the vendor runs."""
    gathered = list(_flatten(tools))
    names = set()
    for item in gathered:
        if isinstance(item, Tool | ServerTool) and item.name:
            if item.name in names:
                raise ConfigError(
                    f"Two tools are named {item.name!r}. Rename one with `tool(f, name=...)`."
                )
            names.add(item.name)
    return gathered


def _flatten(item: object) -> Iterator[Tool | Toolset | ServerTool]:
    if isinstance(item, type) and issubclass(item, ServerTool):
        raise ConfigError(f"Pass an instance: {item.__name__}(), not {item.__name__}.")
    if callable(item) and not isinstance(item, Tool | Toolset):
        item = tool(item)
    if isinstance(item, FunctionTool):
        item.check_bound()
    if isinstance(item, Tool | Toolset | ServerTool):
        yield item
    elif isinstance(item, Iterable) and not isinstance(item, str | dict):
        for member in item:
            yield from _flatten(member)
    else:
        raise ConfigError(f"{item!r:.80} is no tool. Pass a function, a Tool or a Toolset.")


def resolve_choice(
    choice: ToolChoice, tools: Mapping[str, Tool]
) -> Literal["auto", "none", "required"] | Tool:
    """`tool_choice` as a request holds it."""
    if choice == "auto":
        return "auto"
    if choice == "none":
        return "none"
    if choice == "required" and tools:
        return "required"
    if callable(choice) and not isinstance(choice, Tool):
        choice = tool(choice)
    name = choice.name if isinstance(choice, Tool) else choice
    if name not in tools:
        raise ConfigError(
            f"tool_choice {name!r} cannot be met. It is 'auto', 'none', 'required' or one of "
            f"the tools: {', '.join(tools) or 'there are none'}."
        )
    return tools[name]
