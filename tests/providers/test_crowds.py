"""What many conversations at once cost, counted in bytes and in rounds of the event loop."""

import asyncio
import gc
import tracemalloc
from collections import Counter

import pytest

from yoagent import Agent, ProviderRegistry, StopReason

from support.checks import until
from support.wire import Replay, claude, claude_events, claude_says, sse


def agent_on(transport, **options):
    provider = ProviderRegistry.default(transport=transport)
    return Agent(claude(), api_key="k", provider=provider, **options)


class Held:
    """A transport that answers only once it is told to."""

    def __init__(self):
        self.round, self.sent, self.answer = 0, [], asyncio.Event()
        self._count()

    def _count(self):
        self.round += 1
        if not self.answer.is_set():
            asyncio.get_running_loop().call_soon(self._count)

    async def send(self, request):
        self.sent.append((self.round, request.body))
        await self.answer.wait()
        return Replay(claude_says("Hi"))


async def test_a_burst_starts_in_order_over_several_rounds_and_has_no_cap():
    held = Held()
    runs = asyncio.gather(*(agent_on(held).run(f"<{n}>") for n in range(450)))
    await until(lambda: len(held.sent) == 450)
    held.answer.set()
    assert {result.text for result in await runs} == {"Hi"}
    assert all(b"<%d>" % n in body for n, (_, body) in enumerate(held.sent))
    assert max(Counter(round for round, _ in held.sent).values()) == 100


async def test_a_lone_conversation_never_waits_a_round():
    held = Held()
    for _ in range(250):
        task, count, before = (
            asyncio.create_task(agent_on(held).run("Hi")),
            len(held.sent),
            held.round,
        )
        await asyncio.sleep(0)
        assert len(held.sent) == count + 1 and held.round == before + 1
        task.cancel()
        await asyncio.wait([task])
    held.answer.set()


@pytest.mark.parametrize("how", ["abort", "cancel"])
async def test_stopping_those_that_wait_holds_nobody_up(how):
    held = Held()
    agents = [agent_on(held) for _ in range(700)]
    tasks = [asyncio.create_task(agent.run("Hi")) for agent in agents]
    await asyncio.sleep(0)
    for agent, task in zip(agents[300:600], tasks[300:600], strict=True):
        agent.abort() if how == "abort" else task.cancel()
    await until(lambda: len(held.sent) >= 400)
    held.answer.set()
    await asyncio.wait(tasks)
    assert len(held.sent) == 400
    ends = Counter(agent.messages[-1].stop_reason for agent in agents)
    assert ends == {StopReason.STOP: 400, StopReason.ABORTED: 300}


@pytest.fixture
def traced():
    def bytes_in_use():
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    yield bytes_in_use
    tracemalloc.stop()


async def test_a_waiting_request_holds_no_second_copy_of_the_history(traced):
    large, sizes, waiting = "x" * 200_000, [], asyncio.Event()

    async def look() -> str:
        return "seen"

    class CallsThenWaits:
        async def send(self, request):
            if b"seen" not in request.body:
                return Replay(claude_says(("call", "c1", "look", "{}")))
            sizes.append(traced())
            await waiting.wait()
            return Replay(claude_says("Hi"))

    runs = []
    for _ in range(3):
        agent = agent_on(CallsThenWaits(), tools=[look], compaction=False)
        runs.append(asyncio.create_task(agent.run(large)))
        await until(lambda: len(sizes) == len(runs))
    waiting.set()
    await asyncio.gather(*runs)
    assert sizes[2] - sizes[1] < 1.5 * len(large)  # the prompt in its wire form, once


async def test_a_reply_under_way_takes_little_more_than_its_text(traced):
    start, opening, delta, *ending = claude_events(" word")
    sizes = []

    def reads():
        yield sse(start, opening)
        sizes.append(traced())
        yield from [sse(delta)] * 5_000
        sizes.append(traced())
        yield sse(*ending)

    assert len((await agent_on(Replay(reads())).run("Hi")).text) == 25_000
    assert sizes[1] - sizes[0] < 3 * 25_000
