"""A call's arguments once they are validated: what every rule sees, and what the tool is given."""

import math
from typing import Any

from msgspec import Struct

from yoagent._records import Json
from yoagent._saved import storable
from yoagent._support.jsonio import to_plain
from yoagent.errors import ConfigError, ToolError
from yoagent.loop._runtime import exits_contained
from yoagent.tools import Tool

_SCALARS = (str, int, bool, type(None))


class Arguments(Struct, frozen=True):
    """Valid arguments, in two forms. A type's JSON form need not validate to the same value."""

    shown: Json
    """The values that the tool will get, defaults included, as JSON data."""
    source: Json
    """What the tool is given, to validate to those values."""
    is_edited: bool = False


def validate(tool: Tool, given: Json) -> Arguments:
    """Validate a call's arguments. Raises `ToolError`, or whatever else a validator raises."""
    values = _values(tool, given)
    shown = _as_json(values, given)
    is_repeatable = shown == given or _values(tool, given) == values
    # A default that is made anew each time, such as an id, is pinned to the one that was shown.
    if not is_repeatable and _validates_to(tool, shown, values):
        return Arguments(shown, to_plain(shown))
    return Arguments(shown, given)


def edit(tool: Tool, arguments: Arguments, wanted: Json) -> Arguments:
    """The arguments that a person or a hook asks for, in place of those that they were shown."""
    source = {}
    for name, value in wanted.items():
        if name not in arguments.shown or not is_same(value, arguments.shown[name]):
            source[name] = value
        elif name in arguments.source:  # untouched, so its validator must not work on it twice
            source[name] = arguments.source[name]
    edited = validate(tool, source)
    is_changed = not is_same(edited.shown, arguments.shown)
    return Arguments(edited.shown, edited.source, arguments.is_edited or is_changed)


def are_as_approved(tool: Tool, arguments: Arguments, approved: Json) -> bool:
    """Whether the tool will get the values that a person was shown."""
    if arguments.shown == approved:
        return True
    try:  # equal values may be written differently, as a set is by another process
        return _validates_to(tool, approved, _values(tool, arguments.source))
    except Exception:
        return False


def checked_arguments(given: object, call: str) -> Json:
    """The arguments of an `Allow` as JSON data, or a `ConfigError` that names the call."""
    try:
        plain = storable(to_plain(given), f"the arguments for {call}")
    except (TypeError, RecursionError) as error:
        raise ConfigError(f"Cannot save the arguments for {call}: {error}.") from None
    if not isinstance(plain, dict):
        raise ConfigError(f"The arguments for {call} must be a dict, not {given!r:.80}.")
    return plain


def _values(tool: Tool, arguments: Json) -> dict[str, Any]:
    with exits_contained():
        return tool.validate(to_plain(arguments))  # a copy, so that nothing can change the history


def _validates_to(tool: Tool, arguments: Json, values: dict[str, Any]) -> bool:
    try:
        return _values(tool, arguments) == values
    except ToolError:
        return False


def _as_json(values: dict[str, Any], given: Json) -> Json:
    shown = {}
    for name, value in values.items():
        try:
            if type(value) in _SCALARS:
                shown[name] = value
            else:
                shown[name] = storable(_non_finite_as_text(to_plain(value)), name)
        except TypeError:  # the value has no JSON form, such as a sentinel used as a default
            if name in given:
                shown[name] = to_plain(given[name])
    return shown


def _non_finite_as_text(value: Any) -> Any:
    """Infinity and NaN as text. JSON would make them null, which a rule takes for no value."""
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if isinstance(value, dict):
        return {key: _non_finite_as_text(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_non_finite_as_text(item) for item in value]
    return value


def is_same(one: object, other: object) -> bool:
    """Whether two JSON values are equal. Unlike `==` it tells 1 from True, as a tool may."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(is_same(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(is_same, one, other))
    return one == other and isinstance(one, bool) == isinstance(other, bool)
