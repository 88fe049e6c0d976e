"""Parts for tests of whole conversations: a store, a bank, and replies that have a price."""

import asyncio

from yoagent import (
    Allow,
    AssistantMessage,
    CostConfig,
    ModelConfig,
    Usage,
    messages_from_json,
    to_json,
    tool,
)
from yoagent.testing import MockProvider
from yoagent.toolkits import SubAgentTool

CARD = "4111111111111111"


class JsonStore:
    """A `SessionStore` that keeps JSON. Set `is_down`, or `delay` for each append."""

    def __init__(self, delay=0):
        self.rows, self.delay, self.is_down = [], delay, False

    @property
    def messages(self):
        return [message for row in self.rows for message in messages_from_json(row)]

    @property
    def text(self):
        return "".join(self.rows)

    async def load(self):
        return self.messages

    async def append(self, messages):
        row = to_json(list(messages))
        await asyncio.sleep(self.delay)
        if self.is_down:
            raise OSError("The store is down.")
        self.rows.append(row)


class Bank:
    """`tool()` gives a tool named `pay`, and `paid` lists the amounts that it has paid."""

    def __init__(self):
        self.paid = []

    def tool(self, needs_approval=True):
        async def pay(amount: int) -> str:
            self.paid.append(amount)
            return "Paid."

        return tool(pay, needs_approval=needs_approval)


def priced(name="priced"):
    """A model whose output costs a cent a token, and whose input is free."""
    cost = CostConfig(input=0, output=10_000)
    return ModelConfig.local("http://127.0.0.1:1", name, cost=cost, max_tokens=100)


def costing(cents, *content):
    """A reply of `priced()`."""
    return AssistantMessage(content, usage=Usage(1, cents))


def helper(*script, name="helper", model=None, **options):
    """A sub-agent on a script of its own."""
    return SubAgentTool(name, model or ModelConfig.mock(), provider=MockProvider(script), **options)


def allow_all(agent):
    return {call.id: Allow() for call in agent.pending}


def everything_seen(agent, store=None):
    """All that a `scripted` agent has emitted, kept, stored and sent, as one text."""
    sent = [to_json(list(request.messages)) for request in agent.mock.requests]
    emitted = map(to_json, agent.seen.events)
    return "".join([*emitted, to_json(agent.messages), store.text if store else "", *sent])
