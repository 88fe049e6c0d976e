"""What a running tool knows about its call."""

from collections.abc import Callable, Sequence
from typing import Generic

from yoagent._support.typevars import NO_DEPS, Deps
from yoagent.cancel import CancellationToken
from yoagent.messages import Message


class ToolContext(Generic[Deps]):
    """Give a tool a parameter of this type to receive it. The model never sees that parameter."""

    __slots__ = ("_on_progress", "call_id", "cancel", "deps", "messages")

    def __init__(
        self,
        *,
        deps: Deps = NO_DEPS,
        call_id: str = "",
        cancel: CancellationToken | None = None,
        on_progress: Callable[[str], object] | None = None,
        messages: Sequence[Message] | None = None,
    ) -> None:
        self.deps = deps
        """The object given to `Agent(deps=...)`."""
        self.call_id = call_id
        self.cancel = cancel or CancellationToken()
        """Fires when the run stops. A sync tool cannot be interrupted, so it should poll this."""
        self.messages = messages
        """The history of the conversation that made the call, or None if it is not at hand.

        Do not change it. A tool serves many conversations, so it keeps what it must remember of
        one in its results' `metadata`, and reads that back from here.
        """
        self._on_progress = on_progress

    def progress(self, text: str) -> None:
        """Emit a `tool_update` event. Safe from any thread; the model does not see it."""
        if self._on_progress:
            self._on_progress(text)
