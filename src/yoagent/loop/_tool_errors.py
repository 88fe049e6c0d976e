"""What the model is told when a tool, or the validation of its arguments, raises."""

import logging
from collections.abc import Iterator

from yoagent.errors import ToolError
from yoagent.loop._run import Run
from yoagent.loop._turn import Turn
from yoagent.tools import Tool

_MAX_CAUSES = 10

logger = logging.getLogger("yoagent")


def report_failure(run: Run, turn: Turn, tool: Tool, error: Exception) -> str:
    """Log the exception, apply `tool_errors`, and return the text of the error result."""
    if isinstance(error, ToolError):
        return _message_of(error) or "The tool failed."
    logger.error("Tool %s raised an exception.", tool.name, exc_info=error)
    if turn.spec.tool_errors == "raise":
        run.stop.fail(error)
    lines = [_line(cause, show=turn.spec.tool_errors == "show") for cause in _causes(error)]
    return "\n".join(list(dict.fromkeys(lines))[:_MAX_CAUSES])


def _causes(error: BaseException) -> Iterator[BaseException]:
    """The error itself, or the members of a group, whose own message gives only their number."""
    if isinstance(error, BaseExceptionGroup):
        for inner in error.exceptions:
            yield from _causes(inner)
    else:
        yield error


def _line(error: BaseException, *, show: bool) -> str:
    message = _message_of(error) if show or isinstance(error, ToolError) else ""
    return f"{type(error).__name__}: {message}" if message else type(error).__name__


def _message_of(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:  # its `__str__` is broken, and the call still needs a result
        return ""
