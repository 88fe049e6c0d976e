import json

import pytest

from yoagent import (
    AnthropicCompat,
    AssistantMessage,
    CacheConfig,
    ConfigError,
    File,
    Image,
    ModelConfig,
    Text,
    Thinking,
    ThinkingLevel,
    Tool,
    ToolCall,
    ToolResultMessage,
    UserMessage,
)
from yoagent.providers import EncoderCache

from support.bedrock_model import CLAUDE, assert_valid_bedrock_request, bedrock
from support.recordings import recordings
from support.wire import PDF, PNG, request_for

ADAPTIVE = "global.anthropic.claude-sonnet-5"
OLD_CLAUDE = "anthropic.claude-3-sonnet-20240229-v1:0"
NOVA, NOVA_2 = "amazon.nova-lite-v1:0", "us.amazon.nova-2-lite-v1:0"
LLAMA, QWEN = "us.meta.llama4-maverick-17b-instruct-v1:0", "qwen.qwen3-32b-v1:0"
PROFILE = "arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/abc"
LOOK = Tool("look", "", {"type": "object"}, None)
PICTURE, REPORT = Image(PNG, "image/png"), File(PDF, "application/pdf", "report.pdf")
SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}}


async def body_for(model=CLAUDE, messages=None, **options):
    body = await request_for(
        bedrock(model) if isinstance(model, str) else model, messages, **options
    )
    assert_valid_bedrock_request(body)
    return body


def exchange(*content, is_error=False, name="look"):
    return [
        UserMessage("Look"),
        AssistantMessage([Thinking("Hm", "foreign"), ToolCall("fn.look:3", name, {"at": 1})]),
        ToolResultMessage(content, tool_call_id="fn.look:3", tool_name=name, is_error=is_error),
    ]


def outline(blocks):
    """The kinds of some blocks, with a result's own in brackets."""
    return " ".join(
        f"[{outline(value['content'])}]" if kind == "toolResult" else kind
        for block in blocks
        for kind, value in block.items()
    )


def is_accepted_follow_up(case):
    info = case.info
    is_ours = case.folder.parent.name == "bedrock_converse_stream"
    return is_ours and info["status"] == 200 and info.get("follows") and info["request"]


@pytest.mark.parametrize("case", recordings(is_accepted_follow_up))
def test_the_checker_passes_what_bedrock_accepted_and_fails_it_spoiled(case):
    body = case.info["request"]
    assert_valid_bedrock_request(body)
    for spoiled in ({"messages": body["messages"][:-1]}, {"toolConfig": {"tools": []}}):
        with pytest.raises(AssertionError):
            assert_valid_bedrock_request(body | spoiled)


@pytest.mark.parametrize("level", ThinkingLevel)
@pytest.mark.parametrize("model", [CLAUDE, ADAPTIVE, OLD_CLAUDE, NOVA, NOVA_2, LLAMA, PROFILE])
async def test_every_level_is_valid_and_asks_only_models_that_think(model, level):
    body = await body_for(model, thinking_level=level, max_tokens=500, temperature=0.5)
    thinks = level != "off" and model in (CLAUDE, ADAPTIVE, NOVA_2)
    assert ("additionalModelRequestFields" in body) == thinks


@pytest.mark.parametrize(
    ("model", "level", "fields", "inference"),
    [
        (CLAUDE, "off", None, {"maxTokens": 500, "temperature": 0.5}),
        (
            CLAUDE,
            "high",
            {"thinking": {"type": "enabled", "budget_tokens": 8192}},
            {"maxTokens": 9216},
        ),
        (NOVA_2, "max", {"reasoningConfig": {"type": "enabled", "maxReasoningEffort": "high"}}, {}),
        ("us.openai.gpt-6-sol", "max", {"reasoning": {"effort": "max"}}, {"maxTokens": 500}),
        (
            "openai.gpt-oss-120b-1:0",
            "minimal",
            {"reasoning_effort": "low"},
            {"maxTokens": 500, "temperature": 0.5},
        ),
    ],
)
async def test_thinking_fields(model, level, fields, inference):
    body = await body_for(model, thinking_level=level, max_tokens=500, temperature=0.5)
    assert (body.get("additionalModelRequestFields"), body["inferenceConfig"]) == (
        fields,
        inference,
    )


@pytest.mark.parametrize(
    ("model", "effort"),
    [
        (ADAPTIVE, "xhigh"),
        ("us.anthropic.claude-opus-4-6-v1", "high"),
        (bedrock(PROFILE, compat=AnthropicCompat()), "xhigh"),
    ],
)
async def test_adaptive_thinking(model, effort):
    fields = (await body_for(model, thinking_level="xhigh"))["additionalModelRequestFields"]
    assert (fields["thinking"]["type"], fields["output_config"]) == ("adaptive", {"effort": effort})


async def test_t2_h6_another_models_exchange_goes_on_without_its_signature_or_a_budget():
    history = exchange(Text("seen"), name="multi tool.look")
    body = await body_for(CLAUDE, history, tools=[LOOK], thinking_level="high")
    assert "additionalModelRequestFields" not in body
    assert "foreign" not in str(body) and "fn.look" not in str(body)


@pytest.mark.parametrize(
    ("choice", "wire"),
    [("auto", None), ("required", {"any": {}}), (LOOK, {"tool": {"name": "look"}})],
)
async def test_tool_choice(choice, wire):
    body = await body_for(NOVA, tools=[LOOK], tool_choice=choice)
    assert body["toolConfig"].get("toolChoice") == wire


