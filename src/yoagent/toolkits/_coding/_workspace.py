"""`Workspace`: the coding tools, and what a front end needs to know about their calls."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypeAlias, TypedDict, Unpack

from yoagent import ConfigError, RunContext, Tool, ToolCall
from yoagent._support.sandbox import Kind, Sandbox, available_kind
from yoagent.toolkits._coding._bash import CommandRunner
from yoagent.toolkits._coding._buffers import Buffers, Contents
from yoagent.toolkits._coding._changes import FileChange
from yoagent.toolkits._coding._edit import Edit, edit_tool, edits_in, plan_edit
from yoagent.toolkits._coding._find import list_tool, search_tool
from yoagent.toolkits._coding._folders import Folders
from yoagent.toolkits._coding._read import read_tool
from yoagent.toolkits._coding._readings import Readings
from yoagent.toolkits._coding._write import plan_write, write_tool

Paths: TypeAlias = Sequence[str | os.PathLike[str]]
SandboxChoice: TypeAlias = bool | Literal["bubblewrap", "landlock"]


class Workspace:
    """A project's folders, with the tools that work in them. `coding_tools` is its short form.

    Args:
        root: The working folder, from which relative paths start.
        folders: More folders that the tools may read and change.
        bash_timeout: Seconds that a command may take, unless its call asks for more.
        env: Variables for `bash`, passed as given. It inherits none that holds a secret.
        sandbox: True takes the strongest kind that works here, and warns if there is none. A kind's
            name insists on that kind.
        network: False leaves commands only a loopback of their own. It needs bubblewrap.
        secret_files: Globs of files to treat as secret, besides the usual ones such as `.env`.
        read_secrets: Lets a file tool open a secret file that it is given by name.
        protected: Paths to keep from changing, besides the usual ones such as git's hooks.
        write_protected: Lets the file tools change protected paths although there is a sandbox.
        buffers: An editor's open files, through which text files are read and written.
    """

    def __init__(
        self,
        root: str | os.PathLike[str],
        *,
        folders: Paths = (),
        bash_timeout: float = 120.0,
        env: Mapping[str, str] | None = None,
        sandbox: SandboxChoice = True,
        network: bool = True,
        secret_files: Sequence[str] = (),
        read_secrets: bool = False,
        protected: Paths = (),
        write_protected: bool = False,
        buffers: Buffers | None = None,
    ) -> None:
        if not bash_timeout > 0:
            raise ConfigError(
                f"bash_timeout must be a positive number of seconds, not {bash_timeout}."
            )
        self._folders = Folders(
            [root, *folders],
            secret_files=secret_files,
            read_secrets=read_secrets,
            protected=protected,
            write_protected=write_protected or not sandbox,
        )
        confinement = _sandbox_for(self._folders, sandbox, network)
        self._readings, self._contents = Readings(), Contents(self._folders, buffers)
        self._runner = CommandRunner(self._folders, bash_timeout, dict(env or {}), confinement)
        self.folders: Sequence[Path] = self._folders.all
        """The real path of `root`, and then of each other folder."""
        self.sandbox = confinement.kind if confinement else None
        """The kind of sandbox that commands run in, if any."""
        self.shell: Literal["bash", "powershell", "cmd"] = self._runner.syntax
        """The syntax that the `bash` tool takes. Only on Windows can it be another."""
        bash = self._runner.bash_tool(warn_unconfined=bool(sandbox) and not confinement)
        self.tools = [
            self._contents.with_unsaved_note(bash),
            read_tool(self._folders, self._readings, self._contents),
            write_tool(self._folders, self._readings, self._contents),
            edit_tool(self._folders, self._readings, self._contents),
            list_tool(self._folders),
            self._contents.with_unsaved_note(search_tool(self._folders)),
            self._runner.job_tool(),
        ]
        """`bash`, `read_file`, `write_file`, `edit_file`, `list_files`, `search` and `job`."""

    def resolve(self, path: str) -> Path:
        """Where a model's path leads. Raises `ToolError` if that is outside the folders."""
        return self._folders.resolve(path)

    def is_secret(self, path: str | os.PathLike[str]) -> bool:
        """Whether this is a file of keys or passwords, or a link to one."""
        return any(map(self._folders.is_secret, self._folders.spellings(path)))

    def is_protected(self, path: str | os.PathLike[str]) -> bool:
        """Whether what is written here could later run outside the sandbox."""
        return any(map(self._folders.is_protected, self._folders.spellings(path)))

    def preview(self, ctx: RunContext[Any], call: ToolCall) -> FileChange | None:
        """What a valid `write_file` or `edit_file` call would do now. None for any other call.

        Raises the `ToolError` that the call would, so nobody need be asked about it.
        """
        given = call.arguments
        if call.name not in ("write_file", "edit_file"):
            return None
        with self._folders.locked_file(given["path"], to_write=True) as file:
            in_editor = self._contents.in_editor(file)
            if call.name == "write_file":
                seen = self._readings.of(file, ctx.messages_in_window)
                return plan_write(given["path"], file, given["content"], seen, in_editor)
            more = [Edit(**edit) for edit in given.get("edits") or ()]
            first = given.get("old_text"), given.get("new_text"), given.get("replace_all", False)
            return plan_edit(given["path"], file, edits_in(*first, more), in_editor)[0]

    def unsaved(self, file: Path) -> bytes | None:
        """A file's content in `buffers`, if that has unsaved work. May raise `OSError`."""
        return self._contents.unsaved(file)

    def write_buffer(self, file: Path, data: bytes) -> None:
        """Replace a file's `unsaved` content with `data`, in that form. May raise `OSError`."""
        self._contents.replace_unsaved(file, data)

    def set_network(self, is_on: bool) -> None:
        """Change `network` for commands that start from now on.

        `tools` gets a new `bash`, whose description says so. The old one obeys it too.
        """
        self._runner.set_network(is_on)
        bash = self._contents.with_unsaved_note(self._runner.bash_tool(warn_unconfined=False))
        self.tools = [bash if it.name == bash.name else it for it in self.tools]

    async def stop_jobs(self) -> None:
        """End every command that still runs in the background. Python's exit does that too."""
        await self._runner.stop_jobs()


def _sandbox_for(folders: Folders, choice: SandboxChoice, network: bool) -> Sandbox | None:
    if choice not in (True, False, "bubblewrap", "landlock"):
        raise ConfigError(f"sandbox is True, False, 'bubblewrap' or 'landlock', not {choice!r}.")
    kind: Kind | None = None
    if isinstance(choice, str):
        kind = choice
    elif choice:
        kind = available_kind()
    if kind:
        return Sandbox(kind, folders.all, network=network, read_only=folders.protected)
    if not network:
        raise ConfigError("network=False needs the sandbox, and bubblewrap for it.")
    return None


class _Options(TypedDict, total=False):
    folders: Paths
    bash_timeout: float
    env: Mapping[str, str] | None
    sandbox: SandboxChoice
    network: bool
    secret_files: Sequence[str]
    read_secrets: bool
    protected: Paths
    write_protected: bool
    buffers: Buffers | None


def coding_tools(root: str | os.PathLike[str], **options: Unpack[_Options]) -> list[Tool]:
    """`bash`, `read_file`, `write_file`, `edit_file`, `list_files`, `search` and `job`.

    The file tools stay inside `root`, and `bash` runs in a sandbox. The options are `Workspace`'s.
    """
    return Workspace(root, **options).tools
