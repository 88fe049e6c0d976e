"""Writes `catalog.json` and its licences from two wheels. `scripts/catalog` runs it."""

import datetime
import json
import sys
from email import message_from_bytes
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import genai_prices_table
import litellm_table
from listing import Listing, Price, Rates
from merge import merge

from yoagent.models._quirks.ids import spellings

_FOLDER = Path(__file__).resolve().parents[2] / "src/yoagent/models"
_NAMED = ("anthropic", "openai", "google", "xai", "deepseek", "mistral", "zai", "meta")


def build(genai_wheel: Path, litellm_wheel: Path, folder: Path, today: str) -> list[str]:
    """Write both files. Returns the sources' disagreements."""
    with ZipFile(genai_wheel) as genai, ZipFile(litellm_wheel) as litellm:
        from_genai = genai_prices_table.read(genai, today)
        from_litellm = litellm_table.read(litellm, today)
        credits = [_credit(genai), _credit(litellm)]
    disagreements: list[str] = []
    sections = []
    for provider, listings in from_litellm.items():
        merged = merge(provider, from_genai.get(provider, []), listings, disagreements)
        rows = _without_repeats({it.id: _row(it, provider in _NAMED) for it in merged})
        lines = ",\n".join(f"{_json(id)}:{_json(row)}" for id, row in rows.items())
        sections.append(f"{_json(provider)}:{{\n{lines}}}")
    head = f'"format":2,"date":"{today}","sources":{_json([source for source, _ in credits])}'
    models = ",\n".join(sections)
    _write(folder / "catalog.json", f'{{{head},\n"models":{{\n{models}}}}}\n')
    licences = (f"catalog.json holds data from {source}.\n\n{text}" for source, text in credits)
    _write(folder / "catalog.LICENSE", "\n\n".join(licences) + "\n")
    return disagreements


def _write(path: Path, text: str) -> None:
    path.write_text(text, encoding="utf-8", newline="\n")


def _credit(wheel: ZipFile) -> tuple[str, str]:
    """The package's name, version and licence, and the text of that licence."""
    info = next(name for name in wheel.namelist() if name.endswith(".dist-info/METADATA"))
    about = message_from_bytes(wheel.read(info))
    text = wheel.read(info.replace("METADATA", "licenses/LICENSE")).decode().strip()
    return f"{about['Name']} {about['Version']} ({about['License-Expression']})", text


def _row(listing: Listing, with_name: bool) -> list[Any]:
    """The fields of `yoagent.models._catalog.Entry`, in order."""
    letters = {
        "r": listing.reasoning,
        "i": listing.image_input is True,
        "t": listing.image_input is False,
        "x": listing.is_retired,
    }
    return _trimmed(
        listing.context_window,
        listing.max_output or None,
        "".join(letter for letter, is_so in letters.items() if is_so),
        listing.price and _price(listing.price),
        listing.name if with_name else "",
        {day: _price(price) for day, price in listing.later_prices.items()},
    )


def _price(price: Price) -> list[Any]:
    service_tiers = dict(price.service_tiers)
    if "fast" in service_tiers and service_tiers["fast"] == service_tiers.get("priority"):
        del service_tiers["fast"]  # the reader takes it as another name for "priority"
    return _trimmed(
        _rates(price.rates),
        {start: _rates(rates) for start, rates in price.tiers.items()},
        {name: _price(tier) for name, tier in service_tiers.items()},
    )


def _rates(rates: Rates) -> list[Any]:
    return _trimmed(*(int(rate) if rate is not None and rate % 1 == 0 else rate for rate in rates))


def _trimmed(*fields: Any) -> list[Any]:
    kept = list(fields)
    while kept[-1] in (None, "", {}):
        kept.pop()
    return kept


def _without_repeats(rows: dict[str, list[Any]]) -> dict[str, list[Any]]:
    """Leaves out a snapshot or a region's profile if its shorter id leads to the same figures."""
    by_id = {id.lower(): row for id, row in rows.items()}
    kept = {}
    for id, row in rows.items():
        shorter = (by_id[name] for name in spellings(id) if name != id.lower() and name in by_id)
        other = next(shorter, [])
        if row[:4] + row[5:] != other[:4] + other[5:]:
            kept[id] = row
    return kept


def _json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


if __name__ == "__main__":
    found = build(Path(sys.argv[1]), Path(sys.argv[2]), _FOLDER, datetime.date.today().isoformat())
    print(f"The sources disagree in {len(found)} places (genai-prices first):", *found, sep="\n")
