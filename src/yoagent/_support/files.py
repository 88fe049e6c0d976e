"""Replaces a file in one step."""

import os
import stat
from pathlib import Path

from yoagent._support import platforms


def write_atomically(file: Path, data: bytes) -> None:
    """Replace a file in one step, so that nobody sees a part. Its permissions stay."""
    try:
        old = file.stat()
    except FileNotFoundError:
        old = None
        file.parent.mkdir(parents=True, exist_ok=True)

    draft = file.with_name(f".yoagent-{os.urandom(8).hex()}.tmp")
    mode = 0o600 if old else 0o666  # less the umask
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as stream:
            if old:  # first, so that the draft is never more readable than the file
                platforms.copy_acl(file, draft)
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())
        if old:
            platforms.copy_owner(old, draft)
            draft.chmod(stat.S_IMODE(old.st_mode))
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)
