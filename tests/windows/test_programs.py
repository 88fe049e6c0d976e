"""MCP servers, locks, and the command itself, as processes on Windows."""

import asyncio
import json
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from cli.driving import calls, finish, prompts
from windows import family

from yoagent import ConfigError, Session, SessionError
from yoagent._support import processes
from yoagent.toolkits import McpServer

from support.mcp_servers import RAW, text
from support.wire import chat_says

WORDS = ["a b", "", "&echo>made", '"&echo>made&"', "%OS%", "!OS!", "^", "(a|b)", "c:\\a b\\", "é→"]


@pytest.fixture
def launcher(tmp_path, home, monkeypatch):
    """`npx` as Node installs it: a batch file, beside a script for POSIX."""
    (folder := home / "node js").mkdir()
    (folder / "npx").write_text("#!/bin/sh")
    (folder / "npx.cmd").write_text(f'@"{sys.executable}" "%~dp0main.py" %*')
    (folder / "main.py").write_text(
        "import json, os, runpy, subprocess, sys\n"
        "os.environ['WORDS'], sys.argv[1:] = json.dumps(sys.argv[1:]), ['{}']\n"
        "subprocess.Popen([sys.executable, 'family.py', 'child'], stdin=subprocess.DEVNULL)\n"
        f"runpy.run_path({str(RAW)!r}, run_name='__main__')"
    )
    monkeypatch.setenv("PATH", f"{folder};{os.environ['PATH']}")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "npx.cmd").write_text("@echo>made")
    family.plant(tmp_path)


def cmd_expands_twice():
    variables = {**os.environ, "OUTER": "%INNER%", "INNER": "twice"}
    return b"twice" in subprocess.check_output("cmd /c echo %OUTER%", env=variables)


@pytest.mark.parametrize("word", WORDS)
async def test_an_argument_of_a_batch_file_stays_text(launcher, tmp_path, word):
    if "%" in word and cmd_expands_twice():
        pytest.skip("Wine's cmd expands a variable again inside another's value")
    async with McpServer.stdio("npx", word, "last") as server:
        assert json.loads(json.loads(await text(server, "env"))["WORDS"]) == [word, "last"]
    assert not (tmp_path / "made").exists()


async def test_a_line_break_for_a_batch_file_is_refused(launcher):
    with pytest.raises(ConfigError, match="line break"):
        await McpServer.stdio("npx", "a\necho>made").tools()


async def test_a_servers_children_end_with_it(launcher, tmp_path):
    async with McpServer.stdio("npx"):
        await family.is_up(tmp_path)
        assert family.is_alive(tmp_path)
    assert await family.has_ended(tmp_path)


async def test_a_session_is_locked_against_another_process_until_that_dies(tmp_path):
    family.plant(tmp_path)
    with subprocess.Popen([sys.executable, "family.py", "child"], cwd=tmp_path) as holder:
        try:
            await family.is_up(tmp_path)
            with pytest.raises(SessionError, match="another process"):
                Session.open(tmp_path / "HELD")
            assert Session.open(tmp_path / "held", read_only=True).head is None
        finally:
            holder.kill()
    assert await family.has_ended(tmp_path)


@pytest.fixture
def start(server, tmp_path, install):
    install("cmd")

    def popen(*arguments, **options):
        command = [sys.executable, "-m", "yoagent", *arguments, "--base-url", server.url]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen(command, cwd=tmp_path, **pipes | options)

    return popen


def test_pipes_carry_utf8_and_the_session_goes_in_the_usual_folder(start, server, home):
    server.answer(calls("bash", command="echo hello"), chat_says("a → 😀"))
    out, _ = start("--yes", "ü").communicate("é →".encode(), timeout=60)
    assert out == "a → 😀\n".encode()
    sent = [it["content"] for it in server.last.json["messages"]]
    assert "ü\n\né →" in sent and sent[-1] == "Exit code: 0\nhello"
    assert len(list(home.glob("AppData/Local/yoagent/data/sessions/*.jsonl"))) == 1


