"""The Gemini protocol: what the recordings do not show."""

import base64
import json
import logging

import msgspec
import pytest

from yoagent import (
    Agent,
    ApiError,
    AssistantMessage,
    AuthError,
    ConfigError,
    File,
    GoogleCompat,
    Image,
    ModelConfig,
    NetworkError,
    RateLimitedError,
    StopReason,
    Text,
    Thinking,
    ThinkingLevel,
    Tool,
    ToolCall,
    ToolResultMessage,
    Usage,
    UserMessage,
    complete,
    messages_from_json,
    to_json,
)

from support.checks import NO_RETRY
from support.gemini_types import SKIP, assert_valid_gemini_request
from support.recordings import recordings
from support.server import failure
from support.wire import PDF, PNG, Replay, decode, request_for, sse, through

NEW, OLD = "gemini-3-flash-preview", "gemini-2.5-flash"
CODE = {"executableCode": {"language": "PYTHON", "code": "print(1)"}}
OUTPUT = {"codeExecutionResult": {"outcome": "OUTCOME_OK", "output": "1"}}


def gemini(id=NEW, url="http://127.0.0.1:1", **fields):
    return ModelConfig.custom("google_generative_ai", "google", url, id, **fields)


def event(*parts, finish=None, **fields):
    parts = [{"text": part} if isinstance(part, str) else part for part in parts]
    candidate = {"content": {"role": "model", "parts": parts}}
    return {"candidates": [candidate | ({"finishReason": finish} if finish else {})], **fields}


def says(*parts):
    return sse(*map(event, parts), event(finish="STOP"))


def call(name="look", **fields):
    return {"functionCall": {"name": name, "args": {}, **fields}}


def signed(part, signature="c2ln"):
    return ({"text": part} if isinstance(part, str) else part) | {"thoughtSignature": signature}


def thought(text):
    return {"text": text, "thought": True}


async def _seen(arguments, context):
    return "seen"


LOOK = Tool("look", "Looks.", {"type": "object"}, _seen)


def result(block, content="seen", **fields):
    return ToolResultMessage(content, tool_call_id=block.id, tool_name=block.name, **fields)


async def sent(model, messages=None, **options):
    body = await request_for(model, messages, **options)
    assert_valid_gemini_request(body, signed=model.id == NEW)
    return body


async def replayed(stream, model=None, to=None):
    """The turns that follow the prompt, once a reply has been saved, loaded and answered."""
    reply = await decode(model or gemini(), stream)
    following = [result(block) for block in reply.tool_calls] or [UserMessage("More")]
    history = messages_from_json(to_json([UserMessage("Hi"), reply, *following]))
    return (await sent(to or model or gemini(), history))["contents"][1:]


@pytest.mark.parametrize(
    ("base", "id", "path"),
    [
        ("", OLD, f"/v1beta/models/{OLD}"),
        ("/", f"models/{OLD}", f"/v1beta/models/{OLD}"),
        ("/v1beta/", OLD, f"/v1beta/models/{OLD}"),
        ("/gateway/v1", OLD, f"/gateway/v1/models/{OLD}"),
        ("", "../a b?c#d:é", "/v1beta/models/..%2Fa%20b%3Fc%23d%3A%C3%A9"),
    ],
)
async def test_the_address(server, base, id, path):
    await complete(gemini(id, server.answer(says("Hi")).url + base), "Hi", api_key="k")
    assert server.last.path == f"{path}:streamGenerateContent?alt=sse"


