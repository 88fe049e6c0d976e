"""Replies as gateways and local servers really send them."""

import asyncio
import gzip
import json
import os
import subprocess
import sys
import textwrap

import pytest

from yoagent import (
    Agent,
    ApiError,
    FailureCause,
    LimitError,
    Limits,
    ModelConfig,
    NetworkError,
    Session,
    StopReason,
    Text,
    Thinking,
    ToolCall,
    UserMessage,
    complete,
    messages_from_json,
    to_json,
    tool,
)
from yoagent.providers import _driver
from yoagent.transport import AiohttpTransport, Request

from support.bedrock_model import frame
from support.checks import NO_RETRY
from support.protocols import DIALECTS
from support.server import Answer
from support.wire import call_chunk, chat_says, chunk, claude, claude_events, decode, sse

ANTHROPIC, CHAT, RESPONSES, _, GEMINI, _, BEDROCK = DIALECTS
NOWHERE = "http://127.0.0.1:1"
GPT = CHAT.model(NOWHERE)


def escaped(*events):
    return sse(*(json.dumps(event) for event in events))


def text_in_pieces(dialect, pieces):
    if dialect is ANTHROPIC:
        start, opening, delta, *end = claude_events("x")
        deltas = [delta | {"delta": {"type": "text_delta", "text": piece}} for piece in pieces]
        return escaped(start, opening, *deltas, *end)
    if dialect is CHAT:
        return escaped(*(chunk(content=piece) for piece in pieces), chunk("stop"))
    if dialect is RESPONSES:
        deltas = [{"type": "response.output_text.delta", "delta": piece} for piece in pieces]
        item = {"type": "message", "content": [{"text": "".join(pieces)}]}
        return escaped(*deltas, {"type": "response.completed", "response": {"output": [item]}})
    if dialect is GEMINI:
        parts = [{"candidates": [{"content": {"parts": [{"text": piece}]}}]} for piece in pieces]
        return escaped(*parts, {"candidates": [{"finishReason": "STOP"}]})
    payloads = [json.dumps({"contentBlockIndex": 0, "delta": {"text": p}}) for p in pieces]
    deltas = [frame("contentBlockDelta", payload.encode()) for payload in payloads]
    return b"".join(deltas) + frame("messageStop", b'{"stopReason": "end_turn"}')


@pytest.mark.parametrize("dialect", [ANTHROPIC, CHAT, RESPONSES, GEMINI, BEDROCK], ids=str)
@pytest.mark.parametrize(
    ("pieces", "text"),
    [
        (["a\ud83d", "", "\ude00b"], "a😀b"),
        (["\ud83d", "\ude00"], "😀"),
        (["a\ude00", "b\ud83d", "c\ud83d"], "a\ufffdb\ufffdc\ufffd"),
    ],
    ids=["split", "alone", "lone"],
)
async def test_halves_of_a_character_are_joined_or_replaced(dialect, pieces, text):
    deltas = []
    reply = await decode(
        dialect.model(NOWHERE), text_in_pieces(dialect, pieces), emit=deltas.append
    )
    assert reply.text == "".join(delta.delta for delta in deltas) == text


@pytest.mark.parametrize("dialect", DIALECTS, ids=str)
async def test_a_lone_surrogate_stops_nothing(dialect, server, tmp_path):
    def echo(text: str) -> object:
        return [Text(text + "\udc80")]

    arguments = r'{"text": "LONE"}'
    call = dialect.says(("call", "c1", "echo", arguments))
    if dialect is not BEDROCK:  # whose frames have checksums
        call = call.replace(b"LONE", rb"\ud83d")
    server.answer(call, dialect.says("Done"))
    with Session.open(tmp_path / "s.jsonl") as session:
        agent = Agent(
            dialect.model(server.url),
            api_key="k",
            system_prompt="Be \ud800 brief",
            tools=[tool(echo, description="\udfff")],
            session=session,
        )
        result = await agent.run(UserMessage("Go \ud83d", metadata={"\ud800": "\ud800"}))
    assert result.text == "Done" and not result.messages[2].is_error
    assert "\ufffd".encode() in server.last.body and "\ufffd" in to_json(result.messages)


def test_saved_messages_may_hold_a_lone_surrogate():
    saved = to_json(UserMessage("LONE"))
    for lone in (r"\ud83d", "\ud83d"):
        assert messages_from_json(saved.replace("LONE", lone))[0].text == "\ufffd"


def first(arguments, id="a", name="f", index=0):
    return call_chunk(name, arguments, id=id, index=index)


def more(arguments, **labels):
    return call_chunk(None, arguments, **{"index": 0} | labels)


