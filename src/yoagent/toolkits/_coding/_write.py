"""`write_file`, and the atomic write beneath it."""

import errno
import os
import stat
from pathlib import Path

from yoagent import Tool, ToolContext, ToolError, ToolResult, tool
from yoagent._support import jsonio, platforms
from yoagent.toolkits._coding._readings import Reading, Readings
from yoagent.toolkits._coding._workspace import Workspace


def write_tool(workspace: Workspace, readings: Readings) -> Tool:
    def write_file(context: ToolContext, path: str, content: str) -> ToolResult:
        """Create a file, with its folders, or replace all of its content."""
        data = jsonio.well_formed(content).encode()
        with workspace.locked_file(path) as file:
            if file.exists() and readings.is_partly_read(context, file):
                raise ToolError(
                    f"You have read only part of {path}, so writing it would lose the rest. "
                    "Use edit_file, or first read all of it, if no line is too long to show."
                )
            context.cancel.raise_if_cancelled()
            if not file.parent.exists():
                file.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(file, data)
            metadata = readings.note(context, Reading.of_write(file))
        return ToolResult(f"Wrote {len(data)} bytes to {path}.", metadata=metadata)

    return tool(write_file)


def write_atomically(file: Path, data: bytes) -> None:
    """Replace a file in one step, so that nobody sees a part. Its mode and owner stay."""
    try:
        old = file.stat()
    except FileNotFoundError:
        old = None
    if old and not os.access(file, os.W_OK):  # a rename would go through regardless
        raise PermissionError(errno.EACCES, "the file is read-only")

    draft = file.with_name(f".yoagent-{os.urandom(8).hex()}.tmp")
    mode = 0o600 if old else 0o666  # less the umask
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as stream:
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())
        if old:
            platforms.copy_owner(old, draft)
            draft.chmod(stat.S_IMODE(old.st_mode))
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)
