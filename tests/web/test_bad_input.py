"""A request that is refused says why, and leaves nothing behind."""

import base64
import json
import random

import pytest

from yoagent.web import ChatLimits

from support.chat_client import decision, read, text_of, user

JSON = {"content-type": "application/json"}


def file(url, media_type="text/plain"):
    return {"type": "file", "mediaType": media_type, "url": url}


def data_url(data):
    return f"data:x/y;base64,{base64.b64encode(data).decode()}"


def ai_sdk(*messages, **fields):
    return "/ai-sdk", {"id": "c", "messages": messages} | fields


def ag_ui(content="Hi", **fields):
    message = {"id": "u1", "role": "user", "content": content}
    return "/ag-ui", {"threadId": "c", "runId": "r", "messages": [message]} | fields


URL_SOURCE = {"type": "url", "value": "http://127.0.0.1:1/a.png"}
MALFORMED = [
    (("/ai-sdk", []), "The body"),
    (("/ai-sdk", {"messages": []}), "`id`"),
    (ai_sdk(user("Hi"), id=7), "`id`"),
    (ai_sdk(user("Hi"), id="a/b"), "`id`"),
    (ai_sdk(user("Hi"), id="nul\0"), "`id`"),
    (ai_sdk(user("Hi"), trigger="obey"), "`trigger`"),
    (ai_sdk(), "`messages`"),
    (ai_sdk("Hi"), "`messages[0]`"),
    (ai_sdk(user("Hi") | {"role": "system"}), "`messages[0].role`"),
    (ai_sdk(user("Hi"), user(7)), "`messages[1].parts[0].text`"),
    (ai_sdk(user(" \n")), "`messages[0].parts`"),
    (ai_sdk(user("Hi", "u1", file("http://127.0.0.1:1/a.png"))), "parts[1].url`"),
    (ai_sdk(user("Hi", "u1", file("data:text/plain;base64,%%%"))), "parts[1].url`"),
    (ai_sdk(user("Hi", "u1", file(data_url(b"text"), "image/png"))), "parts[1].url`"),
    (ai_sdk(user("Hi", "u1", file(data_url(b"\0\xff"), "application/zip"))), "application/zip"),
    (ai_sdk(user("Hi", "u1", file(data_url("café".encode("cp1252"))))), "as UTF-8"),
    (ai_sdk(decision("x", approved="yes")), "approval.approved`"),
    (ai_sdk(decision("x", approved=None)), "approval.approved`"),
    (ag_ui(threadId=""), "`threadId`"),
    (ag_ui(content=None), "`messages[0].content`"),
    (ag_ui([{"type": "image"}]), "`messages[0].content[0].source`"),
    (ag_ui([{"type": "image", "source": URL_SOURCE}]), "source.value`"),
    (ag_ui(resume=[{"interruptId": "x", "status": "ok"}]), "`resume[0].status`"),
    (ag_ui(resume=[{"interruptId": "x", "status": "resolved", "payload": "no"}]), ".payload`"),
]


async def test_a_malformed_body_is_a_400_that_names_the_field(client):
    for (path, body), field in MALFORMED:
        status, answer = await client.call("POST", path, json=body)
        assert status == 400 and field in answer["error"], (body, answer)
    for data in (b"", b"{", b"\xff", b'{"id":"\\ud800"}', b'{"messages":' + b"[" * 100_000):
        assert (await client.call("POST", "/ai-sdk", data=data, headers=JSON))[0] == 400
    assert (await client.call("GET", "/chats?limit=-1"))[0] == 400
    assert (await client.call("GET", "/chats/%00"))[0] == 400
    assert await client.call("GET", "/chats") == (200, [])
    assert text_of(await client.send(user("echo Fine."))) == "Fine."


def with_one_value_replaced(value, chance):
    if not isinstance(value, dict | list) or not value or chance.random() < 0.1:
        return chance.choice([None, 1, True, "", "x" * 300, [], {}, [[]], "\0", 1e308])
    key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
    value[key] = with_one_value_replaced(value[key], chance)
    return value


async def test_no_body_causes_a_server_error(client):
    chance = random.Random(1)
    source = {"type": "data", "value": "aGk=", "mimeType": "text/plain"}
    bodies = [
        ai_sdk(decision("x"), user("Hi", "u1", file("data:,hi")), messageId="u1"),
        ai_sdk(user("Hi"), decision("x"), trigger="submit-message"),
        ag_ui([{"type": "document", "source": source, "metadata": {"filename": "a"}}]),
        ag_ui(resume=[{"interruptId": "x", "status": "resolved", "payload": {"approved": True}}]),
    ]
    for path, body in bodies * 40:
        changed = with_one_value_replaced(json.loads(json.dumps(body)), chance)
        assert (await client.call("POST", path, json=changed))[0] < 500, changed


async def test_a_form_of_another_site_cannot_post(client):
    _, body = ai_sdk(user("Hi"))
    assert (await client.call("POST", "/ai-sdk", data=json.dumps(body)))[0] == 415


@pytest.mark.parametrize("is_chunked", [False, True])
async def test_a_body_has_a_limit(serve, is_chunked):
    client = await serve(limits=ChatLimits(max_body_bytes=1000))
    body = json.dumps(ai_sdk(user("x" * 1000))[1]).encode()

    async def chunks():
        yield body

    data = chunks() if is_chunked else body
    status, answer = await client.call("POST", "/ai-sdk", data=data, headers=JSON)
    assert status == 413 and "1000 bytes" in answer["error"]


async def test_attachments_have_limits(serve):
    client = await serve(limits=ChatLimits(max_attachment_bytes=10, max_attachments=2))
    fits, too_large = file(data_url(b"GIF89a7890")), file(data_url(b"GIF89a78901"))
    assert (await client.refusal(user("look", "u1", too_large)))[0] == 413
    assert (await client.refusal(user("look", "u1", fits, fits, fits)))[0] == 413
    chunks = await client.send(user("look", "u1", fits, fits))
    assert text_of(chunks) == "I see image/gif, image/gif."


async def test_a_busy_chat_is_a_409_and_too_many_runs_a_429_on_any_worker(serve):
    one, two = [await serve(limits=ChatLimits(max_runs_per_caller=1)) for _ in range(2)]
    async with one.post(user("slow never")) as response:
        await read(response, until="text-delta")
        for client in (one, two):
            assert (await client.refusal(user("hi", "u2")))[0] == 409
            assert (await client.refusal(user("hi"), chat="other"))[0] == 429
        await two.as_user("bo").send(user("hi"))
        await one.call("POST", "/chats/c/stop")
    await two.send(user("hi"), chat="other")
