"""Many conversations in one database: SQLite or PostgreSQL."""

from yoagent.stores._leases import Lease, Leases
from yoagent.stores._postgres import PostgresStore
from yoagent.stores._session import StoreSession
from yoagent.stores._sqlite import SqliteStore
from yoagent.stores._store import ChatInfo, Store

__all__ = ["ChatInfo", "Lease", "Leases", "PostgresStore", "SqliteStore", "Store", "StoreSession"]
