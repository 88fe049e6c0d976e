"""A stored chat as the Vercel AI SDK's `UIMessage`s."""

from typing import Any

from yoagent import Agent, Text
from yoagent.web._ai_sdk import AiSdkWriter
from yoagent.web._calls import inline_attachments_in
from yoagent.web._exchanges import exchanges_in
from yoagent.web._presenter import Presenter, stored_answer
from yoagent.web._sse import Json, present
from yoagent.web._updates import Update, without_erased


def ui_messages(agent: Agent[Any], *, debug: bool, is_running: bool) -> list[Json]:
    """A chat as the `messages` that `useChat` starts from."""
    messages = []
    exchanges = exchanges_in(agent.messages)
    for exchange in exchanges:
        parts: list[Json] = []
        for block in exchange.prompt.content:
            parts += [{"type": "text", "text": block.text}] if isinstance(block, Text) else []
            for it in inline_attachments_in([block]):
                parts.append(
                    present(type="file", mediaType=it.mime_type, url=it.url, filename=it.name)
                )
        messages.append({"id": exchange.id, "role": "user", "parts": parts})
        is_last = exchange is exchanges[-1]
        if is_last and is_running:
            updates = Presenter(agent, exchange, debug=debug).replay()
        else:
            updates = stored_answer(agent, exchange, debug=debug, is_last=is_last)
        messages.append(_answer_message(exchange.answer_id, updates))
    return messages


def _answer_message(answer_id: str, updates: list[Update]) -> Json:
    """What a client makes of the stream of these updates."""
    parts: list[Json] = []
    calls: dict[str, Json] = {}
    metadata: Json = {}
    for chunk in AiSdkWriter(can_erase=True).chunks(without_erased(updates)):
        kind = chunk["type"]
        if "toolCallId" in chunk:
            if chunk["toolCallId"] not in calls:
                parts.append(calls.setdefault(chunk["toolCallId"], {}))
            calls[chunk["toolCallId"]] |= _call_fields(chunk)
        elif kind == "start-step":
            parts.append({"type": "step-start"})
        elif kind in ("text-start", "reasoning-start"):
            parts.append({"type": kind.removesuffix("-start"), "text": "", "state": "done"})
        elif kind in ("text-delta", "reasoning-delta"):
            parts[-1]["text"] += chunk["delta"]
        elif kind == "file" or kind.startswith(("data-", "source-")):
            parts.append(chunk)
        elif kind == "error":
            metadata["error"] = chunk["errorText"]
        elif kind == "finish":
            metadata |= chunk["messageMetadata"]
    return {"id": answer_id, "role": "assistant", "parts": parts, "metadata": metadata}


def _call_fields(chunk: Json) -> Json:
    kind, call_id = chunk["type"], chunk["toolCallId"]
    fields = {name: value for name, value in chunk.items() if name not in ("type", "toolName")}
    if kind == "tool-input-available":
        return {"type": f"tool-{chunk['toolName']}", "state": "input-available"} | fields
    if kind == "tool-approval-request":
        return {"state": "approval-requested", "approval": {"id": call_id}}
    if kind == "tool-output-denied":
        return {"state": "output-denied", "approval": {"id": call_id, "approved": False}}
    return {"state": kind.removeprefix("tool-")} | fields
