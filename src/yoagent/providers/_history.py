"""A conversation in a protocol's wire form, built up turn by turn.

Each message is repaired and encoded once per run. Later turns reuse its bytes, which keeps a
turn cheap and the request's prefix identical, as vendors' caches need. The state between turns
is kept in the request's `EncoderCache`.
"""

import copy
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from msgspec import Raw

from yoagent._support import jsonio
from yoagent.errors import ConfigError
from yoagent.messages import Message
from yoagent.providers._base import Json, StreamConfig
from yoagent.providers._repair import Repair, Sendable, says_something

Encode: TypeAlias = Callable[[Sequence[Sendable]], list[Json]]
"""Turns repaired messages into wire form. It gets one history in order, by whole exchanges."""

_PLACEHOLDER = b"\0"  # JSON never holds this byte
_RECENT = 2  # messages. No protocol puts a cache mark further back.


class RepairedHistory:
    """A history and its repaired form, extended as the conversation grows."""

    def __init__(self, config: StreamConfig, id_pattern: str = ".+") -> None:
        self.repair = Repair(config, id_pattern)
        self.original: list[Message] = []
        self.messages: list[Sendable] = []
        self._model = copy.copy(config.model)  # a ModelConfig can be changed in place
        self._settings = _settings_of(config)

    def is_continued_by(self, config: StreamConfig) -> bool:
        """Whether `config` only adds messages, which cannot change how the others are repaired."""
        count = len(self.original)
        if self._model != config.model or self._settings != _settings_of(config):
            return False
        if self.original != _as_list(config.messages[:count]):  # identical objects compare at once
            return False
        if len(config.messages) == count:
            return True
        # An exchange is repaired as a whole, so what is added must open a new one.
        ends_with_reply = self.messages and self.messages[-1].role == "assistant"
        if self.repair.awaits_server or ends_with_reply:
            return False
        return says_something(config.messages[count])

    def extend(self, config: StreamConfig) -> list[Sendable]:
        """Repair the messages that `config` adds, and return them."""
        added = config.messages[len(self.original) :]
        repaired = self.repair.feed(added) if added else []
        self.original += added
        self.messages += repaired
        return repaired


def _as_list(messages: Sequence[Message]) -> list[Message]:
    """`messages` as a list, not copied: in a long history a copy costs more than a comparison."""
    return messages if isinstance(messages, list) else list(messages)


def _settings_of(config: StreamConfig) -> tuple[object, ...]:
    """What a repaired or encoded message depends on, besides its model and the earlier ones."""
    return config.system_prompt, config.system_prefix, [*config.tools, *config.server_tools]


def with_repaired_history(config: StreamConfig) -> StreamConfig:
    """The request with a history that its model accepts, for a provider that does not repair."""
    config = with_original_history(config)
    histories, key = config.encoder_cache._repaired, (config.model.api, config.model.id)
    history = histories.pop(key, None)  # put back only if the repair succeeds
    if history is None or not history.is_continued_by(config):
        history = RepairedHistory(config)
    history.extend(config)
    histories[key] = history
    return config.replace(messages=list(history.messages))


def with_original_history(config: StreamConfig) -> StreamConfig:
    """Undo `with_repaired_history`, unless a wrapper has changed the messages since.

    A repair loses what the wrapped provider needs for its own, such as who began an exchange.
    """
    for history in reversed(config.encoder_cache._repaired.values()):
        if history.messages == _as_list(config.messages):
            return config.replace(messages=history.original)
    return config


class History:
    """A history in wire form. A request's list of messages is `settled`, then `recent`."""

    settled = (Raw(_PLACEHOLDER),)
    """Stands for the earlier messages, until `encode` puts their bytes in its place."""

    def __init__(self, config: StreamConfig, encode: Encode, id_pattern: str) -> None:
        self.repaired = RepairedHistory(config, id_pattern)
        self.repair = self.repaired.repair
        self.recent: list[Json] = []
        """The last two messages, still as objects, to take cache marks."""
        self._encode = encode
        self._settled_bytes: list[bytes] = []  # each piece ends with its comma
        self._tools: Raw | None = None

    def extend(self, config: StreamConfig) -> None:
        """Repair and encode the messages that `config` adds."""
        if added := self.repaired.extend(config):
            turns = self.recent + self._encode(added)
            older, self.recent = turns[:-_RECENT], turns[-_RECENT:]
            if older:
                self._settled_bytes.append(jsonio.encode(older)[1:-1] + b",")
        if not self.recent:
            raise ConfigError("There is nothing to send. Give a prompt.")

    def encode(self, body: Json) -> list[bytes]:
        """The body as JSON, in pieces, so that the settled messages are not copied."""
        head, found, tail = jsonio.encode(body).partition(_PLACEHOLDER)
        if not found:  # `extra_body` replaced the messages
            return [head]
        return [head, *self._settled_bytes, tail.removeprefix(b",")]

    def tools(self, encode: Callable[[], Any]) -> Raw:
        """The request's tool list, encoded once."""
        if self._tools is None:
            self._tools = Raw(jsonio.encode(encode()))
        return self._tools


def add_turn(turns: list[Json], role: str, blocks: list[Json], key: str = "content") -> None:
    """Append a turn, or extend the last one if it has this role: most servers need alternation."""
    if turns and turns[-1]["role"] == role:
        turns[-1][key] += blocks
    else:
        turns.append({"role": role, key: blocks})
