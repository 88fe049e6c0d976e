"""Pacing, on a clock that jumps to the next timer. So a minute takes no time, and load no part."""

import asyncio
import copy
import itertools
import pickle
import random
import threading
import time
from contextlib import closing

import pytest
from msgspec.structs import replace

from yoagent import (
    Agent,
    AgentSpec,
    ApiError,
    AssistantMessage,
    CompactionConfig,
    ConfigError,
    CostConfig,
    Extension,
    LimitError,
    Limits,
    ModelConfig,
    ProviderRegistry,
    RateLimit,
    RateLimitedError,
    RetryConfig,
    StopReason,
    StreamConfig,
    Text,
    UserMessage,
    messages_from_json,
    run_many,
    to_json,
    tool,
)
from yoagent._pacing._headers import seconds_until
from yoagent._pacing._lane import Lane
from yoagent._pacing._ticket import Ticket
from yoagent.extensions import Budget
from yoagent.providers import EncoderCache
from yoagent.runtime import estimate_tokens
from yoagent.testing import Cassette, MockProvider, call
from yoagent.toolkits import SubAgentTool

from support.limited import Limited
from support.simulated import simulated

MODEL = ModelConfig.parse("openai:gpt-5.2", base_url="http://127.0.0.1:1", idle_timeout=5)
A_DOLLAR = CostConfig(input=0, output=1e6 / 40)  # for each reply
OPENAI = "x-ratelimit-{}-tokens"


def stall_often(stalled=0.2, running=0.8):
    """Holds the event loop up again and again, as a busy machine does."""
    loop = asyncio.get_running_loop()
    loop._selector.now += stalled
    loop.call_later(running, stall_often, stalled, running)


def spec_for(server, **options):
    provider = ProviderRegistry.default(transport=server)
    return AgentSpec(MODEL, **{"api_key": "x", "provider": provider} | options)


async def job(spec, count, concurrency=300):
    """The errors, and the seconds taken."""
    started = time.monotonic()
    prompts = ("word " * (50 + index * 37 % 300) for index in range(count))
    outcomes = run_many(spec, prompts, concurrency=concurrency)
    errors = [outcome async for _, outcome in outcomes if isinstance(outcome, Exception)]
    return errors, time.monotonic() - started


@pytest.mark.parametrize(
    ("limit", "options"),
    [
        (2, {}),
        (10, {}),
        (50, {"delay": 2}),
        (500, {}),
        (50, {"kind": "fixed"}),
        (50, {"kind": "sliding", "delay": 2}),
        (10, {"is_strict": True}),
        (50, {"kind": "sliding", "is_strict": True}),
    ],
    ids=str,
)
@simulated
async def test_429s_alone_teach_the_rate(limit, options):
    server = Limited(limit, limit / 50, **options)
    errors, _ = await job(spec_for(server), 1000)
    assert errors == [] and server.refused < 400 and server.share_used >= 0.8


@pytest.mark.parametrize(
    ("headers", "period", "kind"),
    [
        (OPENAI, 60, "bucket"),
        (OPENAI, 1, "bucket"),
        (OPENAI, 60, "fixed"),
        (OPENAI, 10, "sliding"),
        ("anthropic-ratelimit-input-tokens-{}", 60, "bucket"),
        ("anthropic-ratelimit-input-tokens-{}", 2, "bucket"),
    ],
)
@simulated
async def test_headers_teach_a_limit_on_tokens(headers, period, kind):
    server = Limited(20_000, period, kind, tokens=True, headers=headers)
    errors, _ = await job(spec_for(server), 500)
    windows = (server.times[-1] - server.times[0]) / period
    assert errors == [] and server.refused < 5 and server.served >= 0.95 * 20_000 * windows
    assert kind != "bucket" or server.share_used >= 0.95


@simulated
async def test_headers_allow_for_requests_that_are_slow_to_arrive():
    server = Limited(20_000, tokens=True, headers=OPENAI, delay=0.05)
    server.slowest_arrival = 0.5
    errors, _ = await job(spec_for(server), 500)
    assert errors == [] and server.refused < 5 and server.share_used >= 0.9


@simulated
async def test_headers_that_are_slow_to_come_are_not_run_ahead_of():
    server = Limited(60_000, 60, tokens=True, headers=OPENAI, delay=3)
    errors, _ = await job(spec_for(server), 300)
    assert errors == [] and server.refused < 3


