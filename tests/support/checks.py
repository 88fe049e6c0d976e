"""What must hold of every run, written from the vendors' rules and not from our code."""

import asyncio

from yoagent import Agent, ModelConfig, RetryConfig
from yoagent.testing import MockProvider

QUICK = RetryConfig(initial_delay=0, max_delay=0)
NO_RETRY = RetryConfig(max_retries=0)


async def until(condition, seconds=10):
    async with asyncio.timeout(seconds):
        while not condition():
            await asyncio.sleep(0.002)


def assert_balanced(events):
    """Every start has its end, and each event is where it may be."""
    kinds = [event.type for event in events]
    assert kinds[0] == "agent_start" and kinds[-1] == "agent_end"
    assert kinds.count("agent_start") == kinds.count("agent_end") == 1
    in_turn, open_role, running = False, None, set()
    blocks = set()
    for event in events:
        if event.type in ("turn_start", "turn_end"):
            assert in_turn == (event.type == "turn_end") and not open_role and not running
            in_turn = not in_turn
        elif event.type == "message_start":
            assert open_role is None
            open_role = event.message.role
        elif event.type == "message_end":
            assert open_role == event.message.role
            open_role = None
            assert not blocks
        elif event.type == "block_start":
            assert open_role == "assistant" and (event.kind, event.index) not in blocks
            blocks.add((event.kind, event.index))
        elif event.type == "block_end":
            blocks.remove((event.kind, event.index))
        elif event.type.endswith("_delta"):
            assert (event.type.removesuffix("_delta"), event.index) in blocks
        elif event.type == "server_tool_start":
            assert open_role == "assistant" and ("server", event.tool_call_id) not in blocks
            blocks.add(("server", event.tool_call_id))
        elif event.type == "server_tool_end":
            blocks.remove(("server", event.tool_call_id))
        elif event.type == "tool_start":
            assert in_turn and event.tool_call_id not in running
            running.add(event.tool_call_id)
        elif event.type == "tool_update":
            assert event.tool_call_id in running
        elif event.type == "tool_end":
            running.remove(event.tool_call_id)
    assert not (in_turn or open_role or running)


def assert_every_call_answered(messages):
    """In the stored history, each call has one result before anything else is said."""
    waiting = []
    for message in messages:
        if message.role == "tool_result":
            waiting.remove(message.tool_call_id)
        elif message.role != "extension":
            assert not waiting, f"{waiting} had no result before {message}"
            waiting = [call.id for call in getattr(message, "tool_calls", ())]
    assert not waiting


def assert_valid_messages_request(body):
    """The rules for which Anthropic answers 400."""
    turns, waiting, seen = body["messages"], [], set()
    roles = ["user", "assistant"] * len(turns)
    assert [turn["role"] for turn in turns] == roles[: len(turns)]
    _assert_server_calls_paired(turns)
    for turn in turns:
        blocks = turn["content"]
        assert blocks
        assert [b.get("tool_use_id") for b in blocks[: len(waiting)]] == waiting
        assert all(b["type"] != "tool_result" for b in blocks[len(waiting) :])
        waiting = [b["id"] for b in blocks if b["type"] == "tool_use"]
        assert not seen & set(waiting) and len(set(waiting)) == len(waiting)
        seen |= set(waiting)
        for block in blocks:
            assert block["type"] != "text" or block["text"].strip()
            assert block["type"] != "thinking" or (
                block["signature"] and "cache_control" not in block
            )
    assert str(body).count("'cache_control'") <= 4


def _assert_server_calls_paired(turns):
    """A result follows its call before the user speaks. Only a paused reply may come last."""
    running, called, pages = set(), set(), set()
    for turn in turns:
        for block in turn["content"]:
            kind = block["type"]
            assert block.get("caller", {}).get("tool_id") in {None, *called}
            assert all(it["url"] in pages for it in block.get("citations", ()) if "url" in it)
            if kind.endswith("_tool_use"):
                running.add(block["id"])
                called.add(block["id"])
            elif kind.endswith("_tool_result"):
                running.remove(block["tool_use_id"])
                found = block["content"] if isinstance(block["content"], list) else ()
                pages.update(it.get("url") for it in found)
            elif turn["role"] == "user" and kind != "tool_result":
                assert not running, f"{running} had no result before the user spoke"
    last = turns[-1]
    assert last["role"] == "user" or any(b["type"] == "server_tool_use" for b in last["content"])


def assert_valid_chat_request(body):
    waiting, seen = [], set()
    for message in body["messages"]:
        if message["role"] == "tool":
            assert message["tool_call_id"] == waiting.pop(0)
            assert isinstance(message["content"], str)
        else:
            assert not waiting
            waiting = [call["id"] for call in message.get("tool_calls", ())]
            assert message["content"] or waiting
            assert not seen & set(waiting) and len(set(waiting)) == len(waiting)
            seen |= set(waiting)
    assert not waiting and body["messages"][-1]["role"] != "assistant"


class Recorder:
    """An extension that keeps every event, however the run ends."""

    def __init__(self):
        self.events = []

    def on_event(self, ctx, event):
        self.events.append(event)

    def of(self, kind):
        return [event for event in self.events if event.type == kind]


def scripted(*script, model=None, **options):
    """An agent on a mock, with its `.mock` and `.seen` at hand."""
    mock, seen = MockProvider(script), Recorder()
    options = {"retry": QUICK} | options
    options["extensions"] = [seen, *options.get("extensions", ())]
    agent = Agent(model or ModelConfig.mock(), provider=mock, **options)
    agent.mock, agent.seen = mock, seen
    return agent


def results_in(messages):
    return [message for message in messages if message.role == "tool_result"]
