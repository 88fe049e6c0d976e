"""From a server's content to blocks that a model can be sent."""

import base64
import io
import re
from contextlib import suppress

import msgspec
from mcp import types
from pydantic import TypeAdapter, ValidationError

from yoagent import File, Image, Text, ToolError
from yoagent._support import jsonio, media
from yoagent.toolkits._images import MAX_BYTES, image_type, read_image

Block = Text | Image | File

_BLOCKS = TypeAdapter(list[types.ContentBlock])
_BASE64 = re.compile(r'"(?:data:[^",]*,)?([\w+/=-]++)"')


def result_blocks(result: types.CallToolResult) -> list[Block]:
    blocks = [block for item in result.content for block in blocks_of(item)]
    data = result.structured_content
    if data is not None and not _is_repeated(data, result.content):
        blocks.append(Text(jsonio.encode(data).decode()))
    if payloads := _payloads(result.content):
        blocks = [Text(_without(payloads, it.text)) if it.type == "text" else it for it in blocks]
    if result.is_error and not blocks:
        blocks.append(Text("The tool failed, and the server gave no reason."))
    return blocks


def resource_blocks(item: types.TextResourceContents | types.BlobResourceContents) -> list[Block]:
    heading = f"[Resource {item.uri}]"
    if isinstance(item, types.TextResourceContents):
        return [Text(f"{heading}\n{item.text}")]
    block = _decoded(item.blob, item.mime_type or "application/octet-stream")
    return [Text(f"{heading}\n{block.text}")] if isinstance(block, Text) else [Text(heading), block]


def blocks_of(item: types.ContentBlock) -> list[Block]:
    if isinstance(item, types.TextContent):
        return [Text(item.text)]
    if isinstance(item, types.EmbeddedResource):
        return resource_blocks(item.resource)
    if isinstance(item, types.ResourceLink):
        about = ", ".join(filter(None, [item.name, item.mime_type, item.description]))
        return [Text(f"[Link to resource {item.uri} ({about})]")]
    return [_decoded(item.data, item.mime_type)]


def _decoded(encoded: str, declared: str) -> Block:
    """The bytes decide the type: an image that a vendor refuses would fail every later request."""
    try:
        data = base64.b64decode(encoded + "==")  # some servers leave the padding out
    except ValueError:
        return Text(f"[Left out: {declared} that is not valid base64.]")
    if kind := image_type(data):
        try:
            return read_image("The data", io.BytesIO(data), kind)
        except ToolError as error:
            return Text(f"[Left out. {error}]")
    kind = media.sniff(data)
    if kind == "image/gif" and len(data) <= MAX_BYTES:
        return Image(data, kind)
    if kind == "application/pdf" or declared.startswith(("audio/", "video/")):
        return File(data, kind or declared)
    if b"\0" not in data:
        with suppress(UnicodeDecodeError):
            return Text(data.decode("utf-8-sig"))
    return Text(f"[Left out: {len(data)} bytes of {declared}, which a model cannot read.]")


def _is_repeated(data: object, content: list[types.ContentBlock]) -> bool:
    """Most servers send their data twice, and wrap what is no object as `{"result": ...}`."""
    texts = [item.text for item in content if isinstance(item, types.TextContent)]
    parsed = [_parsed(text) for text in texts]
    if data in parsed:
        return True
    if not (content and isinstance(data, dict) and len(data) == 1):
        return False
    (value,) = data.values()
    return value in (*texts, *parsed, texts, parsed) or _are_blocks(value, content)


def _are_blocks(value: object, content: list[types.ContentBlock]) -> bool:
    """Whether `value` is the content again, perhaps with nulls for the fields that it lacks."""
    try:
        return _BLOCKS.validate_python(value if isinstance(value, list) else [value]) == content
    except ValidationError:
        return False


def _payloads(content: list[types.ContentBlock]) -> set[str]:
    """The base64 of each picture, sound and file."""
    parts = [item.resource if item.type == "resource" else item for item in content]
    return {text for part in parts if (text := getattr(part, "data", getattr(part, "blob", "")))}


def _without(payloads: set[str], text: str) -> str:
    """`text` with a note in place of each JSON string that is one of the payloads."""
    return _BASE64.sub(lambda it: '"[attached]"' if it[1] in payloads else it[0], text)


def _parsed(text: str) -> object:
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError):
        return text
