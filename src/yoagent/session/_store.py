"""The two methods that keep a conversation in any database."""

from collections.abc import Sequence
from typing import Protocol

from yoagent.messages import Message


class SessionStore(Protocol):
    """Where an agent keeps its messages. `to_json` and `messages_from_json` give their text."""

    async def load(self) -> Sequence[Message]:
        """Everything appended so far, in order."""

    async def append(self, messages: Sequence[Message], /) -> None:
        """Store all of these durably before returning, or store none and raise."""
