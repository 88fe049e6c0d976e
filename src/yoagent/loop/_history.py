"""A conversation's messages, what can be read from them, and the store that keeps them."""

import asyncio
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from logging import getLogger
from typing import Any

from yoagent._call_states import CallTable, last_exchange_start
from yoagent._records import COMPACTION, HANDOFF, RESET, REWIND
from yoagent._saved import check_storable, storable
from yoagent.context import CompactionConfig
from yoagent.context._view import View
from yoagent.errors import ConfigError
from yoagent.loop._indexes import CallIdIndex, CitationIndex
from yoagent.loop._stop import exit_as_error
from yoagent.messages import AssistantMessage, ExtensionMessage, Message
from yoagent.models import ModelConfig
from yoagent.providers import EncoderCache
from yoagent.session import SessionStore

logger = getLogger("yoagent")


class History:
    """One conversation's messages, in memory and in its store. A run adds to it through `Writer`.

    A message joins `messages` and `unsaved` together, and leaves `unsaved` only once the store has
    it. So the store always holds a prefix of the history, with no gap.
    """

    def __init__(
        self, messages: list[Message], store: SessionStore | None, unsaved: list[Message]
    ) -> None:
        self.unsaved = unsaved
        self.is_loaded = True
        self._store: Any = store
        self._saving = threading.Lock()
        self._visible_end: int | None = None
        self._view: View | None = None
        self._start_with(messages)

    @classmethod
    def stored_in(cls, store: SessionStore, given: list[Message]) -> "History":
        """The history that `store` holds, or that starts with `given` if it holds none."""
        for message in given:
            check_storable(message)
        new_cursor = getattr(store, "new_cursor", None)  # so that each agent has its own position
        history = cls(given, new_cursor() if new_cursor else store, [])
        history.is_loaded = False
        if load_now := getattr(history._store, "load_now", None):  # a `Session`
            history._start_from_stored(load_now())
        return history

    async def load(self) -> None:
        if not self.is_loaded:
            with exit_as_error():
                self._start_from_stored(await self._store.load())

    def append(self, message: Message) -> None:
        self.messages.append(message)
        if self._store is not None:
            self.unsaved.append(message)
        self._read(len(self.messages) - 1)

    async def save(self) -> None:
        """Offer the store all that is unsaved, as one append. Give this a task of its own."""
        # Another save may be under way, even in another event loop: a reset's, or an abandoned one.
        while not self._saving.acquire(blocking=False):  # noqa: ASYNC110
            await asyncio.sleep(0.002)
        try:
            if batch := self._unsaved_batch():
                await self._store.append(batch)
                del self.unsaved[: len(batch)]
        finally:
            self._saving.release()

    def reset(self) -> None:
        """Start a new conversation. An async store gets the record of that with the next save."""
        record = ExtensionMessage(RESET, None)
        if append_now := getattr(self._store, "append_now", None):
            append_now([*self._unsaved_batch(), record])
            self.unsaved.clear()
        elif self._store is not None:
            self.unsaved.append(record)
        self.is_loaded = True
        self._start_with([])

    @property
    def visible(self) -> Sequence[Message]:
        """What hooks see: every message, except inside `as_before_reply`."""
        return self.messages if self._visible_end is None else self.messages[: self._visible_end]

    @contextmanager
    def as_before_reply(self) -> Iterator[None]:
        """Shows hooks the history as it was when the latest reply was asked for."""
        self._visible_end = self.reply_position
        try:
            yield
        finally:
            self._visible_end = None

    def view(self, model: ModelConfig, config: CompactionConfig) -> View:
        """The share of the history that a request to `model` carries."""
        view = self._view
        if view is None or view.model is not model or view.config is not config:
            view = self._view = View(self.messages, model, config)
        view.catch_up()
        return view

    @contextmanager
    def as_if_compacted(self, view: View) -> Iterator[None]:
        """Makes `view`, whose record is not stored, the one that requests are made from."""
        self._view = view
        try:
            yield
        finally:
            self._view = None

    def drop_caches(self) -> None:
        """Free the caches, so that the next run sees any change that was made to its model.

        A paused history keeps them, or each approval would read all of it again.
        """
        self._view = None
        self.encoder_cache = EncoderCache()
        self._sub_agents: dict[str, History] = {}

    def keep_sub_agent(self, call_id: str, history: "History") -> None:
        """Cache the history of a call's sub-agent, which is about to be recorded as paused."""
        self._sub_agents[call_id] = history

    def take_sub_agent(self, call_id: str, recorded: Sequence[Message]) -> "History":
        """The history for a paused sub-agent to go on with."""
        kept = self._sub_agents.pop(call_id, None)
        if kept and len(kept.messages) == len(recorded):
            return kept
        return History(list(recorded), None, [])

    def _unsaved_batch(self) -> list[Message]:
        for message in self.unsaved:
            _drop_unstorable_metadata(message)
        return list(self.unsaved)

    def _start_from_stored(self, stored: Sequence[Message]) -> None:
        if self.is_loaded:  # by another task, or by a reset, while the store was being read
            return
        stored = _without_rewound(_since_reset(stored))
        if stored and self.messages:
            raise ConfigError("The session already holds a conversation. Leave `messages` out.")
        given = self.messages
        self._start_with([*given, *stored])
        self.unsaved += given
        self.is_loaded = True

    def _start_with(self, messages: list[Message]) -> None:
        self.messages = messages
        self.call_ids, self.citations = CallIdIndex(messages), CitationIndex(messages)
        self.calls = CallTable()
        self.reply_position = start = last_exchange_start(messages)
        """The position of the latest reply, valid for as long as it has calls to answer."""
        self.agent_name = self.replying_agent_name = _agent_before(messages, start)
        """The agent that the last hand-off named: now, and when the latest reply was made."""
        self.drop_caches()
        for position in range(start, len(messages)):
            self._read(position)

    def _read(self, position: int) -> None:
        message = self.messages[position]
        self.calls.read(message)
        if isinstance(message, AssistantMessage):
            self.reply_position, self.replying_agent_name = position, self.agent_name
        elif isinstance(message, ExtensionMessage):
            if message.kind == HANDOFF:
                self.agent_name = _handed_to(message)
            elif message.kind == COMPACTION:
                self._view = None


