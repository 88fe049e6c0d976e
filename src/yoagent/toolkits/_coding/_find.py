"""`list_files` and `search`.

A regular expression can backtrack for years while it holds the GIL, and no thread can stop it.
So lines are matched in a child process, which can be killed, wherever one can be started.
"""

import marshal
import os
import re
import subprocess
import warnings
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated, NamedTuple

from msgspec import Meta

from yoagent import CancellationToken, Tool, ToolContext, ToolError, tool
from yoagent._support import platforms
from yoagent._support.globs import Glob
from yoagent._support.text import converter
from yoagent._support.threads import run_blocking
from yoagent.toolkits._coding import _scan
from yoagent.toolkits._coding._folders import Folders, require_text
from yoagent.toolkits._coding._walk import Deadline, Tree

LIST_RESULTS = 200
LIST_SECONDS = 10.0
LIST_DEPTH = 3
SEARCH_RESULTS = 50
SEARCH_SECONDS = 30.0
_MAX_UNSEARCHED = 10  # how many UTF-16 files a result names
_FIRST_BATCH = 256  # files; each batch is eight times the last, so a common word is found early


class _Query(NamedTuple):
    regex: re.Pattern[str]
    context: int
    files_only: bool

    @property
    def limit(self) -> int:
        return LIST_RESULTS if self.files_only else SEARCH_RESULTS


def list_tool(folders: Folders) -> Tool:
    async def list_files(
        context: ToolContext,
        path: str = ".",
        pattern: str | None = None,
        max_depth: Annotated[int, Meta(ge=1)] | None = None,
    ) -> str:
        """List files and folders that git does not ignore.

        Args:
            pattern: Glob, such as *.py
            max_depth: 3 by default, and no limit with a pattern.
        """
        start, glob = _resolve_start(folders, path), _glob(folders, "pattern", pattern)
        depth = max_depth or (None if glob else LIST_DEPTH)

        def names(deadline: Deadline) -> Iterator[str]:
            if start.is_file():
                yield folders.name_of(start)
                return
            prefix = folders.prefix_of(start)
            for name, entry in Tree(folders, start, deadline).walk(depth):
                if _is_wanted(glob, prefix, name):
                    yield prefix + name + ("/" if entry.is_dir() else "")

        found = await _run_with_deadline(
            lambda deadline: list(islice(names(deadline), LIST_RESULTS + 1)),
            LIST_SECONDS,
            context.cancel,
        )
        lines = sorted(found[:LIST_RESULTS])
        if len(found) > LIST_RESULTS:
            lines.append(f"[Stopped at {LIST_RESULTS} entries. Narrow path or pattern.]")
        return "\n".join(lines) or f"No files found{f' within max_depth={depth}' if depth else ''}."

    return tool(list_files, read_only=True)


def search_tool(folders: Folders) -> Tool:
    async def search(
        call: ToolContext,
        pattern: str,
        path: str = ".",
        include: str | None = None,
        case_sensitive: bool = False,
        context: Annotated[int, Meta(ge=0, le=20)] = 0,
        files_only: bool = False,
    ) -> str:
        """Find lines in text files, leaving out those that git ignores and secret ones.

        Args:
            pattern: Python regular expression.
            include: Glob of files to search, such as *.py
            context: Lines to show before and after each match.
            files_only: Give only the names of the files that match.
        """
        start, glob = _resolve_start(folders, path), _glob(folders, "include", include)
        query = _Query(_compile(pattern, case_sensitive), 0 if files_only else context, files_only)

        def lines(deadline: Deadline) -> list[str]:
            if start.is_file():
                with folders.locked_file(path) as file, file.open("rb") as stream:
                    require_text(path, stream.read(_scan.HEAD_BYTES))  # or it would be "no matches"
                folder, names = start.parent, iter([start.name])
            else:
                folder, prefix = start, folders.prefix_of(start)
                tree = Tree(folders, start, deadline)
                names = (
                    name
                    for name in tree.files_that_may_match(pattern, case_sensitive, glob)
                    if _is_wanted(glob, prefix, name) and not folders.is_secret(f"{start}/{name}")
                )
            found = _scan_in_batches(folder, names, query, deadline)
            prefix = folders.prefix_of(folder)
            matches = list(_as_lines(found, prefix, query)) or ["No matches."]
            unsearched = [prefix + name for name, its_lines in found if not its_lines]
            return [*matches, _note_on_utf16(unsearched)] if unsearched else matches

        return "\n".join(await _run_with_deadline(lines, SEARCH_SECONDS, call.cancel))

    return tool(search, read_only=True)


