"""`tool`, which makes a `Tool` of a typed function, a method or a generator."""

import copy
import inspect
from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import aclosing, closing
from types import MethodType
from typing import Any, Generic, ParamSpec, Protocol, TypedDict, TypeVar, Unpack, overload
from weakref import WeakValueDictionary

from yoagent._support.awaitables import resolved
from yoagent._support.jsonio import to_plain
from yoagent._support.threads import run_blocking
from yoagent.errors import AbortedError, ConfigError
from yoagent.messages import Text
from yoagent.tools._context import ToolContext
from yoagent.tools._result import as_tool_result
from yoagent.tools._server import ServerTool, cannot_hold
from yoagent.tools._signature import signature_of
from yoagent.tools._tool import NeedsApproval, Tool

P = ParamSpec("P")
R = TypeVar("R")


class _Options(TypedDict, total=False):
    name: str
    description: str
    read_only: bool
    needs_approval: NeedsApproval
    does_io: bool


class FunctionTool(Tool, Generic[P, R]):
    """A tool that is made of a function, and can still be called as that function.

    In a class it is a method: reading it from an instance gives a tool that is bound to it.
    """

    __slots__ = ("_bound", "_function", "_parameters", "_signature")
    _parameters: dict[str, Any]

    def __init__(self, function: Callable[P, R], options: _Options) -> None:
        self._function: Any = function
        self._bound: WeakValueDictionary[int, FunctionTool[..., R]] | None = None
        """For a method that is not bound yet, the tools that it gave, by their instance's id."""
        described: Any = function.__func__ if isinstance(function, staticmethod) else function
        if _is_unbound_method(described):
            self._bound = WeakValueDictionary()
            described = MethodType(getattr(described, "__func__", described), object())
        self._signature = signature = signature_of(described)
        inferred: Any = {"name": signature.name, "description": signature.description}
        super().__init__(
            parameters=signature.schema,
            execute=self._run_function,
            validate=signature.validate,
            **inferred | options,
        )

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        result: R = self._function(*args, **kwargs)
        return result

    def __get__(self, instance: object, owner: type | None = None) -> "FunctionTool[..., R]":
        target = owner if isinstance(self._function, classmethod) else instance
        if self._bound is None or target is None:
            return self
        if (bound := self._bound.get(id(target))) is None:
            bound = self._bound[id(target)] = copy.copy(self)
            bound._function, bound._bound = self._function.__get__(instance, owner), None
            bound.parameters = to_plain(self._schema)
            bound._execute = bound._run_function
        return bound

    @property
    def parameters(self) -> dict[str, Any]:
        """JSON Schema for the arguments. Editing it changes no other tool.

        It is copied on first use. Until then it is shared, because a server wraps the same
        functions for every request.
        """
        if self._parameters is self._signature.schema:
            self._parameters = to_plain(self._parameters)
        return self._parameters

    @parameters.setter
    def parameters(self, schema: dict[str, Any]) -> None:
        self._parameters = schema

    @property
    def _schema(self) -> dict[str, Any]:
        return self._parameters

    @property
    def __name__(self) -> str:
        return self._signature.name

    @property
    def __wrapped__(self) -> Any:
        return self._function

    @property
    def function(self) -> Callable[..., Any]:
        function: Callable[..., Any] = self._function
        return function

    def check_bound(self) -> None:
        """Raise `ConfigError` for a method that was taken from its class."""
        if self._bound is not None:
            raise ConfigError(f"Tool {self.name} is a method. Take it from an instance.")

    async def _run_function(self, arguments: dict[str, Any], context: ToolContext[Any]) -> object:
        self.check_bound()
        positional, named = self._signature.bind(arguments, context)

        def call() -> Any:
            value = self._function(*positional, **named)
            is_steps = self._signature.is_generator and inspect.isgenerator(value)
            return _run_steps(value, context) if is_steps else value

        value = await resolved(call() if self._signature.is_async else await run_blocking(call))
        return await _run_async_steps(value, context) if inspect.isasyncgen(value) else value


def _is_unbound_method(function: Any) -> bool:
    """Whether this is a method as its class's body has it, with `self` or `cls` still to come."""
    if isinstance(function, classmethod):
        return True
    if inspect.ismethod(function) or isinstance(function, type):
        return False
    scope = getattr(function, "__qualname__", "").rpartition(".")[0]
    if not scope or scope.endswith("<locals>"):
        return False
    return next(iter(inspect.signature(function).parameters), None) in ("self", "cls")


class _Steps:
    """What a generator yields: progress, of which the last is the result.

    Text is reported at once, since nothing says whether it is the last. Data waits for the next.
    """

    def __init__(self, context: ToolContext[Any]) -> None:
        self._context = context
        self.last: object = None

    def add(self, step: object) -> None:
        if not isinstance(self.last, str):
            for block in as_tool_result(self.last).content:
                if isinstance(block, Text):
                    self._context.progress(block.text)
        if isinstance(step, str):
            self._context.progress(step)
        self.last = step


def _run_steps(generator: Generator[object, None, object], context: ToolContext[Any]) -> object:
    steps = _Steps(context)
    with closing(generator):
        while not context.cancel.cancelled:
            try:
                steps.add(next(generator))
            except StopIteration as end:
                return steps.last if end.value is None else end.value
    raise AbortedError("The tool was stopped between two of its steps.")


async def _run_async_steps(
    generator: AsyncGenerator[object, Any], context: ToolContext[Any]
) -> object:
    steps = _Steps(context)
    async with aclosing(generator):
        async for step in generator:
            steps.add(step)
    return steps.last


class _Decorator(Protocol):
    def __call__(self, function: Callable[P, R], /) -> FunctionTool[P, R]: ...


@overload
def tool(function: Callable[P, R], /, **options: Unpack[_Options]) -> FunctionTool[P, R]: ...
@overload
def tool(**options: Unpack[_Options]) -> _Decorator: ...
def tool(function: Callable[..., Any] | None = None, /, **options: Unpack[_Options]) -> Any:
    """Make a `Tool` of a typed function. Also a decorator, with or without options.

    The function can still be called. It may be a method, or a generator, whose yields are
    progress and whose last yield is the result.

    `name` and `description` replace the function's own. The other options are `Tool`'s.
    """
    if function is None:
        return lambda target: tool(target, **options)
    if isinstance(function, ServerTool):
        if options.get("needs_approval"):
            raise cannot_hold(function)
        raise ConfigError(f"The vendor runs {function!r}. Put it in `tools=` as it is.")
    if isinstance(function, FunctionTool):  # a new name must not cost it its approval rule
        kept: Any = {name: getattr(function, name) for name in _Options.__annotations__}
        return FunctionTool(function._function, kept | options)
    return FunctionTool(function, options)
