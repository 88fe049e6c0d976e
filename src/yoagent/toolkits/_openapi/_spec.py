"""A parsed spec, and the documents that it refers to."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any
from urllib.parse import urljoin

from yoagent import ConfigError
from yoagent._support.json_schema import pointed_at
from yoagent.toolkits._imported import Json
from yoagent.toolkits._openapi._swagger import upgraded_operation, upgraded_root
from yoagent.toolkits._openapi._values import as_dict, as_text

MAX_DOCUMENTS = 5000
_VERSIONS = {"openapi": "3", "swagger": "2", "swaggerVersion": "2"}


class Unusable(Exception):
    """Why one operation cannot become a tool."""


class Spec:
    """`address` is the URL, `file:` or `http(s):`, against which relative ones are read."""

    def __init__(self, root: Any, name: str, address: str) -> None:
        _check_version(as_dict(root), name)
        self._is_swagger = "openapi" not in root
        self.root: Json = upgraded_root(root, address) if self._is_swagger else root
        self.name = name
        self.address = address
        self.documents: dict[str, Any] = {"": root, address: root}
        """By address. One that could not be loaded holds the error."""
        if own_name := as_text(root.get("$self")):
            self.documents[own_name] = root
        self._found: dict[str, Any] = {}

    def add(self, address: str, document: Any) -> None:
        """Keep a document, or the error that loading it gave. Its references become absolute."""
        if len(self.documents) > MAX_DOCUMENTS:
            raise ConfigError(f"{self.name} needs over {MAX_DOCUMENTS} documents. Bundle them.")
        self.documents[address] = document
        for node in _nodes_with("$ref", document):
            with suppress(ValueError):
                node["$ref"] = urljoin(address, node["$ref"])

    def paths(self) -> Json:
        try:
            paths = self.resolve(self.root.get("paths"))
        except Unusable as error:
            raise ConfigError(f"{self.name} has no readable `paths`: {error}.") from None
        return {path: item for path, item in paths.items() if not path.startswith("x-")}

    def security_schemes(self) -> Json:
        return self.resolve(self.resolve(self.root.get("components")).get("securitySchemes"))

    def operation(self, node: Json) -> Json:
        """An operation as OpenAPI 3 writes it."""
        if self._is_swagger:
            return upgraded_operation(node, self.root, self.address, self.resolve)
        return node

    def find(self, reference: str) -> Any:
        if reference in self._found:
            return self._found[reference]
        address, _, pointer = reference.partition("#")
        if address not in self.documents and address in self._named:
            self.documents[address] = self._named[address]
        if address not in self.documents:
            raise Unusable(
                f"it refers to another document, {reference}. Pass external_refs=True to follow it"
            )
        document = self.documents[address]
        if isinstance(document, Exception):
            raise Unusable(str(document).rstrip("."))
        target = pointed_at(document, f"#/{pointer.lstrip('/')}" if pointer else "#")
        if target is None and pointer.startswith(("/definitions/", "/$defs/")):  # half converted
            target = pointed_at(document, f"#/components/schemas/{pointer.split('/', 2)[2]}")
        if target is None and document is self.documents[""]:
            target = self._named.get(f"#{pointer}")
        if target is None:
            raise Unusable(f"{reference} points at nothing")
        self._found[reference] = target
        return target

    def resolve(self, node: Any) -> Json:
        """`node`, with what it refers to in place of its `$ref`."""
        result, seen = as_dict(node), set()
        while isinstance(reference := result.get("$ref"), str):
            if reference in seen:
                raise Unusable(f"{reference} refers only to itself")
            seen.add(reference)
            beside = {key: value for key, value in result.items() if key != "$ref"}
            result = as_dict(self.find(reference)) | beside
        return result

    @cached_property
    def _named(self) -> dict[str, Json]:
        """The spec's own schemas that have a name: by `$id`, or by `#` and `$anchor`."""
        by_id = {node["$id"].rstrip("#"): node for node in _nodes_with("$id", self.root)}
        return by_id | {f"#{node['$anchor']}": node for node in _nodes_with("$anchor", self.root)}


def _nodes_with(key: str, document: Any) -> Iterator[Json]:
    unread = [document]
    while unread:
        node = unread.pop()
        if isinstance(node, list):
            unread += node
        elif isinstance(node, dict):
            if isinstance(node.get(key), str):
                yield node
            unread += node.values()


def _check_version(root: Json, name: str) -> None:
    key = next((key for key in _VERSIONS if key in root), None)
    if key is None:
        raise ConfigError(
            f"{name} is not an OpenAPI spec: it has no `openapi` key at its top level. "
            "Give the JSON or YAML document, not a page that shows it."
        )
    version = as_text(root[key])
    if version.lstrip("vV").partition(".")[0] != _VERSIONS[key]:
        raise ConfigError(f"{name} says `{key}: {version}`. Only 3.x and Swagger 2 can be read.")
    if not isinstance(root.get("paths") or {}, dict):
        raise ConfigError(f"{name}: `paths` must map each path to its operations.")
