"""The loop's `Runtime` in a workflow: Temporal's clock and chance, and an activity per call."""

import asyncio
import copy
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace
from temporalio import workflow

from yoagent._saved import load_message
from yoagent.cancel import CancellationToken
from yoagent.durable import _wire
from yoagent.durable._calls import REPEATS, Calls, RemoteToolset
from yoagent.durable._capacity import room_for_result
from yoagent.durable._carry import DROPPED
from yoagent.durable._requests import Outgoing, RemoteTool
from yoagent.durable._wire import ToolRequest, encode
from yoagent.errors import ConfigError, LimitError, NetworkError, ToolError
from yoagent.events import Delta, TextDelta, ThinkingDelta, ToolCallDelta
from yoagent.loop import Inbox, LoopConfig, Runtime, Toolset
from yoagent.loop._execution import CallContext
from yoagent.loop._run import Run
from yoagent.loop._toolbox import gather_tools
from yoagent.messages import AssistantMessage, Message, Text, Thinking, ToolCall, ToolResultMessage
from yoagent.providers import StreamConfig
from yoagent.providers._base import Emit
from yoagent.providers._repair import INTERRUPTED, portable_id
from yoagent.toolkits import SubAgentTool
from yoagent.toolkits._tool_search._catalog import SEARCH
from yoagent.toolkits._tool_search._toolset import _Deferred
from yoagent.tools import Tool, ToolContext, ToolResult, tool


class WorkflowRuntime(Runtime):
    """Serves one agent or sub-agent. Sleeps and timers are asyncio's, which Temporal provides."""

    def __init__(self, calls: Calls, path: _wire.Path = ()) -> None:
        super().__init__()
        self._calls, self._path = calls, path
        self._agent = calls.registration.agents[path]

    def config(self, inbox: Inbox) -> LoopConfig:
        """The agent's settings for one run, with nothing in them that does I/O."""
        config = self._agent.config
        return replace(config, tools=self._adapt(gather_tools(config.tools)), inbox=inbox)

    def now(self) -> float:
        return workflow.time()

    def random(self) -> float:
        return workflow.random().random()

    def new_call_id(self) -> str:
        return portable_id(workflow.random().randbytes(8))

    async def call_model(
        self, config: StreamConfig, emit: Emit, cancel: CancellationToken
    ) -> AssistantMessage:
        calls, is_seen = self._calls, config.purpose == "turn" and not self._path
        number, event = next(calls.numbers), calls.next_event if is_seen else None
        calls.requests[number] = Outgoing(config, self._agent.models)
        call = encode(_wire.ModelCall(agent=self._path, request=number, event=event))
        try:
            answer, cancelled = await calls.run(_wire.CALL_MODEL, call, path=self._path, attempts=1)
        finally:
            del calls.requests[number]
        reply = load_message(answer.message or {}) if answer else AssistantMessage(())
        assert isinstance(reply, AssistantMessage)
        for delta in _deltas(reply):
            emit(delta)
        if cancelled:
            raise asyncio.CancelledError
        if answer is None:
            raise NetworkError("The worker was lost during the model call.")
        if answer.failure:
            raise answer.failure.error()
        return reply

    async def call_tool(
        self, tool: Tool, arguments: dict[str, Any], context: ToolContext[Any]
    ) -> ToolResult:
        assert isinstance(context, CallContext)
        reader = _reader_of_dropped(tool, arguments, context.run)
        if not reader and self._runs_here(tool, context.run):
            return await tool.run(arguments, context)
        request = ToolRequest(
            agent=self._path,
            toolset=None if reader else self._toolset_of(tool),
            reader=reader,
            name=tool.name,
            arguments=arguments,
            call_id=context.call_id,
            key=f"{workflow.info().workflow_id}/{_place(context)}",
            hide_errors=context.run.config.tool_errors == "hide",
            room=room_for_result(len(_last_reply(context.run.history).tool_calls)),
            hide_progress=bool(self._path),
        )
        if len(data := encode(request)) > _wire.MAX_PAYLOAD:
            raise ToolError("Not run: the arguments are too large for Temporal.")
        repeats = tool.read_only or tool.name in self._calls.registration.idempotent
        attempts = REPEATS if repeats else 1
        try:
            answer, _ = await self._calls.run(  # a result that beats an abort is kept
                _wire.CALL_TOOL,
                data,
                path=self._path,
                attempts=attempts,
                room=request.room,
                summary=tool.name,
            )
        except LimitError as error:
            raise ToolError(f"Not run: {error}") from None
        if answer is None:
            raise ToolError(INTERRUPTED)
        if answer.failure:
            raise answer.failure.error()
        result = load_message(answer.message or {})
        assert isinstance(result, ToolResultMessage)
        return ToolResult(
            result.content or None, metadata=result.metadata, is_error=result.is_error
        )

    def _runs_here(self, tool: Tool, run: Run) -> bool:
        """Those that do no I/O of their own, and need the run."""
        if isinstance(tool, SubAgentTool) and tool.name in self._agent.children:
            return True
        search = run.toolset_context().state.get(SEARCH)
        return tool in (run.view and run.view.reader, search and search.catalog.search_tool)

    def _toolset_of(self, tool: Tool) -> int | None:
        if isinstance(tool, RemoteTool):
            return tool.toolset
        known = self._agent.tools.get(tool.name)
        if known is None or known._execute is not tool._execute:
            raise ConfigError(f"On Temporal a hook cannot add {tool.name}. List it in `tools`.")
        return None

    def _adapt(self, sources: Sequence[Tool | Toolset]) -> list[Tool | Toolset]:
        adapted: list[Tool | Toolset] = []
        for source in sources:
            if isinstance(source, _Deferred):
                if (inner := self._adapt(source._sources)) != source._sources:
                    source = _Deferred(
                        inner, source._about, source._max_results, source._max_loaded
                    )
            elif isinstance(source, Toolset):
                number = [id(known) for known in self._agent.toolsets].index(id(source))
                source = RemoteToolset(self._calls, ToolRequest(agent=self._path, toolset=number))
            elif isinstance(source, SubAgentTool) and source is self._agent.tools[source.name]:
                source = self._sub_agent(source)
            adapted.append(source)
        return adapted

    def _sub_agent(self, original: SubAgentTool) -> SubAgentTool:
        """A copy whose own calls are activities too."""
        runtime = WorkflowRuntime(self._calls, (*self._path, original.name))
        twin = copy.copy(original)
        twin._agent = copy.copy(original._agent)
        twin._agent._config, twin._agent._runtime = runtime.config(Inbox()), runtime
        twin._execute = tool(twin._delegate).run
        return twin


