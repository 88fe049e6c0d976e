"""Undo restores what the agent changed, and nothing else."""

import asyncio
import os
from pathlib import Path
from unittest import mock

import pytest
from cli.driving import calls, last_sent, prompts, wait_for
from cli.headless import bash, edit, headless, read, shell, tree_of, write

from yoagent import ConfigError, LimitError, Session, messages_from_json
from yoagent._support.git import GitError
from yoagent._support.places import data_folder
from yoagent._support.sandbox import available_kind
from yoagent.cli._snapshots import Change, SnapshotStore, Version
from yoagent.cli._steps import steps_in
from yoagent.cli._undo import Restored, undo

from support.wire import chat_says, claude_says

pytestmark = pytest.mark.needs_git

LINES = "".join(f"line {number}\n" for number in range(20))


@pytest.fixture
def project(tmp_path):
    """A repository with staged, unstaged, untracked and ignored work in it."""
    (tmp_path / "text").write_text(LINES)
    shell(
        tmp_path,
        r"""git init -q; mkdir -p src empty build lib; printf 'a\r\nb\r\n' > src/crlf
        printf '* text=auto\n' > .gitattributes; printf 'build/\n*.local\n' > .gitignore
        printf '\0\377' > binary; echo run > run.sh; chmod +x run.sh; ln -s text link
        echo kept > kept.local; git add -A 2>&1; git add -f kept.local; git commit -qm one
        echo staged > staged; git add staged; echo more >> staged; echo new > 'un tracked'
        echo mine > my.local; echo made > build/out; git init -q lib; echo inner > lib/a""",
    )
    return tmp_path


async def test_everything_that_a_command_did_is_restored_and_git_is_untouched(server, project):
    before = tree_of(project)
    havoc = """rm -r src binary 'un tracked' .gitignore; echo x | tee staged kept.local lib/a
        chmod -x run.sh; ln -sf run.sh link; mkdir -p new/deep bare/bare; touch new/deep/a empty/a
        rm text; mkdir text; touch text/a"""
    async with headless(server, project, "--yes") as driver:
        await driver.run(
            bash(havoc), edit("my.local", "mine", "x"), write("a/b/c"), bash("rm a/b/c")
        )
        assert tree_of(project) != before
        driver.conversation.undo()
        assert tree_of(project) == before
        with pytest.raises(ConfigError, match="nothing to undo"):
            driver.conversation.undo()
        await driver.run()
        assert "undid" in prompts(server)[-1]


@pytest.mark.parametrize(
    "command",
    [
        "mv src moved; ln -s moved src",
        "rm -r src; echo other > lib/crlf; ln -s lib src",
        "rm text; mkdir text",
    ],
)
async def test_a_path_that_became_another_kind_of_thing_is_restored(server, project, command):
    before = tree_of(project)
    async with headless(server, project, "--yes") as driver:
        await driver.run(bash(command), bash("echo later >> staged"))
        driver.conversation.undo()
    assert tree_of(project) == before


@pytest.mark.parametrize(
    "then", [write("made/a"), bash("rmdir made; touch made"), bash("rmdir made; ln -s src made")]
)
async def test_an_empty_folder_that_was_made_goes_whatever_came_of_it(server, project, then):
    before = tree_of(project)
    async with headless(server, project, "--yes") as driver:
        await driver.run(bash("mkdir made"), then)
        driver.conversation.undo()
    assert tree_of(project) == before


@pytest.mark.parametrize(
    ("set_up", "commands"),
    [
        ("ln -s text lib/inner; mkdir -p bare/inner/deep", ["rm -r bare; ln -s lib bare"]),
        ("mkdir -p bare/other; sleep 0.1", ["mv src bare"]),
        ("true", ["rm link; mkdir -p link/a", "rmdir link/a", "touch link/b", "rm -r link"]),
    ],
    ids=["a link beyond a link", "moved beside an empty folder", "a folder that came and went"],
)
async def test_folders_cause_no_false_conflict_or_leftover(server, project, set_up, commands):
    shell(project, set_up)
    before = tree_of(project)
    async with headless(server, project, "--yes") as driver:
        await driver.run(*map(bash, commands))
        driver.conversation.undo()
    assert tree_of(project) == before


async def test_commands_are_watched_where_the_user_has_linked_a_tracked_folder(server, project):
    shell(project, "mv src moved; ln -s moved src")
    async with headless(server, project, "--yes") as driver:
        await driver.run(bash("rm text"))
        assert driver.conversation.undo().files == [project / "text"]


async def test_the_users_own_edits_stay(server, project):
    def edit_meanwhile():
        (project / "staged").write_text("while asked")
        return "y"

    async with headless(server, project) as driver:
        await driver.run(bash("sed -i 's/line 2$/theirs/' text"), answers=[edit_meanwhile])
        shell(project, "sed -i 's/line 17/mine/' text; echo later > later")
        assert driver.conversation.undo().files == [project / "text"]
    assert (project / "text").read_text() == LINES.replace("line 17", "mine")
    assert (project / "staged").read_text() == "while asked" and (project / "later").exists()


