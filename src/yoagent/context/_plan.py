"""Chooses what a compaction keeps. The same view and sizes always give the same choice."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from yoagent._records import Json
from yoagent._saved import storable
from yoagent.context._estimate import BYTES_PER_TOKEN, content_tokens, text_tokens
from yoagent.context._note import list_removed
from yoagent.context._record import Record
from yoagent.context._view import KEEP, View, is_from_user
from yoagent.errors import ConfigError
from yoagent.messages import AssistantMessage, Message, ToolResultMessage, UserMessage
from yoagent.providers._repair import says_something

_MAX_TASK_MESSAGES = 4
_MAX_NOTE = 2_000  # tokens
_QUOTE_FRAMING = 2  # tokens
_LEAST_CHARS = 500


class Room(Struct, frozen=True, kw_only=True):
    """How much a compaction may keep, in the view's own, uncalibrated tokens."""

    target: int
    """The size to come down to."""
    limit: int
    """Above this, the task is cut. The task is what the user said before the first reply."""
    ceiling: float
    """Above this, even results that the model has not seen are cut."""
    calls: float = math.inf
    is_last_resort: bool = False
    """Whether the last exchange may go, if nothing else makes room."""


class Plan(Struct):
    """A compaction that has been chosen, and not yet recorded."""

    record: Record
    history_length: int
    """The length of the history that the record's distances count back from."""
    removed: Sequence[Message] = ()
    """What leaves the view, the earlier note first."""
    note_chars: int = 0
    """The room for a model's summary. 0 if the note is settled."""


def dump_plan(view: View, plan: Plan) -> Json:
    """A plan as JSON data, for a runtime to record. Fields may be added, but never changed."""
    removed = {id(message) for message in plan.removed}
    record = plan.record.moved(len(view.history) - plan.history_length)
    return {
        "record": storable(record, "a compaction"),
        "removed": [index for index, it in enumerate(view.messages) if id(it) in removed],
        "noteChars": plan.note_chars,
    }


def load_plan(view: View, saved: Json) -> Plan:
    """The reverse of `dump_plan`, for a view of the same history."""
    record = msgspec.convert(saved["record"], Record)
    removed = [view.messages[index] for index in saved["removed"]]
    return Plan(record, len(view.history), removed, saved["noteChars"])


