"""What a conversation is made of. All of it is frozen, plain data."""

from __future__ import annotations

import enum
import os
import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, TypeAlias, get_args

from msgspec import Struct, field
from msgspec.structs import force_setattr, replace

from yoagent._hints import cause_in_text
from yoagent._support.media import is_binary, sniff, text_type, type_in_url
from yoagent._support.text import decode_text
from yoagent.errors import ConfigError, FailureCause


class _Block(Struct, frozen=True, kw_only=True, repr_omit_defaults=True):
    provider_metadata: dict[str, Any] | None = None
    """What the vendor that made this block needs back, such as a signature."""
    _unknown: dict[str, Any] | None = None  # saved keys from a later version


class Citation(Struct, frozen=True, kw_only=True, repr_omit_defaults=True):
    """A source, and the span of the reply that the vendor ties to it.

    Its strings come from the web or from a document, so show them as text, never as markup.
    """

    url: str | None = None
    title: str | None = None
    quote: str | None = None
    """The source's own words, if the vendor gives them."""
    start: int | None = None
    """Where the span starts, in characters: it is `text[start:end]`. With none, both are None."""
    end: int | None = None
    _unknown: dict[str, Any] | None = None

    def _within(self, text: str, offset: int = 0) -> Self:
        """A copy with its span moved by `offset`, or dropped if it does not lie within `text`."""
        if self.start is None or self.end is None or not 0 <= self.start < self.end <= len(text):
            return replace(self, start=None, end=None)
        return replace(self, start=self.start + offset, end=self.end + offset)


class _TextOptions(_Block, frozen=True, kw_only=True):
    citations: tuple[Citation, ...] = ()
    """Its sources. Their offsets count from the start of this block."""


class Text(_TextOptions, frozen=True):
    """Plain text."""

    type: ClassVar[Literal["text"]] = "text"
    text: str


class _Media(_Block, frozen=True, kw_only=True):
    url: str | None = None
    """Where the vendor finds it. `data` is then empty."""


class Image(_Media, frozen=True):
    """A picture, as bytes or as an address."""

    type: ClassVar[Literal["image"]] = "image"
    data: bytes
    mime_type: str

    def __post_init__(self) -> None:
        _require_bytes(self)

    @classmethod
    def from_path(cls, path: str | os.PathLike[str]) -> Self:
        """Read a PNG, JPEG, GIF or WebP file. Its bytes decide the type, not its name."""
        with open(path, "rb") as file:
            data = file.read()
        kind = sniff(data)
        if kind is None or not kind.startswith("image/"):
            raise ConfigError(f"{path} is not a PNG, JPEG, GIF or WebP image. Convert it to one.")
        return cls(data, kind)

    @classmethod
    def from_url(cls, url: str, *, mime_type: str | None = None) -> Self:
        """A picture that the vendor fetches. The type defaults to that of the URL's suffix."""
        named_type = type_in_url(_checked_url(url)) or ""
        default = named_type if named_type.startswith("image/") else "image/jpeg"
        return cls(b"", mime_type or default, url=url)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write its bytes to a file."""
        _save(self, path)

    def __repr__(self) -> str:
        return f"Image({_source_of(self)}, {self.mime_type!r})"


class File(_Media, frozen=True):
    """A document, a recording or a video, as bytes or as an address."""

    type: ClassVar[Literal["file"]] = "file"
    data: bytes
    mime_type: str
    name: str | None = None

    def __post_init__(self) -> None:
        _require_bytes(self)

    @classmethod
    def from_path(cls, path: str | os.PathLike[str], *, encoding: str | None = None) -> Self:
        """Read a file. Its bytes decide whether it is text, not its name.

        Text must be UTF-8 unless `encoding` says otherwise, and is kept as UTF-8.
        """
        import mimetypes

        with open(path, "rb") as file:
            data = file.read()
        name, named_type = os.path.basename(path), mimetypes.guess_type(path)[0]
        if kind := sniff(data):
            return cls(data, kind, name)
        if encoding is None and is_binary(data, named_type):
            return cls(data, named_type or "application/octet-stream", name)
        fix = "Save it as UTF-8, or name its encoding: File.from_path(path, encoding=...)."
        text = decode_text(data, os.fspath(path), fix=fix, encoding=encoding or "utf-8-sig")
        return cls(text.encode(), text_type(named_type), name)

    @classmethod
    def from_url(cls, url: str, *, mime_type: str | None = None, name: str | None = None) -> Self:
        """A file that the vendor fetches. The type defaults to that of the URL's suffix."""
        named_type = type_in_url(_checked_url(url))
        if not (kind := mime_type or named_type):
            raise ConfigError(
                "The URL does not show what kind of file it is. "
                'Name the type: File.from_url(url, mime_type="application/pdf").'
            )
        return cls(b"", kind, name, url=url)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write its bytes to a file."""
        _save(self, path)

    def __repr__(self) -> str:
        return f"File({_source_of(self)}, {self.mime_type!r}, {self.name!r})"


class _ThinkingOptions(_Block, frozen=True, kw_only=True):
    redacted: str | None = None
    """Reasoning that the vendor sent in encrypted form."""


class Thinking(_ThinkingOptions, frozen=True):
    """The model's reasoning, with the signature that lets its vendor accept it back."""

    type: ClassVar[Literal["thinking"]] = "thinking"
    thinking: str
    signature: str | None = None


