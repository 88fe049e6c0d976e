"""Watches the tools that change files, and stores the versions from before and after each call."""

import logging
import tempfile
import threading
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from yoagent import Tool, ToolContext, ToolError, ToolResult
from yoagent._support.awaitables import uninterrupted
from yoagent._support.git import GitError
from yoagent._support.places import data_folder
from yoagent._support.threads import run_blocking
from yoagent.cli._files import private_folder
from yoagent.cli._rules import EDITING
from yoagent.cli._snapshots import (
    FOLDER,
    PLAIN,
    Change,
    SnapshotStore,
    Version,
    delete_old_versions,
)
from yoagent.cli._steps import metadata_for
from yoagent.toolkits import Workspace

# After this many failed snapshots in a row, the project counts as too large to watch commands in.
_MAX_FAILURES = 3


class FileHistory:
    """Watches the tools that change files. With `keep`, what it stores outlives the process."""

    def __init__(self, workspace: Workspace, project: Path, *, keep: bool) -> None:
        self.workspace, self.project, self._keep = workspace, project, keep
        self._store: SnapshotStore | None = None
        self._resources = ExitStack()
        self._failures = 0  # in a row
        self._snapshot_lock = threading.Lock()  # a snapshot that Esc abandoned may still be running
        folders = workspace.folders
        outermost = [it for it in folders if not any(other in it.parents for other in folders)]
        self.watched = list(dict.fromkeys(outermost))
        """The workspace's folders, less those inside another."""

    def close(self) -> None:
        self._resources.close()

    @property
    def store(self) -> SnapshotStore:
        if self._store is None:
            folder = private_folder("snapshots", self.project)
            delete_old_versions(folder.parent)
            if not self._keep:  # not in /tmp, where a command could change it
                temporary = tempfile.TemporaryDirectory(dir=folder)
                folder = Path(self._resources.enter_context(temporary))
            self._store = SnapshotStore(folder, self.project)
            self._resources.callback(self._store.close)
        return self._store

    def watch(self, tool: Tool) -> Tool:
        """A copy of `tool` whose results also record what each call changed."""
        if tool.read_only:
            return tool

        async def execute(arguments: dict[str, Any], context: ToolContext[Any]) -> ToolResult:
            path = tool.validate(arguments)["path"] if tool.name in EDITING else None
            find_changes = await run_blocking(lambda: self._start_tracking(path))
            try:
                running = tool.run(arguments, context)
                # An edit heeds an abort until it writes. After that, undo must learn of it.
                result = await (uninterrupted(running) if path else running)
            except ToolError as error:  # a command that timed out may have changed files
                result = ToolResult(str(error), is_error=True)
            if changes := await uninterrupted(run_blocking(find_changes)):
                result.metadata = {**result.metadata, **metadata_for(changes, is_command=not path)}
            return result

        return Tool(
            tool.name,
            tool.description,
            tool.parameters,
            execute,
            needs_approval=tool.needs_approval,
            validate=tool.validate,
        )

    def unsaved_version(self, file: Path) -> Version | None:
        """What an editor holds of a file, if the disk does not have that."""
        if file.is_symlink() or (file.exists() and not file.is_file()):
            return None
        if (content := self.workspace.unsaved(file)) is None:
            return None
        on_disk = self.store.version_of(file)
        if on_disk and content.splitlines() == file.read_bytes().splitlines():
            return None  # the editor has only evened out the line endings
        return Version(on_disk.mode if on_disk else PLAIN, self.store.add(content))

    def _start_tracking(self, path: str | None) -> Callable[[], list[Change]]:
        """Note the state of one file, or with None of every folder.

        Returns a function that finds what has changed since.
        """
        try:
            find = self._track_file(self.workspace.resolve(path)) if path else self._track_folders()
        except (GitError, OSError) as error:
            self._note_failure(error)
            return _no_changes

        def find_or_warn() -> list[Change]:
            try:
                return find()
            except (GitError, OSError) as error:
                logging.warning("What the last call changed cannot be undone: %s.", error)
                return []

        return find_or_warn

    def _track_file(self, file: Path) -> Callable[[], list[Change]]:
        on_disk = self.store.version_of(file)
        before = self.unsaved_version(file) or on_disk  # an undo must not lose unsaved work
        was_empty = file.parent.is_dir() and not any(file.parent.iterdir())
        # An empty folder is recorded too, or an undo would remove it along with the new file.
        folder = [Change(str(file.parent), Version(FOLDER), Version(FOLDER))] if was_empty else []

        def find() -> list[Change]:
            after = self.store.version_of(file)
            if after == on_disk:  # an editor may have taken the change without saving it
                after = self.unsaved_version(file) or after
            return [] if after == before else [Change(str(file), before, after), *folder]

        return find

    def _track_folders(self) -> Callable[[], list[Change]]:
        if self._failures >= _MAX_FAILURES:
            return _no_changes
        if any(map(data_folder().resolve().is_relative_to, self.watched)):
            raise GitError("this is your home folder, not a project")
        store = self.store
        with self._snapshot_lock:
            before = [store.snapshot(folder) for folder in self.watched]
        self._failures = 0
        return lambda: [
            it for old in before for it in store.changes(old, store.snapshot(old.folder))
        ]

    def _note_failure(self, error: Exception) -> None:
        if not self._failures:
            logging.warning("/undo will miss some changes: %s.", error)
        self._failures += 1


def _no_changes() -> list[Change]:
    return []
