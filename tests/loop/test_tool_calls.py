import asyncio
import threading

import pytest

from yoagent import (
    Agent,
    Allow,
    Image,
    Limits,
    ModelConfig,
    ToolCall,
    ToolContext,
    ToolError,
    ToolResult,
    Toolset,
    tool,
)
from yoagent.loop import _stop
from yoagent.testing import MockProvider, call

from support.checks import assert_balanced, assert_every_call_answered, results_in, scripted, until
from support.wire import PNG


@pytest.mark.parametrize(("how", "most"), [("parallel", 5), ("sequential", 1), (2, 2)])
async def test_how_many_run_at_once_and_results_keep_call_order(how, most):
    running, peaks = set(), []

    async def work(n: int) -> int:
        running.add(n)
        for _ in range(20 - 4 * n):
            await asyncio.sleep(0)
        peaks.append(len(running))
        running.remove(n)
        return n

    agent = scripted([call("work", n=n) for n in range(5)], "ok", tools=[work], tool_execution=how)
    await agent.run("Go")
    assert max(peaks) == most and [r.text for r in results_in(agent.messages)] == list("01234")


async def test_sync_tools_run_side_by_side_off_the_loop_and_report_progress():
    barrier = threading.Barrier(40)

    def meet(ctx: ToolContext) -> None:
        ctx.progress("waiting")
        barrier.wait(10)

    agent = scripted([call("meet")] * 40, "ok", tools=[meet])
    await agent.run("Go")
    assert not any(result.is_error for result in results_in(agent.messages))
    assert [event.text for event in agent.seen.of("tool_update")] == ["waiting"] * 40
    assert_balanced(agent.seen.events)


async def test_steering_skips_calls_that_have_not_started():
    async def step() -> str:
        agent.steer("Stop that")
        return "ran"

    agent = scripted([call("step")] * 2, "ok", tools=[step], tool_execution="sequential")
    await agent.run("Go")
    texts = [message.text for message in agent.messages[2:5]]
    assert texts == ["ran", "Skipped due to queued user message.", "Stop that"]


async def fail(how: str) -> None:
    raise {
        "tool": ToolError("Try B."),
        "bug": KeyError("secret"),
        "cancel": asyncio.CancelledError(),
    }[how]


async def fine() -> str:
    await asyncio.sleep(0.01)
    return "fine"


@pytest.mark.parametrize(
    ("bad", "mode", "text"),
    [
        (call("fail", how="tool"), "raise", "Try B."),
        (call("fail", how="bug"), "show", "KeyError: 'secret'"),
        (call("fail", how="bug"), "hide", "KeyError"),
        (call("fail", how=[1]), "raise", "Invalid arguments: `how`: Expected `str`, got `array`."),
        (call("nope"), "raise", "Unknown tool `nope`. The tools are: fail, fine."),
        (call("fail", how="cancel"), "show", None),
    ],
)
async def test_c2_one_failure_is_an_error_result_and_the_others_stand(bad, mode, text, caplog):
    agent = scripted([call("fine"), bad, call("fine")], "ok", tools=[fail, fine], tool_errors=mode)
    assert (await agent.run("Go")).text == "ok"
    results = results_in(agent.messages)
    assert [result.is_error for result in results] == [False, True, False]
    assert text in (None, results[1].text)
    assert ("Traceback" in caplog.text) == (bad.arguments.get("how") == "bug")


async def test_c2_a_raised_failure_cancels_and_awaits_the_others():
    cleaned = []

    async def slow() -> None:
        try:
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0.01)
            cleaned.append(True)

    async def quick() -> str:
        return "kept"

    calls = [call("quick"), call("slow"), call("fail", how="bug")]
    agent = scripted(calls, tools=[quick, slow, fail], tool_errors="raise")
    with pytest.raises(KeyError) as raised:
        await agent.run("Go")
    assert cleaned and results_in(raised.value.result.messages)[0].text == "kept"
    assert_every_call_answered(agent.messages)


async def test_h1_c3_abort_tells_finished_interrupted_and_unstarted_calls_apart():
    async def quick() -> str:
        return "kept"

    async def stuck() -> None:
        agent.abort()
        await asyncio.Event().wait()

    calls = [call("quick"), call("stuck"), call("quick")]
    agent = scripted(calls, "ok", tools=[quick, stuck], tool_execution=2)
    assert (await agent.run("Go")).stop_reason == "aborted"
    kept, interrupted, unstarted = (result.text for result in results_in(agent.messages))
    assert kept == "kept" and "may have partly run" in interrupted and "Not run" in unstarted
    await agent.run("Again")
    assert_every_call_answered(agent.mock.requests[1].messages)


