"""Offering server tools on each protocol, `pause_turn`, containers, citations and media."""

import ast
import base64
import json
from pathlib import Path

import pytest
from msgspec import Struct
from msgspec.structs import replace

import yoagent.providers
from yoagent import (
    Agent,
    AgentSpec,
    Allow,
    ApiError,
    AssistantMessage,
    Citation,
    CodeExecution,
    ConfigError,
    CostConfig,
    CostTier,
    Extension,
    File,
    FileSearch,
    Image,
    ImageGeneration,
    LimitError,
    Limits,
    ModelConfig,
    NetworkError,
    ProviderRegistry,
    ServerTool,
    ServerToolCall,
    Text,
    Tool,
    UserMessage,
    WebFetch,
    WebSearch,
    complete,
    messages_from_json,
    to_json,
    tool,
    wire,
)
from yoagent.extensions import Approval, Budget
from yoagent.testing import MockProvider, call
from yoagent.toolkits import SubAgentTool

from support.anthropic_types import assert_valid_anthropic_request
from support.checks import NO_RETRY, Recorder, assert_balanced
from support.protocols import DIALECTS
from support.wire import (
    PNG,
    Replay,
    chat_says,
    chunk,
    claude_says,
    decode,
    request_for,
    sse,
    through,
)

CLAUDE, CHAT_GPT, GPT, AZURE, GEMINI, VERTEX, _ = (it.spec for it in DIALECTS)
NOVA, PAINTER = "bedrock:us.amazon.nova-2-lite-v1:0", "google:gemini-3.1-flash-image"
LOOKUP = Tool("lookup", "Looks up.", {"type": "object"})
ONLY = WebSearch(allowed_domains=["example.com"])
NOT = WebSearch(blocked_domains=["example.com"])
PAGE = "https://example.com/oslo"


def model(spec, **fields):
    return ModelConfig.parse(spec, base_url="http://127.0.0.1:1", **fields)


def validate(spec, body):
    api = "openai_responses" if "input" in body and spec == CHAT_GPT else model(spec).api
    next(it for it in DIALECTS if model(it.spec).api == api).validate(body)


class Script:
    """A transport that gives these responses in turn, and keeps the requests."""

    def __init__(self, *responses):
        self._responses, self.bodies = list(responses), []

    async def send(self, request):
        self.bodies.append(json.loads(request.body))
        response = self._responses.pop(0)
        return response if isinstance(response, Replay) else Replay(response)

    def agent(self, spec=CLAUDE, *, cost=None, **options):
        chosen = model(spec, **({"cost": cost} if cost else {}))
        provider = ProviderRegistry.default(transport=self)
        return Agent(chosen, provider=provider, api_key="k", retry=NO_RETRY, **options)


def claude_sends(*blocks, stop="end_turn", **ending):
    events = [{"type": "message_start", "message": {"usage": {"input_tokens": 10}}}]
    for index, block in enumerate(blocks):
        block = {"type": "text", "text": block} if isinstance(block, str) else block
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events.append({"type": "content_block_stop", "index": index})
    last = {"type": "message_delta", "delta": {"stop_reason": stop, **ending}}
    return sse(*events, last, {"type": "message_stop"})


def searching(id="s1"):
    return {"type": "server_tool_use", "id": id, "name": "web_search", "input": {"query": "oslo"}}


def found(id="s1"):
    page = {"type": "web_search_result", "url": PAGE, "title": "Oslo", "encrypted_content": "Eq"}
    return {"type": "web_search_tool_result", "tool_use_id": id, "content": [page]}


def cited(text):
    source = {"url": PAGE, "title": "Oslo", "cited_text": "Rain", "encrypted_index": "Ei"}
    citation = {"type": "web_search_result_location", **source}
    return {"type": "text", "text": text, "citations": [citation]}


def gemini_sends(*parts, **metadata):
    events = [{"candidates": [{"content": {"parts": [part]}}]} for part in parts]
    return sse(*events, {"candidates": [{"finishReason": "STOP", **metadata}]})


PAUSED = claude_sends(searching("s0"), found("s0"), searching(), stop="pause_turn")
FINISHED = claude_sends(found(), cited("Rain."))


# Requests


