"""A run outlives its request."""

import asyncio
from contextlib import closing

from yoagent import AgentSpec, ModelConfig, StopReason, UserMessage
from yoagent.testing import MockProvider
from yoagent.web import ChatLimits, chat_app

from support.chat_client import only, read, serving, text_of, user
from support.databases import connect
from support.shop import by_header, shop


def batches_in(tmp_path):
    with closing(connect(str(tmp_path / "chats.db"))) as connection:
        return connection.execute("SELECT count(*) FROM yoagent_batches").fetchone()[0]


async def leave_running(client, text):
    async with client.post(user(text)) as response:
        await read(response, until="text-delta")


async def test_a_run_goes_on_when_its_client_leaves(client, tmp_path):
    await leave_running(client, "slow gate")
    await asyncio.sleep(0.25)
    (tmp_path / "gate").touch()
    await client.until_idle()
    assert await client.texts() == ["slow gate", "Once upon a time."]
    assert (await client.call("GET", "/ai-sdk/c/stream"))[0] == 204


async def test_deltas_reach_the_database_only_for_a_follower_on_another_worker(serve, tmp_path):
    one, two = await serve(), await serve()
    await leave_running(one, "slow gate")
    async with one.request("GET", "/ai-sdk/c/stream") as near:
        near_start = await read(near, until="text-delta")
        await asyncio.sleep(0.3)
        assert batches_in(tmp_path) == 0
        async with two.request("GET", "/ai-sdk/c/stream") as far:
            assert await read(far, until="text-delta") == near_start
            (tmp_path / "gate").touch()
            assert await read(far) == await read(near)
    assert 2 <= batches_in(tmp_path) <= 3


async def test_a_follower_that_comes_as_the_run_ends_gets_the_stored_answer(serve, store):
    client = await serve()
    await client.send(user("echo All of it."))
    lease = await store.leases.acquire("c", owner="ada", worker="other", seconds=60)
    async with client.request("GET", "/ai-sdk/c/stream") as response:
        await store.leases.release(lease.run)
        chunks = await read(response)
    assert text_of(chunks) == "All of it." and chunks[-1]["finishReason"] == "stop"


async def test_a_reader_that_does_not_read_holds_back_no_one(serve):
    word = "x" * 20_000 + " "
    client = await serve(AgentSpec(ModelConfig.mock(), provider=MockProvider([word * 1000])))
    async with client.post(user("Go")) as stalled:
        await client.until_idle()
        assert text_of(await read(stalled)) == word * 1000


async def test_a_run_that_nobody_watches_has_a_time_limit(serve, store):
    client = await serve(limits=ChatLimits(max_run_seconds=0.3))
    await leave_running(client, "slow never")
    await client.until_idle()
    assert (await store.session("c", owner="ada").load())[-1].stop_reason is StopReason.ABORTED


async def test_a_lease_is_renewed_for_as_long_as_the_run_lasts(serve, store):
    renewed, renew = asyncio.Event(), store.leases.renew

    async def noting(runs, seconds):
        assert await renew(runs, 600) == []
        renewed.set()
        return []

    store.leases.renew = noting
    client = await serve(limits=ChatLimits(lease_seconds=0.3))
    await leave_running(client, "slow never")
    await asyncio.wait_for(renewed.wait(), 30)
    await asyncio.sleep(0.4)
    assert (await client.refusal(user("hi", "u2")))[0] == 409


async def test_a_run_that_has_lost_its_lease_stops(serve, store):
    client = await serve(limits=ChatLimits(lease_seconds=1.5))
    async with client.post(user("slow never")) as response:
        await read(response, until="text-delta")
        await store.leases.release(await store.leases.holder("c", owner="ada"))
        assert (await read(response))[-1]["messageMetadata"] == {"status": "stopped"}


async def test_deleting_a_running_chat_stops_it_and_leaves_nothing(serve, tmp_path):
    one, two = await serve(), await serve()
    await leave_running(one, "slow never")
    async with two.request("GET", "/ai-sdk/c/stream") as follower:
        await read(follower, until="text-delta")
    assert (await two.call("DELETE", "/chats/c"))[0] == 204
    assert await one.call("GET", "/chats") == (200, []) and batches_in(tmp_path) == 0


async def test_a_stopped_answer_can_be_continued(client, tmp_path):
    await leave_running(client, "slow gate")
    assert await client.call("POST", "/chats/c/stop") == (200, {"stopped": True})
    assert await client.call("POST", "/chats/c/stop") == (200, {"stopped": False})
    (tmp_path / "gate").touch()
    chunks = await client.send({"id": "u1-answer", "role": "assistant", "parts": []})
    assert text_of(chunks) == "Once upon a time."


async def test_the_half_reply_of_a_lost_worker_is_erased(serve, store, tmp_path):
    one, two = await serve(), await serve()
    await leave_running(one, "slow gate")
    async with two.request("GET", "/ai-sdk/c/stream") as follower:
        await read(follower, until="text-delta")
        await store.leases.release(await store.leases.holder("c", owner="ada"))
        ending = [chunk["type"] for chunk in await read(follower)]
    assert ending == ["text-end", "reset-step", "finish-step", "error", "finish"]


async def test_a_client_that_goes_on_from_half_a_reply_has_that_erased(client, store):
    await store.session("c", owner="ada").append([UserMessage("echo Whole.")])
    half = [{"type": "step-start"}, {"type": "text", "text": "Who", "state": "streaming"}]
    chunks = await client.send({"id": "mine", "role": "assistant", "parts": half})
    assert chunks[:2] == [{"type": "start", "messageId": "mine"}, {"type": "reset-step"}]
    assert text_of(chunks) == "Whole."


async def test_a_store_that_fails_ends_the_stream_and_then_gives_503(client, store, tmp_path):
    async with client.post(user("slow gate")) as response:
        await read(response, until="text-delta")
        await store.close()
        (tmp_path / "gate").touch()
        assert "closed" not in only(await read(response), "error")["errorText"]
    assert (await client.refusal(user("hi"), chat="other"))[0] == 503


async def test_one_app_may_be_served_by_several_event_loops(store, tmp_path):
    """Starlette's `TestClient` makes a loop for each request, unless it is used in a `with`."""
    app = chat_app(shop(tmp_path), store=store, authenticate=by_header)

    async def follow_and_stop():
        async with serving(app) as far, far.request("GET", "/ai-sdk/c/stream") as joined:
            start = await read(joined, until="text-delta")
            async with asyncio.timeout(10):
                assert await far.call("POST", "/chats/c/stop") == (200, {"stopped": True})
                return start + await read(joined)

    async with serving(app) as near:
        await leave_running(near, "slow gate")
        chunks = await asyncio.to_thread(asyncio.run, follow_and_stop())
    assert text_of(chunks) == "Once upon "
    assert only(chunks, "finish")["messageMetadata"] == {"status": "stopped"}
