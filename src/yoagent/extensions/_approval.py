"""Asks before a call runs."""

import asyncio
from collections.abc import Awaitable, Callable

from yoagent._support.typevars import Deps
from yoagent.extensions._shared import outermost, resolved
from yoagent.loop import Allow, Ask, Deny, Extension, RunContext
from yoagent.messages import ToolCall


class Approval(Extension[Deps]):
    """Holds the calls that need approval, in sub-agents too.

    Args:
        decide: Answers on the spot, one call at a time. Without it the run ends as PENDING.
        when: Picks calls to ask about, besides those whose tool has `needs_approval`.
    """

    def __init__(
        self,
        decide: Callable[[RunContext[Deps], ToolCall], Allow | Deny | Awaitable[Allow | Deny]]
        | None = None,
        *,
        when: Callable[[RunContext[Deps], ToolCall], bool | Awaitable[bool]] | None = None,
    ) -> None:
        self._decide, self._when = decide, when

    async def before_tool(self, ctx: RunContext[Deps], call: ToolCall, /) -> Ask | None:
        if not (ctx.tools[call.name]._must_ask(call.arguments) or await self._picks(ctx, call)):
            return None
        if (decide := self._decide) is None:
            return Ask()

        async def in_turn(call: ToolCall) -> Allow | Deny:
            # One lock for a run and its sub-agents. Other runs may have another person to ask.
            async with outermost(ctx).state.setdefault("asking", asyncio.Lock()):
                ctx.cancel.raise_if_cancelled()
                return await resolved(decide(ctx, call))

        return Ask(decide=in_turn)

    async def _picks(self, ctx: RunContext[Deps], call: ToolCall) -> bool:
        try:
            return self._when is not None and await resolved(self._when(ctx, call))
        except (LookupError, TypeError, ValueError, AttributeError):
            return True  # as with `needs_approval`: the model's arguments may be anything
