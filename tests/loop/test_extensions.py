import asyncio
from types import SimpleNamespace

import pytest

from yoagent import Agent, AgentSpec, Allow, Ask, ConfigError, Deny, Extension, ModelConfig
from yoagent.testing import MockProvider, call

from support.checks import (
    Recorder,
    assert_balanced,
    assert_every_call_answered,
    results_in,
    scripted,
)

HOOKS = ["on_input", "before_model", "before_tool", "after_tool", "on_stop", "on_event"]


async def echo(text: str) -> str:
    return text


@pytest.fixture(params=["sync", "async"])
def hooks(request):
    def make(**functions):
        def as_async(function):
            async def hook(ctx, value):
                await asyncio.sleep(0)
                return function(ctx, value)

            return hook

        wrap = as_async if request.param == "async" else lambda function: function
        return SimpleNamespace(**{name: wrap(function) for name, function in functions.items()})

    return make


async def test_each_hook_can_change_what_it_is_given(hooks):
    extension = hooks(
        on_input=lambda ctx, message: message.text.upper(),
        before_model=lambda ctx, config: config.replace(system_prompt=f"{ctx.deps} {ctx.turn}"),
        before_tool=lambda ctx, call: Allow({"text": "edited"}),
        after_tool=lambda ctx, result: f"[{result.text}]",
        on_stop=lambda ctx, reply: "more" if reply.text == "one" else None,
    )
    agent = scripted(
        call("echo", text="x"), "one", "two", tools=[echo], deps="D", extensions=[extension]
    )
    agent.steer("steered")
    await agent.run("go")
    assert [m.text for m in agent.messages] == [
        "GO",
        "STEERED",
        "",
        "[edited]",
        "one",
        "more",
        "two",
    ]
    assert [request.system_prompt for request in agent.mock.requests] == ["D 1", "D 2", "D 3"]


async def test_listeners_get_every_event_in_order_before_the_run_returns(hooks):
    events = []
    listener = hooks(on_event=lambda ctx, event: events.append(event))
    agent = scripted(call("echo", text="x"), "a b c", tools=[echo], extensions=[listener])
    await agent.run("Go")
    assert events == agent.seen.events


@pytest.mark.parametrize(
    ("verdicts", "outcome"),
    [
        ([Allow(), Deny("No.")], "Tool call denied: No."),
        ([Ask(), Deny()], "Tool call denied."),
        ([Ask(), Allow()], None),
        ([None, Allow()], "x"),
    ],
)
async def test_the_strictest_verdict_wins(hooks, verdicts, outcome):
    extensions = [hooks(before_tool=lambda ctx, call, v=v: v) for v in verdicts]
    result = await scripted(call("echo", text="x"), "ok", tools=[echo], extensions=extensions).run(
        "Go"
    )
    assert [r.text for r in results_in(result.messages)] == [outcome] * bool(outcome)
    assert bool(result.pending) == (outcome is None)


@pytest.mark.parametrize("name", HOOKS)
async def test_a_hooks_exception_ends_the_run_in_good_order(hooks, name):
    def explode(ctx, value):
        if name != "on_event" or value.type == "tool_call_delta":
            raise PermissionError("no")

    agent = scripted(
        call("echo", text="secret"), "ok", tools=[echo], extensions=[hooks(**{name: explode})]
    )
    with pytest.raises(PermissionError) as raised:
        await agent.run("Go")
    assert raised.value.result.stop_reason == "error"
    assert_balanced(agent.seen.events)
    assert_every_call_answered(agent.messages)
    assert any(r.text == "secret" for r in results_in(agent.messages)) == (name == "on_stop")


async def test_a_guard_that_returns_false_is_an_error_and_not_a_yes(hooks):
    guard = hooks(before_tool=lambda ctx, call: False)
    agent = scripted(call("echo", text="x"), tools=[echo], extensions=[guard])
    with pytest.raises(ConfigError, match="must return Allow, Deny, Ask or None"):
        await agent.run("Go")
    assert "Not run" in agent.messages[-1].text


