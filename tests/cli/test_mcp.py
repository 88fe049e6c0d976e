"""`yoagent mcp`, and what servers need of the user."""

import json
import os
import shlex
import signal
import stat
import subprocess
import sys
from pathlib import Path

import pytest
from cli.driving import calls, finish, last_sent, prompts, tool_names
from mcp import Client, StdioServerParameters, types

from yoagent import ConfigError
from yoagent.cli._arguments import parse_arguments
from yoagent.cli._mcp._forms import parse_answer
from yoagent.cli._mcp._prompts import PromptCommand
from yoagent.testing import call
from yoagent.toolkits import McpPrompt, McpServer

from support.checks import results_in, scripted
from support.mcp_servers import RAW, everything_script
from support.oauth_server import OAuthServer, visit
from support.wire import chat_says

APP = """
from yoagent import AgentSpec, ModelConfig, tool
from yoagent.testing import MockProvider, call

print("Loading.")

@tool(needs_approval=True)
def pay(amount: int) -> str:
    print("Paying.")
    return f"Paid {amount}."

mock = MockProvider([call("pay", amount=5), lambda request: request.messages[-1].text])
spec = AgentSpec(ModelConfig.mock(), provider=mock, name="cashier", tools=[pay])
"""
QUESTION = 'Allow the agent to call pay with {"amount":5}?'
SERVE = ["-m", "yoagent", "mcp", "serve"]


@pytest.fixture(autouse=True)
def no_browser(monkeypatch):
    """A command that does nothing. If it were missing, the real browser would open."""
    monkeypatch.setenv("BROWSER", f"{shlex.quote(Path(sys.executable).as_posix())} -c pass %s")


@pytest.fixture
def guarded(other, tmp_path):
    guarded = OAuthServer(other)
    servers = {
        "notes": {"url": guarded.url},
        "up": {"command": sys.executable, "args": [RAW, "{}"]},
    }
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
    return guarded


def test_login_list_and_logout(start, server, guarded, home):
    def mcp(*words):
        return start("mcp", *words, "--mcp", "mcp.json", address=False)

    server.answer(chat_says("."), calls("notes__write"), chat_says("."))
    code, _, err = finish(start("--mcp", "mcp.json", "Go"))
    assert code == 0 and err.count("Run: yoagent mcp login notes --mcp mcp.json") == 1
    assert "up__pid" in tool_names(server.last)

    login = mcp("login", "notes")
    visit(login.stderr.readline().split()[-1])
    assert finish(login)[:2] == (0, "Logged in to notes.\n")
    tokens = home / "data" / "yoagent" / "mcp"
    modes = {stat.S_IMODE(it.stat().st_mode) for it in (tokens, *tokens.iterdir())}
    assert modes == {0o700, 0o600} or sys.platform == "win32"
    assert finish(mcp("list"))[1] == "notes  2 tools\nup     11 tools\n"

    finish(start("--mcp", "mcp.json", "--yes", "Go"))
    assert "yoagent mcp login notes --mcp mcp.json --scope=write" in last_sent(server)

    assert finish(mcp("logout", "notes"))[1] == "Logged out of notes.\n" and guarded.revoked


def test_a_terminal_offers_the_login(in_terminal, server, guarded):
    server.answer(chat_says("Hello."))
    terminal = in_terminal("--mcp", "mcp.json", "Go", columns=1000)
    terminal.shows("Log in now?")
    terminal.say("y")
    terminal.shows("/authorize?")
    visit(terminal.text.split()[-1])
    assert terminal.exit_code() == 0 and "notes__write" in tool_names(server.last)


@pytest.fixture
def cafe(chat, tmp_path):
    script = str(Path(RAW).with_name("mcp_asking_server.py"))
    servers = {"cafe": {"command": sys.executable, "args": [script]}}
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
    return chat("--mcp", "mcp.json", "--yes")


def reply(terminal, question, line):
    terminal.shows(question)
    terminal.shows("Type your answer")
    terminal.say(line)


def test_a_servers_form_is_filled_in_or_stopped(server, cafe):
    server.answer(calls("cafe__book"), calls("cafe__book"), chat_says("Booked."))
    cafe.say("Book")
    cafe.shows("Type your answer")
    cafe.type("\x1b")
    cafe.shows("Stopped.")
    cafe.is_idle()
    cafe.say("Again")
    cafe.shows("| Which table?", times=2)
    reply(cafe, "Answer it?", "y")
    reply(cafe, "Guests (a whole number)", "two")
    reply(cafe, "Type a whole number.", "2")
    reply(cafe, "2. outside", "2")
    reply(cafe, "Send them?", "y")
    cafe.shows("Booked.")
    assert last_sent(server) == "2 outside" and b"Book before noon." in server.last.body


