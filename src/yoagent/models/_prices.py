"""The user's price file, named by `YOAGENT_PRICES`, in the Rust crate's format."""

import functools
import os
from typing import Any, Literal

import msgspec
from msgspec import Struct

from yoagent.errors import ConfigError
from yoagent.models._cost import CostConfig, TokenCount

_VARIABLE = "YOAGENT_PRICES"
_MAX_BYTES = 16 * 2**20
_RATES = ("input", "output", "cache_read", "cache_write", "cache_write_1h")
_LIMITS = ("context_window", "max_output")


class Override(Struct, frozen=True):
    cost: CostConfig | None = None
    context_window: TokenCount | None = None
    max_output: TokenCount | None = None


class _File(Struct):
    schema: Literal[1]
    providers: dict[str, Any]


def overrides() -> dict[tuple[str, str], Override]:
    """The file's entries by provider and id, in lower case. It is read again when it changes."""
    path = os.path.expanduser(os.environ.get(_VARIABLE, "").strip())
    if not path:
        return {}
    try:
        status = os.stat(path)
        return _read(path, (status.st_ino, status.st_mtime_ns, status.st_size))
    except OSError as error:
        problem = f"cannot be read: {error.strerror}"
    except UnicodeError:
        problem = "is not saved as UTF-8"
    except (ValueError, RecursionError) as error:
        problem = f"is not valid: {error}"
    raise ConfigError(f"The price file {path} {problem}. Correct it, or unset {_VARIABLE}.")


@functools.lru_cache(maxsize=1)
def _read(path: str, _version: object) -> dict[tuple[str, str], Override]:
    with open(path, "rb") as file:
        data = file.read(_MAX_BYTES + 1)
    if len(data) > _MAX_BYTES:
        raise ValueError(f"it is over {_MAX_BYTES >> 20} MiB")
    table = {}
    providers = msgspec.json.decode(data.decode("utf-8-sig"), type=_File).providers
    for provider, models in providers.items():
        place = f"provider {provider!r}"
        try:
            for model_id, entry in msgspec.convert(models, dict[str, Any]).items():
                place = f"provider {provider!r}, model {model_id!r}"
                table[provider.strip().lower(), model_id.strip().lower()] = _parse(entry)
        except ValueError as error:
            raise ValueError(f"{place}: {error}") from None
    return table


def _parse(raw: object) -> Override:
    entry = _known(raw, *_RATES, "tiers", "service_tiers", *_LIMITS)
    limits = msgspec.convert({key: entry.pop(key, None) for key in _LIMITS}, Override)
    if not entry:
        if limits == Override():
            raise ValueError("it has neither `input` and `output` nor a limit")
        return limits
    services = msgspec.convert(entry.get("service_tiers", {}), dict[str, Any])
    entry["service_tiers"] = {
        name: _with_tiers(_known(price, *_RATES, "tiers")) for name, price in services.items()
    }
    return msgspec.structs.replace(limits, cost=msgspec.convert(_with_tiers(entry), CostConfig))


def _with_tiers(price: dict[str, Any]) -> dict[str, Any]:
    tiers = msgspec.convert(price.get("tiers", []), list[Any])
    return price | {"tiers": [_tier(tier) for tier in tiers]}


def _tier(raw: object) -> dict[str, Any]:
    tier = _known(raw, "above_prompt_tokens", "rates", *_RATES)
    return _known(tier.pop("rates", {}), *_RATES) | tier


def _known(raw: object, *keys: str) -> dict[str, Any]:
    """These keys of an object. Others may hold notes, but a stray figure is a misspelt key."""
    entry = msgspec.convert(raw, dict[str, Any])
    for key, value in entry.items():
        is_note = isinstance(value, str | bool | None) and key.strip().lower() not in keys
        if key not in keys and not is_note:
            raise ValueError(f"unknown key {key!r} (the keys are {', '.join(keys)})")
    return {key: entry[key] for key in keys if entry.get(key) is not None}
