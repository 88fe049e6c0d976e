"""Merges a model's `extra_body` into a request."""

from collections.abc import Mapping
from typing import Any

import msgspec

from yoagent._support import jsonio
from yoagent.errors import ConfigError
from yoagent.providers._base import Json

_TOOL_LISTS = (("tools",), ("toolConfig", "tools"))


def with_extra_body(body: Json, extra: Json) -> Json:
    """The body with `extra` merged in. Tools in `extra` are added to the request's own."""
    result = merged(body, extra)
    for path in _TOOL_LISTS:
        tools, extra_tools = _at(body, path), _at(result, path)
        if tools is None or extra_tools is tools:
            continue
        if not (extra_tools and isinstance(extra_tools, list | tuple)):
            raise ConfigError(
                f"`extra_body` would remove the agent's tools ({'.'.join(path)}). "
                'Leave that key out. To have no tool called, pass tool_choice="none".'
            )
        plain_tools = msgspec.json.decode(jsonio.encode(tools))  # they may be encoded already
        _at(result, path[:-1])[path[-1]] = [*plain_tools, *extra_tools]
    return result


def merged(body: Json, extra: Mapping[str, Any]) -> Json:
    """A copy of `body` with `extra` merged in, key by key. A value of None removes a key."""
    body = dict(body)
    for key, value in extra.items():
        if value is None:
            body.pop(key, None)
        elif isinstance(value, dict) and isinstance(body.get(key), dict):
            body[key] = merged(body[key], value)
        else:
            body[key] = value
    return body


def _at(value: Any, path: tuple[str, ...]) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value
