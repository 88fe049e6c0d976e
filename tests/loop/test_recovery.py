"""A refusal is cured by a smaller request, or else changes nothing."""

import asyncio
import json
from pathlib import Path

import pytest

from yoagent import (
    Agent,
    AgentSpec,
    ApiError,
    AssistantMessage,
    AuthError,
    CompactionConfig,
    ContextOverflowError,
    Extension,
    FailureCause,
    File,
    ModelConfig,
    RateLimitedError,
    Text,
    Thinking,
    Tool,
    ToolResult,
    Usage,
    UserMessage,
    messages_from_json,
    to_json,
)
from yoagent.testing import MockProvider, call
from yoagent.toolkits import Skills, SubAgentTool, tool_search

from support.checks import NO_RETRY, QUICK, assert_balanced, scripted
from support.picky import Picky, document, holds, look, output_limit, picture
from support.protocols import DIALECTS
from support.server import failure
from support.wire import call_chunk, chat_says, claude, claude_says, sse

CLAUDE, CHAT, *_, GEMINI, _, BEDROCK = DIALECTS
URL = "http://127.0.0.1:1"


def earlier(exchanges=10, chars=2_000):
    return [
        message
        for n in range(exchanges)
        for message in (
            UserMessage(f"Question {n}"),
            AssistantMessage(f"Answer {n} " + "a" * chars),
        )
    ]


def records(agent):
    return [m for m in agent.messages if m.role == "extension"]


@pytest.mark.parametrize(
    ("limit", "status", "words", "most_refusals"),
    [
        ({"tokens": 7_000}, 400, "Range of input length should be [1, 7000]", 1),
        ({"tokens": 7_000}, 400, "loaded with context length of only 7000 tokens", 1),
        ({"tokens": 7_000}, 422, None, 3),
        ({"tokens": 7_000}, 500, "the request exceeds the available context size", 4),
        ({"tokens": 7_000}, 429, "Request too large for m on tokens per min (TPM): Limit 7000", 4),
        ({"bytes": 30_000}, 413, "<html><title>413 Request Entity Too Large</title>", 2),
    ],
)
async def test_a_limit_is_met_once_and_remembered_after_a_reload(
    limit, status, words, most_refusals
):
    server = Picky(CHAT, status=status, words=words, script=[{"chars": 2_000}] * 40, **limit)
    agent = server.agent()
    assert (await agent.run("Go")).text == "Done"
    assert_balanced(agent.seen.events)
    assert [event.is_recovery for event in agent.seen.of("compaction")][:2] == [True, False]

    server.script = [{"chars": 2_000}] * 40
    await server.agent(messages=messages_from_json(to_json(agent.messages))).run("More")
    assert 0 < server.refusals <= most_refusals


async def test_the_usual_order_is_unchanged_then_output_then_attachments_then_history():
    server = Picky(CLAUDE, tokens=4_000)
    old = picture(0)
    agent = server.agent(messages=[UserMessage(["First", old]), *earlier()[1:]])
    await agent.run("Go")
    first, again, *others, last = [body for body, _ in server.log]
    assert again == first
    assert [(output_limit(body), holds(body, old)) for body in others[:2]] == [
        (8_192, True),
        (4_096, True),
    ]
    assert b"Context compacted" in last and output_limit(last) == output_limit(first)
    (event,) = agent.seen.of("compaction")
    assert event.max_tokens is None and event.tokens_after < event.window < event.tokens_before


async def test_only_our_default_output_limit_is_lowered():
    server = Picky(CLAUDE, output=10_000)
    agent = server.agent()
    await agent.run("One")
    await agent.run("Two")
    assert server.refusals == 2 and agent.seen.of("compaction")[0].max_tokens == 8_192
    with pytest.raises(ApiError):
        await server.agent(max_tokens=20_000).run("One")
    assert server.refusals == 3


