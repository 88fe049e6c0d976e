"""What a client is shown of one attempt at a reply."""

from typing import Any

from yoagent import (
    AssistantMessage,
    ServerToolCall,
    ServerToolResult,
    Text,
    TextDelta,
    Thinking,
    ToolCallDelta,
)
from yoagent._support import jsonio
from yoagent.runtime import PartialOutput
from yoagent.web._calls import attachments_in
from yoagent.web._server_calls import ServerCalls, sources_in
from yoagent.web._updates import CallInput, CallStart, Cost, Output, Thought, Update, Words

_OUTPUT_GROWTH = 1 / 16  # each value is sent whole, so they add up to 17 times the last


class ShownReply:
    """Gives the updates for a reply's content, and remembers what it has given.

    Args:
        output: The type of answer that was asked for, if any.
    """

    def __init__(self, step_id: str, output: Any, *, debug: bool) -> None:
        self.step_id, self._debug = step_id, debug
        self.server_calls = ServerCalls(step_id, debug=debug)
        self.is_typed_answer = False
        """Whether it has ended, as an answer that the output's validation may yet send back."""
        self._partial = PartialOutput(output, growth=_OUTPUT_GROWTH) if output else None
        self._words: list[str] = []
        self._thoughts: list[str] = []
        self._call_id: str | None = None
        """The one call whose arguments stream: the first, which never waits its turn."""
        self._has_more = False

    @property
    def is_visible(self) -> bool:
        streamed = self._words or self._thoughts or self._call_id or self.server_calls.indexes
        return bool(streamed or self._has_more)

    def words(self, delta: TextDelta) -> list[Update]:
        if not (text := delta.delta):
            return []
        self._words.append(text)
        if self._partial and self._partial.add(delta):
            return [Words(text), _output_of(self._partial)]
        return [Words(text)]

    def thought(self, text: str) -> list[Update]:
        if not text:
            return []
        self._thoughts.append(text)
        return [Thought(text)]

    def call_input(self, delta: ToolCallDelta) -> list[Update]:
        updates: list[Update] = []
        if self._call_id is None and delta.tool_name:
            self._call_id = delta.tool_call_id
            updates.append(CallStart(delta.tool_call_id, delta.tool_name))
        if delta.delta and delta.tool_call_id == self._call_id:
            updates.append(CallInput(delta.tool_call_id, delta.delta))
        return updates

    def matches(self, reply: AssistantMessage) -> bool:
        """Whether the reply as it was stored says what has been shown."""
        content = reply.content
        server_blocks = sum(isinstance(it, ServerToolCall | ServerToolResult) for it in content)
        return (
            "".join(self._words) == "".join(it.text for it in content if isinstance(it, Text))
            and "".join(self._thoughts)
            == "".join(it.thinking for it in content if isinstance(it, Thinking))
            and self._call_id in (None, *(call.id for call in reply.tool_calls[:1]))
            and len(self.server_calls.indexes) == server_blocks
        )

    def all_at_once(self, reply: AssistantMessage) -> list[Update]:
        """What its deltas would have shown."""
        updates: list[Update] = []
        for index, block in enumerate(reply.content):
            if isinstance(block, Text):
                updates += self.words(TextDelta(block.text, index))
            elif isinstance(block, Thinking):
                updates += self.thought(block.thinking)
            elif isinstance(block, ServerToolCall):
                updates += self.server_calls.start(index, block.id, block.name, block.arguments)
            elif isinstance(block, ServerToolResult):
                updates += self.server_calls.end(index, block)
        return updates

    def end(self, reply: AssistantMessage, seconds: float | None) -> list[Update]:
        """What only the whole reply tells."""
        updates: list[Update] = []
        if self._partial and self._partial.finish(reply):
            updates.append(_output_of(self._partial))
        updates += self.server_calls.close()
        updates += attachments_in(reply.content)
        updates += sources_in(reply, self.step_id)
        if self._debug:
            updates.append(_cost_of(reply, seconds))
        self._has_more = bool(updates or reply.tool_calls)
        self.is_typed_answer = self._partial is not None and not reply.tool_calls
        return updates


def _output_of(partial: PartialOutput) -> Output:
    return Output(jsonio.encode(partial.value).decode())


def _cost_of(reply: AssistantMessage, seconds: float | None) -> Cost:
    usage = reply.usage
    return Cost(
        {
            "model": reply.model,
            "input": usage.input,
            "output": usage.output,
            "cacheRead": usage.cache_read,
            "cacheWrite": usage.cache_write,
            "costUsd": reply.cost_usd,
            "costIsEstimate": reply.cost_is_estimate,
            "seconds": seconds,
        }
    )
