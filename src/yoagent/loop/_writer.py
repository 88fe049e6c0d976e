"""Adds a run's messages to the history: each joins it, is stored, and only then is announced."""

import asyncio

from yoagent.errors import AbortedError, SessionError
from yoagent.events import MessageEnd, MessageStart
from yoagent.loop._events import Events
from yoagent.loop._history import History
from yoagent.loop._stop import Stop
from yoagent.messages import AssistantMessage, ExtensionMessage, Message


class Writer:
    """Appends, stores and announces a run's messages. A store that fails stops the run."""

    __slots__ = (
        "_deferred_records",
        "_events",
        "_history",
        "_is_store_stuck",
        "_root",
        "_stop",
        "_unannounced",
    )

    def __init__(
        self, history: History, stop: Stop, events: Events, parent: "Writer | None"
    ) -> None:
        self._history, self._stop, self._events = history, stop, events
        self._unannounced: list[Message] = []
        self._deferred_records: list[Message] | None = None
        """While a reply streams: the records that were made meanwhile."""
        self._is_store_stuck = False
        self._root: Writer | None = (parent._root or parent) if parent else None
        """In a sub-agent: the writer of the application's own run, which has the store."""

    async def add(self, *messages: Message) -> None:
        """Add whole messages, in one append to the store, with any that `add_later` was given."""
        for message in messages:
            self._append(message)
        announced, self._unannounced = self._unannounced, []
        if self._history.unsaved:
            await self.save()
        elif self._root and self._root._history.unsaved:
            await self._save_root(self._root)
        for message in announced:
            self._events.emit(MessageStart(message=message))
            self._events.emit(MessageEnd(message=message))

    def add_later(self, record: ExtensionMessage) -> None:
        """Add a record from code that cannot wait. The next `add` stores and announces it."""
        if self._deferred_records is not None:
            self._deferred_records.append(record)
        elif self._history.is_loaded:
            self._append(record)

    async def flush(self) -> None:
        """Store and announce what `add_later` was given."""
        if self._unannounced or self._root:
            await self.add()

    def start_reply(self, empty: AssistantMessage) -> None:
        self._deferred_records = []
        self._events.emit(MessageStart(message=empty))

    async def store_reply(self, reply: AssistantMessage) -> None:
        self._history.append(reply)
        self._append_deferred_records()
        if self._history.unsaved:
            await self.save()
        self._events.emit(MessageEnd(message=reply))

    def discard_reply(self, reply: AssistantMessage) -> None:
        """End an attempt that another will replace."""
        self._append_deferred_records()
        self._events.emit(MessageEnd(message=reply))

    async def save(self) -> None:
        """Store what is unsaved. If that cannot be done, the run will raise."""
        if not self._history.unsaved or self._is_store_stuck:
            return
        task = asyncio.ensure_future(self._save_or_fail())
        # Each append has its own grace period, so a store that is slow but works loses nothing.
        ended_in_time = await self._stop.wait_with_grace(task, group=task)
        if self._history.unsaved and (task.cancelled() or not ended_in_time):
            self._is_store_stuck = True
            self._stop.fail(
                SessionError(
                    f"The store did not answer after the run had stopped, so "
                    f"{len(self._history.unsaved)} messages are unsaved. The next run stores them."
                )
            )

    async def _save_root(self, root: "Writer") -> None:
        """Store what a parent's extension has recorded from inside this sub-agent."""
        # A task of its own, or the parent's abort of this call would look like its cancellation.
        task = asyncio.ensure_future(root.save())
        while not task.done():  # `save` has a deadline once the parent has stopped
            with self._stop.guard():
                await asyncio.shield(task)

    async def _save_or_fail(self) -> None:
        try:
            await self._history.save()
        except AbortedError:  # as it is, it would pass for an abort, and the run would return
            self._stop.fail(
                SessionError("The store's append was aborted. The next run repeats it.")
            )
        except (Exception, SystemExit) as error:
            self._stop.fail(error)

    def _append(self, message: Message) -> None:
        self._history.append(message)
        self._unannounced.append(message)

    def _append_deferred_records(self) -> None:
        records, self._deferred_records = self._deferred_records or [], None
        for record in records:
            self._append(record)
