"""Finds the other documents that a spec's tools need. Those of responses and examples stay unread.

Each function yields addresses. Its caller loads one, with `Spec.add`, before it asks for the next.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

from yoagent._support.json_schema import ONE_SCHEMA, SCHEMA_LISTS, SCHEMA_MAPS
from yoagent.toolkits._openapi._listing import Entry, entries_of, operations_in
from yoagent.toolkits._openapi._spec import Spec, Unusable
from yoagent.toolkits._openapi._values import as_dict, as_list

# The keys that lead from an operation to the schemas of its request.
_DIRECT = ONE_SCHEMA | SCHEMA_LISTS | {"parameters", "requestBody", "schema", "itemSchema"}
_BY_NAME = (SCHEMA_MAPS - {"$defs", "definitions"}) | {"content"}


def needed_documents(spec: Spec, choose: Callable[[list[Entry]], Iterable[Entry]]) -> Iterator[str]:
    """`choose` picks the operations that become tools."""
    yield from _reached(spec, [spec.root.get("paths"), spec.root.get("components")], _nothing)
    with suppress(Unusable):
        components = spec.resolve(spec.root.get("components"))
        yield from _reached(spec, [components.get("securitySchemes")], _nothing)
        yield from _reached(spec, list(spec.security_schemes().values()), _nothing)
    items = list(spec.paths().values())
    yield from _reached(spec, items, _nothing)
    for item in items:
        with suppress(Unusable):
            operations = [node for _, node in operations_in(spec.resolve(item))]
            yield from _reached(spec, operations, _nothing)
    entries = list(entries_of(spec, skipped=lambda *_: None))
    yield from _reached(spec, [entry.node for entry in choose(entries)], _request_parts)


def _reached(spec: Spec, nodes: list[Any], inside: Callable[[Any], list[Any]]) -> Iterator[str]:
    unread, followed = list(nodes), set()
    while unread:
        node = as_dict(unread.pop())
        unread += inside(node)
        reference = node.get("$ref")
        if not isinstance(reference, str) or reference in followed:
            continue
        followed.add(reference)
        if (address := reference.partition("#")[0]) not in spec.documents:
            yield address
        with suppress(Unusable):  # said later, of each operation that it spoils
            unread.append(spec.find(reference))


def _nothing(node: Any) -> list[Any]:
    return []


def _request_parts(node: Any) -> list[Any]:
    parts = []
    for key, value in node.items():
        if key in _DIRECT:
            parts += as_list(value)
        elif key in _BY_NAME:
            parts += as_dict(value).values()
    return parts
