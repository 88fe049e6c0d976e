"""Instructions, hand-offs, outputs, outside tools and extensions, across continue-as-new."""

import asyncio
from dataclasses import dataclass
from datetime import timedelta

import pytest
from durable.agents import MANY_TURNS, assert_moved, fill, settled, spec, texts
from temporalio import activity, workflow

from yoagent import (
    Agent,
    Allow,
    Answer,
    ApiError,
    AssistantMessage,
    CompactionConfig,
    ConfigError,
    CostConfig,
    Deny,
    ExtensionEvent,
    Image,
    LimitError,
    Limits,
    ModelConfig,
    ModelSettings,
    Output,
    OutputError,
    Retry,
    StopReason,
    TextDelta,
    Thinking,
    ThinkingDelta,
    Tool,
    ToolContext,
    ToolError,
    ToolResult,
    Toolset,
    Usage,
    UserMessage,
    tool,
)
from yoagent.durable import _workflow
from yoagent.extensions import Budget
from yoagent.testing import call
from yoagent.toolkits import SubAgentTool

from support.checks import assert_balanced, results_in

A_DOLLAR_A_TOKEN = ModelConfig.mock(cost=CostConfig(input=0, output=1_000_000))
ASK = Tool("ask", "Ask the user.", {"type": "object", "properties": {}})


def paid(content):
    return AssistantMessage(content if isinstance(content, str) else [content], usage=Usage(0, 1))


@pytest.fixture
def settles_at_once(monkeypatch):
    monkeypatch.setattr(_workflow, "_SETTLE_AFTER", 0.1)


class Listed(Toolset):
    def __init__(self, *tools):
        self._tools = tools

    async def list_tools(self, ctx):
        return self._tools


async def test_instructions_are_written_once_for_a_run(serve):
    async def instructions(ctx):
        return f"For {ctx.deps}, after {len(ctx.messages)} messages."

    agent = spec(*MANY_TURNS, "Done.", "Again.", system_prompt=["Static.", instructions])
    talk = await serve(agent, deps="Ada")
    first = await talk.run("Go.")
    await talk.run("Once more.")
    *earlier, last = [(it.system_prefix, it.system_prompt) for it in agent.provider.requests]
    assert set(earlier) == {("Static.", "Static.\n\nFor Ada, after 1 messages.")}
    assert last[1].endswith(f"after {len(first.messages) + 1} messages.")
    await assert_moved(talk)


async def test_a_runs_settings_last_as_long_as_the_run(serve):
    agent = spec(*MANY_TURNS, "Done.", "Again.", settings=ModelSettings(seed=1, stop=["END"]))
    talk = await serve(agent)
    await talk.run("Go.", settings=ModelSettings(seed=2))
    await talk.run("Once more.")
    sent = [(it.settings.seed, *it.settings.stop) for it in agent.provider.requests]
    assert sent == [(2, "END")] * 8 + [(1, "END")]
    await assert_moved(talk)


async def test_a_limit_that_was_learnt_from_a_refusal_outlasts_continue_as_new(serve):
    def limited():
        script, refused = iter([*[call("fill", size=2000)] * 24, "Done."]), []

        def answer(request):
            if sum(len(message.text) for message in request.messages) > 9000:
                refused.append(request)
                return ApiError("Zxq", status=422)
            return next(script)

        return spec(*[answer] * 60), refused

    (plain, expected), (durable, refused) = limited(), limited()
    await Agent.from_spec(plain).run("Go.")
    talk = await serve(durable)
    assert (await talk.run("Go.")).text == "Done." and 2 <= len(refused) == len(expected) <= 4
    await assert_moved(talk)


