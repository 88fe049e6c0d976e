"""`write_file`: a new file, or new content for one that the model has read in full."""

import re
from pathlib import Path

from yoagent import Tool, ToolContext, ToolError, ToolResult, tool
from yoagent._support import jsonio
from yoagent.toolkits._coding._buffers import Contents
from yoagent.toolkits._coding._changes import FileChange, content_to_change, is_utf8, with_bom_of
from yoagent.toolkits._coding._folders import Folders, require_text
from yoagent.toolkits._coding._readings import Reading, Readings, in_window, version_of
from yoagent.toolkits._coding._scan import HEAD_BYTES

LINE_ENDING = re.compile(rb"\r\n?|\n")


def write_tool(folders: Folders, readings: Readings, contents: Contents) -> Tool:
    def write_file(context: ToolContext, path: str, content: str) -> ToolResult:
        """Create a file, with its folders, or replace all of one that you have read."""
        with folders.locked_file(path, to_write=True) as file:
            seen = readings.of(file, in_window(context))
            change = plan_write(path, file, content, seen, contents.in_editor(file))
            context.cancel.raise_if_cancelled()
            contents.write(file, change.after)
            metadata = readings.note(context, Reading.of_write(file, change.after))
            note = contents.note_on(file)
        return ToolResult(f"Wrote {len(change.after)} bytes to {path}.{note}", metadata=metadata)

    return tool(write_file)


def plan_write(
    path: str, file: Path, content: str, seen: Reading | None, in_editor: bytes | None
) -> FileChange:
    """The change that a write would make. Raises `ToolError` if it would lose anything."""
    data = jsonio.well_formed(content).encode()
    if in_editor is None and not file.exists():
        if in_the_way := next(filter(Path.is_file, file.parents), None):
            raise ToolError(f"Cannot create {path}: {in_the_way.name} is a file, not a folder.")
        return FileChange(file, None, data)
    if not (before := content_to_change(path, file, in_editor)):
        return FileChange(file, before, data)
    require_text(path, before[:HEAD_BYTES])
    if seen is None:
        raise ToolError(
            f"{path} exists, and you have not read it, or no longer have it in view. "
            "Read it first, or use edit_file."
        )
    if seen.version != version_of(before):
        raise ToolError(f"{path} has changed since you read it. Read it again, or use edit_file.")
    if seen.is_partial:
        raise ToolError(
            f"You have read only part of {path}, so writing it would lose the rest. Use edit_file, "
            "or first read all of it, with a limit so small that nothing is truncated."
        )
    return FileChange(file, before, _in_form_of(path, before, data))


def _in_form_of(path: str, before: bytes, data: bytes) -> bytes:
    """`data` with the byte order mark and line endings that `read_file` does not show."""
    if not is_utf8(before):
        raise ToolError(
            f"{path} is not UTF-8, so you have not seen its real characters. "
            "Use edit_file, which keeps every other byte."
        )
    endings = set(LINE_ENDING.findall(before))
    if len(endings) > 1:
        raise ToolError(f"{path} has mixed line endings. Use edit_file, which keeps them.")
    if endings - {b"\n"}:
        data = LINE_ENDING.sub(endings.pop(), data)
    return with_bom_of(before, data)
