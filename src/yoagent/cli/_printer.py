"""Shows a run: the answer on stdout, everything else on stderr."""

import json
import os
import re
import sys
import unicodedata
from typing import Any

from yoagent import AssistantMessage, Compaction, Event, Extension, RunContext, to_data
from yoagent.cli._calls import brief_call
from yoagent.cli._conversation import Conversation
from yoagent.cli._sources import outcome, server_call, source_list
from yoagent.cli._terminal import counted, note, one_line, printable, short_count

_WIDTH = 160
# What these hold is not ours, so the keys inside them stay as they are.
_USER_DATA_KEYS = ("arguments", "data", "metadata", "provider_metadata")


class JsonPrinter(Extension):
    """The extension that prints each event as a line of JSON."""

    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation

    def on_event(self, ctx: RunContext, event: Event) -> None:
        data = _in_snake_case(to_data(event))
        if event.type in ("agent_start", "agent_end"):
            session = self._conversation.session
            data["session_id"] = session.path.stem if session else None
        line = json.dumps(data, separators=(",", ":"), ensure_ascii=False)
        if not line.isprintable():  # JSON may leave C1 controls as they are
            line = json.dumps(data, separators=(",", ":"))
        sys.stdout.buffer.write(line.encode() + b"\n")
        sys.stdout.buffer.flush()


def _in_snake_case(data: Any) -> Any:
    """`data` with snake_case keys, as events have. Messages are saved with camelCase."""
    if isinstance(data, list):
        return [_in_snake_case(item) for item in data]
    if not isinstance(data, dict):
        return data
    renamed = {re.sub("(?<=[a-z])([A-Z])", r"_\1", key).lower(): it for key, it in data.items()}
    return {
        key: it if key in _USER_DATA_KEYS else _in_snake_case(it) for key, it in renamed.items()
    }


class TextPrinter(Extension):
    """The extension that prints the answer on stdout, and notes on the run on stderr."""

    def __init__(self) -> None:
        # A pipe cannot take back a failed attempt's text, so it gets each reply once it is whole.
        self._live = sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
        self._unprinted = ""
        self._attempt: list[str] = []
        self._mid_line = False

    def on_event(self, ctx: RunContext, event: Event) -> None:
        self._print_reply(event)
        if event.type == "turn_end" and event.message and event.message.stop_reason != "error":
            for line in source_list(event.message):
                note(line)
        if event.type == "rate_limit_wait":
            note(one_line(f"Waiting for the rate limit of {event.model}.", _WIDTH))
        if remark := _tool_note(ctx, event) or notice(event):
            note(one_line(remark, _WIDTH))

    def _print_reply(self, event: Event) -> None:
        if event.type == "text_delta":
            if self._live:
                self._write(event.delta)
        elif event.type == "message_end":
            if event.message.role == "assistant":
                self._end_reply(event.message)
        elif event.type in ("provider_retry", "model_fallback"):
            self._unprinted = ""
            self._erase_attempt()
        elif event.type not in ("thinking_delta", "tool_call_delta", "block_start", "block_end"):
            # Any other event means that the reply so far stands.
            if self._unprinted:
                self._write(self._unprinted)
            self._end_line()
            self._unprinted = ""
            self._attempt.clear()

    def _end_reply(self, reply: AssistantMessage) -> None:
        failed = reply.stop_reason == "error"
        self._unprinted = "" if self._live or failed else reply.text
        goes_on = reply.tool_calls or reply.stop_reason == "paused"
        if self._unprinted and goes_on:  # it is not the answer, so a pipe does not get it
            print(printable(self._unprinted).strip(), file=sys.stderr, flush=True)
            self._unprinted = ""
        self._end_line()

    def _write(self, text: str) -> None:
        self._mid_line = not text.endswith("\n")
        self._attempt.append(printable(text))
        print(self._attempt[-1], end="", flush=True)

    def _end_line(self) -> None:
        if self._mid_line:
            self._write("\n")

    def _erase_attempt(self) -> None:
        if lines := "".join(self._attempt).split("\n")[:-1]:
            width = os.get_terminal_size(sys.stdout.fileno()).columns or 80
            rows = sum(max(_display_width(line) - 1, 0) // width + 1 for line in lines)
            print(f"\x1b[{rows}A\x1b[J", end="", flush=True)
        self._attempt.clear()


def _display_width(line: str) -> int:
    visible = (c for c in line.expandtabs() if unicodedata.category(c) not in ("Mn", "Me", "Cf"))
    return sum(2 if unicodedata.east_asian_width(c) in ("W", "F") else 1 for c in visible)


def _tool_note(ctx: RunContext, event: Event) -> str | None:
    if event.type == "tool_start":
        call = brief_call(event, ctx.tools)
        return f"> {call.name} {json.dumps(call.arguments, ensure_ascii=False)[:_WIDTH]}"
    if event.type == "server_tool_start":
        arguments = json.dumps(server_call(event).arguments, ensure_ascii=False)
        return f"> {event.tool_name} {arguments[:_WIDTH]}"
    if event.type == "server_tool_end" and event.is_error:
        return f"! {event.tool_name}: {outcome(event.result)}"
    if event.type == "tool_end" and event.is_error:
        return f"! {event.tool_name}: {event.result.text[:_WIDTH]}"
    return None


def notice(event: Event) -> str | None:
    """A line that tells the user of a retry or a compaction. None for any other event."""
    if event.type == "provider_retry":
        attempt = f"attempt {event.attempt + 1} of {event.max_attempts}"
        return f"Retrying in {event.delay:.1f} s ({attempt}): {event.error}"
    if event.type == "compaction":
        return compaction_notice(event)
    return None


def compaction_notice(event: Compaction) -> str:
    """What a compaction did, in a line."""
    kept_every_message = event.messages_after == event.messages_before
    if kept_every_message and (count := event.attachments_left_out):
        return f"Left out {counted(count, 'attachment')} that the server cannot take."
    if kept_every_message and event.max_tokens:
        return f"Lowered the output limit to {short_count(event.max_tokens)} tokens."
    before, after = short_count(event.tokens_before), short_count(event.tokens_after)
    return f"Compacted the conversation from {before} to {after} tokens."
