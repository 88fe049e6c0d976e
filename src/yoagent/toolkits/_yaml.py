"""YAML as its authors mean it, within stated limits."""

import re
from collections.abc import Iterable
from typing import Any

from yoagent import ConfigError
from yoagent._support.extras import require

MAX_DEPTH = 200
MAX_VALUES = 5_000_000  # with every alias written out

TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep, or contains itself"
TOO_MANY = f"has more than {MAX_VALUES:,} values once its aliases are expanded"
_WORDS = {"": None, "~": None} | {
    spelling: value
    for word, value in {"null": None, "true": True, "false": False}.items()
    for spelling in (word, word.title(), word.upper())
}
_NUMBER = re.compile(r"[-+]?(?:(?:0|[1-9][0-9]{0,99})(\.[0-9]*)?|(\.[0-9]+))([eE][-+]?[0-9]{1,2})?")


def parse_yaml(text: str, name: str, extra: str) -> Any:
    yaml = require("yaml", extra)
    # Descriptions pasted from elsewhere hold control characters that YAML forbids.
    text = re.sub("[\x7f-\x9f]", " ", text)
    try:
        return _compose(yaml.parse(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader)), name)
    except yaml.YAMLError as error:
        problem = re.sub(r'\s+in "<[^>]*>",', " at", str(error))
        raise ConfigError(f"{name} is not valid YAML: {'; '.join(problem.splitlines())}") from None


def _compose(events: Iterable[Any], name: str) -> Any:
    """PyYAML's own loader follows YAML 1.1, where `no` is false, and it has no limits."""
    anchors: dict[str, tuple[Any, int]] = {}
    parents: list[tuple[list[Any], Any, int]] = []
    items: list[Any] = []
    in_mapping, count = False, 0

    def refuse(problem: str) -> ConfigError:
        return ConfigError(f"{name} {problem}, at line {event.start_mark.line + 1}.")

    for event in events:
        kind = type(event).__name__
        anchor, size = getattr(event, "anchor", None), 1
        if kind == "ScalarEvent":
            is_key = in_mapping and len(items) % 2 == 0
            is_text = is_key or event.style or (event.tag or "").endswith(":str")
            value = event.value if is_text else _scalar(event.value)
            count += 1
        elif kind in ("MappingStartEvent", "SequenceStartEvent"):
            if len(parents) == MAX_DEPTH:
                raise refuse(TOO_DEEP)
            parents.append((items, (anchor, in_mapping), count))
            items, in_mapping, count = [], kind == "MappingStartEvent", count + 1
            continue
        elif kind in ("MappingEndEvent", "SequenceEndEvent"):
            value = _mapping(items) if in_mapping else items
            items, (anchor, in_mapping), before = parents.pop()
            size = count - before
        elif kind == "AliasEvent":
            if anchor not in anchors:
                raise refuse(f"uses the alias *{anchor} before its anchor is complete")
            value, size = anchors[anchor]
            count += size
        else:
            continue
        if count > MAX_VALUES:
            raise refuse(TOO_MANY)
        if anchor:
            anchors[anchor] = value, size
        if in_mapping and len(items) % 2 == 0 and isinstance(value, dict | list):
            raise refuse("has a key that is not text. Quote a value that starts with a brace")
        items.append(value)
    documents = [item for item in items if item is not None]
    if len(documents) > 1:
        raise ConfigError(f"{name} holds {len(documents)} YAML documents. Keep only the spec.")
    return documents[0] if documents else None


def _scalar(text: str) -> Any:
    if number := _NUMBER.fullmatch(text):
        return float(text) if number.lastindex else int(text)
    return _WORDS.get(text, text)


def _mapping(items: list[Any]) -> dict[str, Any]:
    mapping = dict(zip(map(str, items[::2]), items[1::2], strict=True))
    merged = mapping.pop("<<", [])
    for source in merged if isinstance(merged, list) else [merged]:
        if isinstance(source, dict):
            mapping = source | mapping
    return mapping
