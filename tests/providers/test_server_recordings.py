"""Each recording with server tools or citations: what it gives, and what is sent after it."""

import json
import random
import re
from collections import Counter
from contextlib import suppress

import pytest
from msgspec.structs import replace

from yoagent import (
    Agent,
    AssistantMessage,
    CacheConfig,
    CodeExecution,
    CompactionConfig,
    CostConfig,
    ProviderError,
    ServerTool,
    Tool,
    ToolResultMessage,
    UserMessage,
    WebSearch,
    messages_from_json,
    to_json,
)
from yoagent.providers import ProviderRegistry
from yoagent.testing import MockProvider

from support.anthropic_types import assert_valid_anthropic_request
from support.checks import Recorder, assert_balanced, assert_valid_messages_request
from support.protocols import DIALECTS
from support.recordings import SHARED, Case, needs_streams, recordings
from support.wire import Replay, decode, request_for, sse

pytestmark = needs_streams

# Where `counts_in_body` cannot count: the calls by name, then results, sources and citations.
EXPECTED = {
    "groq-model-web-search-tool": ({"web_search": 1}, 1, 16, 0),
    "openrouter-web-search-annotations": ({}, 0, 0, 5),
    "perplexity-raw-round-trips-terminal-type": ({}, 0, 0, 20),
    "perplexity-supports-responses": ({}, 0, 0, 8),
    "google-code-execution": ({"code_execution": 1}, 1, 0, 0),
    "google-code-execution-on-gemini-3-flash": ({"code_execution": 1}, 1, 0, 0),
    "google-code-execution-unicode-output": ({"code_execution": 1}, 1, 0, 0),
    "google-gemini-3-flash-does-not-emit-intermediate": ({"code_execution": 2}, 2, 0, 0),
    "google-model-file-search-tool-t3": ({"file_search": 1}, 1, 1, 2),
    "google-model-web-fetch-tool": ({"web_fetch": 1}, 1, 1, 1),
    "google-native-output-builtin-tools": ({"web_search": 1}, 1, 4, 4),
    "google-two-terminal-agent-prompt-keeps-answer": ({"code_execution": 2}, 2, 0, 0),
    "google-two-terminal-unicode-answer-after-first": ({"code_execution": 2}, 2, 0, 0),
}
CASES = recordings(
    lambda case: (
        "server_tool" in case.info["tags"]
        or ("error" not in case.expected and re.search(rb'"citations?"|url_citation', case.body))
    )
)
ROUNDS = 15
ODD_VALUES = [None, 7, -1, True, "", "x", [], [7], [{}], {}, {"type": 7}, {"url": [], "id": {}}]
ANY_TOOL = [ServerTool({"type": "any"})]
LOOKUP = Tool("lookup", "Looks up.", {"type": "object"})


def case_named(name):
    return Case(next((SHARED / "streams").glob(f"*/{name}")))


async def reply_of(case, reads=None, model=None):
    """Declaring a tool lets a paused reply stand."""
    return await decode(model or case.model(), reads or case.body, server_tools=ANY_TOOL)


def blocks(reply, kind):
    return [block for block in reply.content if block.type == kind]


def history_after(reply):
    """The shortest history that goes on from this reply."""
    results = [
        ToolResultMessage("done", tool_call_id=call.id, tool_name=call.name)
        for call in reply.tool_calls
    ]
    more = [] if results or reply.stop_reason == "paused" else [UserMessage("And then?")]
    return messages_from_json(to_json([UserMessage("Hi"), reply, *results, *more]))


def events_in(case):
    lines = case.body.decode().splitlines()
    return [json.loads(line[5:]) for line in lines if re.match(r"data: ?\{", line)]


def objects_within(value):
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from objects_within(item)


def counts_in_body(case):
    """Calls, results and citations, counted from the bytes with none of the product's code."""
    protocol, count = case.folder.parent.name, lambda it: len(re.findall(it, case.body))
    if protocol == "anthropic_messages":
        return (
            count(rb'"type": ?"\w+_tool_use"'),
            count(rb'"\w+_tool_result"'),
            count(b"citations_delta"),
        )
    if protocol == "bedrock_converse_stream":
        return count(b"server_tool_use"), count(rb'"toolResult":\{'), count(b'"citation"')
    output = events_in(case)[-1]["response"]["output"]
    calls = sum(item["type"] not in ("message", "reasoning", "function_call") for item in output)
    return (
        calls,
        calls,
        sum(str(it.get("type")).endswith("_citation") for it in objects_within(output)),
    )


@pytest.mark.parametrize("case", CASES)
async def test_it_gives_its_calls_results_and_citations(case):
    reply = await reply_of(case)
    calls, results = blocks(reply, "server_tool_call"), blocks(reply, "server_tool_result")
    if case.folder.name in EXPECTED:
        found = sum(len(result.sources) for result in results)
        got = dict(Counter(call.name for call in calls)), len(results), found, len(reply.citations)
        assert got == EXPECTED[case.folder.name]
    else:
        assert (len(calls), len(results), len(reply.citations)) == counts_in_body(case)
    assert all(it.url or it.title for it in reply.citations)
    assert not any("part" in (it.provider_metadata or ()) for it in blocks(reply, "thinking"))


