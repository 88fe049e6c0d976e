"""Runs blocking code off the event loop."""

import asyncio
import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from yoagent._support import platforms

T = TypeVar("T")


async def run_blocking(function: Callable[[], T]) -> T:
    """Call `function` in a thread of its own, or directly where there are no threads.

    Not `asyncio.to_thread`: its small pool would queue parallel calls, and a call that was
    abandoned by an abort would keep the process from exiting.
    """
    if platforms.is_webassembly():
        return function()
    # An exception travels as a value: a future refuses some, and lets others stop the event loop.
    outcome: Future[tuple[T] | BaseException] = Future()

    def work() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result((function(),))
            except StopIteration as error:  # a coroutine cannot raise this one
                outcome.set_result(RuntimeError(f"the function raised {error!r}"))
            except BaseException as error:
                outcome.set_result(error)

    # Wrapped first, so that the result queues behind whatever else the thread sends to the loop.
    waiter = asyncio.wrap_future(outcome)
    threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True).start()
    result = await waiter
    if isinstance(result, BaseException):
        raise result
    return result[0]
