import json
import random
import time
from email.utils import formatdate
from itertools import repeat

import pytest

from yoagent import (
    Agent,
    ApiError,
    AssistantMessage,
    AuthError,
    ContextOverflowError,
    FailureCause,
    ProviderError,
    RateLimitedError,
    complete,
    messages_from_json,
    to_json,
)

from support.checks import NO_RETRY
from support.server import Answer, failure
from support.wire import Replay, claude, decode, sse, through


async def error_for(status, body, **headers):
    answer = failure(status, body, **headers)
    with pytest.raises(ProviderError) as raised:
        await through(Replay(answer.body, status, answer.headers), claude())
    return raised.value


@pytest.mark.parametrize(
    ("status", "kind"),
    [
        *((status, RateLimitedError) for status in (408, 429, 500, 502, 503, 504, 529)),
        *((status, AuthError) for status in (401, 403)),
        *((status, ApiError) for status in (400, 402, 404, 413, 422)),
    ],
)
async def test_statuses(status, kind):
    error = await error_for(status, {"error": {"message": "The vendor's words"}})
    assert (type(error), error.status) == (kind, status) and "The vendor's words" in str(error)


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("overloaded_error", RateLimitedError),
        ("api_error", RateLimitedError),
        ("authentication_error", AuthError),
        ("invalid_request_error", ApiError),
    ],
)
async def test_errors_inside_a_stream(kind, expected):
    event = sse({"type": "error", "error": {"type": kind, "message": "Words"}})
    for stream in event, b"event: error\n" + event:
        with pytest.raises(expected, match="Words"):
            await decode(claude(), stream)


async def test_r3_retry_after_in_every_form():
    date = formatdate(time.time() + 1000, usegmt=True)
    assert 900 < (await error_for(429, {}, retry_after=date)).retry_after <= 1000
    for header, seconds in [
        ("1.5", 1.5),
        ("-2", 0),
        ("9000000000", 9e9),
        ("nan", None),
        ("?", None),
    ]:
        assert (await error_for(429, {}, retry_after=header)).retry_after == seconds
    assert (await error_for(429, {}, retry_after="9", retry_after_ms="250")).retry_after == 0.25
    assert (await error_for(429, {"error": "Please try again in 1m2.5s."})).retry_after == 62.5


async def test_r4_a_short_quota_is_retried_and_a_spent_one_is_not():
    short = {"error": {"message": "Quota exceeded", "details": [{"retryDelay": "2.5s"}]}}
    error = await error_for(429, short)
    assert (type(error), error.retry_after) == (RateLimitedError, 2.5)
    spent = {"error": {"message": "Quota exceeded", "code": "insufficient_quota"}}
    assert type(await error_for(429, spent)) is ApiError


async def test_r5_a_429_about_tokens_is_no_overflow(server):
    body = {"error": {"message": "Too many tokens, please wait"}}
    assert type(await error_for(400, body)) is ContextOverflowError
    agent = Agent(claude(server.answer(failure(429, body)).url), api_key="k", retry=NO_RETRY)
    with pytest.raises(RateLimitedError):
        await agent.run("Hi")
    assert not agent.messages[-1].is_context_overflow()


async def test_the_servers_own_advice_on_retrying_is_taken():
    assert type(await error_for(500, {"error": "x"}, x_should_retry="false")) is ApiError
    assert type(await error_for(409, {"error": "x"}, x_should_retry="true")) is RateLimitedError


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ([{"error": {"message": "In a list"}}], "In a list"),
        ({"message": {"detail": [{"loc": ["body", "n"], "msg": "Bad"}]}}, "body.n: Bad"),
        ({"error": {"message": {"why": "An object"}}}, "An object"),
        ({"unheard": "Of"}, "Of"),
        (b"plain \xff text", "text"),
        (b"<html><head><title>Blocked</title></head>", 'HTML page titled "Blocked"'),
        (b"[" * 50_000, "[[["),
    ],
    ids=lambda value: str(value)[:20],
)
async def test_r7_any_body_gives_the_status_and_readable_text(body, words):
    error = await error_for(422, body)
    assert error.status == 422 and words in str(error) and "\n" not in str(error)


async def test_r7_the_error_parser_never_raises():
    chance = random.Random(7)
    keys = ["error", "message", "code", "type", "status", "metadata", "raw", "loc", "retryDelay"]

    def anything(depth):
        if depth and chance.random() < 0.7:
            items = {chance.choice(keys): anything(depth - 1) for _ in range(3)}
            return items if chance.random() < 0.8 else list(items.values())
        return chance.choice([None, True, 429, -1.5, "", "1..2s", "retry in .s", "é"])

    for _ in range(300):
        assert (await error_for(418, json.dumps(anything(4)).encode())).status == 418


async def test_an_endless_error_body_is_not_read_to_its_end(server):
    server.answer(Answer(repeat(b"x" * 10_000), 400))
    with pytest.raises(ApiError) as raised:
        await complete(claude(server.url), "Hi", api_key="k")
    assert len(str(raised.value)) < 2100


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (b"<!DOCTYPE html>\n<title>Sign in</title>", "HTML page"),
        (b'{"error": {"message": "No such model"}}', "No such model"),
        (b'{"id": "msg_1", "content": []}', "did not stream"),
    ],
)
async def test_a_200_that_is_no_stream(body, words):
    with pytest.raises(ApiError, match=words):
        await decode(claude(), body)


@pytest.mark.parametrize(
    ("status", "words", "cause"),
    [
        (400, "Range of input length should be [1, 7000]", "context_overflow"),
        (429, "Request too large for gpt-4o in org-1 on tokens per min (TPM)", "token_rate"),
        (429, "Too many tokens, please wait", "unavailable"),
        (413, "Zxq", "request_size"),
        (400, "Range of max_tokens should be [1, 8192]", "output_limit"),
        (400, "One side exceeds the limit of 8000 pixels", "attachment"),
        (500, "image input is not supported", "attachment"),
        (400, "Bad file. See the documentation.", "rejected"),
        (400, "tool_use_failed", "bad_sample"),
        (400, "The provided model identifier is invalid.", "unknown_model"),
        (404, "Zxq", "unknown_model"),
        (400, "Content Exists Risk", "content_policy"),
        (401, "prompt is too long", "auth"),
        (402, "prompt is too long", "quota"),
    ],
)
async def test_the_cause_is_on_the_error_and_is_stored_with_the_reply(server, status, words, cause):
    server.otherwise = failure(status, {"error": {"message": words}})
    agent = Agent(claude(server.url), api_key="k", retry=NO_RETRY)
    with pytest.raises(ProviderError) as raised:
        await agent.run("Hi")
    reply = messages_from_json(to_json(agent.messages))[-1]
    assert raised.value.cause is reply.failure_cause is FailureCause(cause)
    assert reply.error_type == type(raised.value).__name__


@pytest.mark.parametrize(
    ("keys", "is_overflow"),
    [
        ({"errorMessage": "ContextOverflowError: HTTP 400"}, True),
        ({"errorMessage": "prompt is too long"}, True),
        ({"errorMessage": "RateLimitedError: prompt is too long"}, False),
        ({"errorMessage": "prompt is too long", "failureCause": "from_a_later_version"}, False),
    ],
)
def test_replies_of_other_versions_keep_their_meaning_and_their_form(keys, is_overflow):
    saved = json.loads(to_json(AssistantMessage([], stop_reason="error"))) | keys
    (reply,) = messages_from_json(json.dumps(saved))
    assert reply.is_context_overflow() == is_overflow and json.loads(to_json(reply)) == saved
