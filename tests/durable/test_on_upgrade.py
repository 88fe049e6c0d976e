"""Conversations that an earlier release, or another agent, began."""

import asyncio
from collections import Counter

import pytest
from durable import record_carries
from durable.agents import fill, mocked, said, spec, texts
from durable.cluster import FULL, HERE, executions

from yoagent import (
    Allow,
    Answer,
    AssistantMessage,
    AuthError,
    CompactionConfig,
    ConfigError,
    ModelConfig,
    RateLimitedError,
    StopReason,
    UserMessage,
    tool,
)
from yoagent.durable import Conversation, DurableAgent
from yoagent.durable._recovery import NO_RESULT
from yoagent.testing import MockProvider, call
from yoagent.toolkits import SubAgentTool

from support.checks import assert_every_call_answered, results_in


def carries(scenario):
    paths = sorted(HERE.glob(f"carries/*-{scenario}.json"))
    assert paths
    return pytest.mark.parametrize("carry", paths, ids=lambda path: path.stem)


async def take_over(client, carry):
    """Starts an execution as continue-as-new would."""
    id = carry.stem
    await client.start_workflow("yoagent.conversation", carry.read_bytes(), id=id, task_queue=id)
    return Conversation(client, id, task_queue=id)


@carries("mid-run")
async def test_a_run_goes_on_with_its_counts_and_queues(client, carry):
    ran, totals, talk = [], [], await take_over(client, carry)
    async with record_carries.build(ran, totals).worker(client, task_queue=talk.id):
        result = await talk.result()
    assert said(result.messages) == ["Count.", "First follow-up.", "Second follow-up."]
    assert [answer.text for answer in results_in(result.messages)] == [*map(str, range(1, 13))]
    assert ran[0] > 1 and ran == list(range(ran[0], 13))
    assert (result.usage.output, result.cost_usd, totals) == (15, 15, [12])


@carries("pending-call")
async def test_a_pending_call_is_approved_and_the_queues_follow(client, carry):
    ran, talk = [], await take_over(client, carry)
    async with record_carries.build(ran).worker(client, task_queue=talk.id):
        assert (await talk.result()).stop_reason is StopReason.PENDING
        (held,) = await talk.pending()
        result = await talk.resume({held.id: Allow()})
        assert said(await talk.messages()) == ["Refund.", "Steering.", "Follow-up."]
    assert (ran, result.text) == ([250], "Heard: Follow-up.")


@carries("pending-sub-agent-call")
async def test_a_sub_agents_pending_call_is_approved(client, carry):
    ran, talk = [], await take_over(client, carry)
    async with record_carries.build(ran).worker(client, task_queue=talk.id):
        (held,) = await talk.pending()
        result = await talk.resume({held.id: Allow()})
    assert (ran, result.text) == ([250], "Result: Result: Refunded 250.")


@carries("outside-call-after-handoff")
async def test_an_outside_call_is_answered_and_the_handoff_holds(client, carry):
    talk = await take_over(client, carry)
    async with record_carries.build().worker(client, task_queue=talk.id):
        (asked,) = await talk.pending()
        result = await talk.resume({asked.id: Answer("Blue.")})
    assert (result.agent_name, result.text) == ("expert", "Result: Blue.")


async def test_todays_rules_apply_from_where_version_0_1_left_off(client, monkeypatch):
    """That version took an empty reply for an answer, and today's asks again."""
    talk = Conversation(client, "upgraded", task_queue="upgraded")
    tools = [fill, tool(fill, name="held", needs_approval=True)]
    old = DurableAgent(spec(call("fill", size=1), "", call("held", size=1), tools=tools))
    with monkeypatch.context() as as_0_1:
        as_0_1.setattr("temporalio.workflow.patched", lambda name: False)
        async with old.worker(client, task_queue=talk.id):
            assert (await talk.run("Go.")).text == ""
            (held,) = (await talk.run("Again.")).pending
    new = DurableAgent(spec("", "Done.", tools=tools))
    async with new.worker(client, task_queue=talk.id, max_cached_workflows=0):
        assert (await talk.resume({held.id: Allow()})).text == "Done."
    for history in await executions(client, talk.id):
        await new.replay(history)


