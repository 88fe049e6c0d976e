"""Notes what each call does to files, and takes that back.

The notes are in the results' `metadata`, so they are saved with the conversation.
"""

import logging
import os
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from yoagent import (
    ConfigError,
    ExtensionMessage,
    Message,
    Tool,
    ToolContext,
    ToolError,
    ToolResult,
    UserMessage,
)
from yoagent._support import jsonio, paths, platforms
from yoagent._support.awaitables import uninterrupted
from yoagent._support.files import write_atomically
from yoagent._support.git import GitError
from yoagent._support.places import data_folder
from yoagent._support.threads import run_blocking
from yoagent.cli._copies import keep_copies
from yoagent.cli._files import private_folder, shown_path, with_tilde
from yoagent.cli._rules import EDITING
from yoagent.cli._snapshots import (
    FOLDER,
    KEPT_DAYS,
    LINK,
    PLAIN,
    PROGRAM,
    Change,
    Store,
    Version,
    forget_old_versions,
)
from yoagent.toolkits import Workspace

_KEY = "file_changes"
_UNDONE = "command.undone"
_FORMAT = 1
_MOST_NAMED = 50  # files, in the note to the model
_MOST_FAILURES = 3  # then the project is taken to be too large, and commands go unwatched


class Step(Struct, frozen=True):
    """What one call changed."""

    version: int
    id: str
    changes: list[Change]
    is_command: bool = True
    """Whether it is all that changed while a command ran, whoever changed it."""


class Restored(Struct, frozen=True):
    """What an undo did."""

    files: Sequence[Path] = ()
    copies: Path | None = None
    """The folder that holds what it took away of commands' changes."""

    @property
    def note_on_copies(self) -> str:
        if self.copies is None:
            return ""
        return (
            "If you edited a file while a command ran, that was undone too. "
            f"What was removed is kept for {KEPT_DAYS} days in {with_tilde(self.copies)}"
        )


def steps_in(messages: Iterable[Message]) -> Iterator[Step]:
    for message in messages:
        if message.role == "tool_result" and _KEY in message.metadata:
            with suppress(msgspec.ValidationError):  # another tool's, or a later format
                if (step := msgspec.convert(message.metadata[_KEY], Step)).version == _FORMAT:
                    yield step


def undo_record(steps: Iterable[Step], restored: Sequence[Path]) -> ExtensionMessage:
    """The record that those steps were undone."""
    files = [shown_path(it) for it in restored[:_MOST_NAMED]]
    return ExtensionMessage(_UNDONE, {"steps": [step.id for step in steps], "files": files})


def undone_by(message: Message) -> list[str]:
    """The ids of the steps in an `undo_record`. Any other message has none."""
    if message.role == "extension" and message.kind == _UNDONE:
        return list(message.data["steps"])
    return []


def undo_notes(messages: Sequence[Message]) -> list[UserMessage]:
    """Tells the model of what has been undone since it was last sent anything."""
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


