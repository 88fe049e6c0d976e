"""`yoagent serve`, without its page, which tests/web/test_page.py has."""

import logging
import signal
import socket

import pytest

from yoagent.cli import main
from yoagent.cli._arguments import parse_arguments

from support.chat_client import Client, http_session, read, text_of, user, write_shop, yoagent_serve
from support.wire import chat_says


def client_of(http, process):
    url, _, token = process.url.partition("/#token=")
    http.headers["authorization"] = f"Bearer {token}"
    return Client(http, url)


async def test_with_no_spec_it_is_a_plain_chat_that_only_its_token_opens(tmp_path, server):
    server.answer(chat_says("Hello."))
    with yoagent_serve(tmp_path, "--base-url", server.url, "--no-save") as process:
        async with http_session() as http:
            client = client_of(http, process)
            assert client.url.startswith("http://127.0.0.1:")
            assert text_of(await client.send(user("Hi"))) == "Hello."
            assert b'"tools"' not in server.last.body

            for headers in ({"authorization": ""}, {"authorization": "Bearer é"}):
                for method, path in [("GET", "/about"), ("GET", "/chats"), ("POST", "/ai-sdk")]:
                    assert (await client.call(method, path, headers=headers))[0] == 401
            rebound = {"host": "other-site.example"}
            assert (await client.call("GET", "/chats", headers=rebound))[0] == 400
            async with client.request("GET", "/") as page:
                assert process.url[-20:] not in await page.text()
                assert "default-src 'none'" in page.headers["content-security-policy"]
    assert not list(tmp_path.rglob("serve"))


@pytest.mark.posix("sends POSIX signals")
async def test_an_orderly_end_stores_the_run_and_frees_its_chat(tmp_path):
    write_shop(tmp_path)
    async with http_session() as http:
        with yoagent_serve(tmp_path, "agent:spec") as process:
            async with client_of(http, process).post(user("slow never")) as response:
                await read(response, until="text-delta")
            process.send_signal(signal.SIGTERM)
            assert process.wait(30) == 0
        with yoagent_serve(tmp_path, "agent:spec") as process:
            client = client_of(http, process)
            await client.send(user("echo Next.", "u2"))
            assert await client.texts() == ["slow never", "Once upon ", "echo Next.", "Next."]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["served_agent"], "module:name"),
        (["not_there:spec"], "no module 'not_there'"),
        (["served_agent.py:wrong"], "Try served_agent.py:spec"),
        (["served_agent:spec", "-m", "local"], "its own model"),
        (["served_agent:spec", "--no-save", "--port", "TAKEN"], "another --port"),
    ],
)
def test_a_mistake_names_its_fix(arguments, words, tmp_path, monkeypatch, capsys):
    source = "from yoagent import *\nspec = AgentSpec(ModelConfig.mock())\n"
    (tmp_path / "served_agent.py").write_text(source)
    monkeypatch.setattr(logging.getLogger(), "handlers", [])  # the command sets their format
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        assert main(["serve", *(it.replace("TAKEN", port) for it in arguments)]) == 2
    assert words in capsys.readouterr().err


def test_a_prompt_may_still_start_with_the_word():
    assert parse_arguments(["serve", "this", "folder"]).prompt == ["serve", "this", "folder"]
