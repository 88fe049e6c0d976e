"""One user's login to one server, on the SDK's OAuth client.

The SDK discovers, registers, refreshes and asks for more scope, and sends a token only to the
address that it was issued for. This gives it our settings and network, and words its failures.
"""

import asyncio
import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from typing import Any

import httpx2
from mcp.client import oauth as sdk

from yoagent import ConfigError
from yoagent._support.awaitables import resolved
from yoagent._support.http import is_loopback, origin_of
from yoagent._support.secrets import Redactor
from yoagent.toolkits._mcp._oauth import McpOAuth
from yoagent.toolkits._mcp._web_client import web_client

_REQUEST_SECONDS = 30.0
_SHORTEST_TOKEN = 8  # a shorter one would be found in ordinary data

Pause = Callable[[], AbstractContextManager[object]]


class Login:
    def __init__(self, options: McpOAuth, url: str, name: str) -> None:
        self._options, self._url, self._name = options, url, name
        self._store = _store(options)
        self.is_declined = False
        """Whether the user was shown the latest login, and did not finish it."""
        self._settings: sdk.ServerSettings | None = None
        self._user_auth()  # so that bad settings are refused here
        self._secrets = Redactor([options.client_secret or ""], shortest=_SHORTEST_TOKEN)

    def auth(self, pause: Pause = nullcontext, scopes: Sequence[str] = ()) -> sdk.UserAuth:
        """What authorises requests. `pause` is held while the user logs in."""
        steps = _Steps(scopes)

        async def log_in(auth: sdk.UserAuth, challenge: sdk.Challenge | None) -> None:
            self.is_declined = True
            with pause():
                await self._log_in(auth, challenge, steps)
            self.is_declined = False

        handler = log_in if self._options.on_login else None
        return self._user_auth(
            authorization_handler=handler, server_settings=self._find_settings, steps=steps
        )

    async def log_in(self, scopes: Sequence[str]) -> None:
        with self._as_config_error():
            if self._options.grant != "authorization_code":
                await self.auth().refresh()
            elif self._options.on_login:
                await self.auth(scopes=scopes).authorize()
            else:
                raise ConfigError("To log in, give McpOAuth an `on_login` that shows the address.")

    async def log_out(self) -> bool:
        """Whether there were tokens. They are deleted even if the server cannot revoke them."""
        with self._as_config_error():
            is_users = self._options.grant == "authorization_code"  # theirs need no discovery
            stored = self._user_auth() if is_users else self.auth()
            had_tokens = await stored.get_tokens() is not None
            await self.auth().delete_tokens()
            return had_tokens

    async def note_token(self, request: httpx2.Request) -> None:
        """Learn each token as it is sent, so that it can be hidden if the server repeats it."""
        self._secrets.add(request.headers.get("authorization", "").removeprefix("Bearer "))

    def redact(self, text: str) -> str:
        return self._secrets.redact(text)

    def explain(self, error: sdk.OAuthError) -> str:
        """A sentence that follows the server's name. The server's own words are left out."""
        while error.reason == "server_settings_failed" and error.__cause__:
            if not isinstance(error.__cause__, sdk.OAuthError):
                return self.redact(f"has unusable OAuth settings: {error.__cause__}.")
            error = error.__cause__
        if isinstance(error, sdk.AuthorizationRequiredError):
            is_for_scope = error.reason == "insufficient_scope" and error.challenge
            scopes = error.challenge.scopes if error.challenge and is_for_scope else ()
            need = f"a login with more scope ({' '.join(scopes)})" if scopes else "a login"
            return f"needs {need}. {self._hint(scopes)}"
        if isinstance(error, sdk.PreRegistrationRequiredError):
            return (
                f"takes only clients that are registered beforehand. Register one at {error.issuer}"
                " and give its client id and redirect URI in the server's OAuth settings."
            )
        if isinstance(error, sdk.AuthorizationFailedError) and error.reason == "expired":
            return f"got no login within {self._options.login_timeout:g} s. Try again."
        if error.reason == "application_error" and isinstance(error.__cause__, ConfigError):
            hint = self._hint(()) if self._options.login_hint else ""
            return f"needs a login. {error.__cause__} {hint}".rstrip()
        told = str(error).rstrip(".")
        if error.reason == "network_error" and error.__cause__:
            told += f" ({error.__cause__!s:.200})" if str(error.__cause__) else ""
        # Until then the SDK repeats this error without asking, even if the server is back.
        wait = f" Try again in {math.ceil(error.retry_after)} s." if error.retry_after else ""
        return self.redact(f"could not be logged in to: {told}.{wait}")

    def _hint(self, scopes: Sequence[str]) -> str:
        if self._options.login_hint:
            return self._options.login_hint(self._name, scopes)
        return "Pass `oauth=McpOAuth(on_login=...)`, with a function that shows the login address."

    @contextmanager
    def _as_config_error(self) -> Iterator[None]:
        try:
            yield
        except sdk.OAuthError as error:
            raise ConfigError(f"The MCP server {self._name} {self.explain(error)}") from None

    async def _log_in(
        self, auth: sdk.UserAuth, challenge: sdk.Challenge | None, steps: "_Steps"
    ) -> None:
        options = self._options

        async def show(_shortcut: str = "") -> object:
            assert options.on_login
            return await resolved(options.on_login(steps.address))

        if options.redirect_uri is None or is_loopback(options.redirect_uri):
            timeout = options.login_timeout
            await sdk.authorize_in_browser(auth, challenge, open_url=show, timeout=timeout)
            return
        await auth.start_authorization(challenge)
        try:
            async with asyncio.timeout(options.login_timeout):
                came_back_to = await show()
        except TimeoutError:
            raise sdk.AuthorizationFailedError(reason="expired") from None
        if not isinstance(came_back_to, str):
            raise ConfigError("`on_login` must return the address that the browser came back to.")
        await auth.finish_authorization(came_back_to)

    def _user_auth(self, **more: Any) -> sdk.UserAuth:
        try:
            return sdk.OAuthApp(
                self._options.client_name,
                store=self._store,
                client_metadata_url=self._options.client_metadata_url,
                http_client_factory=lambda: web_client(timeout=_REQUEST_SECONDS),
                **more,
            ).auth(self._url, user_id=self._options.user)
        except ValueError as error:
            raise ConfigError(
                f"The OAuth settings of {self._name} are unusable: {error}."
            ) from None

    async def _find_settings(self, context: sdk.AuthContext) -> sdk.ServerSettings:
        options = self._options
        if self._settings is None:
            issuer, suggested = options.issuer, ()
            if not issuer and (options.client_id or options.grant != "authorization_code"):
                issuer, suggested = await self._issuer_and_scopes()
            self._settings = _settings(options, issuer, suggested)
        return self._settings

    async def _issuer_and_scopes(self) -> tuple[str, Any]:
        """Stored tokens come first, so that the server cannot later send a secret elsewhere."""
        anonymous = self._user_auth(steps=_Steps(()))
        if tokens := await anonymous.get_tokens():
            return tokens.authorization_server.issuer, tokens.requested_scopes
        found = await anonymous.discover()
        return found.authorization_server.issuer, found.scopes


