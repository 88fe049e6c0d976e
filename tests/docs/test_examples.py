"""Every example, run as a user would run it."""

import asyncio
import json
import re
import runpy
import socket
import subprocess
import sys
from contextlib import asynccontextmanager

import aiohttp
import pytest
import uvicorn
from docs.blocks import ROOT

from docs import offline
from yoagent import Agent, ModelConfig, StopReason

from support.server import Answer, failure
from support.wire import call_chunk, chat_says, chunk, sse

EXAMPLES = ROOT / "examples"
TESTED_BY = {
    "approval.py": __file__,
    "browser": "tests/wasm/conftest.py",
    "cloudflare": "tests/wasm/test_platform.py",
    "extraction.py": __file__,
    "fastapi_chat.py": "tests/web/test_example.py",
    "fastapi_stream.py": __file__,
    "handoffs.py": __file__,
    "local_demo.py": __file__,
    "research.py": __file__,
    "sub_agents.py": __file__,
    "temporal": "tests/durable/test_on_processes.py",
    "typed_agent.py": "tests/test_install.py",
}


def test_every_example_has_a_test_and_is_in_the_manual():
    assert {path.name for path in EXAMPLES.glob("[!._]*")} == set(TESTED_BY)
    for name, test in TESTED_BY.items():
        assert f"examples/{name}" in (ROOT / test).read_text()
        assert f"examples/{name}" in (ROOT / "docs/examples.md").read_text()


def test_examples_pass_strict_mypy():
    command = [sys.executable, "-m", "mypy", "--strict", *EXAMPLES.glob("*.py")]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_extraction(tmp_path):
    output = offline.run(ROOT / "examples/extraction.py", cwd=tmp_path)
    assert output == "Fjord Print: 1250.00 EUR by 2027-03-03\n"


def test_sub_agents(tmp_path):
    *answers, last = offline.run(ROOT / "examples/sub_agents.py", cwd=tmp_path).splitlines()
    assert sorted(answers) == ["travel: Sunday is cheapest.", "weather: Sunday is dry."]
    assert last == "Go on Sunday."


def test_handoffs(tmp_path):
    output = offline.run(ROOT / "examples/handoffs.py", cwd=tmp_path)
    assert output == "Picked 'A17' from ['A17', 'B52'].\nbilling: A17 is refunded.\n"


def test_approval_pays_only_when_allowed_and_only_once(tmp_path):
    def approval(action, status=0):
        return offline.run(ROOT / "examples/approval.py", action, cwd=tmp_path, status=status)

    waiting = "Awaiting approval: refund {'order': 'A17', 'euros': 250}\n"
    assert approval("ask") == waiting
    assert re.fullmatch(r".*The manager said no\.\n", approval("deny"))
    assert approval("ask") == waiting
    assert approval("allow") == "Paying 250 euros for order A17.\nRefunded.\n"
    assert approval("allow", status=1).startswith("Nothing awaits approval.")


@pytest.mark.real_model
def test_local_demo(tmp_path, cached_model):
    output = offline.run(ROOT / "examples/local_demo.py", cwd=tmp_path, **cached_model)
    degrees, answer = re.search(r"tool:  (\d+) degrees.*\nmodel: (.*)", output).groups()
    assert degrees in answer


@asynccontextmanager
async def chat(url):
    """The endpoint's events. Leaving the block drops the connection."""
    async with asyncio.timeout(60), aiohttp.ClientSession() as client:
        async with client.post(f"{url}/chat", json={"prompt": "Umbrella?"}) as response:
            assert response.content_type == "text/event-stream"
            yield response.content


async def read_until(lines, kind):
    while (event := json.loads((await lines.readuntil(b"\n\n"))[len("data: ") :]))["type"] != kind:
        pass
    return event


@asynccontextmanager
async def serving(agent):
    app = runpy.run_path(str(ROOT / "examples/fastapi_stream.py"))["create_app"](lambda: agent)
    web = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none", lifespan="off"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        task = asyncio.create_task(web.serve([listener]))
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            agent.abort()
            web.should_exit = True
            await task


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)


async def test_fastapi_streams_a_whole_run(tmp_path):
    with offline.start(ROOT / "examples/fastapi_stream.py", cwd=tmp_path, PORT="0") as process:
        try:
            url = offline.address_of(process)
            async with chat(url) as lines:
                assert (await read_until(lines, "tool_start"))["tool_name"] == "weather"
                assert (await read_until(lines, "text_delta"))["delta"] == "Yes, "
                assert (await read_until(lines, "agent_end"))["stop_reason"] == "stop"
        finally:
            process.kill()


async def test_fastapi_hangs_up_on_the_model_when_the_client_leaves(server):
    server.answer(Answer(sse(chunk(content="Well")), end="hang"))
    agent = Agent(ModelConfig.local(server.url, "m"))
    async with serving(agent) as url:
        async with chat(url) as lines:
            await read_until(lines, "text_delta")
            assert agent.is_running and server.answering
        await until(lambda: not (agent.is_running or server.answering))
    assert agent.messages[-1].stop_reason is StopReason.ABORTED


async def test_fastapi_interrupts_a_tool_when_the_client_leaves(server):
    started = asyncio.Event()

    async def wait() -> None:
        started.set()
        await asyncio.Future()

    server.answer(chat_says(call_chunk("wait", "{}")))
    agent = Agent(ModelConfig.local(server.url, "m"), tools=[wait])
    async with serving(agent) as url:
        async with chat(url):
            await started.wait()
        await until(lambda: not agent.is_running)
    assert "interrupted" in agent.messages[-1].text
    assert len(server.requests) == 1


@pytest.mark.parametrize("ending", [failure(401, {"error": "s3cret"}), chat_says("Done.")])
async def test_fastapi_sends_no_exception_text(server, ending):
    async def fetch() -> None:
        raise ConnectionError("GET /?key=s3cret")

    class Faulty:
        def on_stop(self, ctx, reply):
            raise KeyError("s3cret")

    busy = failure(429, {"error": "s3cret"}, retry_after="0")
    server.answer(busy, chat_says(call_chunk("fetch", "{}")), ending)
    model = ModelConfig.local(server.url, "m")
    agent = Agent(model, tools=[fetch], tool_errors="show", extensions=[Faulty()])
    async with serving(agent) as url, chat(url) as lines:
        sent = await lines.read()
    assert b"s3cret" not in sent and b'"stop_reason": "error"' in sent
    assert len(server.requests) == 3


async def test_fastapi_ends_the_stream_cleanly_after_an_error(server):
    server.answer(failure(401, {"error": "No."}))
    async with serving(Agent(ModelConfig.local(server.url, "m"))) as url, chat(url) as lines:
        assert (await read_until(lines, "agent_end"))["error_type"] == "AuthError"
        assert await lines.read() == b""


def test_research_gives_a_typed_report_with_its_sources(tmp_path):
    assert offline.run(ROOT / "examples/research.py", cwd=tmp_path).splitlines() == [
        "web_search: {'query': 'longest bridge'}",
        "It is in China",
        "- It is 164.8 km long.",
        "Source: 'Long bridges' at 'https://example.com/bridges'",
    ]
