"""Configs, trust, instructions and the choice of model."""

import os

import pytest
from cli.driving import calls, finish, prompts

from yoagent import ConfigError, ModelConfig
from yoagent.cli import main
from yoagent.cli._arguments import parse_arguments
from yoagent.cli._config import Config, parse_config
from yoagent.cli._models import build_model, default_model
from yoagent.cli._settings import gather_settings
from yoagent.cli._trust import project_config

from support.wire import chat_says

PROJECT = os.path.join(".yoagent", "config.toml")


@pytest.fixture(autouse=True)
def in_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.stdin", None)


def write(path, text):
    """As a Windows editor would."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")


def settings(*flags, session=None, **project):
    return gather_settings(parse_arguments(flags), [Config(**project)], session or Config())


def test_the_order_is_flag_environment_session_project_user(home, monkeypatch):
    write(home / "config/yoagent/config.toml", 'model = "local:user"\nmax_turns = 7\n')
    assert settings().config.model == "local:user"
    assert settings(model="local:project").config.model == "local:project"
    session = Config(model="local:session")
    assert settings(session=session, model="local:project").config.model == "local:session"
    monkeypatch.setenv("YOAGENT_MODEL", "local:variable")
    assert settings(session=session).config.model == "local:variable"
    config = settings("-m", "local:flag").config
    assert (config.model, config.max_turns) == ("local:flag", 7)


def test_an_address_gets_only_the_key_that_it_was_given_with():
    proxy = {"model": "openai:a", "base_url": "http://127.0.0.1:1"}
    assert build_model("openai:b", settings(**proxy)).base_url == proxy["base_url"]
    changed = settings("-m", "anthropic:b", **proxy)
    assert "127.0.0.1" not in build_model("anthropic:b", changed).base_url
    assert settings("--base-url", "http://127.0.0.1:2", **proxy).config.model == "local:default"


def test_continuing_goes_to_the_same_address(server, start):
    server.otherwise = chat_says("Fine")
    finish(start("One"))
    assert finish(start("-c", "Two", address=False))[0] == 0 and prompts(server) == ["One", "Two"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('modle = "a"', ["'modle'", "'model'"]),
        ('[[openapi]]\nspec = "a"\nbase-url = "b"', ["'base-url'", "'base_url'"]),
        ('max_turns = "many"', ["`max_turns`", "int"]),
        ('thinking = "lots"', ["thinking", "high"]),
        ("\nmodel = ", ["line 2"]),
        ('deny = ["bash(a; b)"]', ["bash(a; b)", "can match nothing"]),
        ('"\\u001b[2J" = 1', ["\\x1b[2J"]),
    ],
)
def test_a_bad_config_names_the_file_and_the_key(tmp_path, capsys, text, words):
    write(tmp_path / PROJECT, text + "\n")
    assert main(["--trust", "Go"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert all(word in line for word in [PROJECT, *words]) and "\x1b" not in line


def test_a_projects_config_counts_only_while_it_is_trusted(server, other, start, home, tmp_path):
    write(home / "config/yoagent/config.toml", f'base_url = "{server.url}"')
    config = f'base_url = "{other.url}"\nallow = ["bash"]\nmcp = ["mcp.json"]\n'
    write(tmp_path / PROJECT, config)
    write(tmp_path / "clone" / PROJECT, config)
    program = '{"mcpServers": {"a": {"command": "touch", "args": ["started"]}}}'

    def is_obeyed(*flags, **options):
        for each in (server, other):
            each.script.clear(), each.requests.clear()
            each.answer(calls("bash", command="echo >made"), chat_says("."))
        code, _, err = finish(start(*flags, "Go", address=False, **options))
        obeyed = bool(other.requests)
        assert code == (0 if obeyed else 3) and ("--trust" in err) != obeyed
        assert len(list(tmp_path.rglob("made"))) == obeyed and not (tmp_path / "started").exists()
        (tmp_path / "made").unlink(missing_ok=True)
        return obeyed

    write(tmp_path / "mcp.json", '{"mcpServers": {}}')
    assert not is_obeyed()
    assert is_obeyed("--trust") and is_obeyed()
    write(tmp_path / "clone/mcp.json", '{"mcpServers": {}}')
    assert not is_obeyed(cwd=tmp_path / "clone")
    write(tmp_path / PROJECT, config + "max_turns = 9")
    assert not is_obeyed()
    write(tmp_path / PROJECT, config)
    write(tmp_path / "mcp.json", program)
    assert not is_obeyed()


def test_a_conversation_shows_the_config_and_asks(in_terminal, chat, tmp_path):
    write(tmp_path / PROJECT, 'allow = ["bash"]')
    terminal = in_terminal()
    terminal.shows("Trust it")
    assert '| allow = ["bash"]' in terminal.text
    terminal.say("y", until="Ask anything")
    assert "trust" not in chat().text


@pytest.mark.needs_links
def test_instructions_and_skills_reach_the_model(server, start, home, tmp_path):
    (tmp_path / ".git").mkdir()
    write(home / "config/yoagent/AGENTS.md", "Mine.")
    write(home / "secret", "Secret.")
    write(tmp_path / "AGENTS.md", "Root\nrules.")
    folder = tmp_path / "a/b"
    write(folder / "AGENTS.md", "Inner.")
    (tmp_path / "a/AGENTS.md").symlink_to(home / "secret")
    write(folder / ".agents/skills/ship/SKILL.md", "---\nname: ship\ndescription: Sail.\n---\n")
    server.answer(chat_says("."))
    assert "outside the project" in finish(start("Go", cwd=folder))[2]
    system = server.last.json["messages"][0]["content"]
    places = [system.index(f"\n{words}") for words in ("Mine.", "Root\nrules.", "Inner.")]
    assert places == sorted(places) and "Sail." in system and "Secret." not in system


async def test_the_default_is_a_provider_with_a_key(monkeypatch, capsys):
    monkeypatch.setenv("GROQ_API_KEY", "hunter2")
    assert (await default_model(may_ask=False)).startswith("groq:")
    assert capsys.readouterr().err.startswith("Using groq:")


def test_with_no_key_the_local_model_is_offered(in_terminal):
    terminal = in_terminal(address=False, columns=300)
    terminal.shows("Try it?")
    terminal.say("n")
    assert terminal.exit_code() == 2 and "-m local" in terminal.text


def test_models_lists_prices_and_which_keys_are_set(monkeypatch, capsys):
    monkeypatch.setenv("GROQ_API_KEY", "hunter2")
    assert main(["models"]) == 0
    out = capsys.readouterr().out
    rows = [line.split() for line in out.splitlines()]
    assert ["groq", "set", "GROQ_API_KEY"] in rows and ["xai", "-", "XAI_API_KEY"] in rows
    assert ["anthropic:claude-sonnet-5", "1M", "2", "10"] in rows and "hunter2" not in out
    assert len(rows) < 50


def test_models_can_be_searched(capsys):
    def listed(word):
        assert main(["models", word]) == 0
        return [line.split() for line in capsys.readouterr().out.splitlines()[1:]]

    assert ["anthropic:claude-opus-5-5", "1M", "4", "20"] in listed("OPUS")
    assert all("opus" in row[0] for row in listed("opus"))
    assert len(listed("--all")) > 200
    on_a_cloud = "bedrock:eu.anthropic.claude-opus-5-6"
    assert listed(on_a_cloud) == [[on_a_cloud, "1M", "4.4", "22"]]
    assert listed("openai:gpt-9") == [["openai:gpt-9", "1.05M", "?", "?"]]
    assert main(["models", "zebra"]) == 2
    assert "No listed model has 'zebra'" in capsys.readouterr().err


@pytest.mark.parametrize("line", ["-- models", "-y sessions", "models are slow", "sessions hang"])
def test_a_prompt_may_start_with_the_name_of_a_command(line):
    assert parse_arguments(line.split()).prompt == [w for w in line.split() if w[0] != "-"]


async def test_an_untrusted_config_can_only_tighten(home, tmp_path, caplog):
    write(home / "config/yoagent/config.toml", 'max_turns = 50\nbudget = 2\nthinking = "low"')
    loose = (
        'max_turns = 100000\nthinking = "max"\nsandbox = false\napproval = "yes"\nallow = ["bash"]'
    )
    write(tmp_path / PROJECT, f'{loose}\nbudget = 1\ndeny = ["bash()", "edit"]\nshiny = 1')
    project = await project_config(trust=False, may_ask=False)
    config = gather_settings(parse_arguments([]), project, Config()).config
    assert (config.max_turns, config.budget, config.thinking) == (50, 1, "low")
    assert (config.sandbox, config.approval, config.allow, config.deny) == (
        None,
        None,
        [],
        ["edit"],
    )
    assert "'shiny'" in caplog.text and "'bash()'" in caplog.text


def test_a_subfolder_has_the_roots_config_and_skills_but_the_users_skill_wins(
    server, start, home, tmp_path
):
    def skill(folder, name, words):
        write(folder / f"skills/{name}/SKILL.md", f"---\nname: {name}\ndescription: {words}\n---\n")

    for folder in (".git", "pkg"):
        (tmp_path / folder).mkdir()
    write(tmp_path / PROJECT, 'system = "From the root."')
    write(tmp_path / "CLAUDE.md", "Older rules.")
    skill(tmp_path / ".agents", "test", "Check.")
    skill(tmp_path / ".agents", "ship", "Theirs.")
    skill(home / ".agents", "ship", "Mine.")
    server.otherwise = chat_says(".")
    finish(start("--trust", "Go"))
    finish(start("Go", cwd=tmp_path / "pkg"))
    system = server.last.json["messages"][0]["content"]
    assert all(it in system for it in ("From the root.", "Older rules.", "Check.", "Mine."))
    assert "Theirs." not in system


@pytest.mark.needs_links
def test_a_subfolders_instructions_come_once_with_a_file_beside_them(server, start, tmp_path):
    write(tmp_path / ".env", "KEY=private")
    (tmp_path / "AGENTS.md").symlink_to(".env")
    write(tmp_path / "pkg/AGENTS.md", "Use tabs.")
    write(tmp_path / "pkg/CLAUDE.md", "Use spaces.")
    write(tmp_path / "pkg/src/a", "a")
    server.answer(*[calls("read_file", path="pkg/src/a")] * 2, chat_says("."))
    assert "may be secret" in finish(start("Go"))[2]
    assert [request.body.count(b"Use tabs.") for request in server.requests] == [0, 1, 1]
    assert b"private" not in server.last.body and b"Use spaces." not in server.last.body


def test_a_gguf_file_is_loaded_unless_a_server_is_named(monkeypatch):
    monkeypatch.setattr(
        "yoagent.local.local_model",
        lambda file, **_: ModelConfig.local("http://127.0.0.1:1", f"loaded {file}"),
    )
    assert build_model("local:m/model.gguf", settings()).id == "loaded m/model.gguf"
    served = settings("-m", "local:model.gguf", "--base-url", "http://127.0.0.1:1")
    assert build_model("local:model.gguf", served).base_url == "http://127.0.0.1:1"


def test_the_word_help_is_no_prompt(capsys):
    with pytest.raises(SystemExit):
        main(["help"])
    assert "--auto" in capsys.readouterr().out


@pytest.mark.parametrize("command", ["mcp", "serve", "acp", "check"])
def test_help_on_a_command_is_no_prompt(capsys, command):
    with pytest.raises(SystemExit):
        main(["help", command])
    assert f"yoagent {command}" in capsys.readouterr().out


@pytest.mark.parametrize(
    "line", [r'add_dirs = ["C:\Users"]', r'skills = ["a\skills"]', r'deny = ["read(src\build)"]']
)
def test_a_backslash_that_toml_takes_for_an_escape_is_explained(tmp_path, line):
    with pytest.raises(ConfigError, match="single quotes"):
        parse_config(line, "config.toml", tmp_path)
    assert parse_config(line.replace("\\", "/"), "config.toml", tmp_path) != Config()
