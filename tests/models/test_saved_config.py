import json
from pathlib import Path

import pytest

from yoagent import AnthropicCompat, ConfigError, GoogleCompat, ModelConfig, OpenAiCompat, Usage

FIXTURES = Path(__file__).parents[1] / "fixtures"


def rust(api, **fields):
    saved = {"id": "m", "name": "M", "api": api, "provider": "p", "base_url": "http://127.0.0.1:1"}
    return json.dumps(saved | {"compat": None, "anthropic": None, "google": None} | fields)


def test_round_trip():
    for model in [*ModelConfig.presets(), ModelConfig.mock()]:
        assert ModelConfig.from_json(model.to_json()) == model
        assert ModelConfig.from_json(model.to_json().encode("utf-8-sig")) == model


@pytest.mark.parametrize(
    ("url", "saved"),
    [
        ("https://me:SECRET@h.invalid/v1", "https://h.invalid/v1"),
        ("https://me:SE/CR@ET@h.invalid/v1", "https://h.invalid/v1"),
        ("https://SECRET@h.invalid:1/v1#SECRET", "https://h.invalid:1/v1"),
        ("http://h.invalid?api-version=1&Api%5Fkey=SECRET", "http://h.invalid?api-version=1"),
        ("http://h.invalid/?code=SECRET&sig=SECRET&access_token=SECRET", "http://h.invalid/"),
        ("http://h.invalid:80/@cf/v1?to=a@b", "http://h.invalid:80/@cf/v1?to=a@b"),
    ],
)
def test_the_address_is_saved_without_secrets(url, saved):
    assert ModelConfig.from_json(ModelConfig.local(url, "m").to_json()).base_url == saved


def test_headers_and_keys_in_the_body_are_not_saved():
    plain = {"max_tokens": 5, "prompt_cache_key": "c", "properties": {"key": {"type": "string"}}}
    secret = {"apiKey": "SECRET", "servers": [{"name": "s", "authorization_token": "SECRET"}]}
    model = ModelConfig.openai("m", headers={"x-odd": "SECRET"}, extra_body=plain | secret)
    text = model.to_json()
    assert "SECRET" not in text + repr(model)
    assert model.extra_body == plain | secret
    loaded = ModelConfig.from_json(text)
    assert (loaded.headers, loaded.extra_body) == ({}, plain | {"servers": [{"name": "s"}]})
    assert ModelConfig.from_json(text, headers={"a": "b"}).headers == {"a": "b"}


@pytest.mark.parametrize(
    ("api", "fields", "compat"),
    [
        ("open_ai_responses", {}, None),
        ("azure_open_ai_responses", {"compat": {"thinking_format": "open_ai"}}, OpenAiCompat()),
        (
            "open_ai_completions",
            {"compat": {"supports_thinking_control": True}},
            OpenAiCompat(thinking_switch="thinking"),
        ),
        (
            "anthropic_messages",
            {"anthropic": {"adaptive_thinking": False}, "compat": {"supports_store": True}},
            AnthropicCompat.legacy(),
        ),
        ("google_vertex", {"google": {"thinking_level": True}}, GoogleCompat(thinking_level=True)),
    ],
)
def test_the_rust_crates_flags(api, fields, compat):
    model = ModelConfig.from_json(rust(api, **fields))
    assert (model.api, model.compat) == (api.replace("open_ai", "openai"), compat)


def test_the_rust_crates_prices():
    tier = {"above_prompt_tokens": 10, "input_per_million": 3, "output_per_million": 4}
    cost = {"input_per_million": 1, "output_per_million": 2, "context_tiers": [tier]}
    model = ModelConfig.from_json(rust("open_ai_responses", cost=cost))
    assert [model.cost.cost_usd(Usage(n)) * 1e6 for n in (1, 11)] == pytest.approx([1, 33])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("{", "truncated"),
        ("[]", "object"),
        ("{}", "`id`"),
        (rust(""), "names no protocol"),
        (rust("google_vertex", context_window=-1), "context_window"),
        (rust("google_vertex", google=[1]), "object"),
    ],
)
def test_bad_json(text, words):
    with pytest.raises(ConfigError, match=words):
        ModelConfig.from_json(text)


def assert_keeps(old, new):
    """Each field of `old` has the same value in `new`, which may have more fields."""
    if isinstance(old, dict):
        for name, value in old.items():
            assert_keeps(value, new[name])
    elif isinstance(old, list):
        for pair in zip(old, new, strict=True):
            assert_keeps(*pair)
    else:
        assert old == new


def test_configs_saved_by_0_1_0_keep_every_field():
    lines = (FIXTURES / "model-configs-0.1.0.jsonl").read_text().splitlines()
    assert len(lines) == 7  # one for each protocol
    for line in lines:
        assert_keeps(json.loads(line), json.loads(ModelConfig.from_json(line).to_json()))


@pytest.mark.parametrize(
    ("spec", "window", "output", "usd"),  # as 0.1.0 worked them out
    [
        ("bedrock:us.anthropic.claude-sonnet-4-6", 500_000, 8_000, 1.8345),
        ("anthropic:claude-sonnet-5-20260101", 10**6, 64_000, 2.123),
        ("anthropic:claude-haiku-4-5", 100_000, 32_000, 0.30635),
        ("openai-responses:gpt-5.5", 10**6, 64_000, 0.305),
        ("mistral:mistral-large-4", 64_000, 20_000, 0.304),
        ("local:mine", 8_192, 1_000, 0),
    ],
)
def test_a_price_file_for_0_1_0_means_the_same(monkeypatch, spec, window, output, usd):
    monkeypatch.setenv("YOAGENT_PRICES", str(FIXTURES / "prices-v1.json"))
    model = ModelConfig.parse(spec, base_url="http://127.0.0.1:1")
    assert (model.context_window, model.max_tokens) == (window, output)
    assert model.cost.cost_usd(Usage(300_000, 1_000, 1_000, 1_000)) == pytest.approx(usd)