@pytest.mark.parametrize(
    ("spec", "server_tool", "expected"),
    [
        (CLAUDE, WebSearch(location={"city": "Oslo"}), '"type": "web_search_20250305"'),
        (CLAUDE, ONLY, '"allowed_domains": ["example.com"]'),
        (CLAUDE, WebFetch(blocked_domains="example.com"), '"blocked_domains": ["example.com"]'),
        (CLAUDE, WebSearch(max_uses=2), '"max_uses": 2'),
        (CLAUDE, WebSearch(definition={"type": "web_search_20260209"}), "web_search_20260209"),
        (CLAUDE, CodeExecution(), '"type": "code_execution_20250825"'),
        (CHAT_GPT, WebSearch(), '{"type": "web_search"}'),
        (GPT, ONLY, '"filters": {"allowed_domains": ["example.com"]}'),
        (GPT, WebSearch(max_uses=2, location={"country": "NO"}), '"max_tool_calls": 2'),
        (GPT, CodeExecution(), '"code_interpreter_call.outputs"'),
        (GPT, ServerTool({"type": "web_search_preview"}), '{"type": "web_search_preview"}'),
        (AZURE, FileSearch(["vs_1"], max_results=3), '["vs_1"], "max_num_results": 3'),
        (AZURE, ImageGeneration(definition={"size": "auto"}), 'image_generation", "size": "auto'),
        (GEMINI, WebSearch(), '"includeServerSideToolInvocations": true'),
        (GEMINI, WebFetch(), '{"urlContext": {}}'),
        (GEMINI, CodeExecution(), '{"codeExecution": {}}'),
        (GEMINI, FileSearch("stores/a"), '"fileSearchStoreNames": ["stores/a"]'),
        (GEMINI, ServerTool({"googleMaps": {}}), '{"googleMaps": {}}'),
        (NOVA, ServerTool({"systemTool": {"name": "other"}}), '{"name": "other"}'),
        (VERTEX, NOT, '{"googleSearch": {"excludeDomains": ["example.com"]}}'),
        (VERTEX, FileSearch("corpora/a"), '{"ragCorpus": "corpora/a"}'),
        (NOVA, WebSearch(), '{"systemTool": {"name": "nova_grounding"}}'),
        (NOVA, CodeExecution(), '{"systemTool": {"name": "nova_code_interpreter"}}'),
    ],
)
async def test_a_server_tool_is_offered_beside_functions(spec, server_tool, expected):
    body = await request_for(model(spec), tools=[LOOKUP], server_tools=[server_tool])
    validate(spec, body)
    assert expected in json.dumps(body) and '"lookup"' in json.dumps(body)


@pytest.mark.parametrize(
    ("provider", "id", "server_tool", "expected"),
    [
        ("openrouter", "a/b", NOT, '"parameters": {"excluded_domains": ["example.com"]}'),
        ("openrouter", "a/b", WebFetch(max_uses=1), 'web_fetch", "parameters": {"max_uses": 1}'),
        ("groq", "groq/compound", ONLY, '"search_settings": {"include_domains": ["example.com"]}'),
        ("groq", "groq/compound", CodeExecution(), '{"enabled_tools": ["code_interpreter"]}'),
        ("acme", "a", ServerTool({"type": "browser_search"}), '[{"type": "browser_search"}]'),
        ("perplexity", "sonar", NOT, '"search_domain_filter": ["-example.com"]'),
        ("openai", "gpt-5-search-api", WebSearch(), '"web_search_options": {}'),
    ],
)
async def test_each_chat_server_is_asked_in_its_own_way(provider, id, server_tool, expected):
    chosen = ModelConfig.custom("openai_completions", provider, "http://127.0.0.1:1", id)
    assert expected in json.dumps(await request_for(chosen, server_tools=[server_tool]))


@pytest.mark.parametrize(
    ("spec", "tools", "words"),
    [
        (CLAUDE, [FileSearch("a")], "has no FileSearch"),
        ("vertex:claude-opus-5-5", [WebFetch()], "has no WebFetch"),
        ("bedrock:us.anthropic.claude-sonnet-5-5", [WebSearch()], "has no WebSearch"),
        ("deepseek:deepseek-chat", [WebSearch()], "has no WebSearch"),
        (GEMINI, [ImageGeneration()], "image models"),
        (PAINTER, [ImageGeneration(), LOOKUP], "takes no functions"),
        ("google:gemini-2.5-flash", [WebSearch(), LOOKUP], "beside functions"),
        (GPT, [WebFetch()], "Add WebSearch"),
        (GPT, [WebSearch(), WebFetch(allowed_domains="a.com")], "`allowed_domains` of WebFetch"),
        (GPT, [NOT], "cannot keep `blocked_domains`"),
        (GEMINI, [ONLY], "cannot keep `allowed_domains`"),
        (GEMINI, [NOT], "cannot keep `blocked_domains`"),
        (NOVA, [WebSearch(max_uses=1)], "cannot keep `max_uses`"),
    ],
)
async def test_what_a_model_lacks_is_refused_before_anything_is_sent(spec, tools, words):
    script = Script()
    with pytest.raises(ConfigError, match=words):
        await script.agent(spec, tools=tools).run("Hi")
    assert not script.bodies


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: WebSearch(needs_approval=True), "Approval cannot hold"),
        (lambda: tool(CodeExecution(), needs_approval=True), "Approval cannot hold"),
        (lambda: ServerTool({"type": "mcp", "server_label": "a"}), "Approval cannot hold"),
        (lambda: WebSearch(allowed_domains=[]), "one or more"),
        (lambda: WebSearch(allowed_domains="a", blocked_domains="b"), "not both"),
        (lambda: WebFetch(max_uses=0), "whole number"),
        (lambda: WebSearch(location={"town": "Oslo"}), "city, region"),
        (lambda: ServerTool({}), "JSON object"),
        (lambda: AgentSpec(CLAUDE, tools=[WebSearch]), "Pass an instance"),
        (lambda: AgentSpec(CLAUDE, tools=[WebSearch(), Tool("web_search", "", {})]), "Two tools"),
    ],
)
def test_a_bad_definition_names_its_fix(make, words):
    with pytest.raises(ConfigError, match=words):
        make()


