"""Takes steps back: plans what each path should hold, and restores all of them or none."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from yoagent import ConfigError
from yoagent._support import paths, platforms
from yoagent._support.files import write_atomically
from yoagent._support.git import GitError
from yoagent.cli._copies import keep_copies
from yoagent.cli._file_history import FileHistory
from yoagent.cli._files import shown_path, with_tilde
from yoagent.cli._snapshots import FOLDER, KEPT_DAYS, LINK, PROGRAM, Change, SnapshotStore, Version
from yoagent.cli._steps import Step, net_changes

# A folder holds no work of its own, and a snapshot notes one only while it is empty.
_NO_FILE = {None, Version(FOLDER)}


class Restored(Struct, frozen=True):
    """What an undo did."""

    files: Sequence[Path] = ()
    copies: Path | None = None
    """The folder that holds what it took away of commands' changes."""
    emptied: Sequence[Path] = ()
    """New files that an editor held unsaved, and now holds as empty buffers."""

    @property
    def note_on_copies(self) -> str:
        if self.copies is None:
            return ""
        return (
            "If you edited a file while a command ran, that was undone too. "
            f"What was removed is kept for {KEPT_DAYS} days in {with_tilde(self.copies)}"
        )


def undo(history: FileHistory, steps: Sequence[Step]) -> Restored:
    """Restore the files. On a conflict, none is touched."""
    try:
        changes = net_changes(steps)
        unsaved = _unsaved_versions(history, changes)
        in_editor = _plan(history, [it for it in changes if it.path in unsaved], unsaved)
        # Under unsaved work, the disk is restored only if it holds just what a call left.
        last = {it.path: it.after for it in changes if it.path in unsaved}
        differing = {
            it for it, after in last.items() if history.store.version_of(Path(it)) != after
        }
        plan = _plan(history, [it for it in changes if it.path not in differing], {})
        contents = {it.path: history.store.content_of(it.after) for it in plan}
        at_risk = _possible_user_edits(steps, in_editor + plan)
        copies = keep_copies(history.store, history.project, at_risk)
        plan = _restore_buffers(history, in_editor, plan)
        kept = {it.path for it in changes if it.before == Version(FOLDER)}
        _apply(plan, contents, kept | set(map(str, history.workspace.folders)))
    except (GitError, OSError) as error:
        raise ConfigError(f"Cannot restore the files: {error}.") from None
    files = [it for it in plan + in_editor if Version(FOLDER) not in (it.before, it.after)]
    emptied = tuple(Path(it.path) for it in in_editor if it.after is None)
    return Restored(list(dict.fromkeys(Path(it.path) for it in files)), copies, emptied)


def _unsaved_versions(history: FileHistory, changes: Sequence[Change]) -> dict[str, Version]:
    """What an editor holds of the changed files, where the disk does not have that."""
    names = {it.path for it in changes if _is_file(it.after)}
    files = [Path(it) for it in names if _is_in_reach(history, Path(it), set())]
    return {str(it): version for it in files if (version := history.unsaved_version(it))}


def _restore_buffers(
    history: FileHistory, in_editor: list[Change], on_disk: list[Change]
) -> list[Change]:
    """Restore the editor's unsaved files. Returns what is then left to do on the disk.

    That can differ from `on_disk`, as an editor may save what it is given.
    """
    left = {it.path: it for it in on_disk}
    for change, content in [(it, history.store.content_of(it.after)) for it in in_editor]:
        file = Path(change.path)
        history.workspace.write_buffer(file, content)
        saved = history.store.version_of(file)
        if change.after is None:  # a buffer can only be emptied
            left[change.path] = Change(change.path, saved, None)
        elif change.path in left and left[change.path].before != saved:
            del left[change.path]
    return list(left.values())


