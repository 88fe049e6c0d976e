"""Runs a coroutine from code that is not async."""

import asyncio
import contextvars
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from yoagent._support import platforms
from yoagent.errors import ConfigError

T = TypeVar("T")


def block_on(work: Callable[[], Coroutine[Any, Any, T]], interrupt: Callable[[], None]) -> T:
    if platforms.is_webassembly():
        raise ConfigError("WebAssembly cannot block, so `run_sync` cannot work. Use `await run()`.")

    def in_new_loop() -> T:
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
