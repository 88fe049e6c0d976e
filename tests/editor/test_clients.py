"""Each official client drives an edit with permission, a denial, a cancel and a reload."""

import asyncio
import json
import subprocess
import sys

import pytest
from editor.protocol import CLIENT, check, outline
from editor.scripts import calls, never_ends, results
from jsonschema import ValidationError

from support.wire import chat_says, chunk

FIRST = [
    *["result", "result", "available_commands_update"],
    *["tool_call pending", "session/request_permission"],
    *["tool_call_update in_progress", "tool_call_update completed"],
    *["agent_thought: Hm", "agent_message: Do", "agent_message: ne", "usage_update", "end_turn"],
    *["tool_call pending", "session/request_permission"],
    *["tool_call_update failed", "agent_message: Kept", "usage_update", "end_turn"],
    *["agent_message: Once upon", "usage_update", "cancelled"],
]
RELOADED = [
    *["result", "result"],
    *["user_message: Edit", "tool_call pending", "tool_call_update completed"],
    *["agent_thought: Hm", "agent_message: Done"],
    *["user_message: Remove", "tool_call pending", "tool_call_update failed"],
    *["agent_message: Kept", "user_message: Tell", "agent_message: Once upon"],
    *["available_commands_update", "usage_update", "result"],
    *["agent_message: Back", "usage_update", "end_turn"],
]


@pytest.fixture
def file(server, tmp_path):
    server.answer(
        calls("edit_file", path="a.txt", old_text="two", new_text="2"),
        chat_says(chunk(reasoning_content="Hm"), "Do", "ne"),
        calls("bash", command="rm a.txt"),
        chat_says("Kept"),
        never_ends("Once upon"),
        chat_says("Back"),
    )
    (tmp_path / "a.txt").write_text("one\ntwo\n")
    return tmp_path / "a.txt"


def check_story(first, reloaded, file, server):
    assert outline(first) == FIRST
    assert outline(reloaded) == RELOADED
    edit, command = (
        it["params"]["toolCall"]
        for it in map(json.loads, first)
        if "options" in it.get("params", {})
    )
    diff = {"type": "diff", "path": str(file), "oldText": "one\ntwo\n", "newText": "one\n2\n"}
    assert (edit["kind"], edit["content"]) == ("edit", [diff])
    assert edit["locations"] == [{"path": str(file), "line": 2}]
    assert command["content"][0]["content"]["text"] == "```\nrm a.txt\n```"
    assert json.loads(reloaded[4])["params"]["update"]["content"] == [
        diff | {"oldText": "two", "newText": "2"}
    ]
    assert file.read_text() == "one\n2\n"
    edited, denied = results(server)
    assert "Edited" in edited and "the user said no" in denied


async def test_the_python_client(start, server, file):
    editor = await start()
    await editor.new()
    assert await editor.prompt("Edit", answers=["allow_once"]) == "end_turn"
    assert await editor.prompt("Remove", answers=["reject_once"]) == "end_turn"
    telling = asyncio.create_task(editor.prompt("Tell"))
    await editor.until("agent_message: Once upon")
    await editor.agent.cancel(session_id=editor.id)
    assert await telling == "cancelled"
    assert await editor.leave() == 0

    later = await start()
    [saved] = (await later.agent.list_sessions(cwd=str(file.parent))).sessions
    assert (saved.session_id, saved.title) == (editor.id, "Edit")
    await later.load(saved.session_id)
    assert await later.prompt("Again") == "end_turn"
    check_story(editor.lines, later.lines, file, server)


def test_the_typescript_client(server, file):
    agent = [sys.executable, "-m", "yoagent", "acp", "--base-url", server.url]
    output = subprocess.check_output(
        ["node", CLIENT / "drive.js", *agent], cwd=file.parent, timeout=120
    )
    report = json.loads(output)
    assert report["stops"] == ["end_turn", "end_turn", "cancelled", "end_turn"]
    for run in report["runs"]:
        check(map(json.loads, run["sent"].splitlines()), run["received"].splitlines())
        assert len(run["updates"]) == run["received"].count('"session/update"')  # none was dropped
    check_story(*(run["received"].splitlines() for run in report["runs"]), file, server)


def test_the_schema_check_notices_a_bad_update():
    update = {"sessionUpdate": "tool_call", "toolCallId": "1", "title": "Go", "kind": "dance"}
    params = {"sessionId": "1", "update": update}
    with pytest.raises(ValidationError):
        check([], [json.dumps({"jsonrpc": "2.0", "method": "session/update", "params": params})])


@pytest.mark.real_model
async def test_the_real_model_completes_a_call(start, real_model, home):
    (home / "app.py").write_text(
        f'''
from yoagent import AgentSpec, ModelConfig

def get_weather(city: str) -> str:
    """Get the current weather in a city."""
    return "Sunny, 23 degrees"

model = ModelConfig.parse("local:default", base_url={real_model.config().base_url!r})
spec = AgentSpec(model, tools=[get_weather], temperature=0, max_tokens=48)
'''
    )
    editor = await start("app:spec", address=False)
    await editor.new()
    await editor.prompt("What is the weather in Paris?")
    assert editor.updates("tool_call")[0]["rawInput"] == {"city": "Paris"}
    assert editor.updates("tool_call_update")[0]["status"] == "completed"
    assert "23" in editor.said
