"""Undo takes back any sequence of changes to files, folders and links."""

import os
import random
import shutil
from contextlib import closing, suppress

import pytest
from cli.headless import tree_of

from yoagent import ConfigError
from yoagent.cli._file_history import FileHistory
from yoagent.cli._steps import Step
from yoagent.cli._undo import undo
from yoagent.toolkits import Workspace

pytestmark = [pytest.mark.needs_git, pytest.mark.posix("it makes links, and sets modes")]

ACTIONS = ("write", "write", "remove", "folder", "link", "move", "chmod")


def random_name(chance):
    return "/".join(chance.choices("ab", k=chance.randint(1, 3)))


def remove(path):
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def clear_way_to(root, name):
    """Returns a free path, below real folders."""
    path = root
    for part in name.split("/"):
        if path.is_symlink() or not path.is_dir():
            remove(path)
            path.mkdir()
        path /= part
    remove(path)
    return path


def change_something(root, chance):
    action, name, other = chance.choice(ACTIONS), random_name(chance), random_name(chance)
    if action == "write":
        clear_way_to(root, name).write_text(chance.choice(["", "one\n", "two\n"]))
    elif action == "remove":
        clear_way_to(root, name)
    elif action == "folder":
        clear_way_to(root, name).mkdir()
    elif action == "link":
        clear_way_to(root, name).symlink_to(other)
    elif action == "move":
        with suppress(OSError):
            (root / other).rename(clear_way_to(root, name))
    elif os.path.isfile(root / name):
        (root / name).chmod(chance.choice([0o644, 0o755]))


@pytest.fixture
def history(tmp_path):
    with closing(FileHistory(Workspace(tmp_path, sandbox=False), tmp_path, keep=False)) as history:
        yield history


def run_commands(history, chance):
    """Returns each one's step, and the tree that it started from."""
    root, steps, trees = history.project, [], []
    for _ in range(chance.randint(0, 8)):
        change_something(root, chance)
    for number in range(chance.randint(1, 4)):
        trees.append(tree_of(root))
        before = history.store.snapshot(root)
        for _ in range(chance.randint(1, 4)):
            change_something(root, chance)
        changes = history.store.changes(before, history.store.snapshot(root))
        steps.append(Step(1, str(number), changes))
    return steps, trees


@pytest.mark.parametrize("seed", range(12))
def test_random_changes_are_undone(history, seed):
    chance = random.Random(seed)
    steps, trees = run_commands(history, chance)
    while steps:
        kept = chance.randrange(len(steps))
        undo(history, steps[kept:])
        assert tree_of(history.project) == trees[kept]
        del steps[kept:]


@pytest.mark.parametrize("seed", range(12))
def test_the_users_file_stays_and_a_refused_undo_touches_nothing(history, seed):
    chance = random.Random(seed)
    steps, _ = run_commands(history, chance)
    mine = clear_way_to(history.project, random_name(chance))
    mine.write_text("mine\n")
    before = tree_of(history.project)
    try:
        undo(history, steps)
    except ConfigError:
        assert tree_of(history.project) == before
    assert mine.read_text() == "mine\n"
