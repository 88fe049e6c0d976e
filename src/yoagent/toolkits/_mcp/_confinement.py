"""VS Code's `sandboxEnabled` and its rules, on our own sandbox. What it cannot hold is refused."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from yoagent import ConfigError
from yoagent._support.sandbox import Sandbox, available_kind


class _Files(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    allow_write: list[str] = []
    deny_write: list[str] = []
    deny_read: list[str] = []


class _Network(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    allowed_domains: list[str] = []
    denied_domains: list[str] = []


class _Rules(msgspec.Struct, forbid_unknown_fields=True):
    filesystem: _Files = msgspec.field(default_factory=_Files)
    network: _Network = msgspec.field(default_factory=_Network)


def sandbox_for(given: Any, path_of: Callable[[str], Path]) -> Sandbox:
    """With no rules, a server has no network, and writes only in temporary folders and caches."""
    try:
        rules = msgspec.convert(given or {}, _Rules)
    except msgspec.ValidationError as error:
        raise _refusal(f"`sandbox` has a rule that is not understood: {error}") from None
    files, allowed = rules.filesystem, rules.network.allowed_domains
    if allowed and (allowed != ["*"] or rules.network.denied_domains):
        raise _refusal('the network is all or nothing here. Set `allowedDomains` to [] or ["*"]')
    if any("*" in name for name in files.deny_read + files.deny_write):
        raise _refusal("`denyRead` and `denyWrite` take no wildcard here. Name each path")
    if available_kind() != "bubblewrap":
        raise _refusal("it needs bubblewrap, on Linux. Install that")
    return Sandbox(
        "bubblewrap",
        [path_of(name) for name in files.allow_write],
        network=bool(allowed),
        read_only=[path_of(name) for name in (*files.deny_write, ".vscode")],  # where its rules are
        hidden=[path_of(name) for name in files.deny_read],
    )


def _refusal(reason: str) -> ConfigError:
    return ConfigError(f"`sandboxEnabled` cannot be kept, so it is not started: {reason}.")
