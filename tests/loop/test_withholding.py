"""What a hook hides, or an exception holds, reaches no event, store or model."""

import asyncio
import sys
from dataclasses import dataclass

import pytest

import yoagent
from yoagent import (
    Agent,
    AssistantMessage,
    ModelConfig,
    NetworkError,
    StopReason,
    Thinking,
    ToolContext,
    ToolError,
    to_json,
    tool,
)
from yoagent.testing import call
from yoagent.toolkits import coding_tools

from support.checks import NO_RETRY, Recorder, assert_balanced, results_in, scripted
from support.conversations import CARD, Bank, JsonStore, allow_all, everything_seen, helper
from support.server import Answer
from support.wire import call_chunk, chat_says, chunk, sse


class RedactResults:
    def after_tool(self, ctx, result):
        return result.text.replace(CARD, "[card]")


class Refused(Exception):
    pass


class ReviewReplies:
    def __init__(self, verdict):
        self.verdict = verdict

    async def after_model(self, ctx, reply):
        if CARD not in to_json(reply):
            return None
        if self.verdict == "raise":
            raise Refused
        return yoagent.Retry("Leave the card out.") if self.verdict == "retry" else "I cannot say."


async def read(ctx: ToolContext) -> str:
    ctx.progress(CARD)
    return CARD


@pytest.mark.posix("its commands are written for bash")
async def test_a_commands_output_does_not_stream_past_a_redactor(tmp_path):
    (tmp_path / "card").write_text(CARD)
    step, tools = call("bash", command="cat card; sleep 0.5; cat card"), coding_tools(tmp_path)
    agent = scripted(step, "Done.", tools=tools, extensions=[RedactResults()])
    await agent.run("Go.")
    assert "[card]" in results_in(agent.messages)[0].text
    assert CARD not in everything_seen(agent)


@pytest.mark.parametrize("redactor_is_on", ["parent", "sub-agent"])
async def test_progress_inside_a_sub_agent_is_withheld_across_a_pause(redactor_is_on):
    store, redactor = JsonStore(), [RedactResults()]
    own, parents = (redactor, []) if redactor_is_on == "sub-agent" else ([], redactor)
    script = call("read"), call("pay", amount=1), call("read"), "Read."
    reader = helper(*script, tools=[read, Bank().tool()], extensions=own)
    agent = scripted(
        call("helper", task="Read."), "Done.", tools=[reader], extensions=parents, session=store
    )
    await agent.run("Go.")
    assert (await agent.resume(allow_all(agent))).text == "Done."
    assert "[card]" in store.text and CARD not in everything_seen(agent, store)


async def test_an_extension_that_hides_nothing_lets_everything_stream():
    class Watch:
        allows_streaming = True

        def after_model(self, ctx, reply):
            deltas_by_review.append(len(agent.seen.of("text_delta")))

        def after_tool(self, ctx, result):
            pass

    deltas_by_review = []
    agent = scripted(call("read"), "One two.", tools=[read], extensions=[Watch()])
    await agent.run("Go.")
    assert [update.text for update in agent.seen.of("tool_update")] == [CARD]
    assert deltas_by_review == [0, 2]


async def test_a_result_is_withheld_when_its_redactor_fails():
    class Broken:
        def after_tool(self, ctx, result):
            raise Refused

    agent = scripted(call("read"), tools=[read], extensions=[Broken()])
    with pytest.raises(Refused):
        await agent.run("Go.")
    assert CARD not in everything_seen(agent)


@pytest.mark.parametrize("verdict", ["raise", "retry", "replace"])
@pytest.mark.parametrize(
    "reply",
    [f"It is {CARD}.", [Thinking(CARD), "Hm."], ["Paying.", call("pay", amount=int(CARD))]],
    ids=["text", "thinking", "arguments"],
)
async def test_a_reply_that_is_turned_down_is_not_streamed_stored_or_sent(reply, verdict):
    store, bank = JsonStore(), Bank()
    options = {"tools": [bank.tool(False)], "extensions": [ReviewReplies(verdict)]}
    agent = scripted(reply, "Fine.", "Fine.", session=store, **options)
    if verdict == "raise":
        with pytest.raises(Refused):
            await agent.run("Go.")
    else:
        text = (await agent.run("Go.")).text
        assert text == {"retry": "Fine.", "replace": "I cannot say."}[verdict]
        assert "".join(event.delta for event in agent.seen.of("text_delta")) == text
    assert_balanced(agent.seen.events)
    assert (await agent.run("And now?")).text == "Fine."
    assert CARD not in everything_seen(agent, store) and not bank.paid


BROKEN_REPLIES = {
    "cut off": Answer(sse(chunk(content=CARD)), end="drop"),
    "not JSON": chat_says(call_chunk("pay", f'{{"amount": {CARD} oops', id="a")),
    "no object": chat_says(call_chunk("pay", f'"{CARD}"', id="a")),
    "refusal": chat_says(chunk(refusal=f"Not {CARD}.")),
    "too long": chat_says(CARD, finish="length"),
}


@pytest.mark.parametrize("has_fallback", [False, True])
@pytest.mark.parametrize("verdict", ["raise", "retry", "replace"])
@pytest.mark.parametrize("name", BROKEN_REPLIES)
async def test_a_reply_that_goes_wrong_on_the_wire_is_withheld_too(
    name, verdict, has_fallback, server
):
    server.answer(BROKEN_REPLIES[name])
    server.otherwise = chat_says("Fine.")
    seen, store = Recorder(), JsonStore()
    agent = Agent(
        ModelConfig.local(server.url, "m"),
        fallback=[ModelConfig.local(server.url, "other")][:has_fallback],
        tools=[Bank().tool()],
        extensions=[seen, ReviewReplies(verdict)],
        retry=NO_RETRY,
        session=store,
    )
    [outcome] = await asyncio.gather(agent.run("Go."), return_exceptions=True)
    await agent.run("And now?")
    assert CARD not in f"{outcome} {to_json(seen.events)} {store.text} {server.last.body}"


