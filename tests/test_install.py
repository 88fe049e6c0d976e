"""What a user gets: the installed command, and types that check."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from support.wire import call_chunk, chat_says

ROOT = Path(__file__).resolve().parents[1]


def run(*command, **options):
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.posix("builds a venv with POSIX's layout")
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_command_works_when_installed_elsewhere(source, tmp_path, server):
    pip = [sys.executable, "-m", "pip"]
    if source == "wheel":
        run(*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT)
        (requirement,) = tmp_path.glob("*.whl")
    elif (ROOT / ".git").exists():
        requirement = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("this copy is not a git repository")
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    run(*pip, "--python", tmp_path / "venv/bin/python", "install", "--no-compile", requirement)

    (tmp_path / "note.txt").write_text("from the file")
    server.answer(chat_says(call_chunk("read_file", '{"path":"note.txt"}')), chat_says("Read."))
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment |= dict.fromkeys(["HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"], str(tmp_path))
    command = [tmp_path / "venv/bin/yoagent", "--base-url", server.url, "Read the note"]
    assert run(*command, cwd=tmp_path, env=environment) == "Read.\n"
    assert b"from the file" in server.last.body


def test_a_users_program_passes_strict_mypy(tmp_path):
    example = ROOT / "examples/typed_agent.py"
    probe = tmp_path / "probe.py"
    probe.write_text(
        "from typing import assert_type\n"
        "from yoagent import Agent, Message, Usage, UserMessage\n"
        "async def f(message: Message) -> None:\n"
        "    agent = Agent('a:b', deps=1)\n"
        "    assert_type(agent.deps, int)\n"
        "    assert_type((await agent.run('x')).output, str)\n"
        "    assert_type(agent.run_sync('x', output=list[int]).output, list[int])\n"
        "    tools = [f, len]\n"
        "    Agent('a:b', tools=tools, messages=[UserMessage('hi')])\n"
        "    if message.role == 'assistant':\n"
        "        assert_type(message.usage, Usage)\n"
    )
    run(sys.executable, "-m", "mypy", "--strict", example, probe, cwd=ROOT)
    assert run(sys.executable, example).endswith("pear: yes\n")
