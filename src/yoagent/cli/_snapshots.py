"""Versions of the project's files, in a git repository of our own. The user's is never written."""

import functools
import hashlib
import os
import shutil
import stat
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from yoagent._support import git, paths, platforms
from yoagent._support.places import PROJECT_FOLDER

LINK, PROGRAM, PLAIN, FOLDER = "120000", "100755", "100644", "040000"

_DAY = 24 * 60 * 60
KEPT_DAYS = 30
KEPT_SECONDS = KEPT_DAYS * _DAY
_MAX_FILE_BYTES = 32 * 2**20
_MAX_FILES, _MAX_BYTES = 100_000, 2**30
_CLOCK_SLACK_NS = 20_000_000  # the clock that stamps files is coarse
# Every byte is stored as it is, whatever the project's own attributes say.
_ATTRIBUTES = "* -text -filter -ident -working-tree-encoding\n"
_SETTINGS = ("core.autocrlf=false", "core.fileMode=true", "core.longpaths=true")


class Version(Struct, frozen=True, array_like=True):
    """What was at a path: its git mode, and the id of its content."""

    mode: str
    blob: str = ""


class Change(Struct, frozen=True, array_like=True):
    """A path's version before and after. None means that nothing was there."""

    path: str
    before: Version | None
    after: Version | None


class Snapshot(NamedTuple):
    """A folder at one moment."""

    folder: Path
    tree: str
    left_out: frozenset[str]
    """What was there but is not in the tree. A folder's name ends in a slash."""
    empty_folders: frozenset[str]
    taken_ns: int


class SnapshotStore:
    """The repository that holds the versions. Each method may raise `GitError` or `OSError`."""

    def __init__(self, repository: Path, project: Path) -> None:
        git.make_repository(repository)
        (repository / "info/attributes").write_bytes(_ATTRIBUTES.encode())
        self._repository, self._project = repository, project
        # An index remembers what is unchanged. Each process has its own, so none waits for a lock.
        self._scratch = tempfile.TemporaryDirectory(dir=repository)
        self._snapshotted: set[Path] = set()

    def close(self) -> None:
        self._scratch.cleanup()

    def version_of(self, path: Path) -> Version | None:
        """Store what is at `path` now. None if nothing is, or a folder above it is a link."""
        if any(map(paths.is_link, path.parents)):
            return None
        try:
            mode = path.lstat().st_mode
        except (FileNotFoundError, NotADirectoryError):
            return None
        if stat.S_ISLNK(mode):
            return Version(LINK, self.add(os.fsencode(os.readlink(path))))
        if not stat.S_ISREG(mode):
            return Version(FOLDER)
        kind = PROGRAM if platforms.is_executable(mode) else PLAIN
        return Version(kind, self.add(path.read_bytes()))

    def add(self, content: bytes) -> str:
        return self._git("hash-object", "-w", "--stdin", data=content).decode().strip()

    def content_of(self, version: Version | None) -> bytes:
        if not (version and version.blob):
            return b""
        if not self.holds(version):
            raise git.GitError(f"their copies are gone, as they are kept for {KEPT_DAYS} days")
        return self._git("cat-file", "blob", version.blob)

    def holds(self, version: Version) -> bool:
        """Whether a version's content is still stored. No object is packed, so each is a file."""
        return (self._repository / "objects" / version.blob[:2] / version.blob[2:]).exists()

    def merge(self, current: Version, base: Version, wanted: Version) -> Version | None:
        """`current` with the change from `base` to `wanted`. None if they touch the same lines."""
        files = [Path(self._scratch.name, name) for name in ("current", "base", "wanted")]
        for file, version in zip(files, (current, base, wanted), strict=True):
            file.write_bytes(self.content_of(version))
        with suppress(git.GitError):
            merged = self._git("merge-file", "--stdout", "--quiet", *files)
            mode = wanted.mode if current.mode == base.mode else current.mode
            return Version(mode, self.add(merged))
        return None

    def snapshot(self, folder: Path) -> Snapshot:
        """Store every file that git would not ignore, but for huge ones."""
        taken_ns = time.time_ns()
        names = self._list(folder, "--others", "--modified", "--exclude-standard")
        if folder not in self._snapshotted and (folder / ".git").exists():
            names += git.list_files(folder, "--cached")  # some are tracked although ignored
        self._snapshotted.add(folder)
        files, gone = _partition(folder, names)
        self._update_index(folder, gone, "--force-remove")
        self._update_index(folder, files, "--add", "--remove", "--replace")
        tree = self._git("write-tree", work_tree=folder).decode().strip()
        left_out = frozenset(self._list(folder, "--others", "--directory"))
        # An empty .yoagent is left out, as it may be only the sandbox's placeholder.
        folders = [it for it in left_out if it[-1] == "/" and not it.endswith(f"{PROJECT_FOLDER}/")]
        empty = (it for name in folders for it in _empty_folders(folder, name))
        return Snapshot(folder, tree, left_out, frozenset(empty), taken_ns)

    def changes(self, before: Snapshot, after: Snapshot) -> list[Change]:
        """What differs between two snapshots of one folder."""
        changes, folder = [], before.folder
        # Folders that were empty come first, as a file may have taken the place of one.
        for name in before.empty_folders - after.empty_folders:
            # A folder that has been filled is noted too, so that undo does not take it for new.
            path = folder / name
            now = Version(FOLDER) if path.is_dir() and not paths.is_link(path) else None
            changes.append(Change(str(path), Version(FOLDER), now))
        listing = b""
        if before.tree != after.tree:
            listing = self._git("diff-tree", "-r", "-z", "--no-renames", before.tree, after.tree)
        fields = git.split_names(listing)
        for header, name in zip(fields[::2], fields[1::2], strict=True):
            old_mode, new_mode, old_blob, new_blob, status = header.removeprefix(":").split()
            if status == "A" and _was_there(before, name):
                continue  # it has only stopped being ignored
            old = None if status == "A" else Version(old_mode, old_blob)
            new = None if status == "D" else Version(new_mode, new_blob)
            changes.append(Change(str(folder / name), old, new))
        for name in after.empty_folders - before.empty_folders:
            changes.append(Change(str(folder / name), None, Version(FOLDER)))
        return changes

    def _update_index(self, folder: Path, names: Sequence[str], *options: str) -> None:
        if names:
            data = os.fsencode("".join(f"{name}\0" for name in names))
            self._git("update-index", *options, "-z", "--stdin", data=data, work_tree=folder)

    def _list(self, folder: Path, *options: str) -> list[str]:
        exclude = folder / ".git/info/exclude"
        own = [f"--exclude-from={exclude}"] if "--modified" in options and exclude.is_file() else []
        return git.split_names(self._git("ls-files", "-z", *options, *own, work_tree=folder))

    def _git(
        self, *arguments: str | Path, data: bytes = b"", work_tree: Path | None = None
    ) -> bytes:
        env = {"GIT_DIR": str(self._repository)}
        if work_tree:
            name = hashlib.sha256(os.fsencode(work_tree)).hexdigest()
            index = os.path.join(self._scratch.name, name)
            env |= {"GIT_WORK_TREE": str(work_tree), "GIT_INDEX_FILE": index}
        settings = [f"core.hooksPath={self._repository / 'no-hooks'}", *_SETTINGS]
        options = [word for setting in settings for word in ("-c", setting)]
        return git.run_git(work_tree or self._project, *options, *arguments, data=data, env=env)