async def test_a_rule_that_picks_a_server_tool_is_refused_in_a_sub_agent_too():
    inner = MockProvider(["Searched."])
    helper = AgentSpec(
        ModelConfig.mock(), name="helper", description="Helps.", tools=[WebSearch()], provider=inner
    )
    rule = Approval(when=lambda ctx, made: made.name.startswith("web_"))
    with pytest.raises(ConfigError, match="Approval cannot hold WebSearch"):
        await Agent.from_spec(helper.replace(extensions=[rule])).run("Hi")
    outer = MockProvider([call("helper", task="Search"), "Done."])
    await Agent(
        ModelConfig.mock(), provider=outer, tools=[SubAgentTool(helper)], extensions=[rule]
    ).run("Hi")
    assert not inner.requests

    by_path = Approval(when=lambda ctx, made: made.arguments["path"] == "/")
    assert (
        await Agent.from_spec(helper.replace(extensions=[by_path])).run("Hi")
    ).text == "Searched."


async def test_each_agent_of_a_hand_off_has_its_own_server_tools():
    researcher = AgentSpec(ModelConfig.mock(), name="researcher", tools=[WebSearch()])
    mock = MockProvider([call("transfer_to_researcher"), "Found."])
    await Agent(ModelConfig.mock(), provider=mock, handoffs=[researcher]).run("Hi")
    assert [request.server_tools for request in mock.requests] == [[], [WebSearch()]]


@pytest.mark.parametrize("spec", [GEMINI, NOVA, "openrouter:a/b"])
async def test_tool_choice_none_holds_for_server_tools(spec):
    body = await request_for(model(spec), server_tools=[WebSearch()], tool_choice="none")
    assert not body.keys() & {"tools", "toolConfig"}


@pytest.mark.parametrize("spec", [CLAUDE, CHAT_GPT, GPT, GEMINI, NOVA])
async def test_extra_body_adds_tools_and_cannot_remove_them(spec):
    async def sent(tools):
        extra = {"toolConfig": {"tools": tools}} if spec == NOVA else {"tools": tools}
        return json.dumps(await request_for(model(spec, extra_body=extra), tools=[LOOKUP]))

    both = await sent([{"type": "theirs"}])
    assert "lookup" in both and "theirs" in both
    for nothing in None, []:
        with pytest.raises(ConfigError, match="would remove the agent's tools"):
            await sent(nothing)


# pause_turn


async def test_a_paused_reply_goes_back_as_the_last_message():
    script, recorder = Script(PAUSED, FINISHED, claude_says("Yes.")), Recorder()
    agent = script.agent(
        tools=[WebSearch()], extensions=[recorder], cost=CostConfig(input=0, output=0)
    )
    result = await agent.run("Hi")
    assert (result.text, result.stop_reason, result.cost_usd) == ("Rain.", "stop", 0.02)
    assert result.citations == [Citation(url=PAGE, title="Oslo", quote="Rain", start=0, end=5)]
    assert_balanced(recorder.events)
    await agent.run("Sure?")
    first, second, third = script.bodies
    assert second["tools"] == first["tools"]
    assert second["messages"][-1]["content"] == [searching("s0"), found("s0"), searching()]
    assert third["messages"][1]["content"][:4] == [*second["messages"][-1]["content"], found()]
    for body in script.bodies:
        assert_valid_anthropic_request(body)


async def test_a_pause_is_an_error_without_a_server_tool_or_without_a_loop():
    with pytest.raises(ApiError, match="pause_turn"):
        await Script(PAUSED).agent().run("Hi")
    provider = ProviderRegistry.default(transport=Script(PAUSED))
    with pytest.raises(ApiError, match="pause_turn"):
        await complete(model(CLAUDE), "Hi", tools=[WebSearch()], provider=provider, api_key="k")


async def test_pauses_without_end_are_an_error_that_can_be_resumed():
    pauses = [
        claude_sends(searching(f"s{n}"), found(f"s{n}"), stop="pause_turn") for n in range(10)
    ]
    script = Script(*pauses, claude_says("Done."))
    agent = script.agent(tools=[WebSearch()])
    with pytest.raises(ApiError, match=r"10 pauses \(pause_turn\)"):
        await agent.run("Hi")
    assert (await agent.resume()).text == "Done."


