"""Typed output while it streams."""

import asyncio
import json
import random

import pytest
from msgspec import Struct

from yoagent import (
    AgentSpec,
    AssistantMessage,
    ConfigError,
    ModelConfig,
    NetworkError,
    Retry,
    ServerToolCall,
    ServerToolResult,
    StopReason,
    Text,
    TextDelta,
    Tool,
)
from yoagent.runtime import PartialOutput
from yoagent.testing import call

from support.checks import scripted


class Story(Struct):
    title: str
    pages: int


async def partials(agent, output=Story):
    async with agent.stream("Write.", output=output) as run:
        return [value async for value in run.partial_output()], run.result.output


async def test_the_answer_grows_and_the_result_is_typed():
    values, output = await partials(scripted('{"title": "A long day", "pages": 12}'))
    assert values[:3] == [{}, {"title": "A "}, {"title": "A long "}]
    assert values[-1] == {"title": "A long day", "pages": 12} and output == Story("A long day", 12)


async def test_a_list_comes_without_its_wrapper():
    values, output = await partials(scripted('{"value": ["a", "b"]}'), list[str])
    assert values == [["a"], ["a", "b"]] and output == ["a", "b"]


def look() -> str:
    return "Seen."


async def test_prose_and_a_fence_are_passed_over():
    fenced = 'As in [1]:\n```json\n{"title": "T", "pages": 1}\n```\nDone.'
    values, _ = await partials(scripted(["See {this}.", call("look")], fenced, tools=[look]))
    assert values == [{}, {"title": "T"}, {"title": "T", "pages": 1}]


@pytest.mark.parametrize("first", [['{"title": "Bad ', NetworkError()], '{"title": "Bad "}'])
async def test_it_starts_again_after_a_retry_or_a_correction(first):
    values, _ = await partials(scripted(first, '{"title": "Good", "pages": 1}'))
    assert {"title": "Bad "} in values
    assert values[-3:] == [{}, {"title": "Good"}, {"title": "Good", "pages": 1}]


ASIDE, ANSWER = '{"title": "Aside", "pages": 9}', '{"title": "Good", "pages": 1}'
GROWTH = [{}, {"title": "Good"}, {"title": "Good", "pages": 1}]
SEARCH = [ServerToolCall("s", "web_search", {}), ServerToolResult("s", "web_search")]


async def test_a_slow_reader_gets_no_json_of_an_agent_that_had_no_output_type():
    writer = AgentSpec(ModelConfig.mock(), name="writer", output=Story)
    agent = scripted([ASIDE, call("transfer_to_writer")], ANSWER, handoffs=[writer])
    async with agent.stream("Write.") as run:
        while len(agent.mock.requests) < 2:
            await asyncio.sleep(0)
        assert [value async for value in run.partial_output()] == GROWTH


@pytest.mark.parametrize(
    "first",
    [
        [ASIDE, call("look")],
        [ASIDE, call("transfer_to_writer")],
        [ASIDE, NetworkError()],
        AssistantMessage([Text(ASIDE)], stop_reason=StopReason.REFUSAL),
        '{"title": "Aside"}',
    ],
    ids=["call", "hand-off", "retry", "fallback", "correction"],
)
async def test_what_turns_out_not_to_be_the_answer_is_taken_back(first):
    writer = AgentSpec(ModelConfig.mock(), name="writer")
    options = {"tools": [look], "handoffs": [writer], "fallback": [ModelConfig.mock()]}
    agent = scripted(first, "Thinking it over.", ANSWER, **options)
    async with agent.stream("Write.", output=Story) as run:
        seen = [(value, len(agent.mock.requests)) async for value in run.partial_output()]
    assert [value for value, _ in seen[-3:]] == GROWTH
    assert seen[-4][0]["title"] == "Aside" and seen[-3][1] < 3


async def test_a_run_that_pauses_for_a_call_leaves_no_answer_on_show():
    agent = scripted(['{"value": ["Aside"]}', call("ask")], tools=[Tool("ask", "", {})])
    async with agent.stream("Write.", output=list[str]) as run:
        assert [value async for value in run.partial_output()] == [["Aside"], []]


async def test_a_value_that_cannot_be_emptied_waits_for_the_end_of_its_reply():
    agent = scripted(['{"value": 9}', call("look")], '{"value": 1}', tools=[look])
    assert await partials(agent, int) == ([1], 1)


async def test_json_before_a_server_tool_is_not_the_answer():
    values, _ = await partials(scripted([ASIDE, *SEARCH, ANSWER]))
    assert values[-3:] == GROWTH


