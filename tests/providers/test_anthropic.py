import base64

import pytest

from yoagent import (
    Agent,
    AnthropicCompat,
    ApiError,
    AssistantMessage,
    CacheConfig,
    ConfigError,
    ContextOverflowError,
    File,
    Image,
    ModelConfig,
    NetworkError,
    StopReason,
    Text,
    Thinking,
    ToolCall,
    ToolResultMessage,
    Usage,
    UserMessage,
    complete,
    messages_from_json,
    to_json,
    tool,
)

from support.wire import PDF, PNG, claude, claude_events, claude_says, decode, request_for, sse

MARK = {"type": "ephemeral"}


def look(path: str = ".") -> str:
    """Look at a folder."""
    return f"saw {path}"


def reply(*content):
    return AssistantMessage(content, model="claude-sonnet-5", provider="anthropic")


def marks(body):
    return [
        (i, j)
        for i, turn in enumerate(body["messages"])
        for j, block in enumerate(turn["content"])
        if block.get("cache_control") == MARK
    ]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, {"x-api-key": "secret"}),
        ({"compat": AnthropicCompat(bearer_auth=True)}, {"authorization": "Bearer secret"}),
        ({"headers": {"AuthoriZation": "Mine"}}, {"authorization": "Mine"}),
    ],
)
async def test_auth_forms(server, fields, expected):
    server.answer(claude_says("Hi"))
    await complete(claude(f"{server.url}/v1/", **fields), "Hi", api_key="secret")
    headers = server.last.headers
    assert {k: v for k, v in headers.items() if k in ("x-api-key", "authorization")} == expected
    assert (server.last.path, headers["anthropic-version"]) == ("/v1/messages", "2023-06-01")


@pytest.mark.parametrize(("agent", "model", "sent"), [(5, 7, 5), (None, 7, 7), (None, None, 8192)])
async def test_max_tokens_order(agent, model, sent):
    assert (await request_for(claude(max_tokens=model), max_tokens=agent))["max_tokens"] == sent


@pytest.mark.parametrize(
    ("level", "effort", "budget"),
    [
        ("minimal", "low", 1024),
        ("low", "low", 1024),
        ("medium", "medium", 2048),
        ("high", "high", 8192),
    ],
)
async def test_thinking_levels(level, effort, budget):
    body = await request_for(claude(), thinking_level=level)
    assert body["thinking"] == {"type": "adaptive", "display": "summarized"}
    assert body["output_config"] == {"effort": effort}
    legacy = claude(id="claude-sonnet-4-5", compat=AnthropicCompat.legacy())
    body = await request_for(legacy, thinking_level=level, max_tokens=2048, temperature=0.2)
    assert body["thinking"] == {"type": "enabled", "budget_tokens": budget}
    assert body["max_tokens"] == (2048 if budget < 2048 else budget + 1024)
    assert not body.keys() & {"output_config", "temperature"}


async def test_what_a_model_would_refuse_is_not_sent():
    assert not (await request_for(claude(), temperature=0)).keys() & {"temperature", "thinking"}
    older = claude(id="claude-sonnet-4-6")
    assert (await request_for(older, temperature=0))["temperature"] == 0
    assert (await request_for(older, thinking_level="xhigh"))["output_config"] == {"effort": "high"}


async def test_cache_marks():
    history = [UserMessage("a"), reply(Text("b"), Text("c")), UserMessage("d")]
    body = await request_for(claude(), history, system_prompt="S")
    assert body["system"] == [{"type": "text", "text": "S", "cache_control": MARK}]
    assert marks(body) == [(1, 1)]
    assert marks(await request_for(claude(), history, tools=[tool(look)])) == [(1, 1), (2, 0)]
    off = await request_for(claude(), history, system_prompt="S", cache=CacheConfig(enabled=False))
    assert "cache_control" not in str(off)
    hour = await request_for(claude(), system_prompt="S", cache=CacheConfig(ttl="1h"))
    assert hour["system"][0]["cache_control"] == MARK | {"ttl": "1h"}