@pytest.mark.parametrize("bound", [{"limits": Limits(max_turns=1)}, {"extensions": [Budget(0.01)]}])
async def test_a_pause_keeps_to_limits_and_the_conversation_goes_on_in_every_way(bound):
    agent = Script(PAUSED).agent(tools=[WebSearch()], cost=CostConfig(input=0, output=0), **bound)
    with pytest.raises(LimitError):
        await agent.run("Hi")
    saved = messages_from_json(to_json(agent.messages))

    resumed = Script(FINISHED)
    assert (await resumed.agent(tools=[WebSearch()], messages=saved).resume()).text == "Rain."
    assert resumed.bodies[0]["messages"][-1]["content"][-1] == searching()
    for dialect in DIALECTS:
        for more in [], [UserMessage("Never mind")]:
            body = await request_for(model(dialect.spec), [*saved, *more])
            dialect.validate(body)
            assert PAGE in json.dumps(body)


async def test_a_paused_reply_that_a_hook_hides_goes_on_without_it():
    class Hide(Extension):
        def after_model(self, ctx, reply):
            return "Looking." if reply.stop_reason == "paused" else None

    script, recorder = Script(PAUSED, claude_says("Rain.")), Recorder()
    agent = script.agent(tools=[WebSearch()], extensions=[Hide(), recorder])
    assert (await agent.run("Hi")).text == "Rain."
    assert_valid_anthropic_request(script.bodies[1])
    assert "oslo" not in json.dumps(script.bodies) + "".join(map(to_json, recorder.events))


async def test_searches_of_a_reply_that_breaks_off_are_paid_for():
    cut = claude_sends(searching(), found()).rpartition(b'data: {"type": "message_delta"')[0]
    agent = Script(cut).agent(tools=[WebSearch()], cost=CostConfig(input=0, output=0, web_search=5))
    with pytest.raises(NetworkError):
        await agent.run("Hi")
    assert (agent.messages[-1].cost_usd, agent.messages[-1].cost_is_estimate) == (0.005, True)


async def test_typed_output_is_read_after_the_search_and_keeps_its_sources():
    class Report(Struct):
        sky: str

    script = Script(
        claude_sends('I will look for {"q": 1}.', searching(), found(), cited('{"sky": "rain"}'))
    )
    result = await script.agent(tools=[WebSearch()]).run("Hi", output=Report)
    assert result.output == Report("rain") and [it.url for it in result.citations] == [PAGE]
    assert "format" not in script.bodies[0].get("output_config", {})


# Containers


async def test_a_container_carries_over_until_the_server_refuses_it():
    lapsed = Replay(b'{"error": {"message": "Container not found: c1"}}', status=404)
    script = Script(
        claude_sends("Ran.", container={"id": "c1"}),
        claude_says("Yes."),
        lapsed,
        *[claude_says("Yes.")] * 2,
    )
    agent = script.agent(tools=[CodeExecution()])
    for prompt in "abcd":
        await agent.run(prompt)
    assert [body.get("container") for body in script.bodies] == [None, "c1", "c1", None, None]


async def test_what_ran_in_a_lapsed_container_goes_back_to_openai_as_words():
    item = {"type": "code_interpreter_call", "id": "ci_1", "status": "completed", "code": "1+1"}
    item |= {"container_id": "cntr_1", "outputs": [{"type": "logs", "logs": "2"}]}
    ran = sse({"type": "response.completed", "response": {"output": [item]}})
    lapsed = Replay(b'{"error": {"message": "Container is expired."}}', status=400)
    script = Script(ran, lapsed, *[DIALECTS[2].says("Yes.")] * 2)
    agent = script.agent(GPT, tools=[CodeExecution()])
    for prompt in "abc":
        await agent.run(prompt)
    assert ["cntr_1" in json.dumps(body) for body in script.bodies] == [False, True, False, False]
    assert "1+1" in json.dumps(script.bodies[-1])


async def test_a_call_that_the_server_will_not_take_back_goes_as_words_from_then_on():
    refusal = Replay(b'{"error": {"message": "Cannot read srvtoolu_01."}}', status=400)
    searched = claude_sends(searching("srvtoolu_01"), found("srvtoolu_01"), cited("Rain."))
    script = Script(searched, refusal, claude_says("Yes."), claude_says("Yes."))
    agent = script.agent(tools=[WebSearch()])
    for prompt in "abc":
        await agent.run(prompt)
    assert ["srvtoolu" in json.dumps(it) for it in script.bodies] == [False, True, False, False]
    assert PAGE in json.dumps(script.bodies[-1])


async def test_a_token_in_a_definition_is_in_no_error_or_repr():
    mcp = ServerTool({"type": "mcp", "require_approval": "never", "authorization": "very-secret"})
    refusal = Replay(b'{"error": {"message": "Bad token very-secret"}}', status=400)
    with pytest.raises(ApiError, match=r"Bad token \[redacted\]"):
        await through(refusal, model(GPT), server_tools=[mcp])
    assert "very-secret" not in repr(mcp)