class FileHistory:
    """Watches the tools that change files. With `keep`, what it stores outlives the process."""

    def __init__(self, workspace: Workspace, project: Path, *, keep: bool) -> None:
        self._workspace, self._project, self._keep = workspace, project, keep
        self._store: Store | None = None
        self._open = ExitStack()
        self._failures = 0  # in a row
        self._looking = threading.Lock()  # a look that Esc abandoned may still be going on
        folders = workspace.folders
        outermost = [it for it in folders if not any(other in it.parents for other in folders)]
        self._watched = list(dict.fromkeys(outermost))

    def close(self) -> None:
        self._open.close()

    @property
    def store(self) -> Store:
        if self._store is None:
            folder = private_folder("snapshots", self._project)
            forget_old_versions(folder.parent)
            if not self._keep:  # not in /tmp, where a command could change it
                folder = Path(self._open.enter_context(tempfile.TemporaryDirectory(dir=folder)))
            self._store = Store(folder, self._project)
            self._open.callback(self._store.close)
        return self._store

    def watching(self, tool: Tool) -> Tool:
        """`tool`, with what each call changed added to its result."""
        if tool.read_only:
            return tool

        async def execute(arguments: dict[str, Any], context: ToolContext[Any]) -> ToolResult:
            path = tool.validate(arguments)["path"] if tool.name in EDITING else None
            find_changes = await run_blocking(lambda: self._look(path))
            try:
                result = await tool.run(arguments, context)
            except ToolError as error:  # a command that timed out may have changed files
                result = ToolResult(str(error), is_error=True)
            if changes := await uninterrupted(run_blocking(find_changes)):
                step = Step(_FORMAT, os.urandom(6).hex(), changes, is_command=not path)
                result.metadata = {**result.metadata, _KEY: jsonio.to_plain(step)}
            return result

        return Tool(
            tool.name,
            tool.description,
            tool.parameters,
            execute,
            needs_approval=tool.needs_approval,
            validate=tool.validate,
        )

    def undo(self, steps: Sequence[Step]) -> Restored:
        """Restore the files. On a conflict, none is touched."""
        try:
            changes = net_changes(steps)
            unsaved = self._unsaved_versions(changes)
            in_editor = self._plan([it for it in changes if it.path in unsaved], unsaved)
            # Under unsaved work, the disk is restored only if it holds just what a call left.
            last = {it.path: it.after for it in changes if it.path in unsaved}
            behind = {it for it, after in last.items() if self.store.version_of(Path(it)) != after}
            plan = self._plan([it for it in changes if it.path not in behind], {})
            contents = {it.path: self.store.content_of(it.after) for it in plan}
            doubtful = _of_unknown_author(steps, in_editor + plan)
            copies = keep_copies(self.store, self._project, doubtful)
            plan = self._restore_buffers(in_editor, plan)
            kept = {
                it.path for step in steps for it in step.changes if it.before == Version(FOLDER)
            }
            _carry_out(plan, contents, kept | set(map(str, self._workspace.folders)))
        except (GitError, OSError) as error:
            raise ConfigError(f"Cannot restore the files: {error}.") from None
        files = [it for it in plan + in_editor if Version(FOLDER) not in (it.before, it.after)]
        return Restored(list(dict.fromkeys(Path(it.path) for it in files)), copies)

    def _unsaved_versions(self, changes: Sequence[Change]) -> dict[str, Version]:
        """What an editor holds of the changed files, where the disk does not have that."""
        paths = {it.path for it in changes if _is_file(it.after)}
        files = [Path(it) for it in paths if self._is_in_reach(Path(it), set())]
        return {str(it): version for it in files if (version := self._unsaved_version(it))}

    def _unsaved_version(self, file: Path) -> Version | None:
        if file.is_symlink() or (file.exists() and not file.is_file()):
            return None
        if (content := self._workspace.unsaved(file)) is None:
            return None
        on_disk = self.store.version_of(file)
        if on_disk and content.splitlines() == file.read_bytes().splitlines():
            return None  # the editor has only evened out the line endings
        return Version(on_disk.mode if on_disk else PLAIN, self.store.add(content))

    def _restore_buffers(self, in_editor: list[Change], on_disk: list[Change]) -> list[Change]:
        """Returns what is then left to do on the disk, as an editor may save what it is given."""
        left = {it.path: it for it in on_disk}
        for change, content in [(it, self.store.content_of(it.after)) for it in in_editor]:
            file = Path(change.path)
            self._workspace.write_buffer(file, content)
            saved = self.store.version_of(file)
            if change.after is None:  # a buffer can only be emptied
                left[change.path] = Change(change.path, saved, None)
            elif change.path in left and left[change.path].before != saved:
                del left[change.path]
        return list(left.values())

    def _plan(self, changes: Sequence[Change], unsaved: dict[str, Version]) -> list[Change]:
        """From what is at each path now, or in `unsaved`, to what should be."""
        now: dict[str, Version | None] = {}
        wanted: dict[str, Version | None] = {}
        conflicts, restored = [], {it.path for it in changes}
        for change in reversed(changes):
            path = Path(change.path)
            if change.path not in now:
                version = unsaved.get(change.path) or self.store.version_of(path)
                now[change.path] = wanted[change.path] = version
            current = wanted[change.path]
            if not self._is_in_reach(path, restored):
                conflicts.append(path)
            elif current in (change.after, change.before) or _is_folder_only(change, current):
                wanted[change.path] = change.before
            elif merged := self._merged(current, change):
                wanted[change.path] = merged
            elif change.after is None and _empties(path, current, restored):
                wanted[change.path] = change.before
            else:
                conflicts.append(path)
        if conflicts:
            names = ", ".join(sorted({shown_path(it) for it in conflicts})[:10])
            raise ConfigError(
                f"Nothing was undone: that would overwrite your own change to {names}. "
                "Take that change back first. In the terminal, `/rewind keep` leaves files alone."
            )
        return [Change(path, now[path], it) for path, it in wanted.items() if it != now[path]]

    def _merged(self, current: Version | None, change: Change) -> Version | None:
        if not (current and change.before and change.after):
            return None
        if {current.mode, change.before.mode, change.after.mode} & {LINK, FOLDER}:
            return None
        return self.store.merge(current, change.after, change.before)

    def _is_in_reach(self, path: Path, restored: set[str]) -> bool:
        """A folder on the way may now be a link, through which a write would land elsewhere."""
        links = [it for it in path.parents if paths.is_link(it) and str(it) not in restored]
        return not links and any(map(path.is_relative_to, self._watched))

    def _look(self, path: str | None) -> Callable[[], list[Change]]:
        """Look at one file, or at every folder. The function says what has changed since."""
        try:
            find = (
                self._look_at_file(self._workspace.resolve(path)) if path else self._look_at_all()
            )
        except (GitError, OSError) as error:
            self._note_failure(error)
            return list

        def find_or_warn() -> list[Change]:
            try:
                return find()
            except (GitError, OSError) as error:
                logging.warning("What the last call changed cannot be undone: %s.", error)
                return []

        return find_or_warn

    def _look_at_file(self, file: Path) -> Callable[[], list[Change]]:
        on_disk = self.store.version_of(file)
        before = self._unsaved_version(file) or on_disk  # an undo must not lose unsaved work
        was_empty = file.parent.is_dir() and not any(file.parent.iterdir())
        folder = [Change(str(file.parent), Version(FOLDER), Version(FOLDER))] * was_empty

        def find() -> list[Change]:
            after = self.store.version_of(file)
            if after == on_disk:  # an editor may have taken the change without saving it
                after = self._unsaved_version(file) or after
            return [] if after == before else [Change(str(file), before, after), *folder]

        return find

    def _look_at_all(self) -> Callable[[], list[Change]]:
        if self._failures >= _MOST_FAILURES:
            return list
        if any(map(data_folder().resolve().is_relative_to, self._watched)):
            raise GitError("this is your home folder, not a project")
        store = self.store
        with self._looking:
            before = [store.snapshot(folder) for folder in self._watched]
        self._failures = 0
        return lambda: [
            it for old in before for it in store.changes(old, store.snapshot(old.folder))
        ]

    def _note_failure(self, error: Exception) -> None:
        if not self._failures:
            logging.warning("/undo will miss some changes: %s.", error)
        self._failures += 1


