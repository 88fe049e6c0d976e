"""Limits and budgets count everything, through pauses, sub-agents and silent servers."""

import asyncio
import json

import pytest

from yoagent import (
    Agent,
    AssistantMessage,
    CompactionConfig,
    ConfigError,
    CostConfig,
    LimitError,
    Limits,
    ModelConfig,
    Session,
    ToolResultMessage,
    Usage,
    UserMessage,
)
from yoagent.extensions import Budget
from yoagent.testing import MockProvider, call
from yoagent.toolkits import SubAgentTool

from support.checks import NO_RETRY, scripted
from support.conversations import Bank, JsonStore, allow_all, costing, helper, priced
from support.server import Answer, failure
from support.wire import call_chunk, chat_says, chunk, claude, claude_events, sse

PAY = costing(20, call("pay", amount=1))


@pytest.mark.parametrize("is_delegated", [False, True])
@pytest.mark.parametrize(
    ("options", "requests"),
    [
        ({"extensions": [Budget(0.50)]}, 3),
        ({"limits": Limits(max_turns=5)}, 5),
        ({"limits": Limits(max_total_tokens=70)}, 4),
    ],
    ids=["budget", "turns", "tokens"],
)
async def test_counts_go_on_through_approvals_in_new_agents(
    options, requests, is_delegated, tmp_path
):
    bank, payer = Bank(), MockProvider([PAY] * 21)
    options = options | {"provider": payer, "tools": [bank.tool()]}
    if is_delegated:
        script = MockProvider([costing(0, call("helper", task="Pay.")), costing(0, "Done.")])
        above = {"extensions": options.pop("extensions", [])}
        options = above | {
            "provider": script,
            "tools": [SubAgentTool("helper", priced(), **options)],
        }

    async def go_on(prompt):
        with Session.open(tmp_path / "chat.jsonl") as session:
            agent = Agent(priced(), session=session, **options)
            [result] = await asyncio.gather(
                agent.run(prompt, decisions=allow_all(agent)), return_exceptions=True
            )
            return result

    outcome = await go_on("Pay.")
    while getattr(outcome, "pending", None):
        outcome = await go_on(None)
    assert len(payer.requests) == len(bank.paid) == requests
    assert isinstance(outcome, LimitError) or outcome.text == "Done."


async def test_a_new_prompt_starts_the_counts_again_and_a_result_reports_its_own_run():
    options = {"tools": [Bank().tool()], "extensions": [Budget(0.30)]}
    agent = scripted(PAY, PAY, PAY, costing(20, "Done."), model=priced(), **options)
    await agent.run("Pay.")
    assert (await agent.resume(allow_all(agent))).cost_usd == pytest.approx(0.20)
    await agent.run("Never mind. Pay.")
    assert (await agent.resume(allow_all(agent))).text == "Done."


async def test_a_summary_that_is_written_during_a_pause_counts_for_its_prompt():
    agent = scripted(
        PAY,
        costing(50, "A summary."),
        model=priced(),
        messages=[UserMessage("word " * 2_000), AssistantMessage("Ok.")] * 5,
        tools=[Bank().tool()],
        compaction=CompactionConfig(summarize=True),
        extensions=[Budget(0.30)],
    )
    await agent.run("Pay.")
    await agent.compact()
    with pytest.raises(LimitError, match=r"\$0\.7 of"):
        await agent.resume(allow_all(agent))


async def test_time_spent_running_counts_through_a_pause():
    async def slow(request):
        await asyncio.sleep(0.2)
        return call("pay", amount=1)

    agent = scripted(*[slow] * 5, tools=[Bank().tool()], limits=Limits(max_duration=0.5))
    with pytest.raises(LimitError, match="max_duration"):
        await agent.run("Pay.")
        for _ in range(4):
            await agent.resume(allow_all(agent))


