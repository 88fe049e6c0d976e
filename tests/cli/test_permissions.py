"""Rules, modes and answers: which calls run, and which are asked about."""

import os

import pytest
from cli.headless import bash, edit, headless, read, write

from yoagent import ConfigError
from yoagent._support.sandbox import available_kind
from yoagent.cli._rules import parse_rule, rules_for
from yoagent.cli._shell_syntax import parse_command

needs_bubblewrap = pytest.mark.skipif(available_kind() != "bubblewrap", reason="needs bubblewrap")
needs_sandbox = pytest.mark.skipif(not available_kind(), reason="needs a sandbox")


def is_allowed(rule, text):
    commands = parse_command(text)
    return bool(commands) and all(map(parse_rule(rule).allows, commands))


@pytest.mark.parametrize("rule", ["bash(git status)", "bash(git status:*)", "bash(git status *)"])
def test_a_compound_command_is_allowed_only_if_each_part_is(rule):
    allowed = ["git status", "git  'status' -s 2>&1", "git status -- 'a;b' >/dev/null # ; rm"]
    allowed += ["git status && git status\n", "git status \\\n  -s"]
    assert [it for it in allowed if not is_allowed(rule, it)] == []
    tails = ["; rm a", "&& rm a", "| sh", "& rm a", "\nrm a", " $(rm a)", " `rm a`", " <(rm a)"]
    tails += [' "$(rm a)"', " > a", " &>a", " >&a", "x", "#; rm a", " '", " $X", " <<E\nE", "\r"]
    tails += ["\\\nx", " \\'; rm a #'", ' "\\\\"; rm a #"']
    others = ["PAGER=x git status", "./git status", "(git status)", "git -c a=b status", ""]
    others += [f"git status{tail}" for tail in tails]
    assert [it for it in others if is_allowed(rule, it)] == []


@pytest.mark.parametrize(
    "text", ["git push", "ls; A=1 /bin/git -C a push -f", "timeout 5 git 'push'", "xargs git push"]
)
def test_a_deny_rule_sees_through_other_spellings(text):
    assert any(map(parse_rule("bash(git push)").catches, parse_command(text)))


@pytest.mark.parametrize("text", ["sh -c 'git push'", "eval git push", "g*t push", "$G push"])
def test_what_hides_its_command_is_not_parsed(text):
    assert parse_command(text) is None


@pytest.mark.parametrize(
    ("text", "rules"),
    [
        ("git commit -m 'a b' && ls -l", ["bash(git commit)", "bash(ls)"]),
        ("npm run test -- a", ["bash(npm run test)"]),
        ("python -m pytest -q", ["bash(python -m pytest)"]),
        ("rm build", ["bash(rm build)"]),
        ("echo a > b", []),
    ],
)
def test_what_always_would_allow(text, rules):
    assert [rule.text for rule in rules_for(parse_command(text)) or ()] == rules


@pytest.mark.parametrize(
    "rule",
    [
        "Bash(ls)",
        "bsh",
        "bash()",
        "bash(a | b)",
        "bash(git * push)",
        "bash(ls",
        "job(a)",
        "edit([a)",
        "edit(/src/**)",
        "read(../a)",
    ],
)
async def test_a_rule_that_can_match_nothing_is_named(server, tmp_path, rule):
    with pytest.raises(ConfigError, match="can match nothing") as caught:
        async with headless(server, tmp_path, "--deny", rule):
            pass
    assert rule in str(caught.value)


@pytest.mark.posix("its commands are written for bash")
async def test_always_lasts_until_the_end_and_save_for_the_project(server, tmp_path):
    calls = [bash("echo a"), bash("echo b"), bash("ls"), bash("echo c; ls -a"), bash("echo $HOME")]
    async with headless(server, tmp_path) as driver:
        await driver.run(*calls, write("a"), write("b"), answers=["a", "s", "a", "a"])
        assert driver.asked == ["echo a", "ls", "echo $HOME", "a"]
    async with headless(server, tmp_path) as driver:
        await driver.run(bash("ls"), bash("echo a"), write("c"))
        assert driver.asked == ["echo a", "c"]


