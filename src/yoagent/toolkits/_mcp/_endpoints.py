"""Where a server is, and how to speak of it without giving away a secret."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from urllib.parse import parse_qsl, urlsplit

from yoagent._support.http import origin_of
from yoagent.errors import ConfigError
from yoagent.toolkits._secrets import is_secret

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_HEADER_VALUE = re.compile(r"[\t -~]*")
_SETTING = re.compile(r"(?:--header=)?([\w.-]+)[:=] *(?!//)(.+)")  # --token=x, Authorization: x
_AUTH = re.compile(r"(?i)authorization|auth.header|cookie")
_PASSWORD_IN_URL = re.compile(r"://[^\s:/@]*:([^\s/]+)@")
_SHORTEST_SECRET = 6  # hiding "1" or "true" would only garble the message


@dataclass(frozen=True, repr=False)
class Command:
    program: str
    args: list[str]
    env: dict[str, str]
    cwd: str | None

    def __post_init__(self) -> None:
        for name, value in self.env.items():
            if not isinstance(value, str):
                raise ConfigError(f"env[{name!r}] must be a string, not {type(value).__name__}.")

    def __str__(self) -> str:
        return self.program  # arguments often hold a token or a database's password

    def redact(self, text: str) -> str:
        """Servers print their arguments and settings when they start or fail."""
        named = [*self.env.items(), *(p for p in pairwise(self.args) if p[0].startswith("-"))]
        named += [(m[1], m[2]) for word in self.args if (m := _SETTING.fullmatch(word))]
        secrets = [value for name, value in named if is_secret(name) or _AUTH.search(name)]
        tokens = [word for value in secrets for word in value.split()[-1:]]  # after "Bearer"
        passwords = _PASSWORD_IN_URL.findall(" ".join([*self.args, *self.env.values()]))
        return _redact(text, [*secrets, *tokens, *passwords])


@dataclass(frozen=True, repr=False)
class Address:
    url: str
    headers: dict[str, str]
    sse: bool | None

    def __post_init__(self) -> None:
        origin_of(self.url)
        for name, value in self.headers.items():
            if not _HEADER_NAME.fullmatch(name):
                raise ConfigError("A header's name may have no space or colon. Check `headers`.")
            if not isinstance(value, str) or not _HEADER_VALUE.fullmatch(value.strip()):
                raise ConfigError(f"The value of header {name} must be one line of ASCII text.")

    def __str__(self) -> str:
        return origin_of(self.url)

    @property
    def uses_sse(self) -> bool:
        return urlsplit(self.url).path.endswith(("/sse", "/sse/")) if self.sse is None else self.sse

    def redact(self, text: str) -> str:
        url = urlsplit(self.url)
        # The last word of a value is the token of "Bearer ...".
        tokens = [word for value in self.headers.values() for word in value.split()[-1:]]
        in_query = [value for _, value in parse_qsl(url.query)]
        in_path = [part for part in url.path.split("/") if len(part) >= 16]
        return _redact(
            text, [*self.headers.values(), *tokens, *in_query, *in_path, url.password or ""]
        )


def _redact(text: str, secrets: Iterable[str]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, "[redacted]")
    return text
