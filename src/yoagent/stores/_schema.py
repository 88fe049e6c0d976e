"""The tables, which docs/stores.md describes. Both databases take the same statements."""

from yoagent.errors import SessionError
from yoagent.stores._database import Sql

VERSION = 1

# A message is `text`: jsonb reorders keys, which would change the next request, and refuses NUL.
_TABLES = """
CREATE TABLE yoagent_chats (
    owner text NOT NULL,
    chat text NOT NULL,
    title text NOT NULL,
    length integer NOT NULL,
    head text NOT NULL,
    created_at bigint NOT NULL,
    updated_at bigint NOT NULL,
    PRIMARY KEY (owner, chat)
);
CREATE INDEX yoagent_chats_by_time ON yoagent_chats (owner, updated_at);
CREATE TABLE yoagent_messages (
    owner text NOT NULL,
    chat text NOT NULL,
    position integer NOT NULL,
    message text NOT NULL,
    PRIMARY KEY (owner, chat, position)
);
CREATE TABLE yoagent_leases (
    owner text NOT NULL,
    chat text NOT NULL,
    run text NOT NULL UNIQUE,
    worker text NOT NULL,
    expires_at bigint NOT NULL,
    followed_until bigint NOT NULL DEFAULT 0,
    must_stop integer NOT NULL DEFAULT 0,
    PRIMARY KEY (owner, chat)
);
CREATE INDEX yoagent_leases_signalled ON yoagent_leases (worker)
    WHERE must_stop = 1 OR followed_until > 0;
CREATE TABLE yoagent_batches (
    run text NOT NULL,
    position integer NOT NULL,
    owner text NOT NULL,
    chat text NOT NULL,
    batch text NOT NULL,
    created_at bigint NOT NULL,
    PRIMARY KEY (run, position)
)
"""


def ensure_tables(sql: Sql, name: str) -> None:
    """Make the tables in a new database, and refuse one that a later version has made."""
    sql("CREATE TABLE IF NOT EXISTS yoagent_schema (version integer NOT NULL)")
    (version,) = sql("SELECT max(version) FROM yoagent_schema").fetchone()
    if version is None:
        for statement in _TABLES.split(";"):
            sql(statement)
        sql("INSERT INTO yoagent_schema VALUES (?)", VERSION)
    elif version > VERSION:
        raise SessionError(
            f"{name} has version {version} of the schema, and this yoagent reads up to "
            f"{VERSION}. Upgrade yoagent."
        )
