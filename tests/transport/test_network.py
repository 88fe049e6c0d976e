import asyncio
import shutil
import socket
import ssl
import subprocess
import sys
from itertools import chain, cycle

import aiohttp
import pytest
import trustme

from yoagent import (
    Agent,
    ApiError,
    ConfigError,
    ModelConfig,
    NetworkError,
    ProviderRegistry,
    complete,
)
from yoagent._support.network import proxy_for
from yoagent.transport import AiohttpTransport, Request

from support.checks import NO_RETRY, until
from support.server import Answer, Server
from support.wire import chunk, claude, claude_events, claude_says, sse

OPENING = sse(*claude_events("Tue")[:3])


async def ask(url, provider=None, **fields):
    options = {"api_key": "k", "retry": NO_RETRY, "provider": provider}
    return (await complete(claude(url, **fields), "Hi", **options)).text


async def test_a_refused_connection_names_the_address():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(NetworkError, match=f"{url}: connection refused"):
            await ask(url)


@pytest.mark.parametrize(
    "url", ["localhost:8080", "ftp://127.0.0.1", "http://", "http://127.0.0.1:x"]
)
async def test_a_malformed_address(url):
    with pytest.raises(ConfigError, match="no HTTP address"):
        await ask(url)


async def test_the_connect_timeout_covers_a_handshake_that_never_comes():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        with pytest.raises(NetworkError, match="within 0.1 s"):
            await ask(f"https://127.0.0.1:{silent.getsockname()[1]}", connect_timeout=0.1)


async def test_the_idle_timeout_covers_headers_that_never_come():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        with pytest.raises(NetworkError, match="no event for 0.1 s"):
            await ask(f"http://127.0.0.1:{silent.getsockname()[1]}", idle_timeout=0.1)


@pytest.mark.parametrize("filler", [b": wait\n\n", sse({"type": "ping"})])
async def test_a_server_that_only_pings_is_given_up_on_and_not_asked_again(server, filler):
    server.answer(Answer(chain([OPENING], cycle([filler, 0.01]))))
    with pytest.raises(ApiError, match=r"only pings for 2\.4 s.*idle_timeout"):
        await complete(claude(server.url, idle_timeout=0.4), "Hi", api_key="k")
    assert len(server.requests) == 1
    await until(lambda: not server.answering)


async def test_pings_keep_a_thinking_model_from_being_cut_off(server):
    pings = [sse({"type": "ping"}), 0.05] * 30
    server.answer(Answer([*pings, claude_says("Done")]))
    assert await ask(server.url, idle_timeout=1) == "Done"


async def test_real_events_and_a_slow_consumer_do_not_trip_the_idle_timeout(server):
    class Slow:
        async def on_event(self, ctx, event):
            await asyncio.sleep(1.1 if event.type == "text_delta" else 0)

    server.answer(Answer([part for event in claude_events("Hi") for part in (sse(event), 0.25)]))
    agent = Agent(
        claude(server.url, idle_timeout=1), api_key="k", retry=NO_RETRY, extensions=[Slow()]
    )
    assert (await agent.run("Hi")).text == "Hi"


@pytest.mark.parametrize("end", ["clean", "drop"])
async def test_s5_a_body_that_ends_early_is_a_network_error(server, end):
    with pytest.raises(NetworkError):
        await ask(server.answer(Answer(OPENING, end=end)).url)


async def test_a_server_that_stays_open_after_the_end_marker_is_not_waited_for(server):
    assert await ask(server.answer(Answer(claude_says("Hi"), end="hang")).url) == "Hi"


async def test_c1_leaving_the_stream_closes_the_connection(server):
    agent = Agent(claude(server.answer(Answer(OPENING, end="hang")).url), api_key="k")
    async with agent.stream("Hi") as run:
        async for event in run:
            if event.type == "text_delta":
                break
    assert (run.result.stop_reason, run.result.text, run.result.usage.input) == (
        "aborted",
        "Tue",
        10,
    )
    await until(lambda: not server.answering)


async def test_connections_are_reused_and_not_capped(server):
    server.otherwise = claude_says("Hi")
    await ask(server.url), await ask(server.url)
    assert server.requests[0].port == server.requests[1].port
    server.otherwise = Answer(OPENING, end="hang")
    tasks = [asyncio.create_task(ask(server.url)) for _ in range(120)]
    await until(lambda: len(server.requests) == 122)
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


async def test_a_large_request(server):
    await complete(claude(server.answer(claude_says("Hi")).url), "x" * 3_000_000, api_key="k")
    assert len(server.last.json["messages"][0]["content"][0]["text"]) == 3_000_000


@pytest.mark.parametrize(
    "driver",
    [
        "asyncio.run(agent.run('a')); asyncio.run(agent.run('b'))",
        "agent.run_sync('a'); agent.run_sync('b')",
        "loop = asyncio.new_event_loop(); [loop.run_until_complete(agent.run(p)) for p in 'ab']",
    ],
    ids=["asyncio.run", "run_sync", "loop left open"],
)
def test_c4_one_agent_on_several_loops_exits_quietly(server, driver):
    server.otherwise = claude_says("Hi")
    program = (
        "import asyncio, sys; from yoagent import Agent, ModelConfig\n"
        "assert 'aiohttp' not in sys.modules and 'pydantic' not in sys.modules\n"
        f"agent = Agent(ModelConfig.anthropic('m', base_url={server.url!r}), api_key='k')\n{driver}"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stderr, len(server.requests)) == (0, "", 2)


