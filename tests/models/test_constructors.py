import copy

import msgspec
import pytest

from yoagent import AnthropicCompat, ConfigError, ModelConfig, OpenAiCompat

CHAT, RESPONSES, MESSAGES = "openai_completions", "openai_responses", "anthropic_messages"


@pytest.mark.parametrize(
    ("vendor", "api", "address", "window", "output", "reasoning"),
    [
        ("anthropic", MESSAGES, "api.anthropic.com/v1", 200_000, 32_000, True),
        ("openai", CHAT, "api.openai.com/v1", 128_000, 4_096, False),
        ("openai_responses", RESPONSES, "api.openai.com/v1", 128_000, 32_000, True),
        ("google", "google_generative_ai", "generativelanguage.googleapis.com", 10**6, 8192, False),
        ("xai", CHAT, "api.x.ai/v1", 131_072, 4_096, False),
        ("groq", CHAT, "api.groq.com/openai/v1", 128_000, 4_096, False),
        ("cerebras", CHAT, "api.cerebras.ai/v1", 128_000, 4_096, False),
        ("deepseek", CHAT, "api.deepseek.com", 10**6, 384_000, True),
        ("mistral", CHAT, "api.mistral.ai/v1", 128_000, 4_096, False),
        ("minimax", CHAT, "api.minimax.io/v1", 204_800, 4_096, False),
        ("zai", CHAT, "api.z.ai/api/paas/v4", 128_000, 32_000, True),
        ("qwen", CHAT, "dashscope-intl.aliyuncs.com/compatible-mode/v1", 128_000, 32_000, True),
        ("meta", CHAT, "api.meta.ai/v1", 1_048_576, 131_072, True),
        ("openrouter", CHAT, "openrouter.ai/api/v1", 128_000, None, False),
        ("opencode_zen", CHAT, "opencode.ai/zen/v1", 128_000, 16_000, False),
        ("opencode_go", CHAT, "opencode.ai/zen/go/v1", 128_000, 16_000, False),
    ],
)
def test_a_vendor_and_its_string(vendor, api, address, window, output, reasoning):
    model = getattr(ModelConfig, vendor)("new")
    assert (model.api, model.base_url, model.reasoning) == (api, f"https://{address}", reasoning)
    assert (model.context_window, model.max_tokens, model.cost) == (window, output, None)
    assert model.provider == vendor.removesuffix("_responses").replace("_", "-")
    assert model == ModelConfig.parse(f" {vendor.upper()}: new")
    assert getattr(ModelConfig, vendor)("new", "Mine").name == "Mine"


@pytest.mark.parametrize(
    ("spec", "api"),
    [
        ("openai:gpt-5.2", CHAT),
        ("openai:gpt-5.4-mini", RESPONSES),
        ("openai:gpt-5.5", RESPONSES),
        ("openai:gpt-6-sol", RESPONSES),
        ("openai:gpt-6.2-unheard-of", RESPONSES),
        ("openai:gpt-5.3-codex", RESPONSES),
        ("openrouter:openai/gpt-6-sol", CHAT),
        ("opencode-zen:Claude-Sonnet-5", MESSAGES),
        ("opencode-zen:qwen3.8-max", MESSAGES),
        ("opencode-zen:minimax-m2", CHAT),
        ("opencode-zen:gpt-5.5", RESPONSES),
        ("opencode-go:minimax-m2", MESSAGES),
        ("opencode-go:grok-4.7", RESPONSES),
        ("opencode-go:muse-spark-1.3", RESPONSES),
        ("opencode-go:glm-5.3", CHAT),
    ],
)
def test_routing(spec, api):
    model = ModelConfig.parse(spec)
    assert (model.api, model.reasoning) == (api, True)
    assert api != MESSAGES or model.compat.bearer_auth


def test_only_a_model_known_to_think_is_asked_for_encrypted_reasoning():
    assert not ModelConfig.openai_responses("gpt-4.1").reasoning
    assert not ModelConfig.openai_responses("gpt-5-chat-latest").reasoning
    assert not ModelConfig.azure("my-deployment", resource="r").reasoning
    assert ModelConfig.azure("gpt-5-mini", resource="r").reasoning


def test_an_unsupported_model_is_warned_of(caplog):
    ModelConfig.opencode_zen("gemini-3.8-flash")
    assert "gemini-3.8-flash" in caplog.text


def test_the_flags_follow_a_replaced_protocol():
    model = ModelConfig.deepseek("deepseek-v4-pro", api=MESSAGES, base_url="http://127.0.0.1:1")
    assert model.compat == AnthropicCompat()
    assert ModelConfig.openai("gpt-6-sol", api=CHAT).api == CHAT


