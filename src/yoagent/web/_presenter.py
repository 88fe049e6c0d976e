"""Turns an answer into updates, from its stored messages and then from its run's events.

This file and `_calls.py` decide what a client sees. Whatever they do not name stays on the server:
the library's own messages, records, signatures, errors' words and events from later releases.
"""

from typing import Any

from msgspec import Raw

from yoagent import (
    Agent,
    AgentEnd,
    ApprovalRequested,
    AssistantMessage,
    Event,
    Message,
    MessageEnd,
    MessageStart,
    ModelFallback,
    ProviderRetry,
    StopReason,
    Text,
    TextDelta,
    Thinking,
    ThinkingDelta,
    ToolCallDelta,
    ToolResultMessage,
    ToolStart,
    ToolUpdate,
    TurnEnd,
    UserMessage,
)
from yoagent._support import jsonio
from yoagent.runtime import Decisions, PartialOutput
from yoagent.web._calls import Calls, attachments_in
from yoagent.web._exchanges import Ending, Exchange, handoff_in, notes_on, seconds_since
from yoagent.web._updates import (
    AT_LIMIT,
    FAILED,
    INTERRUPTED,
    Begin,
    CallInput,
    CallStart,
    Cost,
    End,
    Erase,
    Handoff,
    Output,
    Status,
    Step,
    Thought,
    Update,
    Words,
)

_OUTPUT_GROWTH = 1 / 16  # each value is sent whole, so they add up to 17 times the last
_STATUS: dict[StopReason, Status] = {
    StopReason.STOP: "done",
    StopReason.LENGTH: "cut",
    StopReason.REFUSAL: "refused",
    StopReason.PENDING: "pending",
    StopReason.ABORTED: "stopped",
}


class _Shown:
    """What a step has shown so far."""

    def __init__(self, partial: PartialOutput | None) -> None:
        self.words: list[str] = []
        self.thoughts: list[str] = []
        self.call_id: str | None = None
        """The one call whose arguments stream: the first, which never waits its turn."""
        self.has_more = False
        """Whether it has shown anything that comes with the whole reply."""
        self.partial = partial

    def __bool__(self) -> bool:
        return bool(self.words or self.thoughts or self.call_id or self.has_more)

    def matches(self, reply: AssistantMessage) -> bool:
        """Whether the reply as it was stored says what its deltas said."""
        thinking = "".join(it.thinking for it in reply.content if isinstance(it, Thinking))
        has_call = self.call_id in (None, *(call.id for call in reply.tool_calls[:1]))
        return has_call and ("".join(self.words), "".join(self.thoughts)) == (reply.text, thinking)