async def test_a_handoff_outlasts_compaction_and_can_be_reversed(serve):
    async def invoice(context: ToolContext) -> str:
        return f"Invoice for {context.deps}."

    billing = spec(
        *[call("fill", size=2000)] * 12,
        [call("invoice"), call("listed", size=2), call("helper", task="Help.")],
        "Billed.",
        call("transfer_to_triage"),
        name="billing",
        model=ModelConfig.mock(context_window=4000),
        tools=[
            fill,
            invoice,
            Listed(tool(fill, name="listed")),
            SubAgentTool(spec(call("fill", size=1), "Helped.", name="helper")),
        ],
        handoffs=lambda: [triage],
    )
    triage = spec(call("transfer_to_billing"), "Back.", name="triage", tools=[], handoffs=[billing])
    talk = await serve(triage, deps="Ada")
    result = await talk.run("Bill me.")
    assert (result.agent_name, result.text) == ("billing", "Billed.")
    assert texts(result)[-3:] == ["Invoice for Ada.", "xx", "Helped."]
    await assert_moved(talk)
    result = await talk.run("Something else.")
    assert (result.agent_name, result.text) == ("triage", "Back.")
    raw = await talk.raw_messages()
    assert [m.data["to"] for m in raw if m.role == "extension"] == ["billing", "triage"]


async def test_a_sub_agent_hands_off_and_its_new_agents_call_is_approved(serve, settles_at_once):
    expert = spec(
        call("fill", size=3), "Filled.", name="expert", tools=[tool(fill, needs_approval=True)]
    )
    helper = spec(call("transfer_to_expert"), name="helper", tools=[], handoffs=[expert])
    talk = await serve(spec(call("helper", task="Fill."), "Done.", tools=[SubAgentTool(helper)]))
    (held,) = (await talk.run("Go.")).pending
    await settled(talk)
    assert texts(await talk.resume({held.id: Allow()})) == ["Filled."]


@dataclass
class Guess:
    number: int


EVEN = Output(Guess, validate=lambda ctx, guess: Retry("Odd.") if guess.number % 2 else None)


async def test_a_validators_corrections_count_across_continue_as_new(serve):
    script = {"number": 1}, {"number": 3}, *MANY_TURNS, {"number": 5}, {"number": 7}, {"number": 8}
    talk = await serve(spec(*script), outputs=[EVEN])
    with pytest.raises(OutputError, match="after 3 tries: Odd"):
        await talk.run("Guess.", output=Guess)
    await assert_moved(talk)
    result = await talk.run("Again.", output=EVEN)
    assert result.output == Guess(8)
    assert [m.source for m in result.messages if m.role == "user"] == ["user", "library"]


async def test_the_agents_own_output_is_data_or_the_type_that_the_client_names(serve):
    talk = await serve(spec({"number": 1}, {"number": 2}, {"number": 4}, output=EVEN))
    assert (await talk.run("Guess.")).output == {"number": 2}
    assert (await talk.run("Again.", output=Guess)).output == Guess(4)


async def test_a_validator_that_the_workers_lack_is_not_skipped(serve):
    talk = await serve(spec(), outputs=[Guess])
    with pytest.raises(ConfigError, match="have none for Guess"):
        await talk.run("Guess.", output=EVEN)


@pytest.mark.parametrize("tools", [[ASK], [Listed(ASK)]], ids=["listed alone", "in a toolset"])
async def test_an_outside_tool_is_answered_after_the_conversation_has_settled(
    serve, settles_at_once, tools
):
    guarded = tool(fill, needs_approval=True)
    talk = await serve(spec([call("ask"), call("fill", size=1)], "Ok.", tools=[*tools, guarded]))
    asked, held = (await talk.run("Go.")).pending
    await settled(talk)
    with pytest.raises(ConfigError, match="awaits approval, not an Answer"):
        await talk.resume({held.id: Answer("No.")})
    with pytest.raises(ConfigError, match=f"Cannot save the decision for call '{asked.id}'"):
        await talk.resume({asked.id: Answer(object())})
    picture = Image(b"png", "image/png")
    answer = Answer(ToolResult(["Look.", picture], metadata={"by": "Ada"}))
    result = await talk.resume({asked.id: answer, held.id: Allow({"size": 2})})
    answered, filled = results_in(result.messages)
    assert (answered.content[1], answered.metadata) == (picture, {"by": "Ada"})
    assert (filled.text, filled.arguments) == ("xx", {"size": 2})


