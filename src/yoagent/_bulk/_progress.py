"""A job's progress, as one line on a terminal."""

import asyncio
import shutil
import sys
import time
from datetime import timedelta
from typing import TextIO

_REDRAW_SECONDS = 0.2
_BAR_WIDTH = 20
_ERASE = "\r\x1b[K"


class ProgressBar:
    """Counts outcomes, and draws them if it has a terminal."""

    def __init__(self, terminal: TextIO | None, total: int | None, spent_usd: float) -> None:
        self._terminal, self._total = terminal, total
        self._spent_usd: float | None = spent_usd
        self._done = self._failed = self._restored = 0
        self._started = time.monotonic()
        self._shares_screen = bool(terminal and sys.stdout and sys.stdout.isatty())
        self._timer: asyncio.TimerHandle | None = None
        if terminal:
            self._tick()

    def count(self, cost_usd: float | None, *, has_failed: bool) -> None:
        self._done += 1
        self._failed += has_failed
        if cost_usd is None or self._spent_usd is None:
            self._spent_usd = None
        else:
            self._spent_usd += cost_usd

    def count_restored(self, *, has_failed: bool) -> None:
        """An outcome from the checkpoint, which says nothing of the speed."""
        self._restored += 1
        self.count(0.0, has_failed=has_failed)

    def make_room(self) -> None:
        """Moves to the start of the line, so that what the consumer prints replaces the bar."""
        if self._shares_screen:
            self._write(_ERASE)

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._write(f"{_ERASE}{self._line()}\n")

    def _tick(self) -> None:
        self._write(_ERASE + self._line())
        self._timer = asyncio.get_running_loop().call_later(_REDRAW_SECONDS, self._tick)

    def _line(self) -> str:
        done, total = self._done, self._total
        parts = [f"{done:,} done", f"{self._failed:,} failed"]
        if self._spent_usd is not None:
            parts.append(f"${self._spent_usd:,.2f}")
        if total:
            filled = _BAR_WIDTH * min(done, total) // total
            parts[0] = f"[{'#' * filled:-<{_BAR_WIDTH}}] {done:,}/{total:,} done"
            if self._restored < done < total:
                seconds_each = (time.monotonic() - self._started) / (done - self._restored)
                parts.append(f"{timedelta(seconds=round(seconds_each * (total - done)))} left")
        return ", ".join(parts)[: shutil.get_terminal_size().columns - 1]

    def _write(self, text: str) -> None:
        print(text, end="", file=self._terminal, flush=True)
