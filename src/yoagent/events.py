"""What happens during a run, in the order it happens.

    agent_start
      turn_start
        message_start, message_end           each prompt or queued message
        message_start                        the reply
          rate_limit_wait                    if the request has to wait its turn
          block_start, deltas, block_end     each of its blocks
          server_tool_start, server_tool_end each call that the vendor runs
        message_end                          then provider_retry if it is tried again
        approval_requested                   each call that a person must decide
        tool_start, tool_update, tool_end    each call; then its result's message_start and end
      turn_end
    agent_end

Every start has its end, on every path. Later releases may add events.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar, Literal, TypeAlias

from msgspec import Struct

from yoagent.messages import (
    AssistantMessage,
    Message,
    ServerToolResult,
    StopReason,
    ToolCall,
    ToolResultMessage,
    Usage,
)


class AgentStart(Struct, frozen=True):
    """The run began."""

    type: ClassVar[Literal["agent_start"]] = "agent_start"


class TurnStart(Struct, frozen=True, kw_only=True):
    """A turn is one reply and its tool calls. `turn` counts from 1 for each prompt.

    A turn that paused for a decision starts again, under the same number, when the run resumes.
    """

    type: ClassVar[Literal["turn_start"]] = "turn_start"
    turn: int


class MessageStart(Struct, frozen=True, kw_only=True):
    """A message begins. A reply is still empty here; any other message is whole."""

    type: ClassVar[Literal["message_start"]] = "message_start"
    message: Message


BlockKind: TypeAlias = Literal[
    "text", "thinking", "tool_call", "image", "file", "server_tool_call", "server_tool_result"
]


class BlockStart(Struct, frozen=True, kw_only=True):
    """A block of the reply begins. Its deltas carry the same `index`."""

    type: ClassVar[Literal["block_start"]] = "block_start"
    index: int
    kind: BlockKind
    tool_call_id: str = ""
    tool_name: str = ""


class BlockEnd(Struct, frozen=True, kw_only=True):
    """A block of the reply has had its last delta. Calls that stream side by side overlap."""

    type: ClassVar[Literal["block_end"]] = "block_end"
    index: int
    kind: BlockKind


# Deltas are made by the thousand and hold only strings, so the collector need not track them.
class _Delta(Struct, frozen=True, gc=False):
    delta: str
    index: int = 0
    """The block's position in the reply's `content`."""


class TextDelta(_Delta, frozen=True):
    """A fragment of the reply's text."""

    type: ClassVar[Literal["text_delta"]] = "text_delta"


class ThinkingDelta(_Delta, frozen=True):
    """A fragment of the model's reasoning."""

    type: ClassVar[Literal["thinking_delta"]] = "thinking_delta"


class ToolCallDelta(_Delta, frozen=True, kw_only=True):
    """A fragment of a call's JSON arguments. The first one of a call may be empty."""

    type: ClassVar[Literal["tool_call_delta"]] = "tool_call_delta"
    tool_call_id: str = ""
    tool_name: str = ""


class ServerToolStart(Struct, frozen=True, kw_only=True):
    """The vendor runs a tool of its own. `index` is that of the `ServerToolCall` block.

    If a call's result comes in a later reply, the call starts again there, with no arguments.
    """

    type: ClassVar[Literal["server_tool_start"]] = "server_tool_start"
    index: int
    tool_call_id: str
    tool_name: str
    arguments: dict[str, Any]


class ServerToolEnd(Struct, frozen=True, kw_only=True):
    """A call that the vendor runs is over. `result` is None if the reply ended without one."""

    type: ClassVar[Literal["server_tool_end"]] = "server_tool_end"
    index: int
    """The index of the result's block, or else of the call's."""
    tool_call_id: str
    tool_name: str
    result: ServerToolResult | None
    is_error: bool


class MessageEnd(Struct, frozen=True, kw_only=True):
    """A message is whole. It is in the history, unless a retry or a fallback follows."""

    type: ClassVar[Literal["message_end"]] = "message_end"
    message: Message


class ApprovalRequested(Struct, frozen=True, kw_only=True):
    """A call needs a person's decision. `arguments` are those that it would run with."""

    type: ClassVar[Literal["approval_requested"]] = "approval_requested"
    tool_call_id: str
    tool_name: str
    arguments: dict[str, Any]