@pytest.mark.parametrize("case", CASES)
async def test_it_is_the_same_however_it_is_split_and_after_saving(case):
    whole, body = await reply_of(case), case.body
    cuts = sorted(random.Random(case.folder.name).sample(range(len(body)), 200))
    split = await reply_of(
        case, [body[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)]
    )
    assert split.content == whole.content
    assert messages_from_json(to_json(whole)) == [whole]


@pytest.mark.parametrize("case", [it for it in CASES if "pause" not in it.id])
async def test_a_run_reports_each_call_once(case):
    recorder = Recorder()
    provider = ProviderRegistry.default(transport=Replay(case.body))
    tools = [Tool(call["name"], "A tool.", {}) for call in case.expected["tool_calls"]]
    agent = Agent(case.model(), provider=provider, api_key="k", tools=tools, extensions=[recorder])
    reply = (await agent.run("Hi")).messages[1]
    assert_balanced(recorder.events)
    started = [(e.tool_call_id, e.arguments) for e in recorder.of("server_tool_start")]
    calls = [(call.id, call.arguments) for call in blocks(reply, "server_tool_call")]
    assert started == calls or not calls
    ended = [e.result.text for e in recorder.of("server_tool_end") if e.result]
    assert ended == [result.text for result in blocks(reply, "server_tool_result")]


@pytest.mark.parametrize("case", CASES)
async def test_the_next_request_is_valid_and_returns_what_the_vendor_needs(case):
    protocol, model = case.folder.parent.name, case.model()
    history = history_after(await reply_of(case))
    body = await request_for(model, history, tools=[LOOKUP], cache=CacheConfig(enabled=False))
    sent = list(objects_within(body))
    if protocol == "anthropic_messages":
        is_beta = "mcp" in case.folder.name
        (assert_valid_messages_request if is_beta else assert_valid_anthropic_request)(body)
        for event in events_in(case) if "t14" not in case.folder.name else ():
            block = event.get("content_block", {"type": ""})
            if block["type"].endswith("_tool_result") or "tool_id" in block.get("caller", ()):
                assert block in sent
            elif block["type"].endswith("_tool_use"):
                assert any(it | {"input": {}} == block and it["input"] for it in sent)
            elif "encrypted_index" in (cited := event.get("delta", {}).get("citation", ())):
                assert cited in sent
        return
    next(it for it in DIALECTS if it.model("http://x").api == protocol).validate(body)
    if protocol.startswith("google"):
        kinds = {"executableCode", "codeExecutionResult", "toolCall", "toolResponse"}
        parts = [it for it in objects_within(events_in(case)) if it.keys() & kinds]
        assert [it for it in sent if it.keys() & kinds] == parts
    elif protocol.endswith("responses") and "azure-code" not in case.folder.name:
        done = [e["item"] for e in events_in(case) if e["type"] == "response.output_item.done"]
        for item in done:
            if item["type"] == "image_generation_call":
                assert {key: item[key] for key in ("type", "id", "status", "result")} in sent
            elif item["type"] not in ("message", "reasoning"):
                assert item in sent
    assert all(signature in json.dumps(body) for signature in case.expected["signatures"])


@pytest.mark.parametrize("case", CASES)
async def test_another_model_gets_a_valid_request_with_the_gist(case):
    reply = await reply_of(case)
    gist = [call.name for call in blocks(reply, "server_tool_call")]
    gist += [it.url for it in reply.citations[:1] if it.url]
    gist += [it.text.split()[0] for it in blocks(reply, "server_tool_result") if it.text.split()]
    for dialect in DIALECTS[:3] + DIALECTS[4::2]:  # Azure and Vertex share their encoders
        body = await request_for(dialect.model("http://x"), history_after(reply), tools=[LOOKUP])
        dialect.validate(body)
        words = " ".join(v for it in objects_within(body) for v in it.values() if type(v) is str)
        assert all(part in words for part in gist), dialect
        assert not re.search(r"encrypted_(index|content)\": \"E|cntr_", json.dumps(body))


@pytest.mark.parametrize("case", [it for it in CASES if "pause" not in it.id])
async def test_compaction_keeps_the_gist_in_a_valid_request(case):
    reply = await reply_of(case)
    filler = [[UserMessage(f"Next {n}"), AssistantMessage("Word " * 900)] for n in range(9)]
    history = [*history_after(reply), *(message for pair in filler for message in pair)]
    mock = MockProvider(["Notes.", "Done."])
    config = CompactionConfig(summarize=True)
    model = replace(case.model(), context_window=10_000)
    await Agent(model, provider=mock, messages=history, compaction=config).run("Go on")
    to_summarize, after = mock.requests
    assert to_summarize.purpose == "summary"
    for call in blocks(reply, "server_tool_call"):
        assert f"Used {call.name}" in to_summarize.messages[0].text
    for citation in reply.citations[:1]:
        assert (citation.title or citation.url)[:20] in to_summarize.messages[0].text
    assert_valid_anthropic_request(await request_for(DIALECTS[0].model("http://x"), after.messages))