@simulated
async def test_a_server_that_holds_its_headers_back_gets_every_request():
    server = Limited(1000, delay=600)
    await job(spec_for(server).replace(model=replace(MODEL, idle_timeout=1000)), 300)
    assert server.peak == 300 and server.times[-1] - server.times[0] < 5


@simulated
async def test_a_bucket_saves_up_no_more_than_its_limit():
    server = Limited(20, headers="x-ratelimit-{}-requests")
    await job(spec_for(server), 20)
    await asyncio.sleep(30)
    errors, _ = await job(spec_for(server), 100)
    assert (errors, server.refused) == ([], 0)


@simulated
async def test_a_rate_limit_makes_up_for_a_busy_event_loop():
    server = Limited(50)
    stall_often()
    _, seconds = await job(spec_for(server, rate_limit=RateLimit(requests_per_minute=3000)), 500)
    assert server.refused == 0 and 500 / seconds >= 0.93 * 50


@pytest.mark.parametrize(
    ("limit", "kind", "stalls", "share"),
    [(50, "fixed", (0.15, 0.1), 0.8), (2, "bucket", (0.2, 0.8), 0.6)],
)
@simulated
async def test_a_learnt_rate_makes_up_as_much_lost_time_as_the_server_takes(
    limit, kind, stalls, share
):
    server = Limited(limit, limit / 50, kind)
    stall_often(*stalls)
    errors, _ = await job(spec_for(server), 600, concurrency=100)
    assert errors == [] and server.share_used >= share


@simulated
async def test_small_requests_do_not_starve_a_large_one_at_the_server():
    server = Limited(20_000, tokens=True)
    spec = spec_for(server)
    small = asyncio.create_task(job(spec, 600, concurrency=50))
    await asyncio.sleep(2)
    await Agent.from_spec(spec).run("word " * 9000)
    assert len(server.times) < 400 and (await small)[0] == []


@pytest.mark.parametrize("kind", ["bucket", "fixed"])
@simulated
async def test_the_long_wait_of_a_large_request_does_not_collapse_the_rate(kind):
    server = Limited(50_000, 60, kind, tokens=True, retry_after=None)
    sizes = random.Random(2)
    prompts = ["word " * (4000 if sizes.random() < 0.1 else 50) for _ in range(600)]
    outcomes = [outcome async for _, outcome in run_many(spec_for(server), prompts)]
    assert not any(isinstance(outcome, Exception) for outcome in outcomes)
    assert server.share_used >= 0.75


@simulated
async def test_requests_that_queue_again_keep_their_places():
    lane, order = Lane(), []
    request = StreamConfig(model=MODEL, messages=[])
    tickets = [Ticket(request, 60, expects_headers=False) for _ in range(20)]

    async def come_back(ticket):
        await asyncio.sleep(random.random())
        await lane.wait(ticket)
        order.append(ticket)

    lane.pause(2)
    await asyncio.gather(*map(come_back, tickets))
    assert order == tickets


class Threads:
    """Event loops that take turns on one simulated clock, as those of threads might."""

    def __init__(self, monkeypatch):
        self.now = 1000.0
        monkeypatch.setattr(time, "monotonic", lambda: self.now)

    def run(self, loops, until):
        while not until():
            self.now += 0.01
            for loop in loops:
                for _ in range(5):
                    loop.call_soon(loop.stop)
                    loop.run_forever()


@pytest.fixture
def two_loops():
    with closing(asyncio.new_event_loop()) as one, closing(asyncio.new_event_loop()) as other:
        yield one, other


@pytest.mark.parametrize("options", [{"concurrency": 1}, {"tokens_per_minute": 120_000}], ids=str)
def test_threads_take_turns_at_a_rate_limit(monkeypatch, two_loops, options):
    busy, other = two_loops
    threads, server = Threads(monkeypatch), Limited(1000)
    spec = spec_for(server, rate_limit=RateLimit(**options))
    many = busy.create_task(job(spec, 40, concurrency=5))
    threads.run(two_loops, until=lambda: server.served >= 5)
    one = other.create_task(job(spec, 1))
    threads.run(two_loops, until=one.done)
    served_by_then = server.served
    threads.run(two_loops, until=many.done)
    assert served_by_then < 25 and server.served == 41


