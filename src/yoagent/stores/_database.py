"""What the two databases have in common: transactions, run on threads of their own.

A transaction is a plain function of `sql`. So each is written once for both drivers, a store
serves any event loop, and cancelling a caller never leaves one half done.
"""

import abc
import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import Any, Protocol, TypeVar

from yoagent._support import jsonio, platforms
from yoagent.errors import ConfigError, SessionError

T = TypeVar("T")

_LONGEST_NAME = 255


class Sql(Protocol):
    """Runs a statement and returns its cursor. `?` is a value, and `{now}` the database's time."""

    def __call__(self, statement: str, /, *values: object) -> Any: ...


class Database(abc.ABC):
    """A database that is connected to on first use, and so can be made before a server forks."""

    def __init__(self, threads: int) -> None:
        self._threads = ThreadPoolExecutor(threads, thread_name_prefix="yoagent-store")
        self._connecting = threading.Lock()
        self._is_connected = self._is_closed = False

    async def read(self, work: Callable[[Sql], T]) -> T:
        return await self._in_thread(lambda: self._run(work, writes=False))

    async def write(self, work: Callable[[Sql], T]) -> T:
        return await self._in_thread(lambda: self._run(work, writes=True))

    async def close(self) -> None:
        if not self._is_closed:
            await self._in_thread(self.disconnect)
            self._is_closed = True
            self._threads.shutdown(wait=False)

    @abc.abstractmethod
    def connect(self) -> None:
        """Connect, and make the tables if they are missing."""

    @abc.abstractmethod
    def disconnect(self) -> None: ...

    @abc.abstractmethod
    def transaction(self, *, writes: bool) -> AbstractContextManager[Sql]:
        """Commits unless the block raises. A driver's errors become `SessionError`s."""

    @abc.abstractmethod
    def lock(self, sql: Sql, name: str) -> None:
        """Wait for other writing transactions that have locked `name`."""

    def _run(self, work: Callable[[Sql], T], *, writes: bool) -> T:
        with self._connecting:
            if not self._is_connected:
                self.connect()
                self._is_connected = True
        with self.transaction(writes=writes) as sql:
            return work(sql)

    async def _in_thread(self, function: Callable[[], T]) -> T:
        if self._is_closed:
            raise SessionError("This store is closed. Make a new one.")
        if platforms.is_webassembly():
            return function()
        return await asyncio.get_running_loop().run_in_executor(self._threads, function)


def owner_key(owner: str | None) -> str:
    """An owner as it is stored. A primary key cannot hold NULL, so no owner is the empty text."""
    return "" if owner is None else _checked_name(owner, "An owner")


def chat_key(chat_id: str, owner: str | None) -> tuple[str, str]:
    """The values for `owner = ? AND chat = ?`."""
    return owner_key(owner), _checked_name(chat_id, "A conversation's id")


def _checked_name(name: object, what: str) -> str:
    if isinstance(name, str) and 0 < len(name) <= _LONGEST_NAME and storable_text(name) == name:
        return name
    raise ConfigError(f"{what} is 1 to {_LONGEST_NAME} characters of text, not {name!r:.80}.")


def storable_text(text: str) -> str:
    """`text` without what PostgreSQL refuses: NUL and lone surrogates."""
    return jsonio.well_formed(text).replace("\0", "")
