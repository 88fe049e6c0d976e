"""Puts the caller's credentials where the spec's security schemes want them."""

from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote, urljoin, urlsplit

from yoagent import ConfigError
from yoagent._support.http import origin_of
from yoagent._support.secrets import may_be_secret
from yoagent.toolkits._imported import Json
from yoagent.toolkits._openapi._http import CONTROL_CHARACTER, HEADER_NAME
from yoagent.toolkits._openapi._oauth import OAuthClient, basic
from yoagent.toolkits._openapi._operation import Slot
from yoagent.toolkits._openapi._secrets import Secrets
from yoagent.toolkits._openapi._servers import Recipients
from yoagent.toolkits._openapi._spec import Spec, Unusable
from yoagent.toolkits._openapi._values import as_dict, as_list, as_text
from yoagent.transport import Transport

AuthOption = str | Mapping[str, str | tuple[str, str]] | None

_AUTHORIZATION = ("header", "authorization")
_SCHEMES_POINTER = "#/components/securitySchemes/"


class Credential(NamedTuple):
    slot: Slot
    source: str | OAuthClient
    scope: str = ""

    async def value(self) -> str:
        if isinstance(self.source, str):
            return self.source
        return f"Bearer {await self.source.token(self.scope)}"

    def __repr__(self) -> str:
        return f"Credential({self.slot})"


