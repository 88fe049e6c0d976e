"""Responses: requests, and streams of kinds that no recording has."""

import pytest

from yoagent import (
    Agent,
    ApiError,
    AssistantMessage,
    CacheConfig,
    ConfigError,
    ContextOverflowError,
    File,
    Image,
    ModelConfig,
    NetworkError,
    OpenAiCompat,
    RateLimitedError,
    Text,
    Thinking,
    ThinkingLevel,
    Tool,
    ToolCall,
    ToolResultMessage,
    Usage,
    UserMessage,
)

from support.openai_spec import assert_valid_responses_request
from support.recordings import recordings
from support.wire import PDF, PNG, decode, request_for, sse

LOOK = Tool("look", "Look.", {"type": "object", "properties": {"at": {"type": "string"}}}, print)
SEARCH = {"type": "web_search_call", "id": "ws_1", "arguments": {}, "content": 3}


def gpt(id="gpt-5", **fields):
    return ModelConfig.custom("openai_responses", "openai", "http://127.0.0.1:1", id, **fields)


def event(name, **fields):
    return {"type": f"response.{name}", **fields}


def end(name="completed", **response):
    return event(name, response=response)


def stopped(reason, **response):
    return end("incomplete", incomplete_details={"reason": reason}, **response)


def message(text, id="msg_1", **fields):
    content = [{"type": "output_text", "text": text}]
    return {"type": "message", "id": id, "content": content, **fields}


def reasoning(id="rs_1", encrypted="sealed", **fields):
    return {"type": "reasoning", "id": id, "summary": [], "encrypted_content": encrypted, **fields}


def call(name="a", arguments="{}", **fields):
    ids = {"id": f"fc_{name}", "call_id": name}
    return {"type": "function_call", **ids, "name": "look", "arguments": arguments, **fields}


def added(item, **labels):
    return event("output_item.added", item=item, **labels)


def done(item, **labels):
    return event("output_item.done", item=item, **labels)


def arguments(delta, **labels):
    return event("function_call_arguments.delta", delta=delta, **labels)


async def reply_to(*events, **options):
    return await decode(gpt(), sse(*events), **options)


async def checked(model, messages=None, **options):
    body = await request_for(model, messages, **options)
    assert_valid_responses_request(body)
    return body


async def replayed(*items, to=None):
    """What goes back of a reply that held these items."""
    reply = await reply_to(*(done(item, output_index=i) for i, item in enumerate(items)), end())
    body = await checked(to or gpt(), [UserMessage("Hi"), reply, UserMessage("Go on.")])
    return [i for i in body["input"] if i.get("role") != "user" and "output" not in i]


def labels(items):
    return [item.get("id", item["type"]) for item in items]


# Requests


async def test_a_plain_request():
    body = await checked(gpt("gpt-4.1"), system_prompt="Be brief.", temperature=0, max_tokens=1)
    assert body.pop("prompt_cache_key").startswith("yo-")
    hi = {"type": "input_text", "text": "Hi"}
    assert body == {
        "model": "gpt-4.1",
        "stream": True,
        "store": False,
        "instructions": "Be brief.",
        "temperature": 0,
        "max_output_tokens": 16,
        "input": [{"type": "message", "role": "user", "content": [hi]}],
    }


async def test_the_cache_key_can_be_given_or_left_out():
    cache = CacheConfig(session_key="chat-7")
    assert (await checked(gpt(), cache=cache))["prompt_cache_key"] == "chat-7"
    assert "prompt_cache_key" not in await checked(gpt(compat=OpenAiCompat()), cache=cache)


@pytest.mark.parametrize(
    ("level", "effort"),
    list(zip(ThinkingLevel, [None, "low", "low", "medium", "high", "xhigh", "xhigh"], strict=True)),
)
async def test_each_thinking_level(level, effort):
    model = gpt(compat=OpenAiCompat(max_reasoning_effort="xhigh"))
    body = await checked(model, thinking_level=level, temperature=1)
    assert body.get("reasoning") == (effort and {"effort": effort, "summary": "auto"})
    assert ("temperature" in body) == (effort is None)


@pytest.mark.parametrize(
    ("model", "asks"),
    [
        *((gpt(id), True) for id in ("gpt-5", "o4-mini", "grok-4.3")),
        *((gpt(id), False) for id in ("gpt-4o", "eu-GPT4o", "chatgpt-4o", "gpt-5-chat-latest")),
        (gpt("gpt-4-in-name-only", reasoning=True), True),
        (gpt(compat=OpenAiCompat(encrypted_reasoning=False)), False),
    ],
)
async def test_t5_encrypted_reasoning_is_asked_of_models_that_may_reason(model, asks):
    body = await checked(model)
    assert body.get("include") == (["reasoning.encrypted_content"] if asks else None)