def test_a_blocked_thread_holds_no_other_up(monkeypatch, two_loops):
    running, blocked = two_loops
    threads, server = Threads(monkeypatch), Limited(1000, delay=0.01)
    spec = spec_for(server, rate_limit=RateLimit(requests_per_minute=120))
    first = blocked.create_task(job(spec, 2))
    threads.run(two_loops, until=lambda: server.served)
    second, deadline = running.create_task(job(spec, 3)), threads.now + 2.5
    threads.run([running], until=lambda: second.done() or threads.now > deadline)
    served_meanwhile = server.served
    threads.run(two_loops, until=lambda: first.done() and second.done())
    assert (served_meanwhile, server.served) == (4, 5)


@pytest.mark.parametrize(("is_closed", "most_seconds"), [(True, 1), (False, 7)])
def test_an_event_loop_that_is_closed_or_blocked_loses_its_slot(
    monkeypatch, two_loops, is_closed, most_seconds
):
    running, stuck = two_loops
    threads, server = Threads(monkeypatch), Limited(1000)
    spec = spec_for(server, rate_limit=RateLimit(concurrency=1))
    first = stuck.create_task(job(spec, 1))
    threads.run(two_loops, until=lambda: server.served)
    second, began = running.create_task(job(spec, 1)), threads.now
    threads.run([running], until=lambda: threads.now > began + 0.1)
    deadline = began + most_seconds
    with monkeypatch.context() as patch:  # it is not really closed, so that its tasks can end
        patch.setattr(stuck, "is_closed", lambda: is_closed)
        threads.run([running], until=lambda: second.done() or threads.now > deadline)
    assert second.done()
    threads.run(two_loops, until=first.done)

    server.peak = 0
    later = running.create_task(job(spec, 3))
    threads.run(two_loops, until=later.done)
    assert server.peak == 1  # the slot was not given back twice


def test_a_long_request_in_another_thread_keeps_its_slot(monkeypatch, two_loops):
    threads, server = Threads(monkeypatch), Limited(1000, delay=20)
    spec = spec_for(server, rate_limit=RateLimit(concurrency=1))
    jobs = [loop.create_task(job(spec, 1)) for loop in two_loops]
    threads.run(two_loops, until=lambda: all(it.done() for it in jobs))
    assert server.peak == 1


def long_then_short():
    script = MockProvider(["word " * 1000, "Second."])
    limit = RateLimit(concurrency=1)
    return AgentSpec(ModelConfig.mock(), provider=script, rate_limit=limit)


@simulated
async def test_the_reader_of_a_stream_may_await_another_run_on_its_limit():
    spec, second, text = long_then_short(), None, ""
    async with Agent.from_spec(spec).stream("Hi") as run:
        async for event in run:
            if event.type == "text_delta":
                text += event.delta
                second = second or await Agent.from_spec(spec).run("Hi")
    assert (text, second.text) == ("word " * 1000, "Second.")


@simulated
async def test_a_listener_may_await_another_run_on_its_limit():
    spec, answers = long_then_short(), []

    class Asks(Extension):
        async def on_event(self, ctx, event):
            if event.type == "text_delta" and not answers:
                answers.append((await Agent.from_spec(spec).run("Hi")).text)

    await Agent.from_spec(spec.replace(extensions=[Asks()])).run("Hi")
    assert answers == ["Second."]


@simulated
async def test_no_minute_holds_more_than_a_rate_limit():
    server = Limited(60_000, 60, "sliding", tokens=True, delay=0.05)
    await job(spec_for(server, rate_limit=RateLimit(tokens_per_minute=60_000)), 400)
    assert server.refused == 0


@pytest.mark.parametrize("kind", ["bucket", "sliding"])
@simulated
async def test_a_rate_limit_keeps_to_tokens(kind):
    server = Limited(100_000, 60, kind, tokens=True)
    errors, seconds = await job(spec_for(server, rate_limit=RateLimit(tokens_per_minute=1e5)), 500)
    assert errors == [] and server.refused < 5 and server.served / seconds >= 0.95 * 1e5 / 60


