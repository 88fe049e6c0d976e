"""A request's body as a cassette keeps it, and how two of them are compared."""

from collections.abc import Iterator
from typing import Any

from msgspec import UNSET, Struct

from yoagent._support import jsonio
from yoagent._support.secrets import REDACTED, Redactor, is_secret_field

# In the conversation and in schemas, a field named "key" or "token" is only data.
_DATA_FIELDS = ("messages", "input", "contents", "properties", "$defs")
_CALL_ID_FIELDS = ("tool_call_id", "call_id", "tool_use_id", "toolUseId")
_BESIDE_A_CALL_ID = ("function", "input", "args", "response")
_CACHE_KEY = "prompt_cache_key"  # a hash of the system prompt, whose own difference says more
_EXCERPT = 60


class Difference(Struct, frozen=True):
    """A place where a request is not what was recorded."""

    path: str
    recorded: Any
    sent: Any

    def __str__(self) -> str:
        recorded, sent = _shown(self.recorded), _shown(self.sent)
        pairs = enumerate(zip(recorded, sent, strict=False))
        first = next((i for i, (a, b) in pairs if a != b), min(len(recorded), len(sent)))
        start = max(first - _EXCERPT // 2, 0)
        return f"{self.path}: recorded {_excerpt(recorded, start)}, sent {_excerpt(sent, start)}"


def _shown(value: Any) -> str:
    return "nothing" if value is UNSET else jsonio.encode(value).decode()


def _excerpt(text: str, start: int) -> str:
    end = start + _EXCERPT
    return f"{'...' if start else ''}{text[start:end]}{'...' if end < len(text) else ''}"


def secrets_in(value: Any, *, is_secret: bool = False) -> Iterator[str]:
    """The strings of a request's settings that are under a field named like a secret."""
    if isinstance(value, dict):
        for name, item in value.items():
            if name not in _DATA_FIELDS:
                yield from secrets_in(item, is_secret=is_secret or is_secret_field(name))
    elif isinstance(value, list):
        for item in value:
            yield from secrets_in(item, is_secret=is_secret)
    elif isinstance(value, str) and is_secret:
        yield value


def redacted(value: Any, redactor: Redactor) -> Any:
    if isinstance(value, dict):
        return {redactor.redact(name): redacted(item, redactor) for name, item in value.items()}
    if isinstance(value, list):
        return [redacted(item, redactor) for item in value]
    return redactor.redact(value) if isinstance(value, str) else value


def differences(recorded: Any, sent: Any, path: str = "$") -> Iterator[Difference]:
    """In the order of the request. Call ids are left out: where a server gives none, ours vary."""
    if isinstance(recorded, dict) and isinstance(sent, dict):
        for name in recorded | sent:
            if name != _CACHE_KEY and not _is_call_id(name, sent):
                old, new = recorded.get(name, UNSET), sent.get(name, UNSET)
                yield from differences(old, new, f"{path}.{name}")
    elif isinstance(recorded, list) and isinstance(sent, list):
        for index in range(max(len(recorded), len(sent))):
            old, new = (it[index] if index < len(it) else UNSET for it in (recorded, sent))
            yield from differences(old, new, f"{path}[{index}]")
    elif isinstance(recorded, str) and isinstance(sent, str):
        if not _matches(recorded, sent):
            yield Difference(path, recorded, sent)
    elif recorded != sent or isinstance(recorded, bool) != isinstance(sent, bool):
        yield Difference(path, recorded, sent)


def _is_call_id(name: str, fields: dict[str, Any]) -> bool:
    if name == "id":
        return any(other in fields for other in _BESIDE_A_CALL_ID)
    return name in _CALL_ID_FIELDS


def _matches(recorded: str, sent: str) -> bool:
    """What was redacted matches any text, since CI has other secrets, or none."""
    if REDACTED not in recorded:
        return recorded == sent
    first, *middle, last = recorded.split(REDACTED)
    if not sent.startswith(first):
        return False
    rest = sent[len(first) :]
    for part in middle:
        if part not in rest:
            return False
        rest = rest[rest.index(part) + len(part) :]
    return rest.endswith(last)
