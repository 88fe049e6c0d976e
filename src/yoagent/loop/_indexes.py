"""Indexes over a history, for look-ups that would otherwise read all of it each time.

An index is built when it is first needed, and from then on reads only the messages that are new.
"""

from collections.abc import Mapping, Sequence

from yoagent._records import REWOUND_CALLS
from yoagent.context._view import is_from_user
from yoagent.messages import AssistantMessage, ExtensionMessage, Message


class CallIdIndex:
    """The ids that calls have had, also those that a rewind took back."""

    __slots__ = ("_ids", "_messages", "_read")

    def __init__(self, messages: Sequence[Message]) -> None:
        self._messages = messages
        self._ids: set[str] = set()
        self._read = 0

    def __contains__(self, call_id: str) -> bool:
        for message in self._messages[self._read :]:
            if isinstance(message, AssistantMessage):
                self._ids.update([call.id for call in message.tool_calls])
            elif isinstance(message, ExtensionMessage) and message.kind == REWOUND_CALLS:
                self._ids.update(message.data["toolCallIds"])
        self._read = len(self._messages)
        return call_id in self._ids


class CitationIndex:
    """The replies since the last prompt that cite a source."""

    __slots__ = ("_messages", "_read", "_replies")

    def __init__(self, messages: Sequence[Message]) -> None:
        self._messages = messages
        self._replies: dict[int, AssistantMessage] = {}
        self._read = 0

    def replies(self) -> Mapping[int, AssistantMessage]:
        """The replies, by their position in the history."""
        start = end = len(self._messages)
        while start > self._read and not is_from_user(self._messages[start - 1]):
            start -= 1
        if start > self._read:  # there has been a new prompt
            self._replies = {}
        for position in range(start, end):
            message = self._messages[position]
            if isinstance(message, AssistantMessage) and message.citations:
                self._replies[position] = message
        self._read = end
        return self._replies
