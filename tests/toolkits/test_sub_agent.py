import asyncio

import pytest

from yoagent import (
    AssistantMessage,
    AuthError,
    ConfigError,
    Deny,
    LimitError,
    Limits,
    ModelConfig,
    RateLimitedError,
    StopReason,
    ToolContext,
    Usage,
)
from yoagent.loop import Toolset
from yoagent.models import CostConfig
from yoagent.testing import MockProvider, call
from yoagent.toolkits import SubAgentTool

from support.checks import (
    QUICK,
    Recorder,
    assert_balanced,
    assert_every_call_answered,
    results_in,
    scripted,
    until,
)
from support.wire import claude, claude_says

PRICED = ModelConfig.mock(cost=CostConfig(input=1e6, output=1e6))  # a dollar a token
ASK = call("helper", task="Do it.")


def helper(*script, name="helper", **options):
    options = {"provider": MockProvider(script), "retry": QUICK} | options
    return SubAgentTool(name, PRICED, **options)


def costing(tokens, *content, **fields):
    return AssistantMessage(content, usage=Usage(input=tokens), **fields)


async def look() -> str:
    return "secret"


async def delegate(sub, **options):
    """The sub-agent's result, and the parent's."""
    agent = scripted(ASK, "Done.", model=PRICED, tools=[sub], **options)
    result = await agent.run("Go.")
    assert result.text == "Done."
    assert_balanced(agent.seen.events)
    [answer] = results_in(result.messages)
    return answer, result


async def test_each_call_has_a_fresh_history_and_its_own_prompt_and_tools():
    mock = MockProvider(["One.", "Two."])
    sub = helper(provider=mock, system_prompt="Help.", tools=[look])
    again = call("helper", task="Again.")
    agent = scripted(ASK, again, "Done.", system_prompt="Lead.", tools=[sub])
    assert [r.text for r in results_in((await agent.run("Go.")).messages)] == ["One.", "Two."]
    assert [[m.text for m in r.messages] for r in mock.requests] == [["Do it."], ["Again."]]
    assert {(r.system_prompt, *[t.name for t in r.tools]) for r in mock.requests} == {
        ("Help.", "look")
    }
    assert list(sub.parameters["properties"]) == sub.parameters["required"] == ["task"]


async def test_calls_to_one_sub_agent_run_at_once():
    together = asyncio.Barrier(3)

    async def echo(request):
        await asyncio.wait_for(together.wait(), 10)
        return request.messages[0].text

    calls = [call("helper", task=task) for task in "abc"]
    result = await scripted(calls, "Done.", tools=[helper(echo, echo, echo)]).run("Go.")
    assert [r.text for r in results_in(result.messages)] == ["a", "b", "c"]


async def test_deps_go_down_and_progress_comes_up():
    async def who(context: ToolContext) -> str:
        context.progress(f"I am {context.deps}")
        return "ok"

    inner = helper(call("who"), ["Half", RateLimitedError()], "Whole.", name="inner", tools=[who])
    seen = Recorder()
    await delegate(
        helper(call("inner", task="x"), "The end.", tools=[inner]), deps="Ada", extensions=[seen]
    )
    assert "".join(event.text for event in seen.of("tool_update")) == (
        "\n[inner]\n\n[who]\nI am AdaHalf\n[trying again]\nWhole.The end."
    )
    assert "".join(event.delta for event in seen.of("text_delta")) == "Done."


async def test_a_slow_consumer_holds_parallel_children_back_and_then_gets_everything():
    calls = [call("helper", task=task) for task in "abc"]
    seen = Recorder()
    agent = scripted(calls, "Done.", tools=[helper(*["word " * 600] * 3, extensions=[seen])])
    async with asyncio.timeout(30), agent.stream("Go.") as run:
        for _ in range(5000):
            await asyncio.sleep(0)
        assert 0 < len(seen.of("text_delta")) < 1800
        events = [event async for event in run]
    assert sum(event.type == "tool_update" for event in events) == 1800
    assert_balanced(events)


async def test_spend_is_in_the_metadata_and_the_parents_result_at_every_level():
    inner = helper(costing(100, "Deep."), name="inner")
    sub = helper(costing(10, call("inner", task="x")), costing(1, "Ok."), tools=[inner])
    answer, result = await delegate(sub)
    spent = answer.metadata["sub_agent"]
    assert (spent["status"], spent["cost_usd"]) == ("finished", 111)
    assert Usage(**spent["usage"]) == result.usage == Usage(input=111)
    assert result.cost_usd == 111


