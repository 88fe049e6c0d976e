"""A provider that wraps a built-in one sends the same bytes, for the same work."""

import pytest

from yoagent import (
    Agent,
    AssistantMessage,
    ProviderRegistry,
    Text,
    ToolCall,
    ToolResultMessage,
    UserMessage,
    to_json,
)
from yoagent.providers._repair import Repair

from support.protocols import DIALECTS
from support.wire import Replay, claude, claude_says

URL = "http://127.0.0.1:1"
FOREIGN = [
    UserMessage("Earlier"),
    AssistantMessage([ToolCall("not.legal", "look", {})], provider="other", model="m"),
    ToolResultMessage([Text("seen")], tool_call_id="not.legal", tool_name="look"),
]


class Script:
    def __init__(self, replies):
        self.replies, self.bodies = iter(replies), []

    async def send(self, request):
        self.bodies.append(request.body)
        return Replay(next(self.replies))


class Wrapper:
    def __init__(self, registry):
        self.registry, self.seen = registry, []

    async def stream(self, config, emit, cancel):
        self.seen.append(config.messages)
        return await self.registry.get(config.model.api).stream(config, emit, cancel)


class ThroughRegistry(Wrapper):
    async def stream(self, config, emit, cancel):
        return await self.registry.stream(config.model, config, emit, cancel)


def twice_wrapped(registry):
    outer = ProviderRegistry()
    for protocol in registry.protocols:
        outer.register(protocol, Wrapper(registry))
    return ThroughRegistry(outer)


async def look() -> str:
    return "seen"


def long_script(says, turns):
    calls = [
        says(("thinking", "Hm", f"c2ln{n:04}"), ("call", f"c{n}", "look", "{}"))
        for n in range(turns)
    ]
    return Script([*calls, says('{"count": 1}')])


@pytest.mark.parametrize("dialect", DIALECTS, ids=str)
@pytest.mark.parametrize("wrap", [Wrapper, ThroughRegistry, twice_wrapped])
@pytest.mark.parametrize("output", [None, dict[str, int]])  # this schema goes in Claude's prompt
async def test_requests_and_digests_are_the_same(dialect, wrap, output):
    async def run(wrap):
        script = long_script(dialect.says, 3)
        provider = wrap(ProviderRegistry.default(transport=script))
        agent = Agent(
            dialect.model(URL), api_key="k", provider=provider, tools=[look], messages=FOREIGN
        )
        await agent.run("Hi", output=output)
        return script.bodies, [getattr(m, "prefix_digest", None) for m in agent.messages]

    bare = await run(lambda registry: registry)
    assert await run(wrap) == bare
    if "claude" in dialect.spec:
        assert b"c2ln0000" in bare[0][-1] and bare[1][-1]


@pytest.mark.parametrize("wrap", [Wrapper, ThroughRegistry, twice_wrapped])
async def test_each_message_is_repaired_once_by_each_layer(wrap, monkeypatch):
    fed, feed = [], Repair.feed
    monkeypatch.setattr(Repair, "feed", lambda self, new: fed.extend(new) or feed(self, new))
    provider = wrap(ProviderRegistry.default(transport=long_script(claude_says, 20)))
    agent = Agent(claude(), api_key="k", provider=provider, tools=[look])
    await agent.run("Hi")
    assert len(fed) == 2 * len(agent.messages[:-1])  # for the wrappers, and for the wire


async def test_a_wrapper_sees_a_repaired_history_that_later_turns_leave_alone():
    wrapper = Wrapper(ProviderRegistry.default(transport=long_script(claude_says, 2)))
    unanswered = FOREIGN[:2]
    await Agent(claude(), api_key="k", provider=wrapper, tools=[look], messages=unanswered).run(
        "Hi"
    )
    assert "interrupted" in to_json(wrapper.seen[0][2])
    assert [len(messages) for messages in wrapper.seen] == [4, 6, 8]


@pytest.mark.parametrize("in_place", [False, True])
async def test_what_a_wrapper_changes_is_sent(in_place):
    class Censor(Wrapper):
        async def stream(self, config, emit, cancel):
            messages = config.messages if in_place else list(config.messages)
            messages[0] = UserMessage("[removed]")
            return await super().stream(config.replace(messages=messages), emit, cancel)

    script = long_script(claude_says, 2)
    provider = Censor(ProviderRegistry.default(transport=script))
    await Agent(claude(), api_key="k", provider=provider, tools=[look]).run("private")
    assert [(b"private" in body, b"[removed]" in body) for body in script.bodies] == [
        (False, True)
    ] * 3