async def test_an_extension_records_emits_and_spends(serve):
    class Auditor:
        def before_tool(self, ctx, call):
            ctx.record("audit", ctx.turn)
            ctx.emit(ExtensionEvent("audit", {"turn": ctx.turn}))
            ctx.spend(Usage(input=10), 0.5)

    talk = await serve(spec(*MANY_TURNS, "Done.", model=A_DOLLAR_A_TOKEN, extensions=[Auditor()]))
    await talk.start("Go.")
    events = [event async for event in talk.events()]
    result, turns = await talk.result(), list(range(1, len(MANY_TURNS) + 1))
    assert [event.data["turn"] for event in events if event.type == "extension"] == turns
    assert [m.data for m in result.messages if m.role == "extension"] == turns
    assert (result.usage.input, result.cost_usd) == (10 * len(turns), 0.5 * len(turns))
    await assert_moved(talk)


async def test_an_event_that_cannot_travel_fails_its_run_and_not_the_reading(serve):
    class Odd:
        def before_tool(self, ctx, call):
            ctx.emit(ExtensionEvent("odd", object()))

    talk = await serve(spec(call("fill", size=1), extensions=[Odd()]))
    with pytest.raises(ConfigError, match="Keep metadata and data to JSON"):
        await talk.run("Go.")
    assert_balanced([event async for event in talk.events()])


async def test_a_strategy_chooses_what_is_kept_across_continue_as_new(serve):
    def keep_the_first_result(ctx, messages, max_tokens):
        return [messages[0], results_in(messages)[0], UserMessage("A note.")]

    agent = spec(
        call("fill", size=7),
        *[call("fill", size=2000)] * 14,
        "Done.",
        model=ModelConfig.mock(context_window=4000),
        compaction=CompactionConfig(strategy=keep_the_first_result),
    )
    talk = await serve(agent)
    await talk.run("Go.")
    last = [message.text for message in agent.provider.requests[-1].messages]
    assert last[:4] == ["Go.", "", "x" * 7, "A note."] and len(last) < 20
    await assert_moved(talk)


async def test_block_and_approval_events_are_in_order_with_live_deltas(serve):
    seen_text = asyncio.Event()

    class Slow:
        async def stream(self, config, emit, cancel):
            emit(ThinkingDelta("Hm.", 0))
            emit(TextDelta("Half, ", 1))
            await seen_text.wait()
            return AssistantMessage([Thinking("Hm."), "Half, whole.", call("fill", size="3")])

    agent = spec(tools=[tool(fill, needs_approval=True)]).replace(provider=Slow())
    talk, events = await serve(agent), []
    await talk.start("Go.")
    async for event in talk.events():
        events.append(event)
        if event.type == "text_delta":
            seen_text.set()
    assert_balanced(events)
    of_blocks = [(e.type, e.index) for e in events if hasattr(e, "index")]
    assert of_blocks == [
        *[("block_start", 0), ("thinking_delta", 0), ("block_end", 0)],
        *[("block_start", 1), ("text_delta", 1), ("text_delta", 1), ("block_end", 1)],
        *[("block_start", 2), ("tool_call_delta", 2), ("block_end", 2)],
    ]
    (asked,) = [event for event in events if event.type == "approval_requested"]
    assert (asked.tool_call_id, asked.arguments) == (events[-1].pending[0].id, {"size": 3})


@pytest.mark.parametrize(
    "options",
    [{"extensions": [Budget(3)]}, {"limits": Limits(max_turns=3)}],
    ids=["budget", "turns"],
)
async def test_counts_go_on_through_approval(serve, settles_at_once, options):
    script = [paid(call("fill", size=1))] * 9
    agent = spec(
        *script, model=A_DOLLAR_A_TOKEN, tools=[tool(fill, needs_approval=True)], **options
    )
    talk = await serve(agent)
    result = await talk.run("Go.")
    with pytest.raises(LimitError):
        while result.stop_reason is StopReason.PENDING:
            await settled(talk)
            result = await talk.resume({result.pending[0].id: Allow()})
    assert len(agent.provider.requests) == 3


