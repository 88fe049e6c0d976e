"""`edit_file`: match with every line ending as LF, then splice the file's own bytes."""

import re

from yoagent import Tool, ToolContext, ToolError, tool
from yoagent._support import jsonio
from yoagent.toolkits._coding._scan import HEAD_BYTES
from yoagent.toolkits._coding._workspace import Workspace, require_text
from yoagent.toolkits._coding._write import write_atomically

MAX_FILE_BYTES = 16 * 1024 * 1024
_COMPARED_CHARACTERS = 200  # difflib is quadratic
_SUGGESTED_CHARACTERS = 2000

_LINE_ENDING = re.compile(rb"\r\n?|\n")


def edit_tool(workspace: Workspace) -> Tool:
    def edit_file(context: ToolContext, path: str, old_text: str, new_text: str) -> str:
        """Replace one piece of text in a file.

        Args:
            old_text: Exact text that occurs once, without line numbers.
        """
        old, new = (_with_lf(jsonio.well_formed(text).encode()) for text in (old_text, new_text))
        if not old:
            raise ToolError("old_text is empty. Give text to replace, or use write_file.")
        if old == new:
            raise ToolError("old_text and new_text are the same, so nothing would change.")
        with workspace.locked_file(path) as file:
            if file.stat().st_size > MAX_FILE_BYTES:
                raise ToolError(f"{path} is over {MAX_FILE_BYTES >> 20} MB. Use bash to edit it.")
            data = file.read_bytes()
            require_text(path, data[:HEAD_BYTES])
            content = _with_lf(data)
            start = _find_once(path, content, old)
            context.cancel.raise_if_cancelled()
            write_atomically(file, _splice(data, start, old, new))
        return f"Edited {path} at line {_line_at(content, start)}."

    return tool(edit_file)


def _with_lf(data: bytes) -> bytes:
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def _line_at(content: bytes, position: int) -> int:
    return content.count(b"\n", 0, position) + 1


def _find_once(path: str, content: bytes, old: bytes) -> int:
    first = content.find(old)
    if first < 0:
        advice = _near_match(content.decode("utf-8-sig", "replace"), old.decode())
        raise ToolError(f"old_text was not found in {path}. {advice}")
    if (second := content.find(old, first + 1)) >= 0:
        raise ToolError(
            f"old_text occurs {max(content.count(old), 2)} times in {path}, first at lines "
            f"{_line_at(content, first)} and {_line_at(content, second)}. "
            "Add surrounding text to make it unique."
        )
    return first


def _splice(data: bytes, start: int, old: bytes, new: bytes) -> bytes:
    """Replace `old` at `start`, both counted as if every line of `data` ended in LF."""
    # Text that is only there as context stays untouched, and so do its line endings.
    before = _shared_length(old, new)
    after = _shared_length(old[before:][::-1], new[before:][::-1])
    begin, end = _byte_offset(data, start + before), _byte_offset(data, start + len(old) - after)
    replaced_endings = iter(_LINE_ENDING.findall(data, begin, end))
    nearby = _LINE_ENDING.search(data, begin) or _LINE_ENDING.search(data)
    ending = nearby[0] if nearby else b"\n"
    changed = new[before : len(new) - after]
    changed = re.sub(b"\n", lambda _: next(replaced_endings, ending), changed)
    return data[:begin] + changed + data[end:]


def _shared_length(one: bytes, other: bytes) -> int:
    length = min(len(one), len(other))
    return next((index for index in range(length) if one[index] != other[index]), length)


def _byte_offset(data: bytes, offset: int) -> int:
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
