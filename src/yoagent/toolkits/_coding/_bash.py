"""`bash`, which runs one command in a fresh shell, and `job`, which follows a background one."""

import asyncio
import dataclasses
import functools
import logging
import os
import re
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from typing import Annotated, Literal

from msgspec import Meta

from yoagent import AbortedError, ConfigError, Tool, ToolContext, ToolError, ToolResult, tool
from yoagent._support import places, platforms, shells
from yoagent._support.awaitables import uninterrupted
from yoagent._support.sandbox import Sandbox
from yoagent._support.threads import run_blocking
from yoagent.toolkits._coding._confinement import ProtectedFiles, explain_denial
from yoagent.toolkits._coding._environment import Environment
from yoagent.toolkits._coding._folders import Folders
from yoagent.toolkits._coding._job import Job
from yoagent.toolkits._coding._secret_files import find_secret_files, logins_among

Seconds = Annotated[float, Meta(gt=0, le=86_400)]

_PROGRESS_SECONDS = 0.25
_ENDED_JOBS_KEPT = 32
_JOB_KEY = "job"  # in a result's metadata, which is how a conversation knows its own
_ANSI = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]"  # colours and cursor moves
    r"|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)"  # titles and links
    r"|\x1b[ -/]*[0-~]?"
)
_AMPERSAND = re.compile(r"(?<![&<>|])&(?![&>])")


class _Command:
    """A command that was started, and how its output is put to the model."""

    def __init__(
        self,
        text: str,
        shell: shells.Shell,
        folders: Folders,
        env: Environment,
        sandbox: Sandbox | None,
    ) -> None:
        self.text, self._env, self._sandbox = text, env, sandbox
        try:
            words, variables = shell.launch(text, env.variables)
            with ExitStack() as cleanup:
                if sandbox:
                    cleanup.enter_context(sandbox.placeholders())
                    words = sandbox.wrap(words)
                self._protected = ProtectedFiles(sandbox)
                self.job = Job(words, folders.root, variables, cleanup.pop_all())
        except (OSError, ValueError) as error:
            raise ToolError(f"The command could not start: {error}.") from None

    def report(self, headline: str, **metadata: object) -> ToolResult:
        """The headline, the output since the last report, and any remarks on it."""
        stdout, stderr = (self._clean(it.take()) for it in (self.job.stdout, self.job.stderr))
        output = f"{stdout}\n{stderr}"
        parts = [headline, stdout, stderr and f"STDERR:\n{stderr}"]
        parts.append(self._env.remark_on(self.text, output))
        parts.append(explain_denial(self._sandbox, output) if self._sandbox else "")
        if changed := self._protected.changed():
            metadata["protected_changed"] = changed
            parts.append(f"[Changed, and may later run outside the sandbox: {', '.join(changed)}]")
        return ToolResult("\n".join(filter(None, parts)), metadata=metadata)

    async def wait(self, context: ToolContext, seconds: float, *, for_all: bool = False) -> int:
        """Wait for the exit code. Meanwhile the newest line of output is the call's progress."""
        reported = ""
        with context.cancel.scope():
            async with asyncio.timeout(seconds):
                while True:
                    with suppress(TimeoutError):
                        async with asyncio.timeout(_PROGRESS_SECONDS):
                            return await self.job.wait(for_all=for_all)
                    newest = max(self.job.stdout, self.job.stderr, key=lambda it: it.added_at)
                    if (line := self._clean(newest.last_line())) != reported:
                        context.progress(reported := line)

    def _clean(self, output: str) -> str:
        if platforms.is_windows():
            output = output.replace("\r\n", "\n")
        return self._env.redact(_ANSI.sub("", output)).rstrip("\n")


