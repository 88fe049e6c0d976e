"""What a current model needs for its first request to be accepted, and its answer to be whole."""

import dataclasses
from typing import Annotated, Any

import pytest
from pydantic import Field

from yoagent import (
    Agent,
    ApiError,
    AssistantMessage,
    CacheConfig,
    File,
    Image,
    ModelConfig,
    Text,
    Thinking,
    UserMessage,
    tool,
)
from yoagent.models._quirks.claude import binds_thinking

from support.openai_spec import assert_valid_responses_request
from support.server import failure
from support.wire import PDF, chat_says, decode, request_for, sse

UNVERIFIED = {
    "error": {
        "message": "Your organization must be verified to generate reasoning summaries.",
        "param": "reasoning.summary",
        "code": "unsupported_value",
    }
}


def parse(spec, url="http://127.0.0.1:1"):
    return ModelConfig.parse(spec, base_url=url)


def schema_of(properties, required=()):
    return {"type": "object", "properties": properties, "required": list(required)}


@tool
def look() -> str:
    """Look around."""
    return "seen"


@pytest.mark.parametrize(
    ("spec", "level", "is_shown"),
    [
        ("anthropic:claude-opus-4-7", "low", True),
        ("anthropic:claude-sonnet-4-6", "low", False),
        ("bedrock:us.anthropic.claude-sonnet-5", "low", True),
        ("anthropic:claude-sonnet-5", "off", False),
        ("anthropic:claude-sonnet-5-5", "off", True),
        ("opencode-go:qwen3.8-max", "low", False),
    ],
)
async def test_claude_is_asked_to_show_thinking_that_it_would_omit(spec, level, is_shown):
    body = await request_for(parse(spec), thinking_level=level)
    assert ("'display': 'summarized'" in str(body)) is is_shown


async def test_a_thinking_budget_leaves_room_for_an_answer():
    body = await request_for(parse("anthropic:claude-haiku-4-5"), thinking_level="max")
    assert body["max_tokens"] - body["thinking"]["budget_tokens"] >= 4_096


@pytest.mark.parametrize("spec", ["anthropic:claude-sonnet-5", "bedrock:claude-sonnet-4-6"])
@pytest.mark.parametrize(
    ("unions", "optionals", "is_native"), [(16, 24, True), (17, 0, False), (0, 25, False)]
)
async def test_a_schema_past_claudes_limits_goes_in_the_prompt(spec, unions, optionals, is_native):
    either = {f"u{n}": {"anyOf": [{"type": "string"}, {"type": "null"}]} for n in range(unions)}
    inner = schema_of({f"o{n}": {"type": "string"} for n in range(optionals)})
    schema = schema_of(either | {"inner": inner}, [*either, "inner"])
    body = await request_for(parse(spec), output_schema=schema)
    assert ("json_schema" in str(body), "system" in body) == (is_native, not is_native)


async def test_claude_gets_required_fields_first():
    schema = schema_of({"note": {"type": "string"}, "total": {"type": "number"}}, ["total"])
    body = await request_for(parse("anthropic:claude-sonnet-5"), output_schema=schema)
    assert list(body["output_config"]["format"]["schema"]["properties"]) == ["total", "note"]


@pytest.mark.parametrize("spec", ["openai:gpt-4o", "openai:gpt-5.5", "ollama:m", "local:m"])
async def test_the_model_sees_a_fields_default(server, spec):
    @dataclasses.dataclass
    class Invoice:
        currency: str = "NOK"

    with pytest.raises(ApiError):
        await Agent(parse(spec, server.url), api_key="k").run("Hi", output=Invoice)
    body = server.requests[0].json
    assert "json_schema" in str(body)
    assert "NOK" in str(body if spec.startswith("openai") else body["messages"])


async def test_a_local_model_sees_descriptions():
    schema = schema_of({"n": {"type": "integer", "description": "In metres"}})
    body = await request_for(parse("ollama:m"), output_schema=schema)
    assert "In metres" in body["messages"][0]["content"] and "response_format" in body


@pytest.mark.parametrize("id", ["claude-haiku-5-5", "claude-sonnet-5", "claude-mythos-preview"])
async def test_other_claudes_can_still_be_forced(id):
    body = await request_for(parse(f"anthropic:{id}"), tools=[look], tool_choice="required")
    assert body["tool_choice"] == {"type": "any"}


