"""The conversation's record of what each call did to files, and of what has been undone.

A step is in its result's `metadata`, so it is saved with the conversation.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from yoagent import ExtensionMessage, Message, UserMessage
from yoagent._support import jsonio
from yoagent._support.paths import named_from
from yoagent.cli._snapshots import Change

_KEY = "file_changes"
_UNDONE = "command.undone"
_FORMAT = 1
_MAX_NAMED_FILES = 50  # in the note to the model


class Step(Struct, frozen=True):
    """What one call changed."""

    version: int
    id: str
    changes: list[Change]
    is_command: bool = True
    """Whether it is all that changed while a command ran, whoever changed it."""


def metadata_for(changes: list[Change], *, is_command: bool) -> dict[str, Any]:
    """The metadata with which a result records these changes as a new step."""
    return {_KEY: jsonio.to_plain(Step(_FORMAT, os.urandom(6).hex(), changes, is_command))}


def steps_in(messages: Iterable[Message]) -> Iterator[Step]:
    for message in messages:
        if message.role == "tool_result" and _KEY in message.metadata:
            with suppress(msgspec.ValidationError):  # another tool's, or a later format
                if (step := msgspec.convert(message.metadata[_KEY], Step)).version == _FORMAT:
                    yield step


def undo_record(steps: Iterable[Step], restored: Sequence[Path], folder: Path) -> ExtensionMessage:
    """The record that those steps were undone. It names files from `folder`, as the model does."""
    files = [named_from(folder, it) for it in restored[:_MAX_NAMED_FILES]]
    return ExtensionMessage(_UNDONE, {"steps": [step.id for step in steps], "files": files})


def undone_by(message: Message) -> list[str]:
    """The ids of the steps in an `undo_record`. Any other message has none."""
    if message.role == "extension" and message.kind == _UNDONE:
        return list(message.data["steps"])
    return []


def undo_notes(messages: Sequence[Message]) -> list[UserMessage]:
    """A note that tells the model what was undone since it was last sent anything, if any was."""
    unsent = takewhile(lambda it: it.role != "user", reversed(messages))
    records = [it for it in unsent if it.role == "extension" and it.kind == _UNDONE]
    names = ", ".join(sorted({name for it in records for name in it.data["files"]}))
    note = f"The user undid your latest changes to these files: {names}"
    return [UserMessage(note, source="library")] if names else []


def net_changes(steps: Iterable[Step]) -> list[Change]:
    """Each path's changes as one, unless someone else changed it in between. Oldest first."""
    by_path: dict[str, list[Change]] = {}
    for step in steps:
        for change in step.changes:
            earlier = by_path.setdefault(change.path, [])
            if earlier and earlier[-1].after == change.before:
                change = Change(change.path, earlier.pop().before, change.after)
            earlier.append(change)
    return [change for _, changes in sorted(by_path.items()) for change in changes]
