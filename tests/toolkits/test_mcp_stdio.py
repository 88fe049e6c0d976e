import asyncio
import base64
import gc
import json
import os
import subprocess
import sys

import pytest

from yoagent import ConfigError, StopReason, ToolError
from yoagent.testing import call
from yoagent.toolkits import McpServer

from support.checks import results_in, scripted, until
from support.mcp_servers import RAW, processes, raw, run, text


def named(*names):
    return [{"name": name, "inputSchema": {"type": "object"}} for name in names]


def encoded(data):
    return base64.b64encode(data).decode()


async def test_m1_a_flood_on_stderr_and_a_long_line():
    assert await text(raw(), "flood", size=300_000) == "x" * 300_000


async def test_a_message_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr("yoagent.toolkits._mcp._stdio.MAX_MESSAGE_BYTES", 2**20)
    with pytest.raises(ToolError, match="over 1 MiB"):
        await run(raw(), "flood", size=2**21)


async def test_m2_other_messages_before_the_reply():
    async with raw() as server:
        for n in range(3):
            assert json.loads(await text(server, "noise", n=n))["arguments"] == {"n": n}


async def test_m3_every_page_of_tools():
    server = raw({"pages": [named("a"), [], named("b", "c")]}, name_prefix="x")
    assert [tool.name for tool in await server.tools()] == ["x__a", "x__b", "x__c"]


async def test_m5_every_kind_of_result_reaches_the_model():
    def said(words):
        return {"type": "text", "text": words}

    def blob(data, kind):
        resource = {"uri": "x://b", "blob": encoded(data), "mimeType": kind}
        return {"content": [{"type": "resource", "resource": resource}]}

    cut_png = {"type": "image", "mimeType": "image/png", "data": encoded(b"\x89PNG\r\n\x1a\n")}
    note = {"type": "resource", "resource": {"uri": "x://a", "text": "A note."}}
    cases = [
        ({"structuredContent": {"n": 1}}, '{"n":1}'),
        ({"content": [said("One.")], "structuredContent": {"n": 1}}, 'One.\n{"n":1}'),
        ({"content": [said('{"n": 1}')], "structuredContent": {"n": 1}}, '{"n": 1}'),
        ({"content": [said("a"), said("b")], "structuredContent": {"result": ["a", "b"]}}, "a\nb"),
        ({"content": [note]}, "[Resource x://a]\nA note."),
        (blob("é,b".encode(), "text/csv"), "[Resource x://b]\né,b"),
        ({"content": [{"type": "hologram"}, said("too")]}, '{"type":"hologram"}\ntoo'),
        ({"content": []}, ""),
    ]
    async with raw() as server:
        for result, expected in cases:
            assert await text(server, "reply", result=result) == expected
        assert "damaged" in await text(server, "reply", result={"content": [cut_png]})
        assert "2 bytes of a/zip" in await text(server, "reply", result=blob(b"\xff\0", "a/zip"))
        pdf = await run(server, "reply", result=blob(b"%PDF-1.7", "application/octet-stream"))
        assert (pdf.content[1].data, pdf.content[1].mime_type) == (b"%PDF-1.7", "application/pdf")
        failed = await run(server, "reply", result={"content": [said("No.")], "isError": True})
        assert (failed.is_error, failed.content[0].text) == (True, "No.")
        with pytest.raises(ToolError, match="No such city"):
            await run(server, "reply", error={"code": -32602, "message": "No such city"})


async def test_a_malformed_reply_is_not_waited_for():
    async with raw(timeout=10) as server:
        assert await text(server, "cut") == "Half an emoji: \ufffd"
        with pytest.raises(ToolError, match="malformed"):
            await run(server, "reply", result=None)


def test_a_command_is_given_as_strings():
    with pytest.raises(ConfigError, match="separate strings"):
        McpServer.stdio("uvx", ["server"])