async def test_n3_the_key_travels_in_a_header_and_shows_nowhere(server, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("GEMINI_API_KEY", key := "made-up-gemini-key")
    server.answer(failure(400, {"error": {"code": 400, "message": f"API key not valid: {key}"}}))
    with pytest.raises(AuthError, match="API key not valid") as caught:
        await complete(gemini(url=server.url), "Hi")
    assert server.last.headers["x-goog-api-key"] == key
    assert "authorization" not in server.last.headers
    assert key not in f"{server.last.path} {caught.value!r} {caplog.text}"


async def test_a_key_is_needed_unless_a_header_holds_one():
    with pytest.raises(ConfigError, match="GEMINI_API_KEY or GOOGLE_API_KEY"):
        await decode(gemini(), says("Hi"), api_key=None)
    transport = Replay(says("Hi"))
    await through(transport, gemini(headers={"Authorization": "Bearer own"}), api_key=None)
    assert transport.sent_headers.keys() == {"content-type", "authorization"}


async def test_options():
    assert await sent(gemini(), system_prompt=" ") == {
        "generationConfig": {},
        "contents": [{"role": "user", "parts": [{"text": "Hi"}]}],
    }
    body = await sent(gemini(max_tokens=9), system_prompt="Be brief.", temperature=0)
    assert body["systemInstruction"] == {"parts": [{"text": "Be brief."}]}
    assert body["generationConfig"] == {"maxOutputTokens": 9, "temperature": 0}


@pytest.mark.parametrize(
    ("level", "asked", "limit"),
    [("low", None, 8192), ("medium", None, 16384), ("high", None, 32768), ("high", 100, 100)],
)
async def test_a_thinking_budget_leaves_room_for_the_answer(level, asked, limit):
    model = ModelConfig.google("gemini-2.5-pro", base_url="http://127.0.0.1:1", max_tokens=8192)
    body = await sent(model, thinking_level=ThinkingLevel(level), max_tokens=asked)
    assert body["generationConfig"]["maxOutputTokens"] == limit


BUDGETS = [1024, 1024, 8192, 24576, 24576, 24576]
LEVELS = ["LOW", "LOW", "MEDIUM", "HIGH", "HIGH", "HIGH"]


@pytest.mark.parametrize(
    ("id", "forced", "expected"),
    [
        (OLD, None, BUDGETS),
        ("my-alias", None, BUDGETS),
        (NEW, False, BUDGETS),
        (OLD, True, LEVELS),
        *[(f"gemini-{id}", None, LEVELS) for id in ("3.1-pro", "3.8-flash", "4-argon")],
        ("gemini-flash-latest", None, LEVELS),
        *[
            (id, None, ["MINIMAL", *LEVELS[1:]])
            for id in (NEW, "models/gemini-3.6-flash", "gemini-3.1-flash-lite")
        ],
    ],
)
async def test_thinking_at_every_level(id, forced, expected):
    model = gemini(id, compat=GoogleCompat(thinking_level=forced))
    for level, value in zip(
        ("minimal", "low", "medium", "high", "xhigh", "max"), expected, strict=True
    ):
        config = (await sent(model, thinking_level=level))["generationConfig"]["thinkingConfig"]
        field = "thinkingBudget" if expected is BUDGETS else "thinkingLevel"
        assert config == {"includeThoughts": True, field: value}


@pytest.mark.parametrize(
    ("choice", "expected"),
    [
        ("auto", None),
        ("none", {"mode": "NONE"}),
        ("required", {"mode": "ANY"}),
        (LOOK, {"mode": "ANY", "allowedFunctionNames": ["look"]}),
    ],
)
async def test_tool_choice(choice, expected):
    body = await sent(gemini(), tools=[LOOK], tool_choice=choice)
    assert body.get("toolConfig") == (expected and {"functionCallingConfig": expected})


async def test_l5_a_json_schema_goes_as_it_is():
    properties = {"n": {"type": ["integer", "null"]}, "k": {"const": 1}}
    schema = {"$schema": "x", "type": "object", "properties": properties}
    body = await sent(gemini(), tools=[Tool("look", "Looks.", schema, _seen)])
    declaration = {"name": "look", "description": "Looks.", "parametersJsonSchema": schema}
    assert body["tools"] == [{"functionDeclarations": [declaration]}]


class Answer(msgspec.Struct):
    n: int


class Wrapper(msgspec.Struct):
    n: int
    inner: Answer | None = None


class Tree(msgspec.Struct):
    n: int
    children: list["Tree"] = []


@pytest.mark.parametrize(
    ("id", "tools", "output", "native"),
    [
        (OLD, [], Answer, True),
        (OLD, [LOOK], Answer, False),
        (NEW, [LOOK], Wrapper, True),
        (NEW, [], Tree, False),
    ],
)
async def test_typed_output(server, id, tools, output, native):
    server.answer(*[says(signed(call()))] * len(tools), says('{"n"', ": 4}"))
    agent = Agent(gemini(id, server.url), api_key="k", tools=tools)
    run = await agent.run("Hi", output=output, tool_choice="required" if tools else "auto")
    assert run.output == output(4)
    for request in server.requests:
        assert_valid_gemini_request(request.json)
        assert ("systemInstruction" in request.json) != native
    assert ("responseJsonSchema" in server.last.json["generationConfig"]) == native


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        (["a", "b", signed("")], [signed("ab")]),
        ([signed("a"), "b"], [signed("ab")]),
        ([signed("a"), signed("b", "c2lo")], None),
        ([signed("a"), signed("", "c2lo")], None),
        ([signed("\n"), call()], [signed(""), signed(call(), SKIP)]),
        ([signed(call()), signed("", "c2lo")], None),
        ([thought("h"), "a"], [{"text": "a"}]),
        ([thought("h"), signed(thought("m")), "a"], [signed(thought("hm")), {"text": "a"}]),
        ([signed(CODE), OUTPUT, signed(thought("hm"), "c2lo"), {"text": "a"}], None),
        ([CODE, OUTPUT, thought("h"), signed(call())], [CODE, OUTPUT, signed(call())]),
        (["a", signed({"aKindFromTheFuture": {}})], [signed("a")]),
    ],
)
async def test_signatures_and_server_parts_go_back_where_they_came(parts, expected):
    assert (await replayed(says(*parts)))[0]["parts"] == (expected or parts)


