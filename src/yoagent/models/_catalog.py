"""Reads `catalog.json`, which `scripts/catalog` writes. Only the rows asked for are decoded."""

import functools
import re
import time
from collections.abc import Iterable
from pathlib import Path

import msgspec
from msgspec import Raw, Struct

from yoagent.models._cost import CostConfig, CostTier
from yoagent.models._quirks.ids import lineage, spellings


class _Rates(Struct, array_like=True):
    input: float
    output: float
    cache_read: float | None = None
    cache_write: float | None = None


class _Price(Struct, array_like=True):
    rates: _Rates
    tiers: dict[int, _Rates] = {}
    service_tiers: dict[str, "_Price"] = {}

    def as_cost(self) -> CostConfig:
        asdict = msgspec.structs.asdict
        return CostConfig(
            **asdict(self.rates),
            tiers=tuple(
                CostTier(**asdict(rates), above_prompt_tokens=start)
                for start, rates in self.tiers.items()
            ),
            service_tiers={name: it.as_cost() for name, it in self.service_tiers.items()},
        )


class Entry(Struct, array_like=True):
    """One model at one provider."""

    context_window: int | None
    max_output: int | None = None
    traits: str = ""
    """A letter each: `r` it reasons, `i` it reads images, `t` text only, `x` it is retired."""
    price: _Price | None = None
    name: str = ""
    later_prices: dict[str, _Price] = {}
    """Announced changes, by their first day, in order."""

    def cost(self) -> CostConfig | None:
        """Today's price."""
        price = self.price
        for first_day, later in self.later_prices.items():
            if first_day <= _today():
                price = later
        return price.as_cost() if price else None


class _File(Struct):
    models: dict[str, Raw]


def _today() -> str:
    return time.strftime("%Y-%m-%d", time.gmtime())


@functools.cache
def _sections() -> dict[str, Raw]:
    data = Path(__file__).with_name("catalog.json").read_bytes()
    return msgspec.json.decode(data, type=_File).models


@functools.lru_cache(maxsize=32)
def _rows(provider: str) -> dict[str, tuple[str, Raw]]:
    """Each model's id as its provider writes it, and its row, by that id in lower case."""
    rows = msgspec.json.decode(_sections().get(provider, b"{}"), type=dict[str, Raw])
    return {id.lower(): (id, row) for id, row in rows.items()}


@functools.lru_cache(maxsize=256)
def find(provider: str, model_id: str) -> Entry | None:
    """The provider's entry for this id, or for the model of which it is a snapshot."""
    rows = _rows(provider)
    for name in spellings(model_id):
        if name in rows:
            return msgspec.json.decode(rows[name][1], type=Entry)
    return None


def current_ids(provider: str) -> list[str]:
    """The provider's models that are not known to be retired, without fine-tunes."""
    return [
        id
        for id, row in _rows(provider).values()
        if "x" not in msgspec.json.decode(row, type=Entry).traits and not id.startswith("ft:")
    ]


@functools.lru_cache(maxsize=64)
def predecessor(providers: Iterable[str], bare: str) -> Entry | None:
    """The newest fully known model of this one's family that is not newer than it."""
    if dated := re.fullmatch(r"(.+)-[23]\d(0[1-9]|1[0-2])", bare):  # Mistral's year and month
        aliases = (find(provider, f"{dated[1]}-latest") for provider in providers)
        if latest := next(filter(None, aliases), None):
            return latest
    own = lineage(bare)
    if own is None:
        return None
    brand = own.family.partition("-")[0]
    relatives = [
        (other, entry)
        for provider in providers
        for id in _rows(provider)
        if id.startswith(brand) and (other := lineage(id)) and other.version <= own.version
        if (entry := find(provider, id)) and entry.context_window and entry.max_output
    ]
    relatives = [it for it in relatives if it[0].family == own.family] or relatives
    if not relatives:
        return None
    newest_major = max(other.version[0] for other, _ in relatives)

    def likeness(position: int) -> tuple[bool, tuple[int, int], int]:
        other = relatives[position][0]
        # A new `-mini` is like the last one, unless that line ended generations ago.
        is_recent = other.version[0] >= newest_major - 1
        is_same_line = bool(own.variant) and other.variant == own.variant and is_recent
        return is_same_line, other.version, -len(other.variant)

    return relatives[max(range(len(relatives)), key=likeness)][1]


def nearest_ids(provider: str, model_id: str) -> list[str]:
    """Up to three known ids that this one may be a slip for. None at all if it is known."""
    import difflib  # only errors need it

    if find(provider, model_id):
        return []
    known = {id.lower(): id for id in current_ids(provider)}
    return [known[id] for id in difflib.get_close_matches(model_id.lower()[:200], known, 3, 0.5)]
