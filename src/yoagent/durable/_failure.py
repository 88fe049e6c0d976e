"""An exception as data, so that it can pass between activities, workflows and clients."""

from typing import Any

from msgspec import Struct

from yoagent import (
    AbortedError,
    ApiError,
    AuthError,
    ConfigError,
    ContextOverflowError,
    FailureCause,
    LimitError,
    NetworkError,
    OutputError,
    ProviderError,
    RateLimitedError,
    SessionError,
    ToolError,
    Usage,
    YoagentError,
)
from yoagent.extensions import InputRejectedError

_OUR_ERRORS: dict[str, type[Exception]] = {
    kind.__name__: kind
    for kind in (
        *(YoagentError, ConfigError, LimitError, OutputError, SessionError, ToolError),
        *(ProviderError, RateLimitedError, NetworkError, AuthError, ContextOverflowError),
        *(ApiError, AbortedError, InputRejectedError),
    )
}
_FIELDS = ("status", "retry_after", "cause", "window", "request_id", "limit", "text", "reason")
_CAUSES = {cause.value: cause for cause in FailureCause}
_MAX_CHARS = 50_000
_MAX_CAUSES = 10


class Failure(Struct, kw_only=True, omit_defaults=True):
    """An exception. Ours come back as they were, and others with their name and message."""

    name: str
    message: str = ""
    base: str = ""
    """The nearest of our classes that it derives from."""
    fields: dict[str, Any] = {}
    usage: Usage | None = None
    causes: "list[Failure]" = []
    """The members of an exception group."""

    @classmethod
    def of(cls, error: BaseException, *, hide: bool = False) -> "Failure":
        """`error` as data. With `hide`, only its class is kept, unless it is a `ToolError`."""
        failure = cls(name=type(error).__name__)
        if isinstance(error, BaseExceptionGroup):
            failure.causes = [cls.of(it, hide=hide) for it in error.exceptions[:_MAX_CAUSES]]
        if hide and not isinstance(error, ToolError):
            return failure
        failure.message = _message_of(error)[:_MAX_CHARS]
        ours = [kind for kind in type(error).__mro__ if kind in _OUR_ERRORS.values()]
        if ours:
            failure.base = ours[0].__name__
            failure.fields = {key: getattr(error, key) for key in _FIELDS if hasattr(error, key)}
        if isinstance(error, ProviderError):
            failure.usage = error.usage
        return failure

    def error(self) -> Exception:
        if self.causes:
            return ExceptionGroup(self.message, [cause.error() for cause in self.causes])
        kind = _OUR_ERRORS.get(self.base, Exception)
        if self.name != self.base:
            kind = type(self.name, (kind,), {})
        error = kind(self.message)
        vars(error).update(self.fields)
        if isinstance(error, ProviderError):
            error.usage = self.usage
            # A later version may have a cause that this one does not know.
            error.cause = _CAUSES.get(error.cause, FailureCause.OTHER)
        return error


def _message_of(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:  # its `__str__` is broken, and the activity must not fail with it
        return ""
