"""What a reply is said to have cost, and what identifies its request."""

import json
import logging

import pytest

from yoagent import (
    Agent,
    ApiError,
    CacheConfig,
    ModelConfig,
    ProviderError,
    Usage,
    complete,
    messages_from_json,
    to_json,
)

from support.bedrock_model import bedrock_frames, frame
from support.protocols import DIALECTS
from support.server import Answer, failure
from support.wire import chat_says, chunk, claude, claude_events, claude_says, decode, sse

MILLION = 10**6
KEY = "sk-a-key-that-must-stay-secret"


def parse(spec, url="http://127.0.0.1:1"):
    return ModelConfig.parse(spec, base_url=url)


def chat_reply(tier=None, **usage):
    counts = {"prompt_tokens": 100_000, "completion_tokens": 0} | usage
    closing = {"choices": [], "usage": counts, "service_tier": tier}
    return sse(chunk("stop", content="Hi"), closing, "[DONE]")


@pytest.mark.parametrize(
    ("ttl", "breakdown", "cost"),
    [
        (None, None, 2.5),
        ("1h", None, 4),
        ("1h", {"ephemeral_1h_input_tokens": MILLION // 2}, 3.25),
        (None, {"ephemeral_1h_input_tokens": MILLION}, 4),
    ],
)
async def test_a_cache_write_that_lasts_an_hour_costs_double(ttl, breakdown, cost):
    usage = {"cache_creation_input_tokens": MILLION, "cache_creation": breakdown}
    reply = await decode(claude(), claude_says("Hi", usage=usage), cache=CacheConfig(ttl=ttl))
    assert reply.cost_usd == pytest.approx(cost, abs=1e-3)


async def test_bedrock_says_how_long_its_cache_writes_last():
    details = [{"ttl": "1h", "inputTokens": MILLION}]
    usage = {"cacheWriteInputTokens": MILLION, "cacheDetails": details}
    frames = [*bedrock_frames("Hi")[:-1], frame("metadata", {"usage": usage})]
    reply = await decode(parse("bedrock:global.anthropic.claude-sonnet-5"), b"".join(frames))
    assert reply.cost_usd == pytest.approx(4)


@pytest.mark.parametrize(
    ("tier", "cost"),
    [(None, 0.175), ("default", 0.175), ("priority", 0.35), ("flex", 0.0875), ("scale", None)],
)
async def test_the_tier_that_served_a_request_sets_its_price(server, tier, cost):
    server.answer(chat_reply(tier))
    result = await Agent(parse("openai:gpt-5.2", server.url), api_key="k").run("Hi")
    assert result.cost_usd == (cost and pytest.approx(cost))


async def test_responses_and_gemini_report_their_tier():
    response = {"usage": {"input_tokens": 100_000}, "service_tier": "priority"}
    events = sse({"type": "response.completed", "response": response})
    assert (await decode(parse("openai:gpt-5.4"), events)).cost_usd == pytest.approx(0.5)
    usage = {"promptTokenCount": 100_000, "trafficType": "ON_DEMAND_FLEX"}
    events = sse({"candidates": [{"finishReason": "STOP"}], "usageMetadata": usage})
    assert (await decode(parse("vertex:gemini-4-neon"), events)).cost_usd == pytest.approx(0.15)


@pytest.mark.parametrize(
    ("spec", "usage", "cost"),
    [
        ("openrouter:some/model", {"cost": 0.5}, 0.5),
        ("openrouter:anthropic/claude-sonnet-5", {"cost": 0}, 0),
        (
            "openrouter:some/model",
            {"cost": 0.1, "is_byok": True, "cost_details": {"upstream_inference_cost": 2}},
            2.1,
        ),
        ("openrouter:anthropic/claude-sonnet-5", {"cost": -1}, 0.2),
        ("xai:grok-9", {"cost_in_usd_ticks": 25 * 10**8}, 0.25),
        ("xai:grok-4.7", {"cost_in_usd_ticks": 0}, 0.2),
    ],
)
async def test_a_servers_own_figure_is_the_cost(spec, usage, cost):
    assert (await decode(parse(spec), chat_reply(**usage))).cost_usd == pytest.approx(cost)


@pytest.mark.parametrize(
    ("closing", "usage"),
    [
        ({"input_tokens": 0, "cache_read_input_tokens": 0}, Usage(800, 5, 50)),
        ({"input_tokens": 0, "cache_read_input_tokens": 850}, Usage(0, 5, 850)),
        ({"input_tokens": 900}, Usage(900, 5, 50)),
    ],
)
async def test_a_closing_zero_does_not_erase_the_input(closing, usage):
    events = claude_events("Hi", usage={"input_tokens": 800, "cache_read_input_tokens": 50})
    events[-2]["usage"] |= closing
    assert (await decode(claude(), sse(*events))).usage == usage


async def test_a_closing_zero_does_not_erase_the_input_on_chat():
    early = chunk(content="Hi") | {"usage": {"prompt_tokens": 800, "completion_tokens": 1}}
    late = chunk("stop") | {"usage": {"prompt_tokens": 0, "completion_tokens": 5}}
    assert (await decode(parse("local:m"), sse(early, late, "[DONE]"))).usage == Usage(800, 5)


@pytest.mark.parametrize(
    ("status", "error"),
    [
        (429, {"code": "1113", "message": "Please recharge."}),
        (429, {"type": "rate_limit", "details": {"error_code": "enforced_spend_limit_reached"}}),
        (429, {"code": "insufficient_quota", "message": "A quote, cut in an emoji: \ud83d"}),
        (429, "Your team has either used all available credits or reached its spending limit."),
        (429, {"status": "RESOURCE_EXHAUSTED", "message": "Your prepayment credits are depleted."}),
        (400, {"type": "invalid_request_error", "message": "Your credit balance is too low."}),
        (400, {"code": "Arrearage", "message": "Access denied."}),
        (200, {"status_code": 1008, "status_msg": "insufficient balance"}),
    ],
)
async def test_an_empty_account_is_not_asked_again(server, status, error):
    server.otherwise = Answer(json.dumps({"error": error}).encode(), status)
    with pytest.raises(ApiError) as caught:
        await Agent(parse("local:m", server.url)).run("Hi")
    assert caught.value.cause == "quota" and len(server.requests) == 1


@pytest.mark.parametrize("dialect", DIALECTS, ids=str)
async def test_replies_and_errors_keep_the_request_id(server, dialect):
    header = {"anthropic": "request-id", "bedrock": "x-amzn-requestid"}.get(str(dialect))
    header = header or "x-request-id"
    server.answer(Answer(dialect.says("Hi"), headers={header: "req_1"}))
    server.answer(Answer(b"{}", 401, {header: "req_2"}))
    model = parse(dialect.spec, server.url)
    reply = await complete(model, "Hi", api_key="k")
    assert messages_from_json(to_json([reply]))[0].request_id == "req_1"
    with pytest.raises(ProviderError) as caught:
        await complete(model, "Hi", api_key="k")
    assert caught.value.request_id == "req_2"


async def test_the_debug_log_tells_an_abort_from_a_failure(server, caplog):
    caplog.set_level(logging.DEBUG, "yoagent")
    server.answer(Answer(b'data: {"choices":[{"delta":{"content":"Hi"}}]}\n\n', end="hang"))
    agent = Agent(parse("local:m", server.url))
    async with agent.stream("Hi") as run:
        async for event in run:
            if event.type == "text_delta":
                agent.abort()
    assert "aborted after" in caplog.text


async def test_the_debug_log_has_no_key_and_no_content(server, caplog):
    caplog.set_level(logging.DEBUG, "yoagent")
    server.answer(chat_says("private answer"))
    await complete(parse("local:m", f"{server.url}/v1?key={KEY}"), "private prompt", api_key=KEY)
    (line,) = caplog.messages
    size = len(server.last.body)
    assert line.startswith(f"POST {server.url}/v1/chat/completions, {size} bytes: HTTP 200 after ")
    assert KEY not in line and "private" not in line


@pytest.mark.parametrize(("id", "is_advised"), [("claude-sonet-5", True), ("claude-opus-5", False)])
async def test_an_unknown_id_gets_the_nearest_known_ones(server, id, is_advised):
    server.otherwise = failure(404, {"error": {"type": "not_found_error", "message": id}})
    with pytest.raises(ApiError) as caught:
        await complete(claude(server.url, id), "Hi", api_key="k")
    assert ("(The nearest known ids are claude-sonnet-5," in str(caught.value)) is is_advised
