"""`Store`: the conversations of one database."""

from typing import Self

from msgspec import Struct

from yoagent.errors import ConfigError
from yoagent.stores._database import Database, Sql, chat_key, owner_key, storable_text
from yoagent.stores._leases import Leases
from yoagent.stores._session import StoreSession

_SELECT_INFO = "SELECT chat, title, created_at, updated_at FROM yoagent_chats"


class ChatInfo(Struct, frozen=True):
    """A conversation, as a list shows it. Times are Unix milliseconds."""

    id: str
    title: str
    """The start of its first prompt, until `set_title` changes it."""
    created_at: int
    updated_at: int
    """When it last gained a message."""


class Store:
    """What `SqliteStore` and `PostgresStore` can do.

    A conversation is named by its owner and its id together, so two owners never meet. No owner
    is one more owner, and not a view of them all.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self.leases = Leases(database)
        """Which worker is running which conversation."""

    def session(self, id: str, *, owner: str | None = None) -> StoreSession:
        """One conversation, for `Agent(session=...)`. It exists once it has a message."""
        return StoreSession(self._database, chat_key(id, owner))

    async def chats(
        self, *, owner: str | None = None, limit: int = 100, offset: int = 0
    ) -> list[ChatInfo]:
        """An owner's conversations, the latest to change first."""
        if limit < 0 or offset < 0:
            raise ConfigError("`limit` and `offset` cannot be negative.")
        query = f"{_SELECT_INFO} WHERE owner = ? ORDER BY updated_at DESC, chat LIMIT ? OFFSET ?"
        values = owner_key(owner), limit, offset
        rows = await self._database.read(lambda sql: sql(query, *values).fetchall())
        return [ChatInfo(*row) for row in rows]

    async def chat(self, id: str, *, owner: str | None = None) -> ChatInfo | None:
        """One conversation's title and times, or None if there is no such conversation."""
        query, key = f"{_SELECT_INFO} WHERE owner = ? AND chat = ?", chat_key(id, owner)
        row = await self._database.read(lambda sql: sql(query, *key).fetchone())
        return ChatInfo(*row) if row else None

    async def set_title(self, id: str, title: str, *, owner: str | None = None) -> bool:
        """Rename a conversation. False if there is no such conversation."""
        statement = "UPDATE yoagent_chats SET title = ? WHERE owner = ? AND chat = ?"
        values = storable_text(title), *chat_key(id, owner)
        return await self._database.write(lambda sql: bool(sql(statement, *values).rowcount))

    async def delete(self, id: str, *, owner: str | None = None) -> bool:
        """Delete a conversation for good. False if there was none.

        An agent that had loaded it gets a `SessionError` at its next append.
        """
        key = chat_key(id, owner)

        def delete(sql: Sql) -> bool:
            deleted = sql("DELETE FROM yoagent_chats WHERE owner = ? AND chat = ?", *key).rowcount
            if deleted:
                sql("DELETE FROM yoagent_messages WHERE owner = ? AND chat = ?", *key)
                sql("DELETE FROM yoagent_batches WHERE owner = ? AND chat = ?", *key)
            return bool(deleted)

        return await self._database.write(delete)

    async def close(self) -> None:
        """Close the connections. `async with` calls this, and so does the end of the process."""
        await self._database.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
