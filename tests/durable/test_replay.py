"""If one of these fails, a change would strand running conversations. See record.py."""

import pytest
from durable import record_carries, record_changes
from durable.agents import fill, spec
from durable.cluster import HERE
from durable.record import build
from temporalio.client import WorkflowHistory
from temporalio.workflow import NondeterminismError

from yoagent import CostConfig, ModelConfig, tool
from yoagent.durable import DurableAgent
from yoagent.loop import _compaction

PATHS = sorted(HERE.glob("histories/*.json"))


def load(path):
    return WorkflowHistory.from_json("recorded", path.read_text())


@pytest.mark.parametrize("path", PATHS, ids=lambda path: path.stem)
async def test_a_committed_history_replays(path):
    await build().replay(load(path))


@pytest.mark.parametrize(
    "path", sorted(HERE.glob("carries/*.history.json")), ids=lambda path: path.stem
)
async def test_the_execution_that_made_a_committed_carry_replays(path):
    await record_carries.build().replay(load(path))


async def echo(text: str) -> str:
    return text


@pytest.mark.parametrize(
    ("name", "tools"),
    [("invalid-arguments", [fill]), ("unknown-call", [tool(echo, needs_approval=True)])],
)
async def test_what_version_0_1_refused_in_another_way_replays(name, tools):
    """It ran an activity for invalid arguments, and a refused request left its timer running."""
    history = load(HERE / f"histories/refusals/0.1.0-{name}.json")
    await DurableAgent(spec(tools=tools)).replay(history)


RECORDING = [path for path in PATHS if not path.name.startswith("0.1.0")]


@pytest.mark.parametrize(
    "fields",
    [{"context_window": 1_000_000}, {"context_window": 1_200}, {"max_tokens": 800}],
    ids=str,
)
async def test_a_change_in_a_models_limits_does_not_break_a_replay(fields):
    assert RECORDING
    for path in RECORDING:
        await build(**fields).replay(load(path))


async def test_a_change_in_a_models_price_does_not_break_a_replay():
    """At this price the budget would have stopped the run after one reply."""
    dear = ModelConfig.mock(cost=CostConfig(input=0, output=1_000_000_000))
    await record_carries.build(model=dear).replay(load(HERE / "carries/0.2.0-mid-run.history.json"))
    with pytest.raises(NondeterminismError):  # which version 0.1 did not record
        old = load(HERE / "carries/0.1.0-mid-run.history.json")
        await record_carries.build(model=dear).replay(old)


@pytest.mark.parametrize("budget", [1e9, 300], ids=["never", "sooner"])
async def test_a_change_in_when_the_loop_compacts_does_not_break_a_replay(monkeypatch, budget):
    monkeypatch.setattr(_compaction, "_budget", lambda *_: budget)
    for path in RECORDING:
        await build().replay(load(path))
    with pytest.raises(NondeterminismError):  # which version 0.1 did not record
        for path in PATHS:
            await build().replay(load(path))


async def test_a_change_that_would_strand_it_is_noticed():
    with pytest.raises(NondeterminismError):
        for path in PATHS:
            await build(needs_approval=False).replay(load(path))


@pytest.mark.parametrize("name", record_changes.CASES)
async def test_what_version_0_1_did_otherwise_replays(name):
    history = load(HERE / f"histories/changes/0.1.0-{name}.json")
    await record_changes.build(record_changes.CASES[name]).replay(history)
