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
    whole = merged(body, extra)
    for path in _TOOL_LISTS:
        own, given = _at(body, path), _at(whole, path)
        if own is None or given is own:
            continue
        if not (given and isinstance(given, list | tuple)):
            raise ConfigError(
                f"`extra_body` would remove the agent's tools ({'.'.join(path)}). "
                'Leave that key out. To have no tool called, pass tool_choice="none".'
            )
        _at(whole, path[:-1])[path[-1]] = [*msgspec.json.decode(jsonio.encode(own)), *given]
    return whole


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