class ToolCall(_Block, frozen=True):
    """The model's request to run a tool."""

    type: ClassVar[Literal["tool_call"]] = "tool_call"
    id: str
    name: str
    arguments: dict[str, Any]


class ServerToolCall(_Block, frozen=True):
    """A call that the vendor runs itself, such as a web search."""

    type: ClassVar[Literal["server_tool_call"]] = "server_tool_call"
    id: str
    name: str
    """`web_search`, `web_fetch`, `code_execution`, `file_search` or `image_generation` on every
    protocol. Any other tool has the vendor's name for it."""
    arguments: dict[str, Any]


class _ResultOptions(_Block, frozen=True, kw_only=True):
    sources: tuple[Citation, ...] = ()
    """The pages or documents that it found. They have no spans."""
    is_error: bool = False


class ServerToolResult(_ResultOptions, frozen=True):
    """What a `ServerToolCall` gave. It may come in a later reply than its call."""

    type: ClassVar[Literal["server_tool_result"]] = "server_tool_result"
    tool_call_id: str
    tool_name: str
    text: str = ""
    """What can be read of it, such as a program's output or an error."""


Content: TypeAlias = Text | Image | File | Thinking | ToolCall | ServerToolCall | ServerToolResult
"""A block of a message. Its `type` tells which."""


_BLOCK_TYPES = frozenset(get_args(Content))


def _as_block(part: object) -> _Block:
    if not isinstance(part, str | _Block):
        raise TypeError(f"A message holds strings and blocks, not {part!r:.80}.")
    return Text(part) if isinstance(part, str) else part


def _phase_of(block: Text) -> object:
    """What the Responses API says a message is for."""
    return (block.provider_metadata or {}).get("phase")


def _require_bytes(block: Image | File) -> None:
    if not isinstance(block.data, bytes):
        kind = type(block.data).__name__
        raise TypeError(f"An attachment holds raw bytes, not {kind}. Decode base64 first.")


def _checked_url(url: str) -> str:
    if not url.lower().startswith(("https://", "http://", "gs://", "s3://")):
        raise ConfigError(
            f"An attachment's URL starts with https, http, gs or s3, unlike {url!r:.40}. "
            "For a file on this machine, use from_path."
        )
    return url


def _source_of(block: Image | File) -> str:
    """An attachment's address or size, for a repr. A query may be a signature, so it is cut."""
    return f"<{block.url.partition('?')[0]}>" if block.url else f"<{len(block.data)} bytes>"


def _save(block: Image | File, path: str | os.PathLike[str]) -> None:
    if block.url and not block.data:
        raise ConfigError(f"{block!r} is only an address. Download it from its `url`.")
    with open(path, "wb") as file:
        file.write(block.data)


class Usage(Struct, frozen=True):
    """Token counts. `input` excludes cached tokens and `output` includes reasoning.

    `dict(usage)` gives the four counts by name.
    """

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0

    @property
    def total_tokens(self) -> int:
        """The sum of all four."""
        return self.input + self.output + self.cache_read + self.cache_write

    def __iter__(self) -> Iterator[tuple[str, int]]:
        return ((name, getattr(self, name)) for name in self.__struct_fields__)

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            self.input + other.input,
            self.output + other.output,
            self.cache_read + other.cache_read,
            self.cache_write + other.cache_write,
        )


class StopReason(enum.StrEnum):
    """Why a reply or a run ended. Only a run can be `PENDING`, and only a reply `PAUSED`."""

    STOP = "stop"
    LENGTH = "length"
    TOOL_USE = "tool_use"
    REFUSAL = "refusal"
    ERROR = "error"
    ABORTED = "aborted"
    PENDING = "pending"
    PAUSED = "paused"
    """The vendor broke off a long turn of its own tools. The run sends it back to be continued."""