async def test_an_unknown_price_makes_the_parents_cost_unknown():
    sub = SubAgentTool("helper", ModelConfig.mock(), provider=MockProvider([costing(1, "Ok.")]))
    answer, result = await delegate(sub)
    assert answer.metadata["sub_agent"]["cost_usd"] is result.cost_usd is None


@pytest.mark.parametrize(
    ("last", "words"),
    [
        (AuthError("Bad key.", usage=Usage(input=2)), "failed: AuthError: Bad key."),
        (costing(2, "No.", stop_reason="refusal"), "refused the task. No."),
        (costing(2), "no answer"),
        (costing(2, " \n"), "no answer"),
        (costing(2, "Half", stop_reason="error", error_message="Broke."), "Broke."),
    ],
)
async def test_a_failure_is_an_error_result_that_still_counts_its_spend(last, words):
    again = AssistantMessage([], cost_usd=0.0)  # an empty reply is asked for once more
    script = costing(5, "Hm.", call("look")), last, again
    answer, result = await delegate(helper(*script, tools=[look]))
    assert answer.is_error and words in answer.text
    assert answer.metadata["sub_agent"]["status"] == "failed"
    assert answer.metadata["sub_agent"]["cost_usd"] == result.cost_usd == 7


async def test_l8_a_sub_agent_that_a_guard_stops_is_an_error_even_if_it_had_spoken():
    class Guard:
        def before_tool(self, ctx, call):
            if ctx.turn == 2:
                raise LimitError("It is looping.")

    sub = helper(*[["All done!", call("look")]] * 2, tools=[look], extensions=[Guard()])
    answer, _ = await delegate(sub)
    assert answer.is_error and "looping" in answer.text and "All done" not in answer.text


async def hang() -> str:
    await asyncio.Event().wait()


@pytest.mark.parametrize(
    ("limit", "value", "step"),
    [("max_turns", 2, "look"), ("max_total_tokens", 10, "look"), ("max_duration", 0.5, "hang")],
)
async def test_a_limit_gives_the_partial_answer_marked_as_unfinished(limit, value, step):
    script = costing(5, "So far: 3.", call("look")), costing(5, call(step))
    answer, _ = await delegate(helper(*script, tools=[look, hang], limits=Limits(**{limit: value})))
    assert not answer.is_error and answer.metadata["sub_agent"]["status"] == "unfinished"
    assert answer.text.startswith(f"[Unfinished: the sub-agent reached {limit}.")
    assert answer.text.endswith("\nSo far: 3.")


async def test_an_answer_that_was_cut_off_is_unfinished():
    answer, _ = await delegate(helper(costing(1, "The ans", stop_reason="length")))
    assert answer.text.startswith("[Unfinished") and answer.text.endswith("The ans")


async def test_ten_turns_by_default_and_a_limit_with_nothing_said_is_an_error():
    mock = MockProvider([call("look")] * 20)
    answer, _ = await delegate(helper(provider=mock, tools=[look]))
    assert answer.is_error and "max_turns" in answer.text and len(mock.requests) == 10


@pytest.mark.parametrize(("options", "depth"), [({}, 3), ({"max_depth": 1}, 1)])
async def test_a_sub_agent_that_calls_itself_stops_at_the_depth_limit(options, depth):
    class Itself(Toolset):
        async def list_tools(self, ctx):
            return [sub]

    def reply(request):
        last = request.messages[-1]
        return f">{last.text}" if last.role == "tool_result" else ASK

    sub = helper(*[reply] * 20, tools=[Itself()], **options)
    answer, _ = await delegate(sub)
    assert answer.text.startswith(">" * depth + f"Not run: sub-agents may nest only {depth} deep")


