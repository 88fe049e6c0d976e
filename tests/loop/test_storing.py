"""The store holds the history: with no gap, nothing that was forgotten, and one writer."""

import asyncio
import json
import threading
from contextlib import suppress
from pathlib import Path

import pytest
from msgspec.structs import replace

import yoagent
from yoagent import (
    AbortedError,
    AgentSpec,
    Allow,
    AssistantMessage,
    ConfigError,
    LimitError,
    Limits,
    Session,
    SessionError,
    StopReason,
    Text,
    ToolResult,
    UserMessage,
    messages_from_json,
    to_json,
    tool,
)
from yoagent.extensions import Budget
from yoagent.testing import call

from support.checks import assert_every_call_answered, results_in, scripted, until
from support.conversations import Bank, JsonStore, allow_all, costing, helper, priced

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def short_grace(monkeypatch):
    monkeypatch.setattr("yoagent.loop._stop.GRACE", 1.0)


async def stop(agent, running, how):
    agent.abort() if how == "abort" else running.cancel()
    with suppress(asyncio.CancelledError):
        await running


@pytest.mark.parametrize("how", ["abort", "cancel"])
async def test_a_tool_that_outlasts_an_abort_leaves_no_gap(how, short_grace):
    started, released, store = [], asyncio.Event(), JsonStore(delay=0.01)

    async def work(is_stubborn: bool) -> None:
        started.append(asyncio.current_task())
        while is_stubborn and not released.is_set():
            with suppress(asyncio.CancelledError):
                await released.wait()

    calls = [call("work", is_stubborn=number == 1) for number in range(3)]
    agent = scripted(calls, tools=[work], session=store)
    running = asyncio.ensure_future(agent.run("Go."))
    await until(lambda: len(started) == 3)
    await stop(agent, running, how)

    assert len(results_in(store.messages)) == 3
    released.set()
    await asyncio.wait(started)
    assert store.messages == agent.messages


@pytest.mark.parametrize("how", ["abort", "cancel"])
@pytest.mark.parametrize("tool_execution", ["parallel", "sequential"])
async def test_a_slow_store_gets_every_waiting_result_after_an_abort(how, tool_execution):
    started, store = asyncio.Event(), JsonStore(delay=0.05)

    async def work(is_slow: bool) -> None:
        started.set()
        await asyncio.sleep(60 if is_slow else 0)

    calls = [call("work", is_slow=number == 0) for number in range(150)]
    agent = scripted(calls, tools=[work], session=store, tool_execution=tool_execution)
    running = asyncio.ensure_future(agent.run("Go."))
    await started.wait()
    await stop(agent, running, how)
    assert len(store.messages) == 152 and store.messages == agent.messages
    assert len(store.rows) < 10


async def test_a_store_that_hangs_fails_the_run_and_is_offered_the_rest_again(short_grace):
    store = JsonStore()

    async def jam() -> None:
        store.delay = 60
        agent.abort()

    agent = scripted(call("jam"), "Done.", tools=[jam], session=store)
    with pytest.raises(SessionError, match="unsaved"):
        await agent.run("Go.")
    store.delay = 0
    await agent.resume()
    assert store.messages == agent.messages
    assert_every_call_answered(store.messages)


@pytest.mark.parametrize("error", [OSError(), AbortedError("Aborted."), asyncio.CancelledError()])
async def test_a_run_never_returns_with_messages_unsaved(error):
    class Failing(JsonStore):
        async def append(self, messages):
            raise error

    with pytest.raises((OSError, SessionError, asyncio.CancelledError)):
        await scripted("Hi.", session=Failing()).run("Go.")


async def test_a_reset_holds_after_the_session_is_opened_again(tmp_path):
    with Session.open(tmp_path / "chat.jsonl") as session:
        agent = scripted(call("pay", amount=1), tools=[Bank().tool()], session=session)
        await agent.run("Forget this.")
        agent.reset()
    with Session.open(tmp_path / "chat.jsonl") as session:
        agent = scripted("Hi.", session=session)
        assert not agent.messages and not agent.pending
        await agent.run("Hello.")
    assert [message.text for message in agent.mock.requests[0].messages] == ["Hello."]


@pytest.mark.parametrize("caller", ["sync", "awaits", "exits at once", "has not loaded"])
def test_a_reset_reaches_a_store_of_ones_own(caller):
    store = JsonStore(delay=0.001)
    agent = scripted("Hi.", session=store)
    agent.run_sync("Forget this.")

    async def reset():
        done = (scripted(session=store) if caller == "has not loaded" else agent).reset()
        if caller == "awaits":
            await done

    agent.reset() if caller == "sync" else asyncio.run(reset())
    assert asyncio.run(scripted(session=store).load()).messages == []


