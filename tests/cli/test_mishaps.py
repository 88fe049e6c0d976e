"""Odd surroundings, slips and crashes."""

import os
import signal

import pytest
from cli.driving import calls, finish, prompts

from yoagent.cli import main
from yoagent.cli._diffs import diff_of

from support.wire import chat_says


def project_config(folder, text):
    (folder / ".yoagent").mkdir()
    (folder / ".yoagent/config.toml").write_text(text)


@pytest.mark.posix("its sparse file of 1 TB would fill the disk")
def test_files_that_an_untrusted_config_names_are_not_read(server, start, tmp_path):
    with open(tmp_path / "endless", "wb") as file:
        file.truncate(2**40)
    project_config(tmp_path, 'mcp = ["endless"]')
    server.answer(chat_says("Fine"))
    with start("Go") as process:
        try:
            assert finish(process)[:2] == (0, "Fine\n")
        finally:
            process.kill()


@pytest.mark.parametrize("flags", [[], ["--trust"]])
def test_a_projects_config_needs_no_writable_home(server, start, tmp_path, monkeypatch, flags):
    monkeypatch.setenv("XDG_DATA_HOME", __file__)
    project_config(tmp_path, 'allow = ["bash"]')
    server.answer(calls("bash", command="mkdir made"), chat_says("Fine"))
    code, _, err = finish(start(*flags, "Go"))
    assert code == (0 if flags else 3) and (tmp_path / "made").exists() == (
        "this run only" in err
    ) == bool(flags)


@pytest.mark.parametrize(
    ("before", "after", "changes"),
    [
        ("# a\rb\nc\n", "# a\nb\nd\n", ["-# a\rb", "-c", "+# a", "+b", "+d"]),
        ("a\nb\n", "a\r\nc\n", ["-a", "-b", "+a\r", "+c"]),
        ("a\r\nb\r\n", "a\r\nc\r\n", ["-b", "+c"]),
    ],
)
def test_a_diff_shows_changed_line_endings(before, after, changes):
    diff = diff_of(before.encode(), after.encode())
    assert [line.sign + line.text for line in diff if line.sign != " "] == changes


@pytest.mark.parametrize("line", ["sessions list", "models --json", "sessions --all export"])
def test_a_mistyped_command_is_no_prompt(server, monkeypatch, capsys, line):
    monkeypatch.setenv("YOAGENT_BASE_URL", server.url)
    assert main(line.split()) == 2 and not server.requests
    assert "does not take" in capsys.readouterr().err


def test_a_missing_key_gets_advice_that_fits_the_command(start):
    code, _, err = finish(start("-m", "groq:a", "Go"))
    assert (code, err) == (2, "yoagent: No API key for groq. Set GROQ_API_KEY.\n")


@pytest.mark.posix("closes a stream with sh")
@pytest.mark.parametrize(("closed", "out"), [(1, ""), (2, "Fine\n")])
def test_a_stream_may_be_closed(server, start, closed, out):
    server.answer(calls("list_files"), chat_says("Fine"))
    wrapper = ["sh", "-c", f'exec "$@" {closed}>&-', "sh"]
    assert finish(start("Go", wrapper=wrapper))[:2] == (0, out)


@pytest.mark.posix("a folder that is in use cannot be deleted")
def test_a_deleted_folder_is_named(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    tmp_path.rmdir()
    assert main(["sessions"]) == 2 and "folder has been deleted" in capsys.readouterr().err


@pytest.mark.posix("sends POSIX signals")
def test_ctrl_backslash_leaves_no_child(server, start, tmp_path):
    os.mkfifo(tmp_path / "held")
    server.answer(calls("bash", command="sleep 20 > held"))
    process = start("--yes", "Go")
    with open(tmp_path / "held") as pipe:
        process.send_signal(signal.SIGQUIT)
        assert finish(process)[0] == 128 + signal.SIGQUIT and pipe.read() == ""


def test_a_conversation_that_was_killed_shows_each_call_and_goes_on(server, chat):
    server.answer(calls("list_files"), calls("bash", command="touch a"), chat_says("Fine"))
    terminal = chat()
    terminal.say("Go")
    terminal.shows("Allow this?")
    terminal.process.kill()
    terminal.process.wait(30)
    terminal = chat("--continue")
    assert "● List" in terminal.text and "✗ Run touch a · interrupted" in terminal.text
    terminal.say("On", until="Fine")
    assert prompts(server) == ["Go", "On"]


def test_a_narrow_status_line_keeps_its_warning(chat):
    chat("--yes", columns=30).shows("% · never asks")