@pytest.mark.parametrize(
    ("choice", "wire"),
    [
        *[("auto", None), ("none", "none"), ("required", "required")],
        (LOOK, {"type": "function", "name": "look"}),
    ],
)
async def test_l6_tools_are_not_strict_whatever_the_choice(choice, wire):
    body = await checked(gpt(), tools=[LOOK], tool_choice=choice)
    [tool] = body["tools"]
    assert (tool["strict"], tool["parameters"]) == (False, LOOK.parameters)
    assert body.get("tool_choice") == wire


async def test_a_level_is_left_out_for_a_model_known_to_refuse_it():
    body = await checked(gpt("gpt-4o", compat=OpenAiCompat()), thinking_level="high")
    assert not body.keys() & {"reasoning", "include"}


async def test_a_model_that_cannot_be_forced_says_so():
    model = gpt(compat=OpenAiCompat(supports_forced_tool_choice=False))
    with pytest.raises(ConfigError, match="cannot be forced"):
        await request_for(model, tools=[LOOK], tool_choice="required")


async def test_typed_output_is_native_unless_the_flags_say_otherwise():
    options = {"output_schema": LOOK.parameters, "tools": [LOOK]}
    native = (await checked(gpt(), **options))["text"]["format"]
    assert native["strict"] and native["schema"]["required"] == ["at"]
    prompted = await checked(gpt(compat=OpenAiCompat()), **options)
    assert "text" not in prompted and "JSON Schema" in prompted["instructions"]


async def test_images_and_pdfs_in_prompts_and_results():
    attached = [Image(PNG, "image/png"), File(PDF, "application/pdf", "a.pdf")]
    history = [
        UserMessage(attached),
        AssistantMessage([ToolCall(id, "look", {}) for id in "abc"]),
        ToolResultMessage(attached, tool_call_id="a", tool_name="look"),
        ToolResultMessage(attached, tool_call_id="b", tool_name="look", is_error=True),
        ToolResultMessage([Text("gone")], tool_call_id="c", tool_name="look", is_error=True),
    ]
    prompt, *_, a, b, c = (await checked(gpt(), history))["input"]
    image, pdf = prompt["content"]
    assert image["image_url"].startswith("data:image/png;base64,iVBOR")
    assert pdf["file_data"].startswith("data:application/pdf;base64,JVBER")
    assert pdf["filename"] == "a.pdf" and a["output"] == [image, pdf]
    assert b["output"] == [{"type": "input_text", "text": "Error:"}, image, pdf]
    assert c["output"] == "Error: gone"


# Sending a reply back


async def test_an_intact_reply_keeps_its_ids_and_phase():
    summary = [{"type": "summary_text", "text": "Hm."}]
    items = await replayed(reasoning(summary=summary), message("So.", phase="commentary"), call())
    assert labels(items) == ["rs_1", "msg_1", "fc_a"]
    assert (items[0], items[2]) == (reasoning(summary=summary), call())
    assert items[1]["phase"] == "commentary"


async def test_t5_reasoning_without_encrypted_content_stays_behind_with_the_ids():
    items = await replayed(reasoning(encrypted=None), message("So.", phase="commentary"), call())
    assert labels(items) == ["message", "function_call"]
    assert items[0]["phase"] == "commentary"


async def test_t6_reasoning_that_nothing_follows_is_dropped():
    assert await replayed(reasoning()) == []
    assert labels(await replayed(reasoning(), message("So"), reasoning("rs_2"))) == [
        "rs_1",
        "msg_1",
    ]


async def test_t6_another_model_gets_no_reasoning_and_no_item_ids():
    items = await replayed(reasoning(), call(), message("So."), call("b"), to=gpt("gpt-6"))
    assert labels(items) == ["message", "function_call", "function_call"]


@pytest.mark.parametrize("lost", [{"type": "of_a_later_day", "id": "x_1"}, message("\n")])
async def test_t6_reasoning_whose_next_item_is_not_sent_goes_without_ids(lost):
    items = await replayed(reasoning(), lost, call())
    assert labels(items) == ["reasoning", "function_call"]
    assert items[0]["encrypted_content"] == "sealed"


