"""Chooses among a spec's servers, and says which of them may be sent credentials."""

import itertools
from collections.abc import Collection, Iterator, Mapping
from typing import Any
from urllib.parse import quote, urljoin, urlsplit

from yoagent import ConfigError
from yoagent._support.http import is_in_the_clear, normal_origin, origin_of
from yoagent.toolkits._openapi._spec import Unusable
from yoagent.toolkits._openapi._values import as_dict, as_list, as_text


def server_url(servers: Any, base: str, chosen: Mapping[str, str]) -> str:
    """The first of `servers` that makes an HTTP address, or its https twin if they list one.

    A relative one is read against `base`.
    """
    templates = [url for server in as_list(servers) or ["/"] for url in _urls(server, chosen)]
    addresses = [address for url in templates if (address := _address(url, base))]
    if not addresses:
        if unfilled := next((url for url in templates if "{" in url), None):
            raise Unusable(
                f"its server {unfilled} has a variable with no value in server_variables"
            )
        raise Unusable("it names no server with a full address")
    first = addresses[0]
    if not is_in_the_clear(first):
        return first
    return next((address for address in addresses if _is_twin(address, first)), first)


def _urls(server: Any, chosen: Mapping[str, str]) -> Iterator[str]:
    """Its URL with the variables filled in, and then with https if a variable offers that."""
    server = server if isinstance(server, dict) else {"url": server}
    variables = {name: as_dict(value) for name, value in as_dict(server.get("variables")).items()}
    defaults = {name: variable.get("default") for name, variable in variables.items()}
    secure = {name: "https" for name, v in variables.items() if "https" in as_list(v.get("enum"))}
    for values in (defaults, defaults | secure):
        url = as_text(server.get("url"))
        for name, value in (values | dict(chosen)).items():
            if value is not None:
                url = url.replace(f"{{{name}}}", str(value))
        yield url


def _address(url: str, base: str) -> str | None:
    if "{" in url:
        return None
    try:
        address = quote(urljoin(base, url), safe="%/:?@[]!$&'()*+,;=")
        origin_of(address)
    except (ConfigError, ValueError):
        return None
    return address


def _is_twin(address: str, plain: str) -> bool:
    ours, theirs = urlsplit(address), urlsplit(plain)
    same_path = ours.path.rstrip("/") == theirs.path.rstrip("/")
    return ours.scheme == "https" and ours.hostname == theirs.hostname and same_path


class Recipients:
    """Where credentials may go: to the API's own origin, and to hosts that the caller names.

    Over plain http they go only to loopback, or to a `base_url` that the caller gave.
    """

    def __init__(self, home: str, hosts: str | Collection[str], base_url: str | None) -> None:
        hosts = [hosts] if isinstance(hosts, str) else hosts
        self._origins = {normal_origin(home), *itertools.chain.from_iterable(map(_origins, hosts))}
        self._given = normal_origin(base_url) if base_url else None

    def is_exposed(self, url: str) -> bool:
        """Whether a credential would travel in the clear without the caller having chosen so."""
        return is_in_the_clear(url) and normal_origin(url) != self._given

    def objection(self, url: str) -> str | None:
        """Why `url` gets no credentials, if so."""
        if self.is_exposed(url):
            return f"it is served by {origin_of(url)}, over plain http"
        if normal_origin(url) not in self._origins:
            return f"it is served by {origin_of(url)}. Name that in credential_hosts to allow it"
        return None


def _origins(host: str) -> list[str]:
    if "*" in host:
        raise ConfigError(f"credential_hosts takes no wildcard, as in {host!r}. Name each host.")
    urls = [host] if "://" in host else [f"https://{host}", f"http://{host}"]
    return [normal_origin(origin_of(url)) for url in urls]