def plan_compaction(view: View, base: Record, room: Room) -> Plan | None:
    """A plan that removes whole exchanges, oldest first, until the view's size is `room.target`.

    What the model has not seen stays, with the task and the latest user message. Results that are
    marked to be kept come next, then the user's other words, and then the newest exchanges.
    `base` restates the view. None means that too little would be gained.
    """
    if not any(map(is_from_user, view.messages)):
        return None
    unseen = _last_exchange_start(view)
    task_share = max(room.target * BYTES_PER_TOKEN // 4, _LEAST_CHARS)
    plan = _plan_keeping_from(view, base, room, unseen)
    if (view.record.task_chars or 0) >= task_share // 2:  # a deeper cut was for one emergency
        plan = _changed(plan, task_chars=view.record.task_chars)

    size, unseen_size = _size(view, plan), sum(view.sizes[unseen:])
    if size > room.ceiling:
        # Never starve the model of its results to make room for a long prompt.
        prompt = 0 if room.is_last_resort else view.sizes[_latest_prompt(view)]
        limit = max(room.limit, prompt + room.target // 2)
        plan = _tightened(view, plan, limit, task_share, may_cut_results=True)
    elif size - unseen_size > room.limit:
        plan = _tightened(view, plan, room.limit + unseen_size, task_share, may_cut_results=False)

    if room.is_last_resort and _size(view, plan) > room.ceiling:
        plan = _plan_keeping_from(view, base, room, len(view.messages))
        plan = _tightened(view, plan, int(room.ceiling), _LEAST_CHARS, may_cut_results=False)
    after = view.under(plan.record)
    has_shed_calls = view.calls > room.calls and after.calls < view.calls
    is_worth_it = after.size < view.size * (1 if room.is_last_resort else 0.9)
    return plan if is_worth_it or has_shed_calls else None


def plan_keeping(view: View, base: Record, chosen: Sequence[Message], target: int) -> Plan | None:
    """The plan that keeps what a strategy chose. None if that removes nothing."""
    in_view = {id(message) for message in view.messages}
    added = [message for message in chosen if id(message) not in in_view]
    for message in added:
        if not isinstance(message, UserMessage):
            raise ConfigError(
                "A compaction strategy returns messages that it was given, and may add a "
                f"UserMessage as the note. It cannot add {message!r:.80}."
            )
    start, chosen_ids = _last_exchange_start(view), {id(message) for message in chosen}
    kept = {
        index
        for exchange in _exchanges(view)
        if any(id(view.messages[index]) in chosen_ids for index in exchange)
        for index in exchange
    }
    kept.update([i for i, message in enumerate(view.messages) if is_from_user(message)][-1:])
    gone = [index for index in range(start) if index not in kept]
    if not gone:
        return None

    notes = [view.messages[i].text for i in kept if view.positions[i] is None]
    notes += [message.text for message in added]
    removed = [view.messages[index] for index in gone]
    room = min(_MAX_NOTE, target // 8, sum(view.sizes[index] for index in gone) // 2)
    note_chars = 0 if notes else room * BYTES_PER_TOKEN
    older = [i for i in sorted(kept) if i < start and view.positions[i] is not None]
    record = replace(
        _blank_record(view, base, removed),
        kept=tuple(_back(view, index) for index in older),
        tail=_back(view, start),
        summary="\n".join(notes) or list_removed(removed, note_chars),
    )
    plan = Plan(record, len(view.history), removed, note_chars)
    return plan if _size(view, plan) < view.size else None


def with_abandoned_prompts_cut(view: View, base: Record, chars: int) -> Record:
    """`base`, with a cut in each long prompt whose run failed and that the user moved on from."""
    unseen_from, just_sent = view.unseen_from, view.just_sent
    cuts = dict(base.shortened)
    for position, message, size in zip(view.positions, view.messages, view.sizes, strict=True):
        if position is None or position < unseen_from or position in just_sent:
            continue
        attached = sum(it.tokens for it in view.attachments if it.position == position)
        if is_from_user(message) and size - attached > 2 * chars // BYTES_PER_TOKEN:
            cuts[len(view.history) - position] = chars
    return replace(base, shortened=tuple(cuts.items()))


def _plan_keeping_from(view: View, base: Record, room: Room, unseen: int) -> Plan:
    """The plan that keeps all from index `unseen` on, and what else there is room for."""
    # What always stays, as sizes by index. `free` is the room that it leaves.
    latest, task, just_sent = _latest_prompt(view), _task(view), view.just_sent
    new_prompts = {index for index, position in enumerate(view.positions) if position in just_sent}
    marked = _marked_exchanges(view, room.limit // 2, end=unseen)
    cut_short = [index for index, size in marked.items() if size < view.sizes[index]]
    costs = {index: view.sizes[index] for index in (*task, latest, *new_prompts)} | marked
    costs |= {index: view.sizes[index] for index in range(unseen, len(view.messages))}
    note = min(_MAX_NOTE, room.target // 8)
    free = room.target - sum(costs.values()) - note

    start, quotes = _share_free_room(view, unseen, free, room.calls, costs)

    end, tail = len(view.history), _back(view, start)
    gone = [index for index in range(start) if index not in costs]
    removed = [view.messages[index] for index in gone]
    listed = [_without_quotes(view, index) for index in gone if view.positions[index] not in quotes]
    note_chars = min(note, sum(view.sizes[index] for index in gone) // 2) * BYTES_PER_TOKEN
    cuts = {_back(view, index): _LEAST_CHARS for index in cut_short if index < start}
    uncut = {latest, *new_prompts}
    record = replace(
        _blank_record(view, base, removed),
        task=tuple(_back(view, i) for i in task if i < start and i not in uncut),
        latest=_back(view, latest) if latest < start else None,
        kept=tuple(_back(view, i) for i in sorted({*marked, *new_prompts} - {latest}) if i < start),
        quoted=tuple(end - position for position in sorted(quotes) if end - position > tail),
        tail=tail,
        summary=list_removed(listed, note_chars) if removed else "",
        shortened=tuple((dict(base.shortened) | cuts).items()),
    )
    return Plan(record, end, removed, note_chars)


def _share_free_room(
    view: View, unseen: int, free: int, calls: float, costs: dict[int, int]
) -> tuple[int, dict[int, int]]:
    """Share `free` between the tail and quotes of what the user said before it.

    Returns the index at which the tail starts, and the quotes as sizes by position. Quotes may
    take all but a third, so that the latest exchanges are not lost to them.
    """
    start = _tail_start(view, unseen, free // 3, calls, paid=costs)
    spent = sum(view.sizes[index] for index in range(start, unseen) if index not in costs)
    older = [view.positions[index] for index in range(start) if index not in costs]
    quotes = _quotes(view, older, free - spent)
    quoted = {index: quotes[at] for index, at in enumerate(view.positions) if at in quotes}
    start = _tail_start(view, unseen, free - sum(quotes.values()), calls, paid=costs | quoted)
    return start, quotes


def _blank_record(view: View, base: Record, removed: Sequence[Message]) -> Record:
    """A record that keeps no message yet, but all that was learnt."""
    return Record(
        hides_results=view.hides_results or any(isinstance(m, ToolResultMessage) for m in removed),
        shortened=base.shortened,
        scale=base.scale,
        windows=base.windows,
        models=base.models,
    )


def _without_quotes(view: View, index: int) -> Message:
    """The message to list in a new note. An earlier note loses its quotes: they are chosen anew."""
    if view.positions[index] is None:
        return UserMessage(view.record.summary, source="library", timestamp=0)
    return view.messages[index]


def _last_exchange_start(view: View) -> int:
    """Where what the model has yet to answer begins, with the reply that called for it."""
    for index in range(len(view.messages) - 1, -1, -1):
        position, message = view.positions[index], view.messages[index]
        if position is None or position < view.tail_at:
            return index + 1
        if isinstance(message, AssistantMessage) and says_something(message):
            return index if message.tool_calls else index + 1
    return 0


def _exchanges(view: View) -> list[list[int]]:
    """The view's indexes in groups: a reply with its results, or one other message."""
    groups: list[list[int]] = []
    for index, message in enumerate(view.messages):
        if groups and isinstance(message, ToolResultMessage):
            groups[-1].append(index)
        else:
            groups.append([index])
    return groups


def _latest_prompt(view: View) -> int:
    return max(index for index, message in enumerate(view.messages) if is_from_user(message))


def _task(view: View) -> list[int]:
    """The indexes of the task: what the user said before the first reply."""
    users = [index for index, message in enumerate(view.messages) if is_from_user(message)]
    onwards = range(_position(view, users[0]), len(view.history))
    first_reply = next((at for at in onwards if says_something(view.history[at])), onwards.stop)
    later = [i for i in users[1:] if _position(view, i) < first_reply]
    return [users[0], *later[1 - _MAX_TASK_MESSAGES :]]


def _marked_exchanges(view: View, room: int, end: int) -> dict[int, int]:
    """The exchanges before `end` that hold a result marked to be kept, as sizes by index.

    The newest come first. Their other results are counted as cut short.
    """
    chosen: dict[int, int] = {}
    names: list[Any] = []
    for exchange in reversed(_exchanges(view)):
        reply, *results = exchange
        marks = {index: view.messages[index].metadata.get(KEEP) for index in results}
        marked = {index: name for index, name in marks.items() if name and name not in names}
        names += marked.values()
        if not marked or reply >= end:
            continue
        short = _LEAST_CHARS // BYTES_PER_TOKEN + content_tokens(())
        sizes = {index: view.sizes[index] for index in exchange}
        sizes |= {index: min(sizes[index], short) for index in results if index not in marked}
        if sum(sizes.values()) <= room:
            chosen |= sizes
            room -= sum(sizes.values())
    return chosen


def _quotes(view: View, leaving: Sequence[int | None], room: int) -> dict[int, int]:
    """The user's words that fit in `room`, shortest first, as sizes by position."""
    positions = [view.record_at - back for back in view.record.quoted]
    positions += [at for at in leaving if at is not None and is_from_user(view.history[at])]
    first_position = {view.history[at].text: at for at in sorted(positions, reverse=True)}
    first_position.pop("", None)
    chosen: dict[int, int] = {}
    for size, position in sorted((text_tokens(text), at) for text, at in first_position.items()):
        room -= size + _QUOTE_FRAMING
        if room < 0:
            break
        chosen[position] = size + _QUOTE_FRAMING
    return chosen


def _tail_start(view: View, unseen: int, room: int, calls: float, paid: dict[int, int]) -> int:
    """The oldest cut that leaves the tail within `room`, and no result without its call."""
    start = unseen
    calls -= sum(_calls_in(message) for message in view.messages[unseen:])
    for index in range(unseen - 1, 0, -1):
        position, message = view.positions[index], view.messages[index]
        if position is None or position < view.tail_at:
            break
        room -= view.sizes[index] - paid.get(index, 0)
        calls -= _calls_in(message)
        if room < 0 or calls < 0:
            break
        if isinstance(message, UserMessage) or says_something(message):
            start = index
    return start


def _calls_in(message: Message) -> int:
    return len(message.tool_calls) if isinstance(message, AssistantMessage) else 0


def _position(view: View, index: int) -> int:
    position = view.positions[index]
    assert position is not None
    return position


def _back(view: View, index: int) -> int:
    """How far from the history's end the message at `index` is. 0 past the last one."""
    return len(view.history) - _position(view, index) if index < len(view.messages) else 0


def _tightened(
    view: View, plan: Plan, limit: int, least_task_chars: int, *, may_cut_results: bool
) -> Plan:
    """`plan` with ever deeper cuts: the first that fits `limit`, or else the smallest.

    The task is cut only if shorter results are not enough.
    """
    at = len(view.history)
    task = (view.history[at - back] for back in plan.record.task)
    longest = max((content_tokens(m.content) for m in task if type(m) is UserMessage), default=0)
    task_lengths = _halvings(plan.record.task_chars or longest * BYTES_PER_TOKEN, least_task_chars)
    result_lengths = list(_halvings(view.result_chars, _LEAST_CHARS)) if may_cut_results else []
    best, best_size = plan, _size(view, plan)
    for task_chars in plan.record.task_chars, *task_lengths:
        for result_chars in None, *result_lengths:
            tighter = _changed(plan, task_chars=task_chars, result_chars=result_chars)
            size = _size(view, tighter)
            if size <= limit:
                return tighter
            if size < best_size:
                best, best_size = tighter, size
    return best


def _halvings(chars: int, least: int) -> Iterator[int]:
    while (chars := chars // 2) >= least:
        yield chars


def _changed(plan: Plan, **fields: Any) -> Plan:
    return replace(plan, record=replace(plan.record, **fields))


def _size(view: View, plan: Plan) -> int:
    return view.under(plan.record).size