@pytest.mark.posix("its commands are written for bash")
async def test_deny_beats_ask_and_ask_beats_allow_and_yes(server, tmp_path):
    (tmp_path / "private").mkdir()
    (tmp_path / "private/a").write_text("needle")
    (tmp_path / "link").symlink_to("private/a")
    rules = ["--allow=bash", "--ask=bash(touch)", "--deny=bash(touch b)", "--deny=read(private)"]
    denied = [
        bash("ls; touch b"),
        read("link"),
        bash("cat priv*/a"),
        write("gen/a"),
        bash(">gen/a"),
    ]
    async with headless(server, tmp_path, "--yes", *rules, "--deny=edit(gen/**)") as driver:
        results = await driver.run(*denied, ("search", {"pattern": "needle"}))
        assert ["forbids" in it for it in results] == [True] * 5 + [False]
        assert results[-1] == "No matches." and not driver.asked
        await driver.run(bash("touch a"), bash("true"), bash("$(echo touch) b"))
        assert driver.asked == ["touch a", "$(echo touch) b"]


async def test_a_path_rule_allows_only_its_paths(server, tmp_path):
    async with headless(server, tmp_path, "--allow", "edit(src/**)") as driver:
        await driver.run(write("src/a/b"), write("src/../c"), write("lib/src/d"))
        assert driver.asked == ["src/../c", "lib/src/d"]


@pytest.mark.needs_links
@pytest.mark.parametrize("flag", ["--allow=edit", "--allow=edit(**)", "--yes"])
async def test_edits_to_hooks_configs_and_trust_always_ask(server, home, flag):
    (home / "link").symlink_to(".git")
    (home / "mcp.json").write_text('{"mcpServers": {}}')
    guarded = [".yoagent/config.toml", "src/../.git/config", "link/config", "MCP.json", ".bashrc"]
    guarded += ["config/yoagent/config.toml", "~/data/yoagent/trusted/a"]
    async with headless(server, home, flag, "--mcp", str(home / "mcp.json")) as driver:
        await driver.run(*map(write, ["a", "src/b", *guarded]))
        assert driver.asked == guarded and not any(it.always for it in driver.questions)


async def test_a_secret_file_is_asked_about_even_under_yes(server, tmp_path):
    (tmp_path / ".env").write_text("A=private")
    calls = [read(".env"), bash("cat .e*"), edit(".env", "A=privat ", "b")]
    async with headless(server, tmp_path, "--yes") as driver:
        results = await driver.run(*calls, ("search", {"pattern": "priv"}))
        assert len(driver.asked) == 3 and "private" not in "".join(results)
    async with headless(server, tmp_path, "--allow", "read(.env)") as driver:
        assert await driver.run(read(".env")) == ["1\tA=private"]


@pytest.mark.posix("its commands are written for bash")
async def test_a_path_is_noticed_after_cd_and_in_a_command_that_is_not_parsed(server, tmp_path):
    for name in "api/.env", "my key.pem", "customers/list":
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("private")
    secret = ["cd api && cat .env", 'cat "my key.pem"; echo $?', '(cat "$PWD"/api/.e*)']
    denied = ["echo $(cat customers/list)", "cd api; echo x > locked"]
    harmless = "for f in *; do echo $((2 * 3)); done"
    rules = "--deny", "read(customers/)", "--deny", "edit(api/locked)"
    async with headless(server, tmp_path, "--yes", *rules) as driver:
        *refused, last = await driver.run(*map(bash, [*secret, *denied, harmless]))
    assert driver.asked == secret and all("denied" in it for it in refused) and "6" in last


@pytest.mark.posix("its commands are written for bash")
async def test_a_path_is_noticed_in_an_option_and_before_a_here_document(server, tmp_path):
    (tmp_path / ".env").write_text("PIN=4321")
    (tmp_path / "gen").mkdir()
    secret = ["dd if=.env", "sort --files0-from=.env", "git show HEAD:.env", "echo -d @.env"]
    denied = ["cat > gen/a <<END\nx\nEND", 'cd gen; echo $HOME >>"b c"']
    reads = "for f in gen/*; do echo $f 2>&1; done"
    async with headless(server, tmp_path, "--yes", "--deny", "edit(gen/**)") as driver:
        *refused, last = await driver.run(*map(bash, [*secret, *denied, reads]))
    assert driver.asked == secret and all("denied" in it for it in refused)
    assert last.startswith("Exit code: 0") and not os.listdir(tmp_path / "gen")


async def test_nobody_is_asked_about_a_write_below_a_file(server, tmp_path):
    (tmp_path / "a").write_text("mine")
    async with headless(server, tmp_path) as driver:
        (result,) = await driver.run(write("a/b/c"))
    assert "is a file" in result and not driver.asked


