"""What a run gives back."""

from collections.abc import Sequence
from typing import Generic

from msgspec import Struct

from yoagent._support.typevars import OutputT
from yoagent.errors import OutputError
from yoagent.messages import Message, StopReason, ToolCall, Usage


class RunResult(Struct, Generic[OutputT], frozen=True, kw_only=True):
    """A run that has ended."""

    text: str
    """The text of the last reply."""
    messages: Sequence[Message]
    """The messages that this run added to the history."""
    usage: Usage
    """Summed over every attempt, failed ones too."""
    cost_usd: float | None
    """None if any price is unknown."""
    stop_reason: StopReason
    pending: Sequence[ToolCall]
    """The calls that await approval, or an answer from outside."""
    cost_is_estimate: bool = False
    """Whether part of `cost_usd` is our estimate, because a server did not report its usage."""
    agent_name: str | None = None
    """The name of the agent that answered, which a hand-off changes."""
    outputs: tuple[OutputT, ...] = ()
    """The value of `output` alone, or nothing if the run gave none."""

    @property
    def output(self) -> OutputT:
        """The validated value of the type asked for with `output=`, else the text."""
        if not self.outputs:
            reason = self.stop_reason.name
            raise OutputError(f"The run ended as {reason}, with no output.", text=self.text)
        return self.outputs[0]
