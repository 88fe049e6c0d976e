"""A project's config, which counts in full only while it is what the user agreed to."""

import hashlib
import logging
import os
from collections.abc import Awaitable, Callable
from pathlib import Path

from msgspec.structs import asdict

from yoagent import ConfigError
from yoagent._support.places import PROJECT_FOLDER
from yoagent.cli._config import Config, UntrustedConfig, parse_config
from yoagent.cli._files import folders_down_to, private_file, read_text, shown_path, stored_text
from yoagent.cli._terminal import note
from yoagent.cli._tty import confirm

_CAN_ONLY_TIGHTEN = ("thinking", "max_turns", "context_window", "budget", "ask", "deny")

Confirm = Callable[[str, str], Awaitable[bool]]
"""Shows a text and asks a question about it. Returns whether the answer was yes."""


async def project_config(
    *, trust: bool, may_ask: bool, folder: Path | None = None, ask: Confirm = confirm
) -> list[Config]:
    """Each config from the repository's root down to `folder`, or what counts of it."""
    folders, asker = folders_down_to(folder or Path.cwd()), ask if may_ask else None
    return [it for base in folders if (it := await _config_of(base, trust, asker))]


async def _config_of(base: Path, trust: bool, ask: Confirm | None) -> Config | None:
    file = base / PROJECT_FOLDER / "config.toml"
    name, trusted_digest = shown_path(file), stored_text("trusted", base)
    try:
        if (text := read_text(file)) is None:
            return None
        config = parse_config(text, name, base, on_bad_entry=None if trust else _warn)
    except ConfigError as error:
        if trust:
            raise
        _warn(error)  # a stranger's mistake must not keep the user out
        return None
    # The files that a stranger's config names are not read: one may be endless.
    if trusted_digest and trusted_digest == _digest(text, config.named_files()):
        return config
    given = {key: value for key, value in asdict(config).items() if value not in (None, [])}
    needing_trust = ", ".join(key for key in given if key not in _CAN_ONLY_TIGHTEN)
    state = "has changed since you trusted it" if trusted_digest else "is not trusted"
    if not trust and needing_trust and ask:
        trust = await _agrees(ask, f"{name} {state}", text, config, base)
    if trust:
        try:
            private_file("trusted", base).write_text(_digest(text, config.named_files()))
        except OSError as error:
            note(f"It is trusted for this run only. {error.filename}: {error.strerror}.")
        return config
    if needing_trust:
        note(f"{name} {state}. Ignoring {needing_trust}. Read it, then run with --trust.")
    return UntrustedConfig(**{key: given[key] for key in given if key in _CAN_ONLY_TIGHTEN})


def _warn(error: ConfigError) -> None:
    logging.warning("%s That is ignored.", str(error).removesuffix(".") + ".")


def _digest(text: str, files: list[Path]) -> str:
    """The hash of a config and the files that it names. Trust lasts while that is the same."""
    digest = hashlib.sha256(text.encode())
    for file in files:
        digest.update(b"\0")
        if os.path.isfile(file):
            with file.open("rb") as stream:
                digest.update(hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()


async def _agrees(ask: Confirm, heading: str, text: str, config: Config, base: Path) -> bool:
    for file in map(Path, config.mcp):
        if Path(os.path.realpath(file)).is_relative_to(base):
            text += f"\n--- {file.name} ---\n{read_text(file) or ''}"
    quoted = "".join(f"  | {line}\n" for line in text.split("\n") if line.strip())
    return await ask(
        f"{heading}:\n{quoted}"
        "A trusted config can start programs, approve tools, turn the sandbox off, and\n"
        "send your keys and the conversation to any address.",
        "Trust it in this folder until it changes?",
    )
