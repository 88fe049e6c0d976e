"""The part that does I/O: model calls, tool calls and toolsets. Only here are there keys."""

import asyncio
import logging
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count
from typing import Any

from temporalio import activity
from temporalio.exceptions import TemporalError

from yoagent._saved import dump_message
from yoagent.cancel import CancellationToken
from yoagent.context._cut import reader
from yoagent.durable import _wire
from yoagent.durable._blueprint import Registration
from yoagent.durable._capacity import MAX_CALLS_IN_REPLY
from yoagent.durable._documents import Read, read_page
from yoagent.durable._fitting import fit_failure, fit_result
from yoagent.durable._reader import Reader
from yoagent.durable._requests import Incoming, spec_of
from yoagent.durable._wire import MAX_PAYLOAD, Answer, Failure, Live, decode, encode
from yoagent.errors import AbortedError, ApiError, ConfigError, NetworkError, ToolError
from yoagent.events import Delta
from yoagent.messages import AssistantMessage, Text, Thinking
from yoagent.providers import StreamConfig
from yoagent.tools import Tool, ToolContext

PULSE = 0.2  # seconds between heartbeats while there is news
_QUIET_PULSES = 5  # and without: a cancellation arrives only in answer to a heartbeat
_MAX_LIVE_CHARS = 200_000
_MAX_UPDATE_CHARS = 2_000
_MAX_CACHED_BYTES = 64_000_000

_key: ContextVar[str] = ContextVar("idempotency_key")

logger = logging.getLogger("yoagent")


def idempotency_key() -> str:
    """In a durable tool: a key that is the same each time this call runs, and no other call's."""
    if key := _key.get(None):
        return key
    raise ConfigError("Only a tool that a DurableAgent runs has an idempotency key.")


