import pytest

from yoagent import (
    Agent,
    ApiError,
    AssistantMessage,
    AuthError,
    CostConfig,
    LoopConfig,
    ModelConfig,
    NetworkError,
    RateLimitedError,
    RetryConfig,
    Runtime,
    Usage,
    agent_loop,
)
from yoagent.testing import MockProvider

from support.checks import QUICK, Recorder, assert_balanced, scripted
from support.server import Answer
from support.wire import claude, claude_events, claude_says, sse


async def delays(errors, chance=0.5, **retry):
    slept = []

    class Instant(Runtime):
        async def sleep(self, seconds):
            slept.append(seconds)

        def random(self):
            return chance

    config = LoopConfig(model=ModelConfig.mock(), retry=RetryConfig(max_retries=9, **retry))
    await agent_loop("Go", [], config, runtime=Instant(provider=MockProvider([*errors, "ok"])))
    return slept


async def test_backoff_doubles_with_jitter_under_the_cap():
    assert await delays([NetworkError()] * 4, max_delay=5) == [1, 2, 4, 5]
    assert await delays([NetworkError()] * 4, chance=0, max_delay=5) == [0.8, 1.6, 3.2, 4]
    assert await delays([NetworkError()] * 2, chance=1, max_delay=2) == pytest.approx([1.2, 2])


async def test_r3_the_servers_wait_replaces_the_backoff_within_bounds():
    errors = [RateLimitedError(retry_after=seconds) for seconds in (2.5, -2, 9e9)]
    first, second = await delays(errors[:2])
    assert 2.5 <= first <= 3 and second == 0
    with pytest.raises(RateLimitedError):  # it asks for more than `max_delay`
        await delays(errors[2:])


async def test_r1_an_overload_inside_a_200_is_retried(server):
    overloaded = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    server.answer(sse(*claude_events()[:1], overloaded), claude_says("Hi"))
    result = await Agent(claude(server.url), api_key="k", retry=QUICK).run("Go")
    assert (result.text, result.usage.input) == ("Hi", 20)


async def test_r2_a_retry_starts_afresh_and_says_so(server):
    cut = sse(*claude_events("Tue", ("call", "c", "ghost", "{}"))[:-2])
    server.answer(Answer([cut, 0.1], end="drop"), claude_says("Tuesday"))
    seen = Recorder()
    agent = Agent(claude(server.url), api_key="k", retry=QUICK, extensions=[seen])
    await agent.run("Go")
    assert [(m.text, len(m.content)) for m in agent.messages] == [("Go", 1), ("Tuesday", 1)]
    assert server.requests[0].body == server.requests[1].body and not seen.of("tool_start")
    (retry,) = seen.of("provider_retry")
    assert seen.events[seen.events.index(retry) - 1].message.stop_reason == "error"
    assert (retry.attempt, retry.max_attempts) == (1, 4)
    assert_balanced(seen.events)


@pytest.mark.parametrize(("error", "attempts"), [(NetworkError, 4), (ApiError, 1), (AuthError, 1)])
async def test_what_is_retried_and_how_often(error, attempts):
    agent = scripted(*[error("no")] * 5)
    with pytest.raises(error):
        await agent.run("Go")
    assert len(agent.mock.requests) == attempts and len(agent.messages) == 2


async def test_abort_cuts_the_wait_short():
    agent = scripted(RateLimitedError(retry_after=3600), retry=RetryConfig(max_delay=3600))
    async with agent.stream("Go") as run:
        async for event in run:
            if event.type == "provider_retry":
                agent.abort()
    assert run.result.stop_reason == "aborted"
    assert_balanced(agent.seen.events)


def priced(name):
    return ModelConfig.custom(
        "openai_completions", "p", "", name, cost=CostConfig(input=1, output=1)
    )


async def test_fallback_after_retries_and_on_a_refusal_counts_every_attempt():
    million = Usage(1_000_000)
    agent = scripted(
        *[NetworkError("down", usage=million)] * 2,
        AssistantMessage([], stop_reason="refusal", usage=million),
        AssistantMessage("Yes", usage=million),
        "Again",
        model=priced("a"),
        fallback=[priced("b"), priced("c")],
        retry=RetryConfig(max_retries=1, initial_delay=0),
    )
    result = await agent.run("Go")
    assert (result.text, result.cost_usd, len(result.messages)) == ("Yes", 4, 2)
    moves = [(event.from_model, event.to_model) for event in agent.seen.of("model_fallback")]
    assert moves == [("p:a", "p:b"), ("p:b", "p:c")]
    assert_balanced(agent.seen.events)
    await agent.run("The next run starts with the first model")
    assert [request.model.id for request in agent.mock.requests] == list("aabca")


async def test_the_last_fallbacks_failure_is_raised_and_a_bad_request_does_not_fall_back():
    once = RetryConfig(max_retries=0)
    with pytest.raises(NetworkError, match="second"):
        await scripted(
            NetworkError(), NetworkError("second"), fallback=[priced("b")], retry=once
        ).run("Go")
    with pytest.raises(ApiError):
        await scripted(ApiError(), "unused", fallback=[priced("b")]).run("Go")
