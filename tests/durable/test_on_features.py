"""The agent's features, in a workflow."""

import asyncio
from dataclasses import dataclass
from datetime import timedelta

import pytest
from durable.agents import fill, mocked, texts
from durable.cluster import FULL, executions, payload_bytes, until

from yoagent import (
    Agent,
    Allow,
    AssistantMessage,
    AuthError,
    Citation,
    CompactionConfig,
    ConfigError,
    CostConfig,
    Extension,
    FileSearch,
    Image,
    LimitError,
    Limits,
    ModelConfig,
    RetryConfig,
    ServerTool,
    ServerToolCall,
    ServerToolResult,
    Text,
    ToolCall,
    ToolContext,
    Toolset,
    Usage,
    WebSearch,
    tool,
)
from yoagent.durable import Conversation, DurableAgent, _workflow
from yoagent.extensions import Budget, LoopDetector
from yoagent.testing import MockProvider, call
from yoagent.toolkits import SubAgentTool, openapi_tools, tool_search

from support import mcp_servers
from support.checks import results_in
from support.server import Answer, failure
from support.wire import claude, claude_says


@dataclass
class River:
    name: str


async def test_typed_output_is_corrected_and_validated(serve):
    talk = await serve(mocked("Nile", '{"value": [{"name": "Nile"}]}'), outputs=[list[River]])
    assert (await talk.run("Rivers?", output=list[River])).output == [River("Nile")]


async def test_one_layer_retries_and_no_key_enters_the_history(serve, client, server):
    problem = {"error": {"type": "error", "message": "Not with sk-very-secret."}}
    server.answer(failure(429, problem, retry_after="1"), claude_says("Hi."), failure(401, problem))
    model = claude(server.url, headers={"x-gateway": "header-secret"})
    talk = await serve(Agent(model, api_key="sk-very-secret", retry=RetryConfig(initial_delay=30)))

    await talk.start("Hello.")
    (delay,) = [e.delay async for e in talk.events() if e.type == "provider_retry"]
    assert 1 <= delay <= 1.2
    with pytest.raises(AuthError) as raised:
        await talk.run("Again.")
    assert raised.value.status == 401
    assert raised.value.result.messages[0].text == "Again."
    assert [r.headers["x-api-key"] for r in server.requests] == ["sk-very-secret"] * 3
    assert server.last.headers["x-gateway"] == "header-secret"
    stored = payload_bytes(await executions(client, talk.id))
    assert b"Hello." in stored and b"secret" not in stored


async def test_a_model_call_that_loses_its_worker_is_retried_by_the_loop(client):
    started = asyncio.Event()

    async def stall(request):
        started.set()
        await asyncio.Event().wait()

    durable = DurableAgent(mocked(stall, "Back.", retry=RetryConfig(initial_delay=0)))
    talk = Conversation(client, "lost", task_queue="lost")
    async with durable.worker(client, task_queue="lost", graceful_shutdown_timeout=timedelta()):
        await talk.start("Go.")
        await started.wait()
    async with durable.worker(client, task_queue="lost"):
        errors = [e.error async for e in talk.events() if e.type == "provider_retry"]
        assert errors == ["The worker was lost during the model call."]
        assert (await talk.result()).text == "Back."


@pytest.mark.parametrize(("mode", "told"), [("show", "OSError: private"), ("hide", "OSError")])
async def test_a_tools_exception_is_not_retried(serve, client, mode, told):
    seen = []

    @tool(read_only=True)
    def broken(context: ToolContext) -> str:
        seen.append(context.deps)
        raise OSError("private")

    talk = await serve(mocked(call("broken"), "Oh.", tools=[broken], tool_errors=mode, deps="db"))
    assert (texts(await talk.run("Go.")), seen) == ([told], ["db"])
    assert (b"private" in payload_bytes(await executions(client, talk.id))) == (mode == "show")


async def test_openapi_mcp_and_tool_search(serve, server):
    spec = {"openapi": "3.0.0", "paths": {"/pets": {"get": {"operationId": "list_pets"}}}}
    server.answer(Answer(b'["Rex"]', headers={"content-type": "application/json"}))
    tools = [openapi_tools(spec, base_url=server.url), tool_search(mcp_servers.raw())]
    script = call("list_pets"), call("tool_search", query="echo"), call("echo", word="hi"), "Ok."
    talk = await serve(mocked(*script, tools=tools))
    pets, _, echoed = texts(await talk.run("Go."))
    assert "Rex" in pets and '"hi"' in echoed


