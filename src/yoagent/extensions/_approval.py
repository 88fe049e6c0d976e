"""Asks before a call runs."""

import asyncio
from collections.abc import Awaitable, Callable

from yoagent import Allow, Ask, ConfigError, Deny, Extension, RunContext, StreamConfig, ToolCall
from yoagent._support.awaitables import resolved
from yoagent._support.typevars import Deps


class Approval(Extension[Deps]):
    """Holds the calls that need approval, in sub-agents too.

    Args:
        decide: Answers on the spot, one call at a time. Without it the run ends as PENDING.
        when: Picks calls to ask about, besides those whose tool has `needs_approval`. If it
            picks the name of a server tool, that is a `ConfigError`.
    """

    sub_agent_hooks = (*Extension.sub_agent_hooks, "around_model")

    def __init__(
        self,
        decide: Callable[[RunContext[Deps], ToolCall], Allow | Deny | Awaitable[Allow | Deny]]
        | None = None,
        *,
        when: Callable[[RunContext[Deps], ToolCall], bool | Awaitable[bool]] | None = None,
    ) -> None:
        self.decide, self.when = decide, when

    async def before_tool(self, ctx: RunContext[Deps], call: ToolCall, /) -> Ask | None:
        tool_asks = await ctx.tools[call.name].requires_approval(ctx, call.arguments)
        if not (tool_asks or await self._picks(ctx, call)):
            return None
        if (decide := self.decide) is None:
            return Ask()

        async def ask_in_turn(call: ToolCall) -> Allow | Deny:
            # One lock for a run and its sub-agents. Other runs may have another person to ask.
            async with ctx.root.state.setdefault("asking", asyncio.Lock()):
                ctx.cancel.raise_if_cancelled()
                return await resolved(decide(ctx, call))

        return Ask(decide=ask_in_turn)

    async def around_model(self, ctx: RunContext[Deps], config: StreamConfig, /) -> None:
        """Refuse a request with a server tool that `when` picks, since its calls cannot be held."""
        for tool in config.server_tools if self.when else ():
            name = tool.name or str(tool.definition.get("name") or tool.definition.get("type"))
            if await self._picks(ctx, ToolCall("", name, {}), on_error=False):
                raise ConfigError(
                    f"Approval cannot hold {tool!r}: the vendor runs it before we hear of the "
                    f"call. Have `when` leave out {name!r}, or use a function tool in its place."
                )

    async def _picks(self, ctx: RunContext[Deps], call: ToolCall, *, on_error: bool = True) -> bool:
        try:
            return self.when is not None and await resolved(self.when(ctx, call))
        except (LookupError, TypeError, ValueError, AttributeError):
            return on_error  # as with `needs_approval`, a real call that breaks the rule is held
