"""Two worker processes on one database, of each kind."""

import asyncio
from collections import Counter

from support.chat_client import Client, decision, http_session, only, read, text_of, user
from support.chat_client import workers as start_workers
from support.databases import open_store


async def test_200_racing_approvals_run_each_call_once(database, tmp_path, refunds):
    chats = [f"order-{number}" for number in range(10)]
    with start_workers(2, database, tmp_path) as workers:
        async with http_session() as http:
            clients = [Client(http, worker.url) for worker in workers]

            async def pause(chat):
                chunks = await clients[0].send(user(f"refund {chat}"), chat=chat)
                return decision(only(chunks, "tool-approval-request")["toolCallId"])

            async def approve(client, chat, approval):
                async with client.post(approval, chat=chat) as response:
                    await response.read()
                    return response.status

            paused = list(zip(chats, await asyncio.gather(*map(pause, chats)), strict=True))
            race = [approve(client, *it) for it in paused for client in clients * 10]
            assert Counter(await asyncio.gather(*race)) == {200: 10, 409: 190}
    assert sorted(refunds()) == chats


async def test_killing_a_worker_loses_no_stored_message(database, tmp_path, refunds):
    with start_workers(2, database, tmp_path, lease_seconds=2) as workers:
        async with http_session() as http, open_store(database) as store:
            doomed, other = (Client(http, worker.url) for worker in workers)
            asked = only(await doomed.send(user("late never")), "tool-approval-request")
            approval = decision(asked["toolCallId"])
            async with doomed.post(approval) as response:
                await read(response, until="tool-input-start")  # refunded, and on to the next call
            async with other.request("GET", "/ai-sdk/c/stream") as follower:
                while not (await read(follower, "tool-output-available"))[-1].get("preliminary"):
                    pass
                before = await store.session("c", owner="ada").load()
                workers[0].kill()
                rest = await read(follower)
                assert "interrupted" in only(rest, "error")["errorText"]
                assert only(rest, "tool-output-error")["errorText"] == "Interrupted."

            assert await store.session("c", owner="ada").load() == before
            _, chat = await other.call("GET", "/chats/c")
            states = [part["state"] for part in chat["messages"][1]["parts"] if "state" in part]
            assert states == ["output-available", "output-error"] and not chat["running"]

            assert "interrupted" in text_of(await other.send(approval)).lower()
            assert text_of(await other.send(user("hi", "u2"))) == "Hello, prompt 2."
            after = await store.session("c", owner="ada").load()
            assert after[: len(before)] == before and refunds() == ["never"]
