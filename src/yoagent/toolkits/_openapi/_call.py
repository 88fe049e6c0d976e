"""Sends an operation's request, and words the reply for the model."""

import asyncio
import re
from contextlib import suppress
from typing import Any, NamedTuple

from yoagent import NetworkError, ToolContext, ToolError, ToolResult
from yoagent.toolkits._imported import Json
from yoagent.toolkits._openapi._auth import Credential
from yoagent.toolkits._openapi._http import Reply, exchange, shown_url
from yoagent.toolkits._openapi._oauth import OAuthClient
from yoagent.toolkits._openapi._operation import Draft, Operation
from yoagent.toolkits._openapi._secrets import Secrets
from yoagent.toolkits._openapi._styles import escape
from yoagent.transport import Request, Transport

_ACCEPT = "application/json, */*;q=0.8"
_USEFUL_HEADERS = ("location", "link", "retry-after")
_BINARY_TYPE = re.compile(r"(image/(?!svg)|audio/|video/|font/|application/(pdf|g?zip))")


class Client(NamedTuple):
    """What the tools of one spec share."""

    transport: Transport
    secrets: Secrets
    timeout: float
    max_response_bytes: int


class Call:
    def __init__(
        self,
        client: Client,
        method: str,
        server: str,
        operation: Operation,
        credentials: list[Credential],
    ) -> None:
        self._client = client
        self._method = method
        base, _, self._server_query = server.partition("?")
        self._base = base.rstrip("/")
        self._operation = operation
        self._credentials = credentials

    async def __call__(self, arguments: Json, context: ToolContext[Any]) -> ToolResult:
        client, draft = self._client, self._operation.draft(arguments)
        url = shown_url(self._base) + draft.path + "?" * bool(draft.query) + "&".join(draft.query)
        title = f"{self._method} {url}"
        try:
            async with asyncio.timeout(client.timeout):
                reply = await self._send(draft)
                if reply.status == 401 and self._forget_tokens():
                    reply = await self._send(draft)
        except TimeoutError:
            problem = f"No complete answer within {client.timeout:g} s. It may have taken effect."
        except NetworkError as error:
            problem = str(error)
        else:
            head = [f"{title} → {reply.status}"]
            head += [f"{n}: {text}" for n in _USEFUL_HEADERS if (text := reply.headers.get(n))]
            text = client.secrets.redact("\n".join(head), is_data=True)
            text += "\n\n" + self._body_of(reply)
            failed = reply.status >= 300
            return ToolResult(text.rstrip(), metadata={"status": reply.status}, is_error=failed)
        raise ToolError(client.secrets.redact(f"{title} failed. {problem}"))

    async def _send(self, draft: Draft) -> Reply:
        headers = {"accept": _ACCEPT} | draft.headers
        query = [*filter(None, [self._server_query]), *draft.query]
        cookies = [*filter(None, [headers.get("cookie")]), *draft.cookies]
        for credential in self._credentials:
            (location, name), value = credential.slot, await credential.value()
            if location == "query":
                query.append(f"{escape(name)}={escape(value)}")
            elif location == "cookie":
                cookies.append(f"{name}={value}")
            elif not (name == "content-type" and "boundary=" in headers.get(name, "")):
                headers[name] = value
        if cookies:
            headers["cookie"] = "; ".join(cookies)
        url = self._base + draft.path + "?" * bool(query) + "&".join(query)
        request = Request(method=self._method, url=url, headers=headers, body=draft.body)
        # Past the limit by enough to recognise a secret that lies across it.
        limit = self._client.max_response_bytes + self._client.secrets.longest + 1
        return await exchange(self._client.transport, request, limit)

    def _forget_tokens(self) -> bool:
        """Whether there was one, which the server may have revoked."""
        had_one = False
        for _, source, scope in self._credentials:
            if isinstance(source, OAuthClient):
                source.forget(scope)
                had_one = True
        return had_one

    def _body_of(self, reply: Reply) -> str:
        limit, kind = self._client.max_response_bytes, reply.headers.get("content-type", "").lower()
        is_cut, charset = len(reply.body) > limit, "utf-8"
        if stated := re.search(r'charset="?([\w-]+)', kind):
            with suppress(LookupError, UnicodeError):
                b" ".decode(stated[1], "replace")
                charset = stated[1]
        text = reply.body.decode(charset, "replace")
        if text and (_BINARY_TYPE.match(kind) or "\0" in text):
            size = f"Over {limit}" if is_cut else len(reply.body)
            return f"[{size} bytes of {kind.partition(';')[0] or 'binary data'}, not shown.]"
        end = len(reply.body[:limit].decode(charset, "ignore")) if is_cut else None
        text = self._client.secrets.redact(text, end, is_data=reply.status < 300)
        if not is_cut:
            return text
        return f"{text}\n[Cut at {limit} bytes. Ask for less, with a filter or a smaller page.]"