class _Message(Struct, frozen=True, kw_only=True, repr_omit_defaults=True):
    timestamp: int = field(default_factory=lambda: time.time_ns() // 1_000_000)
    """Unix time in milliseconds."""
    metadata: dict[str, Any] = {}
    """The application's own JSON: saved, never sent."""
    _unknown: dict[str, Any] | None = None  # saved keys and blocks from a later version


class _ContentMessage(_Message, frozen=True):
    content: Sequence[Content]

    def __post_init__(self) -> None:
        given: str | Sequence[str | Content] = self.content
        if type(given) is not tuple or not _BLOCK_TYPES.issuperset(map(type, given)):
            parts = (given,) if isinstance(given, str) else given
            force_setattr(self, "content", tuple(map(_as_block, parts)))

    @property
    def text(self) -> str:
        """All the text blocks, joined."""
        return "".join([block.text for block in self.content if type(block) is Text])


class UserMessage(_ContentMessage, frozen=True, kw_only=True):
    """What the user said, or what the library tells the model in the user's role."""

    role: ClassVar[Literal["user"]] = "user"
    source: Literal["user", "library"] = "user"
    """`"library"` marks what no person wrote, such as a correction of typed output."""

    if TYPE_CHECKING:  # strings are taken too, and stored as `Text`

        def __init__(
            self,
            content: str | Sequence[str | Content],
            *,
            source: Literal["user", "library"] = ...,
            timestamp: int = ...,
            metadata: dict[str, Any] = ...,
            _unknown: dict[str, Any] | None = ...,
        ) -> None: ...


class AssistantMessage(_ContentMessage, frozen=True, kw_only=True):
    """One reply of a model."""

    role: ClassVar[Literal["assistant"]] = "assistant"
    stop_reason: StopReason = StopReason.STOP
    usage: Usage = Usage()
    cost_usd: float | None = None
    cost_is_estimate: bool = False
    """Whether `cost_usd` rests on our own count of tokens, because `usage` is incomplete."""
    error_message: str | None = None
    failure_cause: FailureCause | None = None
    """Why it ended with ERROR. None in a reply that version 0.1 stored."""
    error_type: str | None = None
    """The class name of the exception that it failed with."""
    model: str = ""
    """The id that was asked for."""
    provider: str = ""
    api: str | None = None
    """The `ApiProtocol` that carried the reply, if one of ours did."""
    response_id: str | None = None
    request_id: str | None = None
    """The vendor's id for the HTTP request, which its support asks for."""
    prefix_digest: str | None = None
    """A hash of the request, for models that bind their thinking to all that came before."""
    is_usage_summed: bool = False
    """Whether `usage` adds up the vendor's own rounds, and so is no measure of the context."""
    provider_metadata: dict[str, Any] | None = None
    """What the vendor needs in later requests, such as the id of a container."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if type(self.stop_reason) is not StopReason:
            force_setattr(self, "stop_reason", StopReason(self.stop_reason))

    @property
    def text(self) -> str:
        """The text blocks, joined. Commentary is left out if a final answer follows it."""
        return "".join([block.text for block in self._text_blocks()])

    @property
    def citations(self) -> list[Citation]:
        """The sources of `text`, with offsets into it."""
        citations: list[Citation] = []
        offset = 0
        for block in self._text_blocks():
            citations += [citation._within(block.text, offset) for citation in block.citations]
            offset += len(block.text)
        return citations

    def _text_blocks(self) -> list[Text]:
        blocks = [block for block in self.content if type(block) is Text]
        if len(blocks) > 1 and "final_answer" in map(_phase_of, blocks):
            return [block for block in blocks if _phase_of(block) != "commentary"]
        return blocks

    @property
    def tool_calls(self) -> list[ToolCall]:
        """The calls in `content`, in order."""
        return [block for block in self.content if type(block) is ToolCall]

    def is_context_overflow(self) -> bool:
        """Whether this reply failed because the conversation did not fit the window."""
        if self.stop_reason is not StopReason.ERROR:
            return False
        cause = self.failure_cause or cause_in_text(self.error_message or "")
        return cause == FailureCause.CONTEXT_OVERFLOW


class ToolResultMessage(_ContentMessage, frozen=True, kw_only=True):
    """The answer to one `ToolCall`."""

    role: ClassVar[Literal["tool_result"]] = "tool_result"
    tool_call_id: str
    tool_name: str
    is_error: bool = False
    arguments: dict[str, Any] | None = None
    """What the tool ran with, if a person or a hook edited the call. The model is told."""


class ExtensionMessage(_Message, frozen=True):
    """A record that is stored with the conversation and never sent to a model.

    Kinds that start with `yoagent.` are the library's own.
    """

    role: ClassVar[Literal["extension"]] = "extension"
    kind: str
    data: Any

    @property
    def text(self) -> str:
        """Always empty, so that any message's `text` can be read."""
        return ""


Message: TypeAlias = UserMessage | AssistantMessage | ToolResultMessage | ExtensionMessage
"""An entry of a history. Its `role` tells which."""
