import json
import os
import sys

import pytest

from yoagent import ConfigError
from yoagent._support.sandbox import available_kind
from yoagent.testing import call
from yoagent.toolkits import mcp_servers

from support.checks import results_in, scripted
from support.homes import move_home
from support.mcp_servers import RAW, text
from support.server import failure

LOCAL = {"command": sys.executable, "args": [RAW, "{}"]}


@pytest.fixture
def load(tmp_path):
    def load(content):
        file = tmp_path / ".vscode" / "mcp.json"
        file.parent.mkdir(exist_ok=True)
        content = json.dumps({"mcpServers": content}) if isinstance(content, dict) else content
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return mcp_servers(file)

    return load


async def test_servers_do_not_hide_each_other(load):
    off = {"command": "${NOT_SET}", "disabled": True}
    servers = load({"a": LOCAL, "off": off, "my db": LOCAL, "my.db": LOCAL})
    agent = scripted(call("a__pid"), "Done.", tools=servers)
    assert not results_in((await agent.run("Go.")).messages)[0].is_error
    assert sum(tool.name.endswith("__pid") for tool in agent.mock.requests[0].tools) == 3


def test_a_file_for_two_apps_gives_the_servers_of_both(load):
    assert (
        len(load(json.dumps({"mcpServers": {"a": LOCAL}, "servers": {"a": {}, "b": LOCAL}}))) == 2
    )


async def test_a_file_as_vs_code_saves_it(load, monkeypatch, tmp_path):
    monkeypatch.setenv("SET", 'a"${b}')
    monkeypatch.setenv("EMPTY", "")
    content = """\ufeff{
      // For the team.
      "servers": {"a": {
        "type": "stdio", "command": PYTHON, "args": [SCRIPT, "{}",], /* "cwd": "x", */
        "env": {
          "A": "${SET}", "B": "${env:SET}!", "C": "${EMPTY:-${NOT_SET:-x}}${NOT_SET:-}",
          "D": 80, "E": true, "F": "${workspaceFolder}", "G": "http://x/*,]", "H": null,
        },
      }},
    }""".replace("PYTHON", json.dumps(sys.executable)).replace("SCRIPT", json.dumps(RAW))
    (server,) = load(content.replace("\n", "\r\n"))
    env = json.loads(await text(server, "a__env"))
    expected = ['a"${b}', 'a"${b}!', "x", "80", "true", str(tmp_path), "http://x/*,]", None]
    assert [env.get(name) for name in "ABCDEFGH"] == expected


@pytest.mark.parametrize(
    ("kind", "key", "path", "method"),
    [
        (None, "url", "/mcp", "POST"),
        (None, "serverUrl", "/sse", "GET"),
        ("streamable-http", "url", "/sse", "POST"),
        ("SSE", "url", "/events", "GET"),
    ],
)
async def test_remote_entries(load, server, monkeypatch, kind, key, path, method):
    monkeypatch.setenv("TOKEN", "abc\n")
    server.otherwise = failure(401, b"")
    headers = {"Authorization": "Bearer ${TOKEN}"}
    (remote,) = load({"far": {"type": kind, key: server.url + path, "headers": headers}})
    with pytest.raises(ConfigError, match="far .*401"):
        await remote.tools()
    first = server.requests[0]
    assert (first.method, first.path) == (method, path)
    assert first.headers["authorization"] == "Bearer abc"


@pytest.mark.parametrize(
    ("content", "told"),
    [
        ('/*\n*/ {"mcpServers": {\n oops}}', "not valid JSON.*line 3 column 2"),
        ("[]", "lists no servers"),
        pytest.param("[" * 100_000, "not valid JSON", id="deep"),
        ("{}".encode("utf-16"), "Save it as UTF-8"),
        ({"a": {}}, "server 'a'.*`command`"),
        ({"a": "npx"}, "server 'a'.*Expected `object`"),
        ({"a": {"command": "x", "args": "-y"}}, "server 'a'.*args"),
        ({"a": {"type": "ws", "url": "ws://x"}}, "'ws' is unknown"),
        ({"a": {"command": "${NOT_SET}"}}, "NOT_SET is not set"),
        ({"a": {"command": "x", "env": {"K": "${input:key}"}}}, "only an editor"),
    ],
)
def test_a_bad_file_names_the_cause(load, content, told):
    with pytest.raises(ConfigError, match=f"mcp.json.*{told}"):
        load(content)