async def test_a_signature_that_comes_after_its_call_goes_before_it():
    signature = reasoning(format="google-gemini-v1")
    assert await replayed(call(), signature) == [signature, call()]


async def test_reasoning_in_plain_text_goes_back_if_it_is_signed_or_the_server_wants_it():
    plain = reasoning(content=[{"type": "reasoning_text", "text": "Hm."}])
    del plain["encrypted_content"]
    assert labels(await replayed(plain, call())) == ["function_call"]
    wanting = gpt(compat=OpenAiCompat(replays_reasoning_content=True))
    assert await replayed(plain, call(), to=wanting) == [plain, call()]
    signed = plain | {"signature": "signed"}
    assert await replayed(signed, call()) == [signed, call()]


@pytest.mark.parametrize(
    "case",
    recordings(lambda case: "responses" in case.folder.parent.name and "stop" in case.expected),
)
async def test_the_request_after_each_recording_fits_the_specification(case):
    reply = await decode(case.model(), case.body)
    await checked(case.model(), [UserMessage("Hi"), reply, UserMessage("Go on.")])


@pytest.mark.parametrize(
    "spoil",
    [
        lambda items: items[1].pop("summary"),
        lambda items: items[1].pop("encrypted_content"),
        lambda items: items[2].pop("id"),
        lambda items: items[2].pop("name"),
        lambda items: items[3].update(call_id="b"),
        lambda items: items.pop(),
        lambda items: items.append(reasoning("rs_2")),
    ],
)
async def test_the_check_refuses_a_spoilt_request(spoil):
    body = await checked(
        gpt(), [UserMessage("Hi"), await reply_to(end(output=[reasoning(), call()]))]
    )
    spoil(body["input"])
    with pytest.raises(AssertionError):
        assert_valid_responses_request(body)


# Streams

TEXT = event("output_text.delta", delta="Tue", item_id="msg_1")


@pytest.mark.parametrize(
    "events",
    [
        [end(output=[message("Tuesday")])],
        [done(message("Tuesday")), end(output=[message("Tuesday", "renamed")])],
        [event("output_text.done", text="Tuesday"), end()],
        [TEXT, end(output=[message("Tuesday", None)])],
        [TEXT, event("audio.delta", delta={}), done(SEARCH), TEXT | {"delta": "sday"}, end()],
    ],
)
async def test_text_is_whole_and_streamed_once_wherever_it_comes(events):
    deltas = []
    reply = await reply_to(*events, emit=deltas.append)
    assert reply.text == "".join(it.delta for it in deltas if it.type == "text_delta") == "Tuesday"


@pytest.mark.parametrize(
    ("status", "reason", "stop"),
    [("incomplete", "", "length"), (None, "max_output_tokens", "length"), (None, "", "stop")],
)
async def test_a_cut_reply_that_ends_as_completed_is_still_cut(status, reason, stop):
    ending = end(output=[message("Hal", status=status)], incomplete_details={"reason": reason})
    assert (await reply_to(ending)).stop_reason == stop


async def test_a_finished_item_outranks_its_deltas():
    events = [TEXT, done(message("On Tuesday")), added(call()), arguments('"x"}')]
    reply = await reply_to(*events, done(call(arguments='{"at":"x"}')), end())
    assert (reply.text, reply.tool_calls[0].arguments) == ("On Tuesday", {"at": "x"})


async def test_summary_parts_are_set_apart_and_late_encrypted_content_is_kept():
    parts = [event("reasoning_summary_text.delta", delta="AB"[i], summary_index=i) for i in (0, 1)]
    reply = await reply_to(*parts, done(reasoning(encrypted=None)), end(output=[reasoning()]))
    [thought] = reply.content
    assert (type(thought), thought.thinking, thought.signature) == (Thinking, "A\n\nB", "sealed")


@pytest.mark.parametrize(
    ("label", "item_id"),
    [
        (lambda name, index: {"output_index": index}, {"id": None}),
        (lambda name, index: {"output_index": index, "item_id": "same"}, {"id": "same"}),
        (lambda name, index: {"output_index": index, "item_id": "another"}, {}),
        (lambda name, index: {"output_index": 0, "item_id": f"fc_{name}"}, {}),
        (lambda name, index: {"item_id": f"fc_{name}"}, {}),
        (lambda name, index: {"item_id": name}, {"id": None}),
    ],
)
async def test_interleaved_calls_are_told_apart_by_whatever_label_there_is(label, item_id):
    calls = [(call(name, "", **item_id), label(name, i)) for i, name in enumerate("ab")]
    reply = await reply_to(
        *(added(item, **where) for item, where in calls),
        *(arguments('{"at":', **where) for _, where in calls),
        *(arguments(f'"{item["call_id"]}"}}', **where) for item, where in calls),
        *(done(item, **where) for item, where in calls),
        end(),
    )
    assert [(c.id, c.arguments) for c in reply.tool_calls] == [(n, {"at": n}) for n in "ab"]
    assert reply.stop_reason == "tool_use"


