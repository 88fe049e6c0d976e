"""A file's change as lines to show."""

from collections.abc import Iterator
from typing import NamedTuple

_MAX_COMPARED_LINES = 3000  # difflib is quadratic
_CONTEXT = 3


class DiffLine(NamedTuple):
    sign: str
    """`+`, `-`, a space, or nothing for a gap."""
    number: int
    text: str


def diff_of(before: bytes | None, after: bytes) -> list[DiffLine]:
    """The lines that differ, with some context. A binary file has no such lines."""
    if b"\0" in (before or b"") + after:
        return []
    old, new = (data.decode("utf-8-sig", "backslashreplace") for data in (before or b"", after))
    return list(_compare(*_with_visible_cr(old, new)))


def _with_visible_cr(before: str, after: str) -> list[str]:
    """Both texts, with CRLF as LF only if both use it throughout: a changed ending must show."""
    is_all_crlf = before and all(text.count("\n") == text.count("\r\n") for text in (before, after))
    return [text.replace("\r\n", "\n") if is_all_crlf else text for text in (before, after)]


def _compare(before: str, after: str) -> Iterator[DiffLine]:
    from difflib import SequenceMatcher

    old, new = (text.removesuffix("\n").split("\n") if text else [] for text in (before, after))
    start = max(_common_prefix_length(old, new) - _CONTEXT, 0)
    old, new = old[start:], new[start:]
    end = max(_common_prefix_length(old[::-1], new[::-1]) - _CONTEXT, 0)
    old, new = old[: len(old) - end], new[: len(new) - end]
    hunks = [[("replace", 0, len(old), 0, len(new))]]
    if len(old) + len(new) <= _MAX_COMPARED_LINES:
        hunks = [[*hunk] for hunk in SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT)]
    for index, hunk in enumerate(hunks):
        if index:
            yield DiffLine("", 0, "...")
        for tag, old_from, old_to, new_from, new_to in hunk:
            if tag != "equal":
                for at in range(old_from, old_to):
                    yield DiffLine("-", start + at + 1, old[at])
            for at in range(new_from, new_to):
                yield DiffLine(" " if tag == "equal" else "+", start + at + 1, new[at])


def _common_prefix_length(one: list[str], other: list[str]) -> int:
    length = min(len(one), len(other))
    return next((at for at in range(length) if one[at] != other[at]), length)