@simulated
async def test_a_rate_limit_keeps_to_requests_and_concurrency():
    server = Limited(50, kind="sliding", delay=0.01)
    errors, seconds = await job(
        spec_for(server, rate_limit=RateLimit(requests_per_minute=3000)), 400
    )
    assert errors == [] and server.refused < 4 and 400 / seconds >= 0.95 * 50
    server = Limited(1000)
    await job(spec_for(server, rate_limit=RateLimit(concurrency=3)), 20)
    assert server.peak == 3


@pytest.mark.parametrize("served_first", [0, 100])
@simulated
async def test_a_server_that_only_refuses_ends_every_run(served_first):
    server = Limited(served_first, 1e6, "sliding")
    errors, seconds = await job(spec_for(server), 200)
    assert len(errors) == 200 - served_first and seconds < 15
    assert all(isinstance(error, RateLimitedError) for error in errors)


@simulated
async def test_headers_do_not_slow_the_end_of_runs_that_are_only_refused():
    server = Limited(60, 60, "sliding", headers="x-ratelimit-{}-requests")
    server.level = 0  # and nothing is held that could come free
    errors, seconds = await job(spec_for(server), 200)
    assert len(errors) == 200 and seconds < 60


@pytest.mark.parametrize("options", [{"retry": RetryConfig(max_retries=0)}, {"rate_limit": False}])
@simulated
async def test_no_retry_is_spared_where_that_is_turned_off(options):
    server = Limited(5)
    errors, _ = await job(spec_for(server, **options), 60)
    assert errors
    assert server.refused == len(errors) or "rate_limit" in options


@simulated
async def test_a_long_pause_is_not_waited_for_and_lapses():
    server = Limited(0, kind="sliding")
    server.retry_after = "3600"
    errors, seconds = await job(spec_for(server), 50)
    assert len(errors) == 50 and seconds < 1 and server.refused <= 8
    server.limit = server.level = 10
    assert (await job(spec_for(server, api_key="another"), 1))[0] == []
    assert "Not sent" in str((await job(spec_for(server), 1))[0])
    await asyncio.sleep(61)
    assert (await job(spec_for(server), 1))[0] == []


@simulated
async def test_a_job_goes_on_after_a_long_pause(tmp_path):
    async def start(server):
        outcomes = run_many(spec_for(server), ["Hi"] * 30, checkpoint=tmp_path / "job")
        return [isinstance(outcome, Exception) async for _, outcome in outcomes]

    assert await start(Limited(0, kind="sliding", retry_after="3600")) == [True] * 30
    await asyncio.sleep(3600)
    assert await start(Limited(100)) == [False] * 30


@simulated
async def test_a_long_retry_after_falls_back_at_once():
    mock = MockProvider([RateLimitedError(retry_after=61), "Other."])
    agent = Agent(ModelConfig.mock(), provider=mock, fallback=[MODEL])
    assert (await agent.run("Hi")).text == "Other." and mock.requests[1].model == MODEL


@simulated
async def test_a_wait_is_announced_fair_and_no_silence_and_can_be_stopped():
    server = Limited(100)
    spec = spec_for(server, rate_limit=RateLimit(requests_per_minute=2, concurrency=1))
    ends = []

    async def converse(name, agent):
        async with agent.stream("Hi") as run:
            waits = [event.reason async for event in run if event.type == "rate_limit_wait"]
        ends.append((name, run.result.stop_reason, waits))

    agents = {name: Agent.from_spec(spec) for name in "abcd"}
    asyncio.get_running_loop().call_later(1, agents["b"].abort)
    hurried = Agent.from_spec(spec.replace(limits=Limits(max_duration=2)))
    tasks = [asyncio.create_task(converse(*pair)) for pair in agents.items()]
    await asyncio.sleep(0.1)
    with pytest.raises(LimitError):
        await hurried.run("Hi")
    await asyncio.gather(*tasks)
    stop, aborted, waited = StopReason.STOP, StopReason.ABORTED, ["rate_limit"]
    assert ends == [("a", stop, []), ("b", aborted, waited), *[(n, stop, waited) for n in "cd"]]
    assert server.served == 3


