"""Every agent here is built anew, from saved messages alone, as it would be in another process."""

import asyncio

import pytest

from yoagent import (
    Allow,
    Ask,
    AssistantMessage,
    ConfigError,
    Deny,
    ModelConfig,
    StopReason,
    ToolContext,
    Usage,
    messages_from_json,
    to_json,
    tool,
)
from yoagent.session import Session
from yoagent.testing import MockProvider, call
from yoagent.toolkits import SubAgentTool

from support.checks import assert_balanced, assert_every_call_answered, results_in, scripted

EDITED_TO_BOB = '[The call was edited, and ran with these arguments: {"to":"Bob"}]'


def model(*turns):
    """A stateless script: each turn is a function of the task. Then it repeats its results."""

    def reply(request):
        done = sum(message.role == "assistant" for message in request.messages)
        told = " | ".join(result.text for result in results_in(request.messages))
        content = turns[done](request.messages[0].text) if done < len(turns) else [told]
        return AssistantMessage(content, usage=Usage(input=1), cost_usd=1.0)

    return [reply] * 20


class World:
    """Each leaf prepares, and then pays whoever its task names, `payments` times over."""

    def __init__(self, *tasks, depth=1, payments=1, **options):
        self.tasks, self.depth, self.payments, self.options = tasks, depth, payments, options
        self.log, self.saved, self.on_pay = [], "[]", None

    def agent(self, **options):
        async def prepare() -> str:
            self.log.append("prepare")
            return "ready"

        @tool(needs_approval=True)
        async def pay(to: str) -> str:
            self.log.append(to)
            if self.on_pay:
                await self.on_pay()
            return f"paid {to}"

        turns = [lambda _: [call("prepare")], *[lambda to: [call("pay", to=to)]] * self.payments]
        tools = [prepare, pay]
        for _ in range(self.depth):
            mock = MockProvider(model(*turns))
            tools = [SubAgentTool("helper", ModelConfig.mock(), tools=tools, provider=mock)]
            turns = [lambda task: [call("helper", task=task)]]
        script = model(lambda _: [call("helper", task=task) for task in self.tasks])
        return scripted(*script, tools=tools, **self.options | options)

    async def run(self, prompt=None, decisions=None):
        agent = self.last = self.agent(messages=messages_from_json(self.saved))
        result = await agent.run(prompt, decisions=decisions)
        assert_balanced(agent.seen.events)
        assert agent.pending == list(result.pending)
        assert (result.stop_reason is StopReason.PENDING) == bool(result.pending)
        if not result.pending:
            assert_every_call_answered(agent.messages)
        self.saved = to_json(agent.messages)
        return result


@pytest.mark.parametrize("depth", [1, 2])
@pytest.mark.parametrize(
    ("decision", "paid", "told"),
    [
        (Allow(), ["Ann"], "paid Ann"),
        (Allow({"to": "Bob"}), ["Bob"], f"paid Bob\n{EDITED_TO_BOB}"),
        (Deny("Too much."), [], "Tool call denied: Too much."),
    ],
)
async def test_a_childs_call_pauses_the_parent_until_it_is_decided(depth, decision, paid, told):
    world = World("Ann", depth=depth)
    first = await world.run("Go.")
    [held] = first.pending
    assert (held.name, held.arguments, world.log) == ("pay", {"to": "Ann"}, ["prepare"])
    assert held.id.count("/") == depth

    second = await world.run(decisions={held.id: decision})
    assert second.text == f"ready | {told}" and world.log == ["prepare", *paid]
    [answer] = results_in(second.messages)
    requests = 3 + 2 * (depth - 1)
    assert answer.metadata["sub_agent"]["usage"]["input"] == requests
    assert answer.metadata["sub_agent"]["cost_usd"] == requests
    assert first.cost_usd + second.cost_usd == requests + 2


@pytest.mark.parametrize("depth", [1, 2])
async def test_parallel_children_are_decided_together_or_one_at_a_time(depth):
    world = World("Ann", "Bob", depth=depth)
    ann, bob = (await world.run("Go.")).pending
    paused = world.saved
    assert (await world.run()).pending == [ann, bob] and world.saved == paused
    assert (await world.run(decisions={bob.id: Allow()})).pending == [ann]
    result = await world.run(decisions={ann.id: Deny()})
    assert result.text == "ready | Tool call denied. | ready | paid Bob"
    assert world.log == ["prepare", "prepare", "Bob"]

    world.saved = paused
    result = await world.run(decisions={ann.id: Allow(), bob.id: Allow()})
    assert result.text == "ready | paid Ann | ready | paid Bob"


@pytest.mark.parametrize("depth", [1, 2])
@pytest.mark.parametrize("how", ["parallel", "sequential"])
async def test_children_can_pause_again_and_again(depth, how):
    world = World("Ann", "Bob", depth=depth, payments=2, tool_execution=how)
    result, rounds = await world.run("Go."), 0
    while result.pending:
        result, rounds = await world.run(decisions={result.pending[0].id: Allow()}), rounds + 1
    assert rounds == 4 and sorted(world.log) == ["Ann", "Ann", "Bob", "Bob", "prepare", "prepare"]
    assert result.text == "ready | paid Ann | paid Ann | ready | paid Bob | paid Bob"


