import asyncio
from types import SimpleNamespace

import anyio
import pytest

from yoagent import (
    Allow,
    Ask,
    ConfigError,
    Deny,
    ModelConfig,
    OutputError,
    ToolCall,
    UserMessage,
    complete,
    messages_from_json,
    to_json,
    tool,
)
from yoagent.testing import MockProvider

from support.checks import assert_balanced, assert_every_call_answered, results_in, scripted


def pay(call_id, amount):
    return ToolCall(call_id, "pay", {"amount": amount})


class Store:
    def __init__(self, messages=()):
        self.saved, self.is_full = list(messages), False

    async def load(self):
        return messages_from_json(to_json(self.saved))

    async def append(self, messages):
        await asyncio.sleep(0.001)
        if self.is_full:
            raise OSError("full")
        self.saved += messages


@pytest.fixture
def paid():
    return []


@pytest.fixture
def bank(paid):
    @tool(needs_approval=lambda arguments: arguments["amount"] > 10)
    async def pay(amount: int) -> str:
        paid.append(amount)
        return f"paid {amount}"

    return lambda *script, **options: scripted(*script, tools=[pay], **options)


def reloaded(agent):
    return messages_from_json(to_json(agent.messages))


async def test_allow_edit_and_deny_in_another_process(bank, paid):
    first = bank([pay("a", 20), pay("b", 1), pay("c", 30), pay("d", 40)])
    result = await first.run("Pay", output=int)
    assert (result.stop_reason, [call.id for call in result.pending], paid) == (
        "pending",
        list("acd"),
        [1],
    )
    assert_balanced(first.seen.events)
    with pytest.raises(OutputError, match="PENDING"):
        _ = result.output

    second = bank(messages=reloaded(first))
    result = await second.resume({"c": Allow({"amount": 3})})
    assert [call.id for call in result.pending] == ["a", "d"] and not second.mock.requests

    third = bank("Done", messages=reloaded(second))
    assert (await third.resume({"a": Allow(), "d": Deny("Too much.")})).text == "Done"
    sent = [result.text for result in results_in(third.mock.requests[0].messages)]
    edited = 'paid 3\n[The call was edited, and ran with these arguments: {"amount":3}]'
    assert sent == ["paid 20", "paid 1", edited, "Tool call denied: Too much."]
    assert paid == [1, 3, 20] and not third.pending


@pytest.mark.parametrize("decisions", [{"z": Allow()}, {"b": Allow()}, {"c": True}])
async def test_a_bad_decision_raises_and_nothing_runs(bank, paid, decisions):
    agent = bank([pay("a", 20), pay("b", 1), pay("c", 30)])
    await agent.run("Pay")
    with pytest.raises(ConfigError):
        await agent.resume({"a": Allow()} | decisions)
    assert paid == [1] and len(agent.pending) == 2


async def test_a_new_prompt_denies_what_is_pending(bank, paid):
    agent = bank([pay("a", 20), pay("b", 30)], "Fine")
    await agent.run("Pay")
    before = agent.messages
    assert (await agent.resume()).stop_reason == "pending" and agent.messages == before
    with pytest.raises(ConfigError, match="awaits approval"):
        await complete(ModelConfig.mock(), agent.messages, provider=MockProvider())
    await agent.run("Only the second", decisions={"b": Allow()})
    assert paid == [30] and "denied" in results_in(agent.messages)[0].text
    assert_every_call_answered(agent.messages)


async def test_in_sequence_later_calls_wait_for_the_decision(bank, paid):
    first = bank(
        [pay("a", 1), pay("b", 20), pay("c", 2), pay("d", 30)], tool_execution="sequential"
    )
    assert [call.id for call in (await first.run("Pay")).pending] == ["b"] and paid == [1]
    second = bank("Done", messages=reloaded(first), tool_execution="sequential")
    assert [call.id for call in (await second.resume({"b": Allow()})).pending] == ["d"]
    await second.resume({"d": Allow()})
    assert paid == [1, 20, 2, 30]