@simulated
async def test_sub_agents_and_retries_share_the_limit():
    helper = AgentSpec(ModelConfig.mock(), name="helper", provider=MockProvider(["Did."]))
    mock = MockProvider([RateLimitedError(retry_after=0), call("helper", task="Do."), "Done."])
    limit = RateLimit(requests_per_minute=6, concurrency=1)
    agent = Agent(ModelConfig.mock(), provider=mock, tools=[SubAgentTool(helper)], rate_limit=limit)
    started = time.monotonic()
    async with agent.stream("Go.") as run:
        kinds = [it.type async for it in run if it.type in ("rate_limit_wait", "tool_end")]
    assert run.result.text == "Done."
    assert time.monotonic() - started == pytest.approx(30, abs=1)
    assert kinds == ["rate_limit_wait", "rate_limit_wait", "tool_end", "rate_limit_wait"]


@simulated
async def test_a_summary_waits_its_turn():
    history = [UserMessage("old " * 400), AssistantMessage([Text("reply " * 300)])] * 10
    spec = spec_for(
        server := Limited(100),
        rate_limit=RateLimit(requests_per_minute=6),
        compaction=CompactionConfig(summarize=True),
    )
    agent = Agent.from_spec(spec, messages=history)
    await agent.run("Hi")
    assert await agent.compact()
    await agent.run("Again")
    gaps = [later - earlier for earlier, later in itertools.pairwise(server.times)]
    assert gaps == pytest.approx([10, 10], abs=0.2)


@simulated
async def test_refusals_and_waits_take_nothing_from_a_budget():
    model = ModelConfig.parse("openai:m", base_url=MODEL.base_url, cost=A_DOLLAR, max_tokens=40)
    spec = spec_for(server := Limited(5)).replace(model=model)
    with pytest.raises(LimitError, match="job's budget"):
        async for _ in run_many(spec, ["Hi"] * 100, max_usd=39.5, concurrency=30):
            pass
    assert server.refused and server.served == 40

    limit = RateLimit(requests_per_minute=1)
    agent = Agent.from_spec(
        spec.replace(rate_limit=limit, extensions=[Budget(1.5, "conversation")])
    )
    await asyncio.sleep(5)
    await agent.run("One")
    asyncio.get_running_loop().call_later(1, agent.abort)
    assert (await agent.run("Two")).cost_usd == 0
    assert (await agent.run("Three")).cost_usd == pytest.approx(1)


@simulated
async def test_a_request_over_a_minutes_tokens_is_made_smaller_or_refused():
    history = [UserMessage("old " * 400), AssistantMessage([Text("reply " * 300)])] * 10
    spec = spec_for(server := Limited(100), rate_limit=RateLimit(tokens_per_minute=4000))
    assert (await Agent.from_spec(spec, messages=history).run("Hi")).text == "Done."
    with pytest.raises(ApiError, match="RateLimit allows 4,000"):
        await Agent.from_spec(spec).run("long " * 9000)
    assert server.served == 1


async def talk(spec, messages, turns):
    """The history after some long prompts, and how many compactions those brought."""
    agent, compactions = Agent.from_spec(spec, messages=messages_from_json(to_json(messages))), 0
    for _ in range(turns):
        async with agent.stream("more " * 800) as run:
            compactions += len([event async for event in run if event.type == "compaction"])
    return agent.messages, compactions


@pytest.mark.parametrize("turns_before", [0, 8])
@pytest.mark.parametrize("later", [None, False, 100_000])
@simulated
async def test_a_conversation_grows_again_once_its_rate_limit_is_lifted(turns_before, later):
    mock = MockProvider(["Done."] * 100)
    free = AgentSpec(MODEL, provider=mock)
    history, _ = await talk(free, [], turns_before)
    limited = free.replace(rate_limit=RateLimit(tokens_per_minute=4000))
    history, compactions = await talk(limited, history, 8)
    assert compactions and estimate_tokens(mock.requests[-1]) <= 4000

    lifted = free.replace(rate_limit=later and RateLimit(tokens_per_minute=later))
    history, compactions = await talk(lifted, history, 12)
    assert compactions == 0 and estimate_tokens(mock.requests[-1]) > 12_000
    assert mock.requests[-1].max_tokens == mock.requests[0].max_tokens


@simulated
async def test_a_rate_limit_that_stays_refuses_only_once():
    limit = RateLimit(tokens_per_minute=4000.5)
    agent = Agent(MODEL, provider=MockProvider(["Done."] * 12), rate_limit=limit)
    recoveries = 0
    for _ in range(12):
        async with agent.stream("more " * 800) as run:
            recoveries += sum([it.is_recovery async for it in run if it.type == "compaction"])
    assert recoveries == 1