@pytest.mark.parametrize("depth", [1, 2])
async def test_parallel_sub_agents_overrun_a_budget_by_one_request_at_most(depth, server):
    def answer(request):
        usage = {"prompt_tokens": 1, "completion_tokens": 20}
        return Answer(
            [0.01, sse(chunk(content="Done."), chunk("stop") | {"usage": usage}, "[DONE]")]
        )

    server.otherwise = answer
    model = ModelConfig.local(server.url, "m", cost=priced().cost, max_tokens=20)
    worker = SubAgentTool("helper", model)
    fan_out = costing(0, *[call("helper", task="Work.")] * (20 if depth == 1 else 4))
    if depth == 2:
        worker = helper(*[fan_out] * 4, *[costing(0, "Ok.")] * 4, model=priced(), tools=[worker])
    agent = scripted(fan_out, model=priced(), tools=[worker], extensions=[Budget(0.25)])
    with pytest.raises(LimitError) as raised:
        await agent.run("Go.")
    assert len(server.requests) == 2
    assert raised.value.result.cost_usd == pytest.approx(0.40)


async def test_sub_agents_stay_parallel_while_the_budget_is_ample():
    together = asyncio.Barrier(5)

    async def meet(request):
        await together.wait()
        return costing(1, "Met.")

    fan_out = costing(1, *[call("helper", task="Meet.")] * 5)
    tools = [helper(*[meet] * 5, model=priced())]
    agent = scripted(fan_out, "Done.", model=priced(), tools=tools, extensions=[Budget(100)])
    assert (await asyncio.wait_for(agent.run("Go."), 30)).text == "Done."


async def test_an_abort_frees_sub_agents_that_wait_for_their_turn():
    async def abort(request):
        asyncio.get_running_loop().call_later(0.01, agent.abort)
        await asyncio.Future()

    fan_out = costing(1, *[call("helper", task="Work.")] * 5)
    tools = [helper(abort, model=priced())]
    agent = scripted(fan_out, model=priced(), tools=tools, extensions=[Budget(0.25)])
    assert (await agent.run("Go.")).stop_reason == "aborted"


DEAR = CostConfig(input=10, output=100)


async def test_a_server_that_reports_no_usage_is_priced_by_estimate(server):
    server.otherwise = chat_says("word " * 2_000, call_chunk("pay", '{"amount": 1}'))
    model, store = ModelConfig.local(server.url, "m", cost=DEAR), JsonStore()
    agent = Agent(model, tools=[Bank().tool(False)], extensions=[Budget(0.05)], session=store)
    with pytest.raises(LimitError, match="budget") as raised:
        await agent.run("Go.")
    result = raised.value.result
    assert len(server.requests) == 1 and result.usage == Usage()
    assert result.cost_usd == pytest.approx(0.25, rel=0.2)
    assert result.cost_is_estimate and store.messages[1].cost_is_estimate


@pytest.mark.parametrize("protocol", ["chat", "messages"])
@pytest.mark.parametrize("end", ["abort", "drop"])
async def test_a_reply_that_breaks_off_is_priced_by_estimate(protocol, end, server):
    text = "word " * 2_000
    events = [chunk(content=text)] if protocol == "chat" else claude_events(text)[:3]
    server.answer(Answer(sse(*events), end="hang" if end == "abort" else "drop"))
    model = ModelConfig.local(server.url, "m", cost=DEAR)
    model = model if protocol == "chat" else claude(server.url, cost=DEAR)

    class Watch:
        def on_event(self, ctx, event):
            if event.type == "text_delta" and end == "abort":
                ctx.cancel.cancel()

    agent = Agent(model, api_key="k", retry=NO_RETRY, extensions=[Watch()])
    [outcome] = await asyncio.gather(agent.run("Go."), return_exceptions=True)
    result = getattr(outcome, "result", outcome)
    assert result.cost_usd == pytest.approx(0.25, rel=0.2)
    assert result.cost_is_estimate and result.usage.output <= 1


async def test_a_request_that_is_turned_away_is_free_and_a_reported_cost_is_no_estimate(server):
    usage = {"prompt_tokens": 1_000, "completion_tokens": 100}
    reply = sse(chunk(content="Hi."), chunk("stop") | {"usage": usage}, "[DONE]")
    server.answer(failure(429, {}, retry_after="0"), reply)
    result = await Agent(ModelConfig.local(server.url, "m", cost=DEAR)).run("Go.")
    assert result.cost_usd == pytest.approx(0.02) and not result.cost_is_estimate


async def test_a_sub_agents_estimate_marks_its_parents_result(server):
    server.answer(chat_says("Done."))
    worker = SubAgentTool("helper", ModelConfig.local(server.url, "m", cost=DEAR))
    script = costing(1, call("helper", task="Work.")), costing(1, "Done.")
    assert (await scripted(*script, model=priced(), tools=[worker]).run("Go.")).cost_is_estimate


