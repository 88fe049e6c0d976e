"""A run that has ended is freed at once, and what a user kept of it still works."""

import asyncio
import gc
import weakref

import pytest

from yoagent import Agent, Deny, ModelConfig, ToolContext
from yoagent.extensions import Budget
from yoagent.testing import MockProvider, call

from support.checks import scripted
from support.conversations import Bank, JsonStore, helper, priced
from support.wire import claude, claude_says


class Connection:
    """Stands for what an application gives as `deps`."""


class Watcher:
    def on_event(self, ctx, event):
        pass

    def before_tool(self, ctx, call):
        pass


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.enable()


async def by_run(agent):
    await agent.run("Go.")


async def by_stream(agent):
    async with agent.stream("Go.") as stream:
        async for _ in stream:
            pass


@pytest.mark.parametrize("drive", [by_run, by_stream])
@pytest.mark.parametrize("needs_approval", [False, True])
@pytest.mark.parametrize("extensions", [[], [Watcher(), Budget(100)]], ids=["plain", "extended"])
async def test_a_conversation_is_freed_without_the_collector(
    drive, needs_approval, extensions, server, no_collector
):
    calls = ("call", "a", "helper", '{"task": "Do it."}'), ("call", "b", "pay", '{"amount": 1}')
    server.answer(claude_says(*calls), claude_says("Done."))
    deps, store = Connection(), JsonStore()
    tools = [helper("Helped.", model=priced()), Bank().tool(needs_approval)]
    options = {"tools": tools, "extensions": extensions, "api_key": "k"}
    await drive(Agent(claude(server.url), deps=deps, session=store, **options))
    assert "Helped." in store.text

    held = weakref.ref(deps), weakref.ref(store)
    del deps, store
    await asyncio.sleep(0)
    assert [it() for it in held] == [None, None]


async def test_a_context_that_was_kept_can_still_be_read():
    kept = []

    class Keeper:
        def on_stop(self, ctx, reply):
            kept.append(ctx)

    agent = scripted("Done.", name="clerk", tools=[Bank().tool()], extensions=[Keeper()])
    result = await agent.run("Go.")
    (ctx,) = kept
    assert ctx.messages == ctx.messages_in_window == agent.messages
    assert (ctx.turn, ctx.usage, ctx.agent_name) == (1, result.usage, "clerk")
    assert (ctx.model, list(ctx.tools)) == (agent.model, ["pay"])


async def test_a_sub_agent_that_starts_after_its_parent_has_ended_is_still_guarded():
    bank, kept = Bank(), []

    async def later(context: ToolContext) -> str:
        kept.append(context)
        return "Soon."

    class NoPayments:
        def before_tool(self, ctx, call):
            return Deny("No.") if call.name == "pay" else None

    provider = MockProvider([call("later"), "Done."])
    agent = Agent(ModelConfig.mock(), provider=provider, tools=[later], extensions=[NoPayments()])
    await agent.run("Go.")
    late = helper(call("pay", amount=1), "Could not.", tools=[bank.tool(False)])
    result = await late.run({"task": "Pay."}, kept[0])
    assert (result.content[0].text, bank.paid) == ("Could not.", [])