@pytest.mark.parametrize("how", ["abort", "cancel"])
@pytest.mark.parametrize("where", ["tool", "model"])
async def test_stopping_the_parent_stops_a_child_two_levels_down(how, where):
    marks, seen = [], Recorder()

    async def block(request=None):
        marks.append("in")
        try:
            await hang()
        finally:
            marks.append("out")

    second = call("block") if where == "tool" else block
    inner = helper(
        costing(5, call("look")), second, name="inner", tools=[look, block], extensions=[seen]
    )
    agent = scripted(ASK, model=PRICED, tools=[helper(call("inner", task="x"), tools=[inner])])
    tasks_before = asyncio.all_tasks()
    task = asyncio.ensure_future(agent.run("Go."))
    await until(lambda: marks)
    if how == "abort":
        agent.abort()
        assert (await task).stop_reason is StopReason.ABORTED
    else:
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
    assert marks == ["in", "out"] and asyncio.all_tasks() == tasks_before
    [answer] = results_in(agent.messages)
    assert answer.is_error and "interrupted" in answer.text
    assert answer.metadata["sub_agent"]["cost_usd"] == agent.seen.events[-1].cost_usd == 5
    assert_balanced(seen.events)
    assert_balanced(agent.seen.events)


async def test_an_abort_at_any_event_of_a_child_leaves_both_runs_whole():
    class AbortAt(Recorder):
        def on_event(self, ctx, event):
            super().on_event(ctx, event)
            if len(self.events) == moment:
                agent.abort()

    for moment in range(1, 21):
        seen = AbortAt()
        sub = helper(["Let me see.", call("look")], "It is so.", tools=[look], extensions=[seen])
        agent = scripted(ASK, "Done.", tools=[sub])
        assert (await agent.run("Go.")).stop_reason is StopReason.ABORTED, moment
        assert_balanced(seen.events)
        assert_balanced(agent.seen.events)
        assert_every_call_answered(agent.messages)


async def test_the_parents_rules_apply_two_levels_down():
    ran = []

    async def erase() -> str:
        ran.append("erase")

    class Rules:
        def before_tool(self, ctx, call):
            return Deny("Never.") if call.name == "erase" else None

        def after_tool(self, ctx, result):
            return result.text.replace("secret", "***")

    mock = MockProvider([[call("erase"), call("look")], "Ok."])
    inner = helper(name="inner", provider=mock, tools=[erase, look])
    await delegate(helper(call("inner", task="x"), "Ok.", tools=[inner]), extensions=[Rules()])
    told = [r.text for r in results_in(mock.requests[1].messages)]
    assert told == ["Tool call denied: Never.", "***"] and not ran


async def crash() -> str:
    raise RuntimeError("password")


async def test_the_parents_tool_errors_hold_inside():
    mock = MockProvider([call("crash"), "Ok."])
    await delegate(helper(provider=mock, tools=[crash]), tool_errors="hide")
    assert mock.requests[1].messages[-1].text == "RuntimeError"

    agent = scripted(ASK, tools=[helper(call("crash"), tools=[crash])], tool_errors="raise")
    with pytest.raises(RuntimeError, match="password") as raised:
        await agent.run("Go.")
    assert raised.value.result.messages == agent.messages


@pytest.mark.parametrize("arguments", [{}, {"task": " "}, {"task": ["a"]}])
async def test_a_bad_task_is_an_error_that_the_model_can_act_on(arguments):
    result = await scripted(call("helper", **arguments), "Done.", tools=[helper()]).run("Go.")
    [answer] = results_in(result.messages)
    assert answer.is_error and answer.text.startswith("Invalid arguments: `task`")


@pytest.mark.parametrize("options", [{"max_depth": 0}, {"name": "a b"}, {"tool_execution": "x"}])
def test_a_bad_option_is_refused_at_once(options):
    with pytest.raises(ConfigError):
        helper(**options)


async def test_keys_are_looked_up_as_on_agent_and_never_taken_from_the_parent(server, monkeypatch):
    server.answer(claude_says("One."), claude_says("Two."))
    monkeypatch.setenv("ANTHROPIC_API_KEY", "from-environment")
    sub = SubAgentTool.from_config("helper", claude(server.url))
    assert (await delegate(sub, api_key={"anthropic": "parents"}))[0].text == "One."
    assert (await delegate(sub.with_api_key("given")))[0].text == "Two."
    assert [r.headers["x-api-key"] for r in server.requests] == ["from-environment", "given"]
    assert repr(sub) == "SubAgentTool('helper')"


async def test_it_can_be_run_with_no_parent():
    assert (await helper("Alone.").run({"task": "x"})).content[0].text == "Alone."
