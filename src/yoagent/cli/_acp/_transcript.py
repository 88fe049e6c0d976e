"""Shows a conversation in the editor: a run as it happens, and a saved one again."""

import os
import re
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any

from yoagent import (
    AssistantMessage,
    Content,
    Event,
    Message,
    ServerToolResult,
    ServerToolStart,
    Tool,
    ToolCall,
    ToolResultMessage,
)
from yoagent.cli._acp._content import blocks_of, text_block
from yoagent.cli._acp._editor import Editor
from yoagent.cli._acp._shown_call import ShownCall, replacements
from yoagent.cli._acp._wire import Json
from yoagent.cli._calls import brief_call, full_arguments
from yoagent.cli._messages import is_prompt
from yoagent.cli._printer import compaction_notice
from yoagent.cli._sessions import fenced
from yoagent.cli._sources import outcome, server_call, source_list
from yoagent.cli._terminal import one_line, printable
from yoagent.toolkits import FileChange, SubAgentTool

_PROGRESS_CHARACTERS = 2_000
_INTERRUPTED = "The call was interrupted."


class Transcript:
    """The conversation as the editor shows it.

    Each call is announced once, and is ended by `end_turn` at the latest.
    """

    def __init__(self, editor: Editor) -> None:
        self._editor = editor
        self._message_id = _new_id()
        self._open: dict[str, ShownCall] = {}  # by the model's id
        self._speakers = deque[str](maxlen=3)  # who wrote each of the latest messages
        self._has_shown_wait = False
        self._has_reply = False  # in this turn

    def say(self, text: str) -> None:
        """Show words of our own, as a message apart from the model's."""
        self._message_id = _new_id()
        self._chunk("agent_message_chunk", text_block(f"{text}\n\n"))
        self._message_id = _new_id()

    def say_notes(self) -> None:
        while self._editor.notes:
            self.say(as_markdown(self._editor.notes.popleft()))

    def show(self, event: Event, tools: Mapping[str, Tool], change: FileChange | None) -> None:
        """Show one event of a run. `change` is what a call that is starting does to its file."""
        if event.type == "message_start":
            self._begin(event.message)
        elif event.type == "text_delta":
            self._chunk("agent_message_chunk", text_block(event.delta))
        elif event.type == "thinking_delta":
            self._chunk("agent_thought_chunk", text_block(event.delta))
        elif event.type == "message_end" and event.message.role == "assistant":
            self._has_reply = True
            for block in blocks_of([it for it in event.message.content if it.type != "text"]):
                self._chunk("agent_message_chunk", block)
            self._show_sources(event.message)
        elif event.type == "tool_start" and self._is_new(event.tool_call_id):
            self._announce(brief_call(event, tools), change, "in_progress")
        elif event.type == "server_tool_start":
            self._announce(server_call(event), None, "in_progress")
        elif event.type == "tool_update":
            is_fragment = isinstance(tools.get(event.tool_name), SubAgentTool)
            self._show_progress(event.tool_call_id, event.text, is_fragment=is_fragment)
        elif event.type == "tool_end" and not event.is_paused:
            self._show_result(event.result)
            self.say_notes()
        elif event.type == "server_tool_end" and event.result:  # if none, a later reply has it
            self._show_server_result(event.result)
        elif event.type == "rate_limit_wait" and not self._has_shown_wait:
            self._has_shown_wait = True
            self.say(f"Waiting for the rate limit of {as_markdown(event.model)}.")
        elif event.type == "provider_retry":  # the protocol cannot take text back
            self._end_open_calls()
            when = f" in {event.delay:.0f} s" if event.delay >= 1 else ""
            self.say(f"\n\nThat reply failed, and is tried again{when}: {as_markdown(event.error)}")
        elif event.type == "model_fallback":
            self._end_open_calls()
            self.say(f"\n\nGoing on with {event.to_model}: {as_markdown(event.error)}")
        elif event.type == "compaction":
            self.say(compaction_notice(event))

    def replay(self, messages: Sequence[Message]) -> None:
        for message in messages:
            self._begin(message)
            if is_prompt(message):
                self._end_open_calls()  # a crash may have left some with no result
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
        arguments = [as_code(printable("\n".join(full_arguments(call))))] if call.arguments else []
        details = shown.diffs or arguments
        reason = [_as_content(text_block(as_markdown(why)))] if why else []
        return {**shown.fields, "content": [*reason, *details]}

    def own_question(self, call: ToolCall, context: str) -> Json:
        """A question of ours as a permission request. `call` stands in for it, by its name."""
        shown = self._announce(call, None, "pending")
        return {**shown.fields, "content": [as_code(printable(context))]}

    def start_call(self, call_id: str) -> None:
        """Show that a call which was asked about now runs."""
        if shown := self._open.get(call_id):
            self._update(shown, status="in_progress")

    def end_call(self, call_id: str, *, is_error: bool, output: Sequence[Json] = ()) -> None:
        if shown := self._open.pop(call_id, None):
            content = shown.diffs if shown.diffs and not is_error else output
            self._update(shown, status="failed" if is_error else "completed", content=content)

    def end_turn(self) -> None:
        self._has_shown_wait = self._has_reply = False
        self._end_open_calls()

    def _is_new(self, call_id: str) -> bool:
        """Whether a call that starts has yet to be shown.

        One that was asked about is open already. One that starts before any reply was left
        undecided by an earlier turn, which has shown its end, and this prompt denies it.
        """
        return self._has_reply and call_id not in self._open

    def _begin(self, message: Message) -> None:
        """Start a message. An answer that follows a correction is set apart from the last one."""
        self._message_id = _new_id()
        if message.role != "extension":
            self._speakers.append(message.source if message.role == "user" else message.role)
            if list(self._speakers) == ["assistant", "library", "assistant"]:
                self.say("\n\nThat answer was sent back to the model.")

    def _end_open_calls(self) -> None:
        for call_id in list(self._open):
            self.end_call(call_id, is_error=True, output=[as_code(_INTERRUPTED)])

    def _show_sources(self, reply: AssistantMessage) -> None:
        if lines := source_list(reply):
            self.say("\n\n" + "\n".join(map(as_markdown, lines)))

    def _replay_reply(self, content: Sequence[Content]) -> None:
        for block in content:
            if block.type == "thinking":
                self._chunk("agent_thought_chunk", text_block(block.thinking))
            elif block.type == "tool_call":
                self.end_call(block.id, is_error=True)  # any earlier call with the same id
                self._announce(block, None, "pending").diffs = replacements(block, self._editor)
            elif block.type == "server_tool_call":
                start = ServerToolStart(
                    index=0, tool_call_id=block.id, tool_name=block.name, arguments=block.arguments
                )
                self._announce(server_call(start), None, "in_progress")
            elif block.type == "server_tool_result":
                self._show_server_result(block)
            for shown in blocks_of([block]):
                self._chunk("agent_message_chunk", shown)

    def _chunk(self, kind: str, block: Json) -> None:
        if block.get("text") != "":
            self._editor.update(kind, content=block, messageId=self._message_id)

    def _announce(self, call: ToolCall, change: FileChange | None, status: str) -> ShownCall:
        if shown := self._open.get(call.id):
            self._update(shown, status=status)
            return shown
        shown = self._open[call.id] = ShownCall(call, change, self._editor)
        self._editor.update("tool_call", **shown.fields, status=status, content=shown.diffs)
        return shown

    def _show_progress(self, call_id: str, text: str, *, is_fragment: bool) -> None:
        """Show a call's progress. An update replaces the last, so fragments are joined here."""
        if shown := self._open.get(call_id):
            if is_fragment:
                text = (shown.progress + text)[-_PROGRESS_CHARACTERS:]
            shown.progress = text
            self._update(shown, content=[as_code(shown.progress)])

    def _show_server_result(self, result: ServerToolResult) -> None:
        output = [as_code(words)] if (words := outcome(result)) else []
        self.end_call(result.tool_call_id, is_error=result.is_error, output=output)

    def _show_result(self, result: ToolResultMessage) -> None:
        if result.tool_call_id not in self._open:
            return
        output = [
            as_code(block["text"]) if block["type"] == "text" else _as_content(block)
            for block in blocks_of(result.content)
        ]
        self.end_call(result.tool_call_id, is_error=result.is_error, output=output)

    def _update(self, shown: ShownCall, **fields: Any) -> None:
        self._editor.update("tool_call_update", toolCallId=shown.fields["toolCallId"], **fields)


def _new_id() -> str:
    return os.urandom(8).hex()


def as_markdown(line: str) -> str:
    """`line` escaped, so that a name that it quotes cannot become a link, a picture or HTML."""
    return re.sub(r"[\\\[<]", r"\\\g<0>", one_line(line))


def _as_content(block: Json) -> Json:
    return {"type": "content", "content": block}


def as_code(text: str) -> Json:
    """A call's content that shows `text` as a code block, since editors render Markdown."""
    return _as_content(text_block(fenced(text.removesuffix("\n"))))
