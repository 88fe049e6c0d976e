"""Which paths a listing or a search passes over. git reads the ignore files."""

import os
from contextlib import suppress
from pathlib import Path

from yoagent._support import git, places

# Passed over where git has no say: outside a repository and any .gitignore, or without git.
_USUALLY_IGNORED = frozenset(
    ("node_modules", ".venv", "__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache")
)


class Ignored:
    """The ignored paths below `start`, named from there. `start` itself is never ignored."""

    def __init__(self, start: Path, root: Path, seconds: float) -> None:
        self._start, self._seconds = start, seconds
        self.paths: set[str] = set()
        """The ignored paths that are known so far. A folder stands for all that is in it."""
        self._is_folder_ignored: dict[str, bool] = {}
        self._has_rules = {"": False}
        on_the_way = [it for it in (*reversed(start.parents), start) if it.is_relative_to(root)]
        with_rules = (folder for folder in on_the_way if (folder / ".gitignore").exists())
        if top := places.repository_root(start) or next(with_rules, None):
            self._has_rules[""] = self._ask_git(top, start)
        self.folder_names = {".git", *(() if self._has_rules[""] else _USUALLY_IGNORED)}
        """Folders of these names are ignored at any depth."""

    def covers(self, name: str, *, is_folder: bool = False) -> bool:
        parent, _, last = name.rpartition("/")
        if parent and self._covers_folder(parent):
            return True
        return name in self.paths or last == ".git" or (is_folder and last in self.folder_names)

    def _covers_folder(self, name: str) -> bool:
        if name not in self._is_folder_ignored:
            self._is_folder_ignored[name] = self.covers(name, is_folder=True)
            if not self._is_folder_ignored[name]:
                self._read_rules_of(name)
        return self._is_folder_ignored[name]

    def _read_rules_of(self, name: str) -> None:
        """Take in any ignore rules that a folder brings of its own, as a submodule does."""
        folder = f"{self._start}/{name}"
        has_rules = self._has_rules[name.rpartition("/")[0]]
        markers = [".git"] if has_rules else [".git", ".gitignore"]
        if any(os.path.exists(f"{folder}/{marker}") for marker in markers):
            has_rules = self._ask_git(Path(folder), Path(folder))
        self._has_rules[name] = has_rules

    def _ask_git(self, top: Path, below: Path) -> bool:
        """Add what the rules of `top` ignore in its folder `below`. False if git cannot say."""
        scope = below.relative_to(top).as_posix()
        in_top = "" if below == top else f"{scope}/"
        in_start = "" if below == self._start else f"{below.relative_to(self._start).as_posix()}/"
        with suppress(git.GitError):
            options = "--others", "--ignored", "--directory", "--", scope
            names = git.list_files(top, *options, timeout=self._seconds)
            inside = (name.removeprefix(in_top) for name in names if name.startswith(in_top))
            self.paths.update(in_start + name.rstrip("/") for name in inside if name)
            return True
        return False