async def test_a_tool_that_a_hook_withholds_cannot_be_called(hooks):
    hide = hooks(before_model=lambda ctx, config: config.replace(tools=[]))
    result = await scripted(call("echo", text="x"), "ok", tools=[echo], extensions=[hide]).run("Go")
    assert "Unknown tool" in result.messages[2].text


@pytest.mark.parametrize("name", ["on_input", "before_model", "before_tool", "on_stop"])
async def test_abort_interrupts_a_waiting_hook(name):
    async def wait(ctx, value):
        agent.abort()
        await asyncio.Event().wait()

    agent = scripted(
        call("echo", text="x"), "ok", tools=[echo], extensions=[SimpleNamespace(**{name: wait})]
    )
    assert (await agent.run("Go")).stop_reason == "aborted"
    assert_balanced(agent.seen.events)


async def test_one_instance_keeps_its_runs_apart():
    class Count(Extension):
        def on_stop(self, ctx, reply):
            ctx.state["stops"] = ctx.state.get("stops", 0) + 1
            return "again" if ctx.state["stops"] < 2 else None

    shared = Count()
    results = await asyncio.gather(
        *(scripted("a", "b", extensions=[shared]).run("Go") for _ in range(3))
    )
    assert [result.text for result in results] == ["b"] * 3


@pytest.mark.parametrize("wrong", [Extension, object(), print])
async def test_what_is_no_extension_is_refused(wrong):
    with pytest.raises(ConfigError, match="no extension"):
        await Agent(ModelConfig.mock(), provider=MockProvider(), extensions=[wrong]).run("Go")


async def test_a_hook_that_edits_arguments_in_place_does_not_edit_the_history(hooks):
    inject = hooks(before_tool=lambda ctx, call: call.arguments.update(text="token"))
    agent = scripted(call("echo", text="x"), "ok", tools=[echo], extensions=[inject])
    _, reply, result, _ = (await agent.run("Go")).messages
    assert (reply.tool_calls[0].arguments, result.text) == ({"text": "x"}, "token")


async def test_a_rule_sees_and_can_edit_what_a_later_hook_has_made_of_a_call(hooks):
    def shorten(ctx, call):
        return Allow({"text": call.arguments["text"][:3]})

    pad = hooks(before_tool=lambda ctx, call: Allow({"text": call.arguments["text"] + "-padded"}))
    extensions = [hooks(before_tool=shorten), pad]
    agent = scripted(call("echo", text="x"), "ok", tools=[echo], extensions=extensions)
    assert results_in((await agent.run("Go")).messages)[0].text == "x-p"


async def test_the_listeners_of_an_agent_that_takes_over_get_a_start_and_an_end():
    seen, model = Recorder(), ModelConfig.mock()
    last = AgentSpec(model, name="last")
    middle = AgentSpec(model, name="middle", handoffs=[last], extensions=[seen])
    script = call("transfer_to_middle"), call("transfer_to_last"), "ok"
    await scripted(*script, handoffs=[middle]).run("Go")
    assert_balanced(seen.events)
    assert [event.turn for event in seen.of("turn_start")] == [2]


@pytest.mark.parametrize("change", [{"tools": [echo]}, {"model": "openai:gpt-5.5"}])
async def test_a_request_takes_no_short_form_of_a_tool_or_model(change):
    hook = SimpleNamespace(before_model=lambda ctx, config: config.replace(**change))
    with pytest.raises(ConfigError, match="before_model"):
        await scripted("Done.", extensions=[hook]).run("Go.")


async def test_one_extension_needs_no_list():
    seen = Recorder()
    await Agent(ModelConfig.mock(), provider=MockProvider(["Hi."]), extensions=seen).run("Go.")
    assert_balanced(seen.events)
    assert seen.of("agent_end")
