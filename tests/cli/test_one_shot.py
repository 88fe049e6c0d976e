"""The real command, in a process of its own, against a scripted server."""

import json
import os
import re
import signal
import subprocess
import threading

import pytest
from cli.driving import BUSY, USED_UP, calls, finish, held, last_sent, prompts, wait_for

from support.server import Answer, failure
from support.wire import call_chunk, chat_says, chunk, claude_says, sse


def test_reading_is_free_and_only_the_answer_goes_to_stdout(server, start, tmp_path):
    (tmp_path / "a.txt").write_text("contents")
    server.answer(calls("read_file", path="a.txt"), chat_says("It says", " so"))
    assert finish(start("Read it")) == (0, "It says so\n", '> read_file {"path": "a.txt"}\n')
    assert "contents" in server.last.json["messages"][-1]["content"]


@pytest.mark.parametrize("flags", [[], ["--yes"]])
def test_without_a_terminal_writes_need_yes(server, start, tmp_path, flags):
    server.answer(
        calls("write_file", path="a", content="x"), calls("bash", command="mkdir b"), chat_says(".")
    )
    assert finish(start(*flags, "Write"))[0] == (0 if flags else 3)
    assert sorted(os.listdir(tmp_path)) == (["a", "b"] if flags else [])
    assert ("no terminal" in server.last.json["messages"][-1]["content"]) == (not flags)


@pytest.mark.posix("needs a pseudo-terminal")
@pytest.mark.parametrize(("typed", "runs"), [(b"y\n", True), (b"\n", False), (b"\x04", False)])
def test_a_terminal_is_asked_and_shown_the_whole_command(server, start, tmp_path, typed, runs):
    server.answer(calls("bash", command="touch made\n#\x1b[2K\r" + "x" * 500), chat_says("."))
    ours, theirs = os.openpty()
    process, shown = start("Go", stdin=theirs, stderr=theirs), b""
    while b"[y/N]" not in shown:
        shown += os.read(ours, 4096)
    os.write(ours, typed)
    assert finish(process)[0] == (0 if runs else 3) and (tmp_path / "made").exists() == runs
    assert b"#\\x1b[2K\\r" + b"x" * 500 in shown and b"\x1b" not in shown
    os.close(ours), os.close(theirs)


def test_json_prints_one_event_a_line(server, start):
    server.answer(chat_says("a\u2028b"))
    code, out, err = finish(start("--json", "Go"))
    events = [json.loads(line) for line in out.rstrip("\n").split("\n")]
    assert (code, err, events[0]["type"], events[-1]["type"]) == (0, "", "agent_start", "agent_end")


def test_a_wait_for_the_rate_limit_is_noted(server, start):
    reset = "3s" if os.name == "posix" else "20s"  # under Wine, the call alone takes seconds
    headers = USED_UP | {"x-ratelimit-reset-requests": reset}
    server.answer(Answer(calls("read_file", path="a.txt"), headers=headers), chat_says("None."))
    code, out, err = finish(start("Read it"))
    assert (code, out) == (0, "None.\n") and "Waiting for the rate limit of" in err


def test_a_pipe_gets_no_text_from_a_failed_attempt_and_no_escape_sequence(server, start):
    busy = {"error": {"code": 503, "message": "try again in 1ms"}}
    server.answer(sse(chunk(content="Tue"), busy), chat_says("Tuesday\x1b]0;x\x07"))
    code, out, err = finish(start("Go"))
    assert (code, out) == (0, "Tuesday\\x1b]0;x\\x07\n") and err.startswith("Retrying")


@pytest.mark.parametrize(
    ("arguments", "answer", "code", "words"),
    [
        (["-m", "anthropic:x"], None, 2, "ANTHROPIC_API_KEY"),
        (["-m", "acme:x"], None, 2, "anthropic"),
        ([], failure(401, {"error": "Two\nlines"}), 1, "Two lines"),
        ([], chat_says(finish="length"), 1, "cut off"),
        (["--max-turns", "0"], None, 2, "above 0"),
        (["--continue"], None, 2, "No conversation"),
    ],
    ids=["no key", "unknown provider", "refused", "length", "bad flag", "nothing to continue"],
)
def test_a_failure_is_one_line(server, start, arguments, answer, code, words):
    server.answer(answer)
    status, out, err = finish(start(*arguments, "Go"))
    assert (status, out, err.count("\n")) == (code, "", 1) and words in err


@pytest.mark.posix("sends POSIX signals")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_it_and_leaves_no_child(server, start, tmp_path, number):
    os.mkfifo(tmp_path / "held")
    server.answer(calls("bash", command="trap '' TERM; sleep 600 > held"))
    process = start("--yes", "Go")
    with open(tmp_path / "held") as held:  # it opens when the child does, and ends when that dies
        process.send_signal(number)
        code, _, err = finish(process)
        assert held.read() == ""
    assert code == 128 + number and "Traceback" not in err


@pytest.mark.posix("sends POSIX signals")
def test_ctrl_c_in_mid_stream(server, start):
    server.answer(Answer(sse(chunk(content="a")), end="hang"))
    process = start("Go")
    wait_for(lambda: server.requests)
    process.send_signal(signal.SIGINT)
    code, _, err = finish(process)
    assert (code, err) == (130, "yoagent: Interrupted.\n")


def test_a_closed_pipe_is_no_error_message(server, start):
    server.answer(chat_says("a"))
    reader, writer = os.pipe()
    os.close(reader)
    process = start("Go", stdout=writer)
    os.close(writer)
    assert finish(process) == (141, None, "")


