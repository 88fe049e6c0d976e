"""Passes a reply's deltas on, between the start and end of their blocks."""

from collections.abc import Callable, Iterator, Sequence

import msgspec
from msgspec.structs import replace

from yoagent._block_events import delta_of
from yoagent.events import (
    BlockEnd,
    BlockKind,
    BlockStart,
    Delta,
    Event,
    ServerToolEnd,
    ServerToolStart,
    TextDelta,
    ThinkingDelta,
    ToolCallDelta,
)
from yoagent.messages import AssistantMessage, Content, Text, Thinking, ToolCall

_FragmentDelta = TextDelta | ThinkingDelta | ToolCallDelta
_KINDS: dict[type[Delta], BlockKind] = {
    TextDelta: "text",
    ThinkingDelta: "thinking",
    ToolCallDelta: "tool_call",
}


class _Block:
    """A block as far as it has streamed, in bytes. Keeping its deltas takes 30 times the memory."""

    __slots__ = ("call_id", "delta_type", "index", "received")

    def __init__(self, delta_type: type[Delta], index: int) -> None:
        self.delta_type, self.index = delta_type, index
        self.received = bytearray()
        self.call_id = ""

    def may_go_on(self) -> bool:
        """Whether more can come after another block has begun. Calls may stream side by side."""
        if self.delta_type is not ToolCallDelta:
            return False
        try:
            msgspec.json.decode(self.received, type=msgspec.Raw)
        except (ValueError, RecursionError):
            return True
        return False


class _ServerCalls:
    """Passes on the events of calls that the vendor runs, and gives each start one end."""

    __slots__ = ("_emit", "_running", "indexes", "searches")

    def __init__(self, emit: Callable[[Event], object]) -> None:
        self._emit = emit
        self._running: dict[str, ServerToolStart] = {}
        self.indexes: set[int] = set()
        """The indexes of the blocks whose events have been emitted."""
        self.searches = 0

    def add(self, event: ServerToolStart | ServerToolEnd) -> None:
        index, call_id, name = event.index, event.tool_call_id, event.tool_name
        kind: BlockKind
        if isinstance(event, ServerToolStart):
            kind = "server_tool_call"
            self._abandon(call_id)  # a server may use one id twice
            self._running[call_id] = event
        else:
            kind = "server_tool_result"
            self.searches += name == "web_search" and not event.is_error
            if self._running.pop(call_id, None) is None:  # its call was in an earlier reply
                self._emit(
                    ServerToolStart(index=index, tool_call_id=call_id, tool_name=name, arguments={})
                )
        self.indexes.add(index)
        self._emit(BlockStart(index=index, kind=kind, tool_call_id=call_id, tool_name=name))
        self._emit(event)
        self._emit(BlockEnd(index=index, kind=kind))

    def close(self) -> None:
        for call_id in list(self._running):
            self._abandon(call_id)

    def _abandon(self, call_id: str) -> None:
        if start := self._running.pop(call_id, None):
            end = ServerToolEnd(
                index=start.index,
                tool_call_id=call_id,
                tool_name=start.tool_name,
                result=None,
                is_error=False,
            )
            self._emit(end)