def test_a_servers_prompt_is_a_slash_command(server, cafe):
    server.answer(chat_says("Tasty."))
    cafe.say("/cafe:review", until="Write it as: /cafe:review dish [tone]")
    cafe.type("/caf")
    cafe.shows("Review a dish.")
    cafe.say("\tsoup very dry", until="Tasty.")
    assert prompts(server) == ["Write a very dry review of soup."]


def test_the_typescript_client_calls_a_served_spec(tmp_path):
    (tmp_path / "app.py").write_text(APP)
    script = Path(__file__).with_name("mcp_client.mjs")
    command = ["node", script, everything_script(), sys.executable]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout)
    assert (seen["tools"], seen["questions"]) == (["cashier"], [QUESTION])
    assert seen["content"] == [{"type": "text", "text": "Paid 5."}]
    assert "Thinking" in seen["progress"] and "Loading." in done.stderr and "Paying." in done.stderr


async def test_our_agent_calls_a_served_spec(tmp_path):
    (tmp_path / "app.py").write_text(APP)
    asked = []
    options = {"env": os.environ, "cwd": tmp_path, "on_elicit": lambda it: asked.append(it) or {}}
    cashier = McpServer.stdio(sys.executable, *SERVE, "app:spec", **options)
    agent = scripted(call("cashier", prompt="Pay."), "Done.", tools=[cashier])
    assert results_in((await agent.run("Go.")).messages)[0].text == "Paid 5."
    assert [question.message for question in asked] == [QUESTION]


async def test_the_coding_agent_asks_the_python_client_before_a_change(server, tmp_path):
    actions = ["decline", "accept"]

    async def answer(context, params):
        return types.ElicitResult(action=actions.pop(0))

    server.answer(*(calls("write_file", path=name, content="x") for name in "ab"))
    server.answer(chat_says("Done."))
    command = StdioServerParameters(
        command=sys.executable,
        args=[*SERVE, "--base-url", server.url],
        env=dict(os.environ),
        cwd=tmp_path,
    )
    async with Client(command, elicitation_callback=answer) as client:
        result = await client.call_tool("yoagent", {"prompt": "Write."})
    assert result.content[0].text == "Done."
    assert not (tmp_path / "a").exists() and (tmp_path / "b").read_text() == "x"


@pytest.mark.posix("sends POSIX signals")
def test_a_signal_ends_a_server_whose_stdin_is_open(start, tmp_path):
    (tmp_path / "app.py").write_text(APP)
    with start("mcp", "serve", "app:spec", address=False, stdin=subprocess.PIPE) as process:
        print('{"jsonrpc": "2.0", "id": 1, "method": "ping"}', file=process.stdin, flush=True)
        assert json.loads(process.stdout.readline())["id"] == 1
        process.terminate()
        assert process.wait(20) == 128 + signal.SIGTERM


@pytest.mark.parametrize(
    "line", ["mcp", "mcp lsit", "mcp login", "mcp serve a:b -m x:y", "mcp serve --json"]
)
def test_a_bad_line_is_not_sent_as_a_prompt(line):
    with pytest.raises(ConfigError, match="--help"):
        parse_arguments(line.split())


COLOURS = {"oneOf": [{"const": "r", "title": "Red"}, {"const": "g", "title": "Green"}]}


@pytest.mark.parametrize(
    ("field", "line", "value"),
    [
        ({"type": "boolean"}, "N", False),
        ({"type": "integer", "default": 3}, "-", 3),
        ({"type": "number"}, "2.5", 2.5),
        ({"enum": ["2", "1"]}, "1", "1"),
        ({"type": "array", "items": COLOURS}, "green, 1", ["g", "r"]),
        ({"type": "string"}, "", "needs an answer"),
        ({"type": "number"}, "nan", "Type a number"),
        ({"type": "integer", "maximum": 5}, "6", "at most 5"),
        (COLOURS, "blue", "one of the choices"),
    ],
)
def test_a_line_becomes_a_fields_value_or_is_asked_again(field, line, value):
    if isinstance(value, str) and " " in value:
        with pytest.raises(ValueError, match=value):
            parse_answer(line, field, True)
    else:
        assert parse_answer(line, field, True) == value


def test_words_fill_a_prompts_arguments():
    arguments = {"dish": "", "tone": ""}
    prompt = McpPrompt(name="review", description="", arguments=arguments, required=["dish"])
    command = PromptCommand(McpServer.stdio("x", name_prefix="cafe"), prompt)
    assert command.arguments('"pea soup" it\'s a=b') == {"dish": "pea soup", "tone": "it's a=b"}
    assert command.arguments("tone=dry pea soup") == {"dish": "pea soup", "tone": "dry"}
    with pytest.raises(ConfigError, match=r"/cafe:review dish \[tone\]"):
        command.arguments("")
