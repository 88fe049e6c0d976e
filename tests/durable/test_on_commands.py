"""What a client can do with a conversation."""

import asyncio

import pytest
from durable.agents import mocked, said
from durable.cluster import executions, until

from yoagent import (
    Agent,
    Allow,
    AssistantMessage,
    ConfigError,
    Deny,
    Image,
    ModelConfig,
    StopReason,
    TextDelta,
    ToolContext,
    tool,
)
from yoagent.durable import Conversation, DurableAgent, _workflow
from yoagent.providers._repair import INTERRUPTED
from yoagent.testing import call

from support.checks import assert_balanced, assert_every_call_answered, results_in


async def echo(text: str) -> str:
    return text


async def test_a_conversation_goes_on_from_another_client(serve, client):
    talk = await serve(mocked("One.", lambda request: f"{len(request.messages)} messages."))
    first = await talk.run("Hi.")
    other = Conversation(client, talk.id, task_queue=talk.id)
    assert await other.result() == first
    second = await other.run("Again.")
    assert second.output == "3 messages."
    assert await talk.messages() == [*first.messages, *second.messages]
    assert not await talk.is_running()


async def test_approval_can_edit_and_deny(serve):
    guarded = tool(echo, needs_approval=True)
    talk = await serve(
        mocked([call("echo", text="a"), call("echo", text="b")], "Ok.", tools=[guarded])
    )
    one, two = (await talk.run("Go.")).pending
    assert await talk.pending() == [one, two]
    with pytest.raises(ConfigError, match="does not await approval"):
        await talk.resume({"nope": Allow()})
    result = await talk.resume({one.id: Allow({"text": "c"}), two.id: Deny("No.")})
    assert [r.text for r in results_in(result.messages)] == ["c", "Tool call denied: No."]


async def test_events_arrive_while_the_model_and_the_tool_are_at_work(serve):
    seen_text, seen_update = asyncio.Event(), asyncio.Event()

    class Slow:
        async def stream(self, config, emit, cancel):
            if len(config.messages) == 1:
                return AssistantMessage([call("work")])
            emit(TextDelta("Half, "))
            await seen_text.wait()
            emit(TextDelta("whole."))
            return AssistantMessage("Half, whole.")

    async def work(context: ToolContext) -> str:
        context.progress("busy")
        await seen_update.wait()
        return "worked"

    talk = await serve(Agent(ModelConfig.mock(), provider=Slow(), tools=[work]))
    await talk.start("Go.")
    events = []
    async for event in talk.events():
        events.append(event)
        if gate := {"text_delta": seen_text, "tool_update": seen_update}.get(event.type):
            gate.set()
    assert_balanced(events)
    assert [e.delta for e in events if e.type == "text_delta"] == ["Half, ", "whole."]
    assert [e.text for e in events if e.type == "tool_update"] == ["busy"]
    assert events[-1].messages == await talk.messages()


async def test_abort_stops_a_tool_and_a_reply(serve):
    started, tokens = asyncio.Queue(), []

    async def hang(context: ToolContext) -> str:
        tokens.append(context.cancel)
        started.put_nowait(None)
        await asyncio.Event().wait()

    class Stalls:
        async def stream(self, config, emit, cancel):
            if len(config.messages) == 1:
                return AssistantMessage([call("hang")])
            emit(TextDelta("So far"))
            started.put_nowait(None)
            return await asyncio.Future()

    talk = await serve(Agent(ModelConfig.mock(), provider=Stalls(), tools=[hang]))
    for last in INTERRUPTED, "So far":
        await talk.start("Go.")
        await started.get()
        with pytest.raises(ConfigError, match="already running"):
            await Conversation(talk._client, talk.id, task_queue=talk.id).run("Me too.")
        await talk.abort()
        result = await talk.result()
        assert (result.stop_reason, result.messages[-1].text) == (StopReason.ABORTED, last)
    assert tokens[0].cancelled