def test_mythos_binds_thinking_from_5_2():
    assert [binds_thinking(f"claude-mythos-5-{n}") for n in (1, 2)] == [False, True]


async def test_a_server_that_refuses_tool_choice_none_gets_no_tools():
    body = await request_for(parse("meta:muse-spark-1.3"), tools=[look], tool_choice="none")
    assert not body.keys() & {"tools", "tool_choice"}


@pytest.mark.parametrize("spec", ["openai:gpt-6.2-sol", "azure:gpt-6.3-astra", "openai:gpt-7"])
async def test_newer_gpts_get_the_system_prompt_where_it_is_cached(spec):
    body = await request_for(parse(spec), system_prompt="Be brief.")
    assert "instructions" not in body
    assert [item["role"] for item in body["input"]] == ["developer", "user"]
    assert body["input"][0]["content"] == [{"type": "input_text", "text": "Be brief."}]
    assert_valid_responses_request(body)


@pytest.mark.parametrize(
    ("id", "enabled", "options"),
    [("gpt-5.6", False, {"mode": "explicit"}), ("gpt-5.6", True, None), ("gpt-5.5", False, None)],
)
async def test_no_cache_write_is_billed_with_the_cache_off(id, enabled, options):
    body = await request_for(parse(f"openai:{id}"), cache=CacheConfig(enabled=enabled))
    assert body.get("prompt_cache_options") == options


async def test_an_unverified_organisation_is_asked_for_a_summary_once(server):
    answer = sse(
        {"type": "response.output_text.delta", "delta": "Hi", "item_id": "m", "output_index": 0},
        {"type": "response.completed", "response": {}},
    )
    server.answer(failure(400, UNVERIFIED)).otherwise = answer
    for key in ("unverified", "unverified", "verified"):
        agent = Agent(parse("openai:gpt-5.5", server.url), api_key=key, thinking_level="low")
        assert (await agent.run("Hi")).text == "Hi"
    asked = ["summary" in request.json["reasoning"] for request in server.requests]
    assert asked == [True, False, False, True]


async def test_minimax_gets_its_thinking_back_as_it_wrote_it():
    model, written = parse("minimax:MiniMax-M2"), "<think>\nhm\n</think>\n\n4"
    reply = await decode(model, chat_says(written))
    body = await request_for(model, [UserMessage("2+2?"), reply, UserMessage("Sure?")])
    assert body["messages"][1]["content"] == written


async def test_mistral_gets_its_thinking_back_as_a_chunk():
    history = [UserMessage("2+2?"), AssistantMessage([Thinking("hm"), Text("4")]), UserMessage("?")]
    body = await request_for(parse("mistral:mistral-large-4"), history)
    assert body["messages"][1]["content"] == [
        {"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]},
        {"type": "text", "text": "4"},
    ]


@pytest.mark.parametrize(
    ("id", "level", "sent"),
    [
        ("gemma-4-31b-it", "low", {"includeThoughts": True, "thinkingLevel": "MINIMAL"}),
        ("gemma-4-31b-it", "medium", {"includeThoughts": True, "thinkingLevel": "HIGH"}),
        ("gemma-3-27b-it", "high", None),
    ],
)
async def test_gemma_gets_only_the_thinking_levels_that_it_has(id, level, sent):
    body = await request_for(parse(f"google:{id}"), thinking_level=level)
    assert body["generationConfig"].get("thinkingConfig") == sent


@pytest.mark.parametrize(
    ("spec", "attachment"),
    [
        ("bedrock:us.openai.gpt-6-sol", File(PDF, "application/pdf")),
        ("xai:grok-4.7", Image(b"GIF89a" + bytes(20), "image/gif")),
        ("openrouter:x-ai/grok-4.3", Image(b"GIF89a" + bytes(20), "image/gif")),
    ],
)
async def test_an_attachment_that_would_be_refused_becomes_a_note(spec, attachment):
    body = await request_for(parse(spec), [UserMessage([Text("See"), attachment])])
    assert "Attachment left out" in str(body)


def test_every_array_of_a_tool_says_what_its_items_are():
    @tool
    def mix(plain: list, anything: list[Any], pair: Annotated[tuple[int, str], Field(title="P")]):
        """Take arrays."""

    assert all("items" in schema for schema in mix.parameters["properties"].values())