@pytest.mark.parametrize("start", ["", "'max_tokens' or 'max_completion_tokens' is too large. "])
async def test_an_output_limit_that_overfills_a_stated_window_is_lowered(start):
    server = Picky(CHAT, words=start + "This model's maximum context length is 12000 tokens.")
    server.also_refuses = lambda body: len(body) // 4 + output_limit(body) > 12_000
    server.script = [{"chars": 2_000}] * 40
    assert (await server.agent().run("Go")).text == "Done" and server.refusals <= 2


@pytest.mark.parametrize("status", [400, 413, 422, 500])
async def test_a_refusal_that_nothing_cures_raises_the_first_error_and_changes_nothing(status):
    server = Picky(CLAUDE, script=[{"chars": 3_000, "pictures": 2, "first": n} for n in range(6)])
    server.status, server.also_refuses = status, lambda _: len(server.log) >= 6
    agent = server.agent()
    with pytest.raises(RateLimitedError if status == 500 else ApiError) as raised:
        await agent.run(["Go", document(1)])
    assert 5 <= server.refusals <= 8
    assert str(raised.value).endswith(" 10" if status == 500 else " 7")  # its request's number
    assert str(raised.value) in agent.messages[-1].error_message
    assert not records(agent) and not agent.seen.of("compaction")
    assert_balanced(agent.seen.events)

    refused, server.also_refuses = server.log[6][0], lambda _: False
    await agent.resume()
    assert server.last == refused


@pytest.mark.parametrize(
    ("status", "words", "options"),
    [
        (401, None, {}),
        (400, "API key not valid", {}),
        (404, None, {}),
        (400, "The provided model identifier is invalid.", {}),
        (402, None, {}),
        (400, "Output blocked by content filtering policy", {}),
        (500, None, {"retry": NO_RETRY}),
        (400, None, {"compaction": False}),
    ],
)
async def test_what_no_smaller_request_could_cure_costs_one(status, words, options):
    server = Picky(CLAUDE, status=status, words=words, tokens=0)
    with pytest.raises((ApiError, AuthError, RateLimitedError)):
        await server.agent(messages=earlier(), **options).run("Go")
    assert len(server.log) == 1


@pytest.mark.parametrize("dialect", DIALECTS, ids=str)
async def test_old_screenshots_become_notes_and_the_newest_is_sent(dialect):
    server = Picky(dialect, images=5, script=[{"pictures": 1, "first": n} for n in range(30)])
    agent = server.agent()
    await agent.run(["Go", document(1)])
    accepted = [body for body, was_accepted in server.log if was_accepted]
    assert all(holds(body, picture(n)) for n, body in enumerate(accepted[1:]))
    assert holds(server.last, document(1)) and not holds(server.last, picture(0))
    assert server.refusals <= 3 and agent.seen.of("compaction")[0].attachments_left_out == 3
    dialect.validate(json.loads(server.last))


async def test_what_one_model_cannot_take_is_still_sent_to_another():
    server = Picky(CHAT, script=[{"pictures": 1, "first": n} for n in range(12)])
    agent = server.agent()
    await agent.run("Go")
    first, server.images = agent.model, 1
    agent.set_model(ModelConfig.parse("openai:gpt-6-luna", base_url=URL, api=first.api))
    await agent.run("More")
    assert [n for n in range(12) if holds(server.last, picture(n))] == [11]
    server.images = 99
    agent.set_model(first)
    await agent.run("More")
    assert all(holds(server.last, picture(n)) for n in range(12))


@pytest.mark.parametrize("words", ["image input is not supported", None])
async def test_a_server_with_no_vision_is_sent_notes(words):
    script = [{"pictures": 1, "first": n} for n in range(6)]
    server = Picky(CHAT, images=0, status=500, words=words, script=script)
    assert (await server.agent().run("Go")).text == "Done"
    assert server.refusals == 8 and server.last.count(b"Attachment left out") == 6


