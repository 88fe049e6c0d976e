"""Saved conversations."""

import asyncio

import pytest
from cli.driving import calls, finish, prompts

from yoagent import Session, UserMessage
from yoagent.cli import main

from support.wire import chat_says


@pytest.mark.posix("checks POSIX file modes")
def test_each_folder_has_its_own_and_only_the_user_can_read_them(server, start, home, tmp_path):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    server.otherwise = chat_says("Fine")
    finish(start("Old", umask=0))
    finish(start("New"))
    finish(start("Far", cwd=elsewhere))
    finish(start("--continue", "--no-save", "Unsaved"))
    assert prompts(server) == ["New", "Unsaved"]
    finish(start("--continue", "Saved"))
    assert prompts(server) == ["New", "Saved"]
    stored = list((home / "data").rglob("*"))
    assert len(stored) == 5 and not any(path.stat().st_mode & 0o077 for path in stored)


def test_an_export_tells_the_librarys_notes_from_the_users_words(
    server, start, home, tmp_path, monkeypatch, capsys
):
    server.otherwise = chat_says("Fine")
    finish(start("Hello"))
    [path] = [it for it in (home / "data").rglob("*") if it.is_file()]
    with Session.open(path) as session:
        asyncio.run(session.append([UserMessage("A note.", source="library")]))
    monkeypatch.chdir(tmp_path)
    assert main(["sessions", "export"]) == 0
    exported = capsys.readouterr().out
    assert exported.count("## User") == 1 and exported.endswith("## yoagent\n\nA note.\n")


def test_list_export_and_resume(server, start, in_terminal, tmp_path, monkeypatch, capsys):
    (tmp_path / "a.md").write_text("```\n")
    server.answer(calls("read_file", path="a.md"))
    server.otherwise = chat_says("Fine\x1b[2J")
    finish(start("Old\x07"))
    finish(start("New"))
    monkeypatch.chdir(tmp_path)
    assert main(["sessions"]) == 0
    _, new, old = (line.split() for line in capsys.readouterr().out.splitlines())
    assert (new[-1], old[-1]) == ("New", "Old\\x07")
    assert main(["sessions", "export", old[0][:6]]) == 0
    out = capsys.readouterr().out
    assert "## User" in out and "`read_file`" in out and "\n````\n" in out
    assert out.endswith("Fine\\x1b[2J\n")

    terminal = in_terminal("More", "--resume")
    terminal.shows("Resume which?")
    terminal.say("2")
    assert terminal.exit_code() == 0 and prompts(server) == ["Old\x07", "More"]
    finish(start("--resume", new[0], "More"))
    assert prompts(server) == ["New", "More"]


def test_a_home_that_cannot_be_written_only_warns(server, start, home):
    (home / "data").write_text("a file, where a folder should be")
    server.answer(chat_says("Fine"))
    code, out, err = finish(start("Go"))
    assert (code, out) == (0, "Fine\n") and "not saved" in err
