"""Mends the slips that a model makes in JSON data, going by the data's schema.

A value is changed only if its schema does not allow its type, and it has one reading that loses
nothing. All else is left as it is, for the tool or its server to judge.

    The model wrote         The schema wants           It becomes
    "[1, 2]", "3", "true"   what the string spells     that value
    90210                   a string                   "90210"
    3.0                     an integer                 3
    null                    an optional property       left out, so its default applies

A fraction never becomes a string, because 3.10 has lost its zero by the time it is read.
"""

import re
from decimal import Decimal, InvalidOperation
from typing import Any

from yoagent._support import jsonio
from yoagent._support.json_schema import Schema, pointed_at, properties_of

_TYPE_NAMES = {
    type(None): "null",
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
}
_NOT_DIGITS = ("date-time", "date", "time", "duration", "byte", "binary")  # formats of strings
_LARGEST_EXACT_FLOAT = 2**53
_MAX_OPTIONS = 500
_FLOAT = r"(?ai)[-+]?(nan|inf|infinity|\d++(?=[.e])(\.\d++)?(e[-+]?\d++)?)"


def mend(value: Any, schema: Schema) -> Any:
    """`value` with its slips mended. It is not changed in place, and mending twice adds nothing."""
    return _mend(value, schema, schema)


def holds_inexact_number(value: Any) -> bool:
    """Whether, at any depth, it has a value that a lenient reader would take for another number.

    That is a string such as "1e-400" or "NaN", or a float so large that it may have been rounded.
    """
    waiting = [value]
    while waiting:
        item = waiting.pop()
        if type(item) is str:
            if re.fullmatch(_FLOAT, item) and not _fits_a_float(item):
                return True
        elif type(item) is float:
            if abs(item) >= _LARGEST_EXACT_FLOAT:
                return True
        elif type(item) is dict:
            waiting += item.values()
        elif type(item) is list:
            waiting += item
    return False


def _mend(value: Any, schema: Any, root: Schema) -> Any:
    options = _options(schema, root)
    value = _retyped(value, options)
    if not isinstance(value, dict | list):
        return value
    fitting = [option for option in options if _allows_type(option, value)]
    if len(fitting) > 1 and isinstance(value, dict):
        fitting = [option for option in fitting if _may_describe(option, value)]
    if len(fitting) != 1:
        return value
    if isinstance(value, dict):
        return _mend_object(value, fitting[0], root)
    return _mend_array(value, fitting[0], root)


def _mend_object(value: dict[str, Any], schema: Schema, root: Schema) -> dict[str, Any]:
    properties, required = properties_of(schema), _listed(schema, "required")
    others = None if "patternProperties" in schema else schema.get("additionalProperties")
    mended = {}
    for key, item in value.items():
        inner = properties.get(key, others)
        is_optional = key in properties and key not in required
        if item is None and is_optional and not _any_allows(_options(inner, root), None):
            continue
        mended[key] = _mend(item, inner, root)
    return mended


def _mend_array(value: list[Any], schema: Schema, root: Schema) -> list[Any]:
    leading = _listed(schema, "prefixItems") or _listed(schema, "items")
    return [
        _mend(item, leading[index] if index < len(leading) else schema.get("items"), root)
        for index, item in enumerate(value)
    ]


def _retyped(value: Any, options: list[Schema]) -> Any:
    """The same value in a type that one of `options` allows, if there is just one way to say it."""
    if _any_allows(options, value):
        return value
    if type(value) is str:
        return _unquoted(value, options)
    if type(value) is int and any(map(_takes_digits, options)):
        return str(value)
    is_whole = type(value) is float and value.is_integer() and abs(value) < _LARGEST_EXACT_FLOAT
    return int(value) if is_whole and _any_allows(options, int(value)) else value


