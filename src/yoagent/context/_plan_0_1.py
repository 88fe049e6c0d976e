"""What a compaction of version 0.1 kept, for replaying a run that it made.

That decides when the next summary is asked for, and whether an overflow is tried again. So nothing
here may be improved. `_plan.py` has today's choice.
"""

from msgspec.structs import replace

from yoagent.context._estimate import BYTES_PER_TOKEN
from yoagent.context._note import list_removed
from yoagent.context._plan import Plan, _back, _changed, _position, _size, _tightened
from yoagent.context._record import Record
from yoagent.context._view import View
from yoagent.messages import ToolResultMessage, UserMessage
from yoagent.providers._repair import says_something

_LEAST_CHARS = 500


def plan_as_0_1(view: View, budget: float, overhead: int) -> Plan | None:
    """A compaction that brings a request within `budget` tokens."""
    return _plan_compaction(view, budget, overhead, is_last_resort=False)


def plan_after_overflow_as_0_1(
    view: View, overhead: int, max_tokens: int | None, stated_window: int | None
) -> Plan | None:
    """A compaction for a request that the server found too long. None if nothing more can go."""
    tokens = view.tokens(overhead)
    guess = max(int(tokens * 0.9), view._reported, view.window // 4, 4_096)
    window = min(stated_window or guess, view.window)
    reply = min(max_tokens or view.model.max_tokens or 0, window // 3)
    budget = min(window * view.config.threshold, window - reply, tokens * 0.9)
    plan = _plan_compaction(view, budget, overhead, is_last_resort=True)
    return plan and _changed(plan, windows=view.record.windows | {view.model_key: window})


def _plan_compaction(
    view: View, budget: float, overhead: int, *, is_last_resort: bool
) -> Plan | None:
    users = [
        index
        for index, message in enumerate(view.messages)
        if isinstance(message, UserMessage) and view.positions[index] is not None
    ]
    if not users:
        return None
    scale = view.scale(overhead)
    room = max(budget / scale - overhead, 0)
    exact_target = room * view.config.target / view.config.threshold
    target, limit = int(exact_target), int((room + exact_target) / 2)
    task, latest = _task(view, users), users[-1]
    note = min(2_000, target // 8)
    free = target - sum(view.sizes[index] for index in {*task, latest}) - note
    start = _tail_start(view, free, task[-1] + 1, latest)

    share = max(target * BYTES_PER_TOKEN // 4, _LEAST_CHARS)
    attempts = [(start, share)]
    if is_last_resort:
        bare = len(view.messages) if latest < start else start
        attempts += (bare, share), (bare, _LEAST_CHARS)
    else:
        limit = max(limit, view.sizes[latest] + target // 2)
    for kept_from, least_task_chars in attempts:
        plan = _plan(view, task, latest, kept_from, note)
        if (view.record.task_chars or 0) >= share // 2:
            plan = _changed(plan, task_chars=view.record.task_chars)
        plan = _tightened(view, plan, limit, least_task_chars, may_cut_results=True)
        size = _size(view, plan)
        if size <= limit or size < view.size * 0.5:
            break
    if size >= view.size * (1 if is_last_resort else 0.9):
        return None
    return replace(plan, record=replace(plan.record, scale=round(scale, 3)))


def _task(view: View, users: list[int]) -> list[int]:
    onwards = range(_position(view, users[0]), len(view.history))
    first_reply = next((at for at in onwards if says_something(view.history[at])), onwards.stop)
    later = [index for index in users[1:] if _position(view, index) < first_reply]
    return [users[0], *later[-3:]]


def _tail_start(view: View, room: int, earliest: int, latest: int) -> int:
    start, size = len(view.messages), 0
    for index in range(len(view.messages) - 1, earliest - 1, -1):
        position, message = view.positions[index], view.messages[index]
        if position is None or position < view.tail_at:
            break
        size += 0 if index == latest else view.sizes[index]
        if size > room and start < len(view.messages):
            break
        if isinstance(message, UserMessage) or says_something(message):
            start = index
    return start


def _plan(view: View, task: list[int], latest: int, start: int, note: int) -> Plan:
    gone = [index for index in range(start) if index != latest and index not in task]
    removed = [view.messages[index] for index in gone]
    note_chars = min(note, sum(view.sizes[index] for index in gone) // 2) * BYTES_PER_TOKEN
    # Version 0.1 listed the library's own messages as the user's.
    listed = [replace(it, source="user") if isinstance(it, UserMessage) else it for it in removed]
    record = Record(
        task=tuple(_back(view, index) for index in task if index != latest),
        latest=_back(view, latest) if latest < start else None,
        tail=_back(view, start),
        summary=list_removed(listed, note_chars) if removed else "",
        hides_results=view.hides_results or any(isinstance(m, ToolResultMessage) for m in removed),
        windows=view.record.windows,
    )
    return Plan(record, len(view.history), removed, max(note_chars, 1))  # 0.1 always summarized
