"""A run's events as a client gets them: the durable ones, and what heartbeats bring sooner."""

from collections.abc import Iterator, Sequence
from typing import Any, get_args

from temporalio.client import Client

from yoagent import (
    AssistantMessage,
    BlockEnd,
    BlockStart,
    Content,
    Event,
    MessageEnd,
    MessageStart,
    ServerToolEnd,
    StopReason,
    TextDelta,
    ThinkingDelta,
    ToolEnd,
    ToolStart,
    ToolUpdate,
    Usage,
    to_data,
)
from yoagent.durable._patience import with_retries
from yoagent.durable._wire import Json, Live, decode, load_message

_EVENTS: dict[str, Any] = {kind.type: kind for kind in get_args(Event)}


def load_event(saved: Json) -> Event | None:
    """The reverse of `to_json`. None for an event of a later version."""
    if (kind := _EVENTS.get(saved["type"])) is None:
        return None
    fields = {name: saved[name] for name in kind.__struct_fields__ if name in saved}
    for name, value in fields.items():
        match name:
            case "result" if value and kind is ServerToolEnd:
                fields[name] = _load_blocks([value])[0]
            case "message" | "result" if value:
                fields[name] = load_message(value)
            case "messages" | "tool_results":
                fields[name] = [load_message(item) for item in value]
            case "pending":
                fields[name] = list(_load_blocks(value))
            case "stop_reason":
                fields[name] = StopReason(value)
            case "usage":
                counts = (value[key] for key in ("input", "output", "cacheRead", "cacheWrite"))
                fields[name] = Usage(*counts)
    event: Event = kind(**fields)
    return event


def _load_blocks(saved: list[Json]) -> Sequence[Content]:
    reply = load_message(to_data(AssistantMessage(())) | {"content": saved})
    assert isinstance(reply, AssistantMessage)
    return reply.content


async def read_heartbeats(client: Client, id: str) -> list[Live]:
    """The latest heartbeat of each activity that is running."""
    description = await with_retries(client, id, client.get_workflow_handle(id).describe)
    return [
        decode(data, Live)
        for activity in description.raw_description.pending_activities
        for data in await client.data_converter.decode(activity.heartbeat_details.payloads)
        if isinstance(data, bytes)
    ]


class Merger:
    """Joins the fragments in heartbeats to the durable events, so that nothing shows twice."""

    def __init__(self, position: int) -> None:
        self.position = position
        """The number of the next durable event."""
        self._reply_started: int | None = None
        self._shown: dict[tuple[Any, int], int] = {}  # characters, by a block's kind and index
        self._open_block: tuple[Any, int] | None = None
        self._calls: dict[str, tuple[str, int]] = {}  # each running call's tool and last update

    def durable(self, event: Event | None) -> Iterator[Event]:
        """What is still to show of the next durable event."""
        self.position += 1
        match event:
            case None:
                return
            case BlockStart() | BlockEnd() if (event.kind, event.index) in self._shown:
                if isinstance(event, BlockEnd) and self._open_block == (event.kind, event.index):
                    yield from self._end_block()
                return
            case TextDelta() | ThinkingDelta() if _block(event.type, event.index) in self._shown:
                yield from self._rest_of(event.type, event.index, event.delta)
                return
            case MessageStart(message=AssistantMessage()):
                self._reply_started = self.position
            case MessageEnd(message=AssistantMessage()):
                yield from self._end_block()  # its worker may have been lost
                self._reply_started, self._shown = None, {}
            case ToolStart():
                self._calls[event.tool_call_id] = event.tool_name, -1
            case ToolEnd():
                del self._calls[event.tool_call_id]
        yield event

    def live(self, news: Live) -> Iterator[Event]:
        """What is new in a heartbeat."""
        if self._is_of_open_reply(news):
            for delta_type, index, text in news.blocks:
                yield from self._rest_of(delta_type, index, text)
        if news.call_id in self._calls:
            name, last = self._calls[news.call_id]
            for number, text in news.updates:
                if number > last:
                    self._calls[news.call_id] = name, number
                    yield ToolUpdate(tool_call_id=news.call_id, tool_name=name, text=text)

    def _is_of_open_reply(self, news: Live) -> bool:
        if news.event is None or self._reply_started is None:
            return False
        return self._reply_started <= news.event <= self.position

    def _rest_of(self, delta_type: str, index: int, text: str) -> Iterator[Event]:
        block = _block(delta_type, index)
        rest = text[self._shown.get(block, 0) :]
        if not rest:
            return
        if self._open_block != block:
            yield from self._end_block()
            self._open_block = block
            yield BlockStart(index=index, kind=block[0])
        self._shown[block] = len(text)
        yield _EVENTS[delta_type](rest, index)

    def _end_block(self) -> Iterator[Event]:
        if self._open_block:
            (kind, index), self._open_block = self._open_block, None
            yield BlockEnd(index=index, kind=kind)


def _block(delta_type: str, index: int) -> tuple[Any, int]:
    return delta_type.removesuffix("_delta"), index