@pytest.mark.parametrize("api", ["openai_responses", "anthropic_messages"])
async def test_a_local_server_that_speaks_a_vendors_protocol_has_none_of_its_tools(api):
    local = ModelConfig.custom(api, "local", "http://127.0.0.1:1", "qwen3")
    with pytest.raises(ConfigError, match="has no WebSearch"):
        await request_for(local, server_tools=[WebSearch()])


async def test_a_sub_agents_sources_and_fees_reach_its_parent():
    script = Script(
        claude_says(("call", "c1", "helper", '{"task": "Look"}')),
        PAUSED,
        FINISHED,
        claude_says("Rain."),
    )
    free = CostConfig(input=0, output=0)
    helper = script.agent(name="helper", description="Looks.", tools=[WebSearch()], cost=free).spec
    result = await script.agent(tools=[SubAgentTool(helper)], cost=free).run("Hi")
    [answer] = [message for message in result.messages if message.role == "tool_result"]
    assert answer.text == f"Rain.\n\nSources:\n- Oslo {PAGE}"
    assert result.cost_usd == 0.02


async def test_a_replys_picture_becomes_a_note_when_the_server_refuses_it():
    item = {"type": "image_generation_call", "id": "ig_1", "status": "completed"}
    item["result"] = base64.b64encode(PNG + bytes(200_000)).decode()
    drawn = sse({"type": "response.completed", "response": {"output": [item]}})

    class TakesLittle(Script):
        async def send(self, request):
            if len(request.body) > 100_000:
                return Replay(b'{"error": {"message": "Request too large"}}', status=413)
            return await super().send(request)

    script = TakesLittle(drawn, DIALECTS[2].says("Yes."))
    agent = script.agent(GPT, tools=[ImageGeneration()])
    await agent.run("Draw")
    assert (await agent.run("Good?")).text == "Yes."
    validate(GPT, script.bodies[-1])
    assert "ig_1" not in json.dumps(script.bodies[-1])


async def test_thinking_that_is_bound_to_its_prefix_holds_across_a_pause():
    thought = {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}
    paused = claude_sends(thought, searching(), stop="pause_turn")
    script = Script(paused, claude_sends(found(), thought, "Rain."), claude_says("Yes."))
    agent = script.agent(tools=[WebSearch()], thinking_level="high")
    await agent.run("Hi")
    await agent.run("Sure?")
    assert script.bodies[2]["messages"][1]["content"][:4] == [
        thought,
        searching(),
        found(),
        thought,
    ]


# Citations


def grounded(*segments):
    return {
        "groundingChunks": [{"web": {"uri": PAGE, "title": "Oslo"}}],
        "groundingSupports": [{"segment": it, "groundingChunkIndices": [0, 9]} for it in segments],
        "webSearchQueries": ["a", "b", "a"],
    }


@pytest.mark.parametrize("quotes_text", [True, False])
async def test_geminis_byte_offsets_land_on_characters(quotes_text):
    pieces = ["Tromsø ⛅ 東", "京は晴れ。", "🌧 Ålesund regner."]
    whole, spans = "".join(pieces).encode(), ["Tromsø ⛅", "東京は晴れ。", "Ålesund regner."]
    segments = [
        {"startIndex": (at := whole.index(it.encode())), "endIndex": at + len(it.encode())}
        | ({"text": it} if quotes_text else {})
        for it in spans
    ]
    parts = [{"text": "Tænker", "thought": True}, *({"text": it} for it in pieces)]
    reply = await decode(model(GEMINI), gemini_sends(*parts, groundingMetadata=grounded(*segments)))
    assert [reply.text[it.start : it.end] for it in reply.citations] == spans


async def test_geminis_offsets_may_count_from_the_text_after_a_tool():
    code = {"executableCode": {"code": "1"}}
    segment = {"endIndex": 4, "text": "Øst"}
    body = gemini_sends(
        {"text": "Først:"}, code, {"text": "Øst."}, groundingMetadata=grounded(segment)
    )
    [citation] = (await decode(model(GEMINI), body)).citations
    assert (citation.start, citation.end) == (6, 9)


@pytest.mark.parametrize("span", [(0, 99), (1, 3), (-2, 2), (3, 2), ("a", None)])
async def test_a_span_out_of_range_or_inside_a_character_is_lost(span):
    segment = {"startIndex": span[0], "endIndex": span[1]}
    body = gemini_sends({"text": "Øst"}, groundingMetadata=grounded(segment))
    reply = await decode(model(GEMINI), body)
    assert reply.content[0].citations == (Citation(url=PAGE, title="Oslo"),)


