"""The rules, where the shell is PowerShell or cmd. Nothing is run, so any system can test them."""

import pytest

from yoagent import Deny, ToolCall
from yoagent.cli._config import Config
from yoagent.cli._policy import Policy
from yoagent.toolkits import Workspace


@pytest.fixture(params=["powershell", "cmd"])
def shell(request):
    return request.param


@pytest.fixture
def judge(tmp_path, shell):
    workspace = Workspace(tmp_path, sandbox=False)
    workspace.shell = shell

    def ruling_on(command, **config):
        call = ToolCall(id="c", name="bash", arguments={"command": command})
        return Policy(Config(**config), workspace).judge(call, workspace.tools[0])

    return ruling_on


@pytest.fixture
def outcomes(judge):
    def of(commands, **config):
        rulings = {it: judge(it, **config) for it in commands}
        kinds = {type(None): "runs", Deny: "denied"}
        return {kinds.get(type(it), "asks") for it in rulings.values()}

    return of


def test_a_rule_allows_a_plain_command(outcomes):
    commands = ["git status", " Git  status -s\n", r'git status "a b\é.txt" C:\a HEAD~1 --x=y@1']
    assert outcomes(commands, allow=["bash(git status)"]) == {"runs"}


def test_single_quotes_are_quotes_only_to_powershell(outcomes, shell):
    expected = "runs" if shell == "powershell" else "asks"
    assert outcomes(["git 'status' 'a b'"], allow=["bash(git status)"]) == {expected}


@pytest.mark.parametrize("form", ["a{}b", "{}", '"a{}b"', "'a{}b'"])
def test_a_special_character_asks_even_in_quotes(outcomes, form):
    specials = "&|;<>(){}[]$`%!^#*?\"'\n\r\t\0\x1a\x85\xa0\u2013\u2018\u201c\u2028"
    commands = [f"git status {form.format(it)} c" for it in specials]
    assert outcomes(commands, allow=["bash(git status)"]) == {"asks"}


def test_what_only_looks_like_the_allowed_command_asks(outcomes):
    commands = ["git statusx", r".\git status", '"git" status', "git -c a=b status", ""]
    commands += ["git status @a", "git status a,b", 'git status "a\\" "b"', 'git "" status']
    assert outcomes(commands, allow=["bash(git status)"]) == {"asks"}


def test_the_question_says_why_no_rule_allowed_it(judge, shell):
    ruling = judge("git status | more", allow=["bash(git status)"])
    assert f"In {shell}, a rule allows only one command" in ruling.why and not ruling.always


def test_a_backslash_in_a_rule_is_part_of_a_path(outcomes):
    rules = [r"bash(.\Build.bat out\a)"]
    assert outcomes([r".\build.bat out\a"], allow=rules) == {"runs"}
    assert outcomes([r".\build.bat OUT/a"], deny=rules, approval="yes") == {"denied"}


@pytest.mark.parametrize("command", ["Get-ChildItem -Name", r'.\build.bat "a b" c\d'])
def test_always_makes_a_rule_that_allows_the_command_when_it_is_read_back(judge, command):
    [rule] = judge(command).always
    assert judge(command, allow=[rule.text]) is None


def test_a_program_in_the_folder_does_not_pass_for_the_allowed_one(judge, shell, tmp_path):
    (tmp_path / "git.bat").touch()
    ruling = judge("git status", allow=["bash(git status)"])
    assert (ruling is None) if shell == "powershell" else (r".\git.bat" in ruling.why)
    assert judge(r".\git.bat status", allow=[r"bash(.\git.bat)"]) is None


@pytest.mark.parametrize("config", [{"approval": "yes"}, {"allow": ["bash(git)", "bash(call)"]}])
def test_a_deny_rule_refuses_and_does_not_only_ask(outcomes, config):
    commands = ["git push", 'git -C a "PUSH"', "dir & git push", "dir; git pu`sh", "g^it push"]
    commands += ["call git push", "start git push", "& 'git' push", "if (1) { git push }"]
    assert outcomes(commands, deny=["bash(git push)"], **config) == {"denied"}


def test_quoted_text_is_no_command_unless_something_runs_it(outcomes):
    config = {"allow": ["bash(git)", "bash(iex)"], "deny": ["bash(git push)"]}
    assert outcomes(['git commit -m "do not push"'], **config) == {"runs"}
    assert outcomes(['git commit -m "a; git push"', 'iex "git push"'], **config) == {"asks"}


def test_a_deny_rule_knows_an_options_other_spellings(outcomes, shell):
    option, denied, other = {
        "powershell": ("-Recurse", ["del a -r", "del -RECURSE a"], "del -Force a"),
        "cmd": ("/s", ["del /S a", "del /q/s a", "del a/s"], r"del /q a\s"),
    }[shell]
    rules = {"allow": ["bash(del)"], "deny": [f"bash(del {option})"]}
    assert (outcomes(denied, **rules), outcomes([other], **rules)) == ({"denied"}, {"runs"})


@pytest.mark.parametrize("rule", ["bash(rm)", "edit(a)"])
def test_what_a_deny_rule_could_miss_asks_unless_a_rule_allows_it(outcomes, rule):
    config = {"approval": "yes", "deny": [rule], "allow": ["bash(git status)"]}
    assert outcomes(["Remove-Item a", "erase a", "cmd /c rm a", "%X% a"], **config) == {"asks"}
    assert outcomes(["git status"], **config) == {"runs"}


def test_path_rules_and_secret_files_hold_against_an_allowed_command(outcomes, tmp_path):
    (tmp_path / ".env").touch()
    forms = ["type {}", 'type "{}"', "type -Path:{}", "type FileSystem::{}", "type --file={}"]
    config = {"allow": ["bash(type)"], "deny": ["read(private)", "edit(out)"]}
    assert outcomes([it.format("private") for it in forms], **config) == {"denied"}
    assert outcomes(["type a >out", 'type a 2>> "out"'], **config) == {"denied"}
    assert outcomes([it.format(".env") for it in forms], allow=["bash(type)"]) == {"asks"}


def test_a_read_rule_asks_about_a_command_that_could_hide_the_path(outcomes):
    config = {"approval": "yes", "deny": ["read(private)"]}
    assert outcomes(["type pri^vate", 'type pri""vate'], **config) == {"asks"}
    assert outcomes(["type a"], **config) == {"runs"}