@pytest.mark.parametrize("words", ["Could not process image", None])
@pytest.mark.parametrize("bad", [0, 3])
async def test_one_bad_picture_costs_only_itself(bad, words):
    server = Picky(CLAUDE, words=words, script=[{"pictures": 1, "first": n} for n in range(6)])
    server.also_refuses = lambda body: holds(body, picture(bad))
    await server.agent().run("Go")
    assert [n for n in range(6) if not holds(server.last, picture(n))] == [bad]


@pytest.mark.parametrize(
    ("limit", "pictures"),
    [({"images": 3}, 1), ({"tokens": 6_000}, 1), ({"tokens": 3_000}, 0), ({"bytes": 30_000}, 1)],
    ids=str,
)
async def test_a_limit_that_falls_below_what_was_accepted_is_learnt(limit, pictures):
    server = Picky(CHAT)
    agent, refusals = server.agent(), []
    for n in range(50):
        if n == 20:
            vars(server).update(limit)
        await agent.run([f"Part {n}. " + "say more " * 200, *[picture(n, 1_000)] * pictures])
        refusals.append(server.refusals)
    assert refusals[-12] == refusals[-1] > 0
    assert agent.context_usage()[1] == agent.model.context_window


async def test_one_hiccup_does_not_leave_a_tiny_window():
    server = Picky(CHAT, also_refuses=lambda _: len(server.log) in (1, 2))
    agent = server.agent(messages=earlier(4))
    await agent.run("One")
    await agent.run("Two")
    assert server.refusals == 2 and agent.context_usage()[1] >= agent.model.context_window // 4


@pytest.mark.parametrize(
    ("limit", "too_much"),
    [
        ({"images": 4}, [picture(n) for n in range(50, 56)]),
        ({"bytes": 100_000}, [picture(50, 200_000)]),
    ],
    ids=["count", "bytes"],
)
async def test_older_pictures_do_not_make_room_for_what_can_never_fit(limit, too_much):
    server = Picky(CHAT, **limit)
    agent = server.agent()
    for n in range(9):
        await agent.run(["See", picture(n, 15_000)])
    held = [n for n in range(9) if holds(server.last, picture(n, 15_000))]
    with pytest.raises(ApiError):
        await agent.run(["All these", *too_much])
    await agent.run("Never mind")
    assert len(held) > 1 and all(holds(server.last, picture(n, 15_000)) for n in held)


@pytest.mark.parametrize("status", [400, 500])
@pytest.mark.parametrize("bad", [picture(9), Text("x" * 40_000)], ids=["picture", "text"])
async def test_what_was_just_sent_is_never_dropped_and_the_next_prompt_works(bad, status):
    server = Picky(CHAT, tokens=9_000, status=status)
    server.words = "prompt is too long" if (status, bad.type) == (500, "text") else None
    server.also_refuses = lambda body: holds(body, picture(9))
    agent = server.agent(messages=earlier(3))
    await agent.run(["Keep this", picture(1)])
    with pytest.raises((ApiError, RateLimitedError, ContextOverflowError)):
        await agent.run(["See", bad])
    assert not records(agent)
    await agent.run("Never mind")
    assert holds(server.last, picture(1)) and all(b"Answer %d" % n in server.last for n in range(3))
    refusals = server.refusals
    await agent.run(["Now this", picture(2)])
    assert server.refusals == refusals


async def test_a_refusal_that_mentions_a_file_drops_none():
    server = Picky(CLAUDE, words="Bad file. See the documentation.", tokens=0)
    agent = server.agent()
    with pytest.raises(ApiError):
        await agent.run(["Read", document(1)])
    server.tokens = 9_999
    await agent.run("Try again")
    assert holds(server.last, document(1))


