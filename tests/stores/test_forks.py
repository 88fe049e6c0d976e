"""A store that was in use when its process forked, on SQLite and on PostgreSQL."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.posix("forks")

PRELUDE = """
import asyncio, os, signal, sys
from yoagent import UserMessage
from yoagent.stores import PostgresStore, SqliteStore

address = sys.argv[1]
store = (PostgresStore if address.startswith("host=") else SqliteStore)(address)

def say(text):
    session = store.session("chat")
    asyncio.run(session.load())
    asyncio.run(session.append([UserMessage(text)]))

def show():
    print(*[message.text for message in asyncio.run(store.session("chat").load())], flush=True)

def fork():
    child = os.fork()
    signal.alarm(60)  # so that a hang leaves no process behind
    return child

say("before")
"""


def printed(address, code):
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", PRELUDE + code, address]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stderr == ""
    return done.stdout.splitlines()


IN_TURN = """
if not fork():
    say("child")
    show()
    sys.exit()
os.wait()
say("parent")
show()
"""


def test_the_child_and_the_parent_both_go_on(database):
    assert printed(database, IN_TURN) == ["before child", "before child parent"]


def test_a_database_in_memory_is_copied():
    assert printed(":memory:", IN_TURN) == ["before child", "before parent"]


def test_nothing_is_lost_when_the_parent_leaves_first(database):
    code = """
(from_child, to_parent), (from_parent, to_child) = os.pipe(), os.pipe()
if fork():
    os.read(from_child, 1)
    sys.exit()
os.close(to_child)
say("during")
os.write(to_parent, b".")
os.read(from_parent, 1)  # returns once the parent has gone
say("after")
os._exit(0)
"""
    printed(database, code)
    assert printed(database, "show()") == ["before during after before"]
