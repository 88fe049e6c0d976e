"""Turns the blocks of an editor's prompt into ours, and ours into the protocol's."""

import base64
from collections.abc import Iterator, Sequence
from urllib.parse import urlsplit

from acp import RequestError, schema

from yoagent import ConfigError, Content, File, Image, Text
from yoagent._support import jsonio, paths
from yoagent._support.media import sniff
from yoagent._support.text import decode_text
from yoagent.cli._acp._wire import INVALID_PARAMS, Json
from yoagent.cli._messages import attachment_label


def prompt_content(request: schema.PromptRequest) -> list[Content]:
    """An editor's prompt as our content.

    A link stays a link: the model opens it with a tool, and so under the user's rules.
    """
    content: list[Content] = []
    for block in request.prompt:
        if block.type == "text":
            content += [Text(block.text)] if block.text.strip() else []
        elif block.type == "resource_link":
            content.append(Text(f"[{block.name}]({_location(block.uri)})"))
        elif block.type == "image":
            content.append(_image(block.data))
        elif block.type == "resource":
            content.append(_embedded(block.resource))
        else:
            raise RequestError(INVALID_PARAMS, f"A prompt cannot hold {block.type}. Leave it out.")
    if not content:
        raise RequestError(INVALID_PARAMS, "The prompt is empty.")
    return content


def split_command(content: Sequence[Content]) -> tuple[str, str]:
    """A prompt's first word, which may name a command, and the rest of that text."""
    name, *rest = content[0].text.split(maxsplit=1) if content[0].type == "text" else [""]
    return name, "".join(rest).strip()


def _embedded(resource: schema.TextResourceContents | schema.BlobResourceContents) -> Content:
    name = _location(resource.uri)
    if isinstance(resource, schema.TextResourceContents):
        return File(jsonio.well_formed(resource.text).encode(), "text/plain", name)
    data = _decoded(resource.blob, name)  # its bytes tell its type, which editors often leave out
    if media := _media(data, name):
        return media
    fix = "Only UTF-8 text, a PNG, JPEG, GIF or WebP image, or a PDF can be attached. Convert it."
    try:
        return File(decode_text(data, name, fix=fix).encode(), "text/plain", name)
    except ConfigError as error:
        raise RequestError(INVALID_PARAMS, str(error)) from None


def _image(encoded: str) -> Image | File:
    if media := _media(_decoded(encoded, "The image"), "The image"):
        return media
    raise RequestError(INVALID_PARAMS, "The image is no PNG, JPEG, GIF or WebP. Convert it.")


def _decoded(encoded: str, name: str) -> bytes:
    try:
        return base64.b64decode("".join(encoded.split()), validate=True)
    except ValueError:
        raise RequestError(INVALID_PARAMS, f"{name} is not valid base64.") from None


def _media(data: bytes, name: str) -> Image | File | None:
    mime_type = sniff(data) or ""
    if mime_type.startswith("image/"):
        return Image(data, mime_type)
    return File(data, mime_type, name) if mime_type == "application/pdf" else None


def _location(uri: str) -> str:
    """A file's path, with any lines that were selected, or else the address as it is."""
    if not uri.startswith("file:///"):
        return uri
    parts = urlsplit(uri)
    path = paths.from_file_uri(f"file://{parts.path}")
    return path + (f"#{parts.fragment}" if parts.fragment else "")


def text_block(text: str) -> Json:
    return {"type": "text", "text": text}


def blocks_of(content: Sequence[Content]) -> Iterator[Json]:
    """The protocol's blocks for the text, pictures and files among `content`."""
    for block in content:
        if block.type == "text":
            yield text_block(block.text)
        elif block.type == "image" and block.data:
            data = base64.b64encode(block.data).decode()
            yield {"type": "image", "data": data, "mimeType": block.mime_type}
        elif block.type == "image" or block.type == "file":
            yield text_block(f"\n\nAttached: {attachment_label(block)}\n\n")
