"""Unions that msgspec refuses, such as one of two dataclasses, wherever they are in a type.

Each is replaced by a stand-in: a class that msgspec does not know, and so hands to our hooks.
A record (a dataclass, TypedDict or struct) that holds such a union gets a stand-in too, which
reads a copy of the record's fields and then builds the real thing.
"""

import typing
from collections import Counter
from collections.abc import Callable
from types import UnionType
from typing import Annotated, Any, Literal

import msgspec
from msgspec import NODEFAULT, UNSET
from msgspec.structs import replace

Convert = Callable[[Any, Any, bool], Any]
"""Gives a value a type. The flag says whether to be strict, or to let "3" pass as 3."""

UNIONS = (typing.Union, UnionType)
_TAG = "type"


class _Field(msgspec.Struct, frozen=True):
    name: str
    kind: Any
    default: Any
    """Its default: NODEFAULT if it is required, and UNSET if the record makes one itself."""
    json_name: str


class StandIn(type):
    """The class of stand-ins. Each has the types that it reads as its `members`."""

    members: list[Any]
    original: Any

    def __instancecheck__(cls, value: object) -> bool:
        return True  # msgspec checks what a hook returns

    def read(cls, value: Any, convert: Convert) -> Any:
        raise NotImplementedError


class _Record(StandIn):
    fields: list[_Field]
    tag: str | None

    def read(cls, value: Any, convert: Convert) -> Any:
        copy = msgspec.structs.asdict(convert(value, cls.members[0], False))
        given = {name: item for name, item in copy.items() if item is not UNSET and name != cls.tag}
        return cls.original(**given)

    def mismatch(cls, value: dict[str, Any]) -> str | None:
        """Why an object cannot be this record, going by its keys and tags alone."""
        if unknown := value.keys() - {field.json_name for field in cls.fields}:
            return f"`{min(unknown)}` is unknown"
        for field in cls.fields:
            if field.json_name not in value:
                if field.default is NODEFAULT:
                    return f"`{field.json_name}` is required"
            elif _is_literal(field) and value[field.json_name] not in typing.get_args(field.kind):
                return f"`{field.json_name}` must be one of {list(typing.get_args(field.kind))}"
        return None


class _Union(StandIn):
    def read(cls, value: Any, convert: Convert) -> Any:
        records = [member for member in cls.members if isinstance(member, _Record)]
        others = [member for member in cls.members if member not in records]
        problems: dict[str, str] = {}
        if isinstance(value, dict) and (found := _read_record(records, value, convert, problems)):
            return found[0]
        for is_strict in (True, False):
            for member in others:
                try:
                    return convert(value, member, is_strict)
                except ValueError as error:
                    problems[_name_of(member)] = str(error)
        reasons = "; ".join(f"as {name}, {why}" for name, why in problems.items())
        raise ValueError(f"It fits no alternative: {reasons or 'expected an object'}")


def _read_record(
    records: list[_Record], value: dict[str, Any], convert: Convert, problems: dict[str, str]
) -> list[Any]:
    """The one record that an object is, or none, with the reasons put in `problems`."""
    found = {}
    for record in records:
        try:
            if mismatch := record.mismatch(value):
                raise ValueError(mismatch)
            found[record] = record.read(value, convert)
        except (ValueError, TypeError) as error:
            problems[_name_of(record)] = str(error)
    complete = [record for record in found if len(record.fields) == len(value)]
    best = complete or list(found)
    if len(best) > 1:
        raise ValueError(f"It could be {' or '.join(map(_name_of, best))}. Give every field")
    return [found[record] for record in best]