@pytest.mark.parametrize(
    ("chunks", "calls"),
    [
        ([first("{}"), more('{"x"'), more(":1}")], [("a", {"x": 1})]),
        ([first("{}"), first('{"x":1}')], [("a", {"x": 1})]),
        ([first("{}"), more("")], [("a", {})]),
        ([first('{"x":'), more("{}"), more("}")], [("a", {"x": {}})]),
        (
            [first(""), more('{"x"', id="b"), more(":1}", id="c"), more("", id="d")],
            [("a", {"x": 1})],
        ),
        ([first('{"x"'), first(":1}", id="b")], [("a", {"x": 1})]),
        ([first("", id=0), more("{}", id=0), first("{}", id=7, index=1)], [("0", {}), ("7", {})]),
        ([first("{}"), first('{"x":1}', id="b")], [("a", {}), ("b", {"x": 1})]),
        (
            [
                *(first('{"x"', id=id, index=None) for id in "ab"),
                *(more(f':"{id}"}}', id=id, index=None) for id in "ab"),
            ],
            [("a", {"x": "a"}), ("b", {"x": "b"})],
        ),
    ],
)
async def test_fragments_with_one_reading_make_those_calls(chunks, calls):
    deltas = []
    reply = await decode(GPT, chat_says(*chunks), emit=deltas.append)
    assert [(call.id, call.arguments) for call in reply.tool_calls] == calls
    for id, arguments in calls:
        assert json.loads("".join(d.delta for d in deltas if d.tool_call_id == id)) == arguments


@pytest.mark.parametrize(
    ("chunks", "finish", "cause"),
    [
        ([first('{"x":1}'), more('{"x":2}', id="b")], "tool_calls", FailureCause.BAD_SAMPLE),
        ([first("{}"), more('{"x":')], "tool_calls", FailureCause.BAD_SAMPLE),
        ([first('{"x": NaN}')], "stop", FailureCause.BAD_SAMPLE),
        ([first("{}"), more('{"x')], "length", FailureCause.UNUSABLE_REPLY),
    ],
)
async def test_fragments_with_no_one_reading_make_no_call(chunks, finish, cause):
    reply = await decode(GPT, chat_says(*chunks, finish=finish))
    assert (reply.stop_reason, reply.failure_cause) == (StopReason.ERROR, cause)
    assert not reply.tool_calls


@pytest.mark.parametrize("dialect", [ANTHROPIC, CHAT, RESPONSES, BEDROCK], ids=str)
@pytest.mark.parametrize("arguments", ['{"x": "a\nb"}', r'{}{"x": "a\nb"}', '{"x": "a'])
async def test_json_is_mended_or_a_bad_sample_except_on_messages(dialect, arguments):
    reply = await decode(dialect.model(NOWHERE), dialect.says(("call", "c", "f", arguments)))
    if dialect is ANTHROPIC:
        assert reply.failure_cause is FailureCause.UNUSABLE_REPLY and not reply.tool_calls
    elif arguments.endswith("}"):
        assert reply.tool_calls[0].arguments == {"x": "a\nb"}
    else:
        assert reply.failure_cause is FailureCause.BAD_SAMPLE and not reply.tool_calls


async def test_arguments_that_were_encoded_twice_are_read():
    reply = await decode(GPT, chat_says(first(json.dumps('{"x": 1}'))))
    assert reply.content == (ToolCall("a", "f", {"x": 1}),)