@pytest.mark.parametrize(("spec", "fee"), [(GEMINI, 0.028), ("google:gemini-2.5-flash", 0.035)])
async def test_gemini_bills_distinct_queries_or_the_prompt(spec, fee):
    usage = sse({"usageMetadata": {"promptTokenCount": 5}})
    body = usage + gemini_sends({"text": "Øst"}, groundingMetadata=grounded())
    reply = await decode(model(spec, cost=CostConfig(input=0, output=0)), body)
    assert reply.cost_usd == pytest.approx(fee)
    assert reply.content[1].arguments == {"queries": ["a", "b"]}


async def test_a_page_that_gemini_could_not_fetch_is_an_error_result():
    page = {"retrievedUrl": PAGE, "urlRetrievalStatus": "URL_RETRIEVAL_STATUS_PAYWALL"}
    body = gemini_sends({"text": "No."}, urlContextMetadata={"urlMetadata": [page]})
    result = (await decode(model(GEMINI), body)).content[-1]
    assert result.is_error and "PAYWALL" in result.text


async def test_chat_sources_have_the_span_of_their_marker_or_annotation():
    numbered = chunk(content="Blå[2] og [7].") | {"citations": ["https://a.example", PAGE]}
    note = {"url": "https://b.example", "start_index": 0, "end_index": 3}
    notes = [{"url_citation": note}, {"url_citation": note | {"end_index": 99}}]
    reply = await decode(model(CHAT_GPT), chat_says(numbered, chunk(annotations=notes)))
    assert [(it.url, it.end and reply.text[it.start : it.end]) for it in reply.citations] == [
        ("https://b.example", "Blå"),
        ("https://b.example", None),
        (PAGE, "[2]"),
        ("https://a.example", None),
    ]


async def test_a_citation_whose_search_was_compacted_away_is_not_sent():
    reply = await decode(model(CLAUDE), claude_sends(cited("Rain.")))
    body = await request_for(model(CLAUDE), [UserMessage("Hi"), reply, UserMessage("Sure?")])
    assert "citations" not in json.dumps(body)


async def test_on_responses_a_page_that_search_opens_is_a_fetch_with_no_fee():
    item = {"type": "web_search_call", "id": "ws_1", "action": {"type": "open_page", "url": PAGE}}
    ending = {
        "output": [item | {"status": "failed"}, item | {"id": "ws_2"}],
        "usage": {"input_tokens": 1},
    }
    chosen = model(GPT, cost=CostConfig(input=0, output=0))
    body = sse({"type": "response.completed", "response": ending})
    reply = await decode(chosen, body, server_tools=[WebSearch(), WebFetch()])
    assert (reply.content[0].name, reply.content[0].arguments) == ("web_fetch", {"url": PAGE})
    assert ([it.is_error for it in reply.content[1::2]], reply.cost_usd) == ([True, False], 0)


# Media

WAV, MP4 = File(b"RIFF", "audio/x-wav"), File(b"mp4", "video/mp4")


@pytest.mark.parametrize(
    ("spec", "attachment", "expected"),
    [
        (GEMINI, WAV, '{"inlineData": {"mimeType": "audio/wav", "data": "UklGRg=="}}'),
        (VERTEX, File.from_url("gs://b/a.mp4"), '"video/mp4", "fileUri": "gs://b/a.mp4"'),
        ("openai:gpt-4o-audio-preview", WAV, '{"data": "UklGRg==", "format": "wav"}'),
        ("bedrock:mistral.voxtral-small-24b-2507", WAV, '{"audio": {"format": "wav"'),
        (NOVA, MP4, '{"video": {"format": "mp4", "source": {"bytes": "bXA0"}}}'),
        (NOVA, Image.from_url("s3://bucket/a.png"), '{"s3Location": {"uri": "s3://bucket/a.png"}}'),
        (CLAUDE, Image.from_url(PAGE), f'"source": {{"type": "url", "url": "{PAGE}"}}'),
        (CLAUDE, File.from_url(f"{PAGE}.pdf"), '"document", "source": {"type": "url"'),
        (CHAT_GPT, Image.from_url(PAGE), f'"image_url": {{"url": "{PAGE}"}}'),
        (GPT, Image.from_url(PAGE), f'"image_url": "{PAGE}"'),
        (GPT, File.from_url(f"{PAGE}.pdf"), f'"file_url": "{PAGE}.pdf"'),
    ],
)
async def test_media_goes_in_the_protocols_own_form(spec, attachment, expected):
    body = await request_for(model(spec), [UserMessage(["Look", attachment])])
    validate(spec, body)
    assert expected in json.dumps(body)


@pytest.mark.parametrize(
    ("spec", "attachment"),
    [
        (CLAUDE, WAV),
        (GPT, MP4),
        (CHAT_GPT, WAV),
        (CHAT_GPT, File.from_url(f"{PAGE}.pdf")),
        (NOVA, Image.from_url(PAGE)),
    ],
)
async def test_media_that_a_model_cannot_take_is_refused_or_in_a_history_noted(spec, attachment):
    with pytest.raises(ConfigError, match="cannot read an attachment"):
        await Script().agent(spec).run(["Look", attachment])
    body = await request_for(model(spec), [UserMessage(["Look", attachment])])
    assert "Attachment left out" in json.dumps(body)