@pytest.mark.posix("starts sh")
@pytest.mark.parametrize("stubborn", [False, True])
async def test_m6_a_launcher_and_all_that_it_started_are_stopped(tmp_path, stubborn):
    script = json.dumps({"stubborn": stubborn, "child": str(tmp_path / "pid")})
    async with McpServer.stdio("sh", "-c", '"$@"; :', "-", sys.executable, RAW, script) as server:
        started = {int(await text(server, "pid")), int((tmp_path / "pid").read_text())}
        assert started <= processes().keys()
    await until(lambda: not started & processes().keys())


async def test_c5_opened_in_one_task_and_closed_in_another():
    server = raw()
    await asyncio.create_task(server.__aenter__())
    pid = int(await text(server, "pid"))
    assert pid in processes()
    await asyncio.create_task(server.__aexit__(None, None, None))
    assert pid not in processes()
    assert asyncio.all_tasks() == {asyncio.current_task()}


@pytest.mark.parametrize(
    ("command", "told"),
    [
        (["no-such-program"], "no-such-program.*No such file"),
        (["npx -y thing"], "separate strings"),
        ([sys.executable, "-c", "raise SystemExit('no licence')"], "python.*code 1.*\nno licence"),
    ],
)
async def test_c5_a_failed_connect_is_a_plain_error(command, told):
    with pytest.raises(ConfigError, match=told):
        await scripted("Hi.", tools=[McpServer.stdio(*command)]).run("Go.")
    assert not asyncio.current_task().cancelling()
    assert asyncio.all_tasks() == {asyncio.current_task()}


@pytest.mark.posix("starts sh")
async def test_a_silent_server_times_out():
    server = McpServer.stdio("sh", "-c", "echo log in >&2; cat >/dev/null", connect_timeout=0.3)
    with pytest.raises(ConfigError, match=r"handshake in 0.3 s.*\nlog in"):
        await server.tools()


@pytest.mark.posix("starts sh")
async def test_an_abort_during_the_handshake_stops_the_process(tmp_path):
    file = tmp_path / "pid"
    agent = scripted(tools=[McpServer.stdio("sh", "-c", "echo $$ >pid; sleep 60", cwd=tmp_path)])
    running = asyncio.create_task(agent.run("Go."))
    await until(lambda: file.exists() and file.read_text())
    agent.abort()
    assert (await running).stop_reason == StopReason.ABORTED
    assert int(file.read_text()) not in processes()


async def test_a_server_that_exits_unless_initialize_comes_first():
    assert json.loads(await text(raw({"strict": True}), "seen"))[0] == "initialize"


async def test_l4_odd_schemas_break_no_other_tool():
    options = [{"properties": {key: {"type": "string"}}, "required": [key]} for key in "ab"]
    odd = [
        {"name": "either", "inputSchema": {"anyOf": options}},
        {"name": "bare"},
        {"name": "loose", "inputSchema": {"properties": {"$top": True}, "required": None}},
        {"name": "broken", "inputSchema": {"allOf": 5}},
    ]
    async with raw({"pages": [odd + named("fine")]}) as server:
        tools = {tool.name: tool.parameters for tool in await server.tools()}
        assert tools.keys() - {"broken"} == {"either", "bare", "loose", "fine"}
        assert all(schema["type"] == "object" for schema in tools.values())
        assert list(tools["either"]["properties"]) == ["a", "b"]
        assert json.loads(await text(server, "loose", top=1))["arguments"] == {"$top": 1}


async def test_l7_tools_are_called_by_their_own_names():
    names = ["crm.find", "crm/find", "n" * 90]
    async with raw({"pages": [named(*names)]}) as server:
        legal = [tool.name for tool in await server.tools()]
        assert [json.loads(await text(server, name))["name"] for name in legal] == names
    reordered = await raw({"pages": [named(*names[::-1])]}).tools()
    assert [tool.name for tool in reordered] == legal[::-1]


async def test_tools_are_listed_again_only_after_a_change():
    agent = scripted(call("echo"), call("grow"), call("seen"), "Done.", tools=[raw()])
    seen = results_in((await agent.run("Go.")).messages)[-1].content[0].text
    offered = [request.tools for request in agent.mock.requests]
    assert offered[0] == offered[1] and offered[2] == offered[3]
    assert offered[2][-1].name == "grown"
    assert json.loads(seen).count("tools/list") == 2