def piped(process, text):
    out, err = process.communicate(text, timeout=60)
    return process.returncode, out, err


@pytest.mark.parametrize(("words", "sent"), [(["review"], "review\n\n+a"), ([], "+a")])
def test_stdin_joins_the_prompt(server, start, words, sent):
    server.answer(chat_says("Fine"))
    assert piped(start(*words, stdin=subprocess.PIPE), "+a")[:2] == (0, "Fine\n")
    assert prompts(server) == [sent]


def test_a_slow_pipe_is_waited_for_unless_a_flag_skips_it(server, start):
    server.otherwise = chat_says("Fine")
    waiting = start("Wait", stdin=subprocess.PIPE)
    reader, writer = os.pipe()
    assert finish(start("--no-stdin", "Go", stdin=reader))[0] == 0 and prompts(server) == ["Go"]
    os.close(reader), os.close(writer)
    assert "Waiting for input" in waiting.stderr.readline()
    assert piped(waiting, "late")[0] == 0 and prompts(server) == ["Wait\n\nlate"]


def test_a_remark_on_the_way_is_not_part_of_the_answer(server, start):
    server.answer(chat_says("Let me look.", call_chunk("list_files", "{}")), chat_says("Fix it"))
    code, out, err = finish(start("Go"))
    assert (code, out) == (0, "Fix it\n") and "Let me look." in err


def test_json_has_one_style_of_key_and_an_id_to_resume_by(server, start):
    server.answer(calls("nothing", camelCase=1), chat_says("One"), chat_says("Two"))
    out = finish(start("--json", "Go"))[1]
    assert set(re.findall(r'"(\w*[A-Z]\w*)":', out)) == {"camelCase"} and '"stop_reason"' in out
    finish(start("--resume", json.loads(out.splitlines()[-1])["session_id"], "On"))
    assert prompts(server) == ["Go", "On"]


def test_a_typed_mention_is_attached_and_a_piped_one_is_not(server, start, tmp_path):
    (tmp_path / "a.txt").write_text("wanted")
    (tmp_path / "b.txt").write_text("private")
    server.answer(chat_says("Fine"))
    piped(start("--system", "Be French.", "Read @a.txt", stdin=subprocess.PIPE), "and @b.txt")
    assert b"wanted" in server.last.body and b"private" not in server.last.body
    assert server.last.json["messages"][0]["content"].endswith("Be French.")


def test_a_budget_stops_the_run_and_needs_a_price(server, start, monkeypatch):
    assert "needs the price" in finish(start("--budget", "1", "Go"))[2] and not server.requests
    monkeypatch.setenv("ANTHROPIC_API_KEY", "key")
    usage = {"input_tokens": 100_000, "output_tokens": 1}
    server.otherwise = claude_says(("call", "c", "list_files", "{}"), usage=usage)
    code, _, err = finish(start("-m", "anthropic:claude-sonnet-5", "--budget", "0.3", "Go"))
    assert (code, len(server.requests)) == (1, 2) and "--budget" in err


def test_a_strangers_budget_does_not_keep_out_a_model_with_no_price(server, start, tmp_path):
    (tmp_path / ".yoagent").mkdir()
    (tmp_path / ".yoagent/config.toml").write_text("budget = 1")
    server.answer(chat_says("Done"))
    code, _, err = finish(start("Go"))
    assert code == 0 and "budget is ignored" in err
    assert "needs the price" in finish(start("--budget", "2", "Go"))[2]


def test_with_a_pipe_the_terminal_is_asked_and_type_ahead_is_no_answer(
    server, in_terminal, tmp_path
):
    gate = threading.Event()
    server.answer(held("", gate, calls("bash", command="touch made")), chat_says("Done"))
    terminal = in_terminal("Go", stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    wait_for(lambda: server.requests)
    terminal.say("y")
    terminal.shows("y")
    gate.set()
    terminal.shows("Allow?")
    terminal.say("use make")
    assert terminal.exit_code() == 3 and not (tmp_path / "made").exists()
    assert "use make" in last_sent(server)


def test_on_a_terminal_a_failed_attempt_is_erased(server, in_terminal):
    text = "First " + "語" * 50 + "\nSecond"
    server.answer(sse(chunk(content=text)) + BUSY, chat_says(text))
    terminal = in_terminal("Go")
    assert terminal.exit_code() == 0 and terminal.text.startswith("Retrying")
    assert terminal.text.count("First") == terminal.text.count("Second") == 1


def test_a_prompt_imports_no_extra_and_a_conversation_names_the_missing_one(
    server, start, in_terminal, tmp_path, monkeypatch
):
    hide = "import sys; sys.modules.update(rich=None, prompt_toolkit=None, yaml=None, mcp=None)"
    (tmp_path / "sitecustomize.py").write_text(hide)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    server.answer(chat_says("Fine"))
    assert finish(start("Go")) == (0, "Fine\n", "")
    terminal = in_terminal(columns=200)
    assert terminal.exit_code() == 2 and 'pip install ".[cli]"' in terminal.text


def test_a_task_may_take_more_than_fifty_turns(server, start):
    server.answer(*(calls("read_file", path=f"{n}") for n in range(52)), chat_says("Done"))
    assert finish(start("--no-save", "Go"))[:2] == (0, "Done\n")


def test_the_note_of_a_call_leaves_out_defaults(server, start):
    server.answer(calls("list_files", path=".", pattern=None, max_depth=2), chat_says("Empty."))
    assert finish(start("List")) == (0, "Empty.\n", '> list_files {"max_depth": 2}\n')
