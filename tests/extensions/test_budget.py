import asyncio
from types import SimpleNamespace

import pytest

from yoagent import (
    AssistantMessage,
    CompactionConfig,
    ConfigError,
    CostConfig,
    LimitError,
    ModelConfig,
    NetworkError,
    RateLimitedError,
    Usage,
    UserMessage,
)
from yoagent.extensions import Budget
from yoagent.testing import MockProvider, call
from yoagent.toolkits import SubAgentTool

from support.checks import NO_RETRY, assert_balanced, assert_every_call_answered, scripted

PRICE = CostConfig(input=0, output=1e6)  # a dollar a token
PRICED = ModelConfig.mock(cost=PRICE)


def dollar(*content):
    return AssistantMessage(content or [call("work")], usage=Usage(output=1))


async def work() -> str:
    return "ok"


async def test_a_run_stops_before_the_request_that_it_cannot_pay_for_and_can_resume():
    script = [dollar(), dollar(), dollar("done")]
    agent = scripted(*script, model=PRICED, tools=[work], extensions=[Budget(2)])
    with pytest.raises(LimitError, match=r"\$2 of \$2") as raised:
        await agent.run("go")
    assert raised.value.result.cost_usd == 2 and len(agent.mock.requests) == 2
    assert_every_call_answered(agent.messages)
    assert (await agent.resume()).text == "done"


async def test_one_budget_counts_each_run_apart():
    options = {"model": PRICED, "tools": [work], "extensions": [Budget(2)]}
    runs = [scripted(dollar(), dollar("done"), **options).run("go") for _ in range(3)]
    assert [result.text for result in await asyncio.gather(*runs)] == ["done"] * 3


async def test_a_failed_attempt_counts_before_its_retry():
    agent = scripted(
        NetworkError("cut", usage=Usage(output=1)), "never", model=PRICED, extensions=[Budget(1)]
    )
    with pytest.raises(LimitError):
        await agent.run("go")
    assert len(agent.mock.requests) == 1
    assert_balanced(agent.seen.events)


async def test_parallel_sub_agents_share_the_budget():
    mocks = {name: MockProvider([dollar()] * 9) for name in "ab"}
    tools = [SubAgentTool(n, PRICED, provider=mock, tools=[work]) for n, mock in mocks.items()]
    calls = dollar(call("a", task="x"), call("b", task="x"))
    agent = scripted(calls, "done", model=PRICED, tools=tools, extensions=[Budget(5)])
    with pytest.raises(LimitError) as raised:
        await agent.run("go")
    assert raised.value.result.cost_usd == 5 and len(agent.mock.requests) == 1
    assert [len(mock.requests) for mock in mocks.values()] == [2, 2]


async def test_nothing_is_sent_to_an_unpriced_model():
    agent = scripted("never", extensions=[Budget(1)])
    with pytest.raises(ConfigError, match="price of mock:mock.*CostConfig"):
        await agent.run("go")
    assert not agent.mock.requests


async def test_nothing_is_sent_to_an_unpriced_fallback():
    options = {"model": PRICED, "fallback": [ModelConfig.mock()], "retry": NO_RETRY}
    agent = scripted(RateLimitedError(), "never", extensions=[Budget(1)], **options)
    with pytest.raises(ConfigError, match="price"):
        await agent.run("go")
    assert len(agent.mock.requests) == 1


async def test_an_unpriced_sub_agent_at_any_depth_fails_the_whole_run():
    unpriced = MockProvider(["never"])
    inner = SubAgentTool("inner", ModelConfig.mock(), provider=unpriced)
    middle = MockProvider([call("inner", task="x"), "fine"])
    outer = SubAgentTool("outer", PRICED, provider=middle, tools=[inner])
    script = [call("outer", task="x"), "fine"]
    agent = scripted(*script, model=PRICED, tools=[outer], extensions=[Budget(1)])
    with pytest.raises(ConfigError, match="price"):
        await agent.run("go")
    assert not unpriced.requests


async def test_a_model_that_a_later_extension_chooses_needs_a_price_too():
    swap = SimpleNamespace(before_model=lambda ctx, c: c.replace(model=ModelConfig.mock()))
    agent = scripted(dollar(), "never", model=PRICED, tools=[work], extensions=[Budget(9), swap])
    with pytest.raises(ConfigError, match="price of mock"):
        await agent.run("go")
    assert not agent.mock.requests


@pytest.mark.parametrize(
    ("writer", "error", "purposes"),
    [(PRICED, LimitError, ["summary"]), (ModelConfig.mock(), ConfigError, [])],
)
async def test_summaries_count_and_need_a_price(writer, error, purposes):
    agent = scripted(
        dollar("notes"),
        model=ModelConfig.mock(cost=PRICE, context_window=4_000),
        messages=[UserMessage("word " * 200), AssistantMessage(["word " * 200])] * 12,
        compaction=CompactionConfig(summarize=writer),
        extensions=[Budget(1)],
    )
    with pytest.raises(error):
        await agent.run("go")
    assert [request.purpose for request in agent.mock.requests] == purposes


@pytest.mark.parametrize("amount", [-1, float("nan"), "5", None])
def test_a_bad_amount_is_refused(amount):
    with pytest.raises(ConfigError, match="max_usd"):
        Budget(amount)
