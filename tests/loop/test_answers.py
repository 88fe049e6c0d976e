"""Tools that are answered from outside, and outputs with a validator."""

import asyncio
from dataclasses import dataclass

import pytest

from yoagent import (
    AgentSpec,
    Allow,
    Answer,
    ConfigError,
    Deny,
    Image,
    ModelConfig,
    Output,
    OutputError,
    Retry,
    StopReason,
    Text,
    Tool,
    ToolResult,
)
from yoagent.extensions import Approval
from yoagent.testing import call

from support.checks import assert_balanced, assert_every_call_answered, results_in, scripted
from support.conversations import CARD, Bank, JsonStore, allow_all, everything_seen, helper, priced
from support.wire import PNG

ASK = call("ask", question="Which?")


def outside(**options):
    return Tool("ask", "Ask the user.", {"type": "object"}, **options)


@pytest.mark.parametrize(
    ("given", "content", "is_error"),
    [
        ("Blue.", Text("Blue."), False),
        ({"colour": "blue"}, Text('{"colour":"blue"}'), False),
        (Image(PNG, "image/png"), Image(PNG, "image/png"), False),
        (ToolResult("Closed.", is_error=True), Text("Closed."), True),
    ],
)
async def test_an_outside_call_is_answered_by_a_new_agent_on_another_model(
    given, content, is_error
):
    options = {"tools": [outside()], "session": JsonStore()}
    first = scripted(ASK, **options)
    result = await first.run("Go.")
    assert result.stop_reason is StopReason.PENDING and result.pending == first.pending_outside
    assert not first.seen.of("approval_requested")

    agent = scripted("Done.", **options)
    agent.set_model(priced())
    [answer] = results_in((await agent.resume({result.pending[0].id: Answer(given)})).messages)
    assert (answer.content, answer.is_error) == ((content,), is_error)
    assert agent.mock.requests[0].model.id == "priced"
    assert_balanced(agent.seen.events)


@pytest.mark.parametrize("is_on_the_spot", [False, True])
async def test_an_outside_call_that_needs_approval_is_approved_first(is_on_the_spot):
    edit = Allow({"question": "Which colour?"})
    extensions = [Approval(lambda ctx, call: edit)] if is_on_the_spot else []
    agent = scripted(ASK, "Done.", tools=[outside(needs_approval=True)], extensions=extensions)
    [pending] = (await agent.run("Go.")).pending
    if not is_on_the_spot:
        with pytest.raises(ConfigError, match="awaits approval, not an Answer"):
            await agent.resume({pending.id: Answer("Blue.")})
        await agent.resume({pending.id: edit})
    assert [it.arguments for it in agent.pending_outside] == [edit.arguments]
    [answer] = results_in((await agent.resume({pending.id: Answer("Blue.")})).messages)
    assert (answer.text, answer.arguments) == ("Blue.", edit.arguments)
    assert len(agent.seen.of("approval_requested")) == 1


async def test_an_answer_reaches_a_sub_agent_past_the_parents_redactor():
    class Redact:
        def after_tool(self, ctx, result):
            return result.text.replace(CARD, "[card]")

    store = JsonStore()
    clerk = helper(ASK, lambda request: request.messages[-1].text, tools=[outside()])
    options = {"tools": [clerk], "extensions": [Redact()], "session": store}
    await scripted(call("helper", task="Ask."), **options).run("Go.")
    agent = await scripted("Done.", **options).load()
    result = await agent.resume({agent.pending_outside[0].id: Answer(f"It is {CARD}.")})
    assert results_in(result.messages)[0].text == "It is [card]."
    assert CARD not in everything_seen(agent, store)


async def test_an_outside_call_can_be_denied_or_passed_over():
    agent = scripted([ASK, ASK], "Fine.", tools=[outside()])
    first, second = (await agent.run("Go.")).pending
    assert (await agent.resume({first.id: Deny("No.")})).pending == [second]
    assert (await agent.run("Never mind.")).text == "Fine."
    assert all(result.is_error for result in results_in(agent.messages))
    assert_every_call_answered(agent.messages)


@pytest.mark.parametrize("moment", ["agent_start", "turn_start", "tool_start", "tool_end"])
async def test_an_abort_either_keeps_an_answer_or_leaves_its_call_pending(moment):
    class Abort:
        def on_event(self, ctx, event):
            if event.type == moment:
                ctx.cancel.cancel()

    options = {"tools": [outside()], "session": JsonStore()}
    [pending] = (await scripted(ASK, **options).run("Go.")).pending
    agent = scripted(extensions=[Abort()], **options)
    await agent.resume({pending.id: Answer("Blue.")})
    kept = [result.text for result in results_in(agent.messages)]
    assert (kept, agent.pending) in [(["Blue."], []), ([], [pending])]