def _resolve_start(folders: Folders, path: str) -> Path:
    start = folders.resolve(path)
    if not (os.path.isdir(start) or os.path.isfile(start)):
        raise ToolError(f"{path} does not exist, or is not a folder or a regular file.")
    if not os.access(start, os.R_OK):
        raise ToolError(f"Cannot use {path}: Permission denied.")
    return start


def _glob(folders: Folders, parameter: str, text: str | None) -> Glob | None:
    try:
        for root in (f"{folders.root.as_posix()}/", f"{folders.root}{os.sep}"):
            text = text and text.replace(root, "./")
        return Glob(text) if text else None
    except ValueError as error:
        raise ToolError(
            f"{parameter} is not a valid glob: {error}. Write it like src/**/*.{{ts,tsx}}."
        ) from None


def _is_wanted(glob: Glob | None, prefix: str, name: str) -> bool:
    """Whether a name matches the glob, which may be meant from the working folder or `path`."""
    return glob is None or glob.matches(prefix + name) or glob.matches(name)


def _compile(pattern: str, case_sensitive: bool) -> re.Pattern[str]:
    # Where nothing can stop a match, refuse the form that makes one take exponential time.
    repeats_a_group = re.search(r"\)[*+{]", re.sub(r"\\.", "_", pattern))
    if repeats_a_group and not platforms.can_start_python():
        raise ToolError("A repeated group, such as (a+)+, cannot run here. Simplify the pattern.")
    try:
        # Python only warns of [[:alpha:]], and then matches something else.
        with warnings.catch_warnings(action="error", category=FutureWarning):
            return re.compile(pattern, 0 if case_sensitive else re.IGNORECASE)
    except (re.error, FutureWarning, OverflowError, RecursionError) as error:
        raise ToolError(
            f"pattern is not a valid Python regular expression: {error}. "
            "Put a backslash before a character to match it literally."
        ) from None


async def _run_with_deadline(
    work: Callable[[Deadline], list[str]], seconds: float, cancel: CancellationToken
) -> list[str]:
    deadline = Deadline(seconds)
    try:
        with cancel.scope():
            return await run_blocking(lambda: work(deadline))
    except (TimeoutError, subprocess.TimeoutExpired):
        raise ToolError(
            f"Timed out after {seconds:g} s. Narrow the path, or simplify the pattern."
        ) from None
    finally:
        deadline.abandoned.cancel()


def _scan_in_batches(
    folder: Path, names: Iterator[str], query: _Query, deadline: Deadline
) -> _scan.Found:
    """The matches in the files, up to one more than is shown, which tells that there are more."""
    found: _scan.Found = []
    wanted, size = query.limit + 1, _FIRST_BATCH
    while wanted and (batch := list(islice(names, size))):
        more = _scan_files(folder, batch, query, wanted, deadline)
        found += more
        wanted -= sum(is_match for _, lines in more for _, is_match, _ in lines)
        size *= 8
    return found


def _scan_files(
    folder: Path, names: list[str], query: _Query, limit: int, deadline: Deadline
) -> _scan.Found:
    regex, seconds = query.regex, deadline.seconds_left()
    search = regex.pattern, int(regex.flags), query.context, limit, query.files_only
    arguments = str(folder), names, *search, seconds
    if not platforms.can_start_python():
        return _scan.scan(*arguments)
    command = [platforms.python(), "-I", "-S", _scan.__file__]
    code, output, errors = deadline.run(command, marshal.dumps(arguments), folder)
    if code:
        raise ToolError(errors.decode(errors="replace").strip() or "The search was killed.")
    found: _scan.Found = marshal.loads(output)
    return found


def _as_lines(found: _scan.Found, prefix: str, query: _Query) -> Iterator[str]:
    """The matches as grep prints them: `:` for a match, `-` for context, `--` between groups."""
    matches, last = 0, None
    for name, lines in found:
        for number, is_match, text in lines:
            matches += is_match
            if matches > query.limit:
                kind = "files" if query.files_only else "matches"
                yield f"[Stopped at {query.limit} {kind}. Narrow pattern, path or include.]"
                return
            if query.context and last not in (None, (name, number - 1)):
                yield "--"
            last, mark = (name, number), ":" if is_match else "-"
            yield prefix + name + ("" if query.files_only else f"{mark}{number}{mark}{text}")


def _note_on_utf16(names: list[str]) -> str:
    listed = ", ".join(names[:_MAX_UNSEARCHED])
    if len(names) > _MAX_UNSEARCHED:
        listed += f" and {len(names) - _MAX_UNSEARCHED} more"
    return f"[UTF-16 text is not searched: {listed}. Convert it with {converter('UTF-16')}.]"
