import asyncio
import itertools
import json
import os
import subprocess
import sys
from pathlib import Path

import aiohttp
import pytest

from yoagent import (
    Agent,
    AuthError,
    ConfigError,
    LimitError,
    Limits,
    ModelConfig,
    NetworkError,
    ProviderRegistry,
    RateLimit,
    RateLimitedError,
    RetryConfig,
)
from yoagent.local import LocalModel
from yoagent.testing import Cassette
from yoagent.testing._plugin import _file_name
from yoagent.toolkits import SubAgentTool
from yoagent.transport import AiohttpTransport, Request

from support.limited import Reply
from support.protocols import DIALECTS
from support.server import Answer, Server, failure
from support.simulated import simulated
from support.wire import call_chunk, chat_says

KEY = "sk-a-secret-key-0123456789"
NOWHERE = "http://127.0.0.1:1"


def weather(city: str) -> str:
    """The weather in a city."""
    return f"rain in {city}"


def chat(url, **options):
    return Agent(ModelConfig.parse("openai:gpt-5.2", base_url=url), **options)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "new" / "tape.json"


@pytest.mark.parametrize("dialect", DIALECTS, ids=str)
async def test_a_tool_turn_replays_with_no_server_and_no_key(dialect, path):
    async def converse(url, **options):
        provider = ProviderRegistry.default(transport=Cassette(path))
        agent = Agent(dialect.model(url), tools=[weather], provider=provider, **options)
        result = await agent.run("Umbrella?")
        return result.text, result.usage, [message.text for message in result.messages]

    with Server() as server:
        call = ("call", "call_1", "weather", '{"city": "Tromsø"}')
        server.answer(dialect.says(call), dialect.says("Yes, ☔."))
        recorded = await converse(server.url, api_key=KEY)
    assert await converse(NOWHERE) == recorded
    assert recorded[0] == "Yes, ☔."
    text = path.read_text(encoding="utf-8")
    assert KEY not in text and "base64" not in text
    path.write_text(json.dumps(json.loads(text), indent=4))  # as a formatter would
    assert await converse(NOWHERE) == recorded
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")  # as an editor on Windows would
    assert await converse(NOWHERE) == recorded


async def test_calls_that_came_with_no_id_replay(server, path):
    server.answer(chat_says(call_chunk("weather", '{"city": "Oslo"}', id="")), chat_says("Yes."))
    for _ in range(2):
        with Cassette(path):
            assert (await chat(server.url, api_key=KEY, tools=[weather]).run("Hi")).text == "Yes."
    assert len(server.requests) == 2


async def test_a_call_that_came_with_no_id_can_be_named_by_the_model(server, path):
    def log() -> str:
        return "A line.\n" * 2_000

    def read_on(request):
        arguments = {"call_id": request.json["messages"][-1]["tool_call_id"], "offset": 15_992}
        return chat_says(call_chunk("read_tool_output", json.dumps(arguments), id=""))

    server.answer(chat_says(call_chunk("log", "{}", id="")), read_on, chat_says("Yes."))
    for _ in range(2):
        with Cassette(path):
            result = await chat(server.url, api_key=KEY, tools=[log]).run("Hi")
        assert result.messages[-2].text.startswith("A line.")


async def test_a_difference_that_a_sub_agent_hid_is_named(server, path):
    def lead(instructions):
        model = chat(server.url).model
        helper = SubAgentTool("helper", model, api_key=KEY, system_prompt=instructions)
        return chat(server.url, api_key=KEY, tools=[helper])

    server.answer(chat_says(call_chunk("helper", '{"task": "Go."}', id="a")))
    server.otherwise = chat_says("Yes.")
    with Cassette(path):
        await lead("Old.").run("Hi")
    with Cassette(path), pytest.raises(ConfigError, match='recorded "Old.", sent "New."'):
        await lead("New.").run("Hi")


class LastIsFirst:
    """Has a tool called and then answers, with the request's number. Later ones are quicker."""

    def __init__(self):
        self._numbers = itertools.count()

    async def send(self, request):
        number = next(self._numbers)
        await asyncio.sleep(10 - number)
        if b"tool_call_id" in request.body:
            return Reply(200, {}, chat_says(f"Answer {number}."))
        call = call_chunk("weather", '{"city": "Oslo"}', id=f"call_{number}")
        return Reply(200, {}, chat_says(call))


@simulated
async def test_equal_prompts_at_once_each_get_their_own_replies_again(path):
    async def converse():
        agents = [chat(NOWHERE, api_key=KEY, tools=[weather]) for _ in range(3)]
        with Cassette(path, transport=LastIsFirst()):
            results = await asyncio.gather(*(agent.run("Hi") for agent in agents))
        return [(it.messages[1].tool_calls[0].id, it.text) for it in results]

    assert await converse() == await converse()


@pytest.mark.parametrize("dialect", [DIALECTS[1], DIALECTS[-1]], ids=str)
async def test_a_reply_that_was_left_while_more_had_arrived_replays(dialect, server, path):
    async def converse():
        agent = Agent(dialect.model(server.url), api_key=KEY)
        with Cassette(path):
            async with agent.stream("Count.") as run:
                await anext(it async for it in run if it.type == "text_delta")
            await agent.run("Enough.")
        return [message.text for message in agent.messages]

    server.otherwise = dialect.says(*[f"{number} " for number in range(50)])
    assert await converse() == await converse()