def check_record(record: ExtensionMessage) -> None:
    """Raises `ConfigError` for a record of the library's that would damage a history."""
    History([record], None, [])


def _drop_unstorable_metadata(message: Message) -> None:
    """Remove values that were edited in after the check. One would block every later message."""
    for key, value in list(message.metadata.items()):
        try:
            storable({key: value}, f"the metadata key {key!r:.80}")
        except ConfigError as error:
            logger.warning("%s The message is stored without it.", error)
            del message.metadata[key]


def _since_reset(messages: Sequence[Message]) -> Sequence[Message]:
    position = _last_record(messages, RESET, len(messages))
    return messages if position is None else messages[position + 1 :]


def _without_rewound(messages: Sequence[Message]) -> list[Message]:
    kept: list[Message] = []
    for message in messages:
        if isinstance(message, ExtensionMessage) and message.kind == REWIND:
            del kept[message.data["keep"] :]
        else:
            kept.append(message)
    return kept


def _agent_before(messages: Sequence[Message], end: int) -> str | None:
    position = _last_record(messages, HANDOFF, end)
    record: Any = None if position is None else messages[position]
    return _handed_to(record) if record else None


def _handed_to(record: ExtensionMessage) -> str:
    name = record.data.get("to") if isinstance(record.data, dict) else None
    if not isinstance(name, str):
        raise ConfigError(f"A {HANDOFF} record is damaged: it names no agent.")
    return name


def _last_record(messages: Sequence[Message], kind: str, end: int) -> int | None:
    for position in range(end - 1, -1, -1):
        message = messages[position]
        if isinstance(message, ExtensionMessage) and message.kind == kind:
            return position
    return None
