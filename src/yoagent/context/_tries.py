"""The smaller requests to try after a refusal, and what each one teaches if it is accepted.

A try is a record that has not been stored. It holds the reduction and the limits that would
explain the refusal, so storing it is all there is to learning. A measure is only ever blamed if
the refused request had more of it than any that the model has accepted.
"""

import enum
import math
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from yoagent.context._attachments import as_notes, droppable, of_kind, oldest_totalling, seen
from yoagent.context._plan import Room, plan_compaction, with_abandoned_prompts_cut
from yoagent.context._record import KINDS, Kind, Load, Record, is_refusal
from yoagent.context._view import Attachment, View
from yoagent.errors import FailureCause
from yoagent.messages import AssistantMessage

_OUTPUT_LIMITS = (8_192, 4_096, 1_024)
_LEAST_WINDOW = 1_000  # tokens. A shorter request was not refused for its length.
_SMALL_WINDOW = 4_000  # so few servers have less that it takes two searches to believe it
_LEAST_BYTES = 20_000  # a smaller request was not refused for its bytes
_MANY_CALLS = 32  # in one reply
_ORDINARY_BYTES = 1_000_000  # a picture that any model with vision takes
_ABANDONED_CHARS = 2_000
_ABOUT_TOKENS = (FailureCause.CONTEXT_OVERFLOW, FailureCause.TOKEN_RATE)


class Step(enum.Enum):
    """One way to change a refused request."""

    UNCHANGED = enum.auto()
    ABANDONED = enum.auto()
    """Without the bulk of a prompt whose run failed, and that the user has moved on from."""
    LOWER_OUTPUT = enum.auto()
    LOWER_OUTPUT_AGAIN = enum.auto()
    HALF_OLD_ATTACHMENTS = enum.auto()
    NO_OLD_ATTACHMENTS = enum.auto()
    HALF_HISTORY = enum.auto()
    HALF_NEW_ATTACHMENTS = enum.auto()
    NO_NEW_ATTACHMENTS = enum.auto()
    NO_ATTACHMENTS = enum.auto()
    LITTLE_HISTORY = enum.auto()
    BARE = enum.auto()
    """Little more than what the user has just sent."""
    BARE_WITH_LOWEST_OUTPUT = enum.auto()


_OUTPUT = (Step.LOWER_OUTPUT, Step.LOWER_OUTPUT_AGAIN)
_OLD = (Step.HALF_OLD_ATTACHMENTS, Step.NO_OLD_ATTACHMENTS)
_NEW = (Step.HALF_NEW_ATTACHMENTS, Step.NO_NEW_ATTACHMENTS)
_LAST = (Step.LITTLE_HISTORY, Step.BARE, Step.BARE_WITH_LOWEST_OUTPUT)
_USUAL_ORDER = (Step.ABANDONED, *_OUTPUT, *_OLD, Step.HALF_HISTORY, *_NEW, *_LAST)
_FOR_TOKENS = (Step.ABANDONED, Step.HALF_HISTORY, *_OUTPUT, *_OLD, *_NEW, *_LAST)
_ORDERS = {
    FailureCause.CONTEXT_OVERFLOW: _FOR_TOKENS,
    FailureCause.TOKEN_RATE: _FOR_TOKENS,
    FailureCause.OUTPUT_LIMIT: (*_OUTPUT, *_USUAL_ORDER),
    FailureCause.REQUEST_SIZE: (Step.ABANDONED, *_OLD, Step.HALF_HISTORY, *_OUTPUT, *_NEW, *_LAST),
    FailureCause.ATTACHMENT: (Step.ABANDONED, *_OLD, *_NEW, Step.HALF_HISTORY, *_OUTPUT, *_LAST),
    FailureCause.UNAVAILABLE: (Step.ABANDONED, *_OLD, *_NEW, Step.NO_ATTACHMENTS),
}


class Refusal(Struct, frozen=True, kw_only=True):
    """What is known when a search starts."""

    cause: FailureCause
    stated_window: int | None
    is_configured_limit: bool
    """Whether `stated_window` comes from the user's `RateLimit`, and not from the server."""
    was_repeated: bool
    """Whether the same request has already been refused more than once."""
    default_output: int | None
    """The request's output limit, if that was our default."""
    tools_may_shrink: bool
    """Whether a toolset may offer less once the window is smaller."""


