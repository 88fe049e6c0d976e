"""A transport that stands in for the default one, in every thread, while a test runs."""

from yoagent.transport._base import Transport

overrides: list[Transport] = []
"""The last one takes the requests of each built-in provider that was given no transport."""
