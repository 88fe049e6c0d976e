"""`--openapi` and `--mcp`."""

import json
import os
import sys

import pytest
from cli.driving import calls, finish, last_sent, tool_names

from support.server import failure
from support.wire import chat_says

MCP_SERVER = """
import json, os, sys
open("pid", "w").write(str(os.getpid()))
tools = [
    {"name": "look", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}},
    {"name": "change", "inputSchema": {"type": "object"}},
]
hello = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}
results = {
    "initialize": {**hello, "serverInfo": {"name": "tiny", "version": "1"}},
    "tools/list": {"tools": tools},
    "tools/call": {"content": [{"type": "text", "text": "it ran"}]},
}
for request in map(json.loads, sys.stdin):
    if "id" in request:
        result = results.get(request["method"])
        reply = {"result": result} if result else {"error": {"code": -32601, "message": "no"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
"""


def spec(*names):
    paths = {
        f"/{name}": {"get": {"operationId": name}, "post": {"operationId": f"add_{name}"}}
        for name in names
    }
    return {"openapi": "3.1.0", "servers": [{"url": "http://127.0.0.1:1"}], "paths": paths}


@pytest.fixture
def api(other):
    other.otherwise = failure(200, {"pets": ["Rex"]})
    return other


def test_a_spec_reads_freely_with_its_credential_and_asks_before_a_change(
    server, start, api, tmp_path, monkeypatch
):
    (tmp_path / "api.json").write_text(json.dumps(spec("pets")))
    monkeypatch.setenv("PETS", "hunter2")
    server.answer(calls("pets"), calls("add_pets"), chat_says("."))
    flags = ["--openapi", "api.json", "--openapi-url", api.url, "--openapi-auth", "PETS"]
    assert finish(start(*flags, "Go"))[0] == 3
    assert [(r.method, r.headers["authorization"]) for r in api.requests] == [
        ("GET", "Bearer hunter2")
    ]
    assert b"Rex" in server.last.body and "denied" in last_sent(server)


@pytest.mark.posix("its commands are written for bash")
def test_the_shell_does_not_inherit_a_credential(server, start, tmp_path, monkeypatch):
    (tmp_path / "api.json").write_text(json.dumps(spec("pets")))
    monkeypatch.setenv("PETS", "hunter2")
    server.answer(calls("bash", command='echo "[$PETS]"'), chat_says("."))
    finish(start("--openapi", "api.json", "--openapi-auth", "PETS", "--yes", "Go"))
    assert "\n[]" in last_sent(server)


def test_a_secret_in_place_of_a_variable_is_refused_and_not_repeated(start):
    code, _, err = finish(start("--openapi", "api.json", "--openapi-auth", "hunter2", "Go"))
    assert code == 2 and "variable" in err and "hunter2" not in err


def test_specs_come_from_urls_too_and_clashing_names_get_a_prefix(server, start, api, tmp_path):
    (tmp_path / "api.json").write_text(json.dumps(spec("search")))
    api.answer(failure(200, spec("pets")))
    server.answer(chat_says("."))
    finish(start("--openapi", f"{api.url}/openapi.json", "--openapi", "api.json", "Go"))
    assert {"search", "pets", "api2__search"} <= set(tool_names(server.last))


def test_many_tools_go_behind_a_search_and_still_ask(server, start, tmp_path):
    (tmp_path / "api.json").write_text(json.dumps(spec(*(f"kind{n}" for n in range(100)))))
    server.answer(calls("tool_search", query="add_kind7"), calls("add_kind7"), chat_says("."))
    finish(start("--openapi", "api.json", "Go"))
    assert len(tool_names(server.requests[0])) == 8 and "denied" in last_sent(server)


@pytest.mark.posix("probes a process with a signal")
def test_an_mcp_server_asks_unless_read_only_and_is_closed(server, start, tmp_path):
    entry = {"command": sys.executable, "args": ["-c", MCP_SERVER]}
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {"tiny": entry}}))
    server.answer(calls("tiny__look"), calls("tiny__change"), chat_says("."))
    assert finish(start("--mcp", "mcp.json", "Go"))[0] == 3
    assert server.last.body.count(b"it ran") == 1 and "denied" in last_sent(server)
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), 0)


def test_a_server_that_cannot_start_is_only_a_warning(server, start, tmp_path):
    entries = {"tiny": {"command": sys.executable, "args": ["-c", MCP_SERVER]}}
    entries |= {"missing": {"command": "./nothing"}, "dying": {"command": "false"}}
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": entries}))
    server.answer(chat_says("Fine"))
    code, out, err = finish(start("--mcp", "mcp.json", "--allow", "missing__tool", "Go"))
    assert (code, out) == (0, "Fine\n") and "./nothing" in err
    assert "tiny__look" in tool_names(server.last)
