"""The settings of context management."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeAlias

from msgspec import Struct

from yoagent.errors import ConfigError
from yoagent.messages import Message
from yoagent.models import ModelConfig
from yoagent.models._config import as_model

Strategy: TypeAlias = Callable[
    [Any, Sequence[Message], int], Sequence[Message] | Awaitable[Sequence[Message]]
]


class CompactionConfig(Struct, frozen=True, kw_only=True):
    """When and how requests are shortened."""

    threshold: float = 0.8
    """Compact when a request would fill more of the window than this."""
    target: float = 0.4
    """The share of the window to come down to. Lower means rarer compaction."""
    max_result_chars: int = 50_000
    """A longer tool result is cut in the middle. Small windows lower this."""
    max_result_lines: int = 1_000
    """A tool result with more lines is cut in the middle too."""
    summarize: bool | ModelConfig | str = False
    """Have a model write the note on what was removed: True for the agent's own, or name one."""
    summary_timeout: float = 120.0
    """Seconds to wait for that summary. After that, the note lists what was removed."""
    strategy: Strategy | None = None
    """Chooses what to keep: `strategy(ctx, messages, max_tokens)`, sync or async.

    It returns some of `messages`, and may add a `UserMessage` to serve as the note. A call and
    its result stay together, and the latest user message and last exchange are always kept.
    """

    def __post_init__(self) -> None:
        if not 0 < self.target < self.threshold <= 1:
            raise ConfigError("Compaction needs 0 < target < threshold <= 1.")
        if self.summarize and self.summarize is not True:
            as_model(self.summarize)  # a bad name fails now, not hours into a run
        if self.strategy is not None and not callable(self.strategy):
            raise ConfigError("A compaction strategy is a function of (ctx, messages, max_tokens).")
        if self.max_result_chars < 1_000 or self.max_result_lines < 10:
            raise ConfigError(
                "A tool result needs room for at least 1,000 characters and 10 lines."
            )
