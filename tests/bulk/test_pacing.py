"""Pacing, on a clock that jumps to the next timer. So a minute takes no time, and load no part."""

import asyncio
import functools
import random
import selectors
import threading
import time

import pytest

from yoagent import (
    Agent,
    AgentSpec,
    ApiError,
    AssistantMessage,
    ConfigError,
    LimitError,
    Limits,
    ModelConfig,
    ProviderRegistry,
    RateLimit,
    RateLimitedError,
    RetryConfig,
    StopReason,
    Text,
    UserMessage,
    run_many,
)
from yoagent._pacing._headers import _seconds
from yoagent.testing import MockProvider, call
from yoagent.toolkits import SubAgentTool

from support.limited import Limited

MODEL = ModelConfig.parse("openai:gpt-5.2", base_url="http://127.0.0.1:1", idle_timeout=5)


def simulated(test):
    class Jumping(selectors.DefaultSelector):
        now = 1000.0

        def select(self, timeout=None):
            assert timeout is not None, "everything is waiting, for ever"
            self.now += timeout + 1e-6
            return super().select(0)

    @functools.wraps(test)
    def run(*args, **kwargs):
        clock = Jumping()
        random.seed(0)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(time, "monotonic", lambda: clock.now)
            with asyncio.Runner(loop_factory=lambda: asyncio.SelectorEventLoop(clock)) as runner:
                runner.run(test(*args, **kwargs))

    return run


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


@pytest.mark.parametrize(("kind", "delay"), [("bucket", 0.05), ("fixed", 0.05), ("sliding", 2)])
@simulated
async def test_429s_alone_teach_the_rate(kind, delay):
    server = Limited(50, kind=kind, delay=delay)
    errors, _ = await job(spec_for(server), 1000)
    assert errors == [] and server.refused < 400
    assert 1000 / (server.times[-1] - server.times[0]) >= 0.8 * 50


@pytest.mark.parametrize(
    ("headers", "period"),
    [
        ("x-ratelimit-{}-tokens", 60),
        ("x-ratelimit-{}-tokens", 2),
        ("anthropic-ratelimit-input-tokens-{}", 60),
    ],
)
@simulated
async def test_headers_teach_a_limit_on_tokens(headers, period):
    server = Limited(30_000, period, tokens=True, headers=headers)
    errors, _ = await job(spec_for(server), 500)
    allowed = 30_000 * (1 + (server.times[-1] - server.times[0]) / period)
    assert errors == [] and server.refused < 5 and server.served >= 0.95 * allowed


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
    server.limit = 10
    assert (await job(spec_for(server, api_key="another"), 1))[0] == []
    assert "Not sent" in str((await job(spec_for(server), 1))[0])
    await asyncio.sleep(61)
    assert (await job(spec_for(server), 1))[0] == []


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
    assert (await agent.run("Go.")).text == "Done."
    assert time.monotonic() - started == pytest.approx(30, abs=1)


@simulated
async def test_a_request_over_a_minutes_tokens_is_made_smaller_or_refused():
    history = [UserMessage("old " * 400), AssistantMessage([Text("reply " * 300)])] * 10
    spec = spec_for(server := Limited(100), rate_limit=RateLimit(tokens_per_minute=4000))
    assert (await Agent.from_spec(spec, messages=history).run("Hi")).text == "Done."
    with pytest.raises(ApiError, match="RateLimit allows 4,000"):
        await Agent.from_spec(spec).run("long " * 9000)
    assert server.served == 1


def test_threads_share_a_rate_limit():
    server = Limited(1000, delay=0.01)
    spec = spec_for(server, rate_limit=RateLimit(concurrency=1))
    threads = [threading.Thread(target=lambda: asyncio.run(job(spec, 4))) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (len(server.times), server.peak) == (12, 1)


@pytest.mark.parametrize(
    ("span", "seconds"),
    [("6m0s", 360), ("20ms", 0.02), ("11.5", 11.5), ("1h2m3.5s", 3723.5), ("2026-01-01T0", None)],
)
def test_spans_are_read(span, seconds):
    assert _seconds(span) == seconds


@pytest.mark.parametrize("value", [0, -1, float("nan"), "60"])
def test_a_bad_limit_is_refused(value):
    for name in ("requests_per_minute", "tokens_per_minute", "concurrency"):
        with pytest.raises(ConfigError, match=name):
            RateLimit(**{name: value})
    with pytest.raises(ConfigError, match="rate_limit"):
        AgentSpec(MODEL, rate_limit=value)
