"""Hand-offs, and the specs and instructions that they are made of."""

import asyncio

import pytest

from yoagent import (
    Agent,
    AgentSpec,
    Allow,
    Ask,
    CompactionConfig,
    ConfigError,
    Deny,
    LimitError,
    Limits,
    ModelConfig,
    Session,
    StopReason,
    ToolContext,
    tool,
)
from yoagent.testing import MockProvider, call
from yoagent.toolkits import SubAgentTool

from support.checks import assert_balanced, results_in, scripted
from support.conversations import Bank, JsonStore, allow_all, helper, priced
from support.wire import claude, claude_says

TRANSFER = call("transfer_to_billing")


def spec(name, **options):
    return AgentSpec(ModelConfig.mock(), name=name, **{"system_prompt": f"Be {name}."} | options)


def prompts_of(agent):
    return [request.system_prompt for request in agent.mock.requests]


async def test_a_hand_off_changes_the_model_instructions_and_tools():
    billing = spec("billing", description="Refunds.", tools=[Bank().tool()]).replace(model=priced())
    agent = scripted(TRANSFER, "Hello.", "Still me.", name="front", handoffs=[billing])
    result = await agent.run("Refund me.")
    before, after = agent.mock.requests
    assert [it.name for it in before.tools] == ["transfer_to_billing"]
    assert "Refunds." in before.tools[0].description
    assert (after.model.id, after.system_prompt) == ("priced", "Be billing.")
    assert [it.name for it in after.tools] == ["pay"] and after.messages[0].text == "Refund me."
    assert result.agent_name == (await agent.run("Who?")).agent_name == "billing"
    assert (agent.spec.name, agent.model.id) == ("front", "priced")


async def test_who_is_active_holds_after_a_compaction_and_a_reload_until_a_reset(tmp_path):
    options = {"name": "front", "handoffs": [spec("billing")]}
    with Session.open(tmp_path / "chat.jsonl") as session:
        agent = scripted(TRANSFER, *["word " * 2_000] * 4, session=session, **options)
        for _ in range(4):
            await agent.run("Go on.")
        assert await agent.compact()
    with Session.open(tmp_path / "chat.jsonl") as session:
        agent = scripted("Hi.", "Hi.", session=session, **options)
        assert (await agent.run("Who?")).agent_name == "billing"
        agent.reset()
        assert (await agent.run("Who?")).agent_name == "front"


async def test_two_agents_can_name_each_other_and_the_first_ones_limits_stop_them():
    billing = spec("billing", handoffs=lambda: [front], limits=Limits(max_turns=None))
    mock = MockProvider([TRANSFER, call("transfer_to_front")] * 9)
    front = spec("front", handoffs=[billing], limits=Limits(max_turns=3), provider=mock)
    with pytest.raises(LimitError, match="max_turns"):
        await Agent.from_spec(front).run("Go.")
    assert [it.system_prompt for it in mock.requests] == ["Be front.", "Be billing.", "Be front."]


async def test_set_model_changes_the_active_agent_of_one_conversation():
    billing = spec("billing", handoffs=lambda: [front])
    mock = MockProvider(
        [TRANSFER, "Hi.", call("transfer_to_front"), TRANSFER, "Hi.", TRANSFER, "Hi."]
    )
    front = spec("front", handoffs=[billing], provider=mock)
    agent = Agent.from_spec(front)
    agent.set_model(priced("for front"))
    await agent.run("Go.")
    agent.set_model(priced("for billing"))
    await agent.run("Back and forth.")
    await Agent.from_spec(front).run("Go.")
    assert [request.model.id for request in mock.requests] == [
        *("for front", "mock"),
        *("for billing", "for front", "for billing"),
        *("mock", "mock"),
    ]


async def test_set_model_does_not_call_the_function_that_gives_the_hand_offs_again():
    made = []

    def handoffs():
        made.append(spec("billing"))
        return made[-1:]

    agent = scripted(TRANSFER, "Hi.", handoffs=handoffs)
    assert agent.spec.handoffs
    agent.set_model(priced())
    await agent.run("Go.")
    assert len(made) == 1


