"""Checks an image before it is attached: one that a vendor refuses fails every later request."""

from typing import BinaryIO

from yoagent import Image, ToolError
from yoagent._support import media
from yoagent._support.images import image_size

MAX_BYTES = 3_750_000  # 5 MB once in base64
MAX_SIDE = 8000

_TYPES = ("image/png", "image/jpeg", "image/webp")


def image_type(head: bytes) -> str | None:
    kind = media.sniff(head)
    return kind if kind in _TYPES else None


def read_image(path: str, stream: BinaryIO, mime_type: str) -> Image:
    data = stream.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise ToolError(f"{path} is an image of over {MAX_BYTES / 1e6} MB. Read a smaller copy.")
    size = image_size(data)
    is_cut_short = mime_type == "image/png" and b"IEND" not in data
    if size is None or 0 in size or is_cut_short:
        raise ToolError(f"{path} starts like an {mime_type} file, but is damaged or cut short.")
    if max(size) > MAX_SIDE:
        raise ToolError(
            f"{path} is {size[0]}x{size[1]} pixels, and the limit is {MAX_SIDE} a side. "
            "Read a smaller copy."
        )
    return Image(data, mime_type)
