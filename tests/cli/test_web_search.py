"""`--web`: searches show as they happen, and what comes from the web stays text."""

import threading

import pytest
from cli.driving import finish

from support.server import Answer
from support.wire import sse

FLAGS = "--web", "-m", "anthropic:claude-sonnet-5"
PAGE = {"url": "https://example.com/[b]oslo", "title": "[red]Oslo\x1b]0;x\x07"}
LISTED = "1. [red]Oslo\\x1b]0;x\\x07 https://example.com/[b]oslo"
BLOCKS = [
    {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {"query": "oslo rain"}},
    {"type": "web_search_tool_result", "tool_use_id": "s1", "content": [PAGE]},
    {"type": "server_tool_use", "id": "s2", "name": "web_search", "input": {"query": "more"}},
    {
        "type": "web_search_tool_result",
        "tool_use_id": "s2",
        "content": {"type": "web_search_tool_result_error", "error_code": "too_many_requests"},
    },
    {"type": "text", "text": ""},
    {"type": "text", "text": "", "citations": [PAGE]},
]
WORDS = {4: "Today **it ", 5: "rains**."}


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "k")


def events():
    for index, block in enumerate(BLOCKS):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        if index in WORDS:
            delta = {"type": "text_delta", "text": WORDS[index]}
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_stop"}


def test_a_pipe_gets_the_answer_and_stderr_the_searches_and_sources(server, start):
    server.answer(sse(*events()))
    code, out, err = finish(start(*FLAGS, "Rain?"))
    assert (code, out) == (0, "Today **it rains**.\n")
    assert err.splitlines() == [
        '> web_search {"query": "oslo rain"}',
        '> web_search {"query": "more"}',
        "! web_search: too_many_requests",
        "Sources:",
        LISTED,
    ]
    assert server.last.json["tools"][-1]["type"] == "web_search_20250305"


def test_a_conversation_shows_a_search_while_it_runs(server, chat):
    gate, (first, second, *rest) = threading.Event(), events()

    def body():
        yield sse(first, second)
        gate.wait(60)
        yield sse(*rest)

    server.answer(Answer(body()))
    terminal = chat(*FLAGS)
    try:
        terminal.say("Rain?")
        terminal.shows("Web search oslo rain")
    finally:
        gate.set()
    terminal.shows(LISTED)
    for line in "oslo rain · 1 source", "more · too_many_requests", "Today it rains.":
        assert line in terminal.text
    assert b"\x1b]0;x" not in terminal.raw


def test_a_model_with_no_search_is_refused_before_any_request(server, start):
    code, _, err = finish(start("--web", "Rain?"))
    assert code and "has no WebSearch" in err and not server.requests
