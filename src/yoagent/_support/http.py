"""Small HTTP helpers that work on every platform. Proxies and TLS are in `network.py`."""

import functools
from typing import Protocol
from urllib.parse import urlsplit

from yoagent.errors import ConfigError

_DEFAULT_PORTS = {"http": 80, "https": 443}


class Readable(Protocol):
    """A response body that arrives in chunks."""

    async def read(self) -> bytes:
        """The next chunk, or `b""` at the end."""


@functools.lru_cache(maxsize=32)
def origin_of(url: str) -> str:
    """Scheme, host and port: the part of an address that is safe to show.

    Raises `ConfigError` if `url` is not an HTTP address.
    """
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        base, _, query = url.partition("?")
        # With an @ after the ?, there is no telling which part is a password.
        shown = "The URL" if "@" in query else repr(base.rpartition("@")[2])
        raise ConfigError(f"{shown} is no HTTP address. Write it as http(s)://host[:port]/path.")
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"


@functools.lru_cache(maxsize=32)
def normal_origin(url: str) -> str:
    """An origin in one spelling, for comparing: in lower case, and with no default port.

    Text that is no HTTP address comes back as it is, so it equals only itself.
    """
    try:
        parts = urlsplit(origin_of(url.strip()))
    except ConfigError:
        return url
    host = f"[{parts.hostname}]" if ":" in str(parts.hostname) else parts.hostname
    is_default = parts.port in (None, _DEFAULT_PORTS[parts.scheme])
    return f"{parts.scheme}://{host}" + ("" if is_default else f":{parts.port}")


@functools.lru_cache(maxsize=256)
def is_loopback(url: str) -> bool:
    """Whether `url` names this machine, by its address or as `localhost`."""
    import ipaddress  # not at the top, since `import yoagent` loads this module

    host = urlsplit(url).hostname or ""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    return address.is_loopback or address.is_unspecified


def is_in_the_clear(url: str) -> bool:
    """Whether a request to `url` would cross a network unencrypted."""
    origin = origin_of(url)
    return origin.startswith("http:") and not is_loopback(origin)


async def read_at_most(response: Readable, limit: int) -> bytes:
    """The body's first `limit` bytes."""
    body = bytearray()
    while len(body) < limit and (chunk := await response.read()):
        body += chunk
    return bytes(body[:limit])
