"""Brings warnings to the conversation that they are about, as few people read an editor's log."""

import logging
from collections import deque
from contextvars import ContextVar

_current = ContextVar[deque[str] | None]("notes", default=None)


def collect_warnings(notes: deque[str]) -> None:
    """Add to `notes` what this task warns of, and any task or thread that it starts."""
    _current.set(notes)


class WarningCollector(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        is_ours = record.name.partition(".")[0] in ("root", "yoagent")
        is_warning = record.levelno >= logging.WARNING
        notes = _current.get()
        if is_ours and is_warning and notes is not None:
            notes.append(record.getMessage())