@pytest.fixture
def proxies(monkeypatch):
    for name in "http_proxy", "https_proxy", "all_proxy", "no_proxy":
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    return monkeypatch.setenv


@pytest.mark.parametrize("proxy", ["http://127.0.0.1:1", "socks5://127.0.0.1:1"])
async def test_n1_loopback_goes_direct(server, proxies, proxy):
    proxies("HTTP_PROXY", proxy)
    assert await ask(server.answer(claude_says("Hi")).url) == "Hi"


async def test_n1_other_hosts_use_the_proxy_unless_excepted(server, proxies):
    proxies("HTTP_PROXY", server.answer(claude_says("Hi")).url)
    assert await ask("http://model.invalid") == "Hi"
    assert server.last.path == "http://model.invalid/messages"
    proxies("NO_PROXY", "example.invalid, .model.invalid")
    assert proxy_for("http://a.model.invalid:81") is None
    proxies("ALL_PROXY", "socks5://127.0.0.1:1")
    with pytest.raises(ConfigError, match="ALL_PROXY names a socks5 proxy"):
        proxy_for("https://other.invalid")


@pytest.fixture
def company():
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    with Server(tls=context) as server:
        server.otherwise = claude_says("Hi")
        yield authority, server.url


async def test_n2_verification_is_on_and_the_environments_authority_is_trusted(
    company, tmp_path, monkeypatch
):
    authority, url = company
    with pytest.raises(NetworkError, match="not trusted.*SSL_CERT_FILE"):
        await ask(url)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with monkeypatch.context() as patch:
        patch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        assert await ask(url) == "Hi"
    if not shutil.which("openssl"):
        pytest.skip("SSL_CERT_DIR needs openssl, to name the files")
    subprocess.run(["openssl", "rehash", tmp_path], check=True)
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))
    assert await ask(url) == "Hi"


FIRST_RUN = """
import os, ssl, sys
loads, make = [], ssl.create_default_context
ssl.create_default_context = lambda: loads.append(1) or make()
url, authority, *earlier_imports = sys.argv[1:]
for name in earlier_imports:
    __import__(name)
os.environ["SSL_CERT_FILE"] = authority

from yoagent import Agent, ModelConfig, NetworkError, RetryConfig
model = ModelConfig.anthropic("m", base_url=url)
agent = Agent(model, api_key="k", retry=RetryConfig(max_retries=0))
print(agent.run_sync("a").text, len(loads))
del os.environ["SSL_CERT_FILE"]
try:
    agent.run_sync("b")
except NetworkError as error:
    print("is not trusted" in str(error))
"""


@pytest.mark.parametrize(("earlier_imports", "loads"), [([], 1), (["aiohttp"], 2)])
def test_authorities_are_read_again_only_if_aiohttps_may_be_stale(
    company, tmp_path, earlier_imports, loads
):
    authority, url = company
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    command = [sys.executable, "-c", FIRST_RUN, url, tmp_path / "ca.pem", *earlier_imports]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == (f"Hi {loads}\nTrue\n", "")


def test_a_plain_run_leaves_rarely_used_modules_unloaded(server):
    server.otherwise = claude_says("Hi")
    program = (
        "import sys; from yoagent import Agent, ModelConfig\n"
        f"Agent(ModelConfig.anthropic('m', base_url={server.url!r}), api_key='k').run_sync('a')\n"
        "print(*sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    loaded = {name.removeprefix("yoagent.") for name in done.stdout.decode().split()}
    assert "loop._loop" in loaded
    rare = {"loop._search", "loop._partial", "context._plan_0_1", "loop._sub_agent", "_bulk"}
    assert not loaded & {*rare, "models._saved", "session._session", "providers._chat"}


async def test_n2_a_callers_own_authority_or_client(company):
    authority, url = company
    authority.configure_trust(context := ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
    assert await ask(url, ProviderRegistry.default(transport=AiohttpTransport(ssl=context))) == "Hi"
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(ssl=context)) as session:
        own = ProviderRegistry.default(transport=AiohttpTransport(session=session))
        assert await ask(url, own) == "Hi"


async def test_a_middleware_can_read_a_binary_body(server):
    seen = []

    async def spy(request, send):
        seen.append(await request.body.as_bytes())
        return await send(request)

    async with aiohttp.ClientSession(middlewares=[spy]) as session:
        request = Request(url=server.answer(b"").url, body=b"\x89PNG\xff")
        (await AiohttpTransport(session=session).send(request)).close()
    assert seen == [server.last.body] == [b"\x89PNG\xff"]


async def test_done_in_a_read_of_its_own_ends_the_wait(server):
    server.answer(Answer([sse(chunk(content="Hi")), 0.05, sse("[DONE]")], end="hang"))
    async with asyncio.timeout(60):
        assert (await complete(ModelConfig.local(server.url, "m"), "Hi")).text == "Hi"


async def test_a_cancelled_task_keeps_the_usage_so_far(server):
    class Cancel:
        def on_event(self, ctx, event):
            if event.type == "text_delta":
                task.cancel()

    server.answer(Answer(OPENING, end="hang"))
    agent = Agent(claude(server.url), api_key="k", extensions=[Cancel()])
    task = asyncio.create_task(agent.run("Hi"))
    await asyncio.wait([task])
    assert task.cancelled() and agent.messages[-1].usage.input == 10
