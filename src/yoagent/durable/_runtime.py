"""The loop's `Runtime` in a workflow: Temporal's clock and random numbers, and its activities."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Any, Self

from msgspec import Struct
from temporalio import workflow

from yoagent import (
    AgentSpec,
    AssistantMessage,
    CancellationToken,
    ConfigError,
    Delta,
    Extension,
    LimitError,
    ModelConfig,
    NetworkError,
    RunContext,
    Runtime,
    StreamConfig,
    Tool,
    ToolContext,
    ToolError,
    ToolResult,
    ToolResultMessage,
    Toolset,
)
from yoagent.durable import _wire
from yoagent.durable._calls import SAFE_ATTEMPTS, Calls
from yoagent.durable._capacity import room_for_result
from yoagent.durable._carry import DROPPED
from yoagent.durable._recording import Recording
from yoagent.durable._requests import OutgoingRequest, RemoteTool
from yoagent.durable._wire import Json, ModelCall, Path, ToolRequest, encode, load_message
from yoagent.runtime import INTERRUPTED, CallContext, Checkpoint, OutputReader, deltas_of


class Host(Struct, frozen=True):
    """What the runtimes of one run and of its sub-agents share."""

    calls: Calls
    recording: Recording
    between_turns: Callable[[Checkpoint], Awaitable[None]]
    listings: dict[tuple[Path, int], tuple[list[Tool], str]] = {}
    """Each toolset's tools and instructions. It is asked once, as every answer is stored."""


