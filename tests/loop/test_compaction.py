import asyncio
import random
import re

import pytest

from yoagent import (
    Agent,
    ApiError,
    AssistantMessage,
    CompactionConfig,
    ConfigError,
    ContextOverflowError,
    CostConfig,
    Image,
    Limits,
    ModelConfig,
    ToolCall,
    Usage,
    UserMessage,
    messages_from_json,
    to_json,
)
from yoagent._hints import stated_window
from yoagent.testing import MockProvider, call

from support.checks import (
    Recorder,
    assert_balanced,
    assert_every_call_answered,
    results_in,
    scripted,
)
from support.long_run import TASK, WINDOW, StrictServer
from support.protocols import DIALECTS
from support.recordings import recordings
from support.wire import PNG

SMALL = ModelConfig.mock(context_window=4_000, cost=CostConfig(input=1, output=1))


async def blob(size: int) -> str:
    """Make some text."""
    return "".join(f"{n} " for n in range(size))[:size]


def size_of(request):
    return sum(len(m.text) or 40 for m in request.messages) // 4


def reloaded(agent):
    return messages_from_json(to_json(agent.messages))


@pytest.mark.parametrize(
    ("turns", "window", "options", "share", "overflows"),
    [
        (1_000, WINDOW, {}, 0.96, 0),
        (1_000, 4 * WINDOW, {}, 0.90, 1),
        (400, 4 * WINDOW, {"states_window": False}, 0.90, 1),
        (300, WINDOW, {"bytes_per_token": 2}, 0.90, 0),
    ],
    ids=["as configured", "window too large", "window unstated", "dense tokens"],
)
async def test_a_long_run_stays_valid_and_keeps_its_prefix(
    turns, window, options, share, overflows
):
    with StrictServer(turns, **options) as server:
        agent = server.agent(window)
        assert (await agent.run(TASK)).text == "Done"
        assert len(results_in(agent.messages)) == turns and TASK.encode() in server.last.body
        assert server.repeated_share >= share and server.overflows == overflows

        server.turns += 150  # another process remembers the window too
        await server.agent(window, messages=reloaded(agent)).run("More")
        assert server.overflows == overflows


@pytest.mark.parametrize("seed", range(30))
async def test_h2_cuts_fall_between_exchanges_and_keep_what_matters(seed):
    chance, latest = random.Random(seed), "task 0"

    def model(request):
        assert size_of(request) < 4_000
        texts = [m.text for m in request.messages]
        assert texts[0] == "task 0" and latest in texts
        assert not any("interrupted" in text for text in texts)
        assert request.messages[-1].role != "tool_result" or request.messages[-1].text.startswith(
            "0 1"
        )
        sizes = chance.choices([10, 900, 3_000, 90_000], k=chance.choice([0, 1, 1, 1, 1, 2, 9]))
        return [call("blob", size=size) for size in sizes] or "ok"

    agent = scripted(*[model] * 500, model=SMALL, tools=[blob], limits=Limits(max_turns=None))
    for number in range(12):
        await agent.run(latest := f"task {number}")
    assert agent.seen.of("compaction")
    assert_every_call_answered(agent.messages)
    assert all(event.tokens_after < event.tokens_before for event in agent.seen.of("compaction"))


@pytest.mark.parametrize("dialect", DIALECTS, ids=str)
async def test_t3_requests_stay_valid_on_every_protocol(server, dialect):
    def turn(n):
        return dialect.says(
            ("thinking", "hm", f"c2ln{n:04}"), ("call", f"c{n}", "blob", '{"size":2000}')
        )

    server.answer(*map(turn, range(28)), dialect.says("Done"))
    seen, model = Recorder(), dialect.model(server.url, context_window=6_000)
    await Agent(model, api_key="k", tools=[blob], thinking_level="low", extensions=[seen]).run(TASK)
    assert seen.of("compaction")
    assert_balanced(seen.events)
    for request in server.requests:
        dialect.validate(request.json)
    if "claude" in dialect.spec:  # thinking from before the cut is gone for good; later stays
        cut = next(n for n, r in enumerate(server.requests) if b"Context compacted" in r.body)
        sent = [list(map(int, re.findall(rb"c2ln(\d{4})", r.body))) for r in server.requests]
        assert sent[cut - 1 : cut + 2] == [list(range(cut - 1)), [], [cut]]
        assert all(n >= cut for signatures in sent[cut:] for n in signatures)


