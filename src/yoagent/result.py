"""What a run gives back."""

from collections.abc import Sequence
from typing import Generic

from msgspec import Struct
from msgspec.structs import replace

from yoagent._support.typevars import OutputT
from yoagent.errors import OutputError
from yoagent.messages import AssistantMessage, Citation, Image, Message, StopReason, ToolCall, Usage


class RunResult(Struct, Generic[OutputT], frozen=True, kw_only=True):
    """A run that has ended."""

    text: str
    """The text of the last reply."""
    messages: Sequence[Message]
    """The messages that this run added to the history."""
    usage: Usage
    """The tokens of every attempt, failed ones too."""
    cost_usd: float | None
    """What the run cost, in dollars. None if any price is unknown."""
    stop_reason: StopReason
    pending: Sequence[ToolCall]
    """The calls that await approval, or an answer from outside."""
    cost_is_estimate: bool = False
    """Whether part of `cost_usd` is our estimate, because a server did not report its usage."""
    agent_name: str | None = None
    """The name of the agent that answered, which a hand-off changes."""
    outputs: tuple[OutputT, ...] = ()
    """The value of `output` as a tuple of one. Empty if the run gave none."""
    _earlier_citations: tuple[Citation, ...] = ()  # of the replies that a resumed run goes on from

    @property
    def citations(self) -> list[Citation]:
        """The sources cited since the prompt, across any pause. Those of `text` have spans."""
        replies = self._replies()
        citations = replies.pop().citations if replies and replies[-1].text == self.text else []
        earlier = [citation for reply in replies for citation in reply.citations]
        spanless = [replace(it, start=None, end=None) for it in earlier]
        return [*self._earlier_citations, *spanless, *citations]

    @property
    def images(self) -> list[Image]:
        """The pictures that the model made in this run, without the drafts of its thinking."""
        images = [it for reply in self._replies() for it in reply.content if isinstance(it, Image)]
        return [it for it in images if not (it.provider_metadata or {}).get("thought")]

    def _replies(self) -> list[AssistantMessage]:
        return [message for message in self.messages if isinstance(message, AssistantMessage)]

    @property
    def output(self) -> OutputT:
        """The validated value of the type asked for with `output=`, else the text."""
        if not self.outputs:
            reason = self.stop_reason.name
            raise OutputError(f"The run ended as {reason}, with no output.", text=self.text)
        return self.outputs[0]
