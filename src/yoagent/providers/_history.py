"""A conversation in a protocol's wire form, built up turn by turn.

Each message is repaired and encoded once per run. Later turns reuse its bytes, which keeps a
turn cheap and the request's prefix identical, as vendors' caches need.
"""

import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any

from msgspec import Raw

from yoagent._support import jsonio
from yoagent.errors import ConfigError
from yoagent.messages import Message
from yoagent.providers._base import Json, StreamConfig
from yoagent.providers._repair import Repair, Sendable, says_something

Encode = Callable[[Sequence[Sendable], StreamConfig], list[Json]]

_PLACEHOLDER = b"\0"  # JSON never holds this byte
# Conversations mostly have the same tools and system prompt. Few are kept: they outlive a run.
_shared_tools = functools.lru_cache(maxsize=16)(Raw)
_shared_head = functools.lru_cache(maxsize=4)(bytes)


class History:
    """`settled` then `recent` is the request's list of messages."""

    settled = (Raw(_PLACEHOLDER),)
    """Stands for the earlier messages, until `encode` puts their bytes in its place."""

    def __init__(self, config: StreamConfig, id_pattern: str) -> None:
        self.repair = Repair(config, id_pattern)
        self._head = b""  # the last body, up to its messages
        self._encoded: list[bytes] = []  # the items before `recent`, each with its comma
        self.recent: list[Json] = []
        """At least the last reply and all after it, still as objects, to take cache marks."""
        self._setting = (copy.copy(config.model), config.system_prompt, list(config.tools))
        self._source: list[Message] = []
        self._ends_with_reply = False
        self._tools: Raw | None = None

    @classmethod
    def of(cls, config: StreamConfig, encode: Encode, id_pattern: str) -> "History":
        history: History | None = config._memo.pop("history", None)
        new = history._advance(config) if history else None
        if history is None or new is None:
            history = cls(config, id_pattern)
            new = history._source = list(config.messages)
        if new:
            repaired = history.repair.feed(new)
            if history.recent:
                history._encoded.append(jsonio.encode(history.recent)[1:-1] + b",")
            history.recent = encode(repaired, config)
            history._ends_with_reply = bool(repaired) and repaired[-1].role == "assistant"
        if not history.recent:
            raise ConfigError("There is nothing to send. Give a prompt.")
        config._memo["history"] = history
        return history

    def _advance(self, config: StreamConfig) -> Sequence[Message] | None:
        """The messages that were added since the last request. None if anything else changed."""
        new = config.messages[len(self._source) :]
        self._source += new
        follows_on = (
            self._setting == (config.model, config.system_prompt, config.tools)
            and self._source == config.messages  # quick: identical objects are not compared
            and not self._ends_with_reply
            and (not new or says_something(new[0]))
        )
        return new if follows_on else None

    def encode(self, body: Json) -> list[bytes]:
        """The body in pieces, of which only the last is new."""
        head, found, tail = jsonio.encode(body).partition(_PLACEHOLDER)
        if head != self._head:
            self._head = _shared_head(head)
        return [self._head, *self._encoded, tail.removeprefix(b",")] if found else [head]

    def tools(self, encode: Callable[[], Any]) -> Raw:
        """The request's tool list, encoded once."""
        if self._tools is None:
            self._tools = _shared_tools(jsonio.encode(encode()))
        return self._tools


def add_turn(turns: list[Json], role: str, blocks: list[Json], key: str = "content") -> None:
    """Append a turn, or extend the last one if it has this role: most servers need alternation."""
    if turns and turns[-1]["role"] == role:
        turns[-1][key] += blocks
    else:
        turns.append({"role": role, key: blocks})
