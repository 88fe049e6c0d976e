"""OAuth2 client credentials: gets access tokens, and keeps them while they last."""

import asyncio
import base64
import math
import time
from urllib.parse import quote_plus, urlencode

import msgspec

from yoagent import ToolError
from yoagent.toolkits._openapi._http import Reply, exchange, shown_url
from yoagent.toolkits._openapi._secrets import Secrets
from yoagent.transport import Request, Transport

_MAX_REPLY = 2**16
_MARGIN = 30.0  # seconds. A token must not run out between here and the server.


class _Token(msgspec.Struct):
    access_token: str
    expires_in: float | None = None


def basic(user: str, password: str, secrets: Secrets) -> str:
    header = f"Basic {base64.b64encode(f'{user}:{password}'.encode()).decode()}"
    secrets.add(header)
    secrets.add(f"{user}:{password}")
    if len(password) <= 1:  # `key:` and `key:X` are common
        secrets.add(user)
    elif password != user:  # a user's name is data
        secrets.add(password)
    return header


class OAuthClient:
    def __init__(self, url: str, credential: str, transport: Transport, secrets: Secrets) -> None:
        self._url = url
        self._id, _, self._secret = credential.partition(":")
        self._transport = transport
        self._secrets = secrets
        self._tokens: dict[str, tuple[str, float]] = {}
        self._queues: dict[asyncio.AbstractEventLoop, asyncio.Lock] = {}
        secrets.add(self._secret)

    async def token(self, scope: str) -> str:
        loop = asyncio.get_running_loop()
        async with self._queues.setdefault(loop, asyncio.Lock()):  # parallel calls ask once
            try:
                held = self._tokens.get(scope)
                if held is None or held[1] <= time.time():
                    held = self._tokens[scope] = await self._fetch(scope)
                return held[0]
            finally:
                self._queues.pop(loop, None)

    def forget(self, scope: str) -> None:
        self._tokens.pop(scope, None)

    async def _fetch(self, scope: str) -> tuple[str, float]:
        form = {"grant_type": "client_credentials"} | ({"scope": scope} if scope else {})
        header = basic(quote_plus(self._id), quote_plus(self._secret), self._secrets)
        reply = await self._post(form, {"authorization": header})
        if reply.status in (400, 401, 403):  # some servers look for the client only in the form
            reply = await self._post(form | {"client_id": self._id, "client_secret": self._secret})
        try:
            token = msgspec.json.decode(reply.body, type=_Token, strict=False)
        except msgspec.DecodeError:
            # A success that we cannot read may hold a token that we cannot redact.
            said = reply.body.decode(errors="replace") if reply.status >= 400 else ""
            raise ToolError(
                f"{shown_url(self._url)} gave no access token (status {reply.status}). "
                + self._secrets.redact(said, 500)
            ) from None
        self._secrets.add(token.access_token)
        return token.access_token, time.time() + (token.expires_in or math.inf) - _MARGIN

    async def _post(self, form: dict[str, str], headers: dict[str, str] | None = None) -> Reply:
        kinds = {"content-type": "application/x-www-form-urlencoded", "accept": "application/json"}
        body = urlencode(form).encode()
        request = Request(url=self._url, headers=kinds | (headers or {}), body=body)
        return await exchange(self._transport, request, _MAX_REPLY)