def delete_old_versions(repositories: Path) -> None:
    """Delete what no project has needed lately, and what crashes left. It looks once a day.

    git renews an object's time whenever that content is stored again.
    """
    stamp, now = repositories / "swept", time.time()
    if stamp.exists() and now - stamp.stat().st_mtime < _DAY:
        return
    stamp.touch()
    oldest = now - KEPT_SECONDS
    for repository in repositories.iterdir():
        with suppress(OSError):  # it is the stamp, or another process is sweeping too
            files = {it: it.stat().st_mtime for it in repository.rglob("*") if it.is_file()}
            for file, used in files.items():
                if used < oldest and file.name not in ("HEAD", "attributes"):
                    file.chmod(0o600)  # git's objects are read-only, and Windows keeps those
                    file.unlink()
            if max(files.values(), default=now) < oldest:
                shutil.rmtree(repository)


def _partition(folder: Path, names: Sequence[str]) -> tuple[list[str], list[str]]:
    """The files to store, those of nested repositories too, and the names that are no file now."""
    files, gone, size = [], [], 0
    is_direct = functools.cache(lambda parent: Path(os.path.realpath(parent)) == Path(parent))
    pending = list(dict.fromkeys(names))
    while pending:
        name = pending.pop().rstrip("/")
        path = f"{folder}/{name}"
        is_there = os.path.lexists(path) and is_direct(os.path.dirname(path))
        status = os.lstat(path) if is_there else None
        if status is None:
            gone.append(name)
        elif stat.S_ISDIR(status.st_mode):
            gone.append(name)
            if os.path.exists(f"{path}/.git"):
                inner = git.list_files(Path(path), "--cached", "--others")
                pending += [f"{name}/{it}" for it in inner]
        elif stat.S_ISLNK(status.st_mode) or _is_worth_storing(path, status):
            files.append(name)
            size += status.st_size
        if len(files) > _MAX_FILES or size > _MAX_BYTES:
            raise git.GitError(f"{folder} has over {_MAX_FILES:,} files or 1 GiB")
    return files, gone


def _is_worth_storing(path: str, status: os.stat_result) -> bool:
    is_small_file = stat.S_ISREG(status.st_mode) and status.st_size <= _MAX_FILE_BYTES
    return is_small_file and os.access(path, os.R_OK)


def _empty_folders(folder: Path, name: str) -> Iterator[str]:
    """The innermost folders below `name`, if there is no file anywhere in it."""
    innermost = []
    for top, folders, files in os.walk(folder / name):
        if files:
            return
        if not folders:
            innermost.append(Path(top).relative_to(folder).as_posix())
    yield from innermost


def _was_there(before: Snapshot, name: str) -> bool:
    """Whether a file that is new to the tree already existed, outside it."""
    if name in before.left_out:
        return True
    parents = (f"{it.as_posix()}/" for it in Path(name).parents)
    outside = next((it for it in parents if it in before.left_out), None)
    if outside is None:
        return False
    if any(f"{it}/".startswith(outside) for it in before.empty_folders):  # it held no file at all
        return False
    with suppress(OSError):
        return (before.folder / name).lstat().st_ctime_ns < before.taken_ns - _CLOCK_SLACK_NS
    return True
