"""Repaired messages as Converse turns."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from itertools import groupby

from yoagent._support import jsonio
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
from yoagent.providers._base import Json
from yoagent.providers._history import add_turn
from yoagent.providers._options import result_text
from yoagent.providers._repair import Sendable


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
                self._add_answer(turns, list(group))
        return turns

    def _add_reply(self, turns: list[Json], content: list[Content]) -> None:
        if not self._has_tools and any(isinstance(block, ToolCall) for block in content):
            # Signed thinking is valid only in the reply as it was made.
            content = [_in_words(block) for block in content if not isinstance(block, Thinking)]
        add_turn(turns, "assistant", self._blocks(content))

    def _add_answer(self, turns: list[Json], messages: list[Sendable]) -> None:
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
        held = [block for block in message.content if isinstance(block, fits)]
        if message.is_error and self._family.result_status:
            result["status"] = "error"
        elif message.is_error:
            held = [Text(result_text(message))]
        result["content"] = self._blocks(held) or [{"text": "(See the attachment that follows.)"}]
        return {"toolResult": result}, [b for b in message.content if not isinstance(b, fits)]

    def _blocks(self, content: Sequence[Content]) -> list[Json]:
        return [encoded for block in content if (encoded := self._block(block))]

    def _block(self, block: Content) -> Json | None:
        if isinstance(block, Text):
            return {"text": block.text}
        if isinstance(block, ToolCall):
            # A model can make up a name that would be refused in every later request.
            name = re.sub(r"[^a-zA-Z0-9_-]", "_", block.name)[:64] or "_"
            return {"toolUse": {"toolUseId": block.id, "name": name, "input": block.arguments}}
        if isinstance(block, Image | File):
            media = {"format": block.mime_type.partition("/")[2], "source": {"bytes": block.data}}
            if isinstance(block, Image):
                return {"image": media}
            return {"document": media | {"name": self._document_name(block)}}
        if isinstance(block, ServerToolCall | ServerToolResult):
            return None
        if block.redacted:
            return {"reasoningContent": {"redactedContent": block.redacted}}
        if block.signature:
            signed = {"text": block.thinking, "signature": block.signature}
            return {"reasoningContent": {"reasoningText": signed}}
        return None

    def _document_name(self, file: File) -> str:
        """A name may hold few characters, no dot among them, and may not repeat in a request."""
        stem = re.sub(r"(?i)\.pdf$", "", file.name or "")
        letters = unicodedata.normalize("NFKD", stem).encode("ascii", "ignore").decode()
        name = " ".join(re.findall(r"[a-zA-Z0-9()-]+", letters[:180])) or "document"
        self._document_names[name.lower()] += 1
        count = self._document_names[name.lower()]
        return name if count == 1 else f"{name} [{count}]"


def _in_words(block: Content) -> Content:
    if isinstance(block, ToolCall):
        return Text(f"[Called {block.name} with {jsonio.encode(block.arguments).decode()}]")
    return block
