"""What an extension has of the loop's own powers: records, events, requests and compaction."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from yoagent import (
    AgentSpec,
    Allow,
    AssistantMessage,
    CompactionConfig,
    ConfigError,
    ContextOverflowError,
    ExtensionEvent,
    LimitError,
    Limits,
    ModelConfig,
    NetworkError,
    RateLimitedError,
    Retry,
    StopReason,
    Thinking,
    UserMessage,
    to_json,
)
from yoagent.testing import call

from support.checks import assert_balanced, assert_every_call_answered, results_in, scripted
from support.conversations import Bank, JsonStore, allow_all, costing, helper, priced

DELEGATE = call("helper", task="Do it.")


def delegated(step, tools, depth, **options):
    """The step and tools of an agent that has sub-agents, `depth` deep, take `step` for it."""
    for _ in range(depth):
        step, tools = DELEGATE, [helper(step, "Done.", tools=tools, **options)]
    return step, tools


def notes_in(messages):
    return [it.data for it in messages if it.role == "extension" and it.kind == "audit"]


class Audit:
    def before_tool(self, ctx, call):
        if call.name != "helper":
            ctx.record("audit", {"about to": call.name})


@pytest.mark.parametrize("depth", [0, 1, 2])
async def test_a_record_is_stored_before_the_tool_starts_and_is_never_sent(depth):
    store, stored_by_then = JsonStore(delay=0.001), []

    async def launch() -> None:
        stored_by_then.extend(notes_in(store.messages))

    step, tools = delegated(call("launch"), [launch], depth)
    agent = scripted(step, "Done.", tools=tools, extensions=[Audit()], session=store)
    result = await agent.run("Go.")
    assert stored_by_then == notes_in(result.messages) == [{"about to": "launch"}]
    assert store.messages == agent.messages == [it.message for it in agent.seen.of("message_end")]
    assert "about to" not in to_json(list(agent.mock.requests[-1].messages))


@pytest.mark.parametrize("depth", [0, 2])
@pytest.mark.parametrize("mishap", ["store fails", "abort"])
async def test_a_tool_does_not_start_unless_its_record_was_stored(depth, mishap):
    class Jam(Audit):
        def before_tool(self, ctx, call):
            super().before_tool(ctx, call)
            if call.name == "pay" and mishap == "abort":
                store.delay = 0.05
                asyncio.get_running_loop().call_later(0, agent.abort)
            store.is_down = call.name == "pay" and mishap == "store fails"

    bank, store = Bank(), JsonStore()
    step, tools = delegated(call("pay", amount=1), [bank.tool(False)], depth)
    agent = scripted(step, tools=tools, extensions=[Jam()], session=store)
    if mishap == "abort":
        assert (await agent.run("Go.")).stop_reason is StopReason.ABORTED
        assert store.messages == agent.messages
    else:
        with pytest.raises(OSError, match="down"):
            await agent.run("Go.")
    assert not bank.paid
    assert_balanced(agent.seen.events)


async def test_records_at_any_moment_disturb_no_pause_reload_or_request():
    class Chatty:
        def on_event(self, ctx, event):
            if not event.type.startswith("message_"):
                ctx.record("audit", event.type)
                made.append(event.type)

    made, bank, store = [], Bank(), JsonStore()
    options = {"tools": [bank.tool()], "extensions": [Chatty()], "session": store}
    await scripted(["Cut", NetworkError("Cut.")], call("pay", amount=1), **options).run("Go.")
    agent = await scripted("Done.", **options).load()
    assert (await agent.resume(allow_all(agent))).text == "Done."
    assert bank.paid == [1] and notes_in(store.messages) == made
    assert_balanced(agent.seen.events)
    assert_every_call_answered(store.messages)


async def test_a_sub_agents_own_record_stays_in_its_history_through_a_pause():
    class Remember(Audit):
        def on_stop(self, ctx, reply):
            found.extend(notes_in(ctx.messages))

    found = []
    step, tools = delegated(call("pay", amount=1), [Bank().tool()], 1, extensions=[Remember()])
    options = {"tools": tools, "session": JsonStore()}
    await scripted(step, **options).run("Go.")
    agent = await scripted("Done.", **options).load()
    await agent.resume(allow_all(agent))
    assert len(found) == 2 and not notes_in(agent.messages)


@pytest.mark.parametrize(
    ("use", "words"),
    [
        (lambda ctx: ctx.record("audit", object()), "'audit' record"),
        (lambda ctx: ctx.record("yoagent.handoff", {"to": "a"}), "yoagent.handoff"),
        (lambda ctx: ctx.emit("hello"), "'hello' is no event"),
    ],
)
async def test_a_bad_record_or_event_is_refused_and_changes_nothing(use, words):
    class Misuse:
        def on_input(self, ctx, message):
            use(ctx)

    agent = scripted(extensions=[Misuse()])
    with pytest.raises(ConfigError, match=words):
        await agent.run("Go.")
    assert not agent.messages


@pytest.mark.parametrize("depth", [0, 1, 2])
@pytest.mark.parametrize("is_on_top", [True, False])
async def test_an_emitted_event_reaches_the_stream_once_and_is_not_stored(depth, is_on_top):
    class Announce:
        def before_tool(self, ctx, call):
            if call.name == "pay":
                ctx.emit(ExtensionEvent("checked", {"amount": 1}))

    step, tools, extensions = call("pay", amount=1), [Bank().tool()], [Announce()]
    if depth and not is_on_top:
        step, tools = delegated(step, tools, 1, extensions=extensions)
        depth, extensions = depth - 1, []
    step, tools = delegated(step, tools, depth)
    agent = scripted(step, tools=tools, extensions=extensions)
    async with agent.stream("Go.") as run:
        events = [event async for event in run if event.type == "extension"]
    assert events == [ExtensionEvent("checked", {"amount": 1})]
    assert "checked" in to_json(events[0]) and "checked" not in to_json(agent.messages)


async def test_each_block_starts_and_ends_round_its_deltas():
    reply = [Thinking("Hm hm."), "I pay.", call("pay", amount=1)]
    agent = scripted(reply, tools=[Bank().tool()])
    [pending] = (await agent.run("Go.")).pending
    assert [(it.index, it.kind, it.tool_call_id) for it in agent.seen.of("block_start")] == [
        (0, "thinking", ""),
        (1, "text", ""),
        (2, "tool_call", pending.id),
    ]
    kinds = [it.type for it in agent.seen.events if hasattr(it, "index")]
    assert kinds[:5] == ["block_start", *["thinking_delta"] * 2, "block_end", "block_start"]
    assert_balanced(agent.seen.events)


@pytest.mark.parametrize("depth", [0, 1, 2])
async def test_each_approval_is_requested_once_under_the_id_that_decides_it(depth):
    class Stored:
        def on_event(self, ctx, event):
            if event.type == "approval_requested":
                assert event.tool_call_id.split("/")[-1] in store.rows[-1]

    store = JsonStore()
    step, tools = delegated(
        [call("pay", amount="1"), call("pay", amount=2)], [Bank().tool()], depth
    )
    agent = scripted(step, "Done.", tools=tools, session=store, extensions=[Stored()])
    pending = (await agent.run("Go.")).pending
    for it in pending:
        await agent.resume({it.id: Allow()})
    requested = [(it.tool_call_id, it.arguments) for it in agent.seen.of("approval_requested")]
    assert requested == [(pending[0].id, {"amount": 1}), (pending[1].id, {"amount": 2})]


class Meter:
    """Notes the model of each attempt, and the spend on either side of it."""

    sub_agent_hooks = ("around_model",)

    def __init__(self):
        self.attempts = []

    @asynccontextmanager
    async def around_model(self, ctx, config):
        before = ctx.cost_usd
        yield
        self.attempts.append((config.model.id, round(ctx.cost_usd - before, 2)))


async def test_around_model_wraps_retries_fallbacks_and_sub_agents_but_no_resumed_turn():
    meter = Meter()
    script = costing(2, call("pay", amount=1)), costing(3, "Paid.")
    clerk = helper(*script, model=priced("inner"), tools=[Bank().tool()])
    agent = scripted(
        *[RateLimitedError()] * 4,
        costing(1, DELEGATE),
        costing(4, "Done."),
        model=priced("first"),
        fallback=[priced("second")],
        tools=[clerk],
        extensions=[meter],
    )
    await agent.run("Go.")
    agent.set_model(priced("third"))
    await agent.resume(allow_all(agent))
    assert meter.attempts == [
        *[("first", 0)] * 4,
        *[("second", 0.01), ("inner", 0.02), ("inner", 0.03), ("third", 0.04)],
    ]


async def test_around_model_ends_after_an_abort_and_can_refuse_a_request():
    class Refuse:
        def around_model(self, ctx, config):
            raise PermissionError

    async def abort(request):
        agent.abort()
        await asyncio.Future()

    meter = Meter()
    agent = scripted(abort, model=priced(), extensions=[meter])
    assert (await agent.run("Go.")).stop_reason is StopReason.ABORTED
    assert meter.attempts == [("priced", 0)]

    agent = scripted("Hi.", extensions=[Refuse()])
    with pytest.raises(PermissionError):
        await agent.run("Go.")
    assert not agent.mock.requests
    assert_balanced(agent.seen.events)


async def test_replies_that_a_hook_turns_down_are_paid_for_and_count_as_turns():
    class Never:
        def after_model(self, ctx, reply):
            return Retry("Again.")

    options = {"extensions": [Never()], "limits": Limits(max_turns=3)}
    agent = scripted(*[costing(5, "No.")] * 9, model=priced(), **options)
    with pytest.raises(LimitError) as raised:
        await agent.run("Go.")
    assert raised.value.result.cost_usd == pytest.approx(0.15)
    assert (agent.messages[-1].text, agent.messages[-1].source) == ("Again.", "library")


async def test_a_hand_offs_own_review_holds_deltas_only_while_it_is_active():
    class Shout:
        def after_model(self, ctx, reply):
            return reply.text.upper()

    loud = AgentSpec(ModelConfig.mock(), name="loud", extensions=[Shout()])
    agent = scripted(["one two", call("transfer_to_loud")], "three four", handoffs=[loud])
    await agent.run("Go.")
    assert [it.delta for it in agent.seen.of("text_delta")] == ["one ", "two", "THREE FOUR"]


SMALL = ModelConfig.local("http://127.0.0.1:1", "small", context_window=4_000)


def chatter(count=8):
    for number in range(count):
        yield UserMessage(f"{'Keep' if number == 2 else 'Drop'} {number}.")
        yield AssistantMessage("word " * 400)


async def keep_marked(ctx, messages, max_tokens):
    return [UserMessage(f"Notes for {ctx.deps}."), *(m for m in messages if "Keep" in m.text)]


def texts_sent(agent):
    return [message.text for message in agent.mock.requests[-1].messages]


async def test_a_strategy_chooses_what_is_kept_and_that_holds_in_a_new_agent():
    store, compaction = JsonStore(), CompactionConfig(strategy=keep_marked)
    options = {"model": SMALL, "compaction": compaction, "deps": "Ada", "session": store}
    agent = scripted(call("pay", amount=1), messages=chatter(), tools=[Bank().tool()], **options)
    await agent.run("Pay.")
    kept = texts_sent(agent)
    assert sorted(kept) == ["Keep 2.", "Notes for Ada.", "Pay."]

    agent = await scripted("Done.", tools=[Bank().tool()], session=store).load()
    await agent.resume(allow_all(agent))
    assert texts_sent(agent) == [*kept, "", "Paid."] and agent.messages[0].text == "Drop 0."


async def test_a_strategy_that_keeps_nothing_cannot_lose_a_pending_call():
    bank, compaction = Bank(), CompactionConfig(strategy=lambda ctx, messages, max_tokens: [])
    options = {"messages": chatter(), "tools": [bank.tool()], "compaction": compaction}
    agent = scripted(call("pay", amount=1), "Done.", **options)
    await agent.run("Pay.")
    assert await agent.compact()
    await agent.resume(allow_all(agent))
    assert bank.paid == [1] and {"Pay.", "Paid."} <= set(texts_sent(agent))


async def test_a_strategy_serves_a_sub_agent_and_a_smaller_model():
    async def read() -> str:
        return "word " * 500

    asked = []
    compaction = CompactionConfig(
        strategy=lambda ctx, messages, _: asked.append(ctx.model.id) or []
    )
    reader = helper(*[call("read")] * 8, "Read.", model=SMALL, tools=[read], compaction=compaction)
    options = {"messages": chatter(), "tools": [reader], "compaction": compaction}
    agent = scripted(DELEGATE, "Done.", "Hi.", **options)
    assert results_in((await agent.run("Go.")).messages)[0].text == "Read."
    assert asked == ["small"] and not agent.seen.of("compaction")
    agent.set_model(SMALL)
    await agent.run("Again.")
    assert asked == ["small"] * 2 and agent.seen.of("compaction")


async def test_a_strategy_that_removes_nothing_does_not_leave_a_conversation_stuck():
    compaction = CompactionConfig(strategy=lambda ctx, messages, max_tokens: messages)
    too_long = ContextOverflowError("The prompt is too long.")
    agent = scripted(too_long, "Hi.", model=SMALL, messages=chatter(), compaction=compaction)
    assert (await agent.run("Go.")).text == "Hi."
    assert len(agent.mock.requests[1].messages) < len(agent.mock.requests[0].messages)


async def test_a_strategy_can_be_aborted_and_cannot_invent_a_reply():
    async def hang(ctx, messages, max_tokens):
        ctx.cancel.cancel()
        await asyncio.Future()

    def with_strategy(strategy):
        return scripted(
            model=SMALL, messages=chatter(), compaction=CompactionConfig(strategy=strategy)
        )

    result = await with_strategy(hang).run("Go.")
    assert result.stop_reason is StopReason.ABORTED and len(result.messages) == 1
    with pytest.raises(ConfigError, match="cannot add"):
        await with_strategy(lambda *_: [AssistantMessage("I agree.")]).run("Go.")
