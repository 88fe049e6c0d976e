"""Test agents with no network and no key: a scripted model, and recorded traffic."""

from yoagent.testing._cassette import Cassette
from yoagent.testing._mock import MockProvider, call

__all__ = ["Cassette", "MockProvider", "call"]
