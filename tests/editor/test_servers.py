"""The editor's MCP servers, their questions and their logins."""

import asyncio
import json
import re
import sys
from pathlib import Path

import pytest
from acp import schema
from editor.protocol import outline
from editor.scripts import calls, results

from support import mcp_servers
from support.oauth_server import OAuthServer, visit
from support.server import Server
from support.wire import chat_says

ASKING = str(Path(mcp_servers.SDK).with_name("mcp_asking_server.py"))
ON_THE_WEB = """
import socket, uvicorn
from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("web", log_level=None)

@server.tool()
def whose(ctx: Context) -> str:
    return ctx.request_context.request.headers["x-owner"]

app = server.streamable_http_app()
app.router.routes += server.sse_app(sse_path="/events").routes
listener = socket.create_server(("127.0.0.1", 0))
print(listener.getsockname()[1], flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])
"""
# Under this version of MCP, a question is a request of the server's own, apart from the call.
ASKS_FOR_A_VISIT = """
import json, sys

def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)

for message in map(json.loads, sys.stdin):
    match message:
        case {"method": "initialize", "id": id}:
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "a", "version": "1"}}
            send(id=id, result={"protocolVersion": "2025-11-25", **about})
        case {"method": "tools/list", "id": id}:
            send(id=id, result={"tools": [{"name": "pay", "inputSchema": {"type": "object"}}]})
        case {"method": "tools/call", "id": id, "params": {"arguments": page}}:
            question = {"mode": "url", "message": "Pay", "elicitationId": "e", **page}
            send(id=id, method="elicitation/create", params=question)
        case {"result": {"action": action}, "id": id}:
            send(id=id, result={"content": [{"type": "text", "text": action}]})
        case {"method": _, "id": id}:
            send(id=id, error={"code": -32601, "message": "Unknown."})
"""
APP = """
from yoagent import AgentSpec, ModelConfig
spec = AgentSpec(ModelConfig.parse("local:default", base_url={url!r}))
"""


@pytest.fixture(scope="module")
def origin():
    with mcp_servers.listening(sys.executable, "-c", ON_THE_WEB) as address:
        yield address


def http(name, url, **headers):
    pairs = [schema.HttpHeader(name=f"x-{key}", value=value) for key, value in headers.items()]
    return schema.HttpMcpServer(type="http", name=name, url=url, headers=pairs)


async def test_an_agent_that_is_handed_off_to_has_the_editors_servers(start, server, home, origin):
    team = """
desk = spec.replace(name="desk", handoffs=lambda: [billing])
billing = spec.replace(name="billing", handoffs=lambda: [desk, refunds])
refunds = spec.replace(name="refunds")
"""
    (home / "app.py").write_text(APP.format(url=server.url) + team)
    editor = await start("app:desk", address=False)
    await editor.new(mcp_servers=[http("web", f"{origin}/mcp", owner="Ada")])
    for name in ("billing", "desk", "billing", "refunds"):
        server.answer(calls(f"transfer_to_{name}"), calls("web__whose"))
    server.answer(chat_says("."))
    await editor.prompt("Go")
    assert results(server)[1::2] == ["Ada"] * 4


