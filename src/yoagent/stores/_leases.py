"""Leases: how workers that share nothing but a database agree on who runs a conversation.

A lease only keeps a second run from starting. What keeps a history right is the check on each
append, which holds even against a worker that froze and lost its lease. Times are the database's.
"""

import secrets
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from yoagent.stores._database import Database, Sql, chat_key

_BATCH_LIFE = 60_000  # ms: long enough for a follower to read the last one
_IS_LIVE = "expires_at > {now}"
_OF_CHAT = "owner = ? AND chat = ?"


class Lease(Struct, frozen=True):
    """One run's hold on a conversation."""

    run: str
    """The run's id, which no other run has had."""
    must_stop: bool = False
    is_followed: bool = False
    """Whether another worker wants the run's batches."""


class Leases:
    """The leases of a store, as `store.leases`. `chat_app` is built on these."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def acquire(
        self,
        id: str,
        *,
        owner: str | None,
        worker: str,
        seconds: float,
        max_per_owner: int | None = None,
    ) -> Lease | Literal["busy", "too_many"]:
        """Hold a conversation for `seconds`, unless it is held or its owner holds too many."""
        key = chat_key(id, owner)

        def acquire(sql: Sql) -> Lease | Literal["busy", "too_many"]:
            self._database.lock(sql, f"leases of {key[0]}")
            sql(f"DELETE FROM yoagent_leases WHERE owner = ? AND NOT {_IS_LIVE}", key[0])
            held = sql("SELECT chat FROM yoagent_leases WHERE owner = ?", key[0]).fetchall()
            if (id,) in held:
                return "busy"
            if max_per_owner is not None and len(held) >= max_per_owner:
                return "too_many"
            run = secrets.token_hex(12)
            statement = (
                "INSERT INTO yoagent_leases (owner, chat, run, worker, expires_at)"
                " VALUES (?, ?, ?, ?, {now} + ?)"
            )
            sql(statement, *key, run, worker, _ms(seconds))
            return Lease(run)

        return await self._database.write(acquire)

    async def renew(self, runs: Sequence[str], seconds: float) -> list[str]:
        """Extend these runs' leases. Returns the runs that have lost theirs."""
        statement = "UPDATE yoagent_leases SET expires_at = {now} + ? WHERE run = ?"
        return await self._database.write(
            lambda sql: [run for run in runs if not sql(statement, _ms(seconds), run).rowcount]
        )

    async def release(self, run: str, last_batch: tuple[int, str] | None = None) -> None:
        """End a lease. `last_batch` is a position and a batch to publish in the same moment."""

        def release(sql: Sql) -> None:
            if last_batch:
                _publish(sql, run, *last_batch)
                sql(
                    "DELETE FROM yoagent_batches WHERE created_at < {now} - ?"
                    " AND run NOT IN (SELECT run FROM yoagent_leases WHERE expires_at > {now})",
                    _BATCH_LIFE,
                )
            sql("DELETE FROM yoagent_leases WHERE run = ?", run)

        await self._database.write(release)

    async def holder(self, id: str, *, owner: str | None) -> str | None:
        """The run that holds a conversation now, if any."""
        query = f"SELECT run FROM yoagent_leases WHERE {_OF_CHAT} AND {_IS_LIVE}"
        key = chat_key(id, owner)
        row = await self._database.read(lambda sql: sql(query, *key).fetchone())
        return row[0] if row else None

    async def ask_to_stop(self, run: str) -> None:
        """Ask a run's worker to stop it."""
        statement = "UPDATE yoagent_leases SET must_stop = 1 WHERE run = ?"
        await self._database.write(lambda sql: sql(statement, run).rowcount)

    async def follow(self, run: str, seconds: float) -> None:
        """Ask a run's worker to publish batches for the next `seconds`."""
        statement = "UPDATE yoagent_leases SET followed_until = {now} + ? WHERE run = ?"
        await self._database.write(lambda sql: sql(statement, _ms(seconds), run).rowcount)

    async def signalled(self, worker: str) -> list[Lease]:
        """Those of a worker's leases that another worker has asked to stop or to follow."""
        query = (
            "SELECT run, must_stop, followed_until > {now} FROM yoagent_leases"
            " WHERE worker = ? AND (must_stop = 1 OR followed_until > 0)"
        )
        rows = await self._database.read(lambda sql: sql(query, worker).fetchall())
        return [Lease(run, bool(must_stop), bool(followed)) for run, must_stop, followed in rows]

    async def publish(self, run: str, position: int, batch: str) -> None:
        """Store a batch for a run's followers. `position` says how far into the run it reaches."""
        await self._database.write(lambda sql: _publish(sql, run, position, batch))

    async def batches(self, run: str, after: int) -> tuple[list[tuple[int, str]], bool]:
        """A run's positions and batches beyond `after`, and whether more may come."""

        def read(sql: Sql) -> tuple[list[tuple[int, str]], bool]:
            # In this order, a run that ends between the two has its last batch read.
            is_live = sql(f"SELECT 1 FROM yoagent_leases WHERE run = ? AND {_IS_LIVE}", run)
            may_go_on = bool(is_live.fetchall())
            query = "SELECT position, batch FROM yoagent_batches WHERE run = ? AND position > ?"
            return sql(f"{query} ORDER BY position", run, after).fetchall(), may_go_on

        return await self._database.read(read)


def _publish(sql: Sql, run: str, position: int, batch: str) -> None:
    statement = (
        "INSERT INTO yoagent_batches SELECT run, ?, owner, chat, ?, {now}"
        " FROM yoagent_leases WHERE run = ? ON CONFLICT DO NOTHING"
    )
    sql(statement, position, batch, run)


def _ms(seconds: float) -> int:
    return round(seconds * 1000)
