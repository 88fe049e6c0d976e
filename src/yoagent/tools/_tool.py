"""`Tool`, and the results that it gives."""

import inspect
import re
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeAlias, TypedDict, Unpack, overload

from yoagent._support import jsonio
from yoagent._support.jsonio import to_plain
from yoagent._support.threads import run_blocking
from yoagent.errors import ConfigError
from yoagent.messages import File, Image, Text
from yoagent.tools._context import ToolContext
from yoagent.tools._signature import signature_of

NeedsApproval: TypeAlias = bool | Callable[[dict[str, Any]], object]

_LEGAL_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")


class ToolResult:
    """A tool's answer, for when plain text or data is not enough.

    `content` is anything that a tool may return. `metadata` is JSON for the application: it is
    saved with the result and never sent to the model.
    """

    __slots__ = ("content", "is_error", "metadata")

    def __init__(
        self, content: object, *, metadata: dict[str, Any] | None = None, is_error: bool = False
    ) -> None:
        self.content = _to_blocks(content)
        self.metadata = metadata or {}
        self.is_error = is_error

    def __repr__(self) -> str:
        return f"ToolResult({self.content!r}, metadata={self.metadata}, is_error={self.is_error})"


def _to_blocks(value: object) -> Sequence[Text | Image | File]:
    if value is None:
        return ()
    if isinstance(value, str):
        return (Text(jsonio.well_formed(value)),)
    if isinstance(value, Text | Image | File):
        return (value,)
    if isinstance(value, list | tuple) and any(isinstance(v, Text | Image | File) for v in value):
        return tuple(block for item in value for block in _to_blocks(item))
    try:
        return (Text(jsonio.encode(to_plain(value)).decode()),)
    except TypeError as error:
        raise TypeError(f"a tool must return text, JSON-like data or blocks: {error}") from None


class Tool:
    """Something that a model can call.

    Most tools are typed functions, passed as they are or through `tool`. Build one directly
    when the schema is data: `execute(arguments, context)` is then awaited with the arguments
    as the model sent them.

    `read_only` promises that a call changes nothing. `needs_approval` holds every call for a
    decision, or those for whose arguments a function returns true.
    """

    __slots__ = (
        "__weakref__",
        "_execute",
        "description",
        "name",
        "needs_approval",
        "parameters",
        "read_only",
    )

    def __init__(
        self,
        name: str,
        description: str,
        parameters: dict[str, Any],
        execute: Callable[[dict[str, Any], ToolContext[Any]], Awaitable[object]],
        *,
        read_only: bool = False,
        needs_approval: NeedsApproval = False,
    ) -> None:
        if not _LEGAL_NAME.fullmatch(name):
            raise ConfigError(
                f"{name!r} cannot name a tool: use up to 64 ASCII letters, digits, _ and -, "
                "starting with a letter. `tool(function, name=...)` renames a function."
            )
        self.name = name
        self.description = description
        self.parameters = parameters
        """JSON Schema for the arguments."""
        self.read_only = read_only
        self.needs_approval = needs_approval
        self._execute = execute

    def _must_ask(self, arguments: dict[str, Any]) -> bool:
        rule = self.needs_approval
        try:
            return bool(rule(arguments) if callable(rule) else rule)
        except (LookupError, TypeError, ValueError, AttributeError):
            return True  # the arguments are not validated yet, and what cannot be judged is asked

    async def run(
        self, arguments: dict[str, Any], context: ToolContext[Any] | None = None
    ) -> ToolResult:
        """Call the tool as the loop does. Its exceptions, `ToolError` too, are not caught."""
        value = await self._execute(arguments, context or ToolContext())
        return value if isinstance(value, ToolResult) else ToolResult(value)

    def __repr__(self) -> str:
        return f"Tool({self.name!r})"


class _Options(TypedDict, total=False):
    name: str
    description: str
    read_only: bool
    needs_approval: NeedsApproval


@overload
def tool(function: Callable[..., object], /, **options: Unpack[_Options]) -> Tool: ...
@overload
def tool(**options: Unpack[_Options]) -> Callable[[Callable[..., object]], Tool]: ...
def tool(
    function: Callable[..., object] | None = None, /, **options: Unpack[_Options]
) -> Tool | Callable[[Callable[..., object]], Tool]:
    """Make a `Tool` of a typed function. Also a decorator, with or without options.

    `name` and `description` replace the function's own. The other options are `Tool`'s.
    """
    if function is None:
        return lambda target: tool(target, **options)
    signature = signature_of(function)

    async def execute(arguments: dict[str, Any], context: ToolContext[Any]) -> object:
        positional, named = signature.bind(arguments, context)
        if signature.is_async:
            value = function(*positional, **named)
        else:
            value = await run_blocking(lambda: function(*positional, **named))
        return await value if inspect.isawaitable(value) else value

    inferred: Any = {"name": signature.name, "description": signature.description}
    return Tool(parameters=signature.schema, execute=execute, **inferred | options)