async def test_an_answer_that_a_server_tool_follows_is_the_last_value():
    values, _ = await partials(scripted([ANSWER, *SEARCH]))
    assert values[-1] == GROWTH[-1]


async def test_a_reply_that_a_hook_turns_down_is_taken_back():
    class Picky:
        allows_streaming = True

        def after_model(self, ctx, reply):
            return Retry("No.") if "Aside" in reply.text else None

    agent = scripted(ASIDE, "Thinking it over.", ANSWER, extensions=[Picky()])
    async with agent.stream("Write.", output=Story) as run:
        seen = [(value, len(agent.mock.requests)) async for value in run.partial_output()]
    assert seen[-3][0] == {} and seen[-3][1] < 3


async def test_a_bracket_in_prose_does_not_start_an_object():
    values, _ = await partials(scripted(f"[1] has it:\n```json\n{ANSWER}\n```"))
    assert values == GROWTH


async def test_what_after_model_hides_is_never_yielded():
    class Redact:
        def after_model(self, ctx, reply):
            return reply.text.replace("secret", "hidden")

    values, _ = await partials(scripted('{"title": "a secret", "pages": 1}', extensions=[Redact()]))
    assert values == [{"title": "a hidden", "pages": 1}]


async def test_a_run_with_no_typed_output_is_refused():
    with pytest.raises(ConfigError, match="no typed output"):
        await partials(scripted("Hi"), None)


def leads_to(partial, whole):
    if isinstance(partial, dict):
        return all(leads_to(value, whole[key]) for key, value in partial.items())
    if isinstance(partial, list):
        return len(partial) <= len(whole) and all(map(leads_to, partial, whole))
    return whole.startswith(partial) if isinstance(partial, str) else partial == whole


def random_value(chance, depth):
    if depth and chance.random() < 0.7:
        items = [random_value(chance, depth - 1) for _ in range(chance.randrange(4))]
        return chance.choice([items, {f"key {n}": item for n, item in enumerate(items)}])
    return chance.choice([None, True, -120, 3.25e-12, 10**20, 'é 😀 "12" \\ \n ```json\n{'])


@pytest.mark.parametrize("seed", range(40))
def test_each_value_is_jiters_and_leads_to_the_whole(seed):
    jiter = pytest.importorskip("jiter")
    chance = random.Random(seed)
    whole = {"a": random_value(chance, 3), "": random_value(chance, 3)}
    text = json.dumps(whole, ensure_ascii=seed % 2, indent=chance.choice([None, 1]))
    partial, end, seen = PartialOutput(Story, growth=0), 0, []
    while end < len(text):
        start, end = end, end + chance.choice([1, 1, 2, 9])
        before = partial.value
        assert partial.add(TextDelta(text[start:end])) == (partial.value != before)
        assert leads_to(partial.value, whole)
        if not text[:end].endswith((*"0123456789", "true", "null")):  # which jiter takes as whole
            assert partial.value == jiter.from_json(
                text[:end].encode(), partial_mode="trailing-strings"
            )
        seen.append((partial.value, json.dumps(partial.value)))
    assert partial.value == whole
    assert all(json.dumps(value) == as_it_was for value, as_it_was in seen)


@pytest.mark.parametrize("seed", range(5))
def test_text_that_is_not_json_raises_nothing(seed):
    chance = random.Random(seed)
    pieces = [*'{}[]",: \\1e-u', "\\u", "\\ud83d", "\ud800", "true", "NaN", "1e999", "[" * 300]
    for _ in range(300):
        partial = PartialOutput(Story, growth=0)
        for piece in ["{", *chance.choices(pieces, k=12)]:
            partial.add(TextDelta(piece))
        assert isinstance(partial.value, dict)


@pytest.mark.parametrize("commentary", ["Let me write it.", ASIDE])
def test_commentary_in_an_earlier_block_is_passed_over(commentary):
    partial = PartialOutput(Story)
    assert partial.add(TextDelta(commentary, 0)) == (commentary == ASIDE)
    assert partial.add(TextDelta('{"title": "A', 1)) and partial.value == {"title": "A"}


def test_ten_times_the_text_is_about_ten_times_the_values():
    def total_size(words):
        partial = PartialOutput(Story)
        deltas = map(TextDelta, ['{"title": "', *["word "] * words])
        return sum(len(partial.value["title"]) for delta in deltas if partial.add(delta))

    assert total_size(20_000) < 12 * total_size(2_000)
