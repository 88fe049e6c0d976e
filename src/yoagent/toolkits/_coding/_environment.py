"""The variables that a command gets, and the secrets that are kept out of its output."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from yoagent._support.secrets import REDACTED, Redactor, is_secret_file, secret_variables

_SHORTEST_REDACTED = 12  # a shorter password, such as `postgres`, is also a word in honest output
_ASSIGNMENT = re.compile(r"""(?m)^(?:export +)?(\w+) *= *["']?(.*?)["']?\s*$""")
_LISTS_VARIABLES = re.compile(r"(?:^|[;&|(]\s*)(?:env|printenv|set|export(?: -p)?)\s*(?:$|[;&|>)])")


class Environment:
    """Our own variables without the secret ones, and then those that were `given`."""

    def __init__(self, given: Mapping[str, str], root: Path) -> None:
        inherited = dict(os.environ)
        self.withheld = sorted(secret_variables(inherited) - given.keys())
        secrets = [(name, inherited.pop(name)) for name in self.withheld]
        self.variables = {**inherited, **given}
        secrets = [it for it in (*secrets, *_dotenv_secrets(root)) if it[1] not in given.values()]
        self._values = Redactor((value for _, value in secrets), shortest=_SHORTEST_REDACTED)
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


def _dotenv_secrets(root: Path) -> Iterator[tuple[str, str]]:
    for file in root.glob(".env*"):
        with suppress(OSError):
            if is_secret_file(file.name) and file.is_file():
                with file.open(encoding="utf-8", errors="replace") as stream:
                    variables = dict(_ASSIGNMENT.findall(stream.read(2**16)))
                yield from ((name, variables[name]) for name in secret_variables(variables))
