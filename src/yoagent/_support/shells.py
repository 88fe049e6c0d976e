"""Which shell runs a command, and how text reaches a shell or a program unchanged."""

import os
import re
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

from yoagent._support import platforms, processes
from yoagent.errors import ConfigError

Syntax: TypeAlias = Literal["bash", "powershell", "cmd"]

# On Windows each program splits its own command line, in its own way. A variable arrives whole.
_CARRIER = "YOAGENT_COMMAND"
_PROGRAM_ENDINGS = (".com", ".exe", ".bat", ".cmd")
_POWERSHELL_START = (
    "$ProgressPreference = 'SilentlyContinue'; "
    "$OutputEncoding = [Console]::OutputEncoding = [Text.UTF8Encoding]::new(); "
    "$PSDefaultParameterValues['Out-File:Encoding'] = 'utf8'; "  # or 5.1's > writes UTF-16
)
# Left alone, PowerShell turns a program's exit code into 1.
_POWERSHELL_END = "\n\nif (-not $?) { if ($LASTEXITCODE) { exit $LASTEXITCODE } else { exit 1 } }"


class Launch(NamedTuple):
    """What `Popen` is given. A string is a Windows command line, ready as it is."""

    command: Sequence[str]
    env: Mapping[str, str]


class Shell(NamedTuple):
    """A shell on this system."""

    syntax: Syntax
    program: str | None
    """None if there is no shell."""
    name: str = ""
    """What a model must be told, unless this is plain bash."""

    def launch(self, text: str, env: Mapping[str, str]) -> Launch:
        """How to start this shell on `text`. Raises `ValueError` for text that it cannot take."""
        if platforms.is_webassembly():
            raise ConfigError(
                f"bash needs processes, which {sys.platform} does not have. "
                "Leave it out: the file tools work."
            )
        if self.program is None:
            raise ConfigError("bash is not on PATH. Install it, or leave this tool out.")
        if not platforms.is_windows():
            return Launch([self.program, "-c", "--", text], env)
        env = {"PYTHONIOENCODING": "utf-8", **env}  # into a pipe, Python writes a legacy code page
        if self.syntax == "bash":
            script = f'eval "unset {_CARRIER}; ${_CARRIER}"'
            return Launch([self.program, "-c", script], {**env, _CARRIER: text})
        if self.syntax == "powershell":
            options = "-NoLogo", "-NoProfile", "-NonInteractive", "-Command"
            return Launch([self.program, *options, _POWERSHELL_START + text + _POWERSHELL_END], env)
        if re.search(r"[\r\n]", text := text.strip()):
            raise ValueError("cmd runs only one line, so join the commands with &&")
        use_utf8 = f'"{_system_program("chcp.com")}" 65001 >nul'
        return Launch(f'"{self.program}" /d /s /c "{use_utf8} & {text}"', env)


def find_shell(project: Path) -> Shell:
    """The shell to use: bash, or on Windows Git Bash, PowerShell or cmd, not from `project`."""
    if not platforms.is_windows():
        return Shell("bash", None if platforms.is_webassembly() else shutil.which("bash"))
    for bash in _git_bashes(project):
        if bash.is_file():
            return Shell("bash", str(bash), "Git Bash on Windows")
    if program := processes.find_program("pwsh", outside=project):
        return Shell("powershell", program, "PowerShell 7, not bash")
    if program := processes.find_program("powershell", outside=project):
        return Shell("powershell", program, "Windows PowerShell 5.1, not bash, and has no &&")
    return Shell("cmd", _system_program("cmd.exe"), "cmd.exe, not bash")


def launch_program(words: Sequence[str], env: Mapping[str, str], folder: str | None) -> Launch:
    """A program with its arguments. On Windows it may be a batch file, as `npx` is.

    Raises `ValueError` for an argument that could not stay text.
    """
    if not platforms.is_windows():
        return Launch(words, env)
    program, arguments = _locate(words[0], env, folder), words[1:]
    if not program.lower().endswith((".bat", ".cmd")):
        return Launch([program, *arguments], env)
    if any(re.search(r"[\r\n]", word) for word in arguments):
        raise ValueError(f"{words[0]} is a batch file, whose arguments cannot hold a line break")
    # cmd expands a variable only once, so a % in its value stays a %.
    line = " ".join(map(_quoted_for_batch, [program, *arguments]))
    command = [_system_program("cmd.exe"), "/d", "/v:off", "/c", f"%{_CARRIER}%"]
    # Without the second variable, `npx.cmd` would prefer a `node` in the current folder.
    return Launch(command, {**env, _CARRIER: line, "NODEFAULTCURRENTDIRECTORYINEXEPATH": "1"})


def program_name(word: str) -> str:
    """The program that a command's word names. On Windows, `C:/bin/GIT.exe` names `git`."""
    name = os.path.basename(word)
    if not platforms.is_windows():
        return name
    stem, ending = os.path.splitext(name := name.lower().rstrip(". "))
    return stem if ending in _PROGRAM_ENDINGS else name


def _git_bashes(project: Path) -> Iterator[Path]:
    """The places where Git Bash may be. Any other `bash` on PATH is often WSL's launcher."""
    if git := processes.find_program("git", outside=project):
        homes = [it for it in Path(git).parents[1:3] if (it / "usr/bin/msys-2.0.dll").exists()]
        yield from (home / "bin/bash.exe" for home in homes)
    bash = processes.find_program("bash", outside=project)
    if bash and Path(bash).with_name("msys-2.0.dll").exists():
        yield Path(bash)
    for variable, home in ("PROGRAMFILES", "Git"), ("LOCALAPPDATA", "Programs/Git"):
        if folder := os.environ.get(variable):
            yield Path(folder, home, "bin/bash.exe")


def _system_program(name: str) -> str:
    return os.path.join(os.environ.get("SYSTEMROOT", r"C:\Windows"), "System32", name)


def _locate(program: str, env: Mapping[str, str], folder: str | None) -> str:
    """Find a program as POSIX does: a path starts from `folder`, and a bare name is on PATH."""
    on_path = [it for it in os.get_exec_path(env) if os.path.isabs(it)]
    folders = [folder or ""] if os.path.dirname(program) else on_path
    endings = [""] if program.lower().endswith(_PROGRAM_ENDINGS) else _PROGRAM_ENDINGS
    for file in (os.path.join(it, program + ending) for it in folders for ending in endings):
        if os.path.isfile(file):
            return os.path.abspath(file)
    raise FileNotFoundError(2, os.strerror(2), program)


def _quoted_for_batch(word: str) -> str:
    """`word` quoted for cmd, which takes `\\"` for the end of quotes, so a quote is doubled."""
    if re.fullmatch(r"[\w@./:+-]+", word):
        return word
    return '"' + re.sub(r'(\\*)("|\Z)', r"\1\1\2\2", word, flags=re.DOTALL) + '"'
