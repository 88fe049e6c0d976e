"""Calls, keys and tools keep to themselves, and long work takes linear room."""

import asyncio
import sys
import threading
from dataclasses import dataclass

import pytest

import yoagent
from yoagent import (
    Agent,
    CompactionConfig,
    ModelConfig,
    ToolContext,
    complete,
    messages_from_json,
    to_json,
    tool,
)
from yoagent.testing import call
from yoagent.toolkits import SubAgentTool

from support.checks import NO_RETRY, Recorder, results_in, scripted, until
from support.conversations import Bank, JsonStore, allow_all, helper
from support.server import Server, failure
from support.wire import call_chunk, chat_says, claude, claude_says


class Review:
    def after_model(self, ctx, reply):
        pass


@pytest.mark.parametrize("extensions", [[], [Review()]], ids=["streamed", "held"])
@pytest.mark.parametrize("protocol", ["chat", "messages"])
@pytest.mark.parametrize("given_id", ["call_0", ""])
async def test_a_calls_id_is_settled_before_its_first_delta(given_id, protocol, extensions, server):
    if protocol == "chat":
        model, end = ModelConfig.local(server.url, "m"), chat_says("Done.")
        chunks = [call_chunk("pay", '{"amount": 1}', id=given_id, index=i) for i in range(2)]
        calls = chat_says(*chunks)
    else:
        model, end = claude(server.url), claude_says("Done.")
        calls = claude_says(*[("call", given_id, "pay", '{"amount"', ": 1}")] * 2)
    server.answer(calls, calls, end, calls, end)
    seen = Recorder()
    options = {"tools": [Bank().tool(False)], "extensions": [seen, *extensions], "api_key": "k"}
    agent = Agent(model, **options)
    await agent.run("Go.")
    agent = Agent(model, messages=messages_from_json(to_json(agent.messages)), **options)
    await agent.run("Again.")

    ids = [result.tool_call_id for result in results_in(agent.messages)]
    assert len(set(ids)) == 6 and all(ids)
    for kind in "tool_call_delta", "tool_start":
        assert list(dict.fromkeys(event.tool_call_id for event in seen.of(kind))) == ids


async def by_fallback(first, second):
    await Agent(first, api_key="secret", fallback=[second], retry=NO_RETRY).run("Go.")


async def by_fallback_with_a_key_by_provider(first, second):
    keys = {first.provider: lambda: "secret"}
    await Agent(first, api_key=keys, fallback=[second], retry=NO_RETRY).run("Go.")


async def by_complete(first, second):
    await complete(first, "Go.", api_key="secret", fallback=[second], retry=NO_RETRY)


async def by_set_model(first, second):
    agent = Agent(first).with_api_key("secret")
    agent.set_model(second)
    await agent.run("Go.")


async def by_a_hook(first, second):
    class Route:
        def before_model(self, ctx, config):
            return config.replace(model=second)

    await Agent(first, api_key="secret", extensions=[Route()]).run("Go.")


async def by_a_summary(first, second):
    history = [yoagent.UserMessage("word " * 2_000), yoagent.AssistantMessage("Ok.")] * 5
    compaction = CompactionConfig(summarize=second)
    await Agent(first, api_key="secret", compaction=compaction, messages=history).compact()


async def by_editing_the_model(first, second):
    agent = Agent(first, api_key="secret")
    agent.model.base_url = second.base_url
    await agent.run("Go.")


async def by_a_copy_of_the_spec(first, second):
    spec = yoagent.AgentSpec(first, api_key="secret")
    await Agent.from_spec(spec.replace(model=second)).run("Go.")


async def by_a_hand_off(first, second):
    other = yoagent.AgentSpec(second, name="other")
    record = yoagent.ExtensionMessage("yoagent.handoff", {"to": "other"})
    await Agent(first, api_key="secret", handoffs=[other], messages=[record]).run("Go.")


async def by_a_sub_agent(first, second):
    spec = yoagent.AgentSpec(first, name="helper", api_key="secret")
    await SubAgentTool(spec, second).run({"task": "Go."})


@pytest.mark.parametrize(
    "reach",
    [
        *(by_fallback, by_fallback_with_a_key_by_provider, by_complete, by_set_model, by_a_hook),
        *(by_a_summary, by_editing_the_model, by_a_copy_of_the_spec, by_a_hand_off, by_a_sub_agent),
    ],
)
async def test_a_key_goes_only_to_the_origin_that_it_was_given_for(reach, server):
    server.otherwise = failure(503, {})
    with Server() as other:
        other.otherwise = chat_says("Hi.")
        await reach(ModelConfig.local(server.url, "m"), ModelConfig.local(other.url, "m"))
    assert "secret" not in str(other.last.headers)
    assert all("secret" in request.headers["authorization"] for request in server.requests)


