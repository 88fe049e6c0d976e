"""The shortcuts give what the long way gives."""

import json
import ssl

import msgspec
import pytest
import trustme

from yoagent import (
    AssistantMessage,
    NetworkError,
    Output,
    Text,
    Thinking,
    ToolCall,
    ToolResultMessage,
    Usage,
    UserMessage,
    messages_from_json,
    to_json,
)
from yoagent._saved import load_message
from yoagent._saved_usual import load_if_usual
from yoagent.transport import AiohttpTransport, Request, _fast_tls

from support.server import Server

USUAL = [
    UserMessage("Hi", metadata={"a": 1}),
    AssistantMessage(
        [
            Thinking("Hm", "sig"),
            Text("So", provider_metadata={"p": 1}),
            ToolCall("1", "f", {"x": 1}),
        ],
        stop_reason="tool_use",
        usage=Usage(1, 2, 3, 4),
        cost_usd=0.5,
        **dict.fromkeys(["model", "provider", "api"], "m"),
        response_id="a",
        request_id="b",
        prefix_digest="c",
    ),
    ToolResultMessage("No", tool_call_id="1", tool_name="f", is_error=True),
]


def changed(value):
    """`value` with one key added, removed or given another type, at any depth."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from ([*value[:index], new, *value[index + 1 :]] for new in changed(item))
    elif isinstance(value, dict):
        yield value | {"later": 1}
        for key, item in value.items():
            yield {name: it for name, it in value.items() if name != key}
            yield from (value | {key: new} for new in (None, 7, "x", True, *changed(item)))


@pytest.mark.parametrize("message", USUAL, ids=lambda message: message.role)
def test_the_one_pass_loader_agrees_with_the_general_one(message):
    text = to_json(message)
    assert load_if_usual(msgspec.Raw(text)) == message
    assert messages_from_json(f"[{text}]") == [message]
    for saved in changed(json.loads(text)):
        if loaded := load_if_usual(msgspec.Raw(json.dumps(saved))):
            assert loaded == load_message(saved)


def test_equal_types_that_are_spelt_apart_keep_their_own_schemas():
    assert Output(list[int | str]).schema == Output(list[int | str]).schema
    assert Output(list[int | str]).schema != Output(list[str | int]).schema


@pytest.mark.parametrize("is_fast", [False, True])
async def test_tls_is_verified_with_and_without_the_extra(is_fast, monkeypatch):
    aiofastnet = pytest.importorskip("aiofastnet")
    opened, real = [], aiofastnet.create_connection
    monkeypatch.setattr(_fast_tls, "is_installed", lambda: is_fast)
    monkeypatch.setattr(
        aiofastnet, "create_connection", lambda *a, **k: opened.append(1) or real(*a, **k)
    )
    authority, trusting = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(trusting)

    async def fetch(name, context):
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert(name).configure_cert(tls)
        with Server(tls).answer(b"Yes.") as server:
            response = await AiohttpTransport(ssl=context).send(Request(url=server.url, body=b"?"))
            try:
                return await response.read()
            finally:
                response.close()

    assert await fetch("127.0.0.1", trusting) == b"Yes."
    for name, context in [("other.test", trusting), ("127.0.0.1", ssl.create_default_context())]:
        with pytest.raises(NetworkError, match="not trusted"):
            await fetch(name, context)
    assert len(opened) == 3 * is_fast
