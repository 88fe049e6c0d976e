"""What clients, workflows and activities say to each other: JSON, sent as bytes.

Histories and running conversations hold these forms, so a field may be added but never changed.
"""

import re
from typing import Any, Literal, TypeAlias, TypeVar, get_args

import msgspec
from msgspec import Struct

from yoagent import errors
from yoagent._saved import Json, _load_block, load_message
from yoagent._support import jsonio
from yoagent.events import Event
from yoagent.extensions import InputRejectedError
from yoagent.messages import StopReason, ToolCall, Usage

WORKFLOW = "yoagent.conversation"
COMMAND, WAIT, READ = "yoagent.command", "yoagent.wait", "yoagent.read"  # signal, update, query
CALL_MODEL, CALL_TOOL = "yoagent.call_model", "yoagent.call_tool"
LIST_TOOLS, FETCH_CARRY = "yoagent.list_tools", "yoagent.fetch_carry"

# Temporal refuses a payload over 2 MB. The rest is left for a codec's overhead.
MAX_PAYLOAD = 1_500_000
PAGE = 1_000_000

T = TypeVar("T")
Path: TypeAlias = tuple[str, ...]  # the names of the sub-agents that lead to an agent

encode = jsonio.encode


def decode(data: bytes, kind: type[T]) -> T:
    return msgspec.json.decode(data, type=kind)


_ERRORS: dict[str, type[Exception]] = {
    kind.__name__: kind
    for kind in (*vars(errors).values(), InputRejectedError)
    if isinstance(kind, type) and issubclass(kind, errors.YoagentError)
}


class Failure(Struct, kw_only=True, omit_defaults=True):
    """An exception. Ours come back as they were, and others with their name and message."""

    name: str
    message: str = ""
    base: str = ""
    fields: Json = {}
    usage: Usage | None = None

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        kinds = type(error).__mro__
        base = next((k.__name__ for k in kinds if _ERRORS.get(k.__name__) is k), "")
        names = ("status", "retry_after", "limit", "text", "reason") if base else ()
        return cls(
            name=type(error).__name__,
            message=str(error)[:50_000],
            base=base,
            fields={name: getattr(error, name) for name in names if hasattr(error, name)},
            usage=error.usage if isinstance(error, errors.ProviderError) else None,
        )

    def error(self) -> Exception:
        kind = _ERRORS.get(self.base, Exception)
        if self.name != self.base:
            kind = type(self.name, (kind,), {})
        error = kind(self.message)
        vars(error).update(self.fields)
        if isinstance(error, errors.ProviderError):
            error.usage = self.usage
        return error


class Decision(Struct, kw_only=True, omit_defaults=True):
    allow: bool
    arguments: Json | None = None
    reason: str = ""


class Command(Struct, kw_only=True, omit_defaults=True):
    """One signal carries them all, so that they keep their order."""

    verb: Literal["start", "steer", "follow_up", "abort", "close", "restore"]
    messages: list[Json] = []
    run: str = ""
    output: str | None = None
    tool_choice: str = "auto"
    decisions: dict[str, Decision] = {}
    position: int = 0
    """For `restore`: where its messages go in the history."""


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
    failure: Failure | None = None


class Status(Struct, kw_only=True, omit_defaults=True):
    running: bool
    pending: list[ToolCall]
    messages: int
    run: RunRecord | None


class ModelCall(Struct, kw_only=True, omit_defaults=True):
    """Only names the request, so that a history does not hold the conversation once per turn."""

    agent: Path = ()
    request: int
    event: int | None = None
    """Where its deltas belong among the events, if clients are to see them."""


class ToolSpec(Struct, kw_only=True, omit_defaults=True):
    name: str
    description: str
    parameters: Json
    read_only: bool = False
    needs_approval: bool = False


class ToolRequest(Struct, kw_only=True, omit_defaults=True):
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
    reader: tuple[int, int, int] | None = None
    """For `read_tool_output`: how many messages to search, and a page's characters and lines."""


class Answer(Struct, kw_only=True, omit_defaults=True):
    """An activity's result. A failure is a value, so that Temporal never retries it."""

    message: Json | None = None
    """A reply, what there was of a failed one, or a tool's result."""
    tools: list[ToolSpec] = []
    instructions: str = ""
    failure: Failure | None = None


class Live(Struct, kw_only=True, omit_defaults=True):
    """An activity's heartbeat: what it has so far. Heartbeats never enter a history."""

    event: int | None = None
    blocks: list[tuple[Literal["text_delta", "thinking_delta"], int, str]] = []
    call_id: str = ""
    updates: list[tuple[int, str]] = []


EVENTS: dict[str, Any] = {kind.type: kind for kind in get_args(Event)}


def load_event(saved: Json) -> Event | None:
    """The reverse of `to_json`. None for an event of a later version."""
    if (kind := EVENTS.get(saved["type"])) is None:
        return None
    fields = {name: saved[name] for name in kind.__struct_fields__}
    for name, value in fields.items():
        match name:
            case "message" | "result" if value:
                fields[name] = load_message(value)
            case "messages" | "tool_results":
                fields[name] = [load_message(item) for item in value]
            case "pending":
                fields[name] = [_load_block(item) for item in value]
            case "stop_reason":
                fields[name] = StopReason(value)
            case "usage":
                counts = (value[key] for key in ("input", "output", "cacheRead", "cacheWrite"))
                fields[name] = Usage(*counts)
    event: Event = kind(**fields)
    return event


def type_name(kind: object) -> str:
    """Without modules, since a worker's `__main__` is not its client's."""
    return kind.__name__ if isinstance(kind, type) else re.sub(r"[\w<>]+\.", "", repr(kind))