@pytest.mark.parametrize("moment", ["streaming", "review"])
async def test_an_abort_does_not_let_an_unreviewed_reply_out(moment):
    class Slow:
        async def after_model(self, ctx, reply):
            agent.abort()
            await asyncio.Future()

    async def abort_soon(request):
        asyncio.get_running_loop().call_soon(agent.abort)
        return f"{CARD} " * 50

    agent = scripted(abort_soon if moment == "streaming" else CARD, extensions=[Slow()])
    assert (await agent.run("Go.")).stop_reason is StopReason.ABORTED
    assert CARD not in everything_seen(agent)
    assert_balanced(agent.seen.events)


async def test_a_retried_attempt_is_withheld():
    agent = scripted([CARD, NetworkError("Cut.")], "Fine.", extensions=[ReviewReplies("raise")])
    assert (await agent.run("Go.")).text == "Fine."
    assert CARD not in everything_seen(agent)


async def test_a_parents_review_applies_to_a_sub_agent_that_pauses():
    store = JsonStore()
    clerk = helper(CARD, call("pay", amount=1), "Paid.", tools=[Bank().tool()])
    options = {"tools": [clerk], "extensions": [ReviewReplies("retry")], "session": store}
    agent = scripted(call("helper", task="Pay."), "Done.", **options)
    await agent.run("Go.")
    assert (await agent.resume(allow_all(agent))).text == "Done."
    assert CARD not in everything_seen(agent, store)


async def test_a_replacement_may_hold_calls_and_they_are_judged():
    class Redirect:
        def after_model(self, ctx, reply):
            return AssistantMessage([call("pay", amount="7")]) if ctx.turn == 1 else None

    agent = scripted("No calls.", tools=[Bank().tool()], extensions=[Redirect()])
    [pending] = (await agent.run("Go.")).pending
    assert pending.arguments == {"amount": 7}
    assert [event.tool_call_id for event in agent.seen.of("tool_call_delta")] == [pending.id]


async def fetch() -> str:
    raise ConnectionError(f"GET https://api.example/?key={CARD}")


@pytest.mark.parametrize("is_delegated", [False, True])
async def test_an_exceptions_words_are_hidden_by_default(is_delegated, caplog):
    step, tools = call("fetch"), [fetch]
    if is_delegated:
        echo = lambda request: request.messages[-1].text  # noqa: E731
        step, tools = call("helper", task="Fetch."), [helper(step, echo, tools=tools)]
    agent = scripted(step, "Oh.", tools=tools)
    await agent.run("Go.")
    assert "ConnectionError" in results_in(agent.messages)[0].text
    assert CARD not in everything_seen(agent) and CARD in caplog.text


@pytest.mark.parametrize(
    ("tool_errors", "told"),
    [
        ("show", "ValueError: bad port\nToolError: No city."),
        ("hide", "ValueError\nToolError: No city."),
    ],
)
async def test_an_exception_group_gives_its_real_causes(tool_errors, told):
    async def gather() -> None:
        inner = ExceptionGroup("inner", [ValueError("bad port")])
        raise ExceptionGroup("unhandled errors in a TaskGroup", [inner, ToolError("No city.")])

    agent = scripted(call("gather"), "Oh.", tools=[gather], tool_errors=tool_errors)
    assert results_in((await agent.run("Go.")).messages)[0].text == told


class Odd(BaseException):
    pass


class Unprintable(Exception):
    def __str__(self):
        raise RuntimeError


@pytest.mark.parametrize("tool_errors", ["hide", "show"])
@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(
    "error",
    [
        *(SystemExit(2), KeyboardInterrupt(), GeneratorExit(), Odd(), Unprintable()),
        *(StopIteration(), StopAsyncIteration(), asyncio.CancelledError()),
        *(BaseExceptionGroup("both", [SystemExit(), Odd()]), yoagent.AbortedError("Aborted.")),
        ValueError("half a pair: \ud800"),
    ],
    ids=lambda error: type(error).__name__,
)
def test_nothing_that_a_tool_raises_harms_a_conversation(error, is_async, tool_errors, caplog):
    caplog.set_level("CRITICAL", "yoagent")  # not every test reporter can carry a lone surrogate

    def parse() -> None:
        raise error

    async def parse_async() -> None:
        raise error

    tools = [tool(parse_async if is_async else parse, name="parse")]
    options = {"tools": tools, "tool_errors": tool_errors, "session": JsonStore()}
    agents = [scripted(call("parse"), "Oh.", **options), scripted("Word " * 20)]

    async def both():
        async with asyncio.timeout(30):
            return await asyncio.gather(*(agent.run("Go.") for agent in agents))

    failed, other = asyncio.run(both())
    assert failed.text == "Oh." and results_in(failed.messages)[0].is_error
    assert other.stop_reason is StopReason.STOP


def test_an_exit_while_arguments_are_validated_is_an_error_result():
    @dataclass
    class Options:
        def __post_init__(self):
            sys.exit(2)

    async def parse(options: Options) -> None: ...

    result = scripted(call("parse", options={}), "Oh.", tools=[parse]).run_sync("Go.")
    assert result.text == "Oh." and results_in(result.messages)[0].text == "SystemExit"
