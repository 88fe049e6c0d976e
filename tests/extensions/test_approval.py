import asyncio
from types import SimpleNamespace

import pytest

from yoagent import Allow, ConfigError, Deny, ModelConfig, StopReason, tool
from yoagent.extensions import Approval
from yoagent.testing import MockProvider, call
from yoagent.toolkits import SubAgentTool

from support.checks import assert_every_call_answered, results_in, scripted, until


@tool(needs_approval=lambda arguments: arguments["amount"] > 100)
async def pay(amount: int) -> str:
    return f"paid {amount}"


async def echo(text: str) -> str:
    return text


def texts(agent):
    return [result.text for result in results_in(agent.messages)]


@pytest.mark.parametrize("is_async", [False, True])
async def test_decide_allows_edits_and_denies_only_what_needs_approval(is_async):
    answers = {101: Allow(), 102: Allow({"amount": 500}), 103: Deny("too much")}
    asked = []

    def decide(ctx, call):
        asked.append((ctx.deps, call.arguments["amount"]))
        return answers[call.arguments["amount"]]

    async def decide_later(ctx, call):
        return decide(ctx, call)

    approval = Approval(decide_later if is_async else decide)
    calls = [call("pay", amount=amount) for amount in (1, 101, 102, 103)]
    agent = scripted(calls, "done", tools=[pay], deps="ann", extensions=[approval])
    assert (await agent.run("go")).text == "done"
    assert asked == [("ann", 101), ("ann", 102), ("ann", 103)]
    assert texts(agent) == ["paid 1", "paid 101", "paid 500", "Tool call denied: too much"]


async def test_without_decide_the_run_pauses_and_is_not_asked_again():
    async def when(ctx, call):
        return call.arguments["text"] == "risky"

    calls = [call("echo", text="safe"), call("echo", text="risky")]
    agent = scripted(calls, "done", tools=[echo], extensions=[Approval(when=when)])
    result = await agent.run("go")
    assert result.stop_reason is StopReason.PENDING and texts(agent) == ["safe"]
    assert (await agent.resume({result.pending[0].id: Allow()})).text == "done"
    assert texts(agent) == ["safe", "risky"]


async def test_arguments_that_when_cannot_judge_are_asked_about():
    approval = Approval(when=lambda ctx, call: "rm" in call.arguments["command"])
    agent = scripted(call("echo", text="x"), tools=[echo], extensions=[approval])
    assert (await agent.run("go")).stop_reason is StopReason.PENDING


async def test_nobody_is_asked_about_a_call_that_a_later_extension_denies():
    rule = SimpleNamespace(before_tool=lambda ctx, call: Deny("never"))
    extensions = [Approval(lambda ctx, call: 1 / 0), rule]
    agent = scripted(call("pay", amount=999), "done", tools=[pay], extensions=extensions)
    await agent.run("go")
    assert texts(agent) == ["Tool call denied: never"]


@pytest.mark.parametrize("answer", [None, True, False, "yes"])
async def test_any_other_answer_runs_nothing(answer):
    approval = Approval(lambda ctx, call: answer)
    agent = scripted(call("pay", amount=999), tools=[pay], extensions=[approval])
    with pytest.raises(ConfigError, match="Allow"):
        await agent.run("go")
    assert "Not run" in texts(agent)[0]


async def test_separate_runs_ask_at_once_and_an_abort_withdraws_the_question():
    asked = []

    async def decide(ctx, call):
        asked.append(call)
        await asyncio.Event().wait()

    options = {"tools": [pay], "extensions": [Approval(decide)]}
    agents = [scripted(call("pay", amount=999), **options) for _ in range(2)]
    runs = asyncio.gather(*(agent.run("go") for agent in agents))
    await until(lambda: len(asked) == 2)
    for agent in agents:
        agent.abort()
    for result in await runs:
        assert result.stop_reason is StopReason.ABORTED
        assert_every_call_answered(result.messages)


def clerks(approval):
    def clerk(name):
        provider = MockProvider([call("pay", amount=999), lambda config: config.messages[-1].text])
        return SubAgentTool(name, ModelConfig.mock(), provider=provider, tools=[pay])

    calls = [call(name, task="pay") for name in "abc"]
    return scripted(calls, "done", tools=[clerk(name) for name in "abc"], extensions=[approval])


async def test_parallel_sub_agents_ask_one_at_a_time():
    steps = []

    async def decide(ctx, call):
        steps.append("asked")
        await asyncio.sleep(0.01)
        steps.append("answered")
        return Allow()

    agent = clerks(Approval(decide))
    await agent.run("go")
    assert steps == ["asked", "answered"] * 3
    assert texts(agent) == ["paid 999"] * 3


async def test_questions_that_wait_their_turn_are_dropped_by_an_abort():
    asked = []

    async def decide(ctx, call):
        asked.append(call)
        await asyncio.sleep(0.01)
        agent.abort()
        return Deny()

    agent = clerks(Approval(decide))
    assert (await agent.run("go")).stop_reason is StopReason.ABORTED
    assert len(asked) == 1


async def test_without_decide_sub_agents_pause_their_parent():
    agent = clerks(Approval())
    pending = (await agent.run("go")).pending
    assert [call.name for call in pending] == ["pay"] * 3
    await agent.resume({call.id: Allow() for call in pending})
    assert texts(agent) == ["paid 999"] * 3