def test_a_missing_file(tmp_path):
    with pytest.raises(ConfigError, match="Cannot read.*No such file"):
        mcp_servers(tmp_path / "none.json")


@pytest.mark.parametrize("key", ["envFile", "headersHelper", "authProviderType"])
def test_a_setting_that_is_not_applied_is_told(load, caplog, key):
    assert len(load({"a": LOCAL | {key: "x", "description": "Mine.", "alwaysAllow": ["a"]}})) == 1
    (warning,) = caplog.messages
    assert f"`{key}` is not supported" in warning


async def test_the_variables_of_other_apps(load, monkeypatch, tmp_path, caplog):
    monkeypatch.setenv("SET", "value")
    env = {"A": "$SET/x", "B": "pa$sword", "C": "${workspaceFolderBasename}${/}y"}
    (server,) = load({"a": LOCAL | {"type": "local", "env": env}})
    found = json.loads(await text(server, "a__env"))
    assert [found[name] for name in env] == ["value/x", "pa$sword", f"{tmp_path.name}{os.sep}y"]
    assert "`env.B` has a $NAME" in caplog.text and "sword" not in caplog.text


@pytest.mark.posix("starts sh")
async def test_a_shell_script_keeps_its_own_variables(load, monkeypatch):
    monkeypatch.setenv("WHO", "ours")
    script = 'SEEN="$WHO" exec "$0" "$@"'
    args = ["-c", script, LOCAL["command"], *LOCAL["args"]]
    (server,) = load({"a": {"command": "sh", "args": args, "env": {"WHO": "its own"}}})
    assert json.loads(await text(server, "a__env"))["SEEN"] == "its own"


def test_the_servers_of_this_folders_project_are_added(load, monkeypatch, tmp_path, caplog):
    (tmp_path / "app" / "src").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "app" / "src")
    projects = {
        str(tmp_path / "app"): {"mcpServers": {"own": LOCAL}, "disabledMcpServers": ["off"]},
        str(tmp_path / "other"): {"mcpServers": {"foreign": LOCAL}},
    }
    servers = load(json.dumps({"mcpServers": {"all": LOCAL, "off": LOCAL}, "projects": projects}))
    assert [server.name for server in servers] == ["all", "own"]
    assert "`projects.<folder>.mcpServers` of other folders" in caplog.text


async def test_a_bad_entry_or_a_server_that_is_down_stops_no_other(load, caplog):
    asks = {"command": "x", "env": {"K": "${input:key}"}}
    down = {"command": sys.executable, "args": ["-c", "exit('no database')"]}
    servers = load({"asks": asks, "down": down, "up": LOCAL})
    agent = scripted(call("up__pid"), "Done.", tools=servers)
    assert not results_in((await agent.run("Go.")).messages)[0].is_error
    skipped, left_out = caplog.messages
    assert "'asks': only an editor" in skipped and "no database" in left_out
    with pytest.raises(ConfigError, match="no database"):
        await scripted("Hi.", tools=load({"down": down | {"required": True}})).run("Go.")


@pytest.mark.skipif(available_kind() != "bubblewrap", reason="needs bubblewrap")
async def test_a_sandboxed_server_is_confined(load, server, monkeypatch, tmp_path):
    home = tmp_path / "home"
    (home / "work").mkdir(parents=True)
    (home / "diary").write_text("private")
    move_home(monkeypatch, home)
    port = server.url.rpartition(":")[2]
    connect = f"import socket; socket.create_connection(('127.0.0.1', {port}), 5)"
    script = f"""touch ~/work/a ~/b; cat ~/diary >~/work/read
        "$0" -c "{connect}" && touch ~/work/connected; exec "$0" "$@" """
    entry = {"command": "sh", "args": ["-c", script, sys.executable, RAW, "{}"]}
    rules = {"filesystem": {"allowWrite": ["${userHome}/work"], "denyRead": ["~/diary"]}}
    document = {"servers": {"a": entry | {"sandboxEnabled": True}}, "sandbox": rules}
    assert await load(json.dumps(document))[0].tools()
    made = {file.name: file.read_text() for file in (home / "work").iterdir() if file.is_file()}
    assert made == {"a": "", "read": ""} and not (home / "b").exists()