def _reader_of_dropped(
    tool: Tool, arguments: dict[str, Any], run: Run
) -> tuple[int, int, int] | None:
    """A result that an earlier execution left behind can be read only by an activity."""
    view, wanted = run.view, arguments.get("call_id")
    if not (view and tool is view.reader and DROPPED in run.history):
        return None
    if any(isinstance(m, ToolResultMessage) and m.tool_call_id == wanted for m in run.history):
        return None
    return len(run.history), view.result_chars, view.config.max_result_lines


def _last_reply(history: Sequence[Message]) -> AssistantMessage:
    return next(m for m in reversed(history) if isinstance(m, AssistantMessage))


def _place(context: CallContext) -> str:
    """With the reply's position, since a model may use an id again once compaction hides it."""
    run = context.run
    back = next(n for n, m in enumerate(reversed(run.history), 1) if type(m) is AssistantMessage)
    own = f"{len(run.history) - back}/{context.call_id}"
    return f"{_place(run.parent)}/{own}" if run.parent else own


def _deltas(reply: AssistantMessage) -> Iterator[Delta]:
    """One for each block. The fragments themselves travel only in heartbeats."""
    for index, block in enumerate(reply.content):
        if isinstance(block, Text):
            yield TextDelta(block.text, index)
        elif isinstance(block, Thinking):
            yield ThinkingDelta(block.thinking, index)
        elif isinstance(block, ToolCall):
            arguments = encode(block.arguments).decode()
            yield ToolCallDelta(arguments, index, tool_call_id=block.id, tool_name=block.name)
