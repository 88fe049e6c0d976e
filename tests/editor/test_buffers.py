"""Undo, where the editor's text and the disk's differ."""

from editor.scripts import calls, results

from support.wire import chat_says


async def test_undo_reaches_the_editors_buffers(start, server, tmp_path):
    file, name = tmp_path / "a.txt", str(tmp_path / "a.txt")
    editor = await start("--yes", buffers=True)
    await editor.new()

    async def change(call, on_disk="one\n-\n-\n", unsaved=""):
        file.write_bytes(on_disk.encode())
        editor.buffers = {name: "one\n-\n-\n" + unsaved}
        server.answer(call, chat_says("."))
        await editor.prompt("Go")

    edit = calls("edit_file", path="a.txt", old_text="one", new_text="1")
    await change(edit)
    editor.buffers[name] += "typed later\n"
    await editor.prompt("/undo")
    assert editor.buffers[name] == file.read_text() == "one\n-\n-\ntyped later\n"

    await change(edit)
    editor.buffers[name] = "1, typed on that line\n-\n-\n"
    await editor.prompt("/undo")
    assert "overwrite your own change" in editor.said
    assert (editor.buffers[name][:2], file.read_text()) == ("1,", "1\n-\n-\n")

    await change(calls("bash", command="sed -i s/one/1/ a.txt"), unsaved="unsaved\n")
    await editor.prompt("/undo")
    assert (editor.buffers[name], file.read_text()) == ("one\n-\n-\nunsaved\n", "one\n-\n-\n")

    editor.saves = False
    on_disk = "\ufeffone\r\n-\r\n-\r\n"
    await change(edit, on_disk, unsaved="unsaved\n")
    assert editor.buffers[name] == "1\n-\n-\nunsaved\n"
    await editor.prompt("/undo")
    assert editor.buffers[name] == "one\n-\n-\nunsaved\n"
    assert file.read_bytes() == on_disk.encode()

    assert "empty" not in editor.said
    await change(calls("write_file", path="new.txt", content="new\n"))
    await editor.prompt("/undo")
    assert editor.buffers[str(tmp_path / "new.txt")] == "" and not (tmp_path / "new.txt").exists()
    assert "Close them without saving.\n\n```\nnew.txt\n```" in editor.said


async def test_a_command_is_told_that_it_missed_an_unsaved_edit(start, server, tmp_path):
    (tmp_path / "a.txt").write_text("one\n")
    editor = await start("--yes", buffers=True)
    editor.buffers, editor.saves = {str(tmp_path / "a.txt"): "one\n"}, False
    await editor.new()
    show = calls("bash", command="cat a.txt")
    edit = calls("edit_file", path="a.txt", old_text="one", new_text="1")
    server.answer(show, edit, show, chat_says("."))
    await editor.prompt("Go")
    before, _, after = results(server)
    assert before == "Exit code: 0\none"
    assert after.startswith(before) and "[Unsaved in the user's editor: a.txt. " in after


async def test_the_editors_other_folders_are_worked_in(start, server, tmp_path_factory, home):
    (link := home / "link").symlink_to(other := tmp_path_factory.mktemp("other"))
    (other / "b.txt").write_text("saved\n")
    editor = await start("--yes", buffers=True)
    editor.buffers[str(link / "b.txt")] = "unsaved\n"
    await editor.new(additional_directories=[str(link)])
    edit = calls("edit_file", path=str(other / "b.txt"), old_text="un", new_text="now ")
    server.answer(edit, chat_says("."))
    await editor.prompt("Go")
    assert editor.buffers == {str(link / "b.txt"): "now saved\n"}