async def test_a_429_replays_if_its_request_went_through_only_earlier(server, path):
    server.answer(chat_says("Yes."), failure(429, {}))
    options = {"api_key": KEY, "retry": RetryConfig(max_retries=0)}
    for _ in range(2):
        with Cassette(path):
            await chat(server.url, **options).run("Hi")
            with pytest.raises(RateLimitedError):
                await chat(server.url, **options).run("Hi")


async def test_an_agent_with_its_own_connections_is_recorded_through_them(server, path):
    server.otherwise = chat_says("Yes.")
    async with aiohttp.ClientSession(headers={"x-own": "yes"}) as session:
        provider = ProviderRegistry.default(transport=AiohttpTransport(session=session))
        for _ in range(2):
            with Cassette(path):
                await chat(server.url, api_key=KEY, provider=provider).run("Hi")
    assert [it.headers["x-own"] for it in server.requests] == ["yes"]


def test_a_secret_may_be_a_variable_that_is_not_set(path):
    assert not Cassette(path, secrets=[os.environ.get("NOT_SET_IN_CI")]).is_offline


async def test_a_changed_request_names_its_first_difference(server, path):
    server.answer(chat_says("One."), chat_says("Two."))
    with Cassette(path):
        await chat(server.url, api_key=KEY, system_prompt="Other.").run("Something else")
        await chat(server.url, api_key=KEY).run("Say hello.")
    with Cassette(path), pytest.raises(ConfigError) as raised:
        await chat(server.url).run("Say goodbye.")
    assert '$.messages[0].content: recorded "Say hello.", sent "Say goodbye."' in str(raised.value)
    assert len(server.requests) == 2


async def test_concurrent_runs_replay_in_any_order_and_each_once(server, path):
    server.otherwise = lambda request: chat_says(request.json["messages"][0]["content"].upper())
    with Cassette(path):
        await asyncio.gather(*(chat(server.url, api_key=KEY).run(text) for text in "abc"))
    with Cassette(path):
        assert [(await chat(NOWHERE).run(text)).text for text in "cab"] == list("CAB")
        with pytest.raises(ConfigError, match="no response left"):
            await chat(NOWHERE).run("a")


async def test_a_request_that_is_repeated_is_not_said_to_differ_from_another(server, path):
    server.otherwise = chat_says("Yes.")
    with Cassette(path):
        for text in "ab":
            await chat(server.url, api_key=KEY).run(text)
    with Cassette(path):
        await chat(NOWHERE).run("a")
        with pytest.raises(ConfigError, match="more often than it was recorded"):
            await chat(NOWHERE).run("a")


async def test_no_secret_reaches_the_file_and_other_secrets_replay(server, path, monkeypatch):
    async def converse(key, extra, variable, own):
        monkeypatch.setenv("SHOP_TOKEN", variable)
        model = ModelConfig.parse(
            "openai:gpt-5.2", base_url=f"{server.url}?key={key}", extra_body={"api_key": extra}
        )
        with Cassette(path, secrets=[own]), pytest.raises(AuthError):
            await Agent(model, api_key=key).run(f"Use {variable} and {own}.")

    secrets = KEY, "in-the-extra-body", "in-a-variable-0123456789", "pin77"
    server.answer(failure(401, {"error": f"Bad: {secrets}"}, set_cookie="session=abcdefgh"))
    await converse(*secrets)
    assert not [it for it in (*secrets, "abcdefgh") if it in path.read_text()]
    await converse("x", "y", "z", "w")
    assert len(server.requests) == 1


async def test_a_cut_reply_replays_and_a_passing_429_is_skipped(server, path):
    cut = Answer(chat_says("Né")[:40] + b"\xc3", end="drop")
    server.answer(failure(429, {}, retry_after="0"), cut, chat_says("Yes."))
    retries = []
    for _ in range(2):
        agent = chat(server.url, api_key=KEY, retry=RetryConfig(initial_delay=0))
        with Cassette(path):
            async with agent.stream("Hi") as run:
                retries.append(len([it async for it in run if it.type == "provider_retry"]))
        assert run.result.text == "Yes."
    assert retries == [2, 1]


class Stalling:
    """Answers its first request only as far as `start`, and the others in full."""

    def __init__(self, start):
        self._start, self._is_first = start, True

    async def send(self, request):
        if not self._is_first:
            return Reply(200, {}, chat_says("Yes."))
        self._is_first = False
        if not self._start:
            await asyncio.Event().wait()
        reply = Reply(200, {}, b"")
        chunks = asyncio.Queue()
        chunks.put_nowait(self._start)
        reply.read = chunks.get
        return reply