@pytest.mark.parametrize("child_holds_the_pipes", [False, True])
async def test_a_dead_server_reports_its_stderr_and_restarts(tmp_path, child_holds_the_pipes):
    script = {"child": str(tmp_path / "pid")} if child_holds_the_pipes else {}
    server = raw(script, env={"MY_TOKEN": "hunter2-hunter2"})
    agent = scripted(call("pid"), call("die"), call("pid"), "Done.", tools=[server])
    before, death, after = results_in((await agent.run("Go.")).messages)
    assert death.is_error and not after.is_error
    assert "code 3. Its stderr ends:\nout of cheese [redacted]\n" in death.content[0].text
    assert before.content != after.content
    assert all(request.tools == agent.mock.requests[0].tools for request in agent.mock.requests)


async def test_a_server_that_dies_while_idle_is_restarted(caplog):
    async with raw() as server:
        pid = await text(server, "pid")
        os.kill(int(pid), 9)
        await until(lambda: ("signal 9" if os.name == "posix" else "code 9") in caplog.text)
        assert await text(server, "pid") != pid


async def test_a_late_or_cancelled_call_is_cancelled_on_the_server():
    async with raw(timeout=1) as server:
        with pytest.raises(ToolError, match="did not answer in 1 s"):
            await run(server, "hang")
        hanging = asyncio.create_task(run(server, "hang"))
        while (await text(server, "seen")).count("tools/call") < 4:
            pass
        hanging.cancel()
        await asyncio.wait([hanging])
        assert (await text(server, "seen")).count("notifications/cancelled") == 2


async def test_holders_share_one_process_until_the_last_leaves():
    server = raw()

    async def pid():
        result = await scripted(call("pid"), "Done.", tools=[server]).run("Go.")
        return int(results_in(result.messages)[0].content[0].text)

    async with server:
        (only,) = {*await asyncio.gather(pid(), pid()), await pid()}
        assert only in processes()
    assert only not in processes()
    assert await pid() != only


def test_one_server_serves_successive_event_loops():
    agent = scripted(call("pid"), "One.", call("pid"), "Two.", tools=[raw()])
    for _ in range(2):
        (result,) = results_in(agent.run_sync("Go.").messages)
        assert int(result.content[0].text) not in processes()
    assert agent.mock.requests[0].tools == agent.mock.requests[-1].tools


def test_a_server_left_open_ends_with_its_loop():
    async def forget():
        return int(await text(await raw({"stubborn": True}).__aenter__(), "pid"))

    assert asyncio.run(forget()) not in processes()


async def test_a_child_gets_only_the_keys_that_it_is_given(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-private")
    server = raw(env={"GITHUB_TOKEN": "given"})
    env = json.loads(await text(server, "env"))
    assert env["GITHUB_TOKEN"] == "given" and "PATH" in env and "OPENAI_API_KEY" not in env
    assert "given" not in repr(server)


async def test_webassembly_gets_a_reason(monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ConfigError, match="WebAssembly.*Use"):
        patch.setattr(sys, "platform", "emscripten")
        await raw().tools()


def test_the_sdk_is_needed_only_on_use():
    program = """
import asyncio, sys
sys.modules["mcp"] = None
from yoagent.toolkits import McpServer
server = McpServer.stdio("true")
print("made")
asyncio.run(server.tools())
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "made\n" and "ConfigError: This needs the `mcp` extra" in done.stderr


@pytest.mark.posix("starts sh")
async def test_a_cancel_at_any_step_of_the_start_leaves_nothing(tmp_path):
    await raw().tools()  # imports the SDK
    server = McpServer.stdio("sh", "-c", "(sleep 60; :) & cat >/dev/null", tmp_path)
    for steps in (0, 1, 3, 6):
        starting = asyncio.create_task(server.tools())
        while len(asyncio.all_tasks()) < 3:  # the connection's own task
            await asyncio.sleep(0)
        for _ in range(steps):
            await asyncio.sleep(0)
        starting.cancel()
        await asyncio.wait([starting])
        gc.collect()  # an unclosed pipe would warn
    await until(lambda: not any(str(tmp_path) in line for line in processes().values()))
