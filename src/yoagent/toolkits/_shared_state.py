"""`SharedState`: values that agents pass to each other by key."""

import threading
from collections.abc import Iterator, MutableMapping, Sequence
from typing import Any, Literal

from yoagent import ConfigError, RunContext, Tool, ToolError, Toolset, tool
from yoagent.toolkits._paging import Offset, page

_MAX_KEY_CHARACTERS = 256


class SharedState(Toolset, MutableMapping[str, str]):
    """A mapping of strings. In `tools=`, it is the `shared_state` tool.

    A write past `max_bytes` raises `ValueError` and changes nothing. Safe from any thread.

    Args:
        store: Your own mapping to keep the values in, such as a `shelve`. By default, memory.
        max_bytes: The most that all keys and values may take together, as UTF-8.
    """

    def __init__(
        self, store: MutableMapping[str, str] | None = None, *, max_bytes: int = 10_000_000
    ) -> None:
        if max_bytes < 1:
            raise ConfigError(f"max_bytes must be positive, not {max_bytes}.")
        self._store = {} if store is None else store
        self._max_bytes = max_bytes
        self._lock = threading.Lock()
        self._measure()
        self._tools = [tool(self._act, name="shared_state")]

    @property
    def is_in_memory(self) -> bool:
        """Whether its values are in a plain dict, which no other process sees."""
        return type(self._store) is dict

    def __getitem__(self, key: str) -> str:
        with self._lock:
            return self._store[key]

    def __setitem__(self, key: str, value: str) -> None:
        size = _size(key, value)
        if not (0 < len(key) <= _MAX_KEY_CHARACTERS and key.isprintable()):
            raise _Refused(
                f"A key is 1 to {_MAX_KEY_CHARACTERS} printable characters, not {key!r:.80}."
            )
        with self._lock:
            if size > self._room_for(key):
                self._measure()  # others may have made room in a store that is the user's
            if size > (room := self._room_for(key)):
                raise _Refused(
                    f"{key!r} needs {size:,} bytes, and {room:,} of max_bytes "
                    f"({self._max_bytes:,}) are free. Remove other keys, or store less."
                )
            self._store[key] = value
            self._used += size - self._sizes.get(key, 0)
            self._sizes[key] = size

    def __delitem__(self, key: str) -> None:
        with self._lock:
            del self._store[key]
            self._used -= self._sizes.pop(key, 0)

    def __iter__(self) -> Iterator[str]:
        with self._lock:
            return iter(list(self._store))

    def __len__(self) -> int:
        with self._lock:
            return len(self._store)

    def __repr__(self) -> str:
        return f"<SharedState of {len(self)} keys>"

    async def list_tools(self, ctx: RunContext[Any]) -> Sequence[Tool]:
        """The `shared_state` tool."""
        return self._tools

    def _measure(self) -> None:
        self._sizes = {key: _size(key, value) for key, value in self._store.items()}
        self._used = sum(self._sizes.values())

    def _room_for(self, key: str) -> int:
        """A value may always shrink, even in a store that was over the limit to begin with."""
        return max(self._max_bytes - self._used, 0) + self._sizes.get(key, 0)

    # Async, so that a store that belongs to one thread, as SQLite's do, stays on it.
    async def _act(
        self,
        action: Literal["get", "set", "list", "remove"],
        key: str | None = None,
        value: str | None = None,
        offset: Offset = 0,
    ) -> str:
        """A store of text that is shared with other agents. Pass them a key, not a long value.

        Args:
            key: For get, set and remove.
            value: For set.
            offset: For get and list: the first character to read.
        """
        if action == "list":
            with self._lock:
                lines = sorted(f"{k} ({len(v)} characters)" for k, v in self._store.items())
            return page("\n".join(lines), offset)
        if key is None:
            raise ToolError(f"{action} needs a `key`.")
        try:
            if action == "get":
                return page(self[key], offset)
            if action == "remove":
                del self[key]
                return f"Removed {key}."
            if value is None:
                raise ToolError("set needs a `value`.")
            self[key] = value
        except KeyError:
            raise ToolError(f"There is no key {key!r:.300}. Use list to see the keys.") from None
        except _Refused as error:
            raise ToolError(str(error)) from None
        return f"Stored {len(value)} characters as {key}."


class _Refused(ValueError):
    """Ours, and so fit for a model to read, unlike an error from the user's store."""


def _size(key: object, value: object) -> int:
    if not (isinstance(key, str) and isinstance(value, str)):
        raise TypeError(
            f"SharedState holds strings, but {key!r:.80} maps {type(key).__name__} to "
            f"{type(value).__name__}. Convert it, with json.dumps for instance."
        )
    return sum(len(text.encode(errors="surrogatepass")) for text in (key, value))
