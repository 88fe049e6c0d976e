"""What the model has read of a file is a fact about its conversation, not about the tools."""

import os
import sys

import pytest

from yoagent import ToolResult, messages_from_json, to_json
from yoagent.testing import call
from yoagent.toolkits import coding_tools

from support.checks import results_in, scripted

CONTENT = "line\n" * 1200


@pytest.fixture
def tools(tmp_path):
    (tmp_path / "a").write_text(CONTENT)
    return coding_tools(tmp_path)


def read(path="a", **arguments):
    return call("read_file", path=path, **arguments)


def write(path="a"):
    return call("write_file", path=path, content="new")


async def converse(tools, *calls, after=()):
    """The history of a new agent that loads the saved messages `after`, and makes the calls."""
    saved = messages_from_json(to_json(list(after)))
    agent = scripted(*calls, "Done.", tools=tools, messages=saved)
    await agent.run("Go.")
    return agent.messages


def was_refused(history):
    last = results_in(history)[-1]
    assert "use edit_file" in last.text.lower() if last.is_error else "Wrote" in last.text
    return last.is_error


async def test_a_partial_read_does_not_stop_another_conversation(tools):
    await converse(tools, read(limit=1))
    assert not was_refused(await converse(tools, read(), read(offset=501, limit=700), write()))


async def test_another_conversation_cannot_lift_the_guard(tools):
    first = await converse(tools, read(limit=1))
    await converse(tools, read(), read(offset=501), read(offset=1001), write())
    assert was_refused(await converse(tools, write(), after=first))


async def test_the_record_holds_after_a_reload_with_new_tools(tools, tmp_path):
    history = await converse(tools, read(offset=1001), read())
    history = await converse(coding_tools(tmp_path), write("./a"), after=history)
    assert was_refused(history) and (tmp_path / "a").read_text() == CONTENT
    history = await converse(coding_tools(tmp_path), read(offset=501), write(), after=history)
    assert not was_refused(history)


async def test_overlapping_pages_count_once(tools):
    assert was_refused(await converse(tools, read(), read(offset=2), read(offset=3), write()))


async def test_pages_of_an_older_version_do_not_count(tools, tmp_path):
    history = await converse(tools, read(), read(offset=501))
    (tmp_path / "a").write_text("other\n" * 1200)
    assert was_refused(await converse(tools, read(offset=1001), write(), after=history))


async def test_a_write_clears_the_record(tools, tmp_path):
    history = await converse(tools, read(limit=1))
    (tmp_path / "a").unlink()
    assert not was_refused(await converse(tools, write(), write(), after=history))


async def test_the_record_is_ranges_that_leave_out_cut_lines(tools, tmp_path):
    (tmp_path / "a").write_text("line\n" * 99 + "x" * 2001 + "\n" + CONTENT)
    (result,) = results_in(messages_from_json(to_json(list(await converse(tools, read())))))
    assert result.metadata["file_reading"]["ranges"] == [[1, 99], [101, 500]]


@pytest.mark.skipif(sys.platform != "linux", reason="needs any bytes in a file's name")
async def test_the_record_holds_for_a_path_that_is_not_utf8(tmp_path):
    root = tmp_path / os.fsdecode(b"\xff")
    root.mkdir()
    (root / "a").write_text(CONTENT)
    history = await converse(coding_tools(root), read())
    assert was_refused(await converse(coding_tools(root), write(), after=history))


async def test_other_tools_may_use_the_same_key(tools):
    def other() -> ToolResult:
        return ToolResult("Fine.", metadata={"file_reading": 3})

    assert was_refused(await converse([*tools, other], read(), call("other"), write()))


async def test_a_file_that_was_never_read_or_has_changed_is_not_replaced(tools, tmp_path):
    (file := tmp_path / "b").write_text("mine")
    assert was_refused(await converse(tools, write("b")))
    history, status = await converse(tools, read("b")), file.stat()
    file.write_text("MINE")
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert was_refused(await converse(tools, write("b"), after=history))
    assert file.read_text() == "MINE"


async def test_an_edit_keeps_a_file_known_only_if_it_was(tools, tmp_path):
    edit = call("edit_file", path="b", old_text="one", new_text="two")
    (tmp_path / "b").write_text("one")
    assert was_refused(await converse(tools, edit, write("b")))
    (tmp_path / "b").write_text("one")
    assert not was_refused(await converse(tools, read("b"), edit, write("b")))


@pytest.mark.parametrize("in_pages", [False, True])
async def test_a_read_that_was_cut_to_fit_the_window_does_not_count(tools, tmp_path, in_pages):
    (tmp_path / "b").write_text(("x" * 70 + "\n") * 400)
    reads = [read("b", limit=200), read("b", offset=201)] if in_pages else [read("b")]
    agent = scripted(*reads, write("b"), "Done.", tools=tools)
    agent.model.context_window = 32_000
    await agent.run("Go.")
    assert was_refused(agent.messages) != in_pages
