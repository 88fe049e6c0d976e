"""Each test runs on SQLite and on PostgreSQL."""

import asyncio
import os
from contextlib import closing
from pathlib import Path

import pytest

from yoagent import (
    Allow,
    ConfigError,
    ExtensionMessage,
    Image,
    SessionError,
    UserMessage,
    tool,
)
from yoagent.stores import Lease, PostgresStore, SqliteStore
from yoagent.testing import call

from support.checks import scripted
from support.databases import connect, open_store

FIXTURE = Path(__file__).parents[1] / "fixtures/store-v1.sql"


@pytest.fixture
async def store(database):
    async with open_store(database) as opened:
        yield opened


def paying(paid):
    @tool(needs_approval=True)
    def pay(note: str) -> str:
        """Pay."""
        paid.append(note)
        return "Paid."

    return [pay]


async def texts(session):
    return [message.text for message in await session.load()]


async def test_an_approval_waits_in_the_database(database, store):
    paid = []
    name, note = "it's; a %s {name}?", 'nul \0, "quotes", {braces}, \\ and 😀'
    first = scripted(call("pay", note=note), tools=paying(paid), session=store.session(name))
    [pending] = (await first.run([note, Image(b"\x89PNG\0", "image/png")])).pending

    async with open_store(database) as other:
        second = await scripted("Done.", tools=paying(paid), session=other.session(name)).load()
        assert second.messages == first.messages and not paid
        assert (await second.resume({pending.id: Allow()})).text == "Done."
    assert await store.session(name).load() == second.messages and paid == [note]


@pytest.mark.parametrize("shares_one_session", [True, False])
async def test_agents_that_race_run_an_approved_call_once(store, shares_one_session):
    paid, shared = [], store.session("chat")
    first = scripted(call("pay", note="once"), tools=paying(paid), session=shared)
    [pending] = (await first.run("Pay.")).pending
    sessions = [shared if shares_one_session else store.session("chat") for _ in range(8)]
    agents = [await scripted("Done.", tools=paying(paid), session=it).load() for it in sessions]

    runs = [agent.resume({pending.id: Allow()}) for agent in agents[1:]]
    outcomes = await asyncio.gather(*runs, return_exceptions=True)
    assert sorted(type(it).__name__ for it in outcomes) == ["RunResult", *["SessionError"] * 6]
    with pytest.raises(SessionError, match="moved on"):
        await agents[0].resume({pending.id: Allow()})
    assert paid == ["once"]


async def test_the_same_message_from_a_second_writer_is_refused(store):
    one, two, message = store.session("chat"), store.session("chat"), UserMessage("Hi")
    await one.append([message])
    with pytest.raises(SessionError, match="moved on"):
        await two.append([message])
    await two.load()
    await two.append([message])
    assert await texts(one) == ["Hi", "Hi"]


async def test_a_cancelled_append_that_is_offered_again_is_stored_once(store):
    session, messages = store.session("chat"), [UserMessage(str(n)) for n in range(40)]
    for number in range(0, 40, 2):
        task = asyncio.ensure_future(session.append(messages[number : number + 1]))
        await asyncio.sleep(0.0002 * number)
        task.cancel()
        await asyncio.wait([task])
        await session.append(messages[number + (not task.cancelled()) : number + 2])
    assert await store.session("chat").load() == messages


async def test_owners_do_not_meet(store):
    for owner in ("ada", "bo", None):
        await store.session("same", owner=owner).append([UserMessage(f"I am {owner}")])
    assert await texts(store.session("same", owner="bo")) == ["I am bo"]
    assert [chat.title for chat in await store.chats()] == ["I am None"]
    assert not await store.set_title("same", "Mine", owner="cy")
    assert not await store.delete("same", owner="cy")
    assert await store.delete("same", owner="ada")
    assert await store.chat("same", owner="ada") is None
    assert await texts(store.session("same", owner="ada")) == []
    assert (await store.chat("same", owner="bo")).title == "I am bo"


async def test_a_list_has_the_latest_first_with_titles(store):
    sessions = {name: store.session(name) for name in "abc"}
    for name, text in [("a", " Two\n lines\0"), ("b", "x" * 500), ("c", "c"), ("a", "Later")]:
        await sessions[name].append([UserMessage(text)])
        await asyncio.sleep(0.005)
    assert await store.set_title("c", "Renamed")
    listed = [(chat.id, chat.title) for chat in await store.chats()]
    assert listed == [("a", "Two lines"), ("c", "Renamed"), ("b", "x" * 79 + "…")]
    assert [chat.id for chat in await store.chats(limit=1, offset=1)] == ["c"]


async def test_a_writer_cannot_add_to_a_chat_that_was_deleted_and_made_again(store):
    old = store.session("chat")
    await old.append([UserMessage("Old")])
    await store.delete("chat")
    await store.session("chat").append([UserMessage("New")])
    with pytest.raises(SessionError, match="deleted"):
        await old.append([UserMessage("Late")])
    assert await texts(old) == ["New"]