async def test_u4_the_same_history_gives_the_same_request_in_any_process():
    script = [ToolCall(f"c{n}", "blob", {"size": 9_000}) for n in range(12)]
    agent = scripted(*script, "ok", model=SMALL, tools=[blob])
    await agent.run(TASK)
    assert len(agent.seen.of("compaction")) > 1
    replies = [n for n, message in enumerate(agent.messages) if message.role == "assistant"]
    for request, position in zip(agent.mock.requests, replies, strict=True):
        before = reloaded(agent)[:position]
        for history in before, before[:-1] if before[-1].role == "extension" else before:
            other = scripted("ok", model=SMALL, tools=[blob], messages=history)
            await other.resume()
            assert [m.content for m in other.mock.requests[0].messages] == [
                m.content for m in request.messages
            ]


@pytest.mark.parametrize("text", ["x" * 200_000, "line\n" * 5_000], ids=["one line", "many lines"])
async def test_a_large_result_is_cut_and_the_model_can_read_it_all(text):
    pages = []

    def read_on(request):
        seen = request.messages[-1].text
        assert len(seen) <= 50_000 and seen.count("\n") <= 1_000
        pages.append(re.split(r"\n\[(?:\.\.\. )?\d+ (?:more )?characters", seen)[0])
        offset = re.search(r"offset=(\d+)", seen)
        return call("read_tool_output", call_id="big", offset=int(offset[1])) if offset else "ok"

    def big() -> str:
        return text

    agent = scripted(ToolCall("big", "big", {}), *[read_on] * 20, tools=[big])
    await agent.run("Go")
    assert "".join(pages) == text == agent.messages[2].text
    assert [len(request.tools) for request in agent.mock.requests[:2]] == [1, 2]


async def test_the_system_prompt_and_tools_count():
    history = [
        m for n in range(10) for m in (UserMessage(f"{n}" * 300), AssistantMessage("a" * 300))
    ]
    for system_prompt, compacts in ("", False), ("s" * 8_000, True):
        agent = scripted("ok", model=SMALL, messages=history, system_prompt=system_prompt)
        await agent.run("Go")
        assert bool(agent.seen.of("compaction")) == compacts


async def test_off_means_the_whole_history_and_no_recovery():
    script = [call("blob", size=90_000), ContextOverflowError("too long")]
    agent = scripted(*script, model=SMALL, tools=[blob], compaction=False)
    with pytest.raises(ContextOverflowError):
        await agent.run("Go")
    assert len(agent.mock.requests[1].messages[-1].text) == 90_000


def enforcing(request):
    too_long = size_of(request) > 4_000 or any(len(m.content) > 3 for m in request.messages)
    return ContextOverflowError("prompt is too long") if too_long else "ok"


@pytest.mark.parametrize("earlier", [0, 1], ids=["first message", "later message"])
async def test_a_message_that_can_never_fit_is_a_clear_error_and_blocks_nothing(earlier):
    agent = scripted(*[enforcing] * 9, model=SMALL)
    for _ in range(earlier):
        await agent.run("Hello")
    with pytest.raises(ContextOverflowError, match="prompt is too long.*Shorten it"):
        await agent.run("x" * 100_000)
    assert (await agent.run("Never mind")).text == "ok"


async def test_an_overflow_is_closed_retried_and_compacted_in_that_order():
    def pictures() -> list:
        return [Image(PNG, "image/png")] * 9

    agent = scripted(call("pictures"), *[enforcing] * 3, tools=[pictures])
    assert (await agent.run("Go")).text == "ok"
    kinds = [event.type for event in agent.seen.events]
    at = kinds.index("provider_retry")
    assert agent.seen.events[at - 1].message.is_context_overflow() and "compaction" in kinds[at:]
    assert not any(getattr(m, "stop_reason", None) == "error" for m in agent.messages)
    assert_balanced(agent.seen.events)


async def stall(request):
    await asyncio.Event().wait()


@pytest.mark.parametrize(
    ("summary", "method", "cost"),
    [
        (AssistantMessage("The notes.", usage=Usage(1_000_000)), "summarized", 1),
        (
            AssistantMessage("The no", usage=Usage(1_000_000), stop_reason="length"),
            "deterministic",
            1,
        ),
        (ApiError("no"), "deterministic", 0),
        (stall, "deterministic", 0),
    ],
)
async def test_a_models_summary_or_else_the_list(summary, method, cost):
    history = [
        m for n in range(20) for m in (UserMessage(f"Wish {n}"), AssistantMessage("a" * 900))
    ]
    config = CompactionConfig(summarize=True, summary_timeout=0.05)
    agent = scripted(summary, "ok", model=SMALL, messages=history, compaction=config)
    result = await agent.run("Go")
    asked, then = agent.mock.requests
    assert (
        asked.purpose == "summary" and "Wish 1" in asked.messages[0].text and size_of(asked) < 4_000
    )
    assert (agent.seen.of("compaction")[0].method, result.cost_usd) == (method, cost)
    assert ("The notes." if method == "summarized" else "User: Wish 9") in then.messages[1].text


