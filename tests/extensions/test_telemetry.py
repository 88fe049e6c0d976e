import asyncio
import json
import subprocess
import sys

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import SpanKind, StatusCode

from yoagent import (
    ApiError,
    AssistantMessage,
    Citation,
    CompactionConfig,
    ConfigError,
    CostConfig,
    ModelConfig,
    RateLimitedError,
    RetryConfig,
    ServerToolCall,
    ServerToolResult,
    Usage,
    UserMessage,
    WebSearch,
)
from yoagent.extensions import Telemetry
from yoagent.testing import MockProvider, call
from yoagent.toolkits import SubAgentTool

from support.checks import scripted, until


class Traces:
    def __init__(self):
        self.exporter, self.provider = (
            InMemorySpanExporter(),
            TracerProvider(shutdown_on_exit=False),
        )
        self.provider.add_span_processor(SimpleSpanProcessor(self.exporter))
        self.span = self.provider.get_tracer("test").start_as_current_span

    def telemetry(self, **options):
        return Telemetry(tracer_provider=self.provider, **options)

    def named(self, prefix=""):
        return [span for span in self.exporter.get_finished_spans() if span.name.startswith(prefix)]

    def paths(self):
        """Each span's name after its ancestors'. A parent that never ended is a KeyError."""
        spans = {span.context.span_id: span for span in self.named()}

        def path(span):
            return f"{path(spans[span.parent.span_id])} > {span.name}" if span.parent else span.name

        return sorted(map(path, spans.values()))


@pytest.fixture
def traces(caplog):
    yield Traces()
    # The SDK only logs a bad attribute, a second `end` or a context that it cannot restore.
    assert not [r for r in caplog.get_records("call") if r.name.startswith("opentelemetry")]


async def echo(text: str) -> str:
    return text


async def test_attributes_follow_the_conventions(traces):
    model = ModelConfig.google("gemini-x", cost=CostConfig(input=1e6, output=1e6), max_tokens=99)
    first = AssistantMessage([call("echo", text="x")], usage=Usage(1, 2, 4, 8), response_id="r1")
    options = {"model": model, "tools": [echo], "temperature": 0.0}
    agent = scripted(first, "done", extensions=[traces.telemetry(name="clerk")], **options)
    await agent.run("go")
    chat, tool, _, run = traces.named()
    both = {
        "gen_ai.provider.name": "gcp.gemini",
        "gen_ai.request.model": "gemini-x",
        "gen_ai.usage.input_tokens": 13,
        "gen_ai.usage.output_tokens": 2,
        "gen_ai.usage.cache_read.input_tokens": 4,
        "gen_ai.usage.cache_write.input_tokens": 8,
        "yoagent.cost_usd": 15.0,
    }
    attributes = dict(chat.attributes)
    assert attributes.pop("gen_ai.response.time_to_first_chunk") >= 0
    assert attributes == both | {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.stream": True,
        "gen_ai.request.max_tokens": 99,
        "gen_ai.request.temperature": 0.0,
        "gen_ai.response.id": "r1",
        "gen_ai.response.finish_reasons": ("tool_call",),
        "server.address": "generativelanguage.googleapis.com",
        "server.port": 443,
        "yoagent.purpose": "turn",
    }
    assert dict(tool.attributes) == {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "echo",
        "gen_ai.tool.type": "function",
        "gen_ai.tool.call.id": agent.messages[1].tool_calls[0].id,
    }
    assert dict(run.attributes) == both | {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.agent.name": "clerk",
        "yoagent.stop_reason": "stop",
    }
    assert [(span.name, span.kind) for span in (chat, tool, run)] == [
        ("chat gemini-x", SpanKind.CLIENT),
        ("execute_tool echo", SpanKind.INTERNAL),
        ("invoke_agent clerk", SpanKind.INTERNAL),
    ]