class DeltaStream:
    """The deltas of one attempt. It settles each call's id before the call's first delta.

    Args:
        emit: Where the events go. None holds them back, and only keeps count.
        settle_id: Gives a call the id that it will have in the history.
    """

    __slots__ = (
        "_blocks",
        "_call_ids",
        "_current",
        "_emit",
        "_is_closed",
        "_open",
        "_server",
        "_settle_id",
    )

    def __init__(
        self, emit: Callable[[Event], object] | None, settle_id: Callable[[str], str]
    ) -> None:
        self._emit: Callable[[Event], object] = emit or (lambda event: None)
        self._settle_id = settle_id
        self._blocks: dict[tuple[type[Delta], int], _Block] = {}
        self._call_ids: dict[int, str] = {}  # by the index of the block
        self._open: list[_Block] = []
        self._current: _Block | None = None
        self._is_closed = False
        self._server = _ServerCalls(self._emit)

    def add(self, delta: Delta) -> None:
        block = self._current
        if block is None or delta.index != block.index or type(delta) is not block.delta_type:
            if self._is_closed:
                return
            if isinstance(delta, (ServerToolStart, ServerToolEnd)):
                self._leave_current()
                self._server.add(delta)
                return
            block = self._move_to(delta)
        fragment: str = delta.delta  # type: ignore[union-attr]  # server events returned above
        try:
            if fragment:
                block.received += fragment.encode()
        except UnicodeEncodeError:  # half a character, from a custom provider
            block.received += fragment.encode("utf-8", "surrogatepass")
        if type(delta) is ToolCallDelta and delta.tool_call_id != block.call_id:
            delta = replace(delta, tool_call_id=block.call_id)
        self._emit(delta)

    def close(self, content: Sequence[Content] = ()) -> None:
        """End every block. Those of `content` that had no delta start and end now."""
        self._is_closed, self._current = True, None
        self._end(self._open)
        streamed = {index for _, index in self._blocks}
        for index, block in enumerate(content):
            if index not in streamed and index not in self._server.indexes:
                self._add_unstreamed(block, index)
        self._server.close()

    def _add_unstreamed(self, block: Content, index: int) -> None:
        if isinstance(event := delta_of(block, index), ServerToolStart | ServerToolEnd):
            self._server.add(event)
            return
        call_id, name = (block.id, block.name) if type(block) is ToolCall else ("", "")
        self._emit(BlockStart(index=index, kind=block.type, tool_call_id=call_id, tool_name=name))
        self._emit(BlockEnd(index=index, kind=block.type))

    @property
    def received_bytes(self) -> int:
        return sum(len(block.received) for block in self._blocks.values())

    @property
    def has_output(self) -> bool:
        """Whether the model has written anything, or the vendor has begun to run a tool."""
        return bool(self.received_bytes) or self.has_server_calls

    @property
    def has_server_calls(self) -> bool:
        """Whether the vendor has begun to run a tool."""
        return bool(self._server.indexes)

    @property
    def has_calls(self) -> bool:
        """Whether a call of one of our tools has begun."""
        return bool(self._call_ids)

    @property
    def searches(self) -> int:
        """How many web searches the vendor has finished."""
        return self._server.searches

    @property
    def call_ids(self) -> list[str]:
        """The ids that the deltas gave, in the order of their blocks."""
        return [call_id for _, call_id in sorted(self._call_ids.items())]

    def partial_content(self) -> list[Content]:
        """What a failed reply had said. Its calls are left out, so that none can run."""
        return [
            (Text if kind is TextDelta else Thinking)(
                block.received.decode("utf-8", "surrogatepass")
            )
            for (kind, _), block in self._blocks.items()
            if kind is not ToolCallDelta
        ]

    def _move_to(self, delta: _FragmentDelta) -> _Block:
        key = type(delta), delta.index
        if (block := self._blocks.get(key)) is None:
            block = self._blocks[key] = _Block(*key)
            if isinstance(delta, ToolCallDelta):
                block.call_id = self._call_ids[delta.index] = self._settle_id(delta.tool_call_id)
        if block not in self._open:
            self._leave_current()
            self._start(block, delta.tool_name if isinstance(delta, ToolCallDelta) else "")
        self._current = block
        return block

    def _leave_current(self) -> None:
        if self._current and not self._current.may_go_on():
            self._end([self._current])
            self._current = None

    def _start(self, block: _Block, tool_name: str) -> None:
        self._open.append(block)
        kind = _KINDS[block.delta_type]
        self._emit(
            BlockStart(
                index=block.index, kind=kind, tool_call_id=block.call_id, tool_name=tool_name
            )
        )

    def _end(self, blocks: Sequence[_Block]) -> None:
        for block in list(blocks):
            self._open.remove(block)
            self._emit(BlockEnd(index=block.index, kind=_KINDS[block.delta_type]))


def deltas_of(reply: AssistantMessage) -> Iterator[Delta]:
    """A whole reply as deltas, one for each block that has any."""
    for index, block in enumerate(reply.content):
        if delta := delta_of(block, index):
            yield delta
