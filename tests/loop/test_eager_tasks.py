"""An application may have its event loop start each task at once, as Python 3.12 allows."""

import asyncio

import pytest

from yoagent import Agent, ModelConfig, StopReason
from yoagent.testing import MockProvider, call

from support.checks import scripted

pytestmark = pytest.mark.skipif(
    not hasattr(asyncio, "eager_task_factory"), reason="needs Python 3.12 or later"
)


@pytest.fixture(autouse=True)
async def eager_tasks():
    asyncio.get_running_loop().set_task_factory(asyncio.eager_task_factory)


async def test_an_async_listener_gets_every_event():
    heard = []

    class Listener:
        async def on_event(self, ctx, event):
            heard.append(event)

    agent = scripted("Hello.", extensions=[Listener()])
    assert (await agent.run("Hi")).text == "Hello."
    assert heard == agent.seen.events


async def test_a_consumer_can_abort_before_a_tool_runs():
    paid = []

    async def pay() -> str:
        """Pay."""
        paid.append(True)
        return "Paid."

    agent = Agent(ModelConfig.mock(), provider=MockProvider([call("pay"), "Done."]), tools=[pay])
    async with agent.stream("Pay.") as run:
        async for event in run:
            if event.type == "message_end" and event.message.role == "assistant":
                agent.abort()
    assert run.result.stop_reason is StopReason.ABORTED and not paid
