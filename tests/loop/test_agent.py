import asyncio
import threading

import pytest

from yoagent import (
    AbortedError,
    Agent,
    ApiError,
    AssistantMessage,
    CancellationToken,
    ConfigError,
    CostConfig,
    File,
    Image,
    LimitError,
    Limits,
    LoopConfig,
    ModelConfig,
    RateLimitedError,
    Runtime,
    StopReason,
    Text,
    TextDelta,
    ToolContext,
    Usage,
    UserMessage,
    agent_loop,
    agent_loop_continue,
    complete,
)
from yoagent.testing import MockProvider, call

from support.checks import QUICK, assert_balanced, assert_every_call_answered, scripted, until
from support.wire import PNG


async def add(a: int, b: int) -> int:
    return a + b


async def forever(_=None):
    await asyncio.Event().wait()


def said(messages):
    return [message.text for message in messages]


async def test_a_tool_round_trip_and_its_events():
    agent = scripted(call("add", a=1, b=2), "It is 3", tools=[add])
    async with agent.stream("Sum") as run:
        events = [event async for event in run]
    assert " ".join(event.type for event in events) == (
        "agent_start turn_start message_start message_end "
        "message_start block_start tool_call_delta block_end message_end "
        "tool_start tool_end message_start message_end turn_end "
        "turn_start message_start block_start text_delta text_delta text_delta block_end "
        "message_end turn_end agent_end"
    )
    assert events == agent.seen.events
    assert said(run.result.messages) == said(agent.messages) == ["Sum", "", "3", "It is 3"]
    assert (run.result.output, run.result.stop_reason, run.result.cost_usd) == (
        "It is 3",
        "stop",
        None,
    )


async def test_usage_and_cost_count_failed_attempts():
    model = ModelConfig.mock(cost=CostConfig(input=1, output=10))
    done = AssistantMessage([Text("a")], usage=Usage(1_000_000, 100_000))
    result = await scripted(RateLimitedError(usage=Usage(500_000)), done, model=model).run("Go")
    assert (result.usage, result.cost_usd) == (Usage(1_500_000, 100_000), 2.5)


async def test_a_failure_raises_after_agent_end_with_the_run_so_far():
    agent, events = scripted(["Hal", ApiError("no")], "Better"), []
    with pytest.raises(ApiError) as raised:
        async with agent.stream("Go") as run:
            async for event in run:
                events.append(event)
    assert_balanced(events)
    assert raised.value.result is run.result and events[-1].error == "no"
    assert (run.result.stop_reason, run.result.text) == ("error", "Hal")
    assert (await agent.resume()).text == "Better" and said(agent.mock.requests[1].messages) == [
        "Go"
    ]


async def test_a_failure_is_not_lost_by_leaving_at_agent_end():
    with pytest.raises(ApiError):
        async with scripted(ApiError("no")).stream("Go") as run:
            async for event in run:
                if event.type == "agent_end":
                    break


def test_run_sync_with_and_without_a_running_loop():
    agent = scripted("a", "b")

    async def in_a_notebook():
        return agent.run_sync("2").text

    assert (agent.run_sync("1").text, asyncio.run(in_a_notebook())) == ("a", "b")


async def test_a_second_run_and_a_reset_are_refused_during_a_run():
    agent = scripted(forever, "ok")
    first = asyncio.create_task(agent.run("1"))
    await until(lambda: agent.mock.requests)
    with pytest.raises(ConfigError, match="already running"):
        await agent.run("2")
    with pytest.raises(ConfigError, match="during a run"):
        agent.reset()
    threading.Thread(target=agent.abort).start()
    assert (await first).stop_reason is StopReason.ABORTED
    agent.abort()  # idle, so it must not touch the next run
    agent.follow_up("forgotten")
    agent.reset()
    assert said((await agent.run("3")).messages) == said(agent.messages) == ["3", "ok"]


async def test_cancelling_the_task_propagates_and_leaves_a_valid_history():
    agent = scripted(call("forever"), "ok", tools=[forever])
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(None) as timeout:
            watcher = asyncio.create_task(until(lambda: agent.seen.of("tool_start")))
            watcher.add_done_callback(lambda _: timeout.reschedule(0))
            await agent.run("Go")
    assert_balanced(agent.seen.events)
    assert_every_call_answered(agent.messages)
    assert (await agent.run("On")).text == "ok"


