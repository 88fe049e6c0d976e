import json
import re

import pytest

from yoagent import AnthropicCompat, ConfigError, CostConfig, ModelConfig, OpenAiCompat, Usage
from yoagent.models import _catalog
from yoagent.models._presets import Presets
from yoagent.models._quirks.hosts import HOST_RULES
from yoagent.models._quirks.rules import FAMILIES

URL = "http://127.0.0.1:1"


@pytest.fixture
def prices(tmp_path, monkeypatch):
    path = tmp_path / "prices.json"
    monkeypatch.setenv("YOAGENT_PRICES", str(path))

    def write(providers):
        if isinstance(providers, dict):  # as Notepad saves it
            text = json.dumps({"schema": 1, "providers": providers}, indent=1)
            providers = text.replace("\n", "\r\n").encode("utf-8-sig")
        path.write_bytes(providers)

    return write


def test_each_preset_is_the_catalog_model_that_it_names():
    names = [name for name, item in vars(Presets).items() if isinstance(item, classmethod)]
    assert len(names) == 32
    for name in names:
        model = getattr(ModelConfig, name)()
        assert re.sub(r"[-.]", "", model.id) == name.replace("_", "")
        assert model.cost.output > model.cost.input > 0


def test_a_tier_reprices_the_whole_request():
    cost = ModelConfig.grok_4_7().cost
    assert cost.cost_usd(Usage(199_000, 1_000)) == pytest.approx(0.404)
    assert cost.cost_usd(Usage(200_000, 1_000, 1_000)) == pytest.approx(0.813)


@pytest.mark.parametrize(
    ("spec", "window", "output", "price"),
    [
        ("anthropic:claude-haiku-4-5-20251001", 200_000, 32_000, 1),
        ("anthropic:claude-opus-5-5", 10**6, 64_000, 4),
        ("anthropic:claude-opus-5-9", 10**6, 64_000, None),
        ("anthropic:claude-3-5-haiku-20241022", 200_000, 8_192, 0.8),
        ("openai:gpt-5.5-2026-04-23", 10**6, 64_000, 5),
        ("openai:ft:gpt-5.5:org::a1", 10**6, 64_000, None),
        ("openai:gpt-5.5-mini", 272_000, 64_000, None),
        ("openai-responses:GPT-5.5", 10**6, 64_000, 5),
        ("azure:gpt-6-sol", 922_000, 64_000, 2),
        ("google:models/gemini-3.5-flash", 1_048_576, 65_536, 1.5),
        ("vertex:gemini-3.5-flash", 1_048_576, 65_536, 1.5),
        ("deepseek:deepseek-v4-pro", 10**6, 384_000, 1.32),
        ("bedrock:us-gov.anthropic.claude-haiku-4-5-20251001-v1:0", 200_000, 32_000, None),
        ("bedrock:arn:aws:bedrock:x:1:p/eu.anthropic.claude-opus-4-6-v1", 10**6, 64_000, 5.5),
        ("openrouter:anthropic/claude-sonnet-4.6:online", 10**6, 64_000, None),
        ("opencode-go:glm-5.3", 10**6, 64_000, 1.4),
        ("anthropic:claude-sonnet-5-6", 10**6, 64_000, 2),
        ("anthropic:claude-fable-5-2", 10**6, 64_000, 8),
        ("openai:gpt-4o", 128_000, 16_384, 2.5),
        ("openai:gpt-4o-2024-05-13", 128_000, 4_096, 5),
        ("openai:gpt-6.3-astra", 1_050_000, 64_000, 8),
        ("google:gemini-4-neon", 1_048_576, 64_000, 3),
        ("xai:grok-4.3", 10**6, 64_000, 1.25),
        ("mistral:mistral-large-latest", 1_048_576, 64_000, 0.7),
        ("minimax:MiniMax-M2", 204_800, 32_000, 0.3),
        ("qwen:qwen3-coder-plus", 997_952, 65_536, 1),
        ("bedrock:global.anthropic.claude-opus-5-6", 10**6, 64_000, 4),
        ("bedrock:eu.anthropic.claude-opus-5-6", 10**6, 64_000, 4.4),
        ("vertex:claude-haiku-4-5@20251001", 200_000, 32_000, 1),
        ("openrouter:moonshotai/kimi-k3", 1_048_576, None, 3),
        # Newer than the catalog.
        ("anthropic:claude-unheard-6", 10**6, 64_000, None),
        ("bedrock:us.anthropic.claude-sonnet-7-v1:0", 10**6, 64_000, None),
        ("openai:gpt-7", 1_050_000, 64_000, None),
        ("google:gemini-5-pro", 1_048_576, 64_000, None),
        ("deepseek:deepseek-v5", 10**6, 384_000, None),
        ("mistral:mistral-medium-2701", 262_144, 64_000, None),
        ("xai:grok-5", 500_000, 64_000, None),
        ("openrouter:openai/gpt-6.9-sol", 1_050_000, 64_000, None),
        ("ollama:glm-5.3", 128_000, None, None),
    ],
)
def test_limits_and_price(spec, window, output, price):
    model = ModelConfig.parse(spec, base_url=URL)
    assert (model.context_window, model.max_tokens) == (window, output)
    assert (model.cost and model.cost.input) == price
    assert model.id == spec.partition(":")[2]


def test_every_hosted_providers_default_model_has_a_price():
    specs = {it.name: f"{it.name}:{it.default_model}" for it in ModelConfig.providers()}
    unpriced = {n for n, spec in specs.items() if not ModelConfig.parse(spec, base_url=URL).cost}
    assert unpriced == {"ollama", "local"}


