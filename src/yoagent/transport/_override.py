"""What stands in for our own transports, in every thread, while a test runs."""

from collections.abc import Callable

from yoagent.transport._base import Transport

overrides: list[Callable[[Transport | None], Transport]] = []
"""The last one is asked. It gets the `AiohttpTransport` that a provider was given, if any."""