class _Steps(sdk.OAuthSteps):
    """Our changes to a login. Its address is noted since the SDK shows only a local shortcut."""

    def __init__(self, more_scopes: Sequence[str]) -> None:
        self._more_scopes = more_scopes
        self.address = ""

    async def discover(self, ctx: sdk.StepContext, /) -> sdk.Discovery:
        """Under protocol 2025-03-26, metadata is at the server's root whatever its issuer's path.

        That is taken only from the server's own origin, under whose name the tokens are then kept.
        """
        try:
            return await super().discover(ctx)
        except sdk.OAuthError as error:
            if error.reason != "issuer_mismatch":
                raise
            lenient = replace(ctx.settings, skip_issuer_metadata_validation=True)
            found = await super().discover(replace(ctx, settings=lenient))
            if found.authorization_server.issuer != origin_of(ctx.server_url):
                raise
            return found

    async def select_scopes(self, ctx: sdk.StepContext, discovery: sdk.Discovery, /) -> list[str]:
        usual = await super().select_scopes(ctx, discovery)
        return list(dict.fromkeys([*usual, *self._more_scopes]))

    async def start_authorization(self, *args: Any, **params: Any) -> sdk.PendingAuthorization:
        pending = await super().start_authorization(*args, **params)
        self.address = pending.url
        return pending


def _store(options: McpOAuth) -> sdk.OAuthStore:
    if isinstance(options.store, str | os.PathLike):
        return sdk.FileOAuthStore(os.fspath(options.store), encryption_key=None)
    return sdk.InMemoryOAuthStore() if options.store is None else options.store


def _settings(options: McpOAuth, issuer: str | None, scopes: Sequence[str]) -> sdk.ServerSettings:
    client = None
    if options.client_id and issuer:
        client = sdk.RegisteredClient(
            issuer=issuer,
            client_id=options.client_id,
            client_secret=options.client_secret,
            assertion_provider=options.client_assertion,
        )
    grant = options.grant if callable(options.grant) else None
    if options.grant == "client_credentials":
        grant = sdk.client_credentials
    return sdk.ServerSettings(
        client=client,
        issuer=options.issuer,
        grant=grant,
        scopes=scopes if grant and options.scopes is None else options.scopes,
        redirect_uri=options.redirect_uri,
        allow_fixed_redirect_uri=options.redirect_uri is not None,  # it was registered as it is
    )
