"""The blocks of a reply while they are still growing."""

from contextlib import suppress

from msgspec.structs import replace

from yoagent._block_events import delta_of
from yoagent._support import jsonio
from yoagent.events import Delta, TextDelta, ThinkingDelta, ToolCallDelta
from yoagent.messages import Citation, Content, ServerToolCall, Text, Thinking, ToolCall
from yoagent.providers._base import Emit, Json
from yoagent.providers._server_blocks import WIRE

NOT_AN_OBJECT = "not_an_object"
"""A `provider_metadata` key: the call's arguments were this JSON, so the tool must not run."""
MAX_QUOTED = 2_000


class Draft:
    """A block that is still growing. As strings, its fragments would take ten times the memory."""

    __slots__ = ("_emit", "_high_surrogate", "index", "metadata", "received")

    def __init__(self, index: int, emit: Emit) -> None:
        self.index = index
        self.received = bytearray()
        self.metadata: Json | None = None
        self._emit = emit
        self._high_surrogate = ""
        """The first half of a surrogate pair, whose second may open the next fragment."""

    @property
    def text(self) -> str:
        return self.received.decode()

    def add(self, fragment: str) -> None:
        try:
            self.received += (self._high_surrogate + fragment).encode()
        except UnicodeEncodeError:
            fragment = self._whole_characters(self._high_surrogate + fragment)
            self.received += fragment.encode()
        if fragment:
            self._emit(self._delta(fragment, self.index))

    def catch_up(self, whole: str) -> None:
        """Add what the fragments so far lack of `whole`, if they are its start."""
        self._high_surrogate = ""
        if whole.startswith(streamed := self.text):
            self.add(whole[len(streamed) :])

    def flush(self) -> None:
        """End the block. Half a character that is left over becomes U+FFFD."""
        if self._high_surrogate:
            self._high_surrogate = ""
            self.add("\N{REPLACEMENT CHARACTER}")

    def _whole_characters(self, text: str) -> str:
        self._high_surrogate = text[-1] if "\ud800" <= text[-1] <= "\udbff" else ""
        return jsonio.well_formed(text.removesuffix(self._high_surrogate))

    def _delta(self, fragment: str, index: int, /) -> Delta:
        raise NotImplementedError

    def build(self) -> Content:
        raise NotImplementedError


class TextDraft(Draft):
    """Text that is still growing."""

    __slots__ = ("citations", "sources")
    _delta = TextDelta

    def __init__(self, index: int, emit: Emit) -> None:
        super().__init__(index, emit)
        self.citations: list[Citation] = []
        """Citations with offsets into this block. A span out of range is dropped at the end."""
        self.sources: list[Citation] = []
        """Citations whose span is the whole block, however long it gets."""

    def build(self) -> Text:
        text = self.text
        citations: tuple[Citation, ...] = ()
        if self.citations or self.sources:
            whole = [replace(source, start=0, end=len(text)) for source in self.sources]
            citations = tuple(it._within(text) for it in (*self.citations, *whole))
        return Text(text, citations=citations, provider_metadata=self.metadata)


class ThinkingDraft(Draft):
    """Thinking that is still growing. Set its `signature` when that comes."""

    __slots__ = ("more_redacted", "more_signature", "redacted", "signature")
    _delta = ThinkingDelta

    def __init__(self, index: int, emit: Emit) -> None:
        super().__init__(index, emit)
        self.signature = self.redacted = ""
        self.more_signature: list[str] = []
        self.more_redacted: list[str] = []
        """Fragments of `signature` and of `redacted`. They are joined once, at the end."""

    def build(self) -> Thinking:
        return Thinking(
            self.text,
            self.signature + "".join(self.more_signature) or None,
            redacted=self.redacted + "".join(self.more_redacted) or None,
            provider_metadata=self.metadata,
        )


class CallDraft(Draft):
    """A tool call whose arguments are still growing. Set `closed` once they are complete."""

    __slots__ = ("closed", "id", "initial", "may_mend", "name")

    def __init__(self, index: int, emit: Emit, call_id: str, name: str) -> None:
        super().__init__(index, emit)
        self.id, self.name = call_id, name
        self.initial = "{}"
        """The arguments if no fragment comes."""
        self.closed = False
        """Whether the server said that the arguments are complete."""
        self.may_mend = True
        """Whether arguments that are not quite JSON are taken, if they have only one reading."""
        emit(ToolCallDelta("", index, tool_call_id=call_id, tool_name=name))

    def _delta(self, fragment: str, index: int, /) -> Delta:
        return ToolCallDelta(fragment, index, tool_call_id=self.id, tool_name=self.name)

    @property
    def input(self) -> str:
        return self.text.strip() or self.initial

    def build(self) -> ToolCall:
        """The call. Raises `ValueError` for unusable arguments: nothing missing is made up."""
        text = self.input
        arguments = _decode_leniently(text) if self.may_mend else jsonio.decode(text)
        if not (self.closed and self.name) or jsonio.is_too_deep(text, arguments):
            raise ValueError("unfinished, nameless or nested too deeply")
        metadata = self.metadata
        if not isinstance(arguments, dict):
            if arguments is not None:  # some servers write null for "no arguments"
                metadata = (metadata or {}) | {NOT_AN_OBJECT: text[:MAX_QUOTED]}
            arguments = {}
        return ToolCall(self.id, self.name, arguments, provider_metadata=metadata)


class ServerCallDraft(Draft):
    """A call that the vendor runs. Set `arguments`, or add them as JSON, and then `start` it."""

    __slots__ = ("_announce", "arguments", "has_started", "id", "name")

    def __init__(self, index: int, emit: Emit, call_id: str, name: str) -> None:
        super().__init__(index, lambda fragment: None)
        self.id, self.name = call_id, name
        self.arguments: Json = {}
        self.has_started = False
        self._announce = emit

    def _delta(self, fragment: str, index: int, /) -> Delta:
        return ToolCallDelta(fragment, index)  # never emitted: `start` tells of it whole

    def start(self, wire: Json | None = None) -> None:
        """Announce it, once. Without `wire`, or `metadata` of its own, it goes back as words."""
        if wire is not None:
            self.metadata = (self.metadata or {}) | {WIRE: wire}
        if not self.has_started:
            self.has_started = True
            if delta := delta_of(self.build(), self.index):
                self._announce(delta)

    def read_arguments(self) -> bool:
        """Take the fragments so far as its `arguments`. Returns False if they are no object."""
        if not (text := self.text.strip()):
            return True
        try:
            arguments = jsonio.decode(text)
        except ValueError:
            return False
        if not isinstance(arguments, dict) or jsonio.is_too_deep(text, arguments):
            return False
        self.arguments = arguments
        return True

    def build(self) -> ServerToolCall:
        return ServerToolCall(self.id, self.name, self.arguments, provider_metadata=self.metadata)


class WholeBlock(Draft):
    """A block that came in one piece."""

    __slots__ = ("block",)

    def __init__(self, index: int, emit: Emit, block: Content) -> None:
        super().__init__(index, emit)
        self.block = block
        if delta := delta_of(block, index):
            emit(delta)

    def build(self) -> Content:
        return self.block


def _decode_leniently(text: str) -> object:
    """Decode arguments that may have a raw line break, follow a `{}`, or be encoded twice."""
    if text.startswith("{}") and text[2:].lstrip().startswith("{"):
        text = text[2:]
    arguments = jsonio.decode(text, allow_line_breaks=True)
    if isinstance(arguments, str) and arguments.lstrip().startswith("{"):
        with suppress(ValueError):
            return jsonio.decode(arguments, allow_line_breaks=True)
    return arguments
