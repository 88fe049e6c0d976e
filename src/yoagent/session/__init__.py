"""Conversations that outlive the process."""

from typing import TYPE_CHECKING

from yoagent._support.lazy import lazy_exports
from yoagent.session._store import SessionStore

if TYPE_CHECKING:
    from yoagent.session._format import SessionEntry
    from yoagent.session._session import Session
else:
    __getattr__ = lazy_exports(globals(), {"Session": "._session", "SessionEntry": "._format"})

__all__ = ["Session", "SessionEntry", "SessionStore"]