@pytest.mark.parametrize(
    "words", ["exceeds the limit of 8000 pixels", "maximum context length is 8000 tokens"]
)
async def test_no_window_is_believed_below_a_request_that_was_accepted(words):
    server = Picky(CLAUDE, words=words, script=[{"pictures": 1}])
    server.also_refuses = lambda body: holds(body, picture(0))
    agent = server.agent(messages=earlier(60))
    await agent.run("Go")
    assert agent.context_usage()[1] == agent.model.context_window and b"Answer 0" in server.last


async def test_a_reply_with_too_many_calls_moves_into_the_note():
    server = Picky(CHAT, calls=128, script=[{}, [{}] * 150])
    agent = server.agent()
    assert (await agent.run("Go")).text == "Done"
    assert agent.context_usage()[1] == agent.model.context_window


@pytest.mark.parametrize(
    ("model", "side", "most"),
    [("claude-haiku-4-5", 64, 100), ("claude-opus-5-5", 2_400, 20), ("claude-opus-5-5", 8_001, 0)],
)
async def test_published_limits_are_kept_before_sending(model, side, most):
    def shots() -> list:
        return [picture(n, side=side) for n in range(9)]

    def answer(request):
        sent = [block for m in request.messages for block in m.content if block.type == "image"]
        assert len(sent) <= most and (len(request.messages) == 1 or bool(sent) == bool(most))
        return call("shots") if len(request.messages) < 26 else "Done"

    agent = scripted(*[answer] * 20, model=claude(URL, model), tools=[shots])
    assert (await agent.run("Go")).text == "Done"
    assert agent.seen.of("compaction")[0].attachments_left_out


async def test_converse_gets_no_more_than_it_takes_in_a_message():
    script = [[{"pictures": 15}, {"pictures": 15, "first": 15}], {"pictures": 1, "size": 4_000_000}]
    server = Picky(BEDROCK, script=script)
    await server.agent().run("Go")
    assert [n for n in range(30) if holds(server.last, picture(n))] == list(range(10, 30))
    assert len(server.last) < 100_000


async def test_a_prompt_over_a_published_limit_is_not_sent_and_blocks_nothing():
    server = Picky(CLAUDE)
    agent = server.agent()
    with pytest.raises(ApiError, match="up to 8000 pixels"):
        await agent.run(["See", picture(0, side=9_000)])
    assert_balanced(agent.seen.events)
    await agent.run("Never mind")
    assert len(server.log) == 1 and b"left out" in server.last


async def test_attachments_follow_a_failed_result_on_claude():
    async def fail(arguments, context):
        return ToolResult(["Broke", picture(0)], is_error=True)

    server = Picky(CLAUDE, script=[[{}, {}]])
    await server.agent(tools=[Tool("look", "Look.", {"type": "object"}, fail)]).run("Go")
    blocks = json.loads(server.last)["messages"][-1]["content"]
    assert [block["type"] for block in blocks] == ["tool_result"] * 2 + ["text", "image"] * 2
    assert [part["type"] for part in blocks[0]["content"]] == ["text"]


# With the other features on


async def test_a_try_passes_the_hooks_calls_no_summariser_and_shows_one_reply():
    class Guard(Extension):
        def before_model(self, ctx, config):
            ctx.record("asked")
            return config.replace(system_prompt="Guarded")

        def after_model(self, ctx, reply):
            return reply.text.upper()

    server = Picky(CHAT, tokens=4_000)
    options = {"extensions": [Guard()], "compaction": CompactionConfig(summarize=True)}
    agent = server.agent(messages=earlier(), **options)
    assert (await agent.run("Go")).text == "DONE"
    assert [event.delta for event in agent.seen.of("text_delta")] == ["DONE"]
    assert all(b"Guarded" in body for body, _ in server.log)
    assert len(server.log) - server.refusals == 1
    tried = json.loads(server.last)["messages"]
    await agent.run("More")
    assert json.loads(server.last)["messages"][: len(tried)] == tried


