import asyncio
import hashlib
import hmac
import logging
import sys
import threading
import time
from urllib.parse import urlsplit

import pytest

from yoagent import Agent, AuthError, ConfigError, complete

from support.bedrock_model import CLAUDE, bedrock, bedrock_says
from support.checks import NO_RETRY, until
from support.homes import move_home
from support.server import failure
from support.wire import Replay, through

SECRET, TOKEN = "a-made-up-secret", "a-made-up-session-token"
ARN = "arn:aws:bedrock:eu-west-1:123456789012:inference-profile/eu.amazon.nova-lite-v1:0"


@pytest.fixture(autouse=True)
def aws(monkeypatch, tmp_path):
    """Sets AWS variables. Each test has its own files, and so its own chain."""

    def set_variables(**values):
        for name, value in values.items():
            monkeypatch.setenv(f"AWS_{name.upper()}", str(value))

    move_home(monkeypatch, tmp_path)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    set_variables(config_file=tmp_path / "config", default_region="us-west-2")
    return set_variables


@pytest.fixture
def keys(aws):
    aws(access_key_id="AKID", secret_access_key=SECRET, session_token=TOKEN)


async def headers_for(model=None, api_key=None):
    transport = Replay(bedrock_says("Hi"))
    await through(transport, model or bedrock(), api_key=api_key)
    return transport.sent_headers


def signature_for(request, canonical_path, region):
    """Signature Version 4, worked out from the bytes that arrived."""
    names = ["content-type", "host", "x-amz-date", "x-amz-security-token"]
    lines = [f"{name}:{request.headers[name]}" for name in names]
    digest = hashlib.sha256(request.body).hexdigest()
    canonical = "\n".join(["POST", canonical_path, "", *lines, "", ";".join(names), digest])
    moment = request.headers["x-amz-date"]
    scope = [moment[:8], region, "bedrock", "aws4_request"]
    hashed = hashlib.sha256(canonical.encode()).hexdigest()
    key = f"AWS4{SECRET}".encode()
    for part in [*scope, f"AWS4-HMAC-SHA256\n{moment}\n{'/'.join(scope)}\n{hashed}"]:
        key = hmac.digest(key, part.encode(), "sha256")
    return (
        f"AWS4-HMAC-SHA256 Credential=AKID/{'/'.join(scope)}, "
        f"SignedHeaders={';'.join(names)}, Signature={key.hex()}"
    )


def lent(key, seconds):
    """What a container's credential endpoint answers."""
    expiry = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + seconds))
    fields = {"AccessKeyId": key, "SecretAccessKey": SECRET, "Token": TOKEN, "Expiration": expiry}
    return failure(200, fields)


@pytest.mark.parametrize("model_id", [CLAUDE, ARN])
async def test_n4_the_id_is_encoded_once_on_the_wire_and_twice_for_signing(server, keys, model_id):
    server.answer(bedrock_says("Hi"))
    assert (await Agent(bedrock(model_id, server.url)).run("Hi")).text == "Hi"
    path = f"/model/{model_id.replace(':', '%3A').replace('/', '%2F')}/converse-stream"
    assert server.last.path == path
    assert server.last.headers["host"] == urlsplit(server.url).netloc
    expected = signature_for(server.last, path.replace("%", "%25"), "us-west-2")
    assert server.last.headers["authorization"] == expected


async def test_the_order_of_credentials(aws, keys):
    assert (await headers_for())["authorization"].startswith("AWS4-HMAC-SHA256 ")
    own = bedrock(headers={"Authorization": "Mine"})
    assert (await headers_for(own))["authorization"] == "Mine"
    aws(bearer_token_bedrock="ambient")
    assert (await headers_for())["authorization"] == "Bearer ambient"
    assert (await headers_for(api_key="with:colon"))["authorization"] == "Bearer with:colon"
    assert (await headers_for(own, "explicit"))["authorization"] == "Mine"


async def test_ambient_credentials_go_to_no_other_provider(aws, keys):
    aws(bearer_token_bedrock="ambient")
    assert await headers_for(bedrock(provider="gateway")) == {"content-type": "application/json"}


