"""Reads what the Vercel AI SDK's `DefaultChatTransport` posts."""

from itertools import takewhile
from typing import Any, Literal

from msgspec import Raw, Struct

from yoagent import Allow, Answer, Deny, File, Image, Text, ToolResult
from yoagent.web._options import ChatLimits
from yoagent.web._requests import (
    ChatId,
    Id,
    Submission,
    attachment_from_url,
    decode,
    invalid,
    prompt_of,
)


class _Body(Struct, rename="camel"):
    id: ChatId
    messages: list[Raw]
    trigger: Literal["submit-message", "regenerate-message"] = "submit-message"
    message_id: Id | None = None


class _Approval(Struct):
    approved: bool | None = None
    reason: str | None = None


class _Part(Struct, rename="camel"):
    type: str
    text: str | None = None
    url: str | None = None
    media_type: str | None = None
    filename: str | None = None
    tool_call_id: str | None = None
    state: str | None = None
    approval: _Approval | None = None
    output: Any = None
    error_text: str | None = None


class _Message(Struct):
    role: Literal["user", "assistant", "system"]
    parts: list[_Part]
    id: Id | None = None


def read_ai_sdk(data: bytes, limits: ChatLimits) -> Submission:
    """The last message, and the decisions in the last assistant message."""
    body = decode(data, _Body)
    is_regenerate = body.trigger == "regenerate-message"
    if not body.messages:
        if is_regenerate:
            return Submission(chat_id=body.id, intent="regenerate", answer_id=body.message_id)
        raise invalid("messages", "it is empty")

    position = len(body.messages) - 1
    path = f"messages[{position}]"
    last = decode(body.messages[position], _Message, path)
    if last.role == "assistant" and not is_regenerate:
        return Submission(
            chat_id=body.id,
            answer_id=last.id,
            has_half_reply=_ends_in_half_reply(last),
            decisions=_decisions(last, path),
        )
    if last.role != "user":
        raise invalid(f"{path}.role", 'expected "user"')

    blocks = [_block(it, f"{path}.parts[{number}]", limits) for number, it in enumerate(last.parts)]
    prompt = prompt_of(list(filter(None, blocks)), f"{path}.parts", limits)
    decisions = {}
    if position > 0:  # a result that the page has not sent on its own
        before = f"messages[{position - 1}]"
        decisions = _decisions(decode(body.messages[position - 1], _Message, before), before)
    return Submission(
        chat_id=body.id,
        prompt=prompt,
        prompt_id=last.id or "",
        intent="regenerate" if is_regenerate else "edit" if body.message_id else "send",
        answer_id=body.message_id if is_regenerate else None,
        decisions=decisions,
    )


def _block(part: _Part, path: str, limits: ChatLimits) -> Text | Image | File | None:
    if part.type == "text":
        if part.text is None:
            raise invalid(f"{path}.text", "it is missing")
        return Text(part.text)
    if part.type == "file":
        url = part.url or ""
        return attachment_from_url(url, part.media_type, part.filename, f"{path}.url", limits)
    return None  # the page's own data


def _ends_in_half_reply(message: _Message) -> bool:
    last_step = takewhile(lambda part: part.type != "step-start", reversed(message.parts))
    return any(part.state in ("streaming", "input-streaming") for part in last_step)


def _decisions(message: _Message, path: str) -> dict[str, Allow | Deny | Answer]:
    decisions: dict[str, Allow | Deny | Answer] = {}
    for number, part in enumerate(message.parts):
        if part.tool_call_id is None:
            continue
        if part.state == "approval-responded":
            if part.approval is None or part.approval.approved is None:
                raise invalid(f"{path}.parts[{number}].approval.approved", "it is missing")
            denial = Deny(part.approval.reason or "")
            decisions[part.tool_call_id] = Allow() if part.approval.approved else denial
        elif part.state == "output-available":
            decisions[part.tool_call_id] = Answer(part.output)
        elif part.state == "output-error":
            failure = ToolResult(part.error_text or "The tool failed.", is_error=True)
            decisions[part.tool_call_id] = Answer(failure)
    return decisions
