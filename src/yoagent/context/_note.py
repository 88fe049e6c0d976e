"""What the model is told about the messages that compaction removed."""

from collections.abc import Iterator, Sequence

from yoagent._support import jsonio
from yoagent.messages import AssistantMessage, Message, ToolResultMessage, UserMessage
from yoagent.providers._server_blocks import SERVER_BLOCKS, gist_of, source_lines

NOTE = "[Context compacted: earlier messages were removed to fit the context window.]"
_QUOTES = "[What the user said in them, word for word:]"
_USER = "User: "
_SUMMARY_REQUEST = """\
Above is the earlier part of a conversation between a user and an agent. It is about to be removed \
from the agent's context. Write the notes that the agent needs to carry on: the user's requests \
and constraints, what was done and found, exact names, paths and numbers, and what is left to do. \
Use at most {words} words, and reply with the notes alone."""


def list_removed(removed: Sequence[Message], chars: int) -> str:
    """A note of up to `chars` characters, with a line for each thing that was said or done.

    The user's lines have first claim on half of the room. Newer lines win over older ones.
    """
    lines = [
        line for message in removed for line in _lines(message, user_chars=400, other_chars=100)
    ]
    chosen: set[int] = set()
    used = len(NOTE)
    for room, only_users in (chars // 2, True), (chars, False):
        for index in range(len(lines) - 1, -1, -1):
            line = lines[index]
            if index not in chosen and (line.startswith(_USER) or not only_users):
                if used + len(line) >= room:
                    break
                chosen.add(index)
                used += len(line) + 1
    return "\n".join([NOTE, *(lines[index] for index in sorted(chosen))])


def with_quotes(summary: str, quoted: Sequence[Message]) -> str:
    """The whole note: the summary, and then the user's own words."""
    if not quoted:
        return summary
    return "\n".join([summary or NOTE, _QUOTES, *(_USER + message.text for message in quoted)])


def summary_prompt(removed: Sequence[Message], chars: int, note_chars: int) -> str:
    """The prompt that asks for a summary. It holds the messages as plain text, within `chars`."""
    for width in 4_000, 1_000, 250, 60:
        lines = [
            line
            for m in removed
            for line in _lines(m, user_chars=max(width, 1_000), other_chars=width)
        ]
        if len(transcript := "\n".join(lines)) <= chars:
            break
    else:
        transcript = f"{transcript[: chars // 3]}\n[...]\n{transcript[-(chars // 2) :]}"
    return f"{transcript}\n\n{_SUMMARY_REQUEST.format(words=max(note_chars // 8, 20))}"


def _lines(message: Message, *, user_chars: int, other_chars: int) -> Iterator[str]:
    if isinstance(message, UserMessage):
        if message.text.startswith(NOTE):
            yield from message.text.splitlines()[1:]
        elif message.source == "library":
            yield f"Note: {_clip(message.text, other_chars)}"
        else:
            yield _USER + _clip(message.text, user_chars)
    elif isinstance(message, AssistantMessage):
        for block in message.content:
            if isinstance(block, SERVER_BLOCKS):
                yield f"Server: {_clip(gist_of(block).text, other_chars)}"
        if message.text.strip():
            yield f"Agent: {_clip(message.text, other_chars)}"
        if sources := source_lines(message.citations):
            yield f"Sources: {_clip(' '.join(sources), user_chars)}"
        for call in message.tool_calls:
            arguments = jsonio.encode(call.arguments).decode()
            yield f"Call {call.id}: {call.name} {_clip(arguments, other_chars)}"
    elif isinstance(message, ToolResultMessage):
        if message.arguments is not None:
            edited = jsonio.encode(message.arguments).decode()
            yield f"Edited {message.tool_call_id}: {_clip(edited, other_chars)}"
        kind = "Error" if message.is_error else "Result"
        yield f"{kind} {message.tool_call_id}: {_clip(message.text, other_chars)}"


def _clip(text: str, chars: int) -> str:
    return " ".join(text[:chars].split()) + ("..." if len(text) > chars else "")