@pytest.mark.parametrize("keeps", [4, 99], ids=["helps", "does not help"])
async def test_a_strategy_has_the_first_say(keeps):
    config = CompactionConfig(strategy=lambda ctx, messages, room: messages[:keeps])
    server = Picky(CHAT, tokens=4_000, words="prompt is too long")
    await server.agent(messages=earlier(), compaction=config).run("Go")
    assert (b"Answer 1 " + b"a" * 2_000 in server.last) == (keeps == 4)


async def test_an_abort_during_a_try_records_nothing():
    async def abort(request):
        agent.abort()
        await asyncio.Event().wait()

    agent = scripted(ContextOverflowError("too long"), abort, messages=earlier())
    assert (await agent.run("Go")).stop_reason == "aborted" and not records(agent)
    assert_balanced(agent.seen.events)


async def test_a_try_that_is_aborted_as_it_streams_was_accepted_and_is_recorded():
    class Aborts(MockProvider):
        async def stream(self, config, emit, cancel):
            def emit_and_abort(delta):
                emit(delta)
                agent.abort()

            await super().stream(config, emit_and_abort, cancel)
            await asyncio.Event().wait()

    provider = Aborts([ContextOverflowError("too long"), "Part of it"])
    agent = Agent(ModelConfig.mock(), provider=provider, messages=earlier())
    refused, _ = agent.context_usage()
    assert (await agent.run("Go")).stop_reason == "aborted"
    assert records(agent) and agent.context_usage()[0] < refused


async def test_a_proxys_page_about_size_does_not_blame_the_address(server):
    server.otherwise = failure(413, b"<html><title>Too Large</title>")
    with pytest.raises(ApiError, match=r'titled "Too Large".* Send less'):
        await Agent(CHAT.model(server.url), api_key="k").run("Go")


async def test_a_rate_limit_during_a_search_is_retried_and_then_falls_back():
    script = [ContextOverflowError("too long"), *[RateLimitedError("busy")] * 4, "ok"]
    spare = ModelConfig.mock()
    spare.id = "spare"
    agent = scripted(*script, messages=earlier(), fallback=[spare])
    assert (await agent.run("Go")).text == "ok" and not records(agent)
    assert [len(request.messages) == 21 for request in agent.mock.requests] == [1, 0, 0, 0, 0, 1]


async def test_a_sub_agent_and_the_target_of_a_hand_off_recover_too():
    server = Picky(CHAT, tokens=4_000, script=[{"chars": 2_000}] * 12)
    worker = server.agent().spec.replace(name="worker", description="Works.")
    boss = scripted(call("worker", task="Work."), "ok", tools=[SubAgentTool(worker)])
    await boss.run("Go")
    assert boss.messages[2].text == "Done" and server.refusals and not records(boss)

    server.script = [{"chars": 2_000}] * 12
    provider = MockProvider([call("transfer_to_worker")])
    first = AgentSpec(ModelConfig.mock(), name="first", handoffs=[worker], provider=provider)
    assert (await Agent.from_spec(first).run("Go")).text == "Done"


# What compaction keeps

WINDOW = ModelConfig.mock(context_window=20_000)


async def test_a_document_that_the_model_has_not_seen_is_never_compacted():
    paper = "d" * 33_600
    agent = scripted("ok", model=WINDOW, messages=earlier(16))
    await agent.run([UserMessage(paper), UserMessage("Sum it up.")])
    assert agent.seen.of("compaction")
    assert [m.text for m in agent.mock.requests[0].messages[-2:]] == [paper, "Sum it up."]


@pytest.mark.parametrize("told", [20_000, 1_000_000], ids=["known window", "secret window"])
async def test_a_document_whose_run_met_a_network_fault_is_still_sent_whole(told):
    def answer(request):
        is_over = sum(len(message.text) for message in request.messages) > 80_000
        return ContextOverflowError("too long") if is_over else "ok"

    paper, model = "d" * 33_600, ModelConfig.mock(context_window=told)
    agent = scripted(*[answer] * 3, model=model, messages=earlier(26))
    failed = AssistantMessage([], stop_reason="error", failure_cause=FailureCause.NETWORK)
    await agent.run([UserMessage(paper), failed, UserMessage("Try again.")])
    assert agent.seen.of("compaction") and paper in [
        m.text for m in agent.mock.requests[-1].messages
    ]