@pytest.mark.parametrize("how", ["run", "run_sync", "stream"])
async def test_spans_nest_under_the_caller_and_others_nest_under_them(traces, how):
    async def slow() -> None:
        await asyncio.sleep(0.005)
        with traces.span("query"):
            pass

    def threaded() -> None:
        with traces.span("read"):
            pass

    def last_reply(config):
        with traces.span("POST"):
            return "done"

    telemetry = traces.telemetry()

    async def serve(name):
        calls = [call("slow"), call("threaded")]
        agent = scripted(calls, last_reply, tools=[slow, threaded], extensions=[telemetry])
        with traces.span(name) as caller:
            if how == "stream":
                async with agent.stream("go") as run:
                    assert {trace.get_current_span() async for _ in run} == {caller}
            else:
                await agent.run("go") if how == "run" else agent.run_sync("go")
            assert trace.get_current_span() is caller

    await asyncio.gather(serve("a"), serve("b"))
    below = ["", " > chat mock", " > chat mock", " > chat mock > POST"]
    below += [" > execute_tool slow", " > execute_tool slow > query"]
    below += [" > execute_tool threaded", " > execute_tool threaded > read"]
    assert traces.paths() == sorted(
        ["a", "b"] + [f"{name} > invoke_agent{rest}" for name in "ab" for rest in below]
    )


async def test_parallel_sub_agents_nest_under_their_calls_and_are_traced_once(traces):
    def helper(name, **options):
        mock = MockProvider([call("echo", text="x"), "found"])
        return SubAgentTool(name, ModelConfig.mock(), provider=mock, tools=[echo], **options)

    tools = [helper("a"), helper("b", extensions=[traces.telemetry()])]
    calls = [call(name, task="x") for name in "ab"]
    await scripted(calls, "done", tools=tools, extensions=[traces.telemetry()]).run("go")
    expected = ["invoke_agent"] + ["invoke_agent > chat mock"] * 2
    for name in "ab":
        tool = f"invoke_agent > execute_tool {name}"
        run = f"{tool} > invoke_agent {name}"
        expected += [tool, run, f"{run} > execute_tool echo"] + [f"{run} > chat mock"] * 2
    assert traces.paths() == sorted(expected)


async def test_each_attempt_has_its_span_and_its_error(traces):
    options = {
        "retry": RetryConfig(max_retries=1, initial_delay=0),
        "fallback": [ModelConfig.local("http://127.0.0.1:1", "spare")],
    }
    script = [RateLimitedError("busy"), RateLimitedError("busy"), ApiError("no")]
    with pytest.raises(ApiError):
        await scripted(*script, extensions=[traces.telemetry()], **options).run("go")
    assert [(span.name, span.attributes["error.type"]) for span in traces.named()] == [
        ("chat mock", "RateLimitedError"),
        ("chat mock", "RateLimitedError"),
        ("chat spare", "ApiError"),
        ("invoke_agent", "ApiError"),
    ]
    assert {span.status.status_code for span in traces.named()} == {StatusCode.ERROR}
    assert [e.name for e in traces.named()[-1].events] == ["yoagent.retry", "yoagent.fallback"]


@pytest.mark.parametrize("stop", ["abort", "cancel"])
@pytest.mark.parametrize("during", ["model", "tool"])
async def test_an_abort_ends_every_span_and_does_not_fail_the_run(traces, stop, during):
    waiting = []

    async def hang(text: str = ""):
        waiting.append(True)
        await asyncio.Event().wait()

    step = hang if during == "model" else call("hang")
    agent = scripted(step, tools=[hang], extensions=[traces.telemetry()])
    task = asyncio.create_task(agent.run("go"))
    await until(lambda: waiting)
    agent.abort() if stop == "abort" else task.cancel()
    await asyncio.wait([task])
    assert len(traces.paths()) == (2 if during == "model" else 3)
    run = traces.named()[-1]
    assert run.attributes["yoagent.stop_reason"] == "aborted" and run.status.is_unset


