"""The proxy and the certificate authorities that the environment asks for.

This imports `ssl`, which is slow to load and which WebAssembly lacks, so import it on use.
"""

import functools
import os
import ssl
import urllib.request
from urllib.parse import urlsplit

from yoagent._support.http import is_loopback
from yoagent.errors import ConfigError

_PROXY_VARIABLES = [f"{kind}_proxy" for kind in ("http", "https", "all", "no")]
_PROXY_VARIABLES += [name.upper() for name in _PROXY_VARIABLES]


def proxy_for(origin: str) -> str | None:
    """The URL of the HTTP proxy to reach `origin` through, or None to connect directly."""
    if is_loopback(origin):
        return None
    return _find_proxy(origin, *map(os.environ.get, _PROXY_VARIABLES))


def tls_context() -> ssl.SSLContext:
    """A shared context that trusts the system's authorities, or those in `SSL_CERT_*`."""
    return _load_authorities(*authority_variables())


def authority_variables() -> tuple[str | None, str | None]:
    """The values that decide what a default context, made now, would trust."""
    return os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")


# Both look-ups are slow. The variables are arguments only so that a change is noticed.
@functools.lru_cache(maxsize=256)
def _find_proxy(origin: str, *_variables: str | None) -> str | None:
    scheme, _, host = origin.partition("://")
    proxies = urllib.request.getproxies()
    proxy = proxies.get(scheme) or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass(host):
        return None
    if "://" not in proxy:
        return f"http://{proxy}"
    if not proxy.lower().startswith(("http://", "https://")):
        variable = f"{scheme if scheme in proxies else 'all'}_proxy".upper()
        raise ConfigError(
            f"{variable} names a {proxy.partition('://')[0]} proxy, and only HTTP proxies work. "
            f"Change it, or add {urlsplit(origin).hostname} to NO_PROXY."
        )
    return proxy


@functools.lru_cache(maxsize=4)
def _load_authorities(*_variables: str | None) -> ssl.SSLContext:
    return ssl.create_default_context()
