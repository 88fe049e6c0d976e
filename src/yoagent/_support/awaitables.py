"""Lets a callback be sync or async, and lets a clean-up finish."""

import asyncio
import inspect
from collections.abc import Awaitable
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")


async def resolved(value: T | Awaitable[T]) -> T:
    """What a callback returned, awaited if it has to be."""
    return await value if inspect.isawaitable(value) else value


async def uninterrupted(work: Awaitable[T]) -> T:
    """Await short work that must finish although its run has stopped. It ignores cancellation."""
    task = asyncio.ensure_future(work)
    while not task.done():
        with suppress(asyncio.CancelledError):
            await asyncio.wait([task])
    return task.result()
