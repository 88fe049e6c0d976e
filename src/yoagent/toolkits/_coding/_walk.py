"""Chooses the files to list or search: by a walk, or with ripgrep, which also skips non-matches."""

import os
import re
import subprocess
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from yoagent import CancellationToken
from yoagent._support import git, paths, places, platforms, processes
from yoagent._support.globs import Glob
from yoagent.toolkits._coding._folders import Folders
from yoagent.toolkits._coding._ignored import Ignored

_MAX_EXCLUDED = 300  # more would not fit a command line; the rest is dropped afterwards
# Syntax that ripgrep accepts too, but reads differently from Python.
_UNPORTABLE_REGEX = re.compile(r"\\[<>ABWDS]|\\b\{|\(\?(?!:|i\))|\[[^\]]*\[|\{[\d,]*\s|\\r")


class Deadline:
    """The time that a listing or search may take. An abort ends it early."""

    def __init__(self, seconds: float) -> None:
        self._end = time.monotonic() + seconds
        self.abandoned = CancellationToken()

    def seconds_left(self) -> float:
        """The seconds that are left. Raises `TimeoutError` if there are none."""
        if (left := self._end - time.monotonic()) <= 0 or self.abandoned.cancelled:
            raise TimeoutError
        return left

    def run(self, command: list[str], data: bytes, folder: Path) -> tuple[int, bytes, bytes]:
        """A program's exit code, stdout and stderr."""
        pipe, seconds = subprocess.PIPE, self.seconds_left()
        with subprocess.Popen(command, cwd=folder, stdin=pipe, stdout=pipe, stderr=pipe) as child:
            self.abandoned.on_cancel(child.kill)
            try:
                output, errors = child.communicate(data, seconds)
            finally:
                child.kill()
        return child.returncode, output, errors


class Tree:
    """What is below the folder `start`, level by level in name order, named from there."""

    def __init__(self, folders: Folders, start: Path, deadline: Deadline) -> None:
        self._folders, self._start, self._deadline = folders, start, deadline
        self._ignored = Ignored(start, folders.root, deadline.seconds_left())

    def walk(self, max_depth: int | None = None) -> Iterator[tuple[str, os.DirEntry[str]]]:
        """Each name and entry, breadth first, so that a list that is cut short shows the top."""
        pending = deque([("", 1)])
        while pending:
            prefix, depth = pending.popleft()
            self._deadline.seconds_left()  # it raises once the time is up
            for entry in self._entries(prefix):
                name = prefix + entry.name
                if self._ignored.covers(name, is_folder=entry.is_dir()):
                    continue
                yield name, entry
                if entry.is_dir() and not paths.is_link(entry) and depth != max_depth:
                    pending.append((f"{name}/", depth + 1))

    def files_that_may_match(
        self, regex: str, case_sensitive: bool, glob: Glob | None
    ) -> Iterator[str]:
        """Every file with a match, and perhaps others. Links are not followed."""
        names = self._ask_ripgrep(regex, case_sensitive, glob)
        if names is None:
            return (name for name, entry in self.walk() if entry.is_file(follow_symlinks=False))
        names.sort(key=lambda name: (name.count("/"), name.split("/")))
        return (name for name in names if not self._ignored.covers(name))

    def _entries(self, prefix: str) -> list[os.DirEntry[str]]:
        """Files and folders, and links to those that stay inside the project."""
        entries = []
        with suppress(OSError), os.scandir(self._start / prefix) as listing:
            for entry in listing:
                with suppress(OSError):
                    if (entry.is_file() or entry.is_dir()) and not self._leads_outside(entry):
                        entries.append(entry)
        return sorted(entries, key=lambda entry: entry.name)

    def _leads_outside(self, entry: os.DirEntry[str]) -> bool:
        if not paths.is_link(entry):
            return False
        return not self._folders.contains(Path(os.path.realpath(entry.path, strict=True)))

    def _ask_ripgrep(self, regex: str, case_sensitive: bool, glob: Glob | None) -> list[str] | None:
        """The files in which ripgrep finds a match. None if it is missing or cannot be used."""
        project = places.repository_root(self._folders.root) or self._folders.root
        program = processes.find_program("rg", outside=project)
        if program is None or _UNPORTABLE_REGEX.search(regex) or not regex.isprintable():
            return None
        command = [program, "--no-config", "--no-ignore", "--hidden", "--text", "--crlf"]
        command += ["--encoding=utf-8", "--files-with-matches", "--null", "--no-messages"]
        command += ["--path-separator=/", "--case-sensitive" if case_sensitive else "--ignore-case"]
        if glob and all(re.fullmatch(r"\*\.\w+", choice) for choice in glob.choices):
            command += [f"--glob={choice}" for choice in glob.choices]
        if platforms.is_windows():  # as our own globs are there
            command.append("--glob-case-insensitive")
        plain = [name for name in self._ignored.paths if re.fullmatch(r"[\w./@+-]+", name, re.A)]
        command += [f"--glob=!/{name}" for name in sorted(plain, key=len)[:_MAX_EXCLUDED]]
        command += [f"--glob=!{name}/" for name in self._ignored.folder_names]
        code, output, errors = self._deadline.run(
            [*command, f"--regexp={regex}", "."], b"", self._start
        )
        if code < 0 or errors:
            return None
        return [name.removeprefix("./") for name in git.split_names(output)]