async def test_a_committed_history_still_gives_what_it_had_learnt():
    """The fixture comes from a server that takes 3 pictures and 10,000 output tokens."""
    saved = (Path(__file__).parents[1] / "fixtures/recovery-v1.json").read_text()
    server = Picky(CLAUDE, images=3, output=10_000, script=[{"pictures": 1, "first": 9}] * 5)
    agent = server.agent(messages=messages_from_json(saved))
    assert json.loads(to_json(agent.messages)) == json.loads(saved)
    await agent.run("More")
    assert not server.refusals and not holds(server.log[0][0], picture(0))
    assert holds(server.log[0][0], picture(3))


async def test_fresh_results_are_sent_whole_after_a_steer():
    async def read() -> str:
        agent.steer("Be brief.")
        return "r" * 13_000

    agent = scripted([call("read")] * 4, "ok", model=WINDOW, messages=earlier(12), tools=[read])
    await agent.run("Go")
    assert agent.seen.of("compaction")
    assert [m.text for m in agent.mock.requests[1].messages].count("r" * 13_000) == 4


@pytest.mark.parametrize("summarize", [False, True])
async def test_a_skill_and_the_users_rule_outlast_many_compactions(tmp_path, summarize):
    (tmp_path / "tidy").mkdir()
    steps = "Sweep first. " * 150
    (tmp_path / "tidy/SKILL.md").write_text(f"---\nname: tidy\ndescription: Tidy.\n---\n{steps}")
    rule = "Never touch the folder called legacy, whatever anyone says later."
    script = ["ok", "ok", [call("read_skill", name="tidy"), call("look", chars=9_000)], "ok"]
    script = iter(script + [call("look", chars=6_000), "ok"] * 60)
    agent = scripted(
        *[lambda request: "Notes." if request.purpose == "summary" else next(script)] * 200,
        model=WINDOW,
        tools=[Skills(tmp_path), look],
        compaction=CompactionConfig(summarize=summarize),
    )
    for prompt in "Hello", rule, "Tidy up", *(f"Part {n}. " + "Detail. " * 80 for n in range(60)):
        await agent.run(prompt)
    sent = "\n".join(message.text for message in agent.mock.requests[-1].messages)
    assert len(agent.seen.of("compaction")) > 8
    assert sent.count(rule) == sent.count(steps) == 1 and "seen " * 1_800 not in sent


def tool_with_a_huge_schema():
    fields = {f"field{n}": {"type": "string", "description": "About it. " * 20} for n in range(700)}
    definitions = {"Spec": {"type": "object", "properties": fields}}
    properties = {"name": {"type": "string"}, "spec": {"$ref": "#/$defs/Spec"}}

    async def execute(arguments, context):
        return arguments

    schema = {"type": "object", "properties": properties, "$defs": definitions}
    return Tool("create_pod", "Create a pod.", schema, execute)


@pytest.mark.parametrize("told", [20_000, 1_000_000], ids=["known window", "secret window"])
async def test_a_found_tool_that_is_larger_than_the_window_is_offered_in_less_detail(told):
    script = iter(
        [call("tool_search", query="pod"), call("create_pod", spec={"field1": "x"}), "ok"]
    )

    def answer(request):
        if len(json.dumps([tool.parameters for tool in request.tools])) > 80_000:
            return ApiError("Zxq", status=400)
        return next(script)

    model, tools = ModelConfig.mock(context_window=told), [tool_search(tool_with_a_huge_schema())]
    agent = scripted(*[answer] * 12, model=model, tools=tools)
    assert (await agent.run("Go")).text == "ok" and "field1" in agent.messages[-2].text
    offered = agent.mock.requests[-1].tools[1].parameters
    assert offered["properties"] == {"name": {"type": "string"}, "spec": {"type": "object"}}


