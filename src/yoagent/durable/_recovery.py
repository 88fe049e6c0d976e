"""Rebuilds a conversation's messages from its workflow histories, with no worker and no replay.

A history holds what went into the loop: commands, replies and tool results, before any hook saw
them. What the loop made of them is known exactly only where the next execution's carry has it.
"""

from msgspec.structs import replace
from temporalio.client import Client

from yoagent import (
    AssistantMessage,
    ExtensionMessage,
    Message,
    StopReason,
    Text,
    ToolCall,
    ToolResultMessage,
    UserMessage,
)
from yoagent.durable import _wire
from yoagent.durable._carry import Carry
from yoagent.durable._failure import Failure
from yoagent.durable._steps import Signal, Step, read_executions
from yoagent.durable._wire import (
    ModelCall,
    Outcome,
    ToolRequest,
    decode,
    is_in_sub_agent,
    load_message,
)

NO_RESULT = "[No result was recorded: this call was refused, interrupted or never approved.]"
NO_PROMPT = "[The agent was told to go on here, in words that were not recorded.]"

_HANDOFF = "yoagent.handoff"
_NO_ANSWER = (StopReason.ERROR, StopReason.ABORTED, StopReason.REFUSAL)


async def raw_messages(client: Client, id: str) -> list[Message]:
    """The messages of every execution that the server still has."""
    transcript = _Transcript()
    for carry, steps in await read_executions(client, id):
        transcript.take_over(carry)
        for step in steps:
            transcript.follow(step)
    return transcript.finish()


