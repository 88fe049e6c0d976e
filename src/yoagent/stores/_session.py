"""One conversation of a store, as one writer sees it.

Each append gives the conversation a new random `head`, on condition that it still has the head
that the writer knows. The database checks that, so of two writers only the first gets through.
An approved call is recorded before it runs, and so it runs once.
"""

import secrets
from collections.abc import Sequence

from msgspec import Struct

from yoagent._records import RESET
from yoagent._saved import messages_from_rows, to_json
from yoagent.errors import ConfigError, SessionError
from yoagent.messages import ExtensionMessage, File, Message, UserMessage
from yoagent.stores._database import Database, Sql, storable_text

_TITLE_LENGTH = 80


class _Place(Struct, frozen=True):
    """The end of a conversation, as it was at some moment."""

    length: int = 0
    head: str | None = None
    """None while the conversation does not exist."""


class StoreSession:
    """A `SessionStore` for one conversation of a `Store`, from `store.session(id)`.

    An append that does not follow what was loaded raises `SessionError`. That holds between two
    agents that were given this one object, too.
    """

    def __init__(self, database: Database, key: tuple[str, str]) -> None:
        self._database, self._key = database, key
        self._place: _Place | None = None
        self._unconfirmed: list[str] = []
        """The heads of appends that were cancelled or failed, and may have committed anyway."""
        self._is_appending = False

    def new_cursor(self) -> "StoreSession":
        """One writer's place in this conversation. Each agent takes one."""
        return StoreSession(self._database, self._key)

    async def load(self) -> list[Message]:
        """Everything appended so far, in order."""
        self._place, messages = await self._database.read(self._read_all)
        self._unconfirmed = []
        return messages

    async def append(self, messages: Sequence[Message], /) -> None:
        """Store all of these, or none. After a cancelled append, offer its messages again."""
        if not (messages := list(messages)):
            return
        if self._is_appending:
            raise self._moved_on()
        self._is_appending = True
        try:
            await self._append(messages)
        finally:
            self._is_appending = False

    async def _append(self, messages: list[Message]) -> None:
        if self._place is None and _is_reset(messages[0]):  # it follows anything, unread
            self._place = await self._database.read(self._read_place)
        place, earlier = self._place or _Place(), list(self._unconfirmed)
        new = _Place(place.length + len(messages), secrets.token_hex(12))
        texts, title = [to_json(message) for message in messages], _title_of(messages)

        def append(sql: Sql) -> bool:
            if not self._move_head(sql, place, new, earlier, title):
                return False
            if earlier:
                statement = "DELETE FROM yoagent_messages WHERE owner = ? AND chat = ?"
                sql(f"{statement} AND position >= ?", *self._key, place.length)
            for position, text in enumerate(texts, place.length):
                sql("INSERT INTO yoagent_messages VALUES (?, ?, ?, ?)", *self._key, position, text)
            return True

        self._unconfirmed.append(str(new.head))
        if not await self._database.write(append):
            self._unconfirmed = earlier
            raise self._moved_on()
        self._place, self._unconfirmed = new, []

    def _move_head(
        self, sql: Sql, place: _Place, new: _Place, unconfirmed: list[str], title: str
    ) -> bool:
        if place.head is None:
            statement = "INSERT INTO yoagent_chats VALUES (?, ?, ?, ?, ?, {now}, {now})"
            values = *self._key, title, new.length, new.head
            if sql(f"{statement} ON CONFLICT DO NOTHING", *values).rowcount:
                return True
        known = [place.head or "", *unconfirmed]
        statement = (
            "UPDATE yoagent_chats SET length = ?, head = ?, updated_at = {now},"
            " title = CASE title WHEN '' THEN ? ELSE title END"
            f" WHERE owner = ? AND chat = ? AND head IN ({', '.join('?' * len(known))})"
        )
        return bool(sql(statement, new.length, new.head, title, *self._key, *known).rowcount)

    def _read_place(self, sql: Sql) -> _Place:
        query = "SELECT length, head FROM yoagent_chats WHERE owner = ? AND chat = ?"
        return _Place(*sql(query, *self._key).fetchone() or ())

    def _read_all(self, sql: Sql) -> tuple[_Place, list[Message]]:
        place = self._read_place(sql)
        query = "SELECT message FROM yoagent_messages WHERE owner = ? AND chat = ? AND position < ?"
        rows = sql(f"{query} ORDER BY position", *self._key, place.length).fetchall()
        try:
            return place, messages_from_rows([text for (text,) in rows])
        except ConfigError as error:
            raise SessionError(f"The conversation {self._key[1]!r} is damaged. {error}") from None

    def _moved_on(self) -> SessionError:
        return SessionError(
            f"The conversation {self._key[1]!r} has moved on since it was loaded: another writer "
            "added to it or deleted it. Make a new Agent to go on from there."
        )


def _is_reset(message: Message) -> bool:
    return isinstance(message, ExtensionMessage) and message.kind == RESET


def _title_of(messages: Sequence[Message]) -> str:
    """The start of the first prompt among these, on one line."""
    for message in messages:
        if isinstance(message, UserMessage) and message.source == "user":
            names = [block.name or "" for block in message.content if isinstance(block, File)]
            start = (message.text.strip() or " ".join(names))[: 4 * _TITLE_LENGTH]
            title = " ".join(storable_text(start).split())
            return title if len(title) <= _TITLE_LENGTH else f"{title[: _TITLE_LENGTH - 1]}…"
    return ""
