"""An agent as a server, called by the official Python client in both eras of the protocol."""

import asyncio
from dataclasses import dataclass

import pytest
from mcp import Client, types

from yoagent import ConfigError, Tool, ToolContext, tool
from yoagent.testing import call
from yoagent.toolkits import as_mcp_server

from support.checks import scripted

both_eras = pytest.mark.parametrize("mode", ["legacy", "auto"])
GO = {"prompt": "Go."}


def serving(*replies, **options):
    return as_mcp_server(scripted(*replies, **options).spec)


def last_result(request):
    return request.messages[-1].text


@both_eras
async def test_a_call_gives_the_answer_and_reports_progress(mode):
    async def look(context: ToolContext[None]) -> str:
        context.progress("halfway")
        await asyncio.sleep(0.01)
        return "a cat"

    seen = []

    async def on_progress(progress, total, message):
        seen.append((progress, message))

    spec = scripted(call("look"), last_result, tools=[look]).spec
    server = as_mcp_server(spec.replace(name="scout", description="Looks."))
    async with Client(server, mode=mode) as client:
        (listed,) = (await client.list_tools()).tools
        result = await client.call_tool("scout", GO, progress_callback=on_progress)
    assert (listed.description, listed.input_schema["required"]) == ("Looks.", ["prompt"])
    assert (result.content[0].text, result.is_error) == ("a cat", False)
    assert seen[:3] == [(1, "Thinking"), (2, "Calling look"), (3, "look: halfway")]


@both_eras
@pytest.mark.parametrize("action", ["accept", "decline", "cancel", None])
async def test_approval_is_asked_through_elicitation_or_denied(mode, action):
    paid, questions = [], []

    @tool(needs_approval=True)
    def pay(amount: int) -> None:
        paid.append(amount)

    async def answer(context, params):
        questions.append(params.message)
        return types.ElicitResult(action=action)

    server = serving(call("pay", amount=5), call("pay", amount=7), last_result, tools=[pay])
    async with Client(server, mode=mode, elicitation_callback=action and answer) as client:
        result = await client.call_tool("agent", GO)
    assert paid == ([5, 7] if action == "accept" else [])
    if action:
        assert questions == [f'Allow the agent to call pay with {{"amount":{n}}}?' for n in (5, 7)]
    else:
        assert "cannot ask" in result.content[0].text


async def test_an_approval_cannot_be_replayed():
    paid = []
    pay = tool(lambda: paid.append(1), name="pay", needs_approval=True)

    async def never(context, params):
        raise AssertionError

    server = serving(call("pay"), "Paid.", tools=[pay])
    async with Client(server, elicitation_callback=never) as client:
        asked = await client.session.call_tool("agent", GO, allow_input_required=True)
        yes = {key: types.ElicitResult(action="accept") for key in asked.input_requests}
        again = {"input_responses": yes, "request_state": asked.request_state}
        first = await client.session.call_tool("agent", GO, **again)
        second = await client.session.call_tool("agent", GO, **again)
    assert (first.is_error, second.is_error, paid) == (False, True, [1])


@both_eras
async def test_cancelling_a_call_stops_the_run(mode):
    started, stopped = asyncio.Event(), asyncio.Event()

    async def wait() -> None:
        started.set()
        try:
            await asyncio.Event().wait()
        finally:
            stopped.set()

    async with Client(serving(call("wait"), "Next.", tools=[wait]), mode=mode) as client:
        calling = asyncio.create_task(client.call_tool("agent", GO))
        await started.wait()
        calling.cancel()
        await asyncio.wait_for(stopped.wait(), 30)
        assert (await client.call_tool("agent", GO)).content[0].text == "Next."


@dataclass
class Pet:
    name: str


async def test_an_output_is_structured_content():
    async with Client(serving({"name": "Rex"}, output=Pet)) as client:
        assert (await client.call_tool("agent", GO)).structured_content == {"name": "Rex"}


async def test_failures_are_error_results_and_an_outside_tool_is_denied():
    server = serving(call("human"), last_result, tools=[Tool("human", "", {"type": "object"})])
    async with Client(server) as client:
        empty = await client.call_tool("agent", {"prompt": ""})
        assert empty.is_error and "prompt is empty" in empty.content[0].text
        assert "cannot ask" in (await client.call_tool("agent", GO)).content[0].text
    with pytest.raises(ConfigError, match="agent.spec"):
        as_mcp_server(scripted())
