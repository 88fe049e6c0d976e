"""What the command's own agent shares with the terminal, and takes from the editor."""

import base64
import subprocess
import sys

import pytest
from acp import RequestError, schema
from editor.scripts import calls, results

from yoagent._support.sandbox import available_kind

from support.server import Server
from support.wire import chat_says, chunk

PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n" + bytes(24)).decode()
MCP_SERVER = '''
import os
from mcp.server.mcpserver import MCPServer

server = MCPServer("notes")

@server.tool()
def whose() -> str:
    return os.environ["OWNER"]

@server.prompt()
def review(topic: str) -> str:
    """Review something."""
    return f"Please review {topic}"

server.run()
'''


async def test_unsaved_work_is_seen_kept_and_survives_an_undo(start, server, tmp_path, home):
    file = tmp_path / "a.txt"
    file.write_text("one\n")
    editor = await start(buffers=True)
    editor.folder = home / "link"  # the editor knows its buffers by its own spelling
    editor.folder.symlink_to(tmp_path)
    name = str(editor.folder / "a.txt")
    editor.buffers[name] = "one\nunsaved\n"
    await editor.new()

    async def type_meanwhile():
        editor.buffers[name] += "more\n"
        return "allow_once"

    edit = calls("edit_file", path="a.txt", old_text="one", new_text="1")
    server.answer(calls("read_file", path="a.txt"), edit, edit, chat_says("."))
    await editor.prompt("Go", answers=[type_meanwhile, "allow_once"])
    read, stale, _ = results(server)
    assert "unsaved" in read and "changed while" in stale
    assert editor.buffers[name] == "1\nunsaved\nmore\n"
    await editor.prompt("/undo")
    assert file.read_text() == "one\nunsaved\nmore\n"


async def test_a_conversation_goes_from_the_terminal_to_the_editor_and_back(
    start, server, tmp_path
):
    def in_terminal(*words):
        command = [sys.executable, "-m", "yoagent", "--no-stdin", *words]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)

    server.answer(*map(chat_says, "ABC"))
    in_terminal("--base-url", server.url, "one")
    editor = await start(address=False)  # the conversation knows its model
    await editor.load((await editor.agent.list_sessions()).sessions[0].session_id)
    await editor.prompt("two")
    await editor.agent.close_session(session_id=editor.id)
    in_terminal("-c", "three")
    texts = [it["content"] for it in server.last.json["messages"][1:]]
    assert texts == ["one", "A", "two", "B", "three"]


async def test_modes_rules_trust_and_the_model(start, server, tmp_path):
    (tmp_path / ".yoagent").mkdir()
    (tmp_path / ".yoagent/config.toml").write_text('approval = "yes"\ndeny = ["edit(no.txt)"]')
    editor = await start()
    session = await editor.new()
    assert session.modes.current_mode_id == "ask"

    async def is_written(name, *answers):
        server.answer(calls("write_file", path=name, content="x"), chat_says("."))
        await editor.prompt("Go", answers=answers)
        return (tmp_path / name).exists()

    async def choose(name, value):
        return await editor.agent.set_config_option(name, editor.id, value)

    server.answer(calls("write_file", path="a.txt", content="x"), chat_says("."))
    assert await editor.prompt("Go", answers=["cancelled"]) == "cancelled"
    assert "not trusted" in editor.said and not (tmp_path / "a.txt").exists()
    server.script.clear()
    assert await is_written("b.txt", "allow_always")
    assert await is_written("c.txt")
    await choose("mode", "plan")
    assert not await is_written("d.txt")
    await editor.agent.set_session_mode(editor.id, "yes")
    assert not await is_written("no.txt")
    with pytest.raises(RequestError, match="not on offer"):
        await choose("mode", "reckless")

    await choose("thinking", "high")
    options = (await choose("model", "local:other")).config_options
    assert [it.current_value for it in options] == ["yes", "local:other", "high"]
    assert [it.value for it in options[1].options] == ["local:default", "local:other"]  # no key
    assert await is_written("e.txt")
    assert server.last.json["model"] == "other" and len(editor.questions) == 2


async def test_a_project_is_trusted_once_its_config_is_shown_and_agreed_to(start, tmp_path):
    (config := tmp_path / ".yoagent/config.toml").parent.mkdir()
    config.write_text('deny = ["bash"]')
    editor = await start()
    await editor.new()
    await editor.prompt("/trust")
    assert editor.said.startswith("No config here")  # all of that one counts anyway

    config.write_text('approval = "yes"')
    await editor.new()
    await editor.prompt("/trust", answers=["reject_once"])
    assert 'approval = "yes"' in editor.questions[0].content[0].content.text
    assert (await editor.new()).modes.current_mode_id == "ask"
    await editor.prompt("/trust", answers=["allow_once"])
    assert (await editor.new()).modes.current_mode_id == "yes"
    config.write_text('approval = "yes"\nsandbox = false')
    assert (await editor.new()).modes.current_mode_id == "ask"