async def test_a_provider_that_aborts_by_itself_ends_the_run_as_aborted():
    result = await scripted(["So", AbortedError()]).run("Go")
    assert (result.stop_reason, result.messages[-1].stop_reason, result.text) == (
        "aborted",
        "aborted",
        "So",
    )


async def test_steering_comes_at_the_boundary_and_follow_ups_at_the_end():
    agent = scripted(call("add", a=1, b=1), "one", "two", "three", tools=[add])
    agent.follow_up("f1")
    agent.follow_up("f2")
    async with agent.stream("Go") as run:
        async for event in run:
            if event.type == "tool_call_delta":
                agent.steer("s1")
                agent.steer("s2")
    assert said(agent.messages) == ["Go", "", "2", "s1", "s2", "one", "f1", "two", "f2", "three"]


async def test_steering_during_the_last_reply_keeps_the_run_going():
    agent = scripted("one", "two")
    async with agent.stream("Go") as run:
        async for event in run:
            if event.type == "turn_end" and event.turn == 1:
                agent.steer("more")
    assert run.result.text == "two"


async def test_resume_on_a_finished_or_empty_conversation():
    agent = scripted("done")
    with pytest.raises(ConfigError, match="Give a prompt"):
        await agent.resume()
    await agent.run("Go")
    again = await agent.resume()
    assert (again.text, again.messages, len(agent.mock.requests)) == ("done", [], 1)


async def test_set_model_and_deps_reach_a_run_that_is_going():
    async def switch(ctx: ToolContext[list]) -> None:
        ctx.deps.append(ctx.call_id)
        agent.set_model("openai:other")

    agent = scripted(call("switch"), "ok", tools=[switch], deps=[])
    await agent.run("Go")
    assert [request.model.id for request in agent.mock.requests] == ["mock", "other"]
    assert agent.deps == [agent.messages[1].tool_calls[0].id]


@pytest.mark.parametrize("choice", [add, "add", "required"])
async def test_forcing_holds_for_the_first_turn_only(choice):
    agent = scripted(call("add", a=1, b=1), "ok", tools=[add])
    await agent.run("Go", tool_choice=choice)
    first, second = (request.tool_choice for request in agent.mock.requests)
    assert (getattr(first, "name", first), second) == (getattr(choice, "__name__", choice), "auto")


async def test_tool_choice_none_holds_even_if_the_model_calls():
    agent = scripted(call("add", a=1, b=1), "ok", tools=[add])
    assert "switched off" in (await agent.run("Go", tool_choice="none")).messages[2].text
    with pytest.raises(ConfigError, match="one of the tools: add"):
        await agent.run("Go", tool_choice="subtract")


async def test_prompt_forms():
    agent = scripted("a", "b")
    await agent.run(["See", Image(PNG, "image/png")])
    await agent.run([UserMessage("x"), AssistantMessage([Text("y")]), "z"])
    assert said(agent.messages) == ["See", "a", "x", "y", "z", "b"]
    assert len(agent.messages[0].content) == 2


@pytest.mark.parametrize(
    ("prompt", "words"),
    [
        (" ", "empty"),
        ([], "empty"),
        ([3], "not 3"),
        ([File(b"x", "application/zip")], "cannot read"),
    ],
)
async def test_a_bad_prompt_is_refused_before_anything_happens(prompt, words):
    agent = scripted()
    with pytest.raises(ConfigError, match=words):
        await agent.run(prompt)
    assert not (agent.messages or agent.seen.events or agent.is_running)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"model": "acme:x"}, "anthropic.*openai"),
        ({"thinking_level": "lots"}, "off, minimal"),
        ({"tool_errors": "log"}, "'show'"),
        ({"tool_execution": 0}, "batch size"),
        ({"tools": [add, add]}, "Two tools"),
        ({"tools": ["add"]}, "no tool"),
        ({"messages": [{"role": "user"}]}, "messages_from_json"),
    ],
)
def test_bad_options(options, words):
    with pytest.raises(ConfigError, match=words):
        Agent(**{"model": ModelConfig.mock()} | options)


async def test_the_turn_limit_can_be_resumed_from():
    agent = scripted(*[call("add", a=1, b=1)] * 2, "ok", tools=[add], limits=Limits(max_turns=2))
    with pytest.raises(LimitError, match="max_turns") as raised:
        await agent.run("Go")
    assert len(raised.value.result.messages) == 5
    assert (await agent.resume()).text == "ok"


