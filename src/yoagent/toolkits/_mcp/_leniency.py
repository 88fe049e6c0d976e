"""The SDK refuses a whole reply for one odd part. This lets the other parts through.

It stands between the SDK and its transport, whose two streams are a stable interface. Every
message from the server passes here, so this is also where an echoed login token is taken out.
"""

from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any, Self

from mcp import types
from mcp.shared.message import SessionMessage
from pydantic import TypeAdapter, ValidationError

from yoagent._support import jsonio
from yoagent._support.json_schema import properties_of

Json = dict[str, Any]
Redact = Callable[[str], str]

AS_SENT = "yoagent/as-sent"
"""The key in a listed tool's `_meta` of the server's own definition."""

_BLOCK: TypeAdapter[types.ContentBlock] = TypeAdapter(types.ContentBlock)


@asynccontextmanager
async def lenient(
    transport: AbstractAsyncContextManager[Any], redact: Redact | None
) -> AsyncIterator[Any]:
    async with transport as (incoming, outgoing):
        methods: dict[str, str] = {}  # of the requests that await a reply, by id
        yield _Incoming(incoming, methods, redact), _Outgoing(outgoing, methods)


class _Stream:
    def __init__(self, inner: Any, methods: dict[str, str]) -> None:
        self._inner, self._methods = inner, methods

    async def aclose(self) -> None:
        await self._inner.aclose()

    async def __aenter__(self) -> Self:
        await self._inner.__aenter__()
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self._inner.__aexit__(*exc_info)


class _Outgoing(_Stream):
    async def send(self, item: SessionMessage, /) -> None:
        if isinstance(item.message, types.JSONRPCRequest):
            self._methods[str(item.message.id)] = item.message.method
        await self._inner.send(item)


class _Incoming(_Stream):
    def __init__(self, inner: Any, methods: dict[str, str], redact: Redact | None) -> None:
        super().__init__(inner, methods)
        self._redact = redact

    @property
    def last_context(self) -> object:
        return getattr(self._inner, "last_context", None)

    async def receive(self) -> object:
        return self._mended(await self._inner.receive())

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> object:
        return self._mended(await anext(self._inner))

    def _mended(self, item: object) -> object:
        if not isinstance(item, SessionMessage):
            return item
        message = item.message
        if self._redact:
            _hide_tokens(message, self._redact)
        if isinstance(message, types.JSONRPCResponse | types.JSONRPCError):
            method = self._methods.pop(str(message.id), "")
            if isinstance(message, types.JSONRPCResponse):
                message.result = _acceptable(method, message.result)
        return item


def _hide_tokens(message: types.JSONRPCMessage, redact: Redact) -> None:
    if isinstance(message, types.JSONRPCResponse):
        message.result = _redacted(message.result, redact)
    elif isinstance(message, types.JSONRPCError):
        message.error.message = redact(message.error.message)
    elif message.params:
        message.params = _redacted(message.params, redact)


def _redacted(value: Any, redact: Redact) -> Any:
    if isinstance(value, dict):
        return {redact(key): _redacted(item, redact) for key, item in value.items()}
    if isinstance(value, list):
        return [_redacted(item, redact) for item in value]
    return redact(value) if isinstance(value, str) else value


def _acceptable(method: str, result: Json) -> Json:
    if method == "tools/list" and isinstance(result.get("tools"), list):
        tools = [_stand_in(tool) for tool in result["tools"] if isinstance(tool, dict)]
        return result | {"tools": tools}
    if method == "tools/call" and result.get("resultType", "complete") == "complete":
        content = result.get("content") or []
        blocks = content if isinstance(content, list) else [content]
        return result | {"content": [_known(block) for block in blocks]}
    return result


def _stand_in(tool: Json) -> Json:
    """The SDK needs only the properties, some of which it must copy to HTTP headers."""
    given = properties_of(tool.get("inputSchema"))
    properties = {name: value for name, value in given.items() if isinstance(value, dict)}
    return {
        "name": tool.get("name"),
        "inputSchema": {"type": "object", "properties": properties},
        "_meta": {AS_SENT: tool},
    }


def _known(block: object) -> object:
    try:
        _BLOCK.validate_python(block)
    except ValidationError:
        return {"type": "text", "text": jsonio.encode(block).decode()}
    return block
