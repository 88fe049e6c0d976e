"""How a run retries, and how far it may go."""

from msgspec import Struct

from yoagent.errors import ConfigError


class RetryConfig(Struct, frozen=True, kw_only=True):
    """How rate limits and network faults are retried. Delays are in seconds."""

    max_retries: int = 3
    initial_delay: float = 1.0
    max_delay: float = 60.0
    """If a server asks for a longer wait, the run falls back or raises at once."""
    backoff_multiplier: float = 2.0

    def __post_init__(self) -> None:
        if min(self.max_retries, self.initial_delay, self.max_delay) < 0:
            raise ConfigError(f"A count or delay cannot be negative: {self}.")


class Limits(Struct, frozen=True, kw_only=True):
    """Bounds on the work for one prompt. They count on through a pause for approval.

    None lifts a bound. Reaching any but the last raises `LimitError`.
    """

    max_turns: int | None = 50
    max_total_tokens: int | None = None
    """All tokens of all requests, cached ones too. Checked before each turn."""
    max_duration: float | None = None
    """Seconds of running. It interrupts a reply or a tool."""
    max_tool_output: int | None = 1_000_000
    """Characters of text in one tool result. The middle of a longer one is cut out."""

    def __post_init__(self) -> None:
        for name in self.__struct_fields__:
            value = getattr(self, name)
            if value is not None and value < 0:
                raise ConfigError(f"Limits.{name} cannot be negative. None lifts a limit.")
