"""What each vendor's flags do to the real request."""

import re

import pytest

from yoagent import (
    AssistantMessage,
    ConfigError,
    File,
    Image,
    ModelConfig,
    Text,
    Thinking,
    ToolCall,
    ToolResultMessage,
    UserMessage,
    tool,
)

from support.wire import PDF, PNG, chat_says, decode, request_for

parse = ModelConfig.parse
SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
EXCHANGE = [
    UserMessage("Look"),
    AssistantMessage([Thinking("hm"), ToolCall("fn.look:3", "look", {})]),
    ToolResultMessage([Text("seen")], tool_call_id="fn.look:3", tool_name="look"),
]


@tool
def look() -> str:
    """Look around."""
    return "seen"


@pytest.mark.parametrize("spec", ["mistral:any", "ollama:llama3", "local:Devstral-Small"])
async def test_h5_a_reply_comes_between_a_result_and_the_user(spec):
    sent = (await request_for(parse(spec), [*EXCHANGE, UserMessage("Stop")]))["messages"]
    assert [m["role"] for m in sent[2:]] == ["tool", "assistant", "user"]
    assert sent[3]["content"].strip()


@pytest.mark.parametrize("spec", ["mistral:any", "openrouter:mistralai/ministral-8b"])
async def test_h6_mistral_ids(spec):
    _, reply, result = (await request_for(parse(spec), EXCHANGE))["messages"]
    assert re.fullmatch("[a-zA-Z0-9]{9}", result["tool_call_id"])
    assert reply["tool_calls"][0]["id"] == result["tool_call_id"]


@pytest.mark.parametrize(
    ("spec", "splits"),
    [
        ("minimax:MiniMax-M2", True),
        ("groq:qwen/qwen3-32b", True),
        ("ollama:deepseek-r1:8b", True),
        ("groq:llama-3.3-70b-versatile", False),
        ("openai:gpt-4o", False),
    ],
)
async def test_q5_think_tags_only_where_known(spec, splits):
    reply = await decode(parse(spec), chat_says("<thi", "nk>hm</think>4"))
    assert reply.text == ("4" if splits else "<think>hm</think>4")


async def test_q6_a_strict_server_gets_a_minimal_body():
    options = {"system_prompt": "Be brief.", "thinking_level": "high"}
    minimal = {"model", "stream", "messages", "max_tokens"}
    assert set(await request_for(parse("mistral:codestral-latest"), **options)) == minimal
    proxy = ModelConfig.openai_compat("http://127.0.0.1:1", "gpt-5.5", "proxy")
    body = await request_for(proxy, **options)
    assert set(body) == minimal | {"stream_options"}
    assert body["messages"][0]["role"] == "system"
    body = await request_for(parse("openai:gpt-5.2"), **options)
    assert (body["messages"][0]["role"], body["max_completion_tokens"]) == ("developer", 64_000)


@pytest.mark.parametrize(
    ("spec", "replayed"),
    [
        ("deepseek:deepseek-v4-pro", "hm"),
        ("zai:glm-4.7", "hm"),
        ("opencode-go:kimi-k2.5", "hm"),
        ("groq:openai/gpt-oss-120b", None),
        ("mistral:magistral-medium-latest", None),
    ],
)
async def test_t7_reasoning_goes_back_only_where_it_is_wanted(spec, replayed):
    body = await request_for(parse(spec), EXCHANGE, tools=[look])
    assert body["messages"][1].get("reasoning_content") == replayed


async def test_t9_fable_gets_the_native_format_and_no_forced_tool():
    body = await request_for(ModelConfig.claude_fable_5_1(), output_schema=SCHEMA, tools=[look])
    assert body["output_config"]["format"]["type"] == "json_schema"
    assert "tool_choice" not in body


@pytest.mark.parametrize(
    ("spec", "level"),
    [
        ("anthropic:claude-fable-5-1", "off"),
        ("openrouter:anthropic/claude-fable-5.1", "off"),
        ("openrouter:anthropic/claude-haiku-4.5", "low"),
        ("anthropic:claude-sonnet-5-5", "off"),
        ("anthropic:claude-opus-6", "off"),
        ("anthropic:claude-mythos-5-2", "off"),
        ("openrouter:anthropic/claude-opus-5.6", "off"),
        ("meta:muse-spark-1.3", "off"),
        ("zai:glm-5.3", "off"),
        ("deepseek:deepseek-v4-pro", "low"),
        ("qwen:qwen3.8-max", "low"),
    ],
)
async def test_t9_forcing_is_refused_before_the_server_does(spec, level):
    with pytest.raises(ConfigError, match="cannot be forced"):
        await request_for(parse(spec), tools=[look], tool_choice="required", thinking_level=level)


