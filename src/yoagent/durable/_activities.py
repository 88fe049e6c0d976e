"""The part that does I/O: model calls, tool calls and toolsets. Only here are there keys."""

import asyncio
import logging
from collections import OrderedDict
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from temporalio import activity
from temporalio.exceptions import TemporalError

from yoagent import (
    AbortedError,
    ApiError,
    AssistantMessage,
    ConfigError,
    NetworkError,
    Runtime,
    StreamConfig,
    Tool,
    ToolContext,
    ToolError,
    to_data,
)
from yoagent.durable import _wire
from yoagent.durable._blueprint import Blueprint, Registration
from yoagent.durable._capacity import MAX_CALLS_IN_REPLY
from yoagent.durable._documents import Read, read_page
from yoagent.durable._failure import Failure
from yoagent.durable._fitting import fit_failure, fit_result
from yoagent.durable._heartbeats import LatestProgress, PartialReply, heartbeats
from yoagent.durable._reader import Reader
from yoagent.durable._requests import IncomingRequest
from yoagent.durable._toolsets import find_tool, list_toolset
from yoagent.durable._wire import MAX_PAYLOAD, Outcome, decode, encode
from yoagent.runtime import OutputReader

_MAX_CACHED_BYTES = 64_000_000

_key: ContextVar[str] = ContextVar("idempotency_key")

logger = logging.getLogger("yoagent")


def idempotency_key() -> str:
    """In a durable tool: a key that is the same each time this call runs, and no other call's."""
    if key := _key.get(None):
        return key
    raise ConfigError("Only a tool that a DurableAgent runs has an idempotency key.")


class Activities:
    """One worker's activities."""

    def __init__(self, registration: Registration) -> None:
        self._registration = registration
        self._requests: OrderedDict[object, IncomingRequest] = OrderedDict()
        self._cached_bytes = 0

    def all(self) -> list[Callable[..., Any]]:
        return [self.call_model, self.call_tool, self.list_tools, self.fetch_carry, self.record]

    @activity.defn(name=_wire.CALL_MODEL)
    async def call_model(self, data: bytes) -> bytes:
        call = decode(data, _wire.ModelCall)
        partial = PartialReply(call)
        with heartbeats(partial.news) as cancel:
            try:
                agent = self._registration.agent_at(call.agent)
                request = await self._fetch_request(agent, call)
                reply = await agent.local_runtime().call_model(request, partial.add, cancel)
                return _encode_reply(reply)
            except asyncio.CancelledError:
                why = activity.cancellation_details()
                if why is None or not why.cancel_requested:  # the worker is shutting down
                    raise
                failure = Failure.of(AbortedError("Aborted."))
            except Exception as error:
                failure = Failure.of(error)
        return encode(Outcome(message=to_data(partial.message()), failure=failure))

    @activity.defn(name=_wire.CALL_TOOL)
    async def call_tool(self, data: bytes) -> bytes:
        call = decode(data, _wire.ToolRequest)
        progress = LatestProgress(call)
        _key.set(call.key)
        with heartbeats(progress.news) as cancel:
            context = ToolContext(
                deps=self._registration.deps,
                call_id=call.call_id,
                cancel=cancel,
                on_progress=progress.add,
            )
            try:
                result = await Runtime().call_tool(await self._find(call), call.arguments, context)
                return fit_result(result, call.room)
            except Exception as error:
                if not isinstance(error, ToolError):
                    logger.exception("Tool %s raised an exception.", call.name)
                return fit_failure(Failure.of(error, hide=call.hide_errors), call.room)

    @activity.defn(name=_wire.LIST_TOOLS)
    async def list_tools(self, data: bytes) -> bytes:
        call, registration = decode(data, _wire.ToolRequest), self._registration
        with heartbeats():
            try:
                agent = registration.agent_at(call.agent)
                return encode(await list_toolset(agent, call.toolset or 0, registration.deps))
            except Exception as error:
                return encode(Outcome(failure=Failure.of(error)))

    @activity.defn(name=_wire.FETCH_CARRY)
    async def fetch_carry(self, execution: str, offset: int) -> bytes:
        with heartbeats():
            id, what = activity.info().workflow_id, Read(what="carry", offset=offset)
            return await read_page(activity.client(), str(id), execution, what)

    @activity.defn(name=_wire.RECORD)
    async def record(self, data: bytes) -> bytes:
        """Returns its input, since a replay is given an activity's result and not its input."""
        return data

    async def _find(self, call: _wire.ToolRequest) -> Tool:
        if call.reader:
            length, chars, lines = call.reader
            conversation = Reader(activity.client(), str(activity.info().workflow_id))
            return OutputReader(await conversation.messages(0, length), chars, lines)
        registration = self._registration
        return await find_tool(registration.agent_at(call.agent), call, registration.deps)

    async def _fetch_request(self, agent: Blueprint, call: _wire.ModelCall) -> StreamConfig:
        """Asks the workflow for what is new since the last request that this worker has kept."""
        info = activity.info()
        id, execution = str(info.workflow_id), str(info.workflow_run_id)
        cached = self._requests.pop((id, call.agent), None)
        if cached is None:
            cached = IncomingRequest(agent.models, agent.server_tools)
        self._cached_bytes -= cached.size
        try:
            request = await cached.fetch(activity.client(), id, execution, call.request)
        except TemporalError as error:
            raise NetworkError(f"Could not get the request from its workflow: {error}") from None
        if (
            self._requests.setdefault((id, call.agent), cached) is cached
        ):  # else a parallel call put one in
            self._cached_bytes += cached.size
        while self._cached_bytes > _MAX_CACHED_BYTES:
            self._cached_bytes -= self._requests.popitem(last=False)[1].size
        return request


def _encode_reply(reply: object) -> bytes:
    if not isinstance(reply, AssistantMessage):
        raise ConfigError(f"A provider must return an AssistantMessage, not {reply!r:.80}.")
    if (count := len(reply.tool_calls)) > MAX_CALLS_IN_REPLY:
        raise ApiError(
            f"The reply has {count:,} tool calls, and a turn on Temporal takes "
            f"{MAX_CALLS_IN_REPLY:,}. Lower `max_tokens`, or ask for fewer at a time.",
            usage=reply.usage,
        )
    answer = encode(Outcome(message=to_data(reply)))
    if len(answer) > MAX_PAYLOAD:
        is_plain = all(it.type in ("text", "thinking", "tool_call") for it in reply.content)
        fix = (
            "Lower `max_tokens`." if is_plain else "Lower `max_uses`, or ask for smaller pictures."
        )
        raise ApiError(
            f"The reply is over Temporal's {MAX_PAYLOAD:,} bytes. {fix}",
            usage=reply.usage,
        )
    return answer
