"""Remembers the accounts that get no reasoning summaries: OpenAI's unverified organisations."""

import hashlib
import logging
import os

from msgspec import structs

from yoagent.errors import ProviderError
from yoagent.models import ThinkingLevel
from yoagent.models._keys import resolve_api_key
from yoagent.providers._responses.request import compat_for
from yoagent.wire import StreamConfig

_MOST_ACCOUNTS = 10_000
_withheld: set[bytes] = set()

logger = logging.getLogger("yoagent")


def is_refusal(config: StreamConfig, error: ProviderError) -> bool:
    """Whether the error is about a summary that this request asked for."""
    is_thinking = config.thinking_level is not ThinkingLevel.OFF
    if not (is_thinking and compat_for(config.model).reasoning_summary and error.status == 400):
        return False
    # "Your organization must be verified to generate reasoning summaries."
    return any(words in str(error) for words in ("reasoning.summary", "reasoning summar"))


def remember_withheld(config: StreamConfig) -> None:
    if len(_withheld) >= _MOST_ACCOUNTS:
        _withheld.clear()
    _withheld.add(_account(config))
    logger.warning("%s gives this account no reasoning summaries to show.", config.model.id)


def are_withheld(config: StreamConfig) -> bool:
    return bool(_withheld) and _account(config) in _withheld


def without_summary(config: StreamConfig) -> StreamConfig:
    compat = structs.replace(compat_for(config.model), reasoning_summary=False)
    return config.replace(model=structs.replace(config.model, compat=compat))


def _account(config: StreamConfig) -> bytes:
    """A hash of who asks which model, so that no key is kept."""
    model = config.model
    key = resolve_api_key(model.provider, config.api_key)
    who = model.base_url, model.id, key, model.headers, os.environ.get("OPENAI_ORG_ID")
    return hashlib.sha256(ascii(who).encode()).digest()
