"""The SDK refuses a whole reply for one odd part. This lets the other parts through."""

from collections.abc import Awaitable, Callable
from typing import Any

from mcp import types
from pydantic import TypeAdapter, ValidationError

from yoagent._support import jsonio
from yoagent._support.json_schema import properties_of

Json = dict[str, Any]

AS_SENT = "yoagent/as-sent"
"""The key in a listed tool's `_meta` of the server's own definition."""

_BLOCK: TypeAdapter[types.ContentBlock] = TypeAdapter(types.ContentBlock)


async def be_lenient(message: Any, call_next: Callable[[Any], Awaitable[Json]]) -> Json:
    result = await call_next(message)
    if message.method == "tools/list" and isinstance(result.get("tools"), list):
        return result | {"tools": [_stand_in(tool) for tool in result["tools"]]}
    if message.method == "tools/call" and result.get("resultType", "complete") == "complete":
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
