"""Small parts that several test files build their agents from."""

from durable.cluster import executions, until

from yoagent import Agent, AgentSpec, ModelConfig
from yoagent.testing import MockProvider, call

from support.checks import results_in

MANY_TURNS = [call("fill", size=1)] * 7
"""Enough for the shared cluster to suggest continue-as-new."""


def spec(*script, model=None, **options):
    options = {"tools": [fill]} | options
    return AgentSpec(model or ModelConfig.mock(), provider=MockProvider(script), **options)


def mocked(*script, model=None, **options):
    return Agent(model or ModelConfig.mock(), provider=MockProvider(script), **options)


def said(messages):
    return [message.text for message in messages if message.role == "user"]


def texts(result):
    return [answer.text for answer in results_in(result.messages)]


async def fill(size: int) -> str:
    return "x" * size


async def assert_moved(talk):
    assert len(await executions(talk._client, talk.id)) > 1


async def settled(talk):
    """Waits until the conversation is in an execution that has done nothing yet."""

    async def has_settled():
        history = await talk._client.get_workflow_handle(talk.id).fetch_history()
        return len(history.events) == 4

    await until(has_settled)
