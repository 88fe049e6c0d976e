"""The `bash` tool in each shell that Windows may have."""

import asyncio
import subprocess
import sys

import pytest
from windows import family

from yoagent import CancellationToken, ConfigError, ToolContext, ToolError
from yoagent._support import processes
from yoagent.toolkits import Workspace


async def run(workspace, tool="bash", cancel=None, **arguments):
    found = next(it for it in workspace.tools if it.name == tool)
    return await found.run(arguments, ToolContext(cancel=cancel))


def python(syntax, arguments):
    """Under Wine, bash cannot fork. So there it becomes the program."""
    return f"{'exec ' * (syntax == 'bash')}python {arguments}"


@pytest.mark.parametrize(
    ("installed", "told"),
    [(["powershell", "bash"], "Git Bash"), (["powershell", "cmd"], "PowerShell"), (["cmd"], "cmd")],
)
def test_the_best_shell_is_taken_and_the_model_is_told(install, tmp_path, installed, told):
    install(*installed)
    assert f"The shell is {told}" in Workspace(tmp_path).tools[0].description


def test_git_bash_is_found_from_git(install, tmp_path, home, monkeypatch):
    install("cmd")
    for name in ("cmd/git.exe", "bin/bash.exe", "usr/bin/msys-2.0.dll"):
        (home / "Tools" / name).parent.mkdir(parents=True)
        (home / "Tools" / name).touch()
    monkeypatch.setenv("PATH", str(home / "Tools/cmd"))
    assert Workspace(tmp_path).shell == "bash"


def test_the_wsl_launcher_and_a_projects_own_programs_are_passed_over(
    install, tmp_path, home, monkeypatch
):
    install("cmd")
    (home / "System32").mkdir()
    (home / "System32/bash.exe").touch()
    for name in ("bash.exe", "msys-2.0.dll", "pwsh.exe", "git.exe", "git.bat"):
        (tmp_path / name).touch()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{home / 'System32'};.;{str(tmp_path).upper()}")
    assert Workspace(tmp_path).shell == "cmd"
    assert processes.find_program("git", outside=tmp_path) is None


async def test_exit_code_and_both_streams_arrive_as_utf8(syntax, tmp_path):
    script = "import os, sys; print(os.getcwd(), '→'); sys.stderr.write('no\\n'); sys.exit(3)"
    (tmp_path / "a.py").write_text(script, encoding="utf-8")
    text = (await run(Workspace(tmp_path), command=python(syntax, "a.py"))).content[0].text
    assert text.startswith(f"Exit code: 3\n{tmp_path} →\nSTDERR:\n") and text.endswith("\nno")


async def test_a_command_reaches_the_shell_as_it_was_written(syntax, tmp_path):
    command, printed = {
        "bash": ("""echo 'a\\\\b "c" * é'\necho "[$YOAGENT_COMMAND]" """, 'a\\\\b "c" * é\n[]'),
        "powershell": ("""echo 'a\\\\b "c" * é'\necho "[$(1+1)]" # end""", 'a\\\\b "c" * é\n[2]'),
        "cmd": ('echo a\\\\b "c & d" %GIVEN%', 'a\\\\b "c & d" x'),
    }[syntax]
    result = await run(Workspace(tmp_path, env={"Given": "x"}), command=command)
    assert result.content[0].text.partition("\nSTDERR")[0] == f"Exit code: 0\n{printed}"


async def test_what_powershell_redirects_to_a_file_can_be_read(install, tmp_path):
    install("powershell")
    workspace = Workspace(tmp_path)
    asks = "echo é $PSDefaultParameterValues['Out-File:Encoding'] > a.txt"  # which 5.1 goes by
    await run(workspace, command=asks)
    assert (await run(workspace, "read_file", path="a.txt")).content[0].text == "1\té\n2\tutf8"


async def test_cmd_refuses_lines_that_it_would_drop(install, tmp_path):
    install("cmd")
    with pytest.raises(ToolError, match="only one line"):
        await run(Workspace(tmp_path), command="echo a\necho b")


async def test_a_secret_is_withheld_and_a_flood_is_cut(install, tmp_path, monkeypatch):
    install("cmd")
    monkeypatch.setenv("My_Token", "hunter2")
    command = "python -c \"import os; print('x' * 5_000_000, os.getenv('MY_TOKEN'))\""
    text = (await run(Workspace(tmp_path), command=command)).content[0].text
    assert "bytes cut" in text and "x None\n" in text


async def test_an_abort_ends_the_whole_tree(syntax, tmp_path):
    family.plant(tmp_path)
    cancel, command = CancellationToken(), python(syntax, "family.py stay")
    running = asyncio.create_task(run(Workspace(tmp_path), cancel=cancel, command=command))
    await family.is_up(tmp_path)
    assert family.is_alive(tmp_path)
    cancel.cancel()
    assert (await running).is_error and await family.has_ended(tmp_path)


@pytest.mark.parametrize("background", [True, False])
async def test_a_child_that_outlives_its_parent_is_a_job(install, tmp_path, background):
    install("cmd")
    family.plant(tmp_path)
    workspace = Workspace(tmp_path)
    started = await run(workspace, command="python family.py leave", background=background)
    await family.is_up(tmp_path)
    waited = await run(workspace, "job", id=started.metadata["job"], timeout=1)
    assert waited.content[0].text.startswith("Running") and family.is_alive(tmp_path)
    await run(workspace, "job", id=started.metadata["job"], action="kill")
    assert await family.has_ended(tmp_path)


async def test_a_job_ends_even_if_we_are_killed(install, tmp_path):
    install("cmd")
    family.plant(tmp_path)
    program = (
        "import asyncio; from yoagent.toolkits import coding_tools\n"
        "asyncio.run(coding_tools('.')[0].run({'command': 'python family.py stay'}))"
    )
    with subprocess.Popen([sys.executable, "-c", program], cwd=tmp_path) as agent:
        await family.is_up(tmp_path)
        agent.kill()
    assert await family.has_ended(tmp_path)


@pytest.mark.parametrize("options", [{"network": False}, {"sandbox": "bubblewrap"}])
def test_what_needs_a_sandbox_is_refused(tmp_path, options):
    assert Workspace(tmp_path).sandbox is None
    with pytest.raises(ConfigError, match="bubblewrap"):
        Workspace(tmp_path, **options)
