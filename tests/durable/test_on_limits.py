"""One turn that is too large for Temporal, on a server with the default limits."""

import asyncio
from contextlib import asynccontextmanager

import pytest
from durable.agents import fill, mocked, texts
from durable.cluster import FULL, executions

from yoagent import ApiError, Limits, ModelConfig, StopReason
from yoagent.durable import Conversation, DurableAgent, _capacity
from yoagent.testing import MockProvider, call
from yoagent.toolkits import SubAgentTool

from support.checks import assert_every_call_answered

WIDE = ModelConfig.mock(context_window=10_000_000)


@asynccontextmanager
async def serving(cluster, agent):
    client = await cluster.connect()
    async with DurableAgent(agent).worker(client, task_queue="large"):
        yield Conversation(client, "large", task_queue="large")


@pytest.mark.skipif(not FULL, reason="only in the full form")
async def test_a_reply_with_more_calls_than_may_be_pending(cluster):
    agent = mocked([call("fill", size=1)] * 2001, "Done.", model=WIDE, tools=[fill])
    async with serving(cluster, agent) as talk:
        result = await talk.run("Go.")
    assert (result.text, texts(result)) == ("Done.", ["x"] * 2001)


async def test_calls_wait_their_turn_and_an_abort_reaches_those_that_wait(serve, monkeypatch):
    monkeypatch.setattr(_capacity, "_MAX_RUNNING", 3)
    started = asyncio.Queue()

    async def hang() -> str:
        started.put_nowait(None)
        return await asyncio.Future()

    script = [call("fill", size=n) for n in range(1, 11)], [call("hang")] * 10, "Alive."
    talk = await serve(mocked(*script, tools=[fill, hang]))
    await talk.start("Go.")
    for _ in range(3):
        await started.get()
    await talk.abort()
    result = await talk.result()
    assert result.stop_reason is StopReason.ABORTED and started.empty()
    assert texts(result)[:10] == ["x" * n for n in range(1, 11)]
    assert_every_call_answered(result.messages)
    assert (await talk.run("Well?")).text == "Alive."


async def test_a_reply_with_more_calls_than_a_history_holds_fails_its_run(serve):
    talk = await serve(mocked([call("fill", size=1)] * 20_000, "Alive.", tools=[fill]))
    with pytest.raises(ApiError, match="20,000 tool calls"):
        await talk.run("Go.")
    assert (await talk.run("Well?")).text == "Alive."


async def test_results_that_together_pass_the_size_of_a_history_are_cut(cluster):
    turns = 3 if FULL else 1
    script = *[[call("fill", size=900_000)] * 60] * turns, "Done.", "Alive."
    async with serving(cluster, mocked(*script, tools=[fill])) as talk:
        result = await talk.run("Go.")
        assert (result.text, (await talk.run("Well?")).text) == ("Done.", "Alive.")
    assert len(texts(result)) == 60 * turns
    assert all(len(text) > 200_000 and "too large for Temporal" in text for text in texts(result))


async def test_sub_agents_that_fill_the_history_are_stopped_and_the_parent_goes_on(cluster):
    endless = MockProvider([call("fill", size=900_000)] * 500)
    helper = SubAgentTool(
        "helper", WIDE, provider=endless, tools=[fill], limits=Limits(max_turns=99)
    )
    script = [call("helper", task="Fill.")] * 8, "Done.", "Alive."
    async with serving(cluster, mocked(*script, tools=[helper])) as talk:
        result = await talk.run("Go.")
        assert (result.text, (await talk.run("Well?")).text) == ("Done.", "Alive.")
        assert len(await executions(talk._client, talk.id)) == 2
    assert all("the size of a Temporal history" in text for text in texts(result))


async def test_sub_agents_large_arguments_are_not_all_sent_at_once(cluster):
    async def measure(text: str) -> int:
        return len(text)

    def reply(request):
        last = request.messages[-1]
        return call("measure", text="x" * 1_000_000) if last.role == "user" else last.text

    helper = SubAgentTool("helper", WIDE, provider=MockProvider([reply] * 99), tools=[measure])
    script = [call("helper", task="Measure.")] * 8, "Done."
    async with serving(cluster, mocked(*script, tools=[helper])) as talk:
        assert texts(await talk.run("Go.")) == ["1000000"] * 8
