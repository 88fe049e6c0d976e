"""A request that comes late or twice starts nothing that nobody asked for."""

import pytest

from yoagent import AgentSpec, ModelConfig, ToolCall, to_json
from yoagent.testing import MockProvider

from support.chat_client import decision, only, read, text_of, user
from support.shop import shop

CARD = "My card is 4242."


class Redact:
    def on_input(self, ctx, message):
        return message.text.replace("4242", "#").replace("1111", "#")


def redacting():
    provider = MockProvider(["One.", "Two."])
    return AgentSpec(ModelConfig.mock(), provider=provider, extensions=[Redact()])


def post_ag_ui(client, text, run_id, **fields):
    messages = [{"id": "u1", "role": "user", "content": text}]
    body = {"threadId": "c", "runId": run_id, "messages": messages}
    return client.request("POST", "/ag-ui", json=body | fields)


async def send_ag_ui(client, text, run_id, **fields):
    async with post_ag_ui(client, text, run_id, **fields) as response:
        assert response.status == 200
        return await read(response)


@pytest.mark.parametrize("how", [{"trigger": "regenerate-message"}, {"messageId": "u1"}])
async def test_a_late_approval_fits_no_call_after_a_rewind(serve, tmp_path, refunds, how):
    numbered = [ToolCall("call_0", "refund", {"order": order}) for order in "123"]
    client = await serve(shop(tmp_path, provider=MockProvider([*numbered, "Done."])))
    asked = []
    for fields in ({}, how, how):
        chunks = await client.send(user("Refund"), **fields)
        asked.append(only(chunks, "tool-approval-request")["toolCallId"])
    for late in asked[:2]:
        assert (await client.refusal(decision(late)))[0] == 409
    await client.send(decision(asked[2]))
    assert refunds() == ["3"]


async def test_a_late_approval_does_not_restart_a_later_answer(client):
    asked = only(await client.send(user("refund 7")), "tool-approval-request")
    await client.send(user("fail", "u2"))
    assert (await client.refusal(decision(asked["toolCallId"])))[0] == 409


async def test_a_redacted_message_that_is_sent_twice_is_answered_once(serve, store):
    client = await serve(redacting())
    assert [text_of(await client.send(user(CARD))) for _ in range(2)] == ["One.", "One."]
    await client.send(user("The same id, other words"))
    assert await client.texts() == ["My card is #.", "One.", "The same id, other words", "Two."]
    assert CARD not in to_json(await store.session("c", owner="ada").load())


async def test_ag_ui_tells_a_redacted_messages_repeat_from_its_edit(serve):
    client = await serve(redacting())
    assert [text_of(await send_ag_ui(client, CARD, "r1")) for _ in range(2)] == ["One.", "One."]
    await send_ag_ui(client, "My visa is 1111.", "r2")
    assert await client.texts() == ["My visa is #.", "Two."]


async def test_an_ag_ui_approval_counts_without_the_assistants_message(client, refunds):
    [asked] = (await send_ag_ui(client, "refund 7", "r1"))[-1]["outcome"]["interrupts"]
    resume = [{"interruptId": asked["id"], "status": "resolved"}]
    assert "Refunded." in text_of(await send_ag_ui(client, "refund 7", "r2", resume=resume))
    async with post_ag_ui(client, "refund 7", "r3", resume=resume) as again:
        assert again.status == 409
    assert refunds() == ["7"]
