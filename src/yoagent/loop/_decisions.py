"""What a hook, a validator or a person can say about a call or a reply."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypeAlias

from msgspec import Struct

from yoagent.messages import ToolCall


class Allow(Struct, frozen=True):
    """Let a call run, with other `arguments` if they are given. The model is told of an edit."""

    arguments: dict[str, Any] | None = None


class Deny(Struct, frozen=True):
    """Do not run a call. The model is told the reason."""

    reason: str = ""


class Ask(Struct, frozen=True, kw_only=True):
    """Hold a call for a person's decision. The run ends as PENDING."""

    decide: Callable[[ToolCall], Allow | Deny | Awaitable[Allow | Deny]] | None = None
    """Gets that decision on the spot instead, once no extension has denied the call."""


class Answer(Struct, frozen=True):
    """The result of a call to a tool that has no function: anything that a tool may return."""

    result: object


class Retry(Struct, frozen=True):
    """Turn a reply down, and ask the model again. It is told the reason."""

    reason: str


Decision: TypeAlias = Allow | Deny | Answer
Decisions: TypeAlias = Mapping[str, Decision]
"""A decision for each of some pending calls, by the call's id."""
