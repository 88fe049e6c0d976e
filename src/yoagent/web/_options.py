"""Who is calling, and how much they may ask for."""

from typing import Any

from msgspec import Struct

from yoagent import ConfigError


class Caller(Struct, frozen=True):
    """Whoever made a request."""

    id: str
    """The owner of their chats in the store."""
    deps: Any = None
    """What tools and hooks get as `ctx.deps`, in the runs that this request starts."""

    def __post_init__(self) -> None:
        if not (isinstance(self.id, str) and self.id):
            raise ConfigError(f"A caller's id is text, such as str(user.id), not {self.id!r:.80}.")


class ChatLimits(Struct, frozen=True, kw_only=True):
    """Bounds on what callers can ask of a `chat_app`. The spec's own `Limits` apply as well."""

    max_body_bytes: int = 32 * 2**20
    """Of one request. Both clients send the whole chat each time, attachments included."""
    max_attachment_bytes: int = 10 * 2**20
    max_attachments: int = 10
    """In one message."""
    max_runs_per_caller: int = 20
    """At one time, on all workers together."""
    max_run_seconds: float = 3600.0
    """A run is stopped after this long, whether or not anyone watches it."""
    lease_seconds: float = 15.0
    """How long a chat stays busy after its worker has died."""

    def __post_init__(self) -> None:
        for name in self.__struct_fields__:
            value = getattr(self, name)
            if value < 0 or (value == 0 and "attachment" not in name):
                raise ConfigError(f"ChatLimits.{name} cannot be {value}. Give a larger number.")