async def test_a_sub_agents_calls_are_activities_and_can_be_approved(serve, client):
    script = [call("fill", size=3), lambda request: f"Got {request.messages[-1].text}."]
    helper = SubAgentTool(
        "helper",
        ModelConfig.mock(),
        provider=MockProvider(script),
        tools=[tool(fill, needs_approval=True)],
    )
    talk = await serve(mocked(call("helper", task="Fill."), "Done.", tools=[helper]))
    (held,) = (await talk.run("Go.")).pending
    assert texts(await talk.resume({held.id: Allow()})) == ["Got xxx."]
    events = [event for history in await executions(client, talk.id) for event in history.events]
    names = [event.activity_task_scheduled_event_attributes.activity_type.name for event in events]
    assert (names.count("yoagent.call_model"), names.count("yoagent.call_tool")) == (4, 1)


class Counting:
    def before_tool(self, ctx, call):
        ctx.state["calls"] = ctx.state.get("calls", 0) + 1
        if ctx.state["calls"] > 12:
            raise LimitError("Twelve calls.")


@pytest.mark.parametrize(
    ("options", "words", "replies"),
    [
        ({"extensions": [Budget(12)]}, "Reached the budget", 12),
        ({"limits": Limits(max_turns=12)}, r"max_turns \(12\)", 12),
        ({"extensions": [Counting(), LoopDetector()]}, "Twelve calls", 13),
    ],
    ids=["budget", "turns", "extension state"],
)
async def test_limits_count_across_continue_as_new(serve, client, options, words, replies):
    model = ModelConfig.mock(cost=CostConfig(input=0, output=1_000_000))
    script = [AssistantMessage([call("fill", size=n)], usage=Usage(output=1)) for n in range(40)]
    talk = await serve(mocked(*script, model=model, tools=[fill], **options))
    with pytest.raises(LimitError, match=words) as raised:
        await talk.run("Go.")
    assert raised.value.result.cost_usd == len(texts(raised.value.result)) == replies
    assert len(await executions(client, talk.id)) > 1


async def test_max_duration_spans_executions(serve):
    limits = Limits(max_turns=None, max_duration=3)
    talk = await serve(mocked(*[call("fill", size=1)] * 5000, tools=[fill], limits=limits))
    with pytest.raises(LimitError, match=r"max_duration \(3\)") as raised:
        await asyncio.wait_for(talk.run("Go."), 60)
    assert raised.value.limit == "max_duration"


async def test_compacted_requests_are_those_of_a_plain_agent(serve, client):
    def build():
        calls = iter([*range(20), None])

        def reply(request):
            if request.purpose == "summary":
                return "Notes."
            number = next(calls)
            return (
                "Done." if number is None else ToolCall(f"call{number:05}", "fill", {"size": 2000})
            )

        provider, model = MockProvider([reply] * 99), ModelConfig.mock(context_window=4000)
        compaction = CompactionConfig(summarize=True)
        return Agent(model, provider=provider, tools=[fill], compaction=compaction), provider

    def sent(provider):
        return [
            ([m.content for m in r.messages], [t.name for t in r.tools]) for r in provider.requests
        ]

    (plain, expected), (agent, provider) = build(), build()
    await plain.run("Go.")
    talk = await serve(agent)
    await talk.run("Go.")
    assert sent(provider) == sent(expected)
    assert [m.role for m in await talk.messages()] == [m.role for m in plain.messages]
    last = (await executions(client, talk.id))[-1]
    assert b'"toolCallId":"call00000"' not in payload_bytes([last])


async def test_a_result_that_was_left_behind_can_still_be_read(serve, client):
    first = ToolCall("first0001", "fill", {"size": 7})
    script = first, *[call("fill", size=2000)] * 14, call("read_tool_output", call_id=first.id)
    model = ModelConfig.mock(context_window=4000)
    talk = await serve(mocked(*script, "Done.", model=model, tools=[fill]))
    assert texts(await talk.run("Go."))[-1] == "x" * 7
    assert b'"reader":[' in payload_bytes(await executions(client, talk.id))


