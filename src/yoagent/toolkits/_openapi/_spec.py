"""A parsed spec, the documents that it refers to, and lenient ways to read them."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import urljoin

from yoagent import ConfigError
from yoagent._support.json_schema import pointed_at
from yoagent.toolkits._imported import Json

MAX_DOCUMENTS = 2000


class Unusable(Exception):
    """Why one operation cannot become a tool."""


def as_dict(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def as_text(value: Any) -> str:
    return "" if value is None or isinstance(value, dict | list) else str(value).strip()


def is_true(value: Any) -> bool:
    return value is True or (isinstance(value, str) and value.lower() in ("true", "yes", "on"))


class Spec:
    """`address` is the URL, `file:` or `http(s):`, against which relative ones are read."""

    def __init__(self, root: Any, name: str, address: str) -> None:
        _check_version(as_dict(root), name)
        self.root: Json = root
        self.name = name
        self.address = address
        self.documents: dict[str, Any] = {"": root, address: root}
        """By address. One that could not be loaded holds the error."""
        self._found: dict[str, Any] = {}

    def find(self, reference: str) -> Any:
        if reference in self._found:
            return self._found[reference]
        address, _, pointer = reference.partition("#")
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

    def missing_documents(self) -> Iterator[str]:
        """Addresses for the caller to put into `documents`, each before it asks for the next."""
        unread = [self.address]
        while unread:
            base = unread.pop()
            for node in _references_in(self.documents[base]):
                try:
                    node["$ref"] = urljoin(base, node["$ref"])
                except ValueError:
                    continue
                address = node["$ref"].partition("#")[0]
                if address not in self.documents:
                    if len(self.documents) > MAX_DOCUMENTS:
                        raise ConfigError(
                            f"{self.name} refers to over {MAX_DOCUMENTS} documents. Bundle them."
                        )
                    yield address
                    unread.append(address)


def _references_in(document: Any) -> Iterator[Json]:
    unread = [document]
    while unread:
        node = unread.pop()
        if isinstance(node, list):
            unread += node
        elif isinstance(node, dict):
            if isinstance(node.get("$ref"), str):
                yield node
            unread += node.values()


def _check_version(root: Json, name: str) -> None:
    if "openapi" not in root and root.keys() & {"swagger", "swaggerVersion"}:
        raise ConfigError(
            f"{name} is Swagger 2 or older (it has a `swagger` key). "
            "Convert it to OpenAPI 3, with swagger2openapi for instance."
        )
    if "openapi" not in root:
        raise ConfigError(
            f"{name} is not an OpenAPI spec: it has no `openapi` key at its top level. "
            "Give the JSON or YAML document, not a page that shows it."
        )
    if (version := as_text(root["openapi"])).lstrip("vV").partition(".")[0] != "3":
        raise ConfigError(f"{name} says `openapi: {version}`. Only 3.x can be read.")
    if not isinstance(root.get("paths") or {}, dict):
        raise ConfigError(f"{name}: `paths` must map each path to its operations.")