@pytest.mark.parametrize("cached", [1000, 0], ids=["cached", "replayed at every step"])
async def test_no_command_is_lost_across_continue_as_new(serve, client, cached):
    def more(request):
        return "Ok." if "stop" in said(request.messages) else call("echo", text="x")

    talk = await serve(mocked(*[more] * 50, tools=[echo]), worker={"max_cached_workflows": cached})
    await talk.start("Go.")
    await talk.follow_up("later 1")
    await talk.follow_up("later 2")
    for number in range(30):
        await talk.steer(f"steer {number}")
        await asyncio.sleep(0.05)
    await talk.steer("stop")
    events = [event async for event in talk.events()]

    messages = await talk.messages()
    steering = [f"steer {number}" for number in range(30)]
    assert said(messages) == ["Go.", *steering, "stop", "later 1", "later 2"]
    assert_every_call_answered(messages)
    assert_balanced(events)
    assert [event.message for event in events if event.type == "message_end"] == messages
    assert len(await executions(client, talk.id)) > 1


async def test_an_abort_during_the_hand_over_counts(serve, client, monkeypatch):
    """The carry is too large for one payload, so the next execution has to fetch it."""
    from yoagent.durable import _activities

    read_page = _activities.read_page

    async def abort_first(*arguments):
        await talk.abort()
        return await read_page(*arguments)

    monkeypatch.setattr(_activities, "read_page", abort_first)
    talk = await serve(mocked(*[call("echo", text="x")] * 40, tools=[echo]))
    for letter in "abc":
        await talk.follow_up(letter * 800_000)
    result = await talk.run("Go.")
    assert result.stop_reason is StopReason.ABORTED
    assert len(await executions(client, talk.id)) == 2


async def test_a_waiting_conversation_settles_and_can_still_be_approved(serve, client, monkeypatch):
    monkeypatch.setattr(_workflow, "_SETTLE_AFTER", 0.1)
    talk = await serve(
        mocked(call("echo", text="a"), "Ok.", tools=[tool(echo, needs_approval=True)])
    )
    (held,) = (await talk.run("Go.")).pending

    async def has_settled():
        return len(await executions(client, talk.id)) == 2

    await until(has_settled)
    assert (await talk.resume({held.id: Allow()})).text == "Ok."


async def test_a_closed_conversation_can_be_read_but_not_used(serve, client):
    talk = await serve(mocked("Bye."))
    await talk.run("Hi.")
    await talk.close()
    await client.get_workflow_handle(talk.id).result()
    assert len(await talk.messages()) == 2
    with pytest.raises(ConfigError, match="is closed"):
        await talk.run("Hello?")


@pytest.mark.parametrize("how", ["cancel", "terminate"])
async def test_an_operator_ending_the_workflow_ends_the_wait(serve, client, how):
    started = asyncio.Event()

    async def hang() -> str:
        started.set()
        await asyncio.Event().wait()

    talk = await serve(mocked(call("hang"), tools=[hang]))
    waiting = asyncio.ensure_future(talk.run("Go."))
    await started.wait()
    await getattr(client.get_workflow_handle(talk.id), how)()
    with pytest.raises(ConfigError, match="ended from outside"):
        await asyncio.wait_for(waiting, 60)


async def test_bad_requests_are_refused_and_leave_it_usable(serve, client):
    talk = await serve(mocked("Fine."))
    with pytest.raises(ConfigError, match="no conversation 'test-"):
        await talk.messages()
    with pytest.raises(ConfigError, match="Temporal takes 1,500,000"):
        await talk.run("x" * 2_000_000)
    with pytest.raises(ConfigError, match="cannot read an attachment"):
        await talk.run(["Look.", Image(b"x", "image/tiff")])
    with pytest.raises(ConfigError, match=r"DurableAgent\(outputs="):
        await talk.run("Count.", output=int)
    await client.get_workflow_handle(talk.id).signal("yoagent.command", b"[")
    assert (await talk.run("Hi.")).text == "Fine."


async def test_a_client_never_reads_what_a_replay_only_guessed(client):
    """A query that waits for a worker gets the history with a command that no task has taken."""
    durable = DurableAgent(mocked(*["Ok."] * 7))
    talk = Conversation(client, "guessed", task_queue="guessed")

    def worker():
        return durable.worker(client, task_queue="guessed", max_cached_workflows=0)

    async with worker():
        await talk.run("Hi.")
    for _ in range(6):  # the server may hand out the workflow task first
        early = asyncio.ensure_future(talk._reader.events_from(0))
        await asyncio.sleep(0.3)
        await talk.start("Again.")
        async with worker():
            seen = await early
            await talk.result()
            assert seen == (await talk._reader.events_from(0))[: len(seen)]
