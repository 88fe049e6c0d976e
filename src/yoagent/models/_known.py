"""What the catalog and the user's price file say about one model at one provider."""

from typing import Any

from msgspec import Struct

from yoagent.models._catalog import Entry, find, predecessor
from yoagent.models._prices import Override, overrides
from yoagent.models._quirks.ids import bare_id
from yoagent.models._vendors import MAKERS, Vendor

_USUAL_OUTPUT = 64_000
ROOM_TO_REASON = 32_000
"""The least output limit for a reasoning model, whose thinking counts against it."""


class Known(Struct, frozen=True):
    fields: dict[str, Any]
    """Fields of a `ModelConfig`, from the catalog."""
    max_output: int | None
    """The most that the model can write."""
    overrides: list[Override]
    """The price file's entries. A later one beats an earlier one."""


def look_up(vendor: Vendor, provider: str, model_id: str) -> Known:
    """Limits come from the provider's entry, else the maker's, else the family's newest.

    A price comes only from whoever sends the bill, or from a maker whose prices they charge.
    """
    bare = bare_id(model_id)
    own = find(provider, model_id)
    makers = MAKERS if vendor.has_makers_limits else ()
    maker = provider if own and provider in MAKERS else _maker_of(bare, makers)
    original = find(maker, bare) if maker else None
    entries = [entry for entry in (own, original) if entry]
    is_complete = any(entry.context_window and entry.max_output for entry in entries)
    if not is_complete and (relative := predecessor(makers, bare)):
        entries.append(relative)

    fields = _traits(entries)
    max_output = next((entry.max_output for entry in entries if entry.max_output), None)
    if max_output:
        window = fields.get("context_window", vendor.context_window)
        fields["max_tokens"] = _output_to_ask_for(max_output, window)
        if not is_complete:  # an older model's ceiling must not starve one that reasons
            max_output = max(max_output, ROOM_TO_REASON)
    # A fine-tune has its base model's limits, but not its price.
    has_makers_price = maker in (provider, *vendor.resells) and not model_id.startswith("ft:")
    if priced := own or (original if has_makers_price else None):
        fields["cost"] = priced.cost()
    if original and original.name and model_id == bare:
        fields["name"] = original.name

    table = overrides()
    for_maker = table.get((maker, bare), Override())
    if not has_makers_price:
        for_maker = Override(None, for_maker.context_window, for_maker.max_output)
    for_provider = (table.get((provider.lower(), id)) for id in (model_id.lower(), bare))
    return Known(fields, max_output, [for_maker, next(filter(None, for_provider), Override())])


def _maker_of(bare: str, makers: tuple[str, ...]) -> str:
    return next((maker for maker in makers if find(maker, bare)), "")


def _traits(entries: list[Entry]) -> dict[str, Any]:
    """Each trait from the first entry that states it."""
    fields: dict[str, Any] = {}
    for entry in reversed(entries):
        if entry.context_window:
            fields["context_window"] = entry.context_window
        if "r" in entry.traits:
            fields["reasoning"] = True
        if "i" in entry.traits or "t" in entry.traits:
            fields["image_input"] = "i" in entry.traits
    return fields


def _output_to_ask_for(max_output: int, window: int) -> int:
    """Not all that the model can write: what is asked for is lost to the prompt."""
    tokens = max_output if max_output <= 2**16 else _USUAL_OUTPUT
    while tokens > max(window // 4, 1_024):
        tokens //= 2
    return tokens


def apply_override(fields: dict[str, Any], override: Override) -> None:
    if override.cost:
        fields["cost"] = override.cost
    if override.context_window:
        fields["context_window"] = override.context_window
    if most := override.max_output:
        asked = fields.get("max_tokens") or min(-(-most // 2), _USUAL_OUTPUT)
        fields["max_tokens"] = min(asked, most)