@pytest.mark.parametrize(
    ("spec", "level", "fields"),
    [
        ("openai:gpt-4o", "high", {}),
        ("openai:gpt-5", "max", {"reasoning_effort": "high"}),
        ("openai:gpt-5.2", "max", {"reasoning_effort": "xhigh"}),
        ("xai:grok-4.7", "max", {"reasoning_effort": "xhigh"}),
        ("openai:gpt-5.5", "max", {"reasoning": {"effort": "xhigh", "summary": "auto"}}),
        ("openai:gpt-5.5-pro", "low", {"reasoning": {"effort": "medium", "summary": "auto"}}),
        ("openai:gpt-5-pro", "low", {"reasoning": {"effort": "high", "summary": "auto"}}),
        ("mistral:mistral-large-4", "low", {"reasoning_effort": "low"}),
        ("mistral:mistral-large-5", "max", {"reasoning_effort": "high"}),
        ("mistral:mistral-medium-latest", "low", {"reasoning_effort": "high"}),
        ("mistral:mistral-small-2603", "medium", {"reasoning_effort": "high"}),
        ("mistral:mistral-small-2506", "medium", {}),
        ("mistral:zai-glm-5-3", "medium", {"reasoning_effort": "high"}),
        ("xai:grok-4-fast", "high", {}),
        ("groq:openai/gpt-oss-20b", "low", {"reasoning_effort": "low"}),
        ("groq:llama-3.3-70b-versatile", "low", {}),
        ("deepseek:d", "off", {"thinking": {"type": "disabled"}}),
        ("deepseek:d", "max", {"thinking": {"type": "enabled"}, "reasoning_effort": "max"}),
        ("zai:glm-4.7", "high", {"thinking": {"type": "enabled"}, "reasoning_effort": "high"}),
        ("zai:glm-5.3", "off", {}),
        ("qwen:qwen3.8-max", "low", {"enable_thinking": True}),
        ("meta:muse-spark-1.3", "low", {"reasoning_effort": "low"}),
        ("openrouter:x-ai/grok-4.7", "low", {"reasoning": {"effort": "low"}}),
    ],
)
async def test_thinking_fields(spec, level, fields):
    body = await request_for(parse(spec), thinking_level=level)
    assert {k: v for k, v in body.items() if "thinking" in k or "reasoning" in k} == fields


async def test_openrouter_marks_the_cache_only_for_claude():
    for id, marks in [("anthropic/claude-sonnet-4.6", 2), ("openai/gpt-5.5", 0)]:
        body = await request_for(ModelConfig.openrouter(id), system_prompt="Be brief.")
        assert str(body).count("cache_control") == marks


@pytest.mark.parametrize(
    ("spec", "alone", "with_tools"),
    [
        ("openai:gpt-4o", True, True),
        ("openai:gpt-3.5-turbo", False, False),
        ("xai:grok-4.7", True, True),
        ("openrouter:openai/gpt-4o", True, True),
        ("local:m", True, False),
        ("ollama:m", True, False),
        ("mistral:m", True, False),
        ("cerebras:m", True, False),
        ("groq:openai/gpt-oss-20b", True, False),
        ("groq:llama-3.3-70b-versatile", False, False),
        ("deepseek:m", False, False),
        ("zai:m", False, False),
    ],
)
async def test_a_schema_is_native_or_in_the_prompt(spec, alone, with_tools):
    for tools, native in [([], alone), ([look], with_tools)]:
        body = await request_for(parse(spec), output_schema=SCHEMA, tools=tools)
        assert ("response_format" in body) is native
        assert ("JSON Schema" in str(body["messages"])) is not native


@pytest.mark.parametrize(
    ("spec", "image", "pdf"),
    [
        ("openai:gpt-4o", True, True),
        ("openai:gpt-4", False, False),
        ("xai:grok-4.7", True, False),
        ("deepseek:deepseek-v4-pro", False, False),
        ("zai:glm-5.3", False, False),
        ("zai:glm-4.6v", True, False),
        ("openrouter:deepseek/deepseek-chat", False, True),
        ("local:m", True, True),
    ],
)
async def test_attachments_go_only_where_they_can_be_read(spec, image, pdf):
    message = UserMessage([Image(PNG, "image/png"), File(PDF, "application/pdf")])
    body = str(await request_for(parse(spec), [message]))
    assert ("data:image/png" in body, "data:application/pdf" in body) == (image, pdf)


@pytest.mark.parametrize(
    ("spec", "sent"),
    [
        ("openai:gpt-4o", 0.5),
        ("openai:o4-mini", None),
        ("openai:gpt-5.5", None),
        ("anthropic:claude-sonnet-4-6", 0.5),
        ("anthropic:claude-sonnet-4-20250514", 0.5),
        ("anthropic:claude-opus-4-7", None),
        ("openrouter:anthropic/claude-opus-4.8", None),
        ("openrouter:openai/gpt-6-sol", None),
        ("groq:openai/gpt-oss-20b", 0.5),
    ],
)
async def test_temperature(spec, sent):
    assert (await request_for(parse(spec), temperature=0.5)).get("temperature") == sent


@pytest.mark.parametrize(("id", "native"), [("sonnet-4-5-20250929-v1:0", True), ("opus-5", False)])
async def test_claude_on_bedrock_has_a_native_schema_only_where_offered(id, native):
    model = ModelConfig.bedrock(f"us.anthropic.claude-{id}", region="us-east-1")
    assert ("outputConfig" in await request_for(model, output_schema=SCHEMA)) is native


async def test_gpt_6_is_asked_over_responses_for_encrypted_reasoning():
    body = await request_for(parse("openai:gpt-6-sol"), thinking_level="max", tools=[look])
    assert body["include"] == ["reasoning.encrypted_content"]
    assert body["reasoning"]["effort"] == "max"


async def test_every_catalog_model_makes_a_request_with_its_output_limit():
    for model in ModelConfig.presets():
        assert f": {model.max_tokens}" in str(await request_for(model, EXCHANGE, tools=[look]))
