import asyncio
import io
import itertools
import shutil
import subprocess
import sys
import time
from contextlib import aclosing
from dataclasses import dataclass
from pathlib import Path

import pytest

from yoagent import (
    Agent,
    AgentSpec,
    Allow,
    ApiError,
    AssistantMessage,
    AuthError,
    ConfigError,
    CostConfig,
    Deny,
    Image,
    LimitError,
    ModelConfig,
    OutputError,
    RateLimitedError,
    ServerToolCall,
    ServerToolResult,
    Text,
    Toolset,
    Usage,
    UserMessage,
    WebSearch,
    run_many,
    tool,
)
from yoagent.extensions import InputFilter, InputRejectedError
from yoagent.testing import MockProvider, call

from support.conversations import helper
from support.simulated import simulated
from support.wire import chat_says

PRICED = ModelConfig.mock(cost=CostConfig(input=0, output=1e6), max_tokens=1)  # $1 a reply
TICK = 0.001 + 2 * time.get_clock_info("monotonic").resolution  # a shorter sleep may not wait


class Echo:
    def __init__(self):
        self.asked = []
        self.under_way = self.peak = 0

    async def stream(self, config, emit, cancel):
        self.asked.append(prompt := config.messages[0].text)
        self.under_way += 1
        self.peak = max(self.peak, self.under_way)
        try:
            await asyncio.sleep(60 if prompt == "hang" else TICK)
        finally:
            self.under_way -= 1
        if prompt == "bad":
            raise ApiError("No.", status=451)
        if prompt == "worse":
            raise ValueError("sk-secret")
        return AssistantMessage([Text(prompt)], usage=Usage(1, 1))


class Terminal(io.StringIO):
    def isatty(self):
        return True


@dataclass
class Point:
    x: int


@pytest.fixture
def echo():
    return Echo()


@pytest.fixture
def spec(echo):
    return AgentSpec(PRICED, provider=echo)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "job.jsonl"


async def finish(spec, prompts, **options):
    pairs = [pair async for pair in run_many(spec, prompts, **options)]
    assert len(dict(pairs)) == len(pairs)
    return dict(pairs)


@simulated
async def test_each_prompt_has_its_outcome_and_a_failure_stops_nothing(spec, echo):
    async def prompts():
        for prompt in ["bad", None, *map(str, range(2, 30))]:
            yield prompt

    outcomes = await finish(spec, prompts(), concurrency=4)
    assert isinstance(outcomes.pop(0), ApiError) and isinstance(outcomes.pop(1), ConfigError)
    assert {i: it.text for i, it in outcomes.items()} == {i: str(i) for i in range(2, 30)}
    assert echo.peak == 4


@simulated
async def test_an_endless_job_reads_no_further_ahead_and_closes(spec, echo):
    prompts = itertools.chain(["hang"], map(str, itertools.count()))
    async with aclosing(run_many(spec, prompts, concurrency=3)) as outcomes:
        async for index, _ in outcomes:
            if index >= 100:
                await asyncio.sleep(0.02)
                break
    assert len(echo.asked) <= 106 and echo.under_way == 0


def test_a_job_that_is_left_open_ends_quietly_with_its_event_loop(spec, caplog):
    jobs = [run_many(spec, ["a", "hang"]) for _ in range(20)]  # it closes them in any order

    async def start_all():
        for job in jobs:
            await anext(job)

    asyncio.run(start_all())
    assert not caplog.records


async def test_prompts_that_raise_let_the_runs_under_way_end(spec):
    def prompts():
        yield "a"
        raise OSError("disk")

    texts = []
    with pytest.raises(OSError, match="disk"):
        async for _, outcome in run_many(spec, prompts()):
            texts.append(outcome.text)
    assert texts == ["a"]


@pytest.mark.parametrize("kind", [asyncio.CancelledError, BaseException])
async def test_a_hook_that_raises_no_ordinary_exception_fails_only_its_prompt(spec, kind):
    class Raises:
        def before_model(self, ctx, config):
            if config.messages[0].text == "a":
                raise kind

    async with asyncio.timeout(10):
        outcomes = await finish(spec.replace(extensions=[Raises()]), list("ab"), concurrency=1)
    assert isinstance(outcomes[0], Exception) and type(outcomes[0]).__name__ == kind.__name__
    assert outcomes[1].text == "b"


async def test_a_run_that_closing_cancelled_is_not_stored(spec, path):
    async with aclosing(run_many(spec, ["a", "hang"], checkpoint=path)) as outcomes:
        await anext(outcomes)
    assert len(path.read_text().splitlines()) == 2


