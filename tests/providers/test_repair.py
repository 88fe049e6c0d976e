import random

import pytest

from yoagent import (
    Agent,
    AnthropicCompat,
    AssistantMessage,
    Extension,
    ExtensionMessage,
    File,
    Image,
    ModelConfig,
    Text,
    Thinking,
    ToolCall,
    ToolResultMessage,
    UserMessage,
    messages_from_json,
    to_json,
)
from yoagent.providers import EncoderCache

from support.checks import assert_valid_chat_request, assert_valid_messages_request
from support.wire import PNG, claude, claude_says, request_for

CHAT = ModelConfig.local("http://127.0.0.1:1", "m")
ASK = UserMessage("Go")


def call(call_id):
    return ToolCall(call_id, "f", {})


def result(call_id, text="ok"):
    return ToolResultMessage([Text(text)], tool_call_id=call_id, tool_name="f")


async def sent_to_both(history):
    before = to_json(history)
    messages, chat = await request_for(claude(), history), await request_for(CHAT, history)
    assert_valid_messages_request(messages)
    assert_valid_chat_request(chat)
    assert to_json(history) == before
    return messages["messages"], chat["messages"]


async def test_h1_a_loaded_orphan_call_gets_a_result_and_an_orphan_result_goes():
    history = [
        ASK,
        AssistantMessage([call("a"), call("b")]),
        ASK,
        result("b"),
        result("z", "stray"),
    ]
    turns, _ = await sent_to_both(history)
    orphan, kept, _ = turns[2]["content"]
    assert orphan["is_error"] and "interrupted" in orphan["content"][0]["text"]
    assert kept["content"][0]["text"] == "ok" and "stray" not in str(turns)


async def test_h3_blank_text_and_empty_or_failed_messages_are_left_out():
    history = [
        ASK,
        AssistantMessage([]),
        AssistantMessage([Text("half")], stop_reason="error"),
        ExtensionMessage("note", "private"),
        AssistantMessage([Text(""), Text(" \n"), call("a")]),
        result("a", ""),
    ]
    turns, _ = await sent_to_both(history)
    assert [block["type"] for block in turns[1]["content"]] == ["tool_use"]
    assert turns[2]["content"][0]["content"][0]["text"] and len(turns) == 3


async def test_h6_foreign_ids_are_mapped_stably_and_apart():
    history = [ASK, AssistantMessage([call("fn.look:3"), call("fn:look.3"), call("x" * 90)])]
    turns, chat = await sent_to_both(history)
    assert all(block["id"].isalnum() for block in turns[1]["content"])
    assert [len(c["id"]) <= 40 for c in chat[1]["tool_calls"]] == [True] * 3
    later, _ = await sent_to_both([*history, ASK, AssistantMessage([call("fn.look:3")])])
    assert [b["id"] for b in later[1]["content"]] == [b["id"] for b in turns[1]["content"]]


async def test_h7_results_pair_by_occurrence():
    exchange = [AssistantMessage([call("c0"), call("c0")]), result("c0", "1"), result("c0", "2")]
    _, chat = await sent_to_both([ASK, *exchange, *exchange])
    assert [m["content"] for m in chat if m["role"] == "tool"] == ["1", "2", "1", "2"]


async def test_h10_lone_surrogates_are_replaced(server):
    def odd() -> str:
        return "x\udc80"

    server.answer(claude_says(("call", "c", "odd")), claude_says("."))
    agent = Agent(claude(server.url), api_key="k", tools=[odd], system_prompt="s\ud800")
    await agent.run("p\udfff")
    assert all(f"{letter}\ufffd".encode() in server.last.body for letter in "xsp")
    assert messages_from_json(to_json(agent.messages))[0].text == "p\ufffd"


@pytest.mark.parametrize(
    ("provider", "model", "signature"),
    [
        ("anthropic", "claude-sonnet-5", None),
        ("other", "claude-sonnet-5", "S"),
        ("anthropic", "x", "S"),
    ],
)
async def test_t2_unsigned_or_foreign_thinking_is_not_sent(provider, model, signature):
    content = [Thinking("musing", signature), Text("a")]
    history = [ASK, AssistantMessage(content, provider=provider, model=model), ASK]
    assert "musing" not in str(await sent_to_both(history))


async def test_an_aborted_reply_is_sent_only_if_the_user_answered_it():
    aborted = AssistantMessage([Thinking("hm"), Text("First I will")], stop_reason="aborted")
    assert len((await sent_to_both([ASK, aborted]))[0]) == 1
    _, chat = await sent_to_both([ASK, aborted, UserMessage("No")])
    assert chat[1] == {"role": "assistant", "content": "First I will"}