@pytest.mark.parametrize(
    ("host", "region"),
    [
        ("bedrock-runtime.eu-west-3.amazonaws.com", "eu-west-3"),
        ("bedrock-runtime-fips.us-gov-west-1.amazonaws.com", "us-gov-west-1"),
        ("vpce-1-a.bedrock-runtime.ap-south-1.vpce.amazonaws.com", "ap-south-1"),
        ("bedrock-runtime.corp.example", "ca-central-1"),
    ],
)
async def test_the_region_comes_from_the_host_first(aws, keys, host, region):
    aws(region="ca-central-1\r", access_key_id="AKID\r")
    signed = (await headers_for(bedrock(url=f"https://{host}")))["authorization"]
    assert f"/{region}/bedrock/" in signed and "=AKID/" in signed


async def test_a_profile_gives_keys_and_region(aws, tmp_path, monkeypatch):
    monkeypatch.delenv("AWS_DEFAULT_REGION")
    lines = ["[profile work]", "region=sa-east-1", "aws_access_key_id=WORK"]
    (tmp_path / "config").write_text("\r\n".join([*lines, f"aws_secret_access_key={SECRET}"]))
    aws(profile="work")
    signed = (await headers_for())["authorization"]
    assert "=WORK/" in signed and "/sa-east-1/" in signed
    aws(profile="typo")
    with pytest.raises(ConfigError, match="typo"):
        await headers_for()


async def test_no_region(keys, monkeypatch):
    monkeypatch.delenv("AWS_DEFAULT_REGION")
    with pytest.raises(ConfigError, match="AWS_REGION"):
        await headers_for()


async def test_a_roles_keys_are_renewed_near_their_end_and_then_reused(aws, server):
    aws(container_credentials_full_uri=server.url)
    server.otherwise = lent("OLD", 100)
    assert "=OLD/" in (await headers_for())["authorization"]
    server.otherwise = lent("NEW", 3600)
    assert "=NEW/" in (await headers_for())["authorization"]
    asked = len(server.requests)
    assert "=NEW/" in (await headers_for())["authorization"]
    assert len(server.requests) == asked


async def test_many_calls_share_one_look_up_that_leaves_the_loop_free(aws, server):
    aws(container_credentials_full_uri=server.url)
    released = threading.Event()
    server.answer(lambda request: released.wait(10) and lent("ROLE", 3600))
    calls = asyncio.gather(*(headers_for() for _ in range(20)))
    await until(lambda: server.requests)
    released.set()
    assert all("=ROLE/" in headers["authorization"] for headers in await calls)
    assert len(server.requests) == 1


async def test_an_sso_profile_that_is_not_logged_in(aws, tmp_path):
    settings = f"sso_start_url=http://127.0.0.1:1\nsso_region=us-east-1\nsso_account_id={'1' * 12}"
    (tmp_path / "config").write_text(f"[default]\n{settings}\nsso_role_name=Dev")
    aws(endpoint_url="http://127.0.0.1:1")
    with pytest.raises(AuthError, match="SSO"):
        await headers_for()


@pytest.mark.parametrize("installed", [True, False])
async def test_with_nothing_found_the_error_names_the_ways(installed, monkeypatch):
    if not installed:
        monkeypatch.setitem(sys.modules, "botocore.session", None)
    with pytest.raises(ConfigError, match="AWS_BEARER_TOKEN_BEDROCK.*`aws` extra.*AWS_PROFILE"):
        await headers_for()
    assert (await headers_for(api_key="k"))["authorization"] == "Bearer k"


async def test_secrets_show_in_no_log_or_error(server, keys, caplog):
    caplog.set_level(logging.DEBUG)
    server.answer(failure(403, {"message": f"Should have been x-amz-security-token:{TOKEN}"}))
    with pytest.raises(AuthError, match="Should have been") as caught:
        await complete(bedrock(url=server.url), "Hi", retry=NO_RETRY)
    assert "made-up" not in caplog.text + str(caught.value)
