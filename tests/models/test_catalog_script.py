"""The script that builds the catalog, on two small invented wheels."""

import importlib
import json
from pathlib import Path
from zipfile import ZipFile

import pytest

GENAI = """
raise SystemExit("this file is data, and must not be run")
providers: list[Provider] = [{others}, Provider(id="openai", models=[
    ModelInfo(
        id="gpt-9", name="GPT-9", match=ClauseEquals(equals="gpt-9"), context_window=400000,
        prices=[
            ConditionalPrice(prices=ModelPrice(
                input_mtok=TieredPrices(base=1, tiers=[Tier(start=9, price=Decimal("2"))]),
                output_mtok=Decimal("4"),
            )),
            ConditionalPrice(
                constraint=StartDateConstraint(start_date=datetime.date(2031, 2, 1)),
                prices=ModelPrice(input_mtok=Decimal("5"), output_mtok=Decimal("6")),
            ),
        ],
    ),
])]
"""
ROW = {"litellm_provider": "openai", "mode": "chat", "output_cost_per_token": 4e-6}
LITELLM = {
    "gpt-9": ROW | {"max_input_tokens": 272_000, "input_cost_per_token": 3e-6},
    "gpt-8": ROW | {"max_input_tokens": 8, "input_cost_per_token": 1e-6, "supports_vision": False},
    "gpt-8-2030-01-01": ROW
    | {"max_input_tokens": 8, "input_cost_per_token": 1e-6, "supports_vision": False},
    "picture-1": ROW | {"max_input_tokens": 8, "mode": "image_generation"},
}


def wheel(folder, name, path, text):
    with ZipFile(folder / f"{name}.whl", "w") as archive:
        archive.writestr(path, text)
        about = f"Name: {name}\nVersion: 1.2\nLicense-Expression: MIT\n"
        archive.writestr(f"{name}.dist-info/METADATA", about)
        archive.writestr(f"{name}.dist-info/licenses/LICENSE", f"Copyright {name}")
    return folder / f"{name}.whl"


@pytest.fixture
def build(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "scripts" / "_catalog")
    return importlib.import_module("write_catalog")


def test_the_sources_are_merged_credited_and_compared(build, tmp_path):
    names = {name for name, _ in build.genai_prices_table._PROVIDERS.values()} - {"openai"}
    source = GENAI.format(others=", ".join(f"Provider(id={name!r}, models=[])" for name in names))
    genai = wheel(tmp_path, "genai", "genai_prices/data.py", source)
    table = "litellm/model_prices_and_context_window_backup.json"
    litellm = wheel(tmp_path, "litellm", table, json.dumps(LITELLM))

    disagreements = build.build(genai, litellm, tmp_path, "2031-01-01")

    catalog = json.loads((tmp_path / "catalog.json").read_text())
    assert catalog["models"]["openai"] == {
        "gpt-8": [8, None, "t", [[1, 4]]],
        "gpt-9": [272_000, None, "", [[1, 4], {"9": [2, 4]}], "GPT-9", {"2031-02-01": [[5, 6]]}],
    }
    assert catalog["sources"] == ["genai 1.2 (MIT)", "litellm 1.2 (MIT)"]
    assert "Copyright litellm" in (tmp_path / "catalog.LICENSE").read_text()
    assert disagreements == [
        "openai:gpt-9: price [1, 4.0] or [3.0, 4.0]",
        "openai:gpt-9: window 400,000 or 272,000",
    ]
