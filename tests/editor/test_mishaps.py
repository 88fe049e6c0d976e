"""Bad requests, a missing key, and an editor that goes away."""

import asyncio
import json
import signal

import pytest
from acp import RequestError
from editor.protocol import outline
from editor.scripts import calls, never_ends

from yoagent import ConfigError, Session
from yoagent.cli._arguments import parse_arguments

from support.wire import chat_says


def request(method, **params):
    return json.dumps({"jsonrpc": "2.0", "id": "x", "method": method, "params": params}).encode()


async def test_a_bad_request_gets_an_error_and_the_process_lives(start, server, tmp_path):
    editor = await start()
    await editor.new()
    await editor.until("available_commands_update")
    place = {"cwd": str(tmp_path), "mcpServers": []}
    media = {"data": "AAAA", "mimeType": "image/png"}
    for line, code in [
        (b"{not json", -32700),
        (b'"\xff"', -32700),
        (b"[" * 100_000, -32700),
        (b"x" * (65 * 2**20), -32600),
        (b"[1]", -32600),
        (b"{}", -32600),
        (b'{"id": "x"}', -32600),
        (b'{"id": "x", "method": []}', -32600),
        (b'{"id": {}, "method": "initialize"}', -32600),
        (b'{"id": "x", "method": "session/new", "params": 5}', -32602),
        (request("dance"), -32601),
        (request("session/new"), -32602),
        (request("session/new", cwd="relative", mcpServers=[]), -32602),
        (request("session/load", sessionId="../a", **place), -32002),
        (request("session/prompt", sessionId="none", prompt=[]), -32002),
        (request("session/prompt", sessionId=editor.id, prompt=[]), -32602),
        (
            request("session/prompt", sessionId=editor.id, prompt=[{"type": "audio", **media}]),
            -32602,
        ),
        (
            request("session/prompt", sessionId=editor.id, prompt=[{"type": "image", **media}]),
            -32602,
        ),
    ]:
        count = len(editor.lines)
        editor.process.stdin.write(line + b"\n")
        async with asyncio.timeout(60):
            while len(editor.lines) == count:
                await asyncio.sleep(0.005)
        assert json.loads(editor.lines[count])["error"]["code"] == code, line[:80]

    server.answer(never_ends("Wait"), chat_says("Alive"))
    waiting = asyncio.create_task(editor.prompt("One"))
    await editor.until("agent_message: Wait")
    with pytest.raises(RequestError, match="still running"):
        await editor.prompt("Two")
    waiting.cancel()  # the client sends `$/cancel_request`
    await editor.until("usage_update")
    assert await editor.prompt("Three") == "end_turn"
    assert outline(editor.lines)[-3] == "agent_message: Alive"


async def test_a_prompt_that_follows_a_cancel_at_once_is_taken(start, server):
    editor = await start("--yes")
    await editor.new()
    server.answer(calls("bash", command="trap '' TERM; echo on; sleep 300"), chat_says("Next"))
    first = asyncio.create_task(editor.prompt("One"))
    await editor.until("tool_call_update")
    await editor.agent.cancel(session_id=editor.id)
    assert (await editor.prompt("Two"), await first) == ("end_turn", "cancelled")
    assert outline(editor.lines)[-4:-2] == ["cancelled", "agent_message: Next"]


async def test_a_call_that_a_crash_left_open_is_shown_as_interrupted(start, server):
    editor = await start()
    await editor.new()

    async def kill():
        editor.process.kill()
        await asyncio.Event().wait()

    server.answer(calls("bash", command="true"), chat_says("Back"))
    with pytest.raises(ConnectionError):
        await editor.prompt("One", answers=[kill])
    await editor.process.wait()
    later = await start()
    await later.load(editor.id)
    await later.prompt("Two")
    seen = len(later.lines)
    await later.load(editor.id)
    shown = ["tool_call pending", "tool_call_update failed", "user_message: Two"]
    assert outline(later.lines[seen + 1 : seen + 4]) == shown
    assert b"interrupted" in later.lines[seen + 2]


async def test_an_agent_that_cannot_be_loaded_is_an_error_to_show(start, home):
    (home / "app.py").write_text("spec = 1 / 0")
    editor = await start("app:spec", address=False)
    with pytest.raises(RequestError, match="ZeroDivisionError"):
        await editor.new()
    assert await editor.leave() == 2


async def test_a_missing_key_is_an_error_to_show(start, server, home, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
    editor = await start(address=False)
    with pytest.raises(RequestError, match="no key is set. Set ANTHROPIC_API_KEY"):
        await editor.new()
    (home / "config/yoagent").mkdir(parents=True)
    (home / "config/yoagent/config.toml").write_text('model = "anthropic:claude-sonnet-5"')
    await editor.new()
    with pytest.raises(RequestError, match="No API key for anthropic. Set ANTHROPIC_API_KEY"):
        await editor.prompt("Hello")


@pytest.mark.parametrize("how", ["closes stdin", "sends SIGTERM"])
async def test_when_the_editor_goes_the_run_is_stored_and_no_child_is_left(
    start, server, tmp_path, home, how
):
    editor = await start("--yes")
    await editor.new()
    fcntl = pytest.importorskip("fcntl", reason="not on Windows: needs flock and SIGTERM")
    hold = "exec 9>>lock; flock -s 9; echo held; sleep 300 & sleep 300"
    server.answer(calls("bash", command=hold, background=True), calls("bash", command=hold))
    running = asyncio.create_task(editor.prompt("Go"))
    await editor.until("tool_call_update")  # its progress
    if how == "sends SIGTERM":
        editor.process.terminate()
    else:
        editor.process.stdin.close()
    assert await running == "cancelled"
    assert await editor.process.wait() == (0 if how == "closes stdin" else 128 + signal.SIGTERM)

    with open(tmp_path / "lock") as lock:  # free only once every child has ended
        await asyncio.wait_for(asyncio.to_thread(fcntl.flock, lock, fcntl.LOCK_EX), 30)
    with Session.open(home / f"data/yoagent/sessions/{editor.id}.jsonl") as session:
        ends = [it for it in session.path_messages() if it.role == "tool_result"]
    assert [it.is_error for it in ends] == [False, True]


@pytest.mark.parametrize("words", [["--trust"], ["-c"], ["--json"], ["app:spec", "--yes"]])
def test_options_that_cannot_apply_are_refused(words):
    with pytest.raises(ConfigError):
        parse_arguments(["acp", *words])
