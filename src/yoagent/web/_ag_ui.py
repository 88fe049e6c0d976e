"""Updates as AG-UI's events. What it has no event for is a `CUSTOM` one."""

from collections.abc import Callable, Iterable, Iterator

from msgspec import Raw

from yoagent import Answer
from yoagent.runtime import Decisions
from yoagent.web._ag_ui_messages import (
    answer_messages,
    as_text,
    media_part,
    result_fields,
    thought_id,
)
from yoagent.web._sse import HEADERS, Json, frames, present
from yoagent.web._updates import (
    Ask,
    Attachment,
    CallInput,
    CallReady,
    CallStart,
    Cost,
    End,
    Erase,
    Handoff,
    Output,
    Progress,
    Result,
    Source,
    Step,
    Thought,
    Update,
    Words,
)

_APPROVAL_SCHEMA = {
    "type": "object",
    "properties": {"approved": {"type": "boolean"}, "reason": {"type": "string"}},
    "required": ["approved"],
}


class AgUiWriter:
    """One response's stream.

    Args:
        earlier: Gives the messages before this answer, its prompt included, for a snapshot.
        starts_with_snapshot: For a client that has none of them.
        decided: What the client has just sent. It has its own messages for those results.
    """

    def __init__(
        self,
        thread_id: str,
        run_id: str,
        earlier: Callable[[], list[Json]],
        *,
        starts_with_snapshot: bool = False,
        decided: Decisions | None = None,
    ) -> None:
        self.headers = HEADERS
        self._ids = {"threadId": thread_id, "runId": run_id}
        self._earlier, self._starts_with_snapshot = earlier, starts_with_snapshot
        self._decided = decided or {}
        self._so_far: list[Update] = []
        self._step = Step("")
        self._open: type[Update] | None = None
        """The kind of the text or reasoning message that is open."""
        self._open_call: str | None = None
        self._has_thought = self._has_call_input = False
        self._arguments: dict[str, Json] = {}
        self._asks: dict[str, Ask] = {}
        self._output: Output | None = None

    def begin(self, known: list[Update]) -> bytes:
        self.write(known)
        self._open = None
        events = [{"type": "RUN_STARTED"} | self._ids]
        return frames([*events, self._snapshot()] if self._starts_with_snapshot else events)

    def write(self, updates: Iterable[Update]) -> bytes:
        events: list[Json] = []
        for update in updates:
            self._so_far.append(update)
            if type(update) is Words or type(update) is Thought:
                if self._open is not type(update):
                    events += self._open_message(type(update))
                events.append(self._content(update))
            else:
                events += [] if isinstance(update, Output) else self._close_message()
                events += self._other(update)
        return frames(events)

    def _open_message(self, update_type: type[Update]) -> Iterator[Json]:
        yield from self._close_message()
        self._open = update_type
        if update_type is Words:
            start = {"type": "TEXT_MESSAGE_START", "messageId": self._step.id, "role": "assistant"}
            yield start | present(name=self._step.agent_name)
        else:
            self._has_thought = True
            named = {"messageId": thought_id(self._step)}
            yield {"type": "REASONING_START"} | named
            yield {"type": "REASONING_MESSAGE_START", "role": "reasoning"} | named

    def _content(self, update: Words | Thought) -> Json:
        kind, message_id = "TEXT_MESSAGE_CONTENT", self._step.id
        if isinstance(update, Thought):
            kind, message_id = "REASONING_MESSAGE_CONTENT", thought_id(self._step)
        return {"type": kind, "messageId": message_id, "delta": update.text}

    def _close_message(self) -> Iterator[Json]:
        was_open, self._open = self._open, None
        if was_open is Words:
            yield {"type": "TEXT_MESSAGE_END", "messageId": self._step.id}
        elif was_open is Thought:
            yield {"type": "REASONING_MESSAGE_END", "messageId": thought_id(self._step)}
            yield {"type": "REASONING_END", "messageId": thought_id(self._step)}

    def _other(self, update: Update) -> Iterator[Json]:
        match update:
            case Step():
                self._step, self._has_thought = update, False
                self._output = None  # only the last step's is the result
            case Erase():
                yield from self._erase()
            case Output():
                self._output = update
                yield _set_output(Raw(update.json))
            case CallStart():
                yield self._start_call(update.id, update.name)
            case CallInput() if update.id == self._open_call:
                yield {"type": "TOOL_CALL_ARGS", "toolCallId": update.id, "delta": update.text}
                self._has_call_input = True
            case CallReady():
                yield from self._whole_call(update)
            case Ask():
                self._asks[update.id] = update
                if update.arguments != self._arguments[update.id]:  # validated, or edited
                    yield from self._whole_call(update)
            case Result():
                self._asks.pop(update.id, None)
                if not isinstance(self._decided.get(update.id), Answer):
                    yield {"type": "TOOL_CALL_RESULT", **result_fields(update, id_as="messageId")}
            case Progress():
                yield _custom("tool_progress", {"toolCallId": update.id, "text": update.text})
            case Attachment():
                yield _custom("file", media_part(update))
            case Source():
                fields = present(url=update.url, title=update.title, quote=update.quote)
                yield _custom("source", {"messageId": self._step.id} | fields)
            case Handoff():
                yield _custom("handoff", {"to": update.to})
            case Cost():
                yield _custom("usage", update.data)
            case End():
                yield from self._end_call()
                yield self._end(update)

    def _start_call(self, call_id: str, name: str) -> Json:
        self._open_call, self._has_call_input = call_id, False
        fields = {"toolCallId": call_id, "toolCallName": name, "parentMessageId": self._step.id}
        return {"type": "TOOL_CALL_START"} | fields

    def _whole_call(self, call: CallReady | Ask) -> Iterator[Json]:
        """Send what has not streamed of a call. To start one again replaces its arguments."""
        if self._open_call != call.id:
            yield from self._end_call()
            yield self._start_call(call.id, call.name)
        if not self._has_call_input:
            yield {
                "type": "TOOL_CALL_ARGS",
                "toolCallId": call.id,
                "delta": as_text(call.arguments),
            }
        self._arguments[call.id] = call.arguments
        yield from self._end_call()

    def _end_call(self) -> Iterator[Json]:
        call_id, self._open_call = self._open_call, None
        if call_id:
            yield {"type": "TOOL_CALL_END", "toolCallId": call_id}

    def _erase(self) -> Iterator[Json]:
        yield from self._end_call()
        snapshot = self._snapshot()
        has_reasoning = any(message["role"] == "reasoning" for message in snapshot["messages"])
        if self._has_thought and not has_reasoning:
            # A snapshot with no reasoning leaves the client's own alone, so that is emptied.
            emptied = {"id": thought_id(self._step), "role": "reasoning", "content": ""}
            snapshot["messages"].append(emptied)
        yield snapshot
        if self._output:
            self._output = None
            yield _set_output(None)

    def _snapshot(self) -> Json:
        messages = [*self._earlier(), *answer_messages(self._so_far)]
        return {"type": "MESSAGES_SNAPSHOT", "messages": messages}

    def _end(self, end: End) -> Json:
        if end.status == "failed":
            return {"type": "RUN_ERROR", "message": end.error}
        finished: Json = {"type": "RUN_FINISHED"} | self._ids
        asks = list(self._asks.values())
        if interrupts := [_interrupt(ask) for ask in asks if not ask.is_for_page]:
            return finished | {"outcome": {"type": "interrupt", "interrupts": interrupts}}
        if end.status == "stopped":
            return finished | {"outcome": {"type": "cancelled"}}
        outcome = present(type="success", pendingToolCallIds=[ask.id for ask in asks] or None)
        result = Raw(self._output.json) if self._output and end.status == "done" else None
        return finished | present(outcome=outcome, result=result)


def _interrupt(ask: Ask) -> Json:
    return {
        "id": ask.id,
        "reason": "tool_call",
        "toolCallId": ask.id,
        "message": f"Allow {ask.name}?",
        "responseSchema": _APPROVAL_SCHEMA,
    }


def _set_output(value: object) -> Json:
    return {"type": "STATE_DELTA", "delta": [{"op": "add", "path": "/output", "value": value}]}


def _custom(name: str, value: Json) -> Json:
    return {"type": "CUSTOM", "name": name, "value": value}