async def test_a_tool_that_will_not_stop_is_abandoned(monkeypatch):
    monkeypatch.setattr(_stop, "GRACE", 0.01)
    release, finished = asyncio.Event(), []

    async def stubborn(ctx: ToolContext) -> None:
        agent.abort()
        while not release.is_set():
            try:
                await release.wait()
            except asyncio.CancelledError:
                continue
        ctx.progress("late")
        finished.append(True)

    agent = scripted(call("stubborn"), tools=[stubborn])
    assert (await agent.run("Go")).stop_reason == "aborted"
    release.set()
    await until(lambda: finished)
    assert_balanced(agent.seen.events)


async def test_output_past_the_limit_is_cut_in_the_middle():
    def flood() -> list:
        return ["a" * 1000 + "z" * 1000, Image(PNG + bytes(21 * 2**20), "image/png")]

    agent = scripted(call("flood"), "ok", tools=[flood], limits=Limits(max_tool_output=10))
    text, image = results_in((await agent.run("Go")).messages)[0].content
    assert (
        text.text == "aaaaa\n[... 1990 characters truncated ...]\nzzzzz" and "20 MiB" in image.text
    )


async def test_a_tool_cannot_change_the_history_or_make_it_unsavable():
    def greedy(data: dict) -> ToolResult:
        data["items"].clear()
        return ToolResult("x", metadata={"handle": object()})

    agent = scripted(call("greedy", data={"items": [1]}), "ok", tools=[greedy])
    await agent.run("Go")
    assert agent.messages[1].tool_calls[0].arguments == {"data": {"items": [1]}}
    assert agent.messages[2].is_error and agent.messages[2].metadata == {}


async def test_a_reused_call_id_is_replaced_on_receipt():
    same = ToolCall("c0", "fine", {})
    agent = scripted([same, same], same, "ok", tools=[fine])
    await agent.run("Go")
    ids = [result.tool_call_id for result in results_in(agent.messages)]
    assert ids[0] == "c0" and len(set(ids)) == 3


async def test_a_toolset_is_held_open_and_asked_every_turn():
    log = []

    class Growing(Toolset):
        async def __aenter__(self):
            log.append("open")

        async def __aexit__(self, *_):
            log.append("close")

        async def list_tools(self, ctx):
            return [tool(fail, name="fine"), *[tool(fine, name="later")] * (ctx.turn > 1)]

    agent = scripted(call("fine"), call("later"), "ok", tools=[Growing(), [fine]])
    await agent.run("Go")
    assert [r.text for r in results_in(agent.messages)] == ["fine"] * 2 and log == ["open", "close"]


async def test_no_limit_on_output():
    agent = scripted(call("fine"), "ok", tools=[fine], limits=Limits(max_tool_output=None))
    assert (await agent.run("Go")).messages[2].text == "fine"


async def test_a_consumer_can_steer_between_sequential_calls():
    agent = scripted([call("fine")] * 2, "ok", tools=[fine], tool_execution="sequential")
    async with agent.stream("Go") as run:
        async for event in run:
            if event.type == "tool_end" and not event.is_error:
                agent.steer("Enough")
    assert [result.is_error for result in results_in(agent.messages)] == [False, True]


@pytest.mark.parametrize("rounds", [0, 1, 5])
@pytest.mark.parametrize("approved", [False, True])
@pytest.mark.parametrize("calls", [1, 2])
async def test_an_abort_on_tool_end_stops_what_is_next_however_quick_the_tool(
    rounds, approved, calls
):
    ran = []

    async def work() -> None:
        for _ in range(rounds):
            await asyncio.sleep(0)
        ran.append(True)

    provider = MockProvider([[call("work")] * calls, "ok"])
    tools = [tool(work, needs_approval=lambda _: approved and not ran)]
    agent = Agent(ModelConfig.mock(), provider=provider, tools=tools, tool_execution="sequential")
    if approved:
        stream = agent.stream(decisions={(await agent.run("Go")).pending[0].id: Allow()})
    else:
        stream = agent.stream("Go")
    async with stream as run:
        async for event in run:
            if event.type == "tool_end":
                agent.abort()
    assert len(ran) == len(provider.requests) == 1
    assert_every_call_answered(agent.messages)
