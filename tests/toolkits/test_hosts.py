"""Toolkits in processes that fork, close their event loop early, or lack a folder."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from yoagent._support.sandbox._sandbox import works
from yoagent.testing import call
from yoagent.toolkits import coding_tools, openapi_tools

from support.checks import results_in, scripted
from support.mcp_servers import RAW, processes

SANDBOXED = """
import os, pathlib, signal, subprocess, sys
from yoagent._support.sandbox import Sandbox

sandbox = Sandbox(sys.argv[1], [pathlib.Path.cwd()], network=sys.argv[1] == "landlock")

def run(command):
    print(subprocess.call(sandbox.wrap(["bash", "-c", command])), flush=True)

def fork():
    child = os.fork()
    signal.alarm(30)  # so that a hang leaves no process behind
    return child
"""


def printed_in_sandbox(kind, tmp_path, code):
    if not works(kind):
        pytest.skip(f"{kind} does not work here")
    (project := tmp_path / "project").mkdir()
    command = [sys.executable, "-c", SANDBOXED + code, kind]
    env = os.environ | {"HOME": str(tmp_path / "home"), "TMPDIR": str(tmp_path)}
    return subprocess.check_output(command, cwd=project, env=env, text=True).split()


@pytest.mark.posix("forks")
@pytest.mark.parametrize("kind", ["bubblewrap", "landlock"])
def test_a_forked_child_exits_and_leaves_its_parents_sandbox_whole(kind, tmp_path):
    code = """
with sandbox.placeholders():
    run("true")
    before = sorted(os.listdir())
    if not fork():
        import atexit
        atexit._run_exitfuncs()
        os._exit(0)
    print(os.wait()[1], sorted(os.listdir()) == before, flush=True)
    run("mktemp > /dev/null")
"""
    assert printed_in_sandbox(kind, tmp_path, code) == ["0", "0", "True", "0"]


@pytest.mark.posix("forks")
def test_offline_commands_run_in_a_child_whose_parent_has_left(tmp_path):
    code = """
run("true")
from_parent, to_child = os.pipe()
if not fork():
    os.close(to_child)
    os.read(from_parent, 1)  # returns once the parent has gone
    run("true")
"""
    assert printed_in_sandbox("bubblewrap", tmp_path, code) == ["0", "0"]


ABANDONED = """
import asyncio, os, sys
from yoagent.toolkits import McpServer

server = McpServer.stdio(sys.executable, sys.argv[1], "{}", sys.argv[2])
loop = asyncio.new_event_loop()
loop.run_until_complete(server.__aenter__())
loop.close()
asyncio.run(server.tools())
print("used again", flush=True)
sys.stdin.read()
os._exit(0)
"""


@pytest.mark.posix("lists processes with ps")
def test_an_mcp_server_whose_loop_was_closed_is_ended_at_the_next_use(tmp_path):
    command = [sys.executable, "-c", ABANDONED, RAW, str(tmp_path)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as host:
        assert host.stdout.readline() == b"used again\n"
        deadline = time.monotonic() + 10
        while any(line.endswith(f"{{}} {tmp_path}") for line in processes().values()):
            assert time.monotonic() < deadline
            time.sleep(0.05)


@pytest.mark.posix("forks")
def test_an_mcp_server_opens_on_a_loop_that_was_used_before_a_fork():
    code = """
import asyncio, os, signal, sys
from yoagent.toolkits import McpServer

server, loop = McpServer.stdio(sys.executable, sys.argv[1], "{}"), asyncio.new_event_loop()
loop.run_until_complete(server.tools())
if not os.fork():
    signal.alarm(20)
    print(loop.run_until_complete(server.tools())[0].name, flush=True)
    os._exit(0)
os.wait()
"""
    assert subprocess.check_output([sys.executable, "-c", code, RAW], text=True) == "reply\n"


async def test_coding_tools_work_for_a_user_with_no_home(tmp_path, monkeypatch):
    def no_home():
        raise RuntimeError("Could not determine home directory.")

    monkeypatch.setattr(Path, "home", no_home)
    agent = scripted(call("bash", command="echo hello"), "Done.", tools=coding_tools(tmp_path))
    (result,) = results_in((await agent.run("Go")).messages)
    assert "hello" in result.text and not result.is_error


@pytest.mark.posix("deletes the working folder")
def test_an_openapi_spec_in_memory_needs_no_working_folder(tmp_path, monkeypatch):
    (gone := tmp_path / "gone").mkdir()
    monkeypatch.chdir(gone)
    gone.rmdir()
    spec = {"openapi": "3.0.0", "paths": {"/pets": {"get": {"operationId": "pets"}}}}
    assert [it.name for it in openapi_tools(spec, base_url="http://127.0.0.1:1")] == ["pets"]
