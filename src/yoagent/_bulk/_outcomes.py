"""A run's outcome, and the form in which a checkpoint keeps it."""

from typing import Any, TypeAlias

from msgspec import Struct

from yoagent import errors
from yoagent._saved import dump_message, load_message
from yoagent.errors import FailureCause, ProviderError, YoagentError
from yoagent.extensions import InputRejectedError
from yoagent.loop import AgentSpec, Output
from yoagent.loop._output import answer_in
from yoagent.messages import AssistantMessage, StopReason, ToolCall, Usage
from yoagent.result import RunResult

Outcome: TypeAlias = RunResult[Any] | Exception

_DETAILS = ("text", "limit", "retry_after", "window", "request_id", "reason")
_OUR_ERRORS = {
    kind.__name__: kind
    for kind in (*vars(errors).values(), InputRejectedError)
    if isinstance(kind, type) and issubclass(kind, YoagentError)
}


class SavedResult(Struct, omit_defaults=True):
    text: str
    messages: list[dict[str, Any]]
    usage: dict[str, int]
    cost_usd: float | None
    stop_reason: StopReason
    has_output: bool
    pending: list[tuple[str, str, dict[str, Any]]] = []
    cost_is_estimate: bool = False
    agent_name: str | None = None


class SavedError(Struct, omit_defaults=True):
    type: str
    message: str
    status: int | None = None
    cause: FailureCause | None = None
    details: dict[str, str | float | int] = {}
    """Those of `_DETAILS` that the error has."""


def result_of(outcome: Outcome) -> RunResult[Any] | None:
    """The result, or for an error the run as far as it got."""
    result = getattr(outcome, "result", None) if isinstance(outcome, Exception) else outcome
    return result if isinstance(result, RunResult) else None


def cost_of(outcome: Outcome) -> float | None:
    result = result_of(outcome)
    return result.cost_usd if result else 0.0


def save_result(result: RunResult[Any]) -> SavedResult:
    return SavedResult(
        text=result.text,
        messages=[dump_message(message) for message in result.messages],
        usage={name: getattr(result.usage, name) for name in Usage.__struct_fields__},
        cost_usd=result.cost_usd,
        stop_reason=result.stop_reason,
        has_output=bool(result.outputs),
        pending=[(call.id, call.name, call.arguments) for call in result.pending],
        cost_is_estimate=result.cost_is_estimate,
        agent_name=result.agent_name,
    )


def load_result(saved: SavedResult, spec: AgentSpec, output: Output[Any] | None) -> RunResult[Any]:
    """A typed output is parsed from the reply again. Raises `ValueError` if it no longer fits."""
    output = output or spec.team.get(saved.agent_name or "", spec).output or spec.output
    messages = [load_message(message) for message in saved.messages]
    outputs: tuple[Any, ...] = ()
    if saved.has_output:
        replies = [it for it in messages if isinstance(it, AssistantMessage)]
        outputs = (output.parse(answer_in(replies[-1])) if output else saved.text,)
    return RunResult(
        text=saved.text,
        messages=messages,
        usage=Usage(**saved.usage),
        cost_usd=saved.cost_usd,
        stop_reason=saved.stop_reason,
        pending=[ToolCall(*call) for call in saved.pending],
        cost_is_estimate=saved.cost_is_estimate,
        agent_name=saved.agent_name,
        outputs=outputs,
    )


def save_error(error: Exception) -> SavedError:
    if not isinstance(error, YoagentError):  # its words may hold a key
        return SavedError(type(error).__name__, "Its message was not kept.")
    ours = next(kind for kind in type(error).__mro__ if kind in _OUR_ERRORS.values())
    values = {name: getattr(error, name, None) for name in _DETAILS}
    details = {name: it for name, it in values.items() if isinstance(it, str | int | float)}
    if isinstance(error, ProviderError):
        return SavedError(ours.__name__, str(error), error.status, error.cause, details)
    return SavedError(ours.__name__, str(error), details=details)


def load_error(saved: SavedError, result: RunResult[Any] | None) -> YoagentError:
    """One of our errors comes back in its own class, and any other as a `YoagentError`."""
    kind = _OUR_ERRORS.get(saved.type)
    error: YoagentError
    if kind is None:
        error = YoagentError(f"{saved.type}: {saved.message}")
    elif issubclass(kind, ProviderError):
        error = kind(saved.message, status=saved.status, cause=saved.cause)
    else:
        error = kind(saved.message)
    vars(error).update(saved.details)
    error.result = result
    return error
