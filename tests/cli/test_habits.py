"""The keys and commands of daily use, in a pseudo-terminal."""

from cli.driving import calls, finish, last_sent, prompts, wait_for

from support.wire import chat_says


def test_own_commands_the_editor_and_history_search(server, chat, monkeypatch):
    monkeypatch.setenv("VISUAL", "sed -i s/draft/polished/")
    monkeypatch.setenv("MY_TOKEN", "hunter2")
    server.answer(*map(chat_says, ["First", "Second", "Third"]))
    terminal = chat()
    terminal.say("!echo $((6 * 7)) $MY_TOKEN", until="42 hunter2")
    terminal.type("a draft\x07")
    terminal.shows("a polished")
    terminal.say("", until="First")
    assert "42 [redacted]" in last_sent(server) and last_sent(server).endswith("a polished")
    terminal.say("/tmp is full, why?", until="Second")
    terminal.type("\x12poli")
    terminal.shows("Search: poli")
    terminal.type("\r")
    terminal.say("", until="Third")
    assert prompts(server)[1:] == ["/tmp is full, why?", "a polished"]


def test_a_question_rings_and_a_stopped_command_keeps_its_whole_output(server, chat, tmp_path):
    server.answer(calls("bash", command="seq 101 120; touch ready; sleep 60"), chat_says("Fine"))
    terminal = chat()
    terminal.say("Go")
    terminal.answer("y")
    wait_for((tmp_path / "ready").exists)
    terminal.type("\x1b")
    terminal.shows("Stopped.")
    assert (
        terminal.raw.count(b"\a") == 1 and "120\n" in terminal.text and "105" not in terminal.text
    )
    terminal.type("\x0f")
    terminal.shows("105")
    terminal.say("On", until="Fine")
    assert b"119\\n120" in server.last.body


def test_resume_a_summarys_focus_and_a_level_that_lasts(server, start, chat):
    server.answer(chat_says("word " * 3000), chat_says("Yes"))
    server.otherwise = chat_says("Noted")
    finish(start("The old one"))
    terminal = chat()
    terminal.say("/resume", until="The old one")
    terminal.say("/resume 1", until="Resumed")
    terminal.say("More", until="Yes")
    assert prompts(server) == ["The old one", "More"]
    terminal.say("/compact keep the file names", until="Compacted")
    assert "keep the file names" in last_sent(server)
    terminal.say("/plan", until="· plan")
    terminal.say("/thinking high", until="Thinking is high")
    terminal.quit()
    chat("--continue").shows("thinking high")


def test_a_person_uses_a_skill_that_is_hidden_from_the_model(server, chat, tmp_path):
    folder = tmp_path / ".agents/skills/deploy"
    folder.mkdir(parents=True)
    front = "description: Ships it\ndisable-model-invocation: true"
    (folder / "SKILL.md").write_text(f"---\n{front}\n---\nTag the commit first.")
    server.answer(chat_says("Shipped"))
    terminal = chat()
    terminal.say("/skill", until="Ships it")
    terminal.say("/skill deplyo now", until="The skills are: deploy")
    terminal.say("/skill deploy to staging", until="Shipped")
    assert b"Tag the commit first." in server.last.body and b"to staging" in server.last.body
    assert b"read_skill" not in server.last.body