class Tries:
    """Makes the tries for one refused request."""

    def __init__(self, view: View, overhead: int, refusal: Refusal) -> None:
        self._view, self._overhead, self._refusal = view, overhead, refusal
        self._refused, self._accepted = view.load(overhead), view.accepted(overhead)
        self._least_refused_tokens = self._refused.tokens
        self._is_repeated = refusal.was_repeated
        self._stated_window = refusal.stated_window if self._is_hint_credible() else None
        self._base = view.restated(overhead)
        if refusal.is_configured_limit:
            self._base = view.with_learnt(self._base, own_limit=refusal.stated_window)
        self._refused_fingerprints = {self._fingerprint(self._base)}
        if self._stated_window:
            self._base = self._with_window(self._base, self._stated_window)

    @property
    def order(self) -> list[Step]:
        """The steps to take. A hint picks where they start."""
        is_credible = self._is_hint_credible()
        cause = self._refusal.cause
        steps = list(_ORDERS.get(cause, _USUAL_ORDER))
        if self._output_within_window():
            steps.insert(1, Step.LOWER_OUTPUT)
        may_be_a_fluke = not (is_credible or self._is_repeated)
        if may_be_a_fluke and any(map(self.record_for, reversed(steps))):
            steps.insert(0, Step.UNCHANGED)
        return steps

    def record_for(self, step: Step) -> Record | None:
        """The record for a step. None if it removes nothing, or its request was already refused."""
        record = self._make(step)
        return record if record and self.is_untried(record) else None

    def is_untried(self, record: Record) -> bool:
        return self._fingerprint(record) not in self._refused_fingerprints

    def note_refusal(self, step: Step, record: Record | None) -> None:
        self._is_repeated = True
        if record is None:
            return
        self._refused_fingerprints.add(self._fingerprint(record))
        if step in (Step.HALF_HISTORY, Step.LITTLE_HISTORY):
            tokens = self._view.under(record).tokens(self._overhead)
            self._least_refused_tokens = min(self._least_refused_tokens, tokens)

    def start_of_halving(self) -> tuple[View, Record, Room]:
        """What `Step.HALF_HISTORY` is planned from, for a strategy to plan it instead."""
        base = self._blaming_history(self._base)
        view, ceiling = self._view.under(base), math.inf
        size = self._view.size
        if self._stated_window:
            ceiling = max(0.9 * view.window / base.scale - self._overhead, 0)
            size = min(size, int(ceiling))
        target = int(size * view.config.target / view.config.threshold * 0.9)
        room = Room(
            target=target,
            limit=(size + target) // 2,
            ceiling=ceiling,
            calls=view.calls // 2,
            is_last_resort=True,
        )
        return view, base, room

    def _make(self, step: Step) -> Record | None:
        view, base = self._view, self._base
        match step:
            case Step.UNCHANGED:
                return None
            case Step.ABANDONED:
                return self._without_abandoned()
            case Step.LOWER_OUTPUT:
                return self._with_output(
                    base, self._output_within_window() or self._lower_output(0)
                )
            case Step.LOWER_OUTPUT_AGAIN:
                return self._with_output(base, self._lower_output(1))
            case Step.HALF_OLD_ATTACHMENTS:
                return self._blaming_amount(self._half_of_old())
            case Step.NO_OLD_ATTACHMENTS:
                return self._blaming_amount(self._all_old())
            case Step.HALF_NEW_ATTACHMENTS:
                return self._with_half_of_new()
            case Step.NO_NEW_ATTACHMENTS:
                new = [it for it in droppable(view) if it.position > view.last_accepted_at]
                return self._blaming_each(new)
            case Step.NO_ATTACHMENTS:
                return as_notes(view, base, droppable(view))
            case Step.HALF_HISTORY:
                return self._compacted(*self.start_of_halving())
            case Step.LITTLE_HISTORY:
                return self._shrunk_to(view.size // 6, seen(view), ceiling=view.size // 3)
            case Step.BARE:
                return self._bare()
            case Step.BARE_WITH_LOWEST_OUTPUT:
                if not self._is_output_suspect():
                    return None
                return self._with_output(self._bare() or base, _OUTPUT_LIMITS[-1])

    def _fingerprint(self, record: Record) -> tuple[object, ...]:
        """A value that is equal for two records which give the same request."""
        view = self._view.under(record)
        window = view.window if self._refusal.tools_may_shrink else None
        return view.size, view.load(0).bytes, view.learnt.max_tokens, window

    def _is_hint_credible(self) -> bool:
        """Whether the server's words point somewhere, and nothing that we know speaks against."""
        refusal, tokens = self._refusal, self._refused.tokens
        match refusal.cause:
            case FailureCause.CONTEXT_OVERFLOW | FailureCause.TOKEN_RATE:
                if refusal.stated_window is None:
                    return tokens > self._accepted.tokens
                most = 4 * tokens + (refusal.default_output or 0)  # estimates may be far too low
                return self._accepted.tokens <= refusal.stated_window <= most
            case FailureCause.OUTPUT_LIMIT:
                return not self._accepted.tokens
            case FailureCause.ATTACHMENT:
                return holds_new_attachment(self._view)
        return False  # a 413 comes from proxies, which use it for anything

    # The output limit

    def _is_output_suspect(self) -> bool:
        return not self._accepted.tokens or self._view.learnt.max_tokens is not None

    def _has_learnt_a_limit(self) -> bool:
        view, learnt = self._view, self._view.learnt
        sizes = learnt.max_tokens, learnt.bytes, learnt.bytes_with_attachments, learnt.calls
        return any(sizes) or bool(learnt.counts) or view.model_key in view.record.windows

    def _lower_output(self, steps: int) -> int | None:
        """The output limit to try after `steps` lower ones were refused, if there is one.

        A model that has accepted our default gets one lower try, as its window may count output.
        """
        if self._accepted.tokens and (steps or self._has_learnt_a_limit()):
            return None
        current = self._refusal.default_output or 0
        lower = [limit for limit in _OUTPUT_LIMITS[:-1] if limit < current]
        return lower[steps] if steps < len(lower) else None

    def _output_within_window(self) -> int | None:
        """The limit to ask for, if the request fits the stated window but for its reply."""
        window, current = self._stated_window, self._refusal.default_output
        if not (window and current and self._refused.tokens < 0.9 * window):
            return None
        return window // 3 if current > window // 3 else None

    def _with_output(self, record: Record, limit: int | None) -> Record | None:
        if limit is None or limit >= (self._refusal.default_output or 0):
            return None
        return self._view.with_learnt(record, max_tokens=limit)

    # Attachments

    def _without_abandoned(self) -> Record:
        view, unseen_from = self._view, self._view.unseen_from
        unanswered = view.history[unseen_from:]
        causes = {m.failure_cause for m in unanswered if isinstance(m, AssistantMessage)}
        was_refused = any(map(is_refusal, unanswered))
        if not (was_refused or FailureCause.UNAVAILABLE in causes):
            return self._base  # such as a network fault, which says nothing about the prompt
        attached = [it for it in droppable(view) if it.position >= unseen_from]
        users = [it for it in attached if view.history[it.position].role == "user"]
        record = as_notes(view, self._base, users)
        return with_abandoned_prompts_cut(view, record, _ABANDONED_CHARS) if was_refused else record

    def _kinds_over_accepted(self) -> list[Kind]:
        return [kind for kind in KINDS if self._refused.count(kind) > self._accepted.count(kind)]

    def _is_mostly_attachments(self) -> bool:
        """Whether the request has more bytes than ever, and most of them are attachments."""
        attached = sum(it.wire_bytes for it in self._view.attachments)
        is_largest_yet = self._refused.bytes > max(self._accepted.bytes, _LEAST_BYTES)
        return is_largest_yet and 2 * attached > self._refused.bytes

    def _half_of_old(self) -> list[Attachment]:
        old, chosen = seen(self._view), []
        for kind in self._kinds_over_accepted():
            chosen += of_kind(old, kind)[: math.ceil(self._refused.count(kind) / 2)]
        if not chosen and self._is_mostly_attachments():
            return oldest_totalling(old, self._refused.bytes / 2)
        return chosen

    def _all_old(self) -> list[Attachment]:
        """The seen attachments, unless leaving out half of them is already known to be safe."""
        half = as_notes(self._view, self._base, self._half_of_old())
        load, old = self._view.under(half).load(self._overhead), seen(self._view)
        if self._is_mostly_attachments() and load.bytes > self._accepted.bytes:
            return old
        kinds = [kind for kind in KINDS if load.count(kind) > self._accepted.count(kind)]
        newest = self._view.attachments[-1:]
        return [it for it in old if it.kind in kinds and it not in newest]

    def _blaming_amount(self, chosen: Sequence[Attachment]) -> Record | None:
        """A record without `chosen`, which learns that there were too many, or too many bytes."""
        if not chosen:
            return None
        view = self._view
        record = as_notes(view, self._base, chosen)
        safe = self._accepted | view.under(record).load(self._overhead)
        counts = {
            kind: safe.count(kind) for kind in self._kinds_over_accepted() if of_kind(chosen, kind)
        }
        record = view.with_learnt(record, counts=view.learnt.counts | counts)
        if self._is_mostly_attachments():
            record = view.with_learnt(record, bytes_with_attachments=safe.bytes)
        return record

    def _with_half_of_new(self) -> Record | None:
        view, old = self._view, seen(self._view)
        new = [it for it in droppable(view) if it not in old]
        if len(new) < 2 or (record := self._blaming_amount(old + new[: len(new) // 2])) is None:
            return None
        counts = record.models[view.model_key].counts
        return view.with_learnt(record, new_counts=counts)

    def _blaming_each(self, chosen: Sequence[Attachment]) -> Record | None:
        """A record without `chosen`, which learns that their size or their kind was refused.

        With no evidence for either, it learns nothing: the server may have refused one bad file.
        """
        if not chosen:
            return None
        view = self._view
        record = as_notes(view, self._base, chosen)
        largest = max(len(it.block.data) for it in chosen)
        if largest > max(2 * self._accepted.largest_attachment, _ORDINARY_BYTES):
            return view.with_learnt(record, largest_attachment=int(largest * 0.9))
        unreadable = {it.kind: 0 for it in chosen if self._is_unreadable(it.kind)}
        return view.with_learnt(record, new_counts=view.learnt.new_counts | unreadable)

    def _is_unreadable(self, kind: Kind) -> bool:
        """Whether a kind is refused for the second time. Once may be a bad file, or an outage."""
        return not self._accepted.count(kind) and kind in self._view.learnt.notes_through

    # The history

    def _bare(self) -> Record | None:
        record = self._shrunk_to(0, droppable(self._view), ceiling=0)
        if record and not self._accepted.tokens:  # its output limit may be too high as well
            return self._with_output(record, _OUTPUT_LIMITS[1]) or record
        return record

    def _shrunk_to(self, target: int, notes: Sequence[Attachment], ceiling: int) -> Record | None:
        base = self._blaming_history(as_notes(self._view, self._base, notes))
        # Loaded skills may take half of `limit`, so only a bare request is without them.
        room = Room(target=target, limit=ceiling, ceiling=ceiling, is_last_resort=True)
        return self._compacted(self._view.under(base), base, room)

    def _compacted(self, view: View, base: Record, room: Room) -> Record | None:
        plan = plan_compaction(view, base, room)
        record = plan.record if plan else base
        return self._with_output(record, self._output_within_window()) or record

    def _blaming_history(self, record: Record) -> Record:
        """Adds the limit that would explain why a shorter history is accepted."""
        view, refused, accepted = self._view, self._refused, self._accepted
        if refused | accepted == accepted:  # no larger, in any measure, than an accepted request
            record = self._doubting_accepted(record)
        if self._stated_window and self._stated_window < view.window:
            return record
        if self._stated_window:  # we knew the window, so our count must be too low
            return view.with_learnt(record, budget=int(max(refused.tokens, view.window / 2) * 0.8))
        if refused.calls > accepted.calls + _MANY_CALLS and accepted.tokens:
            return view.with_learnt(record, calls=(accepted.calls + refused.calls) // 2)
        if self._refusal.cause in _ABOUT_TOKENS or not self._is_mostly_attachments():
            if self._least_refused_tokens > max(accepted.tokens, _LEAST_WINDOW):
                return self._with_window(record, self._guess_window())
            if refused.tokens > accepted.tokens:
                return record  # a request that was short enough was refused too
        if refused.bytes > max(accepted.bytes, _LEAST_BYTES):
            return view.with_learnt(record, bytes=_guess_limit(accepted.bytes, refused.bytes))
        if refused.calls > accepted.calls and view.learnt.calls is None:
            return view.with_learnt(record, calls=accepted.calls)
        if self._has_learnt_a_limit() and refused.tokens > accepted.tokens // 2:
            return view.with_learnt(record, budget=int(refused.tokens * 0.8))
        return record

    def _doubting_accepted(self, record: Record) -> Record:
        """Notes that the server refused what it used to take. Twice means that its limits fell."""
        if not self._view.learnt.is_doubted:
            return self._view.with_learnt(record, is_doubted=True)
        floor = max(self._view.learnt.least_window, self._accepted.tokens)
        return self._view.with_learnt(record, is_doubted=False, accepted=Load(), least_window=floor)

    def _guess_window(self) -> int:
        view = self._view
        guess = _guess_limit(self._accepted.tokens, self._least_refused_tokens)
        is_likely = self._is_repeated and self._refused.tokens >= _SMALL_WINDOW
        if is_likely or view.learnt.least_window or view.model_key in view.record.windows:
            return guess
        return max(guess, view.window // 4)  # one mistaken error must not cripple a conversation

    def _with_window(self, record: Record, window: int) -> Record:
        if window < self._view.learnt.least_window:  # compact sooner, but cut no result for it
            return self._view.with_learnt(record, budget=int(window * 0.8))
        window = min(window, self._view.window)
        return replace(record, windows=record.windows | {self._view.model_key: window})


def holds_new_attachment(view: View) -> bool:
    """Whether a request holds an attachment that this model has never accepted."""
    return any(it.position > view.last_accepted_at for it in view.attachments[-1:])


def _guess_limit(accepted: int, refused: int) -> int:
    """A guess at a limit, from the most that was accepted and the least that was refused."""
    guess = int(refused * 0.9)
    return max(min(guess, (accepted + refused) // 2), accepted) if accepted else guess
