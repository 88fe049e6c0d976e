"""Finds the one JSON value in an answer, in linear time.

A model that is only asked for JSON, and not held to it, may fence it or put a sentence round it.
Where there are two values, or one that is broken, nothing is picked.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from yoagent._support import jsonio

_FENCE = "```"
_OPENING = r"[{\[]"
_STRING_OR_BRACKET = r'(?s)"(?:[^"\\]++|\\.)*+"?|[{}\[\]]'


def find_json(text: str) -> Any:
    """The JSON value in `text`. Raises `ValueError` unless there is exactly one."""
    try:
        return _decode(text)
    except ValueError as error:
        problem = error
    parts = text.split(_FENCE, 3)
    has_one_fence = len(parts) in (2, 3)  # closed or not
    if has_one_fence and not re.match(_OPENING, text.lstrip()):
        with suppress(ValueError):
            return _decode(re.sub(r"\A(?i:json)", "", parts[1]))
    found = [text[start:end] for start, end in _bracketed(text) if _is_data(text, start, end)]
    if len(set(found)) > 1:
        raise ValueError(f"it holds {len(found)} JSON values, and must hold one")
    if not found:
        raise problem
    return _decode(found[0])


def _decode(text: str) -> Any:
    return jsonio.decode(text, allow_line_breaks=True)


def _bracketed(text: str) -> Iterator[tuple[int, int]]:
    """The span of each outermost pair of brackets. One that is never closed runs to the end."""
    openings, tokens, end = re.compile(_OPENING), re.compile(_STRING_OR_BRACKET), 0
    while opening := openings.search(text, end):
        depth, end = 0, len(text)
        for token in tokens.finditer(text, opening.start()):
            depth += (token[0] in "{[") - (token[0] in "}]")
            if depth == 0:
                end = token.end()
                break
        yield opening.start(), end


def _is_data(text: str, start: int, end: int) -> bool:
    """Tells JSON, broken or not, from the brackets of prose, such as `{name}` or `[1]`."""
    span = text[start:end]
    if span.startswith("{"):
        return '"' in span or ":" in span or span == "{}"
    if '"' in span:
        return True
    before = text[max(start - 80, 0) : start].rstrip(" \t")
    after = text[end : end + 80].lstrip(" \t.")
    stands_alone = before[-1:] in ("", "\n", ":", ".") and after[:1] in ("", "\r", "\n")
    is_list_at_end = "," in span and not after.strip()
    return stands_alone or is_list_at_end
