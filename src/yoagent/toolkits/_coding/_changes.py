"""A change to one file, which is planned before it is made."""

import errno
import os
from codecs import BOM_UTF8
from pathlib import Path

from msgspec import Struct

from yoagent import ToolError

MAX_FILE_BYTES = 16 * 1024 * 1024


class FileChange(Struct, frozen=True):
    """What a call does to one file."""

    path: Path
    before: bytes | None
    """None for a new file."""
    after: bytes


def content_to_change(path: str, file: Path, in_editor: bytes | None) -> bytes:
    """The bytes of a file that is about to be replaced."""
    if in_editor is not None and not file.exists():
        return in_editor
    if file.stat().st_size > MAX_FILE_BYTES:
        raise ToolError(f"{path} is over {MAX_FILE_BYTES >> 20} MB. Use bash to change it.")
    if not os.access(file, os.W_OK):  # a rename would go through regardless
        raise PermissionError(errno.EACCES, "the file is read-only")
    return file.read_bytes() if in_editor is None else in_editor


def with_bom_of(original: bytes, data: bytes) -> bytes:
    """`data`, with a byte order mark if `original` has one."""
    return BOM_UTF8 + data.removeprefix(BOM_UTF8) if original.startswith(BOM_UTF8) else data


def is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True
