"""One writer, and writes that happen whole or not at all."""

import asyncio
import errno
import os
import subprocess
import sys
import threading
from contextlib import contextmanager

import pytest

from yoagent import Session, SessionError, UserMessage

from support.checks import scripted

posix = pytest.mark.posix("needs file modes, fork or resource limits")
A, B, C = (UserMessage(text) for text in "abc")


@pytest.fixture
def session(tmp_path):
    with Session.open(tmp_path / "chat.jsonl") as opened:
        yield opened


def stored(session):
    on_disk = Session.open(session.path, read_only=True)
    assert on_disk.path_entries() == session.path_entries()
    assert len(on_disk.branch_tips()) <= 1
    return on_disk.path_messages()


@contextmanager
def python(code, path):
    """A child process that goes on to wait until its input is closed."""
    code = f"import asyncio, os, sys\nfrom yoagent import *\npath = sys.argv[1]\n{code}\n"
    command = [sys.executable, "-u", "-c", code + "sys.stdin.read()", path]
    with subprocess.Popen(command, stdin=-1, stdout=-1, text=True) as child:
        yield child


@pytest.fixture
def slow_disk(session, monkeypatch):
    """Holds up every sync off the main thread, until it is `set`."""
    gate, sync = threading.Event(), os.fsync

    def held(descriptor):
        if threading.current_thread() is threading.main_thread():
            return sync(descriptor)
        return gate.wait()

    monkeypatch.setattr(os, "fsync", held)
    yield gate
    gate.set()


async def started(work):
    task = asyncio.ensure_future(work)
    await asyncio.sleep(0)
    assert not task.done()
    return task


@posix
def test_new_files_and_folders_are_private(tmp_path):
    with Session.open(tmp_path / "a/b/chat.jsonl") as session:
        modes = [it.stat().st_mode & 0o777 for it in (session.path, *session.path.parents[:2])]
    assert modes == [0o600, 0o700, 0o700]


def test_paths_that_cannot_be_sessions(tmp_path):
    with pytest.raises(SessionError, match="not a regular file"):
        Session.open(tmp_path)
    with pytest.raises(SessionError, match="Cannot open .*missing"):
        Session.open(tmp_path / "missing", read_only=True)
    assert not list(tmp_path.iterdir())


async def test_a_reader_is_welcome_and_a_second_writer_is_not(session):
    await session.append([A])
    with pytest.raises(SessionError, match="in this process.*read_only=True"):
        Session.open(session.path)
    with Session.open(session.path, read_only=True) as reader:
        with pytest.raises(SessionError, match="read-only"):
            await reader.append([B])
    code = "try: Session.open(path)\nexcept SessionError as error: print(error)"
    with python(code, session.path) as child:  # neither of those let go of the lock
        assert "in another process" in child.communicate()[0]
    session.close()
    with pytest.raises(SessionError, match="closed"):
        session.seek(None)
    assert stored(session) == [A]


def test_the_lock_goes_with_a_dropped_session(tmp_path):
    Session.open(tmp_path / "s")
    cycle = [Session.open(tmp_path / "s")]
    cycle.append(cycle)
    del cycle
    with Session.open(tmp_path / "s") as session:
        assert session.head is None


@posix
@pytest.mark.parametrize(
    "start",
    [
        "if not os.fork(): print('up'); sys.stdin.read(); os._exit(0)",
        "os.posix_spawnp('sh', ['sh', '-c', 'echo up; cat'], os.environ)",
    ],
)
def test_the_lock_dies_with_its_process_though_a_child_lives_on(tmp_path, start):
    with python(f"session = Session.open(path)\n{start}", tmp_path / "s") as child:
        assert child.stdout.readline() == "up\n"
        with pytest.raises(SessionError, match="another process"):
            Session.open(tmp_path / "s")
        child.kill()
        child.wait()
        Session.open(tmp_path / "s").close()


@posix
def test_a_full_disk_leaves_the_file_as_it_was(tmp_path):
    code = """
import resource
session = Session.open(path)
before = session.path.read_bytes()
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, resource.getrlimit(resource.RLIMIT_FSIZE)[1]))
try:
    asyncio.run(session.append([UserMessage("fits"), UserMessage("x" * 2000)]))
except SessionError as error:
    print(error, session.path.read_bytes() == before)
asyncio.run(session.append([UserMessage("later")]))
"""
    with python(code, tmp_path / "s") as child:
        assert child.communicate()[0].endswith("File too large. True\n")
    with Session.open(tmp_path / "s") as session:
        assert [message.text for message in stored(session)] == ["later"]


async def test_a_failed_sync_stops_the_run_and_the_next_run_leaves_no_gap(session, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    agent, before = scripted("Hello.", session=session), session.path.read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        with pytest.raises(SessionError, match="No space left"):
            await agent.run("Hi")
        with pytest.raises(SessionError, match="No space left"):
            session.checkpoint("x")
    assert session.path.read_bytes() == before and not session.checkpoints
    await agent.resume()
    assert [message.text for message in stored(session)] == ["Hi", "Hello."]


async def test_a_cancelled_append_stores_nothing_and_does_not_wait(session, slow_disk):
    task = await started(session.append([A]))
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled() and stored(session) == []
    slow_disk.set()
    await session.append([A, B])
    assert stored(session) == [A, B]


async def test_appends_at_the_same_time_keep_their_order(session):
    messages = [UserMessage(str(number)) for number in range(20)]
    await asyncio.gather(*(session.append([message]) for message in messages))
    assert stored(session) == messages


async def test_a_checkpoint_during_an_append_loses_neither(session, slow_disk):
    task = await started(session.append([A]))
    session.checkpoint("before")
    slow_disk.set()
    await task
    assert stored(session) == [A]
    assert Session.open(session.path, read_only=True).checkpoints == {"before": None}


async def test_closing_during_an_append_fails_it(session, slow_disk):
    task = await started(session.append([A]))
    session.close()
    slow_disk.set()
    with pytest.raises(SessionError, match="closed"):
        await task
    assert stored(session) == []


async def test_threads_may_share_a_session(session):
    async def work():
        for _ in range(10):
            await session.append([C])
            session.checkpoint("latest")

    await asyncio.gather(*(asyncio.to_thread(asyncio.run, work()) for _ in range(3)))
    assert stored(session) == [C] * 30


@posix
@pytest.mark.parametrize("meddle", [os.unlink, lambda path: os.truncate(path, 0)])
async def test_writing_to_a_file_that_was_deleted_or_changed_is_an_error(session, meddle):
    meddle(session.path)
    with pytest.raises(SessionError, match="changed or deleted"):
        await session.append([A])


async def test_it_needs_no_threads_or_locks_on_webassembly(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "platform", "emscripten")
    monkeypatch.setitem(sys.modules, "fcntl", None)
    monkeypatch.setattr(threading, "Thread", None)
    with Session.open(tmp_path / "s") as session:
        await session.append([A])
        with pytest.raises(SessionError, match="this process"):
            Session.open(session.path)
        assert stored(session) == [A]
    monkeypatch.undo()
