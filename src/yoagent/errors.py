"""Every exception that yoagent raises.

YoagentError
  ConfigError             no key, unknown provider, missing extra, bad option
  LimitError              turns, tokens, time, money, or a loop detected
  OutputError             no valid typed output
  SessionError            a session file is in use, damaged or cannot be written
  ToolError               raised by a tool: its words go to the model
  ProviderError
    RateLimitedError      429, 5xx, overloaded: retried
    NetworkError          connect, idle timeout, cut stream: retried
    AuthError
    ContextOverflowError
    ApiError              the rest, exhausted quota included: not retried
    AbortedError          raised by a provider when `cancel` fires
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from yoagent.messages import Usage
    from yoagent.result import RunResult


class YoagentError(Exception):
    """The base of them all."""

    result: "RunResult[Any] | Any" = None
    """The run so far if this error ended one, else None."""


class ConfigError(YoagentError):
    """Something is set up wrongly. The message names the cause and the fix."""


class LimitError(YoagentError):
    """The run reached one of its `Limits`, or a guard stopped it.

    `limit` names the field of `Limits`, and is None for a guard.
    """

    def __init__(self, message: str = "", *, limit: str | None = None) -> None:
        super().__init__(message)
        self.limit = limit


class OutputError(YoagentError):
    """The run gave no valid typed output. `text` holds what came instead."""

    def __init__(self, message: str = "", *, text: str = "") -> None:
        super().__init__(message)
        self.text = text


class SessionError(YoagentError):
    """A session cannot be opened, written or moved as asked. Its file is as it was."""


class ToolError(YoagentError):
    """Raise it in a tool to give the model an error result with exactly these words."""


class ProviderError(YoagentError):
    """A model call failed.

    `status` is the HTTP status, `retry_after` the seconds that the server asked us to wait,
    and `usage` what the failed attempt is known to have consumed.
    """

    def __init__(
        self,
        message: str = "",
        *,
        status: int | None = None,
        retry_after: float | None = None,
        usage: "Usage | None" = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after
        self.usage = usage


class RateLimitedError(ProviderError):
    """The server is limiting us, overloaded or failing. Retried."""


class NetworkError(ProviderError):
    """No connection, a silent server or a reply that was cut. Retried."""


class AuthError(ProviderError):
    """The server refused the credentials."""


class ContextOverflowError(ProviderError):
    """The conversation does not fit the model's context window."""


class ApiError(ProviderError):
    """Any other refused request or unusable reply. Not retried."""


class AbortedError(ProviderError):
    """The cancellation token fired."""