class Rewriter:
    """Puts stand-ins into one type, and lists them in `stand_ins`."""

    def __init__(self) -> None:
        self.stand_ins: list[StandIn] = []
        self._records: dict[tuple[type, bool], _Record] = {}

    def rewrite(self, kind: Any) -> Any:
        if _msgspec_takes(kind):
            return kind
        origin, arguments = typing.get_origin(kind), typing.get_args(kind)
        if origin in UNIONS:
            return self._union(arguments)
        if origin is Annotated:
            return Annotated[(self.rewrite(arguments[0]), *arguments[1:])]
        if _is_record(kind):
            return self._record(kind, is_tagged=False)
        if origin in (typing.Required, typing.NotRequired):
            return self.rewrite(arguments[0])
        if origin is not None:
            return origin[tuple(it if it is ... else self.rewrite(it) for it in arguments)]
        if hasattr(kind, "__value__"):  # made by a `type` statement
            return self.rewrite(kind.__value__)
        return kind

    def _union(self, members: tuple[Any, ...]) -> StandIn:
        union = _Union(f"OneOf{len(self.stand_ins)}", (), {})
        self.stand_ins.append(union)
        # Records with the same keys can be told apart only by a tag, which the model then writes.
        keys = {member: _keys_of(member) for member in members if _is_record(member)}
        uses = Counter(keys.values())
        union.members = [
            self._record(member, is_tagged=uses[keys[member]] > 1)
            if _is_record(member)
            else self.rewrite(member)
            for member in members
        ]
        return union

    def _record(self, kind: type, *, is_tagged: bool) -> _Record:
        if known := self._records.get((kind, is_tagged)):
            return known
        record = _Record(f"{kind.__name__}{len(self.stand_ins)}", (), {"original": kind})
        self._records[kind, is_tagged] = record  # first, because its fields may lead back to it
        self.stand_ins.append(record)
        fields = [replace(field, kind=self.rewrite(field.kind)) for field in _fields_of(kind)]
        tag = _tag_of(kind, fields, is_needed=is_tagged)
        record.tag = tag.name if tag else None
        record.fields = [tag, *fields] if tag else fields
        copy = msgspec.defstruct(
            f"{record.__name__}Fields",
            [(field.name, field.kind, field.default) for field in record.fields],
            kw_only=True,
            rename={field.name: field.json_name for field in record.fields},
            namespace={"__doc__": _description_of(kind)},
        )
        record.members = [copy]
        return record


def _msgspec_takes(kind: Any) -> bool:
    try:
        msgspec.json.Decoder(kind)
    except TypeError:
        return False
    return True


def _is_record(kind: Any) -> bool:
    if not isinstance(kind, type):
        return False
    is_typed_dict = hasattr(kind, "__required_keys__")
    is_dataclass = hasattr(kind, "__dataclass_fields__")
    return is_typed_dict or is_dataclass or issubclass(kind, msgspec.Struct)


def _fields_of(kind: Any) -> list[_Field]:
    import dataclasses  # slow to import, and most tools take no record

    hints = typing.get_type_hints(kind, include_extras=True)
    if issubclass(kind, msgspec.Struct):
        return [
            _Field(it.name, it.type, _default_of(it, NODEFAULT), it.encode_name)
            for it in msgspec.structs.fields(kind)
        ]
    if dataclasses.is_dataclass(kind):
        return [
            _Field(it.name, hints[it.name], _default_of(it, dataclasses.MISSING), it.name)
            for it in dataclasses.fields(kind)
            if it.init
        ]
    return [
        _Field(name, hint, NODEFAULT if name in kind.__required_keys__ else UNSET, name)
        for name, hint in hints.items()
    ]


def _default_of(field: Any, missing: object) -> Any:
    if field.default is not missing:
        return field.default if isinstance(field.default, str | int | float | None) else UNSET
    return NODEFAULT if field.default_factory is missing else UNSET


def _keys_of(kind: Any) -> frozenset[Any]:
    """What tells a record from others: the names of its fields, and the values of its tags."""
    return frozenset((it.json_name, _is_literal(it) and it.kind) for it in _fields_of(kind))


def _tag_of(kind: Any, fields: list[_Field], *, is_needed: bool) -> _Field | None:
    config = getattr(kind, "__struct_config__", None)
    if config and config.tag is not None:
        return _Field("tag_", Literal[config.tag], NODEFAULT, config.tag_field)
    if not is_needed:
        return None
    name = _TAG
    while any(field.json_name == name for field in fields):
        name += "_"
    return _Field("tag_", Literal[kind.__name__], NODEFAULT, name)


def _is_literal(field: _Field) -> bool:
    return typing.get_origin(field.kind) is Literal


def _description_of(kind: type) -> str:
    is_written = kind.__doc__ and not kind.__doc__.startswith(f"{kind.__name__}(")
    return str(kind.__doc__) if is_written else kind.__name__


def _name_of(member: Any) -> str:
    return str(getattr(getattr(member, "original", member), "__name__", member))
