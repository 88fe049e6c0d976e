"""Repaired messages as Converse turns."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from itertools import compress, groupby
from operator import not_
from typing import assert_never

from yoagent._support import jsonio
from yoagent._support.media import is_recording
from yoagent.messages import (
    Content,
    File,
    Image,
    ServerToolCall,
    ServerToolResult,
    Text,
    Thinking,
    ToolCall,
    ToolResultMessage,
)
from yoagent.models._quirks.bedrock import Family
from yoagent.models._quirks.media import CONVERSE_FORMATS
from yoagent.wire import WIRE, Json, Sendable, add_turn, gist_of, result_text

_TOOL_BLOCKS = (ToolCall, ServerToolCall, ServerToolResult)


class TurnEncoder:
    """Encodes one history, piece by piece.

    Tool blocks are refused in a request that offers no tools, so there they become text.
    """

    def __init__(self, family: Family, *, has_tools: bool) -> None:
        self._family = family
        self._has_tools = has_tools
        self._document_names: Counter[str] = Counter()

    def encode(self, messages: Sequence[Sendable]) -> list[Json]:
        turns: list[Json] = []
        for is_reply, group in groupby(messages, lambda message: message.role == "assistant"):
            if is_reply:
                self._add_reply(turns, [block for reply in group for block in reply.content])
            else:
                self._add_user_turns(turns, list(group))
        return turns

    def _add_reply(self, turns: list[Json], content: list[Content]) -> None:
        if not self._has_tools and any(isinstance(block, _TOOL_BLOCKS) for block in content):
            # Signed thinking is valid only in the reply as it was made.
            content = [_in_words(block) for block in content if not isinstance(block, Thinking)]
        add_turn(turns, "assistant", self._blocks(content))

    def _add_user_turns(self, turns: list[Json], messages: list[Sendable]) -> None:
        """Add what follows a reply: the results, all in one turn, and then the other content."""
        results: list[Json] = []
        others: list[Content] = []
        for message in messages:
            if not isinstance(message, ToolResultMessage):
                others += message.content
            elif self._has_tools:
                result, left_over = self._result(message)
                results.append(result)
                if left_over:
                    others += Text(f"Attached to the result of {message.tool_name}:"), *left_over
            else:
                others.append(Text(f"[Result of {message.tool_name}]\n{result_text(message)}"))
                others += [block for block in message.content if not isinstance(block, Text)]
        if results:
            add_turn(turns, "user", results)
            if not all(isinstance(block, self._family.beside_result) for block in others):
                add_turn(turns, "assistant", [{"text": "I have the tool results."}])
        kinds = set(map(type, others))
        if File in kinds and Text not in kinds:  # a document is refused without text
            others.append(Text("(See the attached document.)"))
        if others:
            add_turn(turns, "user", self._blocks(others))

    def _result(self, message: ToolResultMessage) -> tuple[Json, list[Content]]:
        """The block, and the attachments that it cannot hold. An error holds none."""
        fits = (Text,) if message.is_error else (Text, *self._family.in_result)
        result: Json = {"toolUseId": message.tool_call_id}
        is_held = [isinstance(it, fits) and not _is_recording(it) for it in message.content]
        held = list(compress(message.content, is_held))
        if message.is_error and self._family.result_status:
            result["status"] = "error"
        elif message.is_error:
            held = [Text(result_text(message))]
        result["content"] = self._blocks(held) or [{"text": "(See the attachment that follows.)"}]
        return {"toolResult": result}, list(compress(message.content, map(not_, is_held)))

    def _blocks(self, content: Sequence[Content]) -> list[Json]:
        return [encoded for block in content if (encoded := self._block(block))]

    def _block(self, block: Content) -> Json | None:
        match block:
            case Text():
                return {"text": block.text}
            case ToolCall():
                # A model can make up a name that would be refused in every later request.
                name = re.sub(r"[^a-zA-Z0-9_-]", "_", block.name)[:64] or "_"
                return {"toolUse": {"toolUseId": block.id, "name": name, "input": block.arguments}}
            case Thinking():
                return _encode_thinking(block)
            case Image() | File():
                return self._attachment(block)
            case ServerToolCall() | ServerToolResult():
                return (block.provider_metadata or {}).get(WIRE) or self._block(gist_of(block))
            case _:
                assert_never(block)

    def _attachment(self, block: Image | File) -> Json:
        kind, _, subtype = block.mime_type.partition("/")
        source = {"s3Location": {"uri": block.url}} if block.url else {"bytes": block.data}
        media = {"format": CONVERSE_FORMATS.get(block.mime_type, subtype), "source": source}
        if isinstance(block, Image) or _is_recording(block):
            return {kind: media}
        return {"document": media | {"name": self._document_name(block)}}

    def _document_name(self, file: File) -> str:
        """A name that Converse takes: plain characters, no dot, and unique in the request."""
        stem = re.sub(r"(?i)\.pdf$", "", file.name or "")
        letters = unicodedata.normalize("NFKD", stem).encode("ascii", "ignore").decode()
        name = " ".join(re.findall(r"[a-zA-Z0-9()-]+", letters[:180])) or "document"
        self._document_names[name.lower()] += 1
        count = self._document_names[name.lower()]
        return name if count == 1 else f"{name} [{count}]"


def _is_recording(block: Content) -> bool:
    return isinstance(block, File) and is_recording(block.mime_type)


def _encode_thinking(block: Thinking) -> Json | None:
    if block.redacted:
        return {"reasoningContent": {"redactedContent": block.redacted}}
    if block.signature:
        signed = {"text": block.thinking, "signature": block.signature}
        return {"reasoningContent": {"reasoningText": signed}}
    return None


def _in_words(block: Content) -> Content:
    if isinstance(block, ServerToolCall | ServerToolResult):
        return gist_of(block)
    if isinstance(block, ToolCall):
        return Text(f"[Called {block.name} with {jsonio.encode(block.arguments).decode()}]")
    return block