async def test_a_list_that_the_prompts_reuse_is_read_as_it_was_given(spec, echo):
    def prompts():
        prompt = [""]
        for prompt[0] in "abc":
            yield prompt

    await finish(spec, prompts())
    assert echo.asked == list("abc")


async def test_a_checkpoint_gives_back_results_and_errors(spec, echo, path):
    prompts = ['{"x": 1}', "bad", "worse"]
    first = await finish(spec, prompts, output=Point, checkpoint=path)
    again = await finish(spec, [*prompts, '{"x": 2}'], output=Point, checkpoint=path)
    assert len(echo.asked) == 4 and "sk-secret" not in str(again[2])
    assert (again[0].output, again[3].output) == (Point(1), Point(2))
    assert (again[0].usage, again[0].messages) == (first[0].usage, first[0].messages)
    assert (type(again[1]), again[1].status) == (ApiError, 451)
    await finish(spec, [*prompts, '{"x": 2}'], output=Point, checkpoint=path, retry_failed=True)
    assert echo.asked[4:] == ["bad", "worse"]


async def test_a_stored_error_keeps_its_details(spec, path):
    for _ in range(2):
        error = (await finish(spec, ["no point"], output=Point, checkpoint=path))[0]
        assert (type(error), error.text) == (OutputError, "no point")


async def test_a_prompt_that_a_missing_key_failed_is_run_at_the_next_start(server, path):
    spec = AgentSpec(ModelConfig.parse("openai:gpt-5.2", base_url=server.url))
    server.otherwise = chat_says("Yes.")
    assert isinstance((await finish(spec, ["a"], checkpoint=path))[0], ConfigError)
    assert (await finish(spec.replace(api_key="x"), ["a"], checkpoint=path))[0].text == "Yes."


@pytest.mark.parametrize(
    "error",
    [
        AuthError("Bad key.", status=401),
        ApiError("Out of credit.", cause="quota"),
        ApiError("No access to that model.", status=404),
    ],
    ids=str,
)
async def test_a_prompt_that_the_account_failed_is_run_at_the_next_start(path, error):
    spec = AgentSpec(PRICED, provider=MockProvider([error, "Done."]))
    assert (await finish(spec, ["a"], checkpoint=path))[0] is error
    assert (await finish(spec, ["a"], checkpoint=path))[0].text == "Done."


async def test_a_run_that_a_long_pause_cut_short_is_run_at_the_next_start(path):
    look = tool(lambda: "Seen.", name="look")
    asks = AssistantMessage([call("look")], usage=Usage(1, 1), stop_reason="tool_use")
    script = MockProvider([asks, RateLimitedError(retry_after=3600), "Done."])
    spec = AgentSpec(PRICED, tools=[look], provider=script)
    assert isinstance((await finish(spec, ["a"], checkpoint=path))[0], RateLimitedError)
    assert (await finish(spec, ["a"], checkpoint=path))[0].text == "Done."


@pytest.mark.parametrize(
    "changes", [None, {"system_prompt": "New."}, {"output": int}, {"name": "other"}]
)
async def test_a_checkpoint_of_a_job_with_other_hand_offs_is_refused(spec, path, changes):
    billing = AgentSpec(PRICED, name="billing")
    for _ in range(2):
        await finish(spec.replace(handoffs=[billing]), ["a"], checkpoint=path)
    other = spec.replace(handoffs=[billing.replace(**changes)] if changes else [])
    with pytest.raises(ConfigError, match="another list of hand-offs"):
        await finish(other, ["a"], checkpoint=path)


async def test_a_pending_run_is_stored_and_can_be_resumed(path):
    refund = tool(lambda: "Refunded.", name="refund", needs_approval=True)
    spec = AgentSpec(PRICED, tools=[refund], provider=MockProvider([call("refund"), "Done."]))
    await finish(spec, ["a"], checkpoint=path)
    result = (await finish(spec, ["a"], checkpoint=path))[0]
    agent = Agent.from_spec(spec, messages=result.messages)
    assert (await agent.resume({result.pending[0].id: Allow()})).text == "Done."


async def test_a_checkpoint_that_was_mended_in_an_editor_opens(spec, echo, path):
    await finish(spec, list("abc"), checkpoint=path, concurrency=1)
    lines = path.read_text().split("\n")
    lines[2] = ""
    path.write_text("\n".join(lines), encoding="utf-8-sig", newline="\r\n")
    outcomes = await finish(spec, list("abc"), checkpoint=path)
    assert [outcomes[i].text for i in range(3)] == list("abc") and echo.asked[3:] == ["b"]


