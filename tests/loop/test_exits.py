"""`sys.exit` in the application's code ends its own run, and not the event loop."""

import asyncio
import sys
from contextlib import asynccontextmanager
from dataclasses import dataclass
from types import SimpleNamespace as Bag

import pytest

from yoagent import Ask, CompactionConfig, ModelConfig, Output, Toolset, tool
from yoagent.testing import call

from support.checks import assert_balanced, assert_every_call_answered, scripted
from support.conversations import JsonStore


def leave(*_):
    sys.exit(3)


async def leave_later(*_):
    await asyncio.sleep(0)
    sys.exit(3)


@asynccontextmanager
async def leave_on_entry(*_):
    yield leave()


@asynccontextmanager
async def leave_on_exit(*_):
    yield
    leave()


class LeavesOnListing(Toolset):
    list_tools = leave_later


class LeavesOnClosing(Toolset):
    __aexit__ = leave_later

    async def list_tools(self, ctx):
        return []


class LeavingStore(JsonStore):
    append = leave_later


def work() -> str:
    return "Worked."


def hooked(**hooks):
    return {"extensions": [Bag(**hooks)]}


HOOKS = [
    "on_input",
    "before_model",
    "after_model",
    "before_tool",
    "after_tool",
    "on_stop",
    "on_event",
]
PLACES = {
    **{name: hooked(**{name: leave}) for name in HOOKS},
    **{f"async {name}": hooked(**{name: leave_later}) for name in HOOKS},
    "around_model entry": hooked(around_model=leave_on_entry),
    "around_model exit": hooked(around_model=leave_on_exit),
    "decide": hooked(before_tool=lambda ctx, call: Ask(decide=leave)),
    "needs_approval": {"tools": [tool(work, needs_approval=lambda arguments: leave())]},
    "instructions": {"system_prompt": leave},
    "validate": {"output": Output(list[int], validate=leave)},
    "listing tools": {"tools": [work, LeavesOnListing()]},
    "closing tools": {"tools": [work, LeavesOnClosing()]},
    "api_key": {"api_key": leave_later},
    "store": {"session": LeavingStore()},
}


@pytest.mark.parametrize("place", PLACES)
async def test_an_exit_is_an_ordinary_error_of_its_run(place):
    agent = scripted(call("work"), "[1]", **{"tools": [work]} | PLACES[place])
    with pytest.raises(RuntimeError, match="3") as raised:
        await asyncio.ensure_future(agent.run("Go."))
    assert type(raised.value).__name__ == "SystemExit"
    assert isinstance(raised.value.__cause__, SystemExit)
    assert_balanced(agent.seen.events)
    assert_every_call_answered(agent.messages)


async def test_an_exit_in_a_provider_is_an_ordinary_error():
    agent = scripted(leave_later)
    with pytest.raises(RuntimeError, match="3"):
        await asyncio.ensure_future(agent.run("Go."))
    assert_balanced(agent.seen.events)


@pytest.mark.parametrize("act", [lambda it: it.run("Go."), lambda it: it.load()])
async def test_an_exit_in_loading_a_store_is_an_ordinary_error(act):
    class Unloadable(JsonStore):
        load = leave_later

    with pytest.raises(RuntimeError, match="3"):
        await asyncio.ensure_future(act(scripted("Hi.", session=Unloadable())))


async def test_any_other_exception_of_a_hook_comes_out_as_it_is_even_if_frozen():
    @dataclass(frozen=True)
    class Frozen(Exception):
        code: int

    def refuse(ctx, message):
        raise Frozen(7)

    with pytest.raises(Frozen):
        await scripted("Hi.", **hooked(on_input=refuse)).run("Go.")


async def test_an_exit_in_a_compaction_strategy_is_an_ordinary_error():
    compaction = CompactionConfig(strategy=leave)
    agent = scripted(*["word " * 2_000] * 4, model=ModelConfig.mock(), compaction=compaction)
    for _ in range(4):
        await agent.run("Go on.")
    with pytest.raises(RuntimeError, match="3"):
        await agent.compact()