async def test_the_first_agents_extensions_keep_applying():
    class NoPayments:
        def before_tool(self, ctx, call):
            return Deny(f"Not {ctx.agent_name}.") if call.name == "pay" else None

    bank = Bank()
    options = {
        "handoffs": [spec("billing", tools=[bank.tool(False)])],
        "extensions": [NoPayments()],
    }
    result = await scripted(TRANSFER, call("pay", amount=1), "Oh.", **options).run("Go.")
    assert not bank.paid and "Not billing." in results_in(result.messages)[-1].text


@pytest.mark.parametrize("tool_execution", ["parallel", "sequential"])
@pytest.mark.parametrize("order", [1, -1])
async def test_a_call_beside_a_transfer_runs_with_its_own_agents_tool(tool_execution, order):
    fronts, billings = Bank(), Bank()
    options = {
        "tools": [fronts.tool()],
        "handoffs": [spec("billing", tools=[billings.tool()])],
        "tool_execution": tool_execution,
        "session": JsonStore(),
    }
    await scripted([TRANSFER, call("pay", amount=1)][::order], **options).run("Go.")
    agent = await scripted(call("pay", amount=2), "Done.", **options).load()
    await agent.resume(allow_all(agent))
    assert (await agent.resume(allow_all(agent))).agent_name == "billing"
    assert (fronts.paid, billings.paid) == ([1], [2])


async def test_only_the_first_transfer_of_a_reply_counts_and_a_denied_one_does_not():
    class Closed:
        def before_tool(self, ctx, call):
            return Deny("Closed.") if ctx.turn == 1 else None

    options = {"handoffs": [spec("billing"), spec("sales")], "extensions": [Closed()]}
    agent = scripted(TRANSFER, [call("transfer_to_sales"), TRANSFER], "Hi.", **options)
    result = await agent.run("Go.")
    assert [it.is_error for it in results_in(result.messages)] == [True, False, True]
    assert prompts_of(agent) == ["", "", "Be sales."]


@pytest.mark.parametrize("execution", ["parallel", "sequential", 2])
async def test_a_denied_transfer_leaves_the_way_open_for_the_next(execution):
    class Closed:
        def before_tool(self, ctx, call):
            return Deny("Closed.") if call.name == "transfer_to_legal" else None

    options = {"handoffs": [spec("legal"), spec("billing"), spec("sales")]}
    calls = [call("transfer_to_legal"), TRANSFER, call("transfer_to_sales")]
    agent = scripted(calls, "Hi.", extensions=[Closed()], tool_execution=execution, **options)
    result = await agent.run("Go.")
    assert [it.is_error for it in results_in(result.messages)] == [True, False, True]
    assert result.agent_name == "billing"


@pytest.mark.parametrize("is_allowed", [True, False])
async def test_a_transfer_that_is_queued_behind_a_held_one_counts_if_that_is_denied(is_allowed):
    class Asks:
        def before_tool(self, ctx, call):
            return Ask() if call.name == "transfer_to_sales" else None

    options = {"handoffs": [spec("billing"), spec("sales")], "session": JsonStore()}
    options |= {"extensions": [Asks()], "tool_execution": "sequential"}
    paused = await scripted([call("transfer_to_sales"), TRANSFER], **options).run("Go.")
    decisions = {paused.pending[0].id: Allow() if is_allowed else Deny("No.")}
    result = await scripted("Hi.", **options).resume(decisions)
    assert result.agent_name == ("sales" if is_allowed else "billing")


async def test_a_resumed_run_offers_the_same_transfer_tools_so_its_encoded_history_holds():
    agent = scripted(call("pay", amount=500), "Paid.", tools=[Bank().tool()], handoffs=[spec("b")])
    await agent.run("Pay.")
    await agent.resume(allow_all(agent))
    before, after = agent.mock.requests
    assert before.tools == after.tools and before.encoder_cache is after.encoder_cache


