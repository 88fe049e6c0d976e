"""Checks what the user says before it is stored."""

from collections.abc import Awaitable, Callable
from typing import TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from yoagent import Allow, ConfigError, Deny, Extension, RunContext, Text, UserMessage, YoagentError
from yoagent._support.awaitables import resolved
from yoagent._support.typevars import Deps


class Warn(Struct, frozen=True):
    """Let a message through, with a warning to the model after it."""

    reason: str


class InputRejectedError(YoagentError):
    """An `InputFilter` refused a message, which was neither stored nor sent."""

    def __init__(self, message: str = "", *, reason: str = "") -> None:
        super().__init__(message)
        self.reason = reason


Verdict: TypeAlias = Allow | Warn | Deny | None


class InputFilter(Extension[Deps]):
    """Gives each prompt, steering and follow-up message to `check`.

    It returns None or `Allow()` to pass the message, `Warn(reason)` or `Deny(reason)`.
    """

    def __init__(
        self, check: Callable[[RunContext[Deps], UserMessage], Verdict | Awaitable[Verdict]]
    ) -> None:
        self._check = check

    async def on_input(self, ctx: RunContext[Deps], message: UserMessage, /) -> UserMessage | None:
        verdict: Verdict = await resolved(self._check(ctx, message))
        if verdict is None or verdict == Allow():
            return None
        if isinstance(verdict, Warn):
            warning = Text(f"\n\n[Warning: {verdict.reason}]")
            return replace(message, content=(*message.content, warning))
        if isinstance(verdict, Deny):
            why = verdict.reason or "no reason was given."
            raise InputRejectedError(f"The message was rejected: {why}", reason=verdict.reason)
        raise ConfigError(
            "An input filter returns None, Allow(), Warn(reason) or Deny(reason), "
            f"not {verdict!r:.80}."
        )