async def test_a_reset_that_cannot_be_stored_says_so(tmp_path):
    store = JsonStore()
    agent = scripted("Hi.", "Hi.", session=store)
    await agent.run("Forget this.")
    store.is_down = True
    with pytest.raises(OSError, match="down"):
        await agent.reset()
    store.is_down = False
    await agent.run("Hello.")
    assert (await scripted(session=store).load()).messages == agent.messages

    with Session.open(tmp_path / "chat.jsonl") as session:
        agent = scripted("Hi.", session=session)
        await agent.run("Forget this.")
    with pytest.raises(SessionError, match="closed"):
        agent.reset()
    assert len(agent.messages) == 2


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


def circular():
    value = []
    value.append(value)
    return value


UNSTORABLE = {
    "object": object,
    "circular": circular,
    "deep": lambda: nested(100_000),
    "tuple key": lambda: {(1, 2): 3},
}


class Returns:
    def __init__(self, hook, make):
        left = [make]
        setattr(self, hook, lambda ctx, value: left.pop()(value) if left else None)


def with_metadata(metadata):
    return lambda message: replace(message, metadata=metadata)


@pytest.mark.parametrize("kind", UNSTORABLE)
@pytest.mark.parametrize(
    "door",
    [
        *("prompt", "steering", "on_input", "on_stop", "after_model", "after_tool", "provider"),
        *("result", "block of a result"),
    ],
)
async def test_a_message_that_cannot_be_stored_is_refused_alone(door, kind, tmp_path):
    metadata = {"bad": UNSTORABLE[kind]()}

    async def work() -> object:
        if door == "block of a result":
            return Text("Done.", provider_metadata=metadata)
        return ToolResult("Done.", metadata=metadata if door == "result" else None)

    spoil = with_metadata(metadata)
    make = (lambda reply: spoil(UserMessage("More."))) if door == "on_stop" else spoil
    extensions = [Returns(door, make)] if door.startswith(("on_", "after_")) else []
    first = spoil(AssistantMessage("Hi.")) if door == "provider" else call("work")
    with Session.open(tmp_path / "chat.jsonl") as session:
        agent = scripted(first, "Hi.", "Hi.", tools=[work], extensions=extensions, session=session)
        if "result" in door:
            assert results_in((await agent.run("Go.")).messages)[0].is_error
        else:
            with pytest.raises(ConfigError, match="Cannot save"):
                if door == "steering":
                    agent.steer(spoil(UserMessage("Wait.")))
                await agent.run(spoil(UserMessage("Go.")) if door == "prompt" else "Go.")
        assert (await agent.run("Again.")).text == "Hi."
        assert session.path_messages() == agent.messages


@pytest.mark.parametrize("kind", ["yoagent.handoff", "yoagent.pending", "yoagent.run_state"])
async def test_a_damaged_record_in_a_prompt_is_refused_before_it_is_stored(kind):
    store = JsonStore()
    agent = scripted("Hi.", session=store)
    with pytest.raises(ConfigError, match=kind):
        await agent.run([UserMessage("Go."), yoagent.ExtensionMessage(kind, 7)])
    assert not agent.messages and (await agent.run("Go.")).text == "Hi."
    assert store.messages == agent.messages


@pytest.mark.parametrize("is_at_once", [False, True])
@pytest.mark.parametrize("is_delegated", [False, True])
async def test_two_agents_on_one_session_cannot_both_run_a_call(is_at_once, is_delegated, tmp_path):
    bank = Bank()
    step, tools = call("pay", amount=1), [bank.tool()]
    if is_delegated:
        step, tools = call("helper", task="Pay."), [helper(step, "Ok.", "Ok.", tools=tools)]
    with Session.open(tmp_path / "chat.jsonl") as session:
        await scripted(step, tools=tools, session=session).run("Go.")
        agents = [scripted("Done.", tools=tools, session=session) for _ in range(2)]
        runs = [agent.resume(allow_all(agent)) for agent in agents]
        if not is_at_once:
            await runs.pop(0)
        outcomes = await asyncio.gather(*runs, return_exceptions=True)

        assert bank.paid == [1] and isinstance(outcomes[-1], SessionError)
        assert not agents[1].mock.requests
        assert session.path_messages() == agents[0].messages