async def test_t2_another_model_gets_no_signature_thinking_or_server_part():
    stream = says(signed(thought("hm")), signed(CODE), OUTPUT, signed("a"), signed(call(id="s1")))
    turns = await replayed(stream, to=gemini(OLD))
    gist = '[Used code_execution with {"language":"PYTHON","code":"print(1)"}]\n\n'
    assert turns[0]["parts"] == [{"text": f"{gist}[Result of code_execution:\n1]\na"}, call()]


async def test_t4_only_a_batch_without_a_signature_gets_the_skip_value():
    old = [ToolCall("toolu_1", "look", {}), ToolCall("toolu_2", "look", {})]
    foreign = AssistantMessage([Thinking("hm", "theirs"), *old], provider="anthropic")
    own = await decode(gemini(), says(signed(call()), call()))
    assert own.tool_calls[0].provider_metadata == {"thought_signature": "c2ln"}
    history = [UserMessage("Hi"), foreign, *map(result, old), own, *map(result, own.tool_calls)]
    turns = (await sent(gemini(), history))["contents"]
    assert turns[1]["parts"] == [signed(call(), SKIP), call()]
    assert turns[3]["parts"] == [signed(call()), call()]


async def test_q8_only_the_servers_own_ids_are_echoed(server):
    server.answer(says(call()), says(call(id="s1")), says(call(id="s1")), says("Done"))
    agent = Agent(gemini(OLD, server.url), api_key="k", tools=[LOOK])
    await agent.run("Hi")
    assert len({m.tool_call_id for m in agent.messages if m.role == "tool_result"}) == 3
    assert_valid_gemini_request(body := server.last.json)
    calls = [turn["parts"] for turn in body["contents"][1::2]]
    assert calls == [[call()], [call(id="s1")], [call(id="s1")]]


