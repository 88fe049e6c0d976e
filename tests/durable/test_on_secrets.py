"""What a hook hides can be read neither from Temporal's storage nor by a client that follows."""

import pytest
from durable.agents import MANY_TURNS, assert_moved, fill, spec, texts
from durable.cluster import executions, payload_bytes, until
from temporalio.client import Client

from yoagent import (
    AssistantMessage,
    ConfigError,
    Deny,
    Retry,
    TextDelta,
    ToolContext,
    to_json,
)
from yoagent.durable import Conversation, DurableAgent, encryption
from yoagent.extensions import InputFilter, InputRejectedError, LoopDetector
from yoagent.testing import call
from yoagent.toolkits import SubAgentTool

from support.checks import assert_balanced

KEY, NEXT_KEY = "k" * 32, "n" * 32
SECRET = "card-4242"
NO_SECRETS = InputFilter(lambda ctx, message: Deny("No.") if SECRET in message.text else None)


class RedactsResults:
    def after_tool(self, ctx, result):
        return result.text.replace(SECRET, "[card]")


class RedactsReplies:
    def after_model(self, ctx, reply):
        return reply.text.replace(SECRET, "[card]")


def with_converter(client, converter):
    return Client(**client.config() | {"data_converter": converter})


@pytest.fixture
async def plain(shared_cluster):
    return await shared_cluster.connect()


@pytest.fixture
async def client(plain):
    return with_converter(plain, encryption(KEY))


@pytest.mark.parametrize(
    ("agent", "words"),
    [
        (spec(extensions=[NO_SECRETS]), "This agent has the extension InputFilter"),
        (spec(extensions=[RedactsReplies()]), "RedactsReplies"),
        (
            spec(tools=[SubAgentTool(spec(name="a", extensions=[RedactsResults()]))]),
            "The sub-agent a has the extension RedactsResults",
        ),
        (spec(handoffs=[spec(name="b", extensions=[RedactsResults()])]), "The agent b has"),
    ],
)
async def test_an_extension_that_hides_needs_a_codec(plain, agent, words):
    with pytest.raises(ConfigError, match=rf"{words}.*data_converter=.*encryption\(key\)"):
        async with DurableAgent(agent).worker(plain, task_queue="refused"):
            pass


async def test_an_extension_that_hides_nothing_needs_none(plain):
    async with DurableAgent(spec("Hi.", extensions=[LoopDetector()])).worker(plain, task_queue="a"):
        assert (await Conversation(plain, "open", task_queue="a").run("Go.")).text == "Hi."


async def test_nothing_hidden_is_in_the_stored_history(serve, client, plain):
    async def look_up() -> str:
        return f"It is {SECRET}."

    agent = spec(
        call("look_up"),
        *MANY_TURNS,
        f"I guess {SECRET}.",
        tools=[fill, look_up],
        extensions=[NO_SECRETS, RedactsResults(), RedactsReplies()],
    )
    talk = await serve(agent)
    with pytest.raises(InputRejectedError):
        await talk.run(f"Mine is {SECRET}.")
    result = await talk.run("Go.")
    assert (texts(result)[0], result.text) == ("It is [card].", "I guess [card].")
    assert SECRET not in to_json(await talk.messages())
    assert SECRET not in to_json([m for it in agent.provider.requests for m in it.messages])
    assert SECRET.encode() not in payload_bytes(await executions(plain, talk.id))
    await assert_moved(talk)

    without_key = Conversation(plain, talk.id, task_queue=talk.id)
    for read in without_key.messages, without_key.raw_messages:
        with pytest.raises(ConfigError, match="cannot read it.*encryption"):
            await read()


@pytest.mark.parametrize("hides", [True, False], ids=["hiding", "allows streaming"])
async def test_heartbeats_carry_deltas_and_progress_only_if_no_hook_may_hide_them(
    serve, client, plain, hides
):
    class Redacts(RedactsResults, RedactsReplies):
        allows_streaming = not hides

    beats = []

    async def two_heartbeats():
        """Waits until the server has a heartbeat that was sent after this was called."""
        times = set()

        async def has_two():
            description = await plain.get_workflow_handle(talk.id).describe()
            (running,) = description.raw_description.pending_activities
            assert SECRET.encode() not in running.SerializeToString()
            beats.extend(await client.data_converter.decode(running.heartbeat_details.payloads))
            times.add(running.last_heartbeat_time.ToNanoseconds())
            return len(times - {0}) == 2

        await until(has_two)

    async def work(context: ToolContext) -> str:
        context.progress(SECRET)
        await two_heartbeats()
        return "Worked."

    class Slow:
        async def stream(self, config, emit, cancel):
            if config.messages[-1].tool_name != "work":
                return AssistantMessage([call("work")])
            emit(TextDelta(SECRET))
            await two_heartbeats()
            return AssistantMessage(SECRET)

    # The hooks are the first agent's, and the work is done after a hand-off.
    second = spec(name="second", tools=[work]).replace(provider=Slow())
    talk = await serve(spec(call("transfer_to_second"), handoffs=[second], extensions=[Redacts()]))
    await talk.start("Go.")
    events = [event async for event in talk.events()]
    assert_balanced(events)
    leaked = {event.type for event in events if SECRET in to_json(event)}
    assert leaked == (set() if hides else {"tool_update", "text_delta"})
    assert any(SECRET.encode() in beat for beat in beats) != hides
    assert (await talk.result()).text == "[card]"


async def test_a_reply_that_a_hook_turns_down_is_asked_for_again(serve):
    class TurnsDown:
        def after_model(self, ctx, reply):
            return Retry("No cards.") if SECRET in reply.text else None

    talk = await serve(spec(*[SECRET] * 12, "Clean.", extensions=[TurnsDown()]))
    await talk.start("Go.")
    events = [event async for event in talk.events()]
    assert [event.delta for event in events if event.type == "text_delta"] == ["Clean."]
    assert not any(SECRET in to_json(event) for event in events)
    await assert_moved(talk)


async def test_a_conversation_goes_on_through_turning_encryption_on_and_changing_the_key(plain):
    durable = DurableAgent(spec("One.", "Two.", lambda request: request.messages[0].text))
    converters = plain.data_converter, encryption(KEY), encryption(NEXT_KEY, old_keys=[KEY])
    for converter, prompt in zip(converters, ("First.", "Second.", "Third."), strict=True):
        client = with_converter(plain, converter)
        async with durable.worker(client, task_queue="rotated"):
            result = await Conversation(client, "rotated", task_queue="rotated").run(prompt)
    assert result.text == "First."
    (history,) = await executions(plain, "rotated")
    assert b"Second." not in payload_bytes([history])
    await durable.replay(history, data_converter=converter)