@pytest.mark.parametrize(
    ("name", "span"),
    [
        ("openai-testopenaiwebsearch", r"\(\[toukei.*openai\)\)"),
        ("google-model-file-search-tool-t3", "The capital of France is Paris"),
        ("bedrock-citations-document1", r".*20 days.*"),
        ("anthropic-citations-claude-haiku-4-5-streams-citations", r"The Ruby .*"),
    ],
)
async def test_a_span_is_characters_of_the_replys_text(name, span):
    reply = await reply_of(case_named(name))
    first = reply.citations[0]
    assert re.fullmatch(span, reply.text[first.start : first.end])


async def test_a_failure_inside_a_200_is_an_error_result():
    reply = await reply_of(case_named("anthropic-text-editor-code-execution-tool"))
    results = blocks(reply, "server_tool_result")
    assert [result.is_error for result in results] == [False, True, False]
    assert "unavailable" in results[1].text and results[2].text == "Hello, world!"


@pytest.mark.parametrize(
    ("name", "fee"),
    [
        ("anthropic-web-search", 0.01),
        ("anthropic-pause-turn-web-search-vcr", 0.10),
        ("anthropic-web-fetch-tool", 0),
        ("openai-testopenaiwebsearch", 0.01),
        ("openai-responses-model-file-search-tool-t3", 0.0025),
        ("google-native-output-builtin-tools", 0.014),
        ("perplexity-supports-responses", 0.00501),
    ],
)
async def test_searches_are_in_the_cost(name, fee):
    case = case_named(name)
    free_tokens = replace(case.model(), cost=CostConfig(input=0, output=0))
    assert (await reply_of(case, model=free_tokens)).cost_usd == pytest.approx(fee)


async def test_tokens_summed_over_rounds_are_not_the_size_of_the_context():
    case = case_named("anthropic-pause-turn-web-search-vcr")
    reply = await reply_of(case)
    model = replace(case.model(), context_window=200_000)
    agent = Agent(model, tools=[WebSearch()], messages=history_after(reply))
    assert reply.usage.input == 404_500
    assert 40_000 < agent.context_usage()[0] < 80_000


async def test_a_result_in_a_later_reply_goes_back_with_its_call_and_container():
    case = case_named("anthropic-programmatic-tool-calling-1")
    history = history_after(await reply_of(case))
    history += [await reply_of(case_named(f"{case.folder.name}-t14")), UserMessage("Again")]
    body = await request_for(case.model(), history, server_tools=[CodeExecution()])
    assert_valid_anthropic_request(body)
    assert body["container"] == "container_011CWHPPTDTn1XufeRB9uHeH"
    assert body["messages"][3]["content"][0]["type"] == "code_execution_tool_result"
    assert "container" not in await request_for(case.model(), history, server_tools=[WebSearch()])

    interrupted = [*history[:3], UserMessage("Stop that"), *history[3:]]
    body = await request_for(case.model(), interrupted, server_tools=[CodeExecution()])
    assert_valid_anthropic_request(body)
    assert "srvtoolu" not in json.dumps(body) and "DICE GAME" in json.dumps(body)


async def test_a_container_is_named_where_no_item_carries_it():
    async def sandbox_after(name):
        case = case_named(name)
        history = history_after(await reply_of(case))
        body = await request_for(case.model(), history, server_tools=[CodeExecution()])
        return body["tools"][0]["container"]

    assert await sandbox_after("openai-responses-thinking-code-execution-tool") == {"type": "auto"}
    assert (await sandbox_after("azure-code-interpreter-tool-1")).startswith("cntr_68eba78d")


async def test_a_generated_picture_goes_to_another_model_as_an_attachment():
    reply = await reply_of(case_named("azure-image-generation-tool-1"))
    [picture] = blocks(reply, "image")
    assert picture.data.startswith(b"\x89PNG") and to_json(reply).count("iVBORw0KGgo") == 1
    body = await request_for(DIALECTS[0].model("http://x"), history_after(reply))
    assert [b["type"] for b in body["messages"][2]["content"]] == ["text", "image", "text"]


@pytest.mark.parametrize("case", [it for it in CASES if not it.id.startswith("bedrock")])
async def test_a_field_of_any_type_gives_a_reply_that_can_be_sent_on_or_a_typed_error(case):
    chance = random.Random(case.folder.name)
    is_fragment = re.compile(r'_delta"|\.delta"|"delta": \{"(content|reasoning)": "[^"]').search
    texts = [json.dumps(event) for event in events_in(case)]
    kept = f"[{','.join(it for it in texts if 'cit' in it or 'stop' in it or not is_fragment(it))}]"
    for _ in range(ROUNDS):
        events = json.loads(kept)
        spoilt = chance.choice([it for it in objects_within(chance.choice(events)) if it])
        spoilt[chance.choice(list(spoilt))] = chance.choice(ODD_VALUES)
        with suppress(ProviderError):
            history = history_after(await reply_of(case, sse(*events)))
            await request_for(case.model(), history)
            await request_for(DIALECTS[1].model("http://x"), history)