def like_ollama(request):
    tokens = sum(len(message.text) for message in request.messages) // 4
    is_cut = tokens > 4_096
    return AssistantMessage("part" if is_cut else "whole", usage=Usage(2_050 if is_cut else tokens))


async def test_a_prompt_that_was_cut_in_silence_is_compacted_or_an_error():
    model, words = ModelConfig.ollama(URL, "qwen3"), "the cat sat on a mat. "
    history = [m for n in range(22) for m in (UserMessage("Go"), AssistantMessage(words * 100))]
    agent = scripted(*[like_ollama] * 20, model=model, messages=history)
    assert (await agent.run("Go")).text == "whole" and agent.context_usage()[1] <= 4_096
    with pytest.raises(ContextOverflowError, match="OLLAMA_CONTEXT_LENGTH"):
        await agent.run(words * 2_200)
    assert (await agent.run("Never mind")).text == "whole"


async def test_a_text_file_that_was_cut_in_silence_is_an_error():
    agent = scripted(*[like_ollama] * 9, model=ModelConfig.ollama(URL, "qwen3"))
    with pytest.raises(ContextOverflowError, match="OLLAMA_CONTEXT_LENGTH"):
        await agent.run(["Sum it up.", File(b"the cat sat. " * 4_000, "text/plain", "cat.txt")])
    assert (await agent.run("Never mind")).text == "whole"


async def test_a_failed_reply_is_not_taken_for_words_that_the_server_cut():
    history = [UserMessage("cats " * 1_000), AssistantMessage("cats " * 5_000, stop_reason="error")]
    agent = scripted(*[like_ollama] * 9, model=ModelConfig.ollama(URL, "qwen3"), messages=history)
    assert (await agent.run("Again")).text == "whole" and len(agent.mock.requests) == 1


# Bad samples

BAD_SAMPLES = [
    (GEMINI, sse({"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]})),
    (CHAT, failure(400, {"error": {"code": "tool_use_failed", "message": "Failed."}})),
    (CHAT, chat_says(call_chunk("look", '{"chars": 1,,', id="c"), finish="tool_calls")),
]


@pytest.mark.parametrize(("dialect", "bad"), BAD_SAMPLES, ids=["gemini", "groq", "broken json"])
async def test_a_bad_sample_is_asked_for_again_within_the_retry_limit(server, dialect, bad):
    server.answer(bad, dialect.says("Fine"), *[bad] * 9)
    agent = Agent(dialect.model(server.url), api_key="k", tools=[look], retry=QUICK)
    assert (await agent.run("Go")).text == "Fine" and len(agent.messages) == 2
    with pytest.raises(ApiError):
        await agent.run("Again")
    assert len(server.requests) == 2 + 4


async def test_broken_arguments_on_messages_are_not_asked_for_again(server):
    server.otherwise = claude_says(("call", "c", "look", '{"chars": 1,,'))
    with pytest.raises(ApiError, match="look"):
        await Agent(claude(server.url), api_key="k", tools=[look], retry=QUICK).run("Go")
    assert len(server.requests) == 1


@pytest.mark.parametrize(("second", "text"), [("Here.", "Here."), (AssistantMessage([]), "")])
async def test_an_empty_reply_after_a_result_is_asked_for_once_more(second, text):
    empty = AssistantMessage([Thinking("hm"), Text(" ")], usage=Usage(5, 5))
    agent = scripted(call("look"), empty, second, tools=[look])
    result = await agent.run("Go")
    assert (result.text, result.usage.output, len(agent.messages)) == (text, 5, 4)
    assert_balanced(agent.seen.events)
