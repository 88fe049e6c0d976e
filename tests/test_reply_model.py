"""Server calls, citations and media as plain data, as events and in their saved form."""

import json
from pathlib import Path

import pytest

from yoagent import (
    Agent,
    AssistantMessage,
    Citation,
    ConfigError,
    Extension,
    File,
    Image,
    ModelConfig,
    NetworkError,
    ServerToolCall,
    ServerToolResult,
    Text,
    UserMessage,
    messages_from_json,
    to_json,
)
from yoagent.testing import MockProvider, call

from support.checks import NO_RETRY

FIXTURE = Path(__file__).parent / "fixtures" / "server-tools-v1.json"
PAGE = Citation(url="https://example.com/oslo", title="Oslo")
SEARCH = ServerToolCall("s1", "web_search", {"query": "oslo"}, provider_metadata={"wire": {"a": 1}})
FOUND = ServerToolResult("s1", "web_search", "One page.", sources=(PAGE,))
CITED = Text("It rains.", citations=(Citation(url=PAGE.url, quote="Rain", start=3, end=8),))
PICTURE = Image(b"\x89PNG\r\n\x1a\n", "image/png")
ASKED = [Image.from_url("https://example.com/a.png"), File.from_url("https://example.com/a.pdf")]
SAVED = [
    UserMessage(ASKED, timestamp=1),
    AssistantMessage([SEARCH, FOUND, Text("Ø! "), CITED, PICTURE], timestamp=2),
]


def agent_with(*steps, **options):
    return Agent(ModelConfig.mock(), provider=MockProvider(steps), retry=NO_RETRY, **options)


async def events_of(agent):
    events = []
    async with agent.stream("Hi") as run:
        async for event in run:
            events.append(event)
    return events


def server_events(events):
    return [(e.type, e.tool_call_id) for e in events if e.type.startswith("server_tool")]


def test_the_saved_form_is_that_of_the_fixture():
    assert messages_from_json(FIXTURE.read_bytes()) == SAVED
    assert json.loads(to_json(SAVED)) == json.loads(FIXTURE.read_bytes())


def test_keys_that_a_later_version_adds_to_a_citation_are_kept():
    saved = json.loads(FIXTURE.read_bytes())
    saved[1]["content"][3]["citations"][0]["page"] = 7
    assert json.loads(to_json(messages_from_json(json.dumps(saved)))) == saved


async def test_a_results_offsets_count_from_the_start_of_its_text():
    result = await agent_with(SAVED[1]).run("Hi")
    assert [result.text[it.start : it.end] for it in result.citations] == ["rains"]
    assert result.images == [PICTURE]


async def test_an_earlier_reply_keeps_its_sources_and_loses_its_spans():
    result = await agent_with([CITED, call("missing")], "A longer answer.").run("Hi")
    assert result.citations == [Citation(url=PAGE.url, quote="Rain")]


@pytest.mark.parametrize("span", [(-1, 2), (2, 99), (3, 2), (0, 0), (None, 2)])
def test_a_span_out_of_range_is_lost_and_its_source_kept(span):
    cited = Text("Rain", citations=(Citation(url=PAGE.url, start=span[0], end=span[1]),))
    assert AssistantMessage([cited]).citations == [Citation(url=PAGE.url)]


async def test_server_calls_start_and_end_between_the_blocks_around_them():
    events = await events_of(agent_with(["Looking.", SEARCH, FOUND, "Rain."]))
    kinds = [f"{e.type} {e.index}" for e in events if hasattr(e, "index")]
    assert kinds == [
        *("block_start 0", "text_delta 0", "block_end 0"),
        *("block_start 1", "server_tool_start 1", "block_end 1"),
        *("block_start 2", "server_tool_end 2", "block_end 2"),
        *("block_start 3", "text_delta 3", "block_end 3"),
    ]
    assert all(json.loads(to_json(event))["type"] == event.type for event in events)


@pytest.mark.parametrize("blocks", [[SEARCH, "Later."], [FOUND, "From before."]])
async def test_half_a_call_still_has_a_start_and_an_end(blocks):
    events = await events_of(agent_with(blocks))
    assert server_events(events) == [("server_tool_start", "s1"), ("server_tool_end", "s1")]


async def test_a_call_that_a_broken_stream_leaves_open_ends_with_no_result():
    events = []
    with pytest.raises(NetworkError):
        async with agent_with([SEARCH, NetworkError("Cut.")]).stream("Hi") as run:
            async for event in run:
                events.append(event)
    assert [e.result for e in events if e.type == "server_tool_end"] == [None]


@pytest.mark.parametrize("replacement", [None, "Hidden."])
async def test_server_events_wait_for_after_model(replacement):
    class Review(Extension):
        async def after_model(self, ctx, reply):
            return replacement

    events = await events_of(agent_with([SEARCH, FOUND, CITED], extensions=[Review()]))
    assert len(server_events(events)) == (0 if replacement else 2)
    assert any("oslo" in to_json(event) for event in events) == (replacement is None)


def test_a_picture_is_saved_and_an_address_is_not(tmp_path):
    PICTURE.save(tmp_path / "a.png")
    assert Image.from_path(tmp_path / "a.png") == PICTURE
    with pytest.raises(ConfigError, match="only an address"):
        ASKED[0].save(tmp_path / "a.png")
    assert (tmp_path / "a.png").read_bytes() == PICTURE.data


def test_an_address_gives_its_type_or_asks_for_it():
    signed = File.from_url("https://example.com/a.mp4?signature=secret.pdf")
    assert signed.mime_type == "video/mp4" and "secret" not in repr(signed)
    with pytest.raises(ConfigError, match="mime_type="):
        File.from_url("https://example.zip")
    with pytest.raises(ConfigError, match="from_path"):
        Image.from_url("file:///a.png")