async def test_a_history_whose_start_was_sliced_off_still_works():
    agent = scripted(*[call("blob", size=2_500)] * 9, "ok", model=SMALL, tools=[blob])
    await agent.run(TASK)
    assert (await scripted("fine", messages=agent.messages[5:]).run("Go")).text == "fine"


@pytest.mark.parametrize(
    "case", recordings(lambda c: c.expected.get("error") == "context_overflow")
)
def test_the_window_is_read_from_real_errors(case):
    windows = {"anthropic": 200_000, "vertex": 1_048_576, "deepseek": 1_048_565}
    windows |= {"llamacpp": 512, "openrouter": 200_000}
    assert stated_window(case.body.decode()) == windows.get(case.folder.name.partition("-")[0])


async def test_compacting_on_request():
    history = [m for n in range(20) for m in (UserMessage(f"Q{n}"), AssistantMessage("a" * 4_000))]
    agent = scripted("ok", messages=history)
    before, window = agent.context_usage()
    event = await agent.compact()
    assert (event.tokens_before, window) == (before, 128_000) and 20_000 < before < 21_000
    assert agent.context_usage()[0] == event.tokens_after <= before / 2
    await agent.run("Go")
    assert len(agent.mock.requests[0].messages) == event.messages_after + 1
    assert await scripted().compact() is None


async def save(text: str) -> str:
    """Save some text."""
    return "saved"


LONG_TASK = "".join(f"Rule {n}. " for n in range(300))


def with_window(window, script, **options):
    """An agent whose model refuses what is over `window`, and otherwise follows `script`."""
    steps, accepted = iter(script), []

    def model(request):
        calls = [c for m in request.messages if m.role == "assistant" for c in m.tool_calls]
        if size_of(request) + sum(len(str(c.arguments)) for c in calls) // 4 > window:
            raise ContextOverflowError("prompt is too long")
        accepted.append([m.text for m in request.messages])
        step = next(steps, "Done")
        if isinstance(step, Exception):
            raise step
        return step

    options = {"tools": [blob, save], "limits": Limits(max_turns=None), **options}
    config = ModelConfig.mock(context_window=window)
    return Agent(config, provider=MockProvider([model] * 200), **options), accepted


async def test_huge_arguments_cost_their_exchange_and_not_the_task_or_the_run():
    huge = [call("save", text="x" * 600_000), call("blob", size=40_000)]
    agent, accepted = with_window(100_000, ["Ready", huge])
    await agent.run(LONG_TASK)
    assert (await agent.run("Go")).text == "Done"
    assert accepted[-1][:2] == [LONG_TASK, "Go"] and ": saved" in accepted[-1][2]


async def test_the_task_is_whole_again_after_a_message_that_could_not_fit():
    agent, accepted = with_window(20_000, [])
    await agent.run(LONG_TASK)
    with pytest.raises(ContextOverflowError, match="Shorten it"):
        await agent.run("x" * 100_000)
    await agent.run("Sorry")
    assert accepted[-1][0] == LONG_TASK


async def test_a_task_that_follows_a_refused_first_prompt_is_kept_as_the_task():
    work = [*[call("blob", size=4_000)] * 30, "Done"]
    agent, accepted = with_window(20_000, work * 2)
    with pytest.raises(ContextOverflowError):
        await agent.run("x" * 100_000)
    await agent.run(LONG_TASK)
    await agent.run("More")
    assert all(LONG_TASK in texts for texts in accepted)


async def test_one_mistaken_overflow_leaves_a_useful_window():
    mistake = ContextOverflowError("prompt is too long")
    agent, _ = with_window(200_000, [*[call("blob", size=2_000)] * 5, mistake])
    assert (await agent.run("Go")).text == "Done"
    assert agent.context_usage()[1] == 50_000


def test_a_bad_name_for_the_summary_model_fails_at_once():
    with pytest.raises(ConfigError, match="antropic"):
        CompactionConfig(summarize="antropic:claude-haiku-4-5")


async def test_a_message_that_can_never_fit_does_not_cost_the_conversation_before_it():
    agent = scripted(*[enforcing] * 9, model=SMALL)
    for prompt in "One", "Two", "Three":
        await agent.run(prompt)
    with pytest.raises(ContextOverflowError):
        await agent.run("x" * 100_000)
    await agent.run("Never mind")
    assert [m.text for m in agent.mock.requests[-1].messages[:6:2]] == ["One", "Two", "Three"]
