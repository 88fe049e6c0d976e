"""Vendors' address and account variables, and Claude on the clouds."""

import pytest

from yoagent import Agent, ApiError, ConfigError, ModelConfig, ProviderRegistry

from support.wire import Replay, chat_says, claude_says, through

GATEWAY = "http://127.0.0.1:1"


async def sent_by(model, **options):
    transport = Replay(b"stop here", status=400)
    with pytest.raises(ApiError):
        await through(transport, model, **options)
    return transport


@pytest.mark.parametrize(
    ("variable", "value", "spec", "url"),
    [
        ("OPENAI_BASE_URL", "/v1/", "openai:gpt-4o", "/v1/chat/completions"),
        ("OPENAI_BASE_URL", "/gw", "openai-responses:gpt-4o", "/gw/responses"),
        ("ANTHROPIC_BASE_URL", "/gw/\r", "anthropic:m", "/gw/v1/messages"),
        ("ANTHROPIC_BASE_URL", "/v1", "anthropic:m", "/v1/messages"),
        ("GOOGLE_GEMINI_BASE_URL", "/", "google:m", "/v1beta/models/m:streamGenerateContent"),
        ("GROQ_BASE_URL", "", "groq:m", "/openai/v1/chat/completions"),
        ("CEREBRAS_BASE_URL", "", "cerebras:m", "/v1/chat/completions"),
        ("OLLAMA_HOST", "", "ollama:m", "/v1/chat/completions"),
    ],
)
async def test_a_variable_gives_the_address(monkeypatch, variable, value, spec, url):
    monkeypatch.setenv(variable, GATEWAY + value)
    assert (await sent_by(ModelConfig.parse(spec))).url.removesuffix("?alt=sse") == GATEWAY + url
    assert ModelConfig.parse(spec, base_url="http://127.0.0.1:2").base_url == "http://127.0.0.1:2"


@pytest.mark.parametrize(
    ("value", "url"),
    [
        ("box", "http://box:11434/v1"),
        ("box:1/llm/", "http://box:1/llm/v1"),
        (":8000", "http://127.0.0.1:8000/v1"),
        ("[::1]", "http://[::1]:11434/v1"),
        ("https://box", "https://box/v1"),
        (" ", "http://localhost:11434/v1"),
    ],
)
def test_ollama_host_needs_no_scheme(monkeypatch, value, url):
    monkeypatch.setenv("OLLAMA_HOST", value)
    assert ModelConfig.parse("ollama:m").base_url == url


@pytest.mark.parametrize("value", ["sk-secret", "ftp://secret", "http://", "http://a:secret"])
def test_a_variable_that_is_no_url_is_named_and_not_quoted(monkeypatch, value):
    monkeypatch.setenv("OPENAI_BASE_URL", value)
    with pytest.raises(ConfigError, match="OPENAI_BASE_URL must be a URL") as caught:
        ModelConfig.openai("gpt-4o")
    assert "secret" not in str(caught.value)
    assert ModelConfig.anthropic("m")


def test_another_providers_key_does_not_follow_the_variable(monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", GATEWAY)
    assert GATEWAY not in ModelConfig.openai("m", provider="xai").base_url
    assert GATEWAY not in ModelConfig.xai("m").base_url


async def test_a_gateways_key_is_kept_from_the_public_api(monkeypatch):
    made_earlier, transport = ModelConfig.openai("gpt-4o"), Replay(chat_says("Hi"))
    monkeypatch.setenv("OPENAI_BASE_URL", GATEWAY)
    monkeypatch.setenv("OPENAI_API_KEY", "the-gateways-key")
    with pytest.raises(ConfigError, match="OPENAI_BASE_URL names another server"):
        await through(transport, made_earlier, api_key=None)
    agent = Agent(made_earlier, provider=ProviderRegistry.default(transport=transport))
    with pytest.raises(ConfigError, match="OPENAI_BASE_URL names another server"):
        await agent.run("Hi")
    assert not hasattr(transport, "url")
    assert (await through(transport, made_earlier, api_key="own")).text == "Hi"


@pytest.mark.parametrize("url", ["http://api.openai.com/v1", "https://me:pw@API.openai.com./v1"])
async def test_the_public_api_is_known_by_its_host(monkeypatch, url):
    monkeypatch.setenv("OPENAI_BASE_URL", GATEWAY)
    monkeypatch.setenv("OPENAI_API_KEY", "the-gateways-key")
    with pytest.raises(ConfigError, match="OPENAI_BASE_URL names another server"):
        await sent_by(ModelConfig.openai("gpt-4o", base_url=url), api_key=None)


async def test_a_gateway_may_be_named_after_its_vendor(monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "https://api.openai.com.proxy.invalid/v1")
    monkeypatch.setenv("OPENAI_API_KEY", "the-gateways-key")
    sent = await sent_by(ModelConfig.openai("gpt-4o"), api_key=None)
    assert sent.sent_headers["authorization"] == "Bearer the-gateways-key"


@pytest.mark.parametrize("spec", ["openai:gpt-4o", "openai:gpt-5.5", "xai:grok-4.7"])
async def test_only_openai_is_told_the_organisation_and_project(monkeypatch, spec):
    monkeypatch.setenv("OPENAI_ORG_ID", "org-1")
    monkeypatch.setenv("OPENAI_PROJECT_ID", "proj-1")
    headers = (await sent_by(ModelConfig.parse(spec, base_url=GATEWAY))).sent_headers
    told = headers.get("openai-organization"), headers.get("openai-project")
    assert told == (("org-1", "proj-1") if spec.startswith("openai") else (None, None))


async def test_an_auth_token_is_a_bearer_token_that_a_key_beats(monkeypatch, server):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "token")
    server.otherwise = claude_says("Hi")
    await Agent("anthropic:claude-sonnet-5").run("Hi")
    assert server.last.headers["authorization"] == "Bearer token"
    assert "x-api-key" not in server.last.headers
    monkeypatch.setenv("ANTHROPIC_API_KEY", "key")
    await Agent("anthropic:claude-sonnet-5").run("Hi")
    assert server.last.headers["x-api-key"] == "key"
    assert "authorization" not in server.last.headers


