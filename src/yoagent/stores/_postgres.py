"""The store in PostgreSQL, through psycopg and its pool."""

import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from yoagent._support.extras import require
from yoagent.errors import ConfigError, SessionError
from yoagent.stores._database import Database, Sql
from yoagent.stores._schema import ensure_tables
from yoagent.stores._store import Store

_NOW = "(extract(epoch FROM statement_timestamp()) * 1000)::bigint"


class PostgresStore(Store):
    """Conversations in PostgreSQL, for workers on many machines. It needs the `postgres` extra.

    Its tables, whose names start with `yoagent_`, are made on first use.

    Args:
        dsn: A `postgresql://` URL, or libpq's `host=... dbname=...` form.
        max_connections: The most that this process opens.
    """

    def __init__(self, dsn: str, *, max_connections: int = 10) -> None:
        super().__init__(_Postgres(dsn, max_connections))


class _Postgres(Database):
    def __init__(self, dsn: str, max_connections: int) -> None:
        if max_connections < 1:
            raise ConfigError(f"max_connections is 1 or more, not {max_connections!r}.")
        super().__init__(threads=max_connections, group_size=1)
        self._psycopg = require("psycopg", "postgres")
        self._pool_class = require("psycopg_pool", "postgres").ConnectionPool
        try:
            self._psycopg.conninfo.conninfo_to_dict(dsn)
        except self._psycopg.Error:  # whose message may quote the password
            raise ConfigError(
                "That is no PostgreSQL address. Give one like postgresql://user@host/database."
            ) from None
        self._dsn, self._max_connections = dsn, max_connections
        self._close: weakref.finalize[[], _Postgres] | None = None

    def connect(self) -> None:
        # Not from the pool, which would retry a wrong password and then report only a timeout.
        with self._explained(), self._psycopg.connect(self._dsn) as connection:
            sql = _statements_on(connection)
            self.lock(sql, "schema")
            ensure_tables(sql, "The database")
        self._pool = self._pool_class(
            self._dsn,
            min_size=1,
            max_size=self._max_connections,
            check=self._pool_class.check_connection,  # so that a restart fails no request
            open=True,
        )
        self._close = weakref.finalize(self, self._pool.close)

    def disconnect(self) -> None:
        if self._close:
            self._close()

    def after_fork(self) -> None:
        super().after_fork()
        if self._close:
            self._close.detach()  # closing the inherited connections would end the parent's
        self._is_connected = False

    @contextmanager
    def transaction(self, *, writes: bool) -> Iterator[Sql]:
        with self._explained(), self._pool.connection() as connection:
            yield _statements_on(connection)

    def lock(self, sql: Sql, name: str) -> None:
        sql("SELECT pg_advisory_xact_lock(hashtextextended(?, 0))", f"yoagent {name}")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except self._psycopg.Error as error:
            raise SessionError(f"Cannot use the PostgreSQL store: {error}") from error


def _statements_on(connection: Any) -> Sql:
    def execute(statement: str, /, *values: object) -> Any:
        return connection.execute(statement.format(now=_NOW).replace("?", "%s"), values)

    return execute
