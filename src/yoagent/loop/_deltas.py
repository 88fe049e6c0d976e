"""Passes a reply's deltas on, between the start and end of their blocks."""

from collections.abc import Callable, Iterator, Sequence

import msgspec
from msgspec.structs import replace

from yoagent._support import jsonio
from yoagent.events import (
    BlockEnd,
    BlockKind,
    BlockStart,
    Delta,
    Event,
    TextDelta,
    ThinkingDelta,
    ToolCallDelta,
)
from yoagent.messages import AssistantMessage, Content, Text, Thinking, ToolCall

_KINDS: dict[type[Delta], BlockKind] = {
    TextDelta: "text",
    ThinkingDelta: "thinking",
    ToolCallDelta: "tool_call",
}


class _Block:
    """A block as far as it has streamed. Its deltas would take thirty times the memory."""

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


class DeltaStream:
    """The deltas of one attempt. It settles each call's id before the call's first delta.

    Args:
        emit: Where the events go. None holds them back, and only keeps count.
        settle_id: Gives a call the id that it will have in the history.
    """

    __slots__ = ("_blocks", "_current", "_emit", "_is_closed", "_open", "_settle_id")

    def __init__(
        self, emit: Callable[[Event], object] | None, settle_id: Callable[[str], str]
    ) -> None:
        self._emit: Callable[[Event], object] = emit or (lambda event: None)
        self._settle_id = settle_id
        self._blocks: dict[tuple[type[Delta], int], _Block] = {}
        self._open: list[_Block] = []
        self._current: _Block | None = None
        self._is_closed = False

    def add(self, delta: Delta) -> None:
        block = self._current
        if block is None or delta.index != block.index or type(delta) is not block.delta_type:
            if self._is_closed:
                return
            block = self._move_to(delta)
        if delta.delta:
            block.received += delta.delta.encode("utf-8", "surrogatepass")
        if type(delta) is ToolCallDelta and delta.tool_call_id != block.call_id:
            delta = replace(delta, tool_call_id=block.call_id)
        self._emit(delta)

    def close(self, content: Sequence[Content] = ()) -> None:
        """End every block. Those of `content` that had no delta start and end now."""
        self._is_closed, self._current = True, None
        self._end(self._open)
        streamed = {index for _, index in self._blocks}
        for index, block in enumerate(content):
            if index not in streamed:
                call_id, name = (block.id, block.name) if type(block) is ToolCall else ("", "")
                start = BlockStart(
                    index=index, kind=block.type, tool_call_id=call_id, tool_name=name
                )
                self._emit(start)
                self._emit(BlockEnd(index=index, kind=block.type))

    @property
    def received_bytes(self) -> int:
        return sum(len(block.received) for block in self._blocks.values())

    @property
    def call_ids(self) -> list[str]:
        """The ids that the deltas gave, in the order of their blocks."""
        calls = [block for block in self._blocks.values() if block.delta_type is ToolCallDelta]
        return [block.call_id for block in sorted(calls, key=lambda block: block.index)]

    def partial_content(self) -> list[Content]:
        """What a failed reply had said. Its calls are left out, so that none can run."""
        return [
            (Text if kind is TextDelta else Thinking)(
                block.received.decode("utf-8", "surrogatepass")
            )
            for (kind, _), block in self._blocks.items()
            if kind is not ToolCallDelta
        ]

    def _move_to(self, delta: Delta) -> _Block:
        key = type(delta), delta.index
        if (block := self._blocks.get(key)) is None:
            block = self._blocks[key] = _Block(*key)
            if isinstance(delta, ToolCallDelta):
                block.call_id = self._settle_id(delta.tool_call_id)
        if block not in self._open:
            if self._current and not self._current.may_go_on():
                self._end([self._current])
            self._start(block, delta.tool_name if isinstance(delta, ToolCallDelta) else "")
        self._current = block
        return block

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
        if isinstance(block, Text):
            yield TextDelta(block.text, index)
        elif isinstance(block, Thinking):
            yield ThinkingDelta(block.thinking, index)
        elif isinstance(block, ToolCall):
            arguments = jsonio.encode(block.arguments).decode()
            yield ToolCallDelta(arguments, index, tool_call_id=block.id, tool_name=block.name)
