"""Keeps a tool's schema within a size, by describing its deep parts less.

The smaller schema is grown from the root, shallow parts first, until the bytes are spent. A part
that was not reached is left as its type alone. So it allows all that the original allowed.
"""

import heapq
import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

from yoagent._support import jsonio
from yoagent._support.json_schema import map_subschemas, pointed_at, properties_of

Json = dict[str, Any]

MAX_SCHEMA_BYTES = 64_000
SMALLEST_BOUND = 1_000

_DEPTH_OF_BODY_FIELDS = 2  # below it, names and types are worth more than descriptions
_NOTE = "Deep parts of this schema are abridged. They take more fields than are shown."
# With their parts described less, these would refuse values that the original allows.
_NARROWING = ("not", "if", "then", "else", "maxContains")
_NARROWING_TOO = ("unevaluatedItems", "unevaluatedProperties")
_ADDED_LATER = ("description", "$defs", "definitions")
_LEFT_OUT = frozenset(_NARROWING + _NARROWING_TOO + _ADDED_LATER)


def bounded(schema: Json, max_bytes: int = MAX_SCHEMA_BYTES) -> Json:
    """`schema` itself if its JSON fits in `max_bytes`, or else a looser one that does."""
    if _size(schema) <= max_bytes:
        return schema
    return _Abridgement(schema, max_bytes).grow()


class _Abridgement:
    def __init__(self, original: Json, max_bytes: int) -> None:
        self._original = original
        self._definitions: Json = {}
        self._names: dict[str, str] = {}
        self._steps: list[tuple[int, int, Callable[[], None]]] = []
        self._order = itertools.count()
        self._bytes_left = max_bytes - _size({"type": "object", "description": _NOTE, "$defs": {}})

    def grow(self) -> Json:
        root = _outline(self._original)
        self._expand(self._original, root, 0)
        self._describe(self._original, root)
        while self._steps:
            heapq.heappop(self._steps)[2]()
        root["description"] = f"{root.get('description', '')} {_NOTE}".lstrip()
        return root | {"$defs": self._definitions} if self._definitions else root

    def _schedule(self, rank: int, step: Callable[[], None]) -> None:
        heapq.heappush(self._steps, (rank, next(self._order), step))

    def _spend(self, cost: int) -> bool:
        fits = cost <= self._bytes_left
        if fits:
            self._bytes_left -= cost
        return fits

    def _expand(self, source: Json, target: Json, depth: int) -> None:
        """Turn the outline `target` into `source`, with outlines for the schemas inside it."""
        inner: list[tuple[Json, Json]] = []

        def outlined(part: Any) -> Any:
            if not isinstance(part, dict):
                return part
            inner.append((part, _outline(part)))
            return inner[-1][1]

        level = map_subschemas(self._narrowed_to_fit(_loosened(source)), outlined)
        reference, new_definitions = level.get("$ref"), {}
        if isinstance(reference, str):
            name = self._names.get(reference) or self._new_name(reference)
            level["$ref"] = f"#/$defs/{name}"
            if name not in self._definitions:
                new_definitions[name] = outlined(pointed_at(self._original, reference) or {})
        if not self._spend(_size(target | level) - _size(target) + _size(new_definitions)):
            return
        target.update(level)
        if isinstance(reference, str):
            self._names[reference] = name
            self._definitions |= new_definitions
        below = depth + ("properties" in level)
        rank_of_words = below if below <= _DEPTH_OF_BODY_FIELDS else 2 * below
        for part, outline in inner:
            self._schedule(rank_of_words, partial(self._describe, part, outline))
        for part, outline in inner:
            self._schedule(below, partial(self._expand, part, outline, below))

    def _describe(self, source: Json, target: Json) -> None:
        description = source.get("description")
        if description and self._spend(_size({"description": description})):
            target["description"] = description

    def _narrowed_to_fit(self, schema: Json) -> Json:
        """An object with too many properties to name keeps the required ones, then the first."""
        properties, required = properties_of(schema), set(schema.get("required", ()))
        room, kept = self._bytes_left * 3 // 4, {}
        for name in sorted(properties, key=lambda name: name not in required):
            room -= _size({name: _outline(properties[name])})
            if room < 0:
                break
            kept[name] = properties[name]
        if len(kept) == len(properties):
            return schema
        rest = {key: value for key, value in schema.items() if key != "additionalProperties"}
        return rest | {"properties": kept, "required": [name for name in kept if name in required]}

    def _new_name(self, reference: str) -> str:
        name = "".join(filter(str.isalnum, reference.rpartition("/")[2])) or "Arguments"
        while name in self._definitions:
            name += "_"
        return name


def _loosened(schema: Json) -> Json:
    kept = {key: value for key, value in schema.items() if key not in _LEFT_OUT}
    if "oneOf" in kept:  # a value may now match more than one
        kept.setdefault("anyOf", kept.pop("oneOf"))
    return kept


def _outline(schema: Any) -> Json:
    if not isinstance(schema, dict) or "type" not in schema:
        return {}
    is_array = "array" in schema["type"]
    return {"type": schema["type"]} | ({"items": {}} if is_array else {})


def _size(value: object) -> int:
    return len(jsonio.encode(value))
