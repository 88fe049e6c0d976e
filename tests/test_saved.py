import json

import pytest

from yoagent import (
    AssistantMessage,
    ConfigError,
    ExtensionMessage,
    File,
    Image,
    StopReason,
    Text,
    TextDelta,
    Thinking,
    ToolCall,
    ToolResultMessage,
    Usage,
    UserMessage,
    messages_from_json,
    to_json,
)
from yoagent.testing import call

from support.checks import scripted
from support.wire import PDF, PNG, claude, request_for

USAGE = {"input": 3, "output": 2, "cacheRead": 1, "cacheWrite": 0, "totalTokens": 0}
CRATE_FORM = [
    {
        "role": "user",
        "content": [{"type": "image", "data": "AQID", "mimeType": "image/gif"}],
        "timestamp": 5,
    },
    {
        "role": "assistant",
        "content": [
            {
                "type": "thinking",
                "thinking": "",
                "redacted": "r",
                "redactedProtocol": "open_ai_responses",
            },
            {
                "type": "toolCall",
                "id": "k",
                "name": "f",
                "arguments": {},
                "providerMetadata": {"a": 1},
            },
        ],
        "stopReason": "toolUse",
        "model": "m",
        "provider": "p",
        "usage": USAGE,
        "timestamp": 6,
    },
    {
        "role": "toolResult",
        "toolCallId": "k",
        "toolName": "f",
        "content": [],
        "isError": True,
        "timestamp": 7,
    },
    {"role": "extension", "kind": "k", "data": [None]},
]


def test_the_crates_form_loads_and_saves_unchanged():
    user, reply, result, _ = messages = messages_from_json(json.dumps(CRATE_FORM))
    assert user.content == (Image(b"\x01\x02\x03", "image/gif"),) and result.is_error
    assert (reply.stop_reason, reply.usage) == (StopReason.TOOL_USE, Usage(3, 2, 1))
    assert json.loads(to_json(messages)) == CRATE_FORM


def test_the_crates_other_spellings():
    saved = CRATE_FORM[1] | {
        "error_message": "e",
        "usage": {"input": 1, "output": 2, "cache_read": 3},
    }
    (reply,) = messages_from_json(json.dumps([saved]))
    assert (reply.error_message, reply.usage) == ("e", Usage(1, 2, 3))


def test_everything_of_ours_makes_the_round_trip():
    messages = [
        UserMessage([Text("é"), File(PDF, "application/pdf", "a.pdf")], metadata={"by": ["me"]}),
        AssistantMessage(
            [
                Thinking("t", "s"),
                Thinking("", redacted="r"),
                Text("x", provider_metadata={"k": 1}),
                ToolCall("c", "f", {"n": None}),
            ],
            stop_reason="refusal",
            usage=Usage(1, 2, 3, 4),
            cost_usd=0.0,
            api="anthropic_messages",
            response_id="id",
            prefix_digest="d",
        ),
        ToolResultMessage([Image(PNG, "image/png")], tool_call_id="c", tool_name="f"),
        ExtensionMessage("kind", {"a": 1}),
    ]
    assert messages_from_json(to_json(messages)) == messages
    assert messages_from_json(to_json(messages[0])) == messages[:1]


async def test_what_a_later_version_wrote_survives_and_is_not_sent():
    blocks = [
        {"type": "future", "x": 1},
        {"type": "text", "text": "a", "future": 2},
        {"type": "future"},
    ]
    saved = [
        {"role": "user", "content": blocks, "timestamp": 1, "future": 3},
        CRATE_FORM[1] | {"content": blocks, "stopReason": "future", "usage": USAGE | {"future": 4}},
        {"role": "future", "content": 5},
    ]
    messages = messages_from_json(json.dumps(saved))
    assert json.loads(to_json(messages)) == saved
    assert "future" not in str(await request_for(claude(), [*messages, UserMessage("b")]))


def test_a_bom_crlf_and_blank_lines():
    text = "\ufeff\r\n" + json.dumps(CRATE_FORM, indent=1).replace("\n", "\r\n") + "\r\n\r\n"
    clean = messages_from_json(json.dumps(CRATE_FORM))
    assert messages_from_json(text) == messages_from_json(text.encode()) == clean


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "JSON array"),
        ("[1]", "JSON array"),
        ('[{"a":' + "[" * 100_000, "JSON array"),
        ('[{"role":"extension","kind":"k"},{"role":"user"}]', "message 2.*`content` is missing"),
        ('[{"role":"user","content":[{"type":"image","data":"?"}]}]', "`data`: Invalid base64"),
    ],
    ids=lambda value: value[:20],
)
def test_damage_is_named(text, words):
    with pytest.raises(ConfigError, match=words):
        messages_from_json(text)


async def test_every_event_has_a_json_form():
    assert json.loads(to_json(TextDelta("a", 2))) == {
        "type": "text_delta",
        "delta": "a",
        "index": 2,
    }
    agent = scripted(call("nope"), "ok")
    await agent.run("Go")
    forms = [json.loads(to_json(event)) for event in agent.seen.events]
    assert [form["type"] for form in forms] == [event.type for event in agent.seen.events]
    assert messages_from_json(json.dumps(forms[-1]["messages"])) == agent.messages


def test_attachments_are_typed_by_their_bytes(tmp_path):
    (tmp_path / "a.JPG").write_bytes(PNG)
    (tmp_path / "b.png").write_text("words")
    (tmp_path / "c").write_bytes(PDF)
    assert Image.from_path(tmp_path / "a.JPG") == Image(PNG, "image/png")
    assert File.from_path(tmp_path / "c") == File(PDF, "application/pdf", "c")
    with pytest.raises(ConfigError, match="not a PNG"):
        Image.from_path(tmp_path / "b.png")


def test_strings_become_text_and_wrong_types_are_refused_at_once():
    assert UserMessage(["a", Text("b")]).content == (Text("a"), Text("b"))
    for wrong in lambda: UserMessage([{"text": "a"}]), lambda: Image("AQID", "image/png"):
        with pytest.raises(TypeError):
            wrong()


async def test_a_result_is_written_with_its_public_fields_and_messages_that_load():
    result = await scripted("Hi.").run("Go.")
    text = to_json(result)
    assert '"_' not in text
    data = json.loads(text)
    assert (data["text"], data["citations"]) == ("Hi.", [])
    assert messages_from_json(json.dumps(data["messages"])) == list(result.messages)