class CommandRunner:
    """Runs commands in the working folder, and keeps those that go on in the background."""

    def __init__(
        self, folders: Folders, timeout: float, env: Mapping[str, str], sandbox: Sandbox | None
    ) -> None:
        self._folders, self._timeout, self._env, self._sandbox = folders, timeout, env, sandbox
        self._jobs: dict[str, _Command] = {}
        self._shell = shells.find_shell(places.repository_root(folders.root) or folders.root)
        self.syntax = self._shell.syntax

    def bash_tool(self, *, warn_unconfined: bool) -> Tool:
        if warn_unconfined and not platforms.is_webassembly():
            _warn_of_no_sandbox()
        description = "Run a command in a new shell in the working folder, with no stdin."
        if self._shell.name:
            description += f" The shell is {self._shell.name}."
        if withheld := Environment(self._env).withheld:
            description += f" These variables are withheld as secrets: {', '.join(withheld)}."
        if self._sandbox is None:
            unconfined = functools.partial(self._bash, unsandboxed=True)
            return tool(unconfined, name="bash", description=description)
        description += " A sandbox lets it write only in the project, temp folders and caches."
        if not self._sandbox.network:
            description += " It has no network but its own loopback."
        return tool(
            self._bash, name="bash", description=description, needs_approval=_leaves_sandbox
        )

    def set_network(self, is_on: bool) -> None:
        if self._sandbox:
            self._sandbox = dataclasses.replace(self._sandbox, network=is_on)
        elif not is_on:
            raise ConfigError("Only the sandbox can cut off the network, and there is none.")

    def job_tool(self) -> Tool:
        return tool(self._job, name="job")

    async def stop_jobs(self) -> None:
        running = [it.job for it in self._jobs.values() if it.job.is_running]
        await asyncio.gather(*(job.stop() for job in running))

    async def _bash(
        self,
        context: ToolContext,
        command: str,
        timeout: Seconds | None = None,
        background: bool = False,
        unsandboxed: bool = False,
    ) -> ToolResult:
        """Run a command.

        Args:
            timeout: Seconds after which it is killed, for a long build or test run.
            background: Return at once, with an id for the job tool. For servers and watchers.
            unsandboxed: Ask the user to let it run outside the sandbox. Only after a denial.
        """
        env, sandbox = await run_blocking(self._prepare)
        context.cancel.raise_if_cancelled()
        started = _Command(
            command, self._shell, self._folders, env, None if unsandboxed else sandbox
        )
        if background:
            job_id = self._register_job(started)
            headline = f"Started job {job_id}. Use the job tool to wait for it, read it or kill it."
            return ToolResult(headline, metadata={_JOB_KEY: job_id})

        seconds = timeout or self._timeout
        try:
            code = await started.wait(context, seconds)
        except TimeoutError:
            await started.job.stop()
            advice = "Give a longer timeout, or run it in the background."
            report = started.report(f"Timed out after {seconds:g} s and was killed. {advice}")
            if report.metadata:  # it changed a protected file, which an exception could not record
                return ToolResult(report.content, metadata=report.metadata, is_error=True)
            raise ToolError("".join(getattr(it, "text", "") for it in report.content)) from None
        except AbortedError:
            await uninterrupted(started.job.stop())
            report = started.report("Interrupted: the run was stopped, and the command was killed.")
            return ToolResult(report.content, metadata=report.metadata, is_error=True)
        except BaseException:
            await started.job.stop()
            raise
        is_meant_to_go_on = self.syntax == "bash" and _AMPERSAND.search(command)
        if not is_meant_to_go_on:
            await started.job.settle()
        if started.job.is_running:  # a script, too, may leave a server behind
            return started.report(f"Exit code: {code}", **{_JOB_KEY: self._register_job(started)})
        return started.report(f"Exit code: {code}")

    async def _job(
        self,
        context: ToolContext,
        id: str | None = None,
        action: Literal["wait", "read", "kill"] = "wait",
        timeout: Seconds = 30,
    ) -> ToolResult | str:
        """Get a background job's new output: once it ends, now, or after killing it.

        Args:
            id: Leave it out to list the jobs.
            timeout: Seconds to wait. The job goes on after that.
        """
        if id is None:
            own = self._own_jobs(context).items()
            return "\n".join(f"{id}: {_state(it.job)} {it.text[:200]}" for id, it in own) or "None."
        if (command := self._jobs.get(id)) is None:
            raise ToolError(f"There is no job {id!r:.40}. Leave out id to list the jobs.")
        if action == "kill" and command.job.is_running:
            await command.job.stop()
        elif action == "wait":
            with suppress(TimeoutError):
                await command.wait(context, timeout, for_all=True)
        return command.report(_state(command.job))

    def _prepare(self) -> tuple[Environment, Sandbox | None]:
        """The next command's environment and sandbox, for the secret files that there are now."""
        files, sandbox = find_secret_files(self._folders), self._sandbox
        if sandbox and sandbox.kind == "bubblewrap":  # Landlock would close their folders too
            sandbox = dataclasses.replace(sandbox, hidden=logins_among(files, self._folders))
        return Environment(self._env, files), sandbox

    def _register_job(self, command: _Command) -> str:
        """Keep a command as a job. Returns its id, which no other conversation can guess."""
        ended = [job_id for job_id, it in self._jobs.items() if not it.job.is_running]
        for job_id in ended[:-_ENDED_JOBS_KEPT]:
            self._jobs.pop(job_id, None)
        self._jobs[job_id := f"j{os.urandom(4).hex()}"] = command
        return job_id

    def _own_jobs(self, context: ToolContext) -> dict[str, _Command]:
        """The jobs that the calling conversation started."""
        if context.messages is None:
            return dict(self._jobs)
        ids = [it.metadata.get(_JOB_KEY) for it in context.messages if it.role == "tool_result"]
        return {job_id: command for job_id, command in self._jobs.items() if job_id in ids}


def _state(job: Job) -> str:
    # The time also keeps one wait from looking like a repeat of the last.
    return f"Running for {job.seconds:.3f} s." if job.is_running else f"Exit code: {job.exit_code}"


def _leaves_sandbox(arguments: dict[str, object]) -> bool:
    return bool(arguments.get("unsandboxed"))


@functools.cache
def _warn_of_no_sandbox() -> None:
    fix = " Install bubblewrap." if platforms.is_linux() else ""
    logging.getLogger("yoagent").warning(
        "This system has no sandbox, so commands can do whatever you can.%s", fix
    )
