"""Turns events into lines: finished ones for the scrollback, and a few that still change."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from rich.text import Text

from yoagent import (
    AssistantMessage,
    Event,
    Message,
    ServerToolEnd,
    ServerToolStart,
    Tool,
    ToolCall,
    ToolResultMessage,
    UserMessage,
)
from yoagent.cli._calls import brief_call
from yoagent.cli._chat import _cards
from yoagent.cli._chat._markdown import MarkdownStream
from yoagent.cli._chat._paint import paint, safe_text
from yoagent.cli._diffs import DiffLine, diff_of
from yoagent.cli._messages import is_prompt
from yoagent.cli._permissions import Question
from yoagent.cli._printer import notice
from yoagent.cli._sources import outcome, server_call, source_list
from yoagent.cli._terminal import counted, one_line, short_count
from yoagent.toolkits import FileChange

_SPINNER = "◐◓◑◒"
_REPLAYED_MESSAGES = 30


@dataclass
class _RunningCall:
    call: ToolCall
    diff: list[DiffLine] | None
    progress: str = ""
    since: float = field(default_factory=time.monotonic)


class Transcript:
    """The conversation as the terminal shows it."""

    def __init__(self) -> None:
        self.finished: list[str] = []
        """Lines for the scrollback. The screen takes them with each frame."""
        self._reply: list[MarkdownStream] = []
        self._block: tuple[str, int] | None = None
        self._spilled = False  # whether a part of the reply has gone to the scrollback
        self._running: _RunningCall | None = None
        self._server_calls: dict[str, _RunningCall] = {}  # the vendor's own, which may overlap
        self._previewed_id: str | None = None
        self._latest: tuple[ToolCall, str] | None = None
        self._after_call = False
        self._activity, self._since, self._argument_bytes = "", 0.0, 0

    def show(self, lines: list[str]) -> None:
        self.finished += lines
        self._after_call = False

    def say(self, text: str, style: str = "dim") -> None:
        self.show(["", *paint(safe_text(text, style))])

    def warn(self, text: str, style: str = "yellow") -> None:
        self.show(["", *paint(safe_text(one_line(text, 1000), style), lead=Text("! ", style))])

    def preview(self, question: Question) -> int:
        """Show the call that a question is about. Returns how many lines that took."""
        self.show(lines := ["", *_cards.approval_card(question)])
        self._previewed_id = question.call.id
        return len(lines)

    def show_result(
        self,
        call: ToolCall,
        result: ToolResultMessage,
        diff: list[DiffLine] | None = None,
        seconds: float = 0,
    ) -> None:
        lines = _cards.result_card(call, result, diff, seconds=seconds)
        if diff and not result.is_error and call.id != self._previewed_id:
            lines += _cards.diff_card(diff, whole=False)
        self._show_call(lines)
        self._latest = call, result.text

    def show_own_command(self, call: ToolCall, output: str) -> None:
        self.show(_cards.output_card(call, output.removeprefix("Exit code: 0").lstrip("\n")))

    def show_whole_output(self) -> None:
        """Show all of the latest call's output."""
        if self._latest:
            self.show(_cards.output_card(*self._latest))
        else:
            self.say("No tool has run yet.")

    def begin(self, activity: str) -> None:
        self._activity, self._since = activity, time.monotonic()

    def end(self) -> None:
        self._finish_reply()
        self._activity, self._running = "", None
        self._server_calls.clear()

    def on_event(self, event: Event, tools: Mapping[str, Tool], change: FileChange | None) -> None:
        """Show one event of a run. `change` is what the current call does to its file."""
        if event.type == "text_delta" or event.type == "thinking_delta":
            is_thinking = event.type == "thinking_delta"
            # A cited answer comes as many blocks of text, which are one piece of Markdown.
            block = event.type, event.index if is_thinking else 0
            if self._block != block:
                self._block = block
                self._reply.append(MarkdownStream("dim italic" if is_thinking else "none"))
            self._reply[-1].add(event.delta)
            self._activity = "Thinking" if is_thinking else "Writing"
        elif event.type == "tool_call_delta":
            self._argument_bytes += len(event.delta)
            self._activity = f"Preparing {event.tool_name} ({short_count(self._argument_bytes)})"
        elif event.type == "provider_retry":
            self._reply.clear()
            if self._spilled:  # what has scrolled away cannot be erased
                self.warn("The reply above broke off, and is discarded.")
            self._finish_reply()
            self._activity = "Waiting to retry"
        elif event.type == "rate_limit_wait":
            self._activity = "Waiting for the rate limit"
        elif event.type == "tool_update":
            if self._running:
                self._running.progress = one_line(event.text[-200:], 40)
        elif event.type == "message_end":
            if is_prompt(event.message):
                self.show(_cards.prompt_card(event.message))
            elif event.message.role == "assistant" and event.message.stop_reason != "error":
                self._finish_reply()
                self._show_sources(event.message)
        elif event.type == "server_tool_start" or event.type == "server_tool_end":
            self._on_server_tool(event)
        elif event.type not in ("block_start", "block_end"):
            self._finish_reply()
            self._activity = self._activity and "Working"
            self._on_step(event, tools, change)
        if text := notice(event):
            self.show(["", *_cards.row((text, "yellow"), lead=Text("↻ ", "yellow"))])

    def _on_server_tool(self, event: ServerToolStart | ServerToolEnd) -> None:
        has_spilled = self._spilled or bool(self._reply)
        self._finish_reply()
        self._spilled = has_spilled  # the reply goes on, and a retry cannot take that part back
        if isinstance(event, ServerToolStart):
            self._server_calls[event.tool_call_id] = _RunningCall(server_call(event), None)
        elif running := self._server_calls.pop(event.tool_call_id, None):
            lead = Text("✗ ", "red") if event.is_error else Text("● ", "green")
            self._show_call(_cards.call_row(running.call, lead, outcome(event.result)))

    def _show_sources(self, reply: AssistantMessage) -> None:
        if lines := source_list(reply):
            self.say("\n".join(lines))

    def _on_step(self, event: Event, tools: Mapping[str, Tool], change: FileChange | None) -> None:
        if event.type == "tool_start":
            call = brief_call(event, tools)
            diff = diff_of(change.before, change.after) if change else None
            self._running = _RunningCall(call, diff)
        elif event.type == "tool_end" and (running := self._running):
            seconds = time.monotonic() - running.since
            self.show_result(running.call, event.result, running.diff, seconds)
            self._running = self._previewed_id = None

    def live(self, room: int, queued: Sequence[UserMessage], *, asking: bool) -> list[str]:
        """The lines that may still change: the reply, the activity and the queued prompts.

        A reply stays here, where a retry can take it back, for as long as it fits `room`.
        """
        spinner = Text(f"{_SPINNER[int(time.monotonic() * 6) % len(_SPINNER)]} ", "cyan")
        footer = []
        if running := self._running or next(iter(self._server_calls.values()), None):
            footer += [] if self._after_call else [""]
            footer += _cards.call_row(running.call, spinner, _age(running.since), running.progress)
        elif self._activity and not asking:
            doing = (f"{self._activity}…", ""), (_age(self._since), "dim")
            footer += ["", *_cards.row(*doing, lead=spinner)]
        for message in queued:
            footer += _cards.row(("Queued:", "dim"), (message.text, "dim"))
        excess = sum(len(block.lines()) for block in self._reply) + len(footer) - room
        while excess > 0 and self._reply:
            block, is_last = self._reply[0], len(self._reply) == 1
            gone = block.settled[:excess] if is_last else self._reply.pop(0).lines()
            del block.settled[:excess]
            self.show(gone)
            self._spilled |= bool(gone)
            excess = 0 if is_last else excess - len(gone)
        return [line for block in self._reply for line in block.lines()] + footer

    def replay(self, messages: Sequence[Message]) -> None:
        if (left_out := len(messages) - _REPLAYED_MESSAGES) > 0:
            self.say(f"… {counted(left_out, 'earlier message')}")
        calls: dict[str, ToolCall] = {}  # of one reply, as some servers use an id again
        for message in messages[-_REPLAYED_MESSAGES:]:
            if is_prompt(message):
                self._show_interrupted(calls)
                self.show(_cards.prompt_card(message))
            elif message.role == "assistant":
                self._show_interrupted(calls)
                calls = {call.id: call for call in message.tool_calls}
                (stream := MarkdownStream()).add(message.text)
                if lines := stream.lines():
                    self.show(lines)
                self._show_sources(message)
            elif message.role == "tool_result" and (call := calls.pop(message.tool_call_id, None)):
                self.show_result(call, message)
        self._show_interrupted(calls)

    def _show_interrupted(self, calls: dict[str, ToolCall]) -> None:
        for call in calls.values():
            self._show_call(_cards.call_row(call, Text("✗ ", "red"), "interrupted"))
        calls.clear()

    def _show_call(self, lines: list[str]) -> None:
        self.show(lines if self._after_call else ["", *lines])
        self._after_call = len(lines) == 1

    def _finish_reply(self) -> None:
        for block in self._reply:
            self.show(block.lines())
        self._reply, self._block, self._spilled, self._argument_bytes = [], None, False, 0


def _age(since: float) -> str:
    seconds = int(time.monotonic() - since)
    return f"{seconds} s" if seconds else ""
