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

import enum
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from yoagent.messages import Usage
    from yoagent.result import RunResult


class FailureCause(enum.StrEnum):
    """Why a model call failed, as far as the response shows. Later releases may add more."""

    CONTEXT_OVERFLOW = "context_overflow"
    """The request has more tokens than the window holds."""
    TOKEN_RATE = "token_rate"
    """This one request has more tokens than the account may send in a minute."""
    REQUEST_SIZE = "request_size"
    """The request has too many bytes."""
    OUTPUT_LIMIT = "output_limit"
    """The request allows a longer reply than the model can give."""
    ATTACHMENT = "attachment"
    """An attachment is unreadable, too large or one too many."""
    REJECTED = "rejected"
    """The server turned the request down, in words that we do not know."""
    BAD_SAMPLE = "bad_sample"
    """The model wrote a malformed call. Asking again may give a good one."""
    UNUSABLE_REPLY = "unusable_reply"
    """The reply cannot be used, and is not asked for again."""
    UNAVAILABLE = "unavailable"
    """The server is limiting us, overloaded or failing."""
    NETWORK = "network"
    AUTH = "auth"
    UNKNOWN_MODEL = "unknown_model"
    QUOTA = "quota"
    """The account is out of money or quota."""
    CONTENT_POLICY = "content_policy"
    OTHER = "other"


class YoagentError(Exception):
    """The base class of every exception that yoagent raises."""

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

    `cause` says why, and follows from the class and `status` unless it is given. `status` is the
    HTTP status, `retry_after` the seconds that the server asked us to wait, and `usage` what the
    failed attempt is known to have consumed. `window` is the most tokens that the server says it
    takes. `request_id` is the vendor's id for the request, which its support asks for.
    """

    cause: FailureCause = FailureCause.OTHER
    window: int | None = None
    request_id: str | None = None

    def __init__(
        self,
        message: str = "",
        *,
        status: int | None = None,
        retry_after: float | None = None,
        usage: "Usage | None" = None,
        cause: FailureCause | None = None,
        window: int | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after
        self.usage = usage
        self.window = window
        self.request_id = None
        if cause is not None:
            self.cause = FailureCause(cause)
        elif self.cause is FailureCause.OTHER and status is not None:
            self.cause = _cause_of_status(status)


class RateLimitedError(ProviderError):
    """The server is limiting us, overloaded or failing. Retried."""

    cause = FailureCause.UNAVAILABLE


class NetworkError(ProviderError):
    """No connection, a silent server or a reply that was cut. Retried."""

    cause = FailureCause.NETWORK


class AuthError(ProviderError):
    """The server refused the credentials."""

    cause = FailureCause.AUTH


class ContextOverflowError(ProviderError):
    """The conversation does not fit the model's context window."""

    cause = FailureCause.CONTEXT_OVERFLOW


class ApiError(ProviderError):
    """Any other refused request or unusable reply. Not retried."""


class AbortedError(ProviderError):
    """The cancellation token fired."""


def _cause_of_status(status: int) -> FailureCause:
    match status:
        case 401 | 403 | 407:
            return FailureCause.AUTH
        case 402:
            return FailureCause.QUOTA
        case 404 | 410:
            return FailureCause.UNKNOWN_MODEL
        case 413:
            return FailureCause.REQUEST_SIZE
        case 451:
            return FailureCause.CONTENT_POLICY
    if status in (408, 429) or status >= 500:
        return FailureCause.UNAVAILABLE
    return FailureCause.REJECTED if status >= 400 and status != 405 else FailureCause.OTHER
