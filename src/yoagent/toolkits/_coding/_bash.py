"""`bash`: one command in a fresh shell."""

import asyncio
import os
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from yoagent import ConfigError, Tool, ToolContext, ToolError, tool
from yoagent._support import platforms
from yoagent._support.secrets import is_secret_variable
from yoagent.toolkits._coding._job import Job

_PROGRESS_SECONDS = 0.25
_ANSI = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]"  # colours and cursor moves
    r"|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)"  # titles and links
    r"|\x1b[ -/]*[0-~]?"
)


def bash_tool(root: Path, timeout: float, env: Mapping[str, str]) -> Tool:
    async def bash(context: ToolContext, command: str) -> str:
        context.cancel.raise_if_cancelled()
        job = _start(command, root, env)
        try:
            with context.cancel.scope():
                async with asyncio.timeout(timeout):
                    code = await _wait_reporting(job, context)
        except TimeoutError:
            await job.stop()
            headline = f"Timed out after {timeout:g} s and was killed. Put a long job behind `&`."
            raise ToolError(_report(headline, job)) from None
        except BaseException:
            await job.stop()
            raise
        return _report(f"Exit code: {code}", job)

    description = f"Run a command in a new shell in the working folder. No stdin; {timeout:g} s."
    return tool(bash, description=description)


async def _wait_reporting(job: Job, context: ToolContext) -> int:
    """The exit code. Meanwhile the newest line of output is the call's progress."""
    reported = ""
    while True:
        with suppress(TimeoutError):
            async with asyncio.timeout(_PROGRESS_SECONDS):
                return await job.wait()
        newest = max(job.stdout, job.stderr, key=lambda output: output.added_at)
        if (line := _ANSI.sub("", newest.last_line())) != reported:
            context.progress(reported := line)


def _start(command: str, root: Path, env: Mapping[str, str]) -> Job:
    import shutil

    if not platforms.has_process_groups():
        raise ConfigError(
            f"bash needs POSIX processes, which {sys.platform} does not have. "
            "Leave it out: the file tools work."
        )
    if (shell := shutil.which("bash")) is None:
        raise ConfigError("bash is not on PATH. Install it, or leave this tool out.")
    inherited = {name: value for name, value in os.environ.items() if not is_secret_variable(name)}
    try:
        return Job([shell, "-c", "--", command], root, {**inherited, **env})
    except (OSError, ValueError) as error:
        raise ToolError(f"The command could not start: {error}.") from None


def _report(headline: str, job: Job) -> str:
    stdout, stderr = (_ANSI.sub("", out.text()).rstrip("\n") for out in (job.stdout, job.stderr))
    return "\n".join(filter(None, [headline, stdout, stderr and f"STDERR:\n{stderr}"]))