class Presenter:
    """The updates of one exchange. Call `replay` first, and then `live` or `stored_end`.

    Args:
        output: The run's own `output=`, if it has one.
    """

    def __init__(
        self, agent: Agent[Any], exchange: Exchange, *, debug: bool, output: Any = None
    ) -> None:
        self._agent, self._exchange, self._debug, self._output = agent, exchange, debug, output
        self._agent_name = exchange.agent_name
        self._steps = 0
        self._shown = _Shown(None)
        self._calls = Calls((), debug=debug)
        self._turn_has_reply = False

    def replay(self) -> list[Update]:
        """The answer as far as it is stored."""
        updates: list[Update] = [Begin(self._exchange.answer_id)]
        for message in self._exchange.messages:
            if isinstance(message, AssistantMessage):
                updates += self._start_reply()
            updates += self._whole(message, notes_on(message).get("seconds"))
        return updates

    def pending(self, decisions: Decisions | None = None) -> list[Update]:
        """The agent's pending calls, with a question for each that `decisions` leaves open."""
        agent = self._agent
        return self._calls.wait_for(agent.pending, agent.pending_outside, decisions or ())

    def decided(self, decisions: Decisions) -> list[Update]:
        return self._calls.settle_inner(decisions)

    def stored_end(self, *, is_last: bool) -> list[Update]:
        """How the answer ended, by what is stored."""
        if is_last and self._agent.pending:
            return [*self.pending(), End("pending")]
        ending = self._exchange.ending
        return [*self._calls.abandon(), self.end(ending) if ending else INTERRUPTED]

    def end(self, ending: Ending) -> End:
        if ending.stop_reason in _STATUS:
            return End(_STATUS[ending.stop_reason])
        if self._debug and ending.error:
            return End("failed", ": ".join(filter(None, [ending.error_type, ending.error])))
        return AT_LIMIT if ending.error_type == "LimitError" else FAILED

    def live(self, event: Event) -> list[Update]:
        match event:
            case TextDelta():
                return self._words(event.delta)
            case ThinkingDelta():
                return self._thought(event.delta)
            case ToolCallDelta():
                return self._call_input(event)
            case MessageStart(message=AssistantMessage()):
                # A second reply in one turn replaces the first, whatever the reason was.
                erased = self._erase() if self._turn_has_reply else []
                self._turn_has_reply = True
                return [*erased, *self._start_reply()]
            case MessageEnd(message=message):
                return self._whole(message, seconds_since(message))
            case ProviderRetry() | ModelFallback():
                return self._erase()
            case ToolStart() | ApprovalRequested():
                return self._calls.take_up(event.tool_call_id)
            case ToolUpdate():
                return self._calls.progress(event.tool_call_id, event.text)
            case TurnEnd():
                self._turn_has_reply = False
            case AgentEnd():
                calls = self.pending() if event.pending else self._calls.abandon()
                return [*calls, self.end(Ending(event.stop_reason, event.error_type, event.error))]
        return []

    def _whole(self, message: Message, seconds: float | None) -> list[Update]:
        if isinstance(message, AssistantMessage):
            return self._end_reply(message, seconds)
        if isinstance(message, ToolResultMessage):
            return self._calls.answer(message)
        if isinstance(message, UserMessage) and message.source == "library":
            return self._erase() if self._shown.partial else []  # its typed output was sent back
        if agent_name := handoff_in(message):
            self._agent_name = agent_name
            return [Handoff(agent_name)]
        return []

    def _start_reply(self) -> list[Update]:
        updates = self._calls.abandon()
        self._steps += bool(self._shown)
        self._start_showing()
        return [*updates, Step(f"{self._exchange.answer_id}-{self._steps}", self._agent_name)]

    def _end_reply(self, reply: AssistantMessage, seconds: float | None) -> list[Update]:
        if reply.stop_reason is StopReason.ERROR:
            return self._erase()
        updates: list[Update] = []
        if not self._shown.matches(reply):  # it is being replayed, or a hook has replaced it
            updates += self._erase()
            for block in reply.content:
                if isinstance(block, Text):
                    self._shown.words.append(block.text)
                    updates += [Words(block.text)] if block.text else []
                elif isinstance(block, Thinking):
                    updates += self._thought(block.thinking)
        if self._shown.partial and self._shown.partial.finish(reply.text):
            updates.append(Output(Raw(jsonio.encode(self._shown.partial.value))))
        if reply.tool_calls:
            self._shown.partial = None  # it is no answer, so no correction can take it back

        extras: list[Update] = [*attachments_in(reply.content)]
        if self._debug:
            extras.append(_cost_of(reply, seconds))
        self._shown.has_more = bool(extras or reply.tool_calls)
        self._calls = Calls(reply.tool_calls, debug=self._debug)
        return [*updates, *extras]

    def _words(self, text: str) -> list[Update]:
        if not text:
            return []
        self._shown.words.append(text)
        partial = self._shown.partial
        if partial and partial.add(text):
            return [Words(text), Output(Raw(jsonio.encode(partial.value)))]
        return [Words(text)]

    def _thought(self, text: str) -> list[Update]:
        if not text:
            return []
        self._shown.thoughts.append(text)
        return [Thought(text)]

    def _call_input(self, event: ToolCallDelta) -> list[Update]:
        updates: list[Update] = []
        if self._shown.call_id is None and event.tool_name:
            self._shown.call_id = event.tool_call_id
            updates.append(CallStart(event.tool_call_id, event.tool_name))
        if event.delta and event.tool_call_id == self._shown.call_id:
            updates.append(CallInput(event.tool_call_id, event.delta))
        return updates

    def _erase(self) -> list[Update]:
        updates: list[Update] = [Erase()] if self._shown else []
        self._calls = Calls((), debug=self._debug)
        self._start_showing()
        return updates

    def _start_showing(self) -> None:
        first = self._agent.spec
        active = first.team.get(self._agent_name or "", first)
        output = self._output or active.output or first.output
        self._shown = _Shown(PartialOutput(output, growth=_OUTPUT_GROWTH) if output else None)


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


def stored_answer(
    agent: Agent[Any], exchange: Exchange, *, debug: bool, is_last: bool
) -> list[Update]:
    """All the updates of an exchange that is not running."""
    presenter = Presenter(agent, exchange, debug=debug)
    return [*presenter.replay(), *presenter.stored_end(is_last=is_last)]