async def test_the_first_format_opens(spec, echo, path):
    shutil.copy(Path(__file__).parents[1] / "fixtures/checkpoint_v1.jsonl", path)
    outcomes = await finish(spec, ["a", "bad"], checkpoint=path)
    assert (outcomes[0].output, type(outcomes[1]), echo.asked) == ("a", AuthError, [])


async def test_a_killed_job_repeats_only_what_was_under_way(spec, echo, path):
    program = f"""
import asyncio, os
from yoagent import AgentSpec, ModelConfig, run_many
from yoagent.testing import MockProvider
async def answer(request):
    await asyncio.sleep(60 if request.messages[0].text == "3" else 0)
    return request.messages[0].text
async def main():
    spec = AgentSpec(ModelConfig.mock(), provider=MockProvider([answer] * 50))
    prompts = map(str, range(50))
    async for index, _ in run_many(spec, prompts, concurrency=2, checkpoint={str(path)!r}):
        if index == 20:
            os.kill(os.getpid(), 9)  # on Windows, any such number ends it at once
asyncio.run(main())
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode in (-9, 9)
    with path.open("ab") as file:
        file.write(b'[123,{"index":21,"pro')
    for _ in range(2):
        outcomes = await finish(spec, map(str, range(50)), checkpoint=path)
        assert [outcomes[i].text for i in range(50)] == list(map(str, range(50)))
    assert sorted(map(int, echo.asked)) == [3, *range(21, 50)]


@pytest.mark.parametrize(
    ("prompts", "changes", "damage", "words"),
    [
        ("aXc", {}, None, "prompt 1 differs"),
        ("ab", {}, None, "more than 2 prompts"),
        ("abc", {"system_prompt": "New."}, None, "another system prompt"),
        ("abc", {"tools": [WebSearch()]}, None, "another list of tools"),
        ("abc", {"tools": [Toolset()]}, None, "another list of tools"),
        ("abc", {"output": int}, None, "another output type"),
        ("abc", {}, lambda data: data.replace(b'"text":"b"', b'"text":"X"'), "damaged at line 3"),
        ("abc", {}, lambda data: b"my notes", "no checkpoint"),
    ],
)
async def test_a_checkpoint_that_does_not_fit_is_refused_and_kept(
    spec, echo, path, prompts, changes, damage, words
):
    await finish(spec, list("abc"), checkpoint=path, concurrency=1)
    path.write_bytes(before := (damage or bytes)(path.read_bytes()))
    with pytest.raises(ConfigError, match=words) as raised:
        await finish(spec.replace(**changes), list(prompts), checkpoint=path)
    assert str(path) in str(raised.value)
    assert path.read_bytes() == before and len(echo.asked) == 3


async def test_two_jobs_cannot_share_a_checkpoint(spec, path):
    async with aclosing(run_many(spec, ["a", "hang"], checkpoint=path)) as first:
        await anext(first)
        with pytest.raises(ConfigError, match="Another job"):
            await finish(spec, ["a"], checkpoint=path)


async def test_one_budget_covers_the_job_across_starts(spec, echo, path):
    prompts = list(map(str, range(30)))
    for dollars in (5, 12):
        with pytest.raises(LimitError, match="job's budget"):
            await finish(spec, prompts, max_usd=dollars, checkpoint=path)
        assert len(echo.asked) == dollars
    outcomes = await finish(spec, prompts, max_usd=30, checkpoint=path)
    assert [outcomes[i].text for i in range(30)] == prompts and len(echo.asked) == 30


async def finished_within(dollars, *, concurrency, **options):
    """How many of 50 runs, at $3 each, end before the budget does."""

    async def answer(request):
        await asyncio.sleep(1)
        if len(request.messages) < 5:
            return AssistantMessage([call("look")], usage=Usage(1, 1), stop_reason="tool_use")
        return AssistantMessage([Text("Done.")], usage=Usage(1, 1))

    async def look():
        return "Seen."

    model = ModelConfig.mock(cost=PRICED.cost, max_tokens=options.pop("max_tokens", 1))
    spec = AgentSpec(model, tools=[look], provider=MockProvider([answer] * 100))
    job = run_many(spec, ["a"] * 50, max_usd=dollars, concurrency=concurrency, **options)
    finished = 0
    with pytest.raises(LimitError):
        async for _, outcome in job:
            finished += not isinstance(outcome, Exception)
    return finished


@simulated
async def test_few_runs_are_cut_short_as_the_budget_runs_out():
    assert await finished_within(59.5, concurrency=8) >= 19


@simulated
async def test_a_small_budget_finishes_some_runs_rather_than_starting_all():
    assert await finished_within(18, concurrency=16, max_tokens=10) >= 5


@simulated
async def test_a_job_that_goes_on_knows_what_a_run_costs(path):
    assert await finished_within(6, concurrency=1, checkpoint=path) == 2
    assert await finished_within(18, concurrency=16, checkpoint=path) == 6


@pytest.mark.parametrize(
    ("prompt", "tools"),
    [([Image.from_url("https://example.com/a.png")], []), ("Search.", [WebSearch()])],
    ids=["by URL", "server tool"],
)
@simulated
async def test_input_that_the_server_fetches_does_not_overrun_the_budget(prompt, tools):
    async def answer(request):
        await asyncio.sleep(1)
        return AssistantMessage([Text("Read.")], usage=Usage(100_000, 1))  # $1

    cost = CostConfig(input=10, output=0)
    model = ModelConfig.mock(cost=cost, context_window=200_000, image_input=True)
    spec = AgentSpec(model, tools=tools, provider=(mock := MockProvider([answer] * 20)))
    mock.runs_server_tools = True
    with pytest.raises(LimitError):
        await finish(spec, [prompt] * 20, max_usd=3)
    assert len(mock.requests) == 3


@simulated
async def test_the_bar_stays_in_view_below_what_the_consumer_prints(spec, monkeypatch):
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    monkeypatch.setattr(sys, "stdout", terminal)
    async with aclosing(run_many(spec, ["a", "hang"])) as outcomes:
        print((await anext(outcomes))[1].text)
        waiting = asyncio.ensure_future(anext(outcomes))
        for _ in range(3):
            await asyncio.sleep(0)
        screen = [line.rpartition("\x1b[K")[2] for line in terminal.getvalue().split("\n")]
        waiting.cancel()
        await asyncio.wait([waiting])
    assert screen[0] == "a" and "1/2 done" in screen[1]


@simulated
async def test_the_bar_is_drawn_only_on_a_terminal(spec, monkeypatch, capsys):
    await finish(spec, ["a"])
    assert capsys.readouterr().err == ""

    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    async with aclosing(run_many(spec, ["a", "bad", "hang"])) as outcomes:
        await anext(outcomes), await anext(outcomes)
    assert "2/3 done, 1 failed, $1.00, 0:00:0" in terminal.getvalue()


@pytest.mark.parametrize(
    ("prompts", "options"), [("text", {}), (3, {}), ([], {"concurrency": 0}), ([], {"max_usd": -1})]
)
async def test_bad_arguments_are_refused(spec, prompts, options):
    with pytest.raises(ConfigError):
        await finish(spec, prompts, **options)


@pytest.mark.parametrize(
    "unsavable",
    [UserMessage("x", metadata={"at": object()}), [Text("x", provider_metadata={"at": object()})]],
)
async def test_a_prompt_that_cannot_be_saved_fails_alone(spec, path, unsavable):
    for _ in range(2):
        outcomes = await finish(spec, ["a", unsavable, "c"], checkpoint=path, concurrency=1)
        assert isinstance(outcomes[1], ConfigError)
        assert (outcomes[0].text, outcomes[2].text) == ("a", "c")


async def test_a_rejected_prompt_comes_back_in_its_class(spec, path):
    spec = spec.replace(extensions=[InputFilter(lambda ctx, message: Deny("rude."))])
    for _ in range(2):
        (outcome,) = (await finish(spec, ["a"], checkpoint=path)).values()
        assert (type(outcome), outcome.reason) == (InputRejectedError, "rude.")


async def test_the_jobs_output_type_holds_after_a_hand_off(path):
    mock = MockProvider([call("transfer_to_lister"), {"x": 1}])
    lister = AgentSpec(PRICED, name="lister", output=list[str])
    spec = AgentSpec(PRICED, handoffs=[lister], provider=mock)
    for _ in range(2):
        assert (await finish(spec, ["a"], output=Point, checkpoint=path))[0].output == Point(1)


async def test_a_typed_answer_that_followed_a_search_is_restored(path):
    search = ServerToolCall("s", "web_search", {}), ServerToolResult("s", "web_search")
    mock = MockProvider([['Is it {"x": 1}?', *search, '{"x": 2}']])
    spec = AgentSpec(PRICED, tools=[WebSearch()], output=Point, provider=mock)
    for _ in range(2):
        assert (await finish(spec, ["a"], checkpoint=path))[0].output == Point(2)


async def test_a_sub_agent_with_no_price_fails_its_prompt_under_a_budget():
    mock = MockProvider([call("helper", task="Go."), "I had no help."])
    spec = AgentSpec(PRICED, tools=[helper("Done.")], provider=mock)
    (outcome,) = (await finish(spec, ["a"], max_usd=5)).values()
    assert isinstance(outcome, ConfigError) and "needs the price of mock" in str(outcome)