async def test_a_conversations_budget_counts_every_prompt_pause_and_sub_agent():
    store, budget = JsonStore(), Budget(1, per="conversation")
    clerk = helper(PAY, costing(20, "Paid."), model=priced(), tools=[Bank().tool()])

    async def reloaded(*script):
        options = {"tools": [clerk], "extensions": [budget], "session": store}
        return await scripted(*script, model=priced(), **options).load()

    await (await reloaded(costing(20, "Hi."))).run("Hello.")
    await (await reloaded(costing(10, call("helper", task="Pay.")))).run("Pay.")
    agent = await reloaded(costing(10, "Done."), costing(25, "Yes."), costing(1, "Hi."))
    await agent.resume(allow_all(agent))
    agent.set_model(priced("another"))
    await agent.run("Sure?")
    for spent in agent, await reloaded():
        with pytest.raises(LimitError, match=r"\$1\.05 of \$1\b.*new conversation"):
            await spent.run("More.")

    await agent.reset()
    assert (await agent.run("Hello.")).text == "Hi."


async def test_a_conversations_budget_counts_a_reply_that_was_aborted(server):
    server.otherwise = Answer(sse(chunk(content="word " * 2_000)), end="hang")
    budget, store = Budget(0.30, per="conversation"), JsonStore()

    async def abort_the_reply():
        model = ModelConfig.local(server.url, "m", cost=DEAR)
        async with Agent(model, extensions=[budget], session=store).stream("Go.") as run:
            async for event in run:
                if event.type == "text_delta":
                    break

    await abort_the_reply()
    await abort_the_reply()
    with pytest.raises(LimitError):
        await abort_the_reply()


class Moderation:
    """Spends ten cents on each call that it checks."""

    def before_tool(self, ctx, call):
        ctx.spend(Usage(input=7), 0.10)


async def test_what_an_extension_spends_counts_in_a_sub_agent_and_through_a_pause():
    clerk = helper(costing(0, call("pay", amount=1)), model=priced(), tools=[Bank().tool()])
    options = {"tools": [clerk], "extensions": [Moderation(), Budget(0.25)], "session": JsonStore()}
    agent = scripted(costing(0, call("helper", task="Pay.")), model=priced(), **options)
    result = await agent.run("Go.")
    assert (result.cost_usd, result.usage.input) == (pytest.approx(0.20), 2 + 14)
    with pytest.raises(LimitError, match=r"\$0\.3 of"):
        await scripted(model=priced(), **options).resume(allow_all(agent))


@pytest.mark.parametrize(
    "spent",
    [
        *((Usage(), dollars) for dollars in (-1, float("nan"), float("inf"), "1")),
        *((usage, 1) for usage in ({"input": 1}, Usage(1.5), Usage(-1))),
    ],
)
async def test_spend_refuses_what_is_no_price(spent):
    class Spender:
        def on_input(self, ctx, message):
            ctx.spend(*spent)

    with pytest.raises(ConfigError, match="spend takes"):
        await scripted(extensions=[Spender()]).run("Go.")


async def test_usage_and_messages_become_data_in_one_call():
    from fastapi.encoders import jsonable_encoder

    from yoagent import to_data

    result = await scripted(costing(5, "Hi."), model=priced()).run("Go.")
    assert jsonable_encoder(result.usage)["output"] == to_data(result.usage)["output"] == 5
    assert json.loads(json.dumps(to_data(result.messages)))[1]["usage"]["output"] == 5


async def test_a_sub_agent_that_ends_at_its_approval_is_counted_once():
    options = {"model": priced(), "limits": Limits(max_turns=1), "tools": [Bank().tool()]}
    agent = scripted(
        costing(1, call("helper", task="Pay."), call("helper", task="Pay.")),
        model=priced(),
        tools=[helper(PAY, PAY, **options)],
        extensions=[Budget(5, per="conversation")],
    )
    await agent.run("Go.")
    await agent.resume(dict([allow_all(agent).popitem()]))
    assert Budget.tally(agent.messages).data == pytest.approx(0.41)


def test_a_tools_own_metadata_named_sub_agent_costs_nothing():
    metadata = {"sub_agent": "clerk"}
    result = ToolResultMessage((), tool_call_id="1", tool_name="ask", metadata=metadata)
    assert Budget.tally([result]).data == 0