async def test_a_limit_does_not_swallow_a_queued_message():
    spent = AssistantMessage([Text("a")], usage=Usage(cache_read=10))
    agent = scripted(spent, "b", limits=Limits(max_total_tokens=10))
    agent.follow_up("next")
    with pytest.raises(LimitError, match="max_total_tokens"):
        await agent.run("Go")
    assert said((await agent.resume()).messages) == ["next", "b"]


async def test_the_time_limit_interrupts_a_tool():
    agent = scripted(call("forever"), tools=[forever], limits=Limits(max_duration=0.05))
    with pytest.raises(LimitError, match="max_duration"):
        await agent.run("Go")
    assert_balanced(agent.seen.events)
    assert_every_call_answered(agent.messages)


async def test_a_slow_consumer_holds_the_provider_back():
    agent = scripted("word " * 5000)
    async with agent.stream("Go") as run:
        for _ in range(2000):
            await asyncio.sleep(0)
        assert len(agent.seen.events) < 300
        read = 0
        async for _ in run:
            read += 1
            await asyncio.sleep(0)
            assert len(agent.seen.events) - read < 300
        assert read > 5000


async def test_odd_fragments_from_a_provider_are_kept_or_passed_over():
    class Odd:
        async def stream(self, config, emit, cancel):
            for fragment in "a", None, "\ud83d", "é":
                emit(TextDelta(fragment))
            raise ApiError("Cut.")

    agent = Agent(ModelConfig.mock(), provider=Odd())
    with pytest.raises(ApiError):
        await agent.run("Go")
    assert agent.messages[-1].text == "a\ud83dé"


async def test_complete_retries_and_runs_no_tool():
    mock = MockProvider([RateLimitedError(), call("forever")])
    reply = await complete(ModelConfig.mock(), "Go", provider=mock, tools=[forever], retry=QUICK)
    assert (reply.stop_reason, reply.tool_calls[0].name) == (StopReason.TOOL_USE, "forever")


async def test_the_stateless_loop_takes_time_and_ids_from_its_runtime():
    class Fixed(Runtime):
        def now(self):
            return 7.0

        def new_call_id(self):
            return "fixed"

    runtime = Fixed(provider=MockProvider([call("add", a=1, b=2), "3", "resumed"]))
    config, history, events = LoopConfig(model=ModelConfig.mock(), tools=[add]), [], []
    await agent_loop("Sum", history, config, emit=events.append, runtime=runtime)
    assert_balanced(events)
    assert {m.timestamp for m in history} == {7000} and history[2].tool_call_id == "fixed"
    assert (await agent_loop_continue(history[:3], config, runtime=runtime)).text == "resumed"
    (cancel := CancellationToken()).cancel()
    assert (await agent_loop("x", [], config, cancel=cancel)).stop_reason is StopReason.ABORTED


async def test_cancelling_a_stream_that_never_began_frees_the_agent():
    agent = scripted("ok", "ok")
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(0), agent.stream("First"):
            pass
    await agent.run("Second")
    assert said(agent.messages) == ["First", "Second", "ok"]


async def test_a_prompt_that_is_aborted_while_screened_is_gone_and_a_queued_one_waits():
    class Slow:
        async def on_input(self, ctx, message):
            if not agent.seen.of("agent_end"):
                agent.abort()
                await forever()

    agent = scripted("ok", extensions=[Slow()])
    assert (await agent.run("Go")).messages == agent.queued == []
    assert said((await agent.run("Other")).messages) == ["Other", "ok"]
    assert said(agent.mock.requests[0].messages) == ["Other"]

    agent = scripted("ok", extensions=[Slow()])
    agent.steer("Queued")
    assert (await agent.resume()).messages == [] and said(agent.queued) == ["Queued"]
    assert said((await agent.resume()).messages) == ["Queued", "ok"]


async def test_queued_messages_can_be_read_and_taken_back():
    agent = scripted("ok")
    agent.follow_up("later")
    agent.steer("now")
    assert said(agent.queued) == said(agent.clear_queue()) == ["now", "later"]
    assert said((await agent.run("Go")).messages) == ["Go", "ok"]
