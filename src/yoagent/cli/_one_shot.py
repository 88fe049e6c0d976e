"""Answers one prompt, which may come partly or wholly down a pipe."""

import os
import sys

from yoagent import ConfigError, RunResult, StopReason, ToolCall
from yoagent._support import platforms
from yoagent._support.text import decode_text
from yoagent.cli._calls import diff_of, in_full
from yoagent.cli._conversation import Conversation
from yoagent.cli._permissions import Permissions
from yoagent.cli._printer import JsonPrinter, TextPrinter
from yoagent.cli._terminal import note, printable
from yoagent.cli._tty import ask

_PATIENCE = 3  # seconds for a pipe's first byte
_MAX_PIPED_BYTES = 10 * 2**20


def read_prompt(words: list[str]) -> str:
    """The words, then stdin. A caller may leave a pipe open by accident, so that wait is short."""
    given = os.fsencode(" ".join(word for word in words if word != "-"))
    typed = decode_text(given, "The prompt", fix="Set your terminal to UTF-8.")
    must_wait = "-" in words or not words
    piped = _read_stdin() if sys.stdin and (must_wait or _has_input()) else ""
    if not (prompt := "\n\n".join(part for part in (typed, piped) if part.strip())):
        raise ConfigError("The prompt is empty. Give one, or run yoagent in a terminal.")
    return prompt


def _has_input() -> bool:
    if sys.stdin.isatty():
        return False
    if platforms.wait_for_stdin(_PATIENCE):
        return True
    note(f"Nothing came on stdin in {_PATIENCE} s, so it is left out. Add - to wait for it.")
    return False


def _read_stdin() -> str:
    data = sys.stdin.buffer.read(_MAX_PIPED_BYTES + 1)
    if len(data) > _MAX_PIPED_BYTES:
        raise ConfigError("stdin is over 10 MiB. Save it as a file, and name that in the prompt.")
    return decode_text(data, "stdin", fix="Convert it first, as with `iconv -f cp1252 -t utf-8`.")


async def answer(conversation: Conversation, prompt: str, *, as_json: bool, yes: bool) -> RunResult:
    conversation.extensions.append(JsonPrinter() if as_json else TextPrinter())
    if not yes:
        conversation.extensions.append(Permissions(conversation.settings.config, _ask).extension)
    return await conversation.run(conversation.message([prompt]))


def shortfall(result: RunResult) -> str | None:
    return {
        StopReason.LENGTH: "The answer was cut off by the model's output limit.",
        StopReason.REFUSAL: "The model refused to answer.",
    }.get(result.stop_reason)


async def _ask(call: ToolCall, always: str | None) -> str | None:
    lines = in_full(call)
    if diff := diff_of(call):
        lines = [f"path: {call.arguments['path']!r}", *(it.sign + it.text for it in diff)]
    quoted = "".join(f"  | {printable(line)}\n" for line in lines)  # or a last CR would be lost
    choices = "y: yes. n: no, or type a reason." + (f" a: {always}." if always else "")
    return await ask(f"The model wants to run {call.name}:\n{quoted}{choices}", "Allow? [y/N]")