async def test_a_settled_conversation_goes_on_under_a_changed_agent(client, monkeypatch):
    monkeypatch.setattr(_workflow, "_SETTLE_AFTER", 0.1)
    model, talk = ModelConfig.mock(context_window=2000), Conversation(client, "v", task_queue="v")
    old = mocked(*[call("fill", size=4000)] * 8, "Done.", model=model, tools=[fill])
    async with DurableAgent(old).worker(client, task_queue="v"):
        before = (await talk.run("Go.")).messages

        async def has_settled():
            latest = (await client.get_workflow_handle("v").fetch_history()).events
            return len(latest) == 4 and b"progress" not in latest[0].SerializeToString()

        await until(has_settled)
    new = mocked("Still here.", model=model, tools=[tool(fill, needs_approval=True)])
    async with DurableAgent(new).worker(client, task_queue="v"):
        assert (await talk.run("Hello?")).text == "Still here."
        after = await talk.messages()
    assert after[0] == before[0] and after[len(before) - 1] == before[-1]
    assert after[1].kind == "yoagent.dropped"  # only the old agent could replay that far back


async def test_results_and_histories_past_the_payload_limit(serve, monkeypatch):
    monkeypatch.setattr(_workflow, "_MAX_CARRY", 3_000_000)

    async def picture(size: int) -> list[object]:
        return ["A picture.", Image(b"p" * size, "image/png")]

    script = [call("picture", size=3_000_000), *[call("picture", size=600_000)] * 7, "Done."]
    provider = MockProvider(script)
    talk = await serve(
        Agent(ModelConfig.mock(image_input=True), provider=provider, tools=[picture])
    )
    result = await talk.run("Go.")
    huge, *others = results_in(result.messages)
    assert (
        huge.text == "A picture.\n[Left out: 3000000 bytes of image/png, too large for Temporal.]"
    )
    assert [len(answer.content[1].data) for answer in others] == [600_000] * 7
    assert any(m.role == "extension" and m.kind == "yoagent.compaction" for m in result.messages)
    assert max(len(results_in(request.messages)) for request in provider.requests) >= 4


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"api_key": "sk-secret"}, "cannot set a key"),
        ({"model": ModelConfig.mock(headers={"key": "sk-secret"})}, "may hold a key"),
    ],
)
async def test_a_hook_cannot_send_a_key_through_temporal(serve, change, words):
    class Hook:
        def before_model(self, ctx, config):
            return config.replace(**change)

    with pytest.raises(ConfigError, match=words):
        await (await serve(mocked("Hi.", extensions=[Hook()]))).run("Go.")


async def test_a_worker_does_not_start_with_what_cannot_work(serve):
    class ReadsHistory(Toolset):
        async def list_tools(self, ctx):
            return [tool(fill)] if ctx.messages else []

    with pytest.raises(ConfigError, match="cannot read `ctx.messages`"):
        await serve(mocked(tools=[ReadsHistory()]))
    with pytest.raises(ConfigError, match="not 'fil'"):
        await serve(mocked(tools=[fill]), idempotent=["fil"])


@pytest.mark.real_model
@pytest.mark.skipif(not FULL, reason="only in the full form")
async def test_the_real_model_completes_a_tool_round_trip(serve, real_model):
    def get_weather(city: str) -> str:
        """Get the current weather in a city."""
        return "17 degrees and foggy" if city == "Paris" else "unknown"

    agent = Agent(real_model.config(), tools=[get_weather], temperature=0, max_tokens=64)
    result = await (await serve(agent)).run("What is the weather in Paris?")
    assert texts(result) == ["17 degrees and foggy"]
    assert "17" in result.text


async def test_server_tools_reach_the_activity_and_a_pause_goes_on(serve, client):
    class Narrow(Extension):
        def before_model(self, ctx, config):
            return config.replace(server_tools=[*config.server_tools, FileSearch(["vs_1"])])

    page = Citation(url="https://example.com/oslo", start=0, end=4)
    search = ServerToolCall("s1", "web_search", {"query": "oslo"})
    found = ServerToolResult("s1", "web_search", sources=(Citation(url=page.url),))
    paused = AssistantMessage([search, found], stop_reason="paused")
    mock = MockProvider([paused, Text("Rain.", citations=(page,))])
    tools = [WebSearch(allowed_domains=["example.com"]), ServerTool({"token": "very-secret"})]
    talk = await serve(Agent(ModelConfig.mock(), provider=mock, tools=tools, extensions=[Narrow()]))

    await talk.start("Rain?")
    events = [event async for event in talk.events() if event.type.startswith("server_tool")]
    assert (events[0].arguments, events[1].result) == (search.arguments, found)
    assert (await talk.result()).citations == [page]
    assert [it.server_tools for it in mock.requests] == [[*tools, FileSearch(["vs_1"])]] * 2
    assert b"very-secret" not in payload_bytes(await executions(client, talk.id))