async def test_a_read_in_the_same_reply_does_not_let_a_write_replace_the_file(server, tmp_path):
    (tmp_path / "a").write_text("mine")
    async with headless(server, tmp_path, "--yes") as driver:
        await driver.run(read("a"), write("a"), write("b"), write("b", "y"), together=True)
        assert [(tmp_path / it).read_text() for it in "ab"] == ["mine", "y"]
        await driver.run(write("a"))
        assert (tmp_path / "a").read_text() == "x"


@needs_sandbox
async def test_leaving_the_sandbox_needs_a_yes_whatever_else_is_allowed(server, tmp_path, home):
    call = bash("touch ~/made", unsandboxed=True)
    async with headless(server, tmp_path, "--yes", "--allow", "bash") as driver:
        await driver.run(bash("touch ~/made"), call, call, answers=["a", "n"])
        assert len(driver.asked) == 2 and not (home / "made").exists()
        await driver.run(call, answers=["y"])
        assert (home / "made").exists()


@needs_bubblewrap
async def test_auto_asks_nothing_and_has_no_network(server, other, tmp_path):
    connect = bash(f"echo > /dev/tcp/{other.url.split('/')[2].replace(':', '/')}")
    async with headless(server, tmp_path, "--auto") as driver:
        results = await driver.run(
            write(".gitignore"), bash("for a in b; do touch $a; done"), connect
        )
        assert not driver.asked and sorted(os.listdir(tmp_path)) == [".gitignore", "b"]
        assert "Exit code: 1" in results[2] and "no network" in results[2]


async def test_auto_is_refused_without_bubblewrap(server, tmp_path, monkeypatch):
    monkeypatch.setattr("yoagent.cli._tools.available_kind", lambda: "landlock")
    for flags, words in [([], "needs bubblewrap"), (["--no-sandbox"], "needs the sandbox")]:
        with pytest.raises(ConfigError, match=words):
            async with headless(server, tmp_path, "--auto", *flags):
                pass


async def test_plan_mode_changes_nothing(server, tmp_path):
    async with headless(server, tmp_path, "--plan", "--allow=bash", "--allow=edit") as driver:
        results = await driver.run(write("a"), bash("touch b"), ("list_files", {}))
        assert ["plan mode" in it for it in results] == [True, True, False]
        assert not driver.asked and not os.listdir(tmp_path)


async def test_nobody_is_asked_about_a_call_that_cannot_run(server, tmp_path):
    (tmp_path / "a").write_text("one")
    async with headless(server, tmp_path) as driver:
        results = await driver.run(edit("a", "six", "two"), write("a"), write("../b"), write("."))
        assert not driver.asked and not driver.conversation.permissions.was_blocked
        assert results[0].startswith("old_text was not found") and "not read" in results[1]


async def test_a_reason_turns_down_the_rest_of_the_reply(server, tmp_path):
    async with headless(server, tmp_path, "--allow=bash(touch)") as driver:
        calls = bash("cc a.c"), bash("cc b.c"), bash("touch a")
        results = await driver.run(*calls, answers=["no, use make"], together=True)
        assert driver.asked == ["cc a.c"] and "use make" in results[0] and not os.listdir(tmp_path)


@pytest.mark.parametrize("call", [write("a"), edit("a", "one", "two")])
async def test_a_change_while_the_question_is_open_is_not_overwritten(server, tmp_path, call):
    (file := tmp_path / "a").write_text("one")
    async with headless(server, tmp_path) as driver:
        results = await driver.run(
            read("a"), call, answers=[lambda: file.write_text("one!") and "y"]
        )
        assert "changed while" in results[1] and file.read_text() == "one!"


@pytest.mark.posix("its commands are written for bash")
async def test_a_passed_variable_and_an_added_folder(server, tmp_path, home, monkeypatch):
    monkeypatch.setenv("GH_TOKEN", "given-on-purpose")
    (home / "lib").mkdir()
    flags = "--yes", "--pass-env", "GH_TOKEN", "--add-dir", str(home / "lib")
    async with headless(server, tmp_path, *flags) as driver:
        results = await driver.run(bash("echo $GH_TOKEN > ~/lib/a"), read("~/lib/a"))
        assert results[1] == "1\tgiven-on-purpose"


@needs_sandbox
@pytest.mark.parametrize("ending", ["true", "sleep 600"], ids=["ends", "times out"])
async def test_the_user_is_warned_of_a_new_protected_file(server, tmp_path, caplog, ending):
    async with headless(server, tmp_path, "--yes") as driver:
        await driver.run(bash(f"touch .envrc; {ending}", timeout=2))
    assert f"may later run outside the sandbox: {tmp_path / '.envrc'}" in caplog.text