async def test_an_approved_call_that_a_crash_cut_off_is_interrupted_not_pending(bank, paid):
    store, at_the_crash = Store(), []
    snapshot = SimpleNamespace(after_tool=lambda ctx, result: at_the_crash.extend(store.saved))
    await bank(pay("a", 20), session=store).run("Pay")
    await bank("Done", session=store, extensions=[snapshot]).resume({"a": Allow()})

    survivor = await bank("Checked", session=Store(at_the_crash)).load()
    assert not survivor.pending and (await survivor.resume()).text == "Checked"
    assert "interrupted" in survivor.mock.requests[0].messages[-1].text and paid == [20]


async def test_rules_still_apply_to_an_edited_call(bank, paid):
    cap = SimpleNamespace(
        before_tool=lambda ctx, call: Deny() if call.arguments["amount"] == 99 else None
    )
    agent = bank(pay("a", "50"), "Done", extensions=[cap])
    assert (await agent.run("Pay")).pending
    await agent.resume({"a": Allow({"amount": 99})})
    assert not paid


@pytest.mark.parametrize(
    ("answer", "amounts"), [(Allow(), [20]), (Allow({"amount": 15}), [15]), (Deny(), [])]
)
async def test_a_decision_on_the_spot(bank, paid, answer, amounts):
    inline = SimpleNamespace(before_tool=lambda ctx, call: Ask(decide=lambda call: answer))
    result = await bank(pay("a", 20), "Done", extensions=[inline]).run("Pay")
    assert (result.text, paid) == ("Done", amounts)


async def test_a_message_is_stored_before_its_end_and_before_its_tool(bank):
    store = Store()

    def check(ctx, event):
        assert event.type != "message_end" or store.saved[-1] == event.message

    agent = bank(pay("a", 1), "Done", session=store, extensions=[SimpleNamespace(on_event=check)])
    await agent.run("Pay")
    assert store.saved == agent.messages


async def test_a_failing_store_stops_the_run_and_later_gets_what_it_missed(bank, paid):
    store = Store()

    def fill_the_disk(request):
        store.is_full = True
        return pay("a", 1)

    agent = bank(fill_the_disk, "Done", session=store)
    with pytest.raises(OSError, match="full"):
        await agent.run("Pay")
    store.is_full = False
    await agent.resume()
    assert not paid and store.saved == agent.messages


async def test_reset_starts_a_new_conversation_in_the_same_store(bank):
    agent = bank("a", "b", session=(store := Store()))
    await agent.run("1")
    agent.reset()
    await agent.run("2")
    assert [m.text for m in (await bank(session=store).load()).messages] == ["2", "b"]
    with pytest.raises(ConfigError, match="already holds"):
        await bank(session=store, messages=agent.messages).load()


@pytest.mark.parametrize("streamed", [False, True])
async def test_anyios_repeated_cancellation_loses_nothing(streamed):
    cleaned, store = [], Store()

    async def quick() -> str:
        return "kept"

    async def slow() -> None:
        try:
            scope.cancel()
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0.01)
            cleaned.append(True)

    calls = [ToolCall("a", "slow", {}), ToolCall("b", "quick", {})]
    agent, tasks = scripted(calls, tools=[quick, slow], session=store), asyncio.all_tasks()
    with anyio.CancelScope() as scope:
        if streamed:
            async with agent.stream("Go") as run:
                [event async for event in run]
        else:
            await agent.run("Go")
    assert cleaned and store.saved == agent.messages and store.saved[-1].text == "kept"
    assert scope.cancelled_caught and asyncio.all_tasks() == tasks


async def test_a_refused_prompt_stores_nothing_and_denies_nothing(bank):
    def screen(ctx, message):
        if message.text == "Rude":
            raise PermissionError

    agent = bank(pay("a", 20), extensions=[SimpleNamespace(on_input=screen)])
    await agent.run("Pay")
    before = agent.messages
    with pytest.raises(PermissionError):
        await agent.run([UserMessage("Polite"), UserMessage("Rude")])
    assert agent.messages == before and agent.seen.events[-1].error_type == "PermissionError"