async def test_another_model_at_the_same_origin_keeps_the_key(server):
    server.answer(failure(503, {}), chat_says("Hi."))
    await by_fallback(*(ModelConfig.local(f"{server.url}/{name}", name) for name in "ab"))
    assert server.last.headers["authorization"] == "Bearer secret"


@dataclass
class Place:
    city: str


def visit(place: Place, days: list[int]) -> None: ...


def scribble_on(schema):
    for value in list(schema.values() if isinstance(schema, dict) else schema):
        if isinstance(value, dict | list):
            scribble_on(value)
    schema.clear()


@pytest.mark.parametrize(
    "schema_of",
    [
        lambda: tool(visit, name="a").parameters,
        lambda: SubAgentTool("helper", ModelConfig.mock()).parameters,
        lambda: Agent(ModelConfig.mock(), tools=[visit]).spec.tools[0].parameters,
        lambda: yoagent.Output(list[Place]).schema,
    ],
    ids=["tool", "sub-agent", "agent", "output"],
)
def test_editing_one_schema_changes_no_other(schema_of):
    earlier, before = schema_of(), str(schema_of())
    scribble_on(schema_of())
    assert str(earlier) == str(schema_of()) == before


async def test_a_tool_that_edits_its_arguments_changes_no_history():
    async def drain(arguments, ctx):
        arguments["days"].clear()

    tools = [yoagent.Tool("drain", "Drain.", {"type": "object"}, drain)]
    agent = scripted(call("drain", days=[1]), "Done.", tools=tools)
    await agent.run("Go.")
    assert agent.messages[1].tool_calls[0].arguments == {"days": [1]}


async def cost_of_approvals(count, shape):
    """The bytes that are stored, and the Python functions that are called, outside the model."""

    class Script(yoagent.StreamProvider):  # a mock would read each request's whole history
        def __init__(self, replies):
            self._replies = iter(replies)

        async def stream(self, config, emit, cancel):
            return yoagent.AssistantMessage(next(self._replies))

    bank, store, pay = Bank(), JsonStore(), call("pay", amount=1)
    replies = [[pay] * count] if "one reply" in shape else [[pay]] * count
    options = {
        "provider": Script([*replies, "Done."]),
        "tools": [bank.tool()],
        "tool_execution": "sequential",
        "limits": yoagent.Limits(max_turns=None),
    }
    for _ in range(shape.count("sub-agent")):
        tools = [SubAgentTool("helper", ModelConfig.mock(), **options)]
        options = {"provider": Script([[call("helper", task="Pay.")], "Done."]), "tools": tools}
    agent = Agent(ModelConfig.mock(), session=store, **options)
    calls = 0

    def count_calls(frame, event, argument):
        nonlocal calls
        calls += event == "call"

    sys.setprofile(count_calls)
    try:
        await agent.run("Go.")
        while agent.pending:
            await agent.resume(allow_all(agent))
    finally:
        sys.setprofile(None)
    assert len(bank.paid) == count
    return len(store.text), calls


@pytest.mark.parametrize(
    "shape",
    ["one reply", "turns", "one reply of a sub-agent", "turns of a sub-agent's sub-agent"],
)
async def test_approvals_take_linear_room_and_work(shape):
    few_bytes, few_calls = await cost_of_approvals(15, shape)
    many_bytes, many_calls = await cost_of_approvals(150, shape)
    assert many_bytes < 11 * few_bytes
    assert many_calls < 12 * few_calls


@pytest.mark.parametrize("kind", ["sync", "async", "in a sub-agent"])
async def test_progress_for_a_stalled_consumer_takes_bounded_memory(kind):
    finished = threading.Event()

    def count(ctx: ToolContext) -> None:
        for number in range(100_000):
            ctx.progress(str(number))
        finished.set()

    async def count_async(ctx: ToolContext) -> None:
        count(ctx)

    step, tools = call("count"), [tool(count_async if kind == "async" else count, name="count")]
    if kind == "in a sub-agent":
        step, tools = call("helper", task="Count."), [helper(step, "Counted.", tools=tools)]
    async with scripted(step, "Done.", tools=tools).stream("Go.") as run:
        await until(finished.is_set, seconds=60)
        await asyncio.sleep(0.01)
        updates = [event.text async for event in run if event.type == "tool_update"]
    assert len(updates) < 5_000 and "99999" in updates[-3:]
    assert run.result.text == "Done."


@pytest.mark.parametrize("data", [{"a": 1}, [1, 2], [{"a": 1}], Place("Oslo"), 7])
async def test_the_mock_plays_data_as_json(data):
    assert (await scripted(data).run("Go.", output=type(data))).output == data