@pytest.mark.parametrize("start", [b"", chat_says("Well")[:20]], ids=["no response", "part"])
@simulated
async def test_a_reply_that_was_stopped_by_the_clock_replays(start, path):
    for _ in ("recorded", "replayed"):
        agent = chat(NOWHERE, api_key=KEY, limits=Limits(max_duration=20))
        with Cassette(path, transport=Stalling(start)):
            with pytest.raises(LimitError):
                await agent.run("Hi")
            assert (await agent.resume()).text == "Yes."
    with Cassette(path), pytest.raises(NetworkError, match="stopped here"):
        await chat(NOWHERE, retry=RetryConfig(max_retries=0)).run("Hi")


@pytest.mark.parametrize(
    ("name", "value"), [("DB_PASSWORD", "hunter2!x"), ("DATABASE_URL", "postgres://me:pw@db/shop")]
)
async def test_a_short_secret_or_one_with_a_plain_name_is_kept_out(
    server, path, monkeypatch, name, value
):
    monkeypatch.setenv(name, value)
    server.answer(chat_says("Yes."))
    with Cassette(path):
        await chat(server.url, api_key=KEY).run(f"Use {value}.")
    assert "Use [redacted]." in path.read_text()


async def test_a_fallback_from_a_server_that_is_down_replays(server, path):
    down = ModelConfig.parse("openai:gpt-4.1", base_url=NOWHERE)
    up = ModelConfig.parse("openai:gpt-5.2", base_url=server.url)
    options = {"api_key": {NOWHERE: KEY, server.url: KEY}, "retry": RetryConfig(max_retries=0)}
    with Cassette(path), pytest.raises(NetworkError):
        await Agent(down, **options).run("Hi")
    assert not path.exists()
    server.answer(chat_says("Yes."))
    for _ in range(2):
        with Cassette(path):
            assert (await Agent(down, fallback=[up], **options).run("Hi")).text == "Yes."
    assert len(server.requests) == 1


async def test_a_replay_does_not_wait_for_a_rate_limit(server, path):
    server.otherwise = chat_says("Yes.")
    for limit in (None, RateLimit(requests_per_minute=0.01)):
        agent = chat(server.url, api_key=KEY, rate_limit=limit)
        with Cassette(path):
            async with asyncio.timeout(30):
                assert [(await agent.run(it)).text for it in "ab"] == ["Yes."] * 2


@pytest.mark.parametrize("text", ["", "[]", '{"yoagent_cassette": 1', '{"yoagent_cassette": 2}'])
def test_a_file_that_is_no_cassette_is_refused_and_kept(tmp_path, text):
    (path := tmp_path / "tape.json").write_text(text)
    with pytest.raises(ConfigError, match="tape.json"):
        Cassette(path)
    assert path.read_text() == text


async def test_the_first_format_replays():
    cassette = Cassette(Path(__file__).parents[1] / "fixtures/cassette_v1.json", mode="replay")
    response = await cassette.send(Request(url=f"{NOWHERE}/v1/chat", body=b'{"model": "m"}'))
    assert [await response.read() for _ in range(3)] == [b'data: {"n":1}\n', b"\n", b""]


def test_the_fixture_records_replays_and_forbids(server, tmp_path):
    (tmp_path / "test_it.py").write_text(
        "from yoagent import Agent, ModelConfig, ProviderRegistry\n"
        "from yoagent.testing import Cassette\n"
        "from yoagent.transport import AiohttpTransport\n"
        f"model = ModelConfig.parse('openai:gpt-5.2', base_url={server.url!r})\n"
        "def ask(**more): return Agent(model, api_key='x', **more).run_sync('Hi').text\n"
        "def test_taped(cassette): assert ask() == 'Yes.'\n"
        "def test_failing(cassette): assert ask() == 'No.'\n"
        "def test_live(): ask()\n"
        "def test_own(): ask(provider=ProviderRegistry.default(transport=AiohttpTransport()))\n"
        "def test_by_hand(tmp_path):\n"
        "    with Cassette(tmp_path / 'new.json'): ask()\n"
    )

    def run(*options):
        command = [sys.executable, "-m", "pytest", "-p", "yoagent.testing._plugin", *options]
        env = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True).stdout

    server.otherwise = chat_says("Yes.")
    assert "1 failed, 4 passed" in run("--tb=no")
    assert [it.name for it in (tmp_path / "cassettes/test_it").iterdir()] == ["test_taped.json"]
    report = run("--cassettes=replay", "--tb=line")
    assert "4 failed, 1 passed" in report and "forbids this request" in report
    assert len(server.requests) == 5


def test_no_two_tests_share_a_file_in_any_letter_case():
    tests = [f"test_it[{it}]" for it in ("yes", "Yes", "YES", "a/b", "a_b", "a" * 200, "a" * 201)]
    assert len({_file_name(test).lower() for test in tests}) == len(tests)


@pytest.mark.real_model
async def test_the_real_model_replays_with_its_server_stopped(path):
    async def converse(model):
        agent = Agent(model, tools=[weather], max_tokens=32)
        with Cassette(path):
            await agent.run("What is the weather in Oslo?")
            await agent.run("Thanks.")
        return [message.text for message in agent.messages]

    with LocalModel(threads=1) as local:
        model = local.config()
        recorded = await converse(model)
    assert await converse(model) == recorded
    assert any(recorded[1:])
