"""Keeps a request's credentials out of its errors, which servers and proxies often quote."""

from collections.abc import Callable, Iterator
from typing import TypeAlias

from yoagent._support.secrets import Redactor, is_secret_field
from yoagent.providers._base import StreamConfig
from yoagent.transport import Request

Redact: TypeAlias = Callable[[str], str]
"""Returns a text without the request's credentials. Call it before shortening the text."""

_SHORTEST_KEY = 8


def redact_credentials(config: StreamConfig, request: Request, text: str) -> str:
    """`text` without any credential from the request's address, headers or our user's JSON."""
    definitions = [tool.definition for tool in config.server_tools]
    redactor = Redactor(_secrets_in([config.model.extra_body, *definitions]))
    redactor.add_url(request.url)
    headers = request.headers.items()
    redactor.add_headers({name: value for name, value in headers if not _is_placeholder(value)})
    return redactor.redact_truncated(text)  # a long body has been cut by now


def _is_placeholder(header_value: str) -> bool:
    """Local servers are given keys such as "ollama", which their errors use as words too."""
    return len(header_value.removeprefix("Bearer ")) < _SHORTEST_KEY


def _secrets_in(value: object, *, is_secret: bool = False) -> Iterator[str]:
    """The strings of a JSON value that are under a field named like a secret."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _secrets_in(item, is_secret=is_secret or is_secret_field(str(name)))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _secrets_in(item, is_secret=is_secret)
    elif isinstance(value, str) and is_secret:
        yield value