class Activities:
    def __init__(self, registration: Registration) -> None:
        self._registration = registration
        self._requests: OrderedDict[object, Incoming] = OrderedDict()
        self._cached_bytes = 0

    @activity.defn(name=_wire.CALL_MODEL)
    async def call_model(self, data: bytes) -> bytes:
        call, said = decode(data, _wire.ModelCall), _Said()

        def news() -> Live:
            return Live() if call.event is None else Live(event=call.event, blocks=said.blocks())

        with _beating(news) as cancel:
            try:
                request = await self._fetch(call)
                runtime = self._registration.agents[call.agent].agent._runtime
                reply = await runtime.call_model(request, said.add, cancel)
                return _encode_reply(reply)
            except asyncio.CancelledError:
                if not ((why := activity.cancellation_details()) and why.cancel_requested):
                    raise
                failure = Failure.of(AbortedError("Aborted."))
            except Exception as error:
                failure = Failure.of(error)
        return encode(Answer(message=dump_message(said.message()), failure=failure))

    @activity.defn(name=_wire.CALL_TOOL)
    async def call_tool(self, data: bytes) -> bytes:
        call, numbers = decode(data, _wire.ToolRequest), count()
        # The server stores each activity's last heartbeat, so the calls of a reply share that too.
        kept = 0 if call.hide_progress else max(100 * call.room // MAX_PAYLOAD, 1)
        length = min(call.room // 16, _MAX_UPDATE_CHARS)
        updates: deque[tuple[int, str]] = deque(maxlen=kept)
        _key.set(call.key)
        with _beating(lambda: Live(call_id=call.call_id, updates=list(updates))) as cancel:
            context = ToolContext(
                deps=self._registration.agents[()].config.deps,
                call_id=call.call_id,
                cancel=cancel,
                on_progress=lambda text: updates.append((next(numbers), text[:length])),
            )
            try:
                tool = await self._find(call)
                return fit_result(await tool.run(call.arguments, context), call.room)
            except Exception as error:
                failure = Failure.of(error)
                if not isinstance(error, ToolError):
                    logger.exception("Tool %s raised an exception.", call.name)
                    if call.hide_errors:
                        failure = Failure(name=failure.name)
                return fit_failure(failure, call.room)

    @activity.defn(name=_wire.LIST_TOOLS)
    async def list_tools(self, data: bytes) -> bytes:
        call = decode(data, _wire.ToolRequest)
        with _beating(Live):
            try:
                return await self.listing(call.agent, call.toolset or 0)
            except Exception as error:
                return encode(Answer(failure=Failure.of(error)))

    @activity.defn(name=_wire.FETCH_CARRY)
    async def fetch_carry(self, execution: str, offset: int) -> bytes:
        with _beating(Live):
            id, what = activity.info().workflow_id, Read(what="carry", offset=offset)
            return await read_page(activity.client(), str(id), execution, what)

    async def listing(self, path: _wire.Path, number: int) -> bytes:
        toolset = self._registration.agents[path].toolsets[number]
        context = self._registration.context_for(path)
        tools = [spec_of(tool) for tool in await toolset.list_tools(context)]
        answer = encode(Answer(tools=tools, instructions=await toolset.instructions(context)))
        if len(answer) > MAX_PAYLOAD:
            raise ConfigError(
                f"The tools of {toolset!r} are over Temporal's {MAX_PAYLOAD:,} bytes. Offer fewer."
            )
        return answer

    async def _find(self, call: _wire.ToolRequest) -> Tool:
        if call.reader:
            length, chars, lines = call.reader
            conversation = Reader(activity.client(), str(activity.info().workflow_id))
            return reader(await conversation.messages(0, length), chars, lines)
        agent = self._registration.agents[call.agent]
        tools = agent.tools
        if call.toolset is not None:
            context = self._registration.context_for(call.agent)
            tools = {t.name: t for t in await agent.toolsets[call.toolset].list_tools(context)}
        if call.name not in tools:
            raise ToolError(f"Not run: the tool `{call.name}` is no longer there.")
        return tools[call.name]

    async def _fetch(self, call: _wire.ModelCall) -> StreamConfig:
        info, models = activity.info(), self._registration.agents[call.agent].models
        id, execution = str(info.workflow_id), str(info.workflow_run_id)
        known = self._requests.pop((id, call.agent), None) or Incoming(models)
        self._cached_bytes -= known.size
        try:
            request = await known.fetch(activity.client(), id, execution, call.request)
        except TemporalError as error:
            raise NetworkError(f"Could not get the request from its workflow: {error}") from None
        if self._requests.setdefault((id, call.agent), known) is known:  # else a sibling's is
            self._cached_bytes += known.size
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
    answer = encode(Answer(message=dump_message(reply)))
    if len(answer) > MAX_PAYLOAD:
        raise ApiError(
            f"The reply is over Temporal's {MAX_PAYLOAD:,} bytes. Lower `max_tokens`.",
            usage=reply.usage,
        )
    return answer


class _Said:
    """The start of a reply, for those who follow it, and to keep if it fails."""

    def __init__(self) -> None:
        self._parts: dict[tuple[Any, int], list[str]] = {}
        self._size = 0

    def add(self, delta: Delta) -> None:
        if delta.type != "tool_call_delta" and self._size < _MAX_LIVE_CHARS:
            part = delta.delta[: _MAX_LIVE_CHARS - self._size]
            self._parts.setdefault((delta.type, delta.index), []).append(part)
            self._size += len(part)

    def blocks(self) -> list[tuple[Any, int, str]]:
        return [(kind, index, "".join(parts)) for (kind, index), parts in self._parts.items()]

    def message(self) -> AssistantMessage:
        return AssistantMessage(
            [Text(s) if kind == "text_delta" else Thinking(s) for kind, _, s in self.blocks()]
        )


@contextmanager
def _beating(news: Callable[[], Live]) -> Iterator[CancellationToken]:
    """Sends heartbeats. The token fires if the activity is cancelled."""

    async def beat() -> None:
        told, quiet = news(), 0
        while True:
            await asyncio.sleep(PULSE)
            if (latest := news()) != told or (quiet := quiet + 1) >= _QUIET_PULSES:
                activity.heartbeat(encode(latest))
                told, quiet = latest, 0

    cancel, beats = CancellationToken(), asyncio.create_task(beat())
    try:
        yield cancel
    finally:
        beats.cancel()
        if activity.is_cancelled():
            cancel.cancel()