def test_a_sandbox_that_cannot_be_kept_is_refused(load, monkeypatch):
    entry = LOCAL | {"sandboxEnabled": True}
    with pytest.raises(ConfigError, match="`sandboxEnabled` cannot be kept.*allowedDomains"):
        load({"a": entry | {"sandbox": {"network": {"allowedDomains": ["api.test"]}}}})
    monkeypatch.setattr("yoagent.toolkits._mcp._confinement.available_kind", lambda: None)
    with pytest.raises(ConfigError, match="needs bubblewrap"):
        load({"a": entry})


def offering(*names):
    page = [{"name": name, "inputSchema": {"type": "object"}} for name in names]
    return {"command": sys.executable, "args": [RAW, json.dumps({"pages": [page]})]}


@pytest.mark.parametrize(
    ("settings", "left"),
    [
        ({"disabledTools": ["db.drop"]}, "get_a get_b"),
        ({"exclude_tools": ["a__db_drop", "mcp__a__GET_A"]}, "get_b"),
        ({"includeTools": ["get_*"], "excludeTools": ["get_b"]}, "get_a"),
        ({"tools": ["*"], "disabledTools": [], "allowedTools": None}, "get_a get_b db_drop"),
        ({"enabledTools": [], "autoApproveTools": ["get_a"], "toolTimeout": 5}, ""),
    ],
)
async def test_tool_filters(load, caplog, settings, left):
    (server,) = load({"a": offering("get_a", "get_b", "db.drop") | settings})
    assert [tool.name for tool in await server.tools()] == [f"a__{n}" for n in left.split()]
    assert not caplog.text


async def test_a_filter_holds_for_later_tools_and_for_a_model_that_calls_anyway(load, caplog):
    servers = load({"a": LOCAL | {"disabledTools": ["grown"]}})
    agent = scripted(call("a__grow"), call("a__grown"), call("a__seen"), "Done.", tools=servers)
    _, refused, seen = results_in((await agent.run("Go.")).messages)
    assert refused.is_error
    methods = json.loads(seen.content[0].text)
    assert (methods.count("tools/list"), methods.count("tools/call")) == (2, 2)
    assert "no tool 'grown' to exclude" in caplog.text


@pytest.mark.parametrize(
    "settings",
    [{"disabledTools": "die"}, {"tools": {"exclude": ["die"]}}, {"toolFilters": {"rejected": []}}],
)
def test_a_filter_that_cannot_be_applied_is_refused(load, settings):
    with pytest.raises(ConfigError, match=f"server 'a': `{next(iter(settings))}`"):
        load({"a": LOCAL | settings})


async def test_filters_beside_the_list_of_servers(load):
    entry = offering("get", "drop")
    servers = dict.fromkeys("abc", entry) | {"d": entry | {"isActive": False}}
    lists = {"mcp": {"allowed": list("abd"), "excluded": ["b"]}, "tools": {"exclude": ["drop"]}}
    (server,) = load(json.dumps({"mcpServers": servers} | lists))
    assert [tool.name for tool in await server.tools()] == ["a__get"]


async def test_a_server_that_prints_its_settings_shows_no_secret(load):
    code = "import os, sys; sys.exit(f\"{sys.argv} {os.getenv('DB')} {os.getenv('AUTH_HEADER')}\")"
    args = ["--header", "Authorization: Bearer hush-1", "--api-key", "hush-2", "--token=hush-3"]
    args += ["postgres://u:hush-4@h/db", "--folder", "visible"]
    env = {"DB": "mysql://u:hush-5@h/db", "AUTH_HEADER": "Bearer hush-6"}
    (server,) = load({"a": {"command": sys.executable, "args": ["-c", code, *args], "env": env}})
    with pytest.raises(ConfigError, match="visible") as caught:
        await server.tools()
    assert "hush" not in str(caught.value)
