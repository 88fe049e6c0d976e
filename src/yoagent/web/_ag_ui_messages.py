"""A chat as AG-UI's messages.

Each step is one assistant message, with the step's id. Its thinking and each result are messages
of their own.
"""

from typing import Any

from yoagent import Agent, Text
from yoagent._support import jsonio
from yoagent.web._calls import inline_attachments_in
from yoagent.web._exchanges import Exchange
from yoagent.web._presenter import stored_answer
from yoagent.web._sse import Json, present
from yoagent.web._updates import (
    Attachment,
    CallReady,
    Result,
    Step,
    Thought,
    Update,
    Words,
    without_erased,
)


def messages_before_answer(
    agent: Agent[Any], exchanges: list[Exchange], *, debug: bool
) -> list[Json]:
    """A chat's messages, up to its last prompt."""
    messages: list[Json] = []
    for exchange in exchanges:
        blocks = exchange.prompt.content
        texts = [block.text for block in blocks if isinstance(block, Text)]
        content = _content_of(texts, inline_attachments_in(blocks))
        messages.append({"id": exchange.id, "role": "user", "content": content})
        if exchange is not exchanges[-1]:
            messages += answer_messages(stored_answer(agent, exchange, debug=debug, is_last=False))
    return messages


def answer_messages(updates: list[Update]) -> list[Json]:
    """What a client makes of the events of these updates."""
    messages: dict[str, Json] = {}
    pieces: dict[str, list[str]] = {}
    step = Step("")

    def message(message_id: str, role: str) -> Json:
        name = step.agent_name if role == "assistant" else None
        return messages.setdefault(message_id, present(id=message_id, role=role, name=name))

    for update in without_erased(updates):
        if isinstance(update, Step):
            step = update
        elif isinstance(update, Words):
            pieces.setdefault(message(step.id, "assistant")["id"], []).append(update.text)
        elif isinstance(update, Thought):
            pieces.setdefault(message(thought_id(step), "reasoning")["id"], []).append(update.text)
        elif isinstance(update, CallReady):
            function = {"name": update.name, "arguments": as_text(update.arguments)}
            call = {"id": update.id, "type": "function", "function": function}
            message(step.id, "assistant").setdefault("toolCalls", []).append(call)
        elif isinstance(update, Result):
            result = result_fields(update, id_as="id")
            messages[result["id"]] = result
    for message_id, texts in pieces.items():
        messages[message_id]["content"] = "".join(texts)
    return list(messages.values())


def result_fields(result: Result, *, id_as: str) -> Json:
    content = _content_of([result.text], result.attachments)
    return {
        id_as: f"{result.id}-result",
        "role": "tool",
        "toolCallId": result.id,
        "content": content,
    }


def _content_of(texts: list[str], attachments: tuple[Attachment, ...]) -> str | list[Json]:
    if len(texts) == 1 and not attachments:
        return texts[0]
    parts = [{"type": "text", "text": text} for text in texts if text]
    return [*parts, *map(media_part, attachments)]


def media_part(attachment: Attachment) -> Json:
    kind = "image" if attachment.mime_type.startswith("image/") else "document"
    source = {
        "type": "url" if attachment.address else "data",
        "value": attachment.address or attachment.base64,
        "mimeType": attachment.mime_type,
    }
    metadata = {"filename": attachment.name} if attachment.name else None
    return present(type=kind, source=source, metadata=metadata)


def thought_id(step: Step) -> str:
    return f"{step.id}-thinking"


def as_text(arguments: Json) -> str:
    return jsonio.encode(arguments).decode()