def test_no_default_model_is_retired():
    for provider in ModelConfig.providers():
        entry = _catalog.find(provider.name, provider.default_model)
        assert entry is None or "x" not in entry.traits, provider.name


def test_presets_are_current_and_priced():
    presets = {model.id: model for model in ModelConfig.presets()}
    assert all(model.cost for model in presets.values())
    assert {"claude-opus-5-6", "claude-haiku-4-5", "gpt-4o"} <= presets.keys()
    assert not {"claude-2", "claude-3-opus", "gpt-4-32k", "gemini-1.5-pro"} & presets.keys()


def test_an_announced_change_leaves_todays_service_tiers(monkeypatch):
    monkeypatch.setattr(_catalog, "_today", lambda: "2026-12-31")
    assert ModelConfig.gemini_3_8_flash().cost.for_tier("flex").input == 0.375


def test_every_listed_model_leaves_room_for_a_prompt_and_an_answer():
    for provider in ModelConfig.providers():
        for id in _catalog.current_ids(provider.name):
            model = ModelConfig.parse(f"{provider.name}:{id}", base_url=URL)
            if model.max_tokens is not None:
                assert model.max_tokens <= model.context_window / 2, model
            if model.reasoning and model.max_tokens is not None:
                ceiling = _catalog.find(provider.name, id).max_output or 16_000
                assert model.max_tokens >= min(16_000, ceiling, model.context_window // 4), model


@pytest.mark.parametrize(("day", "price"), [("2026-12-31", 0.75), ("2027-01-01", 1.5)])
def test_an_announced_price_starts_on_its_day(monkeypatch, day, price):
    monkeypatch.setattr(_catalog, "_today", lambda: day)
    assert ModelConfig.google("gemini-3.8-flash").cost.input == price


def test_a_config_with_service_tiers_is_saved_whole():
    model = ModelConfig.openai("gpt-5.6")
    assert model.cost.service_tiers["priority"].tiers
    assert ModelConfig.from_json(model.to_json()) == model


def test_every_rule_has_a_source_and_sets_only_what_exists():
    kinds = (ModelConfig, AnthropicCompat, OpenAiCompat)
    known = {name for kind in kinds for name in kind.__struct_fields__}
    for rules in (*FAMILIES.values(), *HOST_RULES.values()):
        for rule in rules:
            assert rule.source and rule.values.keys() <= known, rule.pattern


def test_keywords_beat_the_catalog_and_the_file(prices):
    prices({"xai": {"grok-4.7": {"input": 1, "output": 2, "context_window": 9}}})
    given = {"name": "G", "cost": None, "context_window": 5, "max_tokens": None, "compat": None}
    model = ModelConfig.grok_4_7(**given)
    assert {key: getattr(model, key) for key in given} == given


def test_the_file_beats_the_catalog(prices):
    tiers = [
        {"above_prompt_tokens": 10, "input": 3, "output": 4},
        {"above_prompt_tokens": 20, "rates": {"input": 5, "output": 6}},
    ]
    sonnet = {"input": 1, "output": 2, "tiers": tiers, "source": "our contract"}
    mine = {"input": 0, "output": 0, "context_window": 9_000, "max_output": 4_000}
    prices({"Anthropic": {"Claude-Sonnet-5": sonnet}, "local": {"m": mine}})
    model = ModelConfig.anthropic("claude-sonnet-5-20260101")
    assert [model.cost.cost_usd(Usage(n)) * 1e6 for n in (1, 11, 21)] == pytest.approx([1, 33, 105])
    assert (model.context_window, model.max_tokens) == (10**6, 64_000)
    assert ModelConfig.openrouter("anthropic/claude-sonnet-5").cost.input == 2
    model = ModelConfig.local(URL, "m")
    assert (model.context_window, model.max_tokens) == (9_000, 2_000)
    assert model.cost == CostConfig(input=0, output=0)
    prices({"anthropic": {"claude-sonnet-5": {"max_output": 100}}})
    model = ModelConfig.claude_sonnet_5()
    assert (model.cost.input, model.max_tokens) == (2, 100)


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({"input": 1}, "output"),
        ({"input": -1, "output": 1}, "input"),
        ({"input": "1", "output": 1}, "input"),
        ({"input": 1, "output": 1, "cache_reed": 1}, "cache_reed"),
        ({"input": 1, "output": 1, "tiers": [{"input": 1, "output": 1}]}, "above_prompt_tokens"),
        ({"context_window": 0}, "context_window"),
        ({}, "neither"),
        (3, "object"),
    ],
)
def test_a_bad_entry_names_the_file_and_the_key(prices, entry, words):
    prices({"xai": {"g": entry}})
    with pytest.raises(ConfigError, match=f"prices.json.*'xai', model 'g'.*{words}"):
        ModelConfig.openai("x")


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (None, "cannot be read"),
        (b"", "not valid"),
        (b'{"schema": 2, "providers": {}}', "schema"),
        ("{}".encode("utf-16"), "UTF-8"),
        (b'{"providers": {"a":' + b"[" * 100_000, "not valid"),
    ],
    ids=["missing", "empty", "newer", "utf-16", "deep"],
)
def test_a_bad_file(prices, data, words):
    if data is not None:
        prices(data)
    with pytest.raises(ConfigError, match=f"prices.json.*{words}.*YOAGENT_PRICES"):
        ModelConfig.openai("x")
