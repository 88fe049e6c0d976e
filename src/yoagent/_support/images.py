"""Reads a picture's width and height from its header."""

import struct

from yoagent._support.media import sniff

_JPEG_FRAME_MARKERS = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}


def image_size(data: bytes) -> tuple[int, int] | None:
    """The size in pixels of a PNG, JPEG, GIF or WebP picture. None if its header is damaged."""
    measure = _MEASURES.get(sniff(data) or "")
    try:
        return measure(data) if measure else None
    except (IndexError, struct.error):
        return None


def _png_size(data: bytes) -> tuple[int, int] | None:
    chunk, width, height = struct.unpack_from(">4sII", data, 12)
    return (width, height) if chunk == b"IHDR" else None


def _gif_size(data: bytes) -> tuple[int, int] | None:
    width, height = struct.unpack_from("<HH", data, 6)
    return width, height


def _jpeg_size(data: bytes) -> tuple[int, int] | None:
    position = 2
    while data[position] == 0xFF:
        marker, length = struct.unpack_from(">BH", data, position + 1)
        if marker in _JPEG_FRAME_MARKERS:
            height, width = struct.unpack_from(">HH", data, position + 5)
            return (width, height) if data.rfind(b"\xff\xd9", position) >= 0 else None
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


_MEASURES = {
    "image/png": _png_size,
    "image/gif": _gif_size,
    "image/jpeg": _jpeg_size,
    "image/webp": _webp_size,
}
