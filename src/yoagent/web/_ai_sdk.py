"""Updates as the Vercel AI SDK's UI message stream."""

from collections.abc import Iterable, Iterator
from typing import Any, assert_never

import msgspec

from yoagent import Answer
from yoagent.runtime import Decisions
from yoagent.web._sse import HEADERS, Json, frames, present
from yoagent.web._updates import (
    Ask,
    Attachment,
    Begin,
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

_FINISH_REASONS = {
    "done": "stop",
    "cut": "length",
    "refused": "content-filter",
    "pending": "tool-calls",
    "stopped": "other",
    "failed": "error",
}


class AiSdkWriter:
    """One response's stream.

    Args:
        can_erase: Whether the client knows `reset-step`. If not, a reply is held until it is sure.
        decided: What the client has just sent, and so has already.
        has_half_reply: The client has the start of a reply that was never stored.
    """

    def __init__(
        self, *, can_erase: bool, decided: Decisions | None = None, has_half_reply: bool = False
    ) -> None:
        self.headers = HEADERS | {"x-vercel-ai-ui-message-stream": "v1"}
        self._can_erase, self._has_half_reply = can_erase, has_half_reply and can_erase
        self._held: list[Update] | None = None
        self._step_id: str | None = None
        self._is_step_empty = self._has_ended = False
        self._open: type[Update] | None = None
        """The kind of the text or reasoning part that is open."""
        self._parts = 0
        self._part_id = ""
        self._decided = decided or {}
        self._asked = set(self._decided)

    def begin(self, known: list[Update]) -> bytes:
        return self.write([known[0], Erase()] if self._has_half_reply else known[:1])

    def write(self, updates: Iterable[Update]) -> bytes:
        data = frames(self.chunks(updates))
        return data + b"data: [DONE]\n\n" if data and self._has_ended else data

    def chunks(self, updates: Iterable[Update]) -> list[Json]:
        chunks: list[Json] = []
        for update in updates if self._can_erase else self._once_sure(updates):
            if type(update) is Words or type(update) is Thought:
                if self._open is not type(update):
                    chunks += self._open_part(type(update))
                kind = "text-delta" if type(update) is Words else "reasoning-delta"
                chunks.append({"type": kind, "id": self._part_id, "delta": update.text})
            else:
                chunks += [] if isinstance(update, Output) else self._close_part()
                chunks += self._other(update)
                self._is_step_empty = isinstance(update, Step | Erase)
        return chunks

    def _once_sure(self, updates: Iterable[Update]) -> Iterator[Update]:
        for update in updates:
            if _makes_reply_sure(update):
                yield from self._held or ()
                yield update
                self._held = [] if isinstance(update, Step) else None
            elif isinstance(update, Erase):
                self._held = []
            elif self._held is not None:
                self._held.append(update)
            else:
                yield update

    def _open_part(self, update_type: type[Update]) -> list[Json]:
        kind = "text" if update_type is Words else "reasoning"
        closing = self._close_part()
        self._parts += 1
        self._open, self._part_id, self._is_step_empty = update_type, f"p{self._parts}", False
        return [*closing, {"type": f"{kind}-start", "id": self._part_id}]

    def _close_part(self) -> list[Json]:
        was_open, self._open = self._open, None
        if was_open is None:
            return []
        return [{"type": "text-end" if was_open is Words else "reasoning-end", "id": self._part_id}]

    def _other(self, update: Any) -> Iterator[Json]:
        match update:
            case Begin():
                yield {"type": "start", "messageId": update.answer_id}
            case Step():
                if not self._is_step_empty:
                    yield from self._finish_step()
                    yield {"type": "start-step"}
                self._step_id = update.id
            case Erase():
                yield {"type": "reset-step"}
            case Output():
                yield {"type": "data-output", "id": self._step_id, "data": msgspec.Raw(update.json)}
            case Attachment():
                yield {"type": "file", "mediaType": update.mime_type, "url": update.url}
            case Source():
                yield _source(update)
            case Handoff():
                yield {"type": "data-handoff", "data": {"to": update.to}}
            case Cost():
                yield {"type": "data-usage", "data": update.data}
            case End():
                yield from self._end(update)
            case _:
                yield from ({"toolCallId": update.id} | it for it in self._about_call(update))
                if isinstance(update, Result):
                    for attachment in update.attachments:
                        yield from self._other(attachment)

    def _about_call(
        self, update: CallStart | CallInput | CallReady | Ask | Progress | Result
    ) -> Iterator[Json]:
        # `providerExecuted` keeps the page's `onToolCall` away from a call that is not its to run.
        match update:
            case CallStart():
                yield {"type": "tool-input-start", "toolName": update.name}
            case CallInput():
                yield {"type": "tool-input-delta", "inputTextDelta": update.text}
            case CallReady():
                yield _input_of(update) | {"providerExecuted": True}
            case Ask():
                yield _input_of(update) | {"providerExecuted": not update.is_for_page}
                if not update.is_for_page:
                    yield self._approval_request(update.id)
            case Progress():
                yield {"type": "tool-output-available", "output": update.text, "preliminary": True}
            case Result() if isinstance(self._decided.get(update.id), Answer):
                pass
            case Result(outcome="ok"):
                yield {"type": "tool-output-available", "output": _as_data(update.text)}
            case Result(outcome="denied"):
                if update.id not in self._asked:  # a part in this state must have an `approval`
                    yield self._approval_request(update.id)
                yield {"type": "tool-output-denied"}
            case Result():
                yield {"type": "tool-output-error", "errorText": update.text}
            case _:
                assert_never(update)

    def _approval_request(self, call_id: str) -> Json:
        self._asked.add(call_id)
        return {"type": "tool-approval-request", "approvalId": call_id}

    def _finish_step(self) -> list[Json]:
        return [] if self._step_id is None else [{"type": "finish-step"}]

    def _end(self, end: End) -> Iterator[Json]:
        yield from self._finish_step()
        if end.status == "failed":
            yield {"type": "error", "errorText": end.error}
        reason = _FINISH_REASONS[end.status]
        yield {"type": "finish", "finishReason": reason, "messageMetadata": {"status": end.status}}
        self._has_ended = True


def _makes_reply_sure(update: Update) -> bool:
    """Whether the reply before this update can no longer be erased."""
    if isinstance(update, CallReady):
        return not update.is_in_reply
    return isinstance(update, Step | End)


def _input_of(call: CallReady | Ask) -> Json:
    return {"type": "tool-input-available", "toolName": call.name, "input": call.arguments}


def _source(source: Source) -> Json:
    quote = {"yoagent": {"quote": source.quote}} if source.quote else None
    shared = present(sourceId=source.id, title=source.title, providerMetadata=quote)
    if source.url:
        return {"type": "source-url", "url": source.url} | shared
    return {"type": "source-document", "mediaType": "text/plain", "title": "A document"} | shared


def _as_data(text: str) -> Any:
    """A result that is a JSON object or array, as data that a component can render."""
    try:
        return msgspec.json.decode(text, type=dict[str, Any] | list[Any])
    except (ValueError, RecursionError):
        return text
