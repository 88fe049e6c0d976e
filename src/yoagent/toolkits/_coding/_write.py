"""`write_file`, and the atomic write beneath it."""

import errno
import os
import stat
from pathlib import Path

from yoagent._support import jsonio, platforms
from yoagent.errors import ToolError
from yoagent.toolkits._coding._workspace import Workspace
from yoagent.tools import Tool, ToolContext, tool


def write_tool(workspace: Workspace) -> Tool:
    def write_file(context: ToolContext, path: str, content: str) -> str:
        """Create a file, with its folders, or replace all of its content."""
        data = jsonio.well_formed(content).encode()
        with workspace.locked_file(path) as file:
            reading = workspace.readings.get(file)
            if reading and reading.is_partial and file.exists():
                raise ToolError(
                    f"You have read only part of {path}, so writing it would lose the rest. "
                    "Use edit_file, or first read all of it, if no line is too long to show."
                )
            context.cancel.raise_if_cancelled()
            if not file.parent.exists():
                file.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(file, data)
            workspace.readings.pop(file, None)
        return f"Wrote {len(data)} bytes to {path}."

    return tool(write_file)


def write_atomically(file: Path, data: bytes) -> None:
    """A reader sees the old content or the new, never a part. The mode and owner stay."""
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