async def test_an_agent_that_has_read_nothing_can_reset(store):
    await scripted("One.", session=store.session("chat")).run("First")
    agent = scripted("Two.", session=store.session("chat"))
    await agent.reset()
    await agent.run("Second")
    again = await scripted(session=store.session("chat")).load()
    assert [message.text for message in again.messages] == ["Second", "Two."]


async def test_an_agent_leaves_out_what_was_rewound(store):
    rewind = ExtensionMessage("yoagent.rewind", {"keep": 1})
    await store.session("chat").append([*map(UserMessage, "ab"), rewind, UserMessage("c")])
    agent = await scripted(session=store.session("chat")).load()
    assert [message.text for message in agent.messages] == ["a", "c"]


def test_a_store_serves_one_event_loop_after_another(database):
    store = open_store(database)
    for prompt in ("One", "Two"):
        scripted("Yes.", session=store.session("chat")).run_sync(prompt)
    assert asyncio.run(texts(store.session("chat"))) == ["One", "Yes.", "Two", "Yes."]
    asyncio.run(store.close())
    with pytest.raises(SessionError, match="closed"):
        asyncio.run(store.chats())


async def test_workers_can_start_together_on_an_empty_database(database):
    stores = [open_store(database) for _ in range(6)]
    assert await asyncio.gather(*(store.chats() for store in stores)) == [[]] * 6
    await asyncio.gather(*(store.close() for store in stores))


async def test_version_1_opens_and_goes_on(database, store):
    with closing(connect(database)) as connection:
        for statement in FIXTURE.read_text().split(";\n")[:-1]:
            connection.execute(statement)
    paid = []
    assert [chat.title for chat in await store.chats(owner="ada")] == ["Pay the rent."]
    session = store.session("rent", owner="ada")
    agent = await scripted("Done.", tools=paying(paid), session=session).load()
    assert (await agent.resume({agent.pending[0].id: Allow()})).text == "Done."
    assert paid == ["rent"]
    assert isinstance(await store.leases.acquire("rent", owner="ada", worker="w", seconds=1), Lease)


async def test_a_damaged_chat_fails_alone_among_many_requests(database, store):
    names = [str(number) for number in range(50)]
    await asyncio.gather(*(store.session(name).append([UserMessage(name)]) for name in names))
    with closing(connect(database)) as connection:
        connection.execute("UPDATE yoagent_messages SET message = '{' WHERE chat = '30'")
    loaded = await asyncio.gather(
        *(texts(store.session(it)) for it in names), return_exceptions=True
    )
    assert "'30' is damaged" in str(loaded.pop(30))
    assert loaded == [[name] for name in names if name != "30"]


async def test_a_later_schema_is_refused(database):
    async with open_store(database) as store:
        await store.chats()
    with closing(connect(database)) as connection:
        connection.execute("UPDATE yoagent_schema SET version = 2")
    async with open_store(database) as store:
        with pytest.raises(SessionError, match="version 2.*Upgrade"):
            await store.chats()


async def test_a_lease_keeps_others_out_until_it_expires(store):
    def acquire(id, seconds=60):
        return store.leases.acquire(id, owner="ada", worker="w", seconds=seconds, max_per_owner=2)

    outcomes = await asyncio.gather(*(acquire("a") for _ in range(5)))
    assert outcomes.count("busy") == 4
    expired = await acquire("b", seconds=0)
    assert await store.leases.holder("b", owner="ada") is None
    taken = await acquire("b")
    assert await store.leases.renew([expired.run, taken.run], 60) == [expired.run]
    assert await acquire("c") == "too_many"
    await store.leases.release(expired.run)
    assert await store.leases.holder("b", owner="ada") == taken.run


@pytest.mark.parametrize("name", ["", "x" * 256, "nul\0", "\ud800", 7])
def test_a_name_that_cannot_be_stored_is_refused(tmp_path, name):
    store = SqliteStore(tmp_path / "chats.db")
    with pytest.raises(ConfigError, match="id is 1 to 255"):
        store.session(name)
    with pytest.raises(ConfigError, match="owner is 1 to 255"):
        store.session("chat", owner=name)


async def test_a_new_file_is_private_and_another_kind_of_file_is_left_alone(tmp_path):
    async with SqliteStore(tmp_path / "new/chats.db") as store:
        await store.chats()
    assert os.name != "posix" or (tmp_path / "new/chats.db").stat().st_mode & 0o077 == 0
    (tmp_path / "notes.txt").write_text("My notes. " * 50)
    async with SqliteStore(tmp_path / "notes.txt") as store:
        with pytest.raises(SessionError, match="notes.txt: file is not a database"):
            await store.chats()
    assert (tmp_path / "notes.txt").read_text() == "My notes. " * 50


async def test_errors_about_an_address_hold_no_password(postgres):
    with pytest.raises(ConfigError) as malformed:
        PostgresStore("postgres:/ada:hunter2@db")
    async with PostgresStore(f"{postgres} password=hunter2 dbname=missing") as store:
        with pytest.raises(SessionError, match='"missing" does not exist') as refused:
            await store.chats()
    assert "hunter2" not in f"{malformed.value} {refused.value} {store!r}"