@pytest.mark.parametrize("path", ["", "/openai/v1/", "/anthropic", "/anthropic/v1/messages"])
async def test_claude_on_azure_speaks_messages(monkeypatch, path):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", GATEWAY + path)
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "azure-key")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "not-for-azure")
    sent = await sent_by(ModelConfig.parse("azure:claude-sonnet-5"), api_key=None)
    assert sent.url == f"{GATEWAY}/anthropic/v1/messages"
    assert sent.sent_headers["x-api-key"] == "azure-key"


def test_claudes_addresses_on_the_clouds():
    azure = ModelConfig.azure("claude-opus-5", resource="r")
    assert azure.base_url == "https://r.services.ai.azure.com/anthropic/v1"
    vertex = ModelConfig.vertex("claude-opus-5", project="p", location="global")
    assert vertex.base_url.endswith("/projects/p/locations/global/publishers/anthropic/models")


async def test_claude_on_vertex_is_named_in_the_path(server):
    model = ModelConfig.vertex("claude-haiku-4-5@20251001", base_url=server.url)
    server.answer(claude_says("Hi"))
    assert (await Agent(model, api_key="token").run("Hi")).text == "Hi"
    assert server.last.path == "/claude-haiku-4-5@20251001:streamRawPredict"
    assert server.last.headers["authorization"] == "Bearer token"
    assert server.last.json["anthropic_version"] == "vertex-2023-10-16"
    assert "model" not in server.last.json


@pytest.mark.parametrize("path", ["/gw", "/gw/v1/"])
@pytest.mark.parametrize(("id", "maker"), [("gemini-9", "google"), ("claude-opus-9", "anthropic")])
async def test_vertex_goes_through_its_gateway(monkeypatch, path, id, maker):
    monkeypatch.setenv("GOOGLE_VERTEX_BASE_URL", GATEWAY + path)
    sent = await sent_by(ModelConfig.vertex(id, project="p", location="eu"))
    models = f"{GATEWAY}/gw/v1/projects/p/locations/eu/publishers/{maker}/models"
    assert sent.url.startswith(f"{models}/{id}:stream")