def test_nul_is_not_taken_for_a_person(start, server):
    code, _, err = finish(start(stdin=subprocess.DEVNULL))
    assert code == 2 and b"The prompt is empty" in err
    server.answer(calls("bash", command="echo hello"), chat_says("."))
    assert finish(start("Go", stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL))[0] == 3


def test_auto_is_refused_without_a_sandbox(start, server):
    code, _, err = finish(start("--auto", "Go"))
    assert code == 2 and b"--auto needs" in err and not server.requests


@pytest.fixture
def on_console(server, tmp_path, install):
    """Starts the command on a hidden console. What is written to its stdin is typed there."""
    install("cmd")
    family.plant(tmp_path)
    with ExitStack() as stack:

        def popen(*arguments):
            command = [sys.executable, "-m", "yoagent", "--base-url", server.url, *arguments]
            typist = [sys.executable, Path(__file__).with_name("console.py"), *command]
            options = {"cwd": tmp_path, "stdin": subprocess.PIPE, "bufsize": 0}
            process = subprocess.Popen(typist, **options, **processes.group_leader())
            stack.enter_context(process)
            stack.callback(processes.ProcessGroup(process.pid).kill)
            return process

        yield popen


async def say(console, server, line):
    """An Enter that arrives together with text counts as a paste, so it is pressed again."""
    sent = len(server.requests)
    console.stdin.write(line.encode())
    async with asyncio.timeout(family.PATIENCE):
        while len(server.requests) == sent:
            await asyncio.sleep(1)
            console.stdin.write(b"\r")


async def test_in_a_conversation_esc_stops_a_command_and_the_talk_goes_on(
    on_console, server, tmp_path
):
    server.answer(calls("bash", command="python family.py stay"), chat_says("."))
    chat = on_console("--yes")
    await say(chat, server, "Go")
    await family.is_up(tmp_path)
    chat.stdin.write(b"\x1b")
    assert await family.has_ended(tmp_path)
    await say(chat, server, "More é")
    assert [it.strip() for it in prompts(server)] == ["Go", "More é"]


async def test_ctrl_c_ends_the_commands_tree_and_keeps_the_session(
    on_console, server, tmp_path, home
):
    server.answer(calls("bash", command="python family.py stay"))
    command = on_console("--yes", "Go")
    await family.is_up(tmp_path)
    command.stdin.write(b"\x03")
    assert command.wait(family.PATIENCE) == 130
    assert await family.has_ended(tmp_path)
    with Session.open(next(home.rglob("*.jsonl"))) as session:
        assert [it.is_error for it in session.path_messages() if it.role == "tool_result"] == [True]


def test_an_editor_may_spell_the_drive_in_lower_case(start, server, tmp_path):
    folder = str(tmp_path)[0].lower() + str(tmp_path)[1:]
    server.answer(calls("write_file", path="a\\é.txt", content="→\n"), chat_says("Done →"))
    with start("acp", "--yes", stderr=subprocess.DEVNULL) as agent:
        lines = []

        def request(method, **params):
            message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
            agent.stdin.write(json.dumps(message).encode() + b"\r\n")
            agent.stdin.flush()
            while "method" in (reply := json.loads(agent.stdout.readline())):
                lines.append(reply["params"]["update"])
            return reply["result"]

        request("initialize", protocolVersion=1)
        id = request("session/new", cwd=folder, mcpServers=[])["sessionId"]
        said = request("session/prompt", sessionId=id, prompt=[{"type": "text", "text": "Go"}])
        listed = request("session/list", cwd=folder)["sessions"]
    assert (agent.returncode, said["stopReason"]) == (0, "end_turn")
    assert [it["sessionId"] for it in listed] == [id]
    assert {at["path"] for it in lines for at in it.get("locations", ())} == {f"{folder}\\a\\é.txt"}
    assert (tmp_path / "a/é.txt").read_bytes() == "→\n".encode()
