"""What the model and the user are told about the sandbox after a command."""

import os
import re
from contextlib import suppress
from pathlib import Path

from yoagent._support import places
from yoagent._support.sandbox import Sandbox

_FILE_DENIAL = re.compile(
    r"read-only file system|permission denied|operation not permitted|resource busy"
    r"|EROFS|EACCES|could not write config file",
    re.IGNORECASE,
)
_NETWORK_DENIAL = re.compile(
    r"network is unreachable|could not resolve|name resolution|connection refused|ENETUNREACH"
    r"|EAI_AGAIN|ECONNREFUSED|ENOTFOUND|failed to connect|couldn't connect|dns error",
    re.IGNORECASE,
)
_ADVICE = "If the task needs that, call again with unsandboxed=true, and the user will be asked."


def explain_denial(sandbox: Sandbox, output: str) -> str:
    """A remark for output that looks like the sandbox's doing, or nothing."""
    if not sandbox.network and _NETWORK_DENIAL.search(output):
        return f"[The sandbox has no network but its own loopback. {_ADVICE}]"
    if _FILE_DENIAL.search(output) or _misses_a_hidden_file(output):
        return (
            "[The sandbox may be the cause. It allows writing only in the project, temp folders "
            f"and build caches, guards git's hooks and config, and hides credentials. {_ADVICE}]"
        )
    return ""


def _misses_a_hidden_file(output: str) -> bool:
    """Whether a command missed a credential. Under bubblewrap, a hidden folder looks empty."""
    if "No such file" not in output:
        return False
    return any(str(store) in output for store in places.credential_stores())


class ProtectedFiles:
    """Notices a change to a protected path.

    Landlock cannot prevent such a change, and no sandbox can prevent a new protected path.
    """

    def __init__(self, sandbox: Sandbox | None) -> None:
        self._sandbox = sandbox
        self._versions = self._current_versions()

    def changed(self) -> list[str]:
        """The files that have changed since the last look."""
        before, self._versions = self._versions, self._current_versions()
        names = sorted(before.keys() | self._versions.keys())
        changed = [name for name in names if before.get(name) != self._versions.get(name)]
        for name in changed:
            # git never makes this file, but would take its config from the folder that it names.
            if name not in before and name.endswith("/.git/commondir"):
                with suppress(OSError):
                    os.unlink(name)
        return changed

    def _current_versions(self) -> dict[str, tuple[int, ...]]:
        versions: dict[str, tuple[int, ...]] = {}
        if self._sandbox is None:
            return versions
        for path in self._sandbox.protected():
            inside = (Path(top, name) for top, _, names in os.walk(path) for name in names)
            for file in [path, *inside]:
                with suppress(OSError):
                    is_folder = not file.is_symlink() and file.is_dir()
                    if not is_folder and file.suffix != ".sample":  # git runs no sample hook
                        status = file.lstat()
                        versions[str(file)] = status.st_ino, status.st_size, status.st_ctime_ns
        return versions
