"""Reads AG-UI's `RunAgentInput`. Its `tools`, `context` and `state` are left unread."""

from collections.abc import Iterator
from typing import Any, Literal

from msgspec import Raw, Struct

from yoagent import Allow, Answer, Deny, File, Image, Text, ToolResult
from yoagent.web._options import ChatLimits
from yoagent.web._requests import (
    ChatId,
    Id,
    Submission,
    attachment_from_base64,
    attachment_from_url,
    decode,
    invalid,
    prompt_of,
)


class _Response(Struct):
    approved: bool
    reason: str | None = None


class _Resume(Struct, rename="camel"):
    interrupt_id: str
    status: Literal["resolved", "cancelled"]
    payload: Raw = Raw(b"null")


class _Body(Struct, rename="camel"):
    thread_id: ChatId
    run_id: Id
    messages: list[Raw]
    resume: list[_Resume] | None = None


class _Source(Struct, rename="camel"):
    type: Literal["data", "url"]
    value: str
    mime_type: str | None = None


class _Part(Struct):
    type: Literal["text", "image", "audio", "video", "document"]
    text: str | None = None
    source: _Source | None = None
    metadata: Any = None


class _Role(Struct):
    role: str


class _Message(Struct, rename="camel"):
    id: Id
    content: str | list[_Part]
    tool_call_id: str = ""
    error: str | None = None


def read_ag_ui(data: bytes, limits: ChatLimits) -> tuple[Submission, bool]:
    """The submission, and whether the client has nothing and only wants to join the chat."""
    body = decode(data, _Body)
    decisions: dict[str, Allow | Deny | Answer] = {}
    prompt, prompt_id = None, ""
    for role, message, path in _latest_messages(body.messages):
        blocks = _blocks(message.content, f"{path}.content", limits)
        if role == "user":
            prompt, prompt_id = prompt_of(blocks, f"{path}.content", limits), message.id
        elif message.error:
            decisions[message.tool_call_id] = Answer(ToolResult(message.error, is_error=True))
        else:
            decisions[message.tool_call_id] = Answer(ToolResult(blocks or None))
    for number, entry in enumerate(body.resume or ()):
        decisions[entry.interrupt_id] = _decision(entry, f"resume[{number}].payload")
    submission = Submission(
        chat_id=body.thread_id,
        prompt=prompt,
        prompt_id=prompt_id,
        intent="unsaid",
        run_id=body.run_id,
        decisions=decisions,
    )
    return submission, not (body.messages or body.resume)


def _latest_messages(messages: list[Raw]) -> Iterator[tuple[str, _Message, str]]:
    """The last message if it is a user's, and the tool messages at the end or just before it."""
    for position in range(len(messages) - 1, -1, -1):
        path = f"messages[{position}]"
        role = decode(messages[position], _Role, path).role
        is_prompt = role == "user" and position == len(messages) - 1
        if not (is_prompt or role == "tool"):
            return
        yield role, decode(messages[position], _Message, path), path


def _decision(entry: _Resume, path: str) -> Allow | Deny:
    if entry.status == "cancelled":
        return Deny()
    kind: Any = _Response | bool | None
    response = decode(entry.payload, kind, path)
    if isinstance(response, _Response):
        return Allow() if response.approved else Deny(response.reason or "")
    return Deny() if response is False else Allow()


def _blocks(content: str | list[_Part], path: str, limits: ChatLimits) -> list[Text | Image | File]:
    if isinstance(content, str):
        return [Text(content)]
    return [_block(part, f"{path}[{number}]", limits) for number, part in enumerate(content)]


def _block(part: _Part, path: str, limits: ChatLimits) -> Text | Image | File:
    if part.type == "text":
        if part.text is None:
            raise invalid(f"{path}.text", "it is missing")
        return Text(part.text)
    if (source := part.source) is None:
        raise invalid(f"{path}.source", "it is missing")
    name = part.metadata.get("filename") if isinstance(part.metadata, dict) else None
    name = name if isinstance(name, str) else None
    read = attachment_from_url if source.type == "url" else attachment_from_base64
    return read(source.value, source.mime_type or "", name, f"{path}.source.value", limits)
