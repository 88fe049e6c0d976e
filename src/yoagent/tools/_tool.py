"""`Tool`: a name, a schema and what to do with a call."""

import inspect
import re
from collections.abc import Awaitable, Callable
from typing import Any, TypeAlias

from yoagent._support.awaitables import resolved
from yoagent.errors import ConfigError
from yoagent.tools._context import ToolContext
from yoagent.tools._mending import mend
from yoagent.tools._result import ToolResult, as_tool_result

NeedsApproval: TypeAlias = (
    bool | Callable[[dict[str, Any]], object] | Callable[[Any, dict[str, Any]], object]
)

_LEGAL_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")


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
            before any rule sees a call. By default, slips with only one reading are mended by
            the schema, such as a list sent as a JSON string, and nothing is refused.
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
    def function(self) -> Callable[..., Any] | None:
        """The function that it was made with, which its copies share. Call it through `run`."""
        return self._execute

    @property
    def _schema(self) -> dict[str, Any]:
        """`parameters`, for code that only reads it: other tools may share this object."""
        return self.parameters

    @property
    def is_outside(self) -> bool:
        """Whether the application answers its calls, because it has no function."""
        return self._execute is None

    def validate(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The values that a call with these arguments acts on. Raises `ToolError`."""
        return self._validate(arguments) if self._validate else self._mended(arguments)

    def _mended(self, arguments: dict[str, Any]) -> dict[str, Any]:
        mended: dict[str, Any] = mend(arguments, self.parameters)
        return mended

    async def requires_approval(self, ctx: object, arguments: dict[str, Any]) -> bool:
        """What `needs_approval` says of one call. A call for which the rule fails is held."""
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
        if self._validate is None:
            arguments = self._mended(arguments)
        return as_tool_result(await self._execute(arguments, context or ToolContext()))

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