@pytest.mark.parametrize("notes", [AssistantMessage(["notes"], usage=Usage(7, 3)), ApiError("no")])
async def test_a_summary_has_a_span_and_replies_in_a_prompt_have_none(traces, notes):
    options = {
        "model": ModelConfig.mock(context_window=4_000),
        "compaction": CompactionConfig(summarize=True),
    }
    past = [UserMessage("word " * 200), AssistantMessage(["word " * 200])] * 12
    await scripted(notes, "done", extensions=[traces.telemetry()], **options).run([*past, "go"])
    summary, turn = (span.attributes for span in traces.named("chat"))
    assert (summary["yoagent.purpose"], turn["yoagent.purpose"]) == ("summary", "turn")
    facts = summary.get("gen_ai.usage.input_tokens"), summary.get("error.type")
    assert facts == ((None, "no_summary") if isinstance(notes, ApiError) else (7, None))


async def converse(telemetry):
    async def fail() -> None:
        raise ValueError("secret cause")

    calls = [call("echo", text="secret text"), call("fail")]
    options = {"system_prompt": "secret rules", "tools": [echo, fail], "api_key": "sk-key"}
    agent = scripted(calls, ["secret reply", ApiError("secret")], extensions=[telemetry], **options)
    with pytest.raises(ApiError):
        await agent.run("secret prompt")


async def test_no_content_is_recorded_by_default(traces):
    await converse(traces.telemetry())
    assert traces.named("execute_tool fail")[0].attributes["error.type"] == "tool_error"
    assert "secret" not in "".join(span.to_json() for span in traces.named())


async def test_content_is_recorded_on_request(traces):
    await converse(traces.telemetry(record_content=True))
    chat = traces.named("chat")[1].attributes
    assert json.loads(chat["gen_ai.system_instructions"]) == [
        {"type": "text", "content": "secret rules"}
    ]
    user, reply, result, _ = json.loads(chat["gen_ai.input.messages"])
    assert user == {"role": "user", "parts": [{"type": "text", "content": "secret prompt"}]}
    assert result["parts"] == [
        {"type": "tool_call_response", "id": reply["parts"][0]["id"], "response": "secret text"}
    ]
    (output,) = json.loads(chat["gen_ai.output.messages"])
    assert (output["finish_reason"], output["parts"][0]["content"]) == ("error", "secret reply")
    tool = traces.named("execute_tool echo")[0].attributes
    assert tool["gen_ai.tool.call.arguments"] == '{"text": "secret text"}'
    assert tool["gen_ai.tool.call.result"] == "secret text"
    assert traces.named("execute_tool fail")[0].status.description == "ValueError"
    assert "sk-key" not in "".join(span.to_json() for span in traces.named())


async def test_it_runs_with_no_sdk_set_up():
    agent = scripted(call("echo", text="x"), "done", tools=[echo], extensions=[Telemetry()])
    assert (await agent.run("go")).text == "done"


def test_opentelemetry_is_imported_only_on_use():
    code = "import sys, yoagent.extensions; sys.exit('opentelemetry' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "opentelemetry.trace", None)
    with pytest.raises(ConfigError, match="`otel` extra"):
        Telemetry()


@pytest.mark.parametrize("has_content", [False, True])
async def test_server_calls_are_named_and_their_words_are_content(traces, has_content):
    page = Citation(url="https://example.com/oslo")
    search = ServerToolCall(
        "s1", "web_search", {"query": "oslo"}, provider_metadata={"a": "sealed"}
    )
    reply = [search, ServerToolResult("s1", "web_search", sources=(page,)), "Rain."]
    telemetry = traces.telemetry(record_content=has_content)
    await scripted(reply, tools=[WebSearch()], extensions=[telemetry]).run("go")
    [chat] = traces.named("chat")
    assert chat.attributes["yoagent.server_tool_calls"] == ("web_search",)
    recorded = str(dict(chat.attributes))
    assert (page.url in recorded, "sealed" in recorded) == (has_content, False)
