"""What clients, workflows and activities say to each other: JSON, sent as bytes.

Histories and running conversations hold these forms, so a field may be added but never changed.
"""

import hashlib
import re
from typing import Any, Literal, TypeAlias, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from yoagent import (
    Allow,
    Answer,
    ConfigError,
    Deny,
    Message,
    ModelSettings,
    StopReason,
    ToolCall,
    ToolResult,
    ToolResultMessage,
    Usage,
    messages_from_json,
    to_data,
)
from yoagent._support import jsonio
from yoagent.durable._failure import Failure

WORKFLOW = "yoagent.conversation"
COMMAND, WAIT, READ = "yoagent.command", "yoagent.wait", "yoagent.read"  # signal, update, query
CALL_MODEL, CALL_TOOL = "yoagent.call_model", "yoagent.call_tool"
LIST_TOOLS, FETCH_CARRY = "yoagent.list_tools", "yoagent.fetch_carry"
RECORD = "yoagent.record"

# Temporal refuses a payload over 2 MB. The rest is left for a codec's overhead.
MAX_PAYLOAD = 1_500_000
PAGE = 1_000_000

T = TypeVar("T")
Json: TypeAlias = dict[str, Any]
LiveKind: TypeAlias = Literal["text_delta", "thinking_delta"]
Path: TypeAlias = tuple[str, ...]
"""The way to an agent. A step is a sub-agent's name, or `HANDOFF` and the name of a target."""
HANDOFF = "@"

encode = jsonio.encode


def decode(data: bytes, kind: type[T]) -> T:
    return msgspec.json.decode(data, type=kind)


def load_message(saved: Json | None) -> Message:
    """The reverse of `to_data`. Raises `ConfigError` if `saved` is not a message."""
    (message,) = messages_from_json(encode(saved))
    return message


def is_in_sub_agent(path: Path) -> bool:
    return not all(step.startswith(HANDOFF) for step in path)


def call_id(seed: bytes) -> str:
    """Nine letters and digits, which every vendor accepts. A replay must make the same ones."""
    return "c" + hashlib.sha256(seed).hexdigest()[:8]


class Decision(Struct, kw_only=True, omit_defaults=True):
    """An `Allow`, a `Deny` or an `Answer`."""

    allow: bool
    arguments: Json | None = None
    reason: str = ""
    answer: Json | None = None
    """An `Answer`'s result, as a saved tool result."""

    @classmethod
    def of(cls, given: object) -> "Decision":
        """A decision as data. Raises `TypeError` for a value that JSON cannot hold."""
        if isinstance(given, Allow):
            arguments = jsonio.to_plain(given.arguments)
            if not isinstance(arguments, dict | None):
                raise ConfigError(f"The arguments of Allow must be a dict, not {arguments!r:.80}.")
            return cls(allow=True, arguments=arguments)
        if isinstance(given, Deny):
            return cls(allow=False, reason=str(given.reason))
        if isinstance(given, Answer):
            value = given.result
            result = value if isinstance(value, ToolResult) else ToolResult(value)
            return cls(allow=False, answer=to_data(as_message(result)))
        raise ConfigError(
            f"A decision is Allow(), Deny(reason) or Answer(result), not {given!r:.80}."
        )

    def load(self) -> Allow | Deny | Answer:
        if self.answer is not None:
            return Answer(load_result(self.answer))
        return Allow(self.arguments) if self.allow else Deny(self.reason)


def as_message(result: ToolResult) -> ToolResultMessage:
    """The form in which a tool's result travels."""
    return ToolResultMessage(
        result.content,
        tool_call_id="",
        tool_name="",
        is_error=result.is_error,
        metadata=jsonio.to_plain(result.metadata),
    )


def load_result(saved: Json | None) -> ToolResult:
    message = load_message(saved)
    if not isinstance(message, ToolResultMessage):
        raise ConfigError(f"Expected a tool result, not a message of the role {message.role}.")
    content = message.content or None
    return ToolResult(content, metadata=message.metadata, is_error=message.is_error)


class Command(Struct, kw_only=True, omit_defaults=True):
    """What a client tells a conversation. One signal carries every kind, to keep their order."""

    verb: Literal["start", "steer", "follow_up", "abort", "close", "restore"]
    messages: list[Json] = []
    run: str = ""
    output: str | None = None
    needs_validator: bool = False
    tool_choice: str = "auto"
    settings: ModelSettings | None = None
    decisions: dict[str, Decision] = {}
    position: int = 0
    """For `restore`: where its messages go in the history."""

    def to_go_on(self) -> "Command":
        """What is left of a `start` after its first turn."""
        tool_choice = "none" if self.tool_choice == "none" else "auto"
        return replace(self, messages=[], decisions={}, tool_choice=tool_choice)


class RunRecord(Struct, kw_only=True, omit_defaults=True):
    """Where a run lies among its conversation's messages and events, and how it ended."""

    id: str
    first_message: int = 0
    first_event: int = 0
    refused: bool = False
    ended: bool = False
    end_message: int = 0
    text: str = ""
    usage: Usage = Usage()
    cost_usd: float | None = 0.0
    stop_reason: StopReason = StopReason.ERROR
    pending: list[ToolCall] = []
    cost_is_estimate: bool = False
    agent_name: str | None = None
    outputs: list[Any] | None = None
    """The output as JSON data, if the agent has an output type that the client did not name."""
    failure: Failure | None = None


class Status(Struct, kw_only=True, omit_defaults=True):
    """A conversation as it is now, and the record of one run."""

    running: bool
    pending: list[ToolCall]
    messages: int
    run: RunRecord | None


class ModelCall(Struct, kw_only=True, omit_defaults=True):
    """The input of a model activity.

    It only names the request, so that a history does not hold the conversation once per turn.
    """

    agent: Path = ()
    request: int
    event: int | None = None
    """Where its deltas belong among the events. None for a summary, or in a sub-agent."""
    hide_deltas: bool = False
    agent_name: str | None = None


class ToolSpec(Struct, kw_only=True, omit_defaults=True):
    """A tool without its functions."""

    name: str
    description: str
    parameters: Json
    read_only: bool = False
    needs_approval: bool = False
    is_outside: bool = False


class ToolRequest(Struct, kw_only=True, omit_defaults=True):
    """The input of an activity that calls a tool, or lists a toolset."""

    agent: Path = ()
    toolset: int | None = None
    name: str = ""
    arguments: Json = {}
    call_id: str = ""
    key: str = ""
    hide_errors: bool = False
    room: int = MAX_PAYLOAD
    """The most bytes that the answer may take."""
    hide_progress: bool = False
    must_be_exact: bool = False
    """Whether a rule or a person judged `arguments` before they could be validated."""
    reader: tuple[int, int, int] | None = None
    """For `read_tool_output`: how many messages to search, and a page's characters and lines."""


class Outcome(Struct, kw_only=True, omit_defaults=True):
    """An activity's result. A failure is a value, so that Temporal never retries it."""

    message: Json | None = None
    """A reply, what there was of a failed one, or a tool's result."""
    tools: list[ToolSpec] = []
    instructions: str = ""
    failure: Failure | None = None


class Live(Struct, kw_only=True, omit_defaults=True):
    """An activity's heartbeat: what it has so far."""

    event: int | None = None
    blocks: list[tuple[LiveKind, int, str]] = []
    call_id: str = ""
    updates: list[tuple[int, str]] = []


def type_name(kind: object) -> str:
    """What an output type is known by. It has no module, which may differ in a client."""
    return kind.__name__ if isinstance(kind, type) else re.sub(r"[\w<>]+\.", "", repr(kind))
