"""Shows a conversation in the editor: a run as it happens, and a saved one again."""

import os
import re
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import Any

from yoagent import AssistantMessage, Content, Event, Message, Tool, ToolCall, ToolResultMessage
from yoagent.cli._acp._content import blocks_of, text_block
from yoagent.cli._acp._editor import Editor
from yoagent.cli._acp._wire import Json
from yoagent.cli._calls import brief_call, headline, in_full
from yoagent.cli._sessions import fenced
from yoagent.cli._sources import as_call, source_list
from yoagent.cli._terminal import one_line, printable
from yoagent.toolkits import FileChange

_KINDS = {
    "bash": "execute",
    "job": "execute",
    "edit_file": "edit",
    "write_file": "edit",
    "read_file": "read",
    "read_skill": "read",
    "list_files": "search",
    "search": "search",
    "tool_search": "search",
}
_ON_ONE_FILE = ("read_file", "edit_file", "write_file")
_TITLE_CHARACTERS = 200
_INTERRUPTED = "The call was interrupted."


class Transcript:
    """Every call that it shows is announced once, and is ended by `end_turn` at the latest."""

    def __init__(self, editor: Editor) -> None:
        self._editor = editor
        self._message_id = _new_id()
        self._open: dict[str, _ShownCall] = {}  # by the model's id

    def say(self, text: str) -> None:
        """Words of our own, as a message apart from the model's."""
        self._message_id = _new_id()
        self._chunk("agent_message_chunk", text_block(f"{text}\n\n"))
        self._message_id = _new_id()

    def say_notes(self) -> None:
        while self._editor.notes:
            self.say(as_markdown(self._editor.notes.popleft()))

    def show(self, event: Event, tools: Mapping[str, Tool], change: FileChange | None) -> None:
        """`change` is what a call that is starting does to its file."""
        if event.type == "message_start":
            self._message_id = _new_id()
        elif event.type == "text_delta":
            self._chunk("agent_message_chunk", text_block(event.delta))
        elif event.type == "thinking_delta":
            self._chunk("agent_thought_chunk", text_block(event.delta))
        elif event.type == "message_end" and event.message.role == "assistant":
            for block in blocks_of([it for it in event.message.content if it.type != "text"]):
                self._chunk("agent_message_chunk", block)
            self._show_sources(event.message)
        elif event.type == "tool_start" and event.tool_call_id not in self._open:
            # One that was asked about is open already, and has this event even if it is refused.
            self._announce(brief_call(event, tools), change, "in_progress")
        elif event.type == "server_tool_start":
            self._announce(as_call(event), None, "in_progress")
        elif event.type == "tool_update":
            self._show_progress(event.tool_call_id, event.text)
        elif event.type == "tool_end":
            self._show_result(event.result)
            self.say_notes()
        elif event.type == "server_tool_end":
            self.end_call(event.tool_call_id, is_error=event.is_error)
        elif event.type == "provider_retry":  # the protocol cannot take text back
            self.say(f"\n\nThat reply failed, and is tried again: {as_markdown(event.error)}")
        elif event.type == "model_fallback":
            self.say(f"\n\nGoing on with {event.to_model}: {as_markdown(event.error)}")
        elif event.type == "compaction":
            self.say(f"Compacted {event.tokens_before:,} tokens to {event.tokens_after:,}.")

    def replay(self, messages: Sequence[Message]) -> None:
        for message in messages:
            self._message_id = _new_id()
            if message.role in ("user", "assistant"):
                self.end_turn()  # a crash may have left calls with no result
            if message.role == "user" and message.source == "user":
                for block in blocks_of(message.content):
                    self._chunk("user_message_chunk", block)
            elif message.role == "tool_result":
                self._show_result(message)
            elif message.role == "assistant":
                self._replay_reply(message.content)
                self._show_sources(message)
        self.end_turn()

    def question(self, call: ToolCall, change: FileChange | None, why: str) -> Json:
        """The call as a permission request shows it: whole, as what is approved is what runs."""
        shown = self._announce(call, change, "pending")
        arguments = [_as_code(printable("\n".join(in_full(call))))] if call.arguments else []
        details = shown.diffs or arguments
        reason = [_as_content(text_block(as_markdown(why)))] if why else []
        return {**shown.fields, "content": [*reason, *details]}

    def own_question(self, call: ToolCall, context: str) -> Json:
        """A question of ours as a permission request. `call` stands in for it, by its name."""
        shown = self._announce(call, None, "pending")
        return {**shown.fields, "content": [_as_code(printable(context))]}

    def start_call(self, call_id: str) -> None:
        """Show that a call which was asked about now runs."""
        if shown := self._open.get(call_id):
            self._update(shown, status="in_progress")

    def end_call(self, call_id: str, *, is_error: bool, output: Sequence[Json] = ()) -> None:
        if shown := self._open.pop(call_id, None):
            content = output if is_error else shown.diffs or output
            self._update(shown, status="failed" if is_error else "completed", content=content)

    def end_turn(self) -> None:
        for call_id in list(self._open):
            self.end_call(call_id, is_error=True, output=[_as_code(_INTERRUPTED)])

    def _show_sources(self, reply: AssistantMessage) -> None:
        if lines := source_list(reply):
            self.say("\n\n" + "\n".join(map(as_markdown, lines)))

    def _replay_reply(self, content: Sequence[Content]) -> None:
        for block in content:
            if block.type == "thinking":
                self._chunk("agent_thought_chunk", text_block(block.thinking))
            elif block.type == "tool_call":
                self.end_call(block.id, is_error=True)  # an earlier one of the same id
                self._announce(block, None, "pending").diffs = self._replacements(block)
            for shown in blocks_of([block]):
                self._chunk("agent_message_chunk", shown)

    def _replacements(self, call: ToolCall) -> list[Json]:
        """What a saved edit replaced. The rest of the file, as it then was, is not known."""
        given = call.arguments
        if call.name != "edit_file" or not isinstance(path := given.get("path"), str):
            return []
        more = given["edits"] if isinstance(given.get("edits"), list) else []
        edits = [it for it in (given, *more) if isinstance(it, dict)]
        pairs = [(it.get("old_text"), it.get("new_text")) for it in edits]
        return [
            {"type": "diff", "path": self._editor.name_of(path), "oldText": old, "newText": new}
            for old, new in pairs
            if old and isinstance(old, str) and isinstance(new, str)
        ]

    def _chunk(self, kind: str, block: Json) -> None:
        if block.get("text") != "":
            self._editor.update(kind, content=block, messageId=self._message_id)

    def _announce(self, call: ToolCall, change: FileChange | None, status: str) -> "_ShownCall":
        if shown := self._open.get(call.id):
            self._update(shown, status=status)
            return shown
        shown = self._open[call.id] = _ShownCall(call, change, self._editor)
        self._editor.update("tool_call", **shown.fields, status=status, content=shown.diffs)
        return shown

    def _show_progress(self, call_id: str, text: str) -> None:
        if shown := self._open.get(call_id):
            self._update(shown, content=[_as_code(text)])

    def _show_result(self, result: ToolResultMessage) -> None:
        output = [
            _as_code(block["text"]) if block["type"] == "text" else _as_content(block)
            for block in blocks_of(result.content)
        ]
        self.end_call(result.tool_call_id, is_error=result.is_error, output=output)

    def _update(self, shown: "_ShownCall", **fields: Any) -> None:
        self._editor.update("tool_call_update", toolCallId=shown.fields["toolCallId"], **fields)


