"""From a Python type to JSON Schema, and from a JSON value back to that type.

msgspec does the work, unless the type holds something of pydantic's. Then pydantic does, so that
all its validators run. It is never imported here before the user has imported it.
"""

import functools
import operator
import sys
import typing
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import Any

import msgspec

from yoagent._support import jsonio
from yoagent._support.json_schema import map_subschemas, options_of
from yoagent.tools._mending import holds_inexact_number
from yoagent.tools._unions import UNIONS, Rewriter, StandIn

Json = dict[str, Any]

_PREFIX = "#/$defs/"
_SCALARS: dict[Any, str] = {str: "string", int: "integer", bool: "boolean"}
_DROPPED = ("title", "discriminator")  # one only costs tokens, and the other points into `$defs`


class TypeAdapter:
    """A Python type's JSON Schema, and the conversion of JSON data to that type.

    Raises `TypeError` if JSON cannot express the type.
    """

    def __init__(self, kind: Any) -> None:
        members = typing.get_args(kind) if typing.get_origin(kind) in UNIONS else ()
        if str in members and Path in members:  # any string would do for both
            kind = functools.reduce(operator.or_, [m for m in members if m is not Path])
        self._kind = kind
        self._pydantic: Any = None
        self.definitions: Json = {}
        """The `$defs` of recursive types. Others are inlined, which small models handle better."""
        try:
            if _needs_pydantic(kind):
                self._pydantic = sys.modules["pydantic"].TypeAdapter(kind)
                schema = self._pydantic.json_schema()
            else:
                schema = self._msgspec_schema()
        except Exception as error:  # pydantic has classes of its own
            raise TypeError(str(error).partition("\n")[0]) from None
        self.schema = self._resolved(schema)

    def _msgspec_schema(self) -> Json:
        if type(self._kind) is type and self._kind in _SCALARS:
            return {"type": _SCALARS[self._kind]}
        rewriter = Rewriter()
        self._kind = rewriter.rewrite(self._kind)
        members = [member for stand_in in rewriter.stand_ins for member in stand_in.members]
        (schema, *rest), definitions = msgspec.json.schema_components(
            [self._kind, *members], schema_hook=self._describe, ref_template=_PREFIX + "{name}"
        )
        for stand_in in rewriter.stand_ins:
            options = [rest.pop(0) for _ in stand_in.members]
            definitions[stand_in.__name__] = {"anyOf": options} if options[1:] else options[0]
        return schema | {"$defs": definitions}

    def _resolved(self, schema: Json) -> Json:
        return _inline(schema, schema.pop("$defs", {}), self.definitions, ())

    def _describe(self, kind: type) -> Json:
        if isinstance(kind, StandIn):
            return {"$ref": _PREFIX + kind.__name__}
        if hasattr(kind, "model_json_schema"):  # a pydantic model inside a dataclass, say
            return self._resolved(kind.model_json_schema())
        if issubclass(kind, PurePath):
            return {"type": "string"}
        raise TypeError(f"{kind.__name__} has no JSON form")

    def convert(self, value: Any) -> Any:
        """`value` as this type, or a `ValueError`. Models quote numbers, so "3" is an int too."""
        if type(value) is self._kind and self._kind in _SCALARS:
            return value
        if self._pydantic is None:
            return _convert(value, self._kind, False)
        try:
            return self._pydantic.validate_json(jsonio.encode(value))  # JSON rules, if strict too
        except sys.modules["pydantic"].ValidationError as error:
            places = [("".join(f".{step}" for step in e["loc"]), e["msg"]) for e in error.errors()]
            raise ValueError("; ".join(f"{why} - at `${at}`" for at, why in places[:20])) from None


def _needs_pydantic(kind: Any) -> bool:
    if "pydantic" not in sys.modules:
        return False
    module = (kind if isinstance(kind, type) else type(kind)).__module__
    return (
        module.startswith(("pydantic", "annotated_types"))
        or (isinstance(kind, type) and hasattr(kind, "__pydantic_core_schema__"))
        or any(map(_needs_pydantic, typing.get_args(kind)))
    )


def unknown_keys(value: Any, schema: Json, path: str) -> Iterator[str]:
    """The places in `value` that `schema` does not know, as far as it leaves no choice."""
    if "anyOf" in schema:
        options = options_of(schema, "anyOf")
        schema = options[0] if len(options) == 1 else {}
    if isinstance(value, list) and isinstance(schema.get("items"), dict):
        for index, item in enumerate(value):
            if isinstance(item, dict | list):
                yield from unknown_keys(item, schema["items"], f"{path}[{index}]")
    elif isinstance(value, dict) and "properties" in schema:
        for key, item in value.items():
            if key in schema["properties"]:
                if isinstance(item, (dict, list)):
                    inner = f"{path}{path and '.'}{key}"
                    yield from unknown_keys(item, schema["properties"][key], inner)
            elif not schema.get("additionalProperties"):
                known = ", ".join(schema["properties"]) or "none"
                yield f"`{path}{path and '.'}{key}` is unknown (the known ones are: {known})"


def _inline(schema: Json, definitions: Json, recursive: Json, path: tuple[str, ...]) -> Json:
    """A copy with each reference replaced by its definition, unless that refers to itself.

    Such definitions are gathered in `recursive`. `path` names those being inlined around this.
    """

    def visit(inner: Any) -> Any:
        return _inline(inner, definitions, recursive, path) if isinstance(inner, dict) else inner

    result = map_subschemas(schema, visit)
    for keyword in _DROPPED:
        result.pop(keyword, None)
    if "type" not in result and result.get("enum"):  # Gemini and strict mode need a type
        kinds = {type(value) for value in result["enum"]}
        if kinds in ({str}, {int}):
            result["type"] = "string" if kinds == {str} else "integer"

    name = result.get("$ref", "").removeprefix(_PREFIX)
    if name not in definitions:
        return result
    if name in path:
        recursive.setdefault(name, {})
    if name in recursive:
        return result
    target = _inline(definitions[name], definitions, recursive, (*path, name))
    if name in recursive:
        recursive[name] = target
    del result["$ref"]
    return target | result


def _convert(value: Any, kind: Any, is_strict: bool) -> Any:
    # msgspec reads "9007199254740993.0" through a float, even for an int, and lets "NaN" pass.
    is_strict = is_strict or holds_inexact_number(value)
    return msgspec.convert(value, kind, strict=is_strict, str_keys=True, dec_hook=_build)


def _build(kind: Any, value: Any) -> Any:
    if isinstance(kind, StandIn):
        return kind.read(value, _convert)
    if hasattr(kind, "model_validate_json"):
        return kind.model_validate_json(jsonio.encode(value))  # JSON rules, in strict models too
    return kind(value)
