"""A config's saved form: written without secrets, and read in the Rust crate's spelling too."""

import re
from typing import Any

import msgspec

from yoagent._support import jsonio
from yoagent._support.secrets import is_secret_field, public_url
from yoagent.models._compat import COMPAT_KINDS
from yoagent.models._fields import Fields


def save(config: Fields) -> str:
    fields = msgspec.structs.asdict(config)
    fields["headers"] = {}  # an empty value would be sent, so the names go too
    fields["base_url"] = public_url(config.base_url)
    fields["extra_body"] = _public(msgspec.json.decode(jsonio.encode(config.extra_body)))
    return jsonio.encode(fields).decode()


def _public(value: Any, parent: str = "") -> Any:
    if isinstance(value, dict):
        return {k: _public(v, k) for k, v in value.items() if not _is_secret(parent, k, v)}
    if isinstance(value, list):
        return [_public(item) for item in value]
    if isinstance(value, str) and re.fullmatch(r"https?://\S+", value):
        return public_url(value)
    return value


def _is_secret(parent: str, name: str, value: object) -> bool:
    in_schema = parent == "properties" and isinstance(value, dict)
    return not (in_schema or isinstance(value, bool | None)) and is_secret_field(name)


def load(text: str | bytes) -> dict[str, Any]:
    """The saved fields in our spelling, not yet checked."""
    data = text.encode() if isinstance(text, str) else text
    fields = msgspec.json.decode(data.decode("utf-8-sig"), type=dict[str, Any])
    if (api := str(fields.get("api")).replace("open_ai", "openai")) in COMPAT_KINDS:
        fields["api"] = api
        tag = str(COMPAT_KINDS[api].__struct_config__.tag)
        # The crate keeps each protocol's flags under a key of its own, with no tag.
        flags = fields.get(tag) or fields.get("compat")
        if isinstance(flags, dict) and "type" not in flags:
            if flags.get("supports_thinking_control"):
                flags["thinking_switch"] = "thinking"
            flags = flags | {"type": tag} if tag == "openai" or fields.get(tag) else None
        fields["compat"] = flags
    fields["cost"] = _respell_cost(fields.get("cost"))
    return fields


def _respell_cost(cost: object) -> object:
    if not isinstance(cost, dict):
        return cost
    rates = {key.removesuffix("_per_million"): value for key, value in cost.items()}
    if isinstance(tiers := rates.get("context_tiers"), list):
        rates["tiers"] = [_respell_cost(tier) for tier in tiers]
    return rates
