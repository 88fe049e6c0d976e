"""Typed output while it streams."""

import json
import random

import pytest
from msgspec import Struct

from yoagent import ConfigError, NetworkError
from yoagent.runtime import PartialOutput
from yoagent.testing import call

from support.checks import scripted

jiter = pytest.importorskip("jiter")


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


async def test_prose_and_a_fence_are_passed_over():
    def look() -> str:
        return "Seen."

    fenced = 'As in [1]:\n```json\n{"title": "T", "pages": 1}\n```\nDone.'
    values, _ = await partials(scripted(["See {this}.", call("look")], fenced, tools=[look]))
    assert values == [{}, {"title": "T"}, {"title": "T", "pages": 1}]


@pytest.mark.parametrize("first", [['{"title": "Bad ', NetworkError()], '{"title": "Bad "}'])
async def test_it_starts_again_after_a_retry_or_a_correction(first):
    values, _ = await partials(scripted(first, '{"title": "Good", "pages": 1}'))
    assert {"title": "Bad "} in values
    assert values[-3:] == [{}, {"title": "Good"}, {"title": "Good", "pages": 1}]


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
def test_no_value_says_what_the_whole_answer_does_not(seed):
    chance = random.Random(seed)
    whole = {"a": random_value(chance, 3), "b": random_value(chance, 3)}
    text = json.dumps(whole, ensure_ascii=seed % 2, indent=chance.choice([None, 1]))
    partial = PartialOutput(Story, growth=0)
    for character in text:
        assert not partial.add(character) or leads_to(partial.value, whole)
    assert partial.value == whole


def test_ten_times_the_text_is_about_ten_times_the_parsing(monkeypatch):
    parsed, from_json = [], jiter.from_json

    def counting(text, **options):
        parsed.append(len(text))
        return from_json(text, **options)

    def bytes_parsed(words):
        parsed.clear()
        partial = PartialOutput(Story)
        for piece in ['{"title": "', *["word "] * words]:
            partial.add(piece)
        return sum(parsed)

    monkeypatch.setattr(jiter, "from_json", counting)
    assert bytes_parsed(20_000) < 12 * bytes_parsed(2_000)