async def test_what_the_user_wrote_while_a_command_ran_is_kept(server, project):
    async def type_meanwhile():
        while not (project / "build/started").exists():
            await asyncio.sleep(0.01)
        shell(project, "echo mine | tee -a text src/idea src/lost; touch build/typed")

    waits = bash("touch build/started; until [ -e build/typed ]; do sleep 0.01; done")
    before = tree_of(project / "src")
    async with headless(server, project, "--yes", "--no-save") as driver:
        overwrites = bash("echo theirs > text; rm src/lost")
        await asyncio.gather(driver.run(waits, overwrites), type_meanwhile())
        _, restored = driver.conversation.rewind(1)
    assert (project / "text").read_text() == LINES and tree_of(project / "src") == before
    kept = {it.name: it.read_text() for it in restored.copies.rglob("*") if it.is_file()}
    mine = {"text.~1~": f"{LINES}mine\n", "idea": "mine\n", "lost": "mine\n"}
    assert kept == {"text": "theirs\n", **mine}
    assert restored.copies.name in restored.note_on_copies


async def test_the_file_tools_own_changes_need_no_copies(server, project):
    async with headless(server, project, "--yes") as driver:
        await driver.run(write("new"), bash("true"))
        assert driver.conversation.undo() == Restored([project / "new"], copies=None)


@pytest.mark.parametrize("mine", ["sed -i s/theirs/mine/ text", "echo mine >> new", "rm text"])
async def test_undo_stops_before_it_would_overwrite_the_users_change(server, project, mine):
    async with headless(server, project, "--yes") as driver:
        await driver.run(edit("text", "line 2\n", "theirs\n"), write("new"), bash("rm binary"))
        shell(project, mine)
        before = tree_of(project)
        for take_back in driver.conversation.undo, lambda: driver.conversation.rewind(1):
            with pytest.raises(ConfigError, match=f"your own change to .*{mine.split()[-1]}"):
                take_back()
        driver.conversation.rewind(1, keep_files=True)
        assert tree_of(project) == before and not driver.conversation.agent.messages


@pytest.mark.parametrize("mine", ["echo mine > text/idea", "rm -r src; echo mine > src"])
async def test_undo_touches_nothing_where_the_users_file_is_in_the_way(server, project, mine):
    async with headless(server, project, "--yes") as driver:
        await driver.run(bash("rm text src/crlf binary; mkdir text; touch new"))
        shell(project, mine)
        before = tree_of(project)
        with pytest.raises(ConfigError, match="Nothing was undone"):
            driver.conversation.undo()
    assert tree_of(project) == before


async def test_undo_goes_back_a_prompt_at_a_time_after_a_restart_and_outside_git(server, tmp_path):
    async with headless(server, tmp_path, "--yes") as driver:
        for number in "123":
            await driver.run(bash(f"echo {number} >> a"))
        await driver.run(read("a"))
        path = driver.conversation.session.path
    async with headless(server, tmp_path, session=Session.open(path)) as driver:
        driver.conversation.undo()
        assert (tmp_path / "a").read_text() == "1\n2\n"
        driver.conversation.rewind(3)
        assert (tmp_path / "a").read_text() == "1\n"


async def test_the_model_hears_of_an_undo_in_its_own_paths(server, tmp_path, monkeypatch):
    async with headless(server, tmp_path, "--yes") as driver:
        await driver.run(write("src/a"))
        monkeypatch.chdir(tmp_path.parent)  # an editor may start the process anywhere
        driver.conversation.undo()
        await driver.run()
    assert "to these files: src/a" in prompts(server)[-1]


async def test_an_undo_outlasts_a_restart_and_the_rewind_of_a_later_prompt(server, tmp_path):
    async with headless(server, tmp_path, "--yes") as driver:
        await driver.run(write("a"))
        await driver.run()
        driver.conversation.undo()
        path = driver.conversation.session.path
    async with headless(server, tmp_path, session=Session.open(path)) as driver:
        assert not driver.conversation.steps()
        driver.conversation.rewind(1)
        assert not driver.conversation.steps()
        await driver.run()
        await driver.run()
    assert sum("undid" in it for it in prompts(server)) == 1


@pytest.mark.parametrize("flags", [[], ["--no-save"]])
async def test_a_rewind_gives_no_money_back(server, tmp_path, monkeypatch, flags):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "key")
    server.otherwise = claude_says(".", usage={"input_tokens": 100_000})
    flags = ["-m", "anthropic:claude-sonnet-5", "--budget", "0.3", *flags]
    async with headless(server, tmp_path, *flags) as driver:
        conversation = driver.conversation
        for _ in range(2):
            await conversation.run(conversation.message(["Go"]))
            conversation.rewind(1)
        if session := conversation.session:
            conversation.switch_to(None)
            conversation.switch_to(Session.open(session.path))
        with pytest.raises(LimitError, match="budget"):
            await conversation.run(conversation.message(["Go"]))
    assert len(server.requests) == 2


