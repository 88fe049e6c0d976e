"""Runs an async test on a clock that jumps to the next timer."""

import asyncio
import functools
import random
import selectors
import time

import pytest


class Jumping(selectors.DefaultSelector):
    now = 1000.0

    def select(self, timeout=None):
        assert timeout is not None, "everything is waiting, for ever"
        self.now += timeout + 1e-6
        return super().select(0)


def simulated(test):
    @functools.wraps(test)
    def run(*args, **kwargs):
        clock = Jumping()
        random.seed(0)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(time, "monotonic", lambda: clock.now)
            patch.setattr(time, "time", lambda: clock.now + 1.7e9)
            with asyncio.Runner(loop_factory=lambda: asyncio.SelectorEventLoop(clock)) as runner:
                runner.get_loop()._clock_resolution = 1e-9  # ours, not the system's
                runner.run(test(*args, **kwargs))

    return run
