"""What works on WebAssembly besides the protocols, and what says that it cannot."""

import asyncio
import json
from pathlib import Path

import pytest

from yoagent import Agent, ConfigError, complete

from support.protocols import DIALECTS
from support.server import Answer, failure
from support.wire import claude, claude_events, claude_says, sse

WORKER = Path(__file__).resolve().parents[2] / "examples/cloudflare/src/entry.py"


def test_nothing_that_needs_a_socket_is_imported(node, server):
    async def imported(model):
        import importlib.util
        import sys

        await complete(model, "Hi", api_key="k")
        assert sys.platform == "emscripten" and not importlib.util.find_spec("aiohttp")
        return set(sys.modules)

    server.answer(claude_says("Hello."))
    modules = node(imported, claude(server.url))
    assert "yoagent.transport._fetch" in modules
    assert not modules & {"http.client", "urllib.request", "yoagent._support.network"}


@pytest.mark.parametrize("dialect", DIALECTS, ids=str)
def test_a_missing_key_says_to_pass_one(node, server, dialect):
    async def ask(model):
        await Agent(model).run("Hi")

    with pytest.raises(ConfigError, match=r"^No API key for \w+\. Pass .* as `api_key`: WebAss"):
        node(ask, dialect.model(server.url))
    assert not server.requests


def test_run_sync_says_to_await(node, server):
    async def block(model):
        Agent(model, api_key="k").run_sync("Hi")

    with pytest.raises(ConfigError, match=r"WebAssembly.*await run"):
        node(block, claude(server.url))


def test_the_embedded_model_says_to_use_a_server(node):
    async def start():
        from yoagent.local import local_model

        local_model()

    with pytest.raises(ConfigError, match=r"WebAssembly.*ModelConfig.local"):
        node(start)


def test_stdio_mcp_says_why_not(node, server):
    async def start(model):
        from yoagent.toolkits import McpServer

        await Agent(model, api_key="k", tools=[McpServer.stdio("server")]).run("Hi")

    with pytest.raises(ConfigError, match="WebAssembly"):
        node(start, claude(server.url))


def test_file_tools_work_and_bash_says_why_not(node, server):
    async def run(model):
        import tempfile

        from yoagent.toolkits import coding_tools

        tools = coding_tools(tempfile.mkdtemp())
        await Agent(model, api_key="k", tools=tools, tool_errors="raise").run("Go")

    calls = [
        ("write_file", {"path": "a.txt", "content": "a needle"}),
        ("search", {"pattern": "needle"}),
        ("bash", {"command": "true"}),
    ]
    server.answer(*(claude_says(("call", name, name, json.dumps(given))) for name, given in calls))
    with pytest.raises(ConfigError, match="bash needs"):
        node(run, claude(server.url))
    found = json.dumps(server.last.json["messages"][-1])
    assert "a.txt" in found and "a needle" in found


def test_an_openapi_tool_calls_its_server(wasm, server):
    async def run(model, spec):
        from yoagent.toolkits import openapi_tools

        result = await Agent(model, api_key="k", tools=openapi_tools(spec)).run("Go")
        return result.messages[2]

    name = {"name": "name", "in": "path", "required": True, "schema": {"type": "string"}}
    spec = {
        "openapi": "3.1.0",
        "info": {"title": "Pets", "version": "1"},
        "servers": [{"url": server.url}],
        "paths": {"/pets/{name}": {"get": {"operationId": "get_pet", "parameters": [name]}}},
    }
    server.answer(
        claude_says(("call", "a", "get_pet", '{"name": "a b/c"}')),
        failure(200, {"kind": "tortoise"}, content_type="application/json"),
        claude_says("A tortoise."),
    )
    result = wasm(run, claude(server.url), json.dumps(spec))
    assert "tortoise" in result.text and not result.is_error
    assert (server.requests[1].method, server.requests[1].path) == ("GET", "/pets/a%20b%2Fc")


async def post_to_worker(source, bindings, leave_at):
    """Stand-ins take the place of Cloudflare's two classes. The streams and `fetch` are Node's."""
    import json
    import sys
    from types import SimpleNamespace as Bag

    import js

    sys.modules["workers"] = Bag(WorkerEntrypoint=Bag, Response=lambda body, **_: body)
    exec(source, scope := {})
    events, tasks = [], []
    worker = scope["Default"](env=Bag(**bindings), ctx=Bag(waitUntil=tasks.append))
    reader = (await worker.fetch(js.Request.new("http://a", method="POST", body="Hi"))).getReader()
    while not (part := await reader.read()).done:
        events.append(json.loads(part.value.to_bytes()))
        if events[-1]["type"] == leave_at:
            await reader.cancel(js.Error.new("gone"))
    await asyncio.gather(*tasks)
    return events


def test_the_worker_streams_with_the_key_of_its_binding(node, server, hung_up):
    bindings = {"MODEL": "anthropic:claude-sonnet-5", "BASE_URL": server.url, "API_KEY": "bound"}

    def post(answer, leave_at=None):
        server.answer(answer)
        return node(post_to_worker, WORKER.read_text(), bindings, leave_at)

    assert [e["delta"] for e in post(claude_says("One", "Two")) if "delta" in e] == ["One", "Two"]
    assert server.last.headers["x-api-key"] == "bound"
    refused = post(failure(401, {"error": "Account 7 is closed."}))
    assert refused == [{"type": "agent_end", "stop_reason": "error"}]
    post(Answer(sse(*claude_events("One", "Two")[:6]), end="hang"), leave_at="text_delta")
    hung_up()
