"""Updates: all that a client may see of an answer, in no protocol yet.

    Begin
      Step                                one reply of the model
        Words, Thought, Output, ...       its content
        Erase                             the step so far is void, and starts again
        CallReady, Progress, Result       each call, once the reply is stored
      Ask                                 each call that waits for the client
    End

Workers pass these to each other as JSON, so a field that is added needs a default.
"""

import base64
from typing import Any, Literal, TypeAlias

from msgspec import Struct

Status: TypeAlias = Literal["done", "cut", "refused", "pending", "stopped", "failed"]
"""How an answer ended. "cut" is at the output limit."""


class _Update(Struct, frozen=True, tag=True):
    pass


class Begin(_Update, frozen=True):
    """An answer begins: all that the agent does for one prompt, across any pauses."""

    answer_id: str


class Step(_Update, frozen=True):
    id: str
    agent_name: str | None = None


class Words(_Update, frozen=True, gc=False):
    text: str


class Thought(_Update, frozen=True, gc=False):
    text: str


class Output(_Update, frozen=True):
    """The typed output so far."""

    json: str


class Attachment(_Update, frozen=True):
    mime_type: str
    data: bytes
    name: str | None = None
    address: str | None = None
    """Where it is on the web, if it has no bytes."""

    @property
    def base64(self) -> str:
        return base64.b64encode(self.data).decode()

    @property
    def url(self) -> str:
        return self.address or f"data:{self.mime_type};base64,{self.base64}"


class Source(_Update, frozen=True):
    """A page or a document that the reply cites."""

    id: str
    url: str | None
    title: str | None
    quote: str | None = None


class CallStart(_Update, frozen=True):
    """The model has begun to write a call."""

    id: str
    name: str


class CallInput(_Update, frozen=True, gc=False):
    id: str
    text: str


class CallReady(_Update, frozen=True):
    """A call is whole, and has been taken up. It may have had no `CallStart`."""

    id: str
    name: str
    arguments: dict[str, Any]
    is_in_reply: bool = False
    """The vendor runs it, so it comes before the reply is sure."""


class Ask(_Update, frozen=True):
    """A call waits for a person's approval, or for the page to run it."""

    id: str
    name: str
    arguments: dict[str, Any]
    is_for_page: bool


class Progress(_Update, frozen=True):
    id: str
    text: str


class Result(_Update, frozen=True):
    id: str
    outcome: Literal["ok", "error", "denied"]
    text: str
    attachments: tuple[Attachment, ...] = ()


class Handoff(_Update, frozen=True):
    to: str


class Cost(_Update, frozen=True):
    """What one reply took, as JSON data. Only with `debug`."""

    data: dict[str, Any]


class Erase(_Update, frozen=True):
    pass


class End(_Update, frozen=True):
    status: Status
    error: str = ""


Update: TypeAlias = (
    Begin
    | Step
    | Words
    | Thought
    | Output
    | Attachment
    | Source
    | CallStart
    | CallInput
    | CallReady
    | Ask
    | Progress
    | Result
    | Handoff
    | Cost
    | Erase
    | End
)

FAILED = End("failed", "The agent could not finish. Try again.")
AT_LIMIT = End("failed", "The agent reached one of its limits.")
INTERRUPTED = End("failed", "The answer was interrupted. Try again.")


def without_erased(updates: list[Update]) -> list[Update]:
    """These updates, less each `Erase` and what it takes back."""
    kept: list[Update] = []
    step_start = 0
    for update in updates:
        if isinstance(update, Erase):
            del kept[step_start:]
        else:
            kept.append(update)
            step_start = len(kept) if isinstance(update, Step) else step_start
    return kept
