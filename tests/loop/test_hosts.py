"""Runs inside the programs that host them: web servers, worker pools and green threads."""

import asyncio
import concurrent.futures
import subprocess
import sys
from contextlib import aclosing, nullcontext
from types import SimpleNamespace

import pytest

from yoagent import ConfigError, StopReason

from support.checks import scripted, until


async def events_of(agent):
    async with agent.stream("Go") as run:
        async for event in run:
            yield event


async def test_cancelling_the_task_that_reads_a_generator_aborts_the_stream_in_it():
    async def endless(_):
        await asyncio.Event().wait()

    agent, read = scripted(endless), []

    async def respond(events):
        async for event in events:
            read.append(event)
            await asyncio.Event().wait()  # a client that does not read

    async with aclosing(events_of(agent)) as events:
        response = asyncio.create_task(respond(events))
        await until(lambda: read and agent.mock.requests)
        response.cancel()
        await until(lambda: not agent.is_running)
        assert [event async for event in events][-1].stop_reason is StopReason.ABORTED


async def test_a_generator_may_be_read_by_a_new_task_for_each_event():
    async def late(_):
        await asyncio.sleep(0.01)
        return "Done."

    async with aclosing(events_of(scripted(late))) as events:
        while (event := await asyncio.ensure_future(anext(events))).type != "agent_end":
            pass
    assert event.stop_reason is StopReason.STOP


async def test_run_sync_says_why_it_cannot_overlap_on_green_threads(monkeypatch):
    def on_this_thread(function, *arguments):  # as gevent's threads are, to asyncio
        return SimpleNamespace(result=lambda: function(*arguments))

    pool = nullcontext(SimpleNamespace(submit=on_this_thread))
    monkeypatch.setattr(concurrent.futures, "ThreadPoolExecutor", lambda _: pool)
    with pytest.raises(ConfigError, match="gevent.*real threads"):
        scripted("a").run_sync("Go")


FORK_DURING_A_REQUEST = """
import asyncio, os, signal, threading
from yoagent import Agent, ModelConfig, RateLimit
from yoagent._pacing import _slots
from yoagent.testing import MockProvider

_slots._BLOCKED_AFTER = float("inf")  # so that the parent's slot cannot just lapse
limit, started = RateLimit(concurrency=1), threading.Event()

def run(reply):
    agent = Agent(ModelConfig.mock(), provider=MockProvider([reply]), rate_limit=limit)
    return agent.run_sync("Go").text

async def endless(_):
    started.set()
    await asyncio.Event().wait()

threading.Thread(target=run, args=(endless,), daemon=True).start()
started.wait()
if os.fork():
    os.wait()
else:
    signal.alarm(20)
    print(run("child"))
"""


@pytest.mark.posix("forks")
def test_a_forked_child_does_not_wait_for_its_parents_requests():
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", FORK_DURING_A_REQUEST]
    assert subprocess.check_output(command, text=True, timeout=60) == "child\n"
