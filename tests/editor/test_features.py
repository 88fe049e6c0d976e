"""How the library's features show in an editor."""

import asyncio
import base64
import sys

import pytest
from acp import RequestError, schema
from editor.protocol import outline
from editor.scripts import calls, results

from support.wire import chat_says, chunk, claude_events, sse

TWO_DOLLARS = chunk() | {"usage": {"prompt_tokens": 10, "completion_tokens": 2 * 10**6}}
HEAD = """
import asyncio, subprocess, time
from yoagent import *
from yoagent.extensions import *
from yoagent.toolkits import SubAgentTool

model = ModelConfig.parse("local:default", base_url={url!r}, cost=CostConfig(input=1, output=1))

@tool(needs_approval=True)
def refund() -> str:
    "Refund."
    raise KeyError("no such order")
"""


@pytest.fixture
def own(start, server, home):
    async def start_with(code, **options):
        (home / "app.py").write_text(HEAD.format(url=server.url) + code)
        editor = await start("app:spec", address=False, **options)
        await editor.new()
        return editor

    return start_with


@pytest.mark.parametrize("is_own", [False, True], ids=["the coding agent", "an own agent"])
async def test_a_refused_prompt_leaves_unless_tools_ran_for_it(start, own, server, is_own):
    editor = await own("spec = AgentSpec(model)") if is_own else await start()
    await editor.new()
    refusal = chat_says("No.", finish="content_filter")
    server.answer(refusal, chat_says("Yes."), refusal, calls("list_files"), refusal, chat_says("."))
    ends = [await editor.prompt(it) for it in ("Bad 1", "Good", "Bad 2", "Look")]
    assert ends == ["refusal", "end_turn", "refusal", "end_turn"]
    assert "The model refused" in editor.said and b"Bad" not in server.last.body
    await editor.load(editor.id)
    await editor.prompt("On")
    sent = [it["content"] for it in server.last.json["messages"] if it["role"] == "user"]
    assert sent == ["Good", "Look", "On"]


async def test_a_refused_prompt_still_counts_in_the_cost(own, server):
    editor = await own("spec = AgentSpec(model)")
    server.answer(chat_says("No.", TWO_DOLLARS, finish="content_filter"))
    assert await editor.prompt("Bad") == "refusal"
    assert editor.updates("usage_update")[-1]["cost"]["amount"] > 2


async def test_a_call_whose_question_was_cancelled_is_shown_once_as_not_run(own, server):
    editor = await own("spec = AgentSpec(model, tools=[refund])")
    server.answer(calls("refund"), chat_says("."))
    assert await editor.prompt("Go", answers=["cancelled"]) == "cancelled"
    await editor.prompt("Never mind")
    assert len(editor.updates("tool_call")) == 1
    assert "instead of approving it" in results(server)[0]


async def test_a_sub_agent_whose_question_was_cancelled_does_not_go_on(own, server):
    editor = await own(
        "spec = AgentSpec(model, tools=[SubAgentTool('clerk', model, tools=[refund])])"
    )
    server.answer(calls("clerk", task="Pay"), calls("refund"), chat_says("."))
    assert await editor.prompt("Go", answers=["cancelled"]) == "cancelled"
    await editor.prompt("Never mind")
    assert "Stopped part way, at a step that needed approval" in results(server)[0]


@pytest.mark.parametrize("mime_type", ["text/markdown", "application/json", None])
async def test_a_blob_of_text_is_attached_and_other_bytes_are_refused(start, server, mime_type):
    def blob(data):
        encoded = base64.b64encode(data).decode()
        resource = schema.BlobResourceContents(uri="notes:a", blob=encoded, mime_type=mime_type)
        return schema.EmbeddedResourceContentBlock(type="resource", resource=resource)

    editor = await start()
    await editor.new()
    server.answer(chat_says("."))
    await editor.prompt("Read", blob("\ufeffcafé".encode()))
    assert server.last.json["messages"][-1]["content"] == "Read\n\n[File: notes:a]\ncafé"
    with pytest.raises(RequestError, match="notes:a is not UTF-8 text") as refusal:
        await editor.prompt("Read", blob(b"caf\xe9"))
    assert refusal.value.code == -32602


async def test_a_sub_agent_is_one_call_across_its_pause(own, server, capfd):
    editor = await own(
        "spec = AgentSpec(model, tools=[SubAgentTool('clerk', model, tools=[refund])])"
    )
    server.answer(calls("clerk", task="Pay"), calls("refund"))
    server.answer(chat_says("It ", chunk(content="failed"), TWO_DOLLARS), chat_says("Sorry"))
    await editor.prompt("Go", answers=["allow_once"])
    clerk, refund = editor.updates("tool_call")
    updates = editor.updates("tool_call_update")
    *progress, end = [it for it in updates if it["toolCallId"] == clerk["toolCallId"]]
    assert (refund["title"], end["status"]) == ("refund", "completed")
    assert "[refund]\nIt failed" in progress[-1]["content"][0]["content"]["text"]
    assert "KeyError: 'no such order'" in capfd.readouterr().err
    assert editor.updates("usage_update")[-1]["cost"]["amount"] > 2


