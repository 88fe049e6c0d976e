"""The variables that a command gets, and the secrets that are kept out of its output."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from yoagent._support import platforms
from yoagent._support.secrets import REDACTED, Redactor, secret_variables
from yoagent.toolkits._coding._secret_files import LineRedactor, secrets_in

_SHORTEST_REDACTED = 12  # a shorter password, such as `postgres`, is also a word in honest output
_LISTS_VARIABLES = re.compile(r"(?:^|[;&|(]\s*)(?:env|printenv|set|export(?: -p)?)\s*(?:$|[;&|>)])")


class Environment:
    """Our own variables without the secret ones, and then those that were `given`.

    The secrets in `secret_files` are kept out of output too.
    """

    def __init__(self, given: Mapping[str, str], secret_files: Sequence[Path] = ()) -> None:
        inherited, given = dict(os.environ), platforms.named_as_inherited(given)
        self.withheld = sorted(secret_variables(inherited) - given.keys())
        secrets = [(name, inherited.pop(name)) for name in self.withheld]
        self.variables = {**inherited, **given}
        files = [secrets_in(file) for file in secret_files]
        secrets += [setting for file in files for setting in file.settings]
        secrets = [it for it in dict.fromkeys(secrets) if it[1] not in given.values()]
        self._lines = LineRedactor(files)
        self._values = Redactor((value for _, value in secrets), shortest=_SHORTEST_REDACTED)
        self._named = [(name, value) for name, value in secrets if name and value]

    def redact(self, output: str) -> str:
        """A command may find a secret elsewhere: in a file, or in another process."""
        output = self._lines.redact(output)
        for name, value in self._named:
            output = output.replace(f"{name}={value}", f"{name}={REDACTED}")
        return self._values.redact(output)

    def remark_on(self, command: str, output: str) -> str:
        """Names the withheld variables that a command looked for, if it looked for any."""
        lists_all = _LISTS_VARIABLES.search(command)
        names = [name for name in self.withheld if lists_all or name in command or name in output]
        if not names:
            return ""
        return f"[Withheld as secrets: {', '.join(names)}. Only the user can pass one on.]"
