"""What the extensions have in common."""

import inspect
from collections.abc import Awaitable
from typing import TypeVar

from yoagent._support.typevars import Deps
from yoagent.loop import RunContext

T = TypeVar("T")


def outermost(ctx: RunContext[Deps]) -> RunContext[Deps]:
    """The context of the run that the extension was given to, from any of its sub-agents."""
    while ctx.parent:
        ctx = ctx.parent
    return ctx


async def resolved(value: T | Awaitable[T]) -> T:
    """What a callback gave, whether it is sync or async."""
    return await value if inspect.isawaitable(value) else value
