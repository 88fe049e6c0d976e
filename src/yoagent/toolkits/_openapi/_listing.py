"""Lists a spec's operations, with their names and descriptions."""

import logging
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple

from yoagent import ConfigError
from yoagent.toolkits._imported import Json
from yoagent.toolkits._openapi._http import HEADER_NAME
from yoagent.toolkits._openapi._spec import Spec, Unusable
from yoagent.toolkits._openapi._values import as_dict, as_list, as_text, is_true

logger = logging.getLogger("yoagent")

Names = str | Collection[str] | None

_METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace", "query")
_MAX_DESCRIPTION = 1024  # Azure's limit


class Entry(NamedTuple):
    method: str
    path: str
    node: Json
    """The operation, with the parameters and servers that it takes from its path."""

    @property
    def id(self) -> str:
        words = re.findall(r"\w+", self.path.replace("{", "by_"))
        return as_text(self.node.get("operationId")) or "_".join([self.method.lower(), *words])

    @property
    def description(self) -> str:
        summary, details = as_text(self.node.get("summary")), as_text(self.node.get("description"))
        text = details if summary in details else f"{summary}\n\n{details}".strip()
        text = text or f"{self.method} {self.path}"
        if is_true(self.node.get("deprecated")):
            text = f"Deprecated. {text}"
        return text if len(text) <= _MAX_DESCRIPTION else text[: _MAX_DESCRIPTION - 1] + "…"


def warn_skipped(what: str, reason: Exception) -> None:
    logger.warning("Skipped %s: %s.", what, reason)


def entries_of(
    spec: Spec, skipped: Callable[[str, Exception], None] = warn_skipped
) -> Iterator[Entry]:
    for path, item in spec.paths().items():
        try:
            item = spec.resolve(item)
        except Unusable as error:
            skipped(f"the path {path}", error)
            continue
        for method, node in operations_in(item):
            try:
                if not isinstance(node, dict):
                    raise Unusable("it is not a mapping")
                if not HEADER_NAME.fullmatch(method):  # the two have one grammar
                    raise Unusable("that cannot name a method")
                node = spec.resolve(node)
            except Unusable as error:
                skipped(f"{method} {path}", error)
                continue
            inherited = {
                "parameters": as_list(item.get("parameters")) + as_list(node.get("parameters")),
                "servers": node.get("servers") or item.get("servers"),
            }
            yield Entry(method, path, node | inherited)


def operations_in(item: Json) -> list[tuple[str, Any]]:
    """The methods of a path, each with its operation."""
    usual = [(key, node) for key, node in item.items() if key.lower() in _METHODS]
    others = as_dict(item.get("additionalOperations")).items()
    return [(method.upper(), node) for method, node in (*usual, *others)]


def selected(
    entries: Mapping[str, Entry], ids: Names, tags: Names, path_prefix: Names, methods: Names
) -> dict[str, Entry]:
    """Those of `entries`, by tool name, that pass every filter. A misspelt filter is an error."""
    passing = set(entries)

    def keep(option: str, wanted: Names, matches: Callable[[str, Entry, str], bool]) -> None:
        if wanted is None:
            return
        found: set[str] = set()
        for value in [wanted] if isinstance(wanted, str) else wanted:
            if not (names := {n for n, entry in entries.items() if matches(n, entry, value)}):
                if option == "methods" and value.lower() in _METHODS:
                    continue
                raise ConfigError(f"No operation in the spec matches {value!r}, given in {option}.")
            found |= names
        passing.intersection_update(found)

    keep("operation_ids", ids, lambda name, entry, value: value in (name, entry.id))
    keep("tags", tags, lambda _, e, value: value in map(str, as_list(e.node.get("tags"))))
    keep("path_prefix", path_prefix, lambda _, entry, value: entry.path.startswith(value))
    keep("methods", methods, lambda _, entry, value: entry.method == value.upper())
    return {name: entry for name, entry in entries.items() if name in passing}
