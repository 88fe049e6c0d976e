"""Lets a callback be sync or async, a task start in its turn, and a clean-up finish."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar, TypeVarTuple

T = TypeVar("T")
Ts = TypeVarTuple("Ts")


async def resolved(value: T | Awaitable[T]) -> T:
    """What a callback returned, awaited if it has to be."""
    return await value if inspect.isawaitable(value) else value


def start_task(work: Callable[[*Ts], Awaitable[T]], *arguments: *Ts) -> asyncio.Task[T]:
    """A task that takes its first step only after the caller has gone on.

    That is what `create_task` gives too, unless the application has set an eager task factory.
    """
    is_created = False

    async def in_turn() -> T:
        if not is_created:
            await asyncio.sleep(0)
        return await work(*arguments)

    task = asyncio.create_task(in_turn())
    is_created = True
    return task


async def uninterrupted(work: Awaitable[T]) -> T:
    """Await short work that must finish although its run has stopped. It ignores cancellation."""
    task = asyncio.ensure_future(work)
    while not task.done():
        with suppress(asyncio.CancelledError):
            await asyncio.wait([task])
    return task.result()