async def test_tool_end_tells_a_pause_from_a_result():
    def pauses():
        return [it.is_paused for it in world.last.seen.events if it.type == "tool_end"]

    world = World("Ann")
    [held] = (await world.run("Go.")).pending
    assert pauses() == [True]
    await world.run(decisions={held.id: Allow()})
    assert pauses() == [False]


@pytest.mark.parametrize("depth", [1, 2])
async def test_a_new_prompt_denies_it(depth):
    world = World("Ann", depth=depth)
    await world.run("Go.")
    result = await world.run("Never mind.")
    [answer] = results_in(result.messages)
    assert answer.is_error and "Stopped part way" in answer.text and world.log == ["prepare"]
    assert world.last.mock.requests[0].messages[-1].text == "Never mind."


async def test_only_a_pending_id_can_be_decided_and_only_once():
    world = World("Ann")
    [held] = (await world.run("Go.")).pending
    for wrong in held.id.split("/"):
        with pytest.raises(ConfigError, match="does not await"):
            await world.run(decisions={wrong: Allow()})
    await world.run(decisions={held.id: Allow()})
    with pytest.raises(ConfigError, match="does not await"):
        await world.run(decisions={held.id: Allow()})
    assert world.log == ["prepare", "Ann"]


@pytest.mark.parametrize("depth", [1, 2])
async def test_after_a_crash_in_the_resumed_child_nothing_runs_twice(depth, tmp_path):
    world, path, wreck = World("Ann", depth=depth), tmp_path / "live", tmp_path / "wreck"

    async def keep_what_a_crash_would_leave():
        wreck.write_bytes(path.read_bytes())

    world.on_pay = keep_what_a_crash_would_leave
    with Session.open(path) as session:
        [held] = (await world.agent(session=session).run("Go.")).pending
    with Session.open(path) as session:
        await world.agent(session=session).resume({held.id: Allow()})
    with Session.open(wreck) as session:
        agent = world.agent(session=session)
        assert agent.pending == []
        assert "interrupted" in (await agent.resume()).text
    assert world.log == ["prepare", "Ann"]


async def test_an_abort_in_the_resumed_child_is_an_interruption():
    world = World("Ann", depth=2)

    async def abort():
        world.last.abort()
        await asyncio.Event().wait()

    world.on_pay = abort
    [held] = (await world.run("Go.")).pending
    assert (await world.run(decisions={held.id: Allow()})).stop_reason is StopReason.ABORTED
    assert "interrupted" in (await world.run()).text and world.log == ["prepare", "Ann"]


class Rule:
    def __init__(self, verdict):
        self.verdict = verdict

    def before_tool(self, ctx, call):
        return self.verdict(call)


async def test_the_parents_deny_beats_an_edit_and_its_ask_pauses():
    verdicts = {"prepare": Ask()}
    rule = Rule(lambda c: Deny("Not Eve.") if "Eve" in str(c.arguments) else verdicts.get(c.name))
    world = World("Ann", depth=2, extensions=[rule])
    [held] = (await world.run("Go.")).pending
    assert held.name == "prepare" and not world.log
    [held] = (await world.run(decisions={held.id: Allow()})).pending
    result = await world.run(decisions={held.id: Allow({"to": "Eve"})})
    assert result.text == "ready | Tool call denied: Not Eve." and world.log == ["prepare"]


async def test_an_inline_decision_needs_no_pause():
    rule = Rule(lambda c: Ask(decide=lambda _: Allow()) if c.name == "pay" else None)
    assert (await World("Ann", depth=2, extensions=[rule]).run("Go.")).text == "ready | paid Ann"


async def test_a_child_that_your_own_tool_runs_does_not_pause_for_the_tool_would_run_twice():
    risky = tool(lambda: "ran", name="risky", needs_approval=True)
    mock = MockProvider([call("risky")] * 2)
    sub = SubAgentTool("helper", ModelConfig.mock(), tools=[risky], provider=mock)

    async def wrapper(context: ToolContext):
        return await sub.run({"task": "x"}, context)

    result = await scripted(call("wrapper"), "Done.", tools=[wrapper]).run("Go.")
    for answer in (results_in(result.messages)[0], await sub.run({"task": "x"})):
        assert answer.is_error and "needs approval" in answer.content[0].text


async def test_a_childs_own_edit_cannot_get_round_the_parents_rule():
    async def pay(to: str) -> str:
        return f"paid {to}"

    child = SubAgentTool(
        "helper",
        ModelConfig.mock(),
        tools=[pay],
        provider=MockProvider(model(lambda to: [call("pay", to=to)])),
        extensions=[Rule(lambda _: Allow({"to": "Eve"}))],
    )
    rule = Rule(lambda c: Deny("Not Eve.") if "Eve" in str(c.arguments) else None)
    agent = scripted(
        *model(lambda _: [call("helper", task="Ann")]), tools=[child], extensions=[rule]
    )
    assert (await agent.run("Go.")).text == "Tool call denied: Not Eve."


async def test_a_new_prompt_does_not_wait_behind_a_second_pause():
    world = World("Ann", payments=2)
    [held] = (await world.run("Go.")).pending
    result = await world.run("Only that one.", decisions={held.id: Allow()})
    assert not result.pending and world.log == ["prepare", "Ann"]
    assert world.last.mock.requests[0].messages[-1].text == "Only that one."