async def test_a_call_that_the_server_could_not_parse_is_a_bad_sample():
    malformed = sse({"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]})
    stop = frame("messageStop", b'{"stopReason": "malformed_tool_use"}')
    for dialect, body in ((GEMINI, malformed), (BEDROCK, stop)):
        assert (await decode(dialect.model(NOWHERE), body)).failure_cause is FailureCause.BAD_SAMPLE
    with pytest.raises(ApiError) as raised:
        await decode(GPT, sse({"error": {"message": "Failed.", "code": "tool_use_failed"}}))
    assert raised.value.cause is FailureCause.BAD_SAMPLE


@pytest.mark.parametrize(
    "ending",
    [
        {"finish_reason": "function_call_filter: MALFORMED_FUNCTION_CALL"},  # Google's own
        {"finish_reason": "error", "native_finish_reason": "MALFORMED_FUNCTION_CALL"},  # OpenRouter
        {"finish_reason": "malformed_function_call"},  # LiteLLM
    ],
)
async def test_geminis_malformed_call_is_a_bad_sample_on_chat_completions_too(ending):
    reply = await decode(GPT, sse({"choices": [{"delta": {}, **ending}]}, "[DONE]"))
    assert (reply.stop_reason, reply.failure_cause) == (StopReason.ERROR, FailureCause.BAD_SAMPLE)


async def test_a_call_may_have_a_numeric_id_on_gemini():
    parts = [{"functionCall": {"id": 7, "name": "f", "args": {}}}]
    body = sse({"candidates": [{"content": {"parts": parts}, "finishReason": "STOP"}]})
    assert [call.id for call in (await decode(GEMINI.model(NOWHERE), body)).tool_calls] == ["7"]


LONG = "Hi. " * 50_000
FUNCTION = {"name": "f", "arguments": '{"x": 1}'}
UNSTREAMED = {
    "anthropic": {
        "type": "message",
        "content": [
            {"type": "text", "text": LONG},
            *({"type": "tool_use", "id": id, "name": "f", "input": {"x": 1}} for id in "ab"),
        ],
        "stop_reason": "tool_use",
        "usage": {"input_tokens": 3, "output_tokens": 4},
    },
    "openai": {
        "choices": [
            {
                "message": {"content": LONG, "tool_calls": [{"function": FUNCTION}] * 2},
                "finish_reason": "tool_calls",
            }
        ],
        "usage": {"prompt_tokens": 3, "completion_tokens": 4},
    },
    "openai-responses": {
        "status": "completed",
        "error": None,
        "output": [
            {"type": "message", "content": [{"type": "output_text", "text": LONG}]},
            *({"type": "function_call", "call_id": id, **FUNCTION} for id in "ab"),
        ],
        "usage": {"input_tokens": 3, "output_tokens": 4},
    },
    "google": [
        {"candidates": [{"content": {"parts": [{"text": LONG}]}}]},
        {
            "candidates": [
                {
                    "content": {"parts": [{"functionCall": {"name": "f", "args": {"x": 1}}}] * 2},
                    "finishReason": "STOP",
                }
            ],
            "usageMetadata": {"promptTokenCount": 3, "candidatesTokenCount": 4},
        },
    ],
}


@pytest.mark.parametrize("dialect", [ANTHROPIC, CHAT, RESPONSES, GEMINI], ids=str)
@pytest.mark.parametrize("indent", [None, 2])
async def test_a_reply_that_was_not_streamed_is_the_reply(dialect, indent):
    body, deltas = json.dumps(UNSTREAMED[str(dialect)], indent=indent).encode(), []
    model = dialect.model(NOWHERE)
    reply = await decode(model, [b"\n \n", body[:9], body[9:]], emit=deltas.append)
    assert reply.text == deltas[0].delta == LONG and reply.usage.total_tokens == 7
    assert [call.arguments for call in reply.tool_calls] == [{"x": 1}] * 2
    assert reply.stop_reason is StopReason.TOOL_USE
    with pytest.raises((ApiError, NetworkError)):
        await decode(model, body[:-3])


async def test_a_whole_completion_in_one_event_is_the_reply():
    reply = await decode(GPT, sse(UNSTREAMED["openai"], "[DONE]"))
    assert reply.text == LONG and [call.arguments for call in reply.tool_calls] == [{"x": 1}] * 2
    repeated = await decode(GPT, sse(chunk(content=LONG), UNSTREAMED["openai"], "[DONE]"))
    assert repeated.text == LONG


async def test_an_unstreamed_call_that_the_output_limit_cut_does_not_run(server):
    server.answer(json.dumps(UNSTREAMED["anthropic"] | {"stop_reason": "max_tokens"}).encode())
    ran = []
    agent = Agent(claude(server.url), api_key="k", tools=[tool(lambda x: ran.append(x), name="f")])
    assert (await agent.run("Go")).stop_reason is StopReason.LENGTH and not ran


@pytest.mark.parametrize(
    ("text", "content"),
    [
        ("Is 1 < 2?\n</think>\n\nYes.", [Thinking("Is 1 < 2?\n"), Text("\n\nYes.")]),
        ("Hm.</think>Write </think>", [Thinking("Hm."), Text("Write </think>")]),
        ("Hm.</think>", [Thinking("Hm.")]),
        ("</think>Yes.", [Text("Yes.")]),
        ("It ends with `</think>`.", None),
        ("The tag </think> ends it.", None),
        ("Write <think>this</think>first.", None),
        ("```\n</think>\n```", None),
        ("So 1 <", None),
    ],
)
async def test_thinking_may_have_only_its_closing_tag(text, content):
    model = ModelConfig.parse("local:DeepSeek-R1-Distill-Llama-8B", base_url=NOWHERE)
    for pieces in ([text], list(text)):
        assert list((await decode(model, chat_says(*pieces))).content) == (content or [Text(text)])


async def test_the_text_of_a_reply_is_its_final_answer_without_the_commentary(server):
    said = {"commentary": "Checking the diary", "final_answer": "Booked."}
    output = [
        {"type": "message", "id": phase, "phase": phase, "content": [{"text": text}]}
        for phase, text in said.items()
    ]
    server.otherwise = sse({"type": "response.completed", "response": {"output": output}})
    agent = Agent(RESPONSES.model(server.url), api_key="k")
    assert (await agent.run("Book it")).text == "Booked."
    assert [block.text for block in agent.messages[-1].content] == list(said.values())
    assert messages_from_json(to_json(agent.messages))[-1].text == "Booked."
    await agent.run("Again")
    assert b"Checking the diary" in server.last.body


@pytest.mark.parametrize("count", [-5_000_000, 10**400], ids=["negative", "huge"])
async def test_a_count_that_cannot_be_true_is_taken_as_none(count, server):
    usage = {"prompt_tokens": 10, "completion_tokens": count}
    server.answer(chat_says("Hello.", {"choices": [], "usage": usage}))
    result = await Agent(ModelConfig.openai("gpt-4o", base_url=server.url), api_key="k").run("Hi")
    assert (result.text, result.usage.total_tokens) == ("Hello.", 0)
    assert result.cost_is_estimate and 0 < result.cost_usd < 0.01


def zipped(*parts):
    return Answer(gzip.compress(b"".join(parts), 1), headers={"content-encoding": "gzip"})


async def test_a_reply_over_the_limit_is_refused_once_and_the_conversation_goes_on(server):
    server.answer(zipped(sse(chunk(content="x" * 2**16)) * 400), chat_says("Fine"))
    agent, received = Agent(CHAT.model(server.url), api_key="k"), 0
    with pytest.raises(ApiError, match="limit of 16 MiB"):
        async with agent.stream("Go") as run:
            async for event in run:
                received += len(getattr(event, "delta", ""))
    assert received < 17 * 2**20
    assert (await agent.run("Again")).text == "Fine" and len(server.last.body) < 1000


async def test_a_body_over_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(_driver, "MAX_BODY_BYTES", 2**20)
    with pytest.raises(ApiError, match="limit of 1 MiB"):
        await decode(GPT, iter(lambda: b": ping\n\n" * 1000, None))


async def test_endless_keep_alives_are_refused():
    with pytest.raises(ApiError, match="500,000 keep-alives"):
        await decode(GPT, iter(lambda: b"\n" * 10_000, None))


async def test_a_flood_of_pings_does_not_keep_a_run_from_stopping(server):
    server.answer(zipped(sse({"type": "ping"}) * 2_000_000))
    agent = Agent(claude(server.url), api_key="k", limits=Limits(max_duration=0.1))
    with pytest.raises(LimitError):
        await agent.run("Go")


async def test_other_tasks_run_while_a_large_read_is_decoded():
    decoding, turns = asyncio.ensure_future(decode(GPT, chat_says(*["x" * 1000] * 1000))), 0
    while not decoding.done():
        await asyncio.sleep(0)
        turns += 1
    assert turns > 10 and len(decoding.result().text) == 10**6


def kill_pooled_connections(server):
    """Those that are open now give no answer to their next request, as after a NAT timeout."""
    dead = {request.port for request in server.requests}

    def answer(request):
        if request.port in dead:
            raise ConnectionResetError
        return chat_says("Hi")

    server.otherwise = answer
    server.requests.clear()


async def test_dead_pooled_connections_cost_no_attempt(server):
    def ask():
        return complete(CHAT.model(server.url), "Hi", api_key="k", retry=NO_RETRY)

    server.otherwise = Answer([0.05, chat_says("Hi")])
    await asyncio.gather(*(ask() for _ in range(8)))
    kill_pooled_connections(server)
    assert (await ask()).text == "Hi" and len(server.requests) == 2


async def test_a_request_that_may_change_something_is_not_sent_twice(server):
    request = Request(url=server.answer(b"").url, body=b"pay")
    response = await AiohttpTransport().send(request)
    assert await response.read() == b""
    kill_pooled_connections(server)
    with pytest.raises(NetworkError):
        await AiohttpTransport().send(request)
    assert len(server.requests) == 1


@pytest.mark.posix("forks")
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_that_exits_leaves_its_parents_connections_alone(server):
    program = f"""
        import asyncio, os, sys
        from yoagent import ModelConfig, complete

        model = ModelConfig.parse("local:m", base_url={server.url!r})
        loop = asyncio.new_event_loop()
        loop.run_until_complete(complete(model, "Hi", api_key="k"))
        if os.fork() == 0:
            asyncio.run(complete(model, "Hi", api_key="k"))
            sys.exit()
        os.wait()
        loop.run_until_complete(asyncio.wait_for(complete(model, "Hi", api_key="k"), 20))
    """
    server.otherwise = chat_says("Hi")
    subprocess.run([sys.executable, "-c", textwrap.dedent(program)], check=True, timeout=60)
    before, child, after = (request.port for request in server.requests)
    assert before == after != child
