"""One tool call, from `tool_start` to `tool_end`."""

import asyncio
from collections.abc import Sequence

from msgspec.structs import replace

from yoagent._call_states import Call
from yoagent._saved import check_storable, storable
from yoagent._support.awaitables import start_task
from yoagent._support.jsonio import encode, to_plain
from yoagent.errors import AbortedError
from yoagent.events import ToolEnd, ToolStart
from yoagent.loop._context import CallContext
from yoagent.loop._decisions import Answer
from yoagent.loop._progress import Progress
from yoagent.loop._run import ParentCall, Run
from yoagent.loop._tool_errors import report_failure
from yoagent.loop._turn import Turn
from yoagent.loop._verdicts import Execute, Refuse
from yoagent.messages import Content, File, Image, Message, Text, ToolResultMessage
from yoagent.providers._repair import INTERRUPTED
from yoagent.tools import ToolResult

STOPPED = "Not run: the run was stopped before this call started."
_WITHHELD = "The call ended, but its result was withheld because a check on it failed."
_MAX_ATTACHMENT_BYTES = 20 * 2**20


class SubAgentPaused(Exception):
    """Raised by a call whose sub-agent has calls that await a decision."""

    def __init__(self, names: Sequence[str], messages: Sequence[Message]) -> None:
        super().__init__(f"Paused until {', '.join(names)} is approved.")
        self.messages = messages
        """The sub-agent's whole history."""


class Execution:
    """Gets a call its result, in a task of its own so that an abort can leave it behind.

    A call that is refused, or answered from outside, runs no tool but has the same events.
    """

    __slots__ = ("_progress", "_run", "_task", "_turn", "call", "paused", "result", "step")

    def __init__(self, run: Run, turn: Turn, call: Call, step: Execute | Refuse | Answer) -> None:
        self.call, self.step = call, step
        self.result: ToolResultMessage | None = None
        self.paused: SubAgentPaused | None = None
        self._run, self._turn = run, turn
        self._progress: Progress | None = None

    def start(self) -> None:
        call, step = self.call, self.step
        arguments = step.arguments.shown if isinstance(step, Execute) else call.shown.arguments
        self._run.events.emit(
            ToolStart(tool_call_id=call.id, tool_name=call.made.name, arguments=arguments)
        )
        self._task = start_task(self._work)

    async def wait(self) -> None:
        """Wait for the result. A tool that ignores a stop for too long is given an error result."""
        if self.result is None:
            await self._run.stop.wait_with_grace(self._task, group="tools")
        if self.result is None:
            self._end(self._message(_error(INTERRUPTED)))

    async def _work(self) -> None:
        try:
            result = self._message(await self._outcome())
            if self.result is None and self.paused is None:
                result = await self._after_tool(result)
        except Exception as error:
            self._run.stop.fail(error)
            result = self._message(_error(_WITHHELD))
        except asyncio.CancelledError:
            result = self._message(_error(INTERRUPTED))
        if self.result is None:
            self._end(result)

    async def _outcome(self) -> ToolResult:
        step = self.step
        if isinstance(step, Refuse):
            return _error(step.reason)
        if isinstance(step, Answer):
            return as_result(step.result)
        if self._run.stop.is_stopped:
            return _error(INTERRUPTED if self.call.sub_agent else STOPPED)
        try:
            return as_result(await self._call_tool(step))
        except SubAgentPaused as paused:
            self.paused = paused
            return ToolResult(str(paused))
        except asyncio.CancelledError:
            return _error(INTERRUPTED)
        except Exception as error:
            if isinstance(error, AbortedError) and self._run.stop.is_stopped:
                return _error(INTERRUPTED)
            return _error(report_failure(self._run, self._turn, step.tool, error))

    async def _call_tool(self, step: Execute) -> ToolResult:
        run, call = self._run, self.call
        parent_call = ParentCall(
            run, call.id, run.team.context, run.hooks, call.sub_agent, step.sub_agent_decisions
        )
        if not run.hooks.withholds_progress:
            self._progress = Progress(run.events, call.made)
        on_progress = self._progress.report if self._progress else None
        context = CallContext(parent_call, step.tool, on_progress)
        arguments = to_plain(step.arguments.source)  # a copy, so the tool cannot change the history
        with run.stop.token.scope():
            return await run.agent_runtime.call_tool(step.tool, arguments, context)

    async def _after_tool(self, result: ToolResultMessage) -> ToolResultMessage:
        """The result as the `after_tool` hooks leave it.

        An abort does not interrupt this: a hook that redacts must see every result that is stored.
        """
        for hook in self._run.hooks.after_tool:
            changed = await hook(result)
            if isinstance(changed, str):
                result = replace(result, content=(Text(changed),))
            elif changed is not None:
                arguments = result.arguments if changed.arguments is None else changed.arguments
                result = replace(changed, tool_call_id=self.call.id, arguments=arguments)
                check_storable(result)
            storable(result.metadata, "this result's metadata")  # a hook may edit it in place
        return result

    def _message(self, outcome: ToolResult) -> ToolResultMessage:
        call, step = self.call, self.step
        edited = None
        if isinstance(step, Execute) and step.arguments.is_edited:
            edited = step.arguments.shown
        elif isinstance(step, Answer) and call.held and call.held.is_edited:
            edited = call.shown.arguments
        return ToolResultMessage(
            outcome.content,
            tool_call_id=call.id,
            tool_name=call.made.name,
            is_error=outcome.is_error,
            arguments=edited,
            metadata=outcome.metadata,
            timestamp=self._run.timestamp(),
        )

    def _end(self, result: ToolResultMessage) -> None:
        if self._progress:
            self._progress.close()
        # Cut only now, so that no hook has missed a secret that lay across the cut.
        content = within_limits(result.content, self._run.config.spec.limits.max_tool_output)
        if content != result.content:
            result = replace(result, content=content)
        self.result = result
        self._run.events.emit(
            ToolEnd(
                tool_call_id=self.call.id,
                tool_name=self.call.made.name,
                result=result,
                is_error=result.is_error,
                is_paused=self.paused is not None,
            )
        )


def as_result(value: object) -> ToolResult:
    """What a tool returned, as a result that can be stored. Raises if it cannot."""
    if not isinstance(value, ToolResult):
        return ToolResult(value)
    if not value.metadata:
        return value
    metadata = to_plain(dict(value.metadata))
    encode(metadata)  # encoding refuses more than `to_plain`, such as a 4,301-digit number
    return ToolResult(value.content or None, metadata=metadata, is_error=value.is_error)


def within_limits(content: Sequence[Content], max_chars: int | None) -> tuple[Content, ...]:
    """A result's blocks, cut to size. One too large to send would make every later request fail."""
    blocks: list[Content] = []
    room = max_chars
    for block in content:
        if isinstance(block, Text) and room is not None:
            if (excess := len(block.text) - room) > 0:
                head, tail = block.text[: room // 2], block.text[room // 2 + excess :]
                block = Text(f"{head}\n[... {excess} characters truncated ...]\n{tail}")
            room = max(room - len(block.text), 0)
        elif isinstance(block, Image | File) and len(block.data) > _MAX_ATTACHMENT_BYTES:
            block = Text(f"[Left out: {len(block.data)} bytes of {block.mime_type}, over 20 MiB.]")
        blocks.append(block)
    return tuple(blocks)


def _error(text: str) -> ToolResult:
    return ToolResult(text, is_error=True)
