"""Works out a model's fields: its vendor, the catalog, the rules, the price file, then keywords."""

import logging
from collections.abc import Mapping
from typing import Any

from yoagent.errors import ConfigError
from yoagent.models._addresses import address_from_environment
from yoagent.models._compat import (
    COMPAT_KINDS,
    AnthropicCompat,
    Compat,
    OpenAiCompat,
)
from yoagent.models._endpoints import (
    azure_url,
    bedrock_url,
    checked_region,
    claude_url,
    foundry_url,
    vertex_url,
)
from yoagent.models._enums import ApiProtocol, as_protocol
from yoagent.models._fields import Fields
from yoagent.models._known import ROOM_TO_REASON, apply_override, look_up
from yoagent.models._quirks import claude
from yoagent.models._quirks.hosts import HOST_RULES, is_unsupported
from yoagent.models._quirks.ids import bare_id
from yoagent.models._quirks.rules import accepts_sampling, family_rules, settings_for
from yoagent.models._vendors import ANY_SERVER, VENDORS

_MAX_ID_LENGTH = 2_048  # that of a Bedrock ARN
logger = logging.getLogger("yoagent")


def infer_fields(
    vendor_name: str, id: str, name: str | None, given: Mapping[str, Any], **place: str | None
) -> dict[str, Any]:
    """The keywords that make this model's config. `place` holds a cloud's region and the like."""
    if not 0 < len(id.strip()) <= _MAX_ID_LENGTH:
        raise ConfigError(f"A model's id must have 1 to {_MAX_ID_LENGTH} characters.")
    vendor = VENDORS.get(vendor_name, ANY_SERVER)
    provider = given.get("provider") or vendor.provider or vendor_name
    bare = bare_id(id)
    if is_unsupported(vendor_name, bare) and "api" not in given:
        logger.warning(
            "%s serves %r over a protocol that yoagent does not speak to it.", provider, id
        )

    known = look_up(vendor, provider, id)
    settings = {
        "api": vendor.api,
        "context_window": vendor.context_window,
        "max_tokens": vendor.max_tokens,
        "pdf_input": vendor.pdf_input,
        "accepts_sampling_params": accepts_sampling(id),
        **known.fields,
        **settings_for(bare, (*family_rules(bare), *HOST_RULES.get(vendor_name, ()))),
    }
    fields = _only(Fields, settings)
    if fields["max_tokens"]:
        fields["max_tokens"] = _output_limit(
            {**fields, **given}, fields["max_tokens"], known.max_output
        )
    for override in known.overrides:
        apply_override(fields, override)
    fields |= {**given, "id": id, "provider": provider} | ({"name": name} if name else {})

    api = as_protocol(fields["api"])
    fields["base_url"] = _base_url(vendor_name, fields, place)
    if (region := place.get("region")) is not None:
        fields["region"] = checked_region(region)
    fields.setdefault("compat", _compat(api, bare, settings))
    return fields


def _output_limit(model: dict[str, Any], limit: int, max_output: int | None) -> int:
    """`limit`, with room for a reasoning model to answer, and within what the model can write."""
    if model.get("reasoning"):
        limit = max(limit, min(ROOM_TO_REASON, model["context_window"] // 4))
    if max_output:
        limit = min(limit, max_output, model["context_window"] // 2)
    return limit


def _base_url(vendor_name: str, fields: dict[str, Any], place: Mapping[str, str | None]) -> str:
    given: str | None = fields.get("base_url")
    speaks_messages = as_protocol(fields["api"]) is ApiProtocol.ANTHROPIC_MESSAGES
    if not (speaks_messages and vendor_name in ("azure", "vertex")):
        is_claude = claude.is_claude(fields["id"]) and vendor_name == "bedrock"
        return given or _default_url(vendor_name, fields["provider"], place, is_claude=is_claude)
    resource = place.get("resource")
    if vendor_name == "azure" and not given and resource is None and (url := foundry_url()):
        return url
    url = given or _default_url(vendor_name, fields["provider"], place, is_claude=True)
    return claude_url(vendor_name, url, resource)


def _default_url(
    vendor_name: str, provider: str, place: Mapping[str, str | None], *, is_claude: bool
) -> str:
    if vendor_name == "vertex":
        return vertex_url(**place, is_claude=is_claude)
    if vendor_name == "azure":
        return azure_url(**place)
    if vendor_name == "bedrock":
        return bedrock_url(**place, is_claude=is_claude)
    vendor = VENDORS.get(vendor_name, ANY_SERVER)
    # A variable's address goes with that provider's key, and with no other's.
    has_own_key = provider == (vendor.provider or vendor_name)
    return (address_from_environment(provider) if has_own_key else None) or vendor.base_url


def _compat(api: str, bare: str, settings: dict[str, Any]) -> Compat | None:
    """The flags of this protocol among `settings`, with those that a Claude id implies."""
    if (kind := COMPAT_KINDS.get(api)) is None:
        return None
    flags = _only(kind, settings)
    if not claude.is_claude(bare):
        # On Bedrock, having flags marks a model as Claude.
        return None if api is ApiProtocol.BEDROCK_CONVERSE_STREAM else kind(**flags)
    if kind is AnthropicCompat:
        return AnthropicCompat.for_model(bare, **flags)
    if kind is OpenAiCompat:
        flags |= claude.gateway_flags(bare)
    return kind(**flags)


def _only(kind: type[Any], settings: dict[str, Any]) -> dict[str, Any]:
    """The settings that are fields of the struct `kind`."""
    return {key: value for key, value in settings.items() if key in kind.__struct_fields__}
