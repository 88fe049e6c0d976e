"""Puts a tool call into the protocol's terms: its title, kind, place and diffs."""

import os
from itertools import zip_longest

from yoagent import ToolCall
from yoagent.cli._acp._editor import Editor
from yoagent.cli._acp._wire import Json
from yoagent.cli._calls import headline
from yoagent.cli._terminal import one_line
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
    "web_search": "search",
    "web_fetch": "fetch",
    "code_execution": "execute",
}
_ON_ONE_FILE = ("read_file", "edit_file", "write_file")
_TITLE_CHARACTERS = 200


class ShownCall:
    """A call that the editor has been told of."""

    def __init__(self, call: ToolCall, change: FileChange | None, editor: Editor) -> None:
        self.diffs: list[Json] = []
        self.progress = ""
        self.fields: Json = {
            "toolCallId": os.urandom(8).hex(),  # a model may use one id in several replies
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
    """The number of the first line that differs, counted from 1."""
    pairs = enumerate(zip_longest(old.split("\n"), new.split("\n")), 1)
    return next((number for number, (one, other) in pairs if one != other), 1)


def replacements(call: ToolCall, editor: Editor) -> list[Json]:
    """What a saved edit replaced. The rest of the file, as it then was, is not known."""
    given = call.arguments
    if call.name != "edit_file" or not isinstance(path := given.get("path"), str):
        return []
    more = given["edits"] if isinstance(given.get("edits"), list) else []
    edits = [it for it in (given, *more) if isinstance(it, dict)]
    pairs = [(it.get("old_text"), it.get("new_text")) for it in edits]
    return [
        {"type": "diff", "path": editor.name_of(path), "oldText": old, "newText": new}
        for old, new in pairs
        if old and isinstance(old, str) and isinstance(new, str)
    ]