def _unquoted(text: str, options: list[Schema]) -> Any:
    try:
        value = jsonio.decode(text, allow_line_breaks=True)
    except ValueError:
        return text
    if jsonio.is_too_deep(text, value) or not _decodes_whole(text):
        return text
    if type(value) is float:
        value = _retyped(value, options)
    return value if _any_allows(options, value) else text


def _decodes_whole(text: str) -> bool:
    """Whether decoding this JSON keeps every digit, and every key that it has."""
    import json  # rarely needed, and `import yoagent` stays cheap

    numbers: list[str] = []
    objects: list[list[tuple[str, Any]]] = []
    json.loads(text, strict=False, parse_float=numbers.append, object_pairs_hook=objects.append)
    repeats_a_key = any(len(dict(pairs)) < len(pairs) for pairs in objects)
    return not repeats_a_key and all(map(_fits_a_float, numbers))


def _fits_a_float(number: str) -> bool:
    try:
        exact = Decimal(number)
    except InvalidOperation:  # its exponent is too long even for that
        return False
    return exact.is_finite() and exact == Decimal(repr(float(number)))


def _takes_digits(option: Schema) -> bool:
    is_coded = option.get("format") in _NOT_DIGITS or "contentEncoding" in option
    return _allows_type(option, "") and not is_coded


def _any_allows(options: list[Schema], value: Any) -> bool:
    return any(_allows_type(option, value) for option in options)


def _allows_type(option: Schema, value: Any) -> bool:
    name = _TYPE_NAMES.get(type(value))
    if name is None or (value is None and option.get("nullable")):
        return True
    stated = option.get("type")
    allowed = [stated] if isinstance(stated, str) else _listed(option, "type")
    allowed = allowed or [_TYPE_NAMES.get(type(choice)) for choice in _choices(option)]
    return not allowed or name in allowed or (name == "integer" and "number" in allowed)


def _may_describe(option: Schema, value: dict[str, Any]) -> bool:
    """Whether an object has the keys and the tag of this member of a union."""
    if any(isinstance(key, str) and key not in value for key in _listed(option, "required")):
        return False
    for key, inner in properties_of(option).items():
        choices = _choices(inner) if isinstance(inner, dict) else []
        if key in value and len(choices) == 1 and value[key] != choices[0]:
            return False
    return True


def _options(schema: Any, root: Schema) -> list[Schema]:
    """The alternatives that a schema offers, with no reference or combination left at their top.

    One that cannot be followed comes out as `{}`, which allows anything and so mends nothing.
    """
    waiting = [schema]
    options: list[Schema] = []
    for _ in range(_MAX_OPTIONS):  # references may go round in a circle
        if not waiting:
            return options
        option = waiting.pop()
        if not isinstance(option, dict):
            options.append({})
        elif isinstance(reference := option.get("$ref"), str):
            target = pointed_at(root, reference) if reference.startswith("#") else None
            waiting.append(_joined(option, "$ref", target))
        elif parts := _listed(option, "allOf"):
            waiting.append(_joined(option | {"allOf": parts[1:]}, "", parts[0]))
        elif keyword := next((k for k in ("anyOf", "oneOf") if _listed(option, k)), None):
            waiting += [_joined(option, keyword, member) for member in option[keyword]]
        else:
            options.append(option)
    return [{}]


def _joined(outer: Schema, keyword: str, inner: Any) -> Schema:
    """One schema that says what `outer` does, with `inner` in place of its `keyword`."""
    if not isinstance(inner, dict):
        return {}
    joined = {key: value for key, value in outer.items() if key != keyword} | inner
    joined["properties"] = properties_of(outer) | properties_of(inner)
    for listing in ("required", "allOf"):
        joined[listing] = _listed(outer, listing) + _listed(inner, listing)
    return joined


def _choices(schema: Schema) -> list[Any]:
    return [schema["const"]] if "const" in schema else _listed(schema, "enum")


def _listed(schema: Schema, keyword: str) -> list[Any]:
    value = schema.get(keyword)
    return value if isinstance(value, list) else []