async def test_hooks_limits_and_typed_output_of_an_own_agent(own, server, home):
    editor = await own("""
class Redact:
    def after_model(self, ctx, reply):
        return reply.text.replace("SECRET", "0") if "SECRET" in reply.text else None

no_keys = InputFilter(lambda ctx, message: Deny("a key") if "SECRET" in message.text else None)
limit = RateLimit(requests_per_minute=60)
options = dict(output=list[int], rate_limit=limit)
spec = AgentSpec(model, extensions=[no_keys, Redact(), Budget(1, per="conversation")], **options)
""")
    with pytest.raises(RequestError, match="rejected"):
        await editor.prompt("My SECRET")
    server.answer(chat_says("SECRET"), chat_says('{"value": [1]}', TWO_DOLLARS))
    await editor.prompt("Count")
    assert editor.said.startswith("0\n\nThat answer was sent back")
    assert "Waiting for the rate limit" in editor.said
    assert not any("SECRET" in it.read_text() for it in home.rglob("*.jsonl"))
    assert [it.title for it in (await editor.agent.list_sessions()).sessions] == ["Count"]
    with pytest.raises(RequestError, match="budget") as caught:
        await editor.prompt("More")
    assert "--budget" not in str(caught.value)


async def test_a_search_ends_with_its_result_and_is_shown_again(start, server, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "test")
    editor = await start("-m", "anthropic:claude-sonnet-5", "--web")
    await editor.new()
    search = {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {}}
    found = {"type": "web_search_tool_result", "tool_use_id": "s1", "content": []}
    for block, stop in (search, "pause_turn"), (found, "end_turn"):
        first, *last = claude_events(stop=stop)
        opening = {"type": "content_block_start", "index": 0, "content_block": block}
        server.answer(sse(first, opening, {"type": "content_block_stop", "index": 0}, *last))
    await editor.prompt("Search")
    await editor.load(editor.id)
    assert [it["kind"] for it in editor.updates("tool_call")] == ["search", "search"]
    assert outline(editor.lines).count("tool_call_update completed") == 2


@pytest.mark.skipif(sys.platform != "linux", reason="children are found in /proc")
async def test_an_own_tools_children_and_threads_do_not_outlive_the_editor(own, server, home):
    import fcntl

    editor = await own("""
async def build(context: ToolContext) -> str:
    "Build."
    script = "trap '' TERM; exec 9>lock; flock 9; echo; sleep 40; true"
    subprocess.Popen(script, shell=True, stdout=subprocess.PIPE).stdout.readline()
    context.progress("Started")
    await asyncio.to_thread(time.sleep, 40)

spec = AgentSpec(model, tools=[build])
""")
    server.answer(calls("build"))
    running = asyncio.create_task(editor.prompt("Go"))
    await editor.until("tool_call_update")
    editor.process.stdin.close()
    assert await running == "cancelled"
    async with asyncio.timeout(20):
        await editor.process.wait()
        with open(home / "lock") as lock:  # free only once every child has ended
            await asyncio.to_thread(fcntl.flock, lock, fcntl.LOCK_EX)


@pytest.mark.skipif(sys.platform != "linux", reason="children are found in /proc")
@pytest.mark.parametrize("start_agent", ['exec "$@"', '"$@"; true'])
async def test_orphans_of_an_own_tool_end_and_the_launchers_processes_stay(
    own, server, home, start_agent
):
    import fcntl

    def is_running(name):
        with open(home / name) as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    # Each process holds the lock of its name, and ends by itself once `done` exists.
    (home / "hold").write_text(
        'exec 9>"$1" >/dev/null; flock 9\n'
        'timeout 60 sh -c "until [ -e done ]; do sleep 0.1; done" &\n'
        '[ "$2" ] && wait; true'
    )
    launcher = ["sh", "-c", f"sh hold orphan; sh hold child wait </dev/null & {start_agent}", "sh"]
    code = """
def build() -> str:
    "Build."
    subprocess.run("nohup sh hold nohup; (sh hold forked); setsid sh hold daemon", shell=True)
    return "Started"

spec = AgentSpec(model, tools=[build])
"""
    names = ["orphan", "child", "daemon", "nohup", "forked"]
    try:
        editor = await own(code, launcher=launcher)
        server.answer(calls("build"), chat_says("."))
        await editor.prompt("Go")
        assert all(map(is_running, names))
        await editor.leave()
        assert list(filter(is_running, names)) == ["orphan", "child", "daemon"]
    finally:
        (home / "done").touch()


async def test_a_module_that_exits_on_import_is_an_error_to_show(own):
    with pytest.raises(RequestError, match="app exits when it is imported"):
        await own("raise SystemExit(2)")


async def test_a_bad_parameter_or_command_is_named(start):
    editor = await start()
    await editor.new()
    await editor.prompt("/tools are broken")
    assert "/tools takes nothing after it" in editor.said
    editor.process.stdin.write(b'{"id": "x", "method": "session/new", "params": {"cwd": 1}}\n')
    await editor.until("error")
    assert b"session/new, params.cwd: " in editor.lines[-1]
