"""Runs a coroutine from code that is not async."""

import asyncio
import contextvars
from collections.abc import Awaitable, Callable, Coroutine, Generator
from typing import Any, TypeVar

from yoagent._support import platforms
from yoagent.errors import ConfigError

T = TypeVar("T")

_LAST_CHANCE = 5.0  # seconds
_unfinished: set[asyncio.Task[None]] = set()


def block_on(work: Callable[[], Coroutine[Any, Any, T]], interrupt: Callable[[], None]) -> T:
    """Run `work` to its end in an event loop of its own. Ctrl-C calls `interrupt`."""
    if platforms.is_webassembly():
        raise ConfigError("WebAssembly cannot block, so `run_sync` cannot work. Use `await run()`.")

    def in_new_loop() -> T:
        if asyncio._get_running_loop():  # a real thread starts with none
            raise ConfigError(
                "`run_sync` calls cannot overlap under gevent or eventlet, whose threads can run "
                "only one event loop between them. Use real threads or processes, such as "
                "`gunicorn --threads 8` or `celery worker --pool threads`."
            )
        # With a factory, the runner leaves the thread's current loop as it found it.
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            return runner.run(work())

    if asyncio._get_running_loop() is None:
        return in_new_loop()
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1) as thread:  # this thread's loop is taken, as in a notebook
        try:
            return thread.submit(contextvars.copy_context().run, in_new_loop).result()
        except KeyboardInterrupt:
            interrupt()
            raise


def finish_soon(work: Callable[[], Coroutine[Any, Any, None]] | None) -> Awaitable[None]:
    """Get `work` done from code that cannot await it, and may never look at the result.

    With no event loop it is done before this returns. In one, it is a task that outlasts the end
    of `asyncio.run`, and whose failure asyncio logs unless somebody awaits it.
    """
    if work is None:
        return _Finished()
    if asyncio._get_running_loop() is None:
        block_on(work, interrupt=lambda: None)
        return _Finished()
    task = asyncio.ensure_future(_despite_cancellation(work))
    _unfinished.add(task)  # the event loop keeps only a weak reference
    task.add_done_callback(_unfinished.discard)
    return task


async def _despite_cancellation(work: Callable[[], Coroutine[Any, Any, None]]) -> None:
    try:
        await work()
    except asyncio.CancelledError:
        await asyncio.wait_for(work(), _LAST_CHANCE)
        raise


class _Finished:
    """Work that is already done. Unlike a future, it needs no event loop."""

    def __await__(self) -> Generator[None, None, None]:
        yield from ()