@pytest.mark.parametrize(
    ("model", "level"), [(LLAMA, "off"), (CLAUDE, "low"), ("us.anthropic.claude-fable-5-1", "off")]
)
async def test_t9_a_model_that_cannot_be_forced(model, level):
    with pytest.raises(ConfigError, match="cannot be forced"):
        await body_for(model, tools=[LOOK], tool_choice="required", thinking_level=level)


async def test_a_temperature_out_of_range():
    with pytest.raises(ConfigError, match="from 0 to 1"):
        await body_for(NOVA, temperature=1.5)


@pytest.mark.parametrize("options", [{}, {"tools": [LOOK], "tool_choice": "none"}])
async def test_h8_without_tools_old_calls_become_text(options):
    body = await body_for(LLAMA, exchange(Text("seen"), PICTURE), **options)
    _, call, result = (turn["content"] for turn in body["messages"])
    assert "toolConfig" not in body
    assert call == [{"text": '[Called look with {"at":1}]'}]
    assert outline(result) == "text image" and "seen" in result[0]["text"]


@pytest.mark.parametrize(
    ("model", "history", "expected"),
    [
        (CLAUDE, exchange(PICTURE, REPORT), "[image document]"),
        (CLAUDE, exchange(Text("no"), PICTURE, is_error=True), "[text] text image"),
        (CLAUDE, [*exchange(Text("ok")), UserMessage([REPORT])], "[text] / text / document text"),
        (NOVA, exchange(PICTURE, REPORT), "[image] text document"),
        (QWEN, exchange(PICTURE), "[text] text image"),
        (LLAMA, exchange(PICTURE), "[text] / text / text image"),
        (LLAMA, [*exchange(Text("ok")), UserMessage("And?")], "[text] / text / text"),
        (
            NOVA,
            [*exchange(Text("ok")), UserMessage("And?"), UserMessage("So?")],
            "[text] text text",
        ),
    ],
)
async def test_h4_what_goes_in_beside_and_after_a_result(model, history, expected):
    body = await body_for(model, history, tools=[LOOK], cache=CacheConfig(enabled=False))
    assert " / ".join(outline(turn["content"]) for turn in body["messages"][2:]) == expected


@pytest.mark.parametrize(
    ("model", "status", "text"), [(NOVA, "error", "no"), (LLAMA, None, "Error: no")]
)
async def test_a_failed_result_is_marked(model, status, text):
    body = await body_for(model, exchange(Text("no"), is_error=True), tools=[LOOK])
    result = body["messages"][2]["content"][0]["toolResult"]
    assert (result.get("status"), result["content"]) == (status, [{"text": text}])


async def test_document_names_are_legal_distinct_and_the_same_turn_by_turn():
    given = [
        "Résumé  v1.2_final.PDF",
        "report.pdf",
        "report.pdf",
        "report [2]",
        "报告",
        None,
        "x" * 999,
    ]
    history, cache = [], EncoderCache()
    for name in given:
        history.append(UserMessage([File(PDF, "application/pdf", name)]))
        stepwise = await body_for(CLAUDE, list(history), encoder_cache=cache)
        assert stepwise == await body_for(CLAUDE, list(history))
        history.append(AssistantMessage("Read."))
    names = [turn["content"][0]["document"]["name"] for turn in stepwise["messages"][::2]]
    assert names[:5] == ["Resume v1 2 final", "report", "report [2]", "report 2", "document"]


@pytest.mark.parametrize(
    ("model", "count", "ttl"),
    [
        (CLAUDE, 3, "1h"),
        ("us.anthropic.claude-3-7-sonnet-20250219-v1:0", 3, None),
        (NOVA, 1, None),
        (OLD_CLAUDE, 0, None),
        (LLAMA, 0, None),
    ],
)
async def test_cache_points_go_only_where_they_are_accepted(model, count, ttl):
    options = {"tools": [LOOK], "system_prompt": "Be brief.", "cache": CacheConfig(ttl="1h")}
    body = await body_for(model, exchange(Text("seen")), **options)
    blocks = body["system"] + [block for turn in body["messages"] for block in turn["content"]]
    assert [b["cachePoint"].get("ttl") for b in blocks if "cachePoint" in b] == [ttl] * count


async def test_h11_a_cache_point_never_follows_thinking():
    reply = AssistantMessage([Text("Hi"), Thinking("Hm", "sig")], provider="bedrock", model=CLAUDE)
    body = await body_for(CLAUDE, [UserMessage("Hi"), reply, UserMessage("And?")])
    assert outline(body["messages"][1]["content"]) == "text cachePoint reasoningContent"


@pytest.mark.parametrize(
    ("model", "tools", "native"),
    [
        (CLAUDE, [LOOK], True),
        (QWEN, [], True),
        (QWEN, [LOOK], False),
        (NOVA, [], False),
        (ADAPTIVE, [], False),
        (ModelConfig.bedrock(ADAPTIVE, region="us-east-1"), [], False),
        (bedrock(ADAPTIVE, compat=AnthropicCompat(native_structured_output=True)), [], True),
    ],
)
async def test_typed_output_is_native_or_asked_for(model, tools, native):
    body = await body_for(model, tools=tools, output_schema=SCHEMA)
    if native:
        schema = body["outputConfig"]["textFormat"]["structure"]["jsonSchema"]["schema"]
        assert json.loads(schema) == SCHEMA | {"additionalProperties": False}
    else:
        assert "outputConfig" not in body and '"integer"' in body["system"][0]["text"]