def age_snapshots(days):
    for path in (data_folder() / "snapshots").rglob("*"):
        then = path.stat().st_mtime - days * 86_400
        os.utime(path, (then, then))


async def test_copies_go_once_they_have_not_been_needed_for_thirty_days(server, tmp_path):
    for name in "used", "left":
        (tmp_path / name).mkdir()
        shell(tmp_path / name, "echo old > old; echo lasting > lasting")
        async with headless(server, tmp_path / name, "--yes") as driver:
            await driver.run(bash("rm old"))
            if name == "used":
                first = driver.conversation.steps()
    age_snapshots(20)
    async with headless(server, tmp_path / "used", "--yes") as driver:
        await driver.run(bash("rm lasting"))
        second = driver.conversation.steps()
    age_snapshots(20)
    async with headless(server, tmp_path / "used") as driver:
        assert undo(driver.conversation.files, second).files == [tmp_path / "used/lasting"]
        with pytest.raises(ConfigError, match="kept for 30 days"):
            undo(driver.conversation.files, first)
    assert len(list((data_folder() / "snapshots").glob("*/objects"))) == 1


def test_a_new_conversation_ends_the_last_ones_jobs(server, chat, tmp_path):
    job = "trap 'touch ended; exit' TERM; touch began; while sleep 0.05; do :; done"
    server.answer(calls("bash", command=job, background=True), chat_says("Begun"))
    terminal = chat("--yes", "--no-sandbox")
    terminal.say("Go", until="Begun")
    terminal.is_idle()
    wait_for((tmp_path / "began").exists)
    terminal.say("/new", until="new conversation")
    wait_for((tmp_path / "ended").exists)


async def test_one_failed_snapshot_is_reported_and_the_next_is_taken(server, tmp_path, caplog):
    async with headless(server, tmp_path, "--yes") as driver:
        with mock.patch.object(SnapshotStore, "snapshot", side_effect=GitError("no room")):
            await driver.run(bash("touch a"))
        await driver.run(bash("touch b"))
        assert "no room" in caplog.text and driver.conversation.undo().files == [tmp_path / "b"]


def test_the_first_format_of_a_step_is_read():
    saved = Path(__file__).parents[1] / "fixtures/file-changes-v1.json"
    (step,) = steps_in(messages_from_json(saved.read_bytes()))
    empty = Version("100644", "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391")
    assert step.changes == [Change("/project/a", None, empty)]


async def test_a_command_that_timed_out_can_be_undone(server, tmp_path):
    async with headless(server, tmp_path, "--yes", "--no-sandbox", "--no-save") as driver:
        await driver.run(bash("touch a; sleep 60", timeout=1))
        assert driver.conversation.undo().files == [tmp_path / "a"]


@pytest.mark.skipif(available_kind() != "bubblewrap", reason="needs bubblewrap")
def test_a_thirty_step_fix_asks_nothing_under_auto_and_is_undone(server, chat, project):
    (project / "prices.py").write_text("def total(items):\n    return sum(items[1:])\n")
    (project / "check.py").write_text("from prices import total\nassert total([1, 2]) == 3\n")
    shell(project, "git add prices.py check.py; git commit -qm prices prices.py check.py")
    check = bash("python3 -BS check.py")
    steps = [
        ("list_files", {}),
        bash("git --no-optional-locks status -s && git log --oneline"),
        check,
    ]
    steps += [("search", {"pattern": "total", "context": 1}), read("prices.py"), read("check.py")]
    for number in range(5):
        note = f"notes/{number}.md"
        steps += [
            write(note, "Try"),
            edit(note, "Try", "Tried"),
            read(note),
            bash(f"cat {note} >> text"),
        ]
    steps += [edit("prices.py", "items[1:]", "items"), bash("rm -r src; mv binary moved")]
    steps += [bash("for f in *.py; do echo '# ok' >> $f; done"), check]
    assert len(steps) == 30
    server.answer(*(calls(name, **arguments) for name, arguments in steps), chat_says("Fixed"))
    before = tree_of(project)
    terminal = chat("--auto")
    terminal.say("Fix the total")
    for count in range(1, 31):  # each step has its own time limit
        wait_for(lambda: terminal.text and len(server.requests) > count, lambda: terminal.text)  # noqa: B023
    terminal.shows("Fixed")
    terminal.is_idle()
    assert last_sent(server) == "Exit code: 0" and b"Allow" not in terminal.raw
    terminal.say("/diff", until="+     return sum(items)")
    terminal.say("/undo", until="Restored")
    assert tree_of(project) == before
