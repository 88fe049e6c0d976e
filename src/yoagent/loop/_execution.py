"""One tool call, from `tool_start` to `tool_end`."""

import asyncio
import logging
from collections.abc import Sequence
from typing import Any

import msgspec

from yoagent._support.jsonio import to_plain
from yoagent.errors import AbortedError, ToolError
from yoagent.events import ToolEnd, ToolStart, ToolUpdate
from yoagent.loop._extension import Allow, Deny
from yoagent.loop._run import Run
from yoagent.messages import Content, File, Image, Text, ToolCall, ToolResultMessage
from yoagent.providers._repair import INTERRUPTED
from yoagent.tools import ToolContext, ToolResult

STOPPED = "Not run: the run was stopped before this call started."
_WITHHELD = "The call ended, but its result was withheld because a check on it failed."
_MAX_ATTACHMENT_BYTES = 20 * 2**20

logger = logging.getLogger("yoagent")


Resumed = tuple[Any, dict[str, Allow | Deny]]  # a sub-agent's saved history, and its decisions


class CallContext(ToolContext[Any]):
    """What the loop really passes to a tool. Only sub-agents look past `ToolContext`."""

    __slots__ = ("resumed", "run")
    run: Run
    resumed: Resumed | None


class Paused(Exception):
    """Raised by a call whose sub-agent has calls that await approval."""

    def __init__(self, calls: Sequence[ToolCall], saved: Any) -> None:
        super().__init__(f"Paused until {', '.join(call.name for call in calls)} is approved.")
        self.calls, self.saved = calls, saved


class Execution:
    """With a `refusal`, the tool does not run, and that text is the result."""

    def __init__(
        self,
        run: Run,
        call: ToolCall,
        *,
        refusal: str | None = None,
        resumed: Resumed | None = None,
    ) -> None:
        self.call, self.refusal = call, refusal
        self.paused: Paused | None = None
        self._resumed = resumed
        self._run = run
        self._loop = asyncio.get_running_loop()
        self._result: ToolResultMessage | None = None
        self._ended: asyncio.Future[None] | None = None

    def start(self) -> None:
        call = self.call
        self._run.emit(
            ToolStart(tool_call_id=call.id, tool_name=call.name, arguments=call.arguments)
        )
        self._task = self._loop.create_task(self._execute())

    async def result(self) -> ToolResultMessage:
        """Waits for the call. If the run stops and its tool will not, it is ended regardless."""
        if self._result is None:
            self._ended = self._loop.create_future()
            await self._run.see_through(self._task, "tools", self._ended)
        return self._result or self._end(self._message(_error(INTERRUPTED)))

    async def _execute(self) -> None:
        try:
            result = self._message(await self._outcome())
            # Not interruptible: a hook that redacts must see a result that beat the abort.
            for hook in self._run.hooks["after_tool"] if not (self._result or self.paused) else ():
                changed = await hook(result)
                if isinstance(changed, str):
                    changed = msgspec.structs.replace(result, content=(Text(changed),))
                if changed:
                    result = msgspec.structs.replace(changed, tool_call_id=self.call.id)
        except Exception as error:
            self._run.fail(error)
            result = self._message(_error(_WITHHELD))
        except asyncio.CancelledError:
            result = self._message(_error(INTERRUPTED))
        if self._result is None:
            self._end(result)
        if self._ended and not self._ended.done():
            self._ended.set_result(None)

    async def _outcome(self) -> ToolResult:
        run, call = self._run, self.call
        if self.refusal or run.cancel.cancelled:
            return _error(self.refusal or (INTERRUPTED if self._resumed else STOPPED))
        context = CallContext(
            deps=run.config.deps,
            call_id=call.id,
            cancel=run.cancel,
            on_progress=self._progress,
            messages=run.history,
        )
        context.run, context.resumed = run, self._resumed
        try:
            with run.cancel.scope():
                outcome = await run.runtime.call_tool(run.tools[call.name], call.arguments, context)
            outcome.metadata = outcome.metadata and to_plain(outcome.metadata)  # must be savable
        except Paused as paused:
            self.paused = paused
            return ToolResult(str(paused))
        except ToolError as error:
            return _error(str(error) or "The tool failed.")
        except (Exception, asyncio.CancelledError) as error:
            was_stopped = run.cancel.cancelled and isinstance(error, AbortedError)
            if was_stopped or isinstance(error, asyncio.CancelledError):
                return _error(INTERRUPTED)
            logger.exception("Tool %s raised an exception.", call.name)
            if run.config.tool_errors == "raise":
                run.fail(error)
            shown = run.config.tool_errors == "show" and str(error)
            return _error(f"{type(error).__name__}: {shown}" if shown else type(error).__name__)
        return outcome

    def _progress(self, text: str) -> None:
        if self._result is not None:
            return
        if asyncio._get_running_loop() is self._loop:
            call = self.call
            self._run.emit(ToolUpdate(tool_call_id=call.id, tool_name=call.name, text=text))
        else:
            self._loop.call_soon_threadsafe(self._progress, text)

    def _message(self, outcome: ToolResult) -> ToolResultMessage:
        return ToolResultMessage(
            _within_limits(outcome.content, self._run.config.limits.max_tool_output),
            tool_call_id=self.call.id,
            tool_name=self.call.name,
            is_error=outcome.is_error,
            metadata=outcome.metadata,
            timestamp=self._run.timestamp(),
        )

    def _end(self, result: ToolResultMessage) -> ToolResultMessage:
        self._result, call = result, self.call
        self._run.emit(
            ToolEnd(
                tool_call_id=call.id, tool_name=call.name, result=result, is_error=result.is_error
            )
        )
        return result


def _error(text: str) -> ToolResult:
    return ToolResult(text, is_error=True)


def _within_limits(content: Sequence[Text | Image | File], room: int | None) -> tuple[Content, ...]:
    """Something too large to send would make every later request fail."""
    blocks: list[Content] = []
    for block in content:
        if isinstance(block, Text) and room is not None:
            if (excess := len(block.text) - room) > 0:
                head, tail = block.text[: room // 2], block.text[room // 2 + excess :]
                block = Text(f"{head}\n[... {excess} characters truncated ...]\n{tail}")
            room = max(room - len(block.text), 0)
        elif not isinstance(block, Text) and len(block.data) > _MAX_ATTACHMENT_BYTES:
            block = Text(f"[Left out: {len(block.data)} bytes of {block.mime_type}, over 20 MiB.]")
        blocks.append(block)
    return tuple(blocks)