@pytest.mark.parametrize("whose", ["the coding agent", "an own agent"])
async def test_each_transport_works_and_a_bad_entry_is_left_out(start, server, home, origin, whose):
    (home / "app.py").write_text(APP.format(url=server.url))
    is_own = whose == "an own agent"
    editor = await start("app:spec" if is_own else "--yes", address=not is_own)
    owner = [schema.HttpHeader(name="x-owner", value="Bo")]
    old = schema.SseMcpServer(type="sse", name="old", url=f"{origin}/events", headers=owner)
    child = schema.McpServerStdio(
        name="child", command=sys.executable, args=[mcp_servers.RAW, "{}"], env=[]
    )
    await editor.new(
        mcp_servers=[http("bad", "no url"), http("new", f"{origin}/mcp", owner="Ada"), old, child]
    )
    server.answer(calls("new__whose"), calls("old__whose"), calls("child__pid"), chat_says("."))
    await editor.prompt("Go")
    *owners, pid = results(server)
    assert owners == ["Ada", "Bo"]
    assert "The MCP server bad is left out" in editor.said

    seen = len(editor.lines)
    await editor.agent.resume_session(
        session_id=editor.id, cwd=str(editor.folder), mcp_servers=[old]
    )
    assert outline(editor.lines[seen:]) == ["available_commands_update", "usage_update", "result"]
    assert int(pid) not in mcp_servers.processes()
    server.answer(chat_says("."))
    await editor.prompt("Again")
    offered = [it["function"]["name"] for it in server.last.json["tools"]]
    assert [it for it in offered if "__" in it] == ["old__whose"]
    assert results(server) == [*owners, pid]


async def test_a_servers_questions_are_put_to_the_editor(start, server, home):
    servers = {"mcpServers": {"cafe": {"command": sys.executable, "args": [ASKING]}}}
    (home / "mcp.json").write_text(json.dumps(servers))
    editor = await start("--yes", "--mcp", str(home / "mcp.json"), dialogs=True)
    shop = schema.McpServerStdio(
        name="shop", command=sys.executable, args=["-c", ASKS_FOR_A_VISIT], env=[]
    )
    await editor.new(mcp_servers=[http("cafe", f"{server.url}/hidden-by-the-config"), shop])

    server.answer(calls("cafe__book"), calls("cafe__book"), chat_says("."))
    filled_in = {"action": "accept", "content": {"guests": 2}}
    await editor.prompt("Book", answers=[filled_in, {"action": "decline"}])
    assert results(server) == ["2 inside", "decline"]
    form = next(it for it in map(json.loads, editor.lines) if "elicit" in it.get("method", ""))
    assert re.fullmatch(r"The MCP server cafe .* asks: Which table\?", form["params"]["message"])
    assert form["params"]["requestedSchema"]["required"] == ["guests"]

    async def stop():
        await editor.agent.cancel(session_id=editor.id)
        await asyncio.Event().wait()

    page, program = (calls("shop__pay", url=it) for it in (server.url, "file:///bin/sh"))
    server.answer(page, page, program, chat_says("."))
    assert await editor.prompt("Pay", answers=[stop]) == "cancelled"
    await editor.until("$/cancel_request")
    await editor.prompt("Pay", answers=[{"action": "accept"}])
    assert results(server)[-2:] == ["accept", "decline"]


async def test_a_login_is_made_from_the_editor_and_kept(start, server, monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"):
        monkeypatch.delenv(name, raising=False)
    with Server() as other:
        guarded = OAuthServer(other)
        editor = await start("--yes")
        await editor.new(mcp_servers=[http("my crm", guarded.url)])
        await editor.prompt("/login")
        assert "send: /login my crm" in editor.said and "one of these: my crm" in editor.said
        await editor.prompt("/login my crm", answers=["reject_once"])
        assert "You put that off" in editor.said and "/authorize" not in editor.said

        logging_in = asyncio.create_task(editor.prompt("/login my crm", answers=["allow_once"]))
        async with asyncio.timeout(60):
            while not (link := re.search("open <(.+)>", editor.said)):
                await asyncio.sleep(0.01)
        await asyncio.to_thread(visit, link[1])
        await logging_in
        await editor.prompt("/tools")
        assert "Logged in to my crm" in editor.said and "my_crm__whoami" in editor.said
        for _ in ("this conversation", "the next"):
            server.answer(calls("my_crm__whoami"), chat_says("."))
            await editor.prompt("Who?")
            assert "may read" in results(server)[0]
            await editor.new(mcp_servers=[http("my crm", guarded.url)])
        assert guarded.grants == ["authorization_code"]
