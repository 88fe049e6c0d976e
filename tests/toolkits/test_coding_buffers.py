"""The file tools with an editor's buffers."""

import pytest

from yoagent import ToolContext, ToolError
from yoagent.toolkits import Workspace


class Editor:
    def __init__(self, root):
        self.texts, self.can_write, self.reads = {}, True, 0
        self.workspace = Workspace(root, sandbox=False, buffers=self)

    def read(self, file):
        self.reads += 1
        if isinstance(text := self.texts.get(file.name), OSError):
            raise text
        return text

    def write(self, file, text):
        self.texts[file.name] = text
        return self.can_write

    async def call(self, name, **arguments):
        tool = next(it for it in self.workspace.tools if it.name == name)
        return await tool.run(arguments, ToolContext())

    async def says(self, name, **arguments):
        return "".join(it.text for it in (await self.call(name, **arguments)).content)


@pytest.fixture
def editor(tmp_path):
    return Editor(tmp_path)


async def test_a_buffer_that_was_never_saved_is_not_overwritten_unread(editor):
    editor.texts["new"] = "draft"
    with pytest.raises(ToolError, match="you have not read it"):
        await editor.call("write_file", path="new", content="x")
    await editor.call("read_file", path="new")
    await editor.call("write_file", path="new", content="x")
    assert editor.texts["new"] == "x"


@pytest.mark.parametrize(("name", "text"), [("missing", ""), (".env", "KEY=1")])
async def test_an_empty_or_secret_buffer_with_no_file_is_not_read(editor, name, text):
    editor.texts[name] = text
    with pytest.raises(ToolError, match="does not exist"):
        await editor.call("read_file", path=name)


async def test_a_file_that_is_not_utf8_keeps_its_bytes(editor, tmp_path):
    (tmp_path / "a").write_bytes(b"caf\xe9 one")
    editor.texts["a"] = "caf\ufffd one"
    await editor.call("edit_file", path="a", old_text="one", new_text="1")
    assert (tmp_path / "a").read_bytes() == b"caf\xe9 1"


async def test_the_disk_keeps_its_line_endings_if_the_editor_cannot_write(editor, tmp_path):
    (tmp_path / "a").write_bytes(b"\xef\xbb\xbfone\r\n")
    editor.texts["a"], editor.can_write = "one\n", False
    assert editor.workspace.unsaved(tmp_path / "a") is None
    editor.texts["a"] += "two\n"
    await editor.call("edit_file", path="a", old_text="one", new_text="1")
    assert (tmp_path / "a").read_bytes() == b"\xef\xbb\xbf1\r\ntwo\r\n"


async def test_nothing_is_written_if_the_editor_cannot_be_read(editor, tmp_path):
    (tmp_path / "a").write_text("one")
    editor.texts["a"] = OSError("the editor is busy")
    with pytest.raises(ToolError, match="the editor is busy"):
        await editor.call("edit_file", path="a", old_text="one", new_text="1")
    assert (tmp_path / "a").read_text() == "one"


async def test_the_model_is_told_of_unsaved_work_until_it_is_saved(editor, tmp_path):
    for name in "ab":
        (tmp_path / name).write_bytes(b"\xef\xbb\xbfone\r\n")
    editor.texts = {"a": "one\ntwo\n", "b": "one"}
    note = "\n[Unsaved in the user's editor: a. "
    assert f"2\ttwo{note}" in await editor.says("read_file", path="a")
    assert await editor.says("read_file", path="b") == "1\tone"
    assert f"No matches.{note}" in await editor.says("search", pattern="two")

    editor.texts["a"] = OSError("the editor is busy")
    assert note in await editor.says("search", pattern="two")

    editor.texts["a"] = "one\ntwo\n"
    (tmp_path / "a").write_text(editor.texts["a"])
    assert await editor.says("search", pattern="two") == "a:2:two"


async def test_the_model_is_told_of_its_own_change_that_the_editor_did_not_save(editor):
    assert "Unsaved" in await editor.says("write_file", path="new", content="one")
    assert "Unsaved" in await editor.says("edit_file", path="new", old_text="one", new_text="1")
    del editor.texts["new"]  # closed without saving
    assert await editor.says("search", pattern="1") == "No matches."


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("read_file", {}),
        ("write_file", {"content": "1"}),
        ("edit_file", {"old_text": "one", "new_text": "1"}),
    ],
)
async def test_a_file_tool_fetches_an_unsaved_buffer_once(editor, tmp_path, name, arguments):
    (tmp_path / "a").write_text("saved")
    editor.texts["a"] = "one"
    await editor.call("read_file", path="a")
    editor.reads = 0
    assert "Unsaved" in await editor.says(name, path="a", **arguments)
    assert editor.reads == 1


async def test_a_file_that_the_editor_formats_as_it_saves_is_not_called_unsaved(editor, tmp_path):
    def format_and_save(file, text):
        editor.texts[file.name] = text.upper()
        return bool(file.write_text(text.upper()))

    editor.write = format_and_save
    assert await editor.says("write_file", path="a", content="one") == "Wrote 3 bytes to a."


async def test_a_buffer_that_was_closed_is_no_longer_called_unsaved(editor, tmp_path):
    (tmp_path / "a").write_text("saved")
    editor.texts["a"] = "one"
    assert "Unsaved" in await editor.says("read_file", path="a")
    del editor.texts["a"]
    assert await editor.says("read_file", path="a") == "1\tsaved"


async def test_a_buffer_that_cannot_be_written_is_still_called_unsaved(editor, tmp_path):
    (tmp_path / "a").write_text("saved")
    editor.texts["a"], editor.write = "one", lambda file, text: False
    assert "Unsaved" in await editor.says("edit_file", path="a", old_text="one", new_text="1")
