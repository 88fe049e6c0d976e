"""An editor that answers wrongly, late or never."""

import asyncio
import json

import pytest
from acp import RequestError
from editor.scripts import calls, results

from support.wire import chat_says


def answer_next(editor, line):
    """Send `line`, with its id for ID, in place of the client's next answer."""

    async def send(message):
        if "method" in message:
            await type(editor).send(editor, message)
        else:
            del editor.send
            editor.process.stdin.write(line.replace(b"ID", b"%d" % message["id"], 1) + b"\n")

    editor.send = send


async def test_a_wrong_answer_approves_nothing_and_is_explained(start, server, tmp_path):
    editor = await start()
    await editor.new()
    for line in [
        b'{"id": ID}',
        b'{"id": ID, "result": []}',
        b'{"id": ID, "result": {"outcome": {"outcome": "selected"}}}',
        b'{"id": ID, "error": "no dialog"}',
        b'{"id": ID, "error": {"code": -32601, "message": "Method not found"}}',
        b'{"id": ID, "result": {"outcome": ',
    ]:
        server.answer(calls("bash", command="touch made"))
        answer_next(editor, line)
        with pytest.raises(RequestError, match="could not put a question to you") as caught:
            await asyncio.wait_for(editor.prompt("Go", answers=["allow_once"]), 20)
        assert caught.value.code == -32603
    assert not (tmp_path / "made").exists()


async def test_a_buffer_that_cannot_be_had_fails_its_call_at_once(start, server, tmp_path):
    (tmp_path / "a").write_text("one")
    editor = await start(buffers=True)
    await editor.new()
    for line, words in [
        (b'{"id": ID, "result": {"content": "\xff"}}', "not JSON"),
        (b'{"id": ID, "result": {"content": "' + b"x" * 2**26 + b'"}}', "over 64 MiB"),
        (b'{"id": ID, "result": null, "error": {"code": 1, "message": "busy"}}', "busy"),
    ]:
        server.answer(calls("read_file", path="a"), chat_says("."))
        answer_next(editor, line)
        await asyncio.wait_for(editor.prompt("Go"), 20)
        assert words in results(server)[-1]


async def test_a_request_that_cannot_be_read_is_refused_under_its_own_id(start):
    editor = await start()
    for body in (b"\xff", b"x" * 2**26):
        head = b'{"jsonrpc": "2.0", "id": "x", "method": "session/prompt", "params": {"a": "'
        editor.lines.clear()
        editor.process.stdin.write(head + body + b'"}}\n')
        await editor.until("error")
        assert json.loads(editor.lines[0])["id"] == "x"


async def test_a_stop_frees_a_file_that_the_editor_never_sent(start, server, tmp_path):
    (tmp_path / "a").write_text("one")
    editor = await start(buffers=True)
    await editor.new()
    server.answer(calls("read_file", path="a"), calls("read_file", path="a"), chat_says("."))
    answer_next(editor, b"")
    first = asyncio.create_task(editor.prompt("Go"))
    await editor.until("fs/read_text_file")
    await editor.agent.cancel(session_id=editor.id)
    assert await first == "cancelled"
    await asyncio.wait_for(editor.prompt("Again"), 20)
    assert "one" in results(server)[-1]


async def test_an_edit_that_is_stopped_while_it_is_written_can_be_undone(start, server, tmp_path):
    (tmp_path / "a").write_text("one")
    editor = await start("--yes", buffers=True)
    await editor.new()

    async def stop_first(message):
        if message.get("result") == {}:  # the answer to the write
            del editor.send
            await editor.agent.cancel(session_id=editor.id)
            await asyncio.sleep(0.2)
        await type(editor).send(editor, message)

    editor.send = stop_first
    server.answer(calls("edit_file", path="a", old_text="one", new_text="two"))
    assert await editor.prompt("Go") == "cancelled"
    assert (tmp_path / "a").read_text() == "two"
    await editor.prompt("/undo")
    assert (tmp_path / "a").read_text() == "one"
