"""Reading within one skill's folder."""

import os
from pathlib import Path

from yoagent import ToolError
from yoagent._support import paths

MAX_FILE_BYTES = 2**20


def read_inside(folder: Path, path: str) -> str:
    """A file's text, or a folder's names. `folder` has no links in it. Errors give only a cause."""
    if objection := paths.objection(path, [folder]):
        raise ToolError(objection)
    try:
        # The first check is lenient, so that the answer never tells what exists outside.
        for strict in (False, True):
            real = Path(os.path.realpath(folder / path, strict=strict))
            if not real.is_relative_to(folder):
                raise ToolError("it leads outside the skill's folder")
        if real.is_dir():
            return "\n".join(sorted(item.name + "/" * item.is_dir() for item in real.iterdir()))
        if not real.is_file():
            raise ToolError("it is not a regular file")
        with real.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise ToolError(f"it is over the limit of {MAX_FILE_BYTES >> 20} MiB")
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ToolError("it is not UTF-8 text") from None
    except (OSError, ValueError) as error:
        raise ToolError(getattr(error, "strerror", None) or str(error)) from None
    if "\0" in text:
        raise ToolError("it is not UTF-8 text")
    return text.replace("\r\n", "\n").replace("\r", "\n")