async def test_an_unread_store_is_not_taken_for_an_empty_one():
    store = JsonStore()
    await scripted(call("pay", amount=1), tools=[Bank().tool()], session=store).run("Go.")
    agent = scripted(session=store)
    for look in lambda: agent.pending, lambda: agent.messages, agent.context_usage:
        with pytest.raises(ConfigError, match=r"await agent\.load\(\)"):
            look()
    assert [it.name for it in (await agent.load()).pending] == ["pay"]


@pytest.mark.parametrize("how", ["abort", "abort a stream", "max_duration"])
async def test_a_load_that_hangs_is_interrupted(how):
    class Hanging(JsonStore):
        is_hanging = True

        async def load(self):
            if self.is_hanging:
                self.is_hanging = False
                if how != "max_duration":
                    asyncio.get_running_loop().call_soon(agent.abort)
                await asyncio.Future()
            return []

    store, limits = Hanging(), Limits(max_duration=0.01 if how == "max_duration" else None)
    agent = scripted("Hi.", session=store, limits=limits)
    async with asyncio.timeout(5):
        if how == "max_duration":
            with pytest.raises(LimitError, match="max_duration"):
                await agent.run("Go.")
        elif how == "abort":
            assert (await agent.run("Go.")).stop_reason is StopReason.ABORTED
        else:
            async with agent.stream("Go.") as run:
                assert [event async for event in run][-1].stop_reason is StopReason.ABORTED
    assert not store.rows and not agent.is_running
    assert (await agent.load()).messages == []


class AbortAt:
    def __init__(self, text):
        self.text = text

    async def on_input(self, ctx, message):
        if message.text == self.text:
            self.text = None
            ctx.cancel.cancel()
            await asyncio.Future()


async def test_a_prompt_that_is_aborted_while_it_is_screened_is_gone():
    agent = scripted("Hi.", extensions=[AbortAt("Delete it all.")])
    await agent.run("Delete it all.")
    await agent.run("Hello.")
    assert [message.text for message in agent.mock.requests[0].messages] == ["Hello."]


async def test_queued_messages_can_be_read_and_taken_back():
    agent = scripted("Hi.", extensions=[AbortAt("Steer.")])
    agent.follow_up("Later.")
    agent.steer("Steer.")
    await agent.run("Go.")
    assert [message.text for message in agent.queued] == ["Steer.", "Later."]
    assert [message.text for message in agent.clear_queue()] == ["Steer.", "Later."]
    await agent.resume()
    assert [message.text for message in agent.messages] == ["Go.", "Hi."]


@pytest.mark.parametrize("objection", ["Check it.", UserMessage("Check it.")])
async def test_a_correction_is_not_stored_as_the_users_words(objection):
    store = JsonStore()
    extensions = [Returns("on_stop", lambda reply: objection)]
    agent = scripted("One.", "Two.", '{"value": 2}', extensions=extensions, session=store)
    await agent.run("Count.", output=int)
    sources = [message.source for message in store.messages if message.role == "user"]
    assert sources == ["user", "library", "library"]


def office_as_released(paid, **options):
    """The agents that wrote the fixture. Each reply costs a dollar."""

    @tool(needs_approval=True)
    async def pay(to: str, amount: int = 1) -> str:
        paid.append((to, amount))
        return f"paid {to}"

    look = tool(lambda: "seen", name="look")
    clerk = helper(costing(100, "Both paid."), name="clerk", model=priced(), tools=[pay, look])
    office = helper(costing(100, "Settled."), name="office", model=priced(), tools=[clerk])
    return scripted(
        costing(100, "Done."),
        model=priced(),
        tools=[office, look],
        tool_execution="sequential",
        messages=messages_from_json((FIXTURES / "paused-sub-agent-v1.json").read_text()),
        **options,
    )


async def test_a_sub_agent_that_the_last_release_paused_goes_on():
    class Total:
        def on_stop(self, ctx, reply):
            totals.append(ctx.cost_usd)

    paid, totals = [], []
    agent = office_as_released(paid, extensions=[Total()])
    [pending] = agent.pending
    assert (pending.id, pending.arguments) == ("o1/c1/p2", {"to": "Bob", "amount": "7"})
    saved = json.loads((FIXTURES / "paused-sub-agent-v1.json").read_text())
    assert json.loads(to_json(agent.messages)) == saved

    result = await agent.resume({pending.id: Allow()})
    settled, seen = results_in(result.messages)
    assert paid == [("Bob", 7)]
    assert (settled.text, seen.text, result.text) == ("Settled.", "seen", "Done.")
    assert result.cost_usd == pytest.approx(3)
    assert settled.metadata["sub_agent"]["cost_usd"] == pytest.approx(4 + 2)
    assert totals == [pytest.approx(1 + 4 + 3)]