async def test_h11_a_mark_skips_thinking_and_empty_blocks():
    history = [UserMessage("a"), reply(Text("b"), Thinking("t", "s"), Text("")), UserMessage("c")]
    assert marks(await request_for(claude(), history)) == [(1, 0)]


async def test_h11_marks_move_on_and_the_prefix_stays(server):
    server.answer(
        *[claude_says(("call", f"c{n}", "look", "{}")) for n in range(6)], claude_says(".")
    )
    await Agent(claude(server.url), api_key="k", system_prompt="S", tools=[look]).run("Go")
    previous = b""
    for request in server.requests[1:]:
        last = len(request.json["messages"]) - 1
        assert marks(request.json) == [(last - 1, 0), (last, 0)]
        unmarked = request.body.replace(b',"cache_control":{"type":"ephemeral"}', b"")
        assert unmarked.startswith(previous)
        previous = unmarked.removesuffix(b"]}")


async def test_t1_thinking_blocks_survive_saving_and_replay():
    stream = claude_says(
        ("thinking", "", "s1"), "So", ("thinking", "hm", "s2"), ("call", "c", "look")
    )
    history = messages_from_json(to_json([UserMessage("Hi"), await decode(claude(), stream)]))
    body = await request_for(claude(), history, cache=CacheConfig(enabled=False))
    assert body["messages"][1]["content"] == [
        {"type": "thinking", "thinking": "", "signature": "s1"},
        {"type": "text", "text": "So"},
        {"type": "thinking", "thinking": "hm", "signature": "s2"},
        {"type": "tool_use", "id": "c", "name": "look", "input": {}},
    ]


async def test_images_and_pdfs_in_prompts_and_results():
    blocks = [Image(PNG, "image/png"), File(PDF, "application/pdf", "a.pdf")]
    result = ToolResultMessage(blocks, tool_call_id="c", tool_name="look")
    history = [UserMessage(blocks), reply(ToolCall("c", "look", {})), result]
    turns = (await request_for(claude(), history))["messages"]
    for sent in turns[0]["content"], turns[2]["content"][0]["content"]:
        assert [(b["type"], b["source"]["media_type"]) for b in sent] == [
            ("image", "image/png"),
            ("document", "application/pdf"),
        ]
        assert [base64.b64decode(b["source"]["data"]) for b in sent] == [PNG, PDF]


async def test_tool_choice():
    tools = [tool(look)]
    for choice, sent in [
        ("auto", None),
        ("none", {"type": "none"}),
        ("required", {"type": "any"}),
        (tools[0], {"type": "tool", "name": "look"}),
    ]:
        assert (await request_for(claude(), tools=tools, tool_choice=choice)).get(
            "tool_choice"
        ) == sent
    for model in claude(id="claude-fable-5-1"), claude(compat=AnthropicCompat.legacy()):
        with pytest.raises(ConfigError, match="cannot be forced"):
            await request_for(model, tools=tools, tool_choice="required", thinking_level="low")


@pytest.mark.parametrize(
    ("wire", "stop", "has_error"),
    [
        ("end_turn", "stop", False),
        ("stop_sequence", "stop", False),
        ("tool_use", "tool_use", False),
        ("max_tokens", "length", False),
        ("refusal", "refusal", True),
        ("model_context_window_exceeded", "error", True),
        ("pause_turn", "error", True),
        ("schema_enforcement_failed", "error", True),
        ("brand_new", "stop", False),
    ],
)
async def test_stop_reasons(wire, stop, has_error, caplog):
    message = await decode(claude(), claude_says("Hi", stop=wire))
    assert (message.stop_reason, message.text) == (stop, "Hi")
    assert (wire in (message.error_message or "")) == has_error
    assert message.is_context_overflow() == (wire == "model_context_window_exceeded")
    assert (wire in caplog.text) == (wire == "brand_new")


