"""Answers one prompt, which may come partly or wholly down a pipe."""

import os
import sys
from collections.abc import Sequence

from yoagent import ConfigError, RunResult, StopReason
from yoagent._support import terminals
from yoagent._support.text import converter, decode_text
from yoagent.cli._attachments import attachments
from yoagent.cli._calls import full_arguments
from yoagent.cli._conversation import Conversation
from yoagent.cli._diffs import diff_of
from yoagent.cli._permissions import Question
from yoagent.cli._printer import JsonPrinter, TextPrinter
from yoagent.cli._terminal import note, printable
from yoagent.cli._tty import ask

_QUIET_SECONDS = 2  # after this long with no input, the user is told what we wait for
_MAX_PIPED_BYTES = 10 * 2**20


def read_prompt(words: list[str], *, use_stdin: bool = True) -> str:
    """The prompt: the command line's words, then stdin, which it waits for as any filter does."""
    given = os.fsencode(" ".join(word for word in words if word != "-"))
    typed = decode_text(given, "The prompt", fix="Set your terminal to UTF-8.")
    piped = _read_stdin() if use_stdin and _expects_stdin(words) else ""
    if not (prompt := "\n\n".join(part for part in (typed, piped) if part.strip())):
        raise ConfigError("The prompt is empty. Give one, or run yoagent in a terminal.")
    return prompt


def _expects_stdin(words: list[str]) -> bool:
    if sys.stdin is None:
        return False
    is_asked_for = "-" in words or not words
    return is_asked_for or not terminals.is_terminal(0)


def _read_stdin() -> str:
    if not terminals.wait_for_stdin(_QUIET_SECONDS):
        note("Waiting for input on stdin. To go on without it, use --no-stdin.")
    data = sys.stdin.buffer.read(_MAX_PIPED_BYTES + 1)
    if len(data) > _MAX_PIPED_BYTES:
        raise ConfigError("stdin is over 10 MiB. Save it as a file, and name that in the prompt.")
    return decode_text(data, "stdin", fix=f"Convert it first, as with {converter('cp1252')}.")


async def answer(
    conversation: Conversation, prompt: str, *, as_json: bool, typed: Sequence[str] = ()
) -> RunResult:
    """Run one prompt and print the run.

    Only an `@path` that was `typed` is attached: piped text may be a stranger's.
    """
    conversation.extensions.append(JsonPrinter(conversation) if as_json else TextPrinter())
    conversation.permissions.ask = _ask
    return await conversation.run(conversation.message([prompt, *attachments(" ".join(typed))]))


def why_incomplete(result: RunResult) -> str | None:
    """What to tell the user if the model did not finish its answer, or None if it did."""
    return {
        StopReason.LENGTH: "The answer was cut off by the model's output limit.",
        StopReason.REFUSAL: "The model refused to answer.",
    }.get(result.stop_reason)


async def _ask(question: Question) -> str | None:
    call, change = question.call, question.change
    lines = full_arguments(call)
    if change and (diff := diff_of(change.before, change.after)):
        lines = [f"path: {call.arguments['path']!r}", *(it.sign + it.text for it in diff)]
    # Each line is escaped alone: a CR at its end would be dropped as part of a CRLF.
    quoted = "".join(f"  | {printable(line)}\n" for line in lines)
    choices = " ".join(f"{key}: {meaning}." for key, meaning in question.choices)
    remarks = f"{question.why} {choices}".strip()
    context = f"The model wants to run {call.name}:\n{quoted}{remarks}"
    return await ask(context, "Allow? [y/N]", bell=True)
