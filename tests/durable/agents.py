"""Small parts that several test files build their agents from."""

from yoagent import Agent, ModelConfig
from yoagent.testing import MockProvider

from support.checks import results_in


def mocked(*script, model=None, **options):
    return Agent(model or ModelConfig.mock(), provider=MockProvider(script), **options)


def said(messages):
    return [message.text for message in messages if message.role == "user"]


def texts(result):
    return [answer.text for answer in results_in(result.messages)]


async def fill(size: int) -> str:
    return "x" * size
