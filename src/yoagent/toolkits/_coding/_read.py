"""`read_file`: a page of numbered lines, or an image."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, BinaryIO, NamedTuple, TextIO

from msgspec import Meta

from yoagent import CancellationToken, Image, Tool, ToolContext, ToolError, ToolResult, tool
from yoagent.toolkits._coding._buffers import Contents
from yoagent.toolkits._coding._changes import MAX_FILE_BYTES
from yoagent.toolkits._coding._folders import Folders, require_text
from yoagent.toolkits._coding._readings import Reading, Readings, version_of
from yoagent.toolkits._coding._scan import HEAD_BYTES
from yoagent.toolkits._images import image_type, read_image

PAGE_LINES = 500
PAGE_CHARACTERS = 45_000  # under the size at which a result is cut
LINE_CHARACTERS = 2000
LARGE_FILE_BYTES = 1024 * 1024

Positive = Annotated[int, Meta(ge=1)]


class _Page(NamedTuple):
    text: str
    whole_lines: list[int]
    """The numbers of the lines that are shown uncut."""
    line_count: int
    """How many lines the file has, at least."""


def read_tool(folders: Folders, readings: Readings, contents: Contents) -> Tool:
    def read_file(
        context: ToolContext,
        path: str,
        offset: Positive | None = None,
        limit: Positive | None = None,
    ) -> ToolResult | Image:
        """Read a text file as numbered lines, or view a PNG, JPEG or WebP image.

        Args:
            offset: First line, from 1.
            limit: Number of lines; 500 by default.
        """
        with folders.locked_file(path) as file, _open(file, contents) as stream:
            size = stream.seek(0, io.SEEK_END)
            stream.seek(0)
            head = stream.read(HEAD_BYTES)
            stream.seek(0)
            if mime_type := image_type(head):
                return read_image(path, stream, mime_type)
            require_text(path, head)
            if size > LARGE_FILE_BYTES and offset is None and limit is None:
                raise ToolError(
                    f"{path} is over 1 MB ({size:,} bytes). "
                    "Give offset or limit to read a part, or use search."
                )
            # Taken first, so that a change made during the read counts as one made after it.
            version = version_of(stream.read()) if size <= MAX_FILE_BYTES else "large"
            stream.seek(0)
            with io.TextIOWrapper(stream, encoding="utf-8-sig", errors="replace") as text:
                page = _read_page(text, offset or 1, limit or PAGE_LINES, context.cancel)
            reading = Reading.of_lines(file, version, page.whole_lines, page.line_count)
            note = contents.note_on(file)
            return ToolResult(page.text + note, metadata=readings.note(context, reading))

    return tool(read_file, read_only=True)


def _open(file: Path, contents: Contents) -> BinaryIO:
    in_editor = contents.in_editor(file)
    return file.open("rb") if in_editor is None else io.BytesIO(in_editor)


def _read_page(text: TextIO, first: int, limit: int, cancel: CancellationToken) -> _Page:
    page: list[str] = []
    whole_lines: list[int] = []
    last = characters = 0
    for last, line in enumerate(_clipped_lines(text, cancel), 1):
        if last < first:
            continue
        if len(line) > LINE_CHARACTERS:
            line = f"{line[:LINE_CHARACTERS]} [... line cut at {LINE_CHARACTERS} characters]"
        else:
            whole_lines.append(last)
        page.append(f"{last}\t{line}")
        characters += len(page[-1])
        if len(page) == limit or characters >= PAGE_CHARACTERS:
            break
    if last == 0:
        return _Page("[The file is empty.]", [], 0)
    if not page:
        raise ToolError(f"offset {first} is past the end: the last line is {last}.")

    rest = text.read(LARGE_FILE_BYTES)  # a huge file is not worth reading just to count its lines
    line_count = last
    if rest:
        line_count += rest.removesuffix("\n").count("\n") + 1
        total = f"at least {line_count}" if text.read(1) else line_count
        page.append(f"[Lines {first}-{last} of {total}. Continue with offset={last + 1}.]")
    return _Page("\n".join(page), whole_lines, line_count)


def _clipped_lines(text: TextIO, cancel: CancellationToken) -> Iterator[str]:
    """Each line, up to one character past the limit. The rest is never held in memory."""
    while line := text.readline(LINE_CHARACTERS + 1):
        piece = line
        while piece and not piece.endswith("\n") and not cancel.cancelled:
            piece = text.readline(LARGE_FILE_BYTES)
        cancel.raise_if_cancelled()
        yield line.removesuffix("\n")