class Auth:
    """The credentials and the fixed headers: all that the caller, not the model, fills in."""

    def __init__(
        self,
        spec: Spec,
        given: AuthOption,
        headers: Mapping[str, str],
        *,
        base_url: str,
        token_url: str | None,
        recipients: Recipients,
        transport: Transport,
    ) -> None:
        self.secrets = Secrets()
        self._recipients = recipients
        self._base_url, self._token_url, self._transport = base_url, token_url, transport
        if (address := urlsplit(base_url)).username:
            basic(unquote(address.username), unquote(address.password or ""), self.secrets)
        for key, value in parse_qsl(address.query):
            if may_be_secret(key):
                self.secrets.add(value, key)
        self._fixed = self._from_headers(headers)
        try:
            schemes = spec.security_schemes() if given else {}
        except Unusable as error:
            raise ConfigError(f"{spec.name} has no readable security schemes: {error}.") from None
        names = ", ".join(schemes) or "none"
        if isinstance(given, str):
            if len(schemes) > 1:
                raise ConfigError(f"Pass auth as a dict: the spec has several schemes ({names}).")
            schemes = schemes or {"bearer": {"type": "http"}}
            given = dict.fromkeys(schemes, given)
        self._declared = set(schemes)
        self._by_scheme: dict[str, Credential] = {}
        for name, secret in (given or {}).items():
            if name not in schemes:
                raise ConfigError(f"auth names the scheme {name!r}, but the spec has: {names}.")
            text = ":".join(secret) if isinstance(secret, tuple) else secret
            if not isinstance(text, str) or not text.strip():
                raise ConfigError(f"The credential for {name!r} is empty or not text.")
            try:
                scheme = spec.resolve(schemes[name])
                self._by_scheme[name] = self._from_scheme(scheme, _one_line(text, repr(name)))
            except Unusable as error:
                raise ConfigError(f"The security scheme {name!r} is unusable: {error}.") from None
        if recipients.is_exposed(base_url) and (given or any(map(may_be_secret, headers))):
            raise ConfigError(
                f"{spec.name} offers only plain http, at {origin_of(base_url)}, where anyone on "
                "the way could read the credentials. Pass base_url: the API's https address, or "
                "this one to accept that."
            )
        self.filled = {c.slot for c in (*self._fixed, *self._by_scheme.values())}

    def credentials_for(self, security: Any, hidden: list[Slot]) -> list[Credential]:
        """`security` is None if the spec says nowhere who needs what. Then all are sent."""
        options = [dict.fromkeys(self._by_scheme)] if security is None else as_list(security)
        options = [_scopes_by_scheme(option) for option in options]
        named = {name for option in options for name in option}
        if named and not named & self._declared:  # it wants some, by a name that means nothing
            options = [dict.fromkeys(self._by_scheme)]

        def fit(option: Json) -> tuple[bool, bool]:
            held = [name in self._by_scheme for name in option]
            return any(held), all(held)  # a fixed header may stand for the missing part

        chosen = [
            credential for credential in self._by_scheme.values() if credential.slot in hidden
        ]
        for name, scopes in max(options, key=fit, default={}).items():
            if name in self._by_scheme:
                scope = " ".join(map(str, as_list(scopes)))
                known = self._by_scheme[name]
                chosen.append(Credential(known.slot, known.source, scope))
        return list({credential.slot: credential for credential in self._fixed + chosen}.values())

    def _from_headers(self, headers: Mapping[str, str]) -> list[Credential]:
        fixed = []
        for name, value in headers.items():
            if not HEADER_NAME.fullmatch(name):
                raise ConfigError("A name in custom_headers has a space, a colon or the like.")
            name, value = name.lower(), _one_line(str(value), f"the header {name}")
            if name == "cookie":
                for key, _, text in (cookie.strip().partition("=") for cookie in value.split(";")):
                    fixed += [Credential(("cookie", key), text)] if key else []
                    self.secrets.add(text, key)
            else:
                fixed.append(Credential(("header", name), value))
                if may_be_secret(name):
                    self.secrets.add(value, name)
        return fixed

    def _from_scheme(self, scheme: Json, secret: str) -> Credential:
        kind, word = as_text(scheme.get("type")).lower(), as_text(scheme.get("scheme")).lower()
        if "basic" not in (kind, word):
            self.secrets.add(secret, as_text(scheme.get("name")))
        if kind == "apikey":
            location, name = as_text(scheme.get("in")).lower(), as_text(scheme.get("name"))
            if location not in ("header", "query", "cookie") or not name:
                raise Unusable("it does not say where the key goes")
            return Credential((location, name.lower() if location == "header" else name), secret)
        if "basic" in (kind, word):
            if ":" not in secret:
                raise Unusable("it needs a credential of the form user:password")
            user, _, password = secret.partition(":")
            return Credential(_AUTHORIZATION, basic(user, password, self.secrets))
        if kind == "mutualtls" or word == "digest":
            raise Unusable(f"{word or kind} needs a transport of your own")
        flow = as_dict(as_dict(scheme.get("flows")).get("clientCredentials"))
        url = self._token_url or as_text(flow.get("tokenUrl"))
        if kind in ("oauth2", "openidconnect") and url and ":" in secret:
            url = urljoin(f"{self._base_url}/", url)
            origin = origin_of(url)
            if not self._token_url and self._recipients.is_exposed(url):
                raise Unusable(
                    f"its tokens come over plain http, from {origin}. Pass token_url: an https "
                    "address, or this one to accept that"
                )
            client = OAuthClient(url, secret, self._transport, self.secrets)
            return Credential(_AUTHORIZATION, client)
        word = word.title() if kind == "http" and word else "Bearer"
        has_word = secret.lower().startswith(f"{word.lower()} ")
        return Credential(_AUTHORIZATION, secret if has_word else f"{word} {secret}")


def _scopes_by_scheme(requirement: Any) -> Json:
    """Since OpenAPI 3.2, a requirement may name a scheme by a reference to it."""
    given = {requirement: []} if isinstance(requirement, str) else as_dict(requirement)
    return {name.rpartition(_SCHEMES_POINTER)[2]: scopes for name, scopes in given.items()}


def _one_line(secret: str, owner: str) -> str:
    if CONTROL_CHARACTER.search(secret := secret.strip()):
        raise ConfigError(f"The value for {owner} holds a line break or a control character.")
    return secret
