"""The real command in a pseudo-terminal."""

import os
import signal
import threading

import pytest
from cli.driving import BUSY, USED_UP, calls, held, last_sent, prompts

from support.server import Answer, failure
from support.wire import PNG, chat_says, chunk, claude_says, sse


@pytest.fixture
def gate():
    yield (event := threading.Event())
    event.set()


def test_markdown_streams_and_typing_steers(server, chat, gate):
    server.answer(held("It is **bold**", gate, chat_says(" indeed.")), chat_says("Shorter."))
    terminal = chat()
    terminal.say("Go")
    terminal.shows("It is bold")
    terminal.say("Be brief")
    terminal.shows("Queued: Be brief")
    gate.set()
    terminal.shows("Shorter.")
    assert prompts(server) == ["Go", "Be brief"]
    assert "› Go\n\n  It is bold indeed.\n\n› Be brief\n\n  Shorter." in terminal.text
    assert b"\x1b[?1049h" not in terminal.raw and b"\x1b[2J" not in terminal.raw


@pytest.mark.parametrize("key", ["\x1b", "\x03"], ids=["Esc", "Ctrl-C"])
def test_a_stop_keeps_the_conversation_and_hands_back_what_was_queued(server, chat, key):
    server.answer(Answer(sse(chunk(content="Half")), end="hang"), chat_says("Whole"))
    terminal = chat()
    terminal.say("Go")
    terminal.shows("Half")
    terminal.say("Next")
    terminal.shows("Queued")
    terminal.type(key)
    terminal.shows("Stopped.")
    terminal.say(" one", until="Whole")
    assert prompts(server) == ["Go", "Next one"] and "Half" in terminal.text
    terminal.type("\x03\x03")
    assert terminal.exit_code() == 0


@pytest.mark.posix("needs a pseudo-terminal")
@pytest.mark.parametrize("how", ["Ctrl-C", "TERM", "hang up"])
def test_no_child_is_left(server, chat, tmp_path, how):
    os.mkfifo(tmp_path / "held")
    server.answer(calls("bash", command="trap '' TERM; sleep 600 > held"))
    terminal = chat("--yes")
    terminal.say("Go")
    with open(tmp_path / "held") as pipe:  # it opens when the child does, and ends when that dies
        if how == "Ctrl-C":
            terminal.type("\x03")
        elif how == "TERM":
            terminal.process.terminate()
            assert terminal.exit_code() == 128 + signal.SIGTERM
        else:
            terminal.hang_up()
            terminal.process.wait(30)
        assert pipe.read() == ""


def test_an_edit_is_a_coloured_diff_that_is_denied_and_then_approved(server, chat, tmp_path):
    (file := tmp_path / "a.txt").write_text("one\ntwo\n")
    edit = calls("edit_file", path="a.txt", old_text="two", new_text="three")
    server.answer(edit, chat_says("As you wish"), edit, chat_says("Done"))
    terminal = chat()
    terminal.say("Go")
    terminal.shows("Allow this?")
    assert (terminal.colour_of("2 - two"), terminal.colour_of("2 + three")) == ("red", "green")
    terminal.answer("ask me tomorrow")
    terminal.shows("As you wish")
    assert "ask me tomorrow" in last_sent(server) and file.read_text() == "one\ntwo\n"
    terminal.say("Again")
    terminal.answer("y")
    terminal.shows("Done")
    assert file.read_text() == "one\nthree\n" and "Edit a.txt · +1 -1" in terminal.text


def test_type_ahead_is_no_answer_and_the_whole_command_is_shown(server, chat, gate, tmp_path):
    command = "touch made #" + "x" * 300 + "\n" * 60 + "echo \\\r\nlast"
    server.answer(held("Wait", gate, calls("bash", command=command)), chat_says("Done"))
    terminal = chat(columns=40)
    terminal.say("Go")
    terminal.shows("Wait")
    terminal.type("y\ry")
    terminal.shows("› y")
    gate.set()
    terminal.shows("Allow this? Scroll up")
    terminal.type("\r")
    terminal.shows("Queued: y", times=2)
    assert "x" * 300 in "".join(terminal.text.split()) and "echo \\\\r" in terminal.text
    terminal.answer("n")
    terminal.shows("Done")
    assert not (tmp_path / "made").exists()


def test_change_model_quit_and_continue(server, other, chat, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "key")
    server.answer(chat_says("Noted"))
    usage = {"input_tokens": 100_000, "output_tokens": 1}
    other.answer(claude_says("Switched", usage=usage))
    terminal = chat()
    terminal.say("Remember", until="Noted")
    terminal.say(f"/model anthropic:claude-sonnet-5 {other.url}", until="The model is now")
    terminal.say("/thinking high", until="thinking high ·")
    terminal.say("Again", until="Switched")
    assert b"Noted" in other.last.body and other.last.json["output_config"]["effort"] == "high"
    assert terminal.text.endswith("/1M tokens · $0.20")
    terminal.quit()

    monkeypatch.delenv("ANTHROPIC_API_KEY")  # so that a fault here cannot reach the vendor
    terminal = chat("--continue", address=False)
    assert "Switched" in terminal.text and "anthropic:claude-sonnet-5" in terminal.text
    terminal.say(f"/model local:default {server.url}", until="The model is now")
    server.answer(chat_says("Continued"))
    terminal.say("More", until="Continued")
    assert prompts(server) == ["Remember", "Again", "More"]