def _of_unknown_author(
    steps: Sequence[Step], plan: Sequence[Change]
) -> list[tuple[str, Version | None]]:
    """The versions that may hold an edit that the user made while a command ran, newest first."""
    left = [(it.path, it.after) for step in steps if step.is_command for it in step.changes]
    paths = {path for path, _ in left}
    return [*((it.path, it.before) for it in plan if it.path in paths), *reversed(left)]


def _is_folder_only(change: Change, current: Version | None) -> bool:
    """A folder holds no work of its own, and is only ever removed while it is empty."""
    return {change.before, change.after, current} <= {None, Version(FOLDER)}


def _empties(path: Path, current: Version | None, restored: set[str]) -> bool:
    """Whether a folder stands where a file was, and holds only what is being taken back."""
    if current != Version(FOLDER):
        return False
    return all(str(it) in restored for it in path.rglob("*") if it.is_symlink() or not it.is_dir())


def _carry_out(plan: Sequence[Change], contents: dict[str, bytes], kept: set[str]) -> None:
    """Remove first, deepest first, since a file may have to take a folder's place."""
    for change in sorted(plan, key=lambda it: it.path, reverse=True):
        path = Path(change.path)
        if change.before == Version(FOLDER):
            _prune(path, kept)
        elif change.before and not (_is_file(change.before) and _is_file(change.after)):
            path.unlink()
            _prune(path.parent, kept)
    for change in plan:
        if change.after:
            _write(Path(change.path), change.after, contents[change.path])


def _is_file(version: Version | None) -> bool:
    return version is not None and version.mode not in (LINK, FOLDER)


def _prune(folder: Path, kept: set[str]) -> None:
    with suppress(OSError):  # it is not empty
        while str(folder) not in kept:
            folder.rmdir()
            folder = folder.parent


def _write(path: Path, version: Version, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if version.mode == FOLDER:
        path.mkdir(exist_ok=True)
    elif version.mode == LINK:
        path.symlink_to(os.fsdecode(content))
    else:
        write_atomically(path, content)
        mode = path.stat().st_mode
        # git keeps no more of a mode than this.
        if platforms.is_executable(mode) != (version.mode == PROGRAM):
            path.chmod(mode & ~0o111 if mode & 0o100 else mode | (mode & 0o444) >> 2)
