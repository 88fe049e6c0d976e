"""Turns an answer into updates, from its stored messages and then from its run's events.

It decides what a client sees, with `_reply.py` and `_calls.py`. What they do not name stays on the
server: the library's own messages, records, signatures, errors' words and later releases' events.
"""

from typing import Any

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
    ServerToolEnd,
    ServerToolResult,
    ServerToolStart,
    StopReason,
    TextDelta,
    ThinkingDelta,
    ToolCallDelta,
    ToolResultMessage,
    ToolStart,
    ToolUpdate,
    TurnEnd,
    UserMessage,
)
from yoagent.runtime import Decisions
from yoagent.web._calls import Calls
from yoagent.web._exchanges import Ending, Exchange, handoff_in, notes_on, seconds_since
from yoagent.web._reply import ShownReply
from yoagent.web._updates import (
    AT_LIMIT,
    FAILED,
    INTERRUPTED,
    Begin,
    End,
    Erase,
    Handoff,
    Status,
    Step,
    Update,
)

_STATUS: dict[StopReason, Status] = {
    StopReason.STOP: "done",
    StopReason.LENGTH: "cut",
    StopReason.REFUSAL: "refused",
    StopReason.PENDING: "pending",
    StopReason.ABORTED: "stopped",
}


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
        self._reply = self._new_reply()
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
        if not (ending or is_last) and self._exchange.was_left_waiting:
            ending = Ending(StopReason.ABORTED)  # by the next prompt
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
                return self._reply.words(event)
            case ThinkingDelta():
                return self._reply.thought(event.delta)
            case ToolCallDelta():
                return self._reply.call_input(event)
            case ServerToolStart(tool_call_id=call_id, tool_name=name):
                return self._reply.server_calls.start(event.index, call_id, name, event.arguments)
            case ServerToolEnd(result=ServerToolResult() as result):
                return self._reply.server_calls.end(event.index, result)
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
                return self.finish(event, self._agent)
        return []

    def finish(self, end: AgentEnd, agent: Agent[Any]) -> list[Update]:
        """The last updates of a run. `agent` has the history as that left it."""
        self._agent = agent
        calls = self.pending() if end.pending else self._calls.abandon()
        return [*calls, self.end(Ending(end.stop_reason, end.error_type, end.error))]

    def _whole(self, message: Message, seconds: float | None) -> list[Update]:
        if isinstance(message, AssistantMessage):
            return self._end_reply(message, seconds)
        if isinstance(message, ToolResultMessage):
            return self._calls.answer(message)
        if isinstance(message, UserMessage) and message.source == "library":
            return self._erase() if self._reply.is_typed_answer else []  # it was sent back
        if agent_name := handoff_in(message):
            self._agent_name = agent_name
            return [Handoff(agent_name)]
        return []

    def _start_reply(self) -> list[Update]:
        updates = self._calls.abandon()
        self._steps += self._reply.is_visible
        self._reply = self._new_reply()
        return [*updates, Step(self._reply.step_id, self._agent_name)]

    def _end_reply(self, reply: AssistantMessage, seconds: float | None) -> list[Update]:
        if reply.stop_reason is StopReason.ERROR:
            return self._erase()
        updates: list[Update] = []
        if not self._reply.matches(reply):  # it is being replayed, or a hook has replaced it
            updates += self._erase()
            updates += self._reply.all_at_once(reply)
        self._calls = Calls(reply.tool_calls, debug=self._debug)
        return [*updates, *self._reply.end(reply, seconds)]

    def _erase(self) -> list[Update]:
        updates: list[Update] = [Erase()] if self._reply.is_visible else []
        self._reply, self._calls = self._new_reply(), Calls((), debug=self._debug)
        return updates

    def _new_reply(self) -> ShownReply:
        first = self._agent.spec
        active = first.team.get(self._agent_name or "", first)
        output = self._output or active.output or first.output
        return ShownReply(f"{self._exchange.answer_id}-{self._steps}", output, debug=self._debug)


def stored_answer(
    agent: Agent[Any], exchange: Exchange, *, debug: bool, is_last: bool
) -> list[Update]:
    """All the updates of an exchange that is not running."""
    presenter = Presenter(agent, exchange, debug=debug)
    return [*presenter.replay(), *presenter.stored_end(is_last=is_last)]
