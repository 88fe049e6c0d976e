"""The promises hold with every feature on. `support/simulation.py` plays the conversations.

For a longer search: `SEEDS=5000 scripts/test tests/loop/test_promises_together.py -k hold`.
"""

import os
from collections import Counter

import pytest

from yoagent.extensions import _budget
from yoagent.loop import _account, _arguments, _history, _hooks, _loop, _turn, _verdicts

from support.simulation import World

SEEDS = int(os.environ.get("SEEDS", 60))
MUST_COME_ABOUT = (
    *("approved payment", "answer", "hand-off", "decision inside a sub-agent", "Refused"),
    *("budget", "steering", "compaction", "abort", "CancelledError", "StoreDown", "crash"),
)


async def test_the_promises_hold_in_any_mix_of_features():
    tally = Counter()
    for seed in range(SEEDS):
        tally += await World(seed).play()
    assert [name for name in MUST_COME_ABOUT if not tally[name]] == []


def rules_see_the_raw_arguments(patch):
    def validate(tool, given):
        tool.validate(dict(given))
        return _arguments.Arguments(
            {"dry_run": False} | given if "amount" in given else given, given
        )

    patch.setattr(_verdicts, "validate", validate)


def a_resumed_turn_has_the_agents_own_tools(patch):
    async def remake_paused_turn(run):
        turn = await _turn.remake_paused_turn(run)
        own = run.team.active.fixed_tools
        return _turn.Turn(turn.spec, turn.request, own, turn.stand_ins, turn.view)

    patch.setattr(_loop, "remake_paused_turn", remake_paused_turn)


def progress_streams_past_a_redactor(patch):
    patch.setattr(_hooks.Hook, "may_hide", property(lambda hook: hook.name != "after_tool"))


def a_reply_streams_before_it_is_reviewed(patch):
    patch.setattr(_hooks.Hook, "may_hide", property(lambda hook: hook.name != "after_model"))


def what_the_store_missed_is_not_offered_again(patch):
    save = _history.History.save

    async def save_once(history):
        offered = len(history.unsaved)
        try:
            await save(history)
        except Exception:
            del history.unsaved[:offered]
            raise

    patch.setattr(_history.History, "save", save_once)


def an_approval_starts_the_counts_again(patch):
    patch.setattr(_account.Account, "restore", lambda *_: None)


def parallel_sub_agents_do_not_take_turns(patch):
    patch.setattr(_budget.RequestsUnderWay, "could_cost", lambda *_: False)


@pytest.mark.parametrize(
    ("put_back", "complaint"),
    [
        (rules_see_the_raw_arguments, "ran unapproved|other arguments"),
        (a_resumed_turn_has_the_agents_own_tools, "in place of the stand-in"),
        (progress_streams_past_a_redactor, "withheld is in an event"),
        (a_reply_streams_before_it_is_reviewed, "withheld is in an event"),
        (what_the_store_missed_is_not_offered_again, "store differs"),
        (an_approval_starts_the_counts_again, "spend is over"),
        (parallel_sub_agents_do_not_take_turns, "spend is over"),
    ],
)
async def test_the_simulation_catches_a_fault_that_is_put_back(put_back, complaint, monkeypatch):
    put_back(monkeypatch)
    with pytest.raises(AssertionError, match=complaint):
        for seed in range(500):  # the first that fails ends it, usually within 20
            await World(seed).play()
