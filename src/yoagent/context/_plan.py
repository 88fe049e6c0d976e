"""Chooses what a compaction keeps. The same view and sizes always give the same choice."""

from collections.abc import Iterator, Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from yoagent._records import Json
from yoagent._saved import storable
from yoagent.context._estimate import BYTES_PER_TOKEN, content_tokens
from yoagent.context._note import list_removed
from yoagent.context._view import Record, View
from yoagent.errors import ConfigError
from yoagent.messages import AssistantMessage, Message, ToolResultMessage, UserMessage
from yoagent.providers._repair import says_something

_MAX_TASK_MESSAGES = 4
_MAX_NOTE = 2_000  # tokens
_LEAST_CHARS = 500


class Plan(Struct):
    """A compaction that has been chosen, and not yet recorded."""

    record: Record
    removed: Sequence[Message]
    """What leaves the view, the earlier note first."""
    note_chars: int
    """The room for a model's summary. 0 if the note is settled."""
    size: int
    history_length: int
    """The length of the history that the record's distances count back from."""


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
    return Plan(record, removed, saved["noteChars"], _size(view, record), len(view.history))


def plan_compaction(view: View, target: int, limit: int, *, desperate: bool) -> Plan | None:
    """Whole exchanges go, oldest first, until the view's size is `target`.

    The task, the latest user message and the last exchange stay. If those are still over `limit`,
    the results are cut, and then the task, though not below its share. When `desperate` and that
    does not help, the last exchange goes, and after it the task's share.
    None means that too little would be gained.
    """
    users = [i for i, m in enumerate(view.messages) if _is_users(m)]
    if not users:
        return None
    task, latest = _task(view, users), users[-1]
    pinned = sum(view.sizes[i] for i in {*task, latest})
    note = min(_MAX_NOTE, target // 8)
    start = _tail_start(view, target - pinned - note, task[-1] + 1, latest)
    if not desperate:  # never starve the model of its results to make room for a long prompt
        limit = max(limit, view.sizes[latest] + target // 2)

    share = max(target * BYTES_PER_TOKEN // 4, _LEAST_CHARS)
    attempts = [(start, share)]
    if desperate:
        bare = len(view.messages) if latest < start else start
        attempts += (bare, share), (bare, _LEAST_CHARS)
    for kept_from, least_task_chars in attempts:
        plan = _plan(view, task, latest, kept_from, note)
        if (view.record.task_chars or 0) >= share // 2:  # a deeper cut was for one emergency
            plan = _changed(view, plan, task_chars=view.record.task_chars)
        plan = _tightened(view, plan, limit, least_task_chars)
        if plan.size <= limit or plan.size < view.size * 0.5:
            break
    return plan if plan.size < view.size * (1 if desperate else 0.9) else None


def plan_keeping(view: View, chosen: Sequence[Message], target: int) -> Plan | None:
    """The plan that keeps what a strategy chose. None if that removes nothing."""
    in_view = {id(message) for message in view.messages}
    added = [message for message in chosen if id(message) not in in_view]
    for message in added:
        if not isinstance(message, UserMessage):
            raise ConfigError(
                "A compaction strategy returns messages that it was given, and may add a "
                f"UserMessage as the note. It cannot add {message!r:.80}."
            )
    start = _last_exchange_start(view)
    kept = _with_whole_exchanges(view, {id(message) for message in chosen})
    kept.update([i for i, message in enumerate(view.messages) if _is_users(message)][-1:])
    gone = [index for index in range(start) if index not in kept]
    if not gone:
        return None

    notes = [view.messages[i].text for i in kept if view.positions[i] is None]
    notes += [message.text for message in added]
    removed = [view.messages[index] for index in gone]
    room = min(_MAX_NOTE, target // 8, sum(view.sizes[index] for index in gone) // 2)
    note_chars = 0 if notes else room * BYTES_PER_TOKEN
    older = [view.positions[index] for index in sorted(kept) if index < start]
    length = len(view.history)
    record = Record(
        kept=tuple(length - position for position in older if position is not None),
        tail=length - _position(view, start) if start < len(view.messages) else 0,
        summary="\n".join(notes) or list_removed(removed, note_chars),
        hides_results=view.hides_results or any(isinstance(m, ToolResultMessage) for m in removed),
        windows=view.record.windows,
    )
    size = _size(view, record)
    return Plan(record, removed, note_chars, size, length) if size < view.size else None


def _last_exchange_start(view: View) -> int:
    """Where what the model has yet to answer begins, with the reply that called for it."""
    oldest_unbroken = view.record_at - view.record.tail
    for index in range(len(view.messages) - 1, -1, -1):
        position, message = view.positions[index], view.messages[index]
        if position is None or position < oldest_unbroken:
            return index + 1
        if isinstance(message, AssistantMessage) and says_something(message):
            return index if message.tool_calls else index + 1
    return 0


def _with_whole_exchanges(view: View, chosen_ids: set[int]) -> set[int]:
    """The indexes of the chosen messages. A reply and its results count as one."""
    groups: list[list[int]] = []
    for index, message in enumerate(view.messages):
        if groups and isinstance(message, ToolResultMessage):
            groups[-1].append(index)
        else:
            groups.append([index])
    chosen = [g for g in groups if any(id(view.messages[index]) in chosen_ids for index in g)]
    return {index for group in chosen for index in group}


def _is_users(message: Message) -> bool:
    return isinstance(message, UserMessage) and message.source == "user"


def _task(view: View, users: list[int]) -> list[int]:
    """What the user said before the first reply."""
    onwards = range(_position(view, users[0]), len(view.history))
    first_reply = next((at for at in onwards if says_something(view.history[at])), onwards.stop)
    later = [i for i in users[1:] if _position(view, i) < first_reply]
    return [users[0], *later[1 - _MAX_TASK_MESSAGES :]]


def _position(view: View, index: int) -> int:
    position = view.positions[index]
    assert position is not None
    return position


def _tail_start(view: View, room: int, earliest: int, latest: int) -> int:
    """The oldest cut that leaves the tail within `room`, and no result without its call."""
    start, size = len(view.messages), 0
    oldest_kept = view.record_at - view.record.tail
    for index in range(len(view.messages) - 1, earliest - 1, -1):
        position, message = view.positions[index], view.messages[index]
        if position is None or position < oldest_kept:
            break
        size += 0 if index == latest else view.sizes[index]
        if size > room and start < len(view.messages):
            break
        if isinstance(message, UserMessage) or says_something(message):
            start = index
    return start


def _plan(view: View, task: list[int], latest: int, start: int, note: int) -> Plan:
    def back(index: int) -> int:
        return len(view.history) - _position(view, index)

    gone = [i for i in range(start) if i != latest and i not in task]
    removed = [view.messages[i] for i in gone]
    note_chars = min(note, sum(view.sizes[i] for i in gone) // 2) * BYTES_PER_TOKEN
    record = Record(
        task=tuple(back(i) for i in task if i != latest),  # the latest is never cut
        latest=back(latest) if latest < start else None,
        tail=back(start) if start < len(view.messages) else 0,
        summary=list_removed(removed, note_chars) if removed else "",
        hides_results=view.hides_results or any(isinstance(m, ToolResultMessage) for m in removed),
        windows=view.record.windows,
    )
    return Plan(record, removed, note_chars, _size(view, record), len(view.history))


def _tightened(view: View, plan: Plan, limit: int, least_task_chars: int) -> Plan:
    """The first to fit, or else the smallest. The task is cut only if short results won't do."""
    at = len(view.history)
    task = (view.history[at - back] for back in plan.record.task)
    longest = max((content_tokens(m.content) for m in task if type(m) is UserMessage), default=0)
    lengths = _halvings(plan.record.task_chars or longest * BYTES_PER_TOKEN, least_task_chars)
    best = plan
    for task_chars in plan.record.task_chars, *lengths:
        for result_chars in None, *_halvings(view.result_chars, _LEAST_CHARS):
            tighter = _changed(view, plan, task_chars=task_chars, result_chars=result_chars)
            best = tighter if tighter.size < best.size else best
            if tighter.size <= limit:
                return tighter
    return best


def _halvings(chars: int, least: int) -> Iterator[int]:
    while (chars := chars // 2) >= least:
        yield chars


def _changed(view: View, plan: Plan, **limits: int | None) -> Plan:
    record = replace(plan.record, **limits)
    return replace(plan, record=record, size=_size(view, record))


def _size(view: View, record: Record) -> int:
    return View(view.history, view.model, view.config, (len(view.history), record)).size
