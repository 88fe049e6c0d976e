"""The start of a system prompt that conversations share is cached apart from what varies."""

import json

import pytest

from yoagent import AssistantMessage, CacheConfig, ModelConfig, UserMessage, tool
from yoagent.providers import EncoderCache

from support.bedrock_model import bedrock
from support.protocols import DIALECTS
from support.wire import claude, claude_says, decode, request_for

URL = "http://127.0.0.1:1"
PREFIX, REST = "Be brief.", "\n\nThe user is Ada."
SPLIT = {"system_prompt": PREFIX + REST, "system_prefix": PREFIX}
TALK = [UserMessage("Hi"), AssistantMessage("Hello"), UserMessage("More")]
MARKED = [
    {"type": "text", "text": text, "cache_control": {"type": "ephemeral"}}
    for text in (PREFIX, REST)
]


@tool
def look() -> str:
    return "seen"


async def test_messages_has_two_system_blocks_and_four_marks():
    body = await request_for(claude(), TALK, tools=[look], **SPLIT)
    assert body["system"] == MARKED
    assert json.dumps(body).count("cache_control") == 4


async def test_bedrock_has_a_point_after_each_part_and_four_in_all():
    body = await request_for(bedrock(), TALK, tools=[look], **SPLIT)
    point = {"cachePoint": {"type": "default"}}
    assert body["system"] == [{"text": PREFIX}, point, {"text": REST}, point]
    assert json.dumps(body).count("cachePoint") == 4


async def test_chat_completions_splits_the_prompt_only_to_mark_it():
    gateway = ModelConfig.openrouter("anthropic/claude-sonnet-5", base_url=URL)
    assert (await request_for(gateway, **SPLIT))["messages"][0]["content"] == MARKED
    uncached = await request_for(gateway, cache=CacheConfig(enabled=False), **SPLIT)
    plain = await request_for(ModelConfig.local(URL, "m"), **SPLIT)
    assert uncached["messages"][0]["content"] == plain["messages"][0]["content"] == PREFIX + REST


@pytest.mark.parametrize("spec", ["openai:gpt-5.2", "openai-responses:gpt-6-sol"])
async def test_openais_cache_key_depends_on_the_prefix_alone(spec):
    async def key_for(prefix, rest):
        model = ModelConfig.parse(spec, base_url=URL)
        body = await request_for(model, system_prompt=prefix + rest, system_prefix=prefix)
        return body["prompt_cache_key"]

    assert await key_for(PREFIX, REST) == await key_for(PREFIX, "\n\nThe user is Bo.")
    assert await key_for(PREFIX, REST) != await key_for("Be kind.", REST)


@pytest.mark.parametrize("dialect", DIALECTS, ids=str)
async def test_a_split_request_fits_the_vendors_schema(dialect):
    dialect.validate(await request_for(dialect.model(URL), TALK, tools=[look], **SPLIT))


@pytest.mark.parametrize("dialect", DIALECTS, ids=str)
@pytest.mark.parametrize(
    ("prompt", "prefix"),
    [("From a hook", PREFIX), (f"{PREFIX}\n", PREFIX), (" Hi", " "), ("", PREFIX)],
)
async def test_a_prefix_that_splits_nothing_changes_nothing(dialect, prompt, prefix):
    model = dialect.model(URL)
    without = await request_for(model, system_prompt=prompt)
    assert await request_for(model, system_prompt=prompt, system_prefix=prefix) == without


async def test_the_prefix_survives_a_schema_in_the_prompt():
    options = {name: f"\n{text}" for name, text in SPLIT.items()}
    old = claude(id="claude-3-5-haiku")
    body = await request_for(old, output_schema={"type": "object"}, **options)
    assert body["system"][0] == MARKED[0] and "JSON Schema" in body["system"][1]["text"]


async def test_bound_thinking_goes_back_only_after_the_same_system_blocks():
    model, cache = claude(id="claude-opus-5-5"), EncoderCache()
    said = claude_says(("thinking", "Hm", "signed"), "Hello")
    history = [TALK[0], await decode(model, said, messages=TALK[:1], **SPLIT), TALK[2]]
    same = await request_for(model, history, encoder_cache=cache, **SPLIT)
    joined = await request_for(model, history, encoder_cache=cache, system_prompt=PREFIX + REST)
    assert "signed" in json.dumps(same) and "signed" not in json.dumps(joined)
