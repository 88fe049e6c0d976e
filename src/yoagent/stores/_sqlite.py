"""The store in a SQLite file."""

import os
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from yoagent.errors import SessionError
from yoagent.stores._database import Database, Sql
from yoagent.stores._schema import ensure_tables
from yoagent.stores._store import Store

_NOW = "CAST((julianday('now') - 2440587.5) * 86400000 AS integer)"
_PATIENCE = 30.0  # seconds to wait for another process's write


class SqliteStore(Store):
    """Conversations in one SQLite file, which the processes of one machine can share.

    The file and its folder are made on first use. On POSIX the file is for your user alone.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        super().__init__(_Sqlite(path))


class _Sqlite(Database):
    def __init__(self, path: str | os.PathLike[str]) -> None:
        super().__init__(threads=1, group_size=100)
        self._file = None if path == ":memory:" else Path(path).expanduser().absolute()
        self._name = str(self._file or path)
        self._close: Callable[[], object] = lambda: None

    def connect(self) -> None:
        import sqlite3  # not every build of Python has it, and PostgreSQL's users need none

        self.disconnect()  # what an attempt that failed has left
        with self._explained():
            self._create_private_file()
            self._connection = sqlite3.connect(
                self._name, timeout=_PATIENCE, isolation_level=None, check_same_thread=False
            )
            self._close = weakref.finalize(self, self._connection.close)
            self._use_write_ahead_log()
            self._connection.execute("PRAGMA synchronous = FULL")
        with self.transaction(writes=True) as sql:
            ensure_tables(sql, self._name)

    def disconnect(self) -> None:
        self._close()
        self._is_connected = False

    def before_fork(self) -> None:
        """A child that inherited the connection would believe that it held the parent's locks."""
        if self._file and not self._is_closed:
            self._threads.submit(self.disconnect).result()  # after the transactions that wait

    @contextmanager
    def transaction(self, *, writes: bool) -> Iterator[Sql]:
        with self._explained(), self._connection:
            self._connection.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
            yield self._execute

    def lock(self, sql: Sql, name: str) -> None:
        """A writing transaction has the whole file to itself already."""

    def _execute(self, statement: str, /, *values: object) -> Any:
        return self._connection.execute(statement.format(now=_NOW), values)

    def _create_private_file(self) -> None:
        if self._file:
            self._file.parent.mkdir(0o700, parents=True, exist_ok=True)
            with suppress(FileExistsError):  # closing a file that is in use would drop its locks
                self._file.touch(0o600, exist_ok=False)

    def _use_write_ahead_log(self) -> None:
        """When workers start together on a new file, SQLite refuses this without waiting."""
        deadline = time.monotonic() + _PATIENCE
        while True:
            try:
                self._connection.execute("PRAGMA journal_mode = WAL")
                return
            except self._connection.OperationalError as error:
                is_busy = error.sqlite_errorname.startswith("SQLITE_BUSY")
                if not is_busy or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        import sqlite3

        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise SessionError(f"Cannot use the store in {self._name}: {error}.") from error