@pytest.mark.parametrize("moment", ["tool_start", "tool_end", "turn_end"])
async def test_after_an_abort_the_active_agent_is_the_one_that_the_model_was_told(moment):
    class Abort:
        def on_event(self, ctx, event):
            if event.type == moment:
                ctx.cancel.cancel()

    options = {"handoffs": [spec("billing")], "session": JsonStore()}
    agent = scripted(TRANSFER, extensions=[Abort()], **options)
    aborted = await agent.run("Go.")
    assert aborted.stop_reason is StopReason.ABORTED
    assert_balanced(agent.seen.events)
    active = None if results_in(aborted.messages)[0].is_error else "billing"
    assert aborted.agent_name == (await scripted("Hi.", **options).resume()).agent_name == active


async def test_a_sub_agent_hands_off_by_itself_and_that_holds_through_a_pause():
    bank = Bank()
    billing = spec("billing", tools=[bank.tool()])

    def reloaded(*own, inner):
        return scripted(
            *own, name="front", tools=[helper(*inner, handoffs=[billing])], session=store
        )

    store = JsonStore()
    await reloaded(call("helper", task="Pay."), inner=[TRANSFER, call("pay", amount=1)]).run("Go.")
    agent = await reloaded("Done.", inner=[lambda request: request.system_prompt]).load()
    result = await agent.resume(allow_all(agent))
    assert bank.paid == [1] and results_in(result.messages)[0].text == "Be billing."
    assert result.agent_name == "front"


async def test_a_conversation_whose_agent_is_gone_goes_on_with_the_first(caplog):
    store = JsonStore()
    await scripted(TRANSFER, "Hi.", handoffs=[spec("billing")], session=store).run("Go.")
    assert (await scripted("Hi.", name="front", session=store).run("Who?")).agent_name == "front"
    assert "billing" in caplog.text


BASE = spec("base")
CLASHES = {
    "twice": lambda: {"handoffs": [spec("billing"), spec("billing")]},
    "its own": lambda: {"name": "billing", "handoffs": [spec("billing")]},
    "a tool's": lambda: {
        "handoffs": [spec("billing")],
        "tools": [tool(lambda: None, name="transfer_to_billing")],
    },
    "from a function": lambda: {"handoffs": lambda: [spec("billing"), spec("billing")]},
    "further on": lambda: {"handoffs": [spec("billing"), spec("b", handoffs=[spec("billing")])]},
    "copies of one spec": lambda: {
        "handoffs": [
            BASE.replace(name="billing"),
            spec("b", handoffs=[BASE.replace(name="billing", system_prompt="Other.")]),
        ]
    },
    "in a sub-agent": lambda: {"tools": [helper(**CLASHES["further on"]())]},
}


@pytest.mark.parametrize("clash", CLASHES)
async def test_a_hand_off_to_a_name_that_is_taken_is_refused_before_anything_happens(clash):
    store = JsonStore()
    with pytest.raises(ConfigError, match="billing"):
        await scripted("Hi.", session=store, **CLASHES[clash]()).run("Go.")
    assert not store.rows


@pytest.mark.parametrize("target", [spec(None), spec("two words"), "billing"])
def test_a_hand_off_needs_a_spec_with_a_usable_name(target):
    with pytest.raises(ConfigError, match="name|AgentSpec"):
        spec("front", handoffs=[target])


async def test_instructions_are_written_once_for_each_run_and_each_hand_off():
    written = []

    async def write(ctx):
        written.append(ctx.agent_name)
        return f"{ctx.agent_name} for {ctx.deps}, number {len(written)}"

    billing = spec("billing", system_prompt=write, tools=[Bank().tool(False)])
    pay = call("pay", amount=1)
    options = {"system_prompt": ["Rules.", write, lambda ctx: None], "handoffs": [billing]}
    agent = scripted(pay, TRANSFER, pay, "Hi.", "Hi.", name="front", deps="Ada", **options)
    await agent.run("Go.")
    await agent.run("Again.")
    assert prompts_of(agent) == [
        *["Rules.\n\nfront for Ada, number 1"] * 2,
        *["billing for Ada, number 2"] * 2,
        "billing for Ada, number 3",
    ]