@pytest.mark.parametrize("headers", [OPENAI, "anthropic-ratelimit-input-tokens-{}"])
@simulated
async def test_so_is_one_that_only_the_headers_show_to_be_too_large(headers, tmp_path):
    history = [UserMessage("old " * 400), AssistantMessage([Text("reply " * 300)])] * 10
    server = Limited(4000, 60, tokens=True, headers=headers)
    for _ in ("recorded", "replayed"):
        spec = spec_for(Cassette(tmp_path / "tape.json", transport=server))
        assert (await Agent.from_spec(spec, messages=history).run("Hi")).text == "Done."
        await asyncio.sleep(61)
        agent = Agent.from_spec(spec)
        with pytest.raises(RateLimitedError, match="the limit is 4,000"):
            await agent.run("long " * 9000)
        assert (await agent.run("Hi")).text == "Done."
        await asyncio.sleep(61)


@simulated
async def test_a_large_request_is_kept_whole_if_the_limit_was_in_use():
    server = Limited(4000, 60, tokens=True, headers=OPENAI, retry_after=None)
    server.level = 3700  # another process has used some
    history = [UserMessage("old " * 2800), AssistantMessage([Text("Yes.")])]
    agent = Agent.from_spec(spec_for(server), messages=history)
    await agent.run("Hi")
    assert server.refused == 1 and server.served > 3700


def test_a_request_is_sized_alike_whatever_the_run_sent_before():
    first = StreamConfig(
        model=MODEL, messages=[UserMessage("old " * 400)], tools=[tool(lambda: 1, name="one")]
    )
    longer = first.replace(messages=[*first.messages, UserMessage("new " * 50)])
    for request in (first, longer, longer.replace(tools=[]), first.replace(messages=[])):
        fresh = request.replace(encoder_cache=EncoderCache())
        sizes = {Ticket(it, 0, expects_headers=False).input_tokens for it in (request, fresh)}
        assert len(sizes) == 1


@simulated
async def test_copies_of_a_spec_share_its_rate_limit():
    spec = AgentSpec(MODEL, rate_limit=RateLimit(concurrency=1))
    provider = spec_for(server := Limited(100)).provider
    copies = [copy.deepcopy(spec).replace(provider=provider, api_key="x") for _ in range(3)]
    await asyncio.gather(*(job(it, 2) for it in copies))
    assert (server.served, server.peak) == (6, 1)


def test_pickling_a_rate_limit_names_the_fix():
    with pytest.raises(TypeError, match="Make one in each process"):
        pickle.dumps(AgentSpec(MODEL, rate_limit=RateLimit(concurrency=1)))


def test_threads_share_a_rate_limit():
    server = Limited(1000, delay=0.01)
    spec = spec_for(server, rate_limit=RateLimit(concurrency=1))
    spec = spec.replace(model=replace(MODEL, idle_timeout=600))  # this clock is the real one
    threads = [threading.Thread(target=lambda: asyncio.run(job(spec, 4))) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (len(server.times), server.peak) == (12, 1)


@pytest.mark.parametrize(
    ("span", "seconds"),
    [("6m0s", 360), ("20ms", 0.02), ("11.5", 11.5), ("1h2m3.5s", 3723.5), ("2026-01-01T0x", None)],
)
def test_spans_are_read(span, seconds):
    assert seconds_until(span, None, 0) == seconds


def test_a_time_of_day_is_read_by_the_servers_clock():
    seconds = seconds_until("2001-01-01T00:00:30Z", "Mon, 01 Jan 2001 00:00:00 GMT", 0.5)
    assert seconds == 29.5
    assert seconds_until("2001-01-01T00:00:30Z", "soon", 0) is None


@pytest.mark.parametrize("value", [0, -1, float("nan"), "60"])
def test_a_bad_limit_is_refused(value):
    for name in ("requests_per_minute", "tokens_per_minute", "concurrency"):
        with pytest.raises(ConfigError, match=name):
            RateLimit(**{name: value})
    with pytest.raises(ConfigError, match="rate_limit"):
        AgentSpec(MODEL, rate_limit=value)
