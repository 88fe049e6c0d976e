"""An editor's text of a file, which is ahead of the disk's while it has unsaved work."""

from codecs import BOM_UTF8
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

from yoagent import Text, Tool, ToolContext, ToolResult
from yoagent._support import jsonio
from yoagent._support.files import write_atomically
from yoagent._support.threads import run_blocking
from yoagent.toolkits._coding._changes import MAX_FILE_BYTES, is_utf8, with_bom_of
from yoagent.toolkits._coding._folders import Folders

_UNSAVED = (
    "\n[Unsaved in the user's editor: {names}. bash and search see the disk's text instead. "
    "The file tools see the editor's, and saving that overwrites what a command changed.]"
)


class Buffers(Protocol):
    """An editor's open files. Both methods may block, and raise `OSError` to fail the call."""

    def read(self, file: Path, /) -> str | None:
        """The file's text with any unsaved work, or None to use the disk's."""

    def write(self, file: Path, text: str, /) -> bool:
        """Replace the file's text and save it, or return False to have the disk written."""


class Contents:
    """Where the file tools get and put content: in the editor if there is one, or on the disk."""

    def __init__(self, folders: Folders, buffers: Buffers | None) -> None:
        self._folders, self._buffers = folders, buffers
        self._seen_unsaved: set[Path] = set()  # an editor can be asked only about a named file

    def in_editor(self, file: Path) -> bytes | None:
        """The editor's content of a file, or None if the disk's counts."""
        if (data := self._fetch(file)) is None:
            self._seen_unsaved.discard(file)
        else:
            self._compare_with_disk(file, data)
        return data

    def write(self, file: Path, data: bytes) -> None:
        if self._buffers and is_utf8(data) and _suits_an_editor(file):
            file.parent.mkdir(parents=True, exist_ok=True)
            before = _on_disk(file)
            if self._buffers.write(file, data.decode()):
                self._compare_with_disk(file, data)
                if file in self._seen_unsaved and _on_disk(file) != before:
                    self._recheck([file])  # it saved other text, as one that formats does
                return
            data = _in_disk_form(file, data)
        write_atomically(file, data)
        if file in self._seen_unsaved:
            self._recheck([file])  # the editor may or may not reload it

    def unsaved(self, file: Path) -> bytes | None:
        """What saving the file in the editor would store, if that is not what the disk has."""
        if (data := self.in_editor(file)) is None:
            return None
        data = _in_disk_form(file, data)
        return None if file.exists() and data == file.read_bytes() else data

    def replace_unsaved(self, file: Path, data: bytes) -> None:
        """Give the editor `data`, without any CRLF or byte order mark that it has taken out."""
        current = self.in_editor(file) or b""
        if b"\r" not in current:
            data = data.replace(b"\r\n", b"\n")
        self.write(file, data if current.startswith(BOM_UTF8) else data.removeprefix(BOM_UTF8))

    def note_on(self, *files: Path) -> str:
        """A note that names any of `files` that had unsaved work when last read or written."""
        names = [self._folders.name_of(it) for it in files if it in self._seen_unsaved]
        return _UNSAVED.format(names=", ".join(names)) if names else ""

    def with_unsaved_note(self, tool: Tool) -> Tool:
        """A tool that sees only the disk, with a note on unsaved work added to each result."""
        if self._buffers is None:
            return tool

        async def execute(arguments: dict[str, Any], context: ToolContext[Any]) -> ToolResult:
            result = await tool.run(arguments, context)
            if not context.cancel.cancelled and (note := await run_blocking(self._note_on_all)):
                result.content = (*result.content, Text(jsonio.well_formed(note)))
            return result

        return Tool(
            tool.name,
            f"{tool.description} It does not see unsaved work in the user's editor.",
            tool.parameters,
            execute,
            read_only=tool.read_only,
            needs_approval=tool.needs_approval,
            validate=tool.validate,
        )

    def _fetch(self, file: Path) -> bytes | None:
        if self._buffers is None or not _suits_an_editor(file):
            return None
        if not file.exists() and self._folders.is_secret(str(file)):
            return None  # the guards on secret files look only at those on the disk
        text = self._buffers.read(file)
        if text is None:
            return None
        if not text and not file.exists():  # some editors give a missing file as empty
            return None
        return jsonio.well_formed(text).encode()

    def _note_on_all(self) -> str:
        self._recheck(files := sorted(self._seen_unsaved))
        return self.note_on(*files)

    def _recheck(self, files: list[Path]) -> None:
        """Ask again about files, which may since have been saved, closed or replaced."""
        with suppress(OSError):  # if the editor cannot say, what it last said stands
            for file in files:
                if file.exists() and not file.is_file():
                    self._seen_unsaved.discard(file)
                else:
                    self.in_editor(file)

    def _compare_with_disk(self, file: Path, in_editor: bytes) -> None:
        if file.exists() and _lines(file.read_bytes()) == _lines(in_editor):
            self._seen_unsaved.discard(file)
        else:
            self._seen_unsaved.add(file)


def _on_disk(file: Path) -> bytes:
    return file.read_bytes() if file.exists() else b""


def _lines(data: bytes) -> list[bytes]:
    """The lines of `data`, without the byte order mark and line endings, which editors change."""
    return data.removeprefix(BOM_UTF8).splitlines()


def _in_disk_form(file: Path, data: bytes) -> bytes:
    """`data` with the file's CRLF and byte order mark, which an editor may have taken out."""
    on_disk = _on_disk(file)
    is_all_crlf = 0 < on_disk.count(b"\r\n") == on_disk.count(b"\n")
    if is_all_crlf and b"\r" not in data:
        data = data.replace(b"\n", b"\r\n")
    return with_bom_of(on_disk, data)


def _suits_an_editor(file: Path) -> bool:
    """Whether it is new, or text that would come back from an editor with its bytes intact."""
    if not file.exists():
        return True
    if file.stat().st_size > MAX_FILE_BYTES:
        return False
    data = file.read_bytes()
    return b"\0" not in data and not data.startswith(b"%PDF-") and is_utf8(data)
