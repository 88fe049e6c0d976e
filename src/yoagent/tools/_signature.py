"""Reads a function's signature once, for both its schema and the checking of arguments."""

import functools
import inspect
import sys
import typing
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any
from weakref import WeakKeyDictionary

from yoagent._support.json_schema import rewrite
from yoagent._support.jsonio import to_plain
from yoagent._support.valid_schema import mended
from yoagent.errors import ConfigError, ToolError
from yoagent.tools._context import ToolContext
from yoagent.tools._docstring import parse_docstring
from yoagent.tools._mending import mend
from yoagent.tools._schema import TypeAdapter, unknown_keys

_EMPTY = inspect.Parameter.empty


class _Parameter:
    def __init__(self, kind: Any, default: Any, description: str) -> None:
        fields = sys.modules.get("pydantic.fields")
        self._make_default: Callable[[], Any] = lambda: default
        self.is_required = default is _EMPTY
        if fields and isinstance(default, fields.FieldInfo):
            kind, self.is_required = Annotated[kind, default], default.is_required()
            self._make_default = functools.partial(default.get_default, call_default_factory=True)
        notes = typing.get_args(kind)[1:] if typing.get_origin(kind) is Annotated else ()
        self.adapter = TypeAdapter(kind)
        self.schema = dict(self.adapter.schema)
        if description := next((note for note in notes if isinstance(note, str)), description):
            self.schema["description"] = description
        if default is not _EMPTY and default is not None:
            with suppress(TypeError):
                self.schema["default"] = to_plain(default)

    def value_of(self, arguments: dict[str, Any], name: str) -> Any:
        if name in arguments:
            return self.adapter.convert(arguments[name])
        if self.is_required:
            raise ValueError("it is required")
        return self._make_default()


class Signature:
    """A function's name, description and parameters, as a tool needs them.

    It holds no reference to the function, so that the cache below lets closures go.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        source = _source_of(function)
        self.name: str = getattr(source, "__name__", type(source).__name__)
        self.description, described = _documentation_of(source)
        if not inspect.isroutine(source) and not hasattr(source, "__wrapped__"):
            source = getattr(source, "__init__" if isinstance(source, type) else "__call__")
        self.is_async = inspect.iscoroutinefunction(source) or inspect.isasyncgenfunction(source)
        self.is_generator = any(map(inspect.isgeneratorfunction, (source, inspect.unwrap(source))))
        self._parameters: dict[str, _Parameter] = {}
        self._context: str | None = None
        self._positional: list[str] = []

        fixed = function.keywords if isinstance(function, functools.partial) else {}
        for name, parameter in inspect.signature(function).parameters.items():
            if name in fixed or parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                continue
            if parameter.kind is parameter.POSITIONAL_ONLY:
                self._positional.append(name)
            kind = self._resolve(name, parameter.annotation, source)
            if _is_tool_context(kind):
                self._context = name
            else:
                self._add(name, kind, parameter.default, described.get(name, ""))
        self.schema: dict[str, Any] = to_plain(self._build_schema())

    def _resolve(self, name: str, annotation: Any, source: Any) -> Any:
        if annotation is _EMPTY:
            return Any
        if isinstance(annotation, type):
            return annotation

        def holder() -> None: ...

        holder.__annotations__ = {name: annotation}
        namespace = getattr(inspect.unwrap(source), "__globals__", {})
        try:
            return typing.get_type_hints(holder, namespace, include_extras=True)[name]
        except NameError as error:
            if isinstance(annotation, str) and annotation.startswith("ToolContext"):
                return ToolContext  # its type argument may exist only for the type checker
            raise ConfigError(
                f"Tool {self.name}: the type of `{name}` cannot be resolved ({error}). "
                "Define or import that type at the top level of the module."
            ) from None

    def _add(self, name: str, kind: Any, default: Any, description: str) -> None:
        try:
            self._parameters[name] = _Parameter(kind, default, description)
        except TypeError as error:
            raise ConfigError(
                f"Tool {self.name}: a model cannot supply `{name}`: {error}. "
                "Use JSON-like types, and pass your own objects through `ToolContext.deps`."
            ) from None

    def _build_schema(self) -> dict[str, Any]:
        parameters = self._parameters.items()
        schema = {
            "type": "object",
            "properties": {name: parameter.schema for name, parameter in parameters},
            "required": [name for name, parameter in parameters if parameter.is_required],
            "additionalProperties": False,
        }
        definitions = {k: v for _, p in parameters for k, v in p.adapter.definitions.items()}
        return rewrite(schema | {"$defs": definitions} if definitions else schema, mended)

    def validate(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Each parameter's value, defaults included, or a `ToolError` that lists every problem.

        Only arguments that fail are mended, so a type's own validators see what the model wrote.
        """
        try:
            return self._values_of(arguments)
        except ToolError:
            return self._values_of(mend(arguments, self.schema))

    def _values_of(self, arguments: dict[str, Any]) -> dict[str, Any]:
        values: dict[str, Any] = {}
        # A misspelt option must not leave the tool acting on its default.
        problems = list(unknown_keys(arguments, self.schema, ""))
        for name, parameter in self._parameters.items():
            try:
                values[name] = parameter.value_of(arguments, name)
            except ValueError as error:
                problems.append(f"`{name}`: {error}")
        if problems:
            raise ToolError(f"Invalid arguments: {'; '.join(problems)}.")
        return values

    def bind(
        self, arguments: dict[str, Any], context: ToolContext[Any]
    ) -> tuple[list[Any], dict[str, Any]]:
        """The positional and keyword arguments to call the function with."""
        values = self.validate(arguments)
        if self._context:
            values[self._context] = context
        return [values.pop(name) for name in self._positional], values


def _source_of(function: Any) -> Any:
    while isinstance(function, functools.partial):
        function = function.func
    return function


def _documentation_of(source: Any) -> tuple[str, dict[str, str]]:
    """The description, and that of each parameter. An object's `__call__` outranks its class."""
    description, parameters = parse_docstring(inspect.getdoc(source) or "")
    call = inspect.getattr_static(type(source), "__call__", None)
    if inspect.isfunction(call) and call.__doc__ and not hasattr(source, "__name__"):
        own_description, own_parameters = parse_docstring(call.__doc__)
        return own_description or description, parameters | own_parameters
    return description, parameters


def _is_tool_context(kind: Any) -> bool:
    """Whether an annotation is `ToolContext`, with or without a type argument or `| None`."""
    members = typing.get_args(kind) if type(None) in typing.get_args(kind) else ()
    return any((typing.get_origin(it) or it) is ToolContext for it in (kind, *members))


_cache: WeakKeyDictionary[Callable[..., Any], Signature] = WeakKeyDictionary()
_method_cache: WeakKeyDictionary[Callable[..., Any], Signature] = WeakKeyDictionary()


def signature_of(function: Callable[..., Any]) -> Signature:
    """A function's `Signature`. It is cached, as a server makes an agent for every request."""
    if inspect.ismethod(function):
        cache, key = _method_cache, function.__func__
    elif inspect.isfunction(function):
        cache, key = _cache, function
    else:
        return Signature(function)
    if (signature := cache.get(key)) is None:
        signature = cache[key] = Signature(function)
    return signature
