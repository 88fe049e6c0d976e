"""Model ids: the maker's name under what hosts add to it, and the family that it is in."""

import re

from msgspec import Struct

# us.anthropic.claude-…, ft:gpt-…; then :free, -v1:0, and a snapshot's date.
_PREFIX = re.compile(r"^(ft:|([a-z-]+\.){1,2}(?=[a-z]))")
_SUFFIX = re.compile(r"([-@]20\d\d-?\d\d-?\d\d|@default)?(-v\d(?=:\d+$)|(?<=\d)-v\d)?(:.*)?$")
# Bedrock's profiles that mostly cost the same. `global` and `us-gov` have other prices.
_REGIONS = ("us", "eu", "apac", "au", "jp", "ca", "in")


def bare_id(model_id: str) -> str:
    """The maker's name for a model, without what a host or a snapshot adds to it."""
    name = _SUFFIX.sub("", _PREFIX.sub("", model_id.lower().rpartition("/")[2]), count=1)
    return name.replace(".", "-") if name.startswith("claude") else name


def spellings(model_id: str) -> list[str]:
    """The ids under which one provider may list this model at its price, the most exact first."""
    name = model_id.strip().lower().removeprefix("models/")
    if name.startswith("ft:"):  # ft:BASE:organisation:suffix:id
        return [":".join(name.split(":")[:2])]
    if name.startswith("arn:"):
        name = name.rpartition("/")[2]
    region, _, rest = name.partition(".")
    names = [name, f"us.{rest}", rest] if region in _REGIONS else [name]
    _, has_variant, variant = name.partition(":")
    if has_variant and not variant.isdecimal():  # :free and :online have prices of their own
        return names
    return list(dict.fromkeys([*names, *(_SUFFIX.sub("", it, count=1) for it in names)]))


class Lineage(Struct, frozen=True):
    """A bare id in parts: `gpt`, (6, 1) and `-sol`."""

    family: str
    version: tuple[int, int]
    variant: str


def lineage(bare: str) -> Lineage | None:
    """None for an id with no version, and for open weights of a stated size, such as `-32b`."""
    match = re.fullmatch(r"([a-z-]+?)-?(\d{1,2})(?:[.-](\d{1,2}))?(-.*)?", bare)
    if not match or re.search(r"\db\b", bare):
        return None
    minor = 2 if match[3] == "20" else int(match[3] or 0)  # Grok 4.20 came before 4.3
    return Lineage(match[1], (int(match[2]), minor), match[4] or "")
