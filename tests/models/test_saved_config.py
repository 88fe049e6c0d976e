import json

import pytest

from yoagent import AnthropicCompat, ConfigError, GoogleCompat, ModelConfig, OpenAiCompat, Usage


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
