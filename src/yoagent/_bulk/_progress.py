"""A job's progress, as one line on a terminal."""

import asyncio
import os
import sys
import time
from contextlib import suppress
from datetime import timedelta
from typing import TextIO

_REDRAW_SECONDS = 0.2
_BAR_WIDTH = 20
_USUAL_COLUMNS = 80
_ERASE = "\r\x1b[K"


class ProgressBar:
    """Counts outcomes, and draws them if it has a terminal."""

    def __init__(self, terminal: TextIO | None, total: int | None, spent_usd: float) -> None:
        self._terminal, self._total = terminal, total
        self._spent_usd: float | None = spent_usd
        self._done = self._failed = self._restored = 0
        self._started = time.monotonic()
        self._shares_screen = bool(terminal and sys.stdout and sys.stdout.isatty())
        self._timer: asyncio.Handle | None = None
        self._is_drawn = False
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

    def hide(self) -> None:
        """Erases the bar, so that what the consumer prints takes its line."""
        if self._shares_screen and self._is_drawn:
            self._write(_ERASE)
            self._is_drawn = False

    def show_soon(self) -> None:
        """Draws it again, once the consumer has had the outcomes that are ready."""
        if self._timer and not self._is_drawn:
            self._timer.cancel()
            self._timer = asyncio.get_running_loop().call_soon(self._tick)

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._write(f"{_ERASE}{self._line()}\n")

    def _tick(self) -> None:
        self._write(_ERASE + self._line())
        self._is_drawn = True
        self._timer = asyncio.get_running_loop().call_later(_REDRAW_SECONDS, self._tick)

    def _line(self) -> str:
        done, total = self._done, self._total
        parts = [f"{done:,} done", f"{self._failed:,} failed"]
        if self._spent_usd is not None:
            parts.append(f"${self._spent_usd:,.2f}")
        bar = ""
        if total:
            bar = f"[{'#' * (_BAR_WIDTH * min(done, total) // total):-<{_BAR_WIDTH}}] "
            parts[0] = f"{done:,}/{total:,} done"
            if self._restored < done < total:
                seconds_each = (time.monotonic() - self._started) / (done - self._restored)
                parts.append(f"{timedelta(seconds=round(seconds_each * (total - done)))} left")
        words, room = ", ".join(parts), self._columns() - 1
        return bar + words if len(bar + words) <= room else words[:room]

    def _columns(self) -> int:
        """Of the bar's own terminal: standard output may be a file."""
        assert self._terminal
        try:
            return os.get_terminal_size(self._terminal.fileno()).columns or _USUAL_COLUMNS
        except OSError:
            return _USUAL_COLUMNS

    def _write(self, text: str) -> None:
        with suppress(OSError):  # a job outlives a terminal that has been closed
            print(text, end="", file=self._terminal, flush=True)
