"""The output items of one response, and which of them an event is about.

No one label can be trusted: some servers send no index, some no id, some a new id every time.
"""

from collections import defaultdict, deque
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from msgspec import Struct

from yoagent._support import jsonio
from yoagent._support.media import parse_data_url
from yoagent.messages import Citation
from yoagent.providers._responses.server_tools import (
    arguments_of,
    as_citation,
    is_failure,
    is_server_item,
    name_of,
    sources_of,
    text_of,
)
from yoagent.wire import (
    CallDraft,
    Draft,
    Json,
    Reply,
    ServerCallDraft,
    TextDraft,
    ThinkingDraft,
    expect,
    objects_in,
    string_or_none,
    without_none,
)

PART_BREAK = "\n\n"


class Item(Struct):
    """An item as the wire gives it."""

    type: str = ""
    id: str | None = None
    status: Any = None  # Any, because items that we do not know reuse these names
    call_id: Any = None
    name: Any = None
    arguments: Any = None
    content: Any = None
    phase: Any = None
    summary: Any = None
    encrypted_content: Any = None
    signature: Any = None  # these two are OpenRouter's
    format: Any = None

    wire: Any = None
    """All of it, as it came."""

    @property
    def key(self) -> str | None:
        return str(self.call_id or self.id or "") or None


def as_item(wire: Json) -> Item:
    item = expect(Item, wire)
    item.wire = wire
    return item


class Slot(Struct):
    """An item as far as it has come."""

    item: Item
    index: int | None
    draft: Draft | None
    """Its block in the reply. None for an item of a kind that we do not know."""
    summary_index: int | None = None
    done: bool = False


class Items:
    """The items of one response so far, each in a `Slot`."""

    def __init__(self, reply: Reply) -> None:
        self._reply = reply
        self._slots: list[Slot] = []
        self._known: defaultdict[str, dict[int | str | None, Slot]] = defaultdict(dict)
        """For each type, its slots by index and by id, and the newest under None."""

    def open(self, item: Item, index: int | None) -> Slot:
        draft: Draft | None = None
        if item.type == "message":
            draft = self._reply.open_text()
        elif item.type == "reasoning":
            draft = self._reply.open_thinking()
        elif item.type == "function_call":
            draft = self._reply.open_call(item.key, expect(str, item.name))
            draft.initial = _json_text(item.arguments or "{}")
        elif is_server_item(item.type):
            draft = self._reply.open_server_call(item.id, name_of(item.wire))
        self._slots.append(slot := Slot(item, index, draft))
        self._known[item.type].update(dict.fromkeys((None, index, item.id, item.key), slot))
        return slot

    def find(self, kind: str, index: int | None, key: str | None) -> Slot | None:
        """The slot that an event means: by both labels, by id, by index, else the newest."""
        known = self._known[kind]
        slot = known.get(index)
        if slot and index is not None and key in (slot.item.id, slot.item.call_id, None):
            return slot
        if key and key in known:
            return known[key]
        if slot is None and (newest := known.get(None)) and newest.index is None:
            slot = newest
        return slot if slot and not slot.done else None

    def match(self, output: list[Item]) -> Iterator[tuple[Slot, Item]]:
        """Each item of the closing event with its slot: by id, else in order, else a new one."""
        keys = {item.key for item in output}
        waiting: defaultdict[tuple[str, str | None], deque[Slot]] = defaultdict(deque)
        for slot in self._slots:
            waiting[slot.item.type, slot.item.key if slot.item.key in keys else None].append(slot)
        for item in output:
            queue = waiting[item.type, item.key] or waiting[item.type, None]
            yield queue.popleft() if queue else self.open(item, None), item

    def keep_metadata(self) -> None:
        """Put on each block what is needed to send it back."""
        has_reasoned = False
        for slot, after in pairwise([*self._slots, None]):
            if slot is None or slot.draft is None:
                continue
            has_reasoned |= isinstance(slot.draft, ThinkingDraft)
            if isinstance(slot.draft, ServerCallDraft):
                if slot.draft.metadata:
                    slot.draft.metadata |= {"id": slot.item.id, "reasoned": has_reasoned}
                continue
            item = slot.item
            metadata = without_none(id=item.id or None, phase=item.phase)
            if isinstance(slot.draft, ThinkingDraft):
                metadata |= without_none(
                    next_id=after and after.item.id,
                    format=item.format,
                    verbatim=bool(item.content) or None,
                    signed=bool(item.signature and not item.encrypted_content) or None,
                )
            slot.draft.metadata = metadata or None