class ToolStart(Struct, frozen=True, kw_only=True):
    """A call is taken up. Denied and skipped calls start and end too."""

    type: ClassVar[Literal["tool_start"]] = "tool_start"
    tool_call_id: str
    tool_name: str
    arguments: dict[str, Any]


class ToolUpdate(Struct, frozen=True, kw_only=True):
    """A running tool reported progress."""

    type: ClassVar[Literal["tool_update"]] = "tool_update"
    tool_call_id: str
    tool_name: str
    text: str


class ToolEnd(Struct, frozen=True, kw_only=True):
    """A call has its result. Parallel calls end in any order."""

    type: ClassVar[Literal["tool_end"]] = "tool_end"
    tool_call_id: str
    tool_name: str
    result: ToolResultMessage
    is_error: bool
    is_paused: bool = False
    """True if its sub-agent awaits a decision: `result` is not stored, and the call starts anew."""


class ProviderRetry(Struct, frozen=True, kw_only=True):
    """Attempt number `attempt` failed. Discard its deltas: the next starts in `delay` seconds."""

    type: ClassVar[Literal["provider_retry"]] = "provider_retry"
    attempt: int
    max_attempts: int
    error: str
    delay: float


class RateLimitWait(Struct, frozen=True, kw_only=True):
    """A request waits its turn, because of its `RateLimit` or of what the server has said."""

    type: ClassVar[Literal["rate_limit_wait"]] = "rate_limit_wait"
    model: str
    reason: Literal["rate_limit", "server"]


class ModelFallback(Struct, frozen=True, kw_only=True):
    """A model failed or refused. Discard its deltas: the run goes on with the next one."""

    type: ClassVar[Literal["model_fallback"]] = "model_fallback"
    from_model: str
    to_model: str
    error: str


class Compaction(Struct, frozen=True, kw_only=True):
    """Requests from here on carry a shortened form of the history. Tokens are estimates."""

    type: ClassVar[Literal["compaction"]] = "compaction"
    method: Literal["deterministic", "summarized"]
    messages_before: int
    messages_after: int
    tokens_before: int
    tokens_after: int
    is_recovery: bool = False
    """Whether the server refused a request, and accepted this form for the reply just ended."""
    attachments_left_out: int = 0
    max_tokens: int | None = None
    """The output limit from here on, if this lowered it."""
    window: int | None = None
    """The context window from here on, if this found it to be smaller."""


class ExtensionEvent(Struct, frozen=True):
    """An event of your own, for `ctx.emit`. It is not stored."""

    type: ClassVar[Literal["extension"]] = "extension"
    kind: str
    data: Any = None


class TurnEnd(Struct, frozen=True, kw_only=True):
    """A turn is over. `message` is None if it ended before the model was asked."""

    type: ClassVar[Literal["turn_end"]] = "turn_end"
    turn: int
    message: AssistantMessage | None
    tool_results: Sequence[ToolResultMessage]


class AgentEnd(Struct, frozen=True, kw_only=True):
    """The run is over. `messages` are the ones that it added."""

    type: ClassVar[Literal["agent_end"]] = "agent_end"
    messages: Sequence[Message]
    stop_reason: StopReason
    usage: Usage
    cost_usd: float | None
    pending: Sequence[ToolCall]
    error: str | None
    error_type: str | None
    """The class name of the exception that the run is about to raise."""
    cost_is_estimate: bool = False
    agent_name: str | None = None


Delta: TypeAlias = TextDelta | ThinkingDelta | ToolCallDelta | ServerToolStart | ServerToolEnd
"""A fragment of a reply. These are the events that a provider emits."""
Event: TypeAlias = (
    AgentStart
    | TurnStart
    | MessageStart
    | BlockStart
    | TextDelta
    | ThinkingDelta
    | ToolCallDelta
    | ServerToolStart
    | ServerToolEnd
    | BlockEnd
    | MessageEnd
    | ApprovalRequested
    | ToolStart
    | ToolUpdate
    | ToolEnd
    | ProviderRetry
    | RateLimitWait
    | ModelFallback
    | Compaction
    | ExtensionEvent
    | TurnEnd
    | AgentEnd
)
"""Anything that a run reports. Its `type` tells which. Later releases may add more."""