async def test_how_error_stops_end_a_run(server):
    agent = Agent(claude(server.url), api_key="k", tools=[look])
    server.answer(claude_says("x", stop="model_context_window_exceeded"))
    with pytest.raises(ContextOverflowError):
        await agent.run("Go")
    server.answer(claude_says(("call", "c", "look", "{}"), stop="schema_enforcement_failed"))
    with pytest.raises(ApiError) as raised:
        await agent.run("Go")
    assert [m.role for m in raised.value.result.messages] == ["user", "assistant"]
    server.answer(claude_says("No", stop="refusal"))
    assert (await agent.run("Go")).stop_reason is StopReason.REFUSAL


def with_last_stop_as(*replacement):
    events = claude_events(("call", "a", "good", "{}"), ("call", "b", "look", '{"path":"x"}'))
    return sse(*events[:-3], *replacement, *events[-2:])


@pytest.mark.parametrize(
    ("stream", "quoted"),
    [
        (
            claude_says(("call", "a", "good", "{}"), ("call", "b", "look", '{"path":', '"x')),
            '{"path":"x',
        ),
        (claude_says(("call", "a", "good", "{}"), ("call", "b", "look", "[" * 5000)), "[[["),
        (with_last_stop_as(), '{"path":"x"}'),
        (with_last_stop_as({"type": "content_block_stop"}), '{"path":"x"}'),
        (with_last_stop_as({"type": "content_block_stop", "index": "one"}), '{"path":"x"}'),
        (with_last_stop_as('{"type":"content_block_st'), '{"path":"x"}'),
    ],
    ids=["broken", "deep", "no stop", "stop without index", "odd index", "stop is no JSON"],
)
async def test_unusable_arguments_turn_every_call_into_text(stream, quoted):
    message = await decode(claude(), stream)
    assert message.stop_reason is StopReason.ERROR
    assert "`look`" in message.error_message and quoted in message.error_message
    assert "good" not in message.error_message
    assert [block.type for block in message.content] == ["text", "text"]


async def test_u1_u2_counts_are_overwritten_and_exclude_the_cache():
    start = {"input_tokens": 900, "cache_read_input_tokens": 600, "output_tokens": 1}
    for final in {}, {"input_tokens": 900}, {"input_tokens": None}:
        events = claude_events("Hi", usage=start)
        events[-2]["usage"] |= final
        assert (await decode(claude(), sse(*events))).usage == Usage(900, 5, 600, 0)


async def test_unknown_events_and_blocks_are_survived():
    events = claude_events("Hi")
    events[1:1] = [
        {"type": "new_event", "delta": 5, "index": "x"},
        {"type": "content_block_start", "index": 7, "content_block": {"type": "new", "text": {}}},
        {"type": "content_block_delta", "index": 7, "delta": {"type": "new", "text": []}},
        {
            "type": "content_block_delta",
            "index": 7,
            "delta": {"type": "input_json_delta", "partial_json": "{"},
        },
        "keep-alive",
    ]
    assert (await decode(claude(), sse(*events))).content == (Text("Hi"),)


async def test_a_damaged_delta_does_not_pass_as_a_shorter_answer():
    events = claude_events("Hi")
    events.insert(2, '{"type":"content_block_delta","index":0,"delta":{"type":"text_de')
    with pytest.raises(NetworkError, match="could not be read"):
        await decode(claude(), sse(*events))


async def test_extra_body_adds_merges_and_removes():
    extra = {"metadata": {"user_id": "u"}, "thinking": {"display": "omitted"}, "max_tokens": None}
    body = await request_for(claude(extra_body=extra), thinking_level="low")
    assert body["thinking"] == {"type": "adaptive", "display": "omitted"}
    assert body["metadata"] == {"user_id": "u"} and "max_tokens" not in body


def test_the_default_address():
    assert ModelConfig.parse("anthropic:x").base_url == "https://api.anthropic.com/v1"
