import itertools
import threading
import traceback

import pytest

from yoagent import (
    Agent,
    AgentSpec,
    ApiError,
    AuthError,
    ConfigError,
    Extension,
    ModelConfig,
    StreamConfig,
    complete,
    to_json,
)
from yoagent.testing import MockProvider, call

from support.checks import QUICK
from support.server import Server, failure
from support.wire import chat_says, claude, claude_says

KEY = "sk-very-secret"


def openai(server):
    return ModelConfig.openai("gpt-4o", base_url=server.url)


async def test_a_missing_key_names_its_variable_and_sends_nothing(server):
    with pytest.raises(ConfigError, match="ANTHROPIC_API_KEY.*api_key"):
        await Agent(claude(server.url)).run("Hi")
    assert not server.requests


async def test_an_explicit_key_beats_the_environment(server, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "from-env\r\n")
    server.otherwise = claude_says("Hi")
    await Agent(claude(server.url)).run("Hi")
    await Agent.from_config(claude(server.url)).with_api_key("given").run("Hi")
    assert [request.headers["x-api-key"] for request in server.requests] == ["from-env", "given"]


async def test_no_generic_key_goes_to_a_custom_host(server, monkeypatch):
    for name in "API_KEY", "YOAGENT_API_KEY", "OPENAI_API_KEY":
        monkeypatch.setenv(name, KEY)
    server.answer(chat_says("Hi"))
    await complete(ModelConfig.custom("openai_completions", "acme", server.url, "m"), "Hi")
    assert "authorization" not in server.last.headers


@pytest.mark.parametrize("route", ["set_model", "fallback", "hook"])
async def test_a_key_stays_with_its_provider(server, monkeypatch, route):
    class Reroute(Extension):
        def before_model(self, ctx, config):
            return config.replace(model=openai(server)) if route == "hook" else None

    monkeypatch.setenv("OPENAI_API_KEY", "openai-own")
    options = {"fallback": [openai(server)], "extensions": [Reroute()]}
    agent = Agent(claude(server.url), api_key=KEY, **options)
    if route == "set_model":
        agent.set_model(openai(server))
    elif route == "fallback":
        server.answer(claude_says(stop="refusal"))
    server.answer(chat_says("Hi"))
    await agent.run("Hi")
    assert server.last.headers["authorization"] == "Bearer openai-own"
    assert KEY not in str(server.last.headers)


async def test_keys_by_provider(server):
    server.answer(chat_says("Hi"))
    await complete(openai(server), "Hi", api_key={"anthropic": "a", "openai": "o"})
    assert server.last.headers["authorization"] == "Bearer o"


@pytest.mark.parametrize("is_async", [False, True])
async def test_a_key_function_is_asked_at_each_attempt_without_blocking(server, is_async):
    numbers = itertools.count()

    def blocking():
        assert threading.current_thread() is not threading.main_thread()
        return f"key{next(numbers)}"

    async def awaited():
        return f"key{next(numbers)}"

    server.answer(failure(529, {}), claude_says("Hi"))
    await complete(claude(server.url), "Hi", api_key=awaited if is_async else blocking, retry=QUICK)
    assert [request.headers["x-api-key"] for request in server.requests] == ["key0", "key1"]


async def test_a_key_shows_nowhere_even_when_the_server_quotes_it(server, caplog):
    caplog.set_level("DEBUG")
    model = claude(server.url, headers={"x-gateway-token": KEY})
    agent, events = Agent(model, api_key=KEY), []
    server.answer(failure(401, {"error": {"message": f"Bad key {KEY}"}}))
    with pytest.raises(AuthError, match="Bad key") as raised:
        async with agent.stream("Hi") as run:
            async for event in run:
                events.append(to_json(event))
    shown = [events, traceback.format_exception(raised.value), caplog.text, to_json(agent.messages)]
    assert KEY not in repr(
        [shown, agent, vars(agent), vars(agent.spec), StreamConfig(model=model, api_key=KEY)]
    )


@pytest.mark.parametrize(
    "options", [{"api_key": f"{KEY}\nx: y"}, {"headers": {"x-key": f"{KEY}\r\nx: y"}}]
)
async def test_a_line_break_cannot_add_a_header(server, options):
    model = claude(server.url, headers=options.get("headers", {}))
    with pytest.raises(ConfigError, match="line break") as raised:
        await complete(model, "Hi", api_key=options.get("api_key", "k"))
    assert not server.requests and KEY not in "".join(traceback.format_exception(raised.value))


async def test_redirects_are_followed_only_within_the_origin(server):
    with Server() as other:
        server.answer(failure(307, b"", location="/moved"), failure(307, b"", location=other.url))
        with pytest.raises(ApiError, match=f"redirected to {other.url}"):
            await complete(claude(server.url), "Hi", api_key=KEY)
        assert server.last.path == "/moved" and server.last.body and not other.requests


async def test_a_key_by_provider_goes_to_one_of_the_hosts_that_hand_offs_reach():
    last = AgentSpec(ModelConfig.local("http://127.0.0.1:2", "m"), name="last")
    second = AgentSpec(ModelConfig.local("http://127.0.0.1:1", "m"), name="second", handoffs=[last])
    mock = MockProvider([call("transfer_to_second"), call("transfer_to_last"), "Hi"])
    await Agent(ModelConfig.mock(), handoffs=[second], api_key={"local": KEY}, provider=mock).run(
        "Hi"
    )
    assert [request.api_key for request in mock.requests] == [None, KEY, None]