async def test_the_strings_before_a_function_are_cached_apart_and_nothing_is_stored(server):
    server.otherwise, store = claude_says("Hi."), JsonStore()
    system_prompt = ["Rules.", "More.", lambda ctx: f"For {ctx.deps}.", "Last."]
    shared = AgentSpec(claude(server.url), system_prompt=system_prompt, api_key="k")
    for user in "Ada", "Bob":
        await Agent.from_spec(shared, deps=user, session=store).run("Go.")
    ada, bob = (request.json["system"] for request in server.requests)
    assert ada[0] == bob[0] and "cache_control" in ada[0] and "Rules.\n\nMore." in ada[0]["text"]
    assert "For Bob.\n\nLast." in bob[1]["text"] and "For Ada" not in store.text


async def test_a_sub_agents_instructions_get_the_deps_of_the_run_that_resumes_it():
    echo = lambda request: request.system_prompt  # noqa: E731
    options = {"system_prompt": lambda ctx: f"For {ctx.deps}.", "tools": [Bank().tool()]}
    options = {"tools": [helper(call("pay", amount=1), echo, **options)], "session": JsonStore()}
    await scripted(call("helper", task="Pay."), deps="Ada", **options).run("Go.")
    agent = await scripted("Done.", deps="Bob", **options).load()
    assert results_in((await agent.resume(allow_all(agent))).messages)[0].text == "For Bob."


async def test_instructions_that_hang_can_be_aborted_and_others_must_be_text():
    async def hang(ctx):
        agent.abort()
        await asyncio.Future()

    agent = scripted(system_prompt=hang)
    assert (await agent.run("Go.")).stop_reason is StopReason.ABORTED
    assert_balanced(agent.seen.events)
    with pytest.raises(ConfigError, match="must return text, not 7"):
        await scripted(system_prompt=lambda ctx: 7).run("Go.")


async def test_one_spec_serves_many_conversations_at_once():
    async def whoami(ctx: ToolContext[int]) -> int:
        await asyncio.sleep(0)
        return ctx.deps

    def reply(request):
        last = request.messages[-1]
        return last.text if last.role == "tool_result" else call("whoami")

    shared = spec("a", tools=[whoami], provider=MockProvider([reply] * 40))
    runs = [Agent.from_spec(shared, deps=number).run("Who?") for number in range(20)]
    assert [result.text for result in await asyncio.gather(*runs)] == [str(n) for n in range(20)]


def test_a_spec_is_frozen_and_a_copy_keeps_every_other_option():
    tools, compaction = [Bank().tool()], CompactionConfig(threshold=0.5)
    original = spec("a", tools=tools, compaction=compaction, cache=False, api_key="secret")
    tools.clear()
    with pytest.raises(AttributeError, match=r"replace\(temperature="):
        original.temperature = 1
    copy = original.replace(temperature=1)
    assert (original.temperature, copy.temperature) == (None, 1)
    assert (len(copy.tools), copy.compaction, copy.cache.enabled) == (1, compaction, False)
    assert spec("a", compaction=False).replace(name="b").compaction is None
    assert "secret" not in f"{original!r} {vars(original)}"


async def test_a_spec_becomes_a_sub_agent_under_its_name_and_description():
    clerk = spec("clerk", description="Files things.", provider=MockProvider(["Filed."]))
    agent = scripted(call("clerk", task="File."), "Done.", tools=[SubAgentTool(clerk)])
    assert results_in((await agent.run("Go.")).messages)[0].text == "Filed."
    assert agent.mock.requests[0].tools[0].description == "Files things."
