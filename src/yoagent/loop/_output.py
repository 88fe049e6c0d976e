"""Typed output: the schema for a request, and the checking of an answer."""

import functools
import re
from collections.abc import Awaitable, Callable
from itertools import groupby
from typing import Any, Generic

import msgspec

from yoagent._support.awaitables import resolved
from yoagent._support.jsonio import to_plain
from yoagent._support.typevars import OutputT
from yoagent.errors import ConfigError, OutputError
from yoagent.loop._answer_json import find_json
from yoagent.loop._context import RunContext
from yoagent.loop._decisions import Retry
from yoagent.messages import AssistantMessage, ServerToolCall, ServerToolResult, StopReason
from yoagent.tools._mending import mend
from yoagent.tools._schema import TypeAdapter

_FENCED_IN_0_1 = r"(?is)```(?:json)?\s*\n(.*?)\n\s*```"


class Output(Generic[OutputT]):
    """The type of an answer, and what else the answer must satisfy.

    Args:
        type: Any type that a tool's parameter can have.
        validate: Given `(ctx, value)`, sync or async. It returns None to accept the value, or
            `Retry(reason)` to send it back to the model.
        retries: How many answers may be sent back before the run raises `OutputError`.
    """

    __slots__ = ("_adapter", "_is_wrapped", "retries", "schema", "type", "validate")

    def __init__(
        self,
        type: type[OutputT],
        *,
        validate: Callable[[RunContext[Any], OutputT], Retry | Awaitable[Retry | None] | None]
        | None = None,
        retries: int = 2,
    ) -> None:
        if not isinstance(retries, int) or retries < 0:
            raise ConfigError(f"retries is a whole number, 0 or more, not {retries!r}.")
        if validate is not None and not callable(validate):
            raise ConfigError(f"validate is a function of (ctx, value), not {validate!r:.80}.")
        try:
            self._adapter = _adapter_for(type)
        except TypeError as error:
            raise ConfigError(f"{type!r} cannot be an output type: {error}.") from None
        self.type = type
        self.validate = validate
        self.retries = retries
        schema, definitions = self._adapter.schema, self._adapter.definitions
        self._is_wrapped = schema.get("type") != "object"  # servers need an object at the root
        if self._is_wrapped:
            schema = {"type": "object", "properties": {"value": schema}, "required": ["value"]}
        if definitions:
            schema = schema | {"$defs": definitions}
        self.schema: dict[str, Any] = to_plain(schema)  # a copy, since the adapter is shared
        """The JSON Schema that the model is given."""

    def parse(self, text: str) -> OutputT:
        """The value that a reply's text holds. Raises `ValueError`. It does not call `validate`."""
        data = self._wrapped(find_json(text))
        try:
            return self._converted_or_mended(data)
        except RecursionError:
            raise ValueError("it is nested too deeply") from None

    def _parse_as_0_1(self, text: str) -> OutputT:
        """`parse` for a replay of 0.1, which took only bare or fenced JSON, and mended nothing."""
        fenced = [] if text.lstrip().startswith(("{", "[")) else re.findall(_FENCED_IN_0_1, text)
        try:
            data = msgspec.json.decode(fenced[0] if len(fenced) == 1 else text)
            return self._converted(self._wrapped(data))
        except RecursionError as error:
            raise ValueError(str(error)) from None

    def _wrapped(self, data: Any) -> Any:
        """`data` inside the `value` object that the schema asks for, if the model left that out."""
        has_wrapper = isinstance(data, dict) and "value" in data
        return {"value": data} if self._is_wrapped and not has_wrapper else data

    def _converted_or_mended(self, data: Any) -> OutputT:
        try:
            return self._converted(data)
        except ValueError:
            return self._converted(mend(data, self.schema))

    def _converted(self, data: Any) -> OutputT:
        value: OutputT = self._adapter.convert(data["value"] if self._is_wrapped else data)
        return value

    def __repr__(self) -> str:
        return f"Output({self.type!r})"


def _adapter_for(kind: Any) -> TypeAdapter:
    """The type's adapter, cached: `output=` is given for each run, and costs more than the run."""
    try:
        hash(kind)
    except TypeError:
        return TypeAdapter(kind)
    return _cached_adapter(kind, repr(kind))


@functools.lru_cache(maxsize=128)
def _cached_adapter(kind: Any, _spelling: str) -> TypeAdapter:
    # Unions are equal in any order, but their schemas are not. So the spelling is in the key.
    return TypeAdapter(kind)


def as_output(given: Any) -> Output[Any] | None:
    return given if given is None or isinstance(given, Output) else Output(given)


def answer_in(reply: AssistantMessage) -> str:
    """The reply's text, without what the model said before it used the vendor's tools."""
    runs = groupby(reply.content, lambda it: isinstance(it, ServerToolCall | ServerToolResult))
    texts = [AssistantMessage(list(blocks)).text for _, blocks in runs]
    return next((text for text in reversed(texts) if text.strip()), "")


async def check_answer(
    output: Output[Any], context: RunContext[Any], reply: AssistantMessage, *, as_0_1: bool
) -> tuple[Any] | Retry:
    """Parse and validate an answer. Returns `(value,)`, or why the model must try again.

    Raises `OutputError` where trying again cannot help.
    """
    if reply.stop_reason is StopReason.REFUSAL:
        raise OutputError(f"No output. {reply.error_message or 'Refused.'}", text=reply.text)
    if reply.stop_reason is StopReason.LENGTH:
        raise OutputError("The output was cut off. Raise `max_tokens`.", text=reply.text)
    try:
        value = output._parse_as_0_1(reply.text) if as_0_1 else output.parse(answer_in(reply))
    except ValueError as error:
        return Retry(str(error))
    if output.validate is None:
        return (value,)
    verdict = await resolved(output.validate(context, value))
    if verdict is not None and not isinstance(verdict, Retry):
        raise ConfigError(f"validate must return Retry(reason) or None, not {verdict!r:.80}.")
    return verdict or (value,)
