"""Tells the type of an image or a document from its bytes."""

TEXT_TYPES = ("text/", "application/json", "application/xml", "application/yaml")
"""How the MIME types begin that are sent to a model as text."""

_SIGNATURES = {
    b"\x89PNG\r\n\x1a\n": "image/png",
    b"\xff\xd8\xff": "image/jpeg",
    b"GIF87a": "image/gif",
    b"GIF89a": "image/gif",
    b"%PDF-": "application/pdf",
}


def sniff(data: bytes) -> str | None:
    """The MIME type of PNG, JPEG, GIF, WebP or PDF data, and None for anything else."""
    if data[:4] == b"RIFF" and data[8:12] == b"WEBP":
        return "image/webp"
    return next((kind for start, kind in _SIGNATURES.items() if data.startswith(start)), None)


def usual_type(mime_type: str) -> str:
    """The name that vendors know a type by. Python's table has older ones for some audio."""
    return mime_type.replace("audio/x-", "audio/").replace("audio/vnd.wave", "audio/wav")


def is_recording(mime_type: str) -> bool:
    """Whether it is audio or video."""
    return mime_type.startswith(("audio/", "video/"))


def parse_data_url(url: str) -> tuple[str, str] | None:
    """The base64 and the MIME type of a `data:` URL. None for any other URL."""
    head, found, encoded = url.partition(";base64,")
    return (encoded, head.removeprefix("data:")) if found and head.startswith("data:") else None


def type_in_url(url: str) -> str | None:
    """The MIME type that the suffix of a URL's path suggests."""
    import mimetypes

    path = url.partition("#")[0].partition("?")[0].partition("://")[2].partition("/")[2]
    return "image/webp" if path.lower().endswith(".webp") else mimetypes.guess_type(f"/{path}")[0]


def is_binary(data: bytes, named_type: str | None) -> bool:
    """Whether a file is no kind of text, given the MIME type that its name suggests.

    A name cannot decide: `.rs` and `.ts` belong to other formats too. Nor can a NUL byte alone,
    since UTF-16 has many. Binary formats also hold small numbers, which are control characters.
    """
    if named_type and named_type.startswith(TEXT_TYPES):
        return False
    return b"\0" in data and any(byte in data for byte in range(1, 9))


def text_type(named_type: str | None) -> str:
    """The MIME type of a file that is known to be text."""
    return named_type if named_type and named_type.startswith(TEXT_TYPES) else "text/plain"
