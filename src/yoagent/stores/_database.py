"""What the two databases have in common: transactions, run on threads of their own.

A transaction is a plain function of `sql`. So each is written once for both drivers, a store
serves any event loop, and cancelling a caller never leaves one half done.
"""

import abc
import asyncio
import threading
from collections import deque
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from typing import Any, Protocol, TypeAlias, TypeVar
from weakref import WeakSet

from yoagent._support import jsonio, platforms
from yoagent._support.threads import run_blocking
from yoagent.errors import ConfigError, SessionError

T = TypeVar("T")

_LONGEST_NAME = 255


class Sql(Protocol):
    """Runs a statement and returns its cursor. `?` is a value, and `{now}` the database's time."""

    def __call__(self, statement: str, /, *values: object) -> Any: ...


_Job: TypeAlias = tuple[Callable[[Sql], Any], Future[Any]]


class Database(abc.ABC):
    """A database that is connected to on first use, and again by each process that is forked.

    Args:
        group_size: How many waiting transactions may share one commit, and so one disk sync.
    """

    def __init__(self, *, threads: int, group_size: int) -> None:
        self._thread_count, self._group_size = threads, group_size
        self._is_connected = self._is_closed = False
        self._make_threads()

    def read(self, work: Callable[[Sql], T]) -> Awaitable[T]:
        return self._enqueue(self._reads, work)

    def write(self, work: Callable[[Sql], T]) -> Awaitable[T]:
        return self._enqueue(self._writes, work)

    async def close(self) -> None:
        """Close the connections, once the transactions that were asked for have ended."""
        if not self._is_closed:
            self._is_closed = True
            await run_blocking(self._threads.shutdown)
            await run_blocking(self.disconnect)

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

    def before_fork(self) -> None:  # noqa: B027
        """Close whatever a child must not inherit."""

    def after_fork(self) -> None:
        """In the child, which has none of the threads, and must leave their work to the parent."""
        self._make_threads()

    def _make_threads(self) -> None:
        self._threads = ThreadPoolExecutor(self._thread_count, thread_name_prefix="yoagent-store")
        self._reads: deque[_Job] = deque()
        self._writes: deque[_Job] = deque()
        self._connecting = threading.Lock()

    def _enqueue(self, waiting: deque[_Job], work: Callable[[Sql], T]) -> Awaitable[T]:
        if self._is_closed:
            raise SessionError("This store is closed. Make a new one.")
        _in_use.add(self)
        outcome: Future[T] = Future()
        waiting.append((work, outcome))
        if platforms.is_webassembly():
            self._run_next_group(waiting)
        else:
            self._threads.submit(self._run_next_group, waiting)
        return asyncio.wrap_future(outcome)

    def _run_next_group(self, waiting: deque[_Job]) -> None:
        group: list[_Job] = []
        with suppress(IndexError):
            while len(group) < self._group_size:
                job = waiting.popleft()
                if job[1].set_running_or_notify_cancel():
                    group.append(job)
        if group:
            self._run(group, writes=waiting is self._writes)

    def _run(self, group: list[_Job], *, writes: bool) -> None:
        results: list[Any] | None = None
        try:
            self._connect_once()
            with self.transaction(writes=writes) as sql:
                results = []
                for work, _ in group:
                    results.append(work(sql))
        except Exception as error:
            is_one_to_blame = results is not None and len(results) < len(group)
            for job in group:
                if is_one_to_blame and len(group) > 1:  # all was rolled back, so each tries alone
                    self._run([job], writes=writes)
                else:
                    job[1].set_exception(error)
            return
        for (_, outcome), result in zip(group, results, strict=True):
            outcome.set_result(result)

    def _connect_once(self) -> None:
        with self._connecting:
            if not self._is_connected:
                self.connect()
                self._is_connected = True


_in_use: WeakSet[Database] = WeakSet()


def _prepare_for_fork() -> None:
    for database in list(_in_use):
        database.before_fork()


def _recover_from_fork() -> None:
    for database in list(_in_use):
        database.after_fork()


platforms.before_fork(_prepare_for_fork)
platforms.after_fork(_recover_from_fork)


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
