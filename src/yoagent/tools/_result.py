"""`ToolResult`, and how whatever a tool returns becomes its blocks."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import msgspec

from yoagent._support import jsonio
from yoagent.messages import File, Image, Text

Block = TypeVar("Block", bound=Text | Image | File)


class ToolResult:
    """A tool's answer, for when plain text or data is not enough.

    `content` is anything that a tool may return. `metadata` is JSON for the application: it is
    saved with the result and never sent to the model.
    """

    __slots__ = ("content", "is_error", "metadata")

    def __init__(
        self, content: object, *, metadata: dict[str, Any] | None = None, is_error: bool = False
    ) -> None:
        self.content = _to_blocks(content)
        self.metadata = metadata or {}
        self.is_error = is_error

    def __repr__(self) -> str:
        return f"ToolResult({self.content!r}, metadata={self.metadata}, is_error={self.is_error})"


def as_tool_result(value: object) -> ToolResult:
    return value if isinstance(value, ToolResult) else ToolResult(value)


def _to_blocks(value: object) -> Sequence[Text | Image | File]:
    if value is None:
        return ()
    if isinstance(value, str):
        return (Text(jsonio.well_formed(value)),)
    if isinstance(value, Text | Image | File):
        return (_storable_block(value),)
    if isinstance(value, list | tuple) and any(isinstance(v, Text | Image | File) for v in value):
        return tuple(block for item in value for block in _to_blocks(item))
    with suppress(ValueError):  # pydantic's, for a model that holds a block
        text = _as_json(value)
        if '"provider_metadata"' not in text:  # every block has this key
            return (Text(text),)
    attachments: list[Image | File] = []
    text = _as_json(_without_blocks(value, attachments))
    return (Text(text), *attachments)


def _storable_block(block: Block) -> Block:
    """Returns `block`, or raises `TypeError` if no store would take it."""
    if isinstance(block, Text) and not isinstance(block.text, str):
        raise TypeError(f"a Text holds a string, not {type(block.text).__name__}")
    if block.provider_metadata:
        jsonio.encode(block.provider_metadata)
    return block


def _as_json(value: object) -> str:
    try:
        return jsonio.encode(jsonio.to_plain(value)).decode()
    except TypeError as error:
        raise TypeError(f"a tool must return text, JSON-like data or blocks: {error}") from None


def _without_blocks(value: Any, attachments: list[Image | File]) -> Any:
    """A copy in which each image or file is a numbered mention. They go into `attachments`."""
    if isinstance(value, Text):
        return value.text
    if isinstance(value, Image | File):
        attachments.append(_storable_block(value))
        return f"[Attachment {len(attachments)}, which follows]"
    if hasattr(value, "model_dump"):
        return _model_without_blocks(value, attachments)
    if isinstance(value, msgspec.Struct):
        value = {it.encode_name: getattr(value, it.name) for it in msgspec.structs.fields(value)}
    elif hasattr(type(value), "__dataclass_fields__"):
        import dataclasses  # slow to import, unless its users have done so

        value = {it.name: getattr(value, it.name) for it in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {key: _without_blocks(item, attachments) for key, item in value.items()}
    if isinstance(value, jsonio.COLLECTIONS):
        return [_without_blocks(item, attachments) for item in value]
    return value


def _model_without_blocks(model: Any, attachments: list[Image | File]) -> Any:
    """A pydantic model's JSON data. Pydantic hands back the values that it cannot write."""
    written: dict[int, tuple[object, Any]] = {}  # it may ask once for each member of a union

    def write(value: object) -> Any:
        if id(value) not in written:
            written[id(value)] = value, jsonio.to_plain(_without_blocks(value, attachments))
        return written[id(value)][1]

    try:
        return jsonio.to_plain(model)
    except ValueError:  # only then, as `fallback` is new in pydantic 2.11
        return model.model_dump(mode="json", by_alias=True, fallback=write)