async def test_h4_results_share_one_turn_and_neighbours_merge():
    first, second = ToolCall("a", "look", {}), ToolCall("b", "find", {})
    history = [UserMessage("One"), UserMessage("Two"), AssistantMessage("Well.")]
    history += AssistantMessage([first, second]), result(second, "no", is_error=True)
    history += result(first), UserMessage("Stop"), UserMessage("Now")
    vertex = ModelConfig.custom("google_vertex", "vertex", "http://127.0.0.1:1", OLD)
    prompt, reply, results, _, after = (await sent(vertex, history))["contents"]
    merged = results | {"parts": results["parts"] + after["parts"]}
    assert (await sent(gemini(OLD), history))["contents"] == [prompt, reply, merged]
    assert prompt["parts"] == [{"text": "One"}, {"text": "Two"}]
    assert reply["parts"] == [{"text": "Well."}, call(), call("find")]
    assert [part["functionResponse"] for part in results["parts"]] == [
        {"name": "look", "response": {"output": "seen"}},
        {"name": "find", "response": {"error": "no"}},
    ]
    assert after == {"role": "user", "parts": [{"text": "Stop"}, {"text": "Now"}]}


@pytest.mark.parametrize("id", [NEW, OLD])
async def test_attachments_in_prompts_and_results(id):
    blocks = [Image(PNG, "image/png"), File(PDF, "application/pdf", "a.pdf")]
    inline = [
        {"inlineData": {"mimeType": b.mime_type, "data": base64.b64encode(b.data).decode()}}
        for b in blocks
    ]
    calls = [ToolCall("a", "look", {}), ToolCall("b", "look", {})]
    history = [UserMessage([Text("See"), *blocks]), AssistantMessage(calls)]
    history += result(calls[0], blocks), result(calls[1])
    prompt, _, results, *later = (await sent(gemini(id), history))["contents"]
    assert prompt["parts"] == [{"text": "See"}, *inline]
    nested = results["parts"][0]["functionResponse"].get("parts")
    following = [turn["parts"][1:] for turn in later]
    assert (nested, following) == ((inline, []) if id == NEW else (None, [inline]))


async def test_u1_u3_usage_is_the_last_that_has_counts():
    counts = {"promptTokenCount": 900, "cachedContentTokenCount": 600}
    counts |= {"candidatesTokenCount": 20, "thoughtsTokenCount": 80}
    stream = sse(
        event("a", finish="STOP", usageMetadata={"promptTokenCount": 900}, responseId="r1"),
        {"usageMetadata": counts},
        {"usageMetadata": {"trafficType": "ON_DEMAND"}},
    )
    reply = await decode(gemini(), stream)
    assert (reply.usage, reply.response_id) == (Usage(300, 100, 600), "r1")


async def test_u3_output_is_counted_where_the_prompt_is_not():
    counts = {"candidatesTokenCount": 20, "thoughtsTokenCount": 80}
    reply = await decode(gemini(), sse(event("a", finish="STOP", usageMetadata=counts)))
    assert reply.usage == Usage(0, 100)


async def test_every_finish_reason_in_the_sdk_has_a_meaning(caplog):
    from google.genai.types import FinishReason

    stops = {
        reason.value: (await decode(gemini(), sse(event("a", finish=reason.value)))).stop_reason
        for reason in FinishReason
    }
    assert not caplog.records
    assert [name for name, stop in stops.items() if stop == "stop"] == ["STOP"]
    assert stops["MAX_TOKENS"] == stops["CONTINUATION"] == "length"
    assert stops["SAFETY"] == stops["RECITATION"] == stops["MODEL_ARMOR"] == "refusal"
    assert stops["OTHER"] == stops["MISSING_THOUGHT_SIGNATURE"] == "error"
    assert (await decode(gemini(), sse(event("a", finish="BRAND_NEW")))).stop_reason == "stop"
    assert "BRAND_NEW" in caplog.text


async def test_s6_a_malformed_call_is_reported(server):
    candidate = {"finishReason": "MALFORMED_FUNCTION_CALL", "finishMessage": "print(look("}
    server.otherwise = sse({"candidates": [candidate]})
    with pytest.raises(ApiError, match=r"MALFORMED_FUNCTION_CALL.*print\(look\("):
        await Agent(gemini(url=server.url), api_key="k").run("Hi")


