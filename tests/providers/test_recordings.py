"""Every recorded vendor response gives its expected result, whole, split or cut."""

import random
import re

import pytest

from yoagent import (
    Agent,
    ApiError,
    NetworkError,
    ProviderError,
    StopReason,
    Tool,
    complete,
    messages_from_json,
    to_json,
)

from support.checks import NO_RETRY
from support.recordings import recordings
from support.server import Answer, Server
from support.wire import Replay, through


@pytest.fixture(scope="module")
def server():
    with Server() as running:
        yield running


def answer_of(case):
    return Answer(case.body, case.info["status"], case.info["headers"])


async def replay(case, reads, emit=lambda delta: None):
    try:
        transport = Replay(reads, case.info["status"], case.info["headers"])
        reply = await through(transport, case.model(), emit)
    except ProviderError as error:
        return error
    return ApiError(reply.error_message) if reply.stop_reason is StopReason.ERROR else reply


def boundaries(case):
    """The offsets at which an event or a binary frame ends."""
    body = case.body
    if case.folder.parent.name != "bedrock_converse_stream":
        return [match.end() for match in re.finditer(rb"\r?\n\r?\n", body)]
    ends = [0]
    while ends[-1] < len(body):
        ends.append(ends[-1] + int.from_bytes(body[ends[-1] : ends[-1] + 4]))
    return ends[1:]


@pytest.mark.parametrize("case", recordings())
async def test_over_loopback_http(case, server):
    server.answer(answer_of(case))
    try:
        outcome = await complete(case.model(server.url), "Hi", api_key="k", retry=NO_RETRY)
    except ProviderError as error:
        outcome = error
    case.check(outcome)


@pytest.mark.parametrize("case", recordings())
async def test_however_the_bytes_are_split(case):
    body, chance = case.body, random.Random(case.folder.name)
    splits = [range(len(body))]
    splits += [sorted(chance.sample(range(len(body)), min(n, len(body)))) for n in (1, 7, 60)]
    for offsets in splits:
        deltas = []
        reads = [body[a:b] for a, b in zip([0, *offsets], [*offsets, len(body)], strict=True)]
        outcome = await replay(case, reads, deltas.append)
        case.check(outcome)
        for index, block in enumerate(getattr(outcome, "content", ())):
            if block.type in ("text", "thinking"):
                streamed = [delta for delta in deltas if delta.index == index]
                assert "".join(delta.delta for delta in streamed) == getattr(block, block.type)
                assert all(delta.type == f"{block.type}_delta" for delta in streamed)


@pytest.mark.parametrize("case", recordings(lambda case: "error" not in case.expected))
async def test_cut_anywhere_it_is_whole_or_a_retryable_error(case):
    chance, size = random.Random(case.folder.name), len(case.body)
    between = [chance.randrange(size) for _ in range(20)] + list(range(size - 6, size))
    for offset in [0, *boundaries(case), *between]:
        outcome = await replay(case, case.body[:offset])
        if not isinstance(outcome, NetworkError):
            assert not isinstance(outcome, ProviderError), f"cut at {offset}: {outcome!r}"
            case.check_answer(outcome)


@pytest.mark.parametrize("case", recordings(lambda case: case.expected.get("tool_calls")))
async def test_the_next_request_carries_signatures_and_call_ids(case, server):
    async def execute(arguments, context):
        return "done"

    calls = case.expected["tool_calls"]
    tools = [
        Tool(name, "A tool.", {"type": "object"}, execute) for name in {c["name"] for c in calls}
    ]
    # With compaction on, smaller tries would follow the request that the server refuses.
    options = {"api_key": "k", "tools": tools, "retry": NO_RETRY, "compaction": False}
    agent = Agent(case.model(server.url), **options)
    server.answer(answer_of(case))
    with pytest.raises(ApiError, match="script has run out"):
        await agent.run("Hi")
    sent = server.last.body
    for needed in case.expected["signatures"] + [call["id"] for call in calls if call["id"]]:
        assert f'"{needed}"'.encode() in sent

    saved = messages_from_json(to_json(agent.messages))
    with pytest.raises(ApiError, match="script has run out"):
        await Agent(case.model(server.url), messages=saved, **options).resume()
    assert server.last.body == sent
