"""The variables that a command gets, and the secrets that are kept out of its output."""

import os
import re
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from yoagent._support.secrets import REDACTED, Redactor, is_secret_file, secret_variables

_SHORTEST_REDACTED = 12  # a shorter password, such as `postgres`, is also a word in honest output
_ASSIGNMENT = re.compile(r"""(?m)^(?:export +)?(\w+) *= *["']?(.*?)["']?\s*$""")
_KEY_LINE = re.compile(r"(?m)^[A-Za-z0-9+/=]+$")
_MOST_ENTRIES, _MOST_FILES = 5000, 40  # looked at before each command
_NOT_SEARCHED = (".git", ".venv", "venv", "node_modules", "__pycache__")
_LISTS_VARIABLES = re.compile(r"(?:^|[;&|(]\s*)(?:env|printenv|set|export(?: -p)?)\s*(?:$|[;&|>)])")


class Environment:
    """Our own variables without the secret ones, and then those that were `given`.

    The secrets in the files of `folders` are kept out of output too.
    """

    def __init__(self, given: Mapping[str, str], folders: Sequence[Path] = ()) -> None:
        inherited = dict(os.environ)
        self.withheld = sorted(secret_variables(inherited) - given.keys())
        secrets = [(name, inherited.pop(name)) for name in self.withheld]
        self.variables = {**inherited, **given}
        files = list(islice(_secret_files(folders), _MOST_FILES))
        secrets = [it for it in (*secrets, *_dotenv_secrets(files)) if it[1] not in given.values()]
        values = [*(value for _, value in secrets), *_private_key_lines(files)]
        self._values = Redactor(values, shortest=_SHORTEST_REDACTED)
        self._short = [(name, value) for name, value in secrets if value]

    def redact(self, output: str) -> str:
        """A command may find a secret elsewhere: in a file, or in another process."""
        for name, value in self._short:
            output = output.replace(f"{name}={value}", f"{name}={REDACTED}")
        return self._values.redact(output)

    def remark_on(self, command: str, output: str) -> str:
        """Names the withheld variables that a command looked for, if it looked for any."""
        lists_all = _LISTS_VARIABLES.search(command)
        names = [name for name in self.withheld if lists_all or name in command or name in output]
        if not names:
            return ""
        return f"[Withheld as secrets: {', '.join(names)}. Only the user can pass one on.]"


def _secret_files(folders: Sequence[Path]) -> Iterator[tuple[str, str]]:
    """The name and text of each, since a command such as `grep -r` opens them unnamed."""
    for entry in islice(_entries(folders), _MOST_ENTRIES):
        with suppress(OSError):
            if is_secret_file(entry.name) and entry.is_file():
                with open(entry, encoding="utf-8-sig", errors="replace") as stream:
                    yield entry.name, stream.read(2**16)


def _entries(folders: Sequence[Path]) -> Iterator[os.DirEntry[str]]:
    """What is in the folders, level by level."""
    pending = deque(map(str, folders))
    while pending:
        with suppress(OSError), os.scandir(pending.popleft()) as entries:
            for entry in entries:
                yield entry
                if entry.is_dir(follow_symlinks=False) and entry.name not in _NOT_SEARCHED:
                    pending.append(entry.path)


def _dotenv_secrets(files: Sequence[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    for file_name, text in files:
        if ".env" in file_name:
            variables = dict(_ASSIGNMENT.findall(text))
            yield from ((name, variables[name]) for name in secret_variables(variables))


def _private_key_lines(files: Sequence[tuple[str, str]]) -> list[str]:
    keys = (text for _, text in files if "PRIVATE KEY-----" in text)
    return [line for text in keys for line in _KEY_LINE.findall(text)]