async def test_a_blocked_prompt_is_a_refusal():
    reply = await decode(gemini(), sse({"promptFeedback": {"blockReason": "OTHER"}}))
    assert reply.stop_reason is StopReason.REFUSAL
    assert reply.error_message == "The reply was refused (OTHER): the prompt was blocked."


async def test_l2_arguments_that_come_in_pieces_are_never_run():
    reply = await decode(gemini(), says(call(willContinue=True)))
    assert reply.stop_reason is StopReason.ERROR and not reply.tool_calls


async def test_l1_a_call_may_have_no_arguments_field():
    reply = await decode(gemini(), says({"functionCall": {"name": "look"}}))
    assert (reply.stop_reason, reply.tool_calls[0].arguments) == ("tool_use", {})


async def test_only_the_first_candidate_is_read():
    other = {"candidates": [{"index": 1, "content": {"parts": [{"text": "b"}]}}]}
    assert (await decode(gemini(), says("a") + sse(other))).text == "a"


@pytest.mark.parametrize(
    "stream",
    [
        sse(event("a")),
        says("a") + sse(event("b")),
        says("a", CODE),
        says({"toolCall": {"toolType": "GOOGLE_SEARCH_WEB"}}, ""),
        *[says("a") + says("b")[:size] for size in (1, 4, 5, 6, 20)],
    ],
)
async def test_s5_an_unfinished_stream_is_a_network_error(stream):
    with pytest.raises(NetworkError):
        await decode(gemini(), stream)


async def test_code_that_the_limit_stopped_awaits_no_result():
    assert (await decode(gemini(), sse(event(CODE, finish="MAX_TOKENS")))).stop_reason == "length"


@pytest.mark.parametrize("finish", [None, "STOP"])
@pytest.mark.parametrize(
    "framed",
    [sse, lambda e: json.dumps(e, indent=2).encode(), lambda e: json.dumps([e]).encode() + b"\n"],
)
async def test_r1_r4_an_error_in_mid_stream(finish, framed):
    error = {"code": 429, "message": "Slow down.", "details": [{"retryDelay": "2.5s"}]}
    start = sse(event("a", finish=finish, usageMetadata={"promptTokenCount": 7}))
    with pytest.raises(RateLimitedError, match="Slow down") as caught:
        await decode(gemini(), start + framed({"error": error}))
    assert (caught.value.retry_after, caught.value.usage) == (2.5, Usage(7))


async def test_an_html_page_is_a_clear_error(server):
    server.answer(b"<html><title>Sign in</title></html>")
    with pytest.raises(ApiError, match='HTML page titled "Sign in"'):
        await complete(gemini(url=server.url), "Hi", api_key="k", retry=NO_RETRY)


def is_real_reply(case):
    ours = case.folder.parent.name.startswith("google") and "error" not in case.expected
    return ours and "upstream_redacted" not in case.info["tags"]  # placeholders are not base64


@pytest.mark.parametrize("case", recordings(is_real_reply))
async def test_each_recorded_reply_goes_back_valid_with_its_signatures(case):
    reply = (await replayed(case.body, case.model()))[0]
    signatures = [part["thoughtSignature"] for part in reply["parts"] if "thoughtSignature" in part]
    assert signatures == case.expected["signatures"]


ANSWER = {"functionResponse": {"name": "look", "response": {"output": "seen"}}}


@pytest.mark.parametrize(
    ("reply", "following"),
    [
        ([call(), call()], [ANSWER]),
        ([call(id="s1")], [ANSWER]),
        ([call()], [ANSWER, {"text": "More"}]),
        ([{"text": "a"}], [ANSWER]),
        ([{"text": ""}], [{"text": "More"}]),
        ([call(unknown=1)], [ANSWER]),
        ([signed(call(), "not base64!")], [ANSWER]),
    ],
)
def test_the_request_check_can_fail(reply, following):
    turns = [("user", [{"text": "Hi"}]), ("model", reply), ("user", following)]
    with pytest.raises((AssertionError, ValueError)):
        body = {"contents": [{"role": role, "parts": parts} for role, parts in turns]}
        assert_valid_gemini_request(body, vertex=True)