@pytest.mark.parametrize(
    ("spec", "attachment", "expected"),
    [
        ("openai-responses:gpt-6.3-astra", WAV, '"audio_url": "data:audio/wav;base64,UklGRg=="'),
        ("openrouter:google/gemini-3.8-flash", MP4, '{"url": "data:video/mp4;base64,bXA0"}'),
    ],
)
async def test_media_that_no_schema_at_hand_describes(spec, attachment, expected):
    assert expected in json.dumps(await request_for(model(spec), [UserMessage([attachment])]))


async def test_geminis_picture_goes_back_signed_to_be_edited():
    picture = {"inlineData": {"mimeType": "image/png", "data": base64.b64encode(PNG).decode()}}
    parts = [picture | {"thought": True}, picture | {"thoughtSignature": "c2ln"}]
    script = Script(gemini_sends(*parts), gemini_sends({"text": "Bluer."}))
    agent = script.agent(PAINTER, tools=[ImageGeneration()])
    assert [it.data for it in (await agent.run("Draw")).images] == [PNG]
    await agent.run("Make it blue")
    validate(PAINTER, script.bodies[1])
    assert script.bodies[1]["generationConfig"]["responseModalities"] == ["TEXT", "IMAGE"]
    assert script.bodies[1]["contents"][1]["parts"] == parts


async def test_a_part_that_version_0_1_kept_on_thinking_is_sent_as_before():
    code = {"executableCode": {"language": "PYTHON", "code": "1"}}
    kept = {
        "type": "thinking",
        "thinking": "",
        "providerMetadata": {"thought_signature": "c2ln", "part": code},
    }
    chosen = model(GEMINI)
    saved = json.loads(to_json(AssistantMessage("One.", model=chosen.id, provider="google")))
    saved["content"].insert(0, kept)
    history = [UserMessage("Hi"), *messages_from_json(json.dumps(saved)), UserMessage("And?")]
    parts = (await request_for(chosen, history))["contents"][1]["parts"]
    assert parts == [code | {"thoughtSignature": "c2ln"}, {"text": "One."}]


@pytest.mark.parametrize("dialect", DIALECTS, ids=str)
async def test_a_server_block_with_notes_of_no_protocol_goes_as_words(dialect):
    chosen = model(dialect.spec)
    made = ServerToolCall("s1", "web_search", {"query": "oslo"}, provider_metadata={"x": 1})
    reply = AssistantMessage([made], model=chosen.id, provider=chosen.provider)
    body = await request_for(chosen, [UserMessage("Hi"), reply, UserMessage("And?")])
    dialect.validate(body)
    assert "Used web_search" in json.dumps(body)


# The kit


def test_our_protocols_are_built_from_the_public_kit():
    """Beside the kit, they share only what two vendors happen to have in common."""
    vendors = {"_options", "_settings", "_strict", "_tokens", "_platform", "_openai_account"}
    vendors |= {"_responses", "_gemini"}  # Claude on Azure and on Vertex signs in as they do
    paths = list(Path(yoagent.providers.__file__).parent.glob("_*/*.py"))
    assert len(paths) > 20
    for path in paths:
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("yoagent.providers."):
                assert node.module.split(".")[2] in {*vendors, path.parent.name}, path
                assert not {alias.name for alias in node.names} & set(wire.__all__), path


async def test_a_protocol_that_no_registry_knows_names_the_fix():
    mine = ModelConfig.custom("mine", "acme", "http://127.0.0.1:1", "a")
    assert ModelConfig.from_json(mine.to_json()) == mine
    with pytest.raises(ConfigError, match=r"No provider is registered for mine.*`api`"):
        await complete(mine, "Hi")


# Beside fallbacks, custom providers, redaction, approval and prices


@pytest.mark.parametrize(
    ("fallback", "tools"),
    [(GEMINI, [ONLY]), ("google:gemini-2.5-flash", [WebSearch(), LOOKUP]), ("groq:llama", [ONLY])],
)
async def test_a_fallback_that_cannot_take_a_server_tool_is_refused_before_any_request(
    fallback, tools
):
    script = Script(claude_says("Rain."))
    with pytest.raises(ConfigError, match="WebSearch"):
        await script.agent(tools=tools, fallback=[model(CHAT_GPT), model(fallback)]).run("Hi")
    assert script.bodies == []


async def test_a_fallback_that_has_the_tool_is_accepted():
    agent = Script(claude_says("Rain.")).agent(tools=[ONLY], fallback=[model(CHAT_GPT)])
    assert (await agent.run("Hi")).text == "Rain."