@pytest.mark.parametrize("flags", [[], ["--no-save"]])
def test_rewind_and_new(server, chat, home, flags):
    server.answer(*map(chat_says, ["First", "Second", "Third", "Fourth"]))
    terminal = chat(*flags)
    terminal.say("A", until="First")
    terminal.say("B", until="Second")
    terminal.say("/rewind")
    terminal.shows("Took back")
    terminal.say("2", until="Third")
    assert prompts(server) == ["A", "B2"]
    terminal.say("/new", until="new conversation")
    terminal.say("C", until="Fourth")
    assert prompts(server) == ["C"] and len(list(home.rglob("*.jsonl"))) == (0 if flags else 2)
    assert (home / "data").exists() == (not flags)


def test_other_commands_and_a_failure_leave_it_open(server, chat):
    server.answer(failure(401, {"error": "Bad key"}), chat_says("word " * 3000), chat_says("Yes"))
    server.otherwise = chat_says("The summary")
    terminal = chat(rows=24)
    for line, words in [
        ("/help", "Ctrl-J"),
        ("/tools", "edit_file"),
        ("/cost", "Context"),
        ("/modle", "The nearest is /model"),
        ("/model acme:x", "Unknown provider"),
        ("/etc/hosts is a path", "Bad key"),
        ("Talk", "word word"),
        ("And", "Yes"),
        ("/compact", "Compacted the conversation"),
    ]:
        terminal.say(line, until=words)
    terminal.say("/quit")
    assert terminal.exit_code() == 0 and "--resume" in terminal.text


def test_lines_paste_history_and_attachments(server, chat, tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/my code.ts").write_text("let inside = 1")
    (tmp_path / "shot.png").write_bytes(PNG)
    server.answer(*map(chat_says, ["First", "Second", "Third"]))
    terminal = chat()
    terminal.say("a\\\rb\n\x1b[200~c\rd\x1b[201~", until="First")
    terminal.say("\x1b[A", until="Second")
    assert prompts(server) == ["a\nb\nc\nd"] * 2
    terminal.type("@shot.png, @property and @cod")
    terminal.shows("src/my code.ts")
    terminal.say("\t", until="Third")
    assert b"let inside = 1" in server.last.body and b"data:image/png" in server.last.body


def test_a_retry_leaves_no_doubled_text_and_a_long_reply_is_whole(server, chat, gate):
    lines = [f"n{number} = 0" for number in range(100)]
    pieces = ["Once.\n\nTwice.\n\n```python\n", *(f"{line}\n" for line in lines), "```\nEnd"]
    body = [part for piece in pieces for part in (sse(chunk(content=piece)), 0.003)]
    server.answer(held("Once.\n\nTwice.\n\nTh", gate, BUSY), Answer([*body, chat_says()]))
    terminal = chat(rows=20)
    terminal.say("Go")
    terminal.shows("Twice.")
    gate.set()
    terminal.shows("End")
    terminal.is_idle()
    assert terminal.text.count("Once.") == terminal.text.count("Retrying") == 1
    assert "\n    ".join(lines) in terminal.text


def test_a_wait_for_the_rate_limit_is_shown(server, chat):
    server.answer(Answer(chat_says("First."), headers=USED_UP))
    terminal = chat()
    terminal.say("Go", until="First.")
    terminal.say("Again")
    terminal.shows("Waiting for the rate limit")


@pytest.mark.posix("needs a pseudo-terminal")
def test_no_escape_sequence_gets_through_and_no_color_is_obeyed(
    server, chat, tmp_path, monkeypatch
):
    monkeypatch.setenv("NO_COLOR", "1")
    title = "\x1b]0;owned\x07"
    (tmp_path / f"a{title}").write_text("")
    (tmp_path / "ab").write_text("")
    reply = f"{title} [a](http://x/{title}) [b](http://y) &#x202e;&#12; `c` \x9b2J End"
    server.answer(
        calls(f"bad{title}", path=title),
        calls("write_file", path=title, content=title),
        chat_says(chunk(reasoning_content=title), reply),
    )
    first = chat("--yes")
    first.type("@a")
    first.shows("  ab")
    first.say(" Go", until="End")
    first.quit()
    for terminal in first, chat("--continue"):
        assert "\\x1b]0;owned" in terminal.text and "b (http://y)" in terminal.text
        shown = terminal.raw.decode()
        assert not any(bad in shown for bad in ("\x1b]", "\x07", "\x9b", "\u202e", "\x0c"))
        assert {terminal.colour_of(it) for it in ("http://y", "◆", "● Write")} == {"default"}