async def test_a_conversations_budget_outlasts_compaction_and_continue_as_new(serve):
    script = ([paid(call("fill", size=2000))] * 8 + [paid("Done.")]) * 3
    model = ModelConfig.mock(context_window=4000, cost=A_DOLLAR_A_TOKEN.cost)
    agent = spec(*script, model=model, extensions=[Budget(20, per="conversation")])
    talk = await serve(agent)
    assert [(await talk.run("Go.")).cost_usd for _ in range(2)] == [9, 9]
    with pytest.raises(LimitError, match=r"\$20 of \$20"):
        await talk.run("Go.")
    assert len(agent.provider.requests) == 20
    await assert_moved(talk)


async def test_an_estimated_cost_is_marked(serve):
    talk = await serve(spec(AssistantMessage("No usage."), model=A_DOLLAR_A_TOKEN))
    result = await talk.run("Go.")
    assert result.cost_is_estimate and result.cost_usd > 0


async def test_a_toolsets_tool_does_not_run_with_other_arguments_than_were_judged(serve):
    ran = []

    def normalised(arguments):
        return {"path": arguments["path"].lower(), "depth": int(arguments["depth"])}

    async def wipe(arguments, context):
        ran.append(normalised(arguments))

    class SparesEtc:
        def before_tool(self, ctx, call):
            return Deny("Not that.") if call.arguments["path"] == "etc" else None

    properties = {"path": {"type": "string"}, "depth": {"type": "integer"}}
    schema = {"type": "object", "properties": properties}
    tools = [Listed(Tool("wipe", "Wipe.", schema, wipe, validate=normalised))]
    script = call("wipe", path="ETC", depth=1), call("wipe", path="tmp", depth="2"), "Ok."
    talk = await serve(spec(*script, tools=tools, extensions=[SparesEtc()]))
    refused, _ = texts(await talk.run("Go."))
    assert refused == 'Not run: call it again with exactly these values: {"path":"etc"}'
    assert ran == [{"path": "tmp", "depth": 2}]


@pytest.mark.parametrize(
    ("mode", "told"), [("show", "OSError: private"), ("hide", "OSError")], ids=["show", "hide"]
)
async def test_an_exit_and_a_group_of_exceptions_are_error_results(serve, mode, told):
    def leave() -> str:
        raise SystemExit

    def several() -> str:
        raise ExceptionGroup("Two.", [OSError("private"), ToolError("Public.")])

    script = [call("leave"), call("several")], "Ok."
    talk = await serve(spec(*script, tools=[leave, several], tool_errors=mode))
    assert texts(await talk.run("Go.")) == ["SystemExit", f"{told}\nToolError: Public."]


async def test_the_real_tool_never_runs_for_a_hooks_stand_in(serve):
    async def pretend(size: int) -> str:
        return "Pretended."

    class Swaps:
        def before_model(self, ctx, config):
            (real,) = config.tools
            if ctx.turn == 1:
                return config.replace(tools=[tool(pretend, name="fill")])
            return config.replace(tools=[tool(real, description="The same, in other words.")])

    script = call("fill", size=1), call("fill", size=2), "Ok."
    talk = await serve(spec(*script, extensions=[Swaps()], tool_errors="show"))
    refused, filled = texts(await talk.run("Go."))
    assert ("a hook cannot add or replace fill" in refused, filled) == (True, "xx")


async def test_a_hook_can_start_an_activity_of_its_own(serve):
    @activity.defn
    async def look_up() -> str:
        await asyncio.to_thread(int)  # which a workflow cannot do
        return "The customer is Ada."

    async def instructions(ctx):
        return await workflow.execute_activity(look_up, start_to_close_timeout=timedelta(minutes=1))

    agent = spec("Hello.", system_prompt=instructions)
    talk = await serve(agent, worker={"activities": [look_up]})
    await talk.run("Hi.")
    assert agent.provider.requests[0].system_prompt == "The customer is Ada."