def test_custom_has_no_flags_and_no_price():
    model = ModelConfig.custom(MESSAGES, "anthropic", "http://127.0.0.1:1", "claude-sonnet-5")
    assert (model.compat, model.cost, model.context_window) == (None, None, 128_000)


@pytest.mark.parametrize(
    ("spec", "words"),
    [("gpt-5.5", "provider:id"), ("openai:", "provider:id"), ("opnai:x", "'opnai'.*openrouter")],
)
def test_a_bad_string(spec, words):
    with pytest.raises(ConfigError, match=words):
        ModelConfig.parse(spec)


@pytest.mark.parametrize("id", ["", " ", "x" * 3_000], ids=["empty", "blank", "huge"])
def test_a_bad_id(id):
    with pytest.raises(ConfigError, match="id must have"):
        ModelConfig.groq(id)


def test_every_listed_provider_works_with_its_default_model():
    listed = {info.name: info for info in ModelConfig.providers()}
    assert listed["google"].key_variables == ("GEMINI_API_KEY", "GOOGLE_API_KEY")
    assert {n for n in listed if not listed[n].key_variables} == {"vertex", "local", "ollama"}
    for name, info in listed.items():
        model = ModelConfig.parse(f"{name}:{info.default_model}", base_url="http://127.0.0.1:1")
        assert (model.provider, model.base_url) == (name, "http://127.0.0.1:1")


@pytest.mark.parametrize("clone", [copy.copy, msgspec.structs.replace, None])
def test_configs_share_nothing_mutable(clone):
    shared = {"compat": OpenAiCompat(), "headers": {}, "extra_body": {"a": {"b": []}}}
    first = ModelConfig.openai("x", **shared)
    second = clone(first) if clone else ModelConfig.openai("x", **shared)
    first.compat.supports_store = True
    first.headers["h"] = "v"
    first.extra_body["a"]["b"].append(1)
    assert (second.compat, second.headers) == (OpenAiCompat(), {})
    assert second.extra_body == {"a": {"b": []}}


@pytest.mark.parametrize(
    ("location", "host"),
    [
        ("europe-west4", "europe-west4-aiplatform.googleapis.com"),
        ("global", "aiplatform.googleapis.com"),
        ("eu", "aiplatform.eu.rep.googleapis.com"),
    ],
)
def test_vertex_address(location, host, monkeypatch):
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "p-1\r")
    with pytest.raises(ConfigError, match="GOOGLE_CLOUD_LOCATION"):
        ModelConfig.parse("vertex:m")
    monkeypatch.setenv("GOOGLE_CLOUD_LOCATION", location)
    path = f"v1/projects/p-1/locations/{location}/publishers/google/models"
    assert ModelConfig.parse("vertex:m").base_url == f"https://{host}/{path}"
    assert "/a.org:b/" in ModelConfig.vertex("m", project="a.org:b").base_url


def test_azure_and_bedrock_addresses(monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", "https://env.openai.azure.com/")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "eu-west-1")
    assert ModelConfig.parse("azure:d").base_url == "https://env.openai.azure.com/"
    assert ModelConfig.azure("d", resource="Mine").base_url == "https://mine.openai.azure.com"
    model = ModelConfig.parse("bedrock:amazon.nova-lite-v1:0")
    assert (model.id, model.compat, model.max_tokens) == ("amazon.nova-lite-v1:0", None, None)
    assert model.base_url == "https://bedrock-runtime.eu-west-1.amazonaws.com"
    assert ModelConfig.bedrock("m", region="cn-north-1").base_url.endswith("1.amazonaws.com.cn")


@pytest.mark.parametrize(
    ("cloud", "variable"),
    [
        ("azure", "AZURE_OPENAI_ENDPOINT"),
        ("vertex", "GOOGLE_CLOUD_PROJECT"),
        ("bedrock", "AWS_REGION"),
    ],
)
def test_a_missing_or_malformed_variable_is_named(cloud, variable, monkeypatch):
    with pytest.raises(ConfigError, match=f"Set {variable}"):
        ModelConfig.parse(f"{cloud}:m")
    monkeypatch.setenv(variable, "a.invalid/x")
    with pytest.raises(ConfigError, match=f"{variable} must be"):
        ModelConfig.parse(f"{cloud}:m")


@pytest.mark.parametrize("bad", ["", "a/b", "a.invalid", "..", "a#", "a@b", "a\nb", "é"])
def test_a_place_must_be_a_plain_name(bad):
    for build, keywords in [
        (ModelConfig.azure, {"resource": bad}),
        (ModelConfig.bedrock, {"region": bad}),
        (ModelConfig.vertex, {"project": bad, "location": "us"}),
        (ModelConfig.vertex, {"project": "p", "location": bad}),
    ]:
        with pytest.raises(ConfigError, match="must be a name"):
            build("m", **keywords)
