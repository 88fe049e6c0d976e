"""Reads the files that a prompt mentions as `@path`."""

import os
import re
from contextlib import suppress
from pathlib import Path

from yoagent import ConfigError, File, Image
from yoagent._support.media import sniff
from yoagent._support.text import decode_text

_MENTION = re.compile(r'(?<!\S)@(?:"([^"\n]+)"|(\S+))')
_MAX_BYTES = 5 * 2**20


def attachments(prompt: str) -> list[Image | File]:
    """The files that a prompt mentions. An `@name` that is no file, as a decorator, is left."""
    names = []
    for quoted, bare in _MENTION.findall(prompt):
        spellings = [quoted] if quoted else [bare, bare.rstrip(".,;:!?)'\"")]
        existing = (name for name in spellings if os.path.isfile(os.path.expanduser(name)))
        if name := next(existing, None):
            names.append(name)
    return [_read(name) for name in dict.fromkeys(names)]


def _read(name: str) -> Image | File:
    path = os.path.expanduser(name)
    if os.path.getsize(path) > _MAX_BYTES:
        raise ConfigError(f"{name} is over 5 MiB. Name it without the @, and the model reads it.")
    with suppress(ConfigError):
        return Image.from_path(path)
    data = Path(path).read_bytes()
    if sniff(data) == "application/pdf":
        return File(data, "application/pdf", name)
    fix = "Only UTF-8 text, an image or a PDF can be attached. Convert it."
    return File(decode_text(data, name, fix=fix).encode(), "text/plain", name)