class _ShownCall:
    """A call in the protocol's terms."""

    def __init__(self, call: ToolCall, change: FileChange | None, editor: Editor) -> None:
        self.diffs: list[Json] = []
        self.fields: Json = {
            "toolCallId": _new_id(),  # a model may use one id in several replies
            "title": one_line(" ".join(headline(call)), _TITLE_CHARACTERS),
            "kind": _KINDS.get(call.name, "other"),
            "rawInput": call.arguments,
        }
        path = call.arguments.get("path")
        if call.name not in _ON_ONE_FILE or not isinstance(path, str):
            return
        location: Json = {"path": editor.name_of(path)}
        self.fields["locations"] = [location]
        if change:
            old = None if change.before is None else change.before.decode("utf-8-sig", "replace")
            new = change.after.decode("utf-8-sig", "replace")
            self.diffs = [{"type": "diff", **location, "oldText": old, "newText": new}]
            location["line"] = _first_difference(old or "", new)
        elif type(line := call.arguments.get("offset")) is int and 0 < line < 2**32:
            location["line"] = line


def _first_difference(old: str, new: str) -> int:
    """The line, from 1."""
    pairs = enumerate(zip_longest(old.split("\n"), new.split("\n")), 1)
    return next((number for number, (one, other) in pairs if one != other), 1)


def _new_id() -> str:
    return os.urandom(8).hex()


def as_markdown(line: str) -> str:
    """It may quote a file's name or a server, which must not become a link, picture or HTML."""
    return re.sub(r"[\\\[<]", r"\\\g<0>", one_line(line))


def _as_content(block: Json) -> Json:
    return {"type": "content", "content": block}


def _as_code(text: str) -> Json:
    """Editors render Markdown, and what a tool printed must stay text."""
    return _as_content(text_block(fenced(text.removesuffix("\n"))))