def _plan(
    history: FileHistory, changes: Sequence[Change], unsaved: dict[str, Version]
) -> list[Change]:
    """The changes that take each path from what is there now, or in `unsaved`, back.

    Raises `ConfigError` if any would overwrite the user's own work.
    """
    now: dict[str, Version | None] = {}
    wanted: dict[str, Version | None] = {}
    conflicts, restored = [], {it.path for it in changes}
    for change in reversed(changes):
        path = Path(change.path)
        if change.path not in now:
            version = unsaved.get(change.path) or history.store.version_of(path)
            now[change.path] = wanted[change.path] = version
        current = wanted[change.path]
        is_as_left = current == change.after or {current, change.after} <= _NO_FILE
        if not _is_in_reach(history, path, restored):
            conflicts.append(path)
        elif is_as_left or current == change.before:
            wanted[change.path] = change.before
        elif merged := _merged(history.store, current, change):
            wanted[change.path] = merged
        else:
            conflicts.append(path)
    plan = [Change(path, now[path], it) for path, it in wanted.items() if it != now[path]]
    removed = {it.path for it in plan if it.after in _NO_FILE}
    conflicts += [Path(it.path) for it in plan if not _is_unobstructed(it, removed)]
    if conflicts:
        names = ", ".join(sorted({shown_path(it) for it in conflicts})[:10])
        raise ConfigError(
            f"Nothing was undone: that would overwrite your own change to {names}. "
            "Take that change back first. In the terminal, `/rewind keep` leaves files alone."
        )
    return plan


def _merged(store: SnapshotStore, current: Version | None, change: Change) -> Version | None:
    """`current` with `change` taken out and later edits kept. None if that cannot be done."""
    if not (current and change.before and change.after):
        return None
    if {current.mode, change.before.mode, change.after.mode} & {LINK, FOLDER}:
        return None
    return store.merge(current, change.after, change.before)


def _is_in_reach(history: FileHistory, path: Path, restored: set[str]) -> bool:
    """Whether a write to `path` would land there, inside the watched folders.

    A folder on the way may now be a link. That is safe only if it is being `restored` too.
    """
    # Only the outermost counts: what seems to lie beyond it is somewhere else.
    link = next(filter(paths.is_link, reversed(path.parents)), None)
    is_direct = link is None or str(link) in restored
    return is_direct and any(map(path.is_relative_to, history.watched))


def _possible_user_edits(
    steps: Sequence[Step], plan: Sequence[Change]
) -> list[tuple[str, Version | None]]:
    """The versions that may hold an edit that the user made while a command ran, newest first."""
    left = [(it.path, it.after) for step in steps if step.is_command for it in step.changes]
    names = {path for path, _ in left}
    return [*((it.path, it.before) for it in plan if it.path in names), *reversed(left)]


def _is_unobstructed(change: Change, removed: set[str]) -> bool:
    """Whether all that stands in its way is being removed: a file above it, or files inside it."""
    if change.after is None:
        return True
    path = Path(change.path)
    if blocker := next(filter(_is_file_or_link, reversed(path.parents)), None):
        return str(blocker) in removed
    if change.before != Version(FOLDER):
        return True
    return all(str(it) in removed for it in path.rglob("*") if _is_file_or_link(it))


def _is_file_or_link(path: Path) -> bool:
    return paths.is_link(path) or (path.exists() and not path.is_dir())


def _apply(plan: Sequence[Change], contents: dict[str, bytes], kept: set[str]) -> None:
    """Change the disk as planned. A folder that is left empty is removed, unless it is `kept`."""
    # Removals come first, deepest first, since a file may have to take a folder's place.
    for change in sorted(plan, key=lambda it: it.path, reverse=True):
        path = Path(change.path)
        is_overwritten = _is_file(change.before) and _is_file(change.after)
        if change.before == Version(FOLDER) and change.after:
            for folder, _, _ in os.walk(path, topdown=False):
                os.rmdir(folder)
        elif change.before == Version(FOLDER):
            _prune(path, kept)
        elif change.before and not is_overwritten:
            path.unlink()
            _prune(path.parent, kept)
    for change in plan:
        if change.after:
            _write(Path(change.path), change.after, contents[change.path])


def _is_file(version: Version | None) -> bool:
    return version is not None and version.mode not in (LINK, FOLDER)


def _prune(folder: Path, kept: set[str]) -> None:
    """Remove `folder` and those above it, for as long as they are empty and not `kept`."""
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
        # Of a file's permissions, git keeps only whether it is executable.
        if platforms.is_executable(mode) != (version.mode == PROGRAM):
            executable_by_readers = mode | (mode & 0o444) >> 2
            path.chmod(mode & ~0o111 if mode & 0o100 else executable_by_readers)
