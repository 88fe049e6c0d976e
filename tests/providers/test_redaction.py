"""However a server quotes a credential, and wherever the quote is cut, no part of it is shown."""

import base64
import json
import traceback
from urllib.parse import quote

import pytest

from yoagent import Agent, ApiError, NetworkError, ProviderError, StopReason, to_json

from support.bedrock_model import bedrock, bedrock_says, frame
from support.protocols import DIALECTS
from support.server import failure
from support.wire import Replay, claude, claude_says, decode, sse, through

KEY = "Zq7Xw/9Jv+Kp3=Lm5Tn8Rb2"
URL = "http://127.0.0.1:1"
IN_URL = quote(KEY, safe="")
PLACES = {
    "api_key": {},
    "query": {"url": f"{URL}?key={IN_URL}"},
    "query under any name": {"url": f"{URL}?team=a&k={IN_URL}"},
    "password": {"url": f"http://me:{IN_URL}@127.0.0.1:1"},
    "user": {"url": f"http://{IN_URL}@127.0.0.1:1"},
    "header": {"headers": {"X-Gateway-Token": f"Token {KEY}"}},
    "header under any name": {"headers": {"x-gateway": KEY}},
    "cookie": {"headers": {"cookie": f"a=1; sid={KEY}; b=2"}},
    "body": {"extra_body": {"upstream": {"api_key": KEY}}},
}


def assert_hidden(text):
    assert KEY[:4] not in text and KEY[-4:] not in text, text[-200:]


async def error_from(transport, model=None, api_key=KEY):
    with pytest.raises(ProviderError) as raised:
        await through(transport, model or claude(), api_key=api_key)
    assert_hidden("".join(traceback.format_exception(raised.value)))
    return str(raised.value)


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(
    "quoted",
    [
        KEY,
        IN_URL,
        quote(KEY),
        IN_URL.replace("%2F", "%2f").replace("%2B", "%2b").replace("%3D", "%3d"),
        KEY.replace("/", r"\/"),
    ],
)
async def test_a_quoted_credential_is_hidden_wherever_it_was_given(place, quoted):
    refusal = Replay(f"No route for {quoted} here".encode(), status=404)
    api_key = KEY if place == "api_key" else "k"
    text = await error_from(refusal, claude(**PLACES[place]), api_key)
    assert text == "HTTP 404: No route for [redacted] here"


async def test_a_password_is_hidden_in_the_header_that_it_becomes(server):
    server.answer(lambda request: failure(401, {"error": request.headers["authorization"]}))
    agent = Agent(claude(server.url.replace("//", f"//me:{IN_URL}@")), api_key="k")
    with pytest.raises(ProviderError, match=r"Basic \[redacted\]$"):
        await agent.run("Hi")
    assert base64.b64encode(f"me:{KEY}".encode()).decode() in server.last.headers["authorization"]


@pytest.mark.parametrize("dialect", DIALECTS, ids=str)
async def test_a_404_that_echoes_the_address_leaves_no_key_in_the_conversation(server, dialect):
    server.answer(lambda request: failure(404, {"message": f"Cannot POST {request.path}"}))
    agent = Agent(dialect.model(f"{server.url}?code={IN_URL}"), api_key="k")
    with pytest.raises(ApiError, match=r"Cannot POST /.*code=\[redacted\]") as raised:
        await agent.run("Hi")
    assert_hidden(f"{raised.value} {to_json(agent.messages)}")


def padded(limit, filler="x"):
    """Texts in which the key lies across `limit`, or near it, in every way."""
    return [filler * count + KEY for count in range(limit - len(KEY) - 20, limit + 1)]


def in_json(text):
    return json.dumps({"error": {"message": text}}).encode()


CUTS = {
    "the explanation": (2_000, "x", lambda text: Replay(in_json(text), status=400)),
    "the code": (80, "x", lambda text: Replay(json.dumps({"code": text}).encode(), status=400)),
    "the body": (64 * 2**10, " ", lambda text: Replay(text.encode(), status=400)),
    "a page": (64 * 2**10, " ", lambda text: Replay(f"<title>{text}".encode(), status=400)),
    "a stream's error": (2_000, "x", lambda text: Replay(b"data: %b\n\n" % in_json(text))),
    "stray text": (64 * 2**10, " ", lambda text: Replay(f"{{{text}\n\n".encode())),
    "an unstreamed answer": (200, "x", lambda text: Replay(json.dumps({"a": text}).encode())),
    "an unreadable event": (200, "x", lambda text: Replay(sse(f"{{{text}") + claude_says("Hi"))),
}


@pytest.mark.parametrize("cut", CUTS)
async def test_a_key_across_a_cut_is_hidden(cut):
    limit, filler, transport_for = CUTS[cut]
    shown = [await error_from(transport_for(text)) for text in padded(limit, filler)]
    assert "[redacted]" in shown[0]


async def test_a_key_across_a_cut_is_hidden_on_bedrock():
    exception = {":message-type": "exception", ":exception-type": "validationException"}
    for text in padded(2_000):
        await error_from(Replay(frame(exception, {"message": text})), bedrock())
    for text in padded(200):
        unreadable = frame("contentBlockDelta", text.encode())
        await error_from(Replay(unreadable + bedrock_says("Hi")), bedrock())


async def test_a_failed_reply_does_not_quote_the_key():
    for text in padded(2_000):
        reply = await decode(claude(), claude_says(("call", "c", "f", text)), api_key=KEY)
        assert reply.stop_reason is StopReason.ERROR
        assert_hidden(reply.error_message)


async def test_an_unknown_stop_reason_is_logged_without_the_key(caplog):
    await decode(claude(), claude_says("Hi", stop=f"bad {KEY}"), api_key=KEY)
    assert "bad [redacted]" in caplog.text


@pytest.mark.parametrize("error_class", [NetworkError, RuntimeError])
async def test_an_error_of_a_custom_transport_does_not_quote_the_key(error_class):
    class Failing:
        async def send(self, request):
            raise error_class(f"Cannot reach {request.url}")

    text = await error_from(Failing(), claude(**PLACES["query"]), "k")
    assert text.endswith("/messages?key=[redacted]")


async def test_what_is_no_secret_stays_in_an_error():
    words = "Run ollama pull. 2025-04-01-preview lacks context-1m-2025-08-07"
    headers = {"anthropic-beta": "context-1m-2025-08-07"}
    model = claude(f"{URL}?api-version=2025-04-01-preview", headers=headers)
    assert words in await error_from(Replay(in_json(words), status=400), model, "ollama")


def test_a_password_with_a_slash_is_not_in_a_repr():
    assert_hidden(repr(claude(f"http://me:{KEY}@127.0.0.1:1")))