def complete(slot: Slot, item: Item, reply: Reply) -> None:
    """Apply an item's finished form, which may hold more than its deltas did."""
    draft = slot.draft
    if isinstance(draft, ThinkingDraft):
        if not (slot.done and draft.signature):  # the closing event may encrypt it anew
            slot.item = item
            draft.signature = expect(str, item.encrypted_content or item.signature)
        if not slot.done:
            draft.catch_up(PART_BREAK.join(_texts(item.content) or _texts(item.summary)))
    elif not slot.done:
        item.phase = item.phase or slot.item.phase
        slot.item = item
        if isinstance(draft, CallDraft):
            draft.name = expect(str, item.name) or draft.name
            replace_with_whole(draft, item.arguments)
            draft.closed = item.status != "incomplete"
        elif isinstance(draft, ServerCallDraft):
            _complete_server_call(draft, item.wire, reply)
        elif isinstance(draft, TextDraft):
            replace_with_whole(draft, "".join(_texts(item.content)))
    if isinstance(draft, TextDraft):  # some servers annotate only in the closing event
        draft.citations = list(_citations(item.content)) or draft.citations
    slot.done = True


def _complete_server_call(call: ServerCallDraft, wire: Json, reply: Reply) -> None:
    """Add the call and the result that one item holds. A picture gets a block of its own."""
    kind, picture = wire["type"], string_or_none(wire.get("result"))
    has_picture = picture and kind == "image_generation_call"
    call.name, call.arguments = name_of(wire), arguments_of(wire)
    call.start(wire | {"result": None} if has_picture else wire)
    has_failed = is_failure(wire)
    reply.add_server_result(
        call.id, text_of(wire), sources=sources_of(wire), is_error=has_failed, metadata={}
    )
    if picture and has_picture:
        reply.add_media(picture, f"image/{wire.get('output_format') or 'png'}", {"of": call.id})
    for output in objects_in(wire.get("outputs")):  # a chart that the code drew
        if inline := parse_data_url(string_or_none(output.get("url")) or ""):
            reply.add_media(*inline, metadata={"of": call.id})
    reply.container_id = string_or_none(wire.get("container_id")) or reply.container_id
    if not has_failed:
        reply.bill.web_searches += call.name == "web_search" and kind == "web_search_call"
        reply.bill.file_searches += kind == "file_search_call"
        reply.bill.has_unpriced_use |= kind in ("image_generation_call", "code_interpreter_call")


def _citations(content: object) -> Iterator[Citation]:
    """A message's citations. The offsets of an annotation count from the start of its part."""
    offset = 0
    for part in _parts(content):
        yield from (as_citation(it, offset) for it in objects_in(part.get("annotations")))
        offset += len("".join(_texts(part)))


def replace_with_whole(draft: Draft, whole: object) -> None:
    """Put whole text or arguments in place of the fragments, as a gateway may have lost some."""
    if whole:
        draft.catch_up(text := jsonio.well_formed(_json_text(whole)))
        draft.received[:] = text.encode()


def is_refusal(item: Item) -> bool:
    return item.type == "message" and any(part.get("refusal") for part in _parts(item.content))


def _json_text(value: object) -> str:
    return value if isinstance(value, str) else jsonio.encode(value).decode()


def _parts(content: object) -> list[dict[str, Any]]:
    parts = content if isinstance(content, list) else [content]
    return [part if isinstance(part, dict) else {"text": part} for part in parts]


def _texts(content: object) -> list[str]:
    texts = (part.get("text") or part.get("refusal") for part in _parts(content))
    return [text for text in texts if text and isinstance(text, str)]