@pytest.mark.parametrize("is_delegated", [False, True])
@pytest.mark.parametrize(
    ("name", "decision", "words"),
    [
        ("pay", Answer("Paid."), "not an Answer"),
        ("ask", Allow(), "Give Answer"),
        ("ask", Answer(object()), "Cannot save the Answer"),
        ("ask", Answer(ToolResult("Hm.", metadata={"a": object()})), "Cannot save the Answer"),
        ("ask", Answer(Text(7)), "Cannot save the Answer"),
        ("pay", Allow({"amount": object()}), "Cannot save the arguments"),
        ("pay", Allow([1]), "must be a dict"),
    ],
)
async def test_a_bad_decision_is_refused_before_anything_runs(name, decision, words, is_delegated):
    bank, store = Bank(), JsonStore()
    step, tools = [call("pay", amount=1), call("pay", amount=2), ASK], [bank.tool(), outside()]
    if is_delegated:
        step, tools = call("helper", task="Pay."), [helper(step, tools=tools)]
    agent = scripted(step, tools=tools, session=store)
    good, *others = (await agent.run("Go.")).pending
    bad = next(it for it in others if it.name == name)
    before = store.text, len(agent.seen.events)
    with pytest.raises(ConfigError, match=words) as raised:
        await agent.run("And this.", decisions={good.id: Allow(), bad.id: decision})
    assert bad.id in str(raised.value)
    assert not bank.paid and (store.text, len(agent.seen.events)) == before


@dataclass
class Quote:
    euros: int


async def within_means(ctx, quote):
    return Retry(f"At most {ctx.deps}.") if quote.euros > ctx.deps else None


AFFORDABLE = Output(Quote, validate=within_means, retries=1)


@pytest.mark.parametrize("given_to", ["run", "agent", "hand-off"])
async def test_a_validator_sends_an_answer_back_with_its_reason(given_to):
    script, options = [Quote(90), Quote(9)], {"output": AFFORDABLE} if given_to == "agent" else {}
    if given_to == "hand-off":
        script.insert(0, call("transfer_to_sales"))
        options["handoffs"] = [AgentSpec(ModelConfig.mock(), name="sales", output=AFFORDABLE)]
    agent = scripted(*script, deps=10, **options)
    result = await agent.run("Quote.", output=AFFORDABLE if given_to == "run" else None)
    assert result.output == Quote(9)
    assert "At most 10." in agent.mock.requests[-1].messages[-1].text
    assert agent.mock.requests[-1].output_schema == AFFORDABLE.schema


async def test_retries_count_on_through_a_pause_and_start_again_for_a_prompt():
    options = {"tools": [Bank().tool()], "output": AFFORDABLE, "deps": 10, "session": JsonStore()}
    await scripted(Quote(90), call("pay", amount=1), **options).run("Quote.")
    agent = await scripted(Quote(80), Quote(70), Quote(7), **options).load()
    with pytest.raises(OutputError, match="2 tries: At most 10"):
        await agent.resume(allow_all(agent))
    assert (await agent.run("Try again.")).output == Quote(7)


async def test_a_sub_agent_gives_its_validated_output_as_json_after_a_pause():
    script = call("pay", amount=1), Quote(90), '```json\n{"euros": "9"}\n```'
    seller = helper(*script, tools=[Bank().tool()], output=AFFORDABLE)
    agent = scripted(call("helper", task="Quote."), "Done.", tools=[seller], deps=10)
    await agent.run("Go.")
    assert results_in((await agent.resume(allow_all(agent))).messages)[0].text == '{"euros":9}'


async def test_a_sub_agent_that_gives_no_valid_output_is_an_error_result():
    seller = helper(Quote(90), Quote(80), output=AFFORDABLE)
    agent = scripted(call("helper", task="Quote."), "Oh.", tools=[seller], deps=10)
    [failed] = results_in((await agent.run("Go.")).messages)
    assert failed.is_error and "At most 10." in failed.text


async def test_an_answer_whose_validation_was_aborted_is_validated_on_resume():
    async def hang(ctx, quote):
        ctx.cancel.cancel()
        await asyncio.Future()

    agent = scripted(Quote(90), Quote(9), deps=10)
    result = await agent.run("Quote.", output=Output(Quote, validate=hang))
    assert result.stop_reason is StopReason.ABORTED and not result.outputs
    assert (await agent.resume(output=AFFORDABLE)).output == Quote(9)


@pytest.mark.parametrize("verdict", [False, True, "Too dear."])
async def test_a_validators_other_verdicts_are_not_taken_for_consent(verdict):
    output = Output(Quote, validate=lambda ctx, quote: verdict)
    with pytest.raises(ConfigError, match="must return Retry"):
        await scripted(Quote(90)).run("Quote.", output=output)
