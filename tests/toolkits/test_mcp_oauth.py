"""Logging in. `scripts/test-mcp` runs the official suite, which covers discovery's variants."""

import asyncio
import json
import logging
import stat
import sys
from urllib.parse import urlsplit

import httpx2
import pytest
from mcp import types
from mcp.client.oauth import InMemoryOAuthStore

from yoagent import ConfigError, ToolError
from yoagent.testing import call
from yoagent.toolkits import McpOAuth, McpServer, mcp_servers
from yoagent.toolkits._mcp._clock import Clock
from yoagent.toolkits._mcp._elicitation import Elicitor

from support.checks import results_in, scripted
from support.mcp_servers import text
from support.oauth_server import SECRET, OAuthServer, visit
from support.server import Server, failure


@pytest.fixture
def guarded(server):
    return OAuthServer(server)


async def browse(address):
    await asyncio.to_thread(visit, address)


def client(guarded, **options):
    return McpServer.http(guarded.url, oauth=McpOAuth(**options))


async def test_a_login_is_kept_privately_refreshed_and_ended(guarded, tmp_path):
    shown = []

    async def on_login(address):
        shown.append(address)
        await browse(address)

    store = tmp_path / "tokens"
    assert "may read" in await text(client(guarded, on_login=on_login, store=store), "whoami")
    (address,) = shown
    assert address.startswith(f"{guarded.origin}/authorize?")
    modes = {stat.S_IMODE(path.stat().st_mode) for path in (store, *store.iterdir())}
    assert modes == {0o700, 0o600} or sys.platform == "win32"

    guarded.access.clear()
    later = client(guarded, store=store)
    assert "may read" in await text(later, "whoami")
    assert guarded.grants == ["authorization_code", "refresh_token"]
    with pytest.raises(ConfigError, match="needs a login.*on_login"):
        await client(guarded, store=store, user="another").tools()

    assert await later.logout() and guarded.revoked
    assert not await later.logout()
    with pytest.raises(ConfigError, match="needs a login"):
        await later.tools()


async def test_more_scope_is_asked_for_or_named(guarded):
    store = InMemoryOAuthStore()
    await client(guarded, on_login=browse, store=store).login()
    with pytest.raises(ToolError, match=r"more scope \(write\)"):
        await text(client(guarded, store=store), "write")
    assert "may read write" in await text(client(guarded, on_login=browse, store=store), "write")


async def test_a_token_is_in_no_message_log_or_error(guarded, caplog):
    caplog.set_level(logging.DEBUG, "yoagent")
    caplog.set_level(logging.INFO)
    store = InMemoryOAuthStore()
    remote = client(guarded, on_login=browse, store=store)
    agent = scripted(call("whoami"), "Done.", tools=[remote])
    assert results_in((await agent.run("Go.")).messages)[0].text == "[redacted] may read"
    guarded.access.clear()
    guarded.refresh.clear()  # the refusal quotes the refresh token
    with pytest.raises(ConfigError, match="needs a login") as refused:
        await client(guarded, store=store).tools()
    assert "hush" not in f"{agent.messages} {caplog.text} {refused.value} {remote}"


async def test_a_token_goes_to_no_other_server(guarded):
    oauth = McpOAuth(on_login=browse, store=InMemoryOAuthStore())
    remote = McpServer.http(guarded.url, oauth=oauth)
    await remote.login()
    with Server() as other:
        other.otherwise = failure(404, b"")
        guarded.server.otherwise = failure(307, b"", location=f"{other.url}/mcp")
        for server in (remote, McpServer.http(f"{other.url}/mcp", oauth=oauth)):
            with pytest.raises(ConfigError):
                await server.tools()
        assert other.requests and not any("authorization" in r.headers for r in other.requests)


@pytest.mark.parametrize("redirect_uri", [None, "https://app.test/callback"])
async def test_a_login_that_nobody_answers_times_out(guarded, redirect_uri):
    options = {"on_login": lambda _: asyncio.Event().wait(), "redirect_uri": redirect_uri}
    with pytest.raises(ConfigError, match="got no login within 0.1 s"):
        await client(guarded, login_timeout=0.1, **options).tools()


async def test_an_application_may_take_the_callback_itself(guarded):
    async def on_login(address):
        async with httpx2.AsyncClient(trust_env=False) as browser:
            back = (await browser.get(address)).headers["location"]
        assert urlsplit(back).hostname == "app.test"
        return back

    remote = client(guarded, on_login=on_login, redirect_uri="https://app.test/callback")
    assert "may read" in await text(remote, "whoami")


async def test_client_credentials_from_a_file(guarded, tmp_path, monkeypatch):
    oauth = {"clientId": "job", "clientSecret": "${SECRET}", "grantType": "client_credentials"}
    file = tmp_path / "mcp.json"
    file.write_text(json.dumps({"servers": {"a": {"url": guarded.url, "oauth": oauth}}}))
    monkeypatch.setenv("SECRET", SECRET)
    assert "may read" in await text(mcp_servers(file)[0], "a__whoami")
    assert guarded.grants == ["client_credentials"]
    monkeypatch.setenv("SECRET", "hush-but-wrong")
    with pytest.raises(ConfigError, match="invalid_grant") as refused:
        await mcp_servers(file)[0].tools()
    assert "hush" not in str(refused.value)


async def test_with_no_oauth_the_error_says_how_to_get_it(guarded):
    with pytest.raises(ConfigError, match="401.*oauth=McpOAuth"):
        await McpServer.http(guarded.url).tools()


@pytest.mark.parametrize(
    ("options", "told"),
    [
        ({"grant": "password"}, "grant is authorization_code or"),
        ({"grant": "client_credentials", "client_id": "a"}, "needs a client_id and a client_sec"),
        ({"client_secret": "a"}, "need a client_id"),
        ({"scopes": "a b"}, r"\['a', 'b'\]"),
        ({"client_metadata_url": "ftp://x"}, "settings of .* are unusable"),
        ({"redirect_uri": "http://127.0.0.1:0/{x}"}, "unusable OAuth settings"),
    ],
)
async def test_bad_settings_name_the_cause(guarded, options, told):
    with pytest.raises(ConfigError, match=told):
        await client(guarded, **options).tools()


async def test_a_failed_refresh_says_when_it_is_tried_again(guarded):
    remote = client(guarded, on_login=browse)
    await remote.login()
    guarded.access.clear()
    guarded.server.otherwise = lambda request: (
        failure(503, b"") if request.path == "/token" else guarded(request)
    )
    with pytest.raises(ConfigError, match=r"HTTP 503\. Try again in \d+ s\."):
        await remote.tools()


async def test_a_login_to_a_server_that_is_down_names_the_cause():
    with Server() as gone:
        remote = McpServer.http(f"{gone.url}/mcp", oauth=McpOAuth(on_login=browse))
    with pytest.raises(ConfigError, match=r"failed \(.*connection.*\)"):
        await remote.login()


async def test_a_failing_question_callback_is_logged_by_place_and_not_by_text(caplog):
    def on_elicit(question):
        raise ValueError("".join(["what was ", "typed"]))

    params = types.ElicitRequestFormParams(message="Who?", requested_schema={"type": "object"})
    assert (await Elicitor(on_elicit, "cafe", Clock())(None, params)).action == "cancel"
    assert "ValueError" in caplog.text and f"{__file__}:" in caplog.text
    assert "what was typed" not in caplog.text