class WorkflowRuntime(Runtime):
    """Serves one agent. Sleeps and timers are asyncio's, which Temporal provides."""

    def __init__(
        self, host: Host, path: Path = (), parent: "WorkflowRuntime | None" = None
    ) -> None:
        super().__init__()
        self._host, self._path = host, path
        self._agent = host.calls.registration.agent_at(path)
        self._is_sub_agent = _wire.is_in_sub_agent(path)
        self._after_handoff: dict[str, Self] = {}
        self.has_rules: bool = bool(parent and parent.has_rules) or any(
            "before_tool" in Extension.hooks_of(extension) for extension in self._agent.extensions
        )
        """Whether a hook may judge the arguments of its calls."""

    def for_agent(self, spec: AgentSpec) -> Self:
        step = f"{_wire.HANDOFF}{spec.name}"
        if step not in self._agent.neighbours:
            return self
        if step not in self._after_handoff:
            self._after_handoff[step] = type(self)(self._host, (*self._path, step), self)
        return self._after_handoff[step]

    def for_sub_agent(self, tool: Tool) -> Runtime:
        if not (tool.name in self._agent.neighbours and self._is_listed(tool)):
            raise ConfigError(f"On Temporal, list the sub-agent {tool.name} in `tools`.")
        return WorkflowRuntime(self._host, (*self._path, tool.name), self)

    def now(self) -> float:
        return workflow.time()

    def random(self) -> float:
        return workflow.random().random()

    def new_call_id(self) -> str:
        return _wire.call_id(workflow.random().randbytes(8))

    def model_for(self, model: ModelConfig) -> ModelConfig:
        if model not in self._agent.models:
            return model
        return self._host.recording.models_of(self._agent)[self._agent.models.index(model)]

    async def recorded(self, kind: str, choice: Json | None) -> Json | None:
        return await self._host.recording.choice(kind, choice)

    def replays_0_1(self) -> bool:
        return self._host.recording.replays_0_1()

    async def between_turns(self, checkpoint: Checkpoint) -> None:
        if not self._is_sub_agent:
            await self._host.between_turns(checkpoint)

    def check_server_tools(self, config: StreamConfig) -> None:
        """Does nothing: the activity checks, as what a model has may change between replays."""

    async def call_model(
        self, config: StreamConfig, emit: Callable[[Delta], object], cancel: CancellationToken
    ) -> AssistantMessage:
        calls = self._host.calls
        is_turn_of_conversation = config.purpose == "turn" and not self._is_sub_agent
        call = ModelCall(
            agent=self._path,
            request=next(calls.request_numbers),
            event=calls.next_event if is_turn_of_conversation else None,
            hide_deltas=bool(self._agent.hiding_extensions("after_model")),
            agent_name=self._agent.spec.name,
        )
        models = self._host.recording.models_of(self._agent)
        calls.requests[call.request] = OutgoingRequest(config, models, self._agent.server_tools)
        try:
            outcome, was_cancelled = await calls.run(
                _wire.CALL_MODEL, encode(call), path=self._path, attempts=1
            )
        finally:
            del calls.requests[call.request]

        reply = load_message(outcome.message) if outcome else AssistantMessage(())
        assert isinstance(reply, AssistantMessage)
        for delta in deltas_of(reply):  # the fragments themselves travel only in heartbeats
            emit(delta)
        if was_cancelled:
            raise asyncio.CancelledError
        if outcome is None:
            raise NetworkError("The worker was lost during the model call.")
        if outcome.failure:
            raise outcome.failure.error()
        return reply

    async def call_tool(
        self, tool: Tool, arguments: dict[str, Any], context: ToolContext[Any]
    ) -> ToolResult:
        assert isinstance(context, CallContext)
        reader = _reader_of_dropped(tool, arguments, context.run)
        if not (tool.does_io or reader):
            return await tool.run(arguments, context)
        if not (reader or isinstance(tool, RemoteTool) or self._is_listed(tool)):
            raise ConfigError(
                f"On Temporal a hook cannot add or replace {tool.name}. List it in `tools`."
            )
        _, reply = _latest_reply(context.run)
        is_judged = self.has_rules or bool(tool.needs_approval)
        must_be_exact = isinstance(tool, RemoteTool) and is_judged
        request = ToolRequest(
            agent=self._path,
            toolset=tool.toolset if isinstance(tool, RemoteTool) else None,
            reader=reader,
            name=tool.name,
            arguments=tool.validate(arguments) if must_be_exact else arguments,  # as judged
            call_id=context.call_id,
            key=f"{workflow.info().workflow_id}/{_call_path(context.run, context.call_id)}",
            hide_errors=context.tool_errors == "hide",
            room=room_for_result(len(reply.tool_calls)),
            hide_progress=self._is_sub_agent or bool(self._agent.hiding_extensions("after_tool")),
            must_be_exact=must_be_exact,
        )
        is_safe = tool.read_only or tool.name in self._host.calls.registration.idempotent
        return await self._run_tool(request, attempts=SAFE_ATTEMPTS if is_safe else 1)

    def open_toolset(self, toolset: Toolset) -> AbstractAsyncContextManager[object]:
        return nullcontext()  # each worker holds them open

    async def list_tools(self, toolset: Toolset, ctx: RunContext[Any]) -> Sequence[Tool]:
        if toolset.parts:
            return await toolset.list_tools(ctx)
        tools, _ = await self._listing(toolset)
        return tools

    async def toolset_instructions(self, toolset: Toolset, ctx: RunContext[Any]) -> str:
        if toolset.parts:
            return await toolset.instructions(ctx)
        _, instructions = await self._listing(toolset)
        return instructions

    def _is_listed(self, tool: Tool) -> bool:
        """Whether it is one of the agent's own tools, or a copy of one."""
        listed = self._agent.tools.get(tool.name)
        if listed is None or tool.function is None:  # a subclass with its own `run` may have none
            return listed is tool
        return listed.function == tool.function

    async def _run_tool(self, request: ToolRequest, attempts: int) -> ToolResult:
        data = encode(request)
        if len(data) > _wire.MAX_PAYLOAD:
            raise ToolError("Not run: the arguments are too large for Temporal.")
        try:
            outcome, _ = await self._host.calls.run(  # a result that beats an abort is kept
                _wire.CALL_TOOL,
                data,
                path=self._path,
                attempts=attempts,
                room=request.room,
                summary=request.name,
            )
        except LimitError as error:
            raise ToolError(f"Not run: {error}") from None
        if outcome is None:
            raise ToolError(INTERRUPTED)
        if outcome.failure:
            raise outcome.failure.error()
        return _wire.load_result(outcome.message)

    async def _listing(self, toolset: Toolset) -> tuple[list[Tool], str]:
        number = [id(known) for known in self._agent.toolsets].index(id(toolset))
        if listing := self._host.listings.get((self._path, number)):
            return listing
        request = encode(ToolRequest(agent=self._path, toolset=number))
        outcome, was_cancelled = await self._host.calls.run(
            _wire.LIST_TOOLS, request, path=self._path, attempts=SAFE_ATTEMPTS
        )
        if was_cancelled:
            raise asyncio.CancelledError
        if outcome is None:
            raise NetworkError("Every worker that was asked for a toolset's tools was lost.")
        if outcome.failure:
            raise outcome.failure.error()
        tools: list[Tool] = [RemoteTool(spec, number) for spec in outcome.tools]
        return self._host.listings.setdefault((self._path, number), (tools, outcome.instructions))


def _reader_of_dropped(
    tool: Tool, arguments: Json, run: RunContext[Any]
) -> tuple[int, int, int] | None:
    """A `ToolRequest.reader`, if the call reads a result that an earlier execution left behind."""
    if not isinstance(tool, OutputReader) or DROPPED not in run.messages:
        return None
    results = (message for message in run.messages if isinstance(message, ToolResultMessage))
    if any(result.tool_call_id == arguments.get("call_id") for result in results):
        return None
    return len(run.messages), tool.chars, tool.lines


def _latest_reply(run: RunContext[Any]) -> tuple[int, AssistantMessage]:
    """The reply whose calls are being answered, and its position."""
    messages = run.messages
    for position in reversed(range(len(messages))):
        if isinstance(reply := messages[position], AssistantMessage):
            return position, reply
    raise AssertionError("A call has a reply.")


def _call_path(run: RunContext[Any], call_id: str) -> str:
    """A unique name for a call. It has the position, as an id may recur after compaction."""
    position, _ = _latest_reply(run)
    if run.parent and run.parent_call_id:
        return f"{_call_path(run.parent, run.parent_call_id)}/{position}/{call_id}"
    return f"{position}/{call_id}"