class _Transcript:
    """Puts the steps in the order in which the loop stores them."""

    def __init__(self) -> None:
        self._messages: list[Message] = []
        self._prompts: list[Message] = []
        self._steering: list[Message] = []
        self._follow_ups: list[Message] = []
        self._runs: set[str] = set()
        self._is_new_run = self._has_replied = False
        self._agent_name: str | None = None
        self._results: list[tuple[ToolRequest, Outcome]] = []
        self._answers_by_tool: dict[str, list[str]] = {}
        """The answers of the tools that run in the workflow: sub-agents and hand-offs."""

    def take_over(self, carry: Carry) -> None:
        """Corrects the latest messages by those that were handed on."""
        self._prompts, self._steering, self._follow_ups = [], carry.steering(), carry.follow_ups()
        carried = {position: load_message(saved) for position, saved in carry.messages.items()}
        self._results, self._answers_by_tool = [], {}
        if not self._messages or len(carried) == carry.length:
            self._messages = [carried[position] for position in sorted(carried)]
            return
        # Count replies from the end, since those are the same in both.
        position, start = carry.length - 1, len(self._messages)
        exact_from = carry.length
        while position in carried:
            if isinstance(carried[position], AssistantMessage):
                earlier = self._last_reply_before(start)
                if earlier is None:
                    break
                start, exact_from = earlier, position
            position -= 1
        self._messages[start:] = [carried[p] for p in range(exact_from, carry.length)]

    def follow(self, step: Step) -> None:
        if isinstance(step, Signal):
            self._apply_command(step)
        elif step.name == _wire.CALL_MODEL:
            answer = decode(step.result, Outcome) if step.result else Outcome()
            self._note_reply(decode(step.input, ModelCall), answer)
        elif step.name == _wire.CALL_TOOL and step.result:
            request = decode(step.input, ToolRequest)
            if not is_in_sub_agent(request.agent):
                self._results.append((request, decode(step.result, Outcome)))

    def finish(self) -> list[Message]:
        """The messages, without the library's records: their positions are now different."""
        self._add_missing_results()
        return [message for message in self._messages if not _is_outdated_record(message)]

    def _apply_command(self, signal: Signal) -> None:
        command = signal.command
        messages = [load_message(saved) for saved in command.messages]
        if command.verb == "steer":
            self._steering += messages
        elif command.verb == "follow_up":
            self._follow_ups += messages
        elif command.verb == "restore":
            self._messages[command.position :] = messages
        elif command.verb == "start" and command.run not in self._runs:
            self._runs.add(command.run)
            if not signal.is_busy:
                # An earlier prompt that never reached the model was rejected, and is dropped.
                self._prompts, self._is_new_run = messages, True
                self._results += [
                    (ToolRequest(call_id=call_id), Outcome(message=decision.answer))
                    for call_id, decision in command.decisions.items()
                    if decision.answer
                ]

    def _note_reply(self, call: ModelCall, answer: Outcome) -> None:
        reply = load_message(answer.message) if answer.message else AssistantMessage(())
        assert isinstance(reply, AssistantMessage)
        if answer.failure or not answer.message:
            reply = _failed(reply, answer.failure)
        if call.event is not None:
            self._open_turn(call.agent_name)
            if reply.tool_calls and reply.stop_reason is StopReason.STOP:
                reply = replace(reply, stop_reason=StopReason.TOOL_USE)
            self._messages.append(reply)
            return
        sub_agents = [step for step in call.agent if not step.startswith(_wire.HANDOFF)]
        is_answer = reply.stop_reason is StopReason.STOP and not reply.tool_calls
        if len(sub_agents) == 1 and is_answer:
            self._answers_by_tool.setdefault(sub_agents[0], []).append(reply.text)

    def _open_turn(self, agent_name: str | None) -> None:
        """Adds what the loop stored between the last reply and the next request."""
        is_handoff = self._has_replied and agent_name != self._agent_name
        self._has_replied, self._agent_name = True, agent_name
        if is_handoff:
            self._answers_by_tool[f"transfer_to_{agent_name}"] = ["Transferred."]
        self._add_missing_results()
        if is_handoff and agent_name:
            self._messages.append(ExtensionMessage(_HANDOFF, {"to": agent_name}))
        newest_first = (m for m in reversed(self._messages) if not isinstance(m, ExtensionMessage))
        last = next(newest_first, None)
        is_new_run, self._is_new_run = self._is_new_run, False
        if isinstance(last, AssistantMessage) and last.stop_reason in _NO_ANSWER:
            is_final = last.stop_reason is StopReason.REFUSAL and self._follow_ups
            if not (is_new_run or is_final):  # that attempt was made again, and not stored
                del self._messages[self._last_reply_before(len(self._messages)) :]
                return
            if not is_final:
                last = None  # a failed reply is asked for again, with no further message
        incoming = [*self._prompts, *self._steering]
        self._prompts, self._steering = [], []
        if not incoming and (isinstance(last, AssistantMessage) or not self._messages):
            incoming = [self._follow_ups.pop(0) if self._follow_ups else UserMessage(NO_PROMPT)]
        self._messages += incoming

    def _add_missing_results(self) -> None:
        """Gives each call of the last reply a result."""
        at = self._last_reply_before(len(self._messages))
        if at is not None:
            reply, *later = self._messages[at:]
            assert isinstance(reply, AssistantMessage)
            answered = {m.tool_call_id for m in later if isinstance(m, ToolResultMessage)}
            content = list(reply.content)
            for index, block in enumerate(content):
                if isinstance(block, ToolCall) and block.id not in answered:
                    result = self._result_of(block, spare_id=f"lost{at}x{index}")
                    content[index] = replace(block, id=result.tool_call_id)
                    self._messages.append(result)
            self._messages[at] = replace(reply, content=tuple(content))
        self._results, self._answers_by_tool = [], {}

    def _result_of(self, call: ToolCall, spare_id: str) -> ToolResultMessage:
        id, name = call.id or spare_id, call.name
        if found := self._take_result(call):
            request, answer = found
            if answer.failure:
                text = answer.failure.message or answer.failure.name
                return ToolResultMessage(
                    [Text(text)], tool_call_id=request.call_id, tool_name=name, is_error=True
                )
            result = load_message(answer.message)
            assert isinstance(result, ToolResultMessage)
            return replace(result, tool_call_id=request.call_id, tool_name=name)
        # Several calls to one sub-agent cannot be told apart, so the first gets all the answers.
        if answers := self._answers_by_tool.pop(name, None):
            text = "\n\n".join(answers)
            return ToolResultMessage([Text(text)], tool_call_id=id, tool_name=name)
        return ToolResultMessage([Text(NO_RESULT)], tool_call_id=id, tool_name=name, is_error=True)

    def _take_result(self, call: ToolCall) -> tuple[ToolRequest, Outcome] | None:
        """Find a result by the call's id, or by its arguments if the loop gave it another id."""
        for index, (request, _) in enumerate(self._results):
            if request.call_id == call.id:
                return self._results.pop(index)
        for index, (request, _) in enumerate(self._results):
            if (request.name, request.arguments) == (call.name, call.arguments):
                return self._results.pop(index)
        return None

    def _last_reply_before(self, end: int) -> int | None:
        positions = range(end - 1, -1, -1)
        return next((p for p in positions if isinstance(self._messages[p], AssistantMessage)), None)


def _is_outdated_record(message: Message) -> bool:
    if not isinstance(message, ExtensionMessage):
        return False
    return message.kind.startswith("yoagent.") and message.kind != _HANDOFF


def _failed(reply: AssistantMessage, failure: Failure | None) -> AssistantMessage:
    if failure and failure.name == "AbortedError":
        return replace(reply, stop_reason=StopReason.ABORTED)
    why = f"{failure.name}: {failure.message}" if failure else "The model call did not end."
    return replace(reply, stop_reason=StopReason.ERROR, error_message=why)
