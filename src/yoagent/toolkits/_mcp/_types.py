"""What an application sees of a server's questions and prompts. None of it needs the SDK."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Literal, TypeAlias

from msgspec import Struct


class Elicitation(Struct, frozen=True, kw_only=True):
    """A question from an MCP server to the user: a form to fill in, or a page to visit.

    Answer with the form's values (`{}` for a page), with "decline" or with "cancel".
    """

    server: str
    """Who asks. Show it, since all the rest is the server's own text."""
    message: str
    fields: Mapping[str, Mapping[str, Any]]
    """The JSON Schema of each field, by name. One that is not answered takes its `default`."""
    required: Sequence[str] = ()
    url: str | None = None
    """The page to visit. Open it only once the user has seen it and agreed."""


Reply: TypeAlias = Mapping[str, object] | Literal["decline", "cancel"] | None
OnElicit: TypeAlias = Callable[[Elicitation], Reply | Awaitable[Reply]]


class McpPrompt(Struct, frozen=True, kw_only=True):
    """A template of messages that an MCP server offers, for the user to pick."""

    name: str
    description: str
    arguments: Mapping[str, str]
    """The description of each argument, by name and in the server's order."""
    required: Sequence[str] = ()
