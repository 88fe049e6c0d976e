"""The limits and prices of known models: `catalog.json`, under the user's own price file."""

import functools
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from yoagent.models._cost import CostConfig
from yoagent.models._prices import Override, overrides
from yoagent.models._quirks.ids import bare_id
from yoagent.models._vendors import Vendor


class Entry(Struct, frozen=True, forbid_unknown_fields=True):
    provider: str
    id: str
    name: str
    cost: CostConfig
    context_window: int | None = None
    max_tokens: int | None = None


class _Catalog(Struct):
    models: list[Entry]


@functools.cache
def catalog() -> dict[str, Entry]:
    data = Path(__file__).with_name("catalog.json").read_bytes()
    return {entry.id: entry for entry in msgspec.json.decode(data, type=_Catalog).models}


def known_fields(vendor: Vendor, provider: str, model_id: str) -> dict[str, Any]:
    """Whatever is known of a model's name, limits and price at this provider."""
    bare = bare_id(model_id)
    fields: dict[str, Any] = {}
    if vendor.has_makers_limits and (entry := catalog().get(bare)):
        known = msgspec.structs.asdict(entry)
        fields = {key: known[key] for key in ("context_window", "max_tokens", "cost") if known[key]}
        if model_id == entry.id:
            fields["name"] = entry.name
        _override(fields, entry.provider, bare)
        # A fine-tune has its base model's limits, but not its price.
        if entry.provider not in (provider, vendor.resells) or model_id.startswith("ft:"):
            del fields["cost"]
    _override(fields, provider, model_id.lower(), bare)
    return fields


def _override(fields: dict[str, Any], provider: str, *ids: str) -> None:
    table = overrides()
    found = (table.get((provider.lower(), id)) for id in ids)
    override = next(filter(None, found), Override())
    if override.cost:
        fields["cost"] = override.cost
    if override.context_window:
        fields["context_window"] = override.context_window
    if most := override.max_output:
        # Asking for the most that a model can write leaves less of the window for the prompt.
        fields["max_tokens"] = min(fields.get("max_tokens") or min(-(-most // 2), 64_000), most)
