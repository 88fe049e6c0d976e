"""Lets a callback be sync or async."""

import inspect
from collections.abc import Awaitable
from typing import TypeVar

T = TypeVar("T")


async def resolved(value: T | Awaitable[T]) -> T:
    """What a callback returned, awaited if it has to be."""
    return await value if inspect.isawaitable(value) else value
