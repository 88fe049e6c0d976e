"""Finds the lines that match a regular expression, in a list of files.

This file also runs as the script of a child process, so it imports little, and nothing of ours.
"""

import io
import marshal
import re
import sys
import time
from collections import deque
from collections.abc import Iterator

HEAD_BYTES = 8192  # a NUL among these marks a binary file
EXCERPT_CHARACTERS = 300
_PIECE_CHARACTERS = 1024 * 1024

Line = tuple[int, bool, str]  # its number, whether it matches, and its text
Found = list[tuple[str, list[Line]]]  # each file with a match, or with no lines if it is UTF-16


def scan(
    folder: str,
    names: list[str],
    pattern: str,
    flags: int,
    context: int,
    limit: int,
    files_only: bool,
    seconds: float,
) -> Found:
    """The first `limit` matches, with `context` lines round each. `files_only` takes one a file."""
    regex, deadline = re.compile(pattern, flags), time.monotonic() + seconds
    found: Found = []
    for name in names:
        try:
            lines = _lines_of(f"{folder}/{name}", deadline)
            wanted = list(_matches(lines, regex, context, 1 if files_only else limit))
        except UnicodeError:
            found.append((name, []))
            continue
        except TimeoutError:  # it is an OSError too
            raise
        except OSError:
            continue
        if wanted:
            found.append((name, wanted))
        limit -= sum(is_match for _, is_match, _ in wanted)
        if limit == 0:
            break
    return found


def _lines_of(path: str, deadline: float) -> Iterator[tuple[int, str]]:
    with open(path, "rb") as stream:
        head = stream.read(HEAD_BYTES)
        if head.startswith((b"\xff\xfe", b"\xfe\xff")):
            raise UnicodeError
        if b"\0" in head:
            return
        stream.seek(0)
        with io.TextIOWrapper(stream, encoding="utf-8-sig", errors="replace", newline="\n") as text:
            number = 1
            while piece := text.readline(_PIECE_CHARACTERS):  # a longer line goes in pieces
                if time.monotonic() >= deadline:
                    raise TimeoutError
                yield number, piece.removesuffix("\n").removesuffix("\r")
                number += piece.endswith("\n")


def _matches(
    lines: Iterator[tuple[int, str]], regex: re.Pattern[str], context: int, limit: int
) -> Iterator[Line]:
    above: deque[tuple[int, str]] = deque(maxlen=context)
    context_left = 0  # lines that are still to be shown after the last match
    for number, line in lines:
        if limit and (match := regex.search(line)):
            yield from ((at, False, _excerpt(text, 0)) for at, text in above)
            yield number, True, _excerpt(line, match.start())
            above.clear()
            limit, context_left = limit - 1, context
        elif context_left:
            yield number, False, _excerpt(line, 0)
            context_left -= 1
        elif limit:
            above.append((number, line))
        else:
            return


def _excerpt(line: str, position: int) -> str:
    start = max(0, min(position - EXCERPT_CHARACTERS // 3, len(line) - EXCERPT_CHARACTERS))
    end = start + EXCERPT_CHARACTERS
    return ("..." if start else "") + line[start:end] + ("..." if end < len(line) else "")


def _main() -> None:
    import faulthandler

    *arguments, seconds = marshal.loads(sys.stdin.buffer.read())
    # The parent keeps the time limit. Should it die, this timer ends us: it needs no GIL.
    faulthandler.dump_traceback_later(seconds + 1, exit=True)
    arguments.append(float("inf"))
    sys.stdout.buffer.write(marshal.dumps(scan(*arguments)))


if __name__ == "__main__":
    _main()