async def test_a_custom_provider_gets_server_tools_only_if_it_says_that_it_runs_them():
    class Own:
        async def stream(self, config, emit, cancel):
            return AssistantMessage([Text(config.server_tools[0].name)])

    agent = Agent(ModelConfig.mock(), provider=Own(), tools=[ONLY])
    with pytest.raises(ConfigError, match="runs_server_tools"):
        await agent.run("Hi")
    Own.runs_server_tools = True
    assert (await agent.run("Hi")).text == "web_search"


@pytest.mark.parametrize(
    ("spec", "definition"),
    [
        (CLAUDE, {"allowed_domains": None}),
        (GPT, {"filters": None}),
        (GPT, {"filters": {"allowed_domains": ["other.example"]}}),
        ("groq:groq/compound", {"include_domains": []}),
    ],
)
async def test_a_definition_cannot_replace_a_restriction(spec, definition):
    search = WebSearch(allowed_domains=["example.com"], definition=definition)
    with pytest.raises(ConfigError, match="restrictions"):
        await Script().agent(spec, tools=[search]).run("Hi")


async def test_what_a_hook_edits_out_of_a_block_leaves_the_vendors_copy_too():
    def hidden(block):
        if isinstance(block, ServerToolCall):
            return replace(block, arguments={})
        return replace(block, **{"citations" if isinstance(block, Text) else "sources": ()})

    class Hide(Extension):
        def after_model(self, ctx, reply):
            return replace(reply, content=[hidden(block) for block in reply.content])

    script = Script(claude_sends(searching(), found(), cited("Rain.")), claude_says("Yes."))
    recorder = Recorder()
    agent = script.agent(tools=[WebSearch()], extensions=[Hide(), recorder])
    await agent.run("Hi")
    await agent.run("Sure?")
    seen = json.dumps(script.bodies) + to_json(agent.messages)
    assert "oslo" not in seen + "".join(map(to_json, recorder.events))


async def test_blocks_that_a_hook_leaves_alone_still_go_back_whole():
    class Sign(Extension):
        def after_model(self, ctx, reply):
            return replace(reply, content=[*reply.content, Text("Signed.")])

    blocks = [searching(), found(), cited("Rain.")]
    script = Script(claude_sends(*blocks), claude_says("Yes."))
    agent = script.agent(tools=[WebSearch()], extensions=[Sign()])
    await agent.run("Hi")
    await agent.run("Sure?")
    assert script.bodies[1]["messages"][1]["content"][:3] == blocks


async def test_sources_outlast_a_pause_for_approval_but_not_a_new_prompt():
    @tool(needs_approval=True)
    def publish() -> str:
        """Publish."""
        return "Done."

    asks = {"type": "tool_use", "id": "c1", "name": "publish", "input": {}}
    first = claude_sends(searching(), found(), cited("Rain."), asks, stop="tool_use")
    script = Script(first, claude_sends(cited("Wet.")), claude_says("Bye."))
    tools = [WebSearch(), publish]
    paused = await script.agent(tools=tools).run("Hi")
    later = script.agent(tools=tools, messages=messages_from_json(to_json(paused.messages)))
    for result in await later.resume({"c1": Allow()}), await later.resume():
        assert [(it.url, it.end) for it in result.citations] == [(PAGE, None), (PAGE, 4)]
    assert (await later.run("Thanks")).citations == []


@pytest.mark.parametrize(
    ("blocks", "threshold", "is_estimate"),
    [([searching(), found()], 5, True), ([searching(), found()], 50, False), ([], 5, False)],
)
async def test_a_tier_reached_by_summed_rounds_is_an_estimate(blocks, threshold, is_estimate):
    tier = CostTier(above_prompt_tokens=threshold, input=2, output=2)
    cost = CostConfig(input=1, output=1, tiers=(tier,))
    agent = Script(claude_sends(*blocks, "Rain.")).agent(tools=[WebSearch()], cost=cost)
    assert (await agent.run("Hi")).cost_is_estimate is is_estimate


async def test_code_that_claude_ran_makes_the_cost_an_estimate():
    runs = {"type": "server_tool_use", "id": "s1", "name": "bash_code_execution", "input": {}}
    ran = {"type": "bash_code_execution_tool_result", "tool_use_id": "s1", "content": {}}
    script = Script(claude_sends(runs, ran, "4"))
    agent = script.agent(tools=[CodeExecution()], cost=CostConfig(input=1, output=1))
    assert (await agent.run("Hi")).cost_is_estimate


async def test_a_reply_that_breaks_off_during_a_search_has_an_estimated_cost():
    cut = claude_sends(searching()).rpartition(b'data: {"type": "message_delta"')[0]
    agent = Script(cut).agent(tools=[WebSearch()], cost=CostConfig(input=1, output=1))
    with pytest.raises(NetworkError):
        await agent.run("Hi")
    assert agent.messages[-1].cost_is_estimate
