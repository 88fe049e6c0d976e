"""Checks an image before it is attached: one that a vendor refuses fails every later request."""

import struct
from typing import BinaryIO

from yoagent import Image, ToolError
from yoagent._support import media

MAX_BYTES = 3_750_000  # 5 MB once in base64
MAX_SIDE = 8000

_JPEG_FRAME_MARKERS = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}


def image_type(head: bytes) -> str | None:
    kind = media.sniff(head)
    return kind if kind in _MEASURES else None


def read_image(path: str, stream: BinaryIO, mime_type: str) -> Image:
    data = stream.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise ToolError(f"{path} is an image of over {MAX_BYTES / 1e6} MB. Read a smaller copy.")
    try:
        size = _MEASURES[mime_type](data)
    except (IndexError, struct.error):
        size = None
    if size is None or 0 in size:
        raise ToolError(f"{path} starts like an {mime_type} file, but is damaged or cut short.")
    if max(size) > MAX_SIDE:
        raise ToolError(
            f"{path} is {size[0]}x{size[1]} pixels, and the limit is {MAX_SIDE} a side. "
            "Read a smaller copy."
        )
    return Image(data, mime_type)


def _png_size(data: bytes) -> tuple[int, int] | None:
    chunk, width, height = struct.unpack_from(">4sII", data, 12)
    return (width, height) if chunk == b"IHDR" and b"IEND" in data else None


def _jpeg_size(data: bytes) -> tuple[int, int] | None:
    position = 2
    while data[position] == 0xFF:
        marker, length = struct.unpack_from(">BH", data, position + 1)
        if marker in _JPEG_FRAME_MARKERS:
            height, width = struct.unpack_from(">HH", data, position + 5)
            return (width, height) if b"\xff\xd9" in data[position:] else None
        position += 1 if marker == 0xFF else 2 + length  # 0xFF is padding
    return None


def _webp_size(data: bytes) -> tuple[int, int] | None:
    length, chunk = struct.unpack_from("<I4x4s", data, 4)
    if len(data) < 8 + length:
        return None
    if chunk == b"VP8 ":
        width, height = struct.unpack_from("<HH", data, 26)
        return width & 0x3FFF, height & 0x3FFF
    if chunk == b"VP8L":
        (bits,) = struct.unpack_from("<I", data, 21)
        return (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1
    if chunk == b"VP8X":
        width, height = struct.unpack_from("3s3s", data, 24)
        return int.from_bytes(width, "little") + 1, int.from_bytes(height, "little") + 1
    return None


_MEASURES = {"image/png": _png_size, "image/jpeg": _jpeg_size, "image/webp": _webp_size}