async def test_claude_on_vertex_prefers_the_gateway_of_anthropics_sdk(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_VERTEX_BASE_URL", f"{GATEWAY}/claude/v1")
    monkeypatch.setenv("GOOGLE_VERTEX_BASE_URL", f"{GATEWAY}/gemini")
    claude = await sent_by(ModelConfig.vertex("claude-opus-9", project="p", location="eu"))
    gemini = await sent_by(ModelConfig.vertex("gemini-9", project="p", location="eu"))
    assert claude.url.startswith(
        f"{GATEWAY}/claude/v1/projects/p/locations/eu/publishers/anthropic/"
    )
    assert gemini.url.startswith(f"{GATEWAY}/gemini/v1/projects/p/")


def test_a_vertex_gateway_that_is_no_url_is_named(monkeypatch):
    monkeypatch.setenv("GOOGLE_VERTEX_BASE_URL", "gateway")
    with pytest.raises(ConfigError, match="GOOGLE_VERTEX_BASE_URL must be a URL"):
        ModelConfig.vertex("gemini-9", project="p", location="eu")


def test_claude_on_vertex_may_be_placed_as_in_anthropics_sdk(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_VERTEX_PROJECT_ID", "p")
    monkeypatch.setenv("CLOUD_ML_REGION", "us-east5")
    assert "/projects/p/locations/us-east5/" in ModelConfig.vertex("claude-opus-9").base_url
    with pytest.raises(ConfigError, match="No project"):
        ModelConfig.vertex("gemini-9")


@pytest.mark.parametrize("path", ["/claude", "/claude/", "/claude/v1"])
async def test_claude_on_azure_goes_through_foundrys_gateway(monkeypatch, server, path):
    monkeypatch.setenv("ANTHROPIC_FOUNDRY_BASE_URL", server.url + path)
    monkeypatch.setenv("ANTHROPIC_FOUNDRY_API_KEY", "foundry-key")
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", GATEWAY)
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "azure-key")
    server.answer(claude_says("Hi"))
    await Agent("azure:claude-sonnet-5").run("Hi")
    assert server.last.path == "/claude/v1/messages"
    assert server.last.headers["x-api-key"] == "foundry-key"
    gpt = await sent_by(ModelConfig.parse("azure:gpt-5.5"), api_key=None)
    assert gpt.url.startswith(GATEWAY) and "foundry-key" not in str(gpt.sent_headers)


def test_foundrys_resource_gives_way_to_its_gateway_and_to_a_keyword(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_FOUNDRY_RESOURCE", "r")
    address = "https://{}.services.ai.azure.com/anthropic/v1"
    assert ModelConfig.azure("claude-opus-9").base_url == address.format("r")
    monkeypatch.setenv("ANTHROPIC_FOUNDRY_BASE_URL", GATEWAY)
    assert ModelConfig.azure("claude-opus-9").base_url == f"{GATEWAY}/v1"
    assert ModelConfig.azure("claude-opus-9", resource="mine").base_url == address.format("mine")


async def test_only_claude_on_bedrock_follows_anthropics_variable(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BEDROCK_BASE_URL", f"{GATEWAY}/claude/")
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"{GATEWAY}/aws")
    claude = "us.anthropic.claude-opus-9"
    sent = await sent_by(ModelConfig.bedrock(claude, region="us-east-1"))
    assert sent.url == f"{GATEWAY}/claude/model/{claude}/converse-stream"
    assert ModelConfig.bedrock("amazon.nova-lite-v1:0").base_url == f"{GATEWAY}/aws"
    monkeypatch.setenv("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", f"{GATEWAY}/converse")
    assert ModelConfig.bedrock(claude).base_url == f"{GATEWAY}/converse"


@pytest.mark.parametrize("region", ["us-east-1", "cn-north-1"])
@pytest.mark.parametrize(
    "variables",
    [
        {"AWS_ENDPOINT_URL": GATEWAY},
        {"AWS_ENDPOINT_URL": GATEWAY, "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": f"{GATEWAY}/own"},
        {"AWS_ENDPOINT_URL": GATEWAY, "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS": "True"},
        {"AWS_USE_FIPS_ENDPOINT": "true", "AWS_USE_DUALSTACK_ENDPOINT": "false"},
        {"AWS_USE_DUALSTACK_ENDPOINT": "true"},
    ],
    ids="+".join,
)
def test_bedrocks_address_is_the_one_that_botocore_chooses(monkeypatch, variables, region):
    session = pytest.importorskip("botocore.session").Session()
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    session.set_credentials("id", "secret")
    theirs = session.create_client("bedrock-runtime", region).meta.endpoint_url
    assert ModelConfig.bedrock("m", region=region).base_url == theirs


@pytest.mark.parametrize("gateway", [GATEWAY, "https://llm.eu-west-3.company.invalid"])
async def test_a_request_through_a_gateway_is_signed_for_the_region_given(monkeypatch, gateway):
    pytest.importorskip("botocore")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "id")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "secret")
    monkeypatch.setenv("AWS_REGION", "us-east-1")
    monkeypatch.setenv("AWS_ENDPOINT_URL", gateway)
    saved = ModelConfig.bedrock("m", region="eu-west-3").to_json()
    sent = await sent_by(ModelConfig.from_json(saved), api_key=None)
    assert "/eu-west-3/bedrock/" in sent.sent_headers["authorization"]


@pytest.mark.parametrize(
    ("cloud", "variable"),
    [
        ("azure", "ANTHROPIC_FOUNDRY_BASE_URL"),
        ("azure", "ANTHROPIC_FOUNDRY_RESOURCE"),
        ("bedrock", "ANTHROPIC_BEDROCK_BASE_URL"),
        ("bedrock", "AWS_ENDPOINT_URL"),
    ],
)
def test_a_clouds_malformed_address_is_named(monkeypatch, cloud, variable):
    monkeypatch.setenv(variable, "a.invalid/x")
    with pytest.raises(ConfigError, match=f"{variable} must be"):
        ModelConfig.parse(f"{cloud}:claude-opus-9")
