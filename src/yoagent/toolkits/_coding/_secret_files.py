"""Finds a project's secret files, and reads from each what must stay out of a command's output.

A command may need such a file, as tests need `.env` or a certificate. So it stays readable, and
what the model is shown is redacted. Only logins, which no build needs, are hidden.
"""

import functools
import os
import re
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from yoagent._support import git, paths
from yoagent._support.secrets import REDACTED, is_secret_variable, secret_variables
from yoagent.toolkits._coding._folders import Folders

_MAX_ENTRIES, _MAX_FILES, _MAX_CHARS = 20_000, 100, 2**20  # looked at before each command
_NOT_SEARCHED = (".git", ".venv", "venv", "node_modules", "__pycache__")
_SHORTEST_LINE = 6  # a shorter one, such as `},` or `end`, is in honest output too
_SHORTEST_VALUE, _LONGEST_VALUE = 12, 8192

_LOGIN = re.compile(
    r"(?i)id_(rsa|dsa|ecdsa|ed25519)[\w-]*|.+\.(ppk|kdbx)|\.(netrc|pypirc|git-credentials)"
)
_ONLY_SECRETS = re.compile(r"(?i)\.?(secrets?|credentials)\..+")
_HOLDS_IDS = re.compile(r"\.(tfstate|tfvars|pkrvars|pem$)")  # or certificates: random, but public
_SETTING = re.compile(  # the start of `A=1`, `a: 1` or `"a": 1`, even in a comment
    r"""(?:[#;-] *+)?(?:export ++)?["']?([\w./@:-]{1,200}?)["']? *(?:=|:(?=\s|$)) *"""
)
_JSON_PAIR = re.compile(r'"([\w.-]{1,200})"\s*:\s*"((?:[^"\\\n]|\\.)*+)"')
_QUOTED = re.compile(r""""([^"]*)"|'([^']*)\'""")
_STRUCTURE = re.compile(r"[#;].*|-----.*-----|\[[\w. -]+\]|\W*")  # comments and headings too
_PLAIN_VALUE = re.compile(r"(?i)true|false|yes|no|null|\d{1,5}|\W*")
_KEY_LINE = re.compile(r"[A-Za-z0-9+/=]{12,}")
_RANDOM = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w+/=-]{20,}")


class FileSecrets(NamedTuple):
    """What one file holds."""

    lines: dict[str, str]
    """Its lines, each with what is shown in its place."""
    settings: list[tuple[str, str]]
    """The names and values that are secret wherever they appear. A name may be empty."""


def find_secret_files(folders: Folders) -> list[Path]:
    """The project's secret files, nearest the top first.

    Terraform's variables come last: a project may have hundreds, most of them with no secret.
    """
    entries = islice(_entries(folders.all), _MAX_ENTRIES)
    found = (it.path for it in entries if folders.is_secret(it.path) and os.path.isfile(it))
    in_order = sorted(found, key=lambda path: ".tfvars" in path)
    return [Path(path) for path in in_order[:_MAX_FILES]]


def logins_among(files: Sequence[Path], folders: Folders) -> list[Path]:
    """The personal logins that git ignores. Hiding any other would break `git add`."""
    logins = [file for file in files if _LOGIN.fullmatch(file.name) and not file.is_symlink()]
    ignored: list[Path] = []
    for top in folders.all:
        if names := [str(it.relative_to(top)) for it in logins if it.is_relative_to(top)]:
            with suppress(git.GitError):
                listed = git.list_files(top, "--others", "--ignored", "--", *names)
                ignored += [top / name for name in listed if top / name in logins]
    return ignored


def secrets_in(file: Path) -> FileSecrets:
    try:
        with file.open(encoding="utf-8-sig", errors="replace") as stream:
            return _parse(file.name, stream.read(_MAX_CHARS))
    except OSError:  # then a command cannot read it either
        return FileSecrets({}, [])


class LineRedactor:
    """Redacts the lines of secret files, also behind a prefix such as grep's `file:12:`."""

    def __init__(self, files: Sequence[FileSecrets]) -> None:
        self._by_ending: dict[str, dict[str, str]] = {}
        self._last_lines: dict[str, str] = {}
        for file in files:
            for line, shown in file.lines.items():
                self._by_ending.setdefault(line[-_SHORTEST_LINE:], {})[line] = shown
            self._last_lines.update(islice(reversed(file.lines.items()), 1))

    def redact(self, output: str) -> str:
        if not self._by_ending:
            return output
        output = "\n".join(map(self._redact_line, output.split("\n")))
        for line, shown in self._last_lines.items():  # with no line break, more may follow it
            output = output.replace(line, shown)
        return output

    def _redact_line(self, output: str) -> str:
        text = output.rstrip()
        candidates = self._by_ending.get(text[-_SHORTEST_LINE:], {})
        line = max(filter(text.endswith, candidates), key=len, default=None)
        return output if line is None else text.removesuffix(line) + candidates[line]


@functools.lru_cache(maxsize=_MAX_FILES)
def _parse(file_name: str, text: str) -> FileSecrets:
    lines: dict[str, str] = {}
    pairs: list[tuple[str, str]] = _JSON_PAIR.findall(text)
    key_lines: list[tuple[str, str]] = []
    has_private_key = "PRIVATE KEY-----" in text
    for line in map(str.strip, text.split("\n")):
        if _KEY_LINE.fullmatch(line) and "=" not in line.rstrip("="):
            lines[line] = REDACTED
            key_lines += [("", line)] if has_private_key else []
        elif setting := _SETTING.match(line):
            name, value = setting[1], _unquoted(line[setting.end() :])
            pairs.append((name, value))
            if _needs_hiding(name, value) or " #" in line:  # a comment may hold the old key
                lines[line] = setting[0] + REDACTED
        elif not _STRUCTURE.fullmatch(line):
            lines[line] = REDACTED
            pairs.append(("", line))
    settings = [(name, value) for name, value in pairs if _is_secret(file_name, name, value)]
    long_enough = {line: shown for line, shown in lines.items() if len(line) >= _SHORTEST_LINE}
    return FileSecrets(long_enough, [*settings, *key_lines])


def _unquoted(value: str) -> str:
    if quoted := _QUOTED.match(value):
        return quoted[1] or quoted[2] or ""
    return value.partition(" #")[0].rstrip(", ")


def _needs_hiding(name: str, value: str) -> bool:
    """Switches and small numbers stay, such as a port."""
    return not _PLAIN_VALUE.fullmatch(value) or (value.isdecimal() and is_secret_variable(name))


def _is_secret(file_name: str, name: str, value: str) -> bool:
    """Whether a value is redacted even apart from its line."""
    if len(value) > _LONGEST_VALUE or not _needs_hiding(name, value):
        return False
    if secret_variables({name: value}):
        return True
    if name and _ONLY_SECRETS.fullmatch(file_name):
        return len(value) >= _SHORTEST_VALUE
    return not _HOLDS_IDS.search(file_name) and bool(_RANDOM.fullmatch(value))


def _entries(folders: Sequence[Path]) -> Iterator[os.DirEntry[str]]:
    """What is in the folders, level by level."""
    pending = deque(map(str, folders))
    while pending:
        with suppress(OSError), os.scandir(pending.popleft()) as entries:
            for entry in entries:
                yield entry
                if entry.is_dir() and not paths.is_link(entry) and entry.name not in _NOT_SEARCHED:
                    pending.append(entry.path)
