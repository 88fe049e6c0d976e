"""`edit_file`: match with every line ending as LF, then splice the file's own bytes."""

import re
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from yoagent import Tool, ToolContext, ToolError, ToolResult, tool
from yoagent._support import jsonio
from yoagent.toolkits._coding._buffers import Contents
from yoagent.toolkits._coding._changes import FileChange, content_to_change, is_utf8
from yoagent.toolkits._coding._folders import Folders, require_text
from yoagent.toolkits._coding._readings import Reading, Readings, in_window
from yoagent.toolkits._coding._scan import HEAD_BYTES
from yoagent.toolkits._coding._write import LINE_ENDING

_COMPARED_CHARACTERS = 200  # difflib is quadratic
_SUGGESTED_CHARACTERS = 2000


class Edit(Struct):
    old_text: str
    new_text: str
    replace_all: bool = False


def edit_tool(folders: Folders, readings: Readings, contents: Contents) -> Tool:
    def edit_file(
        context: ToolContext,
        path: str,
        old_text: str | None = None,
        new_text: str | None = None,
        replace_all: bool = False,
        edits: list[Edit] | None = None,
    ) -> ToolResult:
        """Replace text in a file.

        Args:
            old_text: Exact text that occurs once, without line numbers.
            replace_all: Replace every occurrence instead.
            edits: Several replacements, made in order. If one fails, none is made.
        """
        wanted = edits_in(old_text, new_text, replace_all, edits or [])
        with folders.locked_file(path, to_write=True) as file:
            change, lines = plan_edit(path, file, wanted, contents.in_editor(file))
            context.cancel.raise_if_cancelled()
            contents.write(file, change.after)
            # A model that knew all of the file still does.
            seen, metadata = readings.of(file, in_window(context)), None
            if seen and seen.is_all_of(change.before or b""):
                metadata = readings.note(context, Reading.of_write(file, change.after))
            note = contents.note_on(file)
        where = f"at line {lines[0]}" if len(lines) == 1 else f"in {len(lines)} places"
        return ToolResult(f"Edited {path} {where}.{note}", metadata=metadata)

    return tool(edit_file)


def edits_in(old: str | None, new: str | None, replace_all: bool, more: list[Edit]) -> list[Edit]:
    """A call's edits, in whichever of the two forms it gave them."""
    if more and not (old or new):
        return more
    if old is None or new is None:
        raise ToolError("Give both old_text and new_text, or a list of edits.")
    return [Edit(old, new, replace_all), *more]


def plan_edit(
    path: str, file: Path, edits: Sequence[Edit], in_editor: bytes | None
) -> tuple[FileChange, list[int]]:
    """The change that the edits would make, and the line of each replacement."""
    data = before = content_to_change(path, file, in_editor)
    require_text(path, data[:HEAD_BYTES])
    lines: list[int] = []
    for number, edit in enumerate(edits, 1):
        try:
            data, more = _apply(path, data, edit)
        except ToolError as error:
            which = f"Edit {number} failed, so none was made: " if len(edits) > 1 else ""
            raise ToolError(f"{which}{error}") from None
        lines += more
    return FileChange(file, before, data), lines


def _apply(path: str, data: bytes, edit: Edit) -> tuple[bytes, list[int]]:
    """`data` with one edit made, and the line of each replacement."""
    old, new = (_with_lf(jsonio.well_formed(it).encode()) for it in (edit.old_text, edit.new_text))
    if not old:
        raise ToolError("old_text is empty. Give text to replace, or use write_file.")
    if old == new:
        raise ToolError("old_text and new_text are the same, so nothing would change.")
    if old.isascii() and not new.isascii() and not is_utf8(data):
        raise ToolError(f"{path} is not UTF-8, so new_text must be ASCII. Or convert it first.")
    content = _with_lf(data)
    _check_occurs(path, content, old, once=not edit.replace_all)

    pieces, lines = [], []
    nearest = LINE_ENDING.search(data)
    done, line = 0, 1
    # Each line ending in `old` matches any of the file's, but never half of a CRLF.
    pattern = rb"(?>\r\n?|(?<!\r)\n)".join(map(re.escape, old.split(b"\n")))
    for match in re.finditer(pattern, data):
        gap = data[done : match.start()]
        line += _with_lf(gap).count(b"\n")
        lines.append(line)
        line += old.count(b"\n")
        if nearest and nearest.start() < match.start():
            nearest = LINE_ENDING.search(data, match.start()) or nearest
        pieces += [gap, _replacement(match[0], old, new, nearest[0] if nearest else b"\n")]
        done = match.end()
    return b"".join([*pieces, data[done:]]), lines


def _with_lf(data: bytes) -> bytes:
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def _line_at(content: bytes, position: int) -> int:
    return content.count(b"\n", 0, position) + 1


def _check_occurs(path: str, content: bytes, old: bytes, *, once: bool) -> None:
    first = content.find(old)
    if first < 0:
        advice = _near_match(content.decode("utf-8-sig", "replace"), old.decode())
        raise ToolError(f"old_text was not found in {path}. {advice}")
    if once and (second := content.find(old, first + 1)) >= 0:
        raise ToolError(
            f"old_text occurs {max(content.count(old), 2)} times in {path}, first at lines "
            f"{_line_at(content, first)} and {_line_at(content, second)}. "
            "Add surrounding text to make it unique, or set replace_all."
        )


def _replacement(found: bytes, old: bytes, new: bytes, usual_ending: bytes) -> bytes:
    """`new`, with the line endings of `found`, which is `old` as the file has it."""
    # Text that is only there as context stays untouched, and so do its line endings.
    before = _common_prefix_length(old, new)
    after = _common_prefix_length(old[before:][::-1], new[before:][::-1])
    begin, end = _byte_offset(found, before), _byte_offset(found, len(old) - after)
    replaced_endings = iter(LINE_ENDING.findall(found, begin, end))
    nearby = LINE_ENDING.search(found, begin)
    ending = nearby[0] if nearby else usual_ending
    changed = new[before : len(new) - after]
    changed = re.sub(b"\n", lambda _: next(replaced_endings, ending), changed)
    return found[:begin] + changed + found[end:]


def _common_prefix_length(one: bytes, other: bytes) -> int:
    length = min(len(one), len(other))
    return next((index for index in range(length) if one[index] != other[index]), length)


def _byte_offset(data: bytes, offset: int) -> int:
    """Where in `data` an offset is that counts each CRLF as one byte."""
    for crlf in re.finditer(b"\r\n", data):
        if crlf.start() >= offset:
            break
        offset += 1
    return offset


def _near_match(content: str, old: str) -> str:
    """Find lines like the longest one of `old`, and quote the one whose neighbours fit best."""
    from difflib import get_close_matches

    if old in content:
        return "\ufffd stands for a byte that is not UTF-8. Match the text beside it, or use bash."
    lines = content.split("\n")
    present = [line.strip()[:_COMPARED_CHARACTERS] for line in lines]
    wanted = [line.strip()[:_COMPARED_CHARACTERS] for line in old.strip("\n").split("\n")]
    anchor = max(wanted, key=len)
    similar, above = get_close_matches(anchor, set(present), n=1), wanted.index(anchor)
    starts = [max(index - above, 0) for index, line in enumerate(present) if line in similar]
    if not starts:
        return "Read the file and copy the text exactly."
    start = max(starts, key=lambda at: sum(map(str.__eq__, wanted, present[at : at + len(wanted)])))
    quote = "\n".join(lines[start : start + len(wanted)])[:_SUGGESTED_CHARACTERS]
    return f"The nearest text is at line {start + 1}:\n{quote}"
