"""`list_files` and `search`.

A regular expression can backtrack for years while it holds the GIL, and no thread can stop it.
So the scan runs in a child process, which can be killed, wherever one can be started.
"""

import json
import os
import re
import subprocess
import sys
from typing import Annotated

from msgspec import Meta

from yoagent import CancellationToken, Tool, ToolContext, ToolError, tool
from yoagent._support import platforms
from yoagent._support.threads import run_blocking
from yoagent.toolkits._coding import _scan
from yoagent.toolkits._coding._scan import HEAD_BYTES, Query, ScanError
from yoagent.toolkits._coding._workspace import Workspace, require_text

LIST_RESULTS = 200
LIST_SECONDS = 10.0
SEARCH_RESULTS = 50
SEARCH_SECONDS = 30.0


def list_tool(workspace: Workspace) -> Tool:
    async def list_files(
        context: ToolContext,
        path: str = ".",
        pattern: str | None = None,
        max_depth: Annotated[int, Meta(ge=1)] = 3,
    ) -> str:
        """List files and folders.

        Args:
            pattern: Glob, such as *.py
        """
        query = Query(
            root=str(workspace.root),
            start=_start(workspace, path),
            glob=pattern or "*",
            max_results=LIST_RESULTS,
            seconds=LIST_SECONDS,
            max_depth=max_depth,
        )
        found = await _run(query, context.cancel)
        lines = sorted(found[:LIST_RESULTS])
        if len(found) > LIST_RESULTS:
            lines.append(f"[Stopped at {LIST_RESULTS} entries. Narrow path or pattern.]")
        return "\n".join(lines) or f"No files found within max_depth={max_depth}."

    return tool(list_files, read_only=True)


def search_tool(workspace: Workspace) -> Tool:
    async def search(
        context: ToolContext,
        pattern: str,
        path: str = ".",
        include: str | None = None,
        case_sensitive: bool = False,
    ) -> str:
        """Find lines in text files.

        Args:
            pattern: Python regular expression.
            include: Glob of files to search, such as *.py
        """
        query = Query(
            root=str(workspace.root),
            start=_start(workspace, path),
            glob=include or "*",
            max_results=SEARCH_RESULTS,
            seconds=SEARCH_SECONDS,
            regex=pattern,
            case_sensitive=case_sensitive,
        )
        if os.path.isfile(query.start):  # skipping it in silence would read as "no matches"
            with open(query.start, "rb") as file:  # noqa: ASYNC230
                require_text(path, file.read(HEAD_BYTES))
        lines = await _run(query, context.cancel)
        if len(lines) > SEARCH_RESULTS:
            lines[-1] = f"[Stopped at {SEARCH_RESULTS} matches. Narrow pattern, path or include.]"
        return "\n".join(lines) or "No matches."

    return tool(search, read_only=True)


def _start(workspace: Workspace, path: str) -> str:
    start = workspace.resolve(path)
    if not (os.path.isdir(start) or os.path.isfile(start)):
        raise ToolError(f"{path} does not exist, or is not a folder or a regular file.")
    if not os.access(start, os.R_OK):
        raise ToolError(f"Cannot use {path}: Permission denied.")
    return str(start)


async def _run(query: Query, cancel: CancellationToken) -> list[str]:
    scan = _scan_in_child if platforms.can_start_python() else _scan_here
    try:
        with cancel.scope():
            return await scan(query)
    except (TimeoutError, subprocess.TimeoutExpired):
        raise ToolError(
            f"Timed out after {query.seconds:g} s. Narrow the path, or simplify the pattern."
        ) from None
    except ScanError as error:
        raise ToolError(str(error)) from None


async def _scan_in_child(query: Query) -> list[str]:
    abandoned = CancellationToken()
    try:
        return await run_blocking(lambda: _ask_child(query, abandoned))
    finally:
        abandoned.cancel()


def _ask_child(query: Query, abandoned: CancellationToken) -> list[str]:
    command, pipe = [sys.executable, "-I", "-S", _scan.__file__], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe) as child:
        abandoned.on_cancel(child.kill)
        try:
            output, errors = child.communicate(json.dumps(query).encode(), query.seconds)
        finally:
            child.kill()
    if child.returncode:
        raise ScanError(errors.decode(errors="replace").strip() or "The scan was killed.")
    results: list[str] = json.loads(output)
    return results


async def _scan_here(query: Query) -> list[str]:
    """Nothing can stop a match here, so refuse the form that makes one take exponential time."""
    if re.search(r"\)[*+{]", re.sub(r"\\.", "_", query.regex or "")):
        raise ScanError("A repeated group, such as (a+)+, cannot run here. Simplify the pattern.")
    return await run_blocking(lambda: _scan.scan(query, query.seconds))
