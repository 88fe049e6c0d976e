"""Makes the names and schemas of other people's tools acceptable to every vendor."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from yoagent._support import jsonio
from yoagent._support.json_schema import options_of, pointed_at, properties_of, rewrite
from yoagent._support.valid_schema import mended

Json = dict[str, Any]

_MAX_NAME = 64
_NOT_IN_TOOL_NAME = re.compile(r"[^A-Za-z0-9_-]+")
_NOT_IN_PROPERTY_NAME = re.compile(r"[^A-Za-z0-9_.-]+")
_NOT_AT_ROOT = frozenset(
    {"$ref", "allOf", "anyOf", "oneOf", "enum", "const", "not", "if", "then", "else"}
)
_ORIGINAL = "OriginalArguments"


def legal_names(names: Sequence[str], prefix: str | None = None) -> list[str]:
    """A distinct tool name for each of `names`, as `prefix__name`.

    A legal name is kept. Another loses its odd characters, and gains a digest of the original
    if it is then too long or clashes. Only exact repeats are told apart by their order.
    """

    def clean(name: str) -> str:
        name = _without(_NOT_IN_TOOL_NAME, name)
        return name if name[:1].isalpha() else f"tool_{name.lstrip('_')}"

    return _distinct([f"{prefix}__{name}" if prefix else name for name in names], clean)


def legal_properties(names: Sequence[str]) -> list[str]:
    """As `legal_names`, for the names of a tool's arguments."""
    return _distinct(names, lambda name: _without(_NOT_IN_PROPERTY_NAME, name) or "value")


def _without(odd: re.Pattern[str], name: str) -> str:
    letters = (c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    return "_".join(filter(None, odd.split("".join(letters))))


def _distinct(names: Sequence[str], clean: Callable[[str], str]) -> list[str]:
    cleaned = {name: clean(name) for name in names}
    claims = Counter(cleaned.values())
    repeats: Counter[str] = Counter()
    result = []
    for name in names:
        legal = cleaned[name]
        clashes = repeats[name] or (legal != name and claims[legal] > 1)
        while clashes or len(legal) > _MAX_NAME:
            digest = hashlib.sha256(jsonio.encode([name, repeats[name]])).hexdigest()[:6]
            legal = f"{cleaned[name][: _MAX_NAME - 7]}_{digest}"
            clashes = claims[legal]
            claims[legal] += 1
            repeats[name] += 1
        repeats[name] = repeats[name] or 1
        result.append(legal)
    return result


def object_schema(schema: Any) -> tuple[Json, Callable[[Json], Json]]:
    """A schema that every vendor accepts, and a function that maps its arguments back.

    Alternatives at the root become one object with the properties of them all, so the result
    may allow more than `schema` did, never less. `schema` itself is not changed.
    """
    original = rewrite(schema if isinstance(schema, dict) else {}, mended)
    original = _without_broken_references(original)
    root = _flattened(original, original, frozenset({"#"}))
    names = dict(zip(root["properties"], legal_properties(list(root["properties"])), strict=True))
    back = {legal: name for name, legal in names.items() if legal != name}
    root["properties"] = {names[name]: value for name, value in root["properties"].items()}
    if "required" in root:
        root["required"] = [names.get(name, name) for name in root["required"]]
    if back or original.keys() & _NOT_AT_ROOT:
        root = _with_references_kept(root, original)
    return root, lambda arguments: {back.get(key, key): value for key, value in arguments.items()}


def _without_broken_references(document: Json) -> Json:
    def change(node: Json) -> Json:
        reference = node.get("$ref", "#")
        if not reference.startswith("#") or pointed_at(document, reference) is None:
            del node["$ref"]
        return node

    return rewrite(document, change)


def _flattened(node: Any, document: Json, seen: frozenset[str]) -> Json:
    """`node` as one object, with the properties of all that it combines or refers to."""
    node = node if isinstance(node, dict) else {}
    flat = {key: value for key, value in node.items() if key not in _NOT_AT_ROOT}
    properties = dict(properties_of(flat))
    required = list(flat.pop("required")) if isinstance(flat.get("required"), list) else []
    flat.pop("required", None)

    parts = [_flattened(part, document, seen) for part in node.get("allOf") or ()]
    if isinstance(reference := node.get("$ref"), str) and reference not in seen:
        parts.append(_flattened(pointed_at(document, reference), document, seen | {reference}))
    for key in ("anyOf", "oneOf"):
        if options := options_of(node, key):
            parts.append(_either([_flattened(option, document, seen) for option in options]))
    for part in parts:
        for name, value in part["properties"].items():
            known = properties.setdefault(name, value)
            if known != value:
                properties[name] = {"allOf": [known, value]}
        required += part.get("required", ())
        if "description" in part:
            flat["description"] = f"{flat.get('description', '')} {part['description']}".lstrip()
    flat |= {"type": "object", "properties": properties}
    return flat | {"required": list(dict.fromkeys(required))} if required else flat


def _either(options: list[Json]) -> Json:
    """One object that allows what any of these objects allows."""
    forms: dict[str, list[Any]] = {}
    for option in options:
        for name, value in option["properties"].items():
            if value not in forms.setdefault(name, []):
                forms[name].append(value)
    needs = [option.get("required", []) for option in options]
    merged: Json = {
        "properties": {name: f[0] if len(f) == 1 else {"anyOf": f} for name, f in forms.items()},
        "required": [name for name in needs[0] if all(name in need for need in needs)],
    }
    if all(len(need) > len(merged["required"]) for need in needs):
        sets = dict.fromkeys(f"({', '.join(legal_properties(need))})" for need in needs)
        merged["description"] = f"Give {' or '.join(sets)}."
    return merged


def _with_references_kept(root: Json, original: Json) -> Json:
    """References into the parts of the root that moved are pointed at a copy of the original."""

    def repoint(node: Json) -> Json:
        reference = node.get("$ref")
        if isinstance(reference, str) and re.match(r"#($|/(?!\$defs/|definitions/))", reference):
            node["$ref"] = f"#/$defs/{_ORIGINAL}{reference[1:]}"
        return node

    repointed = rewrite(root, repoint)
    if repointed != root:
        copy = {k: v for k, v in original.items() if k[:1] != "$" or k == "$ref"}
        repointed.setdefault("$defs", {})[_ORIGINAL] = rewrite(copy, repoint)
    return repointed