@pytest.mark.parametrize("per", ["prompt", "conversation"])
async def test_a_budget_counts_what_was_spent_before_the_last_release_paused(per):
    agent = office_as_released([], extensions=[Budget(5.5, per=per)])
    with pytest.raises(LimitError, match=r"\$6 of") as raised:
        await agent.resume(allow_all(agent))
    assert raised.value.result.cost_usd == pytest.approx(1)


@pytest.mark.parametrize("method", ["steer", "follow_up", "stream"])
async def test_a_message_is_stored_as_it_was_when_it_was_handed_over(method):
    store, message = JsonStore(), UserMessage("Hi.", metadata={"tags": ["a"]})
    agent = scripted("One.", "Two.", session=store)
    if method != "stream":
        getattr(agent, method)(message)
    async with agent.stream(message if method == "stream" else "Go.") as run:
        message.metadata["tags"].append(object())
        async for _ in run:
            pass
    assert [m.metadata for m in store.messages if m.text == "Hi."] == [{"tags": ["a"]}]
    assert store.messages == agent.messages


@pytest.mark.parametrize("route", ["queued", "tool_end", "unsaved"])
async def test_metadata_that_is_spoilt_in_place_does_not_jam_the_store(route, caplog):
    def spoil(message):
        message.metadata.update(good=1, bad=object())

    class Listener:
        def on_event(self, ctx, event):
            if event.type == route:
                spoil(event.result)

    store = JsonStore()
    agent = scripted(call("missing"), "Done.", session=store, extensions=[Listener()])
    if route == "queued":
        agent.steer("Hurry.")
        spoil(agent.queued[0])
    elif route == "unsaved":
        store.is_down = True
        with pytest.raises(OSError, match="down"):
            await agent.run("Hello.")
        spoil(agent.messages[0])
        store.is_down = False
    assert (await agent.run("Go.")).text == "Done."
    assert store.messages == agent.messages
    assert [m.metadata for m in store.messages if m.metadata] == [{"good": 1}]
    assert "'bad'" in caplog.text


async def test_who_is_active_is_not_guessed_before_the_store_is_read():
    store, billing = JsonStore(), AgentSpec(priced("billing"), name="billing")
    first = scripted(call("transfer_to_billing"), "Hello.", handoffs=[billing], session=store)
    await first.run("Hi.")

    agent = scripted("Done.", handoffs=[billing], session=store)
    agent.steer("Quickly.")
    with pytest.raises(ConfigError, match=r"agent\.load\(\)"):
        agent.set_model(priced("other"))
    with pytest.raises(ConfigError, match=r"agent\.load\(\)"):
        _ = agent.model
    (await agent.load()).set_model(priced("other"))
    await agent.run("Go.")
    assert agent.mock.requests[-1].model.id == "other"


async def test_a_run_in_another_thread_waits_for_a_reset_to_be_stored():
    store = JsonStore(delay=0.05)
    agent = scripted("Done.", session=store)
    resetting = agent.reset()
    await asyncio.sleep(0)
    thread = threading.Thread(target=agent.run_sync, args=["Go."], daemon=True)
    thread.start()
    await resetting
    await asyncio.to_thread(thread.join, 10)
    assert [it.role for it in store.messages] == ["extension", "user", "assistant"]


@pytest.mark.parametrize("has_store", [False, True])
async def test_a_number_too_long_for_json_is_refused_like_any_other_value(has_store):
    metadata = {"answer": 10**5000}

    def count() -> ToolResult:
        return ToolResult("Counted.", metadata=metadata)

    session = JsonStore() if has_store else None
    tools = [count, Bank().tool()]
    agent = scripted([call("count"), call("pay", amount=1)], "Done.", tools=tools, session=session)
    await agent.run("Go.")
    assert results_in(agent.messages)[0].is_error
    with pytest.raises(ConfigError, match="Cannot save"):
        await agent.resume({agent.pending[0].id: Allow(metadata)})
    await agent.resume(allow_all(agent))
    assert messages_from_json(to_json(agent.messages)) == agent.messages
