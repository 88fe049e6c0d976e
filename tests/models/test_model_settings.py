"""`ModelSettings`, from an agent or a run to each protocol's request."""

import pytest

from yoagent import Agent, ConfigError, ModelConfig, ModelSettings, complete, tool

from support.bedrock_model import assert_valid_bedrock_request
from support.openai_spec import (
    assert_valid_chat_completions_request,
    assert_valid_responses_request,
)
from support.wire import chat_says, request_for

ALL = ModelSettings(
    top_p=0.5,
    top_k=7,
    stop=["END"],
    seed=0,
    presence_penalty=0.1,
    frequency_penalty=0.2,
    parallel_tool_calls=False,
    service_tier="priority",
)
PENALTIES = {"presence_penalty": 0.1, "frequency_penalty": 0.2}
RESPONSES = {"top_p": 0.5, "parallel_tool_calls": False, "service_tier": "priority"}
CHAT = RESPONSES | PENALTIES | {"stop": ["END"]}
GEMINI = {"topP": 0.5, "topK": 7, "stopSequences": ["END"], "seed": 0, "serviceTier": "priority"}
CLAUDE = {"stop_sequences": ["END"], "service_tier": "auto", "disable_parallel_tool_use": True}


@tool
def look() -> str:
    """Look around."""
    return "seen"


def flat(body):
    fields = {}
    for key, value in body.items():
        fields |= flat(value) if isinstance(value, dict) else {key: value}
    return fields


async def added_by_settings(spec, settings=ALL, **options):
    model = ModelConfig.parse(spec, base_url="http://127.0.0.1:1")
    plain = flat(await request_for(model, tools=[look], **options))
    body = flat(await request_for(model, tools=[look], settings=settings, **options))
    return {key: value for key, value in body.items() if key not in plain}


@pytest.mark.parametrize(
    ("spec", "fields"),
    [
        ("local:m", CHAT | {"top_k": 7, "seed": 0}),
        ("openai:gpt-4o", CHAT | {"seed": 0}),
        ("openai:o3", {"seed": 0, "parallel_tool_calls": False, "service_tier": "priority"}),
        ("mistral:m", CHAT | {"top_k": 7, "random_seed": 0}),
        ("groq:m", RESPONSES | {"stop": ["END"], "seed": 0}),
        ("xai:grok-4.7", RESPONSES | {"seed": 0}),
        ("openai-responses:gpt-4.1", RESPONSES),
        ("azure:gpt-6-sol", {"parallel_tool_calls": False, "service_tier": "priority"}),
        ("anthropic:claude-sonnet-4-6", CLAUDE | {"type": "auto", "top_p": 0.5, "top_k": 7}),
        ("anthropic:claude-sonnet-5", CLAUDE | {"type": "auto"}),
        ("google:gemini-2.5-flash", GEMINI),
        ("vertex:gemini-2.5-flash", GEMINI | {"presencePenalty": 0.1, "frequencyPenalty": 0.2}),
        (
            "bedrock:anthropic.claude-sonnet-4-6",
            {"topP": 0.5, "top_k": 7, "stopSequences": ["END"], "type": "priority"},
        ),
        ("bedrock:openai.gpt-6-sol", {"type": "priority"}),
    ],
)
async def test_each_protocol_gets_what_it_takes_in_its_own_words(spec, fields):
    assert await added_by_settings(spec) == fields


@pytest.mark.parametrize(
    ("spec", "check"),
    [
        ("openai:gpt-4o", assert_valid_chat_completions_request),
        ("openai-responses:gpt-4.1", assert_valid_responses_request),
        ("bedrock:anthropic.claude-sonnet-4-6", assert_valid_bedrock_request),
    ],
)
async def test_the_request_fits_the_vendors_schema(spec, check):
    model = ModelConfig.parse(spec, base_url="http://127.0.0.1:1")
    check(await request_for(model, tools=[look], settings=ALL))


@pytest.mark.parametrize("spec", ["anthropic:claude-sonnet-4-6", "bedrock:claude-sonnet-4-6"])
async def test_claude_gets_no_sampling_that_clashes(spec):
    sampling = ModelSettings(top_p=0.5, top_k=7)
    assert await added_by_settings(spec, sampling, thinking_level="low") == {}
    assert await added_by_settings(spec, sampling, temperature=0.3) == {"top_k": 7}


async def test_parallel_calls_are_not_mentioned_without_tools(caplog):
    settings = ModelSettings(parallel_tool_calls=False)
    assert "parallel" not in str(await request_for(ModelConfig.openai("gpt-4o"), settings=settings))
    assert not caplog.records


async def test_a_runs_settings_go_over_the_agents_for_that_run(server):
    server.otherwise = chat_says("Hi")
    model = ModelConfig.local(server.url, "m")
    agent = Agent(model, settings=ModelSettings(top_p=0.5, seed=1))
    await agent.run("Hi", settings=ModelSettings(seed=2))
    async with agent.stream("Hi", settings=ModelSettings(seed=3)) as run:
        _ = [event async for event in run]
    agent.run_sync("Hi", settings=ModelSettings(seed=4))
    agent.follow_up("More")
    await agent.resume(settings=ModelSettings(seed=5))
    await agent.run("Hi")
    await complete(model, "Hi", settings=ModelSettings(top_p=0.5, seed=6))
    assert [request.json["seed"] for request in server.requests] == [2, 3, 4, 5, 1, 6]
    assert all(request.json["top_p"] == 0.5 for request in server.requests)


async def test_what_is_left_out_is_warned_of_once(server, caplog):
    server.otherwise = chat_says("Hi")
    model = ModelConfig.groq("m", base_url=server.url)
    agent = Agent(model, api_key="k", settings=ModelSettings(top_k=3, presence_penalty=1))
    await agent.run("One")
    await agent.run("Two")
    assert caplog.messages == ["m does not take top_k, presence_penalty in this request. Left out."]


def test_one_stop_text_is_not_split_into_letters():
    assert ModelSettings(stop="END").stop == ("END",)


@pytest.mark.parametrize(
    "bad", [{"top_p": 2}, {"top_p": "1"}, {"top_k": -1}, {"seed": 1.5}, {"stop": [""]}, {"stop": 3}]
)
def test_a_bad_value_is_named(bad):
    with pytest.raises(ConfigError, match=f"ModelSettings.{next(iter(bad))} is"):
        ModelSettings(**bad)


def test_a_dict_is_not_settings():
    with pytest.raises(ConfigError, match="takes ModelSettings"):
        Agent(ModelConfig.mock(), settings={"top_p": 1})
