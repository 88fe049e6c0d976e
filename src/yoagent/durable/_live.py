"""Joins the fragments in heartbeats to a run's durable events, so that nothing shows twice."""

from collections.abc import Iterator

from msgspec.structs import replace
from temporalio.client import Client

from yoagent.durable._patience import patiently
from yoagent.durable._wire import EVENTS, Live, decode
from yoagent.events import (
    Event,
    MessageEnd,
    TextDelta,
    ThinkingDelta,
    ToolEnd,
    ToolStart,
    ToolUpdate,
)


async def heartbeats(client: Client, id: str) -> list[Live]:
    description = await patiently(client, id, client.get_workflow_handle(id).describe)
    return [
        decode(data, Live)
        for activity in description.raw_description.pending_activities
        for data in await client.data_converter.decode(activity.heartbeat_details.payloads)
        if isinstance(data, bytes)
    ]


class Merger:
    def __init__(self) -> None:
        self._shown: dict[tuple[str, int], int] = {}  # characters of each block of the reply
        self._calls: dict[str, tuple[str, int]] = {}  # each running call's tool and last update

    def durable(self, event: Event) -> Event | None:
        match event:
            case TextDelta() | ThinkingDelta():
                rest = event.delta[self._shown.get((event.type, event.index), 0) :]
                return replace(event, delta=rest) if rest else None
            case MessageEnd():
                self._shown.clear()
            case ToolStart():
                self._calls[event.tool_call_id] = event.tool_name, -1
            case ToolEnd():
                del self._calls[event.tool_call_id]
        return event

    def live(self, news: Live, next_event: int) -> Iterator[Event]:
        for kind, index, text in news.blocks if news.event == next_event else ():
            if rest := text[self._shown.get((kind, index), 0) :]:
                self._shown[kind, index] = len(text)
                yield EVENTS[kind](rest, index)
        for number, text in news.updates if news.call_id in self._calls else ():
            name, last = self._calls[news.call_id]
            if number > last:
                self._calls[news.call_id] = name, number
                yield ToolUpdate(tool_call_id=news.call_id, tool_name=name, text=text)
