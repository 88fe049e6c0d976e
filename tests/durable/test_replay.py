"""If one of these fails, a change would strand running conversations. See record.py."""

import pytest
from durable import record_carries
from durable.cluster import HERE
from durable.record import build
from temporalio.client import WorkflowHistory
from temporalio.workflow import NondeterminismError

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


async def test_a_change_that_would_strand_it_is_noticed():
    with pytest.raises(NondeterminismError):
        for path in PATHS:
            await build(needs_approval=False).replay(load(path))
