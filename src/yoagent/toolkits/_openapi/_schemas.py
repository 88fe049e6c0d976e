"""From a spec's schemas to self-contained JSON Schema 2020-12.

Each referenced schema is converted once, however many tools use it. A small one is
written in place. A large or recursive one goes into the tool's `$defs`, so that a tool's size
follows the number of schemas it reaches, not the number of routes to them.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from yoagent._support import jsonio
from yoagent._support.json_schema import ONE_SCHEMA, SCHEMA_LISTS, SCHEMA_MAPS, properties_of
from yoagent._support.valid_schema import is_pattern
from yoagent.toolkits._imported import Json
from yoagent.toolkits._openapi._keywords import READERS, modernise, or_null
from yoagent.toolkits._openapi._spec import Spec, Unusable
from yoagent.toolkits._openapi._values import as_dict, as_list, is_true

MAX_SCHEMA_DEPTH = 50
_MAX_INLINE_BYTES = 600
_MAX_OPEN_REFERENCES = 6  # further ones wait their turn, which keeps the stack short
# A definition is converted when it is referred to. `contentSchema` only costs tokens.
_LEFT_OUT = ("$defs", "definitions", "contentSchema")
_NOTES = ("description", "default", "deprecated")

Needs = dict[str, None]  # the references that were left in a schema, in order


class _Definition(NamedTuple):
    schema: Json
    needs: Needs
    is_small: bool


class Schemas:
    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self._definitions: dict[str, _Definition] = {}
        self._open: list[str] = []
        self._names: dict[str, str] = {}
        self._taken: set[str] = set()

    def convert(self, node: Any, needs: Needs) -> Json:
        """The schema of one argument. Its top level is written in place, whatever its size."""
        return self._convert(node, needs, 0, in_place=True)

    def definitions(self, needs: Needs) -> Json:
        """The `$defs` for a tool with these needs."""
        definitions, waiting = {}, list(needs)
        for reference in waiting:
            if (name := self._names[reference]) not in definitions:
                definition = self._define(reference)
                definitions[name] = definition.schema
                waiting += definition.needs
        return definitions

    def parts(self, node: Any, keys: tuple[str, ...]) -> Iterator[Json]:
        """A schema as the spec has it, and all that it includes by `$ref` and under `keys`."""
        waiting, seen = [node], set()
        for part in waiting:
            if isinstance(part, dict) and id(part) not in seen:
                seen.add(id(part))
                yield part
                if isinstance(part.get("$ref"), str):
                    waiting.append(self._spec.find(part["$ref"]))
                for key in keys:
                    if key in part:
                        waiting += as_list(part[key])

    def _convert(
        self,
        node: Any,
        needs: Needs,
        depth: int,
        hidden: frozenset[str] = frozenset(),
        in_place: bool = False,
    ) -> Json:
        if not isinstance(node, dict):
            if isinstance(node, str):  # `items: string`
                return self._convert({"type": node}, needs, depth)
            return {"not": {}} if node is False else {}
        if depth > MAX_SCHEMA_DEPTH:
            raise Unusable(f"a schema is nested more than {MAX_SCHEMA_DEPTH} levels deep")
        reference = node.get("$ref")
        if "$recursiveRef" in node and self._open:
            reference = self._open[-1]
        if "properties" in node or "allOf" in node or "required" in node:
            hidden = hidden.union(self._read_only_names(node))

        schema: Json = {}
        depth += 1
        for key, value in node.items():
            if key in _LEFT_OUT:
                continue
            if reader := READERS.get(key):
                if (value := reader(value)) is not None:
                    schema[key] = value
            elif key in SCHEMA_MAPS:
                schema[key] = {
                    name: self._convert(item, needs, depth)
                    for name, item in as_dict(value).items()
                    if name not in hidden and (key != "patternProperties" or is_pattern(name))
                }
            elif key in SCHEMA_LISTS and value:
                alone = in_place and key == "allOf"
                inherited = frozenset() if key == "prefixItems" else hidden
                items = as_list(value)
                schema[key] = [self._convert(i, needs, depth, inherited, alone) for i in items]
            elif key == "items" and isinstance(value, list):  # meant as "any of these"
                schema[key] = self._convert({"anyOf": value}, needs, depth)
            elif key in ONE_SCHEMA:
                is_flag = isinstance(value, bool)
                schema[key] = value if is_flag else self._convert(value, needs, depth)
        if ("properties" in node or "required" in node) and (names := _required(node, hidden)):
            schema["required"] = names
        if len(node) > 1 or "$ref" not in node:
            modernise(node, schema)
        if "discriminator" in node:
            self._name_the_variants(node, schema)
        if isinstance(reference, str):
            schema = _joined(self._refer(reference, needs, in_place), schema)
        elif len(schema.get("allOf", ())) == 1:
            schema = _joined(schema.pop("allOf")[0], schema)
        is_nullable = node.get("nullable") or node.get("x-nullable")  # the second is Swagger's
        return or_null(schema) if is_nullable and is_true(is_nullable) else schema

    def _read_only_names(self, node: Json) -> Iterator[str]:
        for part in self.parts(node, ("allOf",)):
            for name, item in properties_of(part).items():
                if not isinstance(item, dict):
                    continue
                if "readOnly" in item:
                    if is_true(item["readOnly"]):
                        yield name
                elif ("$ref" in item or "allOf" in item) and any(
                    is_true(source.get("readOnly")) for source in self.parts(item, ("allOf",))
                ):
                    yield name

    def _name_the_variants(self, node: Json, schema: Json) -> None:
        """A discriminator's values may be stated nowhere but in the names that we drop."""
        discriminator = as_dict(node["discriminator"])
        field, mapping = discriminator.get("propertyName"), as_dict(discriminator.get("mapping"))
        key = "oneOf" if "oneOf" in node else "anyOf"
        for index, option in enumerate(as_list(node.get(key) or None)):
            reference = as_dict(option).get("$ref")
            if not (isinstance(field, str) and isinstance(reference, str)):
                continue
            parts = self.parts(option, ("allOf", "oneOf", "anyOf"))
            fields = (as_dict(properties_of(part).get(field)) for part in parts)
            if not any(known.keys() & {"enum", "const", "$ref", "allOf"} for known in fields):
                name = reference.rpartition("/")[2]
                values = [value for value, to in mapping.items() if to in (reference, name)]
                tag = {"properties": {field: {"enum": values or [name]}}, "required": [field]}
                schema[key][index] = {"allOf": [schema[key][index], tag]}

    def _refer(self, reference: str, needs: Needs, in_place: bool) -> Json:
        can_open = reference not in self._open and len(self._open) < _MAX_OPEN_REFERENCES
        if reference in self._definitions or can_open:
            definition = self._define(reference)
            if definition.is_small or in_place:
                needs.update(definition.needs)
                return definition.schema
        if reference not in self._names:
            name = re.sub(r"[^A-Za-z0-9_.-]+", "_", reference.rpartition("/")[2])[:56]
            if name in self._taken:
                name = f"{name}_{len(self._names)}"
            self._taken.add(name)
            self._names[reference] = name
        needs[reference] = None
        return {"$ref": f"#/$defs/{self._names[reference]}"}

    def _define(self, reference: str) -> _Definition:
        if reference not in self._definitions:
            needs: Needs = {}
            target = self._spec.find(reference)
            if isinstance(target, dict) and "$ref" in target:
                self._spec.resolve(target)  # refuses a ring of bare references
            self._open.append(reference)
            try:
                schema = self._convert(target, needs, 0)
            finally:
                self._open.pop()
            is_small = reference not in needs and len(jsonio.encode(schema)) <= _MAX_INLINE_BYTES
            self._definitions[reference] = _Definition(schema, needs, is_small)
        return self._definitions[reference]


def _required(node: Json, hidden: frozenset[str]) -> list[str]:
    listed = node.get("required")
    names = [str(name) for name in listed] if isinstance(listed, list) else []
    for name, item in properties_of(node).items():
        if isinstance(item, dict) and item.get("required") is True:  # as draft 3 had it
            names.append(name)
    return [name for name in dict.fromkeys(names) if name not in hidden]


def _joined(base: Json, extra: Json) -> Json:
    if not extra:
        return base
    if all(key in _NOTES or base.get(key, value) == value for key, value in extra.items()):
        return base | extra
    return extra | {"allOf": [base, *extra.get("allOf", ())]}
