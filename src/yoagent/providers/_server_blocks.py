"""Decides which server tools' blocks go back as they came, and puts the others into words.

Only the model that made them can read them, and only if each call has its result. A result may
come some replies after its call, so such replies form a chain, which goes back whole or not at all.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import TypeAlias

from msgspec.structs import replace

from yoagent._support import jsonio
from yoagent.messages import (
    AssistantMessage,
    Citation,
    Content,
    Message,
    ServerToolCall,
    ServerToolResult,
    StopReason,
    Text,
    UserMessage,
)

Exchange: TypeAlias = tuple[AssistantMessage | None, list[Message]]
"""A reply, and all that comes before the next one."""

WIRE = "wire"
"""A key of a block's `provider_metadata`: the vendor's own JSON for it, to be sent back."""
STANDS_ALONE = "stands_alone"
"""A key of a block's `provider_metadata`: the vendor takes it back even without its other half."""
SERVER_BLOCKS = (ServerToolCall, ServerToolResult)

_MAX_GIST_CHARS = 4_000
_MAX_GIST_SOURCES = 20


def is_paused(message: Message | None) -> bool:
    """Whether this is a reply that the vendor broke off, to be continued."""
    return type(message) is AssistantMessage and message.stop_reason is StopReason.PAUSED


class Chains:
    """Finds the chains of server calls in some exchanges, and which of them cannot go back.

    Args:
        is_own: Whether a reply is by the model that the request is for.
    """

    def __init__(
        self, exchanges: Sequence[Exchange], is_own: Callable[[AssistantMessage], bool]
    ) -> None:
        self.broken: set[int] = set()
        """The positions of the exchanges whose reply must go as another model's would."""
        self.waiting: set[str] = set()
        """The ids of the calls whose results are still to come."""
        chain: list[int] = []
        for position, (reply, following) in enumerate(exchanges):
            if reply is None:
                continue
            blocks = [block for block in reply.content if isinstance(block, SERVER_BLOCKS)]
            if not (blocks or self.waiting):
                continue
            chain.append(position)
            is_sound = is_own(reply) and all(map(self._take, blocks))
            if not is_sound or (self.waiting and not _may_go_on(reply, following)):
                self.broken.update(chain)
                self.waiting.clear()
            if not self.waiting:
                chain = []

    def _take(self, block: ServerToolCall | ServerToolResult) -> bool:
        """Note a block as part of the chain. Returns whether it can go back as it came."""
        if block.provider_metadata is None:
            return False
        if STANDS_ALONE in block.provider_metadata:
            return True
        if isinstance(block, ServerToolCall):
            self.waiting.add(block.id)
            return True
        has_call = block.tool_call_id in self.waiting
        self.waiting.discard(block.tool_call_id)
        return has_call


def _may_go_on(reply: AssistantMessage, following: Sequence[Message]) -> bool:
    """Whether the vendor can still finish a call. It cannot once the user has spoken."""
    if UserMessage in map(type, following):
        return False
    return is_paused(reply) or bool(reply.tool_calls)


def without_server_metadata(reply: AssistantMessage) -> AssistantMessage:
    """The reply with server blocks that will go back as words."""
    content = [
        replace(block, provider_metadata=None) if isinstance(block, SERVER_BLOCKS) else block
        for block in reply.content
    ]
    return replace(reply, content=tuple(content))


def without_stale_copies(old: Sequence[Content], new: Sequence[Content]) -> tuple[Content, ...]:
    """An edited reply's blocks, without the vendor's copies of what was changed or removed.

    A call's copy may hold its result, and a result's its query, so both halves lose theirs.
    """
    edited = {_call_id(it) for it in old if isinstance(it, SERVER_BLOCKS) and it not in new}
    cited = [it for it in old if _citations_of(it)]

    def is_stale(block: Content) -> bool:
        if isinstance(block, SERVER_BLOCKS):
            copies = (it.provider_metadata for it in old if isinstance(it, SERVER_BLOCKS))
            is_from_old = block.provider_metadata in copies
            return is_from_old and (block not in old or _call_id(block) in edited)
        sources = [_citations_of(it) for it in cited if _has_same_copy(it, block)]
        return bool(sources) and _citations_of(block) not in sources

    return tuple(replace(it, provider_metadata=None) if is_stale(it) else it for it in new)


def _has_same_copy(one: Content, other: Content) -> bool:
    return one.provider_metadata is not None and one.provider_metadata == other.provider_metadata


def _call_id(block: ServerToolCall | ServerToolResult) -> str:
    return block.id if isinstance(block, ServerToolCall) else block.tool_call_id


def in_words(content: Sequence[Content]) -> Sequence[Content]:
    """A reply's blocks, with server calls, their results and citations as plain text."""
    if not any(isinstance(it, SERVER_BLOCKS) or _citations_of(it) for it in content):
        return content
    return list(_joined([gist_of(it) if isinstance(it, SERVER_BLOCKS) else it for it in content]))


def gist_of(block: ServerToolCall | ServerToolResult) -> Text:
    """What any model can read of a server call or its result."""
    if isinstance(block, ServerToolCall):
        arguments = _clipped(jsonio.encode(block.arguments).decode())
        return Text(f"\n[Used {block.name} with {arguments}]\n")
    heading = f"{'Error' if block.is_error else 'Result'} of {block.tool_name}:"
    lines = [heading, _clipped(block.text.strip()), *source_lines(block.sources)]
    return Text("\n[{}]\n".format("\n".join(filter(None, lines))))


def source_lines(citations: Iterable[Citation]) -> list[str]:
    """A line for each different source."""
    labels = (" ".join(filter(None, (it.title, it.url))) for it in citations)
    return [f"- {label}" for label in dict.fromkeys(labels) if label][:_MAX_GIST_SOURCES]


def _joined(content: Sequence[Content]) -> Iterator[Content]:
    """Join neighbouring texts and list their sources. A blank piece would be lost on its own."""
    for is_text, group in groupby(content, lambda block: type(block) is Text):
        blocks = list(group)
        if not is_text:
            yield from blocks
            continue
        text = "".join(block.text for block in blocks if type(block) is Text)
        if lines := source_lines(it for block in blocks for it in _citations_of(block)):
            text += "\n[Sources:\n{}]\n".format("\n".join(lines))
        yield Text(text.strip("\n"))


def _citations_of(block: Content) -> Sequence[Citation]:
    return block.citations if type(block) is Text else ()


def _clipped(text: str) -> str:
    return text if len(text) <= _MAX_GIST_CHARS else f"{text[:_MAX_GIST_CHARS]}..."