@pytest.mark.skipif(available_kind() != "bubblewrap", reason="needs bubblewrap")
async def test_the_network_follows_the_mode(start, server):
    editor = await start()
    await editor.new()

    async def allow_and_go_auto():
        await editor.agent.set_session_mode(editor.id, "auto")
        return "allow_once"

    def is_said_to_be_offline():
        return "no network" in server.last.json["tools"][0]["function"]["description"]

    with Server() as ours:
        connect = calls("bash", command=f": </dev/tcp/127.0.0.1/{ours.url.rpartition(':')[2]}")
        server.answer(connect, connect, connect, chat_says("."))
        await editor.prompt("Go", answers=["allow_once", allow_and_go_auto])
        server.answer(chat_says("."))
        await editor.prompt("Well?")
        assert is_said_to_be_offline()
        await editor.agent.set_session_mode(editor.id, "yes")
        server.answer(connect, chat_says("."))
        await editor.prompt("Go")
    assert [it.startswith("Exit code: 0") for it in results(server)] == [True, False, False, True]
    assert not is_said_to_be_offline()


async def test_without_a_sandbox_only_allow_all_leaves_protected_files_unasked(start, server):
    editor = await start("--yes", "--no-sandbox", "--allow", "edit(.envrc)")
    modes = (await editor.new()).modes.available_modes
    assert [it.id for it in modes] == ["ask", "plan", "yes"]
    await editor.agent.set_session_mode(editor.id, "ask")
    server.answer(calls("write_file", path=".envrc", content="x"), chat_says("."))
    await editor.prompt("Go", answers=["reject_once"])
    assert "said no" in results(server)[0]


async def test_attachments_commands_and_the_editors_servers(start, server, tmp_path):
    (tmp_path / "notes.py").write_text(MCP_SERVER)
    (skill := tmp_path / ".agents/skills/tidy").mkdir(parents=True)
    (skill / "SKILL.md").write_text("---\nname: tidy\ndescription: Tidies.\n---\nSweep first.")
    owner = schema.EnvVariable(name="OWNER", value="Ada's")
    notes = schema.McpServerStdio(
        name="my notes", command=sys.executable, args=["notes.py"], env=[owner]
    )
    down = schema.McpServerStdio(name="down", command=str(tmp_path / "![a](b)"), args=[], env=[])
    editor = await start()
    await editor.new(mcp_servers=[notes, down])

    selection = schema.TextResourceContents(uri="file:///p/a%20b.py#L2", text="selected = 1")
    server.answer(calls("my_notes__whose"), chat_says("."), chat_says("."))
    await editor.prompt(
        "/tmp is full",
        schema.ImageContentBlock(type="image", data=PNG, mime_type="image/png"),
        schema.EmbeddedResourceContentBlock(type="resource", resource=selection),
        schema.ResourceContentBlock(type="resource_link", name="c.py", uri="file:///p/c.py"),
        answers=["allow_once"],
    )
    for part in ("/tmp is full", PNG, "/p/a b.py#L2", "selected = 1", "[c.py](/p/c.py)"):
        assert part in server.last.body.decode()
    assert "Ada's" in results(server)[0]

    assert r"!\[a](b)" in editor.said and "![a]" not in editor.said  # a warning stays text

    [offer] = editor.updates("available_commands_update")
    names = [it["name"] for it in offer["availableCommands"]]
    assert names == [
        "login",
        "compact",
        "model",
        "tools",
        "trust",
        "undo",
        "skill:tidy",
        "my-notes:review",
    ]
    await editor.prompt("/my-notes:review the tests")
    assert server.last.json["messages"][-1]["content"] == "Please review the tests"
    server.answer(chat_says("."), chat_says("A summary."))
    await editor.prompt("/skill:tidy the desk")
    assert "Sweep first." in server.last.body.decode()
    assert editor.said.count("The MCP server down") == 1
    for command in ("/tools", "/compact", "/model local:next", "/undo", "/model local:a b"):
        assert await editor.prompt(command) == "end_turn"
    for words in (
        "my_notes__whose",
        "Compacted ",
        "is local:next",
        "nothing to undo",
        "takes only",
    ):
        assert words in editor.said

    page = {"url": "https://example.com/", "title": "![x](y)", "start_index": 0, "end_index": 1}
    cited = chunk(annotations=[{"type": "url_citation", "url_citation": page}])
    server.answer(chat_says("So.", cited))
    await editor.prompt("Says who?")
    assert "Sources:\n1. !\\[x](y) https://example.com/" in editor.said