async def test_a_run_goes_on_under_a_worker_with_another_window(client):
    """The recorded window holds until the conversation has moved."""
    talk = Conversation(client, "wider", task_queue="wider")
    tools = [fill, tool(fill, name="held", needs_approval=True)]
    script = call("fill", size=3000), call("fill", size=3000), call("held", size=1)
    narrow = spec(*script, model=ModelConfig.mock(context_window=800), tools=tools)
    async with DurableAgent(narrow).worker(client, task_queue="wider"):
        paused = await talk.run("Go.")
    assert "yoagent.compaction" in [getattr(m, "kind", None) for m in paused.messages]
    wide = spec("Done.", model=ModelConfig.mock(context_window=1_000_000), tools=tools)
    async with DurableAgent(wide).worker(client, task_queue="wider"):
        assert (await talk.messages())[: len(paused.messages)] == paused.messages
        assert (await talk.resume({paused.pending[0].id: Allow()})).text == "Done."


async def test_parallel_sub_agents_compact_while_every_step_is_replayed(serve):
    turns = Counter()

    def reply(request):
        if request.purpose == "summary":
            return "Notes."
        task = request.messages[0].text
        turns[task] += 1
        return call("fill", size=2000) if turns[task] <= 6 else request.messages[1].text

    helper = spec(
        *[reply] * 99,
        name="helper",
        model=ModelConfig.mock(context_window=2000),
        compaction=CompactionConfig(summarize=True),
    )
    calls = [call("helper", task=task) for task in "abc"]
    agent = spec(calls, "Done.", tools=[SubAgentTool(helper)])
    talk = await serve(agent, worker={"max_cached_workflows": 0})
    assert [text.endswith("Notes.") for text in texts(await talk.run("Go."))] == [True] * 3


def gist(messages):
    """What a model is sent of them."""
    return [
        (m.role, m.content, getattr(m, "tool_call_id", None), getattr(m, "stop_reason", None))
        for m in messages
        if m.role != "extension"
    ]


async def test_raw_messages_are_the_history_across_executions_and_compactions(serve, client):
    script = [
        RateLimitedError(retry_after=0),
        *[call("fill", size=2000)] * 12,
        call("held", size=3),
        "Done.",
        "Followed.",
        AuthError("Bad key."),
        [call("fill", size=1), call("fill", size=2)],
        "Again done.",
    ]
    tools = [fill, tool(fill, name="held", needs_approval=True)]
    talk = await serve(mocked(*script, model=ModelConfig.mock(context_window=4000), tools=tools))
    await talk.steer("Steering.")
    await talk.follow_up("Follow-up.")
    (held,) = (await talk.run("Go.")).pending
    await talk.resume({held.id: Allow()})
    with pytest.raises(AuthError):
        await talk.run("Fails.")
    await talk.run("Again.")
    assert len(await executions(client, talk.id)) > 2
    assert gist(await talk.raw_messages()) == gist(await talk.messages())


async def test_a_conversation_that_cannot_replay_is_carried_over(client):
    helper = SubAgentTool("helper", ModelConfig.mock(), provider=MockProvider("Helped."))
    script = [call("fill", size=1), call("helper", task="Help."), call("unknown")], "Done."
    old = Conversation(client, "stranded", task_queue="stranded")
    async with DurableAgent(mocked(*script, tools=[fill, helper])).worker(
        client, task_queue="stranded"
    ):
        await old.run("Go.")

    changed = mocked(
        lambda request: f"{len(request.messages)} messages.",
        tools=[tool(fill, needs_approval=True)],
    )
    messages = await old.raw_messages()  # with no worker at all
    assert [m.text for m in messages] == ["Go.", "", "x", "Helped.", NO_RESULT, "Done."]
    assert_every_call_answered(messages)
    async with DurableAgent(changed).worker(client, task_queue="stranded"):
        with pytest.raises(ConfigError, match=r"cannot replay.*raw_messages\(\)"):
            await asyncio.wait_for(old.messages(), 30)
        if FULL:  # once a task has failed, the server takes half a minute to give a query up
            await old.start("Hello?")
            with pytest.raises(ConfigError, match=r"cannot replay.*raw_messages\(\)"):
                await asyncio.wait_for(old.result(), 60)
        new = Conversation(client, "stranded-2", task_queue="stranded")
        await new.restore(messages)
        assert (await new.run("Well?")).text == "7 messages."
        await client.get_workflow_handle(old.id).terminate()


async def test_restore_takes_more_than_a_payload_and_only_a_new_conversation(serve):
    talk = await serve(mocked())
    messages = [
        kind(letter * 700_000) for letter in "ab" for kind in (UserMessage, AssistantMessage)
    ]
    with pytest.raises(ConfigError, match="message 0 passes that"):
        await talk.restore([UserMessage("x" * 2_000_000)])
    with pytest.raises(ConfigError, match="takes messages"):
        await talk.restore(["Hi."])
    await talk.restore(messages)
    assert await talk.messages() == await talk.raw_messages() == messages
    with pytest.raises(ConfigError, match="exists"):
        await talk.restore(messages)