async def test_attachments_that_the_model_cannot_read_become_a_note():
    blocks = [Image(PNG, "image/png"), File(b"\xef\xbb\xbfa,b", "text/csv", "t.csv")]
    blind = ModelConfig.local("http://h", "m", image_input=False)
    (message,) = (await request_for(blind, [UserMessage(blocks)]))["messages"]
    assert "cannot read it: image/png" in message["content"]
    assert message["content"].endswith("[File: t.csv]\na,b")


@pytest.mark.parametrize(
    ("words", "next_model", "is_dropped"),
    [
        ("image exceeds 5 MB maximum", "claude-sonnet-5", True),
        ("image exceeds 5 MB maximum", "another", False),
        ("temperature: range: 0..1", "claude-sonnet-5", False),
    ],
)
async def test_an_attachment_that_the_server_refused_does_not_block_the_conversation(
    server, words, next_model, is_dropped
):
    """Version 0.1 stored only the error's words, which go on meaning what they meant."""
    server.answer(claude_says("a"), claude_says("b"))
    made_by = {"provider": "anthropic", "model": "claude-sonnet-5"}
    error = f"ApiError: HTTP 400: {words}"
    failed = AssistantMessage([], stop_reason="error", error_message=error, **made_by)
    history = [UserMessage(["See", Image(PNG, "image/png")]), failed]
    agent = Agent(claude(server.url, next_model), api_key="k", messages=history)
    await agent.run("Never mind")
    await agent.run(["Now this", Image(PNG, "image/png")])
    assert server.last.body.count(b"image/png") == (1 if is_dropped else 2)


async def test_budget_thinking_waits_until_another_models_exchange_is_over():
    legacy, history = claude(compat=AnthropicCompat.legacy()), [ASK, AssistantMessage([call("a")])]
    assert "thinking" not in await request_for(legacy, history, thinking_level="low")
    history += [result("a"), AssistantMessage([Text("Done")]), ASK]
    assert "thinking" in await request_for(legacy, history, thinking_level="low")


@pytest.mark.parametrize(
    ("model_id", "binds"), [("claude-opus-5-5", True), ("claude-opus-5", False)]
)
async def test_bound_thinking_goes_once_its_prefix_changes(server, model_id, binds):
    class NewPrompt(Extension):
        def before_model(self, ctx, config):
            return config.replace(system_prompt="New") if len(server.requests) >= 2 else None

    def f() -> None: ...

    server.answer(
        *[claude_says(("thinking", "t", f"s{n}"), ("call", f"c{n}", "f")) for n in range(4)]
    )
    server.otherwise = claude_says("Done")
    options = {"api_key": "k", "tools": [f], "extensions": [NewPrompt()]}
    agent = Agent(claude(server.url, model_id), **options)
    await agent.run("Go")
    saved = messages_from_json(to_json(agent.messages))
    await Agent(claude(server.url, model_id), messages=saved, **options).run("More")
    sent = [[n for n in range(4) if f'"s{n}"'.encode() in r.body] for r in server.requests]
    if binds:
        assert sent == [[], [0], [], [2], [2, 3], [2, 3]]
    else:
        assert sent[-1] == [0, 1, 2, 3]


@pytest.mark.parametrize("seed", range(40))
async def test_any_history_makes_a_valid_request_and_reuse_changes_nothing(seed):
    chance = random.Random(seed)

    def block():
        text = chance.choice(["", " ", "words"])
        return chance.choice(
            [Text(text), Thinking(text, chance.choice([None, "s"])), call(call_id())]
        )

    def call_id():
        return chance.choice(["a", "b", "", "x.y"])

    def message():
        reply = AssistantMessage(
            [block() for _ in range(chance.randrange(4))],
            stop_reason=chance.choice(["stop", "stop", "tool_use", "error", "aborted"]),
            provider="anthropic",
            model="claude-sonnet-5",
        )
        user = UserMessage(chance.choice(["", "words"]))
        return chance.choice([reply, reply, user, result(call_id()), ExtensionMessage("k", 1)])

    history, cache = [], EncoderCache()
    for _ in range(8):
        history += [*(message() for _ in range(chance.randrange(4))), ASK]
        turns, _ = await sent_to_both(history)
        assert (await request_for(claude(), history, encoder_cache=cache))["messages"] == turns


async def test_a_made_up_tool_name_is_made_legal():
    turns, chat = await sent_to_both([ASK, AssistantMessage([ToolCall("a", "x.y<|z|>" * 9, {})])])
    assert (
        turns[1]["content"][0]["name"]
        == chat[1]["tool_calls"][0]["function"]["name"]
        == "x_y__z__" * 8
    )