@pytest.mark.parametrize(
    "events",
    [
        [arguments("{}"), end()],
        [arguments('{"at":"x'), done(call(arguments='{"at":"x', status="completed")), end()],
        [done(call(status="incomplete")), stopped("max_output_tokens")],
        [done(call(arguments="")), stopped("max_output_tokens")],
        [stopped("max_output_tokens", output=[call()])],
    ],
)
async def test_l2_an_unfinished_call_spoils_the_turn(events):
    reply = await reply_to(done(call("good")), added(call(arguments="")), *events)
    assert (reply.stop_reason, reply.tool_calls) == ("error", [])
    assert "`look`" in reply.error_message


async def test_l1_no_arguments_are_an_empty_object():
    assert await replayed(call(arguments="", id=None)) == [
        {"type": "function_call", "call_id": "a", "name": "look", "arguments": "{}"}
    ]


async def test_s7_u1_reasoning_alone_at_the_limit_is_a_length_stop_with_its_usage():
    cached = {"cached_tokens": 600, "cache_write_tokens": 100}
    usage = {"input_tokens": 900, "input_tokens_details": cached, "output_tokens": 64}
    reply = await reply_to(done(reasoning()), stopped("max_output_tokens", usage=usage))
    assert (reply.stop_reason, reply.usage) == ("length", Usage(200, 64, 600, 100))


@pytest.mark.parametrize(
    ("ending", "stop"),
    [
        (stopped("content_filter"), "refusal"),
        (stopped("reasoning_deadline_exceeded"), "length"),
        (stopped("steered"), "error"),
        (stopped("something_new"), "error"),
        (end(status="incomplete"), "length"),
        (end(status="cancelled"), "error"),
        (end(output=[message("", content=[{"type": "refusal", "refusal": "No."}])]), "refusal"),
    ],
)
async def test_an_unfinished_or_refused_reply_is_no_normal_stop(ending, stop):
    assert (await reply_to(TEXT, ending)).stop_reason == stop


FAILED = end("failed", error=None, usage={"input_tokens": 7})


async def test_r6_a_failure_with_no_cause_is_classified_by_the_next_event():
    cause = {"type": "error", "error": {"code": "no_capacity", "message": "Try again in 2s."}}
    with pytest.raises(RateLimitedError, match="no_capacity") as caught:
        await reply_to(FAILED, cause)
    assert (caught.value.retry_after, caught.value.usage) == (2, Usage(7))


@pytest.mark.parametrize(
    ("last", "kind", "words"),
    [
        (FAILED, RateLimitedError, "did not say why"),
        (end("failed", error={"code": "server_error", "message": "Oh"}), RateLimitedError, "Oh"),
        (end("failed", error={"code": "invalid_prompt", "message": "No"}), ApiError, "No"),
        ({"type": "error", "code": "context_length_exceeded"}, ContextOverflowError, "length"),
        ("[DONE]", NetworkError, "before the reply was complete"),
    ],
)
async def test_errors_inside_the_stream(last, kind, words):
    with pytest.raises(kind, match=words):
        await reply_to(TEXT, last)


async def test_a_delta_that_cannot_be_read_is_not_skipped():
    with pytest.raises(NetworkError, match="could not be read"):
        await reply_to(TEXT, TEXT | {"delta": ["sday"]}, end())


@pytest.mark.real_model
async def test_a_real_server_takes_a_tool_round_trip_and_a_further_turn(real_model):
    def get_weather(city: str) -> str:
        """Get the current weather in a city."""
        return f"17 degrees and foggy in {city}"

    agent = Agent(real_model.config("openai_responses"), tools=[get_weather], max_tokens=64)
    result = await agent.run("What is the weather in Paris?")
    assert result.messages[1].tool_calls[0].arguments == {"city": "Paris"}
    assert "17 degrees" in result.text
    assert (await agent.run("Thank you.")).usage.output > 0
