"""Makes one listing of the two sources' listings for each model, and notes their disagreements."""

import math
import re
from dataclasses import replace

from listing import Listing, Price

from yoagent.models._quirks.ids import lineage

# genai-prices gives a cloud the maker's price, and keeps the old price of a redirected id.
_TRUSTS_LITELLM = ("azure", "vertex", "bedrock", "deepseek", "xai")
# litellm drops these makers' models when they are retired. genai-prices keeps them for ever.
_FOLLOWED_CLOSELY = ("anthropic", "openai", "google")
_NOT_CHAT = re.compile(
    r"embed|tts|ocr|transcribe|whisper|image|audio|realtime|live|voice|sonic|moderation|guard-"
    r"|decision|robotics|computer-use|deep-research|search-|turbo-instruct|orpheus|^regional\."
    r"|banana|^(ada|curie|container|sam-)|babbage|davinci|voxtral-mini|:free|:extended|\.ft-"
)

# Where a source is known to be wrong: a provider, a pattern for its ids, and the right values.
_CORRECTIONS = (
    # litellm has 8,192 and 1M. Its own row for M2.7 on Groq, and genai-prices, have these.
    ("minimax", r"(?i)minimax-m2", {"context_window": 204_800, "max_output": 131_072}),
)


def merge(
    provider: str, genai: list[Listing], litellm: list[Listing], disagreements: list[str]
) -> list[Listing]:
    """The provider's chat models, by id."""
    by_name = {name.lower(): it for it in genai for name in it.aliases}
    by_name |= {it.id.lower(): it for it in genai}
    merged: dict[str, Listing] = {}
    for theirs in litellm:
        key = theirs.id.lower()
        if key in merged:
            continue
        merged[key] = theirs
        if other := by_name.get(key):
            merged[key] = _combined(provider, other, theirs)
            disagreements += [f"{provider}:{key}: {it}" for it in _differences(other, theirs)]
    for only in genai:
        # A maker's new model may lack a window for a while. A host's lacks one when it has gone.
        is_retired = only.is_retired or not (only.context_window or lineage(only.id.lower()))
        is_retired |= provider in _FOLLOWED_CLOSELY and _is_of_a_past_generation(only, litellm)
        for id in _ids_of(provider, only):
            merged.setdefault(id.lower(), replace(only, id=id, is_retired=is_retired))
    kept = (it for _, it in sorted(merged.items()) if _is_worth_listing(provider, it))
    return [_corrected(provider, listing) for listing in kept]


def _is_of_a_past_generation(listing: Listing, others: list[Listing]) -> bool:
    """Whether one of `others`, of the same brand, has a higher major version."""
    own = _generation(listing)
    if own is None:
        return False
    generations = filter(None, map(_generation, others))
    return any(brand == own[0] and major > own[1] for brand, major in generations)


def _generation(listing: Listing) -> tuple[str, int] | None:
    """`("claude", 3)` for `claude-3-5-haiku`."""
    match = re.match(r"([a-z]+)[a-z-]*(\d{1,2})(?!\d)", listing.id.lower())
    return (match[1], int(match[2])) if match else None


def _is_worth_listing(provider: str, listing: Listing) -> bool:
    if _NOT_CHAT.search(listing.id.lower()):
        return False
    # OpenRouter's models with no window are long gone, and it reports each price itself.
    return bool(listing.context_window or (listing.price and provider != "openrouter"))


def _ids_of(provider: str, listing: Listing) -> list[str]:
    """The ids that the server takes, for a model as genai-prices names it."""
    if provider == "bedrock":  # one listing stands for the profiles of many regions
        return [id for id in (listing.id, *listing.aliases) if re.match(r"[a-z-]+\.", id)]
    if provider == "minimax":
        return [listing.id]
    if listing.id.startswith("claude"):  # a snapshot's id is found under the name without these
        return [listing.id, re.sub(r"-(latest|0)$", "", listing.id)]
    return [listing.id.lower()]


def _combined(provider: str, genai: Listing, litellm: Listing) -> Listing:
    """genai-prices dates its prices, so it is preferred, but not for what it calls an alias."""
    is_exact = genai.id.lower() == litellm.id.lower()
    is_trusted = is_exact and provider not in _TRUSTS_LITELLM
    takes_genai = is_trusted or not litellm.price or _agree(genai.price, litellm.price)
    priced = genai if genai.price and takes_genai else litellm
    price = priced.price
    if price and litellm.price and _agree(price, litellm.price):
        price = replace(price, service_tiers=litellm.price.service_tiers | price.service_tiers)
    return replace(
        litellm,
        name=genai.name if is_exact else "",
        context_window=_window(genai.context_window, litellm.context_window, is_exact=is_exact),
        is_retired=litellm.is_retired or (is_exact and genai.is_retired),
        price=price,
        later_prices=priced.later_prices,
    )


def _window(total: int | None, most_input: int | None, *, is_exact: bool) -> int | None:
    """genai-prices gives the whole window, rounded. litellm gives the most input."""
    if not (total and most_input):
        return total or most_input
    if most_input < total * 0.8:  # a request would be refused before it was compacted
        return most_input
    is_unrounded = most_input > total and most_input % 1024 == 0
    is_newer_model = most_input > total * 1.15 and not is_exact
    return most_input if is_unrounded or is_newer_model else total


def _agree(one: Price | None, other: Price | None) -> bool:
    if not (one and other):
        return False
    pairs = zip(one.rates[:2], other.rates[:2], strict=True)
    return all(math.isclose(a or 0, b or 0, rel_tol=0.01) for a, b in pairs)


def _differences(genai: Listing, litellm: Listing) -> list[str]:
    found = []
    if genai.price and litellm.price and not _agree(genai.price, litellm.price):
        found.append(f"price {genai.price.rates[:2]} or {litellm.price.rates[:2]}")
    one, other = genai.context_window, litellm.context_window
    if one and other and not math.isclose(one, other, rel_tol=0.15):
        found.append(f"window {one:,} or {other:,}")
    return found


def _corrected(provider: str, listing: Listing) -> Listing:
    for name, pattern, values in _CORRECTIONS:
        if name == provider and re.match(pattern, listing.id):
            listing = replace(listing, **values)
    return listing
