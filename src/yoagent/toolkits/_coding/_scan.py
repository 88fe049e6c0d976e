"""Walks a folder for `list_files` and `search`.

This file also runs as the script of a child process, so it imports only the standard library.
"""

import io
import json
import os
import re
import sys
import time
import warnings
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path
from typing import NamedTuple

HEAD_BYTES = 8192  # a NUL among these marks a binary file
EXCERPT_CHARACTERS = 300
_PIECE_CHARACTERS = 1024 * 1024
_SKIPPED = {".git", "node_modules", "target", ".venv", "__pycache__"}
_SKIPPED |= {".mypy_cache", ".pytest_cache", ".ruff_cache"}


class Query(NamedTuple):
    """What to look for. Without `regex` the results are paths; with it, the lines that match."""

    root: str
    start: str
    glob: str
    max_results: int
    seconds: float
    max_depth: int = sys.maxsize
    regex: str | None = None
    case_sensitive: bool = False


class ScanError(Exception):
    """A failed scan. Its words are for the model."""


def scan(query: Query, seconds: float) -> list[str]:
    """The results, found within `seconds`. One past `max_results` shows that there are more."""
    return list(islice(_results(query, seconds), query.max_results + 1))


def _results(query: Query, seconds: float) -> Iterator[str]:
    deadline = time.monotonic() + seconds
    root = Path(query.root)
    regex = None if query.regex is None else _compile(query.regex, query.case_sensitive)
    globs = [("**", *Path(glob).parts) for glob in _expand_braces(query.glob)]
    for path in _walk(root, Path(query.start), query.max_depth):
        _check(deadline)
        name = path.relative_to(root)
        if not any(_matches(name.parts, glob) for glob in globs):
            continue
        if regex is None:
            yield name.as_posix() + ("/" if path.is_dir() else "")
        elif path.is_file():
            for number, excerpt in _matching_lines(path, regex, deadline):
                yield f"{name.as_posix()}:{number}:{excerpt}"


def _check(deadline: float) -> None:
    if time.monotonic() >= deadline:
        raise TimeoutError


def _compile(pattern: str, case_sensitive: bool) -> re.Pattern[str]:
    try:
        # Python only warns of [[:alpha:]], and then matches something else.
        with warnings.catch_warnings(action="error", category=FutureWarning):
            return re.compile(pattern, 0 if case_sensitive else re.IGNORECASE)
    except (re.error, FutureWarning, OverflowError, RecursionError) as error:
        raise ScanError(
            f"pattern is not a valid Python regular expression: {error}. "
            "Put a backslash before a character to match it literally."
        ) from None


def _walk(root: Path, start: Path, max_depth: int) -> Iterator[Path]:
    """Breadth first, so that a list that is cut short still shows the top levels."""
    if start.is_file():
        yield start
        return
    folders = deque([(start, 1)])
    while folders:
        folder, depth = folders.popleft()
        for path in _children(folder):
            with suppress(OSError):
                is_link = path.is_symlink()
                if is_link and not Path(os.path.realpath(path, strict=True)).is_relative_to(root):
                    continue
                if path.is_file():
                    yield path
                elif path.is_dir() and path.name not in _SKIPPED:
                    yield path
                    if depth < max_depth and not is_link:
                        folders.append((path, depth + 1))


def _children(folder: Path) -> list[Path]:
    try:
        return [folder / name for name in sorted(os.listdir(folder))]
    except OSError:
        return []


def _expand_braces(glob: str) -> Iterator[str]:
    if braces := re.search(r"\{([^{}]*,[^{}]*)\}", glob):
        for choice in braces[1].split(","):
            yield from _expand_braces(glob[: braces.start()] + choice + glob[braces.end() :])
    else:
        yield glob


def _matches(parts: Sequence[str], glob: Sequence[str]) -> bool:
    if not glob:
        return not parts
    if glob[0] == "**":
        return any(_matches(parts[skip:], glob[1:]) for skip in range(len(parts) + 1))
    return bool(parts) and fnmatchcase(parts[0], glob[0]) and _matches(parts[1:], glob[1:])


def _matching_lines(
    path: Path, regex: re.Pattern[str], deadline: float
) -> Iterator[tuple[int, str]]:
    with suppress(PermissionError, FileNotFoundError), path.open("rb") as stream:
        if b"\0" in stream.read(HEAD_BYTES):
            return
        stream.seek(0)
        with io.TextIOWrapper(stream, encoding="utf-8-sig", errors="replace") as text:
            number = 1
            while piece := text.readline(_PIECE_CHARACTERS):  # a longer line goes in pieces
                _check(deadline)
                line = piece.removesuffix("\n")
                if match := regex.search(line):
                    yield number, _excerpt(line, match.start())
                number += piece.endswith("\n")


def _excerpt(line: str, position: int) -> str:
    start = max(0, min(position - EXCERPT_CHARACTERS // 3, len(line) - EXCERPT_CHARACTERS))
    end = start + EXCERPT_CHARACTERS
    return ("..." if start else "") + line[start:end] + ("..." if end < len(line) else "")


def _main() -> None:
    import faulthandler

    query = Query(*json.load(sys.stdin))
    # The parent keeps the time limit. Should it die, this timer ends us: it needs no GIL.
    faulthandler.dump_traceback_later(query.seconds + 1, exit=True)
    try:
        json.dump(scan(query, float("inf")), sys.stdout)
    except ScanError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    _main()
