"""Where a server is, and how to speak of it without giving away a secret."""

import re
from dataclasses import dataclass
from itertools import pairwise
from urllib.parse import parse_qsl, urlsplit

from yoagent import ConfigError
from yoagent._support.http import origin_of
from yoagent._support.sandbox import Sandbox
from yoagent._support.secrets import Redactor, may_be_secret

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_HEADER_VALUE = re.compile(r"[\t -~]*")
_SETTING = re.compile(r"(?:--header=)?([\w.-]+)[:=] *(?!//)(.+)")  # --token=x, Authorization: x
_PASSWORD_IN_URL = re.compile(r"://[^\s:/@]*:([^\s/]+)@")
_SHORTEST_SECRET = 6  # hiding "1" or "true" would only garble the message


@dataclass(frozen=True, repr=False)
class Command:
    """How to start a server that runs as a child process."""

    program: str
    args: list[str]
    env: dict[str, str]
    cwd: str | None
    sandbox: Sandbox | None = None

    def __post_init__(self) -> None:
        for name, value in self.env.items():
            if not isinstance(value, str):
                raise ConfigError(f"env[{name!r}] must be a string, not {type(value).__name__}.")

    def __str__(self) -> str:
        return self.program  # arguments often hold a token or a database's password

    def redact(self, text: str) -> str:
        """`text` without the secrets in the arguments and variables, which servers often print."""
        named = [*self.env.items(), *(p for p in pairwise(self.args) if p[0].startswith("-"))]
        named += [(m[1], m[2]) for word in self.args if (m := _SETTING.fullmatch(word))]
        secrets = [value for name, value in named if may_be_secret(name)]
        passwords = _PASSWORD_IN_URL.findall(" ".join([*self.args, *self.env.values()]))
        return Redactor([*secrets, *passwords], shortest=_SHORTEST_SECRET).redact(text)


@dataclass(frozen=True, repr=False)
class Address:
    """How to reach a server over HTTP."""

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
        """`text` without any header's value, or any part of the URL that could be a key."""
        url = urlsplit(self.url)
        in_query = [value for _, value in parse_qsl(url.query)]
        in_path = [part for part in url.path.split("/") if len(part) >= 16]
        secrets = [*self.headers.values(), *in_query, *in_path, url.password or ""]
        return Redactor(secrets, shortest=_SHORTEST_SECRET).redact(text)
