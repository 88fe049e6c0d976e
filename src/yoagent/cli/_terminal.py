"""Text for the user to read, in a form that a terminal cannot take for commands."""

import re
import sys
from collections.abc import Collection, Sequence

from yoagent import LimitError, ProviderError, YoagentError

# Control characters but tab and newline, and the marks that reorder or hide text.
_UNSAFE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u200b\u2028-\u202e\u2060\u2066-\u2069\ud800-\udfff]"
)

# The library's advice names keywords, where a user of the command has flags.
_FLAGS = {
    ". Pass base_url.": ". Give --openapi-url.",
    ". Pass base_url:": ". Give --openapi-url:",
    "Pass auth as a dict": "Give --openapi-auth SCHEME=VARIABLE",
    ", or pass `api_key`": "",
    " or pass `api_key`": "",
    ", pass `api_key`": "",
    "read_only=True": "--no-save",
}


def printable(text: str) -> str:
    """`text` with each unsafe character spelled out, so that a reader sees it was there."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str, width: int | None = None) -> str:
    line = printable(" ".join(text.split()))
    return line if width is None or len(line) <= width else line[: width - 3] + "..."


def note(message: str) -> None:
    """Print one line on stderr."""
    print(one_line(message), file=sys.stderr, flush=True)


def explain(error: Exception) -> str:
    """An error's message for a user of the command, who has flags and not keywords."""
    if isinstance(error, LimitError) and "budget" in str(error):
        return f"{str(error).partition('. ')[0]}. To go on, continue with a higher --budget."
    if isinstance(error, LimitError):  # the rest of its message is advice for programmers
        return f"{str(error).partition('. ')[0]}. Continue the conversation to go on."
    text = str(error) if isinstance(error, YoagentError) else f"{type(error).__name__}: {error}"
    for keyword, flag in _FLAGS.items():
        text = text.replace(keyword, flag)
    if isinstance(error, ProviderError) and error.request_id:
        text += f" (request id {error.request_id})"
    return text


def table(rows: Sequence[Sequence[str]]) -> str:
    cells = [[one_line(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def short_count(number: int) -> str:
    """A number to three digits, such as 950, 12.3k or 1M."""
    for size, letter in (1_000_000, "M"), (1_000, "k"):
        if number >= size * 0.9995:  # from here it would round up to 1000 of the smaller unit
            return f"{number / size:.3g}{letter}"
    return str(number)


def nearest(word: str, choices: Collection[str]) -> str:
    """The choice that is most like a mistyped word."""
    from difflib import get_close_matches

    return get_close_matches(word.lower()[:80], choices, n=1, cutoff=0)[0]


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
