"""Runs git on a folder that may be a stranger's, without letting its config start a program."""

import os
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

from yoagent._support import processes

_SAFE = ("-c", "core.fsmonitor=false", "-c", "protocol.allow=never", "--literal-pathspecs")


class GitError(Exception):
    """git is missing, or a command of it failed."""


def run_git(
    folder: Path,
    *arguments: str | Path,
    data: bytes = b"",
    env: Mapping[str, str] | None = None,
    timeout: float = 60,
) -> bytes:
    """What git printed. Only for commands that run no hook or filter."""
    if (program := processes.find_program("git", outside=folder)) is None:
        raise GitError("git is not installed")
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    try:
        done: subprocess.CompletedProcess[bytes] = subprocess.run(
            [program, *_SAFE, *arguments],
            cwd=folder,
            env={**inherited, **(env or {})},
            input=data,
            capture_output=True,
            timeout=timeout,
            **processes.apart_from_terminal(),  # Ctrl-C must not end it half way
        )
    except subprocess.TimeoutExpired:
        raise GitError(f"git took over {timeout:g} s") from None
    except OSError as error:
        raise GitError(f"git could not start: {error.strerror}") from None
    if done.returncode:
        raise GitError(done.stderr.decode(errors="replace").strip())
    return done.stdout


def split_names(output: bytes) -> list[str]:
    """The entries of a list that was printed with `-z`."""
    return os.fsdecode(output).split("\0")[:-1]


def list_files(top: Path, *options: str, timeout: float = 60) -> list[str]:
    """What `git ls-files` says, with the usual ignore rules. `top` need not be a repository."""

    def ask(repository: Path) -> list[str]:
        where = f"--git-dir={repository}", f"--work-tree={top}"
        command = "ls-files", "-z", "--exclude-standard", *options
        return split_names(run_git(top, *where, *command, timeout=timeout))

    if (top / ".git").is_file() or (top / ".git/HEAD").exists():
        return ask(top / ".git")
    with tempfile.TemporaryDirectory() as empty:
        make_repository(Path(empty))
        return ask(Path(empty))


def make_repository(folder: Path) -> None:
    """The least that git takes for a repository. One that is there already is kept."""
    for name in ("objects", "refs", "info"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    if not (folder / "HEAD").exists():
        (folder / "HEAD").write_bytes(b"ref: refs/heads/main\n")
