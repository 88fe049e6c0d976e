"""`Tool`, and the results that it gives."""

import inspect
import re
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeAlias, TypedDict, Unpack, overload

from yoagent._support import jsonio
from yoagent._support.awaitables import resolved
from yoagent._support.jsonio import to_plain
from yoagent._support.threads import run_blocking
from yoagent.errors import ConfigError
from yoagent.messages import File, Image, Text
from yoagent.tools._context import ToolContext
from yoagent.tools._signature import signature_of

NeedsApproval: TypeAlias = (
    bool | Callable[[dict[str, Any]], object] | Callable[[Any, dict[str, Any]], object]
)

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
    when the schema is data.

    Args:
        execute: Awaited with `(arguments, context)`. With none, the tool is answered from
            outside: a call ends the run as PENDING, and its decision is `Answer(result)`.
        read_only: A promise that a call changes nothing.
        needs_approval: True holds every call for a decision. A function, sync or async, of
            `(arguments)` or `(ctx, arguments)` holds those for which it returns true.
        validate: Gives the values that `execute` will act on, or raises `ToolError`. It is called
            before any rule sees a call. By default the arguments are taken as they are.
        does_io: False promises that the tool reaches the outside world only through the loop.
            A durable runtime then runs it in place.
    """

    __slots__ = (
        "__weakref__",
        "_execute",
        "_validate",
        "description",
        "does_io",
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
        execute: Callable[[dict[str, Any], ToolContext[Any]], Awaitable[object]] | None = None,
        *,
        read_only: bool = False,
        needs_approval: NeedsApproval = False,
        validate: Callable[[dict[str, Any]], dict[str, Any]] | None = None,
        does_io: bool = True,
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
        self.does_io = does_io
        self._execute = execute
        self._validate = validate

    @property
    def execute(self) -> Callable[[dict[str, Any], ToolContext[Any]], Awaitable[object]] | None:
        """The function that it was made with, which its copies share. Call it through `run`."""
        return self._execute

    @property
    def is_outside(self) -> bool:
        """Whether the application answers its calls, because it has no function."""
        return self._execute is None

    def validate(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The values that a call with these arguments acts on. Raises `ToolError`."""
        return self._validate(arguments) if self._validate else arguments

    async def requires_approval(self, ctx: object, arguments: dict[str, Any]) -> bool:
        """What `needs_approval` says of one call. A call that the rule trips over is held."""
        rule: Any = self.needs_approval
        if not callable(rule):
            return bool(rule)
        try:
            answer = rule(ctx, arguments) if _takes_context(rule) else rule(arguments)
            return bool(await resolved(answer))
        except (LookupError, TypeError, ValueError, AttributeError):
            return True

    async def run(
        self, arguments: dict[str, Any], context: ToolContext[Any] | None = None
    ) -> ToolResult:
        """Call the tool as the loop does. Its exceptions, `ToolError` too, are not caught."""
        if self._execute is None:
            raise ConfigError(f"{self.name} has no function: it is answered with Answer(result).")
        value = await self._execute(arguments, context or ToolContext())
        return value if isinstance(value, ToolResult) else ToolResult(value)

    def __repr__(self) -> str:
        return f"Tool({self.name!r})"


def _takes_context(rule: Callable[..., object]) -> bool:
    try:
        inspect.signature(rule).bind("arguments")
    except TypeError:
        return True
    except ValueError:  # a built-in with no signature
        pass
    return False


class _Options(TypedDict, total=False):
    name: str
    description: str
    read_only: bool
    needs_approval: NeedsApproval
    does_io: bool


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
        return await resolved(value)

    inferred: Any = {"name": signature.name, "description": signature.description}
    return Tool(
        parameters=to_plain(signature.schema),  # a copy, so that editing one tool changes no other
        execute=execute,
        validate=signature.validate,
        **inferred | options,
    )
