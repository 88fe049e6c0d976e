"""The two encoders, as an application with routes of its own uses them."""

import json

import pytest
from ag_ui.core import Event
from pydantic import TypeAdapter

from yoagent import (
    Agent,
    Allow,
    Image,
    NetworkError,
    RateLimitedError,
    ServerToolCall,
    ServerToolResult,
    Thinking,
    ToolContext,
    ToolResult,
)
from yoagent.testing import call
from yoagent.web import AgUiEncoder, AiSdkEncoder

from support.chat_client import only, text_of
from support.checks import scripted
from support.shop import Receipt, shop

PICTURE = Image(b"\x89PNG\r\n\x1a\n", "image/png")


async def encoded(encoder, stream):
    async with stream as run:
        return b"".join([encoder.encode(event) async for event in run])


def chunks_in(data):
    return [json.loads(line[6:]) for line in data.splitlines() if line.startswith(b"data: {")]


def types_in(data):
    return " ".join(chunk["type"] for chunk in chunks_in(data))


async def test_a_run_in_the_ai_sdks_order(tmp_path):
    agent = Agent.from_spec(shop(tmp_path))
    encoder = AiSdkEncoder(agent)
    first = await encoded(encoder, agent.stream("late never"))
    assert encoder.headers["x-vercel-ai-ui-message-stream"] == "v1"
    assert first.endswith(b"data: [DONE]\n\n") and first.count(b"[DONE]") == 1
    assert types_in(first).startswith("start start-step tool-input-start tool-input-delta")
    assert types_in(first).endswith("tool-approval-request finish-step finish")


async def test_a_run_goes_on_from_a_pause_in_the_same_message(tmp_path):
    agent = Agent.from_spec(shop(tmp_path))
    [pending] = (await agent.run("refund 7")).pending
    decisions = {pending.id: Allow()}
    encoder = AiSdkEncoder(agent, message_id="mine", decisions=decisions)
    chunks = chunks_in(await encoded(encoder, agent.stream(decisions=decisions)))
    assert chunks[:2] == [
        {"type": "start", "messageId": "mine"},
        {"type": "tool-output-available", "toolCallId": pending.id, "output": "Refunded."},
    ]
    assert text_of(chunks) == "The tool said: Refunded."


async def test_a_retry_before_any_content_needs_no_reset():
    agent = scripted(RateLimitedError(), "Hi")
    data = await encoded(AiSdkEncoder(agent), agent.stream("Hi"))
    assert types_in(data) == "start start-step text-start text-delta text-end finish-step finish"


async def test_major_6_is_never_shown_an_invalid_output():
    agent = scripted('{"item": "Wrong"}', '{"item": "Tea", "total": 1}')
    encoder = AiSdkEncoder(agent, output=Receipt, version=6)
    data = await encoded(encoder, agent.stream("Bill", output=Receipt))
    assert b"Wrong" not in data and b"reset-step" not in data
    outputs = [chunk["data"] for chunk in chunks_in(data) if chunk["type"] == "data-output"]
    assert outputs[-1] == {"item": "Tea", "total": 1}


TEA = {"item": "Tea " * 200, "total": 1}
SEARCH = [ServerToolCall("s", "web_search", {}), ServerToolResult("s", "web_search")]


@pytest.mark.parametrize(
    "reply",
    [
        ["Searching.", *SEARCH, json.dumps(TEA)],
        ['{"item": "Guess"}', *SEARCH, json.dumps(TEA)],
        f"Here it is: {json.dumps(TEA)}. Enjoy.",
    ],
)
async def test_the_result_is_the_whole_answer_whatever_came_before_it(reply):
    agent = scripted(reply)
    encoder = AgUiEncoder(agent, thread_id="t", run_id="r", output=Receipt)
    chunks = chunks_in(await encoded(encoder, agent.stream("Bill", output=Receipt)))
    assert only(chunks, "RUN_FINISHED")["result"] == TEA


async def test_json_that_a_call_follows_is_taken_back():
    def look() -> str:
        return "Tea."

    agent = scripted(['{"item": "Guess"}', call("look")], json.dumps(TEA), tools=[look])
    encoder = AiSdkEncoder(agent, output=Receipt)
    chunks = chunks_in(await encoded(encoder, agent.stream("Bill", output=Receipt)))
    by_step = {it["id"]: it["data"] for it in chunks if it["type"] == "data-output"}
    assert list(by_step.values()) == [{}, TEA]


async def test_partial_output_on_the_wire_is_linear():
    async def bytes_sent(words):
        agent = scripted(json.dumps({"item": "word " * words, "total": 1}))
        encoder = AiSdkEncoder(agent, output=Receipt)
        return len(await encoded(encoder, agent.stream("Bill", output=Receipt)))

    assert await bytes_sent(3000) < 12 * await bytes_sent(300)


async def test_every_ag_ui_event_has_the_protocols_shape():
    def draw(ctx: ToolContext) -> ToolResult:
        ctx.progress("Drawing.")
        return ToolResult(["Here.", PICTURE])

    script = [
        [Thinking("Hm."), "Wrong", NetworkError()],
        ["Drawing.", call("draw"), call("draw")],
        ['{"item": "Tea", "total": 1}', PICTURE],
    ]
    agent = scripted(*script, tools=[draw])
    encoder = AgUiEncoder(agent, thread_id="t", run_id="r", output=Receipt, debug=True)
    events = chunks_in(await encoded(encoder, agent.stream(["Draw", PICTURE], output=Receipt)))
    for event in events:
        TypeAdapter(Event).validate_python(event)
    assert only(events, "MESSAGES_SNAPSHOT")["messages"][0]["content"][0]["text"] == "Draw"
    custom = {event["name"] for event in events if event["type"] == "CUSTOM"}
    assert custom == {"tool_progress", "file", "usage"}
    assert events[-1]["result"] == {"item": "Tea", "total": 1}


@pytest.mark.parametrize("kind", [AiSdkEncoder, AgUiEncoder])
def test_an_event_from_a_later_release_is_passed_over(kind):
    class Novel:
        type = "novel"

    encoder = kind(scripted(), **({"thread_id": "t", "run_id": "r"} if kind is AgUiEncoder else {}))
    assert len(chunks_in(encoder.encode(Novel()))) == 1  # the stream's opening
    assert encoder.encode(Novel()) == b""


async def test_a_results_web_address_is_sent_and_a_buckets_is_not():
    address = "https://shop.invalid/tea.png"

    def photos() -> list:
        return [Image.from_url(address), Image.from_url("s3://private/tea.png")]

    agent = scripted(call("photos"), "Here.", call("photos"), "Here.", tools=[photos])
    chunks = chunks_in(await encoded(AiSdkEncoder(agent), agent.stream("Show")))
    assert only(chunks, "file") == {"type": "file", "mediaType": "image/png", "url": address}

    encoder = AgUiEncoder(agent, thread_id="t", run_id="r")
    result = only(chunks_in(await encoded(encoder, agent.stream("Show"))), "TOOL_CALL_RESULT")
    TypeAdapter(Event).validate_python(result)
    sources = [part["source"] for part in result["content"] if part["type"] == "image"]
    assert sources == [{"type": "url", "value": address, "mimeType": "image/png"}]
